"""What is near each of many points: shapes by their surfaces, or a component's entities by position."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, World, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import kernel
from serried.kernels.primitives import walking
from serried.kernels.records import Array
from serried.systems.collision.broad.output import Output, finish, room_left
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.geometry.convex import each
from serried.systems.collision.queries.arguments import checked
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.queries.neighbours import Neighbours
from serried.systems.collision.queries.point_grid import MOST_NEAREST, Around, Nearest, PointGrid
from serried.systems.collision.queries.results import GRAIN, ResultBuffer, new_result
from serried.systems.collision.queries.searches import ShapeQueries, all_of_each, nearest_of_each
from serried.systems.collision.shapes.routines import GAP, MISS

if TYPE_CHECKING:
    from serried.systems.collision.queries.space import Space


class Nearby(NamedTuple):
    """Entities near points, nearest first for each. Of equals, the lower id comes first."""

    query: Array  # The row of the arguments.
    entity: Array
    distance: Array

    def __bool__(self) -> bool:
        """Whether anything was found."""
        return bool((self.entity != NO_ENTITY).any())


@kernel
def _around_each(grid: PointGrid, queries: ShapeQueries, results: Output, begin: int, end: int) -> None:
    """The points within each query's radius."""
    count, room = 0, room_left(results)
    for row in range(begin, end):
        point, radius = each(queries.origins, row), each(queries.max_distance, row)
        for other in walking(
            Around, grid, point, radius if count <= room else -1.0, each(queries.ignore, row)
        ):
            new_result(results, count, row, other.entity, other.distance)
            count += 1
    finish(results, begin // GRAIN, count)


@kernel
def _nearest_each(grid: PointGrid, queries: ShapeQueries, begin: int, end: int) -> None:
    """The `k` points nearest to each query."""
    for row in range(begin, end):
        point, limit, at = each(queries.origins, row), each(queries.max_distance, row), row * queries.k
        for other in walking(Nearest, grid, point, queries.k, limit, each(queries.ignore, row)):
            queries.entity[at], queries.distance[at], at = other.entity, other.distance, at + 1


def _prepared(
    space: QueryContext, among: Any, count: int, sensors: bool, given: dict[str, Array]
) -> tuple[Any, ShapeQueries]:
    """What to search in, and the queries."""
    if among is None:
        return space.queries(GAP, count, sensors, given)
    if (given["mask"] != ALL_LAYERS).any():
        raise InvalidValue("`mask` chooses shapes and `among` chooses entities; give one of them")
    if isinstance(among, type) and among in space.neighbours:
        space.neighbours[among].refresh()
    else:
        space.neighbours[among] = Neighbours(space.world, among)
    queries = space.kernel_arguments(ShapeQueries)
    queries.update(origins=given["points"], max_distance=given["max_distance"], ignore=given["ignore"])
    return space.neighbours[among]._grid, queries


def neighbours(
    world: World | Space,
    points: Any,
    radii: Any,
    *,
    among: type | None = None,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Nearby:
    """A row for each point and each entity within its radius.

    Distances are to the surfaces of shapes or, with `among`, to the entities that have that component.

    >>> world = sr.World()
    >>> ids = world.spawn_batch(2, sr.Transform(position=[(3, 0, 0), (9, 0, 0)]), sr.Sphere(radius=1))
    >>> [sr.neighbours(world, (0, 0, 0), 5, among=each).distance.tolist() for each in (None, sr.Sphere)]
    [[2.0], [3.0]]
    """
    space = QueryContext.of(world)
    count, given = checked("neighbours", points=points, radii=radii, mask=mask, ignore=ignore)
    given["max_distance"] = given.pop("radii")
    structs, job = (
        _prepared(space, among, count, sensors, given),
        all_of_each if among is None else _around_each,
    )
    return Nearby(*space.kept(ResultBuffer).run(job, *structs, count=count, has_repeats=among is None)[:3])


def nearest(
    world: World | Space,
    points: Any,
    k: int = 1,
    max_distance: Any = math.inf,
    *,
    among: type | None = None,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Nearby:
    """The `k` entities nearest to each point, as arrays of shape (n, k). It measures as `neighbours` does.

    Where there are too few, the rest are `NO_ENTITY` at an infinite distance. `k` is at most 256.
    """
    space, k = QueryContext.of(world), checks.whole_number("nearest: `k`", k, 1, MOST_NEAREST)
    count, given = checked("nearest", points=points, max_distance=max_distance, mask=mask, ignore=ignore)
    searched, queries = _prepared(space, among, count, sensors, given)
    entity, distance = np.full((count, k), NO_ENTITY, np.int64), np.full((count, k), MISS, np.float32)
    queries.update(k=k, entity=entity.reshape(-1), distance=distance.reshape(-1))
    space.thread_pool.run(
        nearest_of_each if among is None else _nearest_each, searched, queries, end=count, grain=128
    )
    return Nearby(np.broadcast_to(np.arange(count)[:, None], (count, k)), entity, distance)
