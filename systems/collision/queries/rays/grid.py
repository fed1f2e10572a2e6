"""A dense grid of spheres, for very many rays through a crowd that is spread about evenly.

A ray steps from cell to cell (Amanatides and Woo, 1987) and tests a cell's spheres in one go, which is
quicker than a traversal of the tree. What does not suit the grid is left to the tree. The hits are the same.

Nothing could predict which cell ends a ray, so a batch of rays goes in rounds: all test their cells, the few
spheres that pass are tried, and all step on. No ray waits on another, and memory is fetched for many at once.
"""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    LANES,
    append_lanes,
    atomic_add,
    gather,
    highest_bit,
    lane_bits,
    load_lanes,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scratch,
    select,
)
from serried.kernels.records import Array, KernelArguments, Record, fixed, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.sampling import sorted_sample
from serried.systems.collision.broad.sorting import Sorter
from serried.systems.collision.broad.traversal import reciprocal
from serried.systems.collision.geometry.convex import each, largest
from serried.systems.collision.proxies import BOXED, FREE, Shapes
from serried.systems.collision.queries.rays.state import Rays, RayState, launch, report, try_sphere
from serried.systems.collision.scene import CollisionScene

_LEAST = 4096  # Rays, and spheres, for which it is worth making.
_EXACT = 1 << 24  # Spheres and bins are numbered in lanes of floats.
_PER_CELL, _CROWDED = 5.5, 24
_LONGEST = 1024  # Cells along an axis, over which a ray's rounding stays within the padding.
_PACKETS = 7  # A bit for each ray of a batch fits a positive int64.
_BATCH_RAYS = _PACKETS * LANES
_BAR_BITS = 3
_BATCH = 512
_AHEAD = 16


class _Bin(Record):
    """Some of a cell's spheres. The spare lanes have `RayGrid.filler`."""

    spheres = wide(i32)


class RayGrid(KernelArguments):
    origin: Vec3
    cells_per_metre: f32
    size: Vec3  # In cells.
    padding: f32
    columns: i64
    slab: i64  # The cells at one z.
    cells: i64
    corners = span(f32)  # From a cell to each of the eight that start there.
    # By sphere: its first cell, and then a bit for each of `corners` that it is in. Zero if it is left out.
    homes = span(i64)
    filler: i64  # Any sphere that is in the grid. Trying it where it is not does no harm.
    # A cell's first bin has the cell's number. Those that have filled up are moved to the end.
    bins = span(_Bin)
    links = span(f32)  # By bin: the cell's next, or zero.
    populations = span(i32)  # By cell.
    bin_count = span(i64)


class _Packet(Record):
    """`LANES` rays as they cross the grid. Places are in cells, and distances in metres."""

    start = wide(Vec3)
    slowness = wide(Vec3)  # The distance in which it crosses a cell along each axis.
    ahead = wide(Vec3)  # The next planes that it will cross.
    limit = wide(f32)
    last = wide(f32)  # Where it leaves the grid.
    cell = wide(f32)
    entry = wide(f32)  # The distance at which it enters that cell; zero if it has begun on the cell's bins.
    bin = wide(f32)  # The next to test, or zero once it has tested all of the cell's.


class _RayBatch(Record):
    packets = fixed(_Packet, _PACKETS)
    # By ray.
    states = fixed(RayState, _BATCH_RAYS)
    bins = fixed(i64, _BATCH_RAYS)  # The one to test.
    bits = fixed(i64, _BATCH_RAYS)  # Which of its spheres passed.
    # Those of all the rays, each with its ray.
    spheres = fixed(i32, _BATCH_RAYS * LANES)
    askers = fixed(f32, _BATCH_RAYS * LANES)


@kernel
def _find_homes(shapes: Shapes, grid: RayGrid, begin: int, end: int) -> None:
    """For every proxy."""
    for index in range(begin, end):
        x, y, z, radius = shapes.bounds[index]
        centre = (Vec3(x, y, z) - grid.origin) * grid.cells_per_metre
        reach = radius * grid.cells_per_metre + grid.padding
        low, high, home = centre - reach, centre + reach, 0
        if (
            not shapes.traits[index] & (BOXED | FREE)
            and largest(-low) <= 0.0
            and largest(high - grid.size) < 0.0
            and reach < 0.49
        ):
            column, row, slab = i64(low.x), i64(low.y), i64(low.z)
            corners = 1 | (i64(high.x) - column) << 1
            corners |= corners * (i64(high.y) - row) << 2
            corners |= corners * (i64(high.z) - slab) << 4
            home = (column + row * grid.columns + slab * grid.slab) << LANES | corners
        grid.homes[index] = home


@inline
def _empty(grid: RayGrid, cell: int, link: int) -> None:
    for lane in range(LANES):
        grid.bins[cell].spheres[lane] = grid.filler
    grid.links[cell] = link


@inline
def _insert(grid: RayGrid, cell: int, sphere: int) -> int:
    """Returns how many were there before it."""
    population, spheres = i64(grid.populations[cell]), grid.bins[cell].spheres
    if (population & LANES - 1 == 0) & (population > 0):
        full = atomic_add(grid.bin_count, 0, 1)
        for lane in range(LANES):
            grid.bins[full].spheres[lane] = spheres[lane]
        grid.links[full] = grid.links[cell]
        _empty(grid, cell, full)
    spheres[population & LANES - 1], grid.populations[cell] = sphere, population + 1
    return population


@kernel
def _fill(shapes: Shapes, grid: RayGrid, begin: int, end: int) -> int:
    """A range of cells. Returns the number of pairs of spheres that share one."""
    for cell in range(begin, end):
        _empty(grid, cell, 0)
        grid.populations[cell] = 0
    cells, spheres = scratch(f32, _BATCH), scratch(f32, _BATCH)
    index, crowding = 0, 0
    while index < shapes.count:
        count = 0
        while index < shapes.count and count <= _BATCH - LANES:
            around = load_lanes(grid.corners, 0) + f32(grid.homes[index] >> LANES)
            bits = lane_bits((around >= f32(begin)) & (around < f32(end))) & grid.homes[index]
            append_lanes(spheres, count, around * 0.0 + f32(index), bits)
            count, index = append_lanes(cells, count, around, bits), index + 1
        for at in range(count):
            prefetch(grid.bins, i64(cells[min(at + _AHEAD, count - 1)]))
            crowding += _insert(grid, i64(cells[at]), i64(spheres[at]))
    return crowding


@kernel
def _assign_keys(grid: RayGrid, rays: Rays, sorter: Sorter, begin: int, end: int) -> None:
    """By bars of cells along x, so that rays in a row meet the same memory."""
    bars = (i64(grid.size.y) >> _BAR_BITS) + 1
    for ray in range(begin, end):
        place = (each(rays.origins, ray) - grid.origin) * grid.cells_per_metre
        x, y, z = minimum(maximum(place, 0.0), grid.size - 0.5)
        sorter.keys[ray] = ((i64(z) >> _BAR_BITS) * bars + (i64(y) >> _BAR_BITS)) * grid.columns + i64(x)


@inline
def _floor(places: Vec3) -> Vec3:
    """Of lanes from 0 to `_LONGEST`. A float32 as large as this has no bits for a fraction."""
    return (places - 0.5 + 12582912.0) - 12582912.0


@inline
def _enter(grid: RayGrid, packet: _Packet) -> int:
    """From origins in `start` and directions in `slowness`. Returns a bit for each that meets the grid."""
    start, heading = (
        (packet.start - grid.origin) * grid.cells_per_metre,
        packet.slowness * grid.cells_per_metre,
    )
    slowness = reciprocal(packet.slowness) * (1.0 / grid.cells_per_metre)
    near, far = -start * slowness, (grid.size - start) * slowness
    ins, outs = minimum(near, far), maximum(near, far)
    now, last = maximum(ins.x, maximum(ins.y, maximum(ins.z, 0.0))), minimum(outs.x, minimum(outs.y, outs.z))
    x, y, z = _floor(minimum(maximum(start + heading * now, 0.5), grid.size - 0.5))
    packet.start, packet.slowness, packet.last = start, slowness, last
    packet.ahead = Vec3(
        select(slowness.x > 0.0, x + 1.0, x),
        select(slowness.y > 0.0, y + 1.0, y),
        select(slowness.z > 0.0, z + 1.0, z),
    )
    packet.bin = packet.cell = x + y * f32(grid.columns) + z * f32(grid.slab)
    return lane_bits((now <= last) & (now <= packet.limit))


@inline
def _step(grid: RayGrid, packet: _Packet) -> int:
    """Those that are done with their cells move on. Returns a bit for each that has more to test."""
    slowness, is_done = packet.slowness, packet.bin == 0.0
    leave = (packet.ahead - packet.start) * slowness  # Afresh, so that no error builds up.
    now = minimum(leave.x, minimum(leave.y, leave.z))
    x = select(is_done & (leave.x <= now), select(slowness.x > 0.0, 1.0, -1.0), 0.0)
    y = select(is_done & (leave.y <= now) & (x == 0.0), select(slowness.y > 0.0, 1.0, -1.0), 0.0)
    z = select(is_done & (x == 0.0) & (y == 0.0), select(slowness.z > 0.0, 1.0, -1.0), 0.0)
    cell = packet.cell + x + y * f32(grid.columns) + z * f32(grid.slab)
    packet.ahead, packet.cell, packet.bin = (
        packet.ahead + Vec3(x, y, z),
        cell,
        select(is_done, cell, packet.bin),
    )
    packet.entry = select(is_done, now, 0.0)
    goes_on = (now <= packet.limit) & (now < packet.last) & (cell >= 0.0) & (cell < f32(grid.cells))
    return lane_bits(goes_on) | ~lane_bits(is_done) & (1 << LANES) - 1


@inline
def _test(shapes: Shapes, state: RayState, spheres: Array) -> int:
    """A bit for each that the ray may hit. Their bounds are a little larger than they are."""
    centres, radii = gather(shapes.bounds, spheres)
    offsets = centres - state.origin
    along = dot(offsets, state.direction)
    aside = offsets - along * state.direction
    return lane_bits((dot(aside, aside) <= radii * radii) & (along >= -radii))


@inline
def _test_bins(shapes: Shapes, grid: RayGrid, batch: _RayBatch, active: int) -> int:
    """Lists the spheres that the rays may hit, and returns how many there are."""
    passed = count = 0
    while active:
        ray, active = lowest_bit(active), active & active - 1
        packet, which = batch.packets[ray >> 3], batch.bins[ray]
        packet.bin[ray & 7] = grid.links[which]
        bits = batch.bits[ray] = _test(shapes, batch.states[ray], grid.bins[which].spheres)
        passed |= i64(bits != 0) << ray
    while passed:
        ray, passed = lowest_bit(passed), passed & passed - 1
        bits, spheres = batch.bits[ray], grid.bins[batch.bins[ray]].spheres
        prefetch(shapes.records, spheres[lowest_bit(bits)])
        prefetch(shapes.records, spheres[highest_bit(bits)])
        append_lanes(batch.askers, count, load_lanes(grid.corners, 0) * 0.0 + f32(ray), bits)
        count = append_lanes(batch.spheres, count, spheres, bits)
    return count


@inline
def _fetch_bins(grid: RayGrid, batch: _RayBatch, active: int) -> None:
    while active:
        ray, active = lowest_bit(active), active & active - 1
        which = batch.bins[ray] = i64(batch.packets[ray >> 3].bin[ray & 7])
        prefetch(grid.bins, which)
        prefetch(grid.links, which)


@kernel
def _cast(shapes: Shapes, grid: RayGrid, rays: Rays, begin: int, end: int) -> None:
    """A batch at a time."""
    batch = scratch(_RayBatch, 1)[0]
    states, packets = batch.states, batch.packets
    for first in range(begin, end, _BATCH_RAYS):
        size, active = min(end - first, _BATCH_RAYS), 0
        for ray in range(size):
            state, packet, lane = states[ray], packets[ray >> 3], ray & 7
            launch(state, rays, first + ray)
            packet.start[lane], packet.slowness[lane] = state.origin, state.direction
            packet.limit[lane] = state.limit
        for at in range(_PACKETS):
            active |= _enter(grid, packets[at]) << at * LANES
        active &= (1 << size) - 1
        _fetch_bins(grid, batch, active)
        while active:
            # The step comes between a test and its trials, so that each waits less for its memory.
            count, onward, in_reach = _test_bins(shapes, grid, batch, active), 0, 0
            for at in range(_PACKETS):
                onward |= _step(grid, packets[at]) << at * LANES
            _fetch_bins(grid, batch, active & onward)
            for at in range(count):
                ray = i64(batch.askers[at])
                try_sphere(states[ray], shapes, rays, i64(batch.spheres[at]))
                packets[ray >> 3].limit[ray & 7] = states[ray].limit
            for at in range(_PACKETS):
                in_reach |= lane_bits(packets[at].entry <= packets[at].limit) << at * LANES
            active &= onward & in_reach
        for ray in range(size):
            report(states[ray], shapes, rays)


def is_worth_trying(scene: CollisionScene, rays: int) -> bool:
    return (
        not scene.shapes.worlds and min(scene.proxy_count, rays) >= _LEAST and scene.proxy_count <= 4 * rays
    )


def build(grid: RayGrid, shapes: Shapes, thread_pool: ThreadPool) -> Array | None:
    """Returns the shapes that are left out, or None if a grid does not suit the spheres."""
    traits = shapes.traits[: shapes.count]
    members = np.flatnonzero(traits & (BOXED | FREE) == 0)
    if (spheres := len(members)) < _LEAST or not _lay_out(grid, shapes, members):
        return None
    grid.reserve(shapes.count, "homes")
    thread_pool.run(_find_homes, shapes, grid, end=shapes.count, grain=8192)
    is_housed = grid.homes[: shapes.count] != 0
    if np.count_nonzero(is_housed) < spheres - spheres // 4:
        return None
    grid.filler = int(is_housed.argmax())
    grid.bin_count = np.array([grid.cells])
    grid.reserve(grid.cells + spheres, "links", "populations", "bins")
    # Each block reads all the homes, so there are no more blocks than threads. The cells come out the same.
    crowding = thread_pool.run(
        _fill, shapes, grid, end=grid.cells, grain=-(-grid.cells // thread_pool.threads)
    )
    if 2 * crowding > _CROWDED * int(grid.populations[: grid.cells].sum()):
        return None
    return np.flatnonzero(~is_housed & (traits != FREE)).astype(np.int32)


def _lay_out(grid: RayGrid, shapes: Shapes, members: Array) -> bool:
    spheres = len(members)
    sample = sorted_sample(shapes.bounds, spheres, members).astype(np.float64)
    trim, width = sample.shape[1] // 100, 2 * sample[3, sample.shape[1] * 9 // 10]
    low, high = sample[:3, trim], sample[:3, -1 - trim]
    extents = (high - low) * 1.08 + 1.1 * width + 1e-6
    # The widest cells that would hold few enough, if the spheres were spread evenly.
    sizes = extents.max() * 2 ** (-np.arange(8 * 10) / 8)
    is_sparse = spheres * np.minimum((sizes[:, None] + width) / extents, 1).prod(axis=1) <= _PER_CELL
    size = max(sizes[is_sparse.argmax() if is_sparse.any() else -1], 1.1 * width)
    counts, padding = np.ceil(extents / size), 2e-3 + 5e-7 * max(abs(low).max(), abs(high).max()) / size
    if padding > 0.05 or counts.max() > _LONGEST or counts.prod() > min(8 * spheres, _EXACT - shapes.count):
        return False
    columns, rows, slabs = map(int, counts)
    grid.update(
        origin=(low + high - counts * size) / 2, cells_per_metre=1 / size, size=counts, padding=padding
    )
    grid.update(columns=columns, slab=columns * rows, cells=columns * rows * slabs)
    grid.corners = np.array([x + y * columns + z * grid.slab for z, y, x in np.ndindex(2, 2, 2)], np.float32)
    return True


def cast(grid: RayGrid, shapes: Shapes, rays: Rays, sorter: Sorter, thread_pool: ThreadPool) -> None:
    count, (_, rows, slabs) = len(rays.order), (np.array(grid.size, int) >> _BAR_BITS) + 1
    sorter.make_room(count)
    thread_pool.run(_assign_keys, grid, rays, sorter, end=count, grain=8192)
    rays.order = sorter.sort(count, grid.columns * rows * slabs)[0]
    thread_pool.run(_cast, shapes, grid, rays, end=count, grain=16 * _BATCH_RAYS)
