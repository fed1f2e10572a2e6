"""Edited chunks in a snapshot, a save or the hash.

A state has chunks as streams. In version 1 those are all that are edited. In version 2 they are what differs
from `base`, the digest of a revision that the folder keeps, and an empty stream is a chunk with no edits.
"""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterable

import numpy as np

from serried.ecs.errors import InvalidValue, SerriedError
from serried.kernels.records import Array
from serried.systems.volumes.grid import MAX_COORDINATE
from serried.systems.voxel.archive import Archive
from serried.systems.voxel.stored import (
    DIGEST_SIZE,
    Changes,
    Key,
    Stored,
    digest_of,
    require_shape,
    unpacked,
)

VERSION = 2
# A snapshot leans on a new revision once it would carry more than both of these.
_SNAPSHOT_BYTES, _SNAPSHOT_CHUNKS = 256 << 10, 16


def _as_array(digest: int) -> Array:
    return np.frombuffer(digest.to_bytes(DIGEST_SIZE, "little"), np.uint8)


class SavedForm:
    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        # To go back to a snapshot of these very chunks is a rewind, which the folder keeps no record of.
        self._maker = np.frombuffer(os.urandom(8), np.uint8)
        self._streams: dict[int, bytes] = {}  # The last snapshot's, by digest, so that the next reads none.

    def _exceeds(self, keys: Iterable[Key], limit: float) -> bool:
        def length(stored: Stored) -> int:
            stored.compress()
            return stored.length

        lengths = map(length, filter(None, map(self._archive.stored.get, keys)))
        return any(total > limit for total in itertools.accumulate(lengths))

    def _stream(self, key: Key) -> bytes:
        archive = self._archive
        if (stored := archive.stored.get(key)) is None:
            return b""
        if not (stream := self._streams.get(stored.digest) or stored.stream()):
            assert archive.folder is not None
            raise archive.folder.damage(key, is_imported=True)
        return stream

    def _state(self, base: int, streams: dict[Key, bytes]) -> dict[str, Array]:
        keys = sorted(streams)
        return {
            "format": np.array([VERSION if base else 1, *self._archive.shape]),
            "chunks": np.array([(*key, len(streams[key])) for key in keys], np.int64),
            "streams": np.frombuffer(b"".join(map(streams.__getitem__, keys)), np.uint8),
        } | ({"base": _as_array(base)} if base else {})

    def for_hash(self) -> dict[str, Array]:
        return {"shape": np.array(self._archive.shape), "digest": _as_array(self._archive.digest())}

    def for_save(self, limit: float) -> dict[str, Array]:
        archive = self._archive
        archive.take()
        if archive.is_writable and self._exceeds(archive.stored, limit):
            with contextlib.suppress(SerriedError):  # If the folder takes no more, the save has to.
                archive.keep("save")
                return self._state(archive.base, {})
        return self._state(0, {key: self._stream(key) for key in archive.stored})

    def _since_base(self) -> dict[Key, bytes]:
        archive = self._archive
        return {
            key: self._stream(key) for key, old in archive.in_base.items() if old or key in archive.stored
        }

    def for_snapshot(self) -> dict[str, Array]:
        archive = self._archive
        archive.take()
        is_many = archive.is_writable and len(archive.in_base) > _SNAPSHOT_CHUNKS
        if is_many and self._exceeds(archive.in_base, _SNAPSHOT_BYTES):
            with contextlib.suppress(SerriedError):
                archive.keep("snapshot")
        try:
            streams = self._since_base()
        except InvalidValue:
            if not archive.is_writable:
                raise
            archive.keep("snapshot")  # A damaged chunk can still be referred to.
            streams = {}
        self._streams = {archive.digest_at(key): stream for key, stream in streams.items()}
        return self._state(archive.base, streams) | ({"maker": self._maker} if archive.folder else {})

    def is_rewind(self, state: dict[str, Array]) -> bool:
        return np.array_equal(state.get("maker", ()), self._maker)

    def differences(self, state: dict[str, Array]) -> Changes:
        """What has to be put in order to match a state, all of it checked."""
        archive, (version, size, height) = self._archive, state["format"].tolist()
        if not 1 <= version <= VERSION:
            raise ValueError(f"its chunks have format version {version}")
        require_shape("it", (size, height), archive.shape)
        archive.take()
        changes = self._back_to(int.from_bytes(state["base"].tobytes(), "little") if version > 1 else 0)
        streams, start, is_rewind = state["streams"].tobytes(), 0, self.is_rewind(state)
        for x, z, length in state["chunks"].tolist():
            if max(abs(x), abs(z)) > MAX_COORDINATE // size + 1 or length < 0:
                raise ValueError("a chunk is out of range")
            key, stream, start = (x, z), streams[start : start + length], start + length
            present = archive.stored.get(key)
            if version > 1 and not length:
                changes[key] = None
            elif present and self._is_known(present, stream, is_rewind):
                changes[key] = present
            else:
                cells = unpacked(stream, archive.volume, f"chunk {key}")
                changes[key] = Stored(key, stream, digest_of(key, cells), length)
        return {key: new for key, new in changes.items() if new is not archive.stored.get(key)}

    def _is_known(self, present: Stored, stream: bytes, is_rewind: bool) -> bool:
        """A save's chunk goes into the folder even over its like, since that mends a damaged one."""
        if callable(contents := present.contents):
            return is_rewind and self._streams.get(present.digest) == stream
        return isinstance(contents, bytes) and contents == stream

    def _back_to(self, base: int) -> Changes:
        archive = self._archive
        if not base:
            return dict.fromkeys(archive.stored)
        if base == archive.base:
            return dict(archive.in_base)
        if archive.folder is None or (chunks := archive.folder.chunks_of(digest=base)) is None:
            where = (
                f"{archive.folder.path} does not have them" if archive.folder else "these chunks have none"
            )
            raise InvalidValue(
                f"its edits to the chunks are in the folder that it was made with, and {where}. "
                "Copy that folder along with it"
            )
        return archive.changes_to(chunks)
