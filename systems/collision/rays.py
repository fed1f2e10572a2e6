"""The first shape along each of many rays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from serried.ecs import field_types
from serried.ecs.errors import InvalidValue
from serried.ecs.fields import FieldOptions
from serried.ecs.ids import NO_ENTITY
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, inverse, normalize, rotate
from serried.kernels.primitives import (
    LANES,
    append_lanes,
    lane_bits,
    least_lane,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    scratch,
    select,
    sqrt,
)
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, i32, i64, u32
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.query_space import ANY, MASK, Arguments, QuerySpace
from serried.systems.collision.shapes import SENSOR, BoxShape, Shapes, each, largest
from serried.systems.collision.tree import NO_SPHERE, STACK, Node, Tree, curve_position

_MISS = math.inf
_ERROR = 1e-6  # Relative to the distance along a ray.
_IN_FLIGHT = 4
_ALL_STACKS = _IN_FLIGHT * STACK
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


class Flight(Record):
    """A ray on its way through the tree."""

    origin: Vec3
    limit: f32  # The distance to the nearest hit so far.
    direction: Vec3
    best: i32  # That hit's shape, or -1.
    scale: Vec3  # One over the direction.
    entry: f32  # The distance at which it enters `child`, or inf if it has to go back to its stack.
    child: i32
    ray: i64
    top: i64  # The end of its stack of children and their entries.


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
def _open_node(flight: Flight, node: Node, children: Array, entries: Array) -> None:
    """Go on to the nearest child that the ray meets, and push the others. A NaN rules nothing out."""
    offsets = node.centre - flight.origin
    middles, halves = offsets * flight.scale, node.reach * abs(flight.scale)
    near, far = middles - halves, middles + halves
    enter = maximum(near.x, maximum(near.y, maximum(near.z, 0.0))) * (1.0 - _ERROR)
    leave = minimum(far.x, minimum(far.y, minimum(far.z, flight.limit)))
    # Half the rays that meet a sphere's box miss the sphere, and its record is far away in memory.
    along = dot(offsets, flight.direction)
    aside, radius = offsets - along * flight.direction, node.radius + abs(along) * _ERROR
    passes_by = (dot(aside, aside) > radius * radius) & (node.radius < NO_SPHERE)
    met = lane_bits(enter <= leave) & ~lane_bits(passes_by) & node.used
    entry = least_lane(select(enter <= leave, select(passes_by, _MISS, enter), _MISS))
    first = met & lane_bits(enter == entry)
    nearest = lowest_bit((first if first else met) | 1 << LANES - 1)
    flight.entry = entry if met else _MISS
    flight.child, others = node.child[nearest], met & ~(1 << nearest)
    append_lanes(children, flight.top, node.child, others)
    flight.top = append_lanes(entries, flight.top, enter, others)


@inline
def _try_shape(flight: Flight, shapes: Shapes, rays: Rays, index: int) -> None:
    """Of shapes as near, the lowest id wins, whatever the tree's order."""
    shape, ray = shapes.records[index], flight.ray
    if index < shapes.box_count:
        distance = _to_box(flight.origin - shape.centre, flight.direction, shapes.boxes[index])[0]
    else:
        distance = _to_sphere(flight.origin - shape.centre, flight.direction, shape.radius)
    is_nearer = distance < flight.limit
    if distance == flight.limit:
        is_nearer = flight.best < 0 or shape.entity < shapes.records[flight.best].entity
    is_seen = shape.member & each(rays.mask, ray) != 0 and not shape.flags & rays.excluded
    if is_nearer and is_seen and shape.entity != each(rays.ignore, ray):
        flight.best, flight.limit = index, distance


@inline
def _launch(flight: Flight, rays: Rays, ray: int) -> None:
    direction = each(rays.directions, ray)
    longest = largest(abs(direction))
    flight.origin, flight.direction = each(rays.origins, ray), normalize(direction / max(longest, 1e-37))
    flight.scale, flight.ray, flight.best = _reciprocal(flight.direction), ray, -1
    flight.child, flight.entry = 0, 0.0
    flight.limit = min(each(rays.max_distance, ray), 3e38) if longest > 0.0 else 0.0
    prefetch(rays.entity, ray)
    prefetch(rays.distance, ray)
    prefetch(rays.point, ray)
    prefetch(rays.normal, ray)


@inline
def _report(flight: Flight, shapes: Shapes, rays: Rays) -> None:
    ray, index, distance, direction = flight.ray, flight.best, flight.limit, flight.direction
    if index < 0:
        rays.entity[ray], rays.distance[ray] = NO_ENTITY, _MISS
        rays.point[ray], rays.normal[ray] = 0.0, 0.0
        return
    shape, normal = shapes.records[index], -direction
    if distance > 0.0 and index < shapes.box_count:
        normal = _to_box(flight.origin - shape.centre, direction, shapes.boxes[index])[1]
    elif distance > 0.0 and shape.radius > 0.0:
        normal = normalize(flight.origin - shape.centre + direction * distance)
    rays.entity[ray], rays.distance[ray] = shape.entity, distance
    rays.point[ray], rays.normal[ray] = flight.origin + direction * distance, normal + 0.0


@kernel
def _assign_order(tree: Tree, rays: Rays, begin: int, end: int) -> None:
    for ray in range(begin, end):
        rays.order[ray] = (
            curve_position(tree, each(rays.origins, ray)) << tree.index_bits & ~rays.index_mask | ray
        )


@kernel
def _cast(shapes: Shapes, tree: Tree, rays: Rays, begin: int, end: int) -> None:
    """Several rays take a step in turn. Each step waits on the one before, so a lone ray idles the core."""
    flights = scratch(Flight, _IN_FLIGHT)
    children, entries = scratch(i32, _ALL_STACKS), scratch(f32, _ALL_STACKS)
    for turn in range(_IN_FLIGHT):
        flight = flights[turn]
        flight.ray, flight.top, flight.entry, flight.limit = -1, turn * STACK, _MISS, 0.0
    launched = landed = begin
    while landed < end:
        for turn in range(_IN_FLIGHT):
            flight = flights[turn]
            while flight.entry > flight.limit and flight.top > turn * STACK:
                flight.top -= 1
                flight.child, flight.entry = children[flight.top], entries[flight.top]
            if flight.entry > flight.limit:
                if flight.ray >= 0:
                    _report(flight, shapes, rays)
                    flight.ray, landed = -1, landed + 1
                if launched == end:
                    continue
                ahead = rays.order[min(launched + _IN_FLIGHT, end - 1)] & rays.index_mask
                prefetch(rays.origins, ahead)
                prefetch(rays.directions, ahead)
                _launch(flight, rays, rays.order[launched] & rays.index_mask)
                launched += 1
            if flight.child < 0:
                _try_shape(flight, shapes, rays, ~flight.child)
                flight.entry = _MISS
            else:
                _open_node(flight, tree.nodes[flight.child], children, entries)
                prefetch(shapes.records, max(~flight.child, 0))
                prefetch(tree.nodes, max(flight.child, 0))


_ARGUMENTS = Arguments(
    "raycast",
    origins=(field_types.vec3, ANY),
    directions=(field_types.vec3, ANY),
    max_distance=(field_types.f32, FieldOptions(math.inf)),
    mask=MASK,
    ignore=(field_types.EntityId, FieldOptions(NO_ENTITY)),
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
    count, given = _ARGUMENTS.check(
        origins=origins, directions=directions, max_distance=max_distance, mask=mask, ignore=ignore
    )
    if (given["max_distance"] < 0).any():
        raise InvalidValue(f"raycast: `max_distance` must be zero or more, not {given['max_distance'].min()}")
    shapes = space.indexed(world, count)
    hits = RayHits(
        np.full(count, NO_ENTITY, np.int64),
        np.full(count, _MISS, np.float32),
        np.zeros((count, 3), np.float32),
        np.zeros((count, 3), np.float32),
    )
    if shapes.count:
        rays = space.bundle(Rays)
        rays.update(**given, **vars(hits), excluded=0 if sensors else SENSOR)
        rays.update(order=np.arange(count), index_mask=(1 << count.bit_length()) - 1)
        if min(count, shapes.count) >= _SORT_FROM:
            world.team.run(_assign_order, space.tree, rays, end=count, grain=8192)
            rays.order.sort()
        world.team.run(_cast, shapes, space.tree, rays, end=count, grain=256)
    return hits
