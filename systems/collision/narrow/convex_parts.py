"""Pairs that the single-point path cannot take, as convex parts with a plane each.

A pair of convex shapes is one part, and surface gives one for each triangle nearby. A part is measured about
the centre of its second shape. As in `geometry`, the plane is taken where the paths meet.
"""

from __future__ import annotations

from serried.ecs import entity_name
from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import Kernel, driver, kernel
from serried.kernels.linkage import host_function, inline
from serried.kernels.maths import cross, dot, length, normalize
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
from serried.kernels.thread_pool import JobBoard
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.output import Pair, swap_if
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
from serried.systems.collision.geometry.epa import of_any, of_triangle_and_capsule
from serried.systems.collision.geometry.sat import (
    Separation,
    gap_along,
    of_box_and_capsule,
    of_boxes,
    of_half_space,
    of_rounds,
    of_sphere,
    of_triangle_and_box,
)
from serried.systems.collision.geometry.speculative import CREEP, arbitrary_direction
from serried.systems.collision.geometry.triangles import TriangleSource, TriangleWalk
from serried.systems.collision.narrow.turning import swings_far, time_of_impact
from serried.systems.collision.proxies import (
    DIRECTED,
    DYNAMIC,
    SENSOR,
    SOLID_BEHIND,
    Shapes,
    bounding_box,
    form_of,
    lets_through,
    margin_between,
    motion_between,
    place_part,
    thickness_of,
    velocity_near,
)
from serried.systems.collision.shapes.surfaces import is_in_solid, way_out

PART_LIMIT = 4_000_000
_FEW = 24  # Triangles that are listed before it is known where they go.
CORE = 0.5  # Of a shape's thickness: the radius of the sphere that stands for it in a sweep.
_ROUNDS, _SPHERE, _BOXES, _BOX_AND_CAPSULE, _TRIANGLE_AND_BOX, _TRIANGLE_AND_CAPSULE, _HALF_SPACE, _ANY = (
    range(8)
)
_METHODS = (
    of_rounds,
    of_sphere,
    of_boxes,
    of_box_and_capsule,
    of_triangle_and_box,
    of_triangle_and_capsule,
    of_half_space,
    of_any,
)


def _method(first: int, second: int) -> int:
    special = {
        (BLOCK, POINT): _SPHERE,
        (FLAT, POINT): _SPHERE,
        (BLOCK, BLOCK): _BOXES,
        (FLAT, BLOCK): _TRIANGLE_AND_BOX,
    }
    special |= {(BLOCK, SEGMENT): _BOX_AND_CAPSULE, (FLAT, SEGMENT): _TRIANGLE_AND_CAPSULE}
    return (
        _ROUNDS
        if first < BLOCK
        else _HALF_SPACE
        if first == HALF_SPACE
        else special.get((first, second), _ANY)
    )


_METHOD_BY_FORMS = tuple(_method(*divmod(both, 8)) for both in range(56))
# What is known of a part's plane.
DIRECT = 0  # It is the best at the start of the step.
AHEAD = 1  # It is from later on.
INTERNAL = 2  # It is a neighbour's.
MISSED = 3  # The two do not come near.
HIDDEN = 4  # The triangle is turned away.


class ConvexPart(Record):
    pair: i32
    state: i32
    normal: Vec3  # From a to b.
    gap: f32  # Along it, at the start of the step.
    distance: f32  # The true gap then, which may be wider.
    witness: Vec3
    time: f32  # If a sweep that turns has met them, the share of the step at which it did. `gap` is of then.
    corners = fixed(Vec3, 4)  # Of a triangle.
    face: Vec3
    count: i32


# What becomes of a pair in this step.
FRESH, RECYCLED, STAYS_APART = range(3)


class _PartScratch(Record):
    parts = span(ConvexPart)


class ConvexParts(Workspace):
    pool = pointer(JobBoard)
    pairs = span(Pair)  # The first of each has the more elaborate kind.
    methods = span(u8)  # By pair.
    near = span(u8)  # By pair: how many of its parts are not missed, up to `MOST_MANIFOLDS`.
    actions = span(u8)
    were_solved = span(u8)  # By pair: whether it had manifolds in the last step.
    hints = span(Vec3)  # By pair: its last normal, or zero.
    is_stale = span(u8)  # By proxy: whether one of its pairs with what is not dynamic is `FRESH`.
    ranges = span(i64)  # By pair: its first part, and from bit 32 how many it has.
    claimed = span(i64)  # One word. Past the end of `records`, parts are only counted.
    records = span(ConvexPart)
    has_riders: i64  # So any body's centre of mass may lie off its shape's.
    is_sweep: i64  # One shape is its `CORE`, and all that matters is where it strikes.


@inline
def is_core(shapes: Shapes, index: int, other: int) -> bool:
    """Whether a sweep takes a shape for its `CORE`. Of two bodies, that is the smaller."""
    one, two = shapes.records[index], shapes.records[other]
    is_smaller = one.radius < two.radius or (one.radius == two.radius and one.key < two.key)
    return one.flags & DYNAMIC != 0 and (is_smaller or not two.flags & DYNAMIC)


@inline
def _form(shapes: Shapes, parts: ConvexParts, index: int, other: int) -> int:
    return POINT if parts.is_sweep and is_core(shapes, index, other) else form_of(shapes.records[index].flags)


@inline
def set_convex(
    convex: Convex, shapes: Shapes, parts: ConvexParts, index: int, part: ConvexPart, centre: Vec3
) -> None:
    flags, pair = shapes.records[index].flags, parts.pairs[part.pair]
    if parts.is_sweep and is_core(shapes, index, pair.a + pair.b - index):
        set_block(convex, centre, Quat(0.0, 0.0, 0.0, 1.0), ZERO, CORE * thickness_of(shapes, index))
        convex.form = POINT
    elif form_of(flags) < FLAT:
        place_part(convex, shapes, index, centre)
    else:
        set_flat(convex, part.corners, part.count, part.face)


@inline
def set_both(a: Convex, b: Convex, shapes: Shapes, parts: ConvexParts, part: ConvexPart) -> None:
    pair = parts.pairs[part.pair]
    offset = shapes.records[pair.a].centre - shapes.records[pair.b].centre
    for is_b in range(2):  # A loop, so that it is compiled once.
        convex, index = (b, pair.b) if is_b else (a, pair.a)
        set_convex(convex, shapes, parts, index, part, offset * (1.0 - f32(is_b)))


@inline
def look_ahead(shapes: Shapes, parts: ConvexParts, index: int, end: int) -> None:
    pair = parts.pairs[min(index + 6, end - 1)]
    prefetch(shapes.records, pair.a)
    prefetch(shapes.records, pair.b)
    prefetch(shapes.boxes, pair.a)
    prefetch(shapes.boxes, pair.b)


@inline
def put_in_order(shapes: Shapes, parts: ConvexParts, index: int) -> None:
    """The later form comes first, or else the larger shape. It also chooses the pair's method."""
    pair = parts.pairs[index]
    one, other = shapes.records[pair.a], shapes.records[pair.b]
    first, second = _form(shapes, parts, pair.a, pair.b), _form(shapes, parts, pair.b, pair.a)
    is_second_larger = (other.radius > one.radius) | (other.radius == one.radius) & (other.key < one.key)
    swap_if(pair, (second > first) | (second == first) & is_second_larger)
    parts.methods[index] = _METHOD_BY_FORMS[max(first, second) << 3 | min(first, second)]


@inline
def pushed_end(shapes: Shapes, pair: Pair) -> int:
    """The dynamic shape of a pair whose other is a solid that is not; else -1."""
    a, b = shapes.records[pair.a].flags, shapes.records[pair.b].flags
    return -1 if not (a ^ b) & DYNAMIC or (a | b) & SENSOR else i64(pair.a if a & DYNAMIC else pair.b)


@inline
def _lifts(shapes: Shapes, surface: int, corners: Array, count: int, normal: Vec3, centre: Vec3) -> bool:
    """Whether a centre that is behind a triangle is right under it, and for voxels within half of one."""
    depth, away = dot(corners[0] - centre, normal), beyond_polygon(corners, count, normal, centre)
    is_deep = not record_at(TriangleSource, shapes.details[surface].address).is_inside
    is_near = is_deep or depth <= 0.5 * length(corners[1] - corners[0])
    return depth > 0.0 and is_near and length(cross(away, normal)) <= 1e-3 * depth


@kernel
def _add_lid(shapes: Shapes, pair: Pair, room: _PartScratch, count: int, unused: int) -> int:
    """For a body that is inside and that no triangle lifts: one square, where it is to come out.

    For a sensor, the square goes through the body. Returns the new `count`.
    """
    body, lift, normal = shapes.records[pair.b], ZERO, shapes.up
    point = body.centre - shapes.details[pair.a].origin
    if (shapes.records[pair.a].flags | body.flags) & SENSOR:
        is_inside, normal = is_in_solid(shapes, pair.a, point), Vec3(0.0, 1.0, 0.0)
    else:
        lift = way_out(shapes, pair.a, point, shapes.up)
        is_inside, normal = lift != ZERO and body.flags & DYNAMIC != 0, normalize(lift)
    if not is_inside:
        return count
    if len(room.parts):
        part, side = room.parts[0], select(abs(normal.x) < 0.6, Vec3(1.0, 0.0, 0.0), Vec3(0.0, 1.0, 0.0))
        part.face, part.count, spoke = (
            normal,
            4,
            normalize(cross(normal, side)) * (2.0 * (length(lift) + body.radius)),
        )
        for at in range(4):
            part.corners[at], spoke = lift + spoke, cross(normal, spoke)
    return 1


@kernel
def _list_nearby(shapes: Shapes, pair: Pair, room: _PartScratch, begin: int, end: int) -> int:
    """The triangles near a body, as far as there is room. Returns how many there are."""
    surface, body, count = shapes.records[pair.a], shapes.records[pair.b], 0
    may_be_buried = surface.flags & (SOLID_BEHIND | SENSOR) != 0
    detail, (middle, reach) = shapes.details[pair.a], bounding_box(shapes, pair.b)
    more = length(velocity_near(shapes, pair.a, body.centre)) * shapes.dt
    more += min(max(surface.margin, shapes.margin), body.radius + shapes.margin)
    radius, rotation = shapes.bounds[pair.b].w + more, shapes.boxes[pair.a].rotation
    for triangle in walking(
        TriangleWalk, detail.address, detail.origin - middle, rotation, detail.scale, reach + more
    ):
        away = beyond_polygon(triangle.corners, triangle.count, triangle.normal, ZERO)
        if dot(away, away) <= radius * radius:
            if count < len(room.parts):
                part = room.parts[count]
                part.face, part.count = triangle.normal, triangle.count
                for at in range(4):
                    part.corners[at] = triangle.corners[at] + (middle - body.centre)
            count += 1
            if count > PART_LIMIT:
                return count
            if surface.flags & SOLID_BEHIND and may_be_buried:
                may_be_buried = not _lifts(
                    shapes, pair.a, triangle.corners, triangle.count, triangle.normal, body.centre - middle
                )
    return _add_lid(shapes, pair, room, begin=count) if may_be_buried else count


@inline
def parts_of(parts: ConvexParts, index: int) -> tuple[int, int]:
    both = parts.ranges[index]
    return both & 0xFFFFFFFF, (both & 0xFFFFFFFF) + (both >> 32)


@inline
def _claim(shapes: Shapes, parts: ConvexParts, index: int, spare: int) -> bool:
    """Give a fresh pair its parts. One that is convex takes `spare`. False if they do not fit."""
    first, count, pair = spare, 1, parts.pairs[index]
    if form_of(shapes.records[pair.a].flags) == FLAT:
        room, few = scratch(_PartScratch, 1)[0], scratch(ConvexPart, _FEW)
        room.parts = few
        count = (
            _list_nearby(shapes, pair, room)
            if atomic_load(parts.claimed, 0) <= PART_LIMIT + len(parts.pairs)
            else 0
        )
        first = atomic_add(parts.claimed, 0, count)
        if first + count <= len(parts.records):
            room.parts = span_at(ConvexPart, address_in(parts.records, first), count)
            for at in range(count if count <= _FEW else 0):
                copy_record(few[at], room.parts[at])
            if count > _FEW:
                _list_nearby(shapes, pair, room)
    parts.ranges[index] = count << 32 | first & 0xFFFFFFFF
    return first + count <= len(parts.records)


@inline
def _spread_freshness(shapes: Shapes, parts: ConvexParts, begin: int, end: int) -> int:
    """The solids around one shape may hide each other, so all are fresh or none.

    Returns how many are fresh.
    """
    fresh = 0
    for index in range(begin, end):
        pair, parts.ranges[index] = parts.pairs[index], 0
        if parts.actions[index] != FRESH and (parts.is_stale[pair.a] or parts.is_stale[pair.b]):
            pushed = pushed_end(shapes, pair)
            parts.actions[index] = FRESH if pushed >= 0 and parts.is_stale[pushed] else parts.actions[index]
        fresh += parts.actions[index] == FRESH
    return fresh


@inline
def _from_behind(shapes: Shapes, surface: int, a: Convex, b: Convex, part: ConvexPart) -> None:
    """Ground and voxels are solid behind a triangle. They lift out what has sunk right under it."""
    is_lifted = _lifts(shapes, surface, part.corners, part.count, part.face, b.centre)
    part.normal, part.state = part.face, INTERNAL if is_lifted else HIDDEN
    part.gap = part.distance = gap_along(a, b, part.face)


@inline
def _follow(
    method: Kernel,
    a: Convex,
    b: Convex,
    found: Separation,
    part: ConvexPart,
    motion: Vec3,
    graze: float,
    margin: float,
) -> None:
    """Newton's method on the gap, which is convex along the path, for when they overlap by `graze`."""
    is_level = a.centre.z == 0.0 and motion.z == 0.0 and a.form < HALF_SPACE
    time = closing = 0.0
    for turn in range(10):
        b.centre = motion * time
        invoke(method, a, b, found, i64(is_level), 0)
        normal, last_closing, found.hint = found.normal, closing, found.normal
        closing = -dot(normal, motion)
        gap = found.gap + closing * time
        if turn == 0:
            part.distance, part.state = gap, DIRECT
        elif closing <= 0.0 and gap < -graze:
            # B passes by. This blend of the last two planes stays clear, being square to the path.
            blend = normal * last_closing - part.normal * closing
            if dot(blend, blend) > 1e-6 * last_closing * last_closing:
                gap = (gap * last_closing - part.gap * closing) / length(blend)
                part.normal, part.gap = blend / length(blend), max(gap, min(part.distance, 1e-6))
                part.state = AHEAD
            break
        elif dot(normal, part.normal) < 0.99999:
            part.state = AHEAD
        part.normal, part.gap, part.witness = normal, gap, found.witness
        is_head_on = gap > 0.0 or closing * closing > 0.1 * dot(motion, motion)
        is_reached = is_head_on and closing > max(gap - margin, 0.25 * gap, CREEP)
        if not is_reached or found.gap <= 0.1 * found.tolerance - 0.5 * graze:
            break
        time += (found.gap + graze) / closing
    b.centre = Vec3(0.0, 0.0, 0.0)


@inline
def _pass_one_way(shapes: Shapes, parts: ConvexParts, index: int) -> int:
    """Miss the parts that come from the wrong side, or are on their way through.

    Returns how many they are.
    """
    pair, (start, stop), count = parts.pairs[index], parts_of(parts, index), 0
    for at in range(start, stop):
        part = parts.records[at]
        is_inside = part.distance < -2.0 * shapes.slop and (
            parts.is_sweep != 0 or not parts.were_solved[index]
        )
        if part.state < MISSED and (
            lets_through(shapes, pair.a, part.normal, is_inside)
            or lets_through(shapes, pair.b, -part.normal, is_inside)
        ):
            part.state, count = MISSED, count + 1
    return count


@kernel
def _choose_planes(shapes: Shapes, parts: ConvexParts, begin: int, end: int) -> None:
    """A plane for each part of the pairs that are fresh."""
    convexes, found = scratch(Convex, 2), scratch(Separation, 1)[0]
    a, b, found.tolerance, found.witness = convexes[0], convexes[1], 0.02 * shapes.slop, 0.0
    spare = atomic_add(parts.claimed, 0, _spread_freshness(shapes, parts, begin, end)) - 1
    for index in range(begin, end):
        spare += parts.actions[index] == FRESH
        if parts.actions[index] != FRESH or not _claim(shapes, parts, index, spare):
            continue
        look_ahead(shapes, parts, index, end)
        pair, near = parts.pairs[index], 0
        first, second = shapes.records[pair.a], shapes.records[pair.b]
        form, motion = form_of(first.flags), motion_between(shapes, pair.a, pair.b)
        is_solved = (first.flags | second.flags) & (DYNAMIC | SENSOR) == DYNAMIC and not parts.is_sweep
        # Shapes too thin to overlap by a graze are made to strike by a part of their size.
        thickness = max(
            thickness_of(shapes, pair.b), thickness_of(shapes, pair.a) if form < HALF_SPACE else 0.0
        )
        graze = (
            min(shapes.slop, 0.25 * thickness if thickness else 0.02 * second.radius) if is_solved else 0.0
        )
        margin = margin_between(shapes, first, second) if is_solved else 0.0
        found.seed = i64(first.key) << 32 | second.key
        start, stop = parts_of(parts, index)
        for at in range(start, stop):
            part = parts.records[at]
            part.pair, found.hint = index, select(form == FLAT, ZERO, parts.hints[index])
            part.time = 0.0
            if is_solved and swings_far(shapes, pair.a, pair.b):
                part.time = time_of_impact(_METHODS[parts.methods[index]], a, b, found, shapes, pair)
                if part.time:
                    part.normal, part.witness, part.state = found.normal, found.witness, DIRECT
                    part.gap, part.distance, near = found.gap, shapes.slop, near + 1
                    continue
                found.hint = parts.hints[index]
            set_both(a, b, shapes, parts, part)
            if first.flags & SOLID_BEHIND and dot(part.corners[0], part.face) > 0.0:
                _from_behind(shapes, pair.a, a, b, part)
                near += part.state < MISSED
                continue
            _follow(_METHODS[parts.methods[index]], a, b, found, part, motion, graze, margin)
            if is_solved and first.flags & second.flags & DYNAMIC and a.centre == ZERO:
                # Were each pair in a clump to take its best axis, they would all part along one line.
                part.normal, part.state = arbitrary_direction(found.seed), DIRECT
                part.gap = part.distance = gap_along(a, b, part.normal)
            nearest = part.gap + min(dot(part.normal, motion), 0.0)
            is_met = part.distance <= 0.0 or part.gap > 0.0 >= nearest
            if not (nearest < margin if is_solved else is_met):
                part.state = MISSED
            near += part.state < MISSED
        if (first.flags | second.flags) & DIRECTED and (is_solved or parts.is_sweep):
            near -= _pass_one_way(shapes, parts, index)
        parts.near[index] = min(near, MOST_MANIFOLDS)


@inline
def take_pairs(shapes: Shapes, parts: ConvexParts, pairs: Array) -> None:
    """In a driver. Each pair then needs `put_in_order`, a action and a hint."""
    parts.pairs = pairs
    reserve(parts, len(pairs) + 1, "methods", "near", "ranges", "actions", "were_solved", "hints")
    reserve(parts, shapes.count, "is_stale")
    for index in range(len(pairs)):
        parts.is_stale[pairs[index].a] = parts.is_stale[pairs[index].b] = False


@host_function
def _refuse(entity: int, unused: int) -> None:
    raise InvalidValue(
        f"shapes are near more than {PART_LIMIT:,} triangles and voxel faces, which is the limit. "
        f"Entity {entity_name(entity)} is near the most: is it very large, or very fast?"
    )


@driver
def find_planes(shapes: Shapes, parts: ConvexParts, begin: int, end: int) -> None:
    """For the pairs that are fresh. If the parts do not fit, it starts again with more room."""
    count, worst = len(parts.pairs), 0
    reserve(parts, 1, "claimed")
    while True:
        parts.claimed[0] = 0
        run(parts.pool, _choose_planes, shapes, parts, end=count, grain=128)
        if parts.claimed[0] > PART_LIMIT + count:
            for index in range(count):
                worst = index if parts.ranges[index] > parts.ranges[worst] else worst
            _refuse(begin=shapes.records[parts.pairs[worst].b].entity)
        if parts.claimed[0] <= len(parts.records):
            break
        reserve(parts, parts.claimed[0] * 3 // 2, "records")
