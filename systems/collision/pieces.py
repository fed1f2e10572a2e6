"""Pairs that the single-point path cannot take, as convex pieces with a plane each.

A pair of convex shapes is one piece, and scenery gives one for each facet nearby. A piece is measured about
the centre of its second shape. As in `geometry`, the plane is taken where the paths meet.
"""

from __future__ import annotations

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import entity_name
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import cross, dot, length
from serried.kernels.primitives import invoke, prefetch, record_at, scratch, walking
from serried.kernels.records import Array, Bundle, Record, fixed, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.team import Team
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision import separation
from serried.systems.collision.clearance import place_piece
from serried.systems.collision.contacts import MOST_MANIFOLDS
from serried.systems.collision.convex import (
    FLAT,
    Convex,
    beyond_polygon,
    set_block,
    set_flat,
)
from serried.systems.collision.facets import Facets
from serried.systems.collision.geometry import CREEP
from serried.systems.collision.gjk import measure_cores
from serried.systems.collision.pair_buffer import Pair
from serried.systems.collision.penetration import of_any
from serried.systems.collision.polyhedron import HullView
from serried.systems.collision.separation import Separation, gap_along
from serried.systems.collision.shapes import (
    BOX,
    CAPSULE,
    DYNAMIC,
    HEIGHTS,
    HULL,
    KIND_MASK,
    MESH,
    PLANE,
    SENSOR,
    SPHERE,
    Shapes,
    bounding_box,
    largest,
)

PIECE_LIMIT = 4_000_000
CORE = 0.5  # Of a shape's thickness: the radius of the sphere that stands for it in a sweep.
_ROUNDS, _SPHERE, _BOXES, _BOX_AND_CAPSULE, _FACET_AND_BOX, _HALF_SPACE, _ANY = range(7)
_METHODS = (
    *(separation.of_rounds, separation.of_sphere, separation.of_boxes, separation.of_box_and_capsule),
    *(separation.of_facet_and_box, separation.of_half_space, of_any),
)
# What is known of a piece's plane.
DIRECT = 0  # It is the best at the start of the step.
AHEAD = 1  # It is from later on.
SHIELDED = 2  # It is a neighbour's.
MISSED = 3  # The two do not come near.
HIDDEN = 4  # The facet is turned away.


class Piece(Record):
    pair: i32
    state: i32
    normal: Vec3  # From a to b.
    gap: f32  # Along it, at the start of the step.
    distance: f32  # The true gap then, which may be wider.
    witness: Vec3
    corners = fixed(Vec3, 4)  # Of a facet.
    face: Vec3
    count: i32


class Pieces(Bundle):
    pairs = span(Pair)  # The first of each has the more elaborate kind.
    methods = span(u8)  # By pair.
    near = span(u8)  # By pair: how many of its pieces are not missed, up to `MOST_MANIFOLDS`.
    entries = span(i64)  # By method; and last, that of `measure_cores`.
    starts = span(i64)  # By pair, and one more.
    records = span(Piece)
    is_listing: i64  # Else facets are only counted.
    is_sweep: i64  # A dynamic shape is its `CORE`, and all that matters is where it strikes.


@inline
def thickness_of(shapes: Shapes, index: int) -> float:
    """The least distance from a convex shape's centre to its surface."""
    kind = shapes.records[index].flags & KIND_MASK
    if kind == HULL and shapes.details[index].address:
        detail = shapes.details[index]
        return record_at(HullView, detail.address).thickness * -largest(-abs(detail.scale))
    return shapes.records[index].radius if kind == SPHERE else -largest(-shapes.boxes[index].half_extents)


@inline
def _kind(shapes: Shapes, pieces: Pieces, index: int) -> int:
    flags = shapes.records[index].flags
    return SPHERE if pieces.is_sweep and flags & DYNAMIC else flags & KIND_MASK


@inline
def set_convex(convex: Convex, shapes: Shapes, pieces: Pieces, index: int, piece: Piece, centre: Vec3) -> int:
    """Returns the address of its `HullView`, or 0. A `BLOCK` has a `count` if it has faces."""
    kind = _kind(shapes, pieces, index)
    convex.count = 6 if kind == BOX else 0
    if pieces.is_sweep and shapes.records[index].flags & DYNAMIC:
        set_block(
            convex, centre, Quat(0.0, 0.0, 0.0, 1.0), Vec3(0.0, 0.0, 0.0), CORE * thickness_of(shapes, index)
        )
    elif kind < MESH:
        place_piece(convex, shapes, index, centre)
    else:
        set_flat(convex, piece.corners, piece.count, piece.face)
    return shapes.details[index].address if kind == HULL else 0


@inline
def set_both(a: Convex, b: Convex, shapes: Shapes, pieces: Pieces, piece: Piece) -> tuple[int, int]:
    pair = pieces.pairs[piece.pair]
    offset = shapes.records[pair.a].centre - shapes.records[pair.b].centre
    hull_a = hull_b = 0
    for is_b in range(2):  # A loop, so that it is compiled once.
        convex, index = (b, pair.b) if is_b else (a, pair.a)
        hull_a, hull_b = hull_b, set_convex(convex, shapes, pieces, index, piece, offset * (1.0 - f32(is_b)))
    return hull_a, hull_b


@inline
def look_ahead(shapes: Shapes, pieces: Pieces, index: int, end: int) -> None:
    pair = pieces.pairs[min(index + 6, end - 1)]
    prefetch(shapes.records, pair.a)
    prefetch(shapes.records, pair.b)
    prefetch(shapes.boxes, pair.a)
    prefetch(shapes.boxes, pair.b)


@kernel
def _order(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> None:
    for index in range(begin, end):
        pair = pieces.pairs[index]
        one, other = shapes.records[pair.a], shapes.records[pair.b]
        first, second = _kind(shapes, pieces, pair.a), _kind(shapes, pieces, pair.b)
        is_second_larger = other.radius > one.radius or (other.radius == one.radius and other.part < one.part)
        # A box comes before a capsule, and else the later kind before the earlier.
        is_box_and_capsule = first + second == BOX + CAPSULE and first * second != 0
        if is_second_larger if first == second else (second > first) != is_box_and_capsule:
            pair.a, pair.b, first, second = pair.b, pair.a, second, first
        method = _BOX_AND_CAPSULE if is_box_and_capsule else _ANY
        if first in (SPHERE, CAPSULE) or first == PLANE:
            method = _HALF_SPACE if first == PLANE else _ROUNDS
        elif first != HULL and second <= BOX:
            method = _SPHERE if second == SPHERE else _BOXES if first == BOX else _FACET_AND_BOX
        pieces.methods[index], pieces.starts[index + 1] = method, first < MESH


@kernel
def _list_facets(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> None:
    for index in range(begin, end):
        pair, count = pieces.pairs[index], 0
        scenery, body = shapes.records[pair.a], shapes.records[pair.b]
        if scenery.flags & KIND_MASK < MESH:
            continue
        detail, (middle, reach) = shapes.details[pair.a], bounding_box(shapes, pair.b)
        more = length(scenery.velocity) * shapes.dt + min(scenery.margin, body.radius + shapes.margin)
        radius, origin, rotation = (
            shapes.bounds[pair.b].w + more,
            detail.origin - middle,
            shapes.boxes[pair.a].rotation,
        )
        for facet in walking(Facets, detail.address, origin, rotation, detail.scale, reach + more):
            away = beyond_polygon(facet.corners, facet.count, facet.normal, Vec3(0.0, 0.0, 0.0))
            if dot(away, away) > radius * radius:
                continue
            if pieces.is_listing:
                piece = pieces.records[pieces.starts[index] + count]
                piece.face, piece.count = facet.normal, facet.count
                for at in range(4):
                    piece.corners[at] = facet.corners[at] + (middle - body.centre)
            count += 1
            if count > PIECE_LIMIT:
                break
        if not pieces.is_listing:
            pieces.starts[index + 1] = count


@inline
def _from_behind(a: Convex, b: Convex, piece: Piece, kind: int) -> None:
    """Ground and voxels are solid behind a facet. They lift out what has sunk right under it."""
    depth, away = (
        dot(piece.corners[0], piece.face),
        beyond_polygon(piece.corners, piece.count, piece.face, b.centre),
    )
    is_near = kind == HEIGHTS or depth <= 0.5 * length(piece.corners[1] - piece.corners[0])
    is_under = length(cross(away, piece.face)) <= 1e-3 * depth
    piece.normal, piece.state = piece.face, SHIELDED if is_near and is_under else HIDDEN
    piece.gap = piece.distance = gap_along(a, b, piece.face)


@inline
def _follow(
    entry: int,
    a: Convex,
    b: Convex,
    found: Separation,
    piece: Piece,
    motion: Vec3,
    graze: float,
    margin: float,
) -> None:
    """Newton's method on the gap, which is convex along the path, for when they overlap by `graze`."""
    is_level = a.centre.z == 0.0 and motion.z == 0.0 and a.form < FLAT
    time = closing = 0.0
    for turn in range(10):
        b.centre = motion * time
        invoke(entry, a, b, found, i64(is_level), 0)
        normal, last_closing = found.normal, closing
        closing = -dot(normal, motion)
        gap = found.gap + closing * time
        if turn == 0:
            piece.distance, piece.state = gap, DIRECT
        elif closing <= 0.0 and gap < -graze:
            # B passes by. This blend of the last two planes stays clear, being square to the path.
            blend = normal * last_closing - piece.normal * closing
            if dot(blend, blend) > 1e-6 * last_closing * last_closing:
                gap = (gap * last_closing - piece.gap * closing) / length(blend)
                piece.normal, piece.gap = blend / length(blend), max(gap, min(piece.distance, 1e-6))
                piece.state = AHEAD
            break
        elif dot(normal, piece.normal) < 0.99999:
            piece.state = AHEAD
        piece.normal, piece.gap, piece.witness = normal, gap, found.witness
        is_head_on = gap > 0.0 or closing * closing > 0.1 * dot(motion, motion)
        is_reached = is_head_on and closing > max(gap - margin, 0.25 * gap, CREEP)
        if not is_reached or found.gap <= 0.1 * found.tolerance - 0.5 * graze:
            break
        time += (found.gap + graze) / closing
    b.centre = Vec3(0.0, 0.0, 0.0)


@kernel
def _choose_planes(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> None:
    convexes, found = scratch(Convex, 2), scratch(Separation, 1)[0]
    a, b = convexes[0], convexes[1]
    found.tolerance, found.measure_cores, found.witness = 0.02 * shapes.slop, pieces.entries[_ANY + 1], 0.0
    for index in range(begin, end):
        look_ahead(shapes, pieces, index, end)
        pair, near = pieces.pairs[index], 0
        first, second = shapes.records[pair.a], shapes.records[pair.b]
        kind, motion = first.flags & KIND_MASK, (second.velocity - first.velocity) * shapes.dt
        is_solved = (first.flags | second.flags) & (DYNAMIC | SENSOR) == DYNAMIC and not pieces.is_sweep
        # Shapes too thin to overlap by a graze are made to strike by a part of their size.
        thickness = max(thickness_of(shapes, pair.b), thickness_of(shapes, pair.a) if kind < PLANE else 0.0)
        graze = (
            min(shapes.slop, 0.25 * thickness if thickness else 0.02 * second.radius) if is_solved else 0.0
        )
        margin = first.margin + second.margin if is_solved else 0.0
        found.seed = i64(first.part) << 32 | second.part
        for at in range(pieces.starts[index], pieces.starts[index + 1]):
            piece = pieces.records[at]
            piece.pair = index
            found.hull_a, found.hull_b = set_both(a, b, shapes, pieces, piece)
            if kind >= HEIGHTS and dot(piece.corners[0], piece.face) > 0.0:
                _from_behind(a, b, piece, kind)
                near += piece.state < MISSED
                continue
            _follow(pieces.entries[pieces.methods[index]], a, b, found, piece, motion, graze, margin)
            nearest = piece.gap + min(dot(piece.normal, motion), 0.0)
            is_met = piece.distance <= 0.0 or piece.gap > 0.0 >= nearest
            if not (nearest < margin if is_solved else is_met):
                piece.state = MISSED
            near += piece.state < MISSED
        pieces.near[index] = min(near, MOST_MANIFOLDS)


def find_planes(pieces: Pieces, shapes: Shapes, pairs: Array, team: Team) -> None:
    count = len(pairs)
    pieces.reserve(count + 1, "methods", "near", "starts")
    pieces.update(pairs=pairs, is_listing=False, entries=np.zeros(len(_METHODS) + 1, np.int64))
    team.run(_order, shapes, pieces, end=count, grain=2048)
    for method in np.flatnonzero(np.bincount(pieces.methods[:count])).tolist():
        pieces.entries[method] = _METHODS[method].entry.address
    if pieces.entries[_ANY]:
        pieces.entries[-1] = measure_cores.entry.address
    starts = pieces.starts[: count + 1]
    starts[0] = 0
    if has_scenery := not starts[1:].all():
        team.run(_list_facets, shapes, pieces, end=count, grain=64)
        if starts.sum() > PIECE_LIMIT:
            worst = shapes.records["entity"][pairs["b"][starts[1:].argmax()]]
            raise InvalidValue(
                f"shapes are near more than {PIECE_LIMIT:,} triangles and voxel faces, which is the limit. "
                f"Entity {entity_name(worst)} is near the most: is it very large, or very fast?"
            )
    np.cumsum(starts, out=starts)
    pieces.reserve(int(starts[-1]), "records")
    if has_scenery:
        pieces.is_listing = True
        team.run(_list_facets, shapes, pieces, end=count, grain=64)
    team.run(_choose_planes, shapes, pieces, end=count, grain=128)
