"""Entities in tables, and the structural changes that move them. Callers have checked all arguments.

Each change comes twice: for an array of distinct ids, in NumPy, and for one id, on memoryviews, because a
NumPy call costs more than a whole change to one entity should.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from serried.ecs.asset_table import AssetTable
from serried.ecs.changes import ChangeLog
from serried.ecs.errors import InvalidValue
from serried.ecs.ids import INDEX_MASK, Directory, as_run
from serried.ecs.row_copier import load_kernels
from serried.ecs.schema import Schema
from serried.ecs.switches import Switches
from serried.ecs.table import Route, Table
from serried.ecs.values import Values, subset
from serried.kernels.records import Array

Schemas = frozenset[Schema]
NOTHING: Schemas = frozenset()


class Store:
    def __init__(self) -> None:
        self.directory = Directory()
        self.tables: list[Table] = []
        self.assets = AssetTable()
        self.schemas: dict[tuple[str, str], Schema] = {}  # By role and name.
        self.required: set[Schema] = set()  # Those that another of them requires.
        self.switches = Switches(self.directory)
        self.changes = ChangeLog(self)
        self.step = 0  # Only for error messages.
        self.world: Callable[[], Any] = lambda: None  # A weak reference, for the methods of components.
        self._by_schemas: dict[Schemas, Table] = {}
        # For an index that is kept outside the tables. A farewell gets the ids that have its component and
        # are about to go; it may read them, and must change nothing.
        self.farewells: dict[Schema, Callable[[list[int]], None]] = {}
        self.after_restore: list[Callable[[], None]] = []

    def __len__(self) -> int:
        return sum(table.count for table in self.tables)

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

    def table_with(self, schemas: Schemas) -> Table:
        """The table for these components and those that they require."""
        table = self._by_schemas.get(schemas)
        if table is None:
            complete = schemas.union(*(schema.requires for schema in schemas))
            if complete not in self._by_schemas:
                for schema in complete:
                    self.register(schema)
                self._by_schemas[complete] = Table(len(self.tables), complete, self.assets)
                self.tables.append(self._by_schemas[complete])
            table = self._by_schemas[schemas] = self._by_schemas[complete]
        return table

    def route(self, source: Table, added: Schemas, removed: Schemas) -> Route:
        route = source.routes.get((added, removed))
        if route is None:
            load_kernels()
            target = self.table_with((source.schemas | added) - removed)
            route = source.routes[added, removed] = Route(source, target, added)
        return route

    def by_table(self, ids: Array) -> Iterator[tuple[Table, Any, Array]]:
        """Each table that holds some of these ids, which of the ids those are, and their rows."""
        if not len(ids):
            return
        indices = as_run(ids & INDEX_MASK)
        numbers, rows = self.directory.table[indices], self.directory.row[indices].astype(np.intp)
        if numbers.min() == numbers.max():
            yield self.tables[numbers[0]], slice(None), rows
            return
        order = np.argsort(
            numbers.astype(np.uint16) if len(self.tables) < 1 << 16 else numbers, kind="stable"
        )
        counts = np.bincount(numbers)
        ends = np.cumsum(counts)
        for table in sorted((self.tables[n] for n in np.flatnonzero(counts)), key=lambda each: each.names):
            which = order[ends[table.number] - counts[table.number] : ends[table.number]]
            yield table, which, rows.take(which)

    def spawn(self, ids: Array, table: Table, values: Values) -> None:
        table.fill(self.place(ids, table), table.fields, values)

    def place(self, ids: Array, table: Table) -> slice:
        """Spawn, and leave the rows for the caller to fill."""
        indices = as_run(ids & INDEX_MASK)
        rows = self._append(table, indices, len(ids))
        table.id_column.array[rows] = self.directory.live[indices] = ids
        self._note(ids, table.schemas, NOTHING)
        return rows

    def spawn_one(self, entity: int, table: Table, cells: Values) -> None:
        row, index, directory = table.count, entity & INDEX_MASK, self.directory
        table.resize(row + 1)
        table.id_column.array[row] = directory.live_at[index] = entity
        directory.table_at[index], directory.row_at[index] = table.number, row
        table.fill_one(row, table.fields, cells)
        if self.changes.trackers:
            self._note(entity, table.schemas, NOTHING)

    def alter(self, ids: Array, added: Schemas, removed: Schemas, values: Values) -> None:
        """Give and take components. One that is added again starts afresh."""
        for source, which, rows in list(self.by_table(ids)):
            route, moving = self.route(source, added, removed), ids[which]
            # Earlier moves only append to this table, so `rows` still holds.
            placed = rows if route.target is source else self._move(source, rows, route, moving)
            route.target.fill(placed, route.fresh, subset(values, which))
            self._note(moving, route.gained, route.lost)

    def alter_one(self, entity: int, added: Schemas, removed: Schemas, cells: Values) -> None:
        index, directory = entity & INDEX_MASK, self.directory
        source, row = self.tables[directory.table_at[index]], directory.row_at[index]
        route = source.routes.get((added, removed)) or self.route(source, added, removed)
        if (target := route.target) is not source:
            old_row, row = row, target.count
            target.resize(row + 1)
            target.copier(source, route).copy_one(old_row, row)
            directory.table_at[index], directory.row_at[index] = target.number, row
            self._vacate_one(source, old_row)
        if added:
            target.fill_one(row, route.fresh, cells)
        if self.changes.trackers or self.switches.off:
            self._note(entity, route.gained, route.lost)

    def despawn(self, ids: Array) -> None:
        load_kernels()
        holders = list(self.by_table(ids))
        for table, which, _ in holders if self.farewells else ():
            self._bid_farewell(table, ids[which])
        for table, which, rows in holders:
            self._vacate(table, rows)
            self._note(ids[which], NOTHING, table.schemas)
        self.directory.release(ids & INDEX_MASK, self.step)

    def despawn_one(self, entity: int) -> None:
        index, directory = entity & INDEX_MASK, self.directory
        table = self.tables[directory.table_at[index]]
        if self.farewells:
            self._bid_farewell(table, entity)
        self._vacate_one(table, directory.row_at[index])
        if self.changes.trackers or self.switches.off:
            self._note(entity, NOTHING, table.schemas)
        directory.release_one(index, self.step)

    def _bid_farewell(self, table: Table, ids: int | Array) -> None:
        for schema, farewell in self.farewells.items():
            if schema in table.schemas:
                farewell([ids] if isinstance(ids, int) else ids.tolist())

    def _note(self, ids: int | Array, gained: Schemas, lost: Schemas) -> None:
        if lost and self.switches.off:
            self.switches.forget(ids, lost)
        if self.changes.trackers:
            self.changes.note(ids, gained, lost)

    def _append(self, table: Table, indices: Array | slice, count: int) -> slice:
        rows = slice(table.count, table.count + count)
        table.resize(rows.stop)
        self.directory.table[indices] = table.number
        self.directory.row[indices] = np.arange(rows.start, rows.stop, dtype=np.int32)
        return rows

    def _move(self, source: Table, rows: Array, route: Route, ids: Array) -> slice:
        placed = self._append(route.target, ids & INDEX_MASK, len(ids))
        route.target.copier(source, route).copy(rows, np.arange(placed.start, placed.stop))
        self._vacate(source, rows)
        return placed

    def _vacate(self, table: Table, rows: Array) -> None:
        """Fill the holes that these rows leave with the survivors from the end of the table."""
        remaining = table.count - len(rows)
        if remaining:
            leaves = np.zeros(len(rows) + 1, np.bool_)  # By row of the tail, after one for all the others.
            leaves[np.maximum(rows - (remaining - 1), 0)] = True
            holes, fillers = rows[rows < remaining], np.flatnonzero(~leaves[1:]) + remaining
            if len(holes):
                table.copier(table, None).copy(fillers, holes)
                self.directory.row[table.id_column.array.take(fillers) & INDEX_MASK] = holes
        table.resize(remaining)

    def _vacate_one(self, table: Table, row: int) -> None:
        last = table.count - 1
        if row != last:
            table.copier(table, None).copy_one(last, row)
            self.directory.row_at[table.id_column.value_of(row) & INDEX_MASK] = row
        table.resize(last)
