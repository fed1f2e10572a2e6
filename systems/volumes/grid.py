"""Voxels as kernels see them: a hash of block coordinates over a pool of dense blocks.

The voxel (x, y, z) fills the cube from that corner to (x + 1, y + 1, z + 1). An absent block is air.
"""

from __future__ import annotations

import math
from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.primitives import floor_to_int
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64, u8, u64
from serried.kernels.vectors import Vec3

MAX_COORDINATE = 1 << 30
SOLID, OPAQUE, PRESENT = 1, 2, 4  # The flags of a kind. All but air are present.
_INFINITY = math.inf
_BY_X, _BY_Y, _BY_Z = u64(0x1E3779B97F4A7C15), u64(0x42B2AE3D27D4EB4F), u64(0x165667B19E3779F9)


class BlockEntry(Record):
    x: i32
    y: i32
    z: i32
    block: i32  # Its slot in the pool, plus one; 0 leaves the entry empty.


class VoxelGrid(KernelArguments):
    entries = span(BlockEntry)  # A power of two, at most half full, probed in sequence.
    cells = span(u8)  # Block after block, each indexed x + size * (y + height * z).
    flags = span(u8)  # By id.
    size: i64
    height: i64
    size_shift: i64  # The logarithm of `size`, or -1 if that is not whole.
    height_shift: i64
    # Every block is inside these. The high corner is the first voxel outside.
    low_x: i64
    low_y: i64
    low_z: i64
    high_x: i64
    high_y: i64
    high_z: i64


@inline
def block_of(grid: VoxelGrid, x: int, y: int, z: int) -> tuple[int, int, int]:
    layer = 0
    if grid.height_shift >= 0:
        layer = y >> grid.height_shift
    elif y < 0 or y >= grid.height:
        layer = y // grid.height
    if grid.size_shift >= 0:
        return x >> grid.size_shift, layer, z >> grid.size_shift
    return x // grid.size, layer, z // grid.size


@inline
def mixed(x: int, y: int, z: int) -> int:
    """Unsigned, since a signed sum may not overflow."""
    return u64(x) * _BY_X + u64(y) * _BY_Y + u64(z) * _BY_Z


@inline
def home_of(entries: Array, x: int, y: int, z: int) -> int:
    return i64(mixed(x, y, z) >> u64(32)) & (len(entries) - 1)


@inline
def entry_for(entries: Array, x: int, y: int, z: int) -> int:
    """Where a block is listed, or else the empty entry where it would be."""
    at = home_of(entries, x, y, z)
    while entries[at].block != 0 and (entries[at].x != x or entries[at].y != y or entries[at].z != z):
        at = (at + 1) & (len(entries) - 1)
    return at


@inline
def slot_of(grid: VoxelGrid, x: int, y: int, z: int) -> int:
    """The place in the pool of the block with these block coordinates, or -1."""
    return grid.entries[entry_for(grid.entries, x, y, z)].block - 1


@inline
def cell_of(grid: VoxelGrid, x: int, y: int, z: int) -> int:
    """A voxel's index in `cells`, or -1 if its block is absent."""
    bx, by, bz = block_of(grid, x, y, z)
    slot, size, height = slot_of(grid, bx, by, bz), grid.size, grid.height
    if slot < 0:
        return -1
    return x - bx * size + size * (y - by * height + height * (z - bz * size + size * slot))


@inline
def voxel_at(grid: VoxelGrid, x: int, y: int, z: int) -> int:
    cell = cell_of(grid, x, y, z)
    return i64(grid.cells[cell]) if cell >= 0 else 0


@inline
def is_solid(grid: VoxelGrid, x: int, y: int, z: int) -> bool:
    return (grid.flags[voxel_at(grid, x, y, z)] & SOLID) != 0


@inline
def bounds_of(grid: VoxelGrid) -> tuple[Vec3, Vec3]:
    low = Vec3(f32(grid.low_x), f32(grid.low_y), f32(grid.low_z))
    return low, Vec3(f32(grid.high_x), f32(grid.high_y), f32(grid.high_z))


@inline
def slab(start: float, way: float, low: float, high: float) -> tuple[float, float]:
    """When a ray enters and leaves an interval of one axis."""
    if way == 0.0:
        is_within = low <= start <= high
        return f64(-_INFINITY if is_within else _INFINITY), f64(_INFINITY)
    a, b = (low - start) / way, (high - start) / way
    return min(a, b), max(a, b)


@inline
def leaving(start: float, way: float, low: int, size: int) -> float:
    return f64(_INFINITY) if way == 0.0 else (f64(low + size if way > 0.0 else low) - start) / way


@inline
def cell_within(coordinate: float, low: int, size: int) -> int:
    return floor_to_int(min(max(coordinate, f64(low)), f64(low + size - 1)))


@inline
def _next(start: float, way: float, distance: float, low: int, size: int, is_crossed: bool) -> int:
    if is_crossed:
        return low + size if way > 0.0 else low - 1
    return low if size == 1 else cell_within(start + way * distance, low, size)


@inline
def walk_ray(
    grid: VoxelGrid, origin: Any, direction: Any, reach: float, wanted: int
) -> tuple[float, int, int, int, Vec3]:
    """The distance to the first voxel with a flag in `wanted`, its coordinates, and the face's normal.

    The distance is a float64 in lengths of `direction`: infinite for a miss, and 0 from inside a voxel, where
    the normal is zero. The vectors must be finite, and may be tuples of float64. After Amanatides and Woo,
    but each crossing is computed afresh, so no error builds up, and an absent block takes one step.
    """
    ox, oy, oz = f64(origin[0]), f64(origin[1]), f64(origin[2])
    dx, dy, dz = f64(direction[0]), f64(direction[1]), f64(direction[2])
    tx, out_x = slab(ox, dx, f64(grid.low_x), f64(grid.high_x))
    ty, out_y = slab(oy, dy, f64(grid.low_y), f64(grid.high_y))
    tz, out_z = slab(oz, dz, f64(grid.low_z), f64(grid.high_z))
    entered, last = max(tx, ty, tz), min(out_x, out_y, out_z, f64(reach), f64(1e30))
    distance = max(entered, f64(0.0))
    axis = -1 if entered < 0.0 else 0 if entered == tx else 1 if entered == ty else 2
    if distance <= last:
        # The bounds are mere padding, so a ray in their upper planes must not be moved into them.
        x = cell_within(ox + dx * distance, grid.low_x, grid.high_x - grid.low_x + (dx >= 0.0))
        y = cell_within(oy + dy * distance, grid.low_y, grid.high_y - grid.low_y + (dy >= 0.0))
        z = cell_within(oz + dz * distance, grid.low_z, grid.high_z - grid.low_z + (dz >= 0.0))
        size, height = grid.size, grid.height
        first_x, first_y, first_z, slot = x + 1, y, z, -1
        while distance <= last:
            if not (0 <= x - first_x < size and 0 <= y - first_y < height and 0 <= z - first_z < size):
                bx, by, bz = block_of(grid, x, y, z)
                first_x, first_y, first_z, slot = bx * size, by * height, bz * size, slot_of(grid, bx, by, bz)
            wide = tall = 1
            if slot < 0:
                x, y, z, wide, tall = first_x, first_y, first_z, size, height
            else:
                cell = x - first_x + size * (y - first_y + height * (z - first_z + size * slot))
                if grid.flags[grid.cells[cell]] & wanted:
                    back = -1.0 if (dx if axis == 0 else dy if axis == 1 else dz) > 0.0 else 1.0
                    normal = Vec3(
                        back if axis == 0 else 0.0, back if axis == 1 else 0.0, back if axis == 2 else 0.0
                    )
                    return distance, x, y, z, normal
            tx, ty, tz = leaving(ox, dx, x, wide), leaving(oy, dy, y, tall), leaving(oz, dz, z, wide)
            axis = 0 if tx <= ty and tx <= tz else 1 if ty <= tz else 2
            distance = max(distance, min(tx, ty, tz))
            if distance <= last:
                x = _next(ox, dx, distance, x, wide, axis == 0)
                y = _next(oy, dy, distance, y, tall, axis == 1)
                z = _next(oz, dz, distance, z, wide, axis == 2)
    return f64(_INFINITY), 0, 0, 0, Vec3(0.0, 0.0, 0.0)
