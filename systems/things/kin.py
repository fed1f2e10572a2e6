"""Looking up the hierarchy: in bulk for systems over columns, and for one entity in compiled ones."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.ecs.schema import schema_of
from serried.ecs.world import World
from serried.kernels.kernel import kernel
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.collision.components import Group
from serried.systems.transform.components import Velocity


class _Search(Bundle):
    parent = span(i32)  # These four are by entity index.
    table = span(i32)
    live = span(i64)
    off = span(u8)
    holding = span(u8)  # By table.
    ids = span(i64)
    found = span(i64)


_UNLESS_OFF, _ALWAYS = 1, 2
_NONE_OFF = np.zeros(0, np.uint8)


@kernel
def _climb(search: _Search, or_topmost: int, end: int) -> None:
    for at in range(end):
        index = search.ids[at] & INDEX_MASK
        while True:
            kind, is_off = (
                search.holding[search.table[index]],
                index < len(search.off) and search.off[index] != 0,
            )
            is_top = index >= len(search.parent) or search.parent[index] < 0
            holds = kind >= _ALWAYS or (kind == _UNLESS_OFF and not is_off)
            if holds or is_top:
                search.found[at] = search.live[index] if holds or or_topmost else NO_ENTITY
                break
            index = i64(search.parent[index])


class _Searches(dict[type, _Search]):
    """A resource of scratch memory, by the component that is sought."""


def _nearest(world: World, ids: Array, component: type, is_for_base: bool) -> Array:
    if not world.has_resource(_Searches):
        world.set_resource(_Searches())
    searches, store, schema = world.resource(_Searches), world._store, schema_of(component)
    search = searches.get(component) or searches.setdefault(component, _Search())
    if len(search.holding) != len(store.tables):
        always = [is_for_base and Velocity in table.by_class for table in store.tables]
        search.holding = np.where(always, _ALWAYS, [schema in t.schemas for t in store.tables]).astype(
            np.uint8
        )
    off = store.switches.off[schema].view(np.uint8) if schema in store.switches.off else _NONE_OFF
    search.update(parent=store.hierarchy.links.parent, table=store.directory.table, live=store.directory.live)
    search.update(off=off, ids=np.ascontiguousarray(ids), found=np.empty(len(ids), np.int64))
    _climb(search, begin=is_for_base, end=len(ids))
    return search.found


def holders_of(world: World, ids: Array, component: type) -> Array:
    """For each entity, the nearest of it and its ancestors that has the component on, or `NO_ENTITY`."""
    return _nearest(world, world._living(ids), component, False)


def base_of(world: World, entities: Any) -> Any:
    """The entity that an assembly moves and collides as, for one member or many.

    It is the nearest of the member and its ancestors that has a `Velocity` or a `Group`, or else the topmost.
    """
    ids = world._living(entities)
    found = _nearest(world, np.atleast_1d(ids), Group, True)
    return int(found[0]) if type(ids) is int else found


def having(world: World, ids: Array, component: type) -> Array:
    """Which ids are alive and have the component on."""
    found = world.is_alive(ids)
    found[found] = world.is_enabled(ids[found], component)
    return found


def values_of(world: World, ids: Array, component: Any, name: str, default: Any) -> Array:
    """One field of each entity's component, or the default where the entity or the component is missing."""
    store, schema = world._store, schema_of(component)
    field, living = schema.by_name[name], np.flatnonzero(store.directory.are_alive(ids))
    if schema in store.switches.off:
        living = living[~store.switches.are_off(schema, ids[living])]
    values = np.full((len(ids), *field.type.shape), default, field.type.dtype)
    for table, which, rows in store.by_table(ids[living]):
        if schema in table.schemas:
            values[living[which]] = table.columns[field].array.take(rows, axis=0)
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
    """An entity's position and rotation as `world_transform` gives them, for compiled code."""
    position, rotation, above, is_even = Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), entity, True
    while True:
        if above in transforms:
            frame = transforms[above]
            turn, scale = normalize(frame.rotation), frame.scale
            position, rotation = frame.position + rotate(turn, position * scale), turn * rotation
            is_even &= scale.x == scale.y == scale.z
        if above not in parents:
            return position if is_even else _unsheared(entity, transforms, parents), rotation
        above = parents[above].entity


def _unsheared(entity: int, transforms: Any, parents: Any) -> Vec3:
    """An uneven scale stretches each descendant along that one's own axes."""
    position = Vec3(0.0, 0.0, 0.0)
    while entity != NO_ENTITY:
        parent = parents[entity].entity if entity in parents else NO_ENTITY
        if entity in transforms:
            frame = transforms[entity]
            offset = frame.position * scale_of(parent, transforms, parents)
            position = offset + rotate(normalize(frame.rotation), position)
        entity = parent
    return position


def scale_of(entity: int, transforms: Any, parents: Any) -> Vec3:
    """Its scale in the world, for compiled code."""
    scale = Vec3(1.0, 1.0, 1.0)
    while entity != NO_ENTITY:
        if entity in transforms:
            scale *= transforms[entity].scale
        entity = parents[entity].entity if entity in parents else NO_ENTITY
    return scale
