"""Two-bone inverse kinematics and look-at, in closed form, in the frame of the turning bone's parent."""

from __future__ import annotations

from serried.kernels.linkage import inline
from serried.kernels.maths import axis_angle, cross, dot, inverse, length, normalize, rotate
from serried.kernels.primitives import cos, sqrt
from serried.kernels.records import Array, Record
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.render.animation.sampling import Skeleton, as_quat, as_row, as_vec3, slerp
from serried.systems.transform.world_poses import Pose, reflected, within

LOOK, REACH, REACH_AND_ALIGN = range(3)


class Goal(Record):
    """In the model's frame."""

    entity: i64
    base: i32  # The play that it bends, or -1.
    next: i32  # That play's next goal, or -1.
    key: i32  # Of its node, in `Plays.bound`.
    kind: i32
    node: i32
    top: i32  # The highest node that it turns.
    weight: f32
    max_angle: f32
    position: Vec3
    rotation: Quat
    direction: Vec3  # The pole, or the way that the bone faces.


@inline
def _local(pose: Array, node: int) -> Pose:
    return as_vec3(pose[3 * node]), as_quat(pose[3 * node + 1]), as_vec3(pose[3 * node + 2])


@inline
def _in_model(skeleton: Skeleton, pose: Array, node: int) -> Pose:
    found = Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0)
    while node >= 0:
        found, node = within(_local(pose, node), found), i64(skeleton.parents[node])
    return found


@inline
def _into(frame: Pose, direction: Vec3) -> Vec3:
    return rotate(inverse(frame[1]), direction) / frame[2]


@inline
def _across(axis: Vec3, first: Vec3, second: Vec3) -> Vec3:
    """A unit vector square to a unit `axis`: toward `first` or, if that lies along it, `second`, or any."""
    for each in first, second, Vec3(0.0, 0.0, -1.0):
        side = cross(cross(axis, each), axis)
        if dot(side, side) > 1e-9 * dot(each, each):
            return normalize(side)
    return normalize(cross(axis, Vec3(1.0, 0.0, 0.0)))


@inline
def _about(axis: Vec3, start: Vec3, stop: Vec3) -> Quat:
    """The turn from one direction to another, both square to a unit axis."""
    a, b = normalize(start), normalize(stop)
    sine = length(a - b) * (0.5 if dot(cross(a, b), axis) >= 0.0 else -0.5)
    if not dot(a, a) * dot(b, b) > 0.0:
        return Quat(0.0, 0.0, 0.0, 1.0)
    return normalize(Quat(axis.x * sine, axis.y * sine, axis.z * sine, length(a + b) * 0.5))


@inline
def _turn_to(pose: Array, node: int, rotation: Quat, weight: float) -> None:
    if dot(rotation, rotation) > 0.5:  # A scale of zero leaves no answer.
        pose[3 * node + 1] = slerp(pose[3 * node + 1], as_row(normalize(rotation)), weight)


@inline
def solve(skeleton: Skeleton, goal: Goal, pose: Array) -> None:
    end, top = i64(goal.node), i64(goal.top)
    frame, upper = _in_model(skeleton, pose, i64(skeleton.parents[top])), _local(pose, top)
    wanted = _into(frame, goal.position - frame[0]) - upper[0]
    rest, way = _in_model(skeleton, skeleton.rest, end), normalize(wanted)
    if goal.kind == LOOK:
        facing = normalize(rotate(upper[1], _into(rest, goal.direction) * upper[2]))
        if dot(way, way) * dot(facing, facing) > 0.0:
            axis = cross(facing, _across(facing, way, cross(_into(frame, Vec3(0.0, 1.0, 0.0)), facing)))
            turn = _about(axis, facing, way)
            if turn.w < cos(goal.max_angle * 0.5):
                turn = axis_angle(axis, goal.max_angle)
            _turn_to(pose, top, turn * upper[1], goal.weight)
        return
    middle = i64(skeleton.parents[end])
    lower = within(upper, _local(pose, middle))
    thigh, shin = lower[0] - upper[0], within(lower, _local(pose, end))[0] - lower[0]
    a, b, pole = length(thigh), length(shin), _into(frame, goal.direction)
    if not a * b > 0.0:
        return
    # Bend the limb in its own plane to the right length, swing it to the goal, and twist it to the pole.
    along = normalize(thigh + shin if length(thigh + shin) > 1e-6 * a else thigh)
    way = way if dot(way, way) > 0.0 else along
    out = _across(along, thigh, pole)
    hinge, span = cross(along, out), max(min(length(wanted), a + b), max(abs(a - b), 1e-6 * a))
    x = (a * a - b * b + span * span) / (2.0 * span)
    knee = along * x + out * sqrt(max(a * a - x * x, 0.0))
    lift = _about(hinge, thigh, knee)
    bend = _about(hinge, rotate(lift, shin), along * span - knee)
    swing = _about(cross(along, _across(along, way, out)), along, way)
    bent = rotate(swing, out)
    whole = _about(way, bent, _across(way, pole, bent)) * swing * lift * upper[1]
    bend = reflected(inverse(upper[1]) * bend * upper[1], upper[2]) * as_quat(pose[3 * middle + 1])
    holder = within(frame, within((upper[0], whole, upper[2]), (upper[0], bend, _local(pose, middle)[2])))
    aligned = reflected(inverse(holder[1]) * goal.rotation * rest[1], holder[2])
    for at in range(3 if goal.kind == REACH_AND_ALIGN else 2):
        _turn_to(pose, (top, middle, end)[at], (whole, bend, aligned)[at], goal.weight)
