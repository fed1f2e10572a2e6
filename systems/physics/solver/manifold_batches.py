"""Manifolds of one colour, side by side in lanes. The parts of a `Vec4` are a manifold's four points.

Friction acts once for the whole manifold, at its middle, with a torque against twisting.
"""

from __future__ import annotations

from typing import Any

from serried.ecs.ids import INDEX_MASK
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, normalize
from serried.kernels.primitives import LANES, lane_of, maximum, minimum, prefetch, select, sqrt
from serried.kernels.records import Record, Workspace, span, wide
from serried.kernels.scalars import f32, i32
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.collision.contacts.records import (
    FAR,
    TOUCHING,
    WAS_TOUCHING,
    Contacts,
    Edges,
    manifolds_of,
)
from serried.systems.collision.proxies import DYNAMIC, KINEMATIC, Shapes
from serried.systems.physics.bodies.inertia import times
from serried.systems.physics.bodies.state import Bodies, Softness, packed
from serried.systems.physics.solver.graph import LASTING_COLOURS

Lanes = Any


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


class ManifoldBatches(Workspace):
    patches = span(Patch)
    grips = span(Grip)
    soft: Softness


@inline
def fetch_batch(batches: ManifoldBatches, batch: int) -> None:
    """A pass reads a record in no order that the processor could foresee."""
    prefetch(batches.patches, batch)
    prefetch(batches.grips, batch)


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
def parting(patch: Patch, velocity: Lanes, spin: Lanes) -> Lanes:
    """Along the normal, at each point."""
    swing = cross(patch.normal, spin)
    return patch.x * swing.x + patch.y * swing.y + patch.z * swing.z + dot(velocity, patch.normal)


@inline
def answer(patch: Patch, impulse: Lanes, moment: Lanes) -> tuple[Lanes, Lanes]:
    """What an impulse adds to the relative velocity at B's centre, and to the relative spin."""
    spin_a = times(patch.diagonal_a, patch.products_a, moment + cross(patch.between, impulse))
    velocity = (patch.linear_a + patch.linear_b) * impulse + cross(spin_a, patch.between)
    return velocity, spin_a + times(patch.diagonal_b, patch.products_b, moment)


@inline
def answer_at(patch: Patch, point: Lanes, impulse: Lanes) -> Lanes:
    """What an impulse at a point adds to the relative velocity there."""
    velocity, spin = answer(patch, impulse, cross(point, impulse))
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
            return shape.centre - bodies.spreads[shape.entity & INDEX_MASK].centre
        if shape.flags & KINEMATIC:
            bodies.linear[slot], bodies.angular[slot] = (
                packed(shape.velocity, 0.0),
                packed(shapes.spins[index], 0.0),
            )
    return Vec3(0.0, 0.0, 0.0)


@inline
def _answers_to(patch: Patch, x: Lanes, y: Lanes, z: Lanes) -> Lanes:
    velocity, spin = answer(patch, patch.normal, cross(Vec3(x, y, z), patch.normal))
    return parting(patch, velocity, spin)


@inline
def _sliding_mass(patch: Patch, point: Lanes) -> Lanes:
    """The least along any tangent. One number keeps the drag against the slide, which a matrix would not."""
    normal = patch.normal
    first = normalize(cross(normal, select(abs(normal.x) < 0.6, Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0))))
    second = cross(normal, first)
    of_first = answer_at(patch, point, first)
    mean = 0.5 * (dot(of_first, first) + dot(answer_at(patch, point, second), second))
    p, r = dot(of_first, first) / mean - 1.0, dot(of_first, second) / mean
    is_free = mean > 1e-6 * _largest(patch.linear_a + patch.linear_b)
    return select(is_free, 1.0 / (mean * (1.0 + sqrt(p * p + r * r))), 0.0)


@inline
def _prepare(patch: Patch, grip: Grip, slop: float, substep: float) -> None:
    x, y, z, normal, gaps = patch.x, patch.y, patch.z, patch.normal, grip.first_gap
    first, second = _answers_to(patch, x.x, y.x, z.x), _answers_to(patch, x.y, y.y, z.y)
    third, fourth = _answers_to(patch, x.z, y.z, z.z), _answers_to(patch, x.w, y.w, z.w)
    own, none, linear = (
        Vec4(first.x, second.y, third.z, fourth.w),
        Vec4(0.0, 0.0, 0.0, 0.0),
        patch.linear_a + patch.linear_b,
    )
    # A point along whose normal nothing can move is left out.
    patch.own = where_positive(minimum(own - 1e-5 * _largest(linear), 0.5 * FAR - gaps), own, none)
    patch.from_first, patch.among_rest = Vec3(first.y, first.z, first.w), Vec3(third.w, second.w, second.z)
    patch.straight = dot(normal * normal, linear)
    # Were it to follow `straight`, a push nearly along a locked axis would fling the body sideways.
    patch.least_give *= _largest(linear)
    patch.gap, patch.push = gaps, where_positive(patch.own, patch.push * substep, none)

    weights = maximum(1.0 - (gaps - least(gaps)) / slop, 0.0)
    middle = grip.middle = Vec3(dot(x, weights), dot(y, weights), dot(z, weights)) / total(weights)
    x, y, z = x - middle.x, y - middle.y, z - middle.z
    heights = x * normal.x + y * normal.y + z * normal.z
    grip.levers, grip.mass = (
        sqrt(maximum(x * x + y * y + z * z - heights * heights, 0.0)),
        _sliding_mass(patch, middle),
    )
    diagonal = patch.diagonal_a + patch.diagonal_b
    twisting = dot(normal, times(diagonal, patch.products_a + patch.products_b, normal))
    grip.twist_mass = select(twisting > 1e-5 * _largest(diagonal), 1.0 / twisting, 0.0)
    grip.drag = (grip.drag - normal * dot(grip.drag, normal)) * substep
    grip.twist, grip.fall, grip.total = grip.twist * substep, grip.fall * substep, 0.0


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
        patch, grip = batches.patches[batch], batches.grips[batch]
        fetch_batch(batches, batch + 1)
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
            patch.between[lane] = manifold.between + _arm(shapes, bodies, manifold.shape_a, link.a) - arm
            patch.a[lane], patch.b[lane], patch.normal[lane] = link.a, link.b, manifold.normal
            patch.x[lane] = Vec4(points[0].x, points[1].x, points[2].x, points[3].x) + arm.x
            patch.y[lane] = Vec4(points[0].y, points[1].y, points[2].y, points[3].y) + arm.y
            patch.z[lane] = Vec4(points[0].z, points[1].z, points[2].z, points[3].z) + arm.z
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
            patch.least_give[lane], patch.push[lane] = f32(manifold.count), manifold.pushes
            grip.first_gap[lane], grip.tangle[lane] = manifold.gaps + manifold.tangle, manifold.tangle
            grip.drag[lane], grip.twist[lane] = manifold.drag, manifold.twist
            grip.friction[lane], grip.restitution[lane] = manifold.friction, manifold.restitution
            grip.fall[lane] = b.acceleration - a.acceleration
        _prepare(patch, grip, shapes.slop, bodies.substep)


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
