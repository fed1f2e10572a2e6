"""From parts with planes to manifolds of up to four points, each with the forces of the last step's."""

from __future__ import annotations

from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import copy_record, prefetch, reserve, run, scratch
from serried.kernels.records import Array, Record, fixed
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.contacts.records import (
    APART,
    CROSSING,
    CRUSHED,
    CRUSHED_STRAIN,
    FAR,
    INITIAL_OVERLAP,
    LEVEL_BITS,
    NEED_BITS,
    NO_KEY,
    SUNK,
    SUNK_STRAIN,
    TOUCHING,
    UNCOLORED,
    UNSOLVED,
    WAS_TOUCHING,
    WITH_MANIFOLDS,
    Contacts,
    Edges,
    Manifold,
    describe,
    end_of,
    manifolds_of,
    tallied,
    thinner_of,
)
from serried.systems.collision.geometry.clipping import MOST_CLIPPED, clip, find_face
from serried.systems.collision.geometry.convex import (
    BLOCK,
    CURVED,
    HALF_SPACE,
    ZERO,
    Convex,
    Polygon,
    support,
)
from serried.systems.collision.narrow.convex_parts import (
    DIRECT,
    FRESH,
    INTERNAL,
    MISSED,
    RECYCLED,
    ConvexPart,
    ConvexParts,
    look_ahead,
    parts_of,
    set_both,
)
from serried.systems.collision.narrow.recycling import note_origin, recycle
from serried.systems.collision.narrow.turning import pivot_motion, place_at_time, turn_of
from serried.systems.collision.proxies import (
    DYNAMIC,
    FINISHED,
    GROUPED,
    KINEMATIC,
    SENSOR,
    TURNING,
    Shapes,
    form_of,
    margin_between,
    motion_between,
)

_SAME_NORMAL = 0.9995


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
def _touch(cloud: _Cloud, a: Convex, b: Convex, part: ConvexPart, gap: float, slop: float) -> None:
    """Where the two meet, as they stand. `gap` is theirs along the part's normal."""
    normal, is_round, cloud.count = part.normal, b.form < BLOCK, 0
    if is_round and b.half.y <= 0.0:
        if part.state != INTERNAL or part.gap == part.distance:
            _add(cloud, -normal * (b.radius + 0.5 * gap), gap)
        return
    faces = scratch(Polygon, 3)
    for is_b in range(2):
        find_face(faces[is_b], b if is_b else a, -normal if is_b else normal)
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
    if least <= gap + 0.05 * slop or part.state == INTERNAL:
        return
    # The faces do not show where they are nearest.
    # The witness of a floor that lies ahead is where they will meet later, and would trip what rolls there.
    is_ahead = part.state != DIRECT and part.distance > 0.0 and part.gap <= slop
    if is_round or (CURVED in (a.form, b.form) and not is_ahead):
        _add(cloud, part.witness - normal * (b.radius + 0.5 * gap), gap)
    elif part.state == DIRECT and gap <= 0.0 and cloud.count:
        cloud.gaps[deepest] = gap
    elif part.state == DIRECT and gap <= 0.0:
        _add(cloud, support(b, -normal) - normal * (0.5 * gap), gap)


@inline
def _rewind(
    cloud: _Cloud, shapes: Shapes, pair: Pair, part: ConvexPart, offset: Vec3, between: Vec3
) -> float:
    """From the gaps at a time of impact to those at the start that close just then.

    Returns the most closing.
    """
    if not cloud.count:
        _add(cloud, part.witness, part.gap)
    motion, most = (shapes.records[pair.b].velocity - shapes.records[pair.a].velocity) * shapes.dt, 0.0
    for at in range(cloud.count):
        point = cloud.points[at] = cloud.points[at] + offset
        swing = cross(turn_of(shapes, pair.b), point) - cross(turn_of(shapes, pair.a), point + between)
        closing = max(-dot(part.normal, motion + swing), 0.0)
        cloud.gaps[at], most = cloud.gaps[at] + closing * part.time, max(closing, most)
    return most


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
    manifold.friction_force, manifold.twist, manifold.color = old.friction_force, old.twist, old.color
    manifold.roll = old.roll
    for source in range(old.count):
        target, least = 0, 3e38
        for at in range(manifold.count):
            away = manifold.points[at] - old.points[source]
            target, least = (at, dot(away, away)) if dot(away, away) < least else (target, least)
        manifold.normal_forces[target] += old.normal_forces[source]
    return taken | 1 << best - first


@kernel
def _make(shapes: Shapes, parts: ConvexParts, contacts: Contacts, index: int, row: int) -> int:
    """The manifolds of a fresh pair, in the room that its range gives. Returns the contact's flags."""
    convexes, cloud, pair = scratch(Convex, 2), scratch(_Cloud, 1)[0], parts.pairs[index]
    a, b, manifolds, contact = convexes[0], convexes[1], contacts.manifolds, contacts.records[row]
    one, other, first, count = shapes.records[pair.a], shapes.records[pair.b], contacts.ranges[row] >> 3, 0
    motion, margin = motion_between(shapes, pair.a, pair.b), margin_between(shapes, one, other)
    either, side = one.flags | other.flags, 1.0 if one.entity < other.entity else -1.0
    is_solved, is_touching, soonest = either & (DYNAMIC | SENSOR) == DYNAMIC, False, FAR
    start, stop = parts_of(parts, index)
    for at in range(start, stop):
        part = parts.records[at]
        if soonest == FAR:
            contact.normal = part.normal * side
        if part.state >= MISSED:
            continue
        normal, closing = part.normal, 0.0 if part.time else -dot(part.normal, motion)
        time = part.gap / closing if 0.0 < part.gap < closing else 0.0
        moved, between = other.velocity * (time * shapes.dt), other.centre - one.centre + motion * time
        if part.time:
            moved = place_at_time(a, b, shapes, pair, part.time)
        else:
            set_both(a, b, shapes, parts, part)
            a.centre -= motion * time
        _touch(cloud, a, b, part, part.gap - closing * time, shapes.slop)
        if part.time:
            # The solver's arms start from where the centres would be if they did not swing round their
            # pivots.
            swung, moved = moved, pivot_motion(shapes, pair.b) * part.time
            between = other.centre - one.centre + moved - pivot_motion(shapes, pair.a) * part.time
            closing = _rewind(cloud, shapes, pair, part, swung - moved, between)
        if not (is_solved or cloud.count):
            _add(cloud, support(b, -normal) - normal * b.radius, part.gap - closing * time)
        nearest, middle, weights = FAR, Vec3(0.0, 0.0, 0.0), 0.0
        for point in range(cloud.count):
            cloud.gaps[point] = max(cloud.gaps[point] + closing * time, part.gap)
            nearest = min(nearest, cloud.gaps[point])
        if not cloud.count or (is_solved and nearest - max(closing, 0.0) >= margin):
            continue
        is_touching |= part.distance <= 0.0
        if nearest - max(closing, 0.0) < soonest:
            for point in range(cloud.count):
                weight = max(1.0 - (cloud.gaps[point] - nearest) / shapes.slop, 0.0)
                middle, weights = middle + cloud.points[point] * weight, weights + weight
            soonest, contact.gap, contact.normal = nearest - max(closing, 0.0), nearest, normal * side
            contact.point = other.centre + moved + middle / weights
        place, is_known = _place_for(manifolds, first, count, parts.near[index], normal, nearest)
        if is_solved and place >= 0:
            manifold, count = manifolds[place], max(count, place + 1 - first)
            for point in range(manifold.count if is_known else 0):
                _add(cloud, manifold.points[point], manifold.gaps[point])
            if not is_known:
                manifold.normal, manifold.between = normal, between
            _reduce(cloud, manifold, 2.0 * shapes.slop)
    contacts.ranges[row] = first << 3 | count
    for place in range(first, first + count):
        note_origin(shapes, pair, manifolds[place], contact.point)
    if soonest == FAR:
        return APART
    return TOUCHING if is_touching or not either & DYNAMIC else CROSSING * (either & SENSOR != 0)


@inline
def _reuse(shapes: Shapes, pair: Pair, contacts: Contacts, previous: Contacts, row: int) -> int:
    contact, first = contacts.records[row], contacts.ranges[row] >> 3
    (start, stop), contact.gap = manifolds_of(previous, contact.previous), FAR
    for at in range(stop - start):
        copy_record(previous.manifolds[start + at], contacts.manifolds[first + at])
        recycle(shapes, pair, contacts.manifolds[first + at])
        contact.gap = min(contact.gap, _nearest(contacts.manifolds[first + at]))
    contact.normal = previous.records[contact.previous].normal
    contact.point = shapes.records[pair.b].centre + contacts.manifolds[first].middle
    return TOUCHING * (contact.gap <= 0.0)


@kernel
def _build(
    shapes: Shapes,
    parts: ConvexParts,
    edges: Edges,
    contacts: Contacts,
    previous: Contacts,
    begin: int,
    end: int,
) -> int:
    """Each pair's contact, its manifolds and their edges. Returns what the block needs, `tallied`."""
    first_row, can_bounce, all_flags = contacts.count - len(parts.pairs), False, 0
    has_arm = GROUPED | KINEMATIC | DYNAMIC * (parts.has_riders != 0)
    for index in range(begin, end):
        look_ahead(shapes, parts, index, end)
        ahead = contacts.records[first_row + min(index + 4, end - 1)].previous
        prefetch(previous.manifolds, manifolds_of(previous, ahead)[0] if ahead >= 0 else 0)
        row, pair, action = first_row + index, parts.pairs[index], parts.actions[index]
        one, other, contact, load = (
            shapes.records[pair.a],
            shapes.records[pair.b],
            contacts.records[row],
            contacts.loads[row],
        )
        low, high, side = (one, other, 1.0) if one.entity < other.entity else (other, one, -1.0)
        contact.normal, contact.gap, contact.point, flags = parts.hints[index] * side, 0.0, ZERO, APART
        if action == RECYCLED:
            flags = _reuse(shapes, pair, contacts, previous, row)
        elif action == FRESH:
            flags = _make(shapes, parts, contacts, begin=index, end=row)
        first, stop, taken = (
            contacts.ranges[row] >> 3,
            (contacts.ranges[row] >> 3) + (contacts.ranges[row] & 7),
            0,
        )
        before = (
            i64(previous.loads[contact.previous].flags) if contact.previous >= 0 and flags != APART else 0
        )
        is_deep = stop > first and contact.gap < -2.0 * shapes.slop
        flags |= WAS_TOUCHING * (before & TOUCHING) | INITIAL_OVERLAP * (
            is_deep and before & (TOUCHING | INITIAL_OVERLAP) != TOUCHING
        )
        if stop > first and not flags & INITIAL_OVERLAP:
            is_placed = contact.previous < 0 and contact.gap < shapes.slop  # So its load is yet to show.
            strain = -contact.gap / thinner_of(shapes, pair.a, pair.b)
            flags |= (
                SUNK * ((strain > SUNK_STRAIN or is_placed) and contacts.manifolds[first].count > 2)
                | CRUSHED * (strain > CRUSHED_STRAIN)
                | before & LEVEL_BITS
            )
        describe(contact, load, low, high, flags | WITH_MANIFOLDS)
        if flags == APART and form_of(one.flags) >= HALF_SPACE:
            contacts.keys[row] = NO_KEY
        can_bounce, all_flags = can_bounce | (stop > first and contact.restitution > 0.0), all_flags | flags
        for place in range(stop, first + parts.near[index]):
            edges.links[place].color = UNSOLVED
        for place in range(first, stop):
            link, manifold = edges.links[place], contacts.manifolds[place]
            if action == FRESH:
                manifold.normal_forces, manifold.friction_force, manifold.twist, manifold.color = (
                    0.0,
                    0.0,
                    0.0,
                    UNCOLORED,
                )
                manifold.roll = 0.0
                taken = _inherit(manifold, previous, contact.previous, taken) if contact.previous >= 0 else 0
            manifold.initial_overlap = max(-_nearest(manifold), 0.0) if flags & INITIAL_OVERLAP else 0.0
            manifold.friction, manifold.restitution = contact.friction, contact.restitution
            manifold.shape_a = pair.a if one.flags & has_arm else -1
            manifold.shape_b = pair.b if other.flags & has_arm else -1
            has_faces = form_of(one.flags) >= BLOCK and form_of(one.flags) != CURVED
            manifold.is_turning = one.flags & TURNING != 0 and has_faces and one.radius > other.radius
            manifold.pair = row if (one.flags | other.flags) & FINISHED else -1
            link.a, link.b = end_of(one), end_of(other)
            link.color, link.place, edges.keys[place] = (
                max(manifold.color, UNCOLORED),
                manifold.count > 1,
                contacts.keys[row],
            )
    return tallied(can_bounce, all_flags)


@driver
def find_manifolds(
    shapes: Shapes,
    parts: ConvexParts,
    edges: Edges,
    contacts: Contacts,
    previous: Contacts,
    begin: int,
    end: int,
) -> int:
    """Once the parts have their planes. Returns what they need, `tallied`."""
    count, total = len(parts.pairs), 0
    reserve(contacts, contacts.count, "ranges")
    for index in range(count):
        contacts.ranges[contacts.count - count + index] = total << 3 | parts.near[index]
        total += parts.near[index]
    edges.count = contacts.manifold_count = total
    reserve(edges, total, "links", "keys")
    reserve(contacts, total, "manifolds")
    return run(
        parts.pool,
        _build,
        shapes,
        parts,
        edges,
        contacts,
        previous,
        end=count,
        grain=64 if count < 4096 else 256 + (count >> NEED_BITS - 1),
    )
