"""From pairs of shapes to contacts, each matched with the same contact of the last step."""

from __future__ import annotations

from typing import NamedTuple

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import prefetch, sqrt
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision.contacts import (
    CARRIED,
    CROSSING,
    NO_KEY,
    OF_GROUP,
    SENSED,
    TANGLED,
    TOUCHING,
    UNCOLOURED,
    UNSOLVED,
    WAS_TOUCHING,
    Contacts,
    bucket_of,
    index_keys,
    recall,
)
from serried.systems.collision.geometry import (
    box_meets_sphere,
    boxes_meet,
    point_between_boxes,
    spheres_meet,
)
from serried.systems.collision.pair_buffer import Pair, PairBuffer
from serried.systems.collision.seams import Seams, is_shielded, measure_rooms, motion_that_fits
from serried.systems.collision.shapes import DYNAMIC, GROUPED, KINEMATIC, SENSOR, Shapes, may_touch

_AHEAD = 16
_NEED_BITS = 20  # Enough to count blocks.


class Needs(NamedTuple):
    """The solver's optional passes that some contact calls for."""

    bounce: bool
    untangle: bool
    crossings: bool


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
def meet(
    shapes: Shapes, a: int, b: int, key: int, motion: Vec3, up: Vec3, slop: float
) -> tuple[Vec3, float, float, Vec3]:
    """The normal, the gap along it, a gap that is positive only if they are apart, and the point."""
    first, second = shapes.records[a], shapes.records[b]
    offset = second.centre - first.centre
    if a < shapes.box_count and b < shapes.box_count:
        normal, gap, widest = boxes_meet(shapes.boxes[a], shapes.boxes[b], offset, motion, up, slop)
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
        normal, gap, time = box_meets_sphere(box, offset * side, ball.radius, motion * side, up, slop)
    to_surface = ball.radius + 0.5 * (gap + dot(normal, motion) * side * time)
    point = ball.centre + ball.velocity * (time * shapes.dt) - normal * to_surface
    return normal * side, gap, gap, point


@inline
def _measure(shapes: Shapes, candidates: Candidates, seams: Seams, contacts: Contacts, index: int) -> None:
    pair, link, contact = candidates.pairs[index], candidates.links[index], contacts.records[index]
    # With no branch, since either order is as likely.
    swap = (pair.a ^ pair.b) * (shapes.records[pair.a].entity > shapes.records[pair.b].entity)
    first, second = pair.a ^ swap, pair.b ^ swap
    pair.a, pair.b = first, second
    a, b = shapes.records[first], shapes.records[second]
    either, key = a.flags | b.flags, i64(a.part) << 32 | b.part
    motion = (b.velocity - a.velocity) * shapes.dt
    is_solved = either & (DYNAMIC | SENSOR) == DYNAMIC
    fitting, slop = (
        motion_that_fits(shapes, seams, first, second, motion) if is_solved else (motion, shapes.slop)
    )
    normal, gap, true_gap, point = meet(shapes, first, second, key, fitting, candidates.up, slop)

    nearest = gap + min(dot(normal, motion), 0.0)
    is_met = true_gap <= 0.0 or gap > 0.0 >= nearest
    is_contact = nearest < a.margin + b.margin if is_solved else is_met
    if is_contact and gap >= 0.99 * (a.margin + b.margin):
        is_contact = may_touch(shapes, first, shapes, second)  # The grid may have left this test out.
    if is_contact and is_solved and is_shielded(shapes, seams, first, second):
        is_contact = False
    contacts.keys[index] = key if is_contact else NO_KEY
    link.colour = UNCOLOURED if is_contact & is_solved else UNSOLVED
    link.a = a.entity & INDEX_MASK if a.flags & DYNAMIC else -1
    link.b = b.entity & INDEX_MASK if b.flags & DYNAMIC else -1

    flags = TOUCHING * (is_contact & ((true_gap <= 0.0) | (either & DYNAMIC == 0)))
    if either & SENSOR and is_contact and not flags:
        flags = CROSSING
    flags |= (SENSED if either & SENSOR else 0) | (OF_GROUP if either & GROUPED else 0)
    if is_solved and either & KINEMATIC:
        carrier = first if a.flags & KINEMATIC else second
        swing = cross(shapes.spins[carrier], point - shapes.records[carrier].centre)
        contacts.surface_velocities[index] = shapes.records[carrier].velocity + swing
        flags |= CARRIED
    contact.a, contact.b = a.entity, b.entity
    contact.normal, contact.gap, contact.point = normal, gap, point
    contact.friction = a.friction if a.friction == b.friction else sqrt(a.friction * b.friction)
    contact.restitution = max(a.restitution, b.restitution)
    load = contacts.loads[index]
    load.generations, load.flags = a.entity ^ (b.entity >> 32 | b.entity << 32), flags
    load.push, load.drag, load.impulse, load.colour = 0.0, 0.0, 0.0, UNSOLVED


@inline
def _carry_over(link: Link, contacts: Contacts, previous: Contacts, index: int, slop: float) -> None:
    contact, load, flags_before = contacts.records[index], contacts.loads[index], 0
    if contact.previous >= 0 and previous.loads[contact.previous].generations == load.generations:
        before = previous.loads[contact.previous]
        flags_before = i64(before.flags)
        if link.colour == UNCOLOURED and before.colour >= 0:
            load.push, load.drag, link.colour = before.push, before.drag, before.colour
    load.flags |= WAS_TOUCHING * (flags_before & TOUCHING)
    is_deep = contact.gap < -2.0 * slop and link.colour != UNSOLVED
    if is_deep and flags_before & (TOUCHING | TANGLED) != TOUCHING:
        load.flags |= TANGLED


@kernel
def _find(
    shapes: Shapes,
    candidates: Candidates,
    seams: Seams,
    contacts: Contacts,
    previous: Contacts,
    begin: int,
    end: int,
) -> int:
    """Each loop asks for the memory that the next one needs. Returns the block's `Needs`, packed."""
    for index in range(begin, end):
        ahead = candidates.pairs[min(index + _AHEAD, end - 1)]
        prefetch(shapes.records, ahead.a)
        prefetch(shapes.records, ahead.b)
        _measure(shapes, candidates, seams, contacts, index)
        prefetch(previous.heads, bucket_of(previous, contacts.keys[index]))
    for index in range(begin, end):
        found = contacts.records[index].previous = recall(previous, contacts.keys[index])
        prefetch(previous.loads, found)
    can_bounce, flags = False, 0
    for index in range(begin, end):
        link = candidates.links[index]
        _carry_over(link, contacts, previous, index, shapes.slop)
        can_bounce |= (link.colour != UNSOLVED) & (contacts.records[index].restitution > 0.0)
        flags |= contacts.loads[index].flags
    return (
        can_bounce
        + (i64(flags & TANGLED != 0) << _NEED_BITS)
        + (i64(flags & CROSSING != 0) << 2 * _NEED_BITS)
    )


class NarrowPhase:
    """It keeps memory between steps, and nothing that affects a result."""

    def __init__(self) -> None:
        self.candidates, self._seams = Candidates(), Seams()

    def find_contacts(
        self, shapes: Shapes, found: PairBuffer, contacts: Contacts, previous: Contacts, team: Team
    ) -> Needs:
        """Fill in `contacts` and the candidates' links, and put each pair in the order of its contact."""
        candidates, seams, count = self.candidates, self._seams, found.count
        contacts.count, candidates.pairs, seams.pairs = count, found.pairs, found.pairs
        contacts.reserve(count, "keys", "records", "loads", "surface_velocities")
        candidates.reserve(count, "links")
        if count:
            index_keys(previous)
        if count and shapes.box_count:
            seams.reserve(shapes.count, "rooms")
            measure_rooms(shapes, seams, end=count)
        tally = team.run(_find, shapes, candidates, seams, contacts, previous, end=count, grain=512)
        return Needs(*(tally >> at * _NEED_BITS & ((1 << _NEED_BITS) - 1) != 0 for at in range(3)))
