"""Every shape in the world's frame, as one array of records that later phases read in any order."""

from typing import Any

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline
from serried.kernels.maths import dot, length
from serried.kernels.primitives import maximum, minimum, select
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, i64, u8, u32
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.components import MAX_SPEED
from serried.systems.collision.convex import box_reach

# Kinds of shape. Spheres come last among the records, and all the others have a box around them.
SPHERE, BOX, CAPSULE, HULL, PLANE, MESH, HEIGHTS, VOXELS = range(8)
KIND_BITS = 3

# A shape's flags.
KIND_MASK = (1 << KIND_BITS) - 1
DYNAMIC = 8
KINEMATIC = 16
SENSOR = 32
SEEKING = 64  # Two shapes pair up only if one of them has this. In a step, static solids do not.
GROUPED = 128  # Its entity has other shapes too.
RIGID = 512  # Dynamic, and more than a lone, centred sphere that only gravity pulls.
ASLEEP = 1024  # Of a sleeping body, which a step otherwise takes for static.
ALIGNED = 2048
STIRRED = 4096  # Not dynamic, and changed since the last step, so that it wakes the sleepers it comes near.

# A shape's pickiness, which spares a search the trip to its record. Two with none make a pair whenever their
# bounds meet, and two passive ones, which are not `SEEKING`, never do.
PICKY, PASSIVE = 1, 2

# The bounds' allowance for rounding, relative to a shape's size and to its distance from the origin.
_SIZE_ERROR, _PLACE_ERROR = 1e-5, 2.4e-7


class Shape(Record):
    """One cache line, since a pair's shapes are far apart in the array. Lanes gather it by quarters."""

    centre: Vec3
    radius: f32  # Of a sphere, or of the sphere around any other kind.
    velocity: Vec3
    margin: f32  # Its share of the gap within which a contact is kept in case it closes.
    entity: i64  # The owner, which for a part is an ancestor.
    part: u32  # The index of the entity that has the shape's component, then `KIND_BITS` of kind.
    flags: u32
    friction: f32
    restitution: f32
    member: u32
    mask: u32


class BoxShape(Record):
    rotation: Quat
    half_extents: Vec3
    reach: Vec3  # Half the size of an axis-aligned box around its sweep, about the centre of its bounds.


class Detail(Record):
    """What the kinds past `BOX` have besides their boxes."""

    address: i64  # Of a hull's `HullView`, or of what `facets` walks.
    scale: Vec3  # Signed.
    rounding: f32  # A capsule's radius.
    origin: Vec3  # Of the entity's frame.
    normal: Vec3  # A plane's.


class Shapes(Bundle):
    count: i64
    box_count: i64  # Of all but spheres.
    present: i64  # A bit for each kind that is present.
    rigid_count: i64
    has_sleepers: i64
    # The directory's `Partition`.
    first_in_worlds: i64
    world_size: i64
    worlds: i64
    dt: f32  # Zero for a query.
    margin: f32
    slop: f32  # An overlap this shallow counts as grazing. A resting body sinks in by less.
    records = span(Shape)
    bounds = span(Vec4)  # The centre and radius of a sphere around each shape's sweep over the step.
    pickiness = span(u8)
    boxes = span(BoxShape)
    details = span(Detail)
    spins = span(Vec3)  # Written for kinematic and rigid shapes only.
    arms = span(f32)  # By entity index, in a step: the radius of a body that contacts can spin, else 0.


@inline
def each(column: Array, row: int) -> Array:
    return column[min(row, len(column) - 1)]


@inline
def group_of(index: Any, entity: int) -> int:
    """One more than the index of an entity's world, or 0 if it is in none and so meets them all.

    `index` is a `Shapes`, or another bundle with the fields of the `Partition`.
    """
    place = (entity & INDEX_MASK) - index.first_in_worlds
    return place // index.world_size + 1 if 0 <= place < index.world_size * index.worlds else 0


@inline
def largest(vector: Vec3) -> float:
    return max(vector.x, vector.y, vector.z)


@inline
def is_finite(vector: Vec3) -> bool:
    return dot(vector * 0.0, vector) == 0.0


@inline
def is_rotation(rotation: Quat) -> bool:
    return 1e-12 < dot(rotation, rotation) < 1e12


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
    if index < shapes.box_count:
        set_box(shapes, index, shapes.boxes[index].rotation, shapes.boxes[index].half_extents)


@inline
def bounding_box(shapes: Shapes, index: int) -> tuple[Vec3, Vec3]:
    """The centre and half the size of an axis-aligned box around a shape's sweep."""
    x, y, z, radius = shapes.bounds[index]
    reach = shapes.boxes[index].reach if index < shapes.box_count else Vec3(radius, radius, radius)
    return Vec3(x, y, z), reach


@inline
def _boxed_bounds_meet(shapes: Shapes, a: int, b: int) -> bool:
    (centre_a, reach_a), (centre_b, reach_b) = bounding_box(shapes, a), bounding_box(shapes, b)
    apart, radius_a, radius_b = abs(centre_b - centre_a), shapes.bounds[a].w, shapes.bounds[b].w
    from_a, from_b = maximum(apart - reach_a, 0.0), maximum(apart - reach_b, 0.0)
    spheres_meet_boxes = (
        dot(from_a, from_a) <= radius_b * radius_b and dot(from_b, from_b) <= radius_a * radius_a
    )
    return spheres_meet_boxes and largest(apart - (reach_a + reach_b)) <= 0.0


@inline
def _is_above(shapes: Shapes, a: int, b: int) -> bool:
    """Whether A is a plane that B stays clear of."""
    plane = shapes.records[a]
    if plane.flags & KIND_MASK != PLANE:
        return False
    x, y, z, radius = shapes.bounds[b]
    normal = shapes.details[a].normal
    rise = abs(dot(normal, plane.velocity)) * shapes.dt + plane.margin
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
    if one.entity == other.entity or not (
        either & SEEKING and one.mask & other.member and other.mask & one.member
    ):
        return False
    if either & KIND_MASK and not _boxed_bounds_meet(shapes, a, b):
        return False
    if either & PLANE and (_is_above(shapes, a, b) or _is_above(shapes, b, a)):
        return False
    reach = (one.radius + one.margin) + (other.radius + other.margin)
    offset, motion = other.centre - one.centre, (other.velocity - one.velocity) * shapes.dt
    return dot(offset, offset) <= reach * reach or comes_within(offset, motion, reach)
