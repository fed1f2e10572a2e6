"""Manifolds of one colour, side by side in lanes. The parts of a `Vec4` are a manifold's four points.

Friction acts once for the whole manifold, at its middle, with a torque against twisting.
"""

from __future__ import annotations

from typing import Any

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, length, normalize
from serried.kernels.primitives import LANES, clear_record, lane_of, maximum, minimum, prefetch, select, sqrt
from serried.kernels.records import Record, Workspace, pointer, span, wide
from serried.kernels.scalars import f32, i32, u8
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.contacts.records import (
    FAR,
    TOUCHING,
    WAS_TOUCHING,
    Contacts,
    Edges,
    Link,
    Manifold,
    manifolds_of,
    thinner_of,
)
from serried.systems.collision.geometry.convex import ZERO
from serried.systems.collision.proxies import DYNAMIC, KINEMATIC, Shapes, conveying_of, rolling_of
from serried.systems.physics.bodies.inertia import times
from serried.systems.physics.bodies.state import Bodies, Softness, packed, vector_of
from serried.systems.physics.solver.graph import LASTING_COLORS
from serried.systems.physics.solver.iterations import Extras
from serried.systems.physics.solver.point_batches import Impacts

Lanes = Any
_GENTLE_TURN = 0.4  # In radians a step. Past it, a series for a turning face does more harm than good.


class ManifoldNormals(Record):
    """What every pass reads. A lane or a point with no contact has no `own`, and then does nothing."""

    a = wide(i32)
    b = wide(i32)
    normal = wide(Vec3)
    x = wide(Vec4)  # The points, from B's centre of mass.
    y = wide(Vec4)
    z = wide(Vec4)
    between = wide(Vec3)  # From A's centre of mass to B's.
    linear_a = wide(Vec3)  # The bodies' `Response`.
    diagonal_a = wide(Vec3)
    products_a = wide(Vec3)
    linear_b = wide(Vec3)
    diagonal_b = wide(Vec3)
    products_b = wide(Vec3)
    # The speed that an impulse at one point gives itself; that the first gives the others; and the rest.
    own = wide(Vec4)
    from_first = wide(Vec3)
    among_rest = wide(Vec3)  # 2 and 3, 1 and 3, 1 and 2.
    straight = wide(f32)  # The share of `own` that is not from turning.
    least_give = wide(f32)  # Its points together must be no stiffer than a sphere's one.
    gap = wide(Vec4)
    normal_impulse = wide(Vec4)


class ManifoldFrictions(Record):
    """What only the passes after a move read."""

    first_gap = wide(Vec4)
    middle = wide(Vec3)
    levers = wide(Vec4)  # How far each point is from the middle.
    friction = wide(f32)
    mass = wide(f32)
    twist_mass = wide(f32)
    friction_impulse = wide(Vec3)
    twist = wide(f32)
    total = wide(f32)
    restitution = wide(f32)
    initial_overlap = wide(f32)
    fall = wide(Vec3)  # What forces add to the relative velocity in a substep.


class ManifoldFinishes(Record):
    """What only a batch with rolling resistance or a conveyor has."""

    rolling = wide(f32)  # The most torque for each unit of normal force.
    roll = wide(Vec3)  # The angular impulse of a substep, on b.
    conveying = wide(Vec3)  # What conveyors add to the velocity of b's surface over a's.


class ManifoldBatches(Workspace):
    finishes = span(ManifoldFinishes)
    is_finished = span(u8)
    pairs = span(Pair)  # By contact.
    strikes = pointer(Impacts)
    extras = pointer(Extras)
    normals = span(ManifoldNormals)
    frictions = span(ManifoldFrictions)
    soft: Softness


@inline
def fetch_batch(batches: ManifoldBatches, batch: int) -> None:
    """A pass reads a record in no order that the processor could foresee."""
    prefetch(batches.normals, batch)
    prefetch(batches.frictions, batch)


@inline
def least(four: Any) -> Any:
    return minimum(minimum(four.x, four.y), minimum(four.z, four.w))


@inline
def total(four: Lanes) -> Lanes:
    return (four.x + four.y) + (four.z + four.w)


@inline
def where_positive(test: Lanes, if_so: Lanes, if_not: Lanes) -> Lanes:
    """Point by point."""
    return Vec4(
        select(test.x > 0.0, if_so.x, if_not.x),
        select(test.y > 0.0, if_so.y, if_not.y),
        select(test.z > 0.0, if_so.z, if_not.z),
        select(test.w > 0.0, if_so.w, if_not.w),
    )


@inline
def parting(normals: ManifoldNormals, velocity: Lanes, spin: Lanes) -> Lanes:
    """Along the normal, at each point."""
    swing = cross(normals.normal, spin)
    return normals.x * swing.x + normals.y * swing.y + normals.z * swing.z + dot(velocity, normals.normal)


@inline
def answer(normals: ManifoldNormals, impulse: Lanes, moment: Lanes) -> tuple[Lanes, Lanes]:
    """What an impulse adds to the relative velocity at B's centre, and to the relative spin."""
    spin_a = times(normals.diagonal_a, normals.products_a, moment + cross(normals.between, impulse))
    velocity = (normals.linear_a + normals.linear_b) * impulse + cross(spin_a, normals.between)
    return velocity, spin_a + times(normals.diagonal_b, normals.products_b, moment)


@inline
def answer_at(normals: ManifoldNormals, point: Lanes, impulse: Lanes) -> Lanes:
    """What an impulse at a point adds to the relative velocity there."""
    velocity, spin = answer(normals, impulse, cross(point, impulse))
    return velocity + cross(spin, point)


@inline
def _largest(three: Lanes) -> Lanes:
    return maximum(maximum(three.x, three.y), three.z)


@inline
def _arm(shapes: Shapes, bodies: Bodies, index: int, slot: int) -> Vec3:
    """From the centre of mass to the shape's centre. A kinematic shape's slot learns its motion here."""
    if index >= 0:
        shape = shapes.records[index]
        if shape.flags & DYNAMIC and bodies.linear[slot].w:  # Else it has gone since the step began.
            return shape.centre - bodies.inertias[shape.entity & INDEX_MASK].centre
        if shape.flags & KINEMATIC:
            bodies.linear[slot], bodies.angular[slot] = (
                packed(shape.velocity, 0.0),
                packed(shapes.spins[index], 0.0),
            )
    return Vec3(0.0, 0.0, 0.0)


@inline
def _follow_face(shapes: Shapes, bodies: Bodies, manifold: Manifold, link: Link) -> None:
    """A face that turns curves into the straight path of what rides on it. It gets the speed of the chord."""
    spin, wall = vector_of(bodies.angular[link.a]), vector_of(bodies.linear[link.a])
    sliding = vector_of(bodies.linear[link.b]) - wall - cross(spin, manifold.between)
    arm = manifold.between - shapes.pivots[manifold.shape_a]
    inward = dot(cross(spin, cross(spin, arm) + 2.0 * sliding), manifold.normal)
    if length(spin) * bodies.dt < _GENTLE_TURN:
        bodies.linear[link.a] = packed(wall + manifold.normal * (0.5 * inward * bodies.dt), 0.0)


@inline
def _fill_finish(
    shapes: Shapes, batches: ManifoldBatches, manifold: Manifold, batch: int, lane: int, substep: float
) -> None:
    finishes, pair, normal = batches.finishes[batch], batches.pairs[manifold.pair], manifold.normal
    if not batches.is_finished[batch]:
        clear_record(finishes)
        batches.is_finished[batch] = True
    rolling = max(rolling_of(shapes, pair.a), rolling_of(shapes, pair.b)) * thinner_of(
        shapes, pair.a, pair.b, 0.0
    )
    finishes.rolling[lane] = rolling
    finishes.roll[lane] = (manifold.roll - normal * dot(manifold.roll, normal)) * (substep * (rolling > 0.0))
    finishes.conveying[lane] = conveying_of(shapes, pair.b) - conveying_of(shapes, pair.a)


@inline
def _answers_to(normals: ManifoldNormals, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    velocity, spin = answer(normals, normals.normal, cross(Vec3(x, y, z), normals.normal))
    return parting(normals, velocity, spin)


@inline
def _sliding_mass(normals: ManifoldNormals, point: Lanes) -> Lanes:
    """The least along any tangent. One number keeps the drag against the slide, which a matrix would not."""
    normal = normals.normal
    first = normalize(cross(normal, select(abs(normal.x) < 0.6, Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0))))
    second = cross(normal, first)
    of_first = answer_at(normals, point, first)
    mean = 0.5 * (dot(of_first, first) + dot(answer_at(normals, point, second), second))
    p, r = dot(of_first, first) / mean - 1.0, dot(of_first, second) / mean
    is_free = mean > 1e-6 * _largest(normals.linear_a + normals.linear_b)
    return select(is_free, 1.0 / (mean * (1.0 + sqrt(p * p + r * r))), 0.0)


@inline
def _prepare(normals: ManifoldNormals, frictions: ManifoldFrictions, slop: float, substep: float) -> None:
    x, y, z, normal, gaps = normals.x, normals.y, normals.z, normals.normal, frictions.first_gap
    first, second = _answers_to(normals, x.x, y.x, z.x), _answers_to(normals, x.y, y.y, z.y)
    third, fourth = _answers_to(normals, x.z, y.z, z.z), _answers_to(normals, x.w, y.w, z.w)
    own, none, linear = (
        Vec4(first.x, second.y, third.z, fourth.w),
        Vec4(0.0, 0.0, 0.0, 0.0),
        normals.linear_a + normals.linear_b,
    )
    # A point along whose normal nothing can move is left out.
    normals.own = where_positive(minimum(own - 1e-5 * _largest(linear), 0.5 * FAR - gaps), own, none)
    normals.from_first, normals.among_rest = (
        Vec3(first.y, first.z, first.w),
        Vec3(third.w, second.w, second.z),
    )
    normals.straight = dot(normal * normal, linear)
    # Were it to follow `straight`, a push nearly along a locked axis would fling the body sideways.
    normals.least_give *= _largest(linear)
    normals.gap, normals.normal_impulse = (
        gaps,
        where_positive(normals.own, normals.normal_impulse * substep, none),
    )

    weights = maximum(1.0 - (gaps - least(gaps)) / slop, 0.0)
    middle = frictions.middle = Vec3(dot(x, weights), dot(y, weights), dot(z, weights)) / total(weights)
    x, y, z = x - middle.x, y - middle.y, z - middle.z
    heights = x * normal.x + y * normal.y + z * normal.z
    frictions.levers, frictions.mass = (
        sqrt(maximum(x * x + y * y + z * z - heights * heights, 0.0)),
        _sliding_mass(normals, middle),
    )
    diagonal = normals.diagonal_a + normals.diagonal_b
    twisting = dot(normal, times(diagonal, normals.products_a + normals.products_b, normal))
    frictions.twist_mass = select(twisting > 1e-5 * _largest(diagonal), 1.0 / twisting, 0.0)
    frictions.friction_impulse = (
        frictions.friction_impulse - normal * dot(frictions.friction_impulse, normal)
    ) * substep
    frictions.twist, frictions.fall, frictions.total = (
        frictions.twist * substep,
        frictions.fall * substep,
        0.0,
    )


@kernel
def fill_manifolds(
    shapes: Shapes,
    edges: Edges,
    contacts: Contacts,
    bodies: Bodies,
    batches: ManifoldBatches,
    begin: int,
    end: int,
) -> None:
    """By batch: copy each lane in, and then work out the rest for all at once."""
    by_place, last = edges.by_place, end * LANES - 1
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        fetch_batch(batches, batch + 1)
        batches.is_finished[batch] = False
        for lane in range(LANES):
            index, later = (
                by_place[batch * LANES + lane],
                by_place[min(batch * LANES + lane + 2 * LANES, last)],
            )
            prefetch(contacts.manifolds, later)
            prefetch(edges.links, later)
            ahead = edges.links[max(by_place[min(batch * LANES + lane + LANES, last)], 0)]
            prefetch(bodies.responses, ahead.a)
            prefetch(bodies.responses, ahead.b)
            if index < 0:
                continue
            link, manifold = edges.links[index], contacts.manifolds[index]
            a, b, points = bodies.responses[link.a], bodies.responses[link.b], manifold.points
            arm = _arm(shapes, bodies, manifold.shape_b, link.b)
            normals.between[lane] = manifold.between + _arm(shapes, bodies, manifold.shape_a, link.a) - arm
            if manifold.pair >= 0:
                _fill_finish(shapes, batches, manifold, batch, lane, bodies.substep)
            if manifold.is_turning:
                _follow_face(shapes, bodies, manifold, link)
            normals.a[lane], normals.b[lane], normals.normal[lane] = link.a, link.b, manifold.normal
            normals.x[lane] = Vec4(points[0].x, points[1].x, points[2].x, points[3].x) + arm.x
            normals.y[lane] = Vec4(points[0].y, points[1].y, points[2].y, points[3].y) + arm.y
            normals.z[lane] = Vec4(points[0].z, points[1].z, points[2].z, points[3].z) + arm.z
            normals.linear_a[lane], normals.diagonal_a[lane], normals.products_a[lane] = (
                a.linear,
                a.diagonal,
                a.products,
            )
            normals.linear_b[lane], normals.diagonal_b[lane], normals.products_b[lane] = (
                b.linear,
                b.diagonal,
                b.products,
            )
            normals.least_give[lane], normals.normal_impulse[lane] = (
                f32(manifold.count),
                manifold.normal_forces,
            )
            frictions.first_gap[lane], frictions.initial_overlap[lane] = (
                manifold.gaps + manifold.initial_overlap,
                manifold.initial_overlap,
            )
            frictions.friction_impulse[lane], frictions.twist[lane] = manifold.friction_force, manifold.twist
            frictions.friction[lane], frictions.restitution[lane] = manifold.friction, manifold.restitution
            frictions.fall[lane] = b.acceleration - a.acceleration
        _prepare(normals, frictions, shapes.slop, bodies.substep)


@kernel
def drain_manifolds(
    shapes: Shapes,
    edges: Edges,
    contacts: Contacts,
    bodies: Bodies,
    batches: ManifoldBatches,
    begin: int,
    end: int,
) -> None:
    """By contact."""
    per_second = 1.0 / bodies.substep
    for index in range(begin, end):
        load, nearest = contacts.loads[index], FAR
        first, stop = manifolds_of(contacts, index)
        for at in range(first, stop):
            link, manifold = edges.links[at], contacts.manifolds[at]
            normals, frictions = batches.normals[link.place // LANES], batches.frictions[link.place // LANES]
            lane = link.place & (LANES - 1)
            manifold.normal_forces = lane_of(normals.normal_impulse, lane) * per_second
            manifold.friction_force, manifold.twist = (
                lane_of(frictions.friction_impulse, lane) * per_second,
                frictions.twist[lane] * per_second,
            )
            is_finished = manifold.pair >= 0
            manifold.roll = (
                lane_of(batches.finishes[link.place // LANES].roll, lane) * per_second
                if is_finished
                else ZERO
            )
            manifold.color = min(link.color, LASTING_COLORS)
            load.impulse += frictions.total[lane]
            nearest = min(
                nearest, least(maximum(lane_of(frictions.first_gap, lane), lane_of(normals.gap, lane)))
            )
        lingers = (load.flags & WAS_TOUCHING != 0) & (nearest < shapes.slop)
        load.flags |= TOUCHING * ((load.impulse > 0.0) | lingers)
