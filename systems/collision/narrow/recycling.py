"""Sparing a pair the narrow phase, by what it found in the last step.

A pair that has moved and turned little since its manifolds were made keeps their points and normals, and only
their gaps follow the motion (Catto's contact recycling, in Box3D). They are always worked out from the first
poses, so no error builds up. A pair that was apart is first tried along the axis that parted it.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize
from serried.kernels.primitives import prefetch, scratch, select
from serried.kernels.scalars import i64
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.contacts.records import (
    APART,
    INITIAL_OVERLAP,
    Contacts,
    Manifold,
    generations_of,
    manifolds_of,
    recall,
)
from serried.systems.collision.geometry.convex import CURVED, HALF_SPACE, ZERO, Convex
from serried.systems.collision.geometry.sat import gap_along
from serried.systems.collision.narrow.convex_parts import (
    FRESH,
    RECYCLED,
    STAYS_APART,
    ConvexParts,
    look_ahead,
    pushed_end,
    put_in_order,
)
from serried.systems.collision.proxies import (
    DIRECTED,
    DYNAMIC,
    SENSOR,
    Shapes,
    digest_of_shape,
    form_of,
    is_sphere,
    margin_between,
    set_part,
    thickness_of,
)

_MOST_DRIFT, _MOST_DRIFT_SHARE = 4.0, 0.06  # In slops, and of the thinner shape's thickness.
_MOST_TILT = 5e-4  # In radians, of a curved shape, whose points run round its rim as it tilts.


@inline
def _rotation(shapes: Shapes, index: int) -> Quat:
    return Quat(0.0, 0.0, 0.0, 1.0) if is_sphere(shapes, index) else shapes.boxes[index].rotation


@inline
def _turn_since(shapes: Shapes, index: int, first: Quat) -> Vec3:
    """As an axis times a small angle."""
    now = _rotation(shapes, index)
    x, y, z, w = now * inverse(first)
    return Vec3(x, y, z) * (0.0 if now == first else 2.0 if w > 0.0 else -2.0)


@inline
def _digest(shapes: Shapes, pair: Pair) -> int:
    a, b = digest_of_shape(shapes, pair.a), digest_of_shape(shapes, pair.b)
    is_directed = (shapes.records[pair.a].flags | shapes.records[pair.b].flags) & DIRECTED
    return (a + 2 * b) * (a != 0 and b != 0 and not is_directed)


@inline
def _allowance(shapes: Shapes, pair: Pair) -> float:
    """How far a pair may drift, less how far it will go in this step."""
    a, b, thinner = shapes.records[pair.a], shapes.records[pair.b], thickness_of(shapes, pair.b)
    if form_of(a.flags) < HALF_SPACE:
        thinner = min(thinner, thickness_of(shapes, pair.a))
    swing = margin_between(shapes, a, b) - 2.0 * shapes.margin
    limit = min(_MOST_DRIFT * shapes.slop, _MOST_DRIFT_SHARE * thinner)
    return limit - length(b.velocity - a.velocity) * shapes.dt - swing


@inline
def note_origin(shapes: Shapes, pair: Pair, manifold: Manifold, point: Vec3) -> None:
    """For a new manifold."""
    centre = shapes.records[pair.b].centre
    manifold.first_gaps, manifold.middle = manifold.gaps, point - centre
    manifold.offset, manifold.digest = (
        centre - shapes.records[pair.a].centre,
        _digest(shapes, pair) * (_allowance(shapes, pair) > 0.0),
    )
    manifold.rotation_a, manifold.rotation_b = _rotation(shapes, pair.a), _rotation(shapes, pair.b)


@inline
def _drift(shapes: Shapes, pair: Pair, old: Manifold) -> tuple[Vec3, Vec3, Vec3]:
    shift = shapes.records[pair.b].centre - shapes.records[pair.a].centre - old.offset
    return shift, _turn_since(shapes, pair.a, old.rotation_a), _turn_since(shapes, pair.b, old.rotation_b)


@inline
def _can_recycle(shapes: Shapes, pair: Pair, old: Manifold) -> bool:
    if not old.digest or old.digest != _digest(shapes, pair):
        return False
    shift, turn_a, turn_b = _drift(shapes, pair, old)
    a, b = shapes.records[pair.a], shapes.records[pair.b]
    if CURVED in (form_of(a.flags), form_of(b.flags)) and length(turn_b - turn_a) > _MOST_TILT:
        return False
    swing = length(turn_a) * a.radius + length(turn_b) * b.radius
    return length(shift) + swing < _allowance(shapes, pair)


@inline
def recycle(shapes: Shapes, pair: Pair, manifold: Manifold) -> None:
    """Bring the gaps of a copy up to date."""
    (shift, turn_a, turn_b), normal, points = _drift(shapes, pair, manifold), manifold.normal, manifold.points
    swing = cross(normal, turn_b - turn_a)
    swings = Vec4(dot(points[0], swing), dot(points[1], swing), dot(points[2], swing), dot(points[3], swing))
    manifold.gaps = manifold.first_gaps + (swings + dot(normal, shift - cross(turn_a, manifold.between)))


@inline
def _stays_apart(shapes: Shapes, pair: Pair, axis: Vec3) -> bool:
    one, other, convexes = shapes.records[pair.a], shapes.records[pair.b], scratch(Convex, 2)
    for is_b in range(2):
        set_part(convexes[is_b], shapes, pair.b if is_b else pair.a, other.centre)
    closing = min(dot(axis, other.velocity - one.velocity) * shapes.dt, 0.0)
    return gap_along(convexes[0], convexes[1], axis) + closing > margin_between(shapes, one, other)


@kernel
def choose_actions(
    shapes: Shapes, parts: ConvexParts, contacts: Contacts, previous: Contacts, begin: int, end: int
) -> None:
    """Match each pair with the last step's contact. These pairs are the last of the contacts."""
    first = contacts.count - len(parts.pairs)
    for index in range(begin, end):
        look_ahead(shapes, parts, index, end)
        put_in_order(shapes, parts, index)
        one, other = shapes.records[parts.pairs[index].a], shapes.records[parts.pairs[index].b]
        low, high = (one, other) if one.entity < other.entity else (other, one)
        contacts.keys[first + index] = i64(low.key) << 32 | high.key
        contacts.loads[first + index].generations = generations_of(low.entity, high.entity)
    recall(contacts, previous, first + begin, first + end)
    for index in range(first + begin, first + end):
        contact = contacts.records[index]
        if (
            contact.previous >= 0
            and previous.loads[contact.previous].generations == contacts.loads[index].generations
        ):
            prefetch(previous.manifolds, manifolds_of(previous, contact.previous)[0])
            prefetch(previous.records, contact.previous)
        else:
            contact.previous = -1
    for index in range(begin, end):
        pair, before, action, hint = parts.pairs[index], contacts.records[first + index].previous, FRESH, ZERO
        one, other = shapes.records[pair.a], shapes.records[pair.b]
        flags = i64(previous.loads[before].flags) if before >= 0 else APART
        if before >= 0:
            hint = previous.records[before].normal * (1.0 if one.entity < other.entity else -1.0)
        if flags & APART and form_of(one.flags) < HALF_SPACE:
            hint = hint if before >= 0 else normalize(other.centre - one.centre)
            action = STAYS_APART if _stays_apart(shapes, pair, hint) else FRESH
            hint, parts.near[index] = select(before >= 0 or action == STAYS_APART, hint, ZERO), 0
        elif (
            not flags & (APART | INITIAL_OVERLAP)
            and (one.flags | other.flags) & (DYNAMIC | SENSOR) == DYNAMIC
        ):
            start, stop = manifolds_of(previous, before)
            if stop > start and _can_recycle(shapes, pair, previous.manifolds[start]):
                action, parts.near[index] = RECYCLED, stop - start
        parts.actions[index], parts.hints[index], parts.were_solved[index] = action, hint, not flags & APART
        if action == FRESH and pushed_end(shapes, pair) >= 0:
            parts.is_stale[pushed_end(shapes, pair)] = True
