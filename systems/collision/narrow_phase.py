"""From pairs of shapes to contacts, each matched with the same contact of the last step."""

from __future__ import annotations

from typing import NamedTuple

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, length
from serried.kernels.primitives import prefetch, sqrt
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision import contacts as kinds
from serried.systems.collision.contacts import NO_KEY, UNCOLOURED, UNSOLVED, Contacts
from serried.systems.collision.geometry import (
    SLOP,
    box_meets_sphere,
    boxes_meet,
    point_between_boxes,
    spheres_meet,
)
from serried.systems.collision.pair_buffer import Pair, PairBuffer
from serried.systems.collision.shapes import DYNAMIC, FAST, GROUPED, KINEMATIC, SENSOR, Shapes, may_touch

_AHEAD = 16
_NEED_BITS = 20  # Enough to count blocks.


class Needs(NamedTuple):
    """The solver's optional passes that some contact calls for."""

    bounce: bool
    untangle: bool
    guard: bool


class Link(Record):
    """A contact as an edge between bodies: all that the solver's serial passes read."""

    a: i32  # The entity's index, or -1 if it is not dynamic. The solver puts its own slot here.
    b: i32
    colour: i32
    place: i32  # Its batch and lane, once it has them.


class Candidates(Bundle):
    up: Vec3  # Against gravity, or zero.
    pairs = span(Pair)
    links = span(Link)


@inline
def meet(shapes: Shapes, a: int, b: int, key: int, motion: Vec3, up: Vec3) -> tuple[Vec3, float, float, Vec3]:
    """The normal, the gap along it, a gap that is positive only if they are apart, and the point."""
    first, second = shapes.records[a], shapes.records[b]
    offset = second.centre - first.centre
    if a < shapes.box_count and b < shapes.box_count:
        normal, gap, widest = boxes_meet(shapes.boxes[a], shapes.boxes[b], offset, motion, up)
        closing = -dot(normal, motion)
        time = gap / closing if 0.0 < gap < closing else 0.0
        point = point_between_boxes(shapes.boxes[a], shapes.boxes[b], offset + motion * time)
        return normal, gap, widest, first.centre + first.velocity * (time * shapes.dt) + point
    # The point is found from a sphere, which is b where it can be.
    side, ball = (1.0, second) if b >= shapes.box_count else (-1.0, first)
    if a >= shapes.box_count and b >= shapes.box_count:
        normal, gap, time = spheres_meet(offset, first.radius + second.radius, motion, key)
    else:
        box = shapes.boxes[min(a, b)]
        normal, gap, time = box_meets_sphere(box, offset * side, ball.radius, motion * side, up)
    to_surface = ball.radius + 0.5 * (gap + dot(normal, motion) * side * time)
    point = ball.centre + ball.velocity * (time * shapes.dt) - normal * to_surface
    return normal * side, gap, gap, point


@inline
def _measure(shapes: Shapes, candidates: Candidates, contacts: Contacts, index: int) -> None:
    pair, link, contact = candidates.pairs[index], candidates.links[index], contacts.records[index]
    # With no branch, since either order is as likely.
    swap = (pair.a ^ pair.b) * (shapes.records[pair.a].entity > shapes.records[pair.b].entity)
    first, second = pair.a ^ swap, pair.b ^ swap
    pair.a, pair.b = first, second
    a, b = shapes.records[first], shapes.records[second]
    either, key = a.flags | b.flags, i64(a.part) << 32 | b.part
    motion = (b.velocity - a.velocity) * shapes.dt
    if either & SENSOR and either & DYNAMIC:
        motion *= 0.0  # A wall may stop the body short of the sensor, so its path proves nothing.
    normal, gap, true_gap, point = meet(shapes, first, second, key, motion, candidates.up)

    nearest = gap + min(dot(normal, motion), 0.0)
    is_solved = either & (DYNAMIC | SENSOR) == DYNAMIC
    is_guard = either & FAST != 0 and not a.flags & b.flags & DYNAMIC
    if not is_solved:
        is_contact = true_gap <= 0.0 or (gap > 0.0 >= nearest)
    elif is_guard:
        is_contact = gap < a.margin + b.margin + length(motion)
    else:
        is_contact = nearest < a.margin + b.margin
    if is_contact and gap >= 0.99 * (a.margin + b.margin):
        is_contact = may_touch(shapes, first, shapes, second)  # The grid may have left this test out.
    contacts.keys[index] = key if is_contact else NO_KEY
    link.colour = UNCOLOURED if is_contact & is_solved else UNSOLVED
    link.a = a.entity & INDEX_MASK if a.flags & DYNAMIC else -1
    link.b = b.entity & INDEX_MASK if b.flags & DYNAMIC else -1

    flags = kinds.TOUCHING * (is_contact & ((true_gap <= 0.0) | (not is_solved)))
    flags |= (kinds.SENSED if either & SENSOR else 0) | (kinds.OF_GROUP if either & GROUPED else 0)
    flags |= kinds.GUARD * (is_contact & is_solved & is_guard)
    if is_solved and either & KINEMATIC:
        carrier = first if a.flags & KINEMATIC else second
        swing = cross(shapes.spins[carrier], point - shapes.records[carrier].centre)
        contacts.surface_velocities[index] = shapes.records[carrier].velocity + swing
        flags |= kinds.CARRIED
    contact.a, contact.b = a.entity, b.entity
    contact.normal, contact.gap, contact.point = normal, gap, point
    contact.friction = a.friction if a.friction == b.friction else sqrt(a.friction * b.friction)
    contact.restitution = max(a.restitution, b.restitution)
    load = contacts.loads[index]
    load.generations, load.flags = a.entity ^ (b.entity >> 32 | b.entity << 32), flags
    load.push, load.drag, load.impulse, load.colour = 0.0, 0.0, 0.0, UNSOLVED


@inline
def _carry_over(link: Link, contacts: Contacts, previous: Contacts, index: int) -> None:
    contact, load, flags_before = contacts.records[index], contacts.loads[index], 0
    if contact.previous >= 0 and previous.loads[contact.previous].generations == load.generations:
        before = previous.loads[contact.previous]
        flags_before = i64(before.flags)
        if link.colour == UNCOLOURED and before.colour >= 0:
            load.push, load.drag, link.colour = before.push, before.drag, before.colour
    load.flags |= kinds.WAS_TOUCHING * (flags_before & kinds.TOUCHING)
    is_deep = contact.gap < -2.0 * SLOP and link.colour != UNSOLVED
    if is_deep and flags_before & (kinds.TOUCHING | kinds.TANGLED) != kinds.TOUCHING:
        load.flags |= kinds.TANGLED


@kernel
def _find(
    shapes: Shapes, candidates: Candidates, contacts: Contacts, previous: Contacts, begin: int, end: int
) -> int:
    """Each loop asks for the memory that the next one needs. Returns the block's `Needs`, packed."""
    for index in range(begin, end):
        ahead = candidates.pairs[min(index + _AHEAD, end - 1)]
        prefetch(shapes.records, ahead.a)
        prefetch(shapes.records, ahead.b)
        _measure(shapes, candidates, contacts, index)
        prefetch(previous.heads, kinds.bucket_of(previous, contacts.keys[index]))
    for index in range(begin, end):
        found = contacts.records[index].previous = kinds.recall(previous, contacts.keys[index])
        prefetch(previous.loads, found)
    can_bounce, flags = False, 0
    for index in range(begin, end):
        link = candidates.links[index]
        _carry_over(link, contacts, previous, index)
        can_bounce |= (link.colour != UNSOLVED) & (contacts.records[index].restitution > 0.0)
        flags |= contacts.loads[index].flags
    return (
        can_bounce
        + (i64(flags & kinds.TANGLED != 0) << _NEED_BITS)
        + (i64(flags & kinds.GUARD != 0) << 2 * _NEED_BITS)
    )


def find_contacts(
    shapes: Shapes,
    found: PairBuffer,
    candidates: Candidates,
    contacts: Contacts,
    previous: Contacts,
    team: Team,
) -> Needs:
    """Fill in `contacts` and the candidates' links, and put each pair in the order of its contact."""
    contacts.count, candidates.pairs = found.count, found.pairs
    contacts.reserve(found.count, "keys", "records", "loads", "surface_velocities")
    candidates.reserve(found.count, "links")
    if found.count:
        kinds.index_keys(previous)
    tally = team.run(_find, shapes, candidates, contacts, previous, end=found.count, grain=512)
    return Needs(*(tally >> at * _NEED_BITS & ((1 << _NEED_BITS) - 1) != 0 for at in range(3)))
