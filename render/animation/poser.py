"""Binds what entities play to their models, and runs the posing kernels."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import Time, World, entity_name
from serried.ecs.errors import InvalidValue, Missing, suggest
from serried.ecs.plugin import derived, schema_of
from serried.kernels.primitives import LANES
from serried.kernels.records import Array, address_of, allocate
from serried.kernels.scalars import i64
from serried.render.animation import gathering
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
from serried.render.animation.gathering import (
    AS_DIFFERENCE,
    AS_LIMB,
    AS_LOOK,
    AS_MASK,
    AS_ROOTED,
    ComponentAccess,
)
from serried.render.animation.ik import Goal
from serried.render.animation.posing import WORK_POSES, JointPalette, Play, Playhead, Plays, measure, pose
from serried.render.components import Visual
from serried.render.geometry import Geometry, LevelsOfDetail
from serried.systems.character.components import Character
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.interpolation import Interpolation, drawn_transform
from serried.systems.transform.propagation import world_transform

GRAIN = 32
NO_IDS = np.zeros(0, np.int64)
_MOST_BLOCKS = 32  # Each has its own room to work in.
_FEW = 256  # Layers or goals, which a kernel passes over more quickly than an index can be asked.
_GATHERED = {
    "animators": Animator,
    "layers": AnimationLayer,
    "visuals": Visual,
    "roots": RootMotion,
    "limbs": TwoBoneIK,
    "looks": LookAt,
}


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


def by_geometry(world: World, ids: Array) -> Iterator[tuple[Any, Array]]:
    """What the entities show, and their positions in `ids`."""
    visuals: Any = world.read(ids, Visual)
    shown = visuals.model.tolist()
    numbers = {each: at for at, each in enumerate(dict.fromkeys(shown))}
    for _, rows in groups(np.fromiter(map(numbers.__getitem__, shown), np.int64, len(shown))):
        yield world.assets.resolve(shown[rows[0]], Geometry), rows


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


def require_bone(geometry: Any, name: Any, entity: int, user: type) -> None:
    """A coarse level of detail may lack it."""
    models = levels_of(geometry)
    if not any(name in model._armature.number_of for model in models):
        known = [node.name for model in models for node in model.nodes]
        problem = f"entity {entity_name(entity)}: the model has no node {name!r} for its {user.__name__}."
        raise Missing(problem + suggest(str(name), known))


def require_finite(ids: Array, values: Array, subject: str) -> None:
    if not (is_finite := np.isfinite(values)).all():
        raise InvalidValue(f"entity {entity_name(ids[is_finite.argmin()])}: {subject} is not finite")


class Poser:
    """A resource: arguments that stay set, since making them costs far more than posing one entity."""

    def __init__(self, world: World) -> None:
        self.access = {
            cls: ComponentAccess() for cls in (*_GATHERED.values(), Character, Velocity, Transform)
        }
        self._found = gathering.Gathering(**{name: self.access[cls] for name, cls in _GATHERED.items()})
        self._found.tally = np.zeros(gathering.TALLIES, np.int64)
        self.plays, self.single, self._placed = Plays(), SinglePose(), gathering.WorldPlaces()
        self.one = np.zeros(1, np.int64)  # For callers, to pass one id in.
        self._tables: dict[Any, Any] = {
            cls: world.tables.matching(lambda table, cls=cls: cls in table.by_class)  # type: ignore[misc]
            for cls in (AnimationLayer, RootMotion, TwoBoneIK, LookAt)
        }
        self._layout: Any = None
        self._no_nodes = Armature((), ())  # For what is not a model. Its clips still run, and send events.
        # The rest is of the last `gather`.
        self.motions: dict[int, tuple[Any, list[Any]]] = {}  # By key: the clip, and a blend space's members.
        self.bare = 0  # How many layers and goals have a target with no Animator.
        self._alive: list[Any] = []  # What `plays.bound` points at.
        self._moving = self._holders = self._additive = 0

    @staticmethod
    def of(world: World) -> Poser:
        if not world.has_resource(Poser):
            world.set_resource(Poser(world))
        return world.resource(Poser)

    def _make_room(self, world: World, count: int) -> None:
        tables, found, plays = world.tables, self._found, self.plays
        if len(plays.plays) < count:
            room = count + count // 4
            plays.update(plays=allocate(Play, room), heads=allocate(Playhead, 2 * room))
            plays.update(
                chosen=allocate(i64, room), goals=allocate(Goal, room), bound=allocate(i64, 3 * room)
            )
            found.update(keys=allocate(gathering.AssetUse, 3 * room), holders=allocate(i64, room))
        if self._layout != (layout := (len(tables.all), world.index_limit)) or tables.disabled:
            self._layout = None if tables.disabled else layout
            found.extend(world.index_limit, "positions", "additive", blank=0)
            for cls, access in self.access.items():
                access.update(
                    tables=tables.column_tables(schema := schema_of(cls)), off=tables.disabled_flags(schema)
                )

    def gather(
        self,
        world: World,
        bases: Array,
        layers: Array = NO_IDS,
        limbs: Array = NO_IDS,
        looks: Array = NO_IDS,
        *,
        model: Any = None,
        lag: float = 0.0,
        ahead: float = 0.0,
        of_all: bool = False,
    ) -> None:
        """Fill `plays` for one model or, with none, for the finest that each entity shows."""
        found, plays, first_limb = self._found, self.plays, len(bases) + len(layers)
        count = first_limb + len(limbs) + len(looks)
        found.ids = bases if count == len(bases) else np.concatenate([bases, layers, limbs, looks])
        self._make_room(world, count)
        found.update(first_layer=len(bases), first_limb=first_limb, first_look=count - len(looks))
        found.update(lag=lag, ahead=ahead, of_all=of_all)
        if lag or ahead:
            plays.dt = world.resource(Time).dt
        gathering.read_plays(world.tables.locations, found, plays, end=count)
        keys, self._moving, self._holders, faulty, self._additive, self.bare = found.tally.tolist()
        if faulty:
            raise InvalidValue(
                f"entity {entity_name(faulty)}: a number in its Animator or its layer is not finite"
            )
        self.motions, self._alive = {}, []
        for key, use in enumerate(found.keys[:keys].tolist()):
            plays.bound[key] = self._bind(world, key, use, model)

    def _bind(self, world: World, key: int, use: tuple[int, ...], only: Any) -> int:
        """Every level of detail meets what is used, so that its reach is right before it is first drawn."""
        shown, asset, how, bone, entity = use
        geometry, given, root = world.assets[shown], world.assets.entry(asset), None
        models = levels_of(geometry) if only is None else [only]
        if how in (AS_LIMB, AS_LOOK):
            require_bone(geometry, given, entity, TwoBoneIK if how == AS_LIMB else LookAt)
            return [_turning_node(model, given, 3 if how == AS_LIMB else 1, entity) for model in models][0]  # noqa: RUF015
        if how == AS_MASK:
            self._alive.append(_mask(geometry, models[0]._armature, given, entity) if models else NO_IDS)
            return address_of(self._alive[-1])
        if how >= AS_ROOTED:
            name: Any = world.assets.entry(bone)
            require_bone(geometry, name, entity, RootMotion)
            root = Root(name, bool(how - AS_ROOTED & 2), bool(how - AS_ROOTED & 1))
        clip = clip_for(world, geometry, given, entity)
        self.motions[key] = clip, (members := members_of(world, geometry, clip, entity))
        for model in reversed(models):
            motion = model._armature.motion(clip, members, how == AS_DIFFERENCE, root)
            if how == AS_DIFFERENCE:
                model._armature.allow_additive_layers(self._additive)
            model._report_growth()
        self._alive.append(motion if models else (motion := self._no_nodes.motion(clip, members)))
        return motion.address

    def sources(self, world: World, ids: Array | None) -> list[Array]:
        """The layers, limbs' goals and looks of these entities, and perhaps of others. None asks for all."""
        found = []
        for cls in AnimationLayer, TwoBoneIK, LookAt:
            if not (tables := self._tables[cls]()):
                found.append(NO_IDS)
            elif ids is None or sum(table.count for table in tables) < _FEW + 4 * len(ids):
                found.append(
                    tables[0].ids if len(tables) == 1 else np.concatenate([each.ids for each in tables])
                )
            else:
                found.append(world.sources(ids, cls))
        return found

    def _take_held_poses(self, world: World) -> None:
        found, plays = self._found, self.plays
        if self._holders == 1:
            entity = found.ids.item(at := found.holders.item(0))
            stored = world.get(entity, HeldPose).levels if world.has(entity, HeldPose) else b""
            plays.plays["held_stop"][at] = len(stored) // 4
        else:
            rows = found.holders[: self._holders]
            rows = rows[world.has(found.ids[rows], HeldPose)]
            each: Array = world.read(found.ids[rows], HeldPose).levels
            sizes = np.fromiter(map(len, each), np.int64, len(rows))
            rows, each, sizes = (column[sizes % 4 == 0] for column in (rows, each, sizes))
            stored, stops = b"".join(each), np.cumsum(sizes // 4)
            plays.plays["held_start"][rows], plays.plays["held_stop"][rows] = stops - sizes // 4, stops
        plays.held = np.frombuffer(stored, np.uint32, len(stored) // 4)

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
        layers, limbs, looks = self.sources(world, ids)
        if world.is_deferring:  # A loop may be writing to copies of their rows, which reading brings home.
            for each, cls in (ids, Visual), (layers, AnimationLayer), (limbs, TwoBoneIK), (looks, LookAt):
                if len(each):
                    world.read(each, cls)
        self.gather(world, ids, layers, limbs, looks, model=model, lag=lag, of_all=of_all)
        armature, moving = model._armature, self.plays.chosen[: self._moving].copy()
        if goals := len(limbs) + len(looks):
            locate = drawn_transform if drawn else world_transform
            self._placed.update(**vars(locate(world, np.concatenate([ids, limbs, looks]))))
            gathering.aim_goals(armature.skeleton, self._placed, self.plays, end=goals)
        return moving, self._pose(world, armature, slots, len(moving), armature.palette_rows(slots), False)

    def hold(self, world: World, model: Any, ids: Array, are_layers: bool, takes_clip: Array) -> Array:
        """For each, the words of its `HeldPose`: the pose of its clip, or of what that fades in over."""
        self.gather(world, *((NO_IDS, ids) if are_layers else (ids,)), model=model)
        armature, count, plays = model._armature, len(ids), self.plays.plays[: len(ids)]
        plays["faded"], self.plays.chosen[:count] = takes_clip, np.arange(count)
        rows = armature.skeleton.stride if are_layers else len(armature.skeleton.rest)
        poses = self._pose(world, armature, armature.slots, count, rows, True)
        fingerprints = np.uint32(armature.skeleton.fingerprint) ^ plays["mode"].astype(np.uint32)
        return np.column_stack([fingerprints, poses.reshape(count, -1).view(np.uint32)])

    def root_of(self, world: World, entity: int) -> Root | None:
        if not (self._tables[RootMotion]() and world.is_enabled(entity, RootMotion)):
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
    made: Any = armature.masks if isinstance(given, str) else derived(given, armature, dict)
    if (key := given if isinstance(given, str) else None) not in made:
        for name in weights:
            require_bone(geometry, name, entity, AnimationLayer)
        made[key] = armature.mask(weights)
    return made[key]


def _turning_node(model: Any, name: Any, length: int, entity: int) -> int:
    """The number of the last in a chain of nodes that a goal turns, or -1 if the model lacks it."""
    armature = model._armature
    node = last = armature.number_of.get(name, -1)
    for _ in range(length if last >= 0 else 0):
        if node < 0:
            problem = f"its TwoBoneIK needs a bone with a parent and a grandparent, unlike '{name}'"
            raise InvalidValue(f"entity {entity_name(entity)}: {problem}")
        armature.allow_turning(node)
        node = armature.skeleton.parents.item(node)
    model._report_growth()
    return last
