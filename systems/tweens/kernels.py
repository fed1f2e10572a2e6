"""One step of all tweens. Each finds its target's cell by address, whatever its table and its field."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK, EntityLocations, column_at, is_living
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import maximum, minimum, span_at, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.vectors import Quat, Vec4
from serried.systems.tweens.components import (
    BEGINNING,
    DROPPED,
    FINISHED,
    HAS_START,
    LANES,
    REAL_TIME,
    RELATIVE,
    RUNNING,
    WAITING,
    YOYO,
)
from serried.systems.tweens.easing import eased, slerp

FLOATS, ROTATION, DOUBLE, SIGNED, UNSIGNED = range(5)  # What a `TweenedField` holds.
_ALLOWANCE = 1e-6  # Of a tween's length, so that sixty steps of 1/60 make a second.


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
def _write_floats(field: TweenedField, cell: int, room: int, lanes: int, value: Vec4) -> None:
    low, high = f32(field.low), f32(field.high)
    x, y = minimum(maximum(value.x, low), high), minimum(maximum(value.y, low), high)
    z, w = minimum(maximum(value.z, low), high), minimum(maximum(value.w, low), high)
    numbers = span_at(f32, cell, 4)
    if lanes & 1:
        numbers[0] = x
    if lanes & 2 and room > 1:
        numbers[1] = y
    if lanes & 4 and room > 2:
        numbers[2] = z
    if lanes & 8 and room > 3:
        numbers[3] = w


@inline
def _progress(rows: TweenRows, row: int, time: float) -> float:
    """From 0 to 1, after taking whole loops off the time. The last loop's end finishes it."""
    seconds = f64(rows.seconds[row])
    if not time >= seconds * (1.0 - _ALLOWANCE):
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


@kernel
def wake_tweens(places: EntityLocations, step: TweenStep, rows: TweenRows, begin: int, end: int) -> int:
    """Count the delays down. Returns how many are about to begin, or have lost their targets."""
    events = 0
    for row in range(begin, end):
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


@kernel
def advance_tweens(places: EntityLocations, step: TweenStep, rows: TweenRows, begin: int, end: int) -> int:
    """Returns how many have ended."""
    events, number = 0, -1
    for row in range(begin, end):
        flags, state = i64(rows.flags[row]), i64(rows.state[row])
        dt = step.real_dt if flags & REAL_TIME else step.dt
        if dt < 0.0 or state != RUNNING:
            continue
        number = _field_number(step, rows.key[row], number)
        first = i64(rows.first[row])
        cell = 0 if number < 0 else _cell_of(places, step, number, rows.target[row], first)
        if cell == 0:
            rows.state[row] = DROPPED
            events += 1
            continue
        t = _progress(rows, row, rows.time[row] + dt)
        events += rows.state[row] != RUNNING
        t = 1.0 - t if rows.is_returning[row] else t
        share = 1.0 if t >= 1.0 else eased(i64(rows.ease[row]), t)
        field, start, goal = step.fields[number], rows.start[row], rows.end[row]
        if field.kind > ROTATION:
            one, other = _joined(start), _joined(goal)
            _write_number(field, cell, other if t >= 1.0 else one + (other - one) * f64(share))
            continue
        value = goal
        if t < 1.0:
            value = (
                start + (goal - start) * share
                if field.kind == FLOATS
                else slerp(start, goal, rows.angle[row], share)
            )
        _write_floats(field, cell, field.count - first, flags & LANES, value)
    return events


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
