"""One step of each character: be carried, get clear, walk, and then find the ground or fall."""

from typing import Any

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import clamp_length, dot, inverse, length, normalize
from serried.kernels.primitives import cos, scratch, select, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.character.components import MAX_MASS, MAX_REACH, STEEPEST
from serried.systems.character.surroundings import (
    CHARACTER,
    Mover,
    MoverContext,
    gather,
    role_of,
    shapes_on,
    velocity_of,
)
from serried.systems.character.sweeps import SweepPath, advance, along, find_shove, is_in_the_way, relax
from serried.systems.collision.components import MAX_FORCE, MAX_SPEED
from serried.systems.collision.geometry.convex import FLAT, ZERO, is_finite, largest, set_block, turned
from serried.systems.collision.proxies import (
    KIND_BITS,
    KIND_MASK,
    Shapes,
    conveying_of,
    form_of,
    is_sphere,
    proxy_of,
)
from serried.systems.collision.shapes import capsule
from serried.systems.collision.tables import world_pose

_MOST_SLIDES, _TREAD_PROBES = 5, 4
_TAG_SHIFT, _TAGS = 36, 0xFFF  # Bits of a footing's key that its index and its kind leave free.
_CAPSULE = capsule.KIND.code
_UNTURNED = Quat(0.0, 0.0, 0.0, 1.0)


class CharacterColumns(KernelArguments):
    """The columns of one table of characters."""

    entity = span(i64)
    position = span(Vec3)
    walk = span(Vec3)
    jump = span(f32)
    drift = span(Vec3)
    step_height = span(f32)
    max_slope = span(f32)
    snap = span(f32)
    gravity_scale = span(f32)
    push_force = span(f32)
    grounded = span(u8)
    ground = span(i64)
    ground_normal = span(Vec3)
    obstacle = span(i64)
    obstacle_normal = span(Vec3)
    velocity = span(Vec3)
    mass = span(f32)
    obstacle_point = span(Vec3)  # This one is no column.
    part = span(i64)
    local = span(Vec3)
    place = span(Vec3)
    lever = span(Vec3)


class _Touch(Record):
    shape: i64  # Or -1.
    normal: Vec3
    point: Vec3


class _WalkState(Record):
    step_height: f32
    level: f32  # The height of the ground that it set out from.
    drift: Vec3
    ground: _Touch
    obstacle: _Touch


@inline
def _note(touch: _Touch, mover: Mover) -> None:
    touch.shape, touch.normal, touch.point = mover.hit.shape, mover.hit.normal, mover.hit.point


@inline
def _can_stand(context: MoverContext, mover: Mover, walk_state: _WalkState, highest: float) -> bool:
    """On what it has just struck. At the edge of a step the normal is steep, so it feels for the top."""
    ground, up, skin, hit = walk_state.ground, context.up, context.skin, mover.hit
    _note(ground, mover)
    fraction, normal, rise = hit.fraction, hit.normal, dot(hit.normal, up)
    is_firm = rise >= mover.floor
    if not is_firm and rise > 0.05 and dot(ground.point, up) <= highest:
        above = ground.point + (up * 6.0 - normalize(normal - up * rise) * 2.0) * skin
        is_firm = is_in_the_way(context, mover, above, up * (-12.0 * skin), NO_ENTITY, True)
        is_firm = is_firm and hit.fraction > 0.0 and dot(hit.normal, up) >= mover.floor
        surface = hit.normal
        hit.fraction, hit.normal, hit.point, hit.shape = (
            fraction,
            normal,
            ground.point,
            ground.shape,
        )
        ground.normal = surface
    ground.shape = ground.shape if is_firm else -1
    return is_firm


@inline
def _stride(context: MoverContext, mover: Mover, wall: _Touch, left: Vec3) -> None:
    """Level motion. It goes up a gentle slope at the same speed over the ground, and all else is a wall."""
    up, hit, slope, last_wall, wish = context.up, mover.hit, context.up, ZERO, left
    wall.shape = -1
    for _ in range(_MOST_SLIDES):
        if not advance(context, mover, left + up * max(-dot(left, slope) / dot(up, slope), 0.0), NO_ENTITY):
            break
        left, rise = left * (1.0 - hit.fraction), dot(hit.normal, up)
        if rise >= mover.floor:
            slope = hit.normal
            continue
        if wall.shape < 0:
            _note(wall, mover)
        facing = normalize(hit.normal - up * rise)
        left -= facing * min(dot(left, facing), 0.0)
        if dot(left, wish) <= 0.0 or (dot(left, last_wall) < 0.0 and dot(facing, last_wall) <= 0.0):
            break
        last_wall = facing


@inline
def _is_above(context: MoverContext, mover: Mover, reach: float) -> bool:
    return is_in_the_way(context, mover, mover.at, context.up * -reach, NO_ENTITY, False)


@inline
def _land(context: MoverContext, mover: Mover, walk_state: _WalkState, reach: float) -> bool:
    """Down onto what it `_is_above`, if that is ground. Otherwise it and `mover.hit` stay as they are."""
    if not _can_stand(context, mover, walk_state, walk_state.level + walk_state.step_height + context.skin):
        return False
    if mover.hit.fraction * reach > 0.1 * context.skin:  # So that one at rest is quite still.
        mover.at += context.up * -reach * mover.hit.fraction
    return True


@inline
def _settle(context: MoverContext, mover: Mover, walk_state: _WalkState, depth: float) -> bool:
    """Down onto ground that is within `depth`. Without any, it stays where it is."""
    reach = depth + context.skin
    return _is_above(context, mover, reach) and _land(context, mover, walk_state, reach)


@inline
def _mount(context: MoverContext, mover: Mover, walk_state: _WalkState, reach: float) -> bool:
    """Down onto the steep side of a bevelled or round step, if there is a tread further on and low enough."""
    ground, up, skin, hit = walk_state.ground, context.up, context.skin, mover.hit
    _note(ground, mover)
    drop, rise = up * -reach * hit.fraction, dot(hit.normal, up)
    room = walk_state.level + walk_state.step_height + 2.0 * skin - dot(ground.point, up)
    # The farthest that a side which is too steep can reach within that height.
    run = min(room * mover.floor / sqrt(1.0 - mover.floor * mover.floor), mover.body.radius) + 2.0 * skin
    onward = normalize(up * rise - hit.normal) * (run / _TREAD_PROBES)
    above = ground.point + up * room
    for _ in range(_TREAD_PROBES if rise > 0.05 and room > 0.0 else 0):
        above += onward
        is_hit = is_in_the_way(context, mover, above, up * -room, NO_ENTITY, True)
        if is_hit and hit.fraction > 0.0 and dot(hit.normal, up) >= mover.floor:
            mover.at, ground.normal = mover.at + drop, hit.normal
            return True
    return False


@inline
def _rise_to_wall(context: MoverContext, mover: Mover, walk_state: _WalkState, facing: Vec3) -> float:
    """How much higher the ground is at the obstacle's foot, from where a step's height is measured."""
    up, hit, point = context.up, mover.hit, walk_state.obstacle.point
    depth = min(dot(point, up) - walk_state.level, mover.body.radius)
    above = point + facing * (2.0 * context.skin) + up * (walk_state.level + depth - dot(point, up))
    if depth <= context.skin or not is_in_the_way(context, mover, above, up * -depth, NO_ENTITY, True):
        return 0.0
    is_ground = hit.fraction > 0.0 and dot(hit.normal, up) >= mover.floor
    return max(dot(hit.point, up) - walk_state.level, 0.0) if is_ground else 0.0


@inline
def _climb(
    context: MoverContext, mover: Mover, walk_state: _WalkState, start: Vec3, stride: Vec3, is_on_slope: bool
) -> bool:
    """Try the stride again from a step higher, and keep the outcome if it gets farther."""
    blocked, wall, up = mover.at, scratch(_Touch, 1)[0], context.up
    facing = normalize(walk_state.obstacle.normal - up * dot(walk_state.obstacle.normal, up))
    level, gain = walk_state.level, _rise_to_wall(context, mover, walk_state, facing) if is_on_slope else 0.0
    mover.at, walk_state.level = start, level + gain
    advance(context, mover, up * (gain + walk_state.step_height + context.skin), NO_ENTITY)
    # With a shorter stride it would come down beside the edge.
    _stride(context, mover, wall, stride * max(2.0 * context.skin / length(stride), 1.0))
    is_farther = dot(blocked - mover.at, facing) > 0.5 * context.skin
    reach = max(dot(mover.at - start, up), 0.0) + context.skin
    is_up = is_farther and _is_above(context, mover, reach)
    is_up = is_up and (_land(context, mover, walk_state, reach) or _mount(context, mover, walk_state, reach))
    if is_up and dot(walk_state.ground.point, up) <= walk_state.level + walk_state.step_height + context.skin:
        walk_state.obstacle.shape, walk_state.obstacle.normal, walk_state.obstacle.point = (
            wall.shape,
            wall.normal,
            wall.point,
        )
        return True
    mover.at, walk_state.ground.shape, walk_state.level = blocked, -1, level
    return False


@inline
def _is_wedged(context: MoverContext, mover: Mover, walk_state: _WalkState) -> bool:
    """Whether steep slopes hold it far better than a walkable one would. If so, they are its ground."""
    start, motion, earlier, ground = mover.at, context.up * (-8.0 * context.skin), ZERO, walk_state.ground
    rise = 0.0
    for _ in range(_MOST_SLIDES):
        if not advance(context, mover, motion, NO_ENTITY):
            break
        if dot(mover.hit.normal, context.up) > rise:
            rise = dot(mover.hit.normal, context.up)
            _note(ground, mover)
        motion = along(motion, mover.hit.normal, earlier) * (1.0 - mover.hit.fraction)
        earlier = mover.hit.normal
    fallen, mover.at = dot(start - mover.at, context.up), start
    is_held = 0.0 < rise < mover.floor and fallen < 8.0 * context.skin * 0.5 * (
        1.0 - mover.floor * mover.floor
    )
    ground.shape, ground.normal = ground.shape if is_held else -1, context.up
    return is_held


@inline
def _fly(
    context: MoverContext, mover: Mover, walk_state: _WalkState, motion: Vec3, ignore: int, can_land: bool
) -> None:
    """Free motion. One that is wedged between steep slopes has landed too, or it could never jump out."""
    up, hit, earlier = context.up, mover.hit, ZERO
    start, drop, hits = mover.at, -dot(motion, up), 0
    while hits < _MOST_SLIDES and advance(context, mover, motion, ignore):
        foot = dot(mover.at, up) - mover.body.half.y - mover.body.radius
        if (
            can_land
            and dot(motion, up) < 0.0
            and _can_stand(context, mover, walk_state, foot + walk_state.step_height)
        ):
            # For the rest of the step it goes with the ground.
            its = velocity_of(
                context, walk_state.ground.shape, mover.tree_query.origin + walk_state.ground.point
            )
            way, before = normalize(its - up * dot(its, up)), mover.at
            left = max(min(dot(motion, way), dot(its, way) * context.dt), 0.0) * (1.0 - hit.fraction)
            advance(context, mover, way * left, NO_ENTITY)
            walk_state.ground.point += mover.at - before
            return
        if dot(hit.normal, up) < mover.floor:
            _note(walk_state.obstacle, mover)
        its = velocity_of(context, hit.shape, mover.tree_query.origin + hit.point)
        walk_state.drift = along(walk_state.drift - its, hit.normal, earlier) + its
        motion = along(motion, hit.normal, earlier) * (1.0 - hit.fraction)
        earlier, hits = hit.normal, hits + 1
    if can_land and hits > 1 and drop > 0.0 and dot(start - mover.at, up) < 0.25 * drop:
        _is_wedged(context, mover, walk_state)


@inline
def _footing_key(key: int) -> int:
    """A shape's `key` as saves hold it: the low three bits of its kind, its entity's index, and the rest."""
    return (key & KIND_MASK) >> 3 << 48 | key >> KIND_BITS << 3 | key & 7


@inline
def _holder_tag(shapes: Shapes, index: int) -> int:
    """Tells a part from a later one of the same owner that has its index. An owner's own shape has 0."""
    holder = shapes.holders[index]
    return 0 if holder == shapes.records[index].entity else (holder >> 32) % _TAGS + 1


@inline
def _frame(shapes: Shapes, index: int) -> tuple[Vec3, Quat]:
    """The centre of a surface moves when it is edited, and its origin does not."""
    shape = shapes.records[index]
    origin = shapes.details[index].origin if form_of(shape.flags) == FLAT else shape.centre
    return origin, _UNTURNED if is_sphere(shapes, index) else shapes.boxes[index].rotation


@inline
def _carried(context: MoverContext, table: CharacterColumns, row: int) -> Vec3:
    key = table.part[row]
    index = proxy_of(shapes_on(context), key >> 3 & INDEX_MASK, key >> 48 << 3 | key & 7)
    if index < 0 or not table.grounded[row] or shapes_on(context).records[index].entity != table.ground[row]:
        return ZERO
    tag = key >> _TAG_SHIFT & _TAGS
    if tag and tag != _holder_tag(shapes_on(context), index):
        return ZERO
    origin, rotation = _frame(shapes_on(context), index)
    belt, normal = conveying_of(shapes_on(context), index) * context.dt, table.ground_normal[row]
    return (
        origin + turned(rotation, table.local[row]) - table.place[row] + (belt - normal * dot(belt, normal))
    )


@inline
def _look_around(context: MoverContext, mover: Mover, travel: float, climb: float) -> None:
    tree_query, body = mover.tree_query, mover.body
    tree_query.origin, mover.at = tree_query.origin + mover.at, ZERO
    tree_query.reach = abs(context.up) * (body.half.y + climb) + (body.radius + travel)
    tree_query.limit, tree_query.is_swept, tree_query.scale, mover.range = (
        0.0,
        False,
        Vec3(1.0, 1.0, 1.0),
        travel + climb,
    )
    gather(context, mover, begin=1)


@inline
def _get_clear(
    context: MoverContext, mover: Mover, walk_state: _WalkState, carry: Vec3, ground: int, reach: Any
) -> None:
    """Go with the ground and out of any overlap, and have the surroundings of where that ends."""
    travel, climb = reach
    if length(carry) > 8.0 * mover.body.radius + 100.0 * context.skin:  # The ground was teleported.
        mover.at, carry = carry, ZERO
    shove = scratch(SweepPath, 1)[0]
    shove.motion = carry
    if (
        context.wall_travel > 0.5 * mover.body.radius
        and mover.at == ZERO
        and find_shove(context, mover, shove)
    ):
        _look_around(context, mover, travel + length(carry + shove.motion), climb)
        _fly(context, mover, walk_state, carry + shove.motion, shove.ignore, False)
        carry = ZERO
    for _ in range(4):
        _look_around(context, mover, travel + length(carry), climb)
        _fly(context, mover, walk_state, carry, ground, False)
        before, carry = mover.at, ZERO
        if mover.burial and before == ZERO:
            mover.at += context.up * mover.burial
        else:
            relax(context, mover, begin=ground != 0)
        if length(mover.at - before) <= 2.0 * context.skin:
            return
        ground = 0  # Other characters are left for the next step, when they have moved too.
    _look_around(context, mover, travel, climb)


@inline
def _report(
    context: MoverContext, table: CharacterColumns, row: int, mover: Mover, walk_state: _WalkState
) -> None:
    shapes, ground, obstacle = shapes_on(context), walk_state.ground, walk_state.obstacle
    table.jump[row], table.grounded[row] = 0.0, ground.shape >= 0
    table.ground[row], table.ground_normal[row], table.drift[row] = NO_ENTITY, ZERO, walk_state.drift
    table.obstacle[row], table.obstacle_normal[row] = NO_ENTITY, ZERO
    table.part[row], table.local[row], table.place[row], table.lever[row] = -1, ZERO, ZERO, ZERO
    if obstacle.shape >= 0:
        table.obstacle[row], table.obstacle_normal[row] = (
            shapes.records[obstacle.shape].entity,
            obstacle.normal,
        )
        table.obstacle_point[row] = mover.tree_query.origin + obstacle.point
    if ground.shape >= 0:
        shape, (origin, rotation) = shapes.records[ground.shape], _frame(shapes, ground.shape)
        table.ground[row], table.ground_normal[row], table.drift[row] = shape.entity, ground.normal, ZERO
        table.lever[row] = (
            mover.tree_query.origin
            - world_pose(context.scene.tables, shape.entity & INDEX_MASK)[0]
            + ground.point
        )
        # Under its axis, at the height of the contact.
        foot = mover.at + context.up * dot(ground.point - mover.at, context.up)
        local = turned(inverse(rotation), mover.tree_query.origin - origin + foot)
        table.part[row], table.local[row], table.place[row] = (
            _footing_key(i64(shape.key)) | _holder_tag(shapes, ground.shape) << _TAG_SHIFT,
            local,
            origin + turned(rotation, local),
        )


@inline
def _step(
    context: MoverContext, table: CharacterColumns, row: int, mover: Mover, walk_state: _WalkState
) -> None:
    up, dt, skin, was_grounded = context.up, context.dt, context.skin, table.grounded[row] != 0
    carry, walk = _carried(context, table, row), clamp_length(table.walk[row], context.top_speed)
    drift = clamp_length(table.drift[row] + up * (table.jump[row] * was_grounded), context.top_speed)
    is_on_foot = mover.is_on_foot = was_grounded and dot(drift, up) <= 0.0
    stride, pull = (walk + drift * is_on_foot) * dt, up * (-context.gravity * table.gravity_scale[row] * dt)
    stride -= up * dot(stride, up)
    inherited = clamp_length(carry / dt, context.top_speed)
    drift += select(is_on_foot, ZERO, inherited)

    rise = length(stride) * sqrt(1.0 - mover.floor * mover.floor) / mover.floor
    snap = max(table.snap[row], rise) if table.snap[row] > 0.0 else 0.0
    travel = length(stride) + (length(drift) + length(pull)) * dt + 6.0 * skin
    climb = rise + max(walk_state.step_height, snap) * is_on_foot + 8.0 * skin
    walk_state.ground.shape = walk_state.obstacle.shape = -1
    origin = mover.tree_query.origin
    _get_clear(context, mover, walk_state, carry, table.ground[row], (travel, climb))
    # What the ground or a wall has already moved it by is not to be flown again.
    flight = select(is_on_foot, ZERO, drift - inherited) * dt
    pushed = mover.tree_query.origin - origin + mover.at - carry
    flight -= normalize(pushed) * max(min(dot(flight, normalize(pushed)), length(pushed)), 0.0)

    start, walk_state.drift = mover.at, drift
    foot = dot(start, up) - mover.body.half.y - mover.body.radius
    walk_state.level = dot(table.place[row] + carry - mover.tree_query.origin, up)
    walk_state.level = (
        walk_state.level if abs(walk_state.level - foot) <= mover.body.radius + 2.0 * skin else foot
    )
    _stride(context, mover, walk_state.obstacle, stride)
    wall = walk_state.obstacle.shape
    can_climb = (
        is_on_foot and wall >= 0 and walk_state.step_height > 0.0 and role_of(context, wall) != CHARACTER
    )
    is_on_slope = dot(table.ground_normal[row], up) < 0.9999
    if not (can_climb and _climb(context, mover, walk_state, start, stride, is_on_slope)):
        relax(context, mover, begin=0)
        depth = snap + max(dot(mover.at - start, up), 0.0)
        if not (
            is_on_foot
            and (_settle(context, mover, walk_state, depth) or _is_wedged(context, mover, walk_state))
        ):
            walk_state.drift = drift + pull + select(is_on_foot, inherited, ZERO)
            _fly(context, mover, walk_state, flight + pull * (0.5 * dt), NO_ENTITY, True)
    if walk_state.ground.shape < 0 and not is_on_foot and dot(walk_state.drift, up) <= 0.0:
        walk_state.level = dot(mover.at, up) - mover.body.half.y - mover.body.radius
        _settle(context, mover, walk_state, 0.0)
    _report(context, table, row, mover, walk_state)


@kernel
def move(context: MoverContext, table: CharacterColumns, begin: int, end: int) -> None:
    """Every character sees the others where they were before the step."""
    shapes, mover, walk_state = shapes_on(context), scratch(Mover, 1)[0], scratch(_WalkState, 1)[0]
    set_block(mover.tip, ZERO, _UNTURNED, ZERO, 0.0)
    for row in range(begin, end):
        index = proxy_of(shapes, table.entity[row] & INDEX_MASK, _CAPSULE)
        shape, radius = shapes.records[index], shapes.boxes[index].rounding
        core = Vec3(0.0, shapes.boxes[index].half_extents.y - radius, 0.0)
        set_block(mover.body, ZERO, context.upright, core, radius)
        mover.entity, mover.member, mover.mask = shape.entity, shape.member, shape.mask
        mover.tree_query.origin, mover.at = shape.centre, ZERO
        mover.floor, walk_state.step_height = cos(table.max_slope[row]) - 1e-5, table.step_height[row]
        mover.ground, mover.is_new = (
            table.ground[row],
            not table.grounded[row] and table.velocity[row] == ZERO,
        )
        _step(context, table, row, mover, walk_state)
        moved = mover.tree_query.origin - shape.centre + mover.at
        table.position[row], table.velocity[row] = table.position[row] + moved, moved / context.dt


@kernel
def count_unusable(table: CharacterColumns, begin: int, end: int) -> int:
    unusable = 0
    for row in range(begin, end):
        walk, drift = table.walk[row], table.drift[row]
        is_usable = is_finite(walk + drift + table.local[row] + table.place[row] + table.lever[row])
        is_usable &= 0.0 <= table.mass[row] <= MAX_MASS
        is_usable &= max(largest(abs(walk)), largest(abs(drift))) <= MAX_SPEED
        is_usable &= 0.0 <= table.jump[row] <= MAX_SPEED and 0.0 <= table.max_slope[row] <= STEEPEST
        is_usable &= 0.0 <= table.step_height[row] <= MAX_REACH and 0.0 <= table.snap[row] <= MAX_REACH
        is_usable &= 0.0 <= table.gravity_scale[row] <= 1e3 and 0.0 <= table.push_force[row] <= MAX_FORCE
        unusable += not is_usable
    return unusable
