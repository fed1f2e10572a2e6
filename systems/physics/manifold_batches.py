"""Manifolds of one colour, side by side in lanes. The parts of a `Vec4` are a manifold's four points.

Friction acts once for the whole manifold, at its middle, with a torque against twisting.
"""

from __future__ import annotations

from typing import Any

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, length, normalize
from serried.kernels.primitives import LANES, lane_of, maximum, minimum, scratch, select, sqrt
from serried.kernels.records import Bundle, Record, fixed, span, wide
from serried.kernels.scalars import f32, i32
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.contacts import (
    FAR,
    TOUCHING,
    UNSOLVED,
    WAS_TOUCHING,
    Contacts,
    Edges,
    manifolds_of,
)
from serried.systems.collision.shapes import DYNAMIC, KINEMATIC, Shapes, largest
from serried.systems.physics.bodies import Bodies, packed
from serried.systems.physics.graph import LASTING_COLOURS
from serried.systems.physics.inertia import Spreads, times
from serried.systems.physics.rigid import Response, Rigids


class Patch(Record):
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
    push = wide(Vec4)


class Grip(Record):
    """What only the passes after a move read."""

    first_gap = wide(Vec4)
    middle = wide(Vec3)
    levers = wide(Vec4)  # How far each point is from the middle.
    friction = wide(f32)
    mass = wide(f32)
    twist_mass = wide(f32)
    drag = wide(Vec3)
    twist = wide(f32)
    total = wide(f32)
    restitution = wide(f32)
    tangle = wide(f32)
    fall = wide(Vec3)  # What forces add to the relative velocity in a substep.


class _Points(Record):
    arms = fixed(Vec3, 4)
    levers = fixed(Vec3, 4)
    answers = fixed(Vec4, 4)


class ManifoldBatches(Bundle):
    patches = span(Patch)
    grips = span(Grip)
    bias_rate: f32
    mass_scale: f32
    impulse_scale: f32


@inline
def least(four: Any) -> Any:
    return minimum(minimum(four.x, four.y), minimum(four.z, four.w))


@inline
def _arm(shapes: Shapes, spreads: Spreads, bodies: Bodies, index: int, slot: int) -> Vec3:
    """From the centre of mass to the shape's centre. A kinematic shape's slot learns its motion here."""
    shape = shapes.records[index]
    if shape.flags & KINEMATIC:
        bodies.linear[slot], bodies.angular[slot] = (
            packed(shape.velocity, 0.0),
            packed(shapes.spins[index], 0.0),
        )
    if shape.flags & DYNAMIC:
        return shape.centre - spreads.records[shape.entity & INDEX_MASK].centre
    return Vec3(0.0, 0.0, 0.0)


@inline
def _answer(a: Response, b: Response, between: Vec3, point: Vec3, impulse: Vec3) -> tuple[Vec3, Vec3]:
    """What an impulse at a point adds to the relative velocity at B's centre, and to the relative spin."""
    spin_a = times(a.diagonal, a.products, cross(point + between, impulse))
    spin_b = times(b.diagonal, b.products, cross(point, impulse))
    return (a.linear + b.linear) * impulse + cross(spin_a, between), spin_a + spin_b


@inline
def _sliding_mass(a: Response, b: Response, between: Vec3, point: Vec3, normal: Vec3) -> float:
    """The least along any tangent. One number keeps the drag against the slide, which a matrix would not."""
    first = normalize(cross(normal, select(abs(normal.x) < 0.6, Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0))))
    second = cross(normal, first)
    velocity, spin = _answer(a, b, between, point, first)
    of_first = velocity + cross(spin, point)
    velocity, spin = _answer(a, b, between, point, second)
    p, q, r = dot(of_first, first), dot(velocity + cross(spin, point), second), dot(of_first, second)
    most = 0.5 * (p + q)
    if most <= 1e-6 * largest(a.linear + b.linear) or most <= 0.0:
        return 0.0
    p, r = p / most - 1.0, r / most
    return 1.0 / (most * (1.0 + sqrt(p * p + r * r)))


@kernel
def fill(
    shapes: Shapes,
    edges: Edges,
    contacts: Contacts,
    spreads: Spreads,
    bodies: Bodies,
    rigids: Rigids,
    batches: ManifoldBatches,
    begin: int,
    end: int,
) -> None:
    points = scratch(_Points, 1)[0]
    arms, levers, answers = points.arms, points.levers, points.answers
    for index in range(begin, end):
        link, manifold = edges.links[index], contacts.manifolds[index]
        if link.colour == UNSOLVED:
            continue
        patch, grip = batches.patches[link.place // LANES], batches.grips[link.place // LANES]
        lane, normal, contact = link.place & (LANES - 1), manifold.normal, contacts.records[manifold.contact]
        a, b = rigids.responses[link.a], rigids.responses[link.b]
        arm_b = _arm(shapes, spreads, bodies, manifold.shape_b, link.b)
        between = manifold.between + _arm(shapes, spreads, bodies, manifold.shape_a, link.a) - arm_b
        middle, weights, nearest = Vec3(0.0, 0.0, 0.0), 0.0, least(manifold.gaps)
        for at in range(4):
            arms[at] = manifold.points[at] + arm_b
            levers[at] = cross(arms[at], normal)
            weight = max(1.0 - (manifold.gaps[at] - nearest) / shapes.slop, 0.0)
            middle, weights = middle + arms[at] * weight, weights + weight
        middle /= weights
        for at in range(4):
            velocity, spin = _answer(a, b, between, arms[at], normal)
            by_spin = Vec4(
                dot(spin, levers[0]), dot(spin, levers[1]), dot(spin, levers[2]), dot(spin, levers[3])
            )
            answers[at] = by_spin + dot(velocity, normal)
        own, gaps = Vec4(answers[0].x, answers[1].y, answers[2].z, answers[3].w), manifold.gaps
        # A point along whose normal nothing can move is left out.
        floor = 1e-5 * largest(a.linear + b.linear)
        is_used = Vec4(
            (gaps.x < FAR) & (own.x > floor),
            (gaps.y < FAR) & (own.y > floor),
            (gaps.z < FAR) & (own.z > floor),
            (gaps.w < FAR) & (own.w > floor),
        )
        patch.a[lane], patch.b[lane], patch.normal[lane], patch.between[lane] = (
            link.a,
            link.b,
            normal,
            between,
        )
        patch.x[lane] = Vec4(arms[0].x, arms[1].x, arms[2].x, arms[3].x)
        patch.y[lane] = Vec4(arms[0].y, arms[1].y, arms[2].y, arms[3].y)
        patch.z[lane] = Vec4(arms[0].z, arms[1].z, arms[2].z, arms[3].z)
        patch.linear_a[lane], patch.diagonal_a[lane], patch.products_a[lane] = (
            a.linear,
            a.diagonal,
            a.products,
        )
        patch.linear_b[lane], patch.diagonal_b[lane], patch.products_b[lane] = (
            b.linear,
            b.diagonal,
            b.products,
        )
        straight = patch.straight[lane] = dot(normal * normal, a.linear + b.linear)
        patch.own[lane], patch.least_give[lane] = own * is_used, straight * f32(manifold.count)
        patch.from_first[lane] = Vec3(answers[0].y, answers[0].z, answers[0].w)
        patch.among_rest[lane] = Vec3(answers[2].w, answers[1].w, answers[1].z)
        patch.gap[lane] = grip.first_gap[lane] = gaps + manifold.tangle
        patch.push[lane] = manifold.pushes * is_used * bodies.substep

        grip.middle[lane], grip.mass[lane] = middle, _sliding_mass(a, b, between, middle, normal)
        grip.levers[lane] = Vec4(
            length(cross(arms[0] - middle, normal)),
            length(cross(arms[1] - middle, normal)),
            length(cross(arms[2] - middle, normal)),
            length(cross(arms[3] - middle, normal)),
        )
        diagonal = a.diagonal + b.diagonal
        twisting = dot(normal, times(diagonal, a.products + b.products, normal))
        grip.twist_mass[lane] = 1.0 / twisting if twisting > max(1e-5 * largest(diagonal), 0.0) else 0.0
        grip.drag[lane] = (manifold.drag - normal * dot(manifold.drag, normal)) * bodies.substep
        grip.twist[lane], grip.tangle[lane] = manifold.twist * bodies.substep, manifold.tangle
        grip.friction[lane], grip.restitution[lane] = contact.friction, contact.restitution
        grip.total[lane], grip.fall[lane] = 0.0, (b.acceleration - a.acceleration) * bodies.substep


@kernel
def drain(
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
            patch, grip = batches.patches[link.place // LANES], batches.grips[link.place // LANES]
            lane = link.place & (LANES - 1)
            manifold.pushes = lane_of(patch.push, lane) * per_second
            manifold.drag, manifold.twist = (
                lane_of(grip.drag, lane) * per_second,
                grip.twist[lane] * per_second,
            )
            manifold.colour = min(link.colour, LASTING_COLOURS)
            load.impulse += grip.total[lane]
            nearest = min(nearest, least(maximum(lane_of(grip.first_gap, lane), lane_of(patch.gap, lane))))
        lingers = (load.flags & WAS_TOUCHING != 0) & (nearest < shapes.slop)
        load.flags |= TOUCHING * ((load.impulse > 0.0) | lingers)
