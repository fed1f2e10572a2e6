"""The clock and the chance that an entity lives by. In one of many `Worlds` they are that world's own."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Stage, Time, World, system
from serried.ecs.plugin import INDEX_MASK, Service, seed_for
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import scratch
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, f64, i64, u8
from serried.kernels.splitmix import Stream
from serried.systems.worlds.worlds import Worlds

# What chance is wanted for. An entity has a stream for each, in each step.
SPREADING, SCATTERING, WANDERING, PARTING = range(4)


class WorldClocks(KernelArguments):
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


class _ClockQuery(KernelArguments):
    purpose: i64
    each: i64
    ids = span(i64)
    intervals = span(f32)
    are_due = span(u8)
    draws = span(f32)  # `each` for each id.


@kernel
def _find_due(clocks: WorldClocks, query: _ClockQuery, begin: int, end: int) -> None:
    for at in range(begin, end):
        query.are_due[at] = u8(clocks.is_due(query.ids[at], query.intervals[at]))


@kernel
def _draw(clocks: WorldClocks, query: _ClockQuery, begin: int, end: int) -> None:
    stream = scratch(Stream, 1)[0]
    for at in range(begin, end):
        if at == begin or query.ids[at] != query.ids[at - 1]:
            clocks.start(stream, query.ids[at], query.purpose)
        for slot in range(at * query.each, (at + 1) * query.each):
            query.draws[slot] = stream.random()


class StepSeeds:
    """A resource: a seed for each home, good for this step."""

    def __init__(self) -> None:
        self.seeds = np.zeros(1, np.int64)


@system(stage=Stage.UPDATE + 39)  # After a game's own systems, which may reset worlds.
def draw_step_seeds(world: World, step_seeds: StepSeeds, worlds: Worlds | None) -> None:
    """Every world draws in every step, so that its stream does not depend on what the others hold."""
    drawn = () if worlds is None else worlds.uniform(0, 2**53).astype(np.int64)
    step_seeds.seeds = np.empty(1 + len(drawn), np.int64)
    step_seeds.seeds[0], step_seeds.seeds[1:] = seed_for(world.seed, "lots", world.step_count), drawn


class Locality(Service):
    """A system's parameter. A compiled system gets the `WorldClocks`."""

    compiled_as = WorldClocks
    is_due: Any
    start: Any
    audience: Any

    def __init__(self, world: World) -> None:
        self._world, self._time, self._step_seeds = world, world.resource(Time), world.resource(StepSeeds)
        self.clocks, self._query = WorldClocks(size=1, steps=np.zeros(1, np.int64)), _ClockQuery()

    def refresh(self) -> None:
        world, clocks, seeds = self._world, self.clocks, self._step_seeds.seeds
        first, size, count = world.tables.partition
        if count:
            clocks.update(first=first, size=size, steps=np.append(0, world.resource(Worlds).steps))
        clocks.steps[0], clocks.dt = world.step_count, max(self._time.dt, 1e-9)
        clocks.seeds = seeds if len(seeds) > count else np.zeros(1 + count, np.int64)  # None is drawn yet.

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        return self.clocks

    def are_due(self, ids: Array, intervals: Array) -> Array:
        self._query.update(ids=ids, intervals=intervals, are_due=np.empty(len(ids), np.uint8))
        _find_due(self.clocks, self._query, end=len(ids))
        return self._query.are_due.view(np.bool_)

    def chances(self, ids: Array, purpose: int, each: int) -> Array:
        """A row of numbers from 0 to 1 for each id. The rows of one entity must be next to each other."""
        self._query.update(ids=ids, purpose=purpose, each=each, draws=np.empty(len(ids) * each, np.float32))
        _draw(self.clocks, self._query, end=len(ids))
        return self._query.draws.reshape(-1, each)


def worlds_of(world: World, ids: Array) -> Array:
    """Which of the `Worlds` each is in, or -1."""
    return world.tables.partition.world_of(ids)


def viewpoint(entity: int) -> int:
    """For a query to `ignore`: it then sees the entity's world, and leaves nothing out. For compiled code."""
    return entity if entity == NO_ENTITY else entity & INDEX_MASK
