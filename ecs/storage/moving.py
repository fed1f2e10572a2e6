"""Moving rows between tables, and closing the gaps that they leave, with one call for all the columns."""

from __future__ import annotations

import ctypes
import functools

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.cells import Word, column_at, copy_cell, row_count
from serried.ecs.storage.directory import Directory, EntityLocations
from serried.ecs.storage.packed_rows import PackedCells, PackedRow, unpack
from serried.ecs.storage.table import ID, Archetype
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import i64
from serried.kernels.thread_pool import ThreadPool

_GRAIN = 4096
_NO_ROWS = np.zeros(0, np.int64)


class _FieldPair(Record):
    """A field's positions in the column tables of two tables."""

    source: i64
    target: i64
    size: i64


class _Copy(KernelArguments):
    pairs = span(_FieldPair)
    source: i64  # The address of a table's column table, as is the next.
    target: i64
    table: i64  # The target's number.
    from_rows = span(i64)
    to_rows = span(i64)


@inline
def _index_in(copy: _Copy, row: int) -> int:
    return record_at(Word, column_at(copy.source, 0) + 8 * row).value & INDEX_MASK


@inline
def _copy_row(copy: _Copy, from_row: int, to_row: int) -> None:
    for at in range(len(copy.pairs)):
        pair = copy.pairs[at]
        source, target = column_at(copy.source, pair.source), column_at(copy.target, pair.target)
        copy_cell(source + from_row * pair.size, target + to_row * pair.size, pair.size)


@kernel
def _copy_rows(copy: _Copy, begin: int, end: int) -> None:
    for each in range(len(copy.pairs)):
        pair = copy.pairs[each]
        source, target = column_at(copy.source, pair.source), column_at(copy.target, pair.target)
        size = pair.size
        for at in range(begin, end):
            copy_cell(source + copy.from_rows[at] * size, target + copy.to_rows[at] * size, size)


@kernel
def _match_gaps(places: EntityLocations, refill: _Copy, remaining: int, count: int) -> int:
    """Narrow `to_rows` to the gaps before `remaining`, and give each a survivor from after it."""
    gaps = survivors = 0
    for at in range(count):  # With no branch, since which they are is as good as random.
        row = refill.to_rows[gaps] = refill.to_rows[at]
        gaps += row < remaining
        refill.from_rows[survivors] = remaining + at
        survivors += places.table[_index_in(refill, remaining + at)] == refill.table
    for at in range(gaps):
        places.row[_index_in(refill, refill.from_rows[at])] = refill.to_rows[at]
    return gaps


@inline
def _close_gap(places: EntityLocations, refill: _Copy, row: int) -> None:
    last = row_count(refill.source) - 1
    if row != last:
        _copy_row(refill, last, row)
        places.row[_index_in(refill, row)] = row
    record_at(Word, refill.source - 8).value = last


@inline
def _append(places: EntityLocations, packed: PackedCells, index: int) -> int:
    row, entity = row_count(packed.column_table), i64(places.generation[index]) << 32 | index
    record_at(Word, packed.column_table - 8).value = row + 1
    record_at(Word, column_at(packed.column_table, 0) + 8 * row).value = places.live[index] = entity
    places.table[index], places.row[index] = packed.table, row
    unpack(packed, row)
    return row


@kernel
def _spawn_one(places: EntityLocations, packed: PackedCells, index: int, unused: int) -> None:
    _append(places, packed, index & INDEX_MASK)


@kernel
def _move_one(
    places: EntityLocations, carry: _Copy, refill: _Copy, packed: PackedCells, index: int, unused: int
) -> None:
    row = i64(places.row[index & INDEX_MASK])
    if carry.source == carry.target:
        unpack(packed, row)
    else:
        _copy_row(carry, row, _append(places, packed, index & INDEX_MASK))
        _close_gap(places, refill, row)


@kernel
def _remove_one(places: EntityLocations, refill: _Copy, index: int, unused: int) -> None:
    _close_gap(places, refill, i64(places.row[index & INDEX_MASK]))


class _BoundKernel:
    """A kernel with its arguments. It is loaded now, so that interrupting a compile cannot split a change."""

    def __init__(self, job: Kernel, *structs: KernelArguments) -> None:
        self._kept = structs, (packed := job.pack(structs))
        # Declaring the arguments, or letting go of the GIL, would triple the cost of so short a call. So an
        # index is passed as a C int, and the kernel ignores the upper half of its word.
        function = ctypes.PYFUNCTYPE(ctypes.c_int)(job.entry.address)
        function.argtypes = None  # type: ignore[assignment]
        self.call = functools.partial(function, ctypes.byref(packed))


class _Copier:
    """Some fields, from rows of one table to rows of another or of the same."""

    def __init__(self, source: Archetype, target: Archetype, fields: list[Field]) -> None:
        pairs = [(source.positions[f], target.positions[f], f.type.size) for f in fields if not f.is_object]
        self.job = _Copy(pairs=np.array(pairs, _FieldPair.dtype), table=target.number)
        self.job.update(source=source.column_table, target=target.column_table)
        self.objects = [(source.columns[f], target.columns[f]) for f in fields if f.is_object]

    def copy(self, thread_pool: ThreadPool, from_rows: Array, to_rows: Array) -> None:
        """No row is among both."""
        self.job.update(from_rows=from_rows, to_rows=to_rows)
        thread_pool.run(_copy_rows, self.job, end=len(from_rows), grain=_GRAIN)
        self.job.update(from_rows=_NO_ROWS, to_rows=_NO_ROWS)
        self.copy_objects(from_rows, to_rows)

    def copy_objects(self, from_rows: Array | int, to_rows: Array | int) -> None:
        for source, target in self.objects:
            target.array[to_rows] = source.array[from_rows]


class Entrance:
    """The way into a table, for one new entity."""

    def __init__(self, directory: Directory, table: Archetype) -> None:
        self.table, self.row = table, PackedRow(table, table.fields)
        self._kernel = _BoundKernel(_spawn_one, directory.places, self.row.arguments)
        self.append = (
            self._kernel.call
        )  # Given an index, it makes a row of what `row` holds. There must be room.


class Exit:
    """The way out of a table. Each gap that is left is filled from its end."""

    def __init__(self, directory: Directory, thread_pool: ThreadPool, source: Archetype) -> None:
        self._directory, self._thread_pool, self._source = directory, thread_pool, source
        self._refill = _Copier(source, source, list(source.columns))
        self._remove = _BoundKernel(_remove_one, directory.places, self._refill.job)
        self._loaded = _copy_rows.entry, _match_gaps.entry  # Likewise.

    def vacate(self, rows: Array) -> None:
        """The directory already has their entities elsewhere, or nowhere. It overwrites `rows`."""
        remaining, job = self._source.count - len(rows), self._refill.job
        if remaining:
            job.update(from_rows=np.empty(len(rows), np.int64), to_rows=rows)
            gaps = _match_gaps(self._directory.places, job, begin=remaining, end=len(rows))
            self._refill.copy(self._thread_pool, job.from_rows[:gaps], rows[:gaps])
        self._source.resize(remaining)

    def vacate_one(self, entity: int) -> None:
        source = self._source
        if self._refill.objects:
            self._close_gap_in_objects(entity)
        if self._remove.call(entity & INDEX_MASK):
            _remove_one.checked(-1)
        source.note_count(source.count - 1)

    def _close_gap_in_objects(self, entity: int) -> None:
        row, last = self._directory.row_at[entity & INDEX_MASK], self._source.count - 1
        for column, _ in self._refill.objects:
            column.array[row], column.array[last] = column.array[last], None


class ArchetypeEdge(Exit):
    """What adding and removing some components does to a row of `source`."""

    def __init__(
        self,
        directory: Directory,
        thread_pool: ThreadPool,
        source: Archetype,
        target: Archetype,
        added: frozenset[Schema],
    ) -> None:
        super().__init__(directory, thread_pool, source)
        self.source, self.target = source, target
        self.gained, self.lost = target.schemas - source.schemas, source.schemas - target.schemas
        self.altered = self.gained | self.lost | added
        self.fresh = [field for schema in self.gained | added for field in schema.fields]
        self._carry = _Copier(source, target, [ID, *(f for f in target.fields if f not in self.fresh)])
        self.row = PackedRow(target, self.fresh)
        self._move = _BoundKernel(
            _move_one, directory.places, self._carry.job, self._refill.job, self.row.arguments
        )

    def move(self, ids: Array, rows: Array) -> slice:
        """Returns their new rows, whose `fresh` fields are yet to be filled."""
        first = self.target.count
        self.target.resize(first + len(ids))
        self._directory.seat(ids, self.target.number, first)
        self._carry.copy(self._thread_pool, rows, np.arange(first, self.target.count, dtype=np.int64))
        self.vacate(rows)
        return slice(first, self.target.count)

    def move_one(self, entity: int) -> None:
        """Its fresh fields get what `row` holds."""
        source, target = self.source, self.target
        if moves := source is not target:
            if (count := target.count) == target.capacity:
                target.make_room(count + 1)
            if self._refill.objects:
                self._carry.copy_objects(self._directory.row_at[entity & INDEX_MASK], count)
                self._close_gap_in_objects(entity)
        if self._move.call(entity & INDEX_MASK):
            _move_one.checked(-1)
        if moves:
            target.note_count(count + 1)
            source.note_count(source.count - 1)
