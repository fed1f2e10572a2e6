"""Every shape in the world's frame, as one array of records that later phases read in any order."""

from typing import Any

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum, select
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, i64, u8, u32
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.components import MAX_SIZE, MAX_SPEED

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
def _around_sweep(centre: Vec3, motion: Vec3, radius: float) -> Vec4:
    middle = centre + motion * 0.5
    reach = (radius + 0.5 * length(motion)) * (1.0 + _SIZE_ERROR) + largest(abs(middle)) * _PLACE_ERROR
    return Vec4(middle.x, middle.y, middle.z, reach)


@inline
def _box_reach(box: BoxShape, padding: float) -> Vec3:
    turn, half = box.rotation, box.half_extents
    across = abs(rotate(turn, Vec3(half.x, 0.0, 0.0))) + abs(rotate(turn, Vec3(0.0, half.y, 0.0)))
    return across + abs(rotate(turn, Vec3(0.0, 0.0, half.z))) + padding


@inline
def redirect(shapes: Shapes, index: int, motion: Vec3) -> None:
    """Give a shape another path over the step."""
    shape = shapes.records[index]
    shape.velocity = motion / shapes.dt
    shapes.bounds[index] = _around_sweep(shape.centre, motion, shape.radius + shape.margin)
    if index < shapes.box_count:
        box = shapes.boxes[index]
        box.reach = _box_reach(box, shapes.bounds[index].w - shape.radius)


@inline
def collect_row(source: Source, shapes: Shapes, row: int, radius: float, kind: int, offset: Vec3) -> bool:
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
    shapes.bounds[at] = _around_sweep(centre, motion, radius + margin)

    shape = shapes.records[at]
    shape.centre, shape.radius, shape.velocity, shape.margin = centre, radius, velocity, margin
    shape.entity, shape.part, shape.flags = (
        owner,
        (source.entity[row] & INDEX_MASK) << KIND_BITS | kind,
        flags,
    )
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
def tally(shapes: Shapes, at: int, is_usable: bool) -> int:
    """A collecting kernel returns the sum of these: unusable rows, and rigid shapes from bit 32."""
    return (not is_usable) + (i64(shapes.records[at].flags & RIGID != 0) << 32)


@inline
def set_box(shapes: Shapes, at: int, rotation: Quat, half: Vec3) -> None:
    box = shapes.boxes[at]
    box.rotation, box.half_extents = rotation, half
    box.reach = _box_reach(box, shapes.bounds[at].w - shapes.records[at].radius)


@kernel
def collect_spheres(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        scale = abs(each(source.scale, row))
        radius = source.radius[row] * largest(scale)
        usable = collect_row(source, shapes, row, radius, SPHERE, each(source.offset, row))
        total += tally(shapes, source.first + row, usable and is_finite(scale))
    return total


@kernel
def collect_boxes(source: Source, shapes: Shapes, begin: int, end: int) -> int:
    total = 0
    for row in range(begin, end):
        at, turn = source.first + row, normalize(source.rotation[row])
        half = source.half_extents[row] * abs(each(source.scale, row))
        usable = collect_row(source, shapes, row, length(half), BOX, each(source.offset, row))
        total += tally(shapes, at, usable and largest(-half) <= 0.0 and is_rotation(source.rotation[row]))
        if len(source.aligned) and each(source.aligned, row):
            turn = Quat(0.0, 0.0, 0.0, 1.0)
            shapes.records[at].flags |= ALIGNED
        set_box(shapes, at, turn, half)
    return total


@inline
def bounding_box(shapes: Shapes, index: int) -> tuple[Vec3, Vec3]:
    """The centre and half the size of an axis-aligned box around a shape's sweep."""
    x, y, z, radius = shapes.bounds[index]
    return Vec3(x, y, z), shapes.boxes[index].reach if index < shapes.box_count else Vec3(
        radius, radius, radius
    )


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
    return comes_within(other.centre - one.centre, (other.velocity - one.velocity) * shapes.dt, reach)
