"""Moving rows between tables, and closing the gaps that they leave, with one call for all the columns."""

from __future__ import annotations

import ctypes

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.cells import column_at, copy_cell
from serried.ecs.storage.directory import Directory, EntityLocations
from serried.ecs.storage.table import ID, Archetype
from serried.kernels.kernel import kernel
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


class _Id(Record):
    value: i64


class _Copy(KernelArguments):
    pairs = span(_FieldPair)
    source: i64  # The address of a table's column table, as is the next.
    target: i64
    table: i64  # The target's number.
    from_rows = span(i64)
    to_rows = span(i64)


@inline
def _index_in(copy: _Copy, row: int) -> int:
    return record_at(_Id, column_at(copy.source, 0) + 8 * row).value & INDEX_MASK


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


@kernel
def _move_one(places: EntityLocations, carry: _Copy, refill: _Copy, rows: int, last: int) -> None:
    """`rows` is the old row above the new one. With nothing to carry, it only closes the gap."""
    row, new_row = rows >> 32, rows & INDEX_MASK
    if len(carry.pairs):
        _copy_row(carry, row, new_row)
        index = _index_in(refill, row)
        places.table[index], places.row[index] = carry.table, new_row
    if row != last:
        _copy_row(refill, last, row)
        places.row[_index_in(refill, row)] = row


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


class Exit:
    """The way out of a table. Each gap that is left is filled from its end."""

    def __init__(
        self, directory: Directory, thread_pool: ThreadPool, source: Archetype, carry: _Copy | None = None
    ) -> None:
        self._directory, self._thread_pool, self._source = directory, thread_pool, source
        self._refill = _Copier(source, source, list(source.columns))
        self._structs = directory.places, carry or _Copy(), self._refill.job
        self._arguments = _move_one.pack(self._structs)
        self._address = ctypes.addressof(self._arguments)  # ctypes converts an int sooner than an array.
        # Before any change begins, so that interrupting a compile cannot leave it half made.
        self._call, *_ = (each.entry.call for each in (_move_one, _copy_rows, _match_gaps))

    def vacate(self, rows: Array) -> None:
        """The directory already has their entities elsewhere, or nowhere. It overwrites `rows`."""
        remaining, job = self._source.count - len(rows), self._refill.job
        if remaining:
            job.update(from_rows=np.empty(len(rows), np.int64), to_rows=rows)
            gaps = _match_gaps(self._directory.places, job, begin=remaining, end=len(rows))
            self._refill.copy(self._thread_pool, job.from_rows[:gaps], rows[:gaps])
        self._source.resize(remaining)

    def vacate_one(self, row: int, new_row: int = 0) -> None:
        last = self._source.count - 1
        if self._call(self._address, row << 32 | new_row, last):
            _move_one.checked(-1)
        if self._refill.objects:
            self._refill.copy_objects(last, row)
        self._source.resize(last)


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
        self.target = target
        self.gained, self.lost = target.schemas - source.schemas, source.schemas - target.schemas
        self.altered = self.gained | self.lost | added
        self.fresh = [field for schema in self.gained | added for field in schema.fields]
        self._carry = _Copier(source, target, [ID, *(f for f in target.fields if f not in self.fresh)])
        super().__init__(directory, thread_pool, source, self._carry.job)

    def move(self, ids: Array, rows: Array) -> slice:
        """Returns their new rows, whose `fresh` fields are yet to be filled."""
        first = self.target.count
        self.target.resize(first + len(ids))
        self._directory.seat(ids, self.target.number, first)
        self._carry.copy(self._thread_pool, rows, np.arange(first, self.target.count, dtype=np.int64))
        self.vacate(rows)
        return slice(first, self.target.count)

    def move_one(self, row: int) -> int:
        new_row = self.target.count
        self.target.resize(new_row + 1)
        if self._carry.objects:
            self._carry.copy_objects(row, new_row)
        self.vacate_one(row, new_row)
        return new_row
