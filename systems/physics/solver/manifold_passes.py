"""The passes of `point_passes`, for manifolds. Each works on eight at once.

A manifold's points lean on each other, so they are gone over several times before the bodies are touched.
"""

from typing import Any

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import gather, lane_bits, maximum, minimum, prefetch, scatter, select
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3, Vec4
from serried.systems.physics.bodies.inertia import times
from serried.systems.physics.bodies.state import RECOVERY_RATE, Bodies
from serried.systems.physics.solver.iterations import OVER_RELAXATION, disagrees
from serried.systems.physics.solver.manifold_batches import (
    ManifoldBatches,
    ManifoldFinishes,
    ManifoldNormals,
    answer,
    fetch_batch,
    least,
    parting,
    total,
    where_positive,
)
from serried.systems.physics.solver.point_passes import has_wall, within_cone

Lanes = Any
_ROUNDS = 3
_NONE = Vec4(0.0, 0.0, 0.0, 0.0)


@inline
def gather_both(linear: Array, angular: Array, normals: ManifoldNormals) -> tuple[Any, Any, Any, Any]:
    return (
        gather(linear, normals.a),
        gather(linear, normals.b),
        gather(angular, normals.a),
        gather(angular, normals.b),
    )


@inline
def relative_motion(both: Any, normals: ManifoldNormals) -> tuple[Lanes, Lanes]:
    """B's motion as A sees it: that of B's centre, and its turning."""
    (velocity_a, _), (velocity_b, _), (spin_a, _), (spin_b, _) = both
    return velocity_b - velocity_a - cross(spin_a, normals.between), spin_b - spin_a


@inline
def _total_normal_impulse(normals: ManifoldNormals, normal_impulse: Lanes) -> tuple[Lanes, Lanes]:
    """The impulse on B of a push at each point, and its moment about B's centre."""
    moment = Vec3(
        dot(normals.x, normal_impulse), dot(normals.y, normal_impulse), dot(normals.z, normal_impulse)
    )
    return normals.normal * total(normal_impulse), cross(moment, normals.normal)


@inline
def add_to(column: Array, slots: Any, change: Lanes) -> None:
    vector, number = gather(column, slots)
    scatter(column, slots, vector + change, number)


@inline
def apply_to_both(
    linear: Array, angular: Array, both: Any, normals: ManifoldNormals, impulse: Lanes, moment: Lanes
) -> None:
    turn_a = times(normals.diagonal_a, normals.products_a, moment + cross(normals.between, impulse))
    scatter(linear, normals.a, both[0][0] - impulse * normals.linear_a, both[0][1])
    scatter(linear, normals.b, both[1][0] + impulse * normals.linear_b, both[1][1])
    scatter(angular, normals.a, both[2][0] - turn_a, both[2][1])
    scatter(
        angular, normals.b, both[3][0] + times(normals.diagonal_b, normals.products_b, moment), both[3][1]
    )


@inline
def _settled(normals: ManifoldNormals, rates: Lanes, gives: Lanes) -> Lanes:
    """The impulses, none negative, that bring `rates + gives * impulse` to zero wherever there is one."""
    normal_impulse, first, rest = normals.normal_impulse, normals.from_first, normals.among_rest
    own = normals.own
    if not lane_bits(own.y + own.z + own.w > 0.0):  # The same bits, sooner.
        mass = select(own.x > 0.0, 1.0 / (own.x + gives.x), 0.0)
        return Vec4(maximum(-mass * (rates.x - normal_impulse.x * own.x), 0.0), 0.0, 0.0, 0.0)
    masses = where_positive(own, 1.0 / (own + gives), _NONE)
    # With the points' own pushes taken out, each can be set afresh from the other three.
    base = rates - normal_impulse * own
    p, q, r, s = normal_impulse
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
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        fetch_batch(batches, batch + 1)
        impulse, moment = _total_normal_impulse(normals, normals.normal_impulse)
        moment += cross(frictions.middle, frictions.friction_impulse) + normals.normal * frictions.twist
        if batches.is_finished[batch]:
            moment += batches.finishes[batch].roll
        both = gather_both(bodies.linear, bodies.angular, normals)
        apply_to_both(
            bodies.linear, bodies.angular, both, normals, impulse + frictions.friction_impulse, moment
        )


@kernel
def push_apart(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """Before a move: close gaps no further than to zero, and press overlaps out softly."""
    per_second, softness = 1.0 / bodies.substep, batches.soft.impulse_scale / batches.soft.mass_scale
    for batch in range(begin, end):
        normals = batches.normals[batch]
        prefetch(batches.normals, batch + 1)
        both = gather_both(bodies.linear, bodies.angular, normals)
        velocity, spin = relative_motion(both, normals)
        gap = normals.gap
        bias = where_positive(
            gap, gap * per_second, maximum(gap * batches.soft.bias_rate, -bodies.max_push_speed)
        )
        gives = where_positive(gap, _NONE, maximum(normals.own, normals.least_give) * softness)
        if bodies.level:
            bias = maximum(bias, minimum(gap, 0.0) * RECOVERY_RATE - gives * normals.normal_impulse)
        normal_impulse = _settled(normals, parting(normals, velocity, spin) + bias, gives)
        impulse, moment = _total_normal_impulse(normals, normal_impulse - normals.normal_impulse)
        apply_to_both(bodies.linear, bodies.angular, both, normals, impulse, moment)
        normals.normal_impulse = normal_impulse


@inline
def _resist_rolling(normals: ManifoldNormals, finishes: ManifoldFinishes, spin: Lanes, load: Lanes) -> Lanes:
    """Returns the change in the angular impulse."""
    x, y, z = normals.diagonal_a + normals.diagonal_b
    ease, before = maximum(maximum(x, y), z), finishes.roll
    rolling = (spin - normals.normal * dot(spin, normals.normal)) * select(ease > 0.0, 1.0 / ease, 0.0)
    finishes.roll = within_cone(before - rolling, finishes.rolling * load)
    return finishes.roll - before


@inline
def _relax(bodies: Bodies, batches: ManifoldBatches, batch: int, per_second: float, is_extra: bool) -> bool:
    """Returns whether it has changed anything."""
    normals, frictions = batches.normals[batch], batches.frictions[batch]
    shift, turn = relative_motion(gather_both(bodies.shift, bodies.turned, normals), normals)
    gap = normals.gap = frictions.first_gap + parting(normals, shift, turn)
    both = gather_both(bodies.linear, bodies.angular, normals)
    velocity, spin = relative_motion(both, normals)
    is_pending = (total(normals.normal_impulse) <= 0.0) & ((least(gap) > 0.0) | (frictions.restitution > 0.0))
    allowed = maximum(gap, 0.0) * per_second + select(is_pending, 1e18, 0.0)
    normal_impulse = _settled(normals, parting(normals, velocity, spin) + allowed, _NONE)
    if is_extra:
        change = normal_impulse - normals.normal_impulse
        impulse, moment = _total_normal_impulse(normals, change)
        more_velocity, more_spin = answer(normals, impulse, moment)
        speeds = abs(parting(normals, more_velocity, more_spin))
        is_changed = disagrees(
            batches.extras, batch, -least(-where_positive(normals.own, speeds, _NONE)), bodies.slop
        )
        if not lane_bits(is_changed):
            return False
        if not batches.extras.is_changed[batch]:
            extra, batches.extras.is_changed[batch] = batches.extras.records[batch], True
            extra.normal_impulse, extra.twist = normals.normal_impulse, frictions.twist
            extra.friction_impulse = frictions.friction_impulse
        normal_impulse = maximum(
            normals.normal_impulse + change * select(is_changed, OVER_RELAXATION, 0.0), 0.0
        )
    impulse, moment = _total_normal_impulse(normals, normal_impulse - normals.normal_impulse)
    more_velocity, more_spin = answer(normals, impulse, moment)
    spin, normal, load = spin + more_spin, normals.normal, total(normal_impulse)
    slide = velocity + more_velocity + cross(spin, frictions.middle)
    if batches.is_finished[batch]:
        slide += batches.finishes[batch].conveying
    friction_impulse = within_cone(
        frictions.friction_impulse - (slide - normal * dot(slide, normal)) * frictions.mass,
        frictions.friction * load,
    )
    if is_extra:
        friction_impulse = select(is_changed, friction_impulse, frictions.friction_impulse)
    impulse, moment = (
        impulse + (friction_impulse - frictions.friction_impulse),
        moment + cross(frictions.middle, friction_impulse - frictions.friction_impulse),
    )
    spin += answer(
        normals,
        friction_impulse - frictions.friction_impulse,
        cross(frictions.middle, friction_impulse - frictions.friction_impulse),
    )[1]
    if batches.is_finished[batch] and not is_extra:
        moment += _resist_rolling(normals, batches.finishes[batch], spin, load)
    most = frictions.friction * dot(normal_impulse, frictions.levers)
    twist = maximum(minimum(frictions.twist - dot(spin, normal) * frictions.twist_mass, most), -most)
    if is_extra:
        twist = select(is_changed, twist, frictions.twist)
    apply_to_both(
        bodies.linear, bodies.angular, both, normals, impulse, moment + normal * (twist - frictions.twist)
    )
    frictions.total += load - total(normals.normal_impulse) if is_extra else load
    normals.normal_impulse, frictions.friction_impulse, frictions.twist = (
        normal_impulse,
        friction_impulse,
        twist,
    )
    return True


@kernel
def relax(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """After a move: apply friction, and take back the speed that the springs gave."""
    per_second = 1.0 / bodies.substep
    for batch in range(begin, end):
        fetch_batch(batches, batch + 1)
        _relax(bodies, batches, batch, per_second, False)


@kernel
def iterate(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> int:
    """Relax the lanes that have extra iterations again. Returns how many batches have changed."""
    count = 0
    for batch in range(begin, end):
        if batches.extras.is_due[batch]:
            count += _relax(bodies, batches, batch, 1.0 / bodies.substep, True)
    return count


@kernel
def end_iterations(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """Keep what they have done to the bodies out of what the next substep repeats."""
    linear, angular = bodies.linear_before, bodies.angular_before
    for batch in range(begin, end):
        if batches.extras.is_changed[batch]:
            normals, frictions, extra = (
                batches.normals[batch],
                batches.frictions[batch],
                batches.extras.records[batch],
            )
            impulse, moment = _total_normal_impulse(normals, normals.normal_impulse - extra.normal_impulse)
            added = frictions.friction_impulse - extra.friction_impulse
            moment += cross(frictions.middle, added) + normals.normal * (frictions.twist - extra.twist)
            apply_to_both(
                linear, angular, gather_both(linear, angular, normals), normals, impulse + added, moment
            )
            normals.normal_impulse, frictions.twist = extra.normal_impulse, extra.twist
            frictions.friction_impulse, batches.extras.is_changed[batch] = extra.friction_impulse, False


@kernel
def depenetrate(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """After the substeps: move bodies that met deep inside each other."""
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        fetch_batch(batches, batch + 1)
        shift, turn = relative_motion(gather_both(bodies.shift, bodies.turned, normals), normals)
        gap = least(frictions.first_gap + parting(normals, shift, turn))
        wanted = minimum(frictions.initial_overlap, bodies.max_push_speed * bodies.dt)
        lack = (
            select(frictions.initial_overlap > 0.0, wanted, minimum(least(normals.gap), 0.0) - bodies.slop)
            - gap
        )
        # With locked axes, a body that can move only nearly across the normal would have to go too far.
        is_free = normals.straight > 0.03 * dot(normals.linear_a + normals.linear_b, Vec3(1.0, 1.0, 1.0))
        if bodies.is_for_walls:
            is_free = is_free & has_wall(bodies, normals)
        if lane_bits((lack > 0.0) & is_free):
            move = normals.normal * select(is_free, maximum(lack, 0.0) / normals.straight, 0.0)
            add_to(bodies.shift, normals.a, -move * normals.linear_a)
            add_to(bodies.shift, normals.b, move * normals.linear_b)


@kernel
def rescale(bodies: Bodies, batches: ManifoldBatches, begin: int, end: int) -> None:
    """For a substep that is `Bodies.rescale` times as long."""
    for batch in range(begin, end):
        normals, frictions = batches.normals[batch], batches.frictions[batch]
        normals.normal_impulse *= bodies.rescale
        frictions.friction_impulse *= bodies.rescale
        frictions.twist, frictions.fall = frictions.twist * bodies.rescale, frictions.fall * bodies.rescale
        if batches.is_finished[batch]:
            batches.finishes[batch].roll *= bodies.rescale
