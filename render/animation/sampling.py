"""Clips as kernels see them, and their values at a time.

A pose is rows of four floats: each node's position, rotation and scale, parents first, and then the morph
weights in fours. Rows are worked on in groups of `LANES`, which are all rotations or have none. After the
rows comes the pose's cover: for each group, the share that clips have in its rows, the rest being at rest.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import dot, normalize
from serried.kernels.primitives import (
    address_in,
    copy_record,
    gather,
    lane_bits,
    scatter,
    select,
    span_at,
)
from serried.kernels.records import Array, KernelArguments, Record, fixed, span, wide
from serried.kernels.scalars import f32, f64, i32, i64
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4

STEP, LINEAR, CUBIC = range(3)
BLOCK = 8  # Rows that are copied together.
_NEAR = 0.707  # The cosine above which the series in `slerp` is as exact as a float32.


class RowGroup(Record):
    rows = wide(i32)  # The last is repeated to fill the lanes.
    is_rotation: i32


class Shares(Record):
    """For the rows of one group."""

    each = wide(f32)


class _RowBlock(Record):
    rows = fixed(Vec4, BLOCK)


class Skeleton(KernelArguments):
    parents = span(i32)
    rest = span(Vec4)  # The memory goes on to the end of a block.
    groups = span(RowGroup)
    whole = span(Shares)  # All ones.
    blocks: i64  # That hold the rows.
    stride: i64  # Of a pose with its cover, in rows.
    fingerprint: i64  # Skeletons that share it lay their poses out alike.


class KeyRun(Record):
    """Rows whose keys are at the same times, so that one search serves them all. Values lie key by key."""

    first_time: i32
    count: i32
    first_value: i32
    first_row: i32
    width: i32
    interpolation: i32
    is_rotation: i32
    in_lanes: i32  # If so, the values and rows that it counts are in `Keys.lanes` and `Keys.groups`.


class KeyLanes(Record):
    values = wide(Vec4)


class Keys(KernelArguments):
    covered = span(i32)  # The groups in which it has rows, and
    cover = span(Shares)  # which rows those are.
    groups = span(RowGroup)
    lanes = span(KeyLanes)
    runs = span(KeyRun)
    rows = span(i32)
    times = span(f32)
    values = span(Vec4)


class BoundClip(Record):
    keys: i64  # The address of its `Keys`.
    duration: f64
    point: Vec2  # In its blend space.
    # For root motion: the keys of the root alone, in rows 0 and 1, and where that starts.
    root_keys: i64
    position: Vec3
    rotation: Quat


class Motion(KernelArguments):
    """A clip or a blend space, bound to one skeleton."""

    members = span(BoundClip)
    duration: f64
    is_space: i64
    marks = span(f64)  # The times of all its events.
    root: i64  # The node whose travel is taken out, or -1.
    turns: i64
    vertical: i64
    # The model's y and origin in the frame of the root's parent, and that frame's axes in the model's.
    up: Vec3
    origin: Vec3
    x: Vec3
    y: Vec3
    z: Vec3


@inline
def as_quat(row: Vec4) -> Quat:
    return Quat(row.x, row.y, row.z, row.w)


@inline
def as_vec3(row: Vec4) -> Vec3:
    return Vec3(row.x, row.y, row.z)


@inline
def as_row(rotation: Quat) -> Vec4:
    return Vec4(rotation.x, rotation.y, rotation.z, rotation.w)


@inline
def load_rows(pose: Array, rows: Any) -> Vec4:
    first, last = gather(pose, rows)
    return Vec4(first.x, first.y, first.z, last)


@inline
def store_rows(pose: Array, rows: Any, values: Vec4) -> None:
    scatter(pose, rows, Vec3(values.x, values.y, values.z), values.w)


@inline
def cover_of(skeleton: Skeleton, pose: Array) -> Array:
    return span_at(Shares, address_in(pose, skeleton.blocks * BLOCK), len(skeleton.groups))


@inline
def _series(t: Any, y: Any) -> Any:
    """sin(t angle) / sin(angle), as a power series in y, which is the cosine less one (Eberly, 2011)."""
    first = t * (t * t - 1.0) * (1.0 / 3.0)
    second = first * (t * t - 4.0) * (1.0 / 10.0)
    third = second * (t * t - 9.0) * (1.0 / 21.0)
    fourth = third * (t * t - 16.0) * (1.0 / 36.0)
    fifth = fourth * (t * t - 25.0) * (1.0 / 55.0)
    sixth = fifth * (t * t - 36.0) * (1.0 / 78.0)
    square = y * y
    return (t + first * y) + (second + third * y + (fourth + fifth * y + sixth * square) * square) * square


@inline
def _slerp_near(a: Vec4, b: Vec4, fraction: Any) -> Vec4:
    cosine = dot(a, b)
    weight = _series(fraction, abs(cosine) - 1.0)
    return a * _series(1.0 - fraction, abs(cosine) - 1.0) + b * select(cosine >= 0.0, weight, -weight)


@inline
def _slerp_far(a: Vec4, b: Vec4, fraction: Any) -> Vec4:
    """Along the half of the arc that holds the point."""
    nearer = b * select(dot(a, b) >= 0.0, 1.0, -1.0)
    middle, is_first = normalize(a + nearer), fraction < 0.5
    part = fraction * 2.0 - select(is_first, 0.0, 1.0)
    return _slerp_near(select(is_first, a, middle), select(is_first, middle, nearer), part)


@inline
def slerp(a: Vec4, b: Vec4, fraction: float) -> Vec4:
    """Between unit quaternions, the shorter way round."""
    return _slerp_far(a, b, f32(fraction)) if abs(dot(a, b)) < _NEAR else _slerp_near(a, b, f32(fraction))


@inline
def slerp_lanes(a: Vec4, b: Vec4, fraction: Any) -> Vec4:
    return _slerp_far(a, b, fraction) if lane_bits(abs(dot(a, b)) < _NEAR) else _slerp_near(a, b, fraction)


@inline
def start_pose(skeleton: Skeleton, keys: Keys, pose: Array) -> None:
    """At rest, with the cover of these keys."""
    rest = span_at(_RowBlock, address_in(skeleton.rest, 0), skeleton.blocks)
    blocks, cover = span_at(_RowBlock, address_in(pose, 0), skeleton.blocks), cover_of(skeleton, pose)
    for at in range(len(blocks)):
        copy_record(rest[at], blocks[at])
    none = skeleton.whole[0].each * 0.0
    for at in range(len(cover)):
        cover[at].each = none
    for at in range(len(keys.covered)):
        cover[keys.covered[at]].each = keys.cover[at].each


@inline
def sample(keys: Keys, time: float, pose: Array) -> None:
    """Set the rows that have keys."""
    rows, times, values = keys.rows, keys.times, keys.values
    for each in range(len(keys.runs)):
        run = keys.runs[each]
        low, left, width, first_row = i64(run.first_time), i64(run.count), i64(run.width), i64(run.first_row)
        while left > 1:
            half = left >> 1
            low, left = low + half * i64(times[low + half] <= time), left - half
        key, start, is_cubic = low - run.first_time, times[low], run.interpolation == CUBIC
        first = run.first_value + (3 * key + 1 if is_cubic else key) * width
        is_between = run.interpolation != STEP and key + 1 < run.count and time > start
        seconds = times[low + 1] - start if is_between else 1.0
        t = (time - start) / seconds
        if run.in_lanes:
            lanes, second, part = keys.lanes, first + width if is_between else first, t if is_between else 0.0
            for column in range(width):
                a, b = lanes[first + column].values, lanes[second + column].values
                if lane_bits(abs(dot(a, b)) < _NEAR):
                    store_rows(pose, keys.groups[first_row + column].rows, _slerp_far(a, b, a.x * 0.0 + part))
                else:
                    store_rows(pose, keys.groups[first_row + column].rows, _slerp_near(a, b, part))
        elif is_cubic:
            for column in range(width):
                at = first + column
                value = values[at]
                if is_between:
                    slopes = (values[at + width] * (1.0 - t) - values[at + 2 * width] * t) * (
                        seconds * t * (1.0 - t)
                    )
                    value += (values[at + 3 * width] - value) * (t * t * (3.0 - 2.0 * t)) + slopes
                pose[rows[first_row + column]] = normalize(value) if run.is_rotation else value
        elif not is_between:
            for column in range(width):
                pose[rows[first_row + column]] = values[first + column]
        elif run.is_rotation:
            for column in range(width):
                pose[rows[first_row + column]] = slerp(
                    values[first + column], values[first + width + column], t
                )
        else:
            for column in range(width):
                value = values[first + column]
                pose[rows[first_row + column]] = value + (values[first + width + column] - value) * t


@inline
def weigh(motion: Motion, blend: Vec2, weights: Array) -> float:
    """Set each clip's weight, and return how fast the motion's time runs.

    The weights are gradient bands (Johansen, 2009), which on a line are plain linear interpolation. A cycle
    lasts the weighted mean of the clips' lengths, in which single poses have no say.
    """
    members, total = motion.members, f32(0.0)
    weights[0] = 1.0
    if not motion.is_space:
        return f64(1.0)
    for own in range(len(members)):
        weight, point = f32(1.0), members[own].point
        for other in range(len(members)):
            if other != own:
                way = members[other].point - point
                weight = min(weight, 1.0 - dot(blend - point, way) / dot(way, way))
        weights[own] = max(weight, 0.0)
        total += weights[own]
    if not total > 0.0:  # So far away that rounding has lost the nearest.
        weights[0] = total = 1.0
    timed, seconds = f64(0.0), f64(0.0)
    for own in range(len(members)):
        weights[own] /= total
        timed += weights[own] if members[own].duration > 0.0 else 0.0
        seconds += weights[own] * members[own].duration
    return timed / seconds if seconds > 0.0 else f64(1.0)
