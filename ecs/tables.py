"""`world.tables`: what a plugin may know of how entities are stored."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType
from serried.ecs.ids import INDEX_MASK, Partition, as_ids
from serried.ecs.messages import MessageBus
from serried.ecs.resources import ResourceStore
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.directory import EntityLocations
from serried.ecs.storage.hierarchy import Links
from serried.ecs.storage.occupancy import TableSelection
from serried.ecs.storage.structure import Structure
from serried.ecs.storage.table import Table
from serried.ecs.tracking.writes import Watch
from serried.kernels.records import Array

_NONE_DISABLED = np.zeros(0, np.uint8)


class Tables:
    """`world.tables`, for plugins. `all` only grows, so a table's number and its addresses last."""

    def __init__(self, store: Structure, resources: ResourceStore, messages: MessageBus) -> None:
        self._messages = messages
        self._store, self._directory, self._resources = store, store.directory, resources
        self.all: Sequence[Table] = store.tables  # Empty ones too.
        self.schemas: Mapping[tuple[str, str], Schema] = store.schemas  # Those in use, by role and name.
        self.disabled: Mapping[Schema, object] = store.disabled.off  # Has those that some entity has off.
        self.locations: EntityLocations = store.directory.places

    def __repr__(self) -> str:
        return f"<{len(self.all):,} tables>"

    @property
    def live(self) -> Array:
        """By entity index, the id or `NO_ENTITY`. Do not write to it, nor keep it past a spawn."""
        return self._directory.live

    @property
    def links(self) -> Links:
        """The hierarchy. A restore replaces it."""
        return self._store.hierarchy.links

    @property
    def has_hierarchy(self) -> bool:
        """False for as long as no entity has had a `Parent`."""
        return self._store.hierarchy.in_use

    @property
    def has_messages(self) -> bool:
        """False for as long as no message has been sent or listened for."""
        return bool(self._messages.channels)

    @property
    def partition(self) -> Partition:
        """The indices that `Partitions` has set aside, if any."""
        return self._directory.partition

    def living(self, entities: Any) -> Any:
        """An argument that names entities, as an int or an array. It raises for one that is not alive."""
        ids = entities if type(entities) is int else as_ids(entities)
        self._directory.require(ids)
        return ids

    def one(self, entity: Any) -> int:
        """The same, for an argument that names exactly one."""
        if type(ids := self.living(entity)) is not int:
            raise InvalidType(f"expected one entity id, not {len(ids)}")
        return ids

    def is_reserved(self, entity: int) -> bool:
        """Whether its spawn is among the changes that wait."""
        return (
            type(entity) is int
            and 0 < entity < 1 << 63
            and bool(self._directory.are_reserved(np.array([entity]))[0])
        )

    def of(self, entity: int) -> Table | None:
        """An entity's table, or None if it is not alive."""
        directory = self._directory
        return self.all[directory.table_at[entity & INDEX_MASK]] if directory.is_alive(entity) else None

    def group(self, ids: Array) -> Iterator[tuple[Table, Any, Array]]:
        """Each table that holds some of these living ids, which of the ids those are, and their rows."""
        return self._store.by_table(ids)

    def matching(self, accepts: Callable[[Table], bool]) -> Callable[[], Sequence[Table]]:
        """A function that gives the tables that pass and have rows: the same list, until that changes."""
        return TableSelection(self._store.occupancy, accepts).tables

    def column_tables(self, schema: Schema) -> Array:
        """By table, the `addresses` of a component, or 0. Ask again once `all` has grown."""
        return self._store.column_tables(schema)

    def resource_addresses(self, schema: Schema) -> int:
        """Likewise for a `@resource`, whose columns have one row and never move."""
        return self._resources.row(schema).addresses(schema)

    def resource_columns(self, schema: Schema) -> list[Array]:
        """Those columns themselves, read-only."""
        return [*map(self._resources.row(schema).expose, schema.fields)]

    def disabled_flags(self, schema: Schema) -> Array:
        """By entity index, a byte that is 1 where the component is off. Past its end, none is."""
        off = self._store.disabled.off
        return off[schema].view(np.uint8) if schema in off else _NONE_DISABLED

    def watch(self, schemas: Iterable[Schema]) -> Watch:
        """Follow the writes to some components, while it is held. Its first take has `everything`."""
        return self._store.writes.watch(frozenset(schemas))

    def prepare(self, schemas: frozenset[Schema], count: int = 0) -> None:
        """Raise now if a class's name is taken, or if so many more entities would not fit."""
        self._directory.check_room(count)
        self._store.table_with(schemas)

    def reserve(self, count: int) -> Array:
        """Ids for entities that refer to each other. Each must then be given to `spawn`."""
        return self._directory.reserve(count)

    def spawn(self, ids: Array, schemas: frozenset[Schema], columns: dict[Field, Array]) -> None:
        """Make reserved entities, from what `Field.convert` has returned. Changes must not be deferred."""
        self._store.apply("spawn", ids, schemas, columns)

    def start_disabled(self, entities: Any, schema: Schema) -> None:
        """`world.disable` for entities that have just been spawned, and so may be waiting for their rows."""
        self._store.disabled.set(schema, entities, True)
