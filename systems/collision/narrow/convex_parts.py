"""Pairs that the single-point path cannot take, as convex pieces with a plane each.

A pair of convex shapes is one piece, and scenery gives one for each facet nearby. A piece is measured about
the centre of its second shape. As in `geometry`, the plane is taken where the paths meet.
"""

from __future__ import annotations

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import entity_name
from serried.kernels.kernel import driver, host_function, inline, kernel
from serried.kernels.maths import cross, dot, length
from serried.kernels.primitives import (
    address_in,
    atomic_add,
    atomic_load,
    copy_record,
    invoke,
    prefetch,
    record_at,
    reserve,
    run,
    scratch,
    select,
    span_at,
    walking,
)
from serried.kernels.records import Array, Record, Workspace, fixed, pointer, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.team import Pool
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.contacts.records import MOST_MANIFOLDS
from serried.systems.collision.geometry.convex import (
    BLOCK,
    FLAT,
    HALF_SPACE,
    POINT,
    SEGMENT,
    ZERO,
    Convex,
    beyond_polygon,
    set_block,
    set_flat,
)
from serried.systems.collision.geometry.epa import of_any, of_facet_and_capsule
from serried.systems.collision.geometry.sat import (
    Separation,
    gap_along,
    of_box_and_capsule,
    of_boxes,
    of_facet_and_box,
    of_half_space,
    of_rounds,
    of_sphere,
)
from serried.systems.collision.geometry.speculative import CREEP
from serried.systems.collision.geometry.triangles import Facets, Scenery
from serried.systems.collision.proxies import (
    DYNAMIC,
    SENSOR,
    SOLID_BEHIND,
    Shapes,
    bounding_box,
    form_of,
    margin_between,
    place_piece,
    thickness_of,
)

PIECE_LIMIT = 4_000_000
_FEW = 24  # Triangles that are listed before it is known where they go.
CORE = 0.5  # Of a shape's thickness: the radius of the sphere that stands for it in a sweep.
_ROUNDS, _SPHERE, _BOXES, _BOX_AND_CAPSULE, _FACET_AND_BOX, _FACET_AND_CAPSULE, _HALF_SPACE, _ANY = range(8)
_METHODS = (
    of_rounds,
    of_sphere,
    of_boxes,
    of_box_and_capsule,
    of_facet_and_box,
    of_facet_and_capsule,
    of_half_space,
    of_any,
)


def _method(first: int, second: int) -> int:
    special = {
        (BLOCK, POINT): _SPHERE,
        (FLAT, POINT): _SPHERE,
        (BLOCK, BLOCK): _BOXES,
        (FLAT, BLOCK): _FACET_AND_BOX,
    }
    special |= {(BLOCK, SEGMENT): _BOX_AND_CAPSULE, (FLAT, SEGMENT): _FACET_AND_CAPSULE}
    return (
        _ROUNDS
        if first < BLOCK
        else _HALF_SPACE
        if first == HALF_SPACE
        else special.get((first, second), _ANY)
    )


_METHOD_BY_FORMS = tuple(_method(*divmod(both, 8)) for both in range(56))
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


# What becomes of a pair in this step.
FRESH, RECYCLED, STAYS_APART = range(3)


class _Room(Record):
    pieces = span(Piece)


class Pieces(Workspace):
    pool = pointer(Pool)
    pairs = span(Pair)  # The first of each has the more elaborate kind.
    methods = span(u8)  # By pair.
    near = span(u8)  # By pair: how many of its pieces are not missed, up to `MOST_MANIFOLDS`.
    fates = span(u8)
    hints = span(Vec3)  # By pair: its last normal, or zero.
    is_stale = span(u8)  # By proxy: whether one of its pairs with what is not dynamic is `FRESH`.
    ranges = span(i64)  # By pair: its first piece, and from bit 32 how many it has.
    claimed = span(i64)  # One word. Past the end of `records`, pieces are only counted.
    records = span(Piece)
    is_sweep: i64  # A dynamic shape is its `CORE`, and all that matters is where it strikes.


@inline
def _form(shapes: Shapes, pieces: Pieces, index: int) -> int:
    flags = shapes.records[index].flags
    return POINT if pieces.is_sweep and flags & DYNAMIC else form_of(flags)


@inline
def set_convex(
    convex: Convex, shapes: Shapes, pieces: Pieces, index: int, piece: Piece, centre: Vec3
) -> None:
    flags = shapes.records[index].flags
    if pieces.is_sweep and flags & DYNAMIC:
        set_block(convex, centre, Quat(0.0, 0.0, 0.0, 1.0), ZERO, CORE * thickness_of(shapes, index))
        convex.form = POINT
    elif form_of(flags) < FLAT:
        place_piece(convex, shapes, index, centre)
    else:
        set_flat(convex, piece.corners, piece.count, piece.face)


@inline
def set_both(a: Convex, b: Convex, shapes: Shapes, pieces: Pieces, piece: Piece) -> None:
    pair = pieces.pairs[piece.pair]
    offset = shapes.records[pair.a].centre - shapes.records[pair.b].centre
    for is_b in range(2):  # A loop, so that it is compiled once.
        convex, index = (b, pair.b) if is_b else (a, pair.a)
        set_convex(convex, shapes, pieces, index, piece, offset * (1.0 - f32(is_b)))


@inline
def look_ahead(shapes: Shapes, pieces: Pieces, index: int, end: int) -> None:
    pair = pieces.pairs[min(index + 6, end - 1)]
    prefetch(shapes.records, pair.a)
    prefetch(shapes.records, pair.b)
    prefetch(shapes.boxes, pair.a)
    prefetch(shapes.boxes, pair.b)


@inline
def put_in_order(shapes: Shapes, pieces: Pieces, index: int) -> None:
    """The later form comes first, or else the larger shape. It also chooses the pair's method."""
    pair = pieces.pairs[index]
    one, other = shapes.records[pair.a], shapes.records[pair.b]
    first, second = _form(shapes, pieces, pair.a), _form(shapes, pieces, pair.b)
    is_second_larger = (other.radius > one.radius) | (other.radius == one.radius) & (other.part < one.part)
    swap = (pair.a ^ pair.b) * ((second > first) | (second == first) & is_second_larger)
    pair.a, pair.b = pair.a ^ swap, pair.b ^ swap
    pieces.methods[index] = _METHOD_BY_FORMS[max(first, second) << 3 | min(first, second)]


@inline
def pushed_end(shapes: Shapes, pair: Pair) -> int:
    """The dynamic shape of a pair whose other is a solid that is not; else -1."""
    a, b = shapes.records[pair.a].flags, shapes.records[pair.b].flags
    return -1 if not (a ^ b) & DYNAMIC or (a | b) & SENSOR else i64(pair.a if a & DYNAMIC else pair.b)


@kernel
def _list_facets(shapes: Shapes, pair: Pair, room: _Room, begin: int, end: int) -> int:
    """The triangles near a body, as far as there is room. Returns how many there are."""
    scenery, body, count = shapes.records[pair.a], shapes.records[pair.b], 0
    detail, (middle, reach) = shapes.details[pair.a], bounding_box(shapes, pair.b)
    more = length(scenery.velocity) * shapes.dt + min(
        max(scenery.margin, shapes.margin), body.radius + shapes.margin
    )
    radius, rotation = shapes.bounds[pair.b].w + more, shapes.boxes[pair.a].rotation
    for facet in walking(
        Facets, detail.address, detail.origin - middle, rotation, detail.scale, reach + more
    ):
        away = beyond_polygon(facet.corners, facet.count, facet.normal, ZERO)
        if dot(away, away) <= radius * radius:
            if count < len(room.pieces):
                piece = room.pieces[count]
                piece.face, piece.count = facet.normal, facet.count
                for at in range(4):
                    piece.corners[at] = facet.corners[at] + (middle - body.centre)
            count += 1
            if count > PIECE_LIMIT:
                break
    return count


@inline
def pieces_of(pieces: Pieces, index: int) -> tuple[int, int]:
    both = pieces.ranges[index]
    return both & 0xFFFFFFFF, (both & 0xFFFFFFFF) + (both >> 32)


@inline
def _claim(shapes: Shapes, pieces: Pieces, index: int, spare: int) -> bool:
    """Give a fresh pair its pieces. One that is convex takes `spare`. False if they do not fit."""
    first, count, pair = spare, 1, pieces.pairs[index]
    if form_of(shapes.records[pair.a].flags) == FLAT:
        room, few = scratch(_Room, 1)[0], scratch(Piece, _FEW)
        room.pieces = few
        count = (
            _list_facets(shapes, pair, room)
            if atomic_load(pieces.claimed, 0) <= PIECE_LIMIT + len(pieces.pairs)
            else 0
        )
        first = atomic_add(pieces.claimed, 0, count)
        if first + count <= len(pieces.records):
            room.pieces = span_at(Piece, address_in(pieces.records, first), count)
            for at in range(count if count <= _FEW else 0):
                copy_record(few[at], room.pieces[at])
            if count > _FEW:
                _list_facets(shapes, pair, room)
    pieces.ranges[index] = count << 32 | first & 0xFFFFFFFF
    return first + count <= len(pieces.records)


@inline
def _settle_fates(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> int:
    """The solids around one shape may hide each other, so all are fresh or none. Returns how many are fresh."""
    fresh = 0
    for index in range(begin, end):
        pair, pieces.ranges[index] = pieces.pairs[index], 0
        if pieces.fates[index] != FRESH and (pieces.is_stale[pair.a] or pieces.is_stale[pair.b]):
            pushed = pushed_end(shapes, pair)
            pieces.fates[index] = FRESH if pushed >= 0 and pieces.is_stale[pushed] else pieces.fates[index]
        fresh += pieces.fates[index] == FRESH
    return fresh


@inline
def _from_behind(a: Convex, b: Convex, piece: Piece, is_deep: bool) -> None:
    """Ground and voxels are solid behind a facet. They lift out what has sunk right under it."""
    depth, away = (
        dot(piece.corners[0], piece.face),
        beyond_polygon(piece.corners, piece.count, piece.face, b.centre),
    )
    is_near = is_deep or depth <= 0.5 * length(piece.corners[1] - piece.corners[0])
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
    is_level = a.centre.z == 0.0 and motion.z == 0.0 and a.form < HALF_SPACE
    time = closing = 0.0
    for turn in range(10):
        b.centre = motion * time
        invoke(entry, a, b, found, i64(is_level), 0)
        normal, last_closing, found.hint = found.normal, closing, found.normal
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
    """A plane for each piece of the pairs that are fresh."""
    convexes, found = scratch(Convex, 2), scratch(Separation, 1)[0]
    a, b, found.tolerance, found.witness = convexes[0], convexes[1], 0.02 * shapes.slop, 0.0
    spare = atomic_add(pieces.claimed, 0, _settle_fates(shapes, pieces, begin, end)) - 1
    for index in range(begin, end):
        spare += pieces.fates[index] == FRESH
        if pieces.fates[index] != FRESH or not _claim(shapes, pieces, index, spare):
            continue
        look_ahead(shapes, pieces, index, end)
        pair, near = pieces.pairs[index], 0
        first, second = shapes.records[pair.a], shapes.records[pair.b]
        form, motion = form_of(first.flags), (second.velocity - first.velocity) * shapes.dt
        is_solved = (first.flags | second.flags) & (DYNAMIC | SENSOR) == DYNAMIC and not pieces.is_sweep
        # Shapes too thin to overlap by a graze are made to strike by a part of their size.
        thickness = max(
            thickness_of(shapes, pair.b), thickness_of(shapes, pair.a) if form < HALF_SPACE else 0.0
        )
        graze = (
            min(shapes.slop, 0.25 * thickness if thickness else 0.02 * second.radius) if is_solved else 0.0
        )
        margin = margin_between(shapes, first, second) if is_solved else 0.0
        found.seed = i64(first.part) << 32 | second.part
        start, stop = pieces_of(pieces, index)
        for at in range(start, stop):
            piece = pieces.records[at]
            piece.pair, found.hint = index, select(form == FLAT, ZERO, pieces.hints[index])
            set_both(a, b, shapes, pieces, piece)
            if first.flags & SOLID_BEHIND and dot(piece.corners[0], piece.face) > 0.0:
                _from_behind(a, b, piece, not record_at(Scenery, shapes.details[pair.a].address).is_inside)
                near += piece.state < MISSED
                continue
            _follow(_METHODS[pieces.methods[index]], a, b, found, piece, motion, graze, margin)
            nearest = piece.gap + min(dot(piece.normal, motion), 0.0)
            is_met = piece.distance <= 0.0 or piece.gap > 0.0 >= nearest
            if not (nearest < margin if is_solved else is_met):
                piece.state = MISSED
            near += piece.state < MISSED
        pieces.near[index] = min(near, MOST_MANIFOLDS)


@inline
def take_pairs(shapes: Shapes, pieces: Pieces, pairs: Array) -> None:
    """In a driver. Each pair then needs `put_in_order`, a fate and a hint."""
    pieces.pairs = pairs
    reserve(pieces, len(pairs) + 1, "methods", "near", "ranges", "fates", "hints")
    reserve(pieces, shapes.count, "is_stale")
    for index in range(len(pairs)):
        pieces.is_stale[pairs[index].a] = pieces.is_stale[pairs[index].b] = False


@host_function
def _refuse(entity: int, unused: int) -> None:
    raise InvalidValue(
        f"shapes are near more than {PIECE_LIMIT:,} triangles and voxel faces, which is the limit. "
        f"Entity {entity_name(entity)} is near the most: is it very large, or very fast?"
    )


@driver
def find_planes(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> None:
    """For the pairs that are fresh. If the pieces do not fit, it starts again with more room."""
    count, worst = len(pieces.pairs), 0
    reserve(pieces, 1, "claimed")
    while True:
        pieces.claimed[0] = 0
        run(pieces.pool, _choose_planes, shapes, pieces, end=count, grain=128)
        if pieces.claimed[0] > PIECE_LIMIT + count:
            for index in range(count):
                worst = index if pieces.ranges[index] > pieces.ranges[worst] else worst
            _refuse(begin=shapes.records[pieces.pairs[worst].b].entity)
        if pieces.claimed[0] <= len(pieces.records):
            break
        reserve(pieces, pieces.claimed[0] * 3 // 2, "records")
