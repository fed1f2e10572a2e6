"""The bytes of a save. docs/formats.md gives the layout."""

from __future__ import annotations

import ctypes
import json
import math
import struct
import zlib
from typing import Any

import numpy as np

from serried.ecs.saving.snapshots import Snapshots
from serried.kernels import bulk_copy
from serried.kernels.thread_pool import ThreadPool

VERSION = 1
_MAGIC = b"SERRIED\x1a"
_QUICK_MAGIC = b"SERRIED\x1b"  # A large snapshot's, whose checksum is `bulk`'s in place of the CRC-32.
# Magic, version, checksum of what follows, and the lengths of the document and the arrays.
_PREAMBLE = struct.Struct("<8sIIQQ")
PREAMBLE_SIZE = _PREAMBLE.size
_ARRAY = "@array"


class Damaged(ValueError):
    """Its message completes a sentence that starts with the file's name."""


def _laid_out(document: dict[str, Any]) -> tuple[bytes, list[Any], int]:
    """The text, the arrays without their padding, and their length with it."""
    pieces: list[Any] = []
    size = 0

    def place(array: Any) -> Any:
        nonlocal size
        if not isinstance(array, np.ndarray) or array.dtype.kind not in "biuf":
            raise TypeError(f"only arrays of numbers can be saved, not {array!r:.80}")
        stored = np.ascontiguousarray(array, array.dtype.newbyteorder("<"))
        offset = size
        pieces.append(stored.reshape(-1).view(np.uint8).data)
        size += stored.nbytes + -stored.nbytes % 8
        return {_ARRAY: [stored.dtype.str, array.shape, offset]}

    text = json.dumps(document, default=place, separators=(",", ":")).encode()
    return text + b" " * (-len(text) % 8), pieces, size


def pack(document: dict[str, Any]) -> list[Any]:
    """The pieces to write, in order. Arrays are not copied."""
    return _with_crc(*_laid_out(document))


def pack_quickly(document: dict[str, Any], thread_pool: ThreadPool, snapshots: Snapshots) -> bytes:
    text, arrays, size = _laid_out(document)
    if size < bulk_copy.WORTH_A_KERNEL:
        return b"".join(_with_crc(text, arrays, size))

    def fill(address: int) -> None:
        checksum = bulk_copy.joined(thread_pool, [text, *arrays], address + PREAMBLE_SIZE)
        preamble = _PREAMBLE.pack(_QUICK_MAGIC, VERSION, checksum, len(text), size)
        ctypes.memmove(address, preamble, PREAMBLE_SIZE)

    return snapshots.filled(PREAMBLE_SIZE + len(text) + size, fill)


def _with_crc(text: bytes, arrays: list[Any], size: int) -> list[Any]:
    pieces, checksum = [piece for each in arrays for piece in (each, bytes(-len(each) % 8))], 0
    for piece in (text, *pieces):
        checksum = zlib.crc32(piece, checksum)
    return [_PREAMBLE.pack(_MAGIC, VERSION, checksum, len(text), size), text, *pieces]


def check_preamble(start: bytes, total: int) -> tuple[int, int]:
    """The checksum and the document's length, given the first bytes and how many there are in all."""
    if not start or not any(each.startswith(start[: len(each)]) for each in (_MAGIC, _QUICK_MAGIC)):
        raise Damaged("is not a Serried save" if start else "is empty")
    if total < PREAMBLE_SIZE:
        raise Damaged(f"is cut off after {total} bytes")
    _, version, checksum, text_size, array_size = _PREAMBLE.unpack_from(start)
    if version != VERSION:
        raise Damaged(f"has format version {version}, and this release reads version {VERSION}")
    promised = PREAMBLE_SIZE + text_size + array_size
    if promised != total:
        problem = "is cut off" if total < promised else "has something appended"
        raise Damaged(f"{problem}: it should have {promised:,} bytes, and has {total:,}")
    return checksum, text_size


def unpack(data: bytes, thread_pool: ThreadPool, *, is_intact: bool = False) -> dict[str, Any]:
    """The document. Its arrays are read-only views of `data`, so it cannot ask for more memory than that."""
    checksum, text_size = check_preamble(data[:PREAMBLE_SIZE], len(data))
    body = memoryview(data)[PREAMBLE_SIZE:]
    is_quick = data.startswith(_QUICK_MAGIC)
    if (
        not is_intact
        and (bulk_copy.checksum(thread_pool, body) if is_quick else zlib.crc32(body)) != checksum
    ):
        raise Damaged("is damaged: its checksum does not match")

    def revive(entry: dict[str, Any]) -> Any:
        if _ARRAY not in entry:
            return entry
        code, shape, offset = entry[_ARRAY]
        if np.dtype(code).kind not in "biuf" or min((offset, *shape)) < 0:
            raise Damaged("is damaged: it describes an impossible array")
        return np.frombuffer(body[text_size:], code, math.prod(shape), offset).reshape(shape)

    return json.loads(bytes(body[:text_size]), object_hook=revive)
