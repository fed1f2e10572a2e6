"""Keeping in memory the chunks around the players, nearest first."""

from __future__ import annotations

import functools
import time
from concurrent.futures import Future

import numpy as np

from serried.kernels.records import Array
from serried.systems.voxel.archive import Key, Stored
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.workers import Workers

Viewer = tuple[int, int, int]  # A chunk's x and z, and the render distance around it.
AROUND = tuple((x, z) for x in (-1, 0, 1) for z in (-1, 0, 1))
_BYTES_A_STEP = 3 << 19  # Copying this much takes a small part of a frame.
_MOST_A_STEP = 16
_SECONDS_BETWEEN_SAVES = 1.0


@functools.lru_cache(8)
def _disc(distance: int, margin: int) -> list[tuple[int, int, int]]:
    """The squared distance, x and z of each chunk within `margin` rings of a disc, nearest first."""
    side = range(-distance - margin, distance + margin + 1)
    return sorted(
        (x * x + z * z, x, z)
        for x in side
        for z in side
        if max(abs(x) - margin, 0) ** 2 + max(abs(z) - margin, 0) ** 2 <= distance * (distance + 1)
    )


def _near(viewers: list[Viewer], margin: int) -> dict[Key, None]:
    found = [(far, x + dx, z + dz) for x, z, distance in viewers for far, dx, dz in _disc(distance, margin)]
    return {(x, z): None for _, x, z in (sorted(found) if len(viewers) > 1 else found)}


class Streamer:
    """A mesh needs its neighbours, so one more ring than is shown is loaded. One more again is left alone, so
    that pacing over a border loads nothing.
    """

    def __init__(self, chunks: Chunks, workers: Workers) -> None:
        self._chunks, self._workers = chunks, workers
        self.viewers: list[Viewer] = []
        self._kept: dict[Key, None] = {}
        self._queue: list[Key] = []  # Nearest last.
        self._jobs: dict[Key, tuple[Stored | None, Future[Array]]] = {}
        self._batch = max(min(_BYTES_A_STEP // chunks._blocks.volume, _MOST_A_STEP), 1)
        self._saved_at, self._version = time.monotonic(), 0

    def update(self, viewers: list[Viewer], wait: bool) -> None:
        chunks = self._chunks
        if self._workers.were_lost():
            self.viewers, self._jobs = [], {}
        if viewers != self.viewers:
            self._plan(viewers)
        if viewers and chunks.version != self._version:
            chunks._unload(chunks._slots.keys() - self._kept.keys())
        wait = wait or not self._workers.count
        self._collect(wait)
        self._save()
        self._start_jobs()
        while wait and self._jobs:
            self._collect(wait)
            self._start_jobs()
        self._version = chunks.version

    def _plan(self, viewers: list[Viewer]) -> None:
        chunks = self._chunks
        kept: dict[Key, None] = {}
        for viewer in viewers:
            kept |= _near([viewer], 2)
            chunks._require_room(len(kept))
        if viewers:
            chunks._unload(chunks._slots.keys() - kept.keys())
        chunks._blocks.reserve(len(kept) if len(viewers) == 1 or len(kept) > len(chunks._blocks.keys) else 0)
        # What a player stands on cannot wait for a thread.
        chunks._bring({(x + dx, z + dz): None for x, z, _ in viewers for dx, dz in AROUND})
        for key in self._jobs.keys() - kept.keys():
            self._jobs.pop(key)[1].cancel()
        self._queue = [key for key in reversed(_near(viewers, 1)) if key not in chunks._slots]
        self.viewers, self._kept, chunks._shown = viewers, kept, _near(viewers, 0) if viewers else None

    def _start_jobs(self) -> None:
        chunks = self._chunks
        while self._queue and len(self._jobs) < 2 * self._batch:
            key = self._queue.pop()
            if key not in chunks._slots and key not in self._jobs:
                stored = chunks._archive.stored.get(key)
                self._jobs[key] = stored, self._workers.start(chunks._make, key, stored)

    def _collect(self, wait: bool) -> None:
        chunks, made = self._chunks, {}
        try:
            for key in [key for key, (_, job) in self._jobs.items() if wait or job.done()][: self._batch]:
                stored, job = self._jobs.pop(key)
                if key in chunks._slots:  # An edit brought it in meanwhile.
                    continue
                if job.exception() is None and stored is chunks._archive.stored.get(key):
                    made[key] = job.result()
                else:
                    self._queue.insert(0, key)
                    job.result()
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


def viewers_at(positions: Array, distances: Array, size: int) -> list[Viewer]:
    places = np.floor(positions[:, ::2].astype(np.float64) / size).astype(np.int64).tolist()
    return sorted({(x, z, distance) for (x, z), distance in zip(places, distances.tolist(), strict=True)})
