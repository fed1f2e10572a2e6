"""Entities in tables, and the structural changes that move them. Callers have checked all arguments.

Each change comes twice: for an array of distinct ids, in NumPy, and for one id, on memoryviews, because a
NumPy call costs more than a whole change to one entity should.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.changes import ChangeLog
from serried.ecs.errors import InvalidValue
from serried.ecs.ids import INDEX_MASK, Directory
from serried.ecs.schema import Schema
from serried.ecs.switches import Switches
from serried.ecs.table import ID, Table
from serried.ecs.values import Values, subset
from serried.kernels.records import Array

Schemas = frozenset[Schema]
_NOTHING: Schemas = frozenset()


class Store:
    def __init__(self) -> None:
        self.directory = Directory()
        self.tables: list[Table] = []
        self.schemas: dict[tuple[str, str], Schema] = {}  # By role and name.
        self.switches = Switches(self.directory)
        self.changes = ChangeLog(self)
        self.step = 0  # Only for error messages.
        self._by_schemas: dict[Schemas, Table] = {}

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

    def table_with(self, schemas: Schemas) -> Table:
        """The table for these components and those that they require."""
        table = self._by_schemas.get(schemas)
        if table is None:
            complete = schemas.union(*(schema.requires for schema in schemas))
            if complete not in self._by_schemas:
                for schema in complete:
                    self.register(schema)
                self._by_schemas[complete] = Table(len(self.tables), complete)
                self.tables.append(self._by_schemas[complete])
            table = self._by_schemas[schemas] = self._by_schemas[complete]
        return table

    def by_table(self, ids: Array) -> Iterator[tuple[Table, Any, Array]]:
        """Each table that holds some of these ids, which of the ids those are, and their rows."""
        if not len(ids):
            return
        indices = ids & INDEX_MASK
        numbers, rows = self.directory.table.take(indices), self.directory.row.take(indices).astype(np.intp)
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
        rows = self._append(table, ids)
        table.fill(rows, table.fields, values)
        self.directory.live[ids & INDEX_MASK] = ids
        self._note(ids, table.schemas, _NOTHING)

    def spawn_one(self, entity: int, table: Table, cells: Values) -> None:
        table.fill_one(self._append_one(table, entity), table.fields, cells)
        self.directory.live_at[entity & INDEX_MASK] = entity
        self._note(entity, table.schemas, _NOTHING)

    def alter(self, ids: Array, added: Schemas, removed: Schemas, values: Values) -> None:
        """Give and take components. One that is added again starts afresh."""
        for source, which, rows in list(self.by_table(ids)):
            target, moving = self.table_with((source.schemas | added) - removed), ids[which]
            gained = target.schemas - source.schemas
            # Earlier moves only append to this table, so `rows` still holds.
            placed = rows if target is source else self._move(source, rows, target, moving)
            target.fill(
                placed, [f for schema in gained | added for f in schema.fields], subset(values, which)
            )
            self._note(moving, gained, source.schemas - target.schemas)

    def alter_one(self, entity: int, added: Schemas, removed: Schemas, cells: Values) -> None:
        index = entity & INDEX_MASK
        source, row = self.tables[self.directory.table_at[index]], self.directory.row_at[index]
        target = self.table_with(source.schemas | added if added else source.schemas - removed)
        gained = target.schemas - source.schemas
        if target is not source:
            old_row, row = row, self._append_one(target, entity)
            target.copy_row(row, source, old_row, source.fields if added else target.fields)
            self._vacate_one(source, old_row)
        for schema in gained | added:
            target.fill_one(row, schema.fields, cells)
        self._note(entity, gained, removed & source.schemas)

    def despawn(self, ids: Array) -> None:
        for table, which, rows in list(self.by_table(ids)):
            self._vacate(table, rows)
            self._note(ids[which], _NOTHING, table.schemas)
        self.directory.release(ids & INDEX_MASK, self.step)

    def despawn_one(self, entity: int) -> None:
        index = entity & INDEX_MASK
        table = self.tables[self.directory.table_at[index]]
        self._vacate_one(table, self.directory.row_at[index])
        self._note(entity, _NOTHING, table.schemas)
        self.directory.release_one(index, self.step)

    def _note(self, ids: int | Array, gained: Schemas, lost: Schemas) -> None:
        if lost and self.switches.off:
            self.switches.forget(ids, lost)
        if self.changes.trackers:
            self.changes.note(ids, gained, lost)

    def _append(self, table: Table, ids: Array) -> slice:
        rows, indices = slice(table.count, table.count + len(ids)), ids & INDEX_MASK
        table.resize(rows.stop)
        table.id_column.array[rows] = ids
        self.directory.table[indices] = table.number
        self.directory.row[indices] = np.arange(rows.start, rows.stop, dtype=np.int32)
        return rows

    def _append_one(self, table: Table, entity: int) -> int:
        row, index = table.count, entity & INDEX_MASK
        table.resize(row + 1)
        table.id_column.array[row] = entity
        self.directory.table_at[index], self.directory.row_at[index] = table.number, row
        return row

    def _move(self, source: Table, rows: Array, target: Table, ids: Array) -> slice:
        placed = self._append(target, ids)
        for field, column in target.columns.items():
            if field in source.columns and field is not ID:
                source.columns[field].rows.take(rows, out=column.rows[placed], mode="clip")
        self._vacate(source, rows)
        return placed

    def _vacate(self, table: Table, rows: Array) -> None:
        """Fill the holes that these rows leave with the survivors from the end of the table."""
        remaining = table.count - len(rows)
        if remaining:
            in_tail = rows >= remaining
            survives = np.ones(len(rows), np.bool_)
            survives[rows[in_tail] - remaining] = False
            holes, fillers = rows[~in_tail], np.flatnonzero(survives) + remaining
            for column in table.columns.values():
                column.rows.put(holes, column.rows.take(fillers, mode="clip"), mode="clip")
            self.directory.row[table.id_column.array.take(fillers) & INDEX_MASK] = holes
        table.resize(remaining)

    def _vacate_one(self, table: Table, row: int) -> None:
        last = table.count - 1
        if row != last:
            self.directory.row_at[table.id_column.value_of(last) & INDEX_MASK] = row
            table.copy_row(row, table, last, table.columns)
        table.resize(last)
