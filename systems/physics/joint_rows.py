"""A joint as rows, each of which holds, limits or drives one relative motion of its two bodies."""

from __future__ import annotations

import math

from serried.kernels.kernel import inline
from serried.kernels.maths import cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import floor_to_int, select
from serried.kernels.records import Record, fixed
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.physics.joints import BALL, DISTANCE, FIXED, HINGE, MOST_ROWS, SLIDER

HOLD, SPRING, MOTOR, LOW_LIMIT, HIGH_LIMIT, PINNED = range(6)
UNLIMITED = 1e30


class Tie(Record):
    """A joint of any kind, as its component has it."""

    entity: i64
    a: i64
    b: i64
    kind: i64
    collide: i32
    anchor: Vec3
    other_anchor: Vec3
    axis: Vec3
    low: f32
    high: f32
    swing: f32
    motor_speed: Vec3  # All but a ball joint use x alone.
    motor_force: f32
    stiffness: f32
    damping: f32
    target: f32
    break_force: f32
    break_torque: f32


class Row(Record):
    """Its speed is `linear · (va - vb) + turn_a · ωa - turn_b · ωb`."""

    linear: Vec3
    turn_a: Vec3
    turn_b: Vec3
    error: f32  # Or a motor's speed, or the room before a limit.
    role: i32
    load: i32  # Its place among the joint's impulses.


class Rig(Record):
    """A joint within a step. Rows that hold come first."""

    a: i32  # Slots.
    b: i32
    arm_a: Vec3  # From the centre of mass to the anchor, at the start of the step.
    arm_b: Vec3
    apart: Vec3  # From b's centre of mass to a's.
    frame_a: Quat  # Its x is the axis. The two agree in the first pose.
    frame_b: Quat
    motor_speed: Vec3  # In `frame_b`.
    target: f32
    position: f32
    held: i32
    count: i32
    impulses = fixed(f32, MOST_ROWS)
    rows = fixed(Row, MOST_ROWS)
    # The rows' effects on each other, swept on those that hold (Goodnight, 1979): minus the inverse among
    # those, how they answer each other row, and what is then left of that row's own effect.
    swept = fixed(f32, MOST_ROWS * MOST_ROWS)


@inline
def _put(rig: Rig, role: int, load: int, linear: Vec3, turn_a: Vec3, turn_b: Vec3, error: float) -> None:
    row = rig.rows[rig.count]
    row.linear, row.turn_a, row.turn_b, row.error = linear, turn_a, turn_b, error
    row.role, row.load = role, load
    rig.count += 1
    rig.held += role == HOLD


@inline
def _axis(frame: Quat, which: int) -> Vec3:
    return rotate(frame, Vec3(which == 0, which == 1, which == 2))


@inline
def _twist(relative: Quat, before: float) -> float:
    """Of the angles that differ by whole turns, the nearest to the last."""
    angle = 2.0 * f32(math.atan2(relative.x, relative.w))
    return angle - math.tau * f32(floor_to_int((angle - before) / math.tau + 0.5))


@inline
def lay_out(rig: Rig, tie: Tie, shift: Vec3, turn_a: Quat, turn_b: Quat) -> None:
    """The rows, once the bodies have turned and `a` has moved by `shift` more than `b`."""
    kind, none = tie.kind, Vec3(0.0, 0.0, 0.0)
    arm_a, arm_b = rotate(turn_a, rig.arm_a), rotate(turn_b, rig.arm_b)
    frame_a, frame_b = turn_a * rig.frame_a, turn_b * rig.frame_b
    gap, relative = rig.apart + shift + (arm_a - arm_b), inverse(frame_b) * frame_a
    axis_a, axis_b = _axis(frame_a, 0), _axis(frame_b, 0)
    rig.count = rig.held = 0
    lever_b = arm_b + gap if kind == SLIDER else arm_b
    for which in range(1 if kind == SLIDER else 0, 0 if kind == DISTANCE else 3):
        way = _axis(frame_b, which) if kind == SLIDER else Vec3(which == 0, which == 1, which == 2)
        _put(rig, HOLD, rig.count, way, cross(arm_a, way), cross(lever_b, way), dot(gap, way))
    for which in range(1 if kind == HINGE else 0, 0 if kind in (BALL, DISTANCE) else 3):
        way, error = _axis(frame_b, which), relative[which] * (2.0 if relative.w >= 0.0 else -2.0)
        if kind == HINGE:
            way, error = cross(axis_a, way), dot(axis_a, way)
        _put(rig, HOLD, rig.count, none, way, way, error)
    if kind == FIXED:
        return

    # The motion that is left.
    if kind in (SLIDER, DISTANCE):
        linear = axis_b if kind == SLIDER else select(length(gap) > 1e-9, normalize(gap), Vec3(0.0, 1.0, 0.0))
        about_a, about_b, rig.position = cross(arm_a, linear), cross(lever_b, linear), dot(gap, linear)
    else:
        about_a = (axis_a + axis_b) / max(1.0 + dot(axis_a, axis_b), 0.1)
        linear, about_b, rig.position = none, about_a, _twist(relative, rig.position)
    if tie.stiffness > UNLIMITED:
        _put(rig, HOLD, 0, linear, about_a, about_b, rig.position - rig.target)
        return
    if tie.stiffness + tie.damping > 0.0:
        _put(rig, SPRING, 5, linear, about_a, about_b, rig.position - rig.target)
    for which in range(0 if tie.motor_force <= 0.0 else 3 if kind == BALL else 1):
        way = _axis(frame_b, which)
        by_a, by_b = select(kind == BALL, way, about_a), select(kind == BALL, way, about_b)
        _put(rig, MOTOR, 6 - which, linear, by_a, by_b, rig.motor_speed[which])
    above, below = rig.position - tie.low, tie.high - rig.position
    if min(above, below) < UNLIMITED:
        role = PINNED if tie.low == tie.high else LOW_LIMIT if above < below else HIGH_LIMIT
        _put(rig, role, 7, linear, about_a, about_b, below if role == HIGH_LIMIT else above)
    if tie.swing < math.pi:
        lean = cross(axis_a, axis_b)
        angle = f32(math.atan2(length(lean), dot(axis_a, axis_b)))
        _put(rig, LOW_LIMIT, 3, none, normalize(lean), normalize(lean), tie.swing - angle)
