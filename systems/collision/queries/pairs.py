"""All the pairs of entities that overlap."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from serried.ecs import World
from serried.kernels.kernel import driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot, inverse, rotate
from serried.kernels.primitives import (
    address_in,
    maximum,
    minimum,
    prefetch,
    record_at,
    reserve,
    scratch,
    walking,
)
from serried.kernels.records import Array, KernelArguments, allocate_together, span
from serried.kernels.scalars import f64, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.broad.pair_search import (
    QUERY_PAIR_LIMIT,
    PairSearch,
    new_pair_search,
    overcrowded,
    pairs_among,
)
from serried.systems.collision.geometry.convex import BLOCK, FLAT, HALF_SPACE, POINT, ZERO, largest, set_flat
from serried.systems.collision.geometry.speculative import point_to_box
from serried.systems.collision.geometry.triangles import TriangleSource, TriangleWalk
from serried.systems.collision.proxies import (
    FREE,
    GROUPED,
    KIND_MASK,
    Shapes,
    bounding_box,
    form_of,
    set_part,
)
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes.kinds import ask_shape
from serried.systems.collision.shapes.routines import GAP, ShapeQuery

if TYPE_CHECKING:
    from serried.systems.collision.queries.space import Space


_FORM_AND_KIND = 8 * (KIND_MASK + 1) - 1


class PairTests(KernelArguments):
    pairs = span(Pair)
    entities = span(i64)  # Two for each pair. The first is -1 if they do not overlap.


@inline
def is_within_limit(
    shapes: Shapes, query: ShapeQuery, origin: Vec3, reach: Vec3, index: int, limit: float
) -> bool:
    """Whether `query.body`, which is about `origin`, is so near a shape, whatever its layers."""
    tree_query, query.origin, query.direction, query.takes_any = query.tree_query, origin, ZERO, limit == 0.0
    tree_query.origin, tree_query.reach, tree_query.limit, tree_query.is_swept = origin, reach, limit, False
    return ask_shape(shapes, query, GAP, index)


@kernel
def _convex_overlaps(shapes: Shapes, a: int, b: int) -> int:
    """The form of A is no later than that of B."""
    query = scratch(ShapeQuery, 1)[0]
    centre, reach = bounding_box(shapes, a)
    if form_of(shapes.records[a].flags) == HALF_SPACE:
        one, other = shapes.details[a].normal, shapes.details[b].normal
        is_facing = dot(one, other) < 0.0 and largest(abs(cross(one, other))) < 1e-6
        return not is_facing or dot(shapes.records[b].centre - centre, one) <= 0.0
    set_part(query.body, shapes, a, centre)
    return is_within_limit(shapes, query, centre, reach, b, 0.0)


@kernel
def _surface_overlaps(shapes: Shapes, a: int, b: int) -> int:
    """Each triangle of A that is within the bounds of both is tried on B."""
    query = scratch(ShapeQuery, 1)[0]
    (centre_a, reach_a), (centre_b, reach_b) = bounding_box(shapes, a), bounding_box(shapes, b)
    low, high = (
        maximum(centre_a - reach_a, centre_b - reach_b),
        minimum(centre_a + reach_a, centre_b + reach_b),
    )
    centre, detail, rotation = 0.5 * (low + high), shapes.details[a], shapes.boxes[a].rotation
    for triangle in walking(
        TriangleWalk, detail.address, detail.origin - centre, rotation, detail.scale, 0.5 * (high - low)
    ):
        middle, reach = (triangle.corners[0] + triangle.corners[2]) * 0.5, ZERO
        for at in range(triangle.count):
            triangle.corners[at] -= middle
            reach = maximum(reach, abs(triangle.corners[at]))
        set_flat(query.body, triangle.corners, triangle.count, triangle.normal)
        if is_within_limit(shapes, query, centre + middle, reach, b, 0.0):
            return True
    return False


@inline
def proxies_overlap(shapes: Shapes, a: int, b: int) -> bool:
    one, other = shapes.records[a], shapes.records[b]
    if not (one.flags | other.flags) & KIND_MASK:
        # In float64, where the answer for float32 spheres is as good as exact.
        x, y = f64(other.centre.x) - one.centre.x, f64(other.centre.y) - one.centre.y
        z, radii = f64(other.centre.z) - one.centre.z, f64(one.radius) + other.radius
        return x * x + y * y + z * z <= radii * radii
    # The order is by kind and then id, so that rounding does not depend on the search.
    if (i64(one.flags & _FORM_AND_KIND) - (other.flags & _FORM_AND_KIND) or one.entity - other.entity) > 0:
        a, b, one, other = b, a, other, one
    first, second = form_of(one.flags), form_of(other.flags)
    if first == POINT and second == BLOCK:
        box = shapes.boxes[b]
        offset = rotate(inverse(box.rotation), other.centre - one.centre)
        return point_to_box(offset, box.half_extents)[1] <= one.radius
    if first < HALF_SPACE or second == HALF_SPACE:
        return _convex_overlaps(shapes, begin=a, end=b) > 0
    if first == FLAT and _surface_overlaps(shapes, begin=a, end=b):
        return True
    # Only a solid can hold the other whole.
    is_solid = first == HALF_SPACE or record_at(TriangleSource, shapes.details[a].address).is_inside != 0
    return is_solid and _surface_overlaps(shapes, begin=b, end=a) > 0


@kernel
def _test_pairs(shapes: Shapes, tests: PairTests, begin: int, end: int) -> int:
    """Returns how many pairs fail, plus 2**32 for each that is of a group and so may be a repeat."""
    tally = 0
    for at in range(begin, end):
        pair, ahead = tests.pairs[at], tests.pairs[min(at + 16, end - 1)]
        prefetch(shapes.records, ahead.a)
        prefetch(shapes.records, ahead.b)
        one, other = shapes.records[pair.a], shapes.records[pair.b]
        low, high = min(one.entity, other.entity), max(one.entity, other.entity)
        overlaps = proxies_overlap(shapes, pair.a, pair.b)
        tests.entities[2 * at], tests.entities[2 * at + 1] = low if overlaps else -1, high
        tally += (not overlaps) + (i64((one.flags | other.flags) & GROUPED != 0) << 32)
    return tally


@kernel
def _close_up(tests: PairTests, begin: int, end: int) -> int:
    """Move the last pairs into the places of those that failed. Returns how many are left."""
    entities = tests.entities
    for at in range(end - 1, -1, -1):
        if entities[2 * at] < 0:
            end -= 1
            entities[2 * at], entities[2 * at + 1] = entities[2 * end], entities[2 * end + 1]
    return end


@driver
def _search_all(scene: CollisionScene, pairs: PairSearch, begin: int, end: int) -> None:
    """Among all the proxies, moving or not."""
    shapes, count = scene.shapes, 0
    reserve(scene, scene.proxy_count + 1, "changed")
    for proxy in range(shapes.count):
        scene.changed[count] = proxy
        count += shapes.traits[proxy] != FREE
    pairs_among(shapes, pairs, begin=address_in(scene.changed, 0), end=count)


def _sorted_without_repeats(pairs: Array) -> Array:
    pairs = pairs.take(np.lexsort(pairs.T[::-1]), axis=0)
    is_new = np.ones(len(pairs), np.bool_)
    is_new[1:] = (pairs[1:, 0] != pairs[:-1, 0]) | (pairs[1:, 1] != pairs[:-1, 1])
    return pairs[is_new]


def overlapping_pairs(world: World | Space) -> Array:
    """An (m, 2) array of the entities that overlap and whose layers let them meet, of any kind of body.

    Each pair comes once, with the lower id first. The rows are in no particular order.

    >>> world = sr.World()
    >>> ids = world.spawn_batch(3, sr.Transform(position=[(0, 0, 0), (1, 0, 0), (5, 0, 0)]), sr.Sphere())
    >>> sr.overlapping_pairs(world).tolist() == [[ids[0], ids[1]]]
    True
    """
    space = QueryContext.of(world)
    scene, search, tests = (
        space.collision().scene,
        space.kept(new_pair_search),
        space.kernel_arguments(PairTests),
    )
    shapes, found = scene.shapes, search.found
    found.update(count=0, limit=QUERY_PAIR_LIMIT + 16 * scene.proxy_count)
    _search_all(scene, search)
    if found.count > found.limit:
        raise overcrowded(shapes, found)
    (pairs,) = allocate_together([np.dtype((np.int64, 2))], found.count)
    tests.update(pairs=found.packed.view(Pair.dtype), entities=pairs.reshape(-1))
    tally = space.thread_pool.run(_test_pairs, shapes, tests, end=found.count, grain=2048)
    if tally & 0xFFFFFFFF:
        pairs = pairs[: _close_up(tests, end=found.count)]
    return _sorted_without_repeats(pairs) if tally >> 32 else pairs
