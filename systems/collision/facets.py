"""The triangles or voxel faces within a box, for any of the three kinds of scenery.

Each kind has a kernel that lists them a batch at a time. It is called by address, so a program compiles only
the kinds that it uses.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.asset import derived
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, inverse, normalize
from serried.kernels.primitives import invoke, lane_bits, lowest_bit, maximum, record_at, select
from serried.kernels.records import Array, Bundle, Record, fixed
from serried.kernels.scalars import f32, f64, i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.convex import box_reach, turned
from serried.systems.collision.shapes import is_finite, largest
from serried.systems.collision.tree import STACK
from serried.systems.collision.triangles import MeshView, Triangles
from serried.systems.volumes.grid import SOLID, VoxelGrid, block_of, cell_within, is_solid, slot_of
from serried.systems.volumes.height_grid import HeightGrid, cell_triangle, cells_under
from serried.systems.volumes.heightmap import Heightmap

_BATCH = 24
UNLIMITED = 1 << 62


class Scenery(Bundle):
    """A `Triangles`, a `Heightmap` or a `Voxels`. In Python it also has their bounds, `low` and `high`."""

    data: i64  # The address of the asset's own bundle.
    lister: i64

    low = high = np.zeros(3, np.float32)


class Facet(Record):
    corners = fixed(Vec3, 4)  # Anticlockwise about the normal. A triangle's fourth is its third again.
    normal: Vec3
    count: i32


@inline
def safe_scale(scale: Vec3) -> Vec3:
    """One that can be divided by."""
    size = maximum(abs(scale), 1e-9)
    return Vec3(
        select(scale.x < 0.0, -size.x, size.x),
        select(scale.y < 0.0, -size.y, size.y),
        select(scale.z < 0.0, -size.z, size.z),
    )


class Facets(Record):
    """`for facet in walking(Facets, scenery, position, rotation, scale, reach)`.

    The box is about the origin, on the world's axes, so `position` is the entity's less the box's centre, and
    the corners come relative to that too. A facet lasts until the next.
    """

    low: Vec3  # The box, in the asset's frame.
    high: Vec3
    count: i64  # In this batch.
    at: i64
    is_done: i64
    work: i64  # Cells and nodes looked at.
    budget: i64  # Past this much work it gives up.
    outer: i64  # Where a lister left off. Both start at zero.
    inner: i64
    batch = fixed(Facet, _BATCH)
    stack = fixed(i32, STACK)

    @inline
    def start(self, scenery: int, position: Vec3, rotation: Quat, scale: Vec3, reach: Vec3) -> None:
        centre = turned(inverse(rotation), -position) / safe_scale(scale)
        half = box_reach(inverse(rotation), reach) / abs(safe_scale(scale))
        half += (largest(half) + abs(centre)) * 1e-6
        self.low, self.high = centre - half, centre + half
        self.count = self.at = self.work = self.outer = self.inner = 0
        self.is_done, self.budget = not is_finite(centre + half), UNLIMITED

    @inline
    def advance(
        self, scenery: int, position: Vec3, rotation: Quat, scale: Vec3, reach: Vec3
    ) -> tuple[bool, Facet]:
        while self.at < self.count or not (self.is_done or self.work > self.budget):
            if self.at == self.count:
                source, self.at, self.count = record_at(Scenery, scenery), 0, 0
                self.is_done = invoke(source.lister, source.data, self, 0, 0)
            else:
                self.at += 1
                if _place(self.batch[self.at - 1], position, rotation, scale):
                    return True, self.batch[self.at - 1]
        return False, self.batch[0]


@inline
def _place(facet: Facet, position: Vec3, rotation: Quat, scale: Vec3) -> bool:
    """Into the frame of the box. False if it is left with no area."""
    corners, last = facet.corners, facet.count - 1
    if scale.x * scale.y * scale.z < 0.0:
        corners[1], corners[last] = corners[last], corners[1]
    normal = cross((corners[1] - corners[0]) * scale, (corners[2] - corners[0]) * scale)
    for at in range(facet.count):
        corners[at] = position + turned(rotation, corners[at] * scale)
    corners[3], facet.normal = corners[last], turned(rotation, normalize(normal))
    return dot(normal, normal) > 0.0


@inline
def _add_triangle(walk: Facets, a: Vec3, b: Vec3, c: Vec3) -> None:
    facet = walk.batch[walk.count]
    facet.corners[0], facet.corners[1], facet.corners[2] = a, b, c
    facet.count = 3
    walk.count += 1


@kernel
def _list_triangles(mesh: MeshView, walk: Facets, begin: int, end: int) -> int:
    """A lister returns whether it has finished."""
    centre, reach, depth = 0.5 * walk.low + 0.5 * walk.high, 0.5 * walk.high - 0.5 * walk.low, walk.inner
    if not walk.outer:
        walk.stack[0], walk.outer, depth = 0, 1, 1
    while depth and walk.count <= _BATCH - 8:
        depth -= 1
        node = mesh.nodes[walk.stack[depth]]
        gaps = abs(node.centre - centre) - (node.reach + reach)
        bits = lane_bits(maximum(maximum(gaps.x, gaps.y), gaps.z) <= 0.0) & node.used
        while bits:
            child = node.child[lowest_bit(bits)]
            bits &= bits - 1
            walk.work += 4
            if child >= 0:
                walk.stack[depth] = child
                depth += 1
            else:
                a, b, c = mesh.corners[3 * ~child], mesh.corners[3 * ~child + 1], mesh.corners[3 * ~child + 2]
                _add_triangle(walk, a, b, c)
    walk.inner = depth
    return depth == 0


@kernel
def _list_ground(grid: HeightGrid, walk: Facets, begin: int, end: int) -> int:
    low, high = walk.low, walk.high
    far = Vec3(f32(grid.columns - 1) * grid.spacing, grid.highest, f32(grid.rows - 1) * grid.spacing)
    if largest(low - far) > 0.0 or largest(Vec3(0.0, grid.lowest, 0.0) - high) > 0.0:
        return True
    first_x, last_x, first_z, last_z = cells_under(grid, low, high)
    for z in range(first_z + walk.outer, last_z + 1):
        for x in range(first_x + walk.inner, last_x + 1):
            if walk.count > _BATCH - 2 or walk.work > walk.budget:
                walk.outer, walk.inner = z - first_z, x - first_x
                return False
            walk.work += 2
            for half in range(2):
                a, b, c = cell_triangle(grid, x, z, half)
                is_beside = high.x + high.z < b.x + b.z if half else low.x + low.z > b.x + b.z
                if min(a.y, b.y, c.y) <= high.y and max(a.y, b.y, c.y) >= low.y and not is_beside:
                    _add_triangle(walk, a, b, c)
        walk.inner = 0
    return True


@inline
def _step(side: int) -> tuple[int, int, int]:
    """Sides are -x, +x, -y, +y, -z and +z."""
    way, axis = 2 * (side & 1) - 1, side >> 1
    return way * (axis == 0), way * (axis == 1), way * (axis == 2)


@inline
def _add_face(walk: Facets, x: int, y: int, z: int, side: int) -> None:
    (nx, ny, nz), axis = _step(side), side >> 1
    outward, facet = Vec3(nx, ny, nz), walk.batch[walk.count]
    middle = Vec3(x, y, z) + 0.5 + outward * 0.5
    half = 0.5 - abs(outward) * 0.5
    if largest(maximum(walk.low - (middle + half), middle - half - walk.high)) > 0.0:
        return
    facet.count = 4
    ux, uy, uz = _step(2 * (axis + 1 if axis < 2 else 0))
    for edge in range(4):
        vx, vy, vz = ny * uz - nz * uy, nz * ux - nx * uz, nx * uy - ny * ux
        facet.corners[edge] = middle + Vec3(ux - vx, uy - vy, uz - vz) * 0.5
        ux, uy, uz = vx, vy, vz
    walk.count += 1


@inline
def _list_block(grid: VoxelGrid, walk: Facets, bx: int, by: int, bz: int, slot: int) -> bool:
    size, height = grid.size, grid.height
    x0, y0, z0 = bx * size, by * height, bz * size
    if (
        largest(maximum(walk.low - Vec3(x0 + size, y0 + height, z0 + size), Vec3(x0, y0, z0) - walk.high))
        > 0.0
    ):
        return True
    first_x, last_x = cell_within(f64(walk.low.x), x0, size), cell_within(f64(walk.high.x), x0, size)
    first_y, last_y = cell_within(f64(walk.low.y), y0, height), cell_within(f64(walk.high.y), y0, height)
    first_z, last_z = cell_within(f64(walk.low.z), z0, size), cell_within(f64(walk.high.z), z0, size)
    skip_x, skip_y = walk.inner & 0xFFFF, walk.inner >> 16 & 0xFFFF
    for z in range(first_z + (walk.inner >> 32), last_z + 1):
        for y in range(first_y + skip_y, last_y + 1):
            row = size * (y - y0 + height * (z - z0 + size * slot)) - x0
            for x in range(first_x + skip_x, last_x + 1):
                if not grid.flags[grid.cells[row + x]] & SOLID:
                    continue
                if walk.count > _BATCH - 6 or walk.work > walk.budget:
                    walk.inner = (z - first_z) << 32 | (y - first_y) << 16 | x - first_x
                    return False
                walk.work += 1
                for side in range(6):
                    dx, dy, dz = _step(side)
                    if 0 <= x + dx - x0 < size and 0 <= y + dy - y0 < height and 0 <= z + dz - z0 < size:
                        beside = grid.cells[row + x + dx + size * (dy + height * dz)]
                        is_covered = grid.flags[beside] & SOLID != 0
                    else:
                        is_covered = is_solid(grid, x + dx, y + dy, z + dz)
                    if not is_covered:
                        _add_face(walk, x, y, z, side)
            skip_x = 0
            walk.work += 1 + (last_x - first_x >> 2)
        skip_y = 0
    walk.inner = 0
    return True


@inline
def _block_at(grid: VoxelGrid, point: Vec3) -> tuple[int, int, int]:
    x = cell_within(f64(point.x), grid.low_x, grid.high_x - grid.low_x + 1)
    y = cell_within(f64(point.y), grid.low_y, grid.high_y - grid.low_y + 1)
    return block_of(grid, x, y, cell_within(f64(point.z), grid.low_z, grid.high_z - grid.low_z + 1))


@kernel
def _list_faces(grid: VoxelGrid, walk: Facets, begin: int, end: int) -> int:
    """It goes through the blocks in the box, or through all that there are if those are fewer."""
    (x0, y0, z0), (x1, y1, z1) = _block_at(grid, walk.low), _block_at(grid, walk.high)
    wide, tall, deep = x1 - x0 + 1, y1 - y0 + 1, z1 - z0 + 1
    takes_all = f64(wide) * tall * deep > max(len(grid.entries), 27)
    for at in range(walk.outer, len(grid.entries) if takes_all else wide * tall * deep):
        if takes_all:
            entry = grid.entries[at]
            x, y, z, slot = i64(entry.x), i64(entry.y), i64(entry.z), entry.block - 1
        else:
            x, y, z = x0 + at % wide, y0 + at // wide % tall, z0 + at // (wide * tall)
            slot = slot_of(grid, x, y, z)
        if slot >= 0 and (walk.work > walk.budget or not _list_block(grid, walk, x, y, z, slot)):
            walk.outer = at
            return False
    return True


def surface_of(asset: Any) -> Scenery:
    """As the asset is now. Keep it for as long as a kernel may use its address."""
    scenery, view = derived(asset, Scenery, Scenery), asset._view()
    if vars(scenery).get("kept") is not view:
        is_ground = isinstance(asset, Heightmap)
        lister = (
            _list_triangles if isinstance(asset, Triangles) else _list_ground if is_ground else _list_faces
        )
        scenery.update(data=view.address, lister=lister.entry.address)
    bounds: Array = np.asarray(asset.bounds, np.float32)
    vars(scenery).update(kept=view, low=bounds[0], high=bounds[1])
    return scenery
