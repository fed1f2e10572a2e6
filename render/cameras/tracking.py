"""The kernels that move rigged cameras after their targets."""

from __future__ import annotations

import math

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, look_rotation, rotate
from serried.kernels.primitives import cos, maximum, minimum, sin
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import f32, f64, i64, u8
from serried.kernels.vectors import Quat, Vec3

_STEEPEST = math.pi / 2 - 1e-3
_OUTWARD_HALF_LIFE = 0.15  # Of the way back out, once a wall has passed.


class CameraRigs(KernelArguments):
    """The rows of one table."""

    dt: f32
    position = span(Vec3)
    rotation = span(Quat)
    is_known = span(u8)  # Whether the target lives, or is the origin.
    target_position = span(Vec3)
    target_rotation = span(Quat)
    offset = span(Vec3)
    half_life = span(f32)
    is_tracking = span(u8)
    goal = span(Vec3)
    lag = span(Vec3)


class Followers(KernelArguments):
    turns_with_target = span(u8)
    looks_at_target = span(u8)
    low = span(Vec3)
    high = span(Vec3)
    orthographic = span(u8)  # Empty if they are not cameras.


class Orbiters(KernelArguments):
    yaw = span(f32)
    pitch = span(f32)
    zoom = span(f32)
    pulled_in = span(f32)


@inline
def _smoothed(rigs: CameraRigs, row: int, offset: Vec3) -> Vec3:
    """Exact for a goal that moves steadily within a step, so the length of a step does not matter."""
    goal = rigs.target_position[row] + offset if rigs.is_known[row] else rigs.goal[row]
    rate = f64(math.log(2) * rigs.dt) / f64(max(rigs.half_life[row], 1e-12)) + f64(1e-12)
    lag = rigs.lag[row] * f32(math.exp(-rate)) + (goal - rigs.goal[row]) * f32(math.expm1(-rate) / rate)
    rigs.lag[row] = lag if rigs.is_tracking[row] else Vec3(0.0, 0.0, 0.0)
    rigs.goal[row], rigs.is_tracking[row] = goal, 1
    return goal + rigs.lag[row]


@kernel
def trail(rigs: CameraRigs, followers: Followers, begin: int, end: int) -> None:
    for row in range(begin, end):
        offset = rigs.offset[row]
        if followers.turns_with_target[row]:
            offset = rotate(rigs.target_rotation[row], offset)
        rigs.position[row] = minimum(
            maximum(_smoothed(rigs, row, offset), followers.low[row]), followers.high[row]
        )
        if rigs.is_known[row] and followers.looks_at_target[row] and dot(offset, offset) > 0.0:
            # To swivel after a target that has run ahead would shear an orthographic view.
            is_flat = len(followers.orthographic) > 0 and followers.orthographic[row] != 0
            forward = -offset if is_flat else rigs.target_position[row] - rigs.position[row]
            rigs.rotation[row] = look_rotation(forward, Vec3(0.0, 1.0, 0.0))


@kernel
def turn_at_pivots(rigs: CameraRigs, orbiters: Orbiters, begin: int, end: int) -> int:
    """Returns how many have yet to back away from there."""
    distant = 0
    for row in range(begin, end):
        orbiters.pitch[row] = min(max(orbiters.pitch[row], -_STEEPEST), _STEEPEST)
        yaw, pitch = orbiters.yaw[row] * 0.5, orbiters.pitch[row] * 0.5
        rigs.rotation[row] = Quat(0.0, sin(yaw), 0.0, cos(yaw)) * Quat(sin(pitch), 0.0, 0.0, cos(pitch))
        rigs.position[row] = _smoothed(rigs, row, rigs.offset[row])
        orbiters.pulled_in[row] *= f32(0.5 ** (rigs.dt / _OUTWARD_HALF_LIFE))
        distant += i64(orbiters.zoom[row] > 0.0)
    return distant


@kernel
def back_away(rigs: CameraRigs, orbiters: Orbiters, begin: int, end: int) -> None:
    for row in range(begin, end):
        back = Vec3(0.0, 0.0, max(orbiters.zoom[row] - orbiters.pulled_in[row], 0.0))
        rigs.position[row] += rotate(rigs.rotation[row], back)
