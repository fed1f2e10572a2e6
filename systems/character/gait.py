"""One step of each character: be carried, get clear, walk, and then find the ground or fall."""

from typing import Any

from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import clamp_length, dot, inverse, length, normalize
from serried.kernels.primitives import cos, scratch, select, sqrt
from serried.kernels.records import Bundle, Record, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.character.components import MAX_MASS, MAX_REACH, STEEPEST
from serried.systems.character.surroundings import (
    CHARACTER,
    Mover,
    Stage,
    gather,
    role_of,
    shapes_on,
    velocity_of,
)
from serried.systems.character.sweeps import Path, advance, along, find_shove, is_in_the_way, relax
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

_MOST_SLIDES = 5
_CAPSULE = capsule.KIND.code
_UNTURNED = Quat(0.0, 0.0, 0.0, 1.0)


class Crowd(Bundle):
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


class _Gait(Record):
    step_height: f32
    level: f32  # The height of the ground that it set out from.
    drift: Vec3
    ground: _Touch
    obstacle: _Touch


@inline
def _note(touch: _Touch, mover: Mover) -> None:
    touch.shape, touch.normal, touch.point = mover.strike.shape, mover.strike.normal, mover.strike.point


@inline
def _can_stand(stage: Stage, mover: Mover, gait: _Gait, highest: float) -> bool:
    """On what it has just struck. At the edge of a step the normal is steep, so it feels for the top."""
    ground, up, skin, strike = gait.ground, stage.up, stage.skin, mover.strike
    _note(ground, mover)
    fraction, normal, rise = strike.fraction, strike.normal, dot(strike.normal, up)
    is_firm = rise >= mover.floor
    if not is_firm and rise > 0.05 and dot(ground.point, up) <= highest:
        above = ground.point + (up * 6.0 - normalize(normal - up * rise) * 2.0) * skin
        is_firm = is_in_the_way(stage, mover, above, up * (-12.0 * skin), NO_ENTITY, True)
        is_firm = is_firm and strike.fraction > 0.0 and dot(strike.normal, up) >= mover.floor
        surface = strike.normal
        strike.fraction, strike.normal, strike.point, strike.shape = (
            fraction,
            normal,
            ground.point,
            ground.shape,
        )
        ground.normal = surface
    ground.shape = ground.shape if is_firm else -1
    return is_firm


@inline
def _stride(stage: Stage, mover: Mover, wall: _Touch, left: Vec3) -> None:
    """Level motion. It goes up a gentle slope at the same speed over the ground, and all else is a wall."""
    up, strike, slope, last_wall, wish = stage.up, mover.strike, stage.up, ZERO, left
    wall.shape = -1
    for _ in range(_MOST_SLIDES):
        if not advance(stage, mover, left + up * max(-dot(left, slope) / dot(up, slope), 0.0), NO_ENTITY):
            break
        left, rise = left * (1.0 - strike.fraction), dot(strike.normal, up)
        if rise >= mover.floor:
            slope = strike.normal
            continue
        if wall.shape < 0:
            _note(wall, mover)
        facing = normalize(strike.normal - up * rise)
        left -= facing * min(dot(left, facing), 0.0)
        if dot(left, wish) <= 0.0 or (dot(left, last_wall) < 0.0 and dot(facing, last_wall) <= 0.0):
            break
        last_wall = facing


@inline
def _settle(stage: Stage, mover: Mover, gait: _Gait, depth: float) -> bool:
    """Down onto ground that is within `depth`. Without any, it stays where it is."""
    motion = stage.up * -(depth + stage.skin)
    if not is_in_the_way(stage, mover, mover.at, motion, NO_ENTITY, False):
        return False
    if not _can_stand(stage, mover, gait, gait.level + gait.step_height + stage.skin):
        return False
    if mover.strike.fraction * (depth + stage.skin) > 0.1 * stage.skin:  # So that one at rest is quite still.
        mover.at += motion * mover.strike.fraction
    return True


@inline
def _climb(stage: Stage, mover: Mover, gait: _Gait, start: Vec3, stride: Vec3) -> bool:
    """Try the stride again from a step higher, and keep the outcome if it gets farther."""
    blocked, wall, up = mover.at, scratch(_Touch, 1)[0], stage.up
    mover.at = start
    advance(stage, mover, up * (gait.step_height + stage.skin), NO_ENTITY)
    # With a shorter stride it would come down beside the edge.
    _stride(stage, mover, wall, stride * max(2.0 * stage.skin / length(stride), 1.0))
    facing = normalize(gait.obstacle.normal - up * dot(gait.obstacle.normal, up))
    is_farther = dot(blocked - mover.at, facing) > 0.5 * stage.skin
    is_up = is_farther and _settle(stage, mover, gait, max(dot(mover.at - start, up), 0.0))
    if is_up and dot(gait.ground.point, up) <= gait.level + gait.step_height + stage.skin:
        gait.obstacle.shape, gait.obstacle.normal, gait.obstacle.point = wall.shape, wall.normal, wall.point
        return True
    mover.at, gait.ground.shape = blocked, -1
    return False


@inline
def _is_wedged(stage: Stage, mover: Mover, gait: _Gait) -> bool:
    """Whether steep slopes hold it far better than a walkable one would. If so, they are its ground."""
    start, motion, earlier, ground = mover.at, stage.up * (-8.0 * stage.skin), ZERO, gait.ground
    rise = 0.0
    for _ in range(_MOST_SLIDES):
        if not advance(stage, mover, motion, NO_ENTITY):
            break
        if dot(mover.strike.normal, stage.up) > rise:
            rise = dot(mover.strike.normal, stage.up)
            _note(ground, mover)
        motion = along(motion, mover.strike.normal, earlier) * (1.0 - mover.strike.fraction)
        earlier = mover.strike.normal
    fallen, mover.at = dot(start - mover.at, stage.up), start
    is_held = 0.0 < rise < mover.floor and fallen < 8.0 * stage.skin * 0.5 * (1.0 - mover.floor * mover.floor)
    ground.shape, ground.normal = ground.shape if is_held else -1, stage.up
    return is_held


@inline
def _fly(stage: Stage, mover: Mover, gait: _Gait, motion: Vec3, ignore: int, can_land: bool) -> None:
    """Free motion. One that is wedged between steep slopes has landed too, or it could never jump out."""
    up, strike, earlier = stage.up, mover.strike, ZERO
    start, drop, strikes = mover.at, -dot(motion, up), 0
    while strikes < _MOST_SLIDES and advance(stage, mover, motion, ignore):
        foot = dot(mover.at, up) - mover.body.half.y - mover.body.radius
        if can_land and dot(motion, up) < 0.0 and _can_stand(stage, mover, gait, foot + gait.step_height):
            # For the rest of the step it goes with the ground.
            its = velocity_of(stage, gait.ground.shape, mover.tree_query.origin + gait.ground.point)
            way, before = normalize(its - up * dot(its, up)), mover.at
            left = max(min(dot(motion, way), dot(its, way) * stage.dt), 0.0) * (1.0 - strike.fraction)
            advance(stage, mover, way * left, NO_ENTITY)
            gait.ground.point += mover.at - before
            return
        if dot(strike.normal, up) < mover.floor:
            _note(gait.obstacle, mover)
        its = velocity_of(stage, strike.shape, mover.tree_query.origin + strike.point)
        gait.drift = along(gait.drift - its, strike.normal, earlier) + its
        motion = along(motion, strike.normal, earlier) * (1.0 - strike.fraction)
        earlier, strikes = strike.normal, strikes + 1
    if can_land and strikes > 1 and drop > 0.0 and dot(start - mover.at, up) < 0.25 * drop:
        _is_wedged(stage, mover, gait)


@inline
def _footing_key(key: int) -> int:
    """A shape's `key` as saves hold it: the low three bits of its kind, its entity's index, and the rest."""
    return (key & KIND_MASK) >> 3 << 48 | key >> KIND_BITS << 3 | key & 7


@inline
def _frame(shapes: Shapes, index: int) -> tuple[Vec3, Quat]:
    """The centre of a surface moves when it is edited, and its origin does not."""
    shape = shapes.records[index]
    origin = shapes.details[index].origin if form_of(shape.flags) == FLAT else shape.centre
    return origin, _UNTURNED if is_sphere(shapes, index) else shapes.boxes[index].rotation


@inline
def _carried(stage: Stage, crowd: Crowd, row: int) -> Vec3:
    key = crowd.part[row]
    index = proxy_of(shapes_on(stage), key >> 3 & INDEX_MASK, key >> 48 << 3 | key & 7)
    if index < 0 or not crowd.grounded[row] or shapes_on(stage).records[index].entity != crowd.ground[row]:
        return ZERO
    origin, rotation = _frame(shapes_on(stage), index)
    belt, normal = conveying_of(shapes_on(stage), index) * stage.dt, crowd.ground_normal[row]
    return (
        origin + turned(rotation, crowd.local[row]) - crowd.place[row] + (belt - normal * dot(belt, normal))
    )


@inline
def _look_around(stage: Stage, mover: Mover, travel: float, climb: float) -> None:
    tree_query, body = mover.tree_query, mover.body
    tree_query.origin, mover.at = tree_query.origin + mover.at, ZERO
    tree_query.reach = abs(stage.up) * (body.half.y + climb) + (body.radius + travel)
    tree_query.limit, tree_query.is_swept, tree_query.scale, mover.range = (
        0.0,
        False,
        Vec3(1.0, 1.0, 1.0),
        travel + climb,
    )
    gather(stage, mover, begin=1)


@inline
def _get_clear(stage: Stage, mover: Mover, gait: _Gait, carry: Vec3, ground: int, reach: Any) -> None:
    """Go with the ground and out of any overlap, and have the surroundings of where that ends."""
    travel, climb = reach
    if length(carry) > 8.0 * mover.body.radius + 100.0 * stage.skin:  # The ground was teleported.
        mover.at, carry = carry, ZERO
    shove = scratch(Path, 1)[0]
    shove.motion = carry
    if stage.wall_travel > 0.5 * mover.body.radius and mover.at == ZERO and find_shove(stage, mover, shove):
        _look_around(stage, mover, travel + length(carry + shove.motion), climb)
        _fly(stage, mover, gait, carry + shove.motion, shove.ignore, False)
        carry = ZERO
    for _ in range(4):
        _look_around(stage, mover, travel + length(carry), climb)
        _fly(stage, mover, gait, carry, ground, False)
        before, carry = mover.at, ZERO
        if mover.burial and before == ZERO:
            mover.at += stage.up * mover.burial
        else:
            relax(stage, mover, begin=ground != 0)
        if length(mover.at - before) <= 2.0 * stage.skin:
            return
        ground = 0  # Other characters are left for the next step, when they have moved too.
    _look_around(stage, mover, travel, climb)


@inline
def _report(stage: Stage, crowd: Crowd, row: int, mover: Mover, gait: _Gait) -> None:
    shapes, ground, obstacle = shapes_on(stage), gait.ground, gait.obstacle
    crowd.jump[row], crowd.grounded[row] = 0.0, ground.shape >= 0
    crowd.ground[row], crowd.ground_normal[row], crowd.drift[row] = NO_ENTITY, ZERO, gait.drift
    crowd.obstacle[row], crowd.obstacle_normal[row] = NO_ENTITY, ZERO
    crowd.part[row], crowd.local[row], crowd.place[row], crowd.lever[row] = -1, ZERO, ZERO, ZERO
    if obstacle.shape >= 0:
        crowd.obstacle[row], crowd.obstacle_normal[row] = (
            shapes.records[obstacle.shape].entity,
            obstacle.normal,
        )
        crowd.obstacle_point[row] = mover.tree_query.origin + obstacle.point
    if ground.shape >= 0:
        shape, (origin, rotation) = shapes.records[ground.shape], _frame(shapes, ground.shape)
        crowd.ground[row], crowd.ground_normal[row], crowd.drift[row] = shape.entity, ground.normal, ZERO
        crowd.lever[row] = (
            mover.tree_query.origin
            - world_pose(stage.scene.tables, shape.entity & INDEX_MASK)[0]
            + ground.point
        )
        # Under its axis, at the height of the contact.
        foot = mover.at + stage.up * dot(ground.point - mover.at, stage.up)
        local = turned(inverse(rotation), mover.tree_query.origin - origin + foot)
        crowd.part[row], crowd.local[row], crowd.place[row] = (
            _footing_key(i64(shape.key)),
            local,
            origin + turned(rotation, local),
        )


@inline
def _step(stage: Stage, crowd: Crowd, row: int, mover: Mover, gait: _Gait) -> None:
    up, dt, skin, was_grounded = stage.up, stage.dt, stage.skin, crowd.grounded[row] != 0
    carry, walk = _carried(stage, crowd, row), clamp_length(crowd.walk[row], stage.top_speed)
    drift = clamp_length(crowd.drift[row] + up * (crowd.jump[row] * was_grounded), stage.top_speed)
    is_on_foot = mover.is_on_foot = was_grounded and dot(drift, up) <= 0.0
    stride, pull = (walk + drift * is_on_foot) * dt, up * (-stage.gravity * crowd.gravity_scale[row] * dt)
    stride -= up * dot(stride, up)
    inherited = clamp_length(carry / dt, stage.top_speed)
    drift += select(is_on_foot, ZERO, inherited)

    rise = length(stride) * sqrt(1.0 - mover.floor * mover.floor) / mover.floor
    snap = max(crowd.snap[row], rise) if crowd.snap[row] > 0.0 else 0.0
    travel = length(stride) + (length(drift) + length(pull)) * dt + 6.0 * skin
    climb = rise + max(gait.step_height, snap) * is_on_foot + 8.0 * skin
    gait.ground.shape = gait.obstacle.shape = -1
    origin = mover.tree_query.origin
    _get_clear(stage, mover, gait, carry, crowd.ground[row], (travel, climb))
    # What the ground or a wall has already moved it by is not to be flown again.
    flight = select(is_on_foot, ZERO, drift - inherited) * dt
    pushed = mover.tree_query.origin - origin + mover.at - carry
    flight -= normalize(pushed) * max(min(dot(flight, normalize(pushed)), length(pushed)), 0.0)

    start, gait.drift = mover.at, drift
    foot = dot(start, up) - mover.body.half.y - mover.body.radius
    gait.level = dot(crowd.place[row] + carry - mover.tree_query.origin, up)
    gait.level = gait.level if abs(gait.level - foot) <= mover.body.radius + 2.0 * skin else foot
    _stride(stage, mover, gait.obstacle, stride)
    wall = gait.obstacle.shape
    can_climb = is_on_foot and wall >= 0 and gait.step_height > 0.0 and role_of(stage, wall) != CHARACTER
    if not (can_climb and _climb(stage, mover, gait, start, stride)):
        relax(stage, mover, begin=0)
        depth = snap + max(dot(mover.at - start, up), 0.0)
        if not (is_on_foot and (_settle(stage, mover, gait, depth) or _is_wedged(stage, mover, gait))):
            gait.drift = drift + pull + select(is_on_foot, inherited, ZERO)
            _fly(stage, mover, gait, flight + pull * (0.5 * dt), NO_ENTITY, True)
    if gait.ground.shape < 0 and not is_on_foot and dot(gait.drift, up) <= 0.0:
        gait.level = dot(mover.at, up) - mover.body.half.y - mover.body.radius
        _settle(stage, mover, gait, 0.0)
    _report(stage, crowd, row, mover, gait)


@kernel
def move(stage: Stage, crowd: Crowd, begin: int, end: int) -> None:
    """Every character sees the others where they were before the step."""
    shapes, mover, gait = shapes_on(stage), scratch(Mover, 1)[0], scratch(_Gait, 1)[0]
    set_block(mover.tip, ZERO, _UNTURNED, ZERO, 0.0)
    for row in range(begin, end):
        index = proxy_of(shapes, crowd.entity[row] & INDEX_MASK, _CAPSULE)
        shape, radius = shapes.records[index], shapes.boxes[index].rounding
        core = Vec3(0.0, shapes.boxes[index].half_extents.y - radius, 0.0)
        set_block(mover.body, ZERO, stage.upright, core, radius)
        mover.entity, mover.member, mover.mask = shape.entity, shape.member, shape.mask
        mover.tree_query.origin, mover.at = shape.centre, ZERO
        mover.floor, gait.step_height = cos(crowd.max_slope[row]) - 1e-5, crowd.step_height[row]
        mover.ground, mover.is_new = (
            crowd.ground[row],
            not crowd.grounded[row] and crowd.velocity[row] == ZERO,
        )
        _step(stage, crowd, row, mover, gait)
        moved = mover.tree_query.origin - shape.centre + mover.at
        crowd.position[row], crowd.velocity[row] = crowd.position[row] + moved, moved / stage.dt


@kernel
def count_unusable(crowd: Crowd, begin: int, end: int) -> int:
    unusable = 0
    for row in range(begin, end):
        walk, drift = crowd.walk[row], crowd.drift[row]
        is_usable = is_finite(walk + drift + crowd.local[row] + crowd.place[row] + crowd.lever[row])
        is_usable &= 0.0 <= crowd.mass[row] <= MAX_MASS
        is_usable &= max(largest(abs(walk)), largest(abs(drift))) <= MAX_SPEED
        is_usable &= 0.0 <= crowd.jump[row] <= MAX_SPEED and 0.0 <= crowd.max_slope[row] <= STEEPEST
        is_usable &= 0.0 <= crowd.step_height[row] <= MAX_REACH and 0.0 <= crowd.snap[row] <= MAX_REACH
        is_usable &= 0.0 <= crowd.gravity_scale[row] <= 1e3 and 0.0 <= crowd.push_force[row] <= MAX_FORCE
        unusable += not is_usable
    return unusable
