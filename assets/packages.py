"""Which files in a folder are assets, and the files that one of them may refer to."""

from __future__ import annotations

import os
import re
import unicodedata
from pathlib import Path

from serried.ecs.errors import InvalidValue
from serried.ecs.files import on_disk

PICTURES = ".png", ".webp", ".jpg", ".jpeg", ".gif", ".bmp", ".tga", ".tif", ".tiff", ".dds", ".ktx2"
MODELS = ".glb", ".gltf", ".obj", ".ply", ".stl"
# By shelf, which is also the folder's name. Of files that differ only in ending, the first here wins.
_ENDINGS = {
    "fonts": (".ttf", ".otf", ".woff2", ".woff", ".ttc"),
    "images": PICTURES,
    "textures": (*PICTURES, ".cube"),
    "panoramas": (".hdr", *PICTURES),
    "cube_textures": PICTURES,
    "sprite_sheets": (".sbp",),
    "sounds": (".wav", ".flac", ".ogg", ".opus", ".mp3"),
    "models": MODELS,
    "materials": MODELS[:2] + PICTURES,
    "animations": MODELS[:2],
}
_MODEL_SHELVES = {shelf for shelf, endings in _ENDINGS.items() if ".gltf" in endings}
# Whole words at the end of a file's name, for +x, -x, +y, -y, +z and -z.
_FACES = [
    re.compile(rf"(^|[^a-z])({words})$")
    for words in (
        "px|posx|right",
        "nx|negx|left",
        "py|posy|top|up",
        "ny|negy|bottom|down",
        "pz|posz|front",
        "nz|negz|back",
    )
]


def cube_faces(folder: Path) -> list[Path] | None:
    files = sorted(
        each for each in folder.iterdir() if each.suffix.lower() in PICTURES and each.name[0] != "."
    )
    faces = [[each for each in files if face.search(each.stem.lower())] for face in _FACES]
    return [found[0] for found in faces] if all(len(found) == 1 for found in faces) else None


def package_files(root: Path) -> dict[tuple[str, str], Path]:
    """By shelf and name. Hidden files, and those with other endings, are passed over."""
    found: dict[tuple[str, str], Path] = {}
    for top in sorted(root.iterdir()):
        if (label := top.name.lower()) not in _ENDINGS:
            continue
        files = []
        for folder, folders, names in os.walk(top):
            folders[:] = [each for each in folders if each[0] != "."]
            if label == "cube_textures" and Path(folder) != top and cube_faces(Path(folder)):
                found[label, Path(folder).relative_to(top).as_posix()] = Path(folder)
            else:
                files += [Path(folder, name) for name in sorted(names) if name[0] != "."]
        for shelf in (label, "sprite_sheets") if label == "images" else (label,):
            for ending in _ENDINGS[shelf]:
                for file in (each for each in files if each.suffix.lower() == ending):
                    found.setdefault((shelf, file.relative_to(top).with_suffix("").as_posix()), file)
    # macOS stores an accent as a character of its own, and keyboards do not.
    return {(shelf, unicodedata.normalize("NFC", name)): file for (shelf, name), file in found.items()}


def _package_of(folder: Path) -> Path | None:
    """The package in whose models/, materials/ or animations/ a folder lies."""
    for each in folder, *folder.parents:
        if each.name.lower() in _MODEL_SHELVES and each.parent.name.lower() not in _MODEL_SHELVES:
            return each.parent
    return None


def _is_on_a_shelf(path: Path, package: Path) -> bool:
    """Not just anywhere in the package: a home folder with a models/ in it looks like one too."""
    parts = path.relative_to(package).parts if path.is_relative_to(package) else ()
    return len(parts) > 1 and parts[0].lower() in _ENDINGS


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))


def beside(source: Path, reference: str) -> Path:
    """The file that `source` refers to, in whatever letter case.

    It must be in the same folder or below, or in one of the shelves' folders of the same package.
    """
    relative = os.path.normpath(reference.replace("\\", "/"))
    refusal = InvalidValue(
        f"it refers to '{reference:.200}', which is not a file within its own folder, "
        "or within the models/, textures/ and so on of its package"
    )
    if re.search("[\0:\ud800-\udfff]", reference) or relative[0] in "/\\":
        raise refusal
    with on_disk("read", source.parent / relative):
        path, parts = source.parent, Path(relative).parts
        package = _package_of(Path(os.path.abspath(path)))
        if os.pardir in parts:
            target = Path(os.path.abspath(path / relative))
            if package is None or not _is_on_a_shelf(target, package):
                raise refusal
            path, parts = package, target.relative_to(package).parts
        for part in parts:
            is_misspelt = path.is_dir() and not (path / part).exists()
            alike = (
                [each for each in path.iterdir() if each.name.lower() == part.lower()] if is_misspelt else []
            )
            path = min(alike, default=path / part)
        real = _resolved(path)
        is_shelved = package is not None and _is_on_a_shelf(real, _resolved(package))
        if not (is_shelved or real.is_relative_to(_resolved(source.parent))):
            raise refusal
    return path
