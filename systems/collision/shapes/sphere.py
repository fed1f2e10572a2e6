"""Spheres."""

from serried.ecs import component, field, vec3
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, normalize
from serried.kernels.primitives import sqrt
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import POINT, largest
from serried.systems.collision.proxies import SPHERE, Shapes
from serried.systems.collision.shapes.routines import (
    MISS,
    Description,
    ShapeKind,
    ShapeQuery,
    is_size,
    measure_convex,
    ray_hit,
    sweep_convex,
)
from serried.systems.collision.tables import column
from serried.systems.transform.components import Transform

SPHERE_VOLUME = 4.18879  # At a radius of one.


@component(requires=(Transform,))
class Sphere:
    """A ball at `offset` in the entity's frame. The largest of the entity's scales applies."""

    radius: f32 = field(0.5, min=0, max=MAX_SIZE)
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@kernel
def _describe(shape: Description, column_table: int, row: int) -> int:
    """Its moments follow from its radius, and are not kept."""
    radius, shape.offset = column(f32, column_table, 0)[row], column(Vec3, column_table, 1)[row]
    shape.radius = radius * largest(abs(shape.detail.scale))
    return is_size(radius)


@inline
def to_sphere(origin: Vec3, direction: Vec3, radius: float) -> float:
    """From the sphere's centre. Going by the nearest point keeps its precision from far away."""
    if dot(origin, origin) <= radius * radius:
        return 0.0
    along = -dot(origin, direction)
    nearest = origin + direction * along
    inside = radius * radius - dot(nearest, nearest)
    return max(along - sqrt(inside), 0.0) if along > 0.0 and inside >= 0.0 else MISS


@kernel
def ray_at_sphere(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """In closed form."""
    shape = shapes.records[index]
    start = query.origin - shape.centre
    distance = to_sphere(start, query.direction, shape.radius)
    outward = normalize(start + query.direction * distance) if shape.radius > 0.0 else -query.direction
    return ray_hit(query, distance, outward)


KIND = ShapeKind(
    Sphere, SPHERE, POINT, _describe, ray_at_sphere, sweep_convex, measure_convex, measure_convex
)
