"""Shapes that have a parent: whose they are, and where they are in the world."""

from __future__ import annotations

import numpy as np

from serried.ecs.world import World
from serried.kernels.records import Array
from serried.systems.collision.components import Body, Group, Layers, Sensor, Surface
from serried.systems.collision.shapes import DYNAMIC, KINEMATIC, SEEKING, SENSOR
from serried.systems.transform.components import Velocity
from serried.systems.transform.propagation import world_transform


def owners_of(world: World, ids: Array) -> Array:
    """Each one's nearest ancestor, or itself, that has a `Velocity` or a `Group`; failing that, itself."""
    family, parents, asked = world.lineage(ids)
    can_own = world.has(family, Velocity) | world.is_enabled(family, Group)
    above = np.where(can_own | (parents < 0), np.arange(len(family)), parents)
    # Each round doubles the distance climbed.
    while not np.array_equal(higher := above[above], above):
        above = higher
    found = above[asked]
    return np.where(can_own[found], family[found], ids)


def _values(world: World, component: type, *holders: Array) -> dict[str, Array]:
    """A component's fields for each row: from the last of `holders` that has it, or the defaults."""
    columns = {}
    for name, default in vars(world.read(holders[0][:0], component)).items():
        columns[name] = np.empty((len(holders[0]), *default.shape[1:]), default.dtype)
        columns[name][...] = getattr(component, name)
    for ids in holders:
        has_it = world.is_enabled(ids, component)
        for name, values in vars(world.read(ids[has_it], component)).items():
            columns[name][has_it] = values
    return columns


def part_columns(world: World, ids: Array, owners: Array, in_step: bool) -> dict[str, Array]:
    """The fields of a `Source`. A part that lacks a surface, layers or a sensor takes its owner's."""
    pose = world_transform(world, ids)
    columns = vars(pose) | _values(world, Surface, owners, ids) | _values(world, Layers, owners, ids)
    senses = world.is_enabled(owners, Sensor) | world.is_enabled(ids, Sensor)
    flags = np.where(senses, SENSOR | SEEKING, 0 if in_step else SEEKING)
    if in_step:
        moves = world.is_enabled(owners, Velocity)
        is_dynamic = moves & world.is_enabled(owners, Body)
        flags |= np.where(is_dynamic, DYNAMIC | SEEKING, np.where(moves, KINEMATIC | SEEKING, 0))
        columns |= _values(world, Velocity, owners)
        with np.errstate(all="ignore"):  # The kernel reports bad values.
            swing = np.cross(columns["angular"], pose.position - world_transform(world, owners).position)
            columns["linear"] += np.where(is_dynamic[:, None], 0, swing)
    return columns | {"owner": owners, "flags": flags.astype(np.uint32)}
