"""A dense grid of spheres, for very many rays through a crowd that is spread about evenly.

A ray steps from cell to cell (Amanatides and Woo, 1987) and tests a cell's spheres in one go, which is
quicker than a descent of the tree. What does not suit the grid is left to the tree. The hits are the same.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.ids import NO_ENTITY
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, normalize
from serried.kernels.primitives import (
    LANES,
    lane_bits,
    least_lane,
    load_lanes,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    record_at,
    select,
    sqrt,
)
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, i32, i64, u32
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision.descent import reciprocal
from serried.systems.collision.probing import MISS, Scene, part_of
from serried.systems.collision.sampling import sorted_sample
from serried.systems.collision.shapes import Shapes, each, largest

LEAST = 4096  # Rays, and spheres, for which it is worth making.
_MOST_SPHERES = 1 << 24  # Their indices are kept as floats.
_PER_CELL, _CROWDED = 5.5, 24
_LONGEST = 1024  # Cells along an axis, over which a ray's rounding stays within the padding.
_AHEAD = 8


class Rays(Bundle):
    """Of the first five, an array of length one stands for every ray."""

    origins = span(Vec3)
    directions = span(Vec3)
    max_distance = span(f32)
    mask = span(u32)
    ignore = span(i64)
    excluded: i64  # Flags that make a shape transparent.
    takes_any: i64
    scene: i64  # Its address, and that of the kernel for shapes past spheres and boxes.
    further: i64
    order = span(i64)  # A ray's index is in the bits of `index_mask`.
    index_mask: i64
    entity = span(i64)
    part = span(i64)
    distance = span(f32)
    point = span(Vec3)
    normal = span(Vec3)


class RayGrid(Bundle):
    origin: Vec3
    cells_per_metre: f32
    size: Vec3  # In cells.
    padding: f32
    columns: i64
    slab: i64  # The cells at one z.
    cells: i64
    # By sphere: its first cell, times eight, and a bit for each axis along which it is in the next one too.
    # It is -1 for one that is left out.
    homes = span(i32)
    starts = span(i32)  # By cell, and one more.
    # By slot: a sphere in a cell. Each has `LANES` of padding.
    index = span(f32)
    x = span(f32)
    y = span(f32)
    z = span(f32)
    radius = span(f32)


@kernel
def _find_homes(shapes: Shapes, grid: RayGrid, begin: int, end: int) -> int:
    """Returns how many are left out."""
    left_out = 0
    for index in range(begin, end):
        x, y, z, radius = shapes.bounds[index]
        centre, reach = (Vec3(x, y, z) - grid.origin) * grid.cells_per_metre, radius * grid.cells_per_metre
        low, high = centre - (reach + grid.padding), centre + (reach + grid.padding)
        home = -1
        if largest(-low) <= 0.0 and largest(high - grid.size) < 0.0 and reach + grid.padding < 0.49:
            column, row, slab = i64(low.x), i64(low.y), i64(low.z)
            spill = (i64(high.x) - column) | (i64(high.y) - row) << 1 | (i64(high.z) - slab) << 2
            home = (column + row * grid.columns + slab * grid.slab) << 3 | spill
        grid.homes[index], left_out = home, left_out + (home < 0)
    return left_out


@inline
def _corners(home: int) -> int:
    """A bit for each of the eight cells from its first that a sphere is in."""
    corners = 1 | (home & 1) << 1
    corners |= corners * (home >> 1 & 1) << 2
    return (corners | corners * (home >> 2 & 1) << 4) * (home >= 0)


@kernel
def _count(grid: RayGrid, begin: int, end: int) -> int:
    """Leaves the end of each cell in `starts`, and returns the sum of the squares of their populations."""
    starts, total, crowding = grid.starts, 0, 0
    for index in range(begin, end):
        cell, corners = max(grid.homes[index] >> 3, 0), _corners(i64(grid.homes[index]))
        for pair in range(4):
            first = cell + (pair & 1) * grid.columns + (pair >> 1) * grid.slab
            starts[first] += corners >> 2 * pair & 1
            starts[first + 1] += corners >> 2 * pair + 1 & 1
    for cell in range(grid.cells + 1):
        count = i64(starts[cell])
        total, crowding = total + count, crowding + count * count
        starts[cell] = total
    return crowding


@inline
def _deal_one(grid: RayGrid, cell: int, is_in: int, index: float, spare: int) -> None:
    """With no branch, since nothing could predict it."""
    slot = grid.starts[cell] = grid.starts[cell] - is_in
    grid.index[spare + (slot - spare & -is_in)] = index


@kernel
def _deal(grid: RayGrid, begin: int, end: int) -> None:
    spare = i64(grid.starts[grid.cells])
    for index in range(begin, end):
        cell, corners = max(grid.homes[index] >> 3, 0), _corners(i64(grid.homes[index]))
        for pair in range(4):
            first = cell + (pair & 1) * grid.columns + (pair >> 1) * grid.slab
            _deal_one(grid, first, corners >> 2 * pair & 1, f32(index), spare)
            _deal_one(grid, first + 1, corners >> 2 * pair + 1 & 1, f32(index), spare)


@kernel
def _fill_slots(shapes: Shapes, grid: RayGrid, begin: int, end: int) -> None:
    for slot in range(begin, end):
        prefetch(shapes.records, i64(grid.index[min(slot + 32, end - 1)]))
        shape = shapes.records[i64(grid.index[slot])]
        (grid.x[slot], grid.y[slot], grid.z[slot]), grid.radius[slot] = shape.centre, shape.radius


@inline
def _distances(grid: RayGrid, at: int, origin: Vec3, direction: Vec3) -> Any:
    """What `to_sphere` gives, for `LANES` slots."""
    start = origin - Vec3(load_lanes(grid.x, at), load_lanes(grid.y, at), load_lanes(grid.z, at))
    along, squared = -dot(start, direction), load_lanes(grid.radius, at) * load_lanes(grid.radius, at)
    inside = squared - dot(start + direction * along, start + direction * along)
    outside = select((along > 0.0) & (inside >= 0.0), maximum(along - sqrt(inside), 0.0), MISS)
    return select(dot(start, start) <= squared, 0.0, outside)


@kernel
def _assign_order(grid: RayGrid, rays: Rays, begin: int, end: int) -> None:
    """By bars of cells along x, so that rays in a row meet the same memory."""
    for ray in range(begin, end):
        x, y, z = maximum(
            minimum((each(rays.origins, ray) - grid.origin) * grid.cells_per_metre, grid.size), 0.0
        )
        rays.order[ray] = (i64(z) >> 3 << 22 | i64(y) >> 3 << 11 | i64(x)) << 32 | ray


@inline
def _trace(shapes: Shapes, grid: RayGrid, rays: Rays, ray: int) -> None:
    """It improves on what the tree has found."""
    origin, direction = each(rays.origins, ray), each(rays.directions, ray)
    longest = largest(abs(direction))
    direction = normalize(direction / max(longest, 1e-37))
    limit = min(each(rays.max_distance, ray) if longest > 0.0 else 0.0, rays.distance[ray], 3e38)
    entity, best = rays.entity[ray], -1

    start, slowness = (
        (origin - grid.origin) * grid.cells_per_metre,
        reciprocal(direction) * (1.0 / grid.cells_per_metre),
    )
    near, far = -start * slowness, (grid.size - start) * slowness
    now, last = maximum(largest(minimum(near, far)), 0.0), -largest(-maximum(near, far))
    x, y, z = maximum(minimum(start + direction * (now * grid.cells_per_metre), grid.size - 0.5), 0.0)
    x, y, z = i64(x), i64(y), i64(z)
    ahead = Vec3(x + (slowness.x > 0.0), y + (slowness.y > 0.0), z + (slowness.z > 0.0))
    cell, pace = x + y * grid.columns + z * grid.slab, (ahead - Vec3(x, y, z)) * 2.0 - 1.0
    by_x = 1 if slowness.x > 0.0 else -1
    by_y, by_z = grid.columns * (1 if slowness.y > 0.0 else -1), grid.slab * (1 if slowness.z > 0.0 else -1)
    while now <= limit and now <= last and 0 <= cell < grid.cells:
        at, stop = i64(grid.starts[cell]), i64(grid.starts[cell + 1])
        while True:
            distances = _distances(grid, at, origin, direction)
            met = lane_bits((distances <= limit) & (load_lanes(grid.index, at) != f32(best)))
            met &= (1 << min(stop - at, LANES)) - 1
            while met:
                nearest = met & lane_bits(distances == least_lane(distances))
                lane = lowest_bit(nearest if nearest else met)
                index, distance = i64(grid.index[at + lane]), distances[lane]
                shape = shapes.records[index]
                is_seen = (shape.member & each(rays.mask, ray) != 0) & (shape.flags & rays.excluded == 0)
                is_nearer = (distance < limit) | (entity == NO_ENTITY) | (shape.entity < entity)
                if is_seen & is_nearer & (shape.entity != each(rays.ignore, ray)):
                    limit, entity, best = distance, shape.entity, index
                met &= lane_bits(distances <= limit) & ~(1 << lane)
            at += LANES
            if at >= stop:
                break
        leave = (ahead - start) * slowness  # Afresh, so that no error builds up.
        now = minimum(leave.x, minimum(leave.y, leave.z))
        is_x = leave.x <= now
        is_y = (leave.y <= now) & (not is_x)
        is_z = not (is_x | is_y)
        cell += by_x * is_x + by_y * is_y + by_z * is_z
        ahead += pace * Vec3(is_x, is_y, is_z)
    if best >= 0:
        outward = normalize(origin - shapes.records[best].centre + direction * limit)
        rays.entity[ray], rays.distance[ray], rays.point[ray] = entity, limit, origin + direction * limit
        rays.normal[ray] = (
            select(limit > 0.0 and shapes.records[best].radius > 0.0, outward, -direction) + 0.0
        )
        rays.part[ray] = part_of(record_at(Scene, rays.scene), best)


@kernel
def _cast_in_grid(shapes: Shapes, grid: RayGrid, rays: Rays, begin: int, end: int) -> None:
    for at in range(begin, end):
        ahead = rays.order[min(at + _AHEAD, end - 1)] & rays.index_mask
        prefetch(rays.origins, ahead)
        prefetch(rays.directions, ahead)
        prefetch(rays.entity, ahead)
        prefetch(rays.distance, ahead)
        prefetch(rays.point, ahead)
        prefetch(rays.normal, ahead)
        _trace(shapes, grid, rays, rays.order[at] & rays.index_mask)


def build(grid: RayGrid, shapes: Shapes, team: Team) -> Array | None:
    """Returns the shapes that are left out, or None if the spheres do not suit a grid."""
    first, spheres = shapes.box_count, shapes.count - shapes.box_count
    if shapes.count > _MOST_SPHERES or not _lay_out(grid, shapes):
        return None
    grid.reserve(shapes.count, "homes")
    left_out = team.run(_find_homes, shapes, grid, begin=first, end=shapes.count, grain=8192)
    if left_out > spheres // 4:
        return None
    grid.reserve(grid.cells + grid.slab + grid.columns + 2, "starts")
    grid.starts[:] = 0
    crowding = _count(grid, begin=first, end=shapes.count)
    if crowding > _CROWDED * int(grid.starts[grid.cells]):
        return None
    slots = int(grid.starts[grid.cells])
    grid.reserve(slots + LANES, "index", "x", "y", "z", "radius")
    _deal(grid, begin=first, end=shapes.count)
    team.run(_fill_slots, shapes, grid, end=slots, grain=16384)
    others = (
        first + np.flatnonzero(grid.homes[first : shapes.count] < 0) if left_out else np.zeros(0, np.int64)
    )
    return np.concatenate([np.arange(first), others]).astype(np.int32)


def _lay_out(grid: RayGrid, shapes: Shapes) -> bool:
    spheres = shapes.count - shapes.box_count
    sample = sorted_sample(shapes.bounds[shapes.box_count :], spheres).astype(np.float64)
    trim, width = sample.shape[1] // 100, 2 * sample[3, sample.shape[1] * 9 // 10]
    low, high = sample[:3, trim], sample[:3, -1 - trim]
    extents = (high - low) * 1.08 + 1.1 * width + 1e-6
    # The widest cells that would hold few enough, if the spheres were spread evenly.
    sizes = extents.max() * 2 ** (-np.arange(8 * 10) / 8)
    is_sparse = spheres * np.minimum((sizes[:, None] + width) / extents, 1).prod(axis=1) <= _PER_CELL
    size = max(sizes[is_sparse.argmax() if is_sparse.any() else -1], 1.1 * width)
    counts, padding = np.ceil(extents / size), 2e-3 + 5e-7 * max(abs(low).max(), abs(high).max()) / size
    if padding > 0.05 or counts.max() > _LONGEST or counts.prod() > 8 * spheres:
        return False
    columns, rows, slabs = map(int, counts)
    grid.update(
        origin=(low + high - counts * size) / 2, cells_per_metre=1 / size, size=counts, padding=padding
    )
    grid.update(columns=columns, slab=columns * rows, cells=columns * rows * slabs)
    return True


def cast(grid: RayGrid, shapes: Shapes, rays: Rays, team: Team) -> None:
    team.run(_assign_order, grid, rays, end=len(rays.order), grain=8192)
    rays.order.sort()
    team.run(_cast_in_grid, shapes, grid, rays, end=len(rays.order), grain=512)
