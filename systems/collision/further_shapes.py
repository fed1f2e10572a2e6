"""The collecting kernels of the kinds past spheres and boxes."""

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.shapes import (
    CAPSULE,
    KIND_MASK,
    PLANE,
    Shapes,
    Source,
    collect_row,
    each,
    is_finite,
    is_rotation,
    largest,
    set_box,
    tally,
)

PLANE_REACH = 1e7


@inline
def _collect(source: Source, shapes: Shapes, row: int, kind: int, half: Vec3, radius: float) -> bool:
    at, scale = source.first + row, each(source.scale, row)
    usable = collect_row(source, shapes, row, radius, kind, each(source.offset, row))
    set_box(shapes, at, normalize(source.rotation[row]), half)
    detail = shapes.details[at]
    detail.scale, detail.origin = scale, source.position[row]
    detail.address, detail.rounding, detail.normal = 0, 0.0, 0.0
    return usable and is_rotation(source.rotation[row]) and is_finite(scale)


@kernel
def collect_capsules(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        scale = abs(each(source.scale, row))
        radius, half_height = source.radius[row] * max(scale.x, scale.z), source.half_height[row] * scale.y
        reach = half_height + radius
        usable = _collect(source, shapes, row, CAPSULE, Vec3(radius, reach, radius), reach)
        shapes.details[source.first + row].rounding = radius
        total += tally(shapes, source.first + row, usable and radius >= 0.0 and half_height >= 0.0)
    return total


@kernel
def collect_planes(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        at, scale, half = source.first + row, each(source.scale, row), Vec3(1.0, 1.0, 1.0) * PLANE_REACH
        usable = _collect(source, shapes, row, PLANE, half, length(half))
        slope = source.normal[row] * scale / maximum(scale * scale, 1e-30)
        normal = rotate(shapes.boxes[at].rotation, normalize(slope / largest(abs(slope))))
        shapes.details[at].normal = normal
        set_box(shapes, at, Quat(0.0, 0.0, 0.0, 1.0), half)
        total += tally(shapes, at, usable and dot(normal, normal) > 0.5)
    return total


@kernel
def collect_assets(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    """Hulls and surfaces. Their kind comes in their flags, and their box as if they were one."""
    total = 0
    for row in range(begin, end):
        at, kind = source.first + row, each(source.flags, row) & KIND_MASK
        scale = abs(each(source.scale, row))
        half = source.half_extents[row] * scale
        radius = minimum(source.radius[row] * largest(scale), length(half))
        total += tally(shapes, at, _collect(source, shapes, row, kind, half, radius))
        shapes.details[at].address = source.asset[row]
        if not source.asset[row]:
            shapes.records[at].member = shapes.records[at].mask = 0
    return total
