"""Pairs of spheres and boxes that do not turn, whose contact is a single point."""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import (
    LANES,
    address_of_record,
    gather,
    lane_bits,
    lane_of,
    maximum,
    minimum,
    prefetch,
    scratch,
    span_at,
)
from serried.kernels.records import Record, Workspace, offset_of, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.broad.output import Pair, swap_if
from serried.systems.collision.contacts.records import (
    CARRIED,
    CROSSING,
    CRUSHED,
    CRUSHED_STRAIN,
    INITIAL_OVERLAP,
    LEVEL_BITS,
    NO_KEY,
    TOUCHING,
    UNCOLORED,
    UNSOLVED,
    WAS_TOUCHING,
    Contacts,
    Link,
    blend,
    describe,
    end_of,
    generations_of,
    recall,
    tallied,
    thinner_of,
)
from serried.systems.collision.geometry.speculative import (
    arbitrary_direction,
    box_meets_sphere,
    boxes_meet,
    point_between_boxes,
    spheres_meet,
)
from serried.systems.collision.narrow.tile_edges import BESIDE, TileEdges, is_internal_edge, motion_that_fits
from serried.systems.collision.proxies import (
    CHILD,
    DYNAMIC,
    HAS_BODY,
    KIND_BITS,
    KIND_MASK,
    KINEMATIC,
    SENSOR,
    WEIGHED,
    Shapes,
    comes_within,
    group_of,
    margin_between,
    may_touch,
)

_BATCHES = 4
_HARMLESS = HAS_BODY | WEIGHED | CHILD
_COINCIDENT = 1e-18  # The square of a distance between centres that gives no direction.
# Of the margins. Past such a gap, `may_touch` has its say, since the grid may have left it out.
_SURELY_NEAR = 0.99


class Candidates(Workspace):
    up: Vec3  # Against gravity, or zero.
    pairs = span(Pair)
    links = span(Link)
    # The shapes' records in quarters, from the first and from the second, for lanes to gather.
    places = span(Vec4)
    paths = span(Vec4)


class _PointBatch(Record):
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
    in_contact: i64  # If they are solved.


_NORMAL, _POINT = offset_of(_PointBatch, "normal"), offset_of(_PointBatch, "point")


@inline
def _key_in_any_world(shapes: Shapes, index: int) -> int:
    shape = shapes.records[index]
    return i64(shape.key) - (max(group_of(shapes, shape.entity) - 1, 0) * shapes.world_size << KIND_BITS)


@inline
def meet(
    shapes: Shapes, a: int, b: int, key: int, motion: Vec3, up: Vec3, slop: float
) -> tuple[Vec3, float, float, Vec3]:
    """The normal, the gap along it, a gap that is positive only if they are apart, and the point."""
    first, second = shapes.records[a], shapes.records[b]
    offset = second.centre - first.centre
    if first.flags & second.flags & KIND_MASK:
        normal, gap, widest = boxes_meet(shapes.boxes[a], shapes.boxes[b], offset, motion, up, slop)
        closing = -dot(normal, motion)
        time = gap / closing if 0.0 < gap < closing else 0.0
        point = point_between_boxes(shapes.boxes[a], shapes.boxes[b], offset + motion * time)
        return normal, gap, widest, first.centre + first.velocity * (time * shapes.dt) + point
    # The point is found from a sphere, which is b where it can be.
    side, ball = (1.0, second) if not second.flags & KIND_MASK else (-1.0, first)
    if (first.flags | second.flags) & KIND_MASK:
        box = shapes.boxes[a if first.flags & KIND_MASK else b]
        normal, gap, time = box_meets_sphere(box, offset * side, ball.radius, motion * side, up, slop)
    elif dot(offset, offset) < _COINCIDENT:
        if shapes.worlds:
            key = _key_in_any_world(shapes, a) << 32 | _key_in_any_world(shapes, b)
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
def _meet_as_spheres(shapes: Shapes, candidates: Candidates, batch: _PointBatch) -> None:
    """What `meet` gives, for all the lanes at once."""
    (centre_a, radius_a), (centre_b, radius_b) = (
        gather(candidates.places, batch.a),
        gather(candidates.places, batch.b),
    )
    (velocity_a, margin_a), (velocity_b, margin_b) = (
        gather(candidates.paths, batch.a),
        gather(candidates.paths, batch.b),
    )
    margin_a, margin_b = maximum(margin_a, shapes.margin), maximum(margin_b, shapes.margin)
    offset, motion = centre_b - centre_a, (velocity_b - velocity_a) * shapes.dt
    normal, gap, time = spheres_meet(offset, radius_a + radius_b, motion)
    batch.normal, batch.gap, batch.nearest = normal, gap, gap + minimum(dot(normal, motion), 0.0)
    batch.point = _midway(centre_b + velocity_b * (time * shapes.dt), radius_b, normal, gap, motion, time)
    is_near = comes_within(offset, motion, (radius_a + margin_a) + (radius_b + margin_b))
    batch.may_touch = lane_bits(is_near | (gap < _SURELY_NEAR * (margin_a + margin_b)))
    batch.in_contact = batch.may_touch & lane_bits(batch.nearest < margin_a + margin_b)
    batch.are_apart = lane_bits(dot(offset, offset) >= _COINCIDENT)


@inline
def _measure(
    shapes: Shapes,
    candidates: Candidates,
    tiles: TileEdges,
    contacts: Contacts,
    index: int,
    batch: _PointBatch,
    lane: int,
) -> None:
    pair, link, contact = candidates.pairs[index], candidates.links[index], contacts.records[index]
    first, second = i64(pair.a), i64(pair.b)
    a, b = shapes.records[first], shapes.records[second]
    either, key = a.flags | b.flags, i64(a.key) << 32 | b.key
    is_solved, has_box = either & (DYNAMIC | SENSOR) == DYNAMIC, either & KIND_MASK != 0
    margin = margin_between(shapes, a, b)
    if not has_box and batch.are_apart >> lane & 1:
        normal, point = lane_of(batch.normal, lane), lane_of(batch.point, lane)
        gap = true_gap = batch.gap[lane]
        nearest, is_possible = batch.nearest[lane], batch.may_touch >> lane & 1 != 0
    else:
        fitting = motion = (b.velocity - a.velocity) * shapes.dt
        is_beside, slop = (
            has_box and is_solved and index >= tiles.first and tiles.stances[index] == BESIDE,
            shapes.slop,
        )
        if is_beside:
            fitting, slop = motion_that_fits(shapes, tiles, first, second, motion)
        normal, gap, true_gap, point = meet(shapes, first, second, key, fitting, candidates.up, slop)
        nearest = gap + min(dot(normal, motion), 0.0)
        is_possible = gap < _SURELY_NEAR * margin or may_touch(shapes, first, second)
        if is_beside and is_internal_edge(shapes, tiles, first, second):
            is_possible = False

    is_met = (true_gap <= 0.0) | (gap > 0.0) & (nearest <= 0.0)
    is_contact = is_possible & (nearest < margin if is_solved else is_met)
    contacts.keys[index] = key if is_contact else NO_KEY
    link.color = UNCOLORED if is_contact & is_solved else UNSOLVED
    link.a, link.b = end_of(a), end_of(b)

    flags = TOUCHING * (is_contact & ((true_gap <= 0.0) | (either & DYNAMIC == 0)))
    if either & SENSOR and is_contact and not flags:
        flags = CROSSING
    flags |= CRUSHED * (
        is_solved and is_contact and gap < -CRUSHED_STRAIN * thinner_of(shapes, first, second)
    )
    if is_solved and either & KINEMATIC:
        carrier = first if a.flags & KINEMATIC else second
        swing = cross(shapes.spins[carrier], point - shapes.records[carrier].centre)
        contacts.surface_velocities[index] = shapes.records[carrier].velocity + swing
        flags |= CARRIED
    contact.normal, contact.gap, contact.point = normal, gap, point
    describe(contact, contacts.loads[index], a, b, flags)


@inline
def _vector_in(batch: _PointBatch, start: int, lane: int) -> Vec3:
    floats = span_at(f32, address_of_record(batch) + start, 3 * LANES)
    return Vec3(floats[lane], floats[LANES + lane], floats[2 * LANES + lane])


@inline
def _measure_plain(
    shapes: Shapes, candidates: Candidates, contacts: Contacts, index: int, batch: _PointBatch, lane: int
) -> None:
    """The same for two dynamic spheres with different centres, which is most of a crowd."""
    pair, link, contact, load = (
        candidates.pairs[index],
        candidates.links[index],
        contacts.records[index],
        contacts.loads[index],
    )
    a, b, gap, is_contact = (
        shapes.records[pair.a],
        shapes.records[pair.b],
        batch.gap[lane],
        batch.in_contact >> lane & 1,
    )
    one, other, key, friction, restitution = (
        a.entity,
        b.entity,
        i64(a.key) << 32 | b.key,
        a.friction,
        max(a.restitution, b.restitution),
    )
    if friction != b.friction:
        friction = blend(a, b)[0]
    contacts.keys[index], link.color = key | is_contact - 1, UNSOLVED + is_contact
    link.a, link.b, contact.a, contact.b = one & INDEX_MASK, other & INDEX_MASK, one, other
    contact.normal, contact.gap, contact.point = (
        _vector_in(batch, _NORMAL, lane),
        gap,
        _vector_in(batch, _POINT, lane),
    )
    contact.friction, contact.restitution, load.generations = (
        friction,
        restitution,
        generations_of(one, other),
    )
    load.normal_force, load.friction_force, load.impulse, load.color = 0.0, 0.0, 0.0, UNSOLVED
    is_crushed = gap < -CRUSHED_STRAIN * max(min(a.radius, b.radius), 4.0 * shapes.slop)
    load.flags = is_contact * (TOUCHING * (gap <= 0.0) | CRUSHED * is_crushed)


@inline
def _carry_over(link: Link, contacts: Contacts, previous: Contacts, index: int, slop: float) -> None:
    contact, load, flags_before = contacts.records[index], contacts.loads[index], 0
    if contact.previous >= 0 and previous.loads[contact.previous].generations == load.generations:
        before = previous.loads[contact.previous]
        flags_before = i64(before.flags)
        if link.color == UNCOLORED and before.color >= 0:
            load.normal_force, load.friction_force, link.color = (
                before.normal_force,
                before.friction_force,
                before.color,
            )
    load.flags |= WAS_TOUCHING * (flags_before & TOUCHING) | flags_before & LEVEL_BITS * (
        link.color != UNSOLVED
    )
    is_deep = contact.gap < -2.0 * slop and link.color != UNSOLVED
    if is_deep and flags_before & (TOUCHING | INITIAL_OVERLAP) != TOUCHING:
        load.flags = load.flags & ~CRUSHED | INITIAL_OVERLAP


@kernel
def find_points(
    shapes: Shapes,
    candidates: Candidates,
    tiles: TileEdges,
    contacts: Contacts,
    previous: Contacts,
    begin: int,
    end: int,
) -> int:
    """Each loop asks for the memory that the next one needs. Returns what the block needs, `tallied`."""
    batches = scratch(_PointBatch, _BATCHES)
    for start in range(begin, end, _BATCHES * LANES):
        count = min(end - start, _BATCHES * LANES)
        for at in range(count + (-count & LANES - 1)):
            pair = candidates.pairs[start + min(at, count - 1)]
            swap_if(pair, shapes.records[pair.a].entity > shapes.records[pair.b].entity)
            batches[at >> 3].a[at & 7], batches[at >> 3].b[at & 7] = 4 * pair.a, 4 * pair.b
        for at in range(count + LANES - 1 >> 3):
            _meet_as_spheres(shapes, candidates, batches[at])
        for at in range(count):
            ahead = candidates.pairs[min(start + at + _BATCHES * LANES, end - 1)]
            prefetch(shapes.records, ahead.a)
            prefetch(shapes.records, ahead.b)
            pair, batch = candidates.pairs[start + at], batches[at >> 3]
            is_plain = (
                shapes.records[pair.a].flags & ~_HARMLESS
                == shapes.records[pair.b].flags & ~_HARMLESS
                == DYNAMIC
            )
            if is_plain and batch.are_apart >> (at & 7) & 1:
                _measure_plain(shapes, candidates, contacts, start + at, batch, at & 7)
            else:
                _measure(shapes, candidates, tiles, contacts, start + at, batch, at & 7)
    recall(contacts, previous, begin, end)
    can_bounce, flags = False, 0
    for index in range(begin, end):
        link = candidates.links[index]
        _carry_over(link, contacts, previous, index, shapes.slop)
        can_bounce |= (link.color != UNSOLVED) & (contacts.records[index].restitution > 0.0)
        flags |= contacts.loads[index].flags
    return tallied(can_bounce, flags)
