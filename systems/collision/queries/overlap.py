"""Which entities spheres, capsules, boxes and points overlap. Touching counts."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.kernels.records import Array
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.queries.arguments import UNTURNED, checked
from serried.systems.collision.queries.context import QueryContext
from serried.systems.collision.queries.results import ResultBuffer
from serried.systems.collision.queries.searches import all_of_each
from serried.systems.collision.queries.single import SingleQuery
from serried.systems.collision.shapes.routines import GAP, INSIDE

if TYPE_CHECKING:
    from serried.systems.collision.queries.space import Space


class Overlaps(NamedTuple):
    """A row for each query and entity that overlap, sorted by query and then by entity."""

    query: Array  # The row of the arguments.
    entity: Array

    def __bool__(self) -> bool:
        """Whether anything was found."""
        return bool((self.entity != NO_ENTITY).any())


def _overlaps(query: str, question: int, world: Any, sensors: bool, **arguments: Any) -> Overlaps:
    space = QueryContext.of(world)
    if (single := space.kept(SingleQuery)).set_named(sensors, True, arguments):
        ids = single.ask_all(space.collision().prepare_trees(1), question)
        if ids is not None:
            return Overlaps(np.zeros(len(ids), np.int64), ids)
    count, given = checked(query, **arguments)
    scene, queries = space.queries(question, count, sensors, given)
    queries.takes_any = True
    found = space.kept(ResultBuffer).run(
        all_of_each, scene, queries, count=count, has_repeats=True, by_distance=False
    )
    return Overlaps(found.query, found.entity)


def overlap_sphere(
    world: World | Space,
    centres: Any,
    radii: Any,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Overlaps:
    """The entities that each sphere overlaps, among the members of the layers in `mask`.

    >>> world = sr.World()
    >>> crate = world.spawn(sr.Box())
    >>> sr.overlap_sphere(world, [(9, 0, 0), (1, 0, 0)], 0.5).query
    array([1])
    """
    return _overlaps(
        "overlap_sphere", GAP, world, sensors, centres=centres, radii=radii, mask=mask, ignore=ignore
    )


def overlap_capsule(
    world: World | Space,
    centres: Any,
    radii: Any,
    half_heights: Any,
    *,
    rotations: Any = UNTURNED,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Overlaps:
    """The entities that each capsule overlaps. It lies along its own y."""
    body = {"centres": centres, "radii": radii, "half_heights": half_heights, "rotations": rotations}
    return _overlaps("overlap_capsule", GAP, world, sensors, **body, mask=mask, ignore=ignore)


def overlap_box(
    world: World | Space,
    centres: Any,
    half_extents: Any,
    *,
    rotations: Any = UNTURNED,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Overlaps:
    """The entities that each box overlaps."""
    body = {"centres": centres, "half_extents": half_extents, "rotations": rotations}
    return _overlaps("overlap_box", GAP, world, sensors, **body, mask=mask, ignore=ignore)


def contains_point(
    world: World | Space,
    points: Any,
    *,
    mask: Any = ALL_LAYERS,
    ignore: Any = NO_ENTITY,
    sensors: bool = False,
) -> Overlaps:
    """The entities that each point is in or on. That includes closed meshes, and the hills of a heightmap."""
    return _overlaps("contains_point", INSIDE, world, sensors, points=points, mask=mask, ignore=ignore)
