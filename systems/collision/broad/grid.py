"""A grid for the many small shapes, whose cost follows their number and not the world's extent.

A cell's key is `x + y * row + z * slab`, wrapped to the table's size. Distant cells then share a key, which
costs only tests that lanes do for free, and a cell's neighbours are at fixed offsets from it, which a
scrambling hash would lose. Shapes are sorted by key, so three cells in a row are one run of memory.
"""

from __future__ import annotations

from serried.kernels.kernel import driver, kernel, vectorised_kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    LANES,
    address_in,
    floor_to_int,
    highest_bit,
    lane_bits,
    load_lanes,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    reserve,
    run,
    scratch,
)
from serried.kernels.records import Array, Workspace, pointer, span
from serried.kernels.scalars import f32, f64, i32, i64
from serried.kernels.thread_pool import JobBoard
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Output, finish, keep, room_left
from serried.systems.collision.broad.sampling import Sample, largest_radius, quantile, take_sample
from serried.systems.collision.broad.sorting import Sorter, sort_by_world
from serried.systems.collision.proxies import PICKY, Shapes, bounding_box, may_touch

_FARTHEST_CELL = f64(1 << 30)
_CHUNK = 8192
_CROWDED = 24  # Shapes that share a key with the average shape, past which smaller cells are tried.
_LONG = 1 << 5 * LANES
_AHEAD = 24  # How many elements ahead a loop prefetches.


class SortedGrid(Workspace):
    pool = pointer(JobBoard)
    members = span(i32)  # Borrowed.
    cutoff: f32  # The largest bounding radius that goes in. A cell is twice as wide.
    cells_per_metre: f64
    row: i64
    slab: i64
    size: i64  # A power of two.
    # By key, the first slot. Keys 0 and 1 come again at the end, with copies of their slots, so that no run
    # of three wraps.
    starts = span(i32)
    small: i64  # How many went in. The others follow them in `dealt`.
    crowding: i64
    laid_out_for: i64  # The size, and the extent of most of the shapes.
    width: f32
    height: f32
    # For the sort. A band is a range of keys; the last is the key `size`, of the shapes that are too large.
    band_bits: i64
    bands: i64
    band_starts = span(i64)
    cursors = span(i64)  # By chunk of shapes, and band.
    dealt = span(i32)
    dealt_keys = span(i32)
    # By slot. The floats have `LANES` of padding.
    keys = span(i32)  # By shape, until they are sorted.
    shape = span(i32)
    x = span(f32)
    y = span(f32)
    z = span(f32)
    radius = span(f32)


@inline
def _cell(grid: SortedGrid, coordinate: float) -> int:
    """In float64, where rounding cannot put shapes that touch two cells apart."""
    scaled = f64(coordinate) * grid.cells_per_metre
    return floor_to_int(maximum(minimum(scaled, _FARTHEST_CELL), -_FARTHEST_CELL))


@inline
def _key(grid: SortedGrid, x: float, y: float, z: float) -> int:
    return (_cell(grid, x) + _cell(grid, y) * grid.row + _cell(grid, z) * grid.slab) & (grid.size - 1)


@vectorised_kernel
def _assign_keys(shapes: Shapes, grid: SortedGrid, begin: int, end: int) -> None:
    """The sort is a counting sort in two rounds, each of which threads can share and the cache can hold."""
    tallies = begin // _CHUNK * grid.bands
    for index in range(begin, end):
        x, y, z, radius = shapes.bounds[grid.members[index]]
        key = _key(grid, x, y, z)
        grid.keys[index] = key if radius <= grid.cutoff else grid.size
    for index in range(begin, end):
        grid.cursors[tallies + (grid.keys[index] >> grid.band_bits)] += 1


@kernel
def _deal_into_bands(grid: SortedGrid, begin: int, end: int) -> None:
    """The first round of the sort."""
    cursors = begin // _CHUNK * grid.bands
    for index in range(begin, end):
        cursor = cursors + (grid.keys[index] >> grid.band_bits)
        at = grid.cursors[cursor]
        grid.cursors[cursor], grid.dealt[at], grid.dealt_keys[at] = (
            at + 1,
            grid.members[index],
            grid.keys[index],
        )


@kernel
def _sort_bands(grid: SortedGrid, begin: int, end: int) -> int:
    """Returns the sum of the squares of the keys' populations."""
    starts, crowding = grid.starts, 0
    first, stop = grid.band_starts[begin], grid.band_starts[end]
    for key in range(begin << grid.band_bits, end << grid.band_bits):
        starts[key] = 0
    for at in range(first, stop):
        starts[grid.dealt_keys[at]] += 1
    slot = first
    for key in range(begin << grid.band_bits, end << grid.band_bits):
        population = i64(starts[key])
        slot, crowding = slot + population, crowding + population * population
        starts[key] = slot
    for at in range(first, stop):
        key = grid.dealt_keys[at]
        slot = starts[key] = starts[key] - 1
        grid.shape[slot], grid.keys[slot] = grid.dealt[at], key
    return crowding


@kernel
def _fill_slots(shapes: Shapes, grid: SortedGrid, begin: int, end: int) -> None:
    """Copy the bounds into the order of the slots."""
    for slot in range(begin, end):
        prefetch(shapes.bounds, grid.shape[min(slot + _AHEAD, end - 1)])
        grid.x[slot], grid.y[slot], grid.z[slot], grid.radius[slot] = shapes.bounds[grid.shape[slot]]


@inline
def _centres(grid: SortedGrid, first: int) -> Vec3:
    return Vec3(load_lanes(grid.x, first), load_lanes(grid.y, first), load_lanes(grid.z, first))


@inline
def _first_bits(count: int) -> int:
    return (1 << min(count, LANES)) - 1


@inline
def _test(grid: SortedGrid, slot: int, first: int, stop: int) -> int:
    """A bit for each of up to `LANES` slots that this one meets."""
    gaps = _centres(grid, first) - Vec3(grid.x[slot], grid.y[slot], grid.z[slot])
    reach = load_lanes(grid.radius, first) + grid.radius[slot]
    return lane_bits(dot(gaps, gaps) <= reach * reach) & _first_bits(stop - first)


@inline
def _run(grid: SortedGrid, slot: int, which: int) -> tuple[int, int]:
    """Half of a slot's neighbourhood is five runs: the rest of its own, and four ahead."""
    key = grid.keys[slot]
    if which == 0:
        return slot + 1, i64(grid.starts[key + 2])
    start = (key - 1 + (grid.row if which == 1 else grid.slab + (which - 3) * grid.row)) & (grid.size - 1)
    return i64(grid.starts[start]), i64(grid.starts[start + 3])


@inline
def _test_run(grid: SortedGrid, slot: int, which: int, firsts: Array, at: int) -> int:
    """The start of a run as a byte of a slot's word, with `_LONG` if there is more of it."""
    first, stop = _run(grid, slot, which)
    firsts[at * LANES + which] = first
    return _test(grid, slot, first, stop) << which * LANES | _LONG * (stop - first > LANES)


@inline
def _offer(
    shapes: Shapes, grid: SortedGrid, output: Output, block: int, count: int, slot: int, other: int
) -> int:
    a, b = grid.shape[slot], grid.shape[other]
    if (shapes.traits[a] | shapes.traits[b]) & PICKY and not may_touch(shapes, a, b):
        return count
    return keep(output, block, count, a, b)


@kernel
def pairs_within(shapes: Shapes, grid: SortedGrid, output: Output, begin: int, end: int) -> None:
    """Slots are tested and listed 64 at a time, with no branch on outcomes that nothing could predict."""
    block, room, count = begin // output.grain, room_left(output), 0
    words, owners, firsts = scratch(i64, 65), scratch(i64, 64), scratch(i32, 512)
    for start in range(begin, end, 64):
        busy = long = 0
        for at in range(min(64, end - start) if count <= room else 0):
            slot = start + at
            word = _test_run(grid, slot, 0, firsts, at) | _test_run(grid, slot, 1, firsts, at)
            word |= _test_run(grid, slot, 2, firsts, at) | _test_run(grid, slot, 3, firsts, at)
            word |= _test_run(grid, slot, 4, firsts, at)
            words[busy], owners[busy] = word & (_LONG - 1), at
            busy, long = busy + (word & (_LONG - 1) != 0), long | word >> 5 * LANES << at
        words[busy] = done = 0
        word = words[0]
        while done < busy:
            at, bit = owners[done], lowest_bit(word)
            other = firsts[at * LANES + (bit >> 3)] + (bit & 7)
            count = _offer(shapes, grid, output, block, count, start + at, other)
            word &= word - 1
            is_spent = i64(word == 0)
            done, word = done + is_spent, word | words[done + 1] & -is_spent
        while long:
            slot, long = start + lowest_bit(long), long & (long - 1)
            for which in range(5):
                first, stop = _run(grid, slot, which)
                for later in range(first + LANES, stop, LANES):
                    bits = _test(grid, slot, later, stop)
                    while bits:
                        count = _offer(shapes, grid, output, block, count, slot, later + lowest_bit(bits))
                        bits &= bits - 1
    finish(output, block, count)


@kernel
def pairs_by_group(shapes: Shapes, grid: SortedGrid, output: Output, begin: int, end: int) -> None:
    """Each slot with the later ones of its group.

    A group's pairs stay together, so that each thread has the same bodies in every phase of the step.
    """
    block, room, count = begin // output.grain, room_left(output), 0
    for group in range(begin, end):
        start, stop = i64(grid.starts[group]), i64(grid.starts[group + 1])
        for slot in range(start, stop):
            for first in range(slot + 1, stop if count <= room else 0, LANES):
                bits = _test(grid, slot, first, stop)
                while bits:
                    count = _offer(shapes, grid, output, block, count, slot, first + lowest_bit(bits))
                    bits &= bits - 1
    finish(output, block, count)


@driver
def fill_groups(shapes: Shapes, grid: SortedGrid, sorter: Sorter, begin: int, count: int) -> None:
    """In place of `build_grid`, with each world as one cell. Without worlds, all share one."""
    reserve(grid, max(count, shapes.worlds + 2), "starts", "shape")
    reserve(grid, count + LANES, "x", "y", "z", "radius")
    for at in range(count):
        grid.shape[at] = grid.members[at]
    grid.starts[0], grid.starts[1] = 0, count
    if shapes.worlds:
        sort_by_world(shapes, sorter, begin=address_in(grid.shape, 0), end=count)
        for world in range(shapes.worlds + 1):
            grid.starts[world] = sorter.starts[world + 1]
    run(grid.pool, _fill_slots, shapes, grid, end=count, grain=_CHUNK)


@inline
def _cells_around(grid: SortedGrid, centre: float, reach: float) -> tuple[int, int]:
    """The first and how many along an axis, in which the centre of a shape that touches could be."""
    padded = f64(reach) + f64(grid.cutoff)
    first = _cell(grid, f64(centre) - padded)
    return first, _cell(grid, f64(centre) + padded) - first + 1


@inline
def _walk_cost(grid: SortedGrid, columns: int, rows: int, slabs: int) -> float:
    """In tests of one run. Negative if it is cheaper to test every slot than to walk the rows."""
    small = f64(grid.starts[grid.size])
    by_rows = f64(rows) * f64(slabs) * (2 + f64(columns) * small / f64(grid.size * LANES))
    return by_rows if columns < grid.size and by_rows * LANES < small else -small / LANES


@kernel
def cost_of_large(shapes: Shapes, grid: SortedGrid, begin: int, end: int) -> int:
    """What `pairs_with_large` would take, in tests of one run."""
    total = 0
    for at in range(begin, end):
        centre, reach = bounding_box(shapes, grid.dealt[grid.small + at])
        columns, rows = _cells_around(grid, centre.x, reach.x)[1], _cells_around(grid, centre.y, reach.y)[1]
        total += i64(abs(_walk_cost(grid, columns, rows, _cells_around(grid, centre.z, reach.z)[1])))
    return total


@kernel
def pairs_with_large(shapes: Shapes, grid: SortedGrid, output: Output, begin: int, end: int) -> None:
    """Each large shape walks the rows of cells that its bounding box covers."""
    block, room, count = begin // output.grain, room_left(output), 0
    for at in range(begin, end):
        large = grid.dealt[grid.small + at]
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
                        if may_touch(shapes, large, grid.shape[slot]):
                            count = keep(output, block, count, large, grid.shape[slot])
                key, remaining = 0, remaining - length
    finish(output, block, count)


@inline
def _lay_out(grid: SortedGrid, cutoff: float, width: float, height: float) -> None:
    """It keeps the last layout while that is nearly as good, so that pairs keep their order."""
    is_same = cutoff <= grid.cutoff <= 1.04 * cutoff and grid.laid_out_for == grid.size
    if is_same and abs(width - grid.width) <= 0.1 * width and abs(height - grid.height) <= 0.1 * height:
        return
    grid.cutoff, grid.width, grid.height, grid.laid_out_for = (
        min(1.01 * cutoff, 1e30),
        width,
        height,
        grid.size,
    )
    grid.cells_per_metre = 1.0 / max(2.0001 * f64(grid.cutoff), f64(1e-3))
    columns = max(width * grid.cells_per_metre * 1.04 + 1.0, f64(3.0))
    rows = max(height * grid.cells_per_metre * 1.04 + 1.0, f64(3.0))
    # The 27 cells of a neighbourhood need distinct keys: 3 <= row <= slab / 3, and slab <= size / 3.
    # Where the world is too wide for that, odd steps at irregular fractions spread it evenly.
    grid.row = max(i64(min(columns, 0.0932 * f64(grid.size))), 3) | 1
    grid.slab = max(i64(min(grid.row * rows, 0.3183 * f64(grid.size))), 3 * grid.row) | 1


@inline
def _sort(shapes: Shapes, grid: SortedGrid, count: int) -> None:
    chunks, grid.band_bits, total = -(-count // _CHUNK), min(highest_bit(grid.size), 13), 0
    grid.bands = (grid.size >> grid.band_bits) + 1
    reserve(grid, chunks * grid.bands, "cursors", "band_starts")
    for at in range(chunks * grid.bands):
        grid.cursors[at] = 0
    run(grid.pool, _assign_keys, shapes, grid, end=count, grain=_CHUNK)
    for band in range(grid.bands):
        grid.band_starts[band] = grid.small = total
        for at in range(band, chunks * grid.bands, grid.bands):
            grid.cursors[at], total = total, total + grid.cursors[at]
    run(grid.pool, _deal_into_bands, grid, end=count, grain=_CHUNK)
    grid.crowding = run(grid.pool, _sort_bands, grid, end=grid.bands - 1, grain=1)


@driver
def build_grid(shapes: Shapes, grid: SortedGrid, begin: int, count: int) -> None:
    """Of the members. The layout affects the order of the pairs, never which they are."""
    sample, grid.size = scratch(Sample, 1)[0], max(64, 2 << highest_bit(count - count // 8))
    take_sample(sample, shapes.bounds, grid.members, count)
    reserve(grid, max(2 * count, grid.size + 3), "starts", "shape")
    reserve(grid, count, "keys", "dealt", "dealt_keys")
    width = quantile(sample, 0, 0.98) - quantile(sample, 0, 0.02)
    height = quantile(sample, 1, 0.98) - quantile(sample, 1, 0.02)
    limit = 2.0 * quantile(sample, 3, 0.85)
    while True:
        radius = largest_radius(sample, limit)
        _lay_out(
            grid, radius * 1.02, width, height
        )  # That takes in those just larger than any in the sample.
        _sort(shapes, grid, count)
        limit = 0.5 * radius
        if grid.crowding <= _CROWDED * grid.small + 4096 or not 0.0 < quantile(sample, 3, 0.05) <= limit:
            break
    for at in range(3):
        grid.starts[grid.size + at] = grid.small + grid.starts[at]
    slots = i64(grid.starts[grid.size + 2])
    for slot in range(grid.small, slots):
        grid.shape[slot] = grid.shape[slot - grid.small]
    reserve(grid, slots + LANES, "x", "y", "z", "radius")
    run(grid.pool, _fill_slots, shapes, grid, end=slots, grain=_CHUNK)
