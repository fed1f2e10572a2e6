"""Pairs that the single-point path cannot take, as convex pieces with a plane each.

A pair of convex shapes is one piece, and scenery gives one for each facet nearby. A piece is measured about
the centre of its second shape. As in `geometry`, the plane is taken where the paths meet.
"""

from __future__ import annotations

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import entity_name
from serried.kernels.kernel import driver, host_function, inline, kernel
from serried.kernels.maths import cross, dot, length
from serried.kernels.primitives import invoke, prefetch, record_at, reserve, run, scratch, select, walking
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
from serried.systems.collision.geometry.epa import of_any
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
CORE = 0.5  # Of a shape's thickness: the radius of the sphere that stands for it in a sweep.
_ROUNDS, _SPHERE, _BOXES, _BOX_AND_CAPSULE, _FACET_AND_BOX, _HALF_SPACE, _ANY = range(7)
_METHODS = of_rounds, of_sphere, of_boxes, of_box_and_capsule, of_facet_and_box, of_half_space, of_any


def _method(first: int, second: int) -> int:
    special = {
        (BLOCK, POINT): _SPHERE,
        (FLAT, POINT): _SPHERE,
        (BLOCK, BLOCK): _BOXES,
        (FLAT, BLOCK): _FACET_AND_BOX,
    }
    special[BLOCK, SEGMENT] = _BOX_AND_CAPSULE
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


class Pieces(Workspace):
    pool = pointer(Pool)
    pairs = span(Pair)  # The first of each has the more elaborate kind.
    methods = span(u8)  # By pair.
    near = span(u8)  # By pair: how many of its pieces are not missed, up to `MOST_MANIFOLDS`.
    fates = span(u8)
    hints = span(Vec3)  # By pair: its last normal, or zero.
    is_stale = span(u8)  # By proxy: whether one of its pairs with what is not dynamic is `FRESH`.
    starts = span(i64)  # By pair, and one more.
    records = span(Piece)
    is_listing: i64  # Else facets are only counted.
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
def _count_pieces(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> int:
    """Returns how many pairs have triangles. Those of one shape may hide each other, so all are fresh or none."""
    surfaces = 0
    for index in range(begin, end):
        pair = pieces.pairs[index]
        if pieces.fates[index] != FRESH and (pieces.is_stale[pair.a] or pieces.is_stale[pair.b]):
            pushed = pushed_end(shapes, pair)
            pieces.fates[index] = FRESH if pushed >= 0 and pieces.is_stale[pushed] else pieces.fates[index]
        is_fresh = pieces.starts[index + 1] = pieces.fates[index] == FRESH
        pieces.near[index] *= not is_fresh
        surfaces += is_fresh and form_of(shapes.records[pair.a].flags) == FLAT
    if surfaces:
        _list_facets(shapes, pieces, begin=begin, end=end)
    return surfaces


@kernel
def _list_facets(shapes: Shapes, pieces: Pieces, begin: int, end: int) -> None:
    """The triangles near each body that is paired with a surface."""
    for index in range(begin, end):
        pair, count = pieces.pairs[index], 0
        scenery, body = shapes.records[pair.a], shapes.records[pair.b]
        if pieces.fates[index] != FRESH or form_of(scenery.flags) != FLAT:
            continue
        detail, (middle, reach) = shapes.details[pair.a], bounding_box(shapes, pair.b)
        more = length(scenery.velocity) * shapes.dt + min(
            max(scenery.margin, shapes.margin), body.radius + shapes.margin
        )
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
    for index in range(begin, end):
        if pieces.fates[index] != FRESH:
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
        for at in range(pieces.starts[index], pieces.starts[index + 1]):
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
    reserve(pieces, len(pairs) + 1, "methods", "near", "starts", "fates", "hints")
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
    """For the pairs that are fresh."""
    count, pieces.is_listing, pieces.starts[0] = len(pieces.pairs), False, 0
    has_surfaces = run(pieces.pool, _count_pieces, shapes, pieces, end=count, grain=256) > 0
    worst = most = 0
    for index in range(count):
        worst, most = (index, pieces.starts[index + 1]) if pieces.starts[index + 1] > most else (worst, most)
        pieces.starts[index + 1] += pieces.starts[index]
    if has_surfaces and pieces.starts[count] > PIECE_LIMIT:
        _refuse(begin=shapes.records[pieces.pairs[worst].b].entity)
    reserve(pieces, pieces.starts[count], "records")
    pieces.is_listing, grain = True, 64 if pieces.starts[count] > 32 else count
    run(pieces.pool, _list_facets, shapes, pieces, end=count * has_surfaces, grain=grain)
    run(pieces.pool, _choose_planes, shapes, pieces, end=count * (pieces.starts[count] > 0), grain=grain)
