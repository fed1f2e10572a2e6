"""Keeping bodies from catching on the inner edges of scenery, and on the seams between fixed shapes.

A body that meets a face is kept in front of that face's plane. So the plane also parts it from every piece
that lies wholly behind, and such a piece takes it in place of its own, which may be an edge's or a hidden
side's. A face that is itself behind another's plane is hidden, and shields nothing.
"""

from __future__ import annotations

from serried.kernels.kernel import driver, inline, kernel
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
    MISSED,
    SHIELDED,
    Piece,
    Pieces,
    pieces_of,
    pushed_end,
    set_both,
)
from serried.systems.collision.proxies import DYNAMIC, UNMOVED, Shapes

_LOW = 0xFFFFFFFF
_MOST = 16  # Planes for one shape.


class Groups(Workspace):
    order = span(i64)  # The fresh pairs that have a `pushed_end`: that, and then the pair, from bit 32 down.
    count: i64
    sorted = span(i32)  # The same pairs, with those of a shape in the order of the other's `part`.
    own = span(i32)  # By piece: the plane of the face on which it is met, or -1.


class _Shield(Record):
    normal: Vec3  # Towards the body.
    level: f32  # From the body's centre.
    gap: f32
    is_sound: i32


@inline
def _level(fixed: Convex, body: Convex, normal: Vec3) -> float:
    """How far a piece reaches along a normal, from the body's centre."""
    if fixed.form == HALF_SPACE:
        return dot(fixed.centre - body.centre, normal) if dot(normal, fixed.normal) > 0.99999 else 3e38
    return dot(fixed.centre - body.centre + support(fixed, normal), normal) + fixed.radius


@inline
def _own_plane(
    shields: Array, count: int, fixed: Convex, body: Convex, piece: Piece, side: float, slop: float
) -> int:
    """It is added if it is new."""
    normal = facing(fixed, piece.normal * side)[0]
    if dot(normal, piece.normal) * side < (0.99999 if body.radius > 0.0 else 0.999):
        return -1
    level = _level(fixed, body, normal)
    for at in range(count):
        if dot(shields[at].normal, normal) > 0.99999 and abs(shields[at].level - level) < 0.1 * slop:
            return at
    gap = dot(support(body, -normal), normal) - body.radius - level
    if count == _MOST or gap < piece.gap - slop:
        return -1
    shield = shields[count]
    shield.normal, shield.level, shield.gap, shield.is_sound = normal, level, gap, False
    return count


@inline
def _other_part(shapes: Shapes, pair: Pair) -> int:
    return shapes.records[pair.b if shapes.records[pair.a].flags & DYNAMIC else pair.a].part


@inline
def _sort_by_other(shapes: Shapes, pieces: Pieces, keys: Array, pairs: Array) -> None:
    """Shell's sort, so that the order in which the pairs were found leaves no trace."""
    stride = len(pairs)
    for at in range(len(pairs)):
        pairs[at] = keys[at] & _LOW
    while stride > 1:
        stride = stride // 3 + 1 if stride > 2 else 1
        for start in range(stride, len(pairs)):
            at, pair = start, pairs[start]
            part = _other_part(shapes, pieces.pairs[pair])
            while at >= stride and _other_part(shapes, pieces.pairs[pairs[at - stride]]) > part:
                pairs[at], at = pairs[at - stride], at - stride
            pairs[at] = pair


@kernel
def _shield(shapes: Shapes, pieces: Pieces, groups: Groups, begin: int, end: int) -> None:
    """A shape's first pair does the work for all, in three rounds: find the planes, judge them, use them."""
    order, convexes, shields, slop = groups.order, scratch(Convex, 2), scratch(_Shield, _MOST), shapes.slop
    for first in range(begin, end):
        shape, stop, live, count, total = order[first] >> 32, first, 0, 0, 0
        if first and order[first - 1] >> 32 == shape:
            continue
        while stop < groups.count and order[stop] >> 32 == shape:
            start, last = pieces_of(pieces, order[stop] & _LOW)
            for at in range(start, last):
                live, total = live + (pieces.records[at].state < MISSED), total + 1
            stop += 1
        pairs = span_at(i32, address_in(groups.sorted, first), stop - first)
        _sort_by_other(shapes, pieces, span_at(i64, address_in(order, first), stop - first), pairs)
        for stage in range(3 if live and total > 1 else 0):
            for index in range(len(pairs)):
                is_b = i64(pieces.pairs[pairs[index]].b == shape)
                fixed, body, side = convexes[1 - is_b], convexes[is_b], 1.0 if is_b else -1.0
                start, last = pieces_of(pieces, pairs[index])
                for at in range(start, last):
                    piece, own = pieces.records[at], groups.own[at]
                    if piece.state >= (MISSED if stage == 2 else HIDDEN):
                        continue
                    if stage == 1 and (own < 0 or shields[own].is_sound):
                        continue
                    set_both(convexes[0], convexes[1], shapes, pieces, piece)
                    if stage == 0:
                        groups.own[at] = _own_plane(shields, count, fixed, body, piece, side, slop)
                        count = max(count, groups.own[at] + 1)
                        continue
                    is_own = stage == 2 and own >= 0 and shields[own].is_sound != 0
                    best, widest = -1, -3e38
                    for which in range(count):
                        shield = shields[which]
                        if stage == 1:
                            is_open = dot(shield.normal, shields[own].normal) < 0.999
                        else:
                            is_open = which == own if is_own else shield.is_sound != 0
                        behind = shield.level - _level(fixed, body, shield.normal) if is_open else -3e38
                        if behind >= -slop and shield.gap + behind > widest:
                            best, widest = which, shield.gap + behind
                    if stage == 1:
                        shields[own].is_sound = best < 0
                    elif best >= 0:
                        piece.normal, piece.gap = shields[best].normal * side, widest
                        piece.state = max(piece.state, AHEAD) if is_own else SHIELDED


@driver
def shield(shapes: Shapes, pieces: Pieces, groups: Groups, begin: int, end: int) -> None:
    """After `find_planes`."""
    count, groups.count = len(pieces.pairs), 0
    reserve(groups, count, "order", "sorted")
    reserve(groups, pieces.claimed[0], "own")
    order, found = groups.order, 0
    for index in range(count):
        order[found], found = index, found + (pieces.fates[index] == FRESH)
    for at in range(found):
        pair = pieces.pairs[order[at]]
        if (shapes.traits[pair.a] | shapes.traits[pair.b]) & UNMOVED and pushed_end(shapes, pair) >= 0:
            order[groups.count] = pushed_end(shapes, pair) << 32 | order[at]
            groups.count += 1
    sort_words(groups.order, groups.count)
    run(pieces.pool, _shield, shapes, pieces, groups, end=groups.count, grain=64)
