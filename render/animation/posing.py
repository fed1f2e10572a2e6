"""The kernel that samples clips and turns nodes into matrices.

A pose is rows of four floats: each node's position, rotation and scale, parents first, and then the morph
weights in fours. Each node's three rows are then replaced by those of its matrix in the model's frame.
"""

from __future__ import annotations

import math

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, normalize
from serried.kernels.primitives import sin
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec4

GRAIN = 32
STEP, LINEAR, CUBIC = range(3)


class AnimationChannel(Record):
    """The keys of one row."""

    row: i32
    first_time: i32
    first_value: i32
    count: i32
    interpolation: i32
    is_rotation: i32


class Keys(KernelArguments):
    channels = span(AnimationChannel)
    times = span(f32)
    values = span(Vec4)


class Skeleton(KernelArguments):
    parents = span(i32)
    rest = span(Vec4)


class JointPalette(KernelArguments):
    """The matrices of a palette: each is a node's, times three rows of `binds`."""

    nodes = span(i32)
    binds = span(Vec4)


class ClipTimes(KernelArguments):
    time = span(f32)
    previous_time = span(f32)
    weight = span(f32)  # Of the clip, against the previous one.
    held = span(Vec4)  # A pose for each, if they fade from one; otherwise empty.
    previous_weight = span(f32)  # Of the previous clip, against the held pose.
    place = span(i64)  # Which of the palettes is its.
    keeps_poses: i64  # Whether to fill `palettes` with poses, and make no matrices.
    palettes = span(Vec4)
    work = span(Vec4)  # Two poses for each block.


@inline
def _slerp(a: Vec4, b: Vec4, fraction: float) -> Vec4:
    """The shorter way round, and not of unit length."""
    cosine = dot(a, b)
    nearer = b * (1.0 if cosine >= 0.0 else -1.0)
    if abs(cosine) > 0.9995:
        return a + (nearer - a) * fraction
    angle = f32(math.acos(abs(cosine)))
    return a * sin(angle - angle * fraction) + nearer * sin(angle * fraction)


@inline
def _value_at(keys: Keys, channel: AnimationChannel, time: float) -> Vec4:
    low, high = i64(0), i64(channel.count)
    while high - low > 1:
        middle = (low + high) >> 1
        if keys.times[channel.first_time + middle] <= time:
            low = middle
        else:
            high = middle
    start = keys.times[channel.first_time + low]
    at = channel.first_value + (3 * low + 1 if channel.interpolation == CUBIC else low)
    if channel.interpolation == STEP or high == channel.count or not time > start:
        return keys.values[at]
    seconds = keys.times[channel.first_time + high] - start
    t = (time - start) / seconds
    if channel.interpolation == CUBIC:
        slopes = (keys.values[at + 1] * (1.0 - t) - keys.values[at + 2] * t) * (seconds * t * (1.0 - t))
        return keys.values[at] + (keys.values[at + 3] - keys.values[at]) * (t * t * (3.0 - 2.0 * t)) + slopes
    if channel.is_rotation:
        return _slerp(keys.values[at], keys.values[at + 1], t)
    return keys.values[at] + (keys.values[at + 1] - keys.values[at]) * t


@inline
def _sample(skeleton: Skeleton, keys: Keys, time: float, work: Array, first: int) -> None:
    for row in range(len(skeleton.rest)):
        work[first + row] = skeleton.rest[row]
    for each in range(len(keys.channels)):
        channel = keys.channels[each]
        value = _value_at(keys, channel, time)
        work[first + channel.row] = normalize(value) if channel.is_rotation else value


@inline
def _fade_from(skeleton: Skeleton, source: Array, start: int, work: Array, first: int, weight: float) -> None:
    """The pose in `work` keeps `weight`, and the pose in `source` has the rest."""
    for row in range(len(skeleton.rest)):
        old, new = source[start + row], work[first + row]
        if row < 3 * len(skeleton.parents) and row % 3 == 1:
            work[first + row] = normalize(_slerp(old, new, weight))
        else:
            work[first + row] = old + (new - old) * weight


@inline
def _row_times(row: Vec4, x: Vec4, y: Vec4, z: Vec4) -> Vec4:
    """A row of the product of two affine matrices."""
    return x * row.x + y * row.y + z * row.z + Vec4(0.0, 0.0, 0.0, row.w)


@inline
def _to_matrices(skeleton: Skeleton, work: Array, first: int) -> None:
    for node in range(len(skeleton.parents)):
        at = first + 3 * node
        p, q, s = work[at], work[at + 1], work[at + 2]
        twice = Vec4(2.0 * s.x, 2.0 * s.y, 2.0 * s.z, 1.0)
        x = Vec4(0.5 - q.y * q.y - q.z * q.z, q.x * q.y - q.z * q.w, q.x * q.z + q.y * q.w, p.x) * twice
        y = Vec4(q.x * q.y + q.z * q.w, 0.5 - q.x * q.x - q.z * q.z, q.y * q.z - q.x * q.w, p.y) * twice
        z = Vec4(q.x * q.z - q.y * q.w, q.y * q.z + q.x * q.w, 0.5 - q.x * q.x - q.y * q.y, p.z) * twice
        if skeleton.parents[node] < 0:
            work[at], work[at + 1], work[at + 2] = x, y, z
        else:
            for row in range(3):
                work[at + row] = _row_times(work[first + 3 * skeleton.parents[node] + row], x, y, z)


@kernel
def pose(
    skeleton: Skeleton,
    keys: Keys,
    previous: Keys,
    slots: JointPalette,
    moments: ClipTimes,
    begin: int,
    end: int,
) -> None:
    work, rows, node_rows = moments.work, len(skeleton.rest), 3 * len(skeleton.parents)
    first = begin // GRAIN * 2 * rows
    for each in range(begin, end):
        _sample(skeleton, keys, moments.time[each], work, first)
        weight = moments.weight[each]
        if weight < 1.0:
            _sample(skeleton, previous, moments.previous_time[each], work, first + rows)
            if len(moments.held):
                share = moments.previous_weight[each]
                _fade_from(skeleton, moments.held, each * rows, work, first + rows, share)
            _fade_from(skeleton, work, first + rows, work, first, weight)
        if moments.keeps_poses:
            for row in range(rows):
                moments.palettes[moments.place[each] * rows + row] = work[first + row]
            continue
        _to_matrices(skeleton, work, first)
        out = moments.place[each] * (len(slots.binds) + rows - node_rows)
        for slot in range(len(slots.nodes)):
            x, y, z = slots.binds[3 * slot], slots.binds[3 * slot + 1], slots.binds[3 * slot + 2]
            for row in range(3):
                matrix_row = work[first + 3 * slots.nodes[slot] + row]
                moments.palettes[out + 3 * slot + row] = _row_times(matrix_row, x, y, z)
        for row in range(node_rows, rows):
            moments.palettes[out + len(slots.binds) + row - node_rows] = work[first + row]
