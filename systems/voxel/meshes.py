"""The quads of a whole volume, piece by piece, kept up with its edits."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Container

import numpy as np

from serried.kernels.records import Array
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.mesher import Mesher, Quads
from serried.systems.voxel.section import SECTION
from serried.systems.voxel.workers import ChunkJob, Workers

PieceKey = tuple[int, int, int]
_MOST_A_FRAME, _FRAMES_TO_CATCH_UP = 16, 10
_BORDER = np.array([[-1], [0]])  # From a box's corners to the first and last voxels around it.
_WIDEST_EDIT = 125  # In pieces. For more, it is quicker to go through those that exist.


def _is_surrounded(x: int, z: int, loaded: Container[tuple[int, int]]) -> bool:
    return all(map(loaded.__contains__, itertools.product((x - 1, x + 1, x), (z - 1, z + 1, z))))


class Meshes:
    """A piece is a chunk, or a cube of a sparse tree. One that is on show is meshed again as soon as it is
    edited; a new chunk is meshed by a worker, whose result is dropped if anything that it read has changed.
    """

    def __init__(self, voxels: Voxels, workers: Workers) -> None:
        self._voxels, self._workers, self._edits = weakref.proxy(voxels), workers, voxels._watch_edits()
        self._is_endless = isinstance(voxels, Chunks)
        self.shape = voxels._blocks.shape if self._is_endless else np.full(3, SECTION)
        self._mesher = Mesher(voxels._blocks, self.shape)
        self._made: set[PieceKey] = set()
        self._lacking: dict[PieceKey, None] = {}  # Those that are wanted and not made, nearest first.
        self._queue: list[PieceKey] = []  # Those of them that may be ready to start.
        self._jobs: dict[PieceKey, ChunkJob[Quads]] = {}
        self._shown: object = self  # What `_lacking` was worked out from.

    def update(self, wait: bool) -> dict[PieceKey, Quads | None]:
        """The pieces that are new, have changed or (None) have gone. With `wait`, none is left for later."""
        changes: dict[PieceKey, Quads | None] = {}
        if self._edits.batches or self._shown is not getattr(self._voxels, "_shown", None):
            self._follow(changes)
        wait = wait or not self._is_endless or not self._workers.count
        if wait:
            self._start_jobs(len(self._lacking))
            for job in reversed(self._jobs.values()):
                job.help()
        done = [key for key, job in self._jobs.items() if wait or job.is_ready()]
        for key in done if wait else done[:_MOST_A_FRAME]:
            changes[key] = self._jobs.pop(key).result()
            self._made.add(key)
            del self._lacking[key]
        if self._queue:
            share = min(len(self._queue) // _FRAMES_TO_CATCH_UP + 1, _MOST_A_FRAME)
            self._start_jobs(min(len(self._jobs) + share, 2 * _MOST_A_FRAME))
        return changes

    def _follow(self, changes: dict[PieceKey, Quads | None]) -> None:
        shown = getattr(self._voxels, "_shown", None)
        if shown is None or shown is not self._shown:
            wanted, self._shown = self._all_pieces() if shown is None else shown, shown
            self._lacking = dict.fromkeys(itertools.filterfalse(self._made.__contains__, wanted))
            changes.update(dict.fromkeys(self._made.difference(wanted)))
            self._made -= changes.keys()
        touched = self._touched(self._edits.take())
        for key in [key for key in self._jobs if key in touched or key not in self._lacking]:
            self._jobs.pop(key).cancel()
        for key in touched & self._made:
            changes[key] = self._mesher.mesh(*self._mesher.piece(key))
        self._queue = [key for key in self._lacking if key not in self._jobs]

    def _all_pieces(self) -> list[PieceKey]:
        if self._is_endless:
            return [(x, 0, z) for x, z in self._voxels._slots]
        blocks = self._voxels._blocks
        corners = blocks.keys[blocks.is_used] * blocks.shape
        return sorted(set(map(tuple, (corners // self.shape).tolist())))

    def _touched(self, boxes: Array) -> set[PieceKey]:
        """A voxel hides and shades the faces of all 26 around it."""
        ranges, touched = (boxes + _BORDER) // self.shape, set[PieceKey]()
        if self._is_endless:
            ranges[:, :, 1] = 0
        for x0, y0, z0, x1, y1, z1 in set(map(tuple, ranges.reshape(-1, 6).tolist())):
            if (x1 - x0 + 1) * (y1 - y0 + 1) * (z1 - z0 + 1) > _WIDEST_EDIT:
                return {*self._made, *self._jobs}
            touched.update(itertools.product(range(x0, x1 + 1), range(y0, y1 + 1), range(z0, z1 + 1)))
        return touched

    def _start_jobs(self, most: int) -> None:
        """A streamed chunk waits for its neighbours, whose arrival fills the queue again."""
        loaded, looked_at = None if self._shown is None else self._voxels._slots, 0
        for key in self._queue:
            if len(self._jobs) >= most:
                break
            looked_at += 1
            x, _, z = key
            if loaded is None or _is_surrounded(x, z, loaded):
                self._jobs[key] = self._workers.start(self._mesher.mesh, *self._mesher.piece(key))
        del self._queue[:looked_at]
