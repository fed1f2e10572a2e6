"""Heightmaps as shapes."""

from serried.ecs import component
from serried.kernels.kernel import kernel
from serried.kernels.primitives import record_at
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import FLAT, is_finite, largest
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.triangles import BATCH, TriangleWalk, add_triangle
from serried.systems.collision.proxies import Shapes
from serried.systems.collision.shapes.routines import AssetShape, ShapeKind, ShapeQuery
from serried.systems.collision.shapes.surfaces import (
    describe_surface,
    hit_in_frame,
    is_within,
    measure_cells,
    ray_in_frame,
    sweep_cells,
    view_surface,
)
from serried.systems.transform.components import Transform
from serried.systems.volumes import Heightmap
from serried.systems.volumes.height_grid import (
    HeightGrid,
    cell_triangle,
    cells_under,
    surface_at,
    walk_heights,
)

_BEDROCK = 10.0  # How far below its lowest sample it still lifts a body out.


@component(requires=(Transform,))
class HeightShape:
    """Ground in the entity's frame."""

    heightmap: Heightmap | str | None = None


@kernel
def _list_ground(grid: HeightGrid, walk: TriangleWalk, begin: int, end: int) -> int:
    """The two triangles of each cell under the box."""
    low, high = walk.low, walk.high
    far = Vec3(f32(grid.columns - 1) * grid.spacing, grid.highest, f32(grid.rows - 1) * grid.spacing)
    if largest(low - far) > 0.0 or largest(Vec3(0.0, grid.lowest, 0.0) - high) > 0.0:
        return True
    first_x, last_x, first_z, last_z = cells_under(grid, low, high)
    for z in range(first_z + walk.outer, last_z + 1):
        for x in range(first_x + walk.inner, last_x + 1):
            if walk.count > BATCH - 2 or walk.work > walk.budget:
                walk.outer, walk.inner = z - first_z, x - first_x
                return False
            walk.work += 2
            for half in range(2):
                a, b, c = cell_triangle(grid, x, z, half)
                is_beside = high.x + high.z < b.x + b.z if half else low.x + low.z > b.x + b.z
                if min(a.y, b.y, c.y) <= high.y and max(a.y, b.y, c.y) >= low.y and not is_beside:
                    add_triangle(walk, a, b, c)
        walk.inner = 0
    return True


@kernel
def ray_at_heights(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """From cell to cell."""
    data, start, heading = ray_in_frame(shapes, query, index)
    if not is_finite(start):
        return False
    distance, normal = walk_heights(record_at(HeightGrid, data), start, heading, query.tree_query.limit)
    return hit_in_frame(shapes, query, index, f32(distance), normal)


@kernel
def under_heights(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """Down to the lowest of its samples."""
    data, point, _ = ray_in_frame(shapes, query, index)
    grid = record_at(HeightGrid, data)
    across, along = f32(grid.columns - 1) * grid.spacing, f32(grid.rows - 1) * grid.spacing
    is_over = 0.0 <= point.x <= across and 0.0 <= point.z <= along and point.y >= grid.lowest
    return is_over and point.y <= surface_at(grid, point.x, point.z)[0] and is_within(query)


@kernel
def _way_out(grid: HeightGrid, asked: Gap, begin: int, end: int) -> int:
    """Along the heightmap's own y."""
    x, y, z = asked.point_a
    across, along = f32(grid.columns - 1) * grid.spacing, f32(grid.rows - 1) * grid.spacing
    if not (0.0 <= x <= across and 0.0 <= z <= along and y >= grid.lowest - _BEDROCK):
        return False
    asked.distance, asked.normal = surface_at(grid, x, z)[0] - y, Vec3(0.0, 1.0, 0.0)
    return asked.distance > 0.0


def _kernel_view(heightmap: Heightmap) -> tuple[AssetShape, object]:
    return view_surface(heightmap, _list_ground, depth=_BEDROCK, way_out=_way_out)


KIND = ShapeKind(
    HeightShape,
    6,
    FLAT,
    describe_surface,
    ray_at_heights,
    sweep_cells,
    measure_cells,
    under_heights,
    _kernel_view,
)
