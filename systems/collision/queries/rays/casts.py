"""The first shape along each of many rays."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.kernels.maths import normalize
from serried.kernels.records import Array, allocate_together, dtype_of
from serried.kernels.scalars import f32, i64
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.bvh import build_tree, new_tree
from serried.systems.collision.broad.sorting import Sorter
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.proxies import SENSOR
from serried.systems.collision.queries.arguments import checked
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.queries.rays import bvh as ray_bvh
from serried.systems.collision.queries.rays import grid as ray_grid
from serried.systems.collision.queries.rays.state import Rays
from serried.systems.collision.queries.results import ResultBuffer
from serried.systems.collision.queries.searches import all_of_each
from serried.systems.collision.queries.single import NO_BODY, SingleQuery
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.shapes.routines import RAY

if TYPE_CHECKING:
    from serried.systems.collision.queries.space import Space

_HIT_COLUMNS = [dtype_of(kind) for kind in (i64, f32, Vec3, Vec3, i64)]


@dataclass(frozen=True)
class RayHits:
    """A row for each query. A miss has entity `NO_ENTITY`, distance inf, and zeros for the rest."""

    entity: Array
    distance: Array
    point: Array
    normal: Array
    part: Array  # The entity that has the shape: `entity`, or in a group a descendant of it.

    def __bool__(self) -> bool:
        """Whether any ray hit."""
        return bool(np.isfinite(self.distance).any())


class AllHits(NamedTuple):
    """A row for each ray and each entity that it meets, sorted by ray and then by distance."""

    query: Array  # The row of the arguments.
    entity: Array
    distance: Array
    point: Array
    normal: Array
    part: Array  # The entity that has the shape: `entity`, or in a group a descendant of it.

    def __bool__(self) -> bool:
        """Whether anything was found."""
        return bool((self.entity != NO_ENTITY).any())


def blank_hits(count: int) -> RayHits:
    """For a kernel to fill in."""
    return RayHits(*allocate_together(_HIT_COLUMNS, count))


class _SphereGrid:
    """The grid of a scene's spheres and the tree of its other shapes, for as long as nothing changes."""

    def __init__(self, thread_pool: ThreadPool) -> None:
        self.grid, self.tree, self.is_usable = ray_grid.RayGrid(), new_tree(thread_pool), False
        self._made_for: tuple[Any, int] = None, 0

    def suits(self, scene: CollisionScene, thread_pool: ThreadPool) -> bool:
        if self._made_for[0] is not scene or self._made_for[1] != scene.version:
            self._made_for, left_out = (None, 0), ray_grid.build(self.grid, scene.shapes, thread_pool)
            if left_out is not None:
                self.tree.members = left_out
                build_tree(scene.shapes, self.tree, begin=True, end=len(left_out))
            self._made_for, self.is_usable = (scene, scene.version), left_out is not None
        return self.is_usable


def _cast_all(query: str, space: QueryContext, sensors: bool, **arguments: Any) -> RayHits:
    count, given = checked(query, **arguments)
    collision, rays, sorter, thread_pool = (
        space.collision(),
        space.kernel_arguments(Rays),
        space.kernel_arguments(Sorter),
        space.thread_pool,
    )
    scene, hits = collision.scene, blank_hits(count)
    rays.update(**given, **vars(hits), excluded=0 if sensors else SENSOR, takes_any=query == "raycast_any")
    rays.update(order=np.arange(count, dtype=np.int32), has_answers=False)
    if ray_grid.is_worth_trying(scene, count) and (spheres := space.kept(_SphereGrid)).suits(
        scene, thread_pool
    ):
        ray_grid.cast(spheres.grid, scene.shapes, rays, sorter, thread_pool)
        rays.has_answers, trees = True, [spheres.tree]
    else:
        trees = [collision.prepare_trees(count).still, scene.moving]
    for tree in trees:
        if tree.root_count > 1 or tree.nodes["used"][0] or not (rays.has_answers or scene.proxy_count):
            ray_bvh.cast(tree, scene.shapes, rays, sorter, thread_pool)
            rays.has_answers = True
    return hits


def one_answer(single: SingleQuery, space: QueryContext, question: int) -> RayHits:
    single.ask(space.collision().prepare_trees(1), question)
    row = single.answer.copy()
    return RayHits(row["entity"], row["distance"], row["point"], row["normal"], row["part"])


def _cast(query: str, world: Any, origins: Any, directions: Any, *wanted: Any) -> RayHits:
    """Games cast one ray at a time too, and then most of the cost would be in making ready for many."""
    space, (max_distance, mask, ignore, sensors) = QueryContext.of(world), wanted
    single = space.kept(SingleQuery)
    if single.set(origins, directions, *NO_BODY, *wanted, query == "raycast_any"):
        return one_answer(single, space, RAY)
    rays = {"origins": origins, "directions": directions, "max_distance": max_distance}
    return _cast_all(query, space, sensors, **rays, mask=mask, ignore=ignore)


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
    return _cast("raycast", world, origins, directions, max_distance, mask, ignore, sensors)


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
    return (
        _cast("raycast_any", world, origins, directions, max_distance, mask, ignore, sensors).entity
        != NO_ENTITY
    )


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
    space, rays = QueryContext.of(world), {"origins": origins, "directions": directions}
    count, given = checked("raycast_all", **rays, max_distance=max_distance, mask=mask, ignore=ignore)
    scene, queries = space.queries(RAY, count, sensors, given)
    found = space.kept(ResultBuffer).run(
        all_of_each, scene, queries, count=count, has_repeats=True, with_normals=True
    )
    starts, ways = (given[name].take(found.query, axis=0, mode="clip") for name in rays)
    points = starts + normalize(ways.astype(np.float64)) * found.distance[:, None]
    return AllHits(
        found.query, found.entity, found.distance, points.astype(np.float32), found.normal, found.part
    )
