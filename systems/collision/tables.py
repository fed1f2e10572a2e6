"""How kernels find a world's columns: by table, and from there by entity."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import MAX_ENTITIES, EntityLocations, Links, Schema, Tables, column_at
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import lowest_bit, scratch, span_at
from serried.kernels.records import Array, Record, Workspace, address_of, fixed, pointer, span
from serried.kernels.scalars import i32, i64, u8
from serried.kernels.vectors import Quat, Vec3
from serried.systems.transform.world_poses import Pose, within

_MOST_COMPONENTS = 32
_DEPTH = 512  # How many ancestors are composed in one climb.


class TableLayout(Record):
    """One table."""

    column_table: i64  # Its own column table, which starts with the ids.
    present: i64  # A bit for each component that it has.
    column_tables = fixed(i64, _MOST_COMPONENTS)  # By component: its part of that, or 0.


class _Disabled(Record):
    flags = span(u8)  # By entity index.


class TableLayouts(Workspace):
    """Components are numbered by their places in the tuple that `look_at` is given. `Transform` is first."""

    places = pointer(EntityLocations)
    links = pointer(Links)
    layouts = span(TableLayout)
    disabled = span(_Disabled)
    some_disabled: i64  # A bit for each component that some entity has off.

    def look_at(self, tables: Tables, schemas: tuple[Schema, ...]) -> None:
        """Catch up with new tables and with what is disabled."""
        if (known := len(self.layouts)) != len(tables.all):
            layouts = np.zeros(len(tables.all), TableLayout.dtype)
            layouts[:known] = self.layouts
            for layout, table in zip(layouts[known:], tables.all[known:], strict=True):
                column_tables = [table.addresses(each) if each in table.schemas else 0 for each in schemas]
                layout["column_table"], layout["column_tables"][: len(column_tables)] = (
                    table.column_table,
                    column_tables,
                )
                layout["present"] = sum(
                    1 << at for at, column_table in enumerate(column_tables) if column_table
                )
            self.layouts = layouts
        held, off = vars(self), tables.disabled
        if held.get("links") is not tables.links:
            self.update(places=tables.locations, links=tables.links)
        if off or self.some_disabled:
            held["_flags"] = flags = {
                at: tables.disabled_flags(each) for at, each in enumerate(schemas) if each in off
            }
            spans = np.zeros((len(schemas), 2), np.int64)
            for at, each in flags.items():
                spans[at] = address_of(each), len(each)
            self.update(
                disabled=spans.reshape(-1).view(_Disabled.dtype), some_disabled=sum(1 << at for at in flags)
            )


@inline
def column(kind: Any, column_table: int, position: int) -> Array:
    """A component's field, by its place in the class."""
    return span_at(kind, column_at(column_table, position), 3 * MAX_ENTITIES)


@inline
def layout_of(tables: TableLayouts, index: int) -> TableLayout:
    """For a living entity."""
    return tables.layouts[tables.places.table[index]]


@inline
def enabled_of(tables: TableLayouts, index: int) -> int:
    """A bit for each component that an entity has and has on. There are none if it is not alive."""
    if index >= len(tables.places.live) or tables.places.live[index] == NO_ENTITY:
        return 0
    present = layout_of(tables, index).present
    doubtful = present & tables.some_disabled
    while doubtful:
        component, doubtful = lowest_bit(doubtful), doubtful & doubtful - 1
        flags = tables.disabled[component].flags
        present ^= i64(index < len(flags) and flags[index] != 0) << component
    return present


@inline
def value_of(kind: Any, tables: TableLayouts, index: int, component: int, position: int) -> Any:
    """Of a field of a component that the entity has."""
    return column(kind, layout_of(tables, index).column_tables[component], position)[tables.places.row[index]]


@inline
def parent_of(tables: TableLayouts, index: int) -> int:
    return i64(tables.links.parent[index]) if index < len(tables.links.parent) else -1


@inline
def own_pose(tables: TableLayouts, index: int) -> Pose:
    column_table, row = layout_of(tables, index).column_tables[0], tables.places.row[index]
    if not column_table:
        return Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0)
    return (
        column(Vec3, column_table, 0)[row],
        column(Quat, column_table, 1)[row],
        column(Vec3, column_table, 2)[row],
    )


class _PoseRecord(Record):
    position: Vec3
    rotation: Quat
    scale: Vec3


@kernel
def _compose(tables: TableLayouts, found: _PoseRecord, index: int, unused: int) -> None:
    """From the root down, as `world_transform` does. Each climb keeps only the top of what is left."""
    path, done = scratch(i32, _DEPTH), -1
    pose = own_pose(tables, index)
    while done != index:
        depth, above = 0, index
        while above != done:
            path[depth % _DEPTH], depth, above = above, depth + 1, parent_of(tables, above)
        for level in range(depth - 1, max(depth - _DEPTH, 0) - 1, -1):
            below = i64(path[level % _DEPTH])
            pose, done = own_pose(tables, below) if done < 0 else within(pose, own_pose(tables, below)), below
    found.position, found.rotation, found.scale = pose


@inline
def world_pose(tables: TableLayouts, index: int) -> Pose:
    if parent_of(tables, index) < 0:
        return own_pose(tables, index)
    found = scratch(_PoseRecord, 1)[0]
    _compose(tables, found, begin=index)
    return found.position, found.rotation, found.scale
