"""Looking up the hierarchy: in bulk for systems over columns, and for one entity in compiled ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.ids import NO_ENTITY
from serried.ecs.world import World
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.components import Group
from serried.systems.transform.components import Velocity


def _climbed(above: Array, stops: Array) -> Array:
    above = np.where(stops | (above < 0), np.arange(len(above)), above)
    while not np.array_equal(higher := above[above], above):
        above = higher
    return above


def holders_of(world: World, ids: Array, component: type) -> Array:
    """For each entity, the nearest of it and its ancestors that has the component on, or `NO_ENTITY`."""
    family, above, asked = world.lineage(ids)
    holds = world.is_enabled(family, component)
    places = _climbed(above, holds)[asked]
    return np.where(holds[places], family[places], NO_ENTITY)


def base_of(world: World, entities: Any) -> Any:
    """The entity that an assembly moves and collides as, for one member or many.

    It is the nearest of the member and its ancestors that has a `Velocity` or a `Group`, or else the topmost.
    """
    family, above, asked = world.lineage(entities)
    found = family[_climbed(above, world.has(family, Velocity) | world.is_enabled(family, Group))[asked]]
    return found if found.ndim else int(found)


def having(world: World, ids: Array, component: type) -> Array:
    """Which ids are alive and have the component on."""
    found = world.is_alive(ids)
    found[found] = world.is_enabled(ids[found], component)
    return found


def values_of(world: World, ids: Array, component: Any, name: str, default: Any) -> Array:
    """One field of each entity's component, or the default where the entity or the component is missing."""
    found = having(world, ids, component)
    known = getattr(world.read(ids[found], component), name)
    if found.all():
        return known
    values = np.full((len(ids), *known.shape[1:]), default, known.dtype)
    values[found] = known
    return values


def descendants_of(world: World, ids: Array) -> Array:
    return world._store.hierarchy.descendants(np.unique(ids))


def holder(entity: int, lookup: Any, parents: Any) -> int:
    """`holders_of`, for compiled code."""
    while entity not in lookup:
        if entity not in parents:
            return NO_ENTITY
        entity = parents[entity].entity
    return entity


def base(entity: int, velocities: Any, groups: Any, parents: Any) -> int:
    """`base_of`, for compiled code."""
    while entity in parents and entity not in velocities and entity not in groups:
        entity = parents[entity].entity
    return entity


def pose(entity: int, transforms: Any, parents: Any) -> tuple[Vec3, Quat]:
    """An entity's position and rotation in the world, as the columns stand, for compiled code."""
    position, rotation = Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0)
    while True:
        if entity in transforms:
            frame = transforms[entity]
            turn = normalize(frame.rotation)
            position, rotation = frame.position + rotate(turn, position * frame.scale), turn * rotation
        if entity not in parents:
            return position, rotation
        entity = parents[entity].entity
