"""Keeping bodies from catching on the internal edges of surfaces, and on the joins between fixed shapes.

A body that meets a face is kept in front of that face's plane. So the plane also parts it from every part
that lies wholly behind, and such a part takes it in place of its own, which may be an edge's or a hidden
side's. A face that is itself behind another's plane is hidden, and planes nothing.
"""

from __future__ import annotations

from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import address_in, reserve, run, scratch, span_at
from serried.kernels.records import Array, Record, Workspace, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.broad.sorting import sort_words
from serried.systems.collision.geometry.clipping import facing
from serried.systems.collision.geometry.convex import HALF_SPACE, Convex, support
from serried.systems.collision.narrow.convex_parts import (
    AHEAD,
    FRESH,
    HIDDEN,
    INTERNAL,
    MISSED,
    ConvexPart,
    ConvexParts,
    parts_of,
    pushed_end,
    set_both,
)
from serried.systems.collision.proxies import DYNAMIC, UNMOVED, Shapes

_LOW = 0xFFFFFFFF
_MOST = 16  # Planes for one shape.


class EdgeGroups(Workspace):
    order = span(i64)  # The fresh pairs that have a `pushed_end`: that, and then the pair, from bit 32 down.
    count: i64
    sorted = span(i32)  # The same pairs, with those of a shape in the order of the other's `key`.
    own = span(i32)  # By part: the plane of the face on which it is met, or -1.


class _FacePlane(Record):
    normal: Vec3  # Towards the body.
    level: f32  # From the body's centre.
    gap: f32
    is_sound: i32


@inline
def _level(fixed: Convex, body: Convex, normal: Vec3) -> float:
    """How far a part reaches along a normal, from the body's centre."""
    if fixed.form == HALF_SPACE:
        return dot(fixed.centre - body.centre, normal) if dot(normal, fixed.normal) > 0.99999 else 3e38
    return dot(fixed.centre - body.centre + support(fixed, normal), normal) + fixed.radius


@inline
def _own_plane(
    planes: Array, count: int, fixed: Convex, body: Convex, part: ConvexPart, side: float, slop: float
) -> int:
    """It is added if it is new."""
    normal = facing(fixed, part.normal * side)[0]
    if dot(normal, part.normal) * side < (0.99999 if body.radius > 0.0 else 0.999):
        return -1
    level = _level(fixed, body, normal)
    for at in range(count):
        if dot(planes[at].normal, normal) > 0.99999 and abs(planes[at].level - level) < 0.1 * slop:
            return at
    gap = dot(support(body, -normal), normal) - body.radius - level
    if count == _MOST or gap < part.gap - slop:
        return -1
    plane = planes[count]
    plane.normal, plane.level, plane.gap, plane.is_sound = normal, level, gap, False
    return count


@inline
def _other_key(shapes: Shapes, pair: Pair) -> int:
    return shapes.records[pair.b if shapes.records[pair.a].flags & DYNAMIC else pair.a].key


@inline
def _sort_by_other(shapes: Shapes, parts: ConvexParts, keys: Array, pairs: Array) -> None:
    """Shell's sort, so that the order in which the pairs were found leaves no trace."""
    stride = len(pairs)
    for at in range(len(pairs)):
        pairs[at] = keys[at] & _LOW
    while stride > 1:
        stride = stride // 3 + 1 if stride > 2 else 1
        for start in range(stride, len(pairs)):
            at, pair = start, pairs[start]
            key = _other_key(shapes, parts.pairs[pair])
            while at >= stride and _other_key(shapes, parts.pairs[pairs[at - stride]]) > key:
                pairs[at], at = pairs[at - stride], at - stride
            pairs[at] = pair


@kernel
def _fix_edges(shapes: Shapes, parts: ConvexParts, groups: EdgeGroups, begin: int, end: int) -> None:
    """A shape's first pair does the work for all, in three rounds: find the planes, judge them, use them."""
    order, convexes, planes, slop = groups.order, scratch(Convex, 2), scratch(_FacePlane, _MOST), shapes.slop
    for first in range(begin, end):
        shape, stop, live, count, total = order[first] >> 32, first, 0, 0, 0
        if first and order[first - 1] >> 32 == shape:
            continue
        while stop < groups.count and order[stop] >> 32 == shape:
            start, last = parts_of(parts, order[stop] & _LOW)
            for at in range(start, last):
                live, total = live + (parts.records[at].state < MISSED), total + 1
            stop += 1
        pairs = span_at(i32, address_in(groups.sorted, first), stop - first)
        _sort_by_other(shapes, parts, span_at(i64, address_in(order, first), stop - first), pairs)
        for stage in range(3 if live and total > 1 else 0):
            for index in range(len(pairs)):
                is_b = i64(parts.pairs[pairs[index]].b == shape)
                fixed, body, side = convexes[1 - is_b], convexes[is_b], 1.0 if is_b else -1.0
                start, last = parts_of(parts, pairs[index])
                for at in range(start, last):
                    part, own = parts.records[at], groups.own[at]
                    if part.state >= (MISSED if stage == 2 else HIDDEN):
                        continue
                    if stage == 1 and (own < 0 or planes[own].is_sound):
                        continue
                    set_both(convexes[0], convexes[1], shapes, parts, part)
                    if stage == 0:
                        groups.own[at] = _own_plane(planes, count, fixed, body, part, side, slop)
                        count = max(count, groups.own[at] + 1)
                        continue
                    is_own = stage == 2 and own >= 0 and planes[own].is_sound != 0
                    best, widest = -1, -3e38
                    for which in range(count):
                        plane = planes[which]
                        if stage == 1:
                            is_open = dot(plane.normal, planes[own].normal) < 0.999
                        else:
                            is_open = which == own if is_own else plane.is_sound != 0
                        behind = plane.level - _level(fixed, body, plane.normal) if is_open else -3e38
                        if behind >= -slop and plane.gap + behind > widest:
                            best, widest = which, plane.gap + behind
                    if stage == 1:
                        planes[own].is_sound = best < 0
                    elif best >= 0:
                        part.normal, part.gap = planes[best].normal * side, widest
                        part.state = max(part.state, AHEAD) if is_own else INTERNAL


@driver
def fix_internal_edges(shapes: Shapes, parts: ConvexParts, groups: EdgeGroups, begin: int, end: int) -> None:
    """After `find_planes`."""
    count, groups.count = len(parts.pairs), 0
    reserve(groups, count, "order", "sorted")
    reserve(groups, parts.claimed[0], "own")
    order, found = groups.order, 0
    for index in range(count):
        order[found], found = index, found + (parts.actions[index] == FRESH)
    for at in range(found):
        pair = parts.pairs[order[at]]
        if (shapes.traits[pair.a] | shapes.traits[pair.b]) & UNMOVED and pushed_end(shapes, pair) >= 0:
            order[groups.count] = pushed_end(shapes, pair) << 32 | order[at]
            groups.count += 1
    sort_words(groups.order, groups.count)
    run(parts.pool, _fix_edges, shapes, parts, groups, end=groups.count, grain=64)
