"""From pairs of shapes to contacts, each matched with the same contact of the last step."""

from __future__ import annotations

from serried.ecs.ids import INDEX_MASK
from serried.ecs.randomness import scrambled
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, length, normalize
from serried.kernels.primitives import prefetch, sqrt
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import f32, i32, i64, u64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision import contacts as kinds
from serried.systems.collision.contacts import NO_KEY, UNCOLOURED, UNSOLVED, Contacts
from serried.systems.collision.geometry import (
    box_meets_sphere,
    boxes_meet,
    point_between_boxes,
    spheres_meet,
)
from serried.systems.collision.pair_buffer import Pair, PairBuffer
from serried.systems.collision.shapes import DYNAMIC, FAST, GROUPED, KINEMATIC, SENSOR, Shapes

_AHEAD = 8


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
def _arbitrary_direction(key: int) -> Vec3:
    """Different for each pair, so that spheres spawned at one point spread out and do not form a line."""
    bits = i64(scrambled(u64(key)) >> u64(1))
    return normalize(Vec3(f32(bits & 255), f32(bits >> 8 & 255), f32(bits >> 16 & 255)) - 127.5)


@inline
def _meet(
    shapes: Shapes, a: int, b: int, key: int, motion: Vec3, up: Vec3
) -> tuple[Vec3, float, float, Vec3]:
    """The normal, the gap along it, the true gap or no less, and the point."""
    first, second = shapes.records[a], shapes.records[b]
    offset = second.centre - first.centre
    if a < shapes.box_count and b < shapes.box_count:
        normal, gap, widest = boxes_meet(shapes.boxes[a], shapes.boxes[b], offset, motion, up)
        time = (
            min(max(gap, 0.0) / max(-dot(normal, motion), 1e-9), 1.0)
            if gap + dot(normal, motion) < 0.0
            else 0.0
        )
        point = point_between_boxes(shapes.boxes[a], shapes.boxes[b], offset + motion * time)
        return normal, gap, widest, first.centre + first.velocity * (time * shapes.dt) + point
    # The point is found from a sphere, which is b where it can be.
    side, ball = (1.0, second) if b >= shapes.box_count else (-1.0, first)
    if a >= shapes.box_count and b >= shapes.box_count:
        normal, gap, time = spheres_meet(
            offset, first.radius + second.radius, motion, _arbitrary_direction(key)
        )
    else:
        normal, gap, time = box_meets_sphere(
            shapes.boxes[min(a, b)], offset * side, ball.radius, motion * side
        )
    to_surface = ball.radius + 0.5 * (gap + dot(normal, motion) * side * time)
    point = ball.centre + ball.velocity * (time * shapes.dt) - normal * to_surface
    return normal * side, gap, gap, point


@kernel
def _measure(shapes: Shapes, candidates: Candidates, contacts: Contacts, begin: int, end: int) -> int:
    """Returns how many contacts can bounce."""
    bouncy = 0
    for index in range(begin, end):
        ahead = candidates.pairs[min(index + _AHEAD, end - 1)]
        prefetch(shapes.records, ahead.a)
        prefetch(shapes.records, ahead.b)
        pair, link, contact = candidates.pairs[index], candidates.links[index], contacts.records[index]
        is_ordered = shapes.records[pair.a].entity < shapes.records[pair.b].entity
        first, second = (pair.a, pair.b) if is_ordered else (pair.b, pair.a)
        a, b = shapes.records[first], shapes.records[second]
        either, key = a.flags | b.flags, i64(a.part) << 32 | b.part
        motion = (b.velocity - a.velocity) * shapes.dt
        if either & SENSOR and either & DYNAMIC:
            motion *= 0.0  # A wall may stop the body short of the sensor, so its path proves nothing.
        normal, gap, true_gap, point = _meet(shapes, first, second, key, motion, candidates.up)

        nearest = gap + min(dot(normal, motion), 0.0)
        is_solved = either & DYNAMIC and not either & SENSOR
        if not is_solved:
            is_contact = true_gap <= 0.0 or (gap > 0.0 >= nearest)
        elif either & FAST and not a.flags & b.flags & DYNAMIC:
            is_contact = gap < a.margin + b.margin + length(motion)
        else:
            is_contact = nearest < a.margin + b.margin
        contacts.keys[index] = key if is_contact else NO_KEY
        link.colour = UNCOLOURED if is_contact and is_solved else UNSOLVED
        link.a = a.entity & INDEX_MASK if a.flags & DYNAMIC else -1
        link.b = b.entity & INDEX_MASK if b.flags & DYNAMIC else -1

        flags = kinds.TOUCHING if is_contact and (true_gap <= 0.0 or not is_solved) else 0
        flags |= (kinds.SENSED if either & SENSOR else 0) | (kinds.OF_GROUP if either & GROUPED else 0)
        if is_solved and either & KINEMATIC:
            carrier = first if a.flags & KINEMATIC else second
            swing = cross(shapes.spins[carrier], point - shapes.records[carrier].centre)
            contacts.surface_velocities[index] = shapes.records[carrier].velocity + swing
            flags |= kinds.CARRIED
        contact.a, contact.b, contact.normal, contact.gap, contact.point = (
            a.entity,
            b.entity,
            normal,
            gap,
            point,
        )
        contact.friction = a.friction if a.friction == b.friction else sqrt(a.friction * b.friction)
        contact.restitution, contact.impulse, contact.flags = max(a.restitution, b.restitution), 0.0, flags
        bouncy += link.colour == UNCOLOURED and contact.restitution > 0.0
    return bouncy


@kernel
def _recall(candidates: Candidates, contacts: Contacts, previous: Contacts, begin: int, end: int) -> None:
    for index in range(begin, end):
        prefetch(previous.heads, kinds.bucket_of(previous, contacts.keys[min(index + 2 * _AHEAD, end - 1)]))
        contact, load, link = contacts.records[index], contacts.loads[index], candidates.links[index]
        found = kinds.recall(previous, contacts.keys[index])
        contact.previous, load.push, load.drag, load.colour = -1, 0.0, 0.0, UNSOLVED
        # A key holds no generations, so the entities are compared as well.
        if found >= 0 and previous.records[found].a == contact.a and previous.records[found].b == contact.b:
            contact.previous, before = found, previous.loads[found]
            contact.flags |= kinds.WAS_TOUCHING if previous.records[found].flags & kinds.TOUCHING else 0
            if link.colour == UNCOLOURED and before.colour >= 0:
                load.push, load.drag, link.colour = before.push, before.drag, before.colour


def find_contacts(
    shapes: Shapes,
    found: PairBuffer,
    candidates: Candidates,
    contacts: Contacts,
    previous: Contacts,
    team: Team,
) -> int:
    """Fill in `contacts` and the candidates' links. Returns how many contacts can bounce."""
    contacts.count, candidates.pairs = found.count, found.pairs
    contacts.reserve(found.count, "keys", "records", "loads", "surface_velocities")
    candidates.reserve(found.count, "links")
    if not found.count:
        return 0
    kinds.index_keys(previous)
    bouncy = team.run(_measure, shapes, candidates, contacts, end=found.count, grain=1024)
    team.run(_recall, candidates, contacts, previous, end=found.count, grain=2048)
    return bouncy
