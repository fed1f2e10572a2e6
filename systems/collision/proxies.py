"""A proxy for each shape: where it is in the world's frame, and all else that collision reads of it.

A proxy keeps its number while its shape lasts. The numbers depend on history, so no result may show them.
"""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, cross, dot, length
from serried.kernels.primitives import address_of_record, maximum, minimum, record_at, select, span_at
from serried.kernels.records import Record, Workspace, pointer, span
from serried.kernels.scalars import f32, f64, i32, i64, u8, u32
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.components import MAX_SPEED
from serried.systems.collision.geometry.convex import (
    CLOUD,
    HALF_SPACE,
    POINT,
    SEGMENT,
    ZERO,
    Convex,
    HullView,
    box_reach,
    largest,
    set_block,
    set_cloud,
)
from serried.systems.collision.geometry.speculative import BoxShape
from serried.systems.collision.lists import Lists

# A proxy's flags start with its kind's code, and then the form of its core. These two kinds have special
# paths.
SPHERE, BOX = 0, 1
KIND_BITS = 4
KIND_MASK = (1 << KIND_BITS) - 1
# What its kind and its component say.
SOLID_BEHIND = 1 << 7  # A surface that has a front and a back.
ALIGNED = 1 << 8
OFF_CENTRE = 1 << 9
FINISHED = 1 << 21  # It has a `SurfaceExtras`.
DIRECTED = 1 << 22  # And that has a direction.
SHAPE_FLAGS = (1 << 10) - 1 | FINISHED | DIRECTED
# What its entity and its owner say.
DYNAMIC = 1 << 10
KINEMATIC = 1 << 11
SENSOR = 1 << 12
ASLEEP = 1 << 13  # Of a sleeping body, which a step otherwise takes for static.
HAS_BODY = 1 << 14  # Asleep or not.
STEERED = 1 << 15  # By a force, locks or a gravity of its own.
CHILD = 1 << 16
WEIGHED = 1 << 19  # Its owner has a `Velocity`, and so may be asked for its mass.
# What follows from those.
GROUPED = 1 << 17  # Its owner has other shapes too, or is another entity.
RIGID = 1 << 18  # Dynamic, and more than a lone, centred sphere that only gravity pulls.
TURNING = 1 << 20  # Kinematic, with a surface that a spin moves in this step.
MOVING = DYNAMIC | KINEMATIC | SENSOR  # A step places these, and finds their pairs. The others are still.

# A proxy's traits, which spare a search the trip to its record.
PICKY = 1  # Two without it make a pair whenever their bounds meet.
STILL = 2
BOXED = 4  # It is no sphere.
ELABORATE = 8  # Its contacts may need more than a single point.
UNMOVED = 32  # It is not dynamic.
FREE = 16  # No shape has this number now.

_LEAST_FACING = 0.5  # A one-way shape is solid within 60 degrees of its direction.
NOT_ROUND, SHAPELESS = -1.0, -2.0

# The bounds' allowance for rounding, relative to a shape's size and to its distance from the origin.
_SIZE_ERROR, _PLACE_ERROR = 1e-5, 2.4e-7


class Shape(Record):
    """One cache line, since a pair's shapes are far apart in the array. Lanes gather it by quarters."""

    centre: Vec3
    radius: f32  # Of a sphere, or of the sphere around any other kind.
    velocity: Vec3
    margin: f32  # Its share of the gap within which a contact is kept in case it closes. Zero at rest.
    entity: i64  # The owner, which for a part is an ancestor.
    key: u32  # The index of the entity that has the shape's component, then `KIND_BITS` of kind.
    flags: u32
    friction: f32
    restitution: f32
    member: u32
    mask: u32


class Detail(Record):
    """What the kinds past spheres and boxes have besides their boxes."""

    address: i64  # Of a `HullView` or a `TriangleSource`.
    support: i64  # As in a `Convex`.
    face: i64
    scale: Vec3  # Signed.
    origin: Vec3  # Of the entity's frame.
    axis: Vec3  # A plane's normal, in the entity's frame.
    normal: Vec3  # And in the world's.


class SurfaceExtras(Record):
    """What few surfaces have besides friction and restitution.

    The vectors are zero where they do not apply.
    """

    rolling: f32
    conveying: Vec3  # Along the world's axes.
    solid_side: Vec3
    own_conveying: Vec3  # The same, along its entity's.
    own_solid_side: Vec3


class MassMoments(Record):
    """Of a shape's solid, about its centre and along its own axes."""

    volume: f64
    variances: Vec3
    covariances: Vec3  # yz, xz and xy.


class Shapes(Workspace):
    """Arrays by proxy. Those that a kind has no use for are never touched, and so take no memory."""

    count: i64  # Above every number in use.
    # The directory's `Partition`.
    first_in_worlds: i64
    world_size: i64
    worlds: i64
    # Of the last step.
    dt: f32
    margin: f32  # The least share of any shape.
    slop: f32  # An overlap this shallow counts as grazing. A resting body sinks in by less.
    up: Vec3  # Against gravity, or zero.
    records = span(Shape)
    bounds = span(Vec4)  # The centre and radius of a sphere around each shape's sweep over the step.
    traits = span(u8)
    holders = span(i64)  # The entity that has the component.
    siblings = span(i32)  # The next proxy of that entity, or the next that is free; else -1.
    offsets = span(Vec3)  # From the holder's origin to the centre, scaled and not turned.
    signatures = span(i64)  # Of all that could disturb a sleeper. Zero for a dynamic one.
    leaves = span(i32)  # Its node and lane in a kept tree, or -1.
    boxes = span(BoxShape)
    details = span(Detail)
    finishes = span(SurfaceExtras)
    moments = span(MassMoments)  # If its owner has a `Velocity`.
    spins = span(Vec3)  # In a step, for kinematic and rigid shapes.
    pivots = span(Vec3)  # Likewise: from its centre to the point about which it turns.
    # By entity index.
    first = span(i32)  # The first proxy that it holds, or -1.
    arms = span(f32)  # The radius of a plain dynamic sphere; else `NOT_ROUND`, or `SHAPELESS`.
    owned = pointer(Lists)  # For an owner with a `Velocity`, they are in falling order of `key`.


@inline
def form_of(flags: int) -> int:
    return flags >> KIND_BITS & 7


@inline
def is_sphere(shapes: Shapes, index: int) -> bool:
    return shapes.traits[index] & BOXED == 0


@inline
def proxy_of(shapes: Shapes, holder: int, kind: int) -> int:
    """By the index of an entity. It is -1 if that has no such shape."""
    proxy = i64(shapes.first[holder]) if 0 <= holder < len(shapes.first) else -1
    while proxy >= 0 and shapes.records[proxy].key & KIND_MASK != kind:
        proxy = i64(shapes.siblings[proxy])
    return proxy


@inline
def margin_between(shapes: Shapes, a: Shape, b: Shape) -> float:
    return max(a.margin, shapes.margin) + max(b.margin, shapes.margin)


@inline
def rolling_of(shapes: Shapes, index: int) -> float:
    return shapes.finishes[index].rolling if shapes.records[index].flags & FINISHED else 0.0


@inline
def conveying_of(shapes: Shapes, index: int) -> Vec3:
    return shapes.finishes[index].conveying if shapes.records[index].flags & DIRECTED else ZERO


@inline
def lets_through(shapes: Shapes, index: int, outward: Vec3, is_inside: bool) -> bool:
    """Whether a shape is one-way, and what it meets along a normal out of it is to pass."""
    if not shapes.records[index].flags & DIRECTED or shapes.finishes[index].solid_side == ZERO:
        return False
    return is_inside or dot(outward, shapes.finishes[index].solid_side) < _LEAST_FACING


@inline
def velocity_near(shapes: Shapes, index: int, point: Vec3) -> Vec3:
    """A kinematic shape that turns comes at a body with the velocity that it has there."""
    shape = shapes.records[index]
    if not shape.flags & TURNING:
        return shape.velocity
    return shape.velocity + cross(shapes.spins[index], clamp_length(point - shape.centre, shape.radius))


@inline
def motion_between(shapes: Shapes, a: int, b: int) -> Vec3:
    """B's move over the step, as A sees it."""
    near_a, near_b = shapes.records[a].centre, shapes.records[b].centre
    return (velocity_near(shapes, b, near_a) - velocity_near(shapes, a, near_b)) * shapes.dt


@inline
def thickness_of(shapes: Shapes, index: int) -> float:
    shape = shapes.records[index]
    return shapes.boxes[index].thickness if shape.flags & KIND_MASK else shape.radius


@inline
def digest_of_shape(shapes: Shapes, index: int) -> int:
    shape = shapes.records[index]
    return (
        shapes.boxes[index].digest
        if shape.flags & KIND_MASK
        else span_at(u32, address_of_record(shape), 4)[3] | 1 << 32
    )


@inline
def place_part(part: Convex, shapes: Shapes, index: int, centre: Vec3) -> None:
    """A shape that is no surface, with its centre here."""
    form, box = form_of(shapes.records[index].flags), shapes.boxes[index]
    if form == POINT:
        set_block(part, centre, Quat(0.0, 0.0, 0.0, 1.0), ZERO, shapes.records[index].radius)
    else:
        set_block(part, centre, box.rotation, box.half_extents, 0.0)
    part.form, detail = form, shapes.details[index]
    if form == SEGMENT:
        part.half, part.radius = Vec3(0.0, box.half_extents.y - box.rounding, 0.0), box.rounding
    elif form == CLOUD:
        set_cloud(part, centre, box.rotation, detail.scale, record_at(HullView, detail.address).corners)
        part.hull = detail.address
    elif form > CLOUD:
        part.support, part.face, part.normal = detail.support, detail.face, detail.normal


@inline
def set_part(part: Convex, shapes: Shapes, index: int, origin: Vec3) -> None:
    """The same, relative to `origin`."""
    place_part(part, shapes, index, shapes.records[index].centre - origin)


@inline
def group_of(index: Any, entity: int) -> int:
    """One more than the index of an entity's world, or 0 if it is in none and so meets them all.

    `index` is a `Shapes`, or another struct with the fields of the `Partition`.
    """
    place = (entity & INDEX_MASK) - index.first_in_worlds
    return place // index.world_size + 1 if 0 <= place < index.world_size * index.worlds else 0


@inline
def is_sane_speed(velocity: Vec3) -> bool:
    return dot(velocity, velocity) <= MAX_SPEED * MAX_SPEED


@inline
def around_sweep(centre: Vec3, motion: Vec3, radius: float) -> Vec4:
    middle = centre + motion * 0.5
    reach = (radius + 0.5 * length(motion)) * (1.0 + _SIZE_ERROR) + largest(abs(middle)) * _PLACE_ERROR
    return Vec4(middle.x, middle.y, middle.z, reach)


@inline
def set_box(shapes: Shapes, index: int, rotation: Quat, half: Vec3) -> None:
    """Once the shape has its record and its bounds."""
    box = shapes.boxes[index]
    box.rotation, box.half_extents = rotation, half
    box.reach = box_reach(rotation, half) + (shapes.bounds[index].w - shapes.records[index].radius)


@inline
def redirect(shapes: Shapes, index: int, motion: Vec3) -> None:
    """Give a shape another path over the step."""
    shape = shapes.records[index]
    shape.velocity = motion / shapes.dt
    shapes.bounds[index] = around_sweep(shape.centre, motion, shape.radius + shape.margin)
    if not is_sphere(shapes, index):
        set_box(shapes, index, shapes.boxes[index].rotation, shapes.boxes[index].half_extents)


@inline
def bounding_box(shapes: Shapes, index: int) -> tuple[Vec3, Vec3]:
    """The centre and half the size of an axis-aligned box around a shape's sweep."""
    x, y, z, radius = shapes.bounds[index]
    reach = Vec3(radius, radius, radius) if is_sphere(shapes, index) else shapes.boxes[index].reach
    return Vec3(x, y, z), reach


@inline
def _boxed_bounds_meet(shapes: Shapes, a: int, b: int, slack: float) -> bool:
    (centre_a, reach_a), (centre_b, reach_b) = bounding_box(shapes, a), bounding_box(shapes, b)
    apart, radius_a, radius_b = abs(centre_b - centre_a) - slack, shapes.bounds[a].w, shapes.bounds[b].w
    from_a, from_b = maximum(apart - reach_a, 0.0), maximum(apart - reach_b, 0.0)
    spheres_meet_boxes = (dot(from_a, from_a) <= radius_b * radius_b) & (
        dot(from_b, from_b) <= radius_a * radius_a
    )
    return spheres_meet_boxes & (largest(apart - (reach_a + reach_b)) <= 0.0)


@inline
def _is_above(shapes: Shapes, a: int, b: int) -> bool:
    """Whether A is a plane that B stays clear of."""
    plane = shapes.records[a]
    if form_of(plane.flags) != HALF_SPACE:
        return False
    x, y, z, radius = shapes.bounds[b]
    normal = shapes.details[a].normal
    rise = abs(dot(normal, plane.velocity)) * shapes.dt + max(plane.margin, shapes.margin)
    return dot(Vec3(x, y, z) - plane.centre, normal) > radius + rise


@inline
def comes_within(start: Vec3, motion: Vec3, reach: Any) -> Any:
    """Whether a moving point comes so near the origin. It serves lanes too."""
    closing = -dot(start, motion)
    nearest = start + motion * select(closing > 0.0, minimum(closing / dot(motion, motion), 1.0), 0.0)
    return dot(nearest, nearest) <= reach * reach * (1.0 + _SIZE_ERROR)


@inline
def may_touch(shapes: Shapes, a: int, b: int) -> bool:
    """Whether two shapes are to meet at all, and come close enough within the step.

    It is at least as strict as the test of any search, so the contacts do not depend on which one found them.
    """
    one, other = shapes.records[a], shapes.records[b]
    either = one.flags | other.flags
    if one.entity == other.entity or not (one.mask & other.member and other.mask & one.member):
        return False
    # The bounds of a still shape have no margin, so that they hold for steps of any length.
    slack = (0.0 if one.flags & MOVING else shapes.margin) + (0.0 if other.flags & MOVING else shapes.margin)
    if either & KIND_MASK and not _boxed_bounds_meet(shapes, a, b, slack):
        return False
    if form_of(either) >= HALF_SPACE and (_is_above(shapes, a, b) or _is_above(shapes, b, a)):
        return False
    reach = (one.radius + max(one.margin, shapes.margin)) + (other.radius + max(other.margin, shapes.margin))
    offset, motion = other.centre - one.centre, (other.velocity - one.velocity) * shapes.dt
    return dot(offset, offset) <= reach * reach or comes_within(offset, motion, reach)
