"""Which instances a camera and its shadow maps see, sorted into buckets that are one draw each.

A bucket is a level of detail of a look, times four: for being mirrored, and for being translucent.
"""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import LANES, lane_bits, least_lane, load_lanes, lowest_bit, minimum
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.vectors import Vec3, Vec4
from serried.render.cameras.camera import CameraView
from serried.render.scene.instances import CASTS_SHADOW, STYLE_BITS, Instances, LookTable
from serried.render.scene.scene import RenderScene

VARIANTS = 4
_GROUPS = 1024  # Of `LANES` instances, in a block.
_USUAL_SLOPE = 0.57735  # Of a field of view of 60 degrees.


class ViewFrusta(KernelArguments):
    """List 0 is the camera's, and the others are its shadow maps'."""

    eye: Vec3
    fixed_distance: f32  # What an orthographic camera counts as every instance's, for detail; else 0.
    layers: i64
    lists: i64
    buckets: i64
    planes = span(Vec4)  # Six for each list, facing inward, with the eye as origin.
    seen = span(u8)  # By group and list: a bit for each instance.
    bucket_of = span(i32)
    cursors = span(i32)  # By block, list and bucket.
    order = span(i32)


@inline
def _bucket(instances: Instances, looks: LookTable, sight: ViewFrusta, index: int) -> int:
    """Or -1 if it is not to be drawn."""
    style = i64(instances.style[index])
    look = looks.records[style >> STYLE_BITS]
    if not instances.has_limits and looks.level_ends[look.first] > 1e38:
        return look.first * VARIANTS + (style & (VARIANTS - 1))
    apart = Vec3(instances.x[index], instances.y[index], instances.z[index]) - sight.eye
    squared, radius = dot(apart, apart), instances.radius[index]
    if instances.has_limits:
        limit = instances.max_distance[index] + radius
        if not instances.layers[index] & sight.layers or squared > limit * limit:
            return -1
    squared = sight.fixed_distance * sight.fixed_distance if sight.fixed_distance else squared
    for level in range(look.first, look.first + look.levels):
        end = looks.level_ends[level]
        if end > 1e38 or squared <= (end * radius) * (end * radius):
            return level * VARIANTS + (style & (VARIANTS - 1))
    return -1


@inline
def _is_uniform(instances: Instances, looks: LookTable, first: int) -> bool:
    """Whether a whole group goes in one bucket, as crowds mostly do."""
    style, differences, least = instances.style[first], 0, least_lane(load_lanes(instances.radius, first))
    for lane in range(LANES):
        differences |= instances.style[first + lane] ^ style
    if differences or instances.has_limits or least < 0.0:  # A hidden one's style is garbage.
        return False
    return looks.level_ends[looks.records[style >> STYLE_BITS].first] > 1e38


@inline
def _count_bits(byte: int) -> int:
    return (byte * 0x08040201 >> 3 & 0x11111111) * 0x11111111 >> 28 & 15


@kernel
def _tally(instances: Instances, looks: LookTable, sight: ViewFrusta, begin: int, end: int) -> None:
    tallies = begin // _GROUPS * sight.lists * sight.buckets
    for group in range(begin, end):
        first, anywhere = group * LANES, 0
        x, y, z = (
            load_lanes(instances.x, first),
            load_lanes(instances.y, first),
            load_lanes(instances.z, first),
        )
        centres, radii = Vec3(x, y, z) - sight.eye, load_lanes(instances.radius, first)
        for which in range(sight.lists):
            least = radii * 0.0 + 3e38
            for side in range(6):
                plane = sight.planes[which * 6 + side]
                least = minimum(least, dot(centres, Vec3(plane.x, plane.y, plane.z)) + plane.w)
            bits = sight.seen[group * sight.lists + which] = lane_bits((least >= -radii) & (radii >= 0.0))
            anywhere |= bits
        drawn = casting = 0
        if anywhere and _is_uniform(instances, looks, first):
            bucket, casts = (
                _bucket(instances, looks, sight, first),
                instances.style[first] & CASTS_SHADOW != 0,
            )
            for lane in range(LANES):
                sight.bucket_of[first + lane] = bucket
            for which in range(sight.lists):
                bits = i64(sight.seen[group * sight.lists + which]) * (casts or which == 0)
                sight.seen[group * sight.lists + which] = bits
                sight.cursors[tallies + which * sight.buckets + bucket] += _count_bits(bits)
            continue
        while anywhere:
            lane = lowest_bit(anywhere)
            anywhere &= anywhere - 1
            bucket = sight.bucket_of[first + lane] = _bucket(instances, looks, sight, first + lane)
            drawn |= i64(bucket >= 0) << lane
            casting |= i64(instances.style[first + lane] & CASTS_SHADOW != 0) << lane
        for which in range(sight.lists):
            bits = i64(sight.seen[group * sight.lists + which]) & drawn & (casting if which else drawn)
            sight.seen[group * sight.lists + which] = bits
            while bits:
                sight.cursors[
                    tallies + which * sight.buckets + sight.bucket_of[first + lowest_bit(bits)]
                ] += 1
                bits &= bits - 1


@kernel
def _deal(sight: ViewFrusta, begin: int, end: int) -> None:
    for which in range(sight.lists):
        cursors = (begin // _GROUPS * sight.lists + which) * sight.buckets
        for group in range(begin, end):
            bits = i64(sight.seen[group * sight.lists + which])
            while bits:
                index = group * LANES + lowest_bit(bits)
                bits &= bits - 1
                cursor = cursors + sight.bucket_of[index]
                sight.order[sight.cursors[cursor]] = index
                sight.cursors[cursor] += 1


_SIDES = np.array(
    [(1, 0, 0, 1), (-1, 0, 0, 1), (0, 1, 0, 1), (0, -1, 0, 1), (0, 0, -1, 1), (0, 0, 1, 0)], float
)


def cull(
    scene: RenderScene, sight: ViewFrusta, view: CameraView, layers: int, to_clips: Array
) -> tuple[Array, Array]:
    """Fill `sight.order`. Returns where each bucket starts there and how long it is, by list and bucket."""
    instances, thread_pool = scene.instances, scene.world.thread_pool
    groups, lists, buckets = (
        -(-instances.count // LANES) * bool(layers),
        len(to_clips),
        len(scene.looks.levels) * VARIANTS,
    )
    planes = (_SIDES @ to_clips).reshape(-1, 4)
    planes /= np.sqrt((planes[:, :3] ** 2).sum(axis=1, keepdims=True))
    tallies = np.zeros((max(-(-groups // _GROUPS), 1), lists * buckets), np.int32)
    sight.update(eye=view.eye, layers=layers, lists=lists, buckets=buckets, planes=planes.astype(np.float32))
    sight.fixed_distance = view.half_size[1] / _USUAL_SLOPE if view.orthographic else 0
    sight.cursors = tallies.reshape(-1)
    sight.reserve(groups * LANES, "bucket_of", "seen")
    thread_pool.run(_tally, instances, scene.looks.table, sight, end=groups, grain=_GROUPS)
    running = tallies.cumsum(axis=0)
    counts = running[-1]
    starts = counts.cumsum() - counts
    tallies[:] = running - tallies + starts
    sight.reserve(int(counts.sum()), "order")
    thread_pool.run(_deal, sight, end=groups, grain=_GROUPS)
    return starts.reshape(lists, buckets), counts.reshape(lists, buckets)


def far_to_near(scene: RenderScene, view: CameraView, indices: Array) -> Array:
    """The order in which to blend these instances. Those that are as far keep theirs."""
    instances, back = scene.instances, view.axes[:, 2].astype(np.float32)
    nearness = np.zeros(len(indices), np.float32)
    for axis, part in zip((instances.x, instances.y, instances.z), back, strict=True):
        if part:
            nearness += axis.take(indices) * part
    bits = nearness.view(np.int32).astype(np.int64)
    keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | np.arange(len(indices))
    keys.sort()
    return keys & 0xFFFFFFFF
