"""From the columns of Animators, layers and goals to the records that the posing kernels take."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from serried.ecs import Time, World, entity_name
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.ecs.plugin import INDEX_MASK, EntityLocations, column_at, derived, is_living, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import compose, inverse, normalize, rotate
from serried.kernels.primitives import LANES, span_at
from serried.kernels.records import Array, KernelArguments, address_of, allocate, span
from serried.kernels.scalars import f32, f64, i32, i64, u8
from serried.kernels.vectors import Vec2
from serried.render.animation.animator import (
    AnimationLayer,
    Animator,
    HeldPose,
    LookAt,
    RootMotion,
    TwoBoneIK,
)
from serried.render.animation.armature import Armature, Root, SinglePose
from serried.render.animation.clip import BlendSpace, BoneMask, Clip
from serried.render.animation.ik import LOOK, REACH, Goal
from serried.render.animation.posing import (
    ADDITIVE,
    BASE,
    OVERRIDE,
    WORK_POSES,
    JointPalette,
    Play,
    Playhead,
    Plays,
    measure,
    pose,
)
from serried.render.components import Visual
from serried.render.geometry import Geometry, LevelsOfDetail
from serried.systems.transform.interpolation import Interpolation, drawn_transform
from serried.systems.transform.propagation import world_transform

_ANIMATOR, _LAYER, _VISUAL = map(schema_of, (Animator, AnimationLayer, Visual))
GRAIN = 32
_MOST_BLOCKS = 32  # Each has its own room to work in.
_NO_IDS = np.zeros(0, np.int64)


def _places(schema: Any, names: str) -> list[int]:
    return [list(schema.by_name).index(name) for name in names.split()]


_CLIP, _TIME, _SPEED, _LOOP, _BLEND = _places(_ANIMATOR, "clip time speed loop blend")
_OLD_CLIP, _OLD_TIME, _OLD_SPEED = _places(_ANIMATOR, "previous previous_time previous_speed")
_OLD_LOOP, _OLD_BLEND, _OLD_WEIGHT = _places(_ANIMATOR, "previous_loop previous_blend previous_weight")
_PLAYING, _FADE, _ELAPSED, _ADVANCED = _places(_ANIMATOR, "playing fade fade_elapsed advanced")
_TARGET, _MASK, _WEIGHT, _ADDITIVE, _ORDER = _places(_LAYER, "target mask weight additive order")
(_MODEL,) = _places(_VISUAL, "model")

# How an asset is to be bound, unless it is a number above 0, which picks a `Root`.
_PLAIN, _AS_DIFFERENCE, _AS_MASK = 0, -1, -2
# The words of `_Gathering.tally`.
_KEYS, _CHOSEN, _HOLDERS, _FAULTY, _MOST_ADDITIVE = range(5)


def groups(*columns: Array) -> Iterator[tuple[list[int], Array]]:
    """Each combination of numbers that occurs, and the rows that have it."""
    if not len(columns[0]):
        return
    if all((column == column[0]).all() for column in columns):
        yield [int(column[0]) for column in columns], np.arange(len(columns[0]))
        return
    # Sorting 16-bit keys takes linear time.
    order = np.lexsort(
        [each.astype(np.uint16) if 0 <= each.min() <= each.max() < 1 << 16 else each for each in columns]
    )
    ordered = np.array([column.take(order) for column in columns])
    edges = [0, *(np.flatnonzero((ordered[:, 1:] != ordered[:, :-1]).any(axis=0)) + 1).tolist(), len(order)]
    for start, stop in itertools.pairwise(edges):
        yield ordered[:, start].tolist(), order[start:stop]


def numbered(objects: Array) -> tuple[list[Any], Array]:
    """The distinct objects, and the position of each row's among them."""
    given = objects.tolist()
    numbers = {each: at for at, each in enumerate(dict.fromkeys(given))}
    if len(numbers) == 1:
        return given[:1], np.zeros(len(given), np.int64)
    return list(numbers), np.fromiter(map(numbers.__getitem__, given), np.int64, len(given))


def by_geometry(world: World, ids: Array) -> Iterator[tuple[Any, Array]]:
    """What the entities show, and their positions in `ids`."""
    shown, numbers = numbered(world.read(ids, Visual).model)
    for (number,), rows in groups(numbers):
        yield world.assets.resolve(shown[number], Geometry), rows


def levels_of(geometry: Any) -> list[Any]:
    """The models in what a `Visual` shows, finest first."""
    if not isinstance(geometry, LevelsOfDetail):
        return [geometry] if hasattr(geometry, "clips") else []
    return [each for each in geometry.levels if hasattr(each, "clips")]


def clip_for(world: World, geometry: Any, given: Any, entity: int) -> Clip | None:
    if not isinstance(given, str):
        return given
    models = levels_of(geometry)
    for model in models:
        if given in model.clips:
            return model.clips[given]
    try:
        return world.assets.resolve(given, Clip)
    except Missing as error:
        own = [name for model in models for name in model.clips]
        hint = suggest(given, own) or (f" It has {', '.join(own)}." if own else "")
        elsewhere = f" In the library, {error}" if world.assets.library else ""
        problem = f"entity {entity_name(entity)}: its model has no clip '{given}' for its Animator."
        raise Missing(problem + hint + elsewhere) from None


def members_of(world: World, geometry: Any, clip: Clip | None, entity: int) -> list[Any]:
    """The clips of a blend space. Anything else has none."""
    if not isinstance(clip, BlendSpace):
        return []
    members = [clip_for(world, geometry, each, entity) for each in clip.clips]
    if any(isinstance(each, BlendSpace) for each in members):
        raise InvalidValue(f"entity {entity_name(entity)}: its BlendSpace names another BlendSpace")
    return members


def require_bone(geometry: Any, name: str, entity: int, user: type) -> None:
    """A coarse level of detail may lack it."""
    models = levels_of(geometry)
    if not any(name in model._armature.number_of for model in models):
        known = [node.name for model in models for node in model.nodes]
        problem = f"entity {entity_name(entity)}: the model has no node '{name}' for its {user.__name__}."
        raise Missing(problem + suggest(name, known))


def require_finite(ids: Array, values: Array, subject: str) -> None:
    if not (is_finite := np.isfinite(values)).all():
        raise InvalidValue(f"entity {entity_name(ids[is_finite.argmin()])}: {subject} is not finite")


class _Gathering(KernelArguments):
    ids = span(i64)
    bases: i64  # How many of them, from the first, are not layers.
    roots = span(i64)  # By base, or empty.
    lag: f64  # In steps.
    ahead: f64  # Seconds by which fades are taken to be further on.
    # By table, their columns; and by entity index, whether they are disabled.
    animators = span(i64)
    layers = span(i64)
    visuals = span(i64)
    animators_off = span(u8)
    visuals_off = span(u8)
    positions = span(i64)  # By entity index, in `ids`. It is never cleared.
    keys = span(i64)  # In fours: a model's number, an asset's, how to bind it, and an entity that asks.
    holders = span(i64)  # The plays that need their `HeldPose`.
    tally = span(i64)


@inline
def _key(found: _Gathering, model: int, asset: int, how: int, entity: int) -> int:
    keys, count = found.keys, found.tally[_KEYS]
    for at in range(count):
        if keys[4 * at + 1] == asset and keys[4 * at] == model and keys[4 * at + 2] == how:
            return at
    keys[4 * count], keys[4 * count + 1], keys[4 * count + 2], keys[4 * count + 3] = model, asset, how, entity
    found.tally[_KEYS] = count + 1
    return count


@inline
def _columns(places: EntityLocations, tables: Array, off: Array, entity: int) -> tuple[int, int]:
    """Those of an enabled component, or 0; and the entity's row."""
    index = entity & INDEX_MASK
    if not is_living(places, entity) or (index < len(off) and off[index] != 0):
        return i64(0), i64(0)
    return tables[places.table[index]], i64(places.row[index])


@inline
def _f32(columns: int, place: int, row: int) -> float:
    return span_at(f32, column_at(columns, place), row + 1)[row]


@inline
def _f64(columns: int, place: int, row: int) -> float:
    return span_at(f64, column_at(columns, place), row + 1)[row]


@inline
def _i32(columns: int, place: int, row: int) -> int:
    return i64(span_at(i32, column_at(columns, place), row + 1)[row])


@inline
def _flag(columns: int, place: int, row: int) -> int:
    return i64(span_at(u8, column_at(columns, place), row + 1)[row])


@inline
def _read_animator(found: _Gathering, plays: Plays, at: int, own: int, row: int) -> bool:
    """Returns whether its numbers are finite."""
    play, old, new = plays.plays[at], plays.heads[2 * at], plays.heads[2 * at + 1]
    playing, fade = _flag(own, _PLAYING, row), _f32(own, _FADE, row)
    back = found.lag * plays.dt * playing
    new.time = _f64(own, _TIME, row) - found.lag * _f64(own, _ADVANCED, row)
    new.speed, new.loop = _f32(own, _SPEED, row) * playing, _flag(own, _LOOP, row)
    new.is_backward = _f32(own, _SPEED, row) < 0.0
    old.time, old.back = _f64(own, _OLD_TIME, row), back * _f32(own, _OLD_SPEED, row)
    old.speed, old.loop = _f32(own, _OLD_SPEED, row) * playing, _flag(own, _OLD_LOOP, row)
    new.blend = span_at(Vec2, column_at(own, _BLEND), row + 1)[row]
    old.blend = span_at(Vec2, column_at(own, _OLD_BLEND), row + 1)[row]
    faded = (_f64(own, _ELAPSED, row) - back + found.ahead * playing) / fade if fade > 0.0 else f64(1.0)
    play.faded, play.previous_weight = min(max(faded, 0.0), 1.0), max(_f32(own, _OLD_WEIGHT, row), 0.0)
    total = new.time + new.speed + old.time + old.back + faded + play.weight + play.previous_weight
    total += new.blend.x + new.blend.y + old.blend.x + old.blend.y
    return total - total == 0.0


@inline
def _stack(found: _Gathering, plays: Plays, base: int, at: int) -> None:
    """Put a layer in its place in the list that starts at its base."""
    layer, below, additive = plays.plays[at], base, i64(0)
    above = i64(plays.plays[base].next)
    while above >= 0:
        other = plays.plays[above]
        if other.order < layer.order or (other.order == layer.order and other.entity < layer.entity):
            below = above
        above, additive = i64(other.next), additive + i64(other.mode == ADDITIVE)
    layer.next, plays.plays[below].next = plays.plays[below].next, at
    found.tally[_MOST_ADDITIVE] = max(found.tally[_MOST_ADDITIVE], additive + i64(layer.mode == ADDITIVE))


@kernel
def _gather(places: EntityLocations, found: _Gathering, plays: Plays, begin: int, end: int) -> None:
    """With bases, layers are stacked on them, and those of other entities left out."""
    tally = found.tally
    for at in range(len(tally)):
        tally[at] = 0
    for at in range(begin, end):
        play, old, new, entity = plays.plays[at], plays.heads[2 * at], plays.heads[2 * at + 1], found.ids[at]
        play.entity, play.owner, play.mode, play.next, play.mask = entity, entity, BASE, -1, -1
        play.weight, play.faded, play.previous_weight, play.held_start, play.held_stop = 1.0, 1.0, 1.0, 0, 0
        new.time, new.back, new.speed, old.time, old.speed = 0.0, 0.0, 0.0, 0.0, 0.0
        how, mask, base = found.roots[at] if at < len(found.roots) else _PLAIN, i64(0), i64(-1)
        if at < found.bases:
            found.positions[entity & INDEX_MASK] = at
        else:
            own, row = found.layers[places.table[entity & INDEX_MASK]], i64(places.row[entity & INDEX_MASK])
            play.owner, mask = span_at(i64, column_at(own, _TARGET), row + 1)[row], _i32(own, _MASK, row)
            play.weight, play.order = min(_f32(own, _WEIGHT, row), 1.0), _i32(own, _ORDER, row)
            play.mode = ADDITIVE if _flag(own, _ADDITIVE, row) else OVERRIDE
            how = _AS_DIFFERENCE if play.mode == ADDITIVE else _PLAIN
            if found.bases:
                base = found.positions[play.owner & INDEX_MASK] if is_living(places, play.owner) else -1
                if not (0 <= base < found.bases and found.ids[base] == play.owner):
                    continue
        own, row = _columns(places, found.visuals, found.visuals_off, play.owner)
        model, clip, previous = _i32(own, _MODEL, row) if own else i64(0), i64(0), i64(0)
        own, row = _columns(places, found.animators, found.animators_off, entity) if own else (own, row)
        play.is_running = own != 0
        if own:
            if not _read_animator(found, plays, at, own, row):
                tally[_FAULTY] = entity
            clip, previous = _i32(own, _CLIP, row), _i32(own, _OLD_CLIP, row) if play.faded < 1.0 else i64(0)
        new.motion = old.motion = _key(found, model, clip, how, entity)
        if play.faded < 1.0:
            old.motion = _key(found, model, previous, how, entity)
            if play.previous_weight < 1.0:
                found.holders[tally[_HOLDERS]] = at
                tally[_HOLDERS] += 1
        if mask and own:
            play.mask = _key(found, model, mask, _AS_MASK, entity)
        is_playing = clip != 0 or play.faded < 1.0
        if base >= 0 and is_playing and play.weight > 0.0:
            _stack(found, plays, base, at)
        plays.chosen[at] = is_playing
    for at in range(found.bases):
        if plays.chosen[at] or plays.plays[at].next >= 0:
            plays.chosen[tally[_CHOSEN]] = at
            tally[_CHOSEN] += 1


def goals_of(world: World, ids: Array, cls: Any) -> Iterator[tuple[Any, int, Array, Any]]:
    """For each model and bone among some goals: the armature, the node, their positions, and all fields."""
    given = world.read(ids, cls)
    rows = np.flatnonzero(world.is_alive(given.target))
    rows = rows[world.has(given.target[rows], Visual)]
    names, bones = numbered(given.bone[rows])
    for geometry, shown in by_geometry(world, given.target[rows]):
        for (bone,), chosen in groups(bones[shown]):
            name, picked = names[bone], rows[shown[chosen]]
            require_bone(geometry, name, ids[picked[0]], cls)
            for model in levels_of(geometry):
                armature = model._armature
                if (node := armature.number_of.get(name)) is None:
                    continue
                chain = [node]
                while len(chain) < (3 if cls is TwoBoneIK else 1):
                    if (parent := int(armature.skeleton.parents[chain[-1]])) < 0:
                        problem = (
                            f"its TwoBoneIK needs a bone with a parent and a grandparent, unlike '{name}'"
                        )
                        raise InvalidValue(f"entity {entity_name(ids[picked[0]])}: {problem}")
                    chain.append(parent)
                for each in chain:
                    armature.allow_turning(each)
                model._report_growth()
                yield armature, node, picked, given


class Poser:
    """A resource: arguments that stay set, since making them costs far more than posing one entity."""

    def __init__(self, world: World) -> None:
        world.register(Animator, AnimationLayer, Visual)
        self.plays, self._found = Plays(), _Gathering(tally=np.zeros(5, np.int64))
        self.single = SinglePose()
        self.one = np.zeros(1, np.int64)  # For callers, to pass one id in.
        self.motions: dict[int, tuple[Any, list[Any]]] = {}  # By key: the clip, and a blend space's members.
        self._alive: list[Any] = []  # What `plays.bound` points at.
        self._in_use: dict[Any, Any] = {
            cls: world.tables.matching(lambda table, cls=cls: cls in table.by_class)  # type: ignore[misc]
            for cls in (AnimationLayer, RootMotion, TwoBoneIK, LookAt)
        }
        self._layout: Any = None
        self._any_off = False
        self._no_nodes = Armature((), ())  # For what is not a model. Its clips still run, and send events.
        self._moving = self._holders = 0

    @staticmethod
    def of(world: World) -> Poser:
        if not world.has_resource(Poser):
            world.set_resource(Poser(world))
        return world.resource(Poser)

    def gather(
        self,
        world: World,
        bases: Array,
        layers: Array = _NO_IDS,
        *,
        model: Any = None,
        lag: float = 0.0,
        ahead: float = 0.0,
    ) -> None:
        """Fill `plays` for one model or, with none, for the finest that each entity shows."""
        tables, found, plays = world.tables, self._found, self.plays
        found.ids = ids = np.concatenate([bases, layers]) if len(layers) else bases
        if len(plays.plays) < (count := len(ids)):
            room = count + count // 4
            plays.update(
                plays=allocate(Play, room), heads=allocate(Playhead, 2 * room), chosen=allocate(i64, room)
            )
            found.update(keys=allocate(i64, 12 * room), holders=allocate(i64, room))
        if (
            self._layout != (layout := (len(tables.all), world.index_limit))
            or tables.disabled
            or self._any_off
        ):
            self._layout = layout
            found.extend(world.index_limit, "positions", blank=0)
            found.update(animators=tables.column_tables(_ANIMATOR), layers=tables.column_tables(_LAYER))
            found.update(visuals=tables.column_tables(_VISUAL), visuals_off=tables.disabled_flags(_VISUAL))
            found.animators_off = tables.disabled_flags(_ANIMATOR)
            self._any_off = bool(tables.disabled)
        roots, found.roots = self._roots(world, bases)
        found.update(bases=len(bases), lag=lag, ahead=ahead)
        if lag or ahead:
            plays.dt = world.resource(Time).dt
        _gather(tables.locations, found, plays, end=count)
        keys, self._moving, holders, faulty, additive = found.tally.tolist()
        if faulty:
            raise InvalidValue(
                f"entity {entity_name(faulty)}: a number in its Animator or its layer is not finite"
            )
        plays.reserve(keys, "bound")
        self.motions, self._alive, words = {}, [], found.keys[: 4 * keys].tolist()
        for at in range(keys):
            plays.bound[at] = self._bind(world, at, *words[4 * at : 4 * at + 4], roots, additive, model)
        self._holders = holders

    def _bind(
        self,
        world: World,
        key: int,
        shown: int,
        asset: int,
        how: int,
        entity: int,
        roots: Sequence[Root],
        additive_layers: int,
        only: Any,
    ) -> int:
        """Every level of detail meets the clip, so that its reach is right before it is first drawn."""
        geometry, given = world.assets[shown], world.assets.entry(asset)
        models = levels_of(geometry) if only is None else [only]
        if how == _AS_MASK:
            self._alive.append(
                mask := _mask(geometry, models[0]._armature, given, entity) if models else _NO_IDS
            )
            return address_of(mask)
        clip, root = clip_for(world, geometry, given, entity), roots[how - 1] if how > 0 else None
        self.motions[key] = clip, (members := members_of(world, geometry, clip, entity))
        if root:
            require_bone(geometry, root.bone, entity, RootMotion)
        for model in reversed(models):
            motion = model._armature.motion(clip, members, how == _AS_DIFFERENCE, root)
            model._armature.allow_additive_layers(additive_layers)
            model._report_growth()
        self._alive.append(motion if models else (motion := self._no_nodes.motion(clip, members)))
        return motion.address

    def _roots(self, world: World, bases: Array) -> tuple[list[Root], Array]:
        if not self._in_use[RootMotion]() or not (has_one := world.is_enabled(bases, RootMotion)).any():
            return [], _NO_IDS
        given: Any = world.read(bases[has_one], RootMotion)
        (names, bones), numbers = numbered(given.bone), np.zeros(len(bases), np.int64)
        numbers[has_one] = 1 + 4 * bones + 2 * given.turn + given.vertical
        return [Root(*each) for each in itertools.product(names, (False, True), (False, True))], numbers

    def sources(self, world: World, ids: Array, cls: type) -> Array:
        """The enabled layers or goals of these entities, and perhaps of others."""
        if not (tables := self._in_use[cls]()):
            return _NO_IDS
        if cls is AnimationLayer and len(ids) > GRAIN and not world.tables.disabled:
            return np.concatenate([table.ids for table in tables])
        return world.sources(ids, cls)

    def _take_held_poses(self, world: World) -> None:
        found, plays = self._found, self.plays
        rows = found.holders[: self._holders]
        rows = rows[world.has(found.ids[rows], HeldPose)]
        each: Array = world.read(found.ids[rows], HeldPose).levels
        sizes = np.fromiter(map(len, each), np.int64, len(rows))
        rows, each, sizes = (column[sizes % 4 == 0] for column in (rows, each, sizes))
        stored, stops = b"".join(each), np.cumsum(sizes // 4)
        plays.plays["held_start"][rows], plays.plays["held_stop"][rows] = stops - sizes // 4, stops
        plays.held = np.frombuffer(stored, np.uint32, len(stored) // 4)

    def _take_goals(self, world: World, armature: Any, ids: Array, drawn: bool) -> Array:
        """Returns the positions in `ids` of those that have any."""
        pieces, places, sources = [], [], []
        locate = drawn_transform if drawn else world_transform
        for cls in TwoBoneIK, LookAt:
            found = self.sources(world, ids, cls)
            for owner, node, rows, given in goals_of(world, found, cls) if len(found) else ():
                if owner is not armature or not len(rows := rows[given.weight[rows] > 0]):
                    continue
                goals, targets = allocate(Goal, len(rows)), given.target[rows]
                frame, place = locate(world, targets), locate(world, found[rows])
                back = inverse(normalize(frame.rotation))
                with np.errstate(all="ignore"):  # A goal that is not finite is passed over.
                    goals["position"] = rotate(back, place.position - frame.position) / frame.scale
                signs: Array = np.where(np.asarray(frame.scale) < 0, -1, 1)
                goals["rotation"] = compose(back, normalize(place.rotation))
                goals["rotation"][:, :3] *= signs * signs.prod(axis=1, keepdims=True)
                goals["node"], goals["weight"] = node, np.minimum(given.weight[rows], 1)
                if cls is LookAt:
                    goals["kind"], goals["direction"], goals["max_angle"] = (
                        LOOK,
                        given.forward[rows],
                        given.max_angle[rows],
                    )
                else:
                    goals["kind"], goals["direction"] = REACH + given.align[rows], given.pole[rows]
                pieces.append(goals)
                places.append(self._found.positions[targets & INDEX_MASK])
                sources.append(found[rows])
        if not pieces:
            self.plays.goal_starts = _NO_IDS
            return _NO_IDS
        goals, owners = np.concatenate(pieces, dtype=Goal.dtype), np.concatenate(places)
        tops, parents = goals["node"], armature.skeleton.parents
        tops = np.where(goals["kind"] == LOOK, tops, parents[parents[tops]])
        order = np.lexsort(
            [np.concatenate(sources), tops, owners]
        )  # A bone goes before those that it carries.
        self.plays.update(goals=goals[order], goal_starts=owners[order].searchsorted(np.arange(len(ids) + 1)))
        return owners

    def _pose(
        self, world: World, armature: Any, slots: JointPalette, count: int, rows: int, keeps: bool
    ) -> Array:
        plays, skeleton = self.plays, armature.skeleton
        if self._holders:
            self._take_held_poses(world)
        grain = max(GRAIN, -(-count // (_MOST_BLOCKS * LANES)) * LANES)
        plays.reserve(-(-count // grain) * WORK_POSES * skeleton.stride, "work")
        plays.update(
            palettes=(result := np.empty((count * rows, 4), np.float32)),
            grain=grain,
            size=rows,
            keeps_poses=keeps,
        )
        world.thread_pool.run(pose, skeleton, slots, plays, end=count, grain=grain)
        return result.reshape(count, rows, 4)

    def palettes(
        self, world: World, model: Any, ids: Array, slots: JointPalette, *, drawn: bool, of_all: bool = False
    ) -> tuple[Array, Array]:
        """The positions in `ids`, which has no repeats, of those that are not at rest, and their palettes."""
        lag = Interpolation.of(world).past(world).lag if drawn else 0.0
        layers = self.sources(world, ids, AnimationLayer)
        if world.is_deferring:  # A loop may be writing to copies of their rows, which reading brings home.
            for each, cls in (ids, Visual), (layers, AnimationLayer):
                world.read(each, cls) if len(each) else None
        self.gather(world, ids, layers, model=model, lag=lag)
        armature, chosen = model._armature, self.plays.chosen
        moving, bent = chosen[: self._moving].copy(), self._take_goals(world, armature, ids, drawn)
        if len(moving) < len(ids) and (of_all or len(bent)):
            moving = np.arange(len(ids)) if of_all else np.union1d(moving, bent)
            chosen[: len(moving)] = moving
        return moving, self._pose(world, armature, slots, len(moving), armature.palette_rows(slots), False)

    def hold(self, world: World, model: Any, ids: Array, are_layers: bool, takes_clip: Any) -> Array:
        """For each, the words of its `HeldPose`: the pose of its clip, or of what that fades in over."""
        self.gather(world, *((_NO_IDS, ids) if are_layers else (ids,)), model=model)
        armature, count, plays = model._armature, len(ids), self.plays.plays
        skeleton, plays["faded"][:count], self.plays.chosen[:count] = (
            armature.skeleton,
            takes_clip,
            range(count),
        )
        rows = skeleton.stride if are_layers else len(skeleton.rest)
        words = np.empty((count, 1 + 4 * rows), np.uint32)
        words[:, 0] = (
            skeleton.fingerprint ^ plays["mode"][:count].astype(np.int64)
            if are_layers
            else skeleton.fingerprint
        )
        words[:, 1:] = (
            self._pose(world, armature, armature.slots, count, rows, True).reshape(count, -1).view(np.uint32)
        )
        return words

    def root_of(self, world: World, entity: int) -> Root | None:
        if not (self._in_use[RootMotion]() and world.is_enabled(entity, RootMotion)):
            return None
        own: Any = world.get(entity, RootMotion)
        return Root(own.bone, own.turn, own.vertical)

    def measure(self, world: World, count: int) -> tuple[Array, Array]:
        """The plays that were gathered, and their playheads in pairs."""
        self.plays.dt = world.resource(Time).dt
        world.thread_pool.run(measure, self.plays, end=count, grain=512)
        return self.plays.plays[:count], self.plays.heads[: 2 * count].reshape(count, 2)


def _mask(geometry: Any, armature: Any, given: BoneMask | str | Any, entity: int) -> Array:
    weights = {given: 1.0} if isinstance(given, str) else given.weights
    made = armature.masks if isinstance(given, str) else derived(given, armature, dict)
    if (key := given if isinstance(given, str) else None) not in made:
        for name in weights:
            require_bone(geometry, name, entity, AnimationLayer)
        made[key] = armature.mask(weights)
    return made[key]
