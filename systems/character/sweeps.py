"""Moving a character up to what is in its way, and out of what it is in.

It rests a skin away from things, but only what would come within half a skin is in its way. So the next tile
of a flush floor or wall, which is a whole skin away, cannot trip it.
"""

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, cross, dot, length
from serried.kernels.primitives import scratch, select, walking
from serried.kernels.records import Record
from serried.kernels.scalars import i64
from serried.kernels.vectors import Vec3
from serried.systems.character.surroundings import (
    BODY,
    CHARACTER,
    Mover,
    MoverContext,
    NearbyPart,
    NearbyParts,
    measure,
    role_of,
    shapes_on,
    velocity_of,
)
from serried.systems.collision.broad.sorting import has_pair
from serried.systems.collision.geometry.convex import FLAT, ZERO, support, turned
from serried.systems.collision.proxies import SENSOR, SOLID_BEHIND, group_of, lets_through
from serried.systems.collision.scene import SceneTraversal
from serried.systems.collision.shapes.kinds import try_shape
from serried.systems.collision.shapes.routines import SWEEP, ShapeQuery, aim

_MOST_ADVANCES, _MOST_PUSHES = 20, 6
_NARROWEST = 0.03  # In radians. Planes that are more nearly parallel have no way out between them.


class SweepPath(Record):
    start: Vec3
    motion: Vec3
    ignore: i64  # An entity.
    is_tip: i64


@inline
def _comes_first(context: MoverContext, shape: int, other: int) -> bool:
    return other < 0 or shapes_on(context).records[shape].key < shapes_on(context).records[other].key


@kernel
def sweep(context: MoverContext, mover: Mover, path: SweepPath, begin: int, end: int) -> int:
    """Whether anything is in the way. If so, `mover.hit` is the first."""
    hit, start, motion, skin, size = mover.hit, path.start, path.motion, context.skin, length(path.motion)
    body, level = mover.tip if path.is_tip else mover.body, 0.5 * skin
    # It looks a little farther than it goes, or a slow character would creep into the skin.
    first, hit.shape, hit.fraction = 1.0 + 2.0 * skin / size, -1, 1.0
    for part in walking(NearbyParts, context, mover):
        # The plane that was found in gathering rules most of them out.
        least = part.gap + dot(part.normal, start) + min(dot(part.normal, motion) * first, 0.0)
        if least > 1.1 * level and not path.is_tip:
            continue
        if shapes_on(context).records[part.shape].entity == path.ignore:
            continue
        time = 0.0
        for _ in range(_MOST_ADVANCES):
            gap = measure(context, mover, part, body, start + motion * time)
            closing = -dot(gap.normal, motion)
            if closing <= 1e-4 * size:
                break
            clear = time - (skin - gap.distance) / closing
            time += max(gap.distance - level, 0.0) / closing
            if time > first:
                break
            if gap.distance <= 1.01 * level:
                if lets_through(shapes_on(context), part.shape, gap.normal, gap.distance < -2.0 * skin):
                    break
                if time < first or _comes_first(context, part.shape, hit.shape):
                    first, hit.fraction, hit.shape = time, max(clear, 0.0), part.shape
                    hit.normal, hit.point = gap.normal, gap.point_a
                break
    return hit.fraction < 1.0


@inline
def is_in_the_way(
    context: MoverContext, mover: Mover, start: Vec3, motion: Vec3, ignore: int, is_tip: bool
) -> bool:
    path = scratch(SweepPath, 1)[0]
    path.start, path.motion, path.ignore, path.is_tip = start, motion, ignore, is_tip
    return dot(motion, motion) > 1e-8 * context.skin * context.skin and sweep(context, mover, path) > 0


@inline
def advance(context: MoverContext, mover: Mover, motion: Vec3, ignore: int) -> bool:
    """Move as far as it can, and say whether something stopped it."""
    is_stopped = is_in_the_way(context, mover, mover.at, motion, ignore, False)
    mover.at += motion * (mover.hit.fraction if is_stopped else 1.0)
    return is_stopped


@inline
def along(vector: Vec3, normal: Vec3, earlier: Vec3) -> Vec3:
    """What is left of it after a plane, or in the crease between that and an earlier one."""
    slid = vector - normal * min(dot(vector, normal), 0.0)
    crease = cross(normal, earlier)
    is_caught = dot(slid, earlier) < 0.0 and dot(crease, crease) > 1e-4
    return select(is_caught, crease * (dot(vector, crease) / dot(crease, crease)), slid)


@inline
def _push_from(
    context: MoverContext, mover: Mover, normal: Vec3, depth: float, last: Vec3, earlier: Vec3
) -> Vec3:
    """Out of one plane, and not back into the two that it has just left, unless they crush it."""
    # Along the normal, it would creep down gentle slopes and up steep ones.
    up, rise = context.up, dot(normal, context.up)
    way = select(rise >= mover.floor, up, normal - up * rise)
    is_turned = (rise >= mover.floor or (mover.is_on_foot and rise > 0.0)) and depth < 4.0 * context.skin
    way = select(is_turned and dot(way, normal) > 0.1, way, normal)
    if min(dot(way, last), dot(way, earlier)) < 0.0:
        way = along(normal, last, earlier)
        way = select(dot(way, normal) > _NARROWEST * _NARROWEST, way, normal)
    return clamp_length(way * (depth / dot(way, normal)), 4.0 * context.skin + 4.0 * depth)


@inline
def _way_out(context: MoverContext, mover: Mover, part: NearbyPart) -> tuple[Vec3, float]:
    """A normal and the gap along it, where the capsule's very axis is in a part."""
    convex, body, shape = part.convex, mover.body, shapes_on(context).records[part.shape]
    if role_of(context, part.shape) == CHARACTER:
        aside = turned(context.upright, Vec3(1.0 if mover.entity > shape.entity else -1.0, 0.0, 0.0))
        return aside, -body.radius - convex.radius
    best, widest = context.up, -3e38
    for side in range(6 if convex.form != FLAT else 1 if shape.flags & SOLID_BEHIND else 2):
        axis = turned(convex.rotation, Vec3(side >> 1 == 1, side >> 1 == 0, side >> 1 == 2))
        normal = select(convex.form == FLAT, convex.normal, axis) * (-1.0 if side & 1 else 1.0)
        gap = dot(mover.at + support(body, -normal) - convex.centre - support(convex, normal), normal)
        if gap > widest:
            best, widest = normal, gap
    return best, widest - body.radius - convex.radius


@kernel
def relax(context: MoverContext, mover: Mover, takes_characters: int, end: int) -> None:
    """Out of the deepest overlap, a few times. Bodies and other characters do their share themselves."""
    skin, last, earlier = context.skin, ZERO, ZERO
    for turn in range(_MOST_PUSHES):
        deepest, out, culprit = 0.1 * skin, ZERO, -1
        for part in walking(NearbyParts, context, mover):
            if part.gap + dot(part.normal, mover.at) >= 0.9 * skin:
                continue
            role = role_of(context, part.shape)
            if role == CHARACTER and (turn or not takes_characters):
                continue
            gap = measure(context, mover, part, mover.body, mover.at)
            normal, distance = gap.normal, gap.distance
            if lets_through(shapes_on(context), part.shape, normal, distance < -2.0 * skin):
                continue
            if dot(normal, normal) == 0.0:
                normal, distance = _way_out(context, mover, part)
            depth = (
                -skin - distance if role == BODY else (skin - distance) * (0.5 if role == CHARACTER else 1.0)
            )
            if depth > deepest or (depth == deepest and _comes_first(context, part.shape, culprit)):
                deepest, out, culprit = depth, normal, part.shape
        if culprit < 0:
            break
        push, last, earlier = _push_from(context, mover, out, deepest, last, earlier), out, last
        if deepest < 2.0 * skin or role_of(context, culprit) == CHARACTER:
            mover.at += push
        elif advance(
            context, mover, push, shapes_on(context).records[culprit].entity
        ):  # It is being crushed.
            last, earlier = mover.hit.normal, last


@kernel
def find_shove(context: MoverContext, mover: Mover, shove: SweepPath, begin: int, end: int) -> int:
    """Whether a kinematic shape has gone too far into or through it for `relax` to know the way back.

    It is given its own `motion` so far, and gives the farthest push and the entity that pushes.
    """
    scene, shapes, own, body = context.scene, shapes_on(context), shove.motion, mover.body
    query, around, origin, key = scratch(ShapeQuery, 1)[0], mover.tree_query, mover.tree_query.origin, 0
    around.reach = abs(context.up) * body.half.y + (body.radius + context.wall_travel)
    around.limit, around.is_swept, around.scale = 0.0, False, Vec3(1.0, 1.0, 1.0)
    around.root, shove.motion = group_of(shapes, mover.entity), ZERO
    for index in walking(SceneTraversal, scene, around):
        shape = shapes.records[index]
        moved = (
            velocity_of(context, index, shape.centre + clamp_length(origin - shape.centre, shape.radius))
            * context.dt
        )
        is_fast = 0.5 * body.radius < length(moved) <= context.top_speed * context.dt
        is_fast = is_fast and not has_pair(context.ignored, mover.entity, shape.entity)
        if not (is_fast and shape.mask & mover.member and length(moved - own) > 0.5 * body.radius):
            continue
        # As the shape sees it from where it now is, the character has come this way.
        query.origin, query.direction, query.limit = origin + moved, own - moved, length(own - moved)
        query.half, query.radius, query.rotation = body.half, body.radius, body.rotation
        query.mask, query.ignore, query.excluded, query.takes_any = mover.mask, mover.entity, SENSOR, False
        aim(shapes, query, SWEEP)
        if try_shape(shapes, query, SWEEP, index) and query.tried.distance > 0.0:
            normal, left = query.tried.normal, query.direction * (query.tried.distance - query.limit)
            push = normal * (
                0.0 if lets_through(shapes, index, normal, False) else dot(left, normal) + context.skin
            )
            lead = dot(push, push) - dot(shove.motion, shove.motion)
            if lead > 0.0 or (lead == 0.0 and shape.key < key):
                shove.motion, shove.ignore, key = push, shape.entity, i64(shape.key)
    return shove.motion != ZERO
