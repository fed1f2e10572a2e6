"""A grid over points, and the loops over those within a radius and over the nearest.

Cells wrap around on each axis, so the extent of the world costs nothing. They are short along x and sorted
with x fastest, so a search tests a few runs of memory, eight points at a time. The layout depends only on
the points, never on earlier searches: it decides the order of a loop, and so the rounding of a sum.

The points of `Worlds` are in no cell. They follow the others, a world at a time in the order of their ids,
and a search from within a world tests all of its own, so that no other world has any bearing on it.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from serried.ecs import World
from serried.ecs.plugin import INDEX_MASK, Partition
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length
from serried.kernels.primitives import (
    LANES,
    append_lanes,
    floor_to_int,
    lane_bits,
    load_lanes,
    maximum,
    minimum,
    prefetch,
    scratch,
    select,
    walking,
)
from serried.kernels.records import Array, KernelArguments, Record, fixed, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.sampling import sorted_sample
from serried.systems.collision.broad.sorting import Sorter
from serried.systems.collision.geometry.convex import is_finite
from serried.systems.collision.proxies import group_of

MOST_POINTS = (1 << 24) - 2 * LANES  # Slots are carried in lanes of floats.
MOST_NEAREST = 256
_FEW = 128  # Up to this many share one cell.
_SAMPLES = 8
_ROW_WIDTH, _CELL_LENGTH = 2.8, 0.5  # In units of `spacing`.
_BATCH, _RUNS = 128, 16


class Neighbour(NamedTuple):
    """One entity near a point, as it was when the system began."""

    entity: int
    distance: float
    offset: Vec3  # From the point to the entity.
    velocity: Vec3  # Zero if it has no `Velocity`.


class PointGrid(KernelArguments):
    count: i64
    shared: i64  # How many are in no world, and so in the cells.
    # The directory's `Partition`.
    first_in_worlds: i64
    world_size: i64
    worlds: i64
    group_starts = span(i32)  # By `group_of`, the first slot of its own; and one more.
    spacing: f32  # A typical point has about six others this near.
    origin: Vec3
    cells_per_metre: Vec3
    columns: i64  # Powers of two.
    rows: i64
    slabs: i64
    iota = span(f32)
    starts = span(i32)  # By cell, the first slot; and one more.
    slots = span(i64)  # By entity index: the id with its slot in place of its index, or -1.
    # By slot. The floats have twice `LANES` of padding.
    x = span(f32)
    y = span(f32)
    z = span(f32)
    velocities = span(Vec3)
    entities = span(i64)


class _Points(KernelArguments):
    positions = span(Vec3)
    velocities = span(Vec3)
    entities = span(i64)
    order = span(i32)
    squares = span(f32)


@inline
def _cell(grid: PointGrid, point: Vec3) -> tuple[int, int, int]:
    x, y, z = maximum(minimum((point - grid.origin) * grid.cells_per_metre, 1e9), -1e9)
    return floor_to_int(x), floor_to_int(y), floor_to_int(z)


@inline
def _row(grid: PointGrid, y: int, z: int) -> int:
    return ((y & grid.rows - 1) + (z & grid.slabs - 1) * grid.rows) * grid.columns


@kernel
def _measure_spacing(grid: PointGrid, points: _Points, begin: int, end: int) -> None:
    """Each lane finds the nearest among an eighth of the points, which is about the sixth nearest of all."""
    for sample in range(begin, end):
        centre = points.positions[(2 * sample + 1) * grid.shared // (2 * _SAMPLES)]
        least = load_lanes(grid.iota, 0) + 3e38
        for first in range(0, grid.shared - LANES, LANES):
            gaps = Vec3(load_lanes(grid.x, first), load_lanes(grid.y, first), load_lanes(grid.z, first))
            squared = dot(gaps - centre, gaps - centre)
            least = minimum(select(squared > 0.0, squared, 3e38), least)
        for lane in range(LANES):
            points.squares[sample * LANES + lane] = least[lane]


@kernel
def _spread_out(grid: PointGrid, points: _Points, begin: int, end: int) -> int:
    """Returns how many are not finite."""
    unusable = 0
    for at in range(begin, end):
        grid.x[at], grid.y[at], grid.z[at] = points.positions[at]
        unusable += not is_finite(points.positions[at])
    return unusable


@kernel
def _assign_keys(grid: PointGrid, points: _Points, sorter: Sorter, begin: int, end: int) -> None:
    """A point's key is the number of its cell."""
    for at in range(begin, end):
        x, y, z = _cell(grid, points.positions[at])
        sorter.keys[at] = _row(grid, y, z) + (x & grid.columns - 1)


@kernel
def _fill_slots(grid: PointGrid, points: _Points, begin: int, end: int) -> None:
    """Copy the points into sorted order."""
    for slot in range(begin, end):
        at, ahead = points.order[slot], points.order[min(slot + 16, end - 1)]
        prefetch(points.positions, ahead)
        prefetch(points.velocities, ahead)
        prefetch(points.entities, ahead)
        grid.x[slot], grid.y[slot], grid.z[slot] = points.positions[at]
        grid.entities[slot], grid.velocities[slot] = points.entities[at], points.velocities[at]


@kernel
def _note_slots(grid: PointGrid, begin: int, end: int) -> None:
    """On one thread, since two would fight over every cache line."""
    for slot in range(begin, end):
        grid.slots[grid.entities[slot] & INDEX_MASK] = grid.entities[slot] & ~INDEX_MASK | slot


class GridBuilder:
    """It keeps memory between builds, and nothing that affects a result."""

    def __init__(self, grid: PointGrid) -> None:
        self._grid, self._points = grid, _Points(squares=np.zeros(_SAMPLES * LANES, np.float32))
        self._sorter = Sorter()
        grid.iota = np.arange(LANES, dtype=np.float32)

    def build(self, entities: Array, positions: Array, velocities: Array, world: World) -> bool:
        """False, and the grid is empty, if a position is not finite."""
        grid, points, sorter, count, thread_pool = (
            self._grid,
            self._points,
            self._sorter,
            len(entities),
            world.thread_pool,
        )
        order = self._group(entities, world.tables.partition)
        if order is not None:
            entities, positions, velocities = (
                each.take(order, axis=0) for each in (entities, positions, velocities)
            )
        points.update(entities=entities, positions=positions, velocities=velocities)
        sorter.make_room(count)
        grid.reserve(count + 2 * LANES, "x", "y", "z", "velocities", "entities")
        grid.reserve(world.index_limit, "slots")
        is_usable = not thread_pool.run(_spread_out, grid, points, end=count, grain=16384)
        if not is_usable:
            grid.group_starts = np.zeros_like(grid.group_starts)
        grid.update(shared=int(grid.group_starts[0]), count=int(grid.group_starts[-1]))
        self._lay_out(thread_pool)
        thread_pool.run(_assign_keys, grid, points, sorter, end=grid.shared, grain=16384)
        grid.starts = sorter.sort(grid.shared, grid.columns * grid.rows * grid.slabs)[1]
        points.order, sorter.order[grid.shared : grid.count] = (
            sorter.order,
            np.arange(grid.shared, grid.count),
        )
        thread_pool.run(_fill_slots, grid, points, end=grid.count, grain=8192)
        grid.slots[:] = -1
        _note_slots(grid, end=grid.count)
        return is_usable

    def _group(self, entities: Array, partition: Partition) -> Array | None:
        """The order that puts the shared points first and then each world's, if there are worlds."""
        grid = self._grid
        grid.first_in_worlds, grid.world_size, grid.worlds = partition
        if not partition.worlds:
            grid.group_starts = np.full(2, len(entities), np.int32)
            return None
        indices = entities & INDEX_MASK
        indices[(indices < partition.first) | (indices >= partition.stop)] = -1
        order = indices.argsort(stable=True)
        firsts = partition.first + partition.size * np.arange(-1, partition.worlds + 1).clip(0)
        grid.group_starts = indices[order].searchsorted(firsts).astype(np.int32)
        return order

    def _lay_out(self, thread_pool: ThreadPool) -> None:
        grid, points = self._grid, self._points
        if grid.shared <= _FEW:
            grid.update(spacing=1e18, cells_per_metre=0, origin=0, columns=1, rows=1, slabs=1)
            return
        thread_pool.run(
            _measure_spacing, grid, points, end=_SAMPLES, grain=1 if grid.shared > 16384 else _SAMPLES
        )
        spacing = min(max(math.sqrt(np.sort(points.squares)[_SAMPLES * LANES // 2]), 1e-6), 1e18)
        sample = sorted_sample(points.positions, grid.shared).astype(np.float64)
        trim, widths = sample.shape[1] // 100, np.array([_CELL_LENGTH, _ROW_WIDTH, _ROW_WIDTH]) * spacing
        low, high = sample[:, trim], sample[:, -1 - trim]
        bits = [int(cells).bit_length() for cells in (high - low) * 1.05 / widths]
        while sum(bits) > grid.shared.bit_length() + 1:
            bits[int(np.argmax(np.subtract(bits, (2, 0, 0))))] -= 1
        columns, rows, slabs = (1 << each for each in bits)
        origin = np.maximum(low - 0.025 * (high - low), -1e38)
        grid.update(spacing=spacing, origin=origin, cells_per_metre=1 / widths)
        grid.update(columns=columns, rows=rows, slabs=slabs)


@inline
def _own_slots(grid: PointGrid, entity: int) -> tuple[int, int]:
    """The range of those in an entity's world."""
    group = group_of(grid, entity)
    return i64(grid.group_starts[group]), i64(grid.group_starts[group + 1])


class Within(Record):
    """`for slot in walking(Within, grid, centre, radius, ignore)`. It tests with no branch on the outcome."""

    x: i64  # The first cell, and how many, along each axis.
    y: i64
    z: i64
    columns: i64
    rows: i64
    slabs: i64
    row: i64  # The next to look up.
    slab: i64
    run: i64
    runs: i64
    at: i64
    count: i64
    ignored: f32  # A slot, or -1.
    firsts = fixed(i32, _RUNS)
    stops = fixed(i32, _RUNS)
    slots = fixed(f32, _BATCH)

    @inline
    def start(self, grid: PointGrid, centre: Vec3, radius: float, ignore: int) -> None:
        noted = grid.slots[ignore & INDEX_MASK] if ignore & INDEX_MASK < len(grid.slots) else -1
        self.ignored = noted & INDEX_MASK if noted >= 0 and (noted ^ ignore) & ~INDEX_MASK == 0 else -1
        reach = abs(centre) * 2e-7 + radius * 1.000001
        (x, y, z), (last_x, last_y, last_z) = _cell(grid, centre - reach), _cell(grid, centre + reach)
        columns = min(last_x - x + 1, grid.columns)
        rows, slabs = min(last_y - y + 1, grid.rows), min(last_z - z + 1, grid.slabs)
        self.x, self.y, self.z = x & grid.columns - 1, y, z
        self.columns, self.rows, self.slabs = columns, rows, slabs
        self.row = self.slab = self.run = self.at = self.count = 0
        first, stop = _own_slots(grid, ignore)
        self.firsts[0], self.stops[0], self.runs = first, stop, first < stop
        if not (radius >= 0.0 and is_finite(centre)):
            self.runs = self.slabs = 0
        elif rows * slabs * LANES > grid.shared or not radius < 1e18:
            self.firsts[self.runs], self.stops[self.runs] = 0, grid.shared
            self.runs, self.slabs = self.runs + 1, 0

    @inline
    def _add_run(self, grid: PointGrid, runs: int, first_cell: int, stop_cell: int) -> int:
        first, stop = grid.starts[first_cell], grid.starts[stop_cell]
        self.firsts[runs], self.stops[runs] = first, stop
        for ahead in range(0, 4 * LANES, 2 * LANES):
            prefetch(grid.x, first + ahead)
            prefetch(grid.y, first + ahead)
            prefetch(grid.z, first + ahead)
        return runs + (first < stop)

    @inline
    def _look_up_runs(self, grid: PointGrid) -> None:
        runs, row, slab, wrapped = 0, self.row, self.slab, self.x + self.columns - grid.columns
        while slab < self.slabs and runs < _RUNS - 2:
            key = _row(grid, self.y + row, self.z + slab)
            runs = self._add_run(grid, runs, key + self.x, key + min(self.x + self.columns, grid.columns))
            if wrapped > 0:
                runs = self._add_run(grid, runs, key, key + wrapped)
            is_last = i64(row + 1 == self.rows)
            row, slab = (row + 1) * (1 - is_last), slab + is_last
        self.run, self.runs, self.row, self.slab = 0, runs, row, slab

    @inline
    def _test(self, grid: PointGrid, centre: Vec3, radius: float, at: int, stop: int, count: int) -> int:
        gaps = Vec3(load_lanes(grid.x, at), load_lanes(grid.y, at), load_lanes(grid.z, at)) - centre
        slots = load_lanes(grid.iota, 0) + f32(at)
        is_in = (dot(gaps, gaps) <= radius * radius) & (slots < f32(stop)) & (slots != self.ignored)
        prefetch(grid.velocities, at)
        prefetch(grid.velocities, at + LANES // 2)
        return append_lanes(self.slots, count, slots, lane_bits(is_in))

    @inline
    def _test_runs(self, grid: PointGrid, centre: Vec3, radius: float) -> None:
        """One loop for all the runs, since the end of each would be mispredicted."""
        count, run, runs = 0, self.run, self.runs
        at = i64(self.firsts[run])
        while run < runs and count <= _BATCH - 2 * LANES:
            stop = i64(self.stops[run])
            count = self._test(grid, centre, radius, at, stop, count)
            count = self._test(grid, centre, radius, at + LANES, stop, count)
            is_over, at = i64(at + 2 * LANES >= stop), at + 2 * LANES
            at, run = at + (self.firsts[run + 1] - at & -is_over), run + is_over
        self.at, self.count, self.run, self.firsts[run] = 0, count, run, at

    @inline
    def advance(self, grid: PointGrid, centre: Vec3, radius: float, ignore: int) -> tuple[bool, int]:
        while self.at == self.count:
            if self.run == self.runs:
                if self.slab >= self.slabs:
                    return False, 0
                self._look_up_runs(grid)
            self._test_runs(grid, centre, radius)
        self.at += 1
        return True, i64(self.slots[self.at - 1])


@inline
def neighbour_at(grid: PointGrid, slot: int, centre: Vec3) -> Neighbour:
    offset = Vec3(grid.x[slot], grid.y[slot], grid.z[slot]) - centre
    return Neighbour(grid.entities[slot], length(offset), offset, grid.velocities[slot])


class Around(Record):
    """`for neighbour in walking(Around, grid, centre, radius, ignore)`."""

    within: Within

    @inline
    def start(self, grid: PointGrid, centre: Vec3, radius: float, ignore: int) -> None:
        self.within.start(grid, centre, radius, ignore)

    @inline
    def advance(self, grid: PointGrid, centre: Vec3, radius: float, ignore: int) -> tuple[bool, Neighbour]:
        is_found, slot = self.within.advance(grid, centre, radius, ignore)
        return is_found, neighbour_at(grid, slot, centre)


class Nearest(Record):
    """`for neighbour in walking(Nearest, grid, centre, k, limit, ignore)`. Lower ids win ties."""

    at: i64
    count: i64
    slots = fixed(i32, MOST_NEAREST + 1)

    @inline
    def start(self, grid: PointGrid, centre: Vec3, k: int, limit: float, ignore: int) -> None:
        distances, slots, count = scratch(f32, 257), self.slots, 0
        radius = minimum(grid.spacing * (1.0 + 0.04 * f32(min(k, 40))), limit)
        first, stop = _own_slots(grid, ignore)
        while k > 0:
            count = 0
            for slot in walking(Within, grid, centre, radius, ignore):
                entity, distance, _, _ = neighbour_at(grid, slot, centre)
                at = count
                while at and distances[at - 1] >= distance:
                    if distances[at - 1] == distance and grid.entities[slots[at - 1]] < entity:
                        break
                    distances[at], slots[at], at = distances[at - 1], slots[at - 1], at - 1
                distances[at], slots[at], count = distance, slot, min(count + 1, k)
            if count >= min(k, grid.shared + stop - first) or not radius < limit:
                break
            radius = (
                minimum(radius * (1.5 if count else 3.0), limit) if radius < 1e3 * grid.spacing else limit
            )
        self.at, self.count, slots[count] = 0, count, 0

    @inline
    def advance(
        self, grid: PointGrid, centre: Vec3, k: int, limit: float, ignore: int
    ) -> tuple[bool, Neighbour]:
        self.at += 1
        return self.at <= self.count, neighbour_at(grid, i64(self.slots[self.at - 1]), centre)
