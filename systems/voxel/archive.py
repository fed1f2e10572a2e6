"""Edited chunks, compressed: in memory or, if there is a folder, as one file each.

A file is "SERRIEDC", then the version, the chunk's size and height, and its x and z as little-endian int32,
then its cells as a zlib stream.
"""

from __future__ import annotations

import functools
import re
import struct
import threading
import weakref
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np

from serried.ecs.errors import FileFailure, InvalidValue
from serried.ecs.files import PathLike, on_disk, read_bytes, write_atomically
from serried.kernels.records import Array
from serried.systems.volumes.blocks import Blocks
from serried.systems.volumes.grid import MAX_COORDINATE
from serried.systems.voxel.workers import THREAD_NAME, Job, Workers

Key = tuple[int, int]
Shape = tuple[int, int]  # The size and the height.
MAX_SIDE = 256
VERSION = 1
_MAGIC = b"SERRIEDC"
_HEADER = struct.Struct("<8s5i")
_NAME = re.compile(r"(0|-?[1-9][0-9]*)_(0|-?[1-9][0-9]*)\.chunk", re.IGNORECASE)


# Like the files, this belongs to the process. An area that has been left may not have been collected yet,
# and its last edits must reach the folder before the next area reads it.
_LATEST_IN_FOLDER: weakref.WeakValueDictionary[Path, Archive] = weakref.WeakValueDictionary()


class Stored:
    """One state of one chunk: its cells, then those compressed, then a way to read them from their file.

    Whichever thread first needs it compressed does that.
    """

    def __init__(self, contents: Array | bytes | Callable[[], bytes], source: str) -> None:
        self.contents, self.source = contents, source

    def packed(self) -> bytes:
        contents = self.contents
        if not isinstance(contents, bytes):
            contents = self.contents = contents() if callable(contents) else zlib.compress(contents, 3)
        return contents

    def cells(self, volume: int) -> Array:
        contents = self.contents
        if isinstance(contents, np.ndarray):
            return contents
        stream = zlib.decompressobj()
        try:
            cells = stream.decompress(contents() if callable(contents) else contents, volume + 1)
        except zlib.error:
            cells = b""
        if len(cells) != volume or not stream.eof:
            raise InvalidValue(f"{self.source} is damaged")
        return np.frombuffer(cells, np.uint8)


def _require_shape(source: str, given: Shape, wanted: Shape) -> None:
    if given != wanted:
        raise InvalidValue(
            f"{source} was made with chunks of size {given[0]} and height {given[1]}, "
            f"not {wanted[0]} and {wanted[1]}"
        )


def _stream_in(path: Path, key: Key, shape: Shape) -> bytes:
    data = read_bytes(path, 2 * MAX_SIDE**3)
    if len(data) < _HEADER.size or not data.startswith(_MAGIC):
        raise InvalidValue(f"{path} is not a chunk")
    _, version, size, height, *place = _HEADER.unpack_from(data)
    if version != VERSION:
        raise InvalidValue(f"{path} has format version {version}, and this release reads version {VERSION}")
    _require_shape(str(path), (size, height), shape)
    if tuple(place) != key:
        raise InvalidValue(f"{path} holds chunk {tuple(place)}, so it has been renamed or damaged")
    return data[_HEADER.size :]


class Archive:
    def __init__(self, blocks: Blocks, folder: PathLike | None) -> None:
        self._blocks, self._shape = blocks, (blocks.grid.size, blocks.grid.height)
        self.stored: dict[Key, Stored] = {}
        self.edited: set[int] = set()  # The slots whose cells are newer than what is stored.
        self._unwritten: set[Key] = set()
        self._writer = Workers(1)  # One, so that a file's writes keep their order.
        self._writes: list[tuple[Key, Job[None]]] = []
        self._folder: Path | None = None
        if folder is not None:
            with on_disk("keep chunks in", folder) as given:
                given.mkdir(parents=True, exist_ok=True)
                self._folder = given.resolve()
                if earlier := _LATEST_IN_FOLDER.get(self._folder):
                    earlier.flush()
                _LATEST_IN_FOLDER[self._folder], paths = self, sorted(given.iterdir())
            for path in paths:
                if name := _NAME.fullmatch(path.name):
                    key = int(name[1]), int(name[2])
                    read = functools.partial(_stream_in, self._folder / path.name, key, self._shape)
                    read()  # The wrong folder shows now, and not when the player gets there.
                    self.stored[key] = Stored(read, str(path))

    def take(self, slots: set[int]) -> None:
        """Copy those of these chunks that have been edited."""
        for slot in slots & self.edited:
            x, _, z = self._blocks.keys[slot].tolist()
            self.put((x, z), Stored(self._blocks.cells[slot].copy(), f"chunk {x, z}"))
        self.edited -= slots

    def put(self, key: Key, stored: Stored | None) -> None:
        if stored is None:
            del self.stored[key]
        else:
            self.stored[key] = stored
        self._unwritten.add(key)

    def _write(self, key: Key, stored: Stored | None) -> None:
        packed = stored and stored.packed()
        if self._folder is not None:
            path = self._folder / f"{key[0]}_{key[1]}.chunk"
            if stored and packed:
                write_atomically(path, [_HEADER.pack(_MAGIC, VERSION, *self._shape, *key), packed])
                stored.contents = functools.partial(_stream_in, path, key, self._shape)
            else:
                with on_disk("remove", path):
                    path.unlink(missing_ok=True)

    def write_behind(self) -> None:
        """Start on what has been taken. It raises an earlier write's error, and tries that chunk again."""
        self._collect(wait=False)
        while self._unwritten:
            key = self._unwritten.pop()
            self._writes.append((key, self._writer.start(self._write, key, self.stored.get(key))))

    def _collect(self, wait: bool) -> None:
        while self._writes and (wait or self._writes[0][1].is_ready()):
            key, write = self._writes.pop(0)
            try:
                write.result(may_help=False)
            except FileFailure:
                self._unwritten.add(key)
                if not wait:
                    raise

    def flush(self) -> None:
        """On this thread, since no other can be given work once the program is ending."""
        self.take(set(self.edited))
        self._collect(wait=True)
        for key in sorted(self._unwritten):
            self._write(key, self.stored.get(key))
            self._unwritten.remove(key)

    def close(self) -> None:
        """The garbage collector may call this on the writer's own thread, which cannot wait for itself."""
        if threading.current_thread().name.startswith(THREAD_NAME):
            threading.Thread(target=self.flush, daemon=False).start()
        else:
            self.flush()

    def state(self) -> dict[str, Array]:
        self.take(set(self.edited))
        keys = sorted(self.stored)
        streams = [self.stored[key].packed() for key in keys]
        return {
            "format": np.array([VERSION, *self._shape]),
            "chunks": np.array(
                [(*key, len(each)) for key, each in zip(keys, streams, strict=True)], np.int64
            ),
            "streams": np.frombuffer(b"".join(streams), np.uint8),
        }

    def differences(self, state: dict[str, Array]) -> dict[Key, Stored | None]:
        """What has to be put in order to match a state, all of it checked."""
        version, size, height = state["format"].tolist()
        if version != VERSION:
            raise ValueError(f"its chunks have format version {version}")
        _require_shape("it", (size, height), self._shape)
        self.take(set(self.edited))
        changes: dict[Key, Stored | None] = dict.fromkeys(self.stored)
        streams, start = state["streams"].tobytes(), 0
        for x, z, length in state["chunks"].tolist():
            if max(abs(x), abs(z)) > MAX_COORDINATE // size + 1:
                raise ValueError("a chunk is out of range")
            packed, start = streams[start : start + length], start + length
            if (x, z) in self.stored and self.stored[x, z].packed() == packed:
                del changes[x, z]
            else:
                changes[x, z] = stored = Stored(packed, f"chunk {x, z}")
                stored.cells(self._blocks.volume)
        return changes
