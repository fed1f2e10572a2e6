"""`Neighbours[A]`: the entities that have a component, by where they are."""

from __future__ import annotations

import math
from typing import Any, Generic, TypeVar

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Parent, Read, With, World, checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.plugin import Service, role_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at, scratch, walking
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.queries.arguments import one_distance, one_point
from serried.systems.collision.queries.point_grid import (
    MOST_NEAREST,
    MOST_POINTS,
    Around,
    GridBuilder,
    Nearest,
    Neighbour,
    PointGrid,
)
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

T = TypeVar("T")


class _Point(Record):
    """Storing a user's argument here takes a tuple for a vector, and refuses what is neither."""

    point: Vec3


def _refuse_k() -> None:
    """It compiles as a user's function does, since an inline one cannot raise."""
    raise InvalidValue("nearest: `k` must be from 0 to 256")


class CompiledNeighbours(KernelArguments):
    _grid: i64

    @inline
    def within(self, point: Any, radius: float, *, ignore: int = NO_ENTITY) -> Any:
        given = scratch(_Point, 1)[0]
        given.point = point
        return walking(Around, record_at(PointGrid, self._grid), given.point, f32(radius), i64(ignore))

    @inline
    def nearest(
        self, point: Any, k: int = 1, max_distance: float = math.inf, *, ignore: int = NO_ENTITY
    ) -> Any:
        if not 0 <= k <= MOST_NEAREST:
            _refuse_k()
        given, grid = scratch(_Point, 1)[0], record_at(PointGrid, self._grid)
        given.point = point
        return walking(Nearest, grid, given.point, i64(k), f32(max_distance), i64(ignore))


class _Answer(Record):
    entity: i64
    distance: f32
    offset: Vec3
    velocity: Vec3


class _Question(KernelArguments):
    point: Vec3
    radius: f32
    ignore: i64
    answers = span(_Answer)


@inline
def _note(question: _Question, count: int, other: Neighbour) -> int:
    answer = question.answers[count]
    answer.entity, answer.distance, answer.offset, answer.velocity = other
    return count + 1


@kernel
def _list_within(grid: PointGrid, question: _Question, begin: int, end: int) -> int:
    """Note those within the radius, and return how many there are."""
    count = 0
    for other in walking(Around, grid, question.point, question.radius, question.ignore):
        count = _note(question, count, other)
    return count


@kernel
def _list_nearest(grid: PointGrid, question: _Question, begin: int, k: int) -> int:
    """Note up to `k`, nearest first, and return how many there are."""
    count = 0
    for other in walking(Nearest, grid, question.point, k, question.radius, question.ignore):
        count = _note(question, count, other)
    return count


class Neighbours(Service, Generic[T]):
    """The entities with a `Transform` and a component, where they were when it was made or last refreshed.

    As a system's parameter, write `sr.Neighbours[Boid]`. It is then refreshed before each run. Among
    `Worlds`, a search sees what is shared, and the world of the entity that it ignores.

    >>> world = sr.World()
    >>> ids = world.spawn_batch(3, sr.Transform(position=[(0, 0, 0), (3, 4, 0), (9, 0, 0)]), sr.Velocity)
    >>> [other.distance for other in sr.Neighbours(world, sr.Velocity).nearest((0, 0, 0), k=2)]
    [0.0, 5.0]
    """

    compiled_as = CompiledNeighbours

    def __init__(self, world: World, component: Any = Transform) -> None:
        if role_of(component) != "component":
            raise InvalidType(f"neighbours are the entities with one component, not with {component!r:.60}")
        self._world = checks.instance("the first argument of Neighbours", world, World)
        self._label = component.__name__
        terms = EntityId, Read[Transform], Read[Velocity] | None, Read[Parent] | None, With[component]
        self._query, self._grid, self._question = world.query(*terms), PointGrid(), _Question()
        self._builder, self._compiled = GridBuilder(self._grid), CompiledNeighbours(_grid=self._grid.address)
        self.refresh()

    def __repr__(self) -> str:
        return f"<neighbours with {self._label}>"

    def refresh(self) -> None:
        """Catch up with the world."""
        parts: list[tuple[Array, ...]] = []
        for ids, transform, velocity, parent in self._query:
            positions = (transform if parent is None else world_transform(self._world, ids)).position
            parts.append((ids, positions, np.zeros_like(positions) if velocity is None else velocity.linear))
        parts = parts or [(np.zeros(0, np.int64), *np.zeros((2, 0, 3), np.float32))]
        ids, positions, velocities = (
            parts[0] if len(parts) == 1 else map(np.concatenate, zip(*parts, strict=True))
        )
        checks.whole_number("the number of neighbours to choose from", len(ids), 0, MOST_POINTS)
        if not self._builder.build(ids, np.ascontiguousarray(positions), velocities, self._world):
            raise fault_among(self._world, ids)

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        return self._compiled

    def within(self, point: Any, radius: float, *, ignore: int = NO_ENTITY) -> list[Neighbour]:
        """Those within a radius of a point, in no particular order."""
        return self._ask("within", _list_within, point, radius, ignore, 0)

    def nearest(
        self, point: Any, k: int = 1, max_distance: float = math.inf, *, ignore: int = NO_ENTITY
    ) -> list[Neighbour]:
        """Up to `k`, which is at most 256, nearest first."""
        k = checks.whole_number("nearest: `k`", k, 0, MOST_NEAREST)
        return self._ask("nearest", _list_nearest, point, max_distance, ignore, k)

    def _ask(self, name: str, job: Any, point: Any, radius: Any, ignore: Any, k: int) -> list[Neighbour]:
        question = self._question
        question.point = Vec3(*one_point(f"{name}: `point`", point))
        question.radius = one_distance(f"{name}: the distance", radius)
        question.ignore = checks.whole_number(f"{name}: `ignore`", ignore, -(2**63), 2**63 - 1)
        question.reserve(self._grid.count, "answers")
        rows = question.answers[: job(self._grid, question, end=k)]
        columns = (rows[each].tolist() for each in Neighbour._fields)
        return [Neighbour(e, d, Vec3(*o), Vec3(*v)) for e, d, o, v in zip(*columns, strict=True)]
