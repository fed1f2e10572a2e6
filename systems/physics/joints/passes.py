"""The passes over the joints. The rows that hold are solved together, and the others with those in place.

Unlike a contact, a joint is laid out afresh after every substep, or a swinging chain would stretch.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import (
    address_in,
    gather,
    maximum,
    minimum,
    prefetch,
    scatter,
    scratch,
    select,
    span_at,
    sqrt,
)
from serried.kernels.records import Array, Record, fixed, offset_of, wide
from serried.kernels.scalars import f32, u8
from serried.kernels.vectors import Vec3
from serried.systems.physics.bodies.inertia import times
from serried.systems.physics.bodies.state import Bodies, turns_of
from serried.systems.physics.joints.components import BALL, MOST_ROWS
from serried.systems.physics.joints.point import along_point, lay_out_point, point_impulse, solve_point
from serried.systems.physics.joints.rows import (
    HAS_EFFORT,
    MOTOR,
    SPRING,
    UNLIMITED,
    JointBatch,
    JointBatches,
    JointRow,
    gentle_rate,
    lay_out,
)

Lanes = Any
_SOLVED, _LAID_OUT = offset_of(JointBatch, "arm_a"), offset_of(JointBatch, "frame_a")  # In bytes.


class _Numbers(Record):
    rates = fixed(wide(f32), MOST_ROWS)
    changes = fixed(wide(f32), MOST_ROWS)


@inline
def _along(row: JointRow, amount: Lanes) -> tuple[Lanes, Lanes, Lanes]:
    """The impulse on a, its moment on a, and minus its moment on b."""
    return row.linear * amount, row.turn_a * amount, row.turn_b * amount


@inline
def _plus(some: Any, more: Any) -> tuple[Lanes, Lanes, Lanes]:
    return some[0] + more[0], some[1] + more[1], some[2] + more[2]


@inline
def _total(batch: JointBatch, impulses: Array, count: int) -> tuple[Lanes, Lanes, Lanes]:
    """Of the first rows, of which there is at least one."""
    found = _along(batch.rows[0], impulses[batch.rows[0].load])
    for at in range(1, count):
        found = _plus(found, _along(batch.rows[at], impulses[batch.rows[at].load]))
    return found


@inline
def joint_impulse(batch: JointBatch) -> tuple[Lanes, Lanes, Lanes]:
    """Of all its rows."""
    if batch.structure == BALL:
        return along_point(batch, point_impulse(batch))
    none = batch.apart * 0.0
    found = _total(batch, batch.impulses, batch.count) if batch.count else (none, none, none)
    return _plus(found, _along(batch.free, batch.free.error)) if batch.structure & HAS_EFFORT else found


@inline
def joint_velocity(bodies: Bodies, batch: JointBatch) -> Lanes:
    return _speed(batch.free, _gathered(bodies.linear, bodies.angular, batch)[0])


@inline
def _fetch(batches: JointBatches, at: int, size: int) -> None:
    """The start of a batch."""
    memory = span_at(u8, address_in(batches.records, at), size)
    for line in range(0, size, 64):
        prefetch(memory, line)


@inline
def _moved(batch: JointBatch, motion: Any, impulse: Any) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The velocities of a and b, and their spins."""
    spin_a = motion[2] + times(batch.diagonal_a, batch.products_a, impulse[1])
    spin_b = motion[3] - times(batch.diagonal_b, batch.products_b, impulse[2])
    return motion[0] + impulse[0] * batch.linear_a, motion[1] - impulse[0] * batch.linear_b, spin_a, spin_b


@inline
def _gathered(linear: Array, angular: Array, batch: JointBatch) -> tuple[Any, Any]:
    (va, ma), (vb, mb) = gather(linear, batch.a), gather(linear, batch.b)
    (wa, ia), (wb, ib) = gather(angular, batch.a), gather(angular, batch.b)
    return (va, vb, wa, wb), (ma, mb, ia, ib)


@inline
def _scatter(linear: Array, angular: Array, batch: JointBatch, motion: Any, numbers: Any) -> None:
    scatter(linear, batch.a, motion[0], numbers[0])
    scatter(linear, batch.b, motion[1], numbers[1])
    scatter(angular, batch.a, motion[2], numbers[2])
    scatter(angular, batch.b, motion[3], numbers[3])


@inline
def _speed(row: JointRow, motion: Any) -> Lanes:
    return dot(row.linear, motion[0] - motion[1]) + (dot(row.turn_a, motion[2]) - dot(row.turn_b, motion[3]))


@inline
def _sweep(batch: JointBatch) -> None:
    """A row that locks or the rows before it leave nothing to do is dropped, with its impulse."""
    swept, count, ones, floors, loads = (
        batch.swept,
        batch.count,
        Vec3(1.0, 1.0, 1.0),
        scratch(_Numbers, 1)[0].rates,
        0,
    )
    both = batch.linear_a + batch.linear_b
    eases = 1e-6 * dot(both, ones), 1e-6 * dot(batch.diagonal_a, ones), 1e-6 * dot(batch.diagonal_b, ones)
    for i in range(count):
        row = batch.rows[i]
        linear, spin_a = row.linear * both, times(batch.diagonal_a, batch.products_a, row.turn_a)
        spin_b, loads = times(batch.diagonal_b, batch.products_b, row.turn_b), loads | 1 << row.load
        floors[i] = (
            dot(row.linear, row.linear) * eases[0]
            + dot(row.turn_a, row.turn_a) * eases[1]
            + dot(row.turn_b, row.turn_b) * eases[2]
        )
        for j in range(i + 1):
            other = batch.rows[j]
            swept[i * count + j] = swept[j * count + i] = (
                dot(other.linear, linear) + dot(other.turn_a, spin_a) + dot(other.turn_b, spin_b)
            )
    for k in range(count):
        pivot, load = swept[k * count + k], batch.rows[k].load
        share = select(pivot > floors[k], 1.0 / pivot, 0.0)
        batch.impulses[load] = select(share > 0.0, batch.impulses[load], 0.0)
        if k >= batch.held:
            swept[k * count + k] = select(share > 0.0, pivot, 0.0)
            continue
        for i in range(count):
            if i != k:
                factor = swept[i * count + k] * share
                for j in range(count):
                    swept[i * count + j] -= factor * swept[k * count + j]
                swept[i * count + k] = factor
        for j in range(count):
            swept[k * count + j] = swept[j * count + k] if j != k else -share
    for load in range(MOST_ROWS):
        if not loads >> load & 1:
            batch.impulses[load] = 0.0


@kernel
def follow_joints(bodies: Bodies, batches: JointBatches, begin: int, end: int) -> None:
    """Lay the joints out where the bodies are now. The first time, that applies the last step's impulses.

    Later it corrects `before`, so that `accelerate` repeats the impulses along the new rows.
    """
    for at in range(begin, end):
        batch = batches.records[at]
        _fetch(batches, at + 1, _LAID_OUT)
        is_first, none, batch.is_laid_out = not batch.is_laid_out, batch.apart * 0.0, True
        old = (none, none, none) if is_first else joint_impulse(batch)
        shift = gather(bodies.shift, batch.a)[0] - gather(bodies.shift, batch.b)[0]
        turn_a, turn_b, sign = turns_of(bodies, batch.a), turns_of(bodies, batch.b), 1.0 if is_first else -1.0
        if batch.structure == BALL:
            new = lay_out_point(batch, shift, turn_a, turn_b)
        else:
            lay_out(batch, shift, turn_a, turn_b)
            _sweep(batch)
            new = joint_impulse(batch)
        linear = bodies.linear if is_first else bodies.linear_before
        angular = bodies.angular if is_first else bodies.angular_before
        motion, numbers = _gathered(linear, angular, batch)
        change = (new[0] - old[0]) * sign, (new[1] - old[1]) * sign, (new[2] - old[2]) * sign
        _scatter(linear, angular, batch, _moved(batch, motion, change), numbers)


@inline
def _change(
    bodies: Bodies, batches: JointBatches, batch: JointBatch, at: int, motion: Any, is_biased: bool
) -> Lanes:
    """In the impulse of a row that does not hold."""
    row, effect, soft = batch.rows[at], batch.swept[at * (batch.count + 1)], batches.soft
    impulse, speed, substep = batch.impulses[row.load], _speed(row, motion), bodies.substep
    if row.role == SPRING:
        resistance = batch.damping + substep * batch.stiffness
        rate = speed + row.error * (batch.stiffness / resistance)
        change = -(rate * substep + impulse / resistance) / (effect * substep + 1.0 / resistance)
    elif row.role == MOTOR:
        most = batch.motor_force * substep
        change = maximum(minimum(impulse - (speed - row.error) / effect, most), -most) - impulse
    else:
        side, is_one_sided = select(row.side < 0.0, -1.0, 1.0), row.side != 0.0
        speed, impulse = speed * side, impulse * side
        change = -speed / effect
        if is_biased:
            bias = maximum(minimum(row.error * soft.bias_rate, batches.max_speed), -batches.max_speed)
            if bodies.level:
                error = maximum(abs(row.error), 1e-9)
                most = error * gentle_rate(
                    bodies, batches, batch, motion, error, abs(impulse) * effect / error
                )
                bias = maximum(minimum(bias, most), -most)
            change = -soft.mass_scale * (speed + bias) / effect - soft.impulse_scale * impulse
        change = select((row.error > 0.0) & is_one_sided, -(speed + row.error / substep) / effect, change)
        change = side * maximum(change, select(is_one_sided, -impulse, -UNLIMITED))
    return select(effect > 0.0, change, 0.0)


@inline
def _borne(batch: JointBatch) -> Lanes:
    """For `gentle_rate`, over the rows that hold."""
    impulses = closings = batch.position * 0.0
    for i in range(batch.held):
        closing = batch.position * 0.0
        for j in range(batch.held):
            closing += batch.swept[i * batch.count + j] * batch.rows[j].error
        impulses, closings = impulses + batch.impulses[i] * batch.impulses[i], closings + closing * closing
    return sqrt(impulses / maximum(closings, 1e-30))


@inline
def _solve(bodies: Bodies, batches: JointBatches, batch: JointBatch, is_biased: bool) -> None:
    """First the rows that hold; then each other, with what the first must add to stay held."""
    numbers, held, count, swept, soft = (
        scratch(_Numbers, 1)[0],
        batch.held,
        batch.count,
        batch.swept,
        batches.soft,
    )
    rates, changes = numbers.rates, numbers.changes
    motion, masses = _gathered(bodies.linear, bodies.angular, batch)
    if batch.structure == BALL:
        motion, count = _moved(batch, motion, solve_point(bodies, batches, batch, motion, is_biased)), 0
    elif held:
        worst = abs(batch.rows[0].error)
        for i in range(1, held if is_biased else 0):
            worst = maximum(worst, abs(batch.rows[i].error))
        bias_rate = minimum(soft.bias_rate, batches.max_speed / maximum(worst, 1e-20))
        if is_biased and bodies.level:
            bias_rate = minimum(bias_rate, gentle_rate(bodies, batches, batch, motion, worst, _borne(batch)))
        for i in range(held):
            speed = _speed(batch.rows[i], motion)
            rates[i] = soft.mass_scale * (speed + batch.rows[i].error * bias_rate) if is_biased else speed
        for i in range(held):
            change = batch.impulses[i] * (-soft.impulse_scale if is_biased else 0.0)
            for j in range(held):
                change += swept[i * count + j] * rates[j]
            changes[i], batch.impulses[i] = change, batch.impulses[i] + change
        motion = _moved(batch, motion, _total(batch, changes, held))
    for at in range(held, count):
        row = batch.rows[at]
        if row.role != SPRING or is_biased:
            change = _change(bodies, batches, batch, at, motion, is_biased)
            impulse, batch.impulses[row.load] = _along(row, change), batch.impulses[row.load] + change
            for i in range(held):
                answer = -swept[i * count + at] * change
                impulse, batch.impulses[i] = (
                    _plus(impulse, _along(batch.rows[i], answer)),
                    batch.impulses[i] + answer,
                )
            motion = _moved(batch, motion, impulse)
    _scatter(bodies.linear, bodies.angular, batch, motion, masses)


@kernel
def pull_together(bodies: Bodies, batches: JointBatches, begin: int, end: int) -> None:
    """Before a move: close the joints softly."""
    for at in range(begin, end):
        _fetch(batches, at + 1, _SOLVED)
        _solve(bodies, batches, batches.records[at], True)


@kernel
def relax_joints(bodies: Bodies, batches: JointBatches, begin: int, end: int) -> None:
    """After a move: take back the speed that closing them gave."""
    for at in range(begin, end):
        _fetch(batches, at + 1, _SOLVED)
        _solve(bodies, batches, batches.records[at], False)


@kernel
def rescale_joints(bodies: Bodies, batches: JointBatches, begin: int, end: int) -> None:
    """For a substep that is `Bodies.rescale` times as long."""
    for at in range(begin, end):
        for load in range(MOST_ROWS):
            batches.records[at].impulses[load] *= bodies.rescale
        batches.records[at].free.error *= bodies.rescale
