"""Restitution. Before each substep, the pairs that will strike in it are reflected.

The strikes that share a body are solved together, and those that they set off come in the next round (Smith
et al., "Reflections on simultaneous impact", 2012). At a restitution of 1 that conserves energy, a symmetric
blow stays symmetric, and a Newton's cradle works. Restitution applied after solving does none of these.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import gather, lane_bits, lowest_bit, maximum, minimum, scatter, select
from serried.kernels.records import Array
from serried.kernels.scalars import i64
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.physics.bodies.state import Bodies
from serried.systems.physics.solver.manifold_batches import (
    ManifoldBatches,
    ManifoldNormals,
    answer_at,
    fetch_batch,
    parting,
    total,
    where_positive,
)
from serried.systems.physics.solver.manifold_passes import add_to, apply_to_both, gather_both, relative_motion
from serried.systems.physics.solver.point_batches import Batches, Impact, Impacts, Normals
from serried.systems.physics.solver.point_passes import (
    apply_rim_torque,
    apply_to_points,
    sliding_of,
    spins_of,
    within_cone,
)

Lanes = Any
_SETTLED = 1e-4  # Of an impulse: a change that is no longer made.
_NONE = Vec4(0.0, 0.0, 0.0, 0.0)


@inline
def _note(bodies: Bodies, strikes: Impacts, batch: int, ends: Any, bits: int) -> bool:
    """Count the strikes on each body, up to two. Returns whether the batch has any."""
    strikes.struck[batch] = strikes.shared[batch] = left = bits
    while left:
        for slot in ends.a[lowest_bit(left)], ends.b[lowest_bit(left)]:
            if bodies.linear[slot].w and bodies.strikes[slot] < 2:
                bodies.strikes[slot] += 1
        left &= left - 1
    return bits != 0


@inline
def _aim(
    strike: Impact,
    is_struck: Lanes,
    speed: Lanes,
    gap: Lanes,
    restitution: Lanes,
    mass: Lanes,
    substep: float,
) -> None:
    strike.target, strike.mass, strike.impulse = -restitution * speed, select(is_struck, mass, 0.0), 0.0
    strike.delay, strike.is_shared = select(is_struck, minimum(maximum(gap, 0.0) / -speed, substep), 0.0), 0.0


@inline
def _shares_a_body(bodies: Bodies, strikes: Impacts, batch: int, ends: Any) -> bool:
    left, bits = i64(strikes.shared[batch]), 0
    while left:
        lane, left = lowest_bit(left), left & left - 1
        if max(bodies.strikes[ends.a[lane]], bodies.strikes[ends.b[lane]]) > 1:
            strikes.records[batch].is_shared[lane], bits = 1.0, bits | 1 << lane
    strikes.shared[batch] = bits
    return bits != 0


@inline
def _correction(strike: Impact, speed: Lanes, is_due: Lanes) -> Lanes:
    """The change in each impulse that brings its pair to its target."""
    change = maximum((strike.target - speed) * strike.mass, -strike.impulse)
    change = select(is_due & (abs(change) > _SETTLED * strike.impulse), change, 0.0)
    strike.impulse += change
    return change


@inline
def _forget(bodies: Bodies, ends: Any, bits: int) -> None:
    while bits:
        for slot in ends.a[lowest_bit(bits)], ends.b[lowest_bit(bits)]:
            if bodies.strikes[slot]:
                bodies.strikes[slot] = 0
        bits &= bits - 1


@inline
def _closing(bodies: Bodies, normals: Normals) -> Lanes:
    """B's velocity relative to A's, once the substep's gravity has acted."""
    (velocity_a, inverse_a), (velocity_b, inverse_b) = (
        gather(bodies.linear, normals.a),
        gather(bodies.linear, normals.b),
    )
    falls = select(inverse_b > 0.0, bodies.substep, 0.0) - select(inverse_a > 0.0, bodies.substep, 0.0)
    return velocity_b - velocity_a + bodies.gravity * falls


@kernel
def find_point_strikes(bodies: Bodies, batches: Batches, begin: int, end: int) -> int:
    """Returns how many batches have one."""
    count = 0
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        shift = gather(bodies.shift, normals.b)[0] - gather(bodies.shift, normals.a)[0]
        speed, gap = (
            dot(_closing(bodies, normals), normals.normal),
            frictions.first_gap + dot(shift, normals.normal),
        )
        closes = gap + speed * bodies.substep < 0.0
        # After a bounce a body starts from behind the surface, as its mirror image; that is no overlap.
        normals.gap = select(closes | (frictions.restitution <= 0.0), gap, maximum(gap, 1e-9))
        is_struck = closes & (speed < -bodies.bounce_threshold) & (frictions.restitution > 0.0)
        if _note(bodies, batches.strikes, batch, normals, lane_bits(is_struck)):
            _aim(
                batches.strikes.records[batch],
                is_struck,
                speed,
                gap,
                frictions.restitution,
                normals.mass,
                bodies.substep,
            )
            count += 1
    return count


@kernel
def share_point_strikes(bodies: Bodies, batches: Batches, begin: int, end: int) -> int:
    """One iteration over those that share a body. Returns how many batches have yet to settle."""
    count = 0
    for batch in range(begin, end):
        normals, strike = batches.normals[batch], batches.strikes.records[batch]
        if _shares_a_body(bodies, batches.strikes, batch, normals):
            change = _correction(
                strike, dot(_closing(bodies, normals), normals.normal), strike.is_shared > 0.0
            )
            apply_to_points(bodies.linear, normals, normals.normal * change)
            count += lane_bits(change != 0.0) != 0
    return count


@kernel
def deal_point_strikes(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """Reflect those that stand alone, and add friction to all."""
    for batch in range(begin, end):
        if not batches.strikes.struck[batch]:
            continue
        normals, frictions, strike = (
            batches.normals[batch],
            batches.frictions[batch],
            batches.strikes.records[batch],
        )
        _forget(bodies, normals, i64(batches.strikes.struck[batch]))
        (shift_a, arm_a), (shift_b, arm_b) = gather(bodies.shift, normals.a), gather(bodies.shift, normals.b)
        relative = _closing(bodies, normals)
        change = _correction(strike, dot(relative, normals.normal), strike.is_shared == 0.0)
        slide = sliding_of(spins_of(bodies.angular, normals), normals.normal, relative, arm_a, arm_b)
        friction_impulse = within_cone(-slide * frictions.mass, frictions.friction * strike.impulse)
        whole = normals.normal * strike.impulse + friction_impulse
        apply_to_points(bodies.linear, normals, normals.normal * change + friction_impulse)
        apply_to_points(bodies.linear_before, normals, whole)  # The next substep must not repeat it.
        for angular in bodies.angular, bodies.angular_before:
            apply_rim_torque(angular, spins_of(angular, normals), normals, friction_impulse, arm_a, arm_b)
        early = whole * strike.delay  # Until they strike, the bodies keep their old velocities.
        scatter(bodies.shift, normals.a, shift_a + early * gather(bodies.linear, normals.a)[1], arm_a)
        scatter(bodies.shift, normals.b, shift_b - early * gather(bodies.linear, normals.b)[1], arm_b)
        frictions.total += strike.impulse


@inline
def _mass_along(normals: ManifoldNormals, point: Lanes, direction: Lanes) -> Lanes:
    effect = dot(answer_at(normals, point, direction), direction)
    return select(effect > 0.0, 1.0 / effect, 0.0)


@inline
def _motion(bodies: Bodies, normals: ManifoldNormals) -> tuple[Lanes, Lanes]:
    return relative_motion(gather_both(bodies.linear, bodies.angular, normals), normals)


@inline
def _strike_at(linear: Array, angular: Array, normals: ManifoldNormals, point: Lanes, impulse: Lanes) -> None:
    apply_to_both(
        linear, angular, gather_both(linear, angular, normals), normals, impulse, cross(point, impulse)
    )


@kernel
def find_manifold_strikes(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> int:
    """Each is one blow at the middle of the points that strike, so that a box that lands flat leaves flat."""
    count = 0
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        fetch_batch(batches, batch + 1)
        shift, turn = relative_motion(gather_both(bodies.shift, bodies.turned, normals), normals)
        velocity, spin = _motion(bodies, normals)
        gap = frictions.first_gap + parting(normals, shift, turn)
        speeds = parting(normals, velocity + frictions.fall, spin)
        sinks = -(gap + speeds * bodies.substep)
        normals.gap = select(frictions.restitution > 0.0, where_positive(sinks, gap, maximum(gap, 1e-9)), gap)
        weights = where_positive(
            minimum(minimum(sinks, -speeds - bodies.bounce_threshold), normals.own), -speeds, _NONE
        )
        is_struck = (total(weights) > 0.0) & (frictions.restitution > 0.0)
        if _note(bodies, batches.strikes, batch, normals, lane_bits(is_struck)):
            weights, strike = (
                select(is_struck, weights / total(weights), weights * 0.0),
                batches.strikes.records[batch],
            )
            strike.point = Vec3(dot(normals.x, weights), dot(normals.y, weights), dot(normals.z, weights))
            mass = _mass_along(normals, strike.point, normals.normal)
            _aim(
                strike,
                is_struck,
                dot(speeds, weights),
                dot(gap, weights),
                frictions.restitution,
                mass,
                bodies.substep,
            )
            count += 1
    return count


@kernel
def share_manifold_strikes(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> int:
    """As `share_point_strikes`."""
    count = 0
    for batch in range(begin, end):
        normals, strike = batches.normals[batch], batches.strikes.records[batch]
        if _shares_a_body(bodies, batches.strikes, batch, normals):
            velocity, spin = _motion(bodies, normals)
            speed = dot(velocity + batches.frictions[batch].fall + cross(spin, strike.point), normals.normal)
            change = _correction(strike, speed, strike.is_shared > 0.0)
            _strike_at(bodies.linear, bodies.angular, normals, strike.point, normals.normal * change)
            count += lane_bits(change != 0.0) != 0
    return count


@kernel
def deal_manifold_strikes(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """As `deal_point_strikes`."""
    for batch in range(begin, end):
        if not batches.strikes.struck[batch]:
            continue
        normals, frictions, strike = (
            batches.normals[batch],
            batches.frictions[batch],
            batches.strikes.records[batch],
        )
        _forget(bodies, normals, i64(batches.strikes.struck[batch]))
        (velocity, spin), normal, point = _motion(bodies, normals), normals.normal, strike.point
        slide = velocity + cross(spin, point)
        change = _correction(strike, dot(slide + frictions.fall, normal), strike.is_shared == 0.0)
        slide += answer_at(normals, point, normal * change)
        slide -= normal * dot(slide, normal)
        stopping = -dot(slide, slide) * _mass_along(normals, point, slide)
        friction_impulse = within_cone(slide * stopping, frictions.friction * strike.impulse)
        whole = normal * strike.impulse + friction_impulse
        _strike_at(bodies.linear, bodies.angular, normals, point, normal * change + friction_impulse)
        _strike_at(bodies.linear_before, bodies.angular_before, normals, point, whole)
        add_to(bodies.shift, normals.a, whole * strike.delay * normals.linear_a)
        add_to(bodies.shift, normals.b, -whole * strike.delay * normals.linear_b)
        frictions.total += strike.impulse
