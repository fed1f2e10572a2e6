"""Which decoders a game's files need. They are large, so the others are not shipped."""

from __future__ import annotations

import importlib.util
from pathlib import Path

from serried.assets.gltf.document import BASIS, DRACO

_IMAGECODECS = "imagecodecs._shared", "imagecodecs._shared_cython"  # It imports its parts by name.
_BY_EXTENSION = {
    DRACO: ["DracoPy"],
    BASIS: ["alktx2"],
    "_meshopt_compression": [*_IMAGECODECS, "imagecodecs._meshopt"],
}


def _modules_for(file: Path) -> list[str]:
    ending = file.suffix.lower()
    if ending == ".hdr":
        return [*_IMAGECODECS, "imagecodecs._rgbe"]
    data = file.read_bytes() if ending in (".glb", ".gltf", ".ktx2") else b""
    if ending != ".ktx2":
        return [each for name, modules in _BY_EXTENSION.items() if name.encode() in data for each in modules]
    return ["alktx2"] * (data[12:16] == bytes(4))  # A VkFormat of 0 is Basis Universal.


def codecs_for(folder: Path) -> list[str]:
    """The names of modules. Those that are not installed are left out, since a file may do without."""
    found = {each for file in folder.rglob("*") if file.is_file() for each in _modules_for(file)}
    return sorted(each for each in found if importlib.util.find_spec(each.partition(".")[0]))
