"""The clock and the chance that an entity lives by. In one of many `Worlds` they are that world's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.ecs.randomness import Stream, seed_for
from serried.ecs.resources import Time
from serried.ecs.service import Service
from serried.ecs.system import Stage, system
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, f64, i64, u8
from serried.systems.worlds.worlds import Worlds

# What chance is wanted for. An entity has a stream for each, in each step.
SPREADING, SCATTERING, WANDERING, PARTING = range(4)


class Homes(Bundle):
    """Home 0 holds the entities that are in none of the `Worlds`, and home n those of world n - 1."""

    first: i64  # These two are the partition's.
    size: i64
    dt: f64
    steps = span(i64)  # By home.
    seeds = span(i64)

    @inline
    def _find(self, entity: int) -> tuple[int, int]:
        """Its home, and its id as it would be if that came first."""
        index = (entity & INDEX_MASK) - self.first
        if 0 <= index < self.size * (len(self.steps) - 1):
            return index // self.size + 1, entity - self.first - index // self.size * self.size
        return 0, entity

    @inline
    def is_due(self, entity: int, interval: float) -> bool:
        """Once in each interval. Entities take turns by their ids, so that no step bears the cost of all."""
        home, local = self._find(entity)
        period = max(i64(min(interval / self.dt, 1e9) + 0.5), 1)
        return (self.steps[home] + (local & INDEX_MASK)) % period == 0

    @inline
    def start(self, stream: Stream, entity: int, purpose: int) -> None:
        home, local = self._find(entity)
        stream.start(self.seeds[home], local, purpose)

    @inline
    def audience(self, entity: int) -> int:
        """Whom to tell what all may hear of an entity. One world's news goes to the entity, not to all."""
        return entity if self._find(entity)[0] else NO_ENTITY


class _Asked(Bundle):
    purpose: i64
    each: i64
    ids = span(i64)
    intervals = span(f32)
    are_due = span(u8)
    draws = span(f32)  # `each` for each id.


@kernel
def _find_due(homes: Homes, asked: _Asked, begin: int, end: int) -> None:
    for at in range(begin, end):
        asked.are_due[at] = u8(homes.is_due(asked.ids[at], asked.intervals[at]))


@kernel
def _draw(homes: Homes, asked: _Asked, begin: int, end: int) -> None:
    stream = scratch(Stream, 1)[0]
    for at in range(begin, end):
        if at == begin or asked.ids[at] != asked.ids[at - 1]:
            homes.start(stream, asked.ids[at], asked.purpose)
        for slot in range(at * asked.each, (at + 1) * asked.each):
            asked.draws[slot] = stream.random()


class Lots:
    """A resource: a seed for each home, good for this step."""

    def __init__(self) -> None:
        self.seeds = np.zeros(1, np.int64)


@system(stage=Stage.UPDATE + 39)  # After a game's own systems, which may reset worlds.
def draw_lots(world: World, lots: Lots, worlds: Worlds | None) -> None:
    """Every world draws in every step, so that its stream does not depend on what the others hold."""
    drawn = () if worlds is None else worlds.uniform(0, 2**53).astype(np.int64)
    lots.seeds = np.empty(1 + len(drawn), np.int64)
    lots.seeds[0], lots.seeds[1:] = seed_for(world._seed, "lots", world._store.step), drawn


class Locality(Service):
    """A system's parameter. A compiled system gets the `Homes`."""

    _compiled_as = Homes
    is_due: Any
    start: Any
    audience: Any

    def __init__(self, world: World) -> None:
        self._world, self._time, self._lots = world, world.resource(Time), world.resource(Lots)
        self.homes, self._asked = Homes(size=1, steps=np.zeros(1, np.int64)), _Asked()

    def refresh(self) -> None:
        world, homes, seeds = self._world, self.homes, self._lots.seeds
        first, size, count = world._store.directory.partition
        if count:
            homes.update(first=first, size=size, steps=np.append(0, world.resource(Worlds).steps))
        homes.steps[0], homes.dt = world._store.step, max(self._time.dt, 1e-9)
        homes.seeds = seeds if len(seeds) > count else np.zeros(1 + count, np.int64)  # None is drawn yet.

    def _for_compiled_code(self, names: frozenset[str]) -> Bundle:
        return self.homes

    def are_due(self, ids: Array, intervals: Array) -> Array:
        self._asked.update(ids=ids, intervals=intervals, are_due=np.empty(len(ids), np.uint8))
        _find_due(self.homes, self._asked, end=len(ids))
        return self._asked.are_due.view(np.bool_)

    def chances(self, ids: Array, purpose: int, each: int) -> Array:
        """A row of numbers from 0 to 1 for each id. The rows of one entity must be next to each other."""
        self._asked.update(ids=ids, purpose=purpose, each=each, draws=np.empty(len(ids) * each, np.float32))
        _draw(self.homes, self._asked, end=len(ids))
        return self._asked.draws.reshape(-1, each)


def worlds_of(world: World, ids: Array) -> Array:
    """Which of the `Worlds` each is in, or -1."""
    return world._store.directory.partition.world_of(ids)


def viewpoint(entity: int) -> int:
    """For a query to `ignore`: it then sees the entity's world, and leaves nothing out. For compiled code."""
    return entity if entity == NO_ENTITY else entity & INDEX_MASK
