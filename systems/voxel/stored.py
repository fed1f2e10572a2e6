"""One state of one edited chunk, wherever it is kept."""

from __future__ import annotations

import hashlib
import struct
import zlib
from collections.abc import Callable

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array

Key = tuple[int, int]
Shape = tuple[int, int]  # The size and the height.
MAX_SIDE = 256
DIGEST_SIZE = 16


def digest_of(key: Key, cells: Array) -> int:
    """Of the cells and not their stream, which differs between builds of zlib.

    The digest of many chunks is the exclusive or of theirs, so it is kept up at the cost of what changes.
    """
    digest = hashlib.sha256(struct.pack("<2i", *key))
    digest.update(cells)
    return int.from_bytes(digest.digest()[:DIGEST_SIZE], "little")


def require_shape(source: str, given: Shape, wanted: Shape) -> None:
    if given != wanted:
        raise InvalidValue(
            f"{source} was made with chunks of size {given[0]} and height {given[1]}, "
            f"not {wanted[0]} and {wanted[1]}"
        )


def unpacked(stream: bytes, volume: int, source: str) -> Array:
    reader = zlib.decompressobj()
    try:
        cells = reader.decompress(stream, volume + 1)
    except zlib.error:
        cells = b""
    if len(cells) != volume or not reader.eof:
        raise InvalidValue(f"{source} is damaged")
    return np.frombuffer(cells, np.uint8)


class Stored:
    """Its `contents` are the cells, then those as a zlib stream, then a way to read that from the folder.

    Any thread may move it on from one form to the next. `length` is the stream's, once there is one.
    """

    __slots__ = "_digest", "contents", "key", "length"

    def __init__(
        self,
        key: Key,
        contents: Array | bytes | Callable[[Key, int], bytes],
        digest: int = 0,
        length: int = 0,
    ) -> None:
        self.key, self.contents, self._digest, self.length = key, contents, digest, length

    @property
    def digest(self) -> int:
        if isinstance(contents := self.contents, np.ndarray) and not self._digest:
            self._digest = digest_of(self.key, contents)
        return self._digest

    def compress(self) -> None:
        if isinstance(contents := self.contents, np.ndarray):
            stream = zlib.compress(contents.data, 3)
            self._digest, self.length = self.digest, len(stream)
            self.contents = stream

    def stream(self) -> bytes:
        self.compress()
        contents = self.contents
        return contents(self.key, self._digest) if callable(contents) else bytes(contents)

    def cells(self, volume: int) -> Array:
        if isinstance(contents := self.contents, np.ndarray):
            return contents
        return unpacked(self.stream(), volume, f"chunk {self.key}")


Changes = dict[Key, Stored | None]  # With None, the chunk is the generator's again.
