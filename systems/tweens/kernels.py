"""One step of all tweens. Each finds its target's cell by address, whatever its table and its field."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK, EntityLocations, column_at, is_living
from serried.kernels.kernel import kernel, vectorised_kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import maximum, minimum, scratch, select, span_at, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.vectors import Quat, Vec4
from serried.systems.tweens.components import (
    BEGINNING,
    DROPPED,
    FINISHED,
    HAS_START,
    REAL_TIME,
    RELATIVE,
    RUNNING,
    WAITING,
    YOYO,
)
from serried.systems.tweens.easing import ease_all, eased, slerp_weights

FLOATS, ROTATION, DOUBLE, SIGNED, UNSIGNED = range(5)  # What a `TweenedField` holds.
_ALLOWANCE = 1e-6  # Of a tween's length, so that sixty steps of 1/60 make a second.
_ALMOST, _BATCH = 1 - _ALLOWANCE, 64


class TweenedField(Record):
    key: i64
    column_tables: i64  # The address of its component's, by table; or for a resource, its one column table.
    position: i64  # Of its column.
    count: i64  # Of its numbers,
    size: i64  # and the bytes of each.
    kind: i64
    is_resource: i64
    low: f64
    high: f64


class TweenRows(KernelArguments):
    target = span(i64)
    key = span(i64)
    first = span(i32)
    start = span(Vec4)
    end = span(Vec4)
    angle = span(f32)
    time = span(f64)
    seconds = span(f32)
    loops = span(i32)
    ease = span(u8)
    flags = span(u8)
    state = span(u8)
    is_returning = span(np.bool_)
    after = span(i64)


class TweenStep(KernelArguments):
    dt: f64  # Negative in a pause.
    real_dt: f64
    fields = span(TweenedField)
    table_count: i64
    is_written = span(u8)  # By field and then by table.


@inline
def _field_number(step: TweenStep, key: int, guess: int) -> int:
    if guess >= 0 and step.fields[guess].key == key:
        return guess
    for number in range(len(step.fields)):
        if step.fields[number].key == key:
            return number
    return -1


@inline
def _cell_of(places: EntityLocations, step: TweenStep, number: int, target: int, first: int) -> int:
    """The address of a tween's first number, or 0 if that is no longer there."""
    field = step.fields[number]
    column_table, row = field.column_tables, 0
    if first < 0 or first >= field.count:
        return 0
    if not field.is_resource:
        if not is_living(places, target):
            return 0
        table, row = i64(places.table[target & INDEX_MASK]), i64(places.row[target & INDEX_MASK])
        column_table = column_at(field.column_tables, table)
        if column_table == 0:
            return 0
        if step.is_written[number * step.table_count + table] == 0:
            step.is_written[number * step.table_count + table] = 1
    return column_at(column_table, field.position) + (row * field.count + first) * field.size


@inline
def _joined(parts: Vec4) -> float:
    return f64(parts.x) + f64(parts.y) + f64(parts.z)


@inline
def _split(number: float) -> Vec4:
    high = f32(number)
    middle = f32(number - f64(high))
    return Vec4(high, middle, f32(number - f64(high) - f64(middle)), 0.0)


@inline
def _read_number(field: TweenedField, cell: int) -> float:
    if field.kind == DOUBLE:
        return span_at(f64, cell, 1)[0]
    whole = 0
    for byte in range(field.size):
        whole |= i64(span_at(u8, cell, field.size)[byte]) << (8 * byte)
    spare = 64 - 8 * field.size
    return f64((whole << spare) >> spare if field.kind == SIGNED else whole)


@inline
def _write_number(field: TweenedField, cell: int, number: float) -> None:
    number = min(number, field.high) if number > field.low else field.low
    if field.kind == DOUBLE:
        span_at(f64, cell, 1)[0] = number
        return
    whole = i64(math.floor(number + 0.5))
    for byte in range(field.size):
        span_at(u8, cell, field.size)[byte] = u8((whole >> (8 * byte)) & 255)


@inline
def _lanes_within(field: TweenedField, first: int) -> int:
    return (1 << min(max(field.count - first, 0), 4)) - 1


@inline
def _write_floats(cell: int, lanes: int, value: Vec4, low: float, high: float) -> None:
    numbers = span_at(f32, cell, 4)
    if lanes & 1:
        numbers[0] = minimum(maximum(value.x, low), high)
    if lanes & 2:
        numbers[1] = minimum(maximum(value.y, low), high)
    if lanes & 4:
        numbers[2] = minimum(maximum(value.z, low), high)
    if lanes & 8:
        numbers[3] = minimum(maximum(value.w, low), high)


@inline
def _progress(rows: TweenRows, row: int, time: float) -> float:
    """From 0 to 1, after taking whole loops off the time. The last loop's end finishes it."""
    seconds = f64(rows.seconds[row])
    if time < seconds * _ALMOST:
        rows.time[row] = time
        return f32(time) / rows.seconds[row]
    loops = i64(rows.loops[row])
    passed = i64(min(time / seconds + _ALLOWANCE, 1e15)) if seconds > 0.0 else 1 << 40
    passed = max(passed, 1)
    is_last = loops > 0 and passed >= loops
    turns = loops - 1 if is_last else passed
    if rows.flags[row] & YOYO and turns & 1:
        rows.is_returning[row] = not rows.is_returning[row]
    if is_last or seconds <= 0.0:
        rows.state[row] = FINISHED
        return 1.0
    rows.loops[row] = max(loops - passed, 0)
    rows.time[row] = time = max(time - passed * seconds, f64(0.0))
    return f32(time) / rows.seconds[row]


@vectorised_kernel
def wake_tweens(places: EntityLocations, step: TweenStep, rows: TweenRows, begin: int, end: int) -> int:
    """Count the delays down. Returns how many are about to begin, or have lost their targets."""
    events, others = 0, 0
    for row in range(begin, end):
        others |= rows.state[row] ^ u8(RUNNING)
    for row in range(begin, end if others else begin):
        if rows.state[row] == RUNNING:
            continue
        dt, after, target = (
            step.real_dt if rows.flags[row] & REAL_TIME else step.dt,
            rows.after[row],
            rows.target[row],
        )
        if target != NO_ENTITY and not is_living(places, target):
            rows.state[row] = DROPPED
        elif dt >= 0.0 and not (after != NO_ENTITY and is_living(places, after)):
            if rows.time[row] + dt > 1e-9:
                rows.state[row] = BEGINNING
            else:
                rows.time[row] += dt
        events += rows.state[row] != WAITING
    return events


@inline
def _advance_one(places: EntityLocations, step: TweenStep, rows: TweenRows, row: int, number: int) -> None:
    flags, first = i64(rows.flags[row]), i64(rows.first[row])
    dt = step.real_dt if flags & REAL_TIME else step.dt
    if dt < 0.0 or rows.state[row] != RUNNING:
        return
    cell = 0 if number < 0 else _cell_of(places, step, number, rows.target[row], first)
    if cell == 0:
        rows.state[row] = DROPPED
        return
    t = _progress(rows, row, rows.time[row] + dt)
    t = 1.0 - t if rows.is_returning[row] else t
    share = 1.0 if t >= 1.0 else eased(i64(rows.ease[row]), t)
    field, start, value = step.fields[number], rows.start[row], rows.end[row]
    if field.kind > ROTATION:
        one, other = _joined(start), _joined(value)
        _write_number(field, cell, other if t >= 1.0 else one + (other - one) * f64(share))
        return
    if t < 1.0 and field.kind == FLOATS:
        value = start + (value - start) * share
    elif t < 1.0:
        near, far = slerp_weights(rows.angle[row], share)
        value = start * near + value * far
    _write_floats(cell, flags & _lanes_within(field, first), value, f32(field.low), f32(field.high))


@inline
def _are_alike(rows: TweenRows, begin: int, end: int, dt: float) -> bool:
    """Whether they differ only in targets, values and times, and none ends a loop in this step."""
    odd = 0
    for row in range(begin, end):
        odd |= (rows.key[row] != rows.key[begin]) | (rows.first[row] != rows.first[begin])
        odd |= (rows.flags[row] != rows.flags[begin]) | (rows.ease[row] != rows.ease[begin])
        odd |= (rows.state[row] != RUNNING) | (not rows.time[row] + dt < f64(rows.seconds[row]) * _ALMOST)
    return odd == 0


@inline
def _advance_alike(
    places: EntityLocations, step: TweenStep, rows: TweenRows, begin: int, end: int, number: int, dt: float
) -> int:
    """As `_advance_one`, to the bit, but in loops that the compiler can put in lanes. For float32 only."""
    count, field, first = end - begin, step.fields[number], i64(rows.first[begin])
    ts, near, far = scratch(f32, _BATCH), scratch(f32, _BATCH), scratch(f32, _BATCH)
    times, seconds, is_returning = rows.time, rows.seconds, rows.is_returning
    for at in range(count):
        times[begin + at] += dt
    for at in range(count):
        t = f32(times[begin + at]) / seconds[begin + at]
        ts[at] = select(is_returning[begin + at], 1.0 - t, t)
    ease_all(i64(rows.ease[begin]), ts, far, count)
    is_rotation, angles = field.kind == ROTATION, rows.angle
    for at in range(count if is_rotation else 0):
        near[at], far[at] = slerp_weights(angles[begin + at], far[at])
    lanes, low, high = i64(rows.flags[begin]) & _lanes_within(field, first), f32(field.low), f32(field.high)
    targets, starts, goals, live, tables, places_in = (
        rows.target,
        rows.start,
        rows.end,
        places.live,
        places.table,
        places.row,
    )
    dropped, table, column, stride = 0, -1, 0, field.count * 4
    for at in range(count):
        target = targets[begin + at]
        index = target & INDEX_MASK
        if index < len(live) and live[index] == target and tables[index] == table and target != NO_ENTITY:
            cell = column + i64(places_in[index]) * stride
        else:
            cell = _cell_of(places, step, number, target, first)
            if cell == 0:
                rows.state[begin + at] = DROPPED
                dropped += 1
                continue
            table, column = i64(tables[index]), cell - i64(places_in[index]) * stride
        start, value = starts[begin + at], goals[begin + at]
        if ts[at] < 1.0:
            value = start * near[at] + value * far[at] if is_rotation else start + (value - start) * far[at]
        _write_floats(cell, lanes, value, low, high)
    return dropped


@vectorised_kernel
def advance_tweens(places: EntityLocations, step: TweenStep, rows: TweenRows, begin: int, end: int) -> int:
    """Returns how many have ended."""
    ended, number, low = 0, -1, begin
    while low < end:
        high, number = min(low + _BATCH, end), _field_number(step, rows.key[low], number)
        dt = step.real_dt if rows.flags[low] & REAL_TIME else step.dt
        is_usual = (
            number >= 0 and step.fields[number].kind <= ROTATION and not step.fields[number].is_resource
        )
        if is_usual and dt >= 0.0 and _are_alike(rows, low, high, dt):
            ended += _advance_alike(places, step, rows, low, high, number, dt)
        else:
            for row in range(low, high):
                number = _field_number(step, rows.key[row], number)
                _advance_one(places, step, rows, row, number)
                ended += rows.state[row] > RUNNING
        low = high
    return ended


@inline
def _unit(rotation: Vec4) -> Vec4:
    return rotation * (1.0 / sqrt(dot(rotation, rotation)))


@kernel
def begin_tweens(places: EntityLocations, step: TweenStep, rows: TweenRows, begin: int, end: int) -> None:
    """Each starts from its field's present value, unless it was given another."""
    number = -1
    for row in range(begin, end):
        number, first = _field_number(step, rows.key[row], number), i64(rows.first[row])
        cell = 0 if number < 0 else _cell_of(places, step, number, rows.target[row], first)
        rows.state[row] = RUNNING  # One with no cell is dropped when it first advances.
        if cell == 0:
            continue
        field, start, goal = step.fields[number], rows.start[row], rows.end[row]
        if not rows.flags[row] & HAS_START:
            if field.kind > ROTATION:
                start = _split(_read_number(field, cell))
            else:
                numbers, room = span_at(f32, cell, 4), field.count - first
                y, z = numbers[1] if room > 1 else 0.0, numbers[2] if room > 2 else 0.0
                start = Vec4(numbers[0], y, z, numbers[3] if room > 3 else 0.0)
        if field.kind == ROTATION:
            start, goal = _unit(start), _unit(goal)
            if rows.flags[row] & RELATIVE:
                turned = Quat(goal.x, goal.y, goal.z, goal.w) * Quat(start.x, start.y, start.z, start.w)
                goal = Vec4(turned.x, turned.y, turned.z, turned.w)
            start = start * (1.0 if dot(start, goal) >= 0.0 else -1.0)  # The shorter way round.
            rows.angle[row] = math.acos(minimum(dot(start, goal), 1.0))
        elif rows.flags[row] & RELATIVE:
            goal = start + goal if field.kind == FLOATS else _split(_joined(start) + _joined(goal))
        rows.start[row], rows.end[row] = start, goal
