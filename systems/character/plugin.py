"""The `Characters` plugin, and its system."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    EntityId,
    Parent,
    Read,
    Stage,
    Time,
    With,
    Without,
    World,
    entity_name,
    system,
)
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, schema_of
from serried.kernels.maths import dot, normalize
from serried.kernels.records import Array
from serried.kernels.vectors import Quat, Vec3
from serried.systems.character import mover, surroundings
from serried.systems.character.components import MAX_MASS, Character, CharacterFooting
from serried.systems.collision.components import MAX_SIZE, MAX_SPEED, Asleep, Body, Locks, Stranded
from serried.systems.collision.shapes.capsule import Capsule
from serried.systems.collision.tables import TableLayouts
from serried.systems.collision.world import CollisionWorld
from serried.systems.physics.bodies.impulses import push_up_to
from serried.systems.physics.joints.components import IgnoreCollision
from serried.systems.physics.plugin import Stepper
from serried.systems.physics.settings import PhysicsSettings, is_worth_a_step, metre
from serried.systems.transform.components import Transform, Velocity

_SKIN, _TOP_SPEED = 0.01, 500.0  # In metres, and metres per second.
_TERMS = EntityId, Transform, Character, CharacterFooting, With[Capsule], Without[Stranded]
_SCHEMAS = tuple(map(schema_of, surroundings.COMPONENTS))
_NO_POSITIONS = np.zeros((0, 3), np.float32)
_NO_WORDS = np.zeros(0, np.int64)
_OWN = tuple(field.name for field in schema_of(Character).fields)


class MoverMemory:
    """Memory that is kept from step to step, and nothing that affects a result."""

    def __init__(self) -> None:
        self.context = surroundings.MoverContext(tables=TableLayouts())
        self.tables: list[mover.CharacterColumns] = []
        self.has_riders = False

    def prepare(self, world: World, settings: PhysicsSettings, dt: float) -> None:
        context, gravity, unit = self.context, math.hypot(*settings.gravity), metre(settings)
        up = -settings.gravity / gravity if gravity else Vec3(0.0, 1.0, 0.0)
        # A capsule is the same either way up.
        x, y, z = up if up.y >= 0 else -up
        upright = Quat(z, 0.0, -x, 1 + y) / math.hypot(z, x, 1 + y)
        context.update(dt=dt, gravity=gravity, up=up, upright=upright)
        context.update(skin=_SKIN * unit, top_speed=_TOP_SPEED * unit)
        context.ignored = _ignored_pairs(world)
        context.tables.look_at(world.tables, _SCHEMAS)
        context.scene = (
            CollisionWorld.of(world).at_rest().prepare_trees(sum(len(table.entity) for table in self.tables))
        )
        surroundings.measure_walls(context)


def _pair_words(a: Array, b: Array) -> Array:
    return (a & INDEX_MASK) << 32 | b & INDEX_MASK


def _ignored_pairs(world: World) -> Array:
    words = [_NO_WORDS]
    for ids, pair in world.query(EntityId, Read[IgnoreCollision]):
        a = np.where(pair.a == NO_ENTITY, ids, pair.a)
        words += [_pair_words(a, pair.b), _pair_words(pair.b, a)]
    return np.sort(np.concatenate(words))


@system(stage=Stage.PHYSICS, priority=-100)
def weigh_characters(world: World, memory: MoverMemory) -> None:
    """Tell physics which bodies they stand on."""
    if not world.has_resource(Stepper):
        return
    found = []
    for ids, character, footing in world.query(
        EntityId, Read[Character], Read[CharacterFooting], With[Capsule]
    ):
        rows = np.flatnonzero(world.is_alive(character.ground))
        if len(rows := rows[world.is_enabled(character.ground[rows], Body)]):
            columns = ids, character.ground, character.mass, character.gravity_scale, footing.lever
            found.append([column[rows] for column in columns])
    if not (found or memory.has_riders):
        return
    nobody = _NO_WORDS, _NO_WORDS, _NO_POSITIONS[:, 0], _NO_POSITIONS[:, 0], _NO_POSITIONS
    ids, ground, mass, scale, lever = map(np.concatenate, zip(nobody, *found, strict=True))
    # It is for `move_characters` to report values that make no sense.
    is_usable = (mass > 0) & (mass <= MAX_MASS) & (abs(scale) <= 1e3) & (abs(lever) <= MAX_SIZE).all(axis=1)
    keys = _pair_words(ground, ids)
    rows = np.flatnonzero(is_usable)[keys[is_usable].argsort()]
    world.resource(Stepper).set_riders(
        keys=keys[rows], mass=mass[rows], gravity_scale=scale[rows], lever=lever[rows]
    )
    memory.has_riders = len(rows) > 0
    if len(asleep := ground[rows][world.has(ground[rows], Asleep)]):
        world.remove(np.unique(asleep), Asleep)


@system(stage=Stage.PHYSICS, priority=100)
def move_characters(world: World, memory: MoverMemory, settings: PhysicsSettings, time: Time) -> None:
    query = world.query(*_TERMS)
    if not (query.count() and is_worth_a_step(time.dt, "characters take")):
        return
    for other in Velocity, Parent:
        if len(ids := world.query(Character, other).ids()):
            raise InvalidValue(
                f"entity {entity_name(ids[0])} is a Character, which moves itself, so it cannot have a "
                + ("Velocity or a Body" if other is Velocity else "Parent")
            )
    spare, memory.tables = memory.tables, []
    for ids, *views in query:
        memory.tables.append(
            table := _filled(spare.pop(0) if spare else mover.CharacterColumns(), ids, *views)
        )
        if mover.count_unusable(table, end=len(ids)):
            for component in Character, CharacterFooting:
                world.write(ids, world.read(ids, component))  # It names what is wrong.
            raise InvalidValue(f"a Character in the table of entity {entity_name(ids[0])} is too far away")
    memory.prepare(world, settings, time.dt)
    has_locks = world.query(Character, Locks).may_match()
    for table, (ids, *views) in zip(memory.tables, query, strict=True):
        _filled(table, ids, *views)
        rows = np.flatnonzero(world.is_enabled(ids, Locks)) if has_locks else _NO_WORDS
        before = table.position[rows] if len(rows) else None
        world.thread_pool.run(mover.move, memory.context, table, end=len(ids), grain=64)
        if before is not None:
            is_locked = world.read(ids[rows], Locks).linear
            for column, kept in (table.position, before), (table.velocity, 0), (table.drift, 0):
                column[rows] = np.where(is_locked, kept, column[rows])
    _push_bodies(world, memory, time.dt)
    for table in memory.tables:  # While anything could write to a column, each query has to compare it.
        table.position = _NO_POSITIONS


def _filled(
    table: mover.CharacterColumns, ids: Array, transform: Any, character: Any, footing: Any
) -> mover.CharacterColumns:
    columns = {name: getattr(character, name) for name in _OWN}
    table.update(**columns | {"grounded": character.grounded.view(np.uint8)})
    table.update(entity=ids, position=transform.position)
    table.reserve(len(ids), "obstacle_point")
    table.update(part=footing.part, local=footing.local, place=footing.place, lever=footing.lever)
    return table


def _push_bodies(world: World, memory: MoverMemory, dt: float) -> None:
    """Each brings the point that it touches up to its own speed, as far as its strength goes."""
    context, pushes = memory.context, []
    for table in memory.tables:
        rows = np.flatnonzero((table.obstacle != NO_ENTITY) & (table.obstacle != table.ground))
        rows = rows[world.is_enabled(table.obstacle[rows], Body)]
        if len(rows):
            touches = table.obstacle, table.obstacle_normal, table.obstacle_point
            pushes.append([column[rows] for column in (table.entity, *touches, table.walk, table.push_force)])
    if not pushes:
        return
    pushers, *rest = map(np.concatenate, zip(*pushes, strict=True))
    order, up = pushers.argsort(), np.array(context.up)  # By id, so that the tables' order leaves no trace.
    struck, normals, points, walks, forces = (column[order] for column in rest)
    ways = normalize(dot(normals, up)[:, None] * up - normals)
    speeds, most = dot(walks, ways), np.minimum(forces * dt, world.read(struck, Body).mass * MAX_SPEED)
    push_up_to(
        world, struck, ways * (most * (speeds > 0))[:, None], points, np.minimum(speeds, context.top_speed)
    )


class Characters:
    """The plugin that moves each `Character`.

    Its systems, "weigh_characters" and "move_characters", run first and last in `Stage.PHYSICS`. Gravity
    is that of `PhysicsSettings`, with or without the `Physics` plugin.

    >>> world = sr.World()
    >>> world.install(sr.Characters())
    >>> ground = world.spawn(sr.Plane())
    >>> hero = world.spawn(sr.Transform(position=(0, 2, 0)), sr.Character(walk=(2, 0, 0)))
    >>> world.step(1)
    >>> world.get(hero, sr.Character).grounded, world.get(hero, sr.Transform).position.x
    (True, 2.0)
    """

    def __repr__(self) -> str:
        return "Characters()"

    def install(self, world: World) -> None:
        world.set_resource(MoverMemory())
        world.add_system(weigh_characters)
        world.add_system(move_characters)
