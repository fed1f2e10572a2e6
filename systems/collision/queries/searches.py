"""ShapeQueries through the tree: for the nearest shape, for all, and for the nearest few."""

from serried.ecs import NO_ENTITY
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import scratch, walking
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import f32, i64, u32
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.broad.output import Output, finish, room_left
from serried.systems.collision.geometry.convex import each
from serried.systems.collision.queries.results import GRAIN, new_result
from serried.systems.collision.scene import CollisionScene, SceneTraversal
from serried.systems.collision.shapes.kinds import try_shape
from serried.systems.collision.shapes.routines import MISS, ShapeQuery, aim


class ShapeQueries(KernelArguments):
    """Of what is asked, an array of length one stands for every query."""

    question: i64
    excluded: i64
    takes_any: i64
    k: i64
    origins = span(Vec3)
    directions = span(Vec3)
    half_extents = span(Vec3)
    radii = span(f32)
    rotations = span(Quat)
    max_distance = span(f32)
    mask = span(u32)
    ignore = span(i64)
    # The answers.
    entity = span(i64)
    part = span(i64)
    distance = span(f32)
    point = span(Vec3)
    normal = span(Vec3)


@inline
def _load(query: ShapeQuery, queries: ShapeQueries, row: int) -> None:
    query.origin, query.direction = each(queries.origins, row), each(queries.directions, row)
    query.half, query.radius = each(queries.half_extents, row), each(queries.radii, row)
    query.rotation, query.limit = each(queries.rotations, row), each(queries.max_distance, row)
    query.mask, query.ignore = each(queries.mask, row), each(queries.ignore, row)
    query.excluded, query.takes_any = queries.excluded, queries.takes_any


@kernel
def find_first(scene: CollisionScene, query: ShapeQuery, question: int, end: int) -> int:
    """Answer one query, and say whether it hit. Of shapes as near, the lowest id wins."""
    aim(scene.shapes, query, question)
    best = 0
    for index in walking(SceneTraversal, scene, query.tree_query):
        if try_shape(scene.shapes, query, question, index):
            tried, entity, key = (
                query.tried,
                scene.shapes.records[index].entity,
                i64(scene.shapes.records[index].key),
            )
            if tried.distance < query.distance or (
                tried.distance == query.distance
                and (entity < query.entity or (entity == query.entity and key < best))
            ):
                best = key
                query.entity, query.part, query.distance = entity, scene.shapes.holders[index], tried.distance
                query.point, query.normal = query.origin + tried.point, tried.normal + 0.0
                # With a little to spare, rounding cannot hide a tie.
                query.tree_query.limit = (
                    -1.0 if query.takes_any else min(query.tree_query.limit, tried.distance * 1.00001)
                )
    return query.entity != NO_ENTITY


class FoundEntities(KernelArguments):
    entity = span(i64)


@kernel
def find_all(scene: CollisionScene, query: ShapeQuery, found: FoundEntities, question: int, end: int) -> int:
    """The owner of each shape that one query meets. It returns too many as soon as there is no more room."""
    aim(scene.shapes, query, question)
    count = 0
    for index in walking(SceneTraversal, scene, query.tree_query):
        if try_shape(scene.shapes, query, question, index):
            if count == len(found.entity):
                return count + 1
            found.entity[count], count = scene.shapes.records[index].entity, count + 1
    return count


@kernel
def first_of_each(scene: CollisionScene, queries: ShapeQueries, begin: int, end: int) -> None:
    """`find_first`, for many."""
    query = scratch(ShapeQuery, 1)[0]
    for row in range(begin, end):
        _load(query, queries, row)
        find_first(scene, query, begin=queries.question)
        queries.entity[row], queries.part[row], queries.distance[row] = (
            query.entity,
            query.part,
            query.distance,
        )
        queries.point[row], queries.normal[row] = query.point, query.normal


@kernel
def all_of_each(scene: CollisionScene, queries: ShapeQueries, results: Output, begin: int, end: int) -> None:
    """Every shape within each query's limit."""
    query, count, room = scratch(ShapeQuery, 1)[0], 0, room_left(results)
    for row in range(begin, end):
        if count > room:
            break
        _load(query, queries, row)
        aim(scene.shapes, query, queries.question)
        for index in walking(SceneTraversal, scene, query.tree_query):
            if try_shape(scene.shapes, query, queries.question, index):
                shape, tried = scene.shapes.records[index], query.tried
                result, count = new_result(results, count, row, shape.entity, tried.distance), count + 1
                result.normal, result.part, result.key = (
                    tried.normal + 0.0,
                    scene.shapes.holders[index],
                    shape.key,
                )
    finish(results, begin // GRAIN, count)


@inline
def _rank(queries: ShapeQueries, first: int, entity: int, distance: float) -> None:
    """Into a sorted row, in place of its last or of the same entity's other shape."""
    entities, distances, at = queries.entity, queries.distance, first
    while at < first + queries.k - 1 and entities[at] != entity and distances[at] < MISS:
        at += 1
    if distance > distances[at] or (distance == distances[at] and entity > entities[at]):
        return
    while at > first and (
        distances[at - 1] > distance or (distances[at - 1] == distance and entities[at - 1] > entity)
    ):
        entities[at], distances[at], at = entities[at - 1], distances[at - 1], at - 1
    entities[at], distances[at] = entity, distance


@kernel
def nearest_of_each(scene: CollisionScene, queries: ShapeQueries, begin: int, end: int) -> None:
    """The answers have `k` to a row, and start as misses."""
    query, k = scratch(ShapeQuery, 1)[0], queries.k
    for row in range(begin, end):
        _load(query, queries, row)
        aim(scene.shapes, query, queries.question)
        for index in walking(SceneTraversal, scene, query.tree_query):
            if try_shape(scene.shapes, query, queries.question, index):
                _rank(queries, row * k, scene.shapes.records[index].entity, query.tried.distance)
                query.tree_query.limit = min(query.tree_query.limit, queries.distance[row * k + k - 1])
