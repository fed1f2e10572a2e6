"""Keeping in memory the chunks around the players, nearest first."""

from __future__ import annotations

import functools
import time

import numpy as np

from serried.kernels.records import Array
from serried.systems.voxel.archive import Key, Stored
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.workers import Job, Workers, share_of

Viewer = tuple[int, int, int]  # A chunk's x and z, and the render distance around it.
AROUND = tuple((x, z) for x in (-1, 0, 1) for z in (-1, 0, 1))
_BYTES_A_STEP = 3 << 19  # Copying this much takes a small part of a frame.
_MOST_A_STEP, _PAGE = 16, 4096
_SECONDS_BETWEEN_SAVES = 1.0


@functools.lru_cache(12)
def _disc(distance: int, margin: int) -> Array:
    """Rows of the squared distance, x and z of the chunks within `margin` rings of a disc, nearest first."""
    offsets = np.indices([2 * (distance + margin) + 1] * 2).reshape(2, -1) - distance - margin
    offsets = offsets[
        :, (np.maximum(np.abs(offsets) - margin, 0) ** 2).sum(axis=0) <= distance * (distance + 1)
    ]
    squares = (offsets**2).sum(axis=0)
    return np.vstack([squares, offsets])[:, squares.argsort(kind="stable")]


def _near(viewers: list[Viewer], margin: int) -> dict[Key, None]:
    found = np.hstack([_disc(distance, margin) + np.array([[0], [x], [z]]) for x, z, distance in viewers])
    _, xs, zs = found[:, found[0].argsort(kind="stable")] if len(viewers) > 1 else found
    return dict.fromkeys(zip(xs.tolist(), zs.tolist(), strict=True))


class Streamer:
    """A mesh needs its neighbours, so one more ring than is shown is loaded. One more again is left alone, so
    that pacing over a border loads nothing.
    """

    def __init__(self, chunks: Chunks, workers: Workers) -> None:
        self._chunks, self._workers = chunks, workers
        self.viewers: list[Viewer] = []
        self._kept: dict[Key, None] = {}
        self._queue: list[Key] = []  # Nearest last.
        self._jobs: dict[Key, tuple[Stored | None, Job[Array]]] = {}
        self._batch = max(min(_BYTES_A_STEP // chunks._blocks.volume, _MOST_A_STEP), 1)
        self._saved_at, self._version = time.monotonic(), 0
        self._rests = True

    def update(self, viewers: list[Viewer], wait: bool) -> None:
        chunks, wait = self._chunks, wait or not self._workers.count
        if viewers != self.viewers:
            self._plan(viewers)
            if self._rests and not wait:
                self._rests = False
                return  # That is enough for one frame, but not for two in a row.
        self._rests = True
        if viewers and chunks.version != self._version:
            chunks._unload(chunks._slots.keys() - self._kept.keys())
        self._collect(wait)
        self._save()
        self._start_jobs(2 * self._batch if wait else share_of(len(self._queue), self._batch))
        while wait and self._jobs:
            self._collect(wait)
            self._start_jobs(2 * self._batch)
        self._version = chunks.version

    def _plan(self, viewers: list[Viewer]) -> None:
        chunks = self._chunks
        kept: dict[Key, None] = {}
        for viewer in viewers:
            kept |= _near([viewer], 2)
            chunks._require_room(len(kept))
        # What a player stands on cannot wait for a thread.
        underfoot = {(x + dx, z + dz): None for x, z, _ in viewers for dx, dz in AROUND}
        if not underfoot.keys() <= chunks._slots.keys():
            chunks._unload(chunks._slots.keys() - kept.keys())
        if (old := len(chunks._blocks.keys)) < len(kept):
            apart = sum(_disc(distance, 2).shape[1] for *_, distance in viewers)
            chunks._blocks.reserve(min(apart, 2 * len(kept), chunks._most))
            chunks._blocks.cells[old:].reshape(-1)[::_PAGE] = (
                0  # A first touch is slow, so get them over with.
            )
        chunks._bring(underfoot)
        for key in self._jobs.keys() - kept.keys():
            self._jobs.pop(key)[1].cancel()
        self._queue = (
            [key for key in reversed(_near(viewers, 1)) if key not in chunks._slots] if viewers else []
        )
        self.viewers, self._kept, chunks._shown = viewers, kept, _near(viewers, 0) if viewers else None
        self._version = -1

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
                    cells = job.result()
                    if stored is chunks._archive.stored.get(key):
                        made[self._queue.pop(0)] = cells
        finally:
            if made:
                chunks._insert(made)

    def _save(self) -> None:
        archive = self._chunks._archive
        if self._chunks.folder is not None and time.monotonic() > self._saved_at + _SECONDS_BETWEEN_SAVES:
            archive.take(set(list(archive.edited)[: self._batch]))
            if not archive.edited:
                self._saved_at = time.monotonic()
        archive.write_behind()
