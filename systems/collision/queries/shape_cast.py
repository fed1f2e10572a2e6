"""The first shape that a moving sphere, capsule or box meets, and the nearest to a point."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

from serried.ecs import NO_ENTITY, World
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.queries.arguments import UNTURNED, checked
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.queries.rays.casts import RayHits, blank_hits, one_answer
from serried.systems.collision.queries.searches import first_of_each
from serried.systems.collision.queries.single import SingleQuery
from serried.systems.collision.shapes.routines import GAP, SWEEP

if TYPE_CHECKING:
    from serried.systems.collision.queries.space import Space


def _first(query: str, question: int, world: Any, sensors: bool, **arguments: Any) -> RayHits:
    space = QueryContext.of(world)
    if (single := space.kept(SingleQuery)).set_named(sensors, False, arguments):
        return one_answer(single, space, question)
    count, given = checked(query, **arguments)
    (scene, queries), hits = space.queries(question, count, sensors, given), blank_hits(count)
    queries.update(**vars(hits))
    space.thread_pool.run(first_of_each, scene, queries, end=count, grain=64)
    return hits


def sphere_cast(
    world: World | Space,
    origins: Any,
    directions: Any,
    radii: Any,
    max_distance: Any = math.inf,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> RayHits:
    """How far each sphere can move, and the point and normal of what stops it.

    One that starts in touch with a shape hits it at distance 0, with the normal against its direction.

    >>> world = sr.World()
    >>> wall = world.spawn(sr.Transform(position=(5, 0, 0)), sr.Box())
    >>> sr.sphere_cast(world, (0, 0, 0), (1, 0, 0), 1).distance
    array([3.5], dtype=float32)
    """
    path = {"origins": origins, "directions": directions, "max_distance": max_distance}
    return _first("sphere_cast", SWEEP, world, sensors, **path, radii=radii, mask=mask, ignore=ignore)


def capsule_cast(
    world: World | Space,
    origins: Any,
    directions: Any,
    radii: Any,
    half_heights: Any,
    max_distance: Any = math.inf,
    *,
    rotations: Any = UNTURNED,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> RayHits:
    """As `sphere_cast`, for capsules along their own y."""
    path = {"origins": origins, "directions": directions, "max_distance": max_distance}
    body = {"radii": radii, "half_heights": half_heights, "rotations": rotations}
    return _first("capsule_cast", SWEEP, world, sensors, **path, **body, mask=mask, ignore=ignore)


def box_cast(
    world: World | Space,
    origins: Any,
    directions: Any,
    half_extents: Any,
    max_distance: Any = math.inf,
    *,
    rotations: Any = UNTURNED,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> RayHits:
    """As `sphere_cast`, for boxes."""
    path = {"origins": origins, "directions": directions, "max_distance": max_distance}
    body = {"half_extents": half_extents, "rotations": rotations}
    return _first("box_cast", SWEEP, world, sensors, **path, **body, mask=mask, ignore=ignore)


def closest_point(
    world: World | Space,
    points: Any,
    max_distance: Any = math.inf,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> RayHits:
    """The nearest point of any shape. From inside one it is the point itself, with a normal of zero."""
    given = {"points": points, "max_distance": max_distance, "mask": mask, "ignore": ignore}
    return _first("closest_point", GAP, world, sensors, **given)
