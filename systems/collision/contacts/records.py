"""A step's contacts, and what of them the next step needs."""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import highest_bit, prefetch, reserve, scratch, sqrt
from serried.kernels.records import Record, Workspace, fixed, span
from serried.kernels.scalars import f32, i16, i32, i64, u8, u64
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.proxies import DYNAMIC, GROUPED, KINEMATIC, SENSOR, Shape, Shapes, thickness_of

NO_KEY = -1

# A contact's flags.
TOUCHING = 1
WAS_TOUCHING = 2
SENSED = 4  # One of the shapes is a sensor.
IN_GROUP = 8  # The two entities may have other contacts.
CARRIED = 16  # The shape that is not dynamic moves, and `Contacts.surface_velocities` says how.
INITIAL_OVERLAP = 32  # It began deep, as when bodies are spawned in each other, and still is.
CROSSING = 64  # A sensor and a dynamic body that will meet in the step, unless something stops the body.
WITH_MANIFOLDS = 128  # `Contacts.ranges` says which are its.
APART = 256  # It is no contact, and only keeps a normal that may part the two again.
SUNK = 512  # Two faces have sunk into each other far enough to make a stack sway.
CRUSHED = 1024  # Or far enough to show in a heap.
LEVEL_SHIFT = 11  # From here, how many times its island's substeps were doubled.
LEVELS = 5
LEVEL_BITS = 7 << LEVEL_SHIFT
UNEVEN = 1 << 14  # One of its bodies is far heavier than the other.

MOST_MANIFOLDS = 7  # For one contact.
FAR = 1e12  # The gap of a point that is not in use.
NEED_BITS = 15  # Enough to count blocks.
BOUNCES, OVERLAPS, CROSSINGS, STRAINS = range(4)  # What the solver may need a pass for.

# Colours that are not colours.
UNCOLORED, UNSOLVED = -1, -2
# An end of a `Link` that is not dynamic: one that may move, and one that is sure not to.
DRIVEN, FIXED = -1, -2

SUNK_STRAIN, CRUSHED_STRAIN = 0.003, 0.04

_GOLDEN = u64(0x9E3779B97F4A7C15)
_NEAR, _BLOCK_SIZE = 6, 256  # How many contacts `recall` looks ahead, and how many it takes at a time.


class Contact(Record):
    """Two shapes that touch or may. `a` is the lower id, so nothing depends on which was found first."""

    a: i64
    b: i64
    normal: Vec3  # From a to b.
    gap: f32  # At the start of the step; negative in overlap.
    point: Vec3
    friction: f32
    restitution: f32
    previous: i32  # The same contact in the last step, or -1.


class Load(Record):
    """The half of a contact that the solver writes and the next step reads."""

    generations: i64  # Of the two entities, which a key leaves out.
    normal_force: (
        f32  # The forces on b at the end of the step. Unlike impulses, they hold for any length of step.
    )
    friction_force: Vec3
    impulse: f32  # Along the normal, over the whole step.
    color: i16
    flags: i16


class Manifold(Record):
    """Up to four points with one normal. Its `a` and `b` may be the other way round from its contact's."""

    normal: Vec3
    count: i32
    points = fixed(Vec3, 4)  # From the centre of shape b.
    gaps: Vec4
    between: Vec3  # From the centre of shape a to that of b, when they meet.
    initial_overlap: f32
    normal_forces: Vec4  # As in a `Load`.
    friction_force: Vec3
    twist: f32
    roll: Vec3  # The torque that resists rolling.
    color: i32
    friction: f32
    restitution: f32
    shape_a: i32  # Or -1 if it is neither kinematic nor a part, so that the solver need not look at it.
    shape_b: i32
    pair: i32  # If a shape has a `Finish`, its row among the contacts; else -1.
    is_turning: i32  # Its normal is that of a face of a, which is kinematic and turns.
    # How things stood when it was made, for as long as it is reused. See `recycling`.
    first_gaps: Vec4
    offset: Vec3  # From the centre of shape a to that of b.
    middle: Vec3  # From the centre of shape b to the contact's point.
    rotation_a: Quat
    rotation_b: Quat
    digest: i64  # Of the two shapes. Zero if it cannot be reused.


class Link(Record):
    """A contact, a manifold or a joint as an edge between bodies: all that the serial passes read."""

    a: i32  # The entity's index, `DRIVEN` or `FIXED`. The solver puts its own slot here.
    b: i32
    color: i32
    place: (
        i32  # Its batch and lane, once it has them. Before that, whether it is to go with the heavier work.
    )


class Edges(Workspace):
    count: i64
    color_count: i64
    stops = span(i64)  # For each colour in use, the batch after its last.
    firsts = span(i64)  # For each level, the first of those colours; and one more.
    links = span(Link)
    levels = span(u8)  # By edge, in a step in which some island has extra substeps.
    is_uneven = span(u8)  # Likewise: whether its island is small, and has an `UNEVEN` contact.
    keys = span(i64)  # New ones are coloured in this order.
    by_place = span(i32)  # The edge in each lane, or -1. Single points have no need of it.


class Contacts(Workspace):
    """By pair of the broad phase. A pair that turned out to be no contact has `NO_KEY`, or is `APART`."""

    count: i64
    keys = span(i64)  # The two shapes' `key`.
    records = span(Contact)
    loads = span(Load)
    surface_velocities = span(Vec3)
    manifold_count: i64
    manifolds = span(Manifold)
    ranges = span(i64)  # Its first manifold, and then three bits for how many it has.
    # A chained hash table of the keys.
    indexed: i64  # How many it has, or -1.
    shift: i64
    heads = span(i32)
    chain = span(i32)


@inline
def manifolds_of(contacts: Contacts, index: int) -> tuple[int, int]:
    both = contacts.ranges[index] if contacts.loads[index].flags & WITH_MANIFOLDS else 0
    return both >> 3, (both >> 3) + (both & 7)


@inline
def generations_of(a: Any, b: Any) -> Any:
    return a ^ (b >> 32 | b << 32)


@inline
def blend(a: Shape, b: Shape) -> tuple[float, float]:
    """The friction and the restitution between two shapes."""
    friction = a.friction if a.friction == b.friction else sqrt(a.friction * b.friction)
    return friction, max(a.restitution, b.restitution)


@inline
def describe(contact: Contact, load: Load, a: Shape, b: Shape, flags: int) -> None:
    """All of a new contact that does not depend on where its shapes are."""
    either = a.flags | b.flags
    contact.a, contact.b = a.entity, b.entity
    contact.friction, contact.restitution = blend(a, b)
    load.generations = generations_of(a.entity, b.entity)
    load.flags = flags | (SENSED if either & SENSOR else 0) | (IN_GROUP if either & GROUPED else 0)
    load.normal_force, load.friction_force, load.impulse, load.color = (
        0.0,
        Vec3(0.0, 0.0, 0.0),
        0.0,
        UNSOLVED,
    )


@inline
def tallied(can_bounce: bool, flags: int) -> int:
    """Four counts, which add up over the blocks of a kernel."""
    return (
        can_bounce
        + (i64(flags & INITIAL_OVERLAP != 0) << OVERLAPS * NEED_BITS)
        + (i64(flags & CROSSING != 0) << CROSSINGS * NEED_BITS)
        + (i64(flags & (SUNK | CRUSHED | LEVEL_BITS) != 0) << STRAINS * NEED_BITS)
    )


@inline
def is_needed(needs: int, which: int) -> bool:
    return needs >> which * NEED_BITS & (1 << NEED_BITS) - 1 != 0


@inline
def thinner_of(shapes: Shapes, a: int, b: int, least: float = 4.0) -> float:
    """The thickness of the thinner body, or `least` slops. Against it, a depth counts as a strain."""
    one = thickness_of(shapes, a) if shapes.records[a].flags & DYNAMIC else 3e38
    other = thickness_of(shapes, b) if shapes.records[b].flags & DYNAMIC else 3e38
    return max(min(one, other), least * shapes.slop)


@inline
def bucket_of(contacts: Contacts, key: int) -> int:
    return i64(u64(key) * _GOLDEN >> u64(contacts.shift))


@inline
def _look_up(contacts: Contacts, key: int) -> int:
    index = contacts.heads[bucket_of(contacts, key)]
    while index >= 0 and contacts.keys[index] != key:
        index = contacts.chain[index]
    return index


@inline
def _look_near(contacts: Contacts, key: int, guess: int) -> int:
    for index in range(guess, min(guess + _NEAR, contacts.count)):
        if contacts.keys[index] == key:
            return index
    return -1


@inline
def recall(contacts: Contacts, previous: Contacts, begin: int, end: int) -> None:
    """Find each contact's `previous`. Pairs tend to keep their order, so most follow the one before.

    Strays are looked up together, where each loop asks for the memory that the next one needs.
    """
    strays, guess, misses = scratch(i32, _BLOCK_SIZE), begin, 0
    for start in range(begin, end, _BLOCK_SIZE):
        count = 0
        for index in range(start, min(start + _BLOCK_SIZE, end)):
            key, found = contacts.keys[index], -1
            if key != NO_KEY:
                found = _look_near(previous, key, guess)
                misses = misses + 1 if found < 0 else 0
                if misses & 7 == 2:  # One miss may be a new contact. After two, the trail is lost.
                    found = _look_up(previous, key)
                elif misses:
                    strays[count], count = index, count + 1
                    prefetch(previous.heads, bucket_of(previous, key))
            contacts.records[index].previous, guess = found, found + 1 if found >= 0 else guess
            prefetch(previous.loads, found)
        for at in range(count):
            head = previous.heads[bucket_of(previous, contacts.keys[strays[at]])]
            prefetch(previous.keys, head)
            prefetch(previous.chain, head)
        for at in range(count):
            found = contacts.records[strays[at]].previous = _look_up(previous, contacts.keys[strays[at]])
            prefetch(previous.loads, found)


@kernel
def _chain_keys(contacts: Contacts, begin: int, end: int) -> None:
    """Fill the hash table."""
    for bucket in range(1 << 64 - contacts.shift):
        contacts.heads[bucket] = -1
    for index in range(begin, end):
        prefetch(contacts.heads, bucket_of(contacts, contacts.keys[min(index + 16, end - 1)]))
        if contacts.keys[index] != NO_KEY:
            bucket = bucket_of(contacts, contacts.keys[index])
            contacts.chain[index], contacts.heads[bucket] = contacts.heads[bucket], index


@driver
def index_keys(contacts: Contacts, begin: int, end: int) -> None:
    """Before `recall` looks among them.

    It has nothing to do unless some have been added since the last time.
    """
    if contacts.indexed != contacts.count or not contacts.shift:
        bits = max(highest_bit(contacts.count) + 1, 4)
        contacts.shift, contacts.indexed = 64 - bits, -1
        reserve(contacts, 1 << bits, "heads")
        reserve(contacts, contacts.count, "chain")
        _chain_keys(contacts, end=contacts.count)
        contacts.indexed = contacts.count


@inline
def end_of(shape: Shape) -> int:
    """For a `Link`."""
    return (
        shape.entity & INDEX_MASK if shape.flags & DYNAMIC else DRIVEN if shape.flags & KINEMATIC else FIXED
    )
