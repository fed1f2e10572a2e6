"""The quads of a whole volume, piece by piece, kept up with its edits."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Collection

import numpy as np

from serried.kernels.records import Array
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.mesher import Mesher, Quads
from serried.systems.voxel.section import SECTION
from serried.systems.voxel.streaming import AROUND
from serried.systems.voxel.workers import Job, Workers

PieceKey = tuple[int, int, int]
_MOST_A_FRAME, _FRAMES_TO_CATCH_UP = 16, 10
_WIDEST_EDIT = 125  # In pieces. For more, it is quicker to go through those that exist.


class Meshes:
    """A piece is a chunk, or a cube of a sparse tree. One that is on show is meshed again as soon as it is
    edited; a new chunk is meshed by a worker, whose result is dropped if anything that it read has changed.
    """

    def __init__(self, voxels: Voxels, workers: Workers) -> None:
        self._voxels, self._workers, self._edits = weakref.proxy(voxels), workers, voxels._watch()
        self._is_endless = isinstance(voxels, Chunks)
        self.shape = voxels._blocks.shape if self._is_endless else np.full(3, SECTION)
        self._mesher = Mesher(voxels._blocks, self.shape)
        self._made: set[PieceKey] = set()
        self._wanted: dict[PieceKey, None] = {}
        self._queue: list[PieceKey] = []
        self._jobs: dict[PieceKey, Job[Quads]] = {}
        self._shown: object = self  # What `_wanted` was worked out from.

    def update(self, wait: bool) -> dict[PieceKey, Quads | None]:
        """The pieces that are new, have changed or (None) have gone. With `wait`, none is left for later."""
        changes: dict[PieceKey, Quads | None] = {}
        if self._edits.batches or self._shown is not getattr(self._voxels, "_shown", None):
            self._follow(changes)
        wait = wait or not self._is_endless or not self._workers.count
        if wait:
            self._start_jobs(len(self._wanted))
            for job in reversed(self._jobs.values()):
                job.help()
        done = [key for key, job in self._jobs.items() if wait or job.is_ready()]
        for key in done if wait else done[:_MOST_A_FRAME]:
            changes[key] = self._jobs.pop(key).result()
            self._made.add(key)
        if self._queue:
            share = min(len(self._queue) // _FRAMES_TO_CATCH_UP + 1, _MOST_A_FRAME)
            self._start_jobs(min(len(self._jobs) + share, 2 * _MOST_A_FRAME))
        return changes

    def _follow(self, changes: dict[PieceKey, Quads | None]) -> None:
        shown = getattr(self._voxels, "_shown", None)
        if shown is None or shown is not self._shown:
            self._wanted, self._shown = dict.fromkeys(self._pieces(shown)), shown
            changes.update(dict.fromkeys(self._made - self._wanted.keys()))
            self._made -= changes.keys()
        touched = self._touched(self._edits.take())
        for key in [key for key in self._jobs if key in touched or key not in self._wanted]:
            self._jobs.pop(key).cancel()
        for key in touched & self._made:
            changes[key] = self._mesher.mesh(*self._mesher.piece(key))
        self._queue = [
            key
            for key in itertools.filterfalse(self._made.__contains__, self._wanted)
            if key not in self._jobs
        ]

    def _pieces(self, shown: Collection[tuple[int, int]] | None) -> list[PieceKey]:
        if self._is_endless:
            return [(x, 0, z) for x, z in (self._voxels._slots if shown is None else shown)]
        blocks = self._voxels._blocks
        corners = blocks.keys[blocks.is_used] * blocks.shape
        return list(map(tuple, np.unique(corners // self.shape, axis=0).tolist()))

    def _touched(self, boxes: Array) -> set[PieceKey]:
        """A voxel hides and shades the faces of all 26 around it."""
        ranges = np.hstack([(boxes[:, 0] - 1) // self.shape, boxes[:, 1] // self.shape + 1])
        touched: set[PieceKey] = set()
        for x0, y0, z0, x1, y1, z1 in set(map(tuple, ranges.tolist())):
            if (x1 - x0) * (y1 - y0) * (z1 - z0) > _WIDEST_EDIT:
                return {*self._made, *self._jobs}
            touched.update(itertools.product(range(x0, x1), range(y0, y1), range(z0, z1)))
        return touched

    def _start_jobs(self, most: int) -> None:
        """A streamed chunk waits for its neighbours, whose arrival fills the queue again."""
        loaded, looked_at = None if self._shown is None else self._voxels._slots, 0
        for key in self._queue:
            if len(self._jobs) >= most:
                break
            looked_at += 1
            x, _, z = key
            if loaded is None or ((x, z) in loaded and all((x + dx, z + dz) in loaded for dx, dz in AROUND)):
                self._jobs[key] = self._workers.start(self._mesher.mesh, *self._mesher.piece(key))
        del self._queue[:looked_at]
