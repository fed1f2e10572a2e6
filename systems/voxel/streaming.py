"""Keeping in memory the chunks around the players, nearest first."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Collection

import numpy as np

from serried.ecs.errors import SerriedError
from serried.kernels.records import Array
from serried.systems.volumes.grid import MAX_COORDINATE
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.stored import Key, Stored
from serried.systems.voxel.workers import ChunkJob, Workers

Viewer = tuple[int, int, int]  # A chunk's x and z, and the render distance around it.
_AROUND = tuple((x, z) for x in (-1, 0, 1) for z in (-1, 0, 1))
_BYTES_A_STEP = 2 << 20  # Copying this much takes a small part of a frame.
_MOST_A_STEP, _PAGE = 16, 4096
# Each chunk costs one frame a little to load and the next a little to upload, so they are spread out.
_STEPS_TO_CATCH_UP, _SLOWEST_PACE = 72, 1 / 3
_SECONDS_BETWEEN_SAVES = 1.0


def _is_within(x: Array, z: Array, distance: int, margin: int) -> Array:
    """Whether offsets are within `margin` rings of a disc."""
    x, z = np.maximum(np.abs(x) - margin, 0), np.maximum(np.abs(z) - margin, 0)
    return x * x + z * z <= distance * (distance + 1)


@functools.lru_cache(12)
def _disc(distance: int, margin: int) -> tuple[Array, Array]:
    """Offsets of blocks, nearest first, and their squared distances."""
    x, z = np.indices([2 * (distance + margin) + 1] * 2).reshape(2, -1) - distance - margin
    offsets = np.column_stack([x, 0 * x, z])[_is_within(x, z, distance, margin)]
    squares = (offsets**2).sum(axis=1)
    return offsets[squares.argsort(kind="stable")], np.sort(squares)


def _near(viewers: list[Viewer], margin: int) -> Array:
    """Nearest first. One that is near several is there several times."""
    discs = [_disc(distance, margin)[0] + (x, 0, z) for x, z, distance in viewers]
    if len(discs) == 1:
        return discs[0]
    squares = np.concatenate([_disc(distance, margin)[1] for *_, distance in viewers])
    return np.concatenate(discs)[squares.argsort(kind="stable")]


def _keys(blocks: Array) -> dict[Key, None]:
    return dict.fromkeys(zip(blocks[:, 0].tolist(), blocks[:, 2].tolist(), strict=True))


def _listed(keys: Collection[Key]) -> Array:
    pairs = np.array(list(keys), np.int64).reshape(-1, 2)
    return pairs[np.lexsort(pairs.T)]


class Streamer:
    """A mesh needs its neighbours, so one more ring than is shown is loaded. One more again is left alone, so
    that pacing over a border loads nothing.

    Those chunks are the active ones. They follow from where the viewers have been, never from what a thread
    has finished, and they are saved. Each is in memory or in `Chunks._coming`. Any other in memory is
    visiting, brought by a read or a write: the next step unloads it or, with no viewers, makes it active.
    """

    def __init__(self, chunks: Chunks, workers: Workers) -> None:
        self._chunks, self._workers = chunks, workers
        self.viewers: list[Viewer] = []
        self._active: set[Key] = set()
        self._listing: Array | None = None  # The same, as it is saved.
        self._is_planned = True
        self._queue: list[Key] = []  # Nearest last.
        self._jobs: dict[Key, tuple[Stored | None, ChunkJob[Array]]] = {}
        self._batch = max(min(_BYTES_A_STEP // chunks._blocks.volume, _MOST_A_STEP), 1)
        self._saved_at = time.monotonic()
        self._rests = True
        self._pace = self._owed = 0.0  # Jobs to start in each step, and the fraction of one that is due.

    def update(self, viewers: list[Viewer], wait: bool) -> None:
        wait = wait or not self._workers.count
        if not viewers and (visiting := self._visiting()):
            self._activate(self._active | visiting)
        if viewers != self.viewers or not self._is_planned:
            self._plan(viewers)
            if self._rests and not wait:
                self._rests = False
                return  # That is enough for one frame, but not for two in a row.
        self._rests = True
        self._chunks._unload(self._visiting())
        self._collect(wait)
        self._save()
        count, self._owed = divmod(self._owed + self._pace, 1)
        if wait:
            self._finish()
        else:
            self._start_jobs(int(count))

    def _finish(self) -> None:
        self._start_jobs(2 * self._batch)
        while self._jobs:
            self._collect(wait=True)
            self._start_jobs(2 * self._batch)

    def _visiting(self) -> set[Key]:
        chunks = self._chunks
        is_any = len(chunks._slots) + len(chunks._coming) != len(self._active)
        return chunks._slots.keys() - self._active if is_any else set()

    def _activate(self, keys: set[Key]) -> None:
        self._active, self._listing = keys, None
        self._chunks._activate(keys)

    def _enqueue(self, nearest_first: dict[Key, None]) -> None:
        for key in self._jobs.keys() - nearest_first.keys():
            self._jobs.pop(key)[1].cancel()
        self._queue = list(reversed(nearest_first))

    def _make_room(self, viewers: list[Viewer]) -> None:
        chunks, blocks = self._chunks, self._chunks._blocks
        if (old := len(blocks.keys)) < (apart := sum(len(_disc(each[2], 2)[1]) for each in viewers)):
            kept: dict[Key, None] = {}
            for viewer in viewers:
                kept |= _keys(_near([viewer], 2))
                chunks._require_room(len(kept))
            if old < len(kept):
                blocks.reserve(min(apart, 2 * len(kept), chunks._most))
                blocks.cells[old:].reshape(-1)[::_PAGE] = 0  # A first touch is slow, so get them over with.

    def _plan(self, viewers: list[Viewer]) -> None:
        chunks, wanted, self._is_planned = self._chunks, dict[Key, None](), False
        if viewers:
            self._make_room(viewers)
            wanted = _keys(_near(viewers, 1))
            rest = _listed(self._active - wanted.keys())
            discs = [_is_within(rest[:, 0] - x, rest[:, 1] - z, distance, 2) for x, z, distance in viewers]
            is_near = np.any(discs, axis=0)
            self._activate({*wanted, *map(tuple, rest[is_near].tolist())})
            chunks._unload(self._visiting())
            # What a player stands on cannot wait for a thread.
            chunks._bring({(x + dx, z + dz): None for x, z, _ in viewers for dx, dz in _AROUND})
        self._enqueue(dict.fromkeys([*filter(chunks._coming.__contains__, wanted), *chunks._coming]))
        self.viewers, self._is_planned = viewers, True
        self._pace = min(max(len(self._queue) / _STEPS_TO_CATCH_UP, _SLOWEST_PACE), self._batch)
        chunks._shown = dict.fromkeys(zip(*_near(viewers, 0).T.tolist(), strict=True)) if viewers else None

    def _start_jobs(self, count: int) -> None:
        chunks, most = self._chunks, min(len(self._jobs) + count, 2 * self._batch)
        while self._queue and len(self._jobs) < most:
            key = self._queue.pop()
            if key not in chunks._slots and key not in self._jobs:
                stored = chunks._archive.stored.get(key)
                self._jobs[key] = stored, self._workers.start(chunks._make, key, stored)

    def _collect(self, wait: bool) -> None:
        chunks, made = self._chunks, {}
        keys = [key for key, (_, job) in self._jobs.items() if wait or job.is_ready()][: self._batch]
        for key in reversed(keys):
            self._jobs[key][1].help()
        try:
            for key in keys:
                stored, job = self._jobs.pop(key)
                if key not in chunks._slots:  # Or an edit brought it in meanwhile.
                    self._queue.insert(0, key)  # It is tried again if it failed, or if it is out of date.
                    if stored is chunks._archive.stored.get(key):
                        made[key] = job.result()
                        del self._queue[0]
        finally:
            if made:
                chunks._insert(made)

    def _save(self) -> None:
        archive = self._chunks._archive
        if self._chunks._folder is not None and time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
            archive.take(set(list(archive.edited)[: self._batch]))
            if not archive.edited:
                self._saved_at = time.monotonic()
        archive.write_behind()

    def state(self, *, has_viewers: bool, is_snapshot: bool) -> dict[str, Array]:
        """With viewers, a save leaves out what only lasts until the next step."""
        if self._listing is None:
            self._listing = _listed(self._active)
        return {
            "active": self._listing,
            "visiting": _listed(self._visiting() if is_snapshot or not has_viewers else ()),
            "coming": _listed(self._chunks._coming if is_snapshot else ()),
        }

    def checked(self, state: dict[str, Array]) -> list[set[Key]]:
        """The arguments of `restore`. Saves from before these were kept have none."""
        if "active" not in state:
            return []
        lists = [state[name] for name in ("active", "visiting", "coming")]
        most = MAX_COORDINATE // self._chunks.size + 1
        for keys in lists:
            if (
                keys.dtype != np.int64
                or keys.shape[1:] != (2,)
                or not ((-most <= keys) & (keys <= most)).all()
            ):
                raise ValueError("its list of loaded chunks is damaged")
        self._chunks._require_room(len(lists[0]))
        return [set(zip(*keys.T.tolist(), strict=True)) for keys in lists]

    def restore(self, active: set[Key], visiting: set[Key], coming: set[Key]) -> None:
        """Bring back into memory what was there, since rays may be cast before the next update."""
        chunks, wanted = self._chunks, active | visiting
        chunks._unload(chunks._slots.keys() - wanted)
        if active != self._active:
            self._activate(active)
            self._is_planned = False
        if absent := wanted - coming - chunks._slots.keys():
            self._is_planned = False
            self._enqueue(dict.fromkeys(absent))
            with contextlib.suppress(SerriedError):  # It is for a step to report a chunk that cannot be made.
                self._finish()
