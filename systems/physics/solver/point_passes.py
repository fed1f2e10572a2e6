"""The passes over the batches. Each works on eight contacts at once, and on its batches in order."""

from typing import Any

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import gather, lane_bits, maximum, minimum, prefetch, scatter, select, sqrt
from serried.kernels.records import Array
from serried.systems.physics.bodies.state import Bodies
from serried.systems.physics.solver.point_batches import Batches, Normals, fetch, prepare_batch

Lanes = Any
_AHEAD = 4  # In batches.


@inline
def apply_to_points(linear: Array, normals: Normals, impulse: Lanes) -> None:
    velocity_a, inverse_a = gather(linear, normals.a)
    velocity_b, inverse_b = gather(linear, normals.b)
    scatter(linear, normals.a, velocity_a - impulse * inverse_a, inverse_a)
    scatter(linear, normals.b, velocity_b + impulse * inverse_b, inverse_b)


@inline
def spins_of(angular: Array, normals: Normals) -> Any:
    return gather(angular, normals.a), gather(angular, normals.b)


@inline
def apply_rim_torque(
    angular: Array, spins: Any, normals: Normals, friction_impulse: Lanes, arm_a: Lanes, arm_b: Lanes
) -> None:
    """Friction at the rim spins both bodies the same way."""
    (spin_a, inverse_a), (spin_b, inverse_b) = spins
    turn = cross(normals.normal, friction_impulse)
    scatter(angular, normals.a, spin_a - turn * (arm_a * inverse_a), inverse_a)
    scatter(angular, normals.b, spin_b - turn * (arm_b * inverse_b), inverse_b)


@inline
def sliding_of(spins: Any, normal: Lanes, relative: Lanes, arm_a: Lanes, arm_b: Lanes) -> Lanes:
    """The velocity of b's surface over a's."""
    rim = spins[0][0] * arm_a + spins[1][0] * arm_b
    return relative - normal * dot(relative, normal) - cross(rim, normal)


@inline
def within_cone(friction_impulse: Lanes, limit: Lanes) -> Lanes:
    squared = dot(friction_impulse, friction_impulse)
    return friction_impulse * select(squared > limit * limit, limit / sqrt(squared), 1.0)


@kernel
def warm_start(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """Apply the last step's impulses."""
    for batch in range(begin, end):
        if not batches.is_prepared:
            prepare_batch(bodies, batches.normals[batch], batches.frictions[batch])
        normals, friction_impulse = batches.normals[batch], batches.frictions[batch].friction_impulse
        fetch(batches, batch + _AHEAD)
        apply_to_points(bodies.linear, normals, normals.normal * normals.normal_impulse + friction_impulse)
        arm_a, arm_b = gather(bodies.shift, normals.a)[1], gather(bodies.shift, normals.b)[1]
        apply_rim_torque(
            bodies.angular, spins_of(bodies.angular, normals), normals, friction_impulse, arm_a, arm_b
        )


@kernel
def push_apart(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """Before a move: let a gap close no further than to zero, and press an overlap out as a damped spring."""
    per_second, soft = 1.0 / bodies.substep, batches.soft
    for batch in range(begin, end):
        normals = batches.normals[batch]
        prefetch(batches.normals, batch + 2 * _AHEAD)
        velocity_a, inverse_a = gather(bodies.linear, normals.a)
        velocity_b, inverse_b = gather(bodies.linear, normals.b)
        speed, gap = dot(velocity_b - velocity_a, normals.normal), normals.gap
        spring = soft.mass_scale * (speed + maximum(gap * soft.bias_rate, -bodies.max_push_speed))
        change = select(
            gap > 0.0,
            normals.mass * (speed + gap * per_second),
            normals.mass * spring + soft.impulse_scale * normals.normal_impulse,
        )
        normal_impulse = maximum(normals.normal_impulse - change, 0.0)
        impulse, normals.normal_impulse = (
            normals.normal * (normal_impulse - normals.normal_impulse),
            normal_impulse,
        )
        scatter(bodies.linear, normals.a, velocity_a - impulse * inverse_a, inverse_a)
        scatter(bodies.linear, normals.b, velocity_b + impulse * inverse_b, inverse_b)


@kernel
def relax(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """After a move: apply friction, and take back the speed that the spring gave, which is false energy."""
    per_second = 1.0 / bodies.substep
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        fetch(batches, batch + _AHEAD)
        shift_a, arm_a = gather(bodies.shift, normals.a)
        shift_b, arm_b = gather(bodies.shift, normals.b)
        velocity_a, inverse_a = gather(bodies.linear, normals.a)
        velocity_b, inverse_b = gather(bodies.linear, normals.b)
        relative = velocity_b - velocity_a
        gap = normals.gap = frictions.first_gap + dot(shift_b - shift_a, normals.normal)
        # A contact that has not yet struck is left for the next substep, in which it may bounce or pass by.
        is_pending = (normals.normal_impulse <= 0.0) & ((gap > 0.0) | (frictions.restitution > 0.0))
        allowed = select(is_pending, 1e18, maximum(gap, 0.0) * per_second)
        normal_impulse = maximum(
            normals.normal_impulse - normals.mass * (dot(relative, normals.normal) + allowed), 0.0
        )
        spins = spins_of(bodies.angular, normals)
        slide = sliding_of(spins, normals.normal, relative, arm_a, arm_b)
        friction_impulse = within_cone(
            frictions.friction_impulse - slide * frictions.mass, frictions.friction * normal_impulse
        )
        impulse = normals.normal * (normal_impulse - normals.normal_impulse) + (
            friction_impulse - frictions.friction_impulse
        )
        scatter(bodies.linear, normals.a, velocity_a - impulse * inverse_a, inverse_a)
        scatter(bodies.linear, normals.b, velocity_b + impulse * inverse_b, inverse_b)
        apply_rim_torque(
            bodies.angular, spins, normals, friction_impulse - frictions.friction_impulse, arm_a, arm_b
        )
        normals.normal_impulse, frictions.friction_impulse = normal_impulse, friction_impulse
        frictions.total += normal_impulse


@kernel
def depenetrate(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """After the substeps: move bodies that met deep inside each other, and leave their velocities alone.

    Springs would fling a clump apart. Other contacts only resist being made deeper by these moves.
    """
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        shift_a, arm_a = gather(bodies.shift, normals.a)
        shift_b, arm_b = gather(bodies.shift, normals.b)
        gap = frictions.first_gap + dot(shift_b - shift_a, normals.normal)
        wanted = minimum(frictions.initial_overlap, bodies.max_push_speed * bodies.dt)
        lack = select(frictions.initial_overlap > 0.0, wanted, minimum(normals.gap, 0.0) - bodies.slop) - gap
        if lane_bits(lack > 0.0):
            move = normals.normal * (maximum(lack, 0.0) * normals.mass)
            scatter(bodies.shift, normals.a, shift_a - move * gather(bodies.linear, normals.a)[1], arm_a)
            scatter(bodies.shift, normals.b, shift_b + move * gather(bodies.linear, normals.b)[1], arm_b)


@kernel
def rescale(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """For a substep that is `Bodies.rescale` times as long."""
    for batch in range(begin, end):
        batches.normals[batch].normal_impulse *= bodies.rescale
        batches.frictions[batch].friction_impulse *= bodies.rescale
