"""Heights as kernels see them. Sample (x, z) is at (x * spacing, height, z * spacing).

The cell (x, z) lies between that sample and the next on each axis. It is two triangles, which meet along
the line from (x + 1, z) to (x, z + 1).
"""

from __future__ import annotations

import math
from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import normalize
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import f32, f64, i64
from serried.kernels.vectors import Vec3
from serried.systems.volumes.grid import cell_within, leaving, slab

_INFINITY = math.inf


class HeightGrid(KernelArguments):
    heights = span(f32)  # Indexed x + columns * z.
    columns: i64  # Of samples; there is one cell fewer.
    rows: i64
    spacing: f32
    lowest: f32  # No sample is outside these.
    highest: f32


@inline
def sample_point(grid: HeightGrid, x: int, z: int) -> Vec3:
    return Vec3(f32(x) * grid.spacing, grid.heights[x + grid.columns * z], f32(z) * grid.spacing)


@inline
def cell_triangle(grid: HeightGrid, x: int, z: int, half: int) -> tuple[Vec3, Vec3, Vec3]:
    """The corners of a cell's triangle 0 or 1, anticlockwise from above. The first is the right angle."""
    square = sample_point(grid, x + half, z + half)
    return square, sample_point(grid, x + half, z + 1 - half), sample_point(grid, x + 1 - half, z + half)


@inline
def cells_under(grid: HeightGrid, low: Vec3, high: Vec3) -> tuple[int, int, int, int]:
    """The first and last cell along x, and then along z, for a finite box. It is clamped to the map."""
    across, along, spacing = grid.columns - 1, grid.rows - 1, f64(grid.spacing)
    first_x, last_x = cell_within(low.x / spacing, 0, across), cell_within(high.x / spacing, 0, across)
    return first_x, last_x, cell_within(low.z / spacing, 0, along), cell_within(high.z / spacing, 0, along)


@inline
def _plane(grid: HeightGrid, x: int, z: int, u: float, v: float) -> tuple[float, float, float]:
    """The height at the fractions (u, v) of a cell, and its rise for a whole cell along x and z."""
    at = x + grid.columns * z
    by_x, by_z = f64(grid.heights[at + 1]), f64(grid.heights[at + grid.columns])
    if u + v <= 1.0:
        near = f64(grid.heights[at])
        return near + (by_x - near) * u + (by_z - near) * v, by_x - near, by_z - near
    far = f64(grid.heights[at + grid.columns + 1])
    return far + (by_z - far) * (1.0 - u) + (by_x - far) * (1.0 - v), far - by_z, far - by_x


@inline
def surface_at(grid: HeightGrid, x: float, z: float) -> tuple[float, Vec3]:
    """The height and the normal. Outside the map they are those of its nearest edge."""
    u = min(max(f64(x) / grid.spacing, f64(0.0)), f64(grid.columns - 1))
    v = min(max(f64(z) / grid.spacing, f64(0.0)), f64(grid.rows - 1))
    column, row = cell_within(u, 0, grid.columns - 1), cell_within(v, 0, grid.rows - 1)
    height, by_x, by_z = _plane(grid, column, row, u - column, v - row)
    return height, normalize(Vec3(f32(-by_x), grid.spacing, f32(-by_z)))


@inline
def walk_heights(grid: HeightGrid, origin: Any, direction: Any, reach: float) -> tuple[float, Vec3]:
    """The float64 distance to the surface, from above or below, and its upward normal. A miss is infinite.

    It follows the ray's height over the ground from one edge to the next, so no ray slips between triangles.
    """
    ox, oy, oz = f64(origin[0]) / grid.spacing, f64(origin[1]), f64(origin[2]) / grid.spacing
    dx, dy, dz = f64(direction[0]) / grid.spacing, f64(direction[1]), f64(direction[2]) / grid.spacing
    in_x, out_x = slab(ox, dx, f64(0.0), f64(grid.columns - 1))
    in_y, out_y = slab(oy, dy, f64(grid.lowest) - 1.0, f64(grid.highest) + 1.0)
    in_z, out_z = slab(oz, dz, f64(0.0), f64(grid.rows - 1))
    now, last = max(in_x, in_y, in_z, f64(0.0)), min(out_x, out_y, out_z, f64(reach), f64(1e30))
    if now <= last:
        x, z = cell_within(ox + dx * now, 0, grid.columns - 1), cell_within(oz + dz * now, 0, grid.rows - 1)
        above = oy + dy * now - _plane(grid, x, z, ox + dx * now - x, oz + dz * now - z)[0]
        while 0 <= x < grid.columns - 1 and 0 <= z < grid.rows - 1:
            tx, tz = leaving(ox, dx, x, 1), leaving(oz, dz, z, 1)
            leave = max(now, min(tx, tz, last))
            diagonal = (x + z + 1 - ox - oz) / (dx + dz)
            then = diagonal if now < diagonal < leave else leave
            gap = oy + dy * then - _plane(grid, x, z, ox + dx * then - x, oz + dz * then - z)[0]
            if above * gap <= 0.0:
                middle = (now + then) * 0.5
                _, by_x, by_z = _plane(grid, x, z, ox + dx * middle - x, oz + dz * middle - z)
                distance = now if above == 0.0 else now + (then - now) * above / (above - gap)
                return distance, normalize(Vec3(f32(-by_x), grid.spacing, f32(-by_z)))
            now, above = then, gap
            if then >= last:
                break
            if then == leave and tx <= tz:
                x += 1 if dx > 0.0 else -1
            elif then == leave:
                z += 1 if dz > 0.0 else -1
    return f64(_INFINITY), Vec3(0.0, 1.0, 0.0)
