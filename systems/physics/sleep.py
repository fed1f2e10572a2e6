"""Islands of bodies at rest, which a step takes for static until something disturbs them.

An island is the dynamic bodies that joints and candidate pairs link. It falls asleep whole and wakes whole.
"""

from __future__ import annotations

import weakref

import numpy as np

from serried.ecs.field_types import EntityId
from serried.ecs.ids import INDEX_MASK, MAX_ENTITIES, NO_ENTITY, grown
from serried.ecs.terms import Read, With, Without
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, i32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Asleep, Body, Force
from serried.systems.collision.contact_cache import ContactCache
from serried.systems.collision.contacts import NO_KEY, SENSED, Contacts
from serried.systems.collision.pair_buffer import Pair
from serried.systems.collision.shapes import (
    ASLEEP,
    DYNAMIC,
    KIND_BITS,
    KINEMATIC,
    PASSIVE,
    PICKY,
    SEEKING,
    SENSOR,
    STIRRED,
    Shapes,
    bounding_box,
    largest,
    may_touch,
)
from serried.systems.physics.asset_watch import NO_CHANGES, AssetWatch, Changes, edited_regions
from serried.systems.physics.joint_tables import JointTables
from serried.systems.physics.settings import PhysicsSettings, metre
from serried.systems.physics.vigil import Vigil
from serried.systems.transform.components import Velocity

VERSION = 1
_BLANK = {
    "format": np.array([VERSION], np.int64),
    "calm": np.zeros(0, np.int64),
    "calm for": np.zeros(0, np.float32),
    "signatures": np.zeros(0, np.int64),
    "gravity": np.zeros(3, np.float32),
    **NO_CHANGES._asdict(),
}
_ADRIFT = 0.01  # The share of `sleep_speed` that counts as rest for an island that nothing holds.
# A body's mood. An island takes the least of its bodies'.
_NONE, _RESTLESS, _CALM, _STILL = range(4)


class _Moods(Bundle):
    entity = span(i64)  # A table's rows.
    linear = span(Vec3)
    angular = span(Vec3)
    speed: f32
    spin: f32
    dt: f32
    wait: f32
    # By entity index.
    calm = span(i64)  # The id, while it is calm, and else `NO_ENTITY`.
    calm_for = span(f32)
    moods = span(u8)
    is_held = span(u8)
    roots = span(i32)  # The lowest index in the island, or an index on the way there.
    pairs = span(Pair)
    jointed = span(i32)  # Indices in twos; -1 for an end that is not dynamic.


class _Alarms(Bundle):
    is_changed = span(u8)  # By entity index.
    pairs = span(Pair)
    # The boxes in which the ground has been edited.
    centres = span(Vec3)
    reaches = span(Vec3)


@kernel
def _time(moods: _Moods, begin: int, end: int) -> int:
    """Returns how many bodies have been calm for long enough."""
    ready = 0
    for row in range(begin, end):
        entity, linear, angular = (
            moods.entity[row],
            moods.linear[row] / moods.speed,
            moods.angular[row] / moods.spin,
        )
        index, motion, mood = entity & INDEX_MASK, max(dot(linear, linear), dot(angular, angular)), _RESTLESS
        if motion > 1.0:
            moods.calm[index] = NO_ENTITY
        elif moods.calm[index] != entity:
            moods.calm[index], moods.calm_for[index] = entity, 0.0
        elif moods.calm_for[index] < moods.wait:
            moods.calm_for[index] += moods.dt
        else:
            mood, ready = _STILL if motion <= _ADRIFT * _ADRIFT else _CALM, ready + 1
        moods.moods[index] = mood
    return ready


@inline
def _root(roots: Array, index: int) -> int:
    while roots[index] != index:
        roots[index] = roots[roots[index]]
        index = i64(roots[index])
    return index


@inline
def _is_moving(shapes: Shapes, index: int) -> bool:
    shape, spin = shapes.records[index], shapes.spins[index]
    return shape.flags & KINEMATIC != 0 and dot(shape.velocity, shape.velocity) + dot(spin, spin) > 0.0


@kernel
def _join(shapes: Shapes, contacts: Contacts, moods: _Moods, begin: int, end: int) -> None:
    """Afterwards each body that is to sleep has its island's root, and each other has the mood `_NONE`."""
    roots, count = moods.roots, contacts.count
    for at in range(count + len(moods.jointed) // 2):
        if at < count:
            pair, contact, is_contact = moods.pairs[at], contacts.records[at], contacts.keys[at] != NO_KEY
            if contacts.loads[at].flags & SENSED:
                continue
            a, b = contact.a & INDEX_MASK, contact.b & INDEX_MASK
            a, b = a if moods.moods[a] else -1, b if moods.moods[b] else -1
            if not (is_contact or may_touch(shapes, pair.a, pair.b)):
                continue
            if min(a, b) < 0 <= max(a, b) and (_is_moving(shapes, pair.a) or _is_moving(shapes, pair.b)):
                moods.moods[max(a, b)] = _RESTLESS
        else:
            a, b, is_contact = (
                i64(moods.jointed[2 * (at - count)]),
                i64(moods.jointed[2 * (at - count) + 1]),
                True,
            )
        if min(a, b) >= 0:
            a, b = _root(roots, a), _root(roots, b)
            roots[max(a, b)] = min(a, b)
        elif max(a, b) >= 0 and is_contact:
            moods.is_held[max(a, b)] = True
    for index in range(end):
        root = roots[index] = roots[roots[index]]
        moods.moods[root] = min(moods.moods[root], moods.moods[index])
        moods.is_held[root] |= moods.is_held[index]
    for index in range(end - 1, -1, -1):
        root = roots[index]
        moods.moods[index] = moods.moods[root] * (moods.moods[root] + moods.is_held[root] >= _STILL)


@kernel
def _find_near_edits(shapes: Shapes, alarms: _Alarms, begin: int, end: int) -> None:
    for index in range(begin, end):
        shape, (centre, reach) = shapes.records[index], bounding_box(shapes, index)
        for at in range(len(alarms.centres) if shape.flags & ASLEEP else 0):
            if largest(abs(alarms.centres[at] - centre) - (alarms.reaches[at] + reach)) <= 0.0:
                alarms.is_changed[shape.entity & INDEX_MASK] = True
                break


@kernel
def _stir(shapes: Shapes, alarms: _Alarms, begin: int, end: int) -> None:
    """Make the shapes that have changed seek, for this one search."""
    for index in range(begin, end):
        shape = shapes.records[index]
        if not shape.flags & (DYNAMIC | SENSOR) and (
            alarms.is_changed[shape.entity & INDEX_MASK] or _is_moving(shapes, index)
        ):
            shape.flags, shapes.pickiness[index] = shape.flags | STIRRED | SEEKING, PICKY


@kernel
def _unstir(shapes: Shapes, begin: int, end: int) -> None:
    for index in range(begin, end):
        shape = shapes.records[index]
        if shape.flags & (STIRRED | KINEMATIC) == STIRRED:
            shape.flags, shapes.pickiness[index] = shape.flags & ~SEEKING, PASSIVE


@kernel
def _find_disturbed(shapes: Shapes, alarms: _Alarms, begin: int, end: int) -> int:
    found = 0
    for at in range(begin, end):
        a, b = shapes.records[alarms.pairs[at].a], shapes.records[alarms.pairs[at].b]
        either = a.flags | b.flags
        if either & (ASLEEP | SENSOR) == ASLEEP and either & (DYNAMIC | STIRRED):
            alarms.is_changed[(a.entity if a.flags & ASLEEP else b.entity) & INDEX_MASK] = True
            found += 1
    return found


def _checked(state: dict[str, Array]) -> dict[str, Array]:
    if state["format"].tolist() != [VERSION]:
        raise ValueError(f"its sleepers have format version {state['format']}, and this is {VERSION}")
    lengths = {"calm for": len(state["calm"]), "boxes": len(state["edited"]), "gravity": 3}
    for name, blank in _BLANK.items():
        shape = lengths.get(name, len(state[name])), *blank.shape[1:]
        if (state[name].dtype, state[name].shape) != (blank.dtype, shape):
            raise ValueError(f"the sleepers' '{name}' is damaged")
    if (state["calm"] & INDEX_MASK).max(initial=0) >= MAX_ENTITIES:
        raise ValueError("the sleepers' 'calm' is damaged")
    return state


class Sleep:
    """The resource that knows how long bodies have been calm, and how things stood around the sleepers.

    A release that makes signatures in another way still reads a save: its sleepers wake, and settle again.
    """

    def __init__(self, world: World) -> None:
        self.vigil, self._moods, self._alarms = Vigil(), _Moods(), _Alarms()
        self._signatures, self._gravity = _BLANK["signatures"], _BLANK["gravity"]
        self._world, self._assets = weakref.proxy(world), AssetWatch()

    def save_state(self) -> dict[str, Array]:
        calm = np.flatnonzero(self._moods.calm != NO_ENTITY)
        changes = self._assets.changes(self._world) if len(self._signatures) else NO_CHANGES
        return {
            "format": _BLANK["format"],
            "calm": self._moods.calm[calm],
            "calm for": self._moods.calm_for[calm],
            "signatures": np.trim_zeros(self._signatures, "b"),
            "gravity": self._gravity,
            **changes._asdict(),
        }

    def load_state(self, state: dict[str, Array]) -> None:
        state = _checked(state or _BLANK)
        indices = state["calm"] & INDEX_MASK
        calm = np.full(indices.max(initial=0) + 1, NO_ENTITY)
        self._moods.update(calm=calm, calm_for=np.zeros(len(calm), np.float32))
        calm[indices], self._moods.calm_for[indices] = state["calm"], state["calm for"]
        self._signatures, self._gravity = state["signatures"].copy(), state["gravity"].copy()
        self._assets.earlier = Changes(*(state[name].copy() for name in Changes._fields))
        self.vigil.forget()

    def after_restore(self) -> None:
        if len(self._signatures):
            self._assets.start(self._world)

    def forget_entities(self, is_gone: Array) -> None:
        """By entity index."""
        self._moods.calm[np.flatnonzero(is_gone[: len(self._moods.calm)])] = NO_ENTITY
        self.vigil.forget()

    def is_needed(self, world: World, cache: ContactCache) -> bool:
        return bool(cache.dormant.live or world.query(Asleep).count())

    def note(self, world: World, shapes: Shapes, joints: JointTables, settings: PhysicsSettings) -> Array:
        """Take note of how things stand. Returns, by entity index, what has changed since the last time."""
        old, self._signatures = self._signatures, self.vigil.signatures(world, shapes, joints)
        size = max(len(old), world.index_limit) + 1
        is_changed = grown(old, size, 0) != grown(self._signatures, size, 0)
        changes, self._assets.earlier = self._assets.changes(world), NO_CHANGES
        self._assets.start(world)
        if len(changes.replaced):  # A holder may be a part, and it is the owner that has contacts.
            records = shapes.records[: shapes.count]
            is_held = np.isin(records["part"] >> KIND_BITS, changes.replaced & INDEX_MASK)
            is_changed[records["entity"][is_held] & INDEX_MASK] = True
        if len(changes.edited):
            centres, reaches = edited_regions(world, changes)
            self._alarms.update(is_changed=is_changed.view(np.uint8), centres=centres, reaches=reaches)
            world._team.run(_find_near_edits, shapes, self._alarms, end=shapes.count, grain=2048)
        gravity = np.array(settings.gravity, np.float32)
        if not settings.sleep or (gravity != self._gravity).any():
            is_changed[:] = True
        self._gravity = gravity
        return is_changed

    def stand_down(self) -> None:
        """When nothing sleeps."""
        if len(self._signatures):
            self._signatures = _BLANK["signatures"]
            self._assets.stop()
            self.vigil.forget()

    def stir(self, world: World, shapes: Shapes, is_changed: Array) -> None:
        self._alarms.is_changed = is_changed.view(np.uint8)
        world._team.run(_stir, shapes, self._alarms, end=shapes.count, grain=8192)

    def disturbed(self, world: World, shapes: Shapes, pairs: Array) -> Array | None:
        """After `stir` and a search: by entity index, the sleepers near something awake or changed."""
        alarms = self._alarms
        alarms.update(is_changed=np.zeros(world.index_limit + 1, np.uint8), pairs=pairs)
        if world._team.run(_find_disturbed, shapes, alarms, end=len(pairs), grain=4096):
            return alarms.is_changed.view(np.bool_)
        world._team.run(_unstir, shapes, end=shapes.count, grain=8192)
        return None

    def wake(self, world: World, cache: ContactCache, is_changed: Array) -> bool:
        """The islands of these entities, and those that touched them. Returns whether any body woke."""
        if not is_changed.any():
            return False
        dormant, tables = (
            cache.dormant,
            [(ids, asleep.island) for ids, asleep in world.query(EntityId, Read[Asleep])],
        )
        ids, islands = (
            np.concatenate([np.zeros(0, np.int64), *(each[at] for each in tables)]) for at in range(2)
        )
        is_woken = np.zeros(len(is_changed), np.bool_)

        def among(flags: Array, entities: Array) -> Array:
            return flags.take(entities & INDEX_MASK, mode="clip")

        touched = among(is_changed, dormant["records"]["a"]) | among(is_changed, dormant["records"]["b"])
        for woken in islands[among(is_changed, ids)], dormant["island"][touched]:
            is_woken.put(woken[woken != NO_ENTITY] & INDEX_MASK, True, mode="clip")
        ids = ids[among(is_woken, islands) | among(is_changed, ids)]
        if is_woken.any():
            cache.bring_back(is_woken)
        world.remove(np.sort(ids), Asleep)
        return bool(len(ids))

    def settle(
        self, world: World, cache: ContactCache, shapes: Shapes, pairs: Array, joints: JointTables
    ) -> bool:
        """After a step: put to sleep the islands that are ready. Returns whether there were any."""
        moods, limit, settings = self._moods, world.index_limit, world.resource(PhysicsSettings)
        moods.update(calm=grown(moods.calm, limit, NO_ENTITY), calm_for=grown(moods.calm_for, limit, 0))
        moods.update(moods=np.zeros(limit, np.uint8), dt=shapes.dt, wait=settings.sleep_time)
        moods.update(speed=settings.sleep_speed * metre(settings), spin=settings.sleep_speed)
        ready = 0
        for ids, velocity in world.query(EntityId, Read[Velocity], With[Body], Without[Asleep]):
            moods.update(entity=ids, linear=velocity.linear, angular=velocity.angular)
            ready += world._team.run(_time, moods, end=len(ids), grain=8192)
        if not ready:
            return False
        for ids, force in world.query(EntityId, Read[Force], With[Body], Without[Asleep]):
            moods.moods[ids[force.linear.any(axis=1) | force.torque.any(axis=1)] & INDEX_MASK] = _RESTLESS
        ends, ties = joints.fittings.ends, joints.rigging.ties
        is_driven = ((ties["motor_force"] > 0) & ties["motor_speed"].any(axis=1)).repeat(2)
        is_driven |= (
            (ends["linear"].any(axis=1) | ends["angular"].any(axis=1)).reshape(-1, 2).any(axis=1).repeat(2)
        )
        moods.moods[ends["index"][is_driven & (ends["index"] >= 0)]] = _RESTLESS
        moods.update(pairs=pairs, jointed=ends["index"].copy(), is_held=np.zeros(limit, np.uint8))
        moods.roots = np.arange(limit, dtype=np.int32)
        _join(shapes, cache.latest, moods, end=limit)
        if not len(indices := np.flatnonzero(moods.moods)):
            return False
        ids, island_of = moods.calm[indices], np.full(limit, NO_ENTITY)
        island_of[indices], moods.calm[indices] = moods.calm[moods.roots[indices]], NO_ENTITY
        latest = cache.latest
        rows = np.flatnonzero(
            (latest.keys[: latest.count] != NO_KEY) & (latest.loads["flags"][: latest.count] & SENSED == 0)
        )
        islands = np.maximum(*(island_of[latest.records[end][rows] & INDEX_MASK] for end in "ab"))
        cache.set_aside(rows[islands != NO_ENTITY], islands[islands != NO_ENTITY])
        world.write(ids, Velocity(0, 0))
        world.add(ids, Asleep(island_of[indices]))
        world.enable(ids, Asleep)
        return True
