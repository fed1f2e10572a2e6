"""Reading one field in bulk, where the entities may be gone, lack the component, or hold various assets."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import World
from serried.ecs.plugin import INDEX_MASK, EntityLocations, Schema, column_at, copy_cell, is_living, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, address_of, span
from serried.kernels.scalars import i64, u8


class FieldLookup(KernelArguments):
    """A resource of scratch memory: a component, and the entities on which to look for it."""

    column_tables = span(i64)
    off = span(u8)
    ids = span(i64)
    found = span(u8)
    column: i64
    size: i64  # Of a cell, in bytes; with 0 nothing is copied.
    values: i64  # An address.


@inline
def holds(places: EntityLocations, column_tables: Array, off: Array, index: int) -> bool:
    """Whether a living entity has a component on."""
    return column_tables[places.table[index]] != 0 and not (index < len(off) and off[index] != 0)


@kernel
def _gather(places: EntityLocations, lookup: FieldLookup, begin: int, end: int) -> None:
    for at in range(begin, end):
        index = lookup.ids[at] & INDEX_MASK
        if is_living(places, lookup.ids[at]) and holds(places, lookup.column_tables, lookup.off, index):
            lookup.found[at] = 1
            if lookup.size:
                column = column_at(lookup.column_tables[places.table[index]], lookup.column)
                copy_cell(
                    column + places.row[index] * lookup.size, lookup.values + at * lookup.size, lookup.size
                )


def seek(world: World, ids: Array, schema: Schema) -> FieldLookup:
    if not world.has_resource(FieldLookup):
        world.set_resource(FieldLookup())
    lookup, tables = world.resource(FieldLookup), world.tables
    lookup.update(
        column_tables=tables.column_tables(schema),
        off=tables.disabled_flags(schema),
        ids=np.ascontiguousarray(ids),
    )
    return lookup


def _gathered(
    world: World, ids: Array, schema: Schema, column: int = 0, size: int = 0, into: int = 0
) -> Array:
    lookup = seek(world, ids, schema)
    lookup.update(found=np.zeros(len(ids), np.uint8), column=column, size=size, values=into)
    _gather(world.tables.locations, lookup, end=len(ids))
    return lookup.found.view(np.bool_)


def having(world: World, ids: Array, component: type) -> Array:
    """Which ids are alive and have the component on."""
    return _gathered(world, ids, schema_of(component))


def values_of(world: World, ids: Array, component: Any, name: str, default: Any) -> Array:
    """One field of each entity's component, or the default where the entity or the component is missing."""
    schema = schema_of(component)
    field = schema.by_name[name]
    values = np.empty((len(ids), *field.type.shape), field.type.dtype)
    values[...] = default
    if not field.is_object:
        _gathered(world, ids, schema, schema.fields.index(field), field.type.size, address_of(values))
        return values
    present = np.flatnonzero(_gathered(world, ids, schema))
    for table, which, rows in world.tables.group(ids[present]):
        values[present[which]] = table.expose(field).take(rows)
    return values


def by_asset(world: World, numbers: Array) -> Iterator[tuple[Any, Array]]:
    """The assets in a column that is not empty, each with its rows."""
    is_one = (numbers == numbers[0]).all()
    for number in (numbers[:1] if is_one else np.unique(numbers)).tolist():
        if (asset := world.assets[number]) is not None:
            yield asset, np.arange(len(numbers)) if is_one else np.flatnonzero(numbers == number)
