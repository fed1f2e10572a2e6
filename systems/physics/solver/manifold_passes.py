"""The passes of `point_passes`, for manifolds. Each works on eight at once.

A manifold's points lean on each other, so they are gone over several times before the bodies are touched.
"""

from typing import Any

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import gather, lane_bits, maximum, minimum, prefetch, scatter, select
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.physics.bodies.inertia import times
from serried.systems.physics.bodies.state import Bodies
from serried.systems.physics.solver.manifold_batches import (
    ManifoldBatches,
    Patch,
    answer,
    answer_at,
    fetch_batch,
    least,
    parting,
    total,
    where_positive,
)
from serried.systems.physics.solver.point_passes import within_cone

Lanes = Any
_ROUNDS = 3
_NONE = Vec4(0.0, 0.0, 0.0, 0.0)


@inline
def _gathered(linear: Array, angular: Array, patch: Patch) -> tuple[Any, Any, Any, Any]:
    return (
        gather(linear, patch.a),
        gather(linear, patch.b),
        gather(angular, patch.a),
        gather(angular, patch.b),
    )


@inline
def _relative(both: Any, patch: Patch) -> tuple[Lanes, Lanes]:
    """B's motion as A sees it: that of B's centre, and its turning."""
    (velocity_a, _), (velocity_b, _), (spin_a, _), (spin_b, _) = both
    return velocity_b - velocity_a - cross(spin_a, patch.between), spin_b - spin_a


@inline
def _pushed(patch: Patch, push: Lanes) -> tuple[Lanes, Lanes]:
    """The impulse on B of a push at each point, and its moment about B's centre."""
    moment = Vec3(dot(patch.x, push), dot(patch.y, push), dot(patch.z, push))
    return patch.normal * total(push), cross(moment, patch.normal)


@inline
def _add(column: Array, slots: Any, change: Lanes) -> None:
    vector, number = gather(column, slots)
    scatter(column, slots, vector + change, number)


@inline
def _apply(linear: Array, angular: Array, both: Any, patch: Patch, impulse: Lanes, moment: Lanes) -> None:
    turn_a = times(patch.diagonal_a, patch.products_a, moment + cross(patch.between, impulse))
    scatter(linear, patch.a, both[0][0] - impulse * patch.linear_a, both[0][1])
    scatter(linear, patch.b, both[1][0] + impulse * patch.linear_b, both[1][1])
    scatter(angular, patch.a, both[2][0] - turn_a, both[2][1])
    scatter(angular, patch.b, both[3][0] + times(patch.diagonal_b, patch.products_b, moment), both[3][1])


@inline
def _settled(patch: Patch, rates: Lanes, gives: Lanes) -> Lanes:
    """The pushes, none negative, that bring `rates + gives * push` to zero at each point that pushes."""
    push, first, rest = patch.push, patch.from_first, patch.among_rest
    own = patch.own
    if not lane_bits(own.y + own.z + own.w > 0.0):  # The same bits, sooner.
        mass = select(own.x > 0.0, 1.0 / (own.x + gives.x), 0.0)
        return Vec4(maximum(-mass * (rates.x - push.x * own.x), 0.0), 0.0, 0.0, 0.0)
    masses = where_positive(own, 1.0 / (own + gives), _NONE)
    # With the points' own pushes taken out, each can be set afresh from the other three.
    base = rates - push * own
    p, q, r, s = push
    free_p = base.x - (first.x * q + first.y * r + first.z * s)
    free_q = base.y - (first.x * p + rest.z * r + rest.y * s)
    free_r = base.z - (first.y * p + rest.z * q + rest.x * s)
    free_s = base.w - (first.z * p + rest.y * q + rest.x * r)
    for _ in range(_ROUNDS):
        p = maximum(-masses.x * (free_p + first.x * q + first.y * r + first.z * s), 0.0)
        q = maximum(-masses.y * (free_q + rest.z * r + rest.y * s + first.x * p), 0.0)
        r = maximum(-masses.z * (free_r + rest.x * s + first.y * p + rest.z * q), 0.0)
        s = maximum(-masses.w * (free_s + first.z * p + rest.y * q + rest.x * r), 0.0)
    return Vec4(p, q, r, s)


@kernel
def warm_start(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """Apply the last step's impulses."""
    for batch in range(begin, end):
        patch, grip = batches.patches[batch], batches.grips[batch]
        fetch_batch(batches, batch + 1)
        impulse, moment = _pushed(patch, patch.push)
        moment += cross(grip.middle, grip.drag) + patch.normal * grip.twist
        both = _gathered(bodies.linear, bodies.angular, patch)
        _apply(bodies.linear, bodies.angular, both, patch, impulse + grip.drag, moment)


@kernel
def push_apart(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """Before a move: close gaps no further than to zero, and press overlaps out softly."""
    per_second, softness = 1.0 / bodies.substep, batches.soft.impulse_scale / batches.soft.mass_scale
    for batch in range(begin, end):
        patch = batches.patches[batch]
        prefetch(batches.patches, batch + 1)
        both = _gathered(bodies.linear, bodies.angular, patch)
        velocity, spin = _relative(both, patch)
        gap = patch.gap
        bias = where_positive(
            gap, gap * per_second, maximum(gap * batches.soft.bias_rate, -bodies.max_push_speed)
        )
        gives = where_positive(gap, _NONE, maximum(patch.own, patch.least_give) * softness)
        push = _settled(patch, parting(patch, velocity, spin) + bias, gives)
        impulse, moment = _pushed(patch, push - patch.push)
        _apply(bodies.linear, bodies.angular, both, patch, impulse, moment)
        patch.push = push


@kernel
def relax(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """After a move: apply friction, and take back the speed that the springs gave."""
    per_second = 1.0 / bodies.substep
    for batch in range(begin, end):
        patch, grip = batches.patches[batch], batches.grips[batch]
        fetch_batch(batches, batch + 1)
        shift, turn = _relative(_gathered(bodies.shift, bodies.turned, patch), patch)
        gap = patch.gap = grip.first_gap + parting(patch, shift, turn)
        both = _gathered(bodies.linear, bodies.angular, patch)
        velocity, spin = _relative(both, patch)
        is_pending = (total(patch.push) <= 0.0) & ((least(gap) > 0.0) | (grip.restitution > 0.0))
        allowed = maximum(gap, 0.0) * per_second + select(is_pending, 1e18, 0.0)
        push = _settled(patch, parting(patch, velocity, spin) + allowed, _NONE)
        impulse, moment = _pushed(patch, push - patch.push)
        more_velocity, more_spin = answer(patch, impulse, moment)
        spin, normal, load = spin + more_spin, patch.normal, total(push)
        slide = velocity + more_velocity + cross(spin, grip.middle)
        drag = within_cone(
            grip.drag - (slide - normal * dot(slide, normal)) * grip.mass, grip.friction * load
        )
        impulse, moment = impulse + (drag - grip.drag), moment + cross(grip.middle, drag - grip.drag)
        spin += answer(patch, drag - grip.drag, cross(grip.middle, drag - grip.drag))[1]
        most = grip.friction * dot(push, grip.levers)
        twist = maximum(minimum(grip.twist - dot(spin, normal) * grip.twist_mass, most), -most)
        _apply(bodies.linear, bodies.angular, both, patch, impulse, moment + normal * (twist - grip.twist))
        patch.push, grip.drag, grip.twist = push, drag, twist
        grip.total += load


@inline
def _stopping(patch: Patch, point: Lanes, speed: Lanes, direction: Lanes) -> Lanes:
    """How many times `direction` an impulse at a point has to be, to take away `speed` along it."""
    effect = dot(answer_at(patch, point, direction), direction)
    return select(effect > 0.0, -speed / effect, 0.0)


@kernel
def bounce(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> int:
    """One blow at the middle of the points that strike, so that a box that lands flat leaves flat."""
    bounced = 0
    for batch in range(begin, end):
        patch, grip = batches.patches[batch], batches.grips[batch]
        fetch_batch(batches, batch + 1)
        shift, turn = _relative(_gathered(bodies.shift, bodies.turned, patch), patch)
        both = _gathered(bodies.linear, bodies.angular, patch)
        velocity, spin = _relative(both, patch)
        gap, speeds = (
            grip.first_gap + parting(patch, shift, turn),
            parting(patch, velocity + grip.fall, spin),
        )
        sinks = -(gap + speeds * bodies.substep)
        patch.gap = select(grip.restitution > 0.0, where_positive(sinks, gap, maximum(gap, 1e-9)), gap)
        weights = where_positive(
            minimum(minimum(sinks, -speeds - bodies.bounce_threshold), patch.own), -speeds, _NONE
        )
        strikes = (total(weights) > 0.0) & (grip.restitution > 0.0)
        if not lane_bits(strikes):
            continue
        bounced += 1
        weights = select(strikes, weights / total(weights), weights * 0.0)
        point = Vec3(dot(patch.x, weights), dot(patch.y, weights), dot(patch.z, weights))
        speed, normal = dot(speeds, weights), patch.normal
        push = (1.0 + grip.restitution) * _stopping(patch, point, speed, normal)
        more_velocity, more_spin = answer(patch, normal * push, cross(point, normal * push))
        slide = velocity + more_velocity + cross(spin + more_spin, point)
        slide -= normal * dot(slide, normal)
        drag = within_cone(slide * _stopping(patch, point, dot(slide, slide), slide), grip.friction * push)
        impulse = normal * push + drag
        for is_before in range(2):
            linear = bodies.linear_before if is_before else bodies.linear
            angular = bodies.angular_before if is_before else bodies.angular
            _apply(linear, angular, _gathered(linear, angular, patch), patch, impulse, cross(point, impulse))
        early = impulse * select(
            strikes, minimum(maximum(dot(gap, weights), 0.0) / -speed, bodies.substep), 0.0
        )
        _add(bodies.shift, patch.a, early * patch.linear_a)
        _add(bodies.shift, patch.b, -early * patch.linear_b)
        grip.total += push
    return bounced


@kernel
def untangle(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """After the substeps: move bodies that met deep inside each other."""
    for batch in range(begin, end):
        patch, grip = batches.patches[batch], batches.grips[batch]
        fetch_batch(batches, batch + 1)
        shift, turn = _relative(_gathered(bodies.shift, bodies.turned, patch), patch)
        gap = least(grip.first_gap + parting(patch, shift, turn))
        wanted = minimum(grip.tangle, bodies.max_push_speed * bodies.dt)
        lack = select(grip.tangle > 0.0, wanted, minimum(least(patch.gap), 0.0) - bodies.slop) - gap
        # With locked axes, a body that can move only nearly across the normal would have to go too far.
        is_free = patch.straight > 0.03 * dot(patch.linear_a + patch.linear_b, Vec3(1.0, 1.0, 1.0))
        if lane_bits((lack > 0.0) & is_free):
            move = patch.normal * select(is_free, maximum(lack, 0.0) / patch.straight, 0.0)
            _add(bodies.shift, patch.a, -move * patch.linear_a)
            _add(bodies.shift, patch.b, move * patch.linear_b)
