"""Cylinders."""

import math

from serried.ecs import component, field, vec3
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, normalize
from serried.kernels.primitives import link_to, select, sqrt
from serried.kernels.scalars import f32, f64
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import CURVED, ZERO, Convex, Polygon, turned
from serried.systems.collision.proxies import Shapes
from serried.systems.collision.shapes.routines import (
    MISS,
    Description,
    ShapeKind,
    ShapeQuery,
    measure_convex,
    ray_hit,
    sweep_convex,
)
from serried.systems.collision.tables import column
from serried.systems.transform.components import Transform

_CORNERS = 8  # Of the polygon that stands for a cap in a contact.


@component(requires=(Transform,))
class Cylinder:
    """Along y, with flat ends. The larger of the scales in x and z applies to `radius`."""

    radius: f32 = field(0.5, min=0, max=MAX_SIZE)
    half_height: f32 = field(0.5, min=0, max=MAX_SIZE)
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)


@inline
def _outward(direction: Vec3, least: float) -> Vec3:
    """From the axis towards a direction. If that leans by less than `least`, along x."""
    lean = sqrt(direction.x * direction.x + direction.z * direction.z)
    return select(
        lean > least * abs(direction.y), Vec3(direction.x, 0.0, direction.z) / lean, Vec3(1.0, 0.0, 0.0)
    )


@kernel
def _support(convex: Convex, asked: Polygon, begin: int, end: int) -> None:
    """A point of a rim."""
    height = select(asked.normal.y < 0.0, -convex.half.y, convex.half.y)
    asked.corners[0] = _outward(asked.normal, 1e-12) * convex.half.x + Vec3(0.0, height, 0.0)


@kernel
def _face(convex: Convex, asked: Polygon, begin: int, end: int) -> None:
    """A cap, with a corner where it reaches farthest; or a line of the side, which has no normal."""
    spoke, up = (
        _outward(asked.normal, 1e-3) * convex.half.x,
        Vec3(0.0, select(asked.normal.y < 0.0, -1.0, 1.0), 0.0),
    )
    middle = up * convex.half.y
    if abs(asked.normal.y) < 0.7071:
        asked.normal, asked.count, asked.corners[0], asked.corners[1] = (
            ZERO,
            2,
            spoke - middle,
            spoke + middle,
        )
        return
    asked.normal, asked.count = up, _CORNERS
    for at in range(_CORNERS):
        asked.corners[at], spoke = middle + spoke, (spoke + cross(up, spoke)) * 0.70710678


@kernel
def _describe(shape: Description, column_table: int, row: int) -> int:
    """A curved core, with no rounding."""
    scale, shape.offset = abs(shape.detail.scale), column(Vec3, column_table, 2)[row]
    r, h = (
        column(f32, column_table, 0)[row] * max(scale.x, scale.z),
        column(f32, column_table, 1)[row] * scale.y,
    )
    shape.half, shape.radius, shape.thickness = Vec3(r, h, r), sqrt(r * r + h * h), min(r, h)
    shape.detail.support, shape.detail.face = link_to(_support), link_to(_face)
    shape.moments.volume = math.tau * f64(r) * r * h
    shape.moments.variances = Vec3(0.25 * r * r, h * h / 3.0, 0.25 * r * r)
    return r >= 0.0 and h >= 0.0


@kernel
def _ray_cast(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """The interval of the ray that is both between the caps and within the tube."""
    rotation, (radius, height, _) = shapes.boxes[index].rotation, shapes.boxes[index].half_extents
    start = turned(inverse(rotation), query.origin - shapes.records[index].centre)
    heading, level = turned(inverse(rotation), query.direction), Vec3(1.0, 0.0, 1.0)
    enter, leave, normal = 0.0, MISS, Vec3(0.0, select(heading.y > 0.0, -1.0, 1.0), 0.0)
    if heading.y != 0.0:
        enter, leave = (normal.y * height - start.y) / heading.y, (-normal.y * height - start.y) / heading.y
    elif abs(start.y) > height:
        return False
    speed, nearest, along = dot(heading * level, heading), start * level, 0.0
    if speed > 1e-24:
        along = -dot(nearest, heading) / speed
        nearest += heading * level * along
    inside = radius * radius - dot(nearest, nearest)
    if not inside >= 0.0:
        return False
    if speed > 1e-24:
        half = sqrt(inside / speed)
        leave = min(leave, along + half)
        if along - half > enter:
            enter, normal = along - half, normalize(nearest - heading * level * half)
            normal = select(radius > 0.0, normal, -heading)
    return max(enter, 0.0) <= leave and ray_hit(query, max(enter, 0.0), turned(rotation, normal))


KIND = ShapeKind(Cylinder, 8, CURVED, _describe, _ray_cast, sweep_convex, measure_convex, measure_convex)
