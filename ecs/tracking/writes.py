"""What may have been written, for an index that is kept outside the tables and between steps.

Structural changes and writes by id note their entities. Writes in bulk note whole columns: a compiled system
those that it can assign, and a view those that it lends, for as long as any array can still reach them.
"""

from __future__ import annotations

import weakref
from collections import deque
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.directory import Directory
from serried.ecs.tracking.copies import OpenCopies
from serried.kernels.records import Array

if TYPE_CHECKING:
    from serried.ecs.storage.table import Archetype, Table

_MAX_IDS = 1 << 16  # Noted one at a time. Batches may also hold twice as many as the world has room for.
_BATCH_OVERHEAD = 16  # The memory of an empty array, in ids.
_MAX_COLUMN_SETS = 64
_NO_INDICES = np.zeros(0, np.int64)


class Written(NamedTuple):
    """What may have changed. An entity that only moved to another row or table is left out."""

    everything: bool  # Treat every entity as changed.
    indices: Array  # Of entities, as int64. They may repeat, and may be dead by now.
    columns: Sequence[tuple[Table, Field]]  # Any row of these may have been written. None repeats.


class ColumnSet:
    """Some fields, in those of some tables that have them. Noting it costs the same for any number."""

    def __init__(self, tables: Iterable[Archetype], fields: Iterable[Field]) -> None:
        self.tables, self.fields = dict.fromkeys(tables), dict.fromkeys(fields).keys()


class WriteLog:
    """What waits for one watch. The store holds this strongly, and the watch weakly."""

    def __init__(self, directory: Directory, schemas: frozenset[Schema], watch: weakref.ref[Watch]) -> None:
        self._directory, self.schemas, self.watch = directory, schemas, watch
        self.fields = frozenset(field for schema in schemas for field in schema.fields)
        self.everything = True
        self.ids: deque[int] = deque(maxlen=_MAX_IDS)  # Once it is full, some may have been lost.
        self.batches: list[Array] = []  # Of indices.
        self.batched = 0  # Their size together.
        self.columns: dict[Archetype, dict[Field, None]] = {}  # One that is lent stays from take to take.
        self.column_sets: dict[ColumnSet, None] = {}
        self.follows_moves = False
        self.has_unnoted_moves = False  # Since the last take.

    def add(self, ids: int | Array) -> None:
        if isinstance(ids, int):
            self.ids.append(ids)
        elif len(ids) and not self.everything:
            self.batched += len(ids) + _BATCH_OVERHEAD
            if self.batched > _MAX_IDS + 2 * len(self._directory.live):
                self.everything, self.batches = True, []
            else:
                self.batches.append(ids & INDEX_MASK)

    def add_column(self, table: Archetype, field: Field) -> None:
        self.columns.setdefault(table, {})[field] = None

    def add_rows(self, table: Archetype, rows: Array | None, fields: Iterable[Field]) -> None:
        """None is all rows. Many are quicker to compare as columns than to find one by one."""
        if rows is not None and 2 * len(rows) <= table.count:
            self.add(table.ids.take(rows))
        else:
            for field in fields:
                if field in self.fields and field in table.columns:
                    self.add_column(table, field)

    def expand(self, column_sets: Iterable[ColumnSet]) -> dict[tuple[Archetype, Field], None]:
        return {
            (table, field): None
            for each in column_sets
            for table in each.tables
            for field in each.fields
            if field in self.fields and field in table.columns
        }

    def has_columns_of(self, table: Archetype) -> bool:
        return table in self.columns or any(table in each.tables for each in self.column_sets)


class Watch:
    """From `world.tables.watch`. It tells one reader what may have happened since it last asked."""

    def __init__(self, writes: Writes, schemas: frozenset[Schema]) -> None:
        self.all_despawns = False  # Whether to note those of entities with none of the components, too.
        self._writes = writes
        self._log = WriteLog(writes.directory, schemas, weakref.ref(self, writes.forget))
        # The column sets of the last take that had any, and their columns. Most steps repeat them.
        self._expanded: tuple[list[ColumnSet], dict[tuple[Archetype, Field], None]] = [], {}
        self._reported: dict[int, tuple[object, object, ColumnSet]] = {}  # The last, by the id of its fields.
        writes.use((*writes.logs, self._log))

    def follow_moves(self) -> None:
        """Also note an entity with one of the components when it gains or loses any other."""
        self._log.follows_moves = True

    def _widen(self, schemas: frozenset[Schema]) -> None:
        """Follow more components. Their entities so far count as written."""
        log, writes = self._log, self._writes
        if added := schemas - log.schemas:
            log.schemas |= added
            log.fields |= {field for schema in added for field in schema.fields}
            self._expanded = [], {}
            writes.use(writes.logs)
            for table in writes.tables:
                if not added.isdisjoint(table.schemas):
                    log.add_rows(table, None, table.fields)

    def is_quiet(self) -> bool:
        """Whether `take` would give None."""
        if self._writes.copies:
            self._writes.copies.store()
        log = self._log
        return not (log.ids or log.batches or log.columns or log.column_sets or log.everything)

    def take(self) -> Written | None:
        """What may have changed since the last take, or None if nothing."""
        if self._writes.copies:
            self._writes.copies.store()
        log = self._log
        if not (log.ids or log.batches or log.columns or log.column_sets or log.everything):
            return None
        everything = log.everything or len(log.ids) == _MAX_IDS
        written = Written(everything, _NO_INDICES if everything else self._indices(), self._take_columns())
        log.ids.clear()
        log.everything, log.batches, log.batched, log.has_unnoted_moves = False, [], 0, False
        return written

    def _indices(self) -> Array:
        log = self._log
        parts = log.batches
        if log.ids:
            parts = [*parts, np.fromiter(log.ids, np.int64, len(log.ids)) & INDEX_MASK]
        return _NO_INDICES if not parts else parts[0] if len(parts) == 1 else np.concatenate(parts)

    def _take_columns(self) -> list[tuple[Archetype, Field]]:
        log = self._log
        expanded = {}
        if column_sets := list(log.column_sets):
            if column_sets != self._expanded[0]:
                self._expanded = column_sets, log.expand(column_sets)
            expanded = self._expanded[1]
            log.column_sets.clear()
        columns = list(expanded)
        if log.columns:
            noted, log.columns = log.columns, {}
            for table, fields in noted.items():
                for field in fields:
                    if (table, field) not in expanded:
                        columns.append((table, field))
                    if table.is_still_lent(field):
                        log.add_column(table, field)
        return columns

    def report(self, tables: Sequence[Table], fields: Sequence[Field]) -> None:
        """Tell the other watches that a kernel of this one's reader has written to some columns by
        address.
        """
        if len(self._writes.logs) > 1:
            if (last := self._reported.get(id(fields))) is None or last[0] is not tables:
                if len(self._reported) > _MAX_COLUMN_SETS:
                    self._reported.clear()
                last = self._reported[id(fields)] = tables, fields, ColumnSet(tables, fields)  # type: ignore[arg-type]
            self._writes.note_columns(last[2], self._log)

    def put_back(self, written: Written) -> None:
        """Offer it again at the next take, because the reader failed."""
        log = self._log
        # An entity may have carried a write out of one of these columns meanwhile.
        log.everything |= written.everything or (log.has_unnoted_moves and bool(written.columns))
        log.add(written.indices)
        for table, field in written.columns:
            log.add_column(self._writes.tables[table.number], field)

    def copy(self) -> Watch:
        """An independent watch, for which the same is waiting."""
        twin, log = Watch(self._writes, self._log.schemas), self._log
        twin.all_despawns, other = self.all_despawns, twin._log
        other.everything, other.has_unnoted_moves = log.everything, log.has_unnoted_moves
        other.ids.extend(log.ids)
        other.batches, other.batched = [batch.copy() for batch in log.batches], log.batched
        other.columns = {table: dict(fields) for table, fields in log.columns.items()}
        other.column_sets = dict(log.column_sets)
        return twin


class Writes:
    """A store's watches. Where time counts, test `logs` before calling a `note` method."""

    def __init__(self, directory: Directory, tables: list[Archetype], copies: OpenCopies) -> None:
        self.directory, self.tables, self.copies = directory, tables, copies
        self.logs: tuple[WriteLog, ...] = ()  # Replaced whole, since a watch can be collected at any time.

    def watch(self, schemas: frozenset[Schema]) -> Watch:
        """It lasts while the caller holds it. Its first take has `everything`."""
        watch = Watch(self, schemas)
        for table in self.tables:
            for field, column in table.columns.items():
                if column.anchor is not None and field in watch._log.fields:
                    watch._log.add_column(table, field)
        return watch

    def forget(self, watch: weakref.ref[Watch]) -> None:
        self.use(tuple(log for log in self.logs if log.watch is not watch))

    def use(self, logs: tuple[WriteLog, ...]) -> None:
        self.logs = logs
        for table in self.tables:
            self.connect(table)

    def connect(self, table: Archetype) -> None:
        for field, column in table.columns.items():
            column.logs = tuple(log for log in self.logs if field in log.fields)

    def note(self, ids: int | Array, schemas: frozenset[Schema]) -> None:
        """These components of these entities came, went, were switched or were written."""
        for log in self.logs:
            if not log.schemas.isdisjoint(schemas):
                if type(ids) is int:
                    log.ids.append(ids)
                else:
                    log.add(ids)

    def note_despawned(self, ids: int | Array, schemas: frozenset[Schema]) -> None:
        for log in self.logs:
            if not log.schemas.isdisjoint(schemas) or getattr(log.watch(), "all_despawns", False):
                log.add(ids)

    def note_altered(self, ids: int | Array, source: Archetype, schemas: frozenset[Schema]) -> None:
        """They gained or lost these. One that leaves a noted column may take a write along, so it counts."""
        for log in self.logs:
            watched = source.schemas | schemas if log.follows_moves else schemas
            if not log.schemas.isdisjoint(watched) or log.has_columns_of(source):
                log.add(ids)
            else:
                log.has_unnoted_moves = True

    def note_rows(self, table: Archetype, rows: Array | None, fields: list[Field]) -> None:
        for log in self.logs:
            if any(field in log.fields and field in table.columns for field in fields):
                log.add_rows(table, rows, fields)

    def note_columns(self, columns: ColumnSet, writer: WriteLog | None = None) -> None:
        for log in self.logs:
            if log is not writer and columns.tables and not log.fields.isdisjoint(columns.fields):
                log.column_sets[columns] = None
                if len(log.column_sets) > _MAX_COLUMN_SETS:
                    for table, field in log.expand(log.column_sets):
                        log.add_column(table, field)
                    log.column_sets.clear()

    def note_everything(self) -> None:
        for log in self.logs:
            log.everything, log.batches = True, []
