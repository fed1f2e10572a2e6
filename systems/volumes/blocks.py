"""The memory behind a `VoxelGrid`: which blocks exist, and where."""

from __future__ import annotations

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i64
from serried.systems.volumes.grid import BlockEntry, VoxelGrid, entry_for, home_of, slot_of

MAX_BYTES = 4 << 30


class _Request(KernelArguments):
    keys = span(i64)  # Block coordinates, in threes.
    slots = span(i64)
    free = span(i64)  # A stack, whose length is `count[0]`.
    count = span(i64)


@kernel
def _find(grid: VoxelGrid, request: _Request, begin: int, end: int) -> None:
    keys = request.keys
    for row in range(begin, end):
        request.slots[row] = slot_of(grid, keys[3 * row], keys[3 * row + 1], keys[3 * row + 2])


@kernel
def _list(grid: VoxelGrid, request: _Request, begin: int, end: int) -> int:
    """Rows whose slot is -1 take a free one if they are new. It returns the row at which those ran out."""
    for row in range(begin, end):
        x, y, z = request.keys[3 * row], request.keys[3 * row + 1], request.keys[3 * row + 2]
        entry = grid.entries[entry_for(grid.entries, x, y, z)]
        if entry.block == 0:
            if request.slots[row] < 0:
                if request.count[0] == 0:
                    return row
                request.count[0] -= 1
                request.slots[row] = request.free[request.count[0]]
            entry.x, entry.y, entry.z, entry.block = x, y, z, request.slots[row] + 1
    return end


@kernel
def _unlist(grid: VoxelGrid, request: _Request, begin: int, end: int) -> None:
    """Later entries move up into the gap, so that no tombstones gather over a long walk."""
    entries, keys, mask = grid.entries, request.keys, len(grid.entries) - 1
    for row in range(begin, end):
        gap = entry_for(entries, keys[3 * row], keys[3 * row + 1], keys[3 * row + 2])
        at = (gap + 1) & mask
        while entries[at].block != 0:
            later, hole = entries[at], entries[gap]
            if (at - home_of(entries, later.x, later.y, later.z)) & mask >= (at - gap) & mask:
                hole.x, hole.y, hole.z, hole.block = later.x, later.y, later.z, later.block
                gap = at
            at = (at + 1) & mask
        entries[gap].block = 0


def _shift(size: int) -> int:
    return size.bit_length() - 1 if size & (size - 1) == 0 else -1


class Blocks:
    """A block keeps its slot for as long as it exists. Arrays with a row for each slot grow together."""

    def __init__(self, size: int, height: int, flags: Array) -> None:
        self.shape = np.array([size, height, size])
        self.volume = size * height * size
        self.grid = VoxelGrid(size=size, height=height, size_shift=_shift(size), height_shift=_shift(height))
        self.grid.update(flags=flags, entries=np.zeros(2, BlockEntry.dtype))
        self.cells = np.zeros((0, self.volume), np.uint8)
        self.keys, self.is_used = np.zeros((0, 3), np.int64), np.zeros(0, np.bool_)
        self._request = _Request(count=np.zeros(1, np.int64))
        self.bounds = np.zeros((2, 3), np.int64)

    def __len__(self) -> int:
        return len(self.keys) - int(self._request.count[0])

    def _ask(self, keys: Array, slots: Array) -> _Request:
        self._request.update(keys=np.ascontiguousarray(keys, np.int64).reshape(-1), slots=slots)
        return self._request

    def begin_with(self, keys: Array, cells: Array) -> None:
        """Take these arrays for its own. There must be no blocks yet, and the keys must all differ."""
        self.keys, self.cells, self.is_used = keys, cells, np.ones(len(keys), np.bool_)
        self._request.free = np.empty(len(keys), np.int64)
        self._list_anew()
        self._fit_bounds(keys)

    def find(self, keys: Array) -> Array:
        """The slot of each block, or -1."""
        slots = np.empty(len(keys), np.int64)
        _find(self.grid, self._ask(keys, slots), end=len(keys))
        return slots

    def add(self, keys: Array) -> Array:
        """Make the blocks that are absent, and return their slots. They hold whatever was there before."""
        slots, done = np.full(len(keys), -1), 0
        try:
            while (done := _list(self.grid, self._ask(keys, slots), begin=done, end=len(keys))) < len(keys):
                self._note(keys, slots)
                self.reserve(max(len(self.keys) + 1, min(2 * len(self.keys), MAX_BYTES // self.volume)))
        except InvalidValue:
            self.remove(slots[slots >= 0])
            raise
        return self._note(keys, slots)

    def _note(self, keys: Array, slots: Array) -> Array:
        rows = np.flatnonzero(slots >= 0)
        if len(rows):
            new, made = keys[rows], slots[rows]
            low, high = new.min(axis=0) * self.shape, (new.max(axis=0) + 1) * self.shape
            if (self.bounds[0] < self.bounds[1]).all():
                low, high = np.minimum(low, self.bounds[0]), np.maximum(high, self.bounds[1])
            self.keys[made], self.is_used[made] = new, True
            self._set_bounds(np.array([low, high]))
        return slots[rows]

    def remove(self, slots: Array) -> None:
        if len(slots):
            request = self._ask(self.keys[slots], slots)
            _unlist(self.grid, request, end=len(slots))
            request.free[request.count[0] :][: len(slots)] = slots
            request.count[0] += len(slots)
            self.is_used[slots] = False
            self._fit_bounds(self.keys[self.is_used])

    def _fit_bounds(self, keys: Array) -> None:
        ends = [keys.min(axis=0), keys.max(axis=0) + 1] if len(keys) else np.zeros((2, 3), np.int64)
        self._set_bounds(ends * self.shape[None])

    def _set_bounds(self, bounds: Array) -> None:
        self.bounds = bounds
        names = "low_x", "low_y", "low_z", "high_x", "high_y", "high_z"
        self.grid.update(**dict(zip(names, bounds.reshape(-1).tolist(), strict=True)))

    def reserve(self, capacity: int) -> None:
        old, request = len(self.keys), self._request
        if capacity <= old:
            return
        if capacity * self.volume > MAX_BYTES:
            raise InvalidValue(f"that needs more than {MAX_BYTES >> 30} GiB of voxels in memory at once")
        self.cells, self.keys, self.is_used = (
            grown(a, capacity) for a in (self.cells, self.keys, self.is_used)
        )
        free = np.concatenate([np.arange(capacity - 1, old - 1, -1), request.free[: request.count[0]]])
        request.free, request.count[0] = grown(free, capacity), len(free)
        self._list_anew()

    def _list_anew(self) -> None:
        entries = np.zeros(1 << (2 * len(self.keys) - 1).bit_length(), BlockEntry.dtype)
        self.grid.update(cells=self.cells.reshape(-1), entries=entries)
        if len(used := np.flatnonzero(self.is_used)):
            _list(self.grid, self._ask(self.keys[used], used), end=len(used))


def grown(array: Array, length: int) -> Array:
    larger = np.zeros((length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
