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
_LONG = 1 << 5 * LANES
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
def _test(grid: Grid, slot: int, first: int, stop: int) -> int:
    """A bit for each of up to `LANES` slots that this one meets."""
    gaps = _centres(grid, first) - Vec3(grid.x[slot], grid.y[slot], grid.z[slot])
    reach = load_lanes(grid.radius, first) + grid.radius[slot]
    return lane_bits(dot(gaps, gaps) <= reach * reach) & _first_bits(stop - first)


@inline
def _run(grid: Grid, slot: int, which: int) -> tuple[int, int]:
    """Half of a slot's neighbourhood is five runs: the rest of its own, and four ahead."""
    key = grid.key[slot]
    if which == 0:
        return slot + 1, i64(grid.starts[key + 2])
    start = (key - 1 + (grid.row if which == 1 else grid.slab + (which - 3) * grid.row)) & (grid.size - 1)
    return i64(grid.starts[start]), i64(grid.starts[start + 3])


@inline
def _test_run(grid: Grid, slot: int, which: int, firsts: Array, at: int) -> int:
    """The start of a run as a byte of a slot's word, with `_LONG` if there is more of it."""
    first, stop = _run(grid, slot, which)
    firsts[at * LANES + which] = first
    return _test(grid, slot, first, stop) << which * LANES | _LONG * (stop - first > LANES)


@inline
def _offer(shapes: Shapes, grid: Grid, spill: Spill, block: int, count: int, slot: int, other: int) -> int:
    a, b = grid.shape[slot], grid.shape[other]
    if shapes.is_picky[a] | shapes.is_picky[b] and not may_touch(shapes, a, shapes, b):
        return count
    return keep(spill, block, count, a, b)


@kernel
def pairs_within(shapes: Shapes, grid: Grid, spill: Spill, begin: int, end: int) -> None:
    """Slots are tested 64 at a time with no branch on the outcome, which nothing could predict."""
    block, room, count = begin // spill.grain, room_left(spill), 0
    words, firsts = scratch(i64, 64), scratch(i32, 512)
    for start in range(begin, end, 64):
        busy = 0
        for at in range(min(64, end - start) if count <= room else 0):
            slot = start + at
            word = _test_run(grid, slot, 0, firsts, at) | _test_run(grid, slot, 1, firsts, at)
            word |= _test_run(grid, slot, 2, firsts, at) | _test_run(grid, slot, 3, firsts, at)
            word |= _test_run(grid, slot, 4, firsts, at)
            words[at] = word
            busy |= i64(word != 0) << at
        while busy:
            at = lowest_bit(busy)
            busy ^= 1 << at
            slot, word = start + at, words[at] & (_LONG - 1)
            while word:
                bit = lowest_bit(word)
                word &= word - 1
                count = _offer(
                    shapes, grid, spill, block, count, slot, firsts[at * LANES + (bit >> 3)] + (bit & 7)
                )
            for which in range(5 if words[at] & _LONG else 0):
                first, stop = _run(grid, slot, which)
                for later in range(first + LANES, stop, LANES):
                    bits = _test(grid, slot, later, stop)
                    while bits:
                        count = _offer(shapes, grid, spill, block, count, slot, later + lowest_bit(bits))
                        bits &= bits - 1
    finish(spill, block, count)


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
                        if may_touch(shapes, large, shapes, grid.shape[slot]):
                            count = keep(spill, block, count, large, grid.shape[slot])
                key, remaining = 0, remaining - length
    finish(spill, block, count)


def build(grid: Grid, shapes: Shapes, team: Team) -> int:
    """Returns how many shapes went in. The layout affects the order of the pairs, never which they are."""
    count, sample = shapes.count, sorted_sample(shapes.bounds, shapes.count)
    radii, trim = sample[3], sample.shape[1] // 50
    extents = [float(axis[-1 - trim]) - float(axis[trim]) for axis in sample[:2]]
    grid.size = max(64, 1 << (count - count // 8).bit_length())
    grid.reserve(2 * count + 64 + _AHEAD, "starts", "keys", "shape", "large")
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
