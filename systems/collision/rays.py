"""The first shape along each of many rays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from serried.ecs import field_types
from serried.ecs.errors import InvalidValue
from serried.ecs.ids import NO_ENTITY
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, inverse, normalize, rotate
from serried.kernels.primitives import (
    lane_bits,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scratch,
    select,
    sqrt,
)
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import f32, i32, i64, u32
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.query_space import Arguments, QuerySpace
from serried.systems.collision.shapes import SENSOR, BoxShape, Shapes, each, largest
from serried.systems.collision.tree import STACK, Tree, curve_position

_MISS = math.inf
_SORT_FROM = 4096  # Rays from which it pays to take them in the order of the tree.


@dataclass(frozen=True)
class RayHits:
    """A row for each ray. A miss has entity `NO_ENTITY`, distance inf, and zeros for the rest."""

    entity: Array
    distance: Array
    point: Array
    normal: Array


class Rays(Bundle):
    """Of the first five, an array of length one stands for every ray."""

    origins = span(Vec3)
    directions = span(Vec3)
    max_distance = span(f32)
    mask = span(u32)
    ignore = span(i64)
    excluded: i64  # Flags that make a shape transparent.
    order = span(i64)  # A ray's index is in the bits of `index_mask`.
    index_mask: i64
    entity = span(i64)
    distance = span(f32)
    point = span(Vec3)
    normal = span(Vec3)


@inline
def _reciprocal(direction: Vec3) -> Vec3:
    """Finite, so that a ray in the plane of a face gives no NaN."""
    x, y, z = direction
    return 1.0 / Vec3(
        select(abs(x) > 1e-20, x, 1e-20), select(abs(y) > 1e-20, y, 1e-20), select(abs(z) > 1e-20, z, 1e-20)
    )


@inline
def _to_sphere(origin: Vec3, direction: Vec3, radius: float) -> float:
    """From the sphere's centre. Going by the nearest point keeps its precision from far away."""
    if dot(origin, origin) <= radius * radius:
        return 0.0
    along = -dot(origin, direction)
    nearest = origin + direction * along
    inside = radius * radius - dot(nearest, nearest)
    return max(along - sqrt(inside), 0.0) if along > 0.0 and inside >= 0.0 else _MISS


@inline
def _to_box(origin: Vec3, direction: Vec3, box: BoxShape) -> tuple[float, Vec3]:
    into_box = inverse(box.rotation)
    start, heading = rotate(into_box, origin), rotate(into_box, direction)
    enter, leave, face = 0.0, _MISS, 0
    for axis in range(3):
        if heading[axis] == 0.0:
            leave = leave if abs(start[axis]) <= box.half_extents[axis] else -1.0
            continue
        half = select(heading[axis] > 0.0, box.half_extents[axis], -box.half_extents[axis])
        near = (-half - start[axis]) / heading[axis]
        enter, face = (near, axis) if near > enter else (enter, face)
        leave = min(leave, (half - start[axis]) / heading[axis])
    outward = Vec3(face == 0, face == 1, face == 2) * select(heading[face] > 0.0, -1.0, 1.0)
    return enter if enter <= leave else _MISS, rotate(box.rotation, outward)


@inline
def first_hit(
    shapes: Shapes,
    tree: Tree,
    origin: Vec3,
    direction: Vec3,
    limit: float,
    mask: int,
    ignore: int,
    excluded: int,
) -> tuple[int, float]:
    """The shape, or -1, and the distance. Of shapes as near, the lowest id wins, whatever the tree's order."""
    stack, entries = scratch(i32, STACK), scratch(f32, STACK)
    stack[0], entries[0], depth, best = 0, 0.0, 1, -1
    scale = _reciprocal(direction)
    while depth:
        depth -= 1
        if entries[depth] > limit:
            continue
        node, base = tree.nodes[stack[depth]], depth
        to_low, to_high = (node.low - origin) * scale, (node.high - origin) * scale
        near, far = minimum(to_low, to_high), maximum(to_low, to_high)
        # The allowance covers the rounding of a long ray.
        enter = maximum(maximum(near.x, near.y), maximum(near.z, 0.0)) * 0.999999
        bits = lane_bits(enter <= minimum(minimum(far.x, far.y), minimum(far.z, limit))) & node.used
        while bits:
            lane = lowest_bit(bits)
            bits &= bits - 1
            child = node.child[lane]
            if child >= 0:
                # Keep the nearest on top.
                at = depth
                while at > base and entries[at - 1] < enter[lane]:
                    stack[at], entries[at] = stack[at - 1], entries[at - 1]
                    at -= 1
                stack[at], entries[at] = child, enter[lane]
                depth += 1
                continue
            shape = shapes.records[~child]
            if ~child < shapes.box_count:
                distance = _to_box(origin - shape.centre, direction, shapes.boxes[~child])[0]
            else:
                distance = _to_sphere(origin - shape.centre, direction, shape.radius)
            is_nearer = distance < limit or (
                distance == limit and (best < 0 or shape.entity < shapes.records[best].entity)
            )
            if is_nearer and shape.member & mask and shape.entity != ignore and not shape.flags & excluded:
                best, limit = i64(~child), distance
    return best, limit


@kernel
def _assign_order(tree: Tree, rays: Rays, begin: int, end: int) -> None:
    for ray in range(begin, end):
        rays.order[ray] = (
            curve_position(tree, each(rays.origins, ray)) << tree.index_bits & ~rays.index_mask | ray
        )


@kernel
def _cast(shapes: Shapes, tree: Tree, rays: Rays, begin: int, end: int) -> None:
    for at in range(begin, end):
        ray, ahead = rays.order[at] & rays.index_mask, rays.order[min(at + 4, end - 1)] & rays.index_mask
        prefetch(rays.origins, ahead)
        prefetch(rays.directions, ahead)
        origin, direction = each(rays.origins, ray), each(rays.directions, ray)
        longest = largest(abs(direction))
        direction = normalize(direction / max(longest, 1e-37))
        limit = min(each(rays.max_distance, ray), 3e38) if longest > 0.0 else 0.0
        index, distance = first_hit(
            shapes,
            tree,
            origin,
            direction,
            limit,
            each(rays.mask, ray),
            each(rays.ignore, ray),
            rays.excluded,
        )
        if index < 0:
            rays.entity[ray], rays.distance[ray], rays.point[ray], rays.normal[ray] = (
                NO_ENTITY,
                _MISS,
                0.0,
                0.0,
            )
            continue
        shape, normal = shapes.records[index], 0.0 - direction
        if distance > 0.0 and index < shapes.box_count:
            normal = _to_box(origin - shape.centre, direction, shapes.boxes[index])[1]
        elif distance > 0.0 and shape.radius > 0.0:
            normal = normalize(origin - shape.centre + direction * distance)
        rays.entity[ray], rays.distance[ray] = shape.entity, distance
        rays.point[ray], rays.normal[ray] = origin + direction * distance, normal + 0.0


_ANY = None, None
_ARGUMENTS = Arguments(
    "raycast",
    origins=(field_types.vec3, *_ANY),
    directions=(field_types.vec3, *_ANY),
    max_distance=(field_types.f32, *_ANY),
    mask=(field_types.u32, *_ANY),
    ignore=(field_types.EntityId, *_ANY),
)


def raycast(
    world: World,
    origins: Any,
    directions: Any,
    max_distance: Any = math.inf,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> RayHits:
    """The nearest hit of each ray, as the columns stand now. Each argument is one for all, or one per ray.

    Directions may have any length; distances are in metres. A ray that starts in a shape hits it at distance
    0, with the normal against the ray. `ignore` is an entity to pass through, such as the one that shoots.

    >>> world = sr.World()
    >>> wall = world.spawn(sr.Transform(position=(5, 0, 0)), sr.Box())
    >>> sr.raycast(world, (0, 0, 0), [(1, 0, 0), (0, 1, 0)]).distance
    array([4.5, inf], dtype=float32)
    """
    space = QuerySpace.of(world)
    rows, given = _ARGUMENTS.check(
        origins=origins, directions=directions, max_distance=max_distance, mask=mask, ignore=ignore
    )
    if (given["max_distance"] < 0).any():
        raise InvalidValue(f"raycast: `max_distance` must be zero or more, not {given['max_distance'].min()}")
    count = 1 if rows is None else rows
    shapes = space.indexed(world, count)
    hits = RayHits(
        np.full(count, NO_ENTITY, np.int64),
        np.full(count, _MISS, np.float32),
        np.zeros((count, 3), np.float32),
        np.zeros((count, 3), np.float32),
    )
    if shapes.count:
        rays = Rays(**given, **vars(hits), excluded=0 if sensors else SENSOR)
        rays.update(order=np.arange(count), index_mask=(1 << count.bit_length()) - 1)
        if min(count, shapes.count) >= _SORT_FROM:
            world.team.run(_assign_order, space.tree, rays, end=count, grain=8192)
            rays.order.sort()
        world.team.run(_cast, shapes, space.tree, rays, end=count, grain=256)
    return hits
