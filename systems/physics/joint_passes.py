"""The passes over the joints. The rows that hold are solved together, and the others with those in place.

Unlike a contact, a joint is laid out afresh after every substep, or a swinging chain would stretch.
"""

from __future__ import annotations

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, i32
from serried.kernels.vectors import Vec3
from serried.systems.physics.bodies import Bodies, packed, vector_of
from serried.systems.physics.inertia import times
from serried.systems.physics.joint_rows import (
    HIGH_LIMIT,
    LOW_LIMIT,
    MOTOR,
    SPRING,
    UNLIMITED,
    Rig,
    Row,
    Tie,
    lay_out,
)
from serried.systems.physics.joints import MOST_ROWS
from serried.systems.physics.rigid import Rigids


class Rigging(Bundle):
    ties = span(Tie)
    rigs = span(Rig)
    by_place = span(i32)  # In the order of their colours, with -1 to fill up each colour's last batch.
    bias_rate: f32
    mass_scale: f32
    impulse_scale: f32
    max_speed: f32  # At which a joint that has come apart is drawn together.


@inline
def total(rig: Rig, impulses: Array) -> tuple[Vec3, Vec3, Vec3]:
    """The impulse on a, its moment on a, and minus its moment on b."""
    linear = on_a = on_b = Vec3(0.0, 0.0, 0.0)
    for at in range(rig.count):
        row = rig.rows[at]
        amount = impulses[row.load]
        linear, on_a, on_b = (
            linear + row.linear * amount,
            on_a + row.turn_a * amount,
            on_b + row.turn_b * amount,
        )
    return linear, on_a, on_b


@inline
def _apply(
    linear: Array, angular: Array, rigids: Rigids, rig: Rig, impulse: Vec3, on_a: Vec3, on_b: Vec3
) -> None:
    a, b = rigids.responses[rig.a], rigids.responses[rig.b]
    linear[rig.a] += packed(impulse * a.linear, 0.0)
    linear[rig.b] -= packed(impulse * b.linear, 0.0)
    angular[rig.a] += packed(times(a.diagonal, a.products, on_a), 0.0)
    angular[rig.b] -= packed(times(b.diagonal, b.products, on_b), 0.0)


@inline
def _speed(bodies: Bodies, rig: Rig, row: Row) -> float:
    turning = dot(row.turn_a, vector_of(bodies.angular[rig.a])) - dot(
        row.turn_b, vector_of(bodies.angular[rig.b])
    )
    return dot(row.linear, vector_of(bodies.linear[rig.a] - bodies.linear[rig.b])) + turning


@inline
def _sweep(rig: Rig, rigids: Rigids) -> None:
    """A row that locks or the rows before it leave nothing to do is dropped, with its impulse."""
    a, b, swept, count = rigids.responses[rig.a], rigids.responses[rig.b], rig.swept, rig.count
    floors, ones, kept = scratch(f32, MOST_ROWS), Vec3(1.0, 1.0, 1.0), 0
    for i in range(count):
        row = rig.rows[i]
        linear = row.linear * (a.linear + b.linear)
        spin_a, spin_b = times(a.diagonal, a.products, row.turn_a), times(b.diagonal, b.products, row.turn_b)
        scale = dot(row.linear, row.linear) * dot(a.linear + b.linear, ones)
        scale += dot(row.turn_a, row.turn_a) * dot(a.diagonal, ones) + dot(row.turn_b, row.turn_b) * dot(
            b.diagonal, ones
        )
        floors[i] = 1e-6 * scale
        for j in range(i + 1):
            other = rig.rows[j]
            effect = dot(other.linear, linear) + dot(other.turn_a, spin_a) + dot(other.turn_b, spin_b)
            swept[i * MOST_ROWS + j] = swept[j * MOST_ROWS + i] = effect
    for k in range(count):
        pivot = swept[k * MOST_ROWS + k]
        share = 1.0 / pivot if pivot > floors[k] else 0.0
        kept |= (share > 0.0) << rig.rows[k].load
        if k >= rig.held:
            swept[k * MOST_ROWS + k] = pivot if share > 0.0 else 0.0
            continue
        for i in range(count):
            factor = swept[i * MOST_ROWS + k] * share
            for j in range(count if i != k else 0):
                swept[i * MOST_ROWS + j] -= factor * swept[k * MOST_ROWS + j]
            swept[i * MOST_ROWS + k] = factor if i != k else pivot
        for j in range(count):
            swept[k * MOST_ROWS + j] = swept[j * MOST_ROWS + k] if j != k else -share
    for load in range(MOST_ROWS):
        rig.impulses[load] = rig.impulses[load] if kept >> load & 1 else 0.0


@kernel
def follow(bodies: Bodies, rigids: Rigids, rigging: Rigging, begin: int, end: int) -> None:
    """Lay the joints out where the bodies are now. The first time, that applies the last step's impulses.

    Later it corrects `before`, so that `accelerate` repeats the impulses along the new rows.
    """
    for place in range(begin, end):
        if rigging.by_place[place] < 0:
            continue
        rig, tie = rigging.rigs[rigging.by_place[place]], rigging.ties[rigging.by_place[place]]
        is_first = rig.count == 0
        old, old_a, old_b = total(rig, rig.impulses)
        shift = vector_of(bodies.shift[rig.a] - bodies.shift[rig.b])
        lay_out(rig, tie, shift, rigids.turns[rig.a], rigids.turns[rig.b])
        _sweep(rig, rigids)
        new, new_a, new_b = total(rig, rig.impulses)
        sign = 1.0 if is_first else -1.0
        linear = bodies.linear if is_first else bodies.linear_before
        angular = bodies.angular if is_first else bodies.angular_before
        _apply(
            linear, angular, rigids, rig, (new - old) * sign, (new_a - old_a) * sign, (new_b - old_b) * sign
        )


@inline
def _change(
    rigging: Rigging, rig: Rig, tie: Tie, at: int, speed: float, substep: float, is_biased: bool
) -> float:
    """In the impulse of a row that does not hold."""
    row, effect = rig.rows[at], rig.swept[at * (MOST_ROWS + 1)]
    impulse = rig.impulses[row.load]
    if effect <= 0.0 or (row.role == SPRING and not is_biased):
        return 0.0
    if row.role == SPRING:
        resistance = tie.damping + substep * tie.stiffness
        rate = speed + row.error * (tie.stiffness / resistance)
        return -(rate * substep + impulse / resistance) / (effect * substep + 1.0 / resistance)
    if row.role == MOTOR:
        most = tie.motor_force * substep
        return max(min(impulse - (speed - row.error) / effect, most), -most) - impulse
    side = -1.0 if row.role == HIGH_LIMIT else 1.0
    speed, impulse, is_one_sided = speed * side, impulse * side, row.role in (LOW_LIMIT, HIGH_LIMIT)
    change = -speed / effect
    if row.error > 0.0 and is_one_sided:
        change = -(speed + row.error / substep) / effect
    elif is_biased:
        bias = max(min(row.error * rigging.bias_rate, rigging.max_speed), -rigging.max_speed)
        change = -rigging.mass_scale * (speed + bias) / effect - rigging.impulse_scale * impulse
    return side * max(change, -impulse if is_one_sided else -UNLIMITED)


@inline
def _solve(bodies: Bodies, rigids: Rigids, rigging: Rigging, index: int, is_biased: bool) -> None:
    """First the rows that hold; then each other, with what the first must add to stay held."""
    rig, tie = rigging.rigs[index], rigging.ties[index]
    rates, changes = scratch(f32, MOST_ROWS), scratch(f32, MOST_ROWS)
    mass_scale, impulse_scale = (rigging.mass_scale, rigging.impulse_scale) if is_biased else (1.0, 0.0)
    worst = 0.0
    for i in range(rig.held):
        worst = max(worst, abs(rig.rows[i].error))
    bias_rate = min(rigging.bias_rate, rigging.max_speed / max(worst, 1e-20)) if is_biased else 0.0
    for stage in range(rig.held - 1, rig.count):
        for load in range(MOST_ROWS):
            changes[load] = 0.0
        if stage < rig.held:
            for i in range(rig.held):
                rates[i] = mass_scale * (_speed(bodies, rig, rig.rows[i]) + rig.rows[i].error * bias_rate)
                changes[i] = -impulse_scale * rig.impulses[i]
            for i in range(rig.held):
                for j in range(rig.held):
                    changes[i] += rig.swept[i * MOST_ROWS + j] * rates[j]
        else:
            speed = _speed(bodies, rig, rig.rows[stage])
            change = changes[rig.rows[stage].load] = _change(
                rigging, rig, tie, stage, speed, bodies.substep, is_biased
            )
            if change == 0.0:
                continue
            for i in range(rig.held):
                changes[i] = -rig.swept[i * MOST_ROWS + stage] * change
        impulse, on_a, on_b = total(rig, changes)
        _apply(bodies.linear, bodies.angular, rigids, rig, impulse, on_a, on_b)
        for load in range(MOST_ROWS):
            rig.impulses[load] += changes[load]


@kernel
def pull_together(bodies: Bodies, rigids: Rigids, rigging: Rigging, begin: int, end: int) -> None:
    for place in range(begin, end):
        if rigging.by_place[place] >= 0:
            _solve(bodies, rigids, rigging, rigging.by_place[place], True)


@kernel
def relax(bodies: Bodies, rigids: Rigids, rigging: Rigging, begin: int, end: int) -> None:
    for place in range(begin, end):
        if rigging.by_place[place] >= 0:
            _solve(bodies, rigids, rigging, rigging.by_place[place], False)
