"""Version 1 of a folder, which is read once and moved aside: a file for each chunk.

A file is "SERRIEDC", then the version, the chunk's size and height, and its x and z as little-endian int32,
then its cells as a zlib stream.
"""

from __future__ import annotations

import itertools
import logging
import re
import struct
from pathlib import Path

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.files import on_disk, read_bytes
from serried.systems.volumes.grid import MAX_COORDINATE
from serried.systems.voxel.stored import MAX_SIDE, Key, Shape, Stored, digest_of, require_shape, unpacked

ASIDE = "version_1"
_HEADER = struct.Struct("<8s5i")
_NAME = re.compile(r"(0|-?[1-9][0-9]*)_(0|-?[1-9][0-9]*)\.chunk", re.IGNORECASE)
_log = logging.getLogger("serried")


def files_in(folder: Path) -> dict[Path, Key]:
    with on_disk("read", folder):
        names = [(path, _NAME.fullmatch(path.name)) for path in sorted(folder.iterdir())]
    keys = {path: (int(name[1]), int(name[2])) for path, name in names if name}
    return {path: key for path, key in keys.items() if max(map(abs, key)) <= MAX_COORDINATE}


def _read(path: Path, key: Key) -> tuple[Shape, Stored]:
    data = read_bytes(path, 2 * MAX_SIDE**3)
    if len(data) < _HEADER.size:
        raise InvalidValue(f"{path} is cut off")
    magic, version, size, height, x, z = _HEADER.unpack_from(data)
    shape = size, height
    if (magic, version, (x, z)) != (b"SERRIEDC", 1, key) or not 0 < min(shape) <= max(shape) <= MAX_SIDE:
        raise InvalidValue(f"{path} has been damaged or renamed")
    cells = unpacked(stream := data[_HEADER.size :], size * height * size, str(path))
    return shape, Stored(key, stream, digest_of(key, cells), len(stream))


def read_files(files: dict[Path, Key], shape: Shape) -> dict[Key, Stored]:
    """A damaged file gives an empty stream, so that its own chunk fails and cannot pass for unedited."""
    chunks, misfits = {}, {}
    for path, key in files.items():
        try:
            given, stored = _read(path, key)
            if given != shape:
                misfits[path] = given
            require_shape(str(path), given, shape)
        except InvalidValue as error:
            _log.warning("%s", error)
            stored = Stored(key, b"", digest_of(key, np.zeros(0, np.uint8)))
        chunks[key] = stored
    if misfits and not any(stored.length for stored in chunks.values()):
        require_shape(str(min(misfits)), misfits[min(misfits)], shape)
    return chunks


def move_aside(path: Path) -> None:
    with on_disk("move", path):
        (aside := path.parent / ASIDE).mkdir(exist_ok=True)
        names = itertools.chain([path.name], (f"{path.name}.{count}" for count in itertools.count(2)))
        path.rename(next(aside / name for name in names if not (aside / name).exists()))
