"""The plugin that runs emitters, and bursts with no emitter."""

from __future__ import annotations

import collections
import math
import weakref
from typing import Any

import numpy as np

from serried.ecs import EntityId, Parent, Query, Read, Stage, Time, World, checks, entity_name
from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.plugin import INDEX_MASK, derived
from serried.kernels.records import Array, address_of, allocate
from serried.render.particles.births import Births, EmitterMemory, Launch, count_births, give_birth
from serried.render.particles.pools import TICKS, Pool
from serried.render.particles.style import MAX_PARTICLES, SHAPES, ParticleEmitter, ParticleStyle
from serried.systems.collision import raycast
from serried.systems.colors import WHITE, rgba
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

_REMEMBERED, _MOST_BURSTS, _BATCH = 200, 4096, 64  # Steps, which is more than any rollback; calls; points.
_Emitters = Query[EntityId, Read[ParticleEmitter], Read[Transform], Read[Parent] | None]


class Particles:
    """The plugin that runs each `ParticleEmitter`, in stage `LAST`.

    A restore or a load clears the particles. A rollback leaves them, and adds only the bursts that are new.
    """

    def __init__(self) -> None:
        self._pools: dict[ParticleStyle, Pool] = {}
        self._births = Births(turn=1, start=0.0, dt=0.0, before=0, now=0)
        self._seconds = 0.0  # A clock of its own, which a restore does not turn back.
        self._bursts: collections.deque[tuple[int, ParticleStyle, Array]] = (
            collections.deque()
        )  # With their steps.
        self._rewound_to = 0

    def __repr__(self) -> str:
        return "Particles()"

    def install(self, world: World) -> None:
        world.set_resource(self)
        world.add_system(self._step, name="step_particles", stage=Stage.LAST)
        world.hooks.after_restore.append(self._after_restore)
        self._world = weakref.proxy(world)

    def _after_restore(self) -> None:
        self._rewound_to = self._world.step_count
        if not self._world.is_replaying:
            self.clear()

    def clear(self) -> None:
        """Take all the particles away."""
        self._pools = {}
        self._bursts.clear()

    def positions(self, style: ParticleStyle) -> Array:
        """Where the living particles of a style are, from the oldest."""
        if (pool := self._pools.get(style)) is None:
            return np.zeros((0, 3), np.float32)
        return np.add(*pool.moves())

    def _step(self, world: World, emitters: _Emitters, time: Time) -> None:
        if not (self._pools or emitters.may_match()):
            return
        births, start, is_new = self._births, self._seconds, not world.is_replaying
        self._seconds += time.dt * is_new
        births.update(is_replaying=not is_new)
        births.update(turn=births.turn + is_new, seed=world.seed & 0xFFFFFFFFFFFF, start=start, dt=time.dt)
        births.update(before=round(start * TICKS), now=round(self._seconds * TICKS))
        if len(kept := births.memory) < world.index_limit:
            births.memory = allocate(EmitterMemory, world.index_limit * 3 // 2)
            births.memory[: len(kept)] = kept
        for ids, emitter, transform, parent in emitters:
            self._emit_from(world, ids, emitter, transform if parent is None else world_transform(world, ids))
        for style, pool in list(self._pools.items()) if is_new else ():
            pool.advance(births.before, births.now)
            if pool.head == pool.tail:
                del self._pools[style]
            elif style.bounce is not None:
                starts, moves = pool.moves()
                lengths = np.sqrt(np.einsum("ij,ij->i", moves, moves))
                moves[lengths == 0] = 1
                hits = raycast(world, starts, moves, lengths, mask=style.mask)
                pool.rebound(hits.distance, hits.point, hits.normal)

    def _emit_from(self, world: World, ids: Array, emitter: Any, pose: Any) -> None:
        births = self._births
        columns = {name: getattr(emitter, name) for name in ("style", "rate", "burst", "period", "color")}
        columns |= {"entity": ids, "position": pose.position, "rotation": pose.rotation, "scale": pose.scale}
        if (
            births.is_replaying
        ):  # Ids at one index only rise, so these are the emitters that have not been met.
            rows = np.flatnonzero(ids > births.memory["entity"][ids & INDEX_MASK])
            if not len(ids := ids[rows]):
                return
            columns = {name: each[rows] for name, each in columns.items()}
        births.update(**columns)
        births.totals = np.zeros(world.assets.limit, np.int64)
        births.reserve(len(ids), "bursts", "flows", "offsets", "velocity")
        if (row := count_births(births, end=len(ids))) < len(ids):
            raise InvalidValue(
                f"entity {entity_name(ids[row])}: its ParticleEmitter or its Transform is out of range"
            )
        numbers = births.totals.nonzero()[0].tolist()
        self._launch(world, births, {number: world.assets[number] for number in numbers}, len(ids))

    def _unseen(self, world: World, style: ParticleStyle, places: Array, scale: float) -> Array:
        """Which of these bursts to show. In a rollback, not those within reach of one that it has undone."""
        is_new, bursts = np.ones(len(places), np.bool_), self._bursts
        if world.is_replaying:
            reach = scale * (np.max(style.speed) * np.max(style.lifetime) + np.max(style.extents))
            seen = [each for step, kind, each in bursts if kind is style and step >= self._rewound_to]
            points = np.concatenate([places[:0], *seen])
            for at in range(0, len(points), _BATCH):
                gaps = places[is_new, None] - points[at : at + _BATCH]
                is_new[is_new] = (np.abs(gaps).max(axis=2) > reach).all(axis=1)
        while bursts and (bursts[0][0] < world.step_count - _REMEMBERED or len(bursts) > _MOST_BURSTS):
            bursts.popleft()
        if is_new.any():
            bursts.append((world.step_count, style, places[is_new]))
        return is_new

    def _launch(self, world: World, births: Births, styles: dict[int, Any], rows: int) -> None:
        if not styles:
            return
        births.reserve(len(births.totals), "launches")
        pools = []
        for number, style in styles.items():
            checks.instance("a ParticleEmitter's style", style, ParticleStyle)
            pools.append(pool := self._pools.get(style) or self._pools.setdefault(style, Pool(style)))
            births.launches[number] = derived(style, Launch, lambda style=style: _launch_of(style))  # type: ignore[misc]
            births.launches["first"][number] = pool.make_room(int(births.totals[number]))
        for number, pool in zip(styles, pools, strict=True):  # A style and its name may have a number each.
            births.launches["particles"][number] = address_of(pool.ring.particles)
            births.launches["oldest"][number] = pool.head
            births.launches["capacity"][number] = len(pool.ring.particles)
        births.ends = (births.bursts[:rows] + births.flows[:rows]).cumsum()
        world.thread_pool.run(give_birth, births, end=int(births.ends[-1]), grain=2048)
        for pool in pools:
            pool.position = pool.ring.particles["position"][
                (pool.tail - 1) & (len(pool.ring.particles) - 1)
            ].copy()


def _launch_of(style: ParticleStyle) -> tuple[Any, ...]:
    how = (
        style.lifetime,
        style.speed,
        style.direction,
        style.spread,
        math.cos(style.spread),
        style.extents,
        style.inherit,
    )
    return 0, 0, 0, 0, *how, style.size_variation, SHAPES.index(style.shape), bool(style.flat)


def emit_particles(
    world: World,
    style: ParticleStyle | str,
    count: int,
    positions: Any,
    *,
    directions: Any = None,
    color: Any = WHITE,
    scale: float = 1.0,
) -> None:
    """A burst of `count` particles at a point, or at each of many.

    `directions` turn the style's y to them.
    """
    if not checks.instance("the world", world, World).has_resource(Particles):
        raise InvalidState("this world has no particles; install sr.Particles() first")
    plugin, found = world.resource(Particles), world.assets.resolve(style, ParticleStyle)
    checks.instance("`style`", found, ParticleStyle)
    places, count = _points("`positions`", positions), checks.whole_number("`count`", count, 0, MAX_PARTICLES)
    turns = np.array([[0, 0, 0, 1]], np.float32)
    if directions is not None:
        if len(ways := _points("`directions`", directions)) not in (1, len(places)):
            raise InvalidValue(f"there are {len(places):,} positions and {len(ways):,} directions")
        turns = _y_onto(ways)
    scale = checks.number("`scale`", scale, 0, 1e6)
    if not (is_new := plugin._unseen(world, found, places, scale)).all():
        places, turns = places[is_new], turns[is_new] if len(turns) > 1 else turns
    if not (total := count * len(places)):
        return
    checks.whole_number("the number of particles", total, 0, 8 * MAX_PARTICLES)
    now, counts = round(plugin._seconds * TICKS), np.full(len(places), count, np.int64)
    births = Births(seed=world.seed & 0xFFFFFFFFFFFF, before=now, now=now, position=places, rotation=turns)
    births.update(
        style=np.zeros(1, np.int32), totals=np.array([total]), velocity=np.zeros((1, 3), np.float32)
    )
    births.update(bursts=counts, flows=counts * 0, offsets=counts.cumsum() - count)
    births.color = np.array([rgba(color)], np.float32)
    births.scale = np.full((1, 3), scale, np.float32)
    plugin._launch(world, births, {0: found}, len(places))
    plugin._pools[found].ring.update(before=now, now=now)


def _points(subject: str, given: Any) -> Array:
    points = checks.frozen_array(subject, np.atleast_2d(given), np.float32, None, None)
    if points.shape[1] not in (2, 3):
        raise InvalidValue(f"{subject} must have two or three numbers each, not {points.shape[1]}")
    return np.pad(points, ((0, 0), (0, 3 - points.shape[1])))


def _y_onto(ways: Array) -> Array:
    """The shortest turns. Straight down is half a turn about z."""
    x, y, z = (ways / np.maximum(np.linalg.norm(ways, axis=1, keepdims=True), 1e-30)).T
    turns = np.column_stack([z, 0 * x, -x, 1 + y])
    turns[1 + y < 1e-6] = 0, 0, 1, 0
    return turns.astype(np.float32)
