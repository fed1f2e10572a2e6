"""Entities in tables, and the structural changes that move them. Callers have checked all arguments.

Each change comes twice: for an array of distinct ids, and for one id, because making an array costs more
than a whole change to one entity should.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema.asset_table import AssetTable
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.values import Values, subset
from serried.ecs.storage.directory import Directory
from serried.ecs.storage.disabled import DisabledComponents
from serried.ecs.storage.hooks import Hooks
from serried.ecs.storage.moving import ArchetypeEdge, Entrance, Exit
from serried.ecs.storage.occupancy import Occupancy
from serried.ecs.storage.table import Archetype
from serried.ecs.tracking.changes import ChangeLog
from serried.ecs.tracking.copies import OpenCopies
from serried.ecs.tracking.writes import Writes
from serried.kernels.records import Array
from serried.kernels.thread_pool import ThreadPool

Schemas = frozenset[Schema]
NOTHING: Schemas = frozenset()


class Store:
    def __init__(self, thread_pool: ThreadPool) -> None:
        self.thread_pool = thread_pool
        self.directory = Directory()
        self.tables: list[Archetype] = []
        self.occupancy = Occupancy(self.tables)
        self.assets = AssetTable()
        self.schemas: dict[tuple[str, str], Schema] = {}  # By role and name.
        self.required: set[Schema] = set()  # Those that another of them requires.
        self.copies = OpenCopies(self.directory)
        self.writes = Writes(self.directory, self.tables, self.copies)
        self.disabled = DisabledComponents(self.directory, self.writes)
        self.changes = ChangeLog(self)
        self.step = 0  # Only for error messages.
        self.world: Callable[[], Any] = lambda: None  # A weak reference, for the methods of components.
        self._by_schemas: dict[Schemas, Archetype] = {}
        self._column_tables: dict[Schema, Array] = {}
        self.hooks = Hooks()
        # A change that involves one of these takes more than moving a row: see `Structure`.
        self.observed: set[Schema] = set()
        self.spawning: dict[tuple[type, ...], Entrance] = {}  # Like a table's `adding`, by all the classes.

    def __len__(self) -> int:
        return sum(table.count for table in self.occupancy.settled())

    def register(self, schema: Schema) -> None:
        known = self.schemas.setdefault((schema.role, schema.name), schema)
        if known is not schema:
            raise InvalidValue(
                f"this world already uses another {schema.role} named '{schema.name}', from "
                f"{known.cls.__module__}. Tell them apart with @sr.{schema.role}(name=...), or, if the class "
                "was defined again, make a new world."
            )
        if schema.requires:
            self.required |= schema.requires

    def observe(self, schema: Schema) -> None:
        self.observed.add(schema)
        self.forget_short_cuts()
        for table in self.tables:
            table.is_plain &= schema not in table.schemas

    def forget_short_cuts(self) -> None:
        self.spawning.clear()
        for table in self.tables:
            table.adding.clear()
            table.removing.clear()

    def table_of(self, entity: int) -> Archetype:
        """It is alive."""
        return self.tables[self.directory.table_at[entity & INDEX_MASK]]

    def table_with(self, schemas: Schemas) -> Archetype:
        """The table for these components and those that they require."""
        table = self._by_schemas.get(schemas)
        if table is None:
            complete = schemas.union(*(schema.requires for schema in schemas))
            if complete not in self._by_schemas:
                for schema in complete:
                    self.register(schema)
                table = Archetype(len(self.tables), complete, self.assets, self.occupancy.flipped)
                self._by_schemas[complete], table.is_plain = table, self.observed.isdisjoint(complete)
                self.tables.append(table)
                self.writes.connect(table)
                self._column_tables.clear()
            table = self._by_schemas[schemas] = self._by_schemas[complete]
        return table

    def column_tables(self, schema: Schema) -> Array:
        """By table, where kernels find the addresses of the component's columns; 0 for a table without it."""
        column_tables = self._column_tables.get(schema)
        if column_tables is None:
            found = [table.addresses(schema) if schema in table.schemas else 0 for table in self.tables]
            column_tables = self._column_tables[schema] = np.array(found, np.int64)
        return column_tables

    def edge(self, source: Archetype, added: Schemas, removed: Schemas) -> ArchetypeEdge:
        if (added, removed) not in source.edges:
            target = self.table_with((source.schemas | added) - removed)
            source.edges[added, removed] = ArchetypeEdge(
                self.directory, self.thread_pool, source, target, added
            )
        return source.edges[added, removed]

    def _exit(self, table: Archetype) -> Exit:
        if table.exit is None:
            table.exit = Exit(self.directory, self.thread_pool, table)
        return table.exit

    def by_table(self, ids: Array) -> Iterator[tuple[Archetype, Any, Array]]:
        """Each table that holds some of these living ids, which of the ids those are, and their rows."""
        if not len(ids):
            return
        rows, are_together = self.directory.locate(ids)
        if are_together:
            yield self.tables[self.directory.table_at[ids.item(0) & INDEX_MASK]], slice(None), rows
            return
        numbers = self.directory.table.take(ids & INDEX_MASK)
        order = np.argsort(
            numbers.astype(np.uint16) if len(self.tables) < 1 << 16 else numbers, kind="stable"
        )
        counts = np.bincount(numbers)
        ends = np.cumsum(counts)
        for table in sorted((self.tables[n] for n in np.flatnonzero(counts)), key=lambda each: each.names):
            which = order[ends[table.number] - counts[table.number] : ends[table.number]]
            yield table, which, rows.take(which)

    def spawn(self, ids: Array, table: Archetype, values: Values) -> None:
        table.fill(self.place(ids, table), table.fields, values)

    def place(self, ids: Array, table: Archetype) -> slice:
        """Spawn, and leave the rows for the caller to fill."""
        rows = slice(table.count, table.count + len(ids))
        table.resize(rows.stop)
        self.directory.seat(ids, table.number, rows.start)
        table.id_column.array[rows] = ids
        self._note(ids, table.schemas, NOTHING)
        self.writes.note(ids, table.schemas)
        return rows

    def entrance(self, table: Archetype) -> Entrance:
        if table.entrance is None:
            table.entrance = Entrance(self.directory, table)
        return table.entrance

    def spawn_one(self, entity: int, table: Archetype, cells: Values) -> None:
        (entrance := self.entrance(table)).row.pack_cells(cells)
        self.spawn_packed(entity, entrance)
        table.fill_one(table.count - 1, entrance.row.objects, cells)

    def spawn_packed(self, entity: int, entrance: Entrance) -> None:
        table = entrance.table
        if (count := table.count) == table.capacity:
            table.make_room(count + 1)
        if entrance.append(entity & INDEX_MASK):
            raise IndexError("a new row is out of bounds")
        table.note_count(count + 1)
        if self.changes.trackers:
            self._note(entity, table.schemas, NOTHING)
        if self.writes.logs:
            self.writes.note(entity, table.schemas)

    def alter(self, ids: Array, added: Schemas, removed: Schemas, values: Values) -> None:
        """Give and take components. One that is added again starts afresh."""
        for source, which, rows in list(self.by_table(ids)):
            edge, moving = self.edge(source, added, removed), ids[which]
            # Earlier moves only append to this table, so `rows` still holds.
            placed = rows if edge.target is source else edge.move(moving, rows)
            edge.target.fill(placed, edge.fresh, subset(values, which))
            self._note(moving, edge.gained, edge.lost)
            self.writes.note_altered(moving, source, edge.altered)

    def alter_one(self, entity: int, added: Schemas, removed: Schemas, cells: Values) -> None:
        (edge := self.edge(self.table_of(entity), added, removed)).row.pack_cells(cells)
        self.alter_packed(entity, edge)
        edge.target.fill_one(self.directory.row_at[entity & INDEX_MASK], edge.row.objects, cells)

    def alter_packed(self, entity: int, edge: ArchetypeEdge) -> None:
        edge.move_one(entity)
        if self.changes.trackers or self.disabled.off:
            self._note(entity, edge.gained, edge.lost)
        if self.writes.logs:
            self.writes.note_altered(entity, edge.source, edge.altered)

    def despawn(self, ids: Array) -> None:
        holders = [(table, self._exit(table), ids[which], rows) for table, which, rows in self.by_table(ids)]
        self.directory.release(ids, self.step)
        for table, way_out, leaving, rows in holders:
            way_out.vacate(rows)
            self._note(leaving, NOTHING, table.schemas)
            self.writes.note_despawned(leaving, table.schemas)

    def despawn_one(self, entity: int, table: Archetype) -> None:
        (table.exit or self._exit(table)).vacate_one(entity)
        if self.changes.trackers or self.disabled.off:
            self._note(entity, NOTHING, table.schemas)
        if self.writes.logs:
            self.writes.note_despawned(entity, table.schemas)
        self.directory.release_one(entity & INDEX_MASK, self.step)

    def _note(self, ids: int | Array, gained: Schemas, lost: Schemas) -> None:
        if lost and self.disabled.off:
            self.disabled.forget(ids, lost)
        if self.changes.trackers:
            self.changes.note(ids, gained, lost)
