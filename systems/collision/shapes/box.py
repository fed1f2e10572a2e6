"""Boxes."""

from serried.ecs import component, field, vec3
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import inverse, length
from serried.kernels.primitives import select
from serried.kernels.scalars import f64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import BLOCK, largest, turned
from serried.systems.collision.geometry.speculative import BoxShape
from serried.systems.collision.proxies import ALIGNED, BOX, Shapes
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


@component(requires=(Transform,))
class Box:
    """A box at `offset` in the entity's frame, turned and scaled with it.

    One that is `aligned` keeps to the world's axes, and its body is not turned by contacts.
    """

    half_extents: vec3 = field((0.5, 0.5, 0.5), min=0, max=MAX_SIZE)
    offset: vec3 = field((0.0, 0.0, 0.0), min=-MAX_SIZE, max=MAX_SIZE)
    aligned: bool = False


@kernel
def _describe(shape: Description, column_table: int, row: int) -> int:
    """An aligned one is flagged, and is then never turned."""
    half = shape.half = column(Vec3, column_table, 0)[row] * abs(shape.detail.scale)
    shape.offset, shape.radius = column(Vec3, column_table, 1)[row], length(half)
    shape.thickness = -largest(-half)
    shape.flags = ALIGNED * (column(u8, column_table, 2)[row] != 0)
    shape.moments.volume, shape.moments.variances = 8.0 * f64(half.x) * half.y * half.z, half * half / 3.0
    return largest(-half) <= 0.0


@inline
def to_box(origin: Vec3, direction: Vec3, box: BoxShape) -> tuple[float, Vec3]:
    into_box = inverse(box.rotation)
    start, heading = turned(into_box, origin), turned(into_box, direction)
    enter, leave, face = 0.0, MISS, 0
    for axis in range(3):
        if heading[axis] == 0.0:
            leave = leave if abs(start[axis]) <= box.half_extents[axis] else -1.0
            continue
        half = select(heading[axis] > 0.0, box.half_extents[axis], -box.half_extents[axis])
        near = (-half - start[axis]) / heading[axis]
        enter, face = (near, axis) if near > enter else (enter, face)
        leave = min(leave, (half - start[axis]) / heading[axis])
    outward = Vec3(face == 0, face == 1, face == 2) * select(heading[face] > 0.0, -1.0, 1.0)
    return enter if enter <= leave else MISS, turned(box.rotation, outward)


@kernel
def ray_at_box(shapes: Shapes, query: ShapeQuery, index: int, end: int) -> int:
    """By slabs."""
    distance, normal = to_box(
        query.origin - shapes.records[index].centre, query.direction, shapes.boxes[index]
    )
    return ray_hit(query, distance, normal)


KIND = ShapeKind(Box, BOX, BLOCK, _describe, ray_at_box, sweep_convex, measure_convex, measure_convex)
