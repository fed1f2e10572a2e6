"""Copying rows across all of a table's columns in one call. NumPy would take one, or two, for each column."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.records import Array, Bundle, Record, address_of, span
from serried.kernels.scalars import i64, u8, u32

if TYPE_CHECKING:
    from serried.ecs.table import Column

_NO_ROWS = np.zeros(0, np.int64)


class _Pair(Record):
    """Two columns, as bytes and again as words."""

    size: i64  # Of a row, in bytes.
    source = span(u8)
    target = span(u8)
    source_words = span(u32)
    target_words = span(u32)


class _Job(Bundle):
    pairs = span(_Pair)
    from_rows = span(i64)
    to_rows = span(i64)


@inline
def _copy(source: Array, target: Array, width: int, from_row: int, to_row: int) -> None:
    for part in range(width):
        target[to_row * width + part] = source[from_row * width + part]


@kernel
def _copy_one(job: _Job, from_row: int, to_row: int) -> None:
    for at in range(len(job.pairs)):
        pair = job.pairs[at]
        if pair.size & 3:
            _copy(pair.source, pair.target, pair.size, from_row, to_row)
        else:
            _copy(pair.source_words, pair.target_words, pair.size >> 2, from_row, to_row)


@inline
def _copy_rows(job: _Job, source: Array, target: Array, width: int, begin: int, end: int) -> None:
    for at in range(begin, end):
        _copy(source, target, width, job.from_rows[at], job.to_rows[at])


@kernel
def _copy_many(job: _Job, begin: int, end: int) -> None:
    for at in range(len(job.pairs)):
        pair = job.pairs[at]
        source, target = pair.source_words, pair.target_words
        # The usual widths are spelled out, so that their inner loops unroll.
        if pair.size == 4:
            _copy_rows(job, source, target, 1, begin, end)
        elif pair.size == 8:
            _copy_rows(job, source, target, 2, begin, end)
        elif pair.size == 12:
            _copy_rows(job, source, target, 3, begin, end)
        elif pair.size == 16:
            _copy_rows(job, source, target, 4, begin, end)
        elif pair.size & 3:
            _copy_rows(job, pair.source, pair.target, pair.size, begin, end)
        else:
            _copy_rows(job, source, target, pair.size >> 2, begin, end)


def load_kernels() -> tuple[object, object]:
    """Before a change begins, so that interrupting a compile cannot leave it half made."""
    return _copy_one.entry, _copy_many.entry


class RowCopier:
    """It holds addresses, so it serves only until one of the columns grows."""

    def __init__(self, pairs: list[tuple[Column, Column]]) -> None:
        self._objects = [(a.array, b.array) for a, b in pairs if a.field.is_object]
        self._arrays = [(a.array, b.array, a.field.type.size) for a, b in pairs if not a.field.is_object]
        rows = [
            (size, *((address_of(each), each.nbytes // unit) for unit in (1, 4) for each in (a, b)))
            for a, b, size in self._arrays
        ]
        self._job = _Job(pairs=np.array(rows, _Pair.dtype))
        self._arguments, self._call = _copy_one.pack((self._job,)), _copy_one.entry.call

    def copy_one(self, from_row: int, to_row: int) -> None:
        if self._call(self._arguments, from_row, to_row):
            _copy_one.checked(-1)
        for source, target in self._objects:
            target[to_row] = source[from_row]

    def copy(self, from_rows: Array, to_rows: Array) -> None:
        """No row is among both."""
        if len(from_rows):
            self._job.update(from_rows=from_rows, to_rows=to_rows)
            _copy_many(self._job, end=len(from_rows))
            self._job.update(from_rows=_NO_ROWS, to_rows=_NO_ROWS)
            for source, target in self._objects:
                target[to_rows] = source[from_rows]
