"""Reading in bulk from entities that may be gone, or may lack the component."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.schema import schema_of
from serried.ecs.world import World
from serried.kernels.records import Array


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
