"""From pairs of shapes to contacts, each matched with the same contact of the last step."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import LANES, gather, lane_bits, lane_of, minimum, prefetch, scratch
from serried.kernels.records import Array, Bundle, Record, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.contacts import (
    CARRIED,
    CROSSING,
    DRIVEN,
    FIXED,
    NEED_BITS,
    NO_KEY,
    TANGLED,
    TOUCHING,
    UNCOLOURED,
    UNSOLVED,
    WAS_TOUCHING,
    Contacts,
    Edges,
    Link,
    describe,
    index_keys,
    recall,
    tallied,
)
from serried.systems.collision.geometry import (
    arbitrary_direction,
    box_meets_sphere,
    boxes_meet,
    point_between_boxes,
    spheres_meet,
)
from serried.systems.collision.manifolds import ManifoldFinder
from serried.systems.collision.pair_buffer import Pair, PairBuffer
from serried.systems.collision.routing import Routes, route
from serried.systems.collision.seams import BESIDE, Seams, is_shielded, motion_that_fits, survey
from serried.systems.collision.shapes import (
    DYNAMIC,
    KIND_BITS,
    KINEMATIC,
    SENSOR,
    Shapes,
    comes_within,
    group_of,
    may_touch,
)

_BATCHES = 4
_COINCIDENT = 1e-18  # The square of a distance between centres that gives no direction.
# Of the margins. Past such a gap, `may_touch` has its say, since the grid may have left it out.
_SURELY_NEAR = 0.99


class Needs(NamedTuple):
    """The solver's optional passes that some contact calls for."""

    bounce: bool
    untangle: bool
    crossings: bool


class Candidates(Bundle):
    up: Vec3  # Against gravity, or zero.
    pairs = span(Pair)
    links = span(Link)
    # The shapes' records in quarters, from the first and from the second, for lanes to gather.
    places = span(Vec4)
    paths = span(Vec4)


class _Batch(Record):
    """`LANES` pairs, each taken for two spheres."""

    a = wide(i32)  # In quarters of a record.
    b = wide(i32)
    normal = wide(Vec3)
    point = wide(Vec3)
    gap = wide(f32)
    nearest = wide(f32)  # The least gap in the step.
    # A bit for each lane.
    may_touch: i64
    are_apart: i64


@inline
def _part_in_any_world(shapes: Shapes, index: int) -> int:
    shape = shapes.records[index]
    return i64(shape.part) - (max(group_of(shapes, shape.entity) - 1, 0) * shapes.world_size << KIND_BITS)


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
    if min(a, b) < shapes.box_count:
        box = shapes.boxes[min(a, b)]
        normal, gap, time = box_meets_sphere(box, offset * side, ball.radius, motion * side, up, slop)
    elif dot(offset, offset) < _COINCIDENT:
        if shapes.worlds:
            key = _part_in_any_world(shapes, a) << 32 | _part_in_any_world(shapes, b)
        normal, gap, time = arbitrary_direction(key), -(first.radius + second.radius), 0.0
    else:
        normal, gap, time = spheres_meet(offset, first.radius + second.radius, motion)
    centre = ball.centre + ball.velocity * (time * shapes.dt)
    return normal * side, gap, gap, _midway(centre, ball.radius, normal, gap, motion * side, time)


@inline
def _midway(centre: Vec3, radius: Any, normal: Vec3, gap: Any, motion: Vec3, time: Any) -> Vec3:
    """Between a sphere and what it meets, given its centre at that time."""
    return centre - normal * (radius + 0.5 * (gap + dot(normal, motion) * time))


@inline
def _put_in_order(shapes: Shapes, pair: Pair) -> None:
    """With no branch, since either order is as likely."""
    swap = (pair.a ^ pair.b) * (shapes.records[pair.a].entity > shapes.records[pair.b].entity)
    pair.a, pair.b = pair.a ^ swap, pair.b ^ swap


@inline
def _meet_as_spheres(shapes: Shapes, candidates: Candidates, batch: _Batch) -> None:
    """What `meet` gives, for all the lanes at once."""
    (centre_a, radius_a), (centre_b, radius_b) = (
        gather(candidates.places, batch.a),
        gather(candidates.places, batch.b),
    )
    (velocity_a, margin_a), (velocity_b, margin_b) = (
        gather(candidates.paths, batch.a),
        gather(candidates.paths, batch.b),
    )
    offset, motion = centre_b - centre_a, (velocity_b - velocity_a) * shapes.dt
    normal, gap, time = spheres_meet(offset, radius_a + radius_b, motion)
    batch.normal, batch.gap, batch.nearest = normal, gap, gap + minimum(dot(normal, motion), 0.0)
    batch.point = _midway(centre_b + velocity_b * (time * shapes.dt), radius_b, normal, gap, motion, time)
    is_near = comes_within(offset, motion, (radius_a + margin_a) + (radius_b + margin_b))
    batch.may_touch = lane_bits(is_near | (gap < _SURELY_NEAR * (margin_a + margin_b)))
    batch.are_apart = lane_bits(dot(offset, offset) >= _COINCIDENT)


@inline
def _measure(
    shapes: Shapes,
    candidates: Candidates,
    seams: Seams,
    contacts: Contacts,
    index: int,
    batch: _Batch,
    lane: int,
) -> None:
    pair, link, contact = candidates.pairs[index], candidates.links[index], contacts.records[index]
    first, second = i64(pair.a), i64(pair.b)
    a, b = shapes.records[first], shapes.records[second]
    either, key = a.flags | b.flags, i64(a.part) << 32 | b.part
    is_solved, has_box = either & (DYNAMIC | SENSOR) == DYNAMIC, min(first, second) < shapes.box_count
    if not has_box and batch.are_apart >> lane & 1:
        normal, point = lane_of(batch.normal, lane), lane_of(batch.point, lane)
        gap = true_gap = batch.gap[lane]
        nearest, is_possible = batch.nearest[lane], batch.may_touch >> lane & 1 != 0
    else:
        fitting = motion = (b.velocity - a.velocity) * shapes.dt
        is_beside, slop = has_box and is_solved and seams.stances[index] == BESIDE, shapes.slop
        if is_beside:
            fitting, slop = motion_that_fits(shapes, seams, first, second, motion)
        normal, gap, true_gap, point = meet(shapes, first, second, key, fitting, candidates.up, slop)
        nearest = gap + min(dot(normal, motion), 0.0)
        is_possible = gap < _SURELY_NEAR * (a.margin + b.margin) or may_touch(shapes, first, second)
        if is_beside and is_shielded(shapes, seams, first, second):
            is_possible = False

    is_met = (true_gap <= 0.0) | (gap > 0.0) & (nearest <= 0.0)
    is_contact = is_possible & (nearest < a.margin + b.margin if is_solved else is_met)
    contacts.keys[index] = key if is_contact else NO_KEY
    link.colour = UNCOLOURED if is_contact & is_solved else UNSOLVED
    link.a = a.entity & INDEX_MASK if a.flags & DYNAMIC else DRIVEN if a.flags & KINEMATIC else FIXED
    link.b = b.entity & INDEX_MASK if b.flags & DYNAMIC else DRIVEN if b.flags & KINEMATIC else FIXED

    flags = TOUCHING * (is_contact & ((true_gap <= 0.0) | (either & DYNAMIC == 0)))
    if either & SENSOR and is_contact and not flags:
        flags = CROSSING
    if is_solved and either & KINEMATIC:
        carrier = first if a.flags & KINEMATIC else second
        swing = cross(shapes.spins[carrier], point - shapes.records[carrier].centre)
        contacts.surface_velocities[index] = shapes.records[carrier].velocity + swing
        flags |= CARRIED
    contact.normal, contact.gap, contact.point = normal, gap, point
    describe(contact, contacts.loads[index], a, b, flags)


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
    batches = scratch(_Batch, _BATCHES)
    for start in range(begin, end, _BATCHES * LANES):
        count = min(end - start, _BATCHES * LANES)
        for at in range(count + (-count & LANES - 1)):
            pair = candidates.pairs[start + min(at, count - 1)]
            _put_in_order(shapes, pair)
            batches[at >> 3].a[at & 7], batches[at >> 3].b[at & 7] = 4 * pair.a, 4 * pair.b
        for at in range(count + LANES - 1 >> 3):
            _meet_as_spheres(shapes, candidates, batches[at])
        for at in range(count):
            ahead = candidates.pairs[min(start + at + _BATCHES * LANES, end - 1)]
            prefetch(shapes.records, ahead.a)
            prefetch(shapes.records, ahead.b)
            _measure(shapes, candidates, seams, contacts, start + at, batches[at >> 3], at & 7)
    recall(contacts, previous, begin, end)
    can_bounce, flags = False, 0
    for index in range(begin, end):
        link = candidates.links[index]
        _carry_over(link, contacts, previous, index, shapes.slop)
        can_bounce |= (link.colour != UNSOLVED) & (contacts.records[index].restitution > 0.0)
        flags |= contacts.loads[index].flags
    return tallied(can_bounce, flags)


class NarrowPhase:
    """It keeps memory between steps, and nothing that affects a result.

    The pairs that need only a single point come first among the contacts, and those with manifolds after.
    """

    def __init__(self) -> None:
        self.candidates, self._seams, self._routes = Candidates(), Seams(), Routes()
        self.points, self.manifolds = Edges(count=0), ManifoldFinder()

    def find_contacts(
        self,
        shapes: Shapes,
        found: PairBuffer,
        excluded: Array,
        contacts: Contacts,
        previous: Contacts,
        team: Team,
    ) -> Needs:
        """Fill in `contacts` and the edges, and put the candidates' pairs in the order of the contacts.

        `excluded` has a row for each two entities that are not to meet.
        """
        candidates, seams = self.candidates, self._seams
        simple, count = route(self._routes, shapes, found, excluded, team)
        candidates.pairs = seams.pairs = found.pairs
        contacts.update(count=count, manifold_count=0)
        contacts.reserve(count, "keys", "records", "loads", "surface_velocities")
        candidates.reserve(simple, "links")
        self.points.update(count=simple, links=candidates.links, keys=contacts.keys)
        if count:
            index_keys(previous)
        if simple:
            quarters = shapes.records.view(np.float32).reshape(-1, 4)
            candidates.update(places=quarters, paths=quarters[1:])
        if simple and shapes.box_count:
            survey(seams, shapes, simple, team)
        tally = team.run(_find, shapes, candidates, seams, contacts, previous, end=simple, grain=512)
        self.manifolds.edges.count, more = 0, 0
        if count > simple:
            more = self.manifolds.find(shapes, found.pairs[simple:count], contacts, previous, team)
        return Needs(*((tally | more) >> at * NEED_BITS & ((1 << NEED_BITS) - 1) != 0 for at in range(3)))
