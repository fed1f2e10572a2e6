"""The routines that meshes, heightmaps and voxels share. All are surfaces, and voxels are solid too."""

from typing import Any

import numpy as np

from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, inverse, length, normalize
from serried.kernels.primitives import invoke, maximum, minimum, record_at, scratch, select, sqrt, walking
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.geometry.convex import ZERO, is_finite, largest, safe_scale, set_flat, turned
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.triangles import UNLIMITED, TriangleSource, TriangleWalk
from serried.systems.collision.proxies import SENSOR, SOLID_BEHIND, Shapes, bounding_box
from serried.systems.collision.shapes.routines import (
    AssetShape,
    Description,
    ShapeQuery,
    fit_asset,
    measure_part,
    ray_hit,
    sweep_part,
)

_LITTLE_WORK, _MUCH_WORK = 32, 512  # For one interval of a sweep.


@inline
def placing(shapes: Shapes, query: ShapeQuery, index: int) -> tuple[int, Vec3, Quat, Vec3]:
    """The address of the `TriangleSource`, and the entity's pose from the query's origin."""
    detail = shapes.details[index]
    return (
        detail.address,
        detail.origin - query.origin,
        shapes.boxes[index].rotation,
        safe_scale(detail.scale),
    )


@inline
def ray_in_frame(shapes: Shapes, query: ShapeQuery, index: int) -> tuple[int, Vec3, Vec3]:
    """The address of the asset's struct, and the query's origin and direction in the asset's frame."""
    address, position, rotation, scale = placing(shapes, query, index)
    start, heading = turned(inverse(rotation), -position), turned(inverse(rotation), query.direction)
    return record_at(TriangleSource, address).data, start / scale, heading / scale


@inline
def hit_in_frame(shapes: Shapes, query: ShapeQuery, index: int, distance: float, normal: Vec3) -> bool:
    _, _, rotation, scale = placing(shapes, query, index)
    normal = turned(rotation, normalize(normal / scale))
    return ray_hit(query, distance, select(dot(normal, query.direction) > 0.0, -normal, normal))


@inline
def is_within(query: ShapeQuery) -> bool:
    query.tried.distance, query.tried.point, query.tried.normal = 0.0, ZERO, ZERO
    return True


@inline
def is_in_solid(shapes: Shapes, index: int, point: Vec3) -> bool:
    """For a point from a surface's origin, along the world's axes. A mesh is solid only as a sensor."""
    detail, asked = shapes.details[index], scratch(Gap, 1)[0]
    surface = record_at(TriangleSource, detail.address)
    if not (surface.is_inside and shapes.records[index].flags & (SOLID_BEHIND | SENSOR)):
        return False
    asked.point_a = turned(inverse(shapes.boxes[index].rotation), point) / safe_scale(detail.scale)
    return invoke(surface.is_inside, surface.data, asked, 0, 0) > 0


@inline
def way_out(shapes: Shapes, index: int, point: Vec3, up: Vec3) -> Vec3:
    """The move that unburies such a point from a heightmap or voxels. It is zero if there is no need."""
    detail, asked, rotation = shapes.details[index], scratch(Gap, 1)[0], shapes.boxes[index].rotation
    surface, scale = record_at(TriangleSource, detail.address), safe_scale(detail.scale)
    asked.point_a = turned(inverse(rotation), point) / scale
    asked.normal = normalize(turned(inverse(rotation), up) / scale)
    if not (
        surface.way_out
        and is_finite(asked.point_a)
        and invoke(surface.way_out, surface.data, asked, 0, 0) > 0
    ):
        return ZERO
    return turned(rotation, asked.normal * max(asked.distance, 1e-3) * scale)


@inline
def is_buried(shapes: Shapes, query: ShapeQuery, index: int) -> bool:
    """Then no face need be near."""
    return is_in_solid(shapes, index, query.origin - shapes.details[index].origin) and is_within(query)


@kernel
def sweep_cells(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """Along the path an interval at a time, in longer ones where there is little to look at."""
    if is_buried(shapes, query, index):
        return ray_hit(query, 0.0, query.direction)
    address, position, rotation, scale = placing(shapes, query, index)
    (centre, reach), tree_query = bounding_box(shapes, index), query.tree_query
    middles = (centre - query.origin) * tree_query.slowness
    halves = (reach + tree_query.reach + abs(centre - query.origin) * 1e-5) * abs(tree_query.slowness)
    now, limit = (
        maximum(largest(middles - halves), 0.0),
        minimum(-largest(-middles - halves), tree_query.limit),
    )
    walk, interval, is_found = scratch(TriangleWalk, 1)[0], 0.0, False
    while now <= limit:
        shortest = max(2.0 * largest(tree_query.reach), -largest(-abs(scale)), 1e-6 * now)
        interval = max(interval, shortest)
        then = min(now + interval, limit)
        middle = query.direction * (0.5 * (now + then))
        half = tree_query.reach + abs(query.direction) * (0.5 * (then - now)) + 1e-6 * then
        walk.start(address, position - middle, rotation, scale, half)
        walk.budget = _MUCH_WORK if interval > shortest else UNLIMITED
        while True:
            is_more, triangle = walk.advance(address, position - middle, rotation, scale, half)
            if not is_more:
                break
            set_flat(query.convex, triangle.corners, triangle.count, triangle.normal)
            if sweep_part(query, middle, limit):
                is_found, limit = True, query.tried.distance
        if not walk.is_done:
            interval *= 0.25
        elif then >= limit:
            break
        else:
            now, interval = then, interval * (2.0 if walk.work < _LITTLE_WORK else 1.0)
    return is_found


@kernel
def measure_cells(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """In ever larger boxes, until one holds a triangle that nothing outside it could beat."""
    if is_buried(shapes, query, index):
        return True
    address, position, rotation, scale = placing(shapes, query, index)
    (centre, reach), tree_query = bounding_box(shapes, index), query.tree_query
    outside = maximum(abs(centre - query.origin) - reach - tree_query.reach, 0.0)
    least, limit = length(outside), min(tree_query.limit, length(abs(centre - query.origin) + reach))
    is_found = False
    beyond = max(-largest(-abs(scale)), 1e-6 * least)
    while least <= limit:
        radius = min(least + beyond, limit)
        # What is within the radius lies in a cap of that ball, where the bounds cut it.
        half = sqrt(outside * outside + (radius - least) * (radius + least)) * 1.00001 + tree_query.reach
        for triangle in walking(TriangleWalk, address, position, rotation, scale, half):
            set_flat(query.convex, triangle.corners, triangle.count, triangle.normal)
            if measure_part(query, limit):
                is_found, limit = True, query.tried.distance
                if query.takes_any or limit == 0.0:
                    return True
        if limit <= radius:
            break
        beyond *= 2.0
    return is_found


@kernel
def describe_surface(shape: Description, column_table: int, row: int) -> int:
    """A box about its asset's bounds. One that is edited in place is solid behind."""
    fit_asset(shape)
    shape.flags = SOLID_BEHIND * (shape.asset != 0 and record_at(AssetShape, shape.asset).digest == 0)
    return True


def view_surface(
    asset: Any, lister: Kernel, digest: int = 0, depth: float = 0, box: Any = None, **solid: Kernel
) -> tuple[AssetShape, object]:
    """As the asset is now, in its bounds or `box`, with `depth` added below.

    `solid` has the rest of a `TriangleSource`.
    """
    view = asset._kernel_view()
    low, high = np.asarray(asset.bounds if box is None else box, np.float32).astype(np.float64)
    links = {name: routine.link() for name, routine in solid.items()}
    surface, low[1] = TriangleSource(data=view.address, lister=lister.link(), **links), low[1] - depth
    bounds = {"middle": (low + high) / 2, "half": (high - low) / 2 * 1.000001, "radius": np.inf}
    return AssetShape(data=surface.address, digest=digest, **bounds), (surface, view)
