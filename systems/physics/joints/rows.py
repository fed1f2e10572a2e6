"""Joints as rows, each of which holds, limits or drives one relative motion of two bodies.

The joints of a batch have the same rows, so they are laid out and solved side by side in lanes.
"""

from __future__ import annotations

import math
from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum, select
from serried.kernels.records import Record, Workspace, fixed, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.physics.bodies.state import RECOVERY_RATE, Bodies, Softness
from serried.systems.physics.joints.components import (
    BALL,
    DISTANCE,
    FIXED,
    HINGE,
    IGNORING,
    MOST_ROWS,
    SLIDER,
    WHEEL,
)

HOLD, SPRING, MOTOR, LIMIT = range(4)
UNLIMITED = 1e30
# A joint's structure is its kind, and these.
JOINT_KIND = 7
IS_ROD, HAS_SPRING, HAS_MOTOR, HAS_LIMIT, HAS_SWING, HAS_EFFORT = (8 << at for at in range(6))
STRUCTURES = 512
Lanes = Any


class JointRow(Record):
    """Its speed is `linear · (va - vb) + turn_a · ωa - turn_b · ωb`."""

    linear = wide(Vec3)
    turn_a = wide(Vec3)
    turn_b = wide(Vec3)
    error = wide(f32)  # Or a motor's speed, or the room before a limit.
    side = wide(f32)  # Of a limit: 1 for the low one, -1 for the high, and 0 if they are the same.
    role: i32
    load: i32  # Its place among the joint's impulses.
    padding = fixed(i32, 6)


class PointRows(Record):
    """The rows of a ball joint with no motor and no limit, which only holds two points together."""

    arm_a = wide(Vec3)
    arm_b = wide(Vec3)
    gap = wide(Vec3)
    # The rows' effects on each other are L D Lᵀ: one over each pivot, or zero; and the entries yx, zx and zy
    # of L.
    shares = wide(Vec3)
    factors = wide(Vec3)


class JointBatch(Record):
    """A lane with no joint has no mass at either end, and then does nothing. Rows that hold come first."""

    structure: i64
    held: i64
    count: i64
    is_laid_out: i64
    a = wide(i32)  # Slots.
    b = wide(i32)
    linear_a = wide(Vec3)  # The bodies' `Response`.
    diagonal_a = wide(Vec3)
    products_a = wide(Vec3)
    linear_b = wide(Vec3)
    diagonal_b = wide(Vec3)
    products_b = wide(Vec3)
    impulses = fixed(wide(f32), MOST_ROWS)
    point: PointRows
    arm_a = wide(Vec3)  # From the centre of mass to the anchor, at the start of the step.
    arm_b = wide(Vec3)
    apart = wide(Vec3)  # From b's centre of mass to a's.
    frame_a = wide(Quat)  # Its x is the axis. The two agree in the first pose.
    frame_b = wide(Quat)
    position = wide(f32)
    free: JointRow  # The motion that `position` measures. Its `error` is the impulse of a `JointEffort`.
    rows = fixed(JointRow, MOST_ROWS)
    # The rows' effects on each other, swept on those that hold (Goodnight, 1979): minus the inverse among
    # those, how they answer each other row, and what is then left of that row's own effect.
    swept = fixed(wide(f32), MOST_ROWS * MOST_ROWS)
    motor_speed = wide(Vec3)  # In `frame_b`.
    motor_force = wide(f32)
    target = wide(f32)
    stiffness = wide(f32)
    damping = wide(f32)
    low = wide(f32)
    high = wide(f32)
    swing = wide(f32)
    track = wide(Quat)  # Its x is along a wheel's travel, at the start of the step.


class JointBatches(Workspace):
    records = span(JointBatch)
    soft: Softness
    max_speed: f32  # At which a joint that has come apart is drawn together.


@inline
def _put(
    batch: JointBatch, role: int, load: int, linear: Lanes, turn_a: Lanes, turn_b: Lanes, error: Lanes
) -> JointRow:
    row = batch.rows[batch.count]
    row.linear, row.turn_a, row.turn_b, row.error, row.role, row.load = (
        linear,
        turn_a,
        turn_b,
        error,
        role,
        load,
    )
    batch.count += 1
    batch.held += role == HOLD
    return row


@inline
def gentle_rate(
    bodies: Bodies, batches: JointBatches, batch: JointBatch, motion: Any, error: Lanes, borne: Lanes
) -> Lanes:
    """The most that an error may be closed by each second, with extra substeps. See `RECOVERY_RATE`.

    `borne` is the joint's impulse over that which would close the error in a second. Paths that curve open a
    joint in each substep, and that is made up too.
    """
    swing = dot(motion[0] - motion[1], motion[0] - motion[1]) / maximum(length(batch.apart), bodies.slop)
    swing += dot(motion[2], motion[2]) * length(batch.arm_a) + dot(motion[3], motion[3]) * length(batch.arm_b)
    softness = batches.soft.impulse_scale / batches.soft.mass_scale
    return RECOVERY_RATE + borne * softness + 0.5 * swing * bodies.substep / maximum(error, 1e-9)


@inline
def _axis(frame: Lanes, which: int) -> Lanes:
    return rotate(frame, Vec3(which == 0, which == 1, which == 2))


@inline
def _atan2(y: Lanes, x: Lanes) -> Lanes:
    """By the polynomial 4.4.49 of Abramowitz and Stegun, which is good to the last bit or so."""
    t = minimum(abs(x), abs(y)) / maximum(maximum(abs(x), abs(y)), 1e-30)
    s = t * t
    tail = -0.0752896400 + s * (0.0429096138 + s * (-0.0161657367 + s * 0.0028662257))
    angle = t + t * s * (
        -0.3333314528 + s * (0.1999355085 + s * (-0.1420889944 + s * (0.1065626393 + s * tail)))
    )
    angle = select(abs(y) > abs(x), 0.5 * math.pi - angle, angle)
    angle = select(x < 0.0, math.pi - angle, angle)
    return select(y < 0.0, -angle, angle)


@inline
def twist_of(relative: Lanes, before: Lanes) -> Lanes:
    """Of the angles that differ by whole turns, the nearest to the last."""
    angle = 2.0 * _atan2(relative.x, relative.w)
    return angle - math.tau * (((angle - before) / math.tau + 12582912.0) - 12582912.0)  # That rounds it.


@inline
def twist_axis(frame_a: Lanes, frame_b: Lanes) -> Lanes:
    """The relative spin along it is the rate of twist."""
    axis_a, axis_b = _axis(frame_a, 0), _axis(frame_b, 0)
    return (axis_a + axis_b) / maximum(1.0 + dot(axis_a, axis_b), 0.1)


@inline
def lay_out(batch: JointBatch, shift: Lanes, turn_a: Lanes, turn_b: Lanes) -> None:
    """The rows, once the bodies have turned and `a` has moved by `shift` more than `b`."""
    structure, kind, none = batch.structure, batch.structure & JOINT_KIND, batch.apart * 0.0
    arm_a, arm_b = rotate(turn_a, batch.arm_a), rotate(turn_b, batch.arm_b)
    frame_a, frame_b = turn_a * batch.frame_a, turn_b * batch.frame_b
    gap, relative = batch.apart + shift + (arm_a - arm_b), inverse(frame_b) * frame_a
    batch.count = batch.held = 0
    batch.free.linear = batch.free.turn_a = batch.free.turn_b = none
    if kind == IGNORING:
        return
    # Both ends are pulled at one point, or a joint that has opened would make angular momentum.
    lever_b = arm_b if kind == DISTANCE else arm_b + gap
    slides, track = kind in (SLIDER, WHEEL), turn_b * batch.track if kind == WHEEL else frame_b
    for which in range(1 if slides else 0, 0 if kind == DISTANCE else 3):
        way = _axis(track, which) if slides else none + Vec3(which == 0, which == 1, which == 2)
        _put(batch, HOLD, batch.count, way, cross(arm_a, way), cross(lever_b, way), dot(gap, way))
    axis_a, axis_b = _axis(frame_a, 0), _axis(frame_b, 0)
    spins = kind in (HINGE, WHEEL)
    for which in range(1 if spins else 0, 0 if kind in (BALL, DISTANCE) else 3):
        way, error = _axis(frame_b, which), relative[which] * select(relative.w >= 0.0, 2.0, -2.0)
        if spins:
            way, error = cross(axis_a, way), dot(axis_a, way)
        _put(batch, HOLD, batch.count, none, way, way, error)
    if kind == FIXED:
        return

    # The motion that is left.
    if kind in (SLIDER, DISTANCE):
        linear = axis_b if kind == SLIDER else select(length(gap) > 1e-9, normalize(gap), Vec3(0.0, 1.0, 0.0))
        about_a, about_b, batch.position = cross(arm_a, linear), cross(lever_b, linear), dot(gap, linear)
    else:
        about_a = twist_axis(frame_a, frame_b)
        linear, about_b, batch.position = none, about_a, twist_of(relative, batch.position)
    batch.free.linear, batch.free.turn_a, batch.free.turn_b = linear, about_a, about_b
    position = batch.position
    if kind == WHEEL:  # Its spring and its limits are for another motion.
        linear = _axis(track, 0)
        about_a, about_b, position = cross(arm_a, linear), cross(lever_b, linear), dot(gap, linear)
    if structure & (IS_ROD | HAS_SPRING):
        role, load = (HOLD, 0) if structure & IS_ROD else (SPRING, 5)
        _put(batch, role, load, linear, about_a, about_b, position - batch.target)
    for which in range(0 if not structure & HAS_MOTOR else 3 if kind == BALL else 1):
        way = _axis(frame_b, which)
        by_a, by_b = (
            select(kind == BALL, way, batch.free.turn_a),
            select(kind == BALL, way, batch.free.turn_b),
        )
        _put(batch, MOTOR, 6 - which, batch.free.linear, by_a, by_b, batch.motor_speed[which])
    if structure & HAS_LIMIT:
        above, below = position - batch.low, batch.high - position
        side = select(batch.low == batch.high, 0.0, select(above < below, 1.0, -1.0))
        _put(batch, LIMIT, 7, linear, about_a, about_b, select(side < 0.0, below, above)).side = side
    if structure & HAS_SWING:
        lean = cross(axis_a, axis_b)
        room = batch.swing - _atan2(length(lean), dot(axis_a, axis_b))
        _put(batch, LIMIT, 3, none, normalize(lean), normalize(lean), room).side = 1.0
