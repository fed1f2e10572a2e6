"""From pieces with planes to manifolds of up to four points, each matched with the last step's."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import prefetch, scratch, select
from serried.kernels.records import Array, Bundle, Record, fixed, span
from serried.kernels.scalars import f32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision import shields
from serried.systems.collision.contacts import (
    CROSSING,
    FAR,
    NO_KEY,
    TANGLED,
    TOUCHING,
    UNCOLOURED,
    UNSOLVED,
    WAS_TOUCHING,
    WITH_MANIFOLDS,
    Contacts,
    Edges,
    Manifold,
    blend,
    describe,
    manifolds_of,
    recall,
    tallied,
)
from serried.systems.collision.convex import Convex, support
from serried.systems.collision.faces import MOST_CLIPPED, Polygon, clip, find_face
from serried.systems.collision.pieces import (
    DIRECT,
    MISSED,
    SHIELDED,
    Piece,
    Pieces,
    find_planes,
    look_ahead,
    set_both,
)
from serried.systems.collision.shapes import DYNAMIC, GROUPED, KINEMATIC, SENSOR, Shapes

_SAME_NORMAL = 0.9995


class Places(Bundle):
    first_contact: i64
    starts = span(i64)  # By pair: where its room for manifolds is; and one more.


class _Cloud(Record):
    """Points midway between the surfaces, from B's centre, and the gaps there."""

    count: i64
    points = fixed(Vec3, MOST_CLIPPED + 5)
    gaps = fixed(f32, MOST_CLIPPED + 5)


@inline
def _add(cloud: _Cloud, point: Vec3, gap: float) -> None:
    cloud.points[cloud.count], cloud.gaps[cloud.count] = point, gap
    cloud.count += 1


@inline
def _touch(
    cloud: _Cloud, a: Convex, b: Convex, hulls: tuple[int, int], piece: Piece, gap: float, slop: float
) -> None:
    """Where the two meet, as they stand. `gap` is theirs along the piece's normal."""
    normal, is_round, cloud.count = piece.normal, b.count == 0, 0
    if is_round and b.half.y <= 0.0:
        if piece.state != SHIELDED or piece.gap == piece.distance:
            _add(cloud, -normal * (b.radius + 0.5 * gap), gap)
        return
    faces = scratch(Polygon, 3)
    for is_b in range(2):
        find_face(faces[is_b], b if is_b else a, hulls[is_b], -normal if is_b else normal)
    of_a, of_b = dot(faces[0].normal, normal), -dot(faces[1].normal, normal)
    is_b_below = of_a < 0.9 and of_b > of_a and faces[0].count > 0
    reference, incident, side = (faces[1], faces[0], -1.0) if is_b_below else (faces[0], faces[1], 1.0)
    plane = reference.normal
    if reference.count == 2:  # Two capsules lie along each other only if they are nearly parallel.
        along, other = reference.corners[1] - reference.corners[0], incident.corners[1] - incident.corners[0]
        is_beside = dot(along, other) * dot(along, other) > 0.95 * dot(along, along) * dot(other, other)
        plane = (normal - along * (dot(normal, along) / dot(along, along))) * is_beside
    facing, least, deepest = dot(plane, normal) * side, FAR, 0
    if facing > (0.9 if reference.count == 2 else 0.1):
        clip(incident, reference, normal, faces[2].corners, 0.1 * slop)
        for at in range(incident.count):
            corner = incident.corners[at]
            this = dot(corner - reference.corners[0], plane) / facing - (a.radius + b.radius)
            _add(cloud, corner - normal * (side * (b.radius + 0.5 * this)), max(this, gap))
            least, deepest = (this, at) if this < least else (least, deepest)
    if least <= gap + 0.05 * slop or piece.state == SHIELDED:
        return
    # The faces do not show where they are nearest.
    if is_round:
        _add(cloud, piece.witness - normal * (b.radius + 0.5 * gap), gap)
    elif piece.state == DIRECT and gap <= 0.0 and cloud.count:
        cloud.gaps[deepest] = gap
    elif piece.state == DIRECT and gap <= 0.0:
        _add(cloud, support(b, -normal) - normal * (0.5 * gap), gap)


@inline
def _reduce(cloud: _Cloud, manifold: Manifold, margin: float) -> None:
    """Keep the deepest, the farthest from it, and the widest to either side. Near points count for more."""
    points, normal, picks = cloud.points, manifold.normal, scratch(i64, 4)
    count, nearest = min(cloud.count, 4), FAR
    for at in range(cloud.count):
        picks[at & 3], nearest = at, min(nearest, cloud.gaps[at])
    if count == 4:  # Opposite corners first.
        picks[1], picks[2] = picks[2], picks[1]
    # The lean settles a tie between equally deep points the same way in each step.
    lean, count = cross(normal, Vec3(0.0027, 0.0051, 0.0083)), count if cloud.count <= 4 else 0
    for turn in range(4 if cloud.count > 4 else 0):
        best, best_score = -1, 1e-3 * margin * margin if turn else -3e38
        for at in range(cloud.count):
            score = dot(points[at], lean) - cloud.gaps[at]
            if turn:
                away = cross(normal, points[at] - points[picks[0]])
                score = dot(away, away)
                if turn > 1:
                    score = dot(away, points[picks[1]] - points[picks[0]]) * (1.0 if turn == 2 else -1.0)
                score *= margin / (margin + cloud.gaps[at] - nearest)
            best, best_score = (at, score) if score > best_score else (best, best_score)
        if best >= 0:
            picks[count], count = best, count + 1
        elif turn == 1:
            break
    manifold.count = count
    for at in range(4):
        manifold.points[at] = points[picks[at]] if at < count else Vec3(0.0, 0.0, 0.0)
        manifold.gaps[at] = cloud.gaps[picks[at]] if at < count else FAR


@inline
def _nearest(manifold: Manifold) -> float:
    return min(manifold.gaps.x, manifold.gaps.y, manifold.gaps.z, manifold.gaps.w)


@inline
def _place_for(
    manifolds: Array, first: int, count: int, room: int, normal: Vec3, gap: float
) -> tuple[int, bool]:
    """One with that normal; else a free one; else the farthest, if that is farther; else -1."""
    place = -1
    for at in range(first, first + count):
        if dot(manifolds[at].normal, normal) > _SAME_NORMAL:
            return at, True
        place, gap = (at, _nearest(manifolds[at])) if _nearest(manifolds[at]) > gap else (place, gap)
    return first + count if count < room else place, False


@inline
def _inherit(manifold: Manifold, previous: Contacts, before: int, taken: int) -> int:
    """Take the forces of the old manifold with the nearest normal. Each push goes to the nearest point."""
    first, stop = manifolds_of(previous, before)
    best, likeness = -1, 0.9
    for at in range(first, stop):
        this = dot(previous.manifolds[at].normal, manifold.normal)
        best, likeness = (at, this) if this > likeness and not taken >> at - first & 1 else (best, likeness)
    if best < 0:
        return taken
    old = previous.manifolds[best]
    manifold.drag, manifold.twist, manifold.colour = old.drag, old.twist, old.colour
    for source in range(old.count):
        target, least = 0, 3e38
        for at in range(manifold.count):
            away = manifold.points[at] - old.points[source]
            target, least = (at, dot(away, away)) if dot(away, away) < least else (target, least)
        manifold.pushes[target] += old.pushes[source]
    return taken | 1 << best - first


@inline
def _carry_over(
    edges: Edges, contacts: Contacts, previous: Contacts, begin: int, end: int, slop: float
) -> int:
    """Each loop asks for the memory that the next one needs."""
    recall(contacts, previous, begin, end)
    for index in range(begin, end):
        prefetch(previous.ranges, contacts.records[index].previous)
    for index in range(begin, end):
        if contacts.records[index].previous >= 0:
            prefetch(previous.manifolds, manifolds_of(previous, contacts.records[index].previous)[0])
    can_bounce, all_flags = False, 0
    for index in range(begin, end):
        contact, load, taken = contacts.records[index], contacts.loads[index], 0
        is_known = contact.previous >= 0 and previous.loads[contact.previous].generations == load.generations
        flags_before = i64(previous.loads[contact.previous].flags) if is_known else 0
        first, stop = manifolds_of(contacts, index)
        is_deep = stop > first and contact.gap < -2.0 * slop
        load.flags |= WAS_TOUCHING * (flags_before & TOUCHING)
        load.flags |= TANGLED * (is_deep and flags_before & (TOUCHING | TANGLED) != TOUCHING)
        can_bounce, all_flags = (
            can_bounce | (stop > first and contact.restitution > 0.0),
            all_flags | load.flags,
        )
        for place in range(first, stop):
            manifold = contacts.manifolds[place]
            manifold.pushes, manifold.drag = Vec4(0.0, 0.0, 0.0, 0.0), 0.0
            manifold.twist, manifold.colour = 0.0, UNCOLOURED
            if is_known:
                taken = _inherit(manifold, previous, contact.previous, taken)
            manifold.tangle = max(-_nearest(manifold), 0.0) if load.flags & TANGLED else 0.0
            edges.links[place].colour = max(manifold.colour, UNCOLOURED)
    return tallied(can_bounce, all_flags)


@kernel
def _build(
    shapes: Shapes,
    pieces: Pieces,
    places: Places,
    edges: Edges,
    contacts: Contacts,
    previous: Contacts,
    begin: int,
    end: int,
) -> int:
    """Returns the block's `Needs`, packed."""
    convexes, cloud = scratch(Convex, 2), scratch(_Cloud, 1)[0]
    a, b, manifolds = convexes[0], convexes[1], contacts.manifolds
    for index in range(begin, end):
        look_ahead(shapes, pieces, index, end)
        one, other = shapes.records[pieces.pairs[index].a], shapes.records[pieces.pairs[index].b]
        first, count, margin = places.starts[index], 0, one.margin + other.margin
        motion = (other.velocity - one.velocity) * shapes.dt
        is_solved, is_touching = (one.flags | other.flags) & (DYNAMIC | SENSOR) == DYNAMIC, False
        soonest, contact = FAR, contacts.records[places.first_contact + index]
        for at in range(pieces.starts[index], pieces.starts[index + 1]):
            piece = pieces.records[at]
            if piece.state >= MISSED:
                continue
            hulls = set_both(a, b, shapes, pieces, piece)
            normal, closing = piece.normal, -dot(piece.normal, motion)
            time = piece.gap / closing if 0.0 < piece.gap < closing else 0.0
            a.centre -= motion * time
            _touch(cloud, a, b, hulls, piece, piece.gap - closing * time, shapes.slop)
            if not (is_solved or cloud.count):
                _add(cloud, support(b, -normal) - normal * b.radius, piece.gap - closing * time)
            nearest, middle, weights = FAR, Vec3(0.0, 0.0, 0.0), 0.0
            for point in range(cloud.count):
                cloud.gaps[point] = max(cloud.gaps[point] + closing * time, piece.gap)
                nearest = min(nearest, cloud.gaps[point])
            if not cloud.count or (is_solved and nearest - max(closing, 0.0) >= margin):
                continue
            is_touching |= piece.distance <= 0.0
            if nearest - max(closing, 0.0) < soonest:
                for point in range(cloud.count):
                    weight = max(1.0 - (cloud.gaps[point] - nearest) / shapes.slop, 0.0)
                    middle, weights = middle + cloud.points[point] * weight, weights + weight
                soonest, contact.gap = nearest - max(closing, 0.0), nearest
                contact.normal = select(one.entity < other.entity, normal, -normal)
                contact.point = other.centre + other.velocity * (time * shapes.dt) + middle / weights
            place, is_known = _place_for(
                manifolds, first, count, places.starts[index + 1] - first, normal, nearest
            )
            if is_solved and place >= 0:
                manifold, count = manifolds[place], max(count, place + 1 - first)
                for point in range(manifold.count if is_known else 0):
                    _add(cloud, manifold.points[point], manifold.gaps[point])
                if not is_known:
                    manifold.normal, manifold.between = normal, other.centre - one.centre + motion * time
                _reduce(cloud, manifold, 2.0 * shapes.slop)
        low, high = (one, other) if one.entity < other.entity else (other, one)
        is_contact, either, at = soonest < FAR, one.flags | other.flags, places.first_contact + index
        flags = TOUCHING * (is_touching or (is_contact and either & DYNAMIC == 0))
        flags |= CROSSING * (is_contact and not flags and either & SENSOR != 0)
        describe(contact, contacts.loads[at], low, high, flags | WITH_MANIFOLDS)
        contacts.keys[at] = i64(low.part) << 32 | high.part if is_contact else NO_KEY
        contacts.ranges[at] = first << 3 | count
        for place in range(first, places.starts[index + 1]):
            link, manifold, pair = edges.links[place], manifolds[place], pieces.pairs[index]
            link.a = one.entity & INDEX_MASK if one.flags & DYNAMIC else -1
            link.b = other.entity & INDEX_MASK if other.flags & DYNAMIC else -1
            link.colour, link.place, edges.keys[place] = UNSOLVED, manifold.count > 1, contacts.keys[at]
            manifold.friction, manifold.restitution = blend(low, high)
            manifold.shape_a = pair.a if one.flags & (GROUPED | KINEMATIC) else -1
            manifold.shape_b = pair.b if other.flags & (GROUPED | KINEMATIC) else -1
    return _carry_over(
        edges, contacts, previous, places.first_contact + begin, places.first_contact + end, shapes.slop
    )


class ManifoldFinder:
    """It keeps memory between steps, and nothing that affects a result."""

    def __init__(self) -> None:
        self.edges = Edges(count=0)
        self._pieces, self._groups, self._places = Pieces(), shields.Groups(), Places()

    def find(self, shapes: Shapes, pairs: Array, contacts: Contacts, previous: Contacts, team: Team) -> int:
        """For the last of the contacts. Returns the `Needs`, packed."""
        pieces, places, edges, count = self._pieces, self._places, self.edges, len(pairs)
        find_planes(pieces, shapes, pairs, team)
        shields.shield(self._groups, pieces, shapes, team)
        places.update(first_contact=contacts.count - count, starts=np.zeros(count + 1, np.int64))
        np.cumsum(pieces.near[:count], out=places.starts[1:])
        edges.count = contacts.manifold_count = int(places.starts[-1])
        edges.reserve(edges.count, "links", "keys")
        contacts.reserve(edges.count, "manifolds")
        contacts.reserve(contacts.count, "ranges")
        return team.run(_build, shapes, pieces, places, edges, contacts, previous, end=count, grain=128)
