"""The first shape along each of many rays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs.ids import NO_ENTITY
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import dot, normalize
from serried.kernels.primitives import (
    LANES,
    append_lanes,
    invoke,
    lane_bits,
    least_lane,
    lowest_bit,
    maximum,
    minimum,
    prefetch,
    record_at,
    scratch,
    select,
)
from serried.kernels.records import Array, Record
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.team import Team
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision import ray_grid
from serried.systems.collision.arguments import checked
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.descent import reciprocal
from serried.systems.collision.probing import (
    MISS,
    RAY,
    Probe,
    Scene,
    aim,
    part_of,
    shapes_of,
    to_box,
    to_sphere,
    try_shape,
)
from serried.systems.collision.query_space import QuerySpace
from serried.systems.collision.ray_grid import Rays
from serried.systems.collision.searches import all_of_each
from serried.systems.collision.shapes import (
    BOX,
    KIND_BITS,
    KIND_MASK,
    SENSOR,
    SPHERE,
    Shapes,
    each,
    group_of,
    largest,
)
from serried.systems.collision.tree import NO_SPHERE, STACK, Node, Tree, build, curve_position

if TYPE_CHECKING:
    from serried.systems.collision.space import Space

_ERROR = 1e-6  # Relative to the distance along a ray.
_IN_FLIGHT = 4
_ALL_STACKS = _IN_FLIGHT * STACK
_SORT_FROM = 4096  # Rays from which it pays to take them in the order of the tree.


@dataclass(frozen=True)
class RayHits:
    """A row for each query. A miss has entity `NO_ENTITY`, distance inf, and zeros for the rest."""

    entity: Array
    distance: Array
    point: Array
    normal: Array
    part: Array  # The entity that has the shape: `entity`, or in a group a descendant of it.


class AllHits(NamedTuple):
    """A row for each ray and each entity that it meets, sorted by ray and then by distance."""

    query: Array  # The row of the arguments.
    entity: Array
    distance: Array
    point: Array
    normal: Array
    part: Array  # The entity that has the shape: `entity`, or in a group a descendant of it.


def misses(space: QuerySpace, count: int) -> RayHits:
    entities = np.full(count, NO_ENTITY, np.int64)
    return RayHits(
        entities,
        np.full(count, MISS, np.float32),
        np.zeros((count, 3), np.float32),
        np.zeros((count, 3), np.float32),
        entities.copy() if len(space.scene.live) else entities,
    )


class Flight(Record):
    """A ray on its way through the tree."""

    origin: Vec3
    limit: f32  # The distance to the nearest hit so far.
    direction: Vec3
    best: i32  # That hit's shape, or -1.
    scale: Vec3  # One over the direction.
    entry: f32  # The distance at which it enters `child`, or inf if it has to go back to its stack.
    child: i32
    normal: Vec3  # Of the nearest hit, if that is neither a sphere nor a box.
    distance: f32
    ray: i64
    top: i64  # The end of its stack of children and their entries.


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
    entry = least_lane(select(enter <= leave, select(passes_by, MISS, enter), MISS))
    first = met & lane_bits(enter == entry)
    nearest = lowest_bit((first if first else met) | 1 << LANES - 1)
    flight.entry = entry if met else MISS
    flight.child, others = node.child[nearest], met & ~(1 << nearest)
    append_lanes(children, flight.top, node.child, others)
    flight.top = append_lanes(entries, flight.top, enter, others)


@kernel
def _try_further(scene: Scene, rays: Rays, flight: Flight, index: int, end: int) -> int:
    """Try a shape past spheres and boxes. The flight has the outcome only if that is its best so far."""
    probe, records = scratch(Probe, 1)[0], shapes_of(scene).records
    probe.origin, probe.direction, probe.limit = flight.origin, flight.direction, flight.limit
    probe.half, probe.radius, probe.rotation = 0.0, 0.0, Quat(0.0, 0.0, 0.0, 1.0)
    probe.mask, probe.ignore = each(rays.mask, flight.ray), each(rays.ignore, flight.ray)
    probe.excluded, probe.takes_any = rays.excluded, rays.takes_any
    aim(scene, probe, RAY)
    if try_shape(scene, probe, RAY, index) and _beats(flight, records, index, probe.tried.distance):
        flight.normal = probe.tried.normal
        _take(flight, rays, index, probe.tried.distance)
    return 0


@inline
def _beats(flight: Flight, records: Array, index: int, distance: float) -> bool:
    """Of shapes as near, the lowest id wins, whatever the tree's order."""
    if distance == flight.limit:
        return flight.best < 0 or records[index].entity < records[flight.best].entity
    return distance < flight.limit


@inline
def _take(flight: Flight, rays: Rays, index: int, distance: float) -> None:
    flight.best, flight.distance, flight.limit = index, distance, -1.0 if rays.takes_any else distance


@inline
def _try_shape(flight: Flight, shapes: Shapes, rays: Rays, index: int) -> None:
    shape, ray = shapes.records[index], flight.ray
    if index >= shapes.box_count:
        distance = to_sphere(flight.origin - shape.centre, flight.direction, shape.radius)
    elif shape.flags & KIND_MASK == BOX:
        distance = to_box(flight.origin - shape.centre, flight.direction, shapes.boxes[index])[0]
    else:
        invoke(rays.further, rays.scene, rays, flight, index, 0)
        return
    is_seen = shape.member & each(rays.mask, ray) != 0 and not shape.flags & rays.excluded
    if _beats(flight, shapes.records, index, distance) and is_seen and shape.entity != each(rays.ignore, ray):
        _take(flight, rays, index, distance)


@inline
def _launch(flight: Flight, rays: Rays, ray: int) -> None:
    direction = each(rays.directions, ray)
    longest = largest(abs(direction))
    flight.origin, flight.direction = each(rays.origins, ray), normalize(direction / max(longest, 1e-37))
    flight.scale, flight.ray, flight.best = reciprocal(flight.direction), ray, -1
    flight.child, flight.entry = 0, 0.0
    flight.limit = min(each(rays.max_distance, ray), 3e38) if longest > 0.0 else 0.0
    prefetch(rays.entity, ray)
    prefetch(rays.distance, ray)
    prefetch(rays.point, ray)
    prefetch(rays.normal, ray)


@inline
def _report(flight: Flight, shapes: Shapes, rays: Rays) -> None:
    ray, index, distance, direction = flight.ray, flight.best, flight.distance, flight.direction
    if index < 0:
        rays.entity[ray], rays.distance[ray] = NO_ENTITY, MISS
        rays.point[ray], rays.normal[ray] = 0.0, 0.0
        return
    shape, normal = shapes.records[index], -direction
    if shape.flags & KIND_MASK > BOX:
        normal = flight.normal
    elif distance > 0.0 and index < shapes.box_count:
        normal = to_box(flight.origin - shape.centre, direction, shapes.boxes[index])[1]
    elif distance > 0.0 and shape.radius > 0.0:
        normal = normalize(flight.origin - shape.centre + direction * distance)
    rays.entity[ray], rays.distance[ray] = shape.entity, distance
    rays.part[ray] = part_of(record_at(Scene, rays.scene), index)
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
        flight.ray, flight.top, flight.entry, flight.limit = -1, turn * STACK, MISS, 0.0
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
                if len(tree.roots):  # As `root_for`.
                    root = children[flight.top] = group_of(shapes, each(rays.ignore, flight.ray))
                    entries[flight.top], flight.top = 0.0, flight.top + (root > 0)
            if flight.child < 0:
                _try_shape(flight, shapes, rays, ~flight.child)
                flight.entry = MISS
            else:
                _open_node(flight, tree.nodes[flight.child], children, entries)
                prefetch(shapes.records, max(~flight.child, 0))
                prefetch(tree.nodes, max(flight.child, 0))


def _cast_all(query: str, world: Any, sensors: bool, **arguments: Any) -> RayHits:
    space = QuerySpace.of(world)
    count, given = checked(query, **arguments)
    shapes, rays, team, left_out = space.collected(), space.bundle(Rays), space.team, None
    spheres = 0 if shapes.worlds else shapes.count - shapes.box_count  # The grid cannot tell worlds apart.
    if ray_grid.LEAST <= spheres <= 4 * count and count >= ray_grid.LEAST:
        left_out = ray_grid.build(space.bundle(ray_grid.RayGrid), shapes, team)
    hits = misses(space, count)
    rays.update(**given, **vars(hits), excluded=0 if sensors else SENSOR, takes_any=query == "raycast_any")
    rays.update(order=np.arange(count), index_mask=(1 << count.bit_length()) - 1, scene=space.scene.address)
    if further := shapes.present & ~(1 << SPHERE | 1 << BOX):
        space.make_ready(RAY, True, further)
        rays.further = _try_further.entry.address
    if left_out is None:
        space.index(count)
        _cast_in_tree(shapes, space.tree, shapes.count, rays, team)
        return hits
    if len(left_out):
        build(space.bundle(Tree), shapes, left_out, team)
        _cast_in_tree(shapes, space.bundle(Tree), len(left_out), rays, team)
    ray_grid.cast(space.bundle(ray_grid.RayGrid), shapes, rays, team)
    return hits


def _cast_in_tree(shapes: Shapes, tree: Tree, members: int, rays: Rays, team: Team) -> None:
    count = len(rays.order) if members else 0
    if min(count, members) >= _SORT_FROM:
        team.run(_assign_order, tree, rays, end=count, grain=8192)
        rays.order.sort()
    team.run(_cast, shapes, tree, rays, end=count, grain=256)


def raycast(
    world: World | Space,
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
    rays = {"origins": origins, "directions": directions, "max_distance": max_distance}
    return _cast_all("raycast", world, sensors, **rays, mask=mask, ignore=ignore)


def raycast_any(
    world: World | Space,
    origins: Any,
    directions: Any,
    max_distance: Any = math.inf,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Array:
    """Whether each ray hits anything, as for a line of sight. It stops at the first hit that it finds."""
    rays = {"origins": origins, "directions": directions, "max_distance": max_distance}
    return _cast_all("raycast_any", world, sensors, **rays, mask=mask, ignore=ignore).entity != NO_ENTITY


def raycast_all(
    world: World | Space,
    origins: Any,
    directions: Any,
    max_distance: Any = math.inf,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> AllHits:
    """Where each ray first meets each entity along it."""
    space, rays = QuerySpace.of(world), {"origins": origins, "directions": directions}
    count, given = checked("raycast_all", **rays, max_distance=max_distance, mask=mask, ignore=ignore)
    probes = space.probes(RAY, count, sensors, given)
    found = space.finder.run(
        space.team, all_of_each, space.scene, probes, count=count, has_repeats=True, with_normals=True
    )
    starts, ways = (given[name].take(found.query, axis=0, mode="clip") for name in rays)
    points = starts + normalize(ways.astype(np.float64)) * found.distance[:, None]
    live = space.scene.live
    parts = live[space.shapes.records["part"][found.shape] >> KIND_BITS] if len(live) else found.entity
    return AllHits(*found[:3], points.astype(np.float32), found.normal, parts)
