"""Voxels as shapes."""

from serried.ecs import component
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import floor_to_int, maximum, record_at
from serried.kernels.scalars import f32, f64, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import FLAT, is_finite, largest
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.triangles import BATCH, TriangleWalk
from serried.systems.collision.proxies import Shapes
from serried.systems.collision.shapes.routines import AssetShape, ShapeKind, ShapeQuery
from serried.systems.collision.shapes.surfaces import (
    describe_surface,
    hit_in_frame,
    measure_cells,
    ray_in_frame,
    sweep_cells,
    view_surface,
)
from serried.systems.transform.components import Transform
from serried.systems.volumes import Voxels
from serried.systems.volumes.grid import (
    MAX_COORDINATE,
    SOLID,
    VoxelGrid,
    block_of,
    cell_within,
    is_solid,
    slot_of,
    walk_ray,
)

_DEEPEST = 1024  # In voxels: how far a buried body looks for open space.
_DOWNWARD = 64.0  # Beneath terrain there is usually nothing to land on.


@component(requires=(Transform,))
class VoxelShape:
    """The solid voxels, each a unit cube in the entity's frame."""

    voxels: Voxels | str | None = None


@inline
def _step(side: int) -> tuple[int, int, int]:
    """Sides are -x, +x, -y, +y, -z and +z."""
    way, axis = 2 * (side & 1) - 1, side >> 1
    return way * (axis == 0), way * (axis == 1), way * (axis == 2)


@inline
def _add_face(walk: TriangleWalk, x: int, y: int, z: int, side: int) -> None:
    (nx, ny, nz), axis = _step(side), side >> 1
    outward, triangle = Vec3(nx, ny, nz), walk.batch[walk.count]
    middle = Vec3(x, y, z) + 0.5 + outward * 0.5
    half = 0.5 - abs(outward) * 0.5
    if largest(maximum(walk.low - (middle + half), middle - half - walk.high)) > 0.0:
        return
    triangle.count = 4
    ux, uy, uz = _step(2 * (axis + 1 if axis < 2 else 0))
    for edge in range(4):
        vx, vy, vz = ny * uz - nz * uy, nz * ux - nx * uz, nx * uy - ny * ux
        triangle.corners[edge] = middle + Vec3(ux - vx, uy - vy, uz - vz) * 0.5
        ux, uy, uz = vx, vy, vz
    walk.count += 1


@inline
def _list_block(grid: VoxelGrid, walk: TriangleWalk, bx: int, by: int, bz: int, slot: int) -> bool:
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
                if walk.count > BATCH - 6 or walk.work > walk.budget:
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
def _list_faces(grid: VoxelGrid, walk: TriangleWalk, begin: int, end: int) -> int:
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


@kernel
def ray_at_voxels(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """From voxel to voxel."""
    data, start, heading = ray_in_frame(shapes, query, index)
    if not is_finite(start):
        return False
    distance, _, _, _, normal = walk_ray(
        record_at(VoxelGrid, data), start, heading, query.tree_query.limit, SOLID
    )
    return hit_in_frame(shapes, query, index, f32(distance), normal)


@kernel
def _is_inside(grid: VoxelGrid, asked: Gap, begin: int, end: int) -> int:
    """Whether a point is in a solid voxel."""
    point = asked.point_a
    if not (is_finite(point) and largest(abs(point)) < MAX_COORDINATE):
        return False
    return is_solid(grid, floor_to_int(point.x), floor_to_int(point.y), floor_to_int(point.z))


@kernel
def _way_out(grid: VoxelGrid, asked: Gap, begin: int, end: int) -> int:
    """Along the axis on which open space is nearest. Sideways counts double, and down far more."""
    if not _is_inside(grid, asked):
        return False
    point, up, best = asked.point_a, asked.normal, 3e38
    x, y, z = floor_to_int(point.x), floor_to_int(point.y), floor_to_int(point.z)
    for cells in range(1, _DEEPEST):
        if f32(cells - 1) >= best:
            break
        for side in range(6):
            dx, dy, dz = _step(side)
            way = Vec3(dx, dy, dz)
            distance, rise = f32(cells) - 0.5 - dot(point - (Vec3(x, y, z) + 0.5), way), dot(way, up)
            cost = distance * (2.0 - rise if rise > -0.5 else _DOWNWARD)
            if cost < best and not is_solid(grid, x + dx * cells, y + dy * cells, z + dz * cells):
                best, asked.distance, asked.normal = cost, distance, way
    return best < 3e38


def _kernel_view(voxels: Voxels) -> tuple[AssetShape, object]:
    return view_surface(
        voxels, _list_faces, box=voxels._collider_bounds(), is_inside=_is_inside, way_out=_way_out
    )


KIND = ShapeKind(
    VoxelShape,
    7,
    FLAT,
    describe_surface,
    ray_at_voxels,
    sweep_cells,
    measure_cells,
    measure_cells,
    _kernel_view,
)
