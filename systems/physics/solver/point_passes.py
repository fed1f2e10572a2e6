"""The passes over the batches. Each works on eight contacts at once, and on its batches in order."""

from typing import Any

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import gather, lane_bits, maximum, minimum, prefetch, scatter, select, sqrt
from serried.kernels.records import Array
from serried.kernels.vectors import Vec4
from serried.systems.physics.bodies.state import RECOVERY_RATE, Bodies
from serried.systems.physics.solver.iterations import OVER_RELAXATION, disagrees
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
        bias = maximum(gap * soft.bias_rate, -bodies.max_push_speed)
        if bodies.level:
            give = normals.normal_impulse * (inverse_a + inverse_b) * (soft.impulse_scale / soft.mass_scale)
            bias = maximum(bias, gap * RECOVERY_RATE - give)
        spring = soft.mass_scale * (speed + bias)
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


@inline
def _relax(bodies: Bodies, batches: Batches, batch: int, per_second: float, is_extra: bool) -> bool:
    """Returns whether it has changed anything."""
    normals, frictions = batches.normals[batch], batches.frictions[batch]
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
    if is_extra:
        change = normal_impulse - normals.normal_impulse
        is_changed = disagrees(batches.extras, batch, abs(change) * (inverse_a + inverse_b), bodies.slop)
        if not lane_bits(is_changed):
            return False
        if not batches.extras.is_changed[batch]:
            extra, batches.extras.is_changed[batch] = batches.extras.records[batch], True
            extra.normal_impulse = Vec4(normals.normal_impulse, 0.0, 0.0, 0.0)
            extra.friction_impulse = frictions.friction_impulse
        normal_impulse = maximum(
            normals.normal_impulse + select(is_changed, change * OVER_RELAXATION, 0.0), 0.0
        )
    spins = spins_of(bodies.angular, normals)
    slide = sliding_of(spins, normals.normal, relative, arm_a, arm_b)
    friction_impulse = within_cone(
        frictions.friction_impulse - slide * frictions.mass, frictions.friction * normal_impulse
    )
    if is_extra:
        friction_impulse = select(is_changed, friction_impulse, frictions.friction_impulse)
    impulse = normals.normal * (normal_impulse - normals.normal_impulse) + (
        friction_impulse - frictions.friction_impulse
    )
    scatter(bodies.linear, normals.a, velocity_a - impulse * inverse_a, inverse_a)
    scatter(bodies.linear, normals.b, velocity_b + impulse * inverse_b, inverse_b)
    apply_rim_torque(
        bodies.angular, spins, normals, friction_impulse - frictions.friction_impulse, arm_a, arm_b
    )
    frictions.total += normal_impulse - normals.normal_impulse if is_extra else normal_impulse
    normals.normal_impulse, frictions.friction_impulse = normal_impulse, friction_impulse
    return True


@kernel
def relax(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """After a move: apply friction, and take back the speed that the spring gave, which is false energy."""
    per_second = 1.0 / bodies.substep
    for batch in range(begin, end):
        fetch(batches, batch + _AHEAD)
        _relax(bodies, batches, batch, per_second, False)


@kernel
def iterate(bodies: Bodies, batches: Batches, begin: int, end: int) -> int:
    """Relax the lanes that have extra iterations again. Returns how many batches have changed."""
    count = 0
    for batch in range(begin, end):
        if batches.extras.is_due[batch]:
            count += _relax(bodies, batches, batch, 1.0 / bodies.substep, True)
    return count


@kernel
def end_iterations(bodies: Bodies, batches: Batches, begin: int, end: int) -> None:
    """Keep what they have done to the bodies out of what the next substep repeats."""
    for batch in range(begin, end):
        if batches.extras.is_changed[batch]:
            normals, frictions, extra = (
                batches.normals[batch],
                batches.frictions[batch],
                batches.extras.records[batch],
            )
            added, before = frictions.friction_impulse - extra.friction_impulse, bodies.angular_before
            apply_to_points(
                bodies.linear_before,
                normals,
                normals.normal * (normals.normal_impulse - extra.normal_impulse.x) + added,
            )
            arm_a, arm_b = gather(bodies.shift, normals.a)[1], gather(bodies.shift, normals.b)[1]
            apply_rim_torque(before, spins_of(before, normals), normals, added, arm_a, arm_b)
            normals.normal_impulse, frictions.friction_impulse = (
                extra.normal_impulse.x,
                extra.friction_impulse,
            )
            batches.extras.is_changed[batch] = False


@inline
def has_wall(bodies: Bodies, ends: Any) -> Lanes:
    """Whether one end is not dynamic, or is far the heavier."""
    a, b = gather(bodies.linear, ends.a)[1], gather(bodies.linear, ends.b)[1]
    return 16.0 * minimum(a, b) < maximum(a, b)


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
        if bodies.is_for_walls:
            lack = select(has_wall(bodies, normals), lack, 0.0)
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
