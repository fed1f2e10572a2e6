"""A grid for the many small shapes, whose cost follows their number and not the world's extent.

A cell's key is `x + y * row + z * slab`, wrapped to the table's size. Distant cells then share a key, which
costs only tests that lanes do for free, and a cell's neighbours are at fixed offsets from it, which a
scrambling hash would lose. Shapes are sorted by key, so three cells in a row are one run of memory.
"""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    LANES,
    floor_to_int,
    lane_bits,
    load_lanes,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scratch,
)
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, f64, i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision.pair_buffer import Spill, finish, keep, room_left
from serried.systems.collision.sampling import sorted_sample
from serried.systems.collision.shapes import Shapes, bounding_box, may_touch

_FARTHEST_CELL = f64(1 << 30)
_CROWDED = 24  # Shapes that share a key with the average shape, past which smaller cells are tried.
_HITS = 256  # Runs with a hit that are gathered before their shapes are fetched.
_AHEAD = 24  # How many elements ahead a loop prefetches.


class Grid(Bundle):
    cutoff: f32  # The largest bounding radius that goes in. A cell is twice as wide.
    cells_per_metre: f64
    row: i64
    slab: i64
    size: i64  # A power of two.
    keys = span(i32)  # By shape; `size` for one that is too large.
    # By key, the first slot. Keys 0 and 1 come again at the end, with copies of their slots, so that no run
    # of three wraps.
    starts = span(i32)
    large = span(i32)  # The shapes that were left out.
    # By slot, with `LANES` of padding.
    shape = span(i32)
    key = span(i32)
    x = span(f32)
    y = span(f32)
    z = span(f32)
    radius = span(f32)


@inline
def _cell(grid: Grid, coordinate: float) -> int:
    """In float64, where rounding cannot put shapes that touch two cells apart."""
    scaled = f64(coordinate) * grid.cells_per_metre
    return floor_to_int(maximum(minimum(scaled, _FARTHEST_CELL), -_FARTHEST_CELL))


@inline
def _key(grid: Grid, x: float, y: float, z: float) -> int:
    return (_cell(grid, x) + _cell(grid, y) * grid.row + _cell(grid, z) * grid.slab) & (grid.size - 1)


@kernel
def _assign_keys(shapes: Shapes, grid: Grid, begin: int, end: int) -> None:
    for index in range(begin, end):
        x, y, z, radius = shapes.bounds[index]
        grid.keys[index] = _key(grid, x, y, z) if radius <= grid.cutoff else grid.size


@kernel
def _sort(grid: Grid, begin: int, end: int) -> int:
    """A counting sort. Returns the sum of the squares of the keys' populations."""
    keys, starts, size = grid.keys, grid.starts, grid.size
    for key in range(size + 1):
        starts[key] = 0
    for index in range(end):
        prefetch(starts, keys[index + _AHEAD])
        starts[keys[index]] += 1
    small = crowding = 0
    for key in range(size):
        population = i64(starts[key])
        small += population
        crowding += population * population
        starts[key] = small
    large = end - small
    for index in range(end - 1, -1, -1):
        prefetch(starts, keys[max(index - _AHEAD, 0)])
        key = keys[index]
        if key == size:
            large -= 1
            grid.large[large] = index
        else:
            starts[key] -= 1
            grid.shape[starts[key]] = index
    for key in range(3):
        starts[size + key] = small + starts[key]
    for slot in range(starts[2]):
        grid.shape[small + slot] = grid.shape[slot]
    return crowding


@kernel
def _fill_slots(shapes: Shapes, grid: Grid, begin: int, end: int) -> None:
    for slot in range(begin, end):
        prefetch(shapes.bounds, grid.shape[slot + _AHEAD])
        x, y, z, radius = shapes.bounds[grid.shape[slot]]
        grid.x[slot], grid.y[slot], grid.z[slot], grid.radius[slot] = x, y, z, radius
        grid.key[slot] = _key(grid, x, y, z)


@inline
def _centres(grid: Grid, first: int) -> Vec3:
    return Vec3(load_lanes(grid.x, first), load_lanes(grid.y, first), load_lanes(grid.z, first))


@inline
def _first_bits(count: int) -> int:
    return (1 << min(count, LANES)) - 1


@inline
def _keep_hits(
    shapes: Shapes, grid: Grid, spill: Spill, block: int, count: int, hits: Array, used: int
) -> int:
    """A hit is three numbers: a slot, the first slot of a run, and a bit for each of the run that it meets."""
    for at in range(0, used, 3):
        prefetch(shapes.records, grid.shape[hits[at]])
        prefetch(shapes.records, grid.shape[hits[at + 1] + lowest_bit(i64(hits[at + 2]))])
    for at in range(0, used, 3):
        a, bits = grid.shape[hits[at]], i64(hits[at + 2])
        while bits:
            b = grid.shape[hits[at + 1] + lowest_bit(bits)]
            bits &= bits - 1
            if may_touch(shapes.records[a], shapes.records[b], shapes.dt):
                count = keep(spill, block, count, a, b)
    return count


@kernel
def pairs_within(shapes: Shapes, grid: Grid, spill: Spill, begin: int, end: int) -> None:
    """Each slot looks at half of its neighbourhood: the rest of its own run, and four runs ahead."""
    block, room, count, used = begin // spill.grain, room_left(spill), 0, 0
    hits, runs = scratch(i32, 1024), scratch(i64, 5)
    runs[0], runs[1], runs[2] = -1, grid.row - 1, grid.slab - grid.row - 1
    runs[3], runs[4] = grid.slab - 1, grid.slab + grid.row - 1
    for slot in range(begin, end):
        centre, radius, key = (
            Vec3(grid.x[slot], grid.y[slot], grid.z[slot]),
            grid.radius[slot],
            grid.key[slot],
        )
        first, stop = slot + 1, i64(grid.starts[key + 2])
        for run in range(1, 6):
            while True:
                # With no branch on the outcome, which nothing could predict.
                gaps, reach = _centres(grid, first) - centre, load_lanes(grid.radius, first) + radius
                bits = lane_bits(dot(gaps, gaps) <= reach * reach) & _first_bits(stop - first)
                hits[used], hits[used + 1], hits[used + 2] = slot, first, bits
                used += 3 * (bits != 0)
                if used >= 3 * _HITS:
                    count, used = _keep_hits(shapes, grid, spill, block, count, hits, used), 0
                first += LANES
                if first >= stop:
                    break
            if run < 5:
                start = (key + runs[run]) & (grid.size - 1)
                first, stop = i64(grid.starts[start]), i64(grid.starts[start + 3])
        if count > room:
            break
    finish(spill, block, _keep_hits(shapes, grid, spill, block, count, hits, used))


@inline
def _cells_around(grid: Grid, centre: float, reach: float) -> tuple[int, int]:
    """The first and how many along an axis, in which the centre of a shape that touches could be."""
    padded = f64(reach) + f64(grid.cutoff)
    first = _cell(grid, f64(centre) - padded)
    return first, _cell(grid, f64(centre) + padded) - first + 1


@inline
def _walk_cost(grid: Grid, columns: int, rows: int, slabs: int) -> float:
    """In tests of one run. Negative if it is cheaper to test every slot than to walk the rows."""
    small = f64(grid.starts[grid.size])
    by_rows = f64(rows) * f64(slabs) * (2 + f64(columns) * small / f64(grid.size * LANES))
    return by_rows if columns < grid.size and by_rows * LANES < small else -small / LANES


@kernel
def cost_of_large(shapes: Shapes, grid: Grid, begin: int, end: int) -> int:
    """What `pairs_with_large` would take, in tests of one run."""
    total = 0
    for at in range(begin, end):
        centre, reach = bounding_box(shapes, grid.large[at])
        columns, rows = _cells_around(grid, centre.x, reach.x)[1], _cells_around(grid, centre.y, reach.y)[1]
        total += i64(abs(_walk_cost(grid, columns, rows, _cells_around(grid, centre.z, reach.z)[1])))
    return total


@kernel
def pairs_with_large(shapes: Shapes, grid: Grid, spill: Spill, begin: int, end: int) -> None:
    """Each large shape walks the rows of cells that its bounding box covers."""
    block, room, count = begin // spill.grain, room_left(spill), 0
    for at in range(begin, end):
        large = grid.large[at]
        centre, reach = bounding_box(shapes, large)
        x, columns = _cells_around(grid, centre.x, reach.x)
        y, rows = _cells_around(grid, centre.y, reach.y)
        z, slabs = _cells_around(grid, centre.z, reach.z)
        by_rows = _walk_cost(grid, columns, rows, slabs) > 0
        if not by_rows:
            columns, rows, slabs = grid.size, 1, 1
        for line in range(rows * slabs if count <= room else 0):
            row, slab = y + line % rows, z + line // rows
            key, remaining = (x + row * grid.row + slab * grid.slab) & (grid.size - 1), columns
            while remaining:
                length = min(remaining, grid.size - key)
                stop = grid.starts[key + length]
                for first in range(grid.starts[key], stop, LANES):
                    gaps = maximum(abs(_centres(grid, first) - centre) - reach, 0.0)
                    radii = load_lanes(grid.radius, first)
                    bits = lane_bits(dot(gaps, gaps) <= radii * radii) & _first_bits(stop - first)
                    while bits:
                        slot = first + lowest_bit(bits)
                        bits &= bits - 1
                        # Two rows may share keys, and only its own may report a shape.
                        if by_rows and (
                            _cell(grid, grid.y[slot]) != row or _cell(grid, grid.z[slot]) != slab
                        ):
                            continue
                        if may_touch(shapes.records[large], shapes.records[grid.shape[slot]], shapes.dt):
                            count = keep(spill, block, count, large, grid.shape[slot])
                key, remaining = 0, remaining - length
    finish(spill, block, count)


def build(grid: Grid, shapes: Shapes, team: Team) -> int:
    """Returns how many shapes went in. The layout affects the order of the pairs, never which they are."""
    count, sample = shapes.count, sorted_sample(shapes.bounds, shapes.count)
    radii, trim = sample[3], sample.shape[1] // 50
    extents = [float(axis[-1 - trim]) - float(axis[trim]) for axis in sample[:2]]
    grid.size = max(64, 1 << (count - count // 8).bit_length())
    grid.reserve(grid.size + 3, "starts")
    grid.reserve(count + _AHEAD, "keys", "large")
    grid.reserve(2 * count + _AHEAD, "shape")
    largest = 2 * radii[len(radii) * 85 // 100]
    while True:
        # The allowance takes in those just larger than any that was sampled.
        within = int(radii.searchsorted(largest, "right"))
        _lay_out(grid, float(radii[within - 1]) * 1.03, extents)
        team.run(_assign_keys, shapes, grid, end=count, grain=8192)
        crowding, largest = _sort(grid, end=count), radii[within - 1] / 2
        small = int(grid.starts[grid.size])
        if crowding <= _CROWDED * small + 4096 or not 0 < radii[len(radii) // 20] <= largest:
            break
    slots = int(grid.starts[grid.size + 2])
    grid.reserve(slots + LANES, "key", "x", "y", "z", "radius")
    team.run(_fill_slots, shapes, grid, end=slots, grain=8192)
    return small


def _lay_out(grid: Grid, cutoff: float, extents: list[float]) -> None:
    grid.cutoff = float(np.float32(min(cutoff, 1e30)))
    grid.cells_per_metre = 1 / max(2.0001 * grid.cutoff, 1e-3)
    columns, rows = (max(extent * grid.cells_per_metre * 1.04 + 1, 3) for extent in extents)
    # The 27 cells of a neighbourhood need distinct keys: 3 <= row <= slab / 3, and slab <= size / 3.
    # Where the world is too wide for that, odd steps at irregular fractions spread it evenly.
    grid.row = int(max(min(columns, 0.0932 * grid.size), 3)) | 1
    grid.slab = int(max(min(grid.row * rows, 0.3183 * grid.size), 3 * grid.row)) | 1
