"""Which instances each of some views sees, sorted into buckets that are one draw each.

A bucket is a level of detail of a look, times four: for being mirrored, and for being translucent.
"""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length
from serried.kernels.primitives import (
    LANES,
    lane_bits,
    least_lane,
    load_lanes,
    lowest_bit,
    minimum,
    reserve,
    run,
)
from serried.kernels.records import Workspace, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.thread_pool import JobBoard
from serried.kernels.vectors import Vec3, Vec4
from serried.render.scene.instances import CASTS_SHADOW, LIMITED, STYLE_BITS, Instances, LookTable
from serried.render.scene.views import ViewData, is_in_its_world, project

VARIANTS = 4
_GROUPS = 1024  # Of `LANES` instances, in a block.
_MIXED = -2


class ViewFrusta(Workspace):
    views = span(ViewData)
    cameras = span(ViewData)  # The first of those, or the ones whose shadows they are.
    circles = span(Vec3)  # Render distances: the x and z of a centre, and a radius.
    buckets: i64
    planes = span(Vec4)  # Six for each view, facing inward, with its eye as origin.
    shared = span(i32)  # By group: its `_shared_bucket`.
    seen = span(u8)  # By group and view: a bit for each instance.
    cursors = span(i32)  # By block, view and bucket.
    # The results. A run is a view, a bucket, a start in `order` and a length.
    order = span(i32)
    runs = span(i32)
    total: i64
    is_unchanged: i64  # Whether `order` is as the last call left it.


@inline
def level_shown(
    instances: Instances, looks: LookTable, sight: ViewFrusta, index: int, layers: int, first: int, stop: int
) -> int:
    """Its level of detail for the nearest of some of the cameras, or -1 if it is hidden from them."""
    style, radius = i64(instances.style[index]), instances.radius[index]
    centre = Vec3(instances.x[index], instances.y[index], instances.z[index])
    look, is_within = looks.records[style >> STYLE_BITS], len(sight.circles) == 0
    for at in range(len(sight.circles)):
        circle = sight.circles[at]
        is_within |= length(Vec3(centre.x - circle.x, 0.0, centre.z - circle.y)) <= circle.z + radius
    nearest = for_detail = f32(3e38)  # Both are squared.
    for at in range(first, stop if style & LIMITED or looks.level_ends[look.first] <= 1e38 else first):
        camera = sight.cameras[at]
        squared, fixed = dot(centre - camera.eye, centre - camera.eye), camera.fixed_distance
        nearest, for_detail = min(nearest, squared), min(for_detail, fixed * fixed if fixed else squared)
    if style & LIMITED:
        limit = instances.max_distance[index] + radius
        is_within &= instances.layers[index] & layers != 0 and nearest <= limit * limit
    for level in range(look.first, look.first + look.levels * is_within):
        end = looks.level_ends[level]
        if end > 1e38 or for_detail <= (end * radius) * (end * radius):
            return level
    return -1


@inline
def _bucket(instances: Instances, looks: LookTable, sight: ViewFrusta, which: int, index: int) -> int:
    """Or -1 if it is not to be drawn. A shadow is of what the cameras show, however near the light is."""
    view, style, entity = sight.views[which], i64(instances.style[index]), instances.entity[index]
    if (view.is_shadow and not style & CASTS_SHADOW) or entity == view.skipped:
        return -1
    if not is_in_its_world(view, entity & INDEX_MASK):
        return -1
    first, stop = (i64(0), len(sight.cameras)) if view.is_shadow else (which, which + 1)
    level = level_shown(instances, looks, sight, index, i64(view.layers), first, stop)
    return level * VARIANTS + (style & (VARIANTS - 1)) if level >= 0 else -1


@inline
def _shared_bucket(instances: Instances, looks: LookTable, sight: ViewFrusta, first: int) -> int:
    """The one that a whole group goes in from any view, as crowds mostly do, or `_MIXED`."""
    style, differences, least = instances.style[first], 0, least_lane(load_lanes(instances.radius, first))
    for lane in range(LANES):
        differences |= instances.style[first + lane] ^ style
    if (
        differences or least < 0.0 or style & LIMITED or len(sight.circles)
    ):  # A hidden one's style is garbage.
        return _MIXED
    level = looks.records[style >> STYLE_BITS].first
    return level * VARIANTS + (style & (VARIANTS - 1)) if looks.level_ends[level] > 1e38 else _MIXED


@inline
def _is_plain(view: ViewData) -> bool:
    return view.skipped == 0 and view.worlds_stop == 0


@inline
def _count_bits(byte: int) -> int:
    return (byte * 0x08040201 >> 3 & 0x11111111) * 0x11111111 >> 28 & 15


@kernel
def _tally(instances: Instances, looks: LookTable, sight: ViewFrusta, begin: int, end: int) -> None:
    views = len(sight.views)
    for group in range(begin, end):
        first = group * LANES
        x, y, z = (
            load_lanes(instances.x, first),
            load_lanes(instances.y, first),
            load_lanes(instances.z, first),
        )
        radii, shared = load_lanes(instances.radius, first), _shared_bucket(instances, looks, sight, first)
        sight.shared[group] = shared
        for which in range(views):
            view, tallies = sight.views[which], (begin // _GROUPS * views + which) * sight.buckets
            centres, least = Vec3(x, y, z) - view.eye, radii * 0.0 + 3e38
            for side in range(6):
                plane = sight.planes[which * 6 + side]
                least = minimum(least, dot(centres, Vec3(plane.x, plane.y, plane.z)) + plane.w)
            bits = left = lane_bits((least >= -radii) & (radii >= 0.0)) * (view.layers != 0)
            if shared != _MIXED and _is_plain(view):
                bits *= not view.is_shadow or instances.style[first] & CASTS_SHADOW != 0
                sight.cursors[tallies + shared] += _count_bits(bits)
                left = 0
            while left:
                lane = lowest_bit(left)
                left &= left - 1
                bucket = _bucket(instances, looks, sight, which, first + lane)
                if bucket < 0:
                    bits ^= 1 << lane
                else:
                    sight.cursors[tallies + bucket] += 1
            sight.seen[group * views + which] = bits


@kernel
def _deal(instances: Instances, looks: LookTable, sight: ViewFrusta, begin: int, end: int) -> int:
    """Returns whether the order differs from what was there."""
    views, differences = len(sight.views), 0
    for which in range(views):
        cursors = (begin // _GROUPS * views + which) * sight.buckets
        for group in range(begin, end):
            bits, first = i64(sight.seen[group * views + which]), group * LANES
            shared = i64(sight.shared[group])
            if bits == 255 and shared != _MIXED:
                start = sight.cursors[cursors + shared]
                for lane in range(LANES):
                    differences |= sight.order[start + lane] ^ (first + lane)
                for lane in range(LANES):
                    sight.order[start + lane] = first + lane
                sight.cursors[cursors + shared] += LANES
                continue
            while bits:
                index = first + lowest_bit(bits)
                bits &= bits - 1
                bucket = _bucket(instances, looks, sight, which, index) if shared == _MIXED else shared
                differences |= sight.order[sight.cursors[cursors + bucket]] ^ index
                sight.order[sight.cursors[cursors + bucket]] = index
                sight.cursors[cursors + bucket] += 1
    return i64(differences != 0)


@inline
def _row(view: ViewData, at: int) -> Vec4:
    return Vec4(view.to_clip[at], view.to_clip[4 + at], view.to_clip[8 + at], view.to_clip[12 + at])


@driver
def cull(
    pool: JobBoard, instances: Instances, looks: LookTable, sight: ViewFrusta, begin: int, end: int
) -> int:
    """Returns the number of runs."""
    views, groups, buckets = len(sight.views), -(-instances.count // LANES), len(looks.level_ends) * VARIANTS
    blocks, sight.buckets = -(-groups // _GROUPS), buckets
    reserve(sight, 6 * views, "planes")
    for at in range(6 * views):  # Gribb and Hartmann's planes, for a depth from 0 to 1.
        view, side = sight.views[at // 6], at % 6
        if side == 0 and view.far > 0.0:
            project(view)
        plane = _row(view, side >> 1) * (-1.0 if side & 1 else 1.0) + _row(view, 3) * (
            0.0 if side == 4 else 1.0
        )
        sight.planes[at] = plane / length(Vec3(plane.x, plane.y, plane.z))
    reserve(sight, groups * views, "seen")
    reserve(sight, groups, "shared")
    reserve(sight, blocks * views * buckets, "cursors")
    reserve(sight, 4 * views * buckets, "runs")
    for at in range(blocks * views * buckets):
        sight.cursors[at] = 0
    run(pool, _tally, instances, looks, sight, end=groups, grain=_GROUPS)
    total = runs = 0
    for slot in range(views * buckets):
        start = total
        for at in range(slot, blocks * views * buckets, views * buckets):
            sight.cursors[at], total = total, total + sight.cursors[at]
        if total > start:
            sight.runs[4 * runs], sight.runs[4 * runs + 1] = slot // buckets, slot % buckets
            sight.runs[4 * runs + 2], sight.runs[4 * runs + 3] = start, total - start
            runs += 1
    reserve(sight, total, "order")
    differences = run(pool, _deal, instances, looks, sight, end=groups, grain=_GROUPS)
    sight.is_unchanged, sight.total = i64(differences == 0 and total == sight.total), total
    return runs
