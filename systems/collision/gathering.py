"""The kernels that turn rows of a table into `Shapes`, one for each kind, and check their values."""

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum
from serried.kernels.records import Bundle, span
from serried.kernels.scalars import f32, i64, u8, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.shapes import (
    ALIGNED,
    BOX,
    CAPSULE,
    DYNAMIC,
    GROUPED,
    KIND_BITS,
    KIND_MASK,
    KINEMATIC,
    PASSIVE,
    PICKY,
    PLANE,
    RIGID,
    SEEKING,
    SPHERE,
    Shapes,
    around_sweep,
    each,
    is_finite,
    is_rotation,
    is_sane_speed,
    largest,
    set_box,
)

_PLANE_REACH = 1e7


class Source(Bundle):
    """Rows to collect. An array of length one stands for every row."""

    first: i64  # Where the first row's record goes.
    entity = span(i64)
    owner = span(i64)
    flags = span(u32)
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    offset = span(Vec3)
    radius = span(f32)
    half_extents = span(Vec3)
    aligned = span(u8)
    half_height = span(f32)
    normal = span(Vec3)
    asset = span(i64)  # Its address.
    linear = span(Vec3)  # At `position`.
    angular = span(Vec3)
    friction = span(f32)
    restitution = span(f32)
    member = span(u32)
    mask = span(u32)
    has_parts = span(u8)  # By entity index; empty if no entity has.


@inline
def _collect_row(source: Source, shapes: Shapes, row: int, radius: float, kind: int, offset: Vec3) -> bool:
    """All that the kinds of shape have in common. False if the row holds something unusable."""
    at, flags, owner = source.first + row, each(source.flags, row) | kind, source.owner[row]
    centre, velocity = source.position[row], each(source.linear, row)
    usable, index, margin = True, owner & INDEX_MASK, shapes.margin
    is_centred = dot(offset, offset) == 0.0
    if not is_centred:
        usable = is_rotation(source.rotation[row])
        offset = rotate(normalize(source.rotation[row]), offset * each(source.scale, row))
        centre += offset
    if index < len(source.has_parts) and source.has_parts[index]:
        flags |= GROUPED
    if flags & KINEMATIC:
        spin = shapes.spins[at] = each(source.angular, row)
        usable &= is_sane_speed(spin)
        velocity += cross(spin, offset)
        if kind != SPHERE:
            margin += radius * min(length(spin) * shapes.dt, 1.0)
    elif flags & DYNAMIC:
        is_plain = kind == SPHERE and is_centred and not flags & (GROUPED | RIGID)
        shapes.arms[index] = radius if is_plain else 0.0
        if not is_plain:
            spin = shapes.spins[at] = each(source.angular, row)
            flags, usable = flags | RIGID, usable and is_sane_speed(spin)

    motion = velocity * shapes.dt
    shapes.bounds[at] = around_sweep(centre, motion, radius + margin)

    shape = shapes.records[at]
    shape.centre, shape.radius, shape.velocity, shape.margin = centre, radius, velocity, margin
    shape.entity, shape.flags = owner, flags
    shape.part = (source.entity[row] & INDEX_MASK) << KIND_BITS | kind
    shape.friction, shape.restitution = each(source.friction, row), each(source.restitution, row)
    shape.member, shape.mask = each(source.member, row), each(source.mask, row)
    takes_all = (
        shape.member & 1 != 0 and shape.mask & 1 != 0 and flags & (SEEKING | GROUPED | RIGID) == SEEKING
    )
    is_easy = takes_all and kind == SPHERE and dot(motion, motion) <= 0.25 * radius * radius
    shapes.pickiness[at] = 0 if is_easy else PICKY if flags & SEEKING else PASSIVE
    usable &= is_finite(centre) and is_sane_speed(velocity) and 0.0 <= radius <= 2.0 * MAX_SIZE
    return usable and 0.0 <= shape.friction <= 1e6 and 0.0 <= shape.restitution <= 1.0


@inline
def _tally(shapes: Shapes, at: int, is_usable: bool) -> int:
    """A collecting kernel returns the sum of these: unusable rows, and rigid shapes from bit 32."""
    return (not is_usable) + (i64(shapes.records[at].flags & RIGID != 0) << 32)


@kernel
def collect_spheres(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        scale = abs(each(source.scale, row))
        radius = source.radius[row] * largest(scale)
        usable = _collect_row(source, shapes, row, radius, SPHERE, each(source.offset, row))
        total += _tally(shapes, source.first + row, usable and is_finite(scale))
    return total


@kernel
def collect_boxes(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        at, turn = source.first + row, normalize(source.rotation[row])
        half = source.half_extents[row] * abs(each(source.scale, row))
        usable = _collect_row(source, shapes, row, length(half), BOX, each(source.offset, row))
        total += _tally(shapes, at, usable and largest(-half) <= 0.0 and is_rotation(source.rotation[row]))
        if len(source.aligned) and each(source.aligned, row):
            turn = Quat(0.0, 0.0, 0.0, 1.0)
            shapes.records[at].flags |= ALIGNED
        set_box(shapes, at, turn, half)
    return total


@inline
def _collect_detailed(source: Source, shapes: Shapes, row: int, kind: int, half: Vec3, radius: float) -> bool:
    at, scale = source.first + row, each(source.scale, row)
    usable = _collect_row(source, shapes, row, radius, kind, each(source.offset, row))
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
        usable = _collect_detailed(source, shapes, row, CAPSULE, Vec3(radius, reach, radius), reach)
        shapes.details[source.first + row].rounding = radius
        total += _tally(shapes, source.first + row, usable and radius >= 0.0 and half_height >= 0.0)
    return total


@kernel
def collect_planes(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        at, scale, half = source.first + row, each(source.scale, row), Vec3(1.0, 1.0, 1.0) * _PLANE_REACH
        usable = _collect_detailed(source, shapes, row, PLANE, half, length(half))
        slope = source.normal[row] * scale / maximum(scale * scale, 1e-30)
        normal = rotate(shapes.boxes[at].rotation, normalize(slope / largest(abs(slope))))
        shapes.details[at].normal = normal
        set_box(shapes, at, Quat(0.0, 0.0, 0.0, 1.0), half)
        total += _tally(shapes, at, usable and dot(normal, normal) > 0.5)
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
        total += _tally(shapes, at, _collect_detailed(source, shapes, row, kind, half, radius))
        shapes.details[at].address = source.asset[row]
        if not source.asset[row]:
            shapes.records[at].member = shapes.records[at].mask = 0
    return total
