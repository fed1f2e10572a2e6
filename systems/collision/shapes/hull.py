"""Convex hulls."""

from serried.ecs import component, field, vec3
from serried.kernels.kernel import kernel
from serried.kernels.maths import dot, inverse, normalize
from serried.kernels.primitives import record_at
from serried.kernels.scalars import f64
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import CLOUD, HullView, largest, safe_scale, turned
from serried.systems.collision.proxies import Shapes
from serried.systems.collision.shapes.polyhedron import Polyhedron
from serried.systems.collision.shapes.routines import (
    MISS,
    AssetShape,
    Description,
    ShapeKind,
    ShapeQuery,
    digest_of,
    fit_asset,
    measure_convex,
    ray_hit,
    sweep_convex,
)
from serried.systems.collision.tables import column
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class Hull:
    """A convex solid, with its origin at `offset` in the entity's frame."""

    polyhedron: Polyhedron | str | None = None
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@kernel
def _describe(shape: Description, column_table: int, row: int) -> int:
    """Its centre is the polyhedron's centroid."""
    shape.offset = column(Vec3, column_table, 1)[row]
    fit_asset(shape)
    if shape.asset:
        hull, (x, y, z), scale = (
            record_at(HullView, shape.detail.address),
            shape.detail.scale,
            shape.detail.scale,
        )
        shape.thickness, shape.moments.volume = (
            hull.thickness * -largest(-abs(scale)),
            abs(f64(hull.volume) * x * y * z),
        )
        shape.moments.variances = hull.variances * scale * scale
        shape.moments.covariances = hull.covariances * Vec3(y * z, x * z, x * y)
    return True


def _kernel_view(polyhedron: Polyhedron) -> tuple[AssetShape, object]:
    view = polyhedron._kernel_view
    bounds = {"middle": view.centroid, "half": view.reach, "radius": view.radius}
    return AssetShape(data=view.address, digest=digest_of(polyhedron.corners), **bounds), view


@kernel
def ray_at_hull(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """It clips the ray by each plane."""
    rotation, scale = shapes.boxes[index].rotation, safe_scale(shapes.details[index].scale)
    start = turned(inverse(rotation), query.origin - shapes.records[index].centre) / scale
    heading = turned(inverse(rotation), query.direction) / scale
    planes, enter, leave, face = record_at(HullView, shapes.details[index].address).planes, 0.0, MISS, scale
    for at in range(len(planes)):
        x, y, z, height = planes[at]
        above, rate = dot(Vec3(x, y, z), start) - height, dot(Vec3(x, y, z), heading)
        if rate >= 0.0 and above > 0.0:
            return False
        if rate > 0.0:
            leave = min(leave, -above / rate)
        elif rate < 0.0 and -above / rate > enter:
            enter, face = -above / rate, Vec3(x, y, z)
    return enter <= leave and ray_hit(query, enter, turned(rotation, normalize(face / scale)))


KIND = ShapeKind(
    Hull, 3, CLOUD, _describe, ray_at_hull, sweep_convex, measure_convex, measure_convex, _kernel_view
)
