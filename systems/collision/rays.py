"""The first shape along each of many rays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs.ids import NO_ENTITY
from serried.ecs.world import World
from serried.kernels.maths import normalize
from serried.kernels.records import Array, allocate_together, dtype_of
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision import ray_grid, ray_tree, tree
from serried.systems.collision.arguments import checked
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.flights import Rays, try_further
from serried.systems.collision.probing import RAY
from serried.systems.collision.query_space import QuerySpace
from serried.systems.collision.ray_grid import RayGrid
from serried.systems.collision.searches import all_of_each
from serried.systems.collision.shapes import BOX, KIND_BITS, SENSOR, SPHERE
from serried.systems.collision.sorting import Sorter

if TYPE_CHECKING:
    from serried.systems.collision.space import Space

_HIT_COLUMNS = [dtype_of(kind) for kind in (i64, f32, Vec3, Vec3, i64)]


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


def blank_hits(space: QuerySpace, count: int) -> RayHits:
    """For a kernel to fill in."""
    entity, distance, point, normal, part = allocate_together(_HIT_COLUMNS, count)
    return RayHits(entity, distance, point, normal, part if len(space.scene.live) else entity)


def _cast_all(query: str, world: Any, sensors: bool, **arguments: Any) -> RayHits:
    space = QuerySpace.of(world)
    count, given = checked(query, **arguments)
    shapes, rays, grid, team = space.collected(), space.bundle(Rays), space.bundle(RayGrid), space.team
    hits = blank_hits(space, count)
    rays.update(**given, **vars(hits), excluded=0 if sensors else SENSOR, takes_any=query == "raycast_any")
    rays.update(order=np.arange(count, dtype=np.int32), scene=space.scene.address, has_answers=False)
    if further := shapes.present & ~(1 << SPHERE | 1 << BOX):
        space.make_ready(RAY, True, further)
        rays.further = try_further.entry.address
    if (left_out := ray_grid.build(grid, shapes, count, team)) is None:
        space.index(count)
        ray_tree.cast(space.tree, shapes, rays, space.bundle(Sorter), team)
        return hits
    ray_grid.cast(grid, shapes, rays, space.bundle(Sorter), team)
    if len(left_out):
        rays.has_answers = True
        tree.build(space.bundle(tree.Tree), shapes, left_out, team)
        ray_tree.cast(space.bundle(tree.Tree), shapes, rays, space.bundle(Sorter), team)
    return hits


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
