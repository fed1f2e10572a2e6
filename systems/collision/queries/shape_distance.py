"""How far apart two entities' shapes are, or how deep in each other."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs import World
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, as_ids
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import cross, dot
from serried.kernels.primitives import copy_record, maximum, scratch, walking
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.geometry.convex import (
    BLOCK,
    FLAT,
    HALF_SPACE,
    ZERO,
    Convex,
    each,
    largest,
    set_flat,
)
from serried.systems.collision.geometry.distance import separate
from serried.systems.collision.geometry.epa import of_any
from serried.systems.collision.geometry.gjk import Gap
from serried.systems.collision.geometry.sat import Separation, gap_along, of_rounds
from serried.systems.collision.geometry.triangles import TriangleWalk
from serried.systems.collision.proxies import KIND_MASK, Shapes, bounding_box, form_of, set_part
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.queries.pairs import is_within_limit
from serried.systems.collision.shapes.kinds import WITH_ASSETS
from serried.systems.collision.shapes.routines import MISS, ShapeQuery

if TYPE_CHECKING:
    from serried.systems.collision.queries.space import Space

_MOST_LIFTS = 16
_TOLERANCE = 1e-5  # Of the size of the smaller shape.


class ShapeGaps(NamedTuple):
    """A row for each pair. An entity with no shape is infinitely far from any other."""

    distance: Array  # Negative in overlap, where it is the least move that parts two convex shapes.
    point_a: Array
    point_b: Array
    normal: Array  # From a to b.


class _Pairs(KernelArguments):
    a = span(i64)
    b = span(i64)
    distance = span(f32)
    point_a = span(Vec3)
    point_b = span(Vec3)
    normal = span(Vec3)


class _Precision(Record):
    tolerance: f32


@kernel
def _offer(a: Convex, b: Convex, best: Gap, precision: _Precision, begin: int, end: int) -> None:
    """Keep these two parts if they are nearer than the best so far. Only A may be a half space."""
    gap, found, centre = scratch(Gap, 1)[0], scratch(Separation, 1)[0], b.centre
    separate(a, b, gap)
    distance, normal = gap.distance, gap.normal
    if a.form != HALF_SPACE and distance + (a.radius + b.radius) <= precision.tolerance:
        found.tolerance, found.seed, found.hint = precision.tolerance, 1, ZERO
        if max(a.form, b.form) < BLOCK:
            of_rounds(a, b, found)
        else:
            of_any(a, b, found)
        # Lifted clear, they show where they last touch.
        distance, normal = found.gap, found.normal
        for _ in range(_MOST_LIFTS):
            b.centre += normal * (10.0 * precision.tolerance - distance)
            separate(a, b, gap)
            b.centre = centre
            # Inside a curved shape EPA can run out of corners, and this normal is then the better.
            if gap.normal == ZERO or gap_along(a, b, gap.normal) <= distance + precision.tolerance:
                break
            distance, normal = gap_along(a, b, gap.normal), gap.normal
    if distance < best.distance:
        best.distance, best.normal, best.point_a = distance, normal, gap.point_a


@inline
def _offer_to_surface(
    shapes: Shapes, index: int, body: Convex, origin: Vec3, reach: Vec3, best: Gap, precision: _Precision
) -> None:
    """The surface is A. `body` is within `reach` of `origin`, about which it is given."""
    query, detail, rotation = scratch(ShapeQuery, 1)[0], shapes.details[index], shapes.boxes[index].rotation
    copy_record(body, query.body)
    if not is_within_limit(shapes, query, origin, reach, index, max(min(best.distance, 1e15), 0.0)):
        return
    # The query says how far to look, but not how deep an overlap is.
    reach += query.tried.distance * 1.001 + 10.0 * precision.tolerance
    for triangle in walking(
        TriangleWalk, detail.address, detail.origin - origin, rotation, detail.scale, reach
    ):
        set_flat(query.convex, triangle.corners, triangle.count, triangle.normal)
        _offer(query.convex, body, best, precision)
    if query.tried.distance == 0.0 and best.distance > 0.0:  # It is buried in voxels.
        best.distance, best.normal, best.point_a = 0.0, ZERO, ZERO


@kernel
def _between(shapes: Shapes, best: Gap, a: int, b: int) -> None:
    """The form of A is no earlier than that of B. `best.point_a` is given and left in the world's frame."""
    parts, precision, one, other = (
        scratch(Convex, 2),
        scratch(_Precision, 1)[0],
        shapes.records[a],
        shapes.records[b],
    )
    size = min(one.radius, other.radius, 1e3)
    precision.tolerance, origin = _TOLERANCE * max(size, 1e-3), other.centre
    first, second, before, point = form_of(one.flags), form_of(other.flags), best.distance, best.point_a
    if second < HALF_SPACE:
        set_part(parts[1], shapes, b, origin)
        if first == FLAT:
            _offer_to_surface(shapes, a, parts[1], origin, bounding_box(shapes, b)[1], best, precision)
        else:
            set_part(parts[0], shapes, a, origin)
            _offer(parts[0], parts[1], best, precision)
        best.point_a = best.point_a + origin if best.distance < before else point
    elif first == HALF_SPACE:
        up, down = shapes.details[a].normal, shapes.details[b].normal
        is_facing = dot(up, down) < 0.0 and largest(abs(cross(up, down))) < 1e-6
        distance = dot(other.centre - one.centre, up) if is_facing else -math.inf
        if distance < before:
            best.distance, best.normal, best.point_a = distance, up, one.centre
    else:
        _from_each_triangle(shapes, best, precision, begin=a, end=b)


@kernel
def _from_each_triangle(shapes: Shapes, best: Gap, precision: _Precision, a: int, b: int) -> None:
    """For a surface A, and a B that is a surface or a half space."""
    parts, theirs, detail, (centre, half) = (
        scratch(Convex, 2),
        scratch(Gap, 1)[0],
        shapes.details[a],
        bounding_box(shapes, a),
    )
    for triangle in walking(
        TriangleWalk, detail.address, detail.origin - centre, shapes.boxes[a].rotation, detail.scale, half
    ):
        middle, reach, theirs.distance = (
            (triangle.corners[0] + triangle.corners[2]) * 0.5,
            ZERO,
            best.distance,
        )
        for at in range(triangle.count):
            triangle.corners[at] -= middle
            reach = maximum(reach, abs(triangle.corners[at]))
        set_flat(parts[1], triangle.corners, triangle.count, triangle.normal)
        if form_of(shapes.records[b].flags) == FLAT:
            _offer_to_surface(shapes, b, parts[1], centre + middle, reach, theirs, precision)
        else:
            set_part(parts[0], shapes, b, centre + middle)
            _offer(parts[0], parts[1], theirs, precision)
        if theirs.distance < best.distance:
            best.distance, best.normal = theirs.distance, -theirs.normal
            best.point_a = centre + middle + theirs.point_a + theirs.normal * theirs.distance


@inline
def _first_shape(shapes: Shapes, entity: int) -> tuple[int, bool]:
    """The first proxy that an entity owns or, if it is a part, holds; and whether it owns them."""
    index = entity & INDEX_MASK
    return i64(shapes.owned.heads[index]) if shapes.owned.heads[index] >= 0 else i64(
        shapes.first[index]
    ), shapes.owned.heads[index] >= 0


@kernel
def _measure(shapes: Shapes, pairs: _Pairs, begin: int, end: int) -> None:
    """Of pairs of shapes as near, the one with the lowest keys counts."""
    gap = scratch(Gap, 1)[0]
    for row in range(begin, end):
        distance, point, normal, keys = MISS, ZERO, ZERO, 0
        a, owns_a = _first_shape(shapes, each(pairs.a, row))
        while a >= 0:
            b, owns_b = _first_shape(shapes, each(pairs.b, row))
            while b >= 0:
                one, other, gap.distance = shapes.records[a], shapes.records[b], MISS
                is_swapped, these = form_of(one.flags) < form_of(other.flags), i64(one.key) << 32 | other.key
                if not (_lacks_asset(shapes, a) or _lacks_asset(shapes, b)):
                    _between(shapes, gap, begin=b if is_swapped else a, end=a if is_swapped else b)
                if gap.distance < distance or (gap.distance == distance < MISS and these < keys):
                    distance, point, normal, keys = gap.distance, gap.point_a, gap.normal, these
                    if is_swapped:
                        point, normal = point + normal * max(distance, -MAX_SIZE), -normal
                b = i64(shapes.owned.next[b] if owns_b else shapes.siblings[b])
            a = i64(shapes.owned.next[a] if owns_a else shapes.siblings[a])
        pairs.distance[row], pairs.normal[row], pairs.point_a[row] = distance, normal + 0.0, point
        pairs.point_b[row] = point + normal * distance if abs(distance) < MISS else point


@inline
def _lacks_asset(shapes: Shapes, index: int) -> bool:
    return (
        WITH_ASSETS >> (shapes.records[index].key & KIND_MASK) & 1 != 0 and not shapes.details[index].address
    )


def shape_distance(world: World | Space, a: Any, b: Any) -> ShapeGaps:
    """The gap between the shapes of each two entities, their parts included. Layers play no part.

    >>> world = sr.World()
    >>> ball, crate = world.spawn(sr.Sphere(1)), world.spawn(sr.Transform((4, 0, 0)), sr.Box(1))
    >>> gap = sr.shape_distance(world, ball, crate)
    >>> gap.distance.tolist(), gap.point_b.tolist()
    ([2.0], [[3.0, 0.0, 0.0]])
    """
    space, ends = QueryContext.of(world), [np.array(as_ids(each), np.int64, ndmin=1) for each in (a, b)]
    count = max(map(len, ends)) if all(map(len, ends)) else 0
    if any(len(ids) not in (1, count) for ids in ends):
        raise InvalidValue(f"shape_distance got {len(ends[0])} entities for `a` and {len(ends[1])} for `b`")
    for given in a, b:
        space.world.tables.living(given)
    if space.world.index_limit > len((collision := space.collision()).scene.shapes.first):
        collision.look_at_tables()
    found = ShapeGaps(np.empty(count, np.float32), *np.empty((3, count, 3), np.float32))
    (pairs := space.kernel_arguments(_Pairs)).update(a=ends[0], b=ends[1], **found._asdict())
    space.thread_pool.run(_measure, collision.scene.shapes, pairs, end=count, grain=64)
    return found
