"""Kernels that read the columns of Animators, layers and goals into the records that posing takes.

Assets are known here only by their numbers. Each distinct use of one gets a key, which Python then binds.
"""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK, EntityLocations, column_at, is_living, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import inverse, normalize, rotate
from serried.kernels.primitives import span_at
from serried.kernels.records import KernelArguments, Record, pointer, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.vectors import Quat, Vec2, Vec3
from serried.render.animation.animator import AnimationLayer, Animator, LookAt, RootMotion, TwoBoneIK
from serried.render.animation.ik import LOOK, REACH
from serried.render.animation.posing import ADDITIVE, BASE, OVERRIDE, Plays
from serried.render.animation.sampling import Skeleton
from serried.render.components import Visual
from serried.systems.transform.world_poses import reflected


def places_of(cls: type, names: str) -> list[int]:
    """Where some fields are among a component's columns."""
    return [list(schema_of(cls).by_name).index(name) for name in names.split()]


_CLIP, _TIME, _SPEED, _LOOP, _BLEND = places_of(Animator, "clip time speed loop blend")
_OLD_CLIP, _OLD_TIME, _OLD_SPEED = places_of(Animator, "previous previous_time previous_speed")
_OLD_LOOP, _OLD_BLEND, _OLD_WEIGHT = places_of(Animator, "previous_loop previous_blend previous_weight")
_PLAYING, _FADE, _ELAPSED, _ADVANCED = places_of(Animator, "playing fade fade_elapsed advanced")
_TARGET, _MASK, _WEIGHT, _ADDITIVE, _ORDER = places_of(AnimationLayer, "target mask weight additive order")
_ROOT_BONE, _TURN, _VERTICAL = places_of(RootMotion, "bone turn vertical")
_BONE, _GOAL_WEIGHT, _DIRECTION, _ALIGN = places_of(TwoBoneIK, "bone weight pole align")
(_MAX_ANGLE,), (_MODEL,) = places_of(LookAt, "max_angle"), places_of(Visual, "model")
assert places_of(LookAt, "target bone weight forward") == [_TARGET, _BONE, _GOAL_WEIGHT, _DIRECTION]

# How an asset is used. With root motion it is `AS_ROOTED`, plus 2 if that turns and 1 if it is vertical.
AS_CLIP, AS_DIFFERENCE, AS_MASK, AS_LIMB, AS_LOOK, AS_ROOTED = range(6)
_KEYS, _CHOSEN, _HOLDERS, _FAULTY, _MOST_ADDITIVE, _BARE = range(TALLIES := 6)


class ComponentAccess(KernelArguments):
    tables = span(i64)  # By table, its columns.
    off = span(u8)  # By entity index, whether it is disabled.


class AssetUse(Record):
    model: i32
    asset: i32
    how: i32
    root: i32  # The name of the bone that gives root motion.
    entity: i64  # One that asks, for errors.


class Gathering(KernelArguments):
    ids = span(i64)  # Entities that show models, then layers, then limbs' goals, and then looks.
    first_layer: i64
    first_limb: i64
    first_look: i64
    of_all: i64  # Whether those at rest are chosen too.
    lag: f64  # In steps.
    ahead: f64  # Seconds by which fades are taken to be further on.
    animators = pointer(ComponentAccess)
    layers = pointer(ComponentAccess)
    visuals = pointer(ComponentAccess)
    roots = pointer(ComponentAccess)
    limbs = pointer(ComponentAccess)
    looks = pointer(ComponentAccess)
    # By entity index, and never cleared: its place in `ids`, and how many additive layers it has.
    positions = span(i64)
    additive = span(i32)
    keys = span(AssetUse)
    holders = span(i64)  # The plays that need their `HeldPose`.
    tally = span(i64)


class WorldPlaces(KernelArguments):
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)


@inline
def _key(found: Gathering, model: int, asset: int, how: int, root: int, entity: int) -> int:
    keys, count = found.keys, found.tally[_KEYS]
    for at in range(count):
        key = keys[at]
        if key.asset == asset and key.model == model and key.how == how and key.root == root:
            return at
    key = keys[count]
    key.model, key.asset, key.how, key.root, key.entity = model, asset, how, root, entity
    found.tally[_KEYS] = count + 1
    return count


@inline
def columns_of(places: EntityLocations, access: ComponentAccess, entity: int) -> tuple[int, int]:
    """Those of an enabled component, or 0; and the entity's row."""
    index = entity & INDEX_MASK
    if not is_living(places, entity) or (index < len(access.off) and access.off[index] != 0):
        return i64(0), i64(0)
    return access.tables[places.table[index]], i64(places.row[index])


@inline
def f32_at(columns: int, place: int, row: int) -> float:
    return span_at(f32, column_at(columns, place), row + 1)[row]


@inline
def f64_at(columns: int, place: int, row: int) -> float:
    return span_at(f64, column_at(columns, place), row + 1)[row]


@inline
def i32_at(columns: int, place: int, row: int) -> int:
    return i64(span_at(i32, column_at(columns, place), row + 1)[row])


@inline
def flag_at(columns: int, place: int, row: int) -> int:
    return i64(span_at(u8, column_at(columns, place), row + 1)[row])


@inline
def id_at(columns: int, place: int, row: int) -> int:
    return span_at(i64, column_at(columns, place), row + 1)[row]


@inline
def _read_animator(found: Gathering, plays: Plays, at: int, own: int, row: int) -> bool:
    """Returns whether its numbers are finite."""
    play, old, new = plays.plays[at], plays.heads[2 * at], plays.heads[2 * at + 1]
    playing, fade = flag_at(own, _PLAYING, row), f32_at(own, _FADE, row)
    back = found.lag * plays.dt * playing
    new.time = f64_at(own, _TIME, row) - found.lag * f64_at(own, _ADVANCED, row)
    new.speed, new.loop = f32_at(own, _SPEED, row) * playing, flag_at(own, _LOOP, row)
    new.is_backward = f32_at(own, _SPEED, row) < 0.0
    old.time, old.back = f64_at(own, _OLD_TIME, row), back * f32_at(own, _OLD_SPEED, row)
    old.speed, old.loop = f32_at(own, _OLD_SPEED, row) * playing, flag_at(own, _OLD_LOOP, row)
    new.blend = span_at(Vec2, column_at(own, _BLEND), row + 1)[row]
    old.blend = span_at(Vec2, column_at(own, _OLD_BLEND), row + 1)[row]
    faded = (f64_at(own, _ELAPSED, row) - back + found.ahead * playing) / fade if fade > 0.0 else f64(1.0)
    play.faded, play.previous_weight = min(max(faded, 0.0), 1.0), max(f32_at(own, _OLD_WEIGHT, row), 0.0)
    total = new.time + new.speed + old.time + old.back + faded + play.weight + play.previous_weight
    total += new.blend.x + new.blend.y + old.blend.x + old.blend.y
    return total - total == 0.0


@inline
def _base_of(places: EntityLocations, found: Gathering, owner: int) -> int:
    """Its position among the entities that show models, or -1."""
    if not is_living(places, owner):
        return i64(-1)
    found.tally[_BARE] += found.animators.tables[places.table[owner & INDEX_MASK]] == 0
    at = found.positions[owner & INDEX_MASK]
    return at if 0 <= at < found.first_layer and found.ids[at] == owner else i64(-1)


@inline
def _stack(plays: Plays, base: int, at: int) -> None:
    """Put a layer in its place in the list that starts at its base."""
    layer, below, above = plays.plays[at], base, i64(plays.plays[base].next)
    while above >= 0:
        other = plays.plays[above]
        if other.order > layer.order or (other.order == layer.order and other.entity > layer.entity):
            break
        below, above = above, i64(other.next)
    layer.next, plays.plays[below].next = above, at


@inline
def _read_play(places: EntityLocations, found: Gathering, plays: Plays, at: int) -> None:
    play, old, new, entity = plays.plays[at], plays.heads[2 * at], plays.heads[2 * at + 1], found.ids[at]
    play.entity, play.owner, play.mode, play.next, play.mask, play.first_goal = (
        entity,
        entity,
        BASE,
        -1,
        -1,
        -1,
    )
    play.weight, play.faded, play.previous_weight, play.held_start, play.held_stop = 1.0, 1.0, 1.0, 0, 0
    new.time, new.back, new.speed, old.time, old.speed = 0.0, 0.0, 0.0, 0.0, 0.0
    how, root, mask, base = i64(AS_CLIP), i64(0), i64(0), i64(-1)
    if at < found.first_layer:
        found.positions[entity & INDEX_MASK] = at
        own, row = columns_of(places, found.roots, entity)
        if own:
            how = AS_ROOTED + 2 * flag_at(own, _TURN, row) + flag_at(own, _VERTICAL, row)
            root = i32_at(own, _ROOT_BONE, row)
    else:
        own, row = (
            found.layers.tables[places.table[entity & INDEX_MASK]],
            i64(places.row[entity & INDEX_MASK]),
        )
        play.owner, mask = id_at(own, _TARGET, row), i32_at(own, _MASK, row)
        play.weight, play.order = min(f32_at(own, _WEIGHT, row), 1.0), i32_at(own, _ORDER, row)
        play.mode, how = (ADDITIVE, AS_DIFFERENCE) if flag_at(own, _ADDITIVE, row) else (OVERRIDE, AS_CLIP)
        base = _base_of(places, found, play.owner)
        if found.first_layer and (base < 0 or not columns_of(places, found.layers, entity)[0]):
            return
    own, row = columns_of(places, found.visuals, play.owner)
    model, clip, previous = i32_at(own, _MODEL, row) if own else i64(0), i64(0), i64(0)
    own, row = columns_of(places, found.animators, entity) if own else (own, row)
    play.is_running = own != 0
    if own:
        if not _read_animator(found, plays, at, own, row):
            found.tally[_FAULTY] = entity
        clip, previous = i32_at(own, _CLIP, row), i32_at(own, _OLD_CLIP, row)
    else:
        how, root, mask = i64(AS_CLIP), i64(0), i64(0)
    new.motion = old.motion = _key(found, model, clip, how, root, entity)
    if play.faded < 1.0:
        old.motion = _key(found, model, previous, how, root, entity)
        if play.previous_weight < 1.0:
            found.holders[found.tally[_HOLDERS]] = at
            found.tally[_HOLDERS] += 1
    if mask:
        play.mask = _key(found, model, mask, AS_MASK, 0, entity)
    plays.chosen[at] = is_playing = clip != 0 or play.faded < 1.0
    if base >= 0 and is_playing and play.weight > 0.0:
        _stack(plays, base, at)
        plays.chosen[base] = 1


@inline
def _read_goal(places: EntityLocations, found: Gathering, plays: Plays, at: int) -> None:
    goal, is_look = plays.goals[at - found.first_limb], at >= found.first_look
    goal.entity, goal.base = found.ids[at], -1
    own, row = columns_of(places, found.looks if is_look else found.limbs, goal.entity)
    if not own:
        return
    owner = id_at(own, _TARGET, row)
    (shown, place), base = columns_of(places, found.visuals, owner), _base_of(places, found, owner)
    if not shown or (found.first_layer and base < 0):
        return
    how = AS_LOOK if is_look else AS_LIMB
    goal.key = _key(found, i32_at(shown, _MODEL, place), i32_at(own, _BONE, row), how, 0, goal.entity)
    goal.weight = min(f32_at(own, _GOAL_WEIGHT, row), 1.0)
    goal.direction = span_at(Vec3, column_at(own, _DIRECTION), row + 1)[row]
    if is_look:
        goal.kind, goal.max_angle = LOOK, f32_at(own, _MAX_ANGLE, row)
    else:
        goal.kind = REACH + flag_at(own, _ALIGN, row)
    if base >= 0 and goal.weight > 0.0:
        goal.base, plays.chosen[base] = base, 1


@kernel
def read_plays(places: EntityLocations, found: Gathering, plays: Plays, begin: int, end: int) -> None:
    """If any ids show models, their layers are stacked on them, and others' layers and goals left out."""
    tally = found.tally
    for at in range(len(tally)):
        tally[at] = 0
    for at in range(found.first_limb):
        _read_play(places, found, plays, at)
    for at in range(found.first_limb, end):
        _read_goal(places, found, plays, at)
    for is_counting in range(2):
        for at in range(found.first_layer, found.first_limb):
            play = plays.plays[at]
            if play.mode == ADDITIVE and is_living(places, play.owner):
                count = (found.additive[play.owner & INDEX_MASK] + 1) * is_counting
                found.additive[play.owner & INDEX_MASK] = count
                tally[_MOST_ADDITIVE] = max(tally[_MOST_ADDITIVE], count)
    for at in range(found.first_layer):
        if plays.chosen[at] or found.of_all:
            plays.chosen[tally[_CHOSEN]] = at
            tally[_CHOSEN] += 1


@kernel
def aim_goals(skeleton: Skeleton, placed: WorldPlaces, plays: Plays, begin: int, end: int) -> None:
    """Put each in its model's frame, and in its play's list, where a bone comes before those that it carries.

    `placed` has the entities that show models, and then the goals.
    """
    first = len(placed.position) - end
    for at in range(begin, end):
        goal = plays.goals[at]
        if goal.base < 0 or plays.bound[goal.key] < 0:
            continue
        back, size = inverse(normalize(placed.rotation[goal.base])), placed.scale[goal.base]
        goal.position = rotate(back, placed.position[first + at] - placed.position[goal.base]) / size
        goal.rotation = reflected(back * normalize(placed.rotation[first + at]), size)
        goal.node = goal.top = plays.bound[goal.key]
        if goal.kind != LOOK:
            goal.top = skeleton.parents[skeleton.parents[goal.node]]
        before, after = i64(-1), i64(plays.plays[goal.base].first_goal)
        while after >= 0:
            other = plays.goals[after]
            if other.top > goal.top or (other.top == goal.top and other.entity > goal.entity):
                break
            before, after = after, i64(other.next)
        goal.next = after
        if before < 0:
            plays.plays[goal.base].first_goal = at
        else:
            plays.goals[before].next = at
