"""Looking up the hierarchy: for one entity in compiled systems, and in bulk for those over columns."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, World, checks
from serried.ecs.plugin import INDEX_MASK, EntityLocations, Service, is_living, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import normalize
from serried.kernels.primitives import record_at, scratch
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.components import Group
from serried.systems.things.lookups import FieldLookup, holds, seek
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.world_poses import Pose, local_pose, within

_TRANSFORM, _VELOCITY, _GROUP = map(schema_of, (Transform, Velocity, Group))
_AT_ONCE = 16  # Levels that one climb remembers.


class CompiledAncestry(KernelArguments):
    """An entity that is gone has no parent and no base, and stands at the origin."""

    places: i64  # The address of the directory's.
    parents = span(i32)  # By entity index, as is the next.
    groups_off = span(u8)
    groups = span(i64)  # These three are column tables, by table.
    transforms = span(i64)
    velocities = span(i64)

    @inline
    def _above(self, index: int) -> int:
        return i64(self.parents[index]) if index < len(self.parents) else -1

    @inline
    def parent(self, entity: int) -> int:
        places = record_at(EntityLocations, self.places)
        index = self._above(entity & INDEX_MASK) if is_living(places, entity) else -1
        return places.live[index] if index >= 0 else NO_ENTITY

    @inline
    def base(self, entity: int) -> int:
        """See `base_of`."""
        places, index = record_at(EntityLocations, self.places), entity & INDEX_MASK
        if not is_living(places, entity):
            return NO_ENTITY
        while self._above(index) >= 0 and self.velocities[places.table[index]] == 0:
            if holds(places, self.groups, self.groups_off, index):
                break
            index = self._above(index)
        return places.live[index]

    @inline
    def place(self, entity: int) -> Pose:
        """Its position, rotation and scale in the world, as the columns stand."""
        places, path = record_at(EntityLocations, self.places), scratch(i64, _AT_ONCE)
        pose = Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0)
        own, placed = entity & INDEX_MASK if is_living(places, entity) else -1, -1
        while placed != own:
            depth, index = 0, own
            while index != placed:
                path[depth & _AT_ONCE - 1], depth, index = index, depth + 1, self._above(index)
            for level in range(depth - 1, max(depth - _AT_ONCE, 0) - 1, -1):
                is_top, placed = placed < 0, path[level & _AT_ONCE - 1]
                local = local_pose(places, self.transforms, placed)
                pose = local if is_top else within(pose, local)
        return pose[0], normalize(pose[1]), pose[2]

    @inline
    def position(self, entity: int) -> Vec3:
        return self.place(entity)[0]


def _family(world: World) -> CompiledAncestry:
    """It is a resource, and good until entities next change."""
    if not world.has_resource(CompiledAncestry):
        world.set_resource(CompiledAncestry())
    family, tables = world.resource(CompiledAncestry), world.tables
    family.update(
        places=tables.locations.address,
        parents=tables.links.parent,
        groups_off=tables.disabled_flags(_GROUP),
        groups=tables.column_tables(_GROUP),
        transforms=tables.column_tables(_TRANSFORM),
        velocities=tables.column_tables(_VELOCITY),
    )
    return family


class Ancestry(Service):
    """A compiled system's `CompiledAncestry`. One that is parallel must not write `Transform` as well."""

    compiled_as = CompiledAncestry
    parent: Any
    base: Any
    place: Any
    position: Any

    def __init__(self, world: World) -> None:
        self._world = world

    def refresh(self) -> None:
        self._family = _family(self._world)

    def for_compiled_code(self, names: frozenset[str]) -> KernelArguments:
        return self._family


def holder(entity: int, lookup: Any, ancestry: Ancestry) -> int:
    """`holders_of`, for compiled code."""
    while entity != NO_ENTITY and entity not in lookup:
        entity = ancestry.parent(entity)
    return entity


@kernel
def _find_holders(family: CompiledAncestry, lookup: FieldLookup, begin: int, end: int) -> None:
    """Each id gives way to what is found for it, here and below."""
    places = record_at(EntityLocations, family.places)
    for at in range(begin, end):
        entity = lookup.ids[at]
        while entity != NO_ENTITY and not holds(
            places, lookup.column_tables, lookup.off, entity & INDEX_MASK
        ):
            entity = family.parent(entity)
        lookup.ids[at] = entity


@kernel
def _find_bases(family: CompiledAncestry, lookup: FieldLookup, begin: int, end: int) -> None:
    for at in range(begin, end):
        lookup.ids[at] = family.base(lookup.ids[at])


def holders_of(world: World, ids: Array, component: type) -> Array:
    """For each entity, the nearest of it and its ancestors that has the component on, or `NO_ENTITY`."""
    lookup = seek(world, np.array(world.tables.living(ids)), schema_of(component))
    _find_holders(_family(world), lookup, end=len(ids))
    return lookup.ids


def base_of(world: World, entities: Any) -> Any:
    """The entity that an assembly moves and collides as, for one member or many.

    It is the nearest of the member and its ancestors that has a `Velocity` or a `Group`, or else the topmost.
    """
    ids = checks.instance("the world", world, World).tables.living(entities)
    lookup = seek(world, np.array(ids, np.int64, ndmin=1), _GROUP)
    _find_bases(_family(world), lookup, end=len(lookup.ids))
    return int(lookup.ids[0]) if type(ids) is int else lookup.ids
