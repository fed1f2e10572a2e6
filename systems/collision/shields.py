"""Keeping bodies from catching on the inner edges of scenery, and on the seams between fixed shapes.

A body that meets a face is kept in front of that face's plane. So the plane also parts it from every piece
that lies wholly behind, and such a piece takes it in place of its own, which may be an edge's or a hidden
side's. A face that is itself behind another's plane is hidden, and shields nothing.
"""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Vec3
from serried.systems.collision.convex import HALF_SPACE, Convex, support
from serried.systems.collision.faces import facing
from serried.systems.collision.pieces import AHEAD, HIDDEN, MISSED, SHIELDED, Piece, Pieces, set_both
from serried.systems.collision.shapes import DYNAMIC, SENSOR, Shapes

_MOST = 16  # Planes for one shape.


class Groups(Bundle):
    keys = span(i64)  # By pair: its dynamic shape, and then the other's `part`. It is -1 if there is none.
    order = span(i64)  # The pairs that have a key, sorted by it.
    own = span(i32)  # By piece: the plane of the face on which it is met, or -1.


class _Shield(Record):
    normal: Vec3  # Towards the body.
    level: f32  # From the body's centre.
    gap: f32
    is_sound: i32


@kernel
def _assign_keys(shapes: Shapes, pieces: Pieces, groups: Groups, begin: int, end: int) -> None:
    for index in range(begin, end):
        pair = pieces.pairs[index]
        a, b = shapes.records[pair.a], shapes.records[pair.b]
        key = i64(pair.a) << 32 | b.part if a.flags & DYNAMIC else i64(pair.b) << 32 | a.part
        is_one_sided = (a.flags ^ b.flags) & DYNAMIC and not (a.flags | b.flags) & SENSOR
        groups.keys[index] = key if is_one_sided else -1


@inline
def _level(fixed: Convex, body: Convex, normal: Vec3) -> float:
    """How far a piece reaches along a normal, from the body's centre."""
    if fixed.form == HALF_SPACE:
        return dot(fixed.centre - body.centre, normal) if dot(normal, fixed.normal) > 0.99999 else 3e38
    return dot(fixed.centre - body.centre + support(fixed, normal), normal) + fixed.radius


@inline
def _own_plane(
    shields: Array, count: int, fixed: Convex, hull: int, body: Convex, piece: Piece, side: float, slop: float
) -> int:
    """It is added if it is new."""
    normal = facing(fixed, hull, piece.normal * side)[0]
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


@kernel
def _shield(shapes: Shapes, pieces: Pieces, groups: Groups, begin: int, end: int) -> None:
    """A shape's first pair does the work for all, in three rounds: find the planes, judge them, use them."""
    order, convexes, shields, slop = groups.order, scratch(Convex, 2), scratch(_Shield, _MOST), shapes.slop
    for first in range(begin, end):
        shape, stop, live, count = groups.keys[order[first]] >> 32, first, 0, 0
        total = 0
        if first and groups.keys[order[first - 1]] >> 32 == shape:
            continue
        while stop < len(order) and groups.keys[order[stop]] >> 32 == shape:
            for at in range(pieces.starts[order[stop]], pieces.starts[order[stop] + 1]):
                live, total = live + (pieces.records[at].state < MISSED), total + 1
            stop += 1
        for stage in range(3 if live and total > 1 else 0):
            for index in range(first, stop):
                is_b = i64(pieces.pairs[order[index]].b == shape)
                fixed, body, side = convexes[1 - is_b], convexes[is_b], 1.0 if is_b else -1.0
                for at in range(pieces.starts[order[index]], pieces.starts[order[index] + 1]):
                    piece, own = pieces.records[at], groups.own[at]
                    if piece.state >= (MISSED if stage == 2 else HIDDEN):
                        continue
                    if stage == 1 and (own < 0 or shields[own].is_sound):
                        continue
                    hulls = set_both(convexes[0], convexes[1], shapes, pieces, piece)
                    if stage == 0:
                        groups.own[at] = _own_plane(
                            shields, count, fixed, hulls[1 - is_b], body, piece, side, slop
                        )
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


def shield(groups: Groups, pieces: Pieces, shapes: Shapes, team: Team) -> None:
    count = len(pieces.pairs)
    groups.reserve(count, "keys")
    groups.reserve(int(pieces.starts[count]), "own")
    team.run(_assign_keys, shapes, pieces, groups, end=count, grain=4096)
    chosen = np.flatnonzero(groups.keys[:count] >= 0)
    groups.order = chosen[groups.keys[chosen].argsort()]
    team.run(_shield, shapes, pieces, groups, end=len(chosen), grain=128)
