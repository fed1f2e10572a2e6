"""A copy of a table's plain columns, which finds the rows that have changed and keeps a digest."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

import numpy as np

from serried.ecs.scheduling.randomness import seed_for
from serried.ecs.schema.fields import Field
from serried.ecs.storage.cells import column_at, copy_cell, row_count
from serried.ecs.storage.table import Columns
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import address_in, span_at
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import i32, i64, u8, u32, u64

_GOLDEN = u64(0x9E3779B97F4A7C15)
NO_ROWS = np.zeros(0, np.int64)


class _MirroredColumn(Record):
    position: i64  # In the column table.
    size: i64  # Of a cell, in bytes.
    offset: i64  # Of the cell in a mirrored row.
    is_hashed_asset: i64


class _MirrorArguments(KernelArguments):
    column_table: i64
    width: i64  # Of a mirrored row, in words. The last is the row's hash. A row not in use is all zeros.
    salt: u64
    columns = span(_MirroredColumn)
    flagged = span(u8)  # By column: whether to compare it in all rows; or whether `_put_back` changed it.
    masks = span(u64)  # By word: the bits that are hashed.
    assets = span(u64)  # By number: what is hashed in its place, since numbers differ from world to world.
    words = span(u64)
    fresh = span(u64)  # One row.
    total = span(u64)  # The sum of the rows' hashes.
    rows = span(i64)
    scanned: i64  # How many rows, from the first, are compared in the flagged columns.
    old_rows = span(i64)
    old_words = span(u64)


class Undo(NamedTuple):
    """What some mirrored rows held before."""

    rows: Array
    words: Array


@inline
def _cells_differ(one: int, other: int, size: int) -> bool:
    differs = False
    if size & 3:
        for at in range(size):
            differs |= span_at(u8, one, size)[at] != span_at(u8, other, size)[at]
    else:
        for at in range(size >> 2):
            differs |= span_at(u32, one, size >> 2)[at] != span_at(u32, other, size >> 2)[at]
    return differs


@inline
def _stirred(state: int, word: int) -> int:
    state = (state ^ word) * _GOLDEN
    return state ^ (state >> u64(29))


@inline
def _gather(mirror: _MirrorArguments, row: int) -> None:
    fresh, state = mirror.fresh, mirror.salt
    for word in range(mirror.width):
        fresh[word] = 0
    if row < row_count(mirror.column_table):
        for at in range(len(mirror.columns)):
            column = mirror.columns[at]
            cell = column_at(mirror.column_table, column.position) + row * column.size
            copy_cell(cell, address_in(fresh, 0) + column.offset, column.size)
            if column.is_hashed_asset and 0 <= span_at(i32, cell, 1)[0] < len(mirror.assets):
                state = _stirred(state, mirror.assets[span_at(i32, cell, 1)[0]])
        for word in range(mirror.width - 1):
            state = _stirred(state, fresh[word] & mirror.masks[word])
        fresh[mirror.width - 1] = _stirred(state, u64(1)) | u64(1)


@inline
def _is_flagged_cell_new(mirror: _MirrorArguments, row: int) -> bool:
    at, differs = 0, False
    while at < len(mirror.columns) and not differs:
        if mirror.flagged[at]:
            column = mirror.columns[at]
            cell = column_at(mirror.column_table, column.position) + row * column.size
            differs = _cells_differ(
                cell, address_in(mirror.words, row * mirror.width) + column.offset, column.size
            )
        at += 1
    return differs


@kernel
def _catch_up(mirror: _MirrorArguments, begin: int, end: int) -> int:
    """The scanned rows, and then the listed ones. Returns how many have changed."""
    width, words, fresh, changed = mirror.width, mirror.words, mirror.fresh, 0
    for at in range(begin, end):
        row = at if at < mirror.scanned else mirror.rows[at - mirror.scanned]
        if at < mirror.scanned and not _is_flagged_cell_new(mirror, row):
            continue
        _gather(mirror, row)
        differs = False
        for word in range(width):
            differs |= fresh[word] != words[row * width + word]
        if differs:
            mirror.total[0] += fresh[width - 1] - words[row * width + width - 1]
            for word in range(width):
                mirror.old_words[changed * width + word] = words[row * width + word]
                words[row * width + word] = fresh[word]
            mirror.old_rows[changed], changed = row, changed + 1
    return changed


@kernel
def _put_back(mirror: _MirrorArguments, begin: int, end: int) -> None:
    for number in range(len(mirror.columns)):
        column, differs = mirror.columns[number], False
        cells = column_at(mirror.column_table, column.position)
        for at in range(begin, end):
            kept = address_in(mirror.words, mirror.rows[at] * mirror.width) + column.offset
            differs = differs or _cells_differ(kept, cells + mirror.rows[at] * column.size, column.size)
            copy_cell(kept, cells + mirror.rows[at] * column.size, column.size)
        mirror.flagged[number] = differs


class TableMirror:
    """Row by row, so that one entity's change touches one place. It starts empty."""

    def __init__(self, source: Columns, name: object, hashed: Collection[Field]) -> None:
        self.source = source
        # Cells of whole words come first, so that they are aligned.
        self._fields = sorted(
            (f for f in source.columns if not f.is_object), key=lambda f: f.type.size % 4 > 0
        )
        columns, masks = [], bytearray()
        for field in self._fields:
            is_asset = field.asset is not None
            columns.append(
                (source.positions[field], field.type.size, len(masks), is_asset and field in hashed)
            )
            masks += bytes([255 * (field in hashed and not is_asset)]) * field.type.size
        masks += bytes(-len(masks) % 8 + 8)
        self._width = len(masks) // 8
        self._arguments = _MirrorArguments(
            column_table=source.column_table,
            width=self._width,
            salt=seed_for(name),
            columns=np.array(columns, _MirroredColumn.dtype),
            flagged=np.zeros(len(columns), np.uint8),
            masks=np.frombuffer(masks, np.uint64),
            fresh=np.zeros(self._width, np.uint64),
            total=np.zeros(1, np.uint64),
        )
        self._places = {field: at for at, field in enumerate(self._fields)}
        self._words = np.zeros((0, self._width), np.uint64)

    @property
    def digest(self) -> int:
        """It does not depend on the order of the rows."""
        return self._arguments.total.item()

    def catch_up(self, rows: Array, fields: Iterable[Field], assets: Array) -> Undo | None:
        """Look at some rows, which may be past the last, and at some columns in all rows."""
        arguments, count, width = self._arguments, self.source.count, self._width
        if len(self._words) < count:
            arguments.extend(count * width, "words", blank=0)
            self._words = arguments.words[: len(arguments.words) // width * width].reshape(-1, width)
        arguments.flagged[:], scanned = 0, 0
        for field in fields:
            if field in self._places:
                arguments.flagged[self._places[field]], scanned = 1, count
        if len(arguments.old_rows) < (most := min(scanned + len(rows), len(self._words))):
            arguments.reserve(most, "old_rows")
            arguments.reserve(len(arguments.old_rows) * width, "old_words")
        arguments.update(rows=rows, scanned=scanned, assets=assets)
        if not (changed := _catch_up(arguments, end=scanned + len(rows))):
            return None
        return Undo(arguments.old_rows[:changed].copy(), arguments.old_words[: changed * width].copy())

    def undo(self, undos: list[Undo], digest: int) -> Array:
        """The latest first. Returns the rows that they cover, in order. The table is left as it is."""
        is_covered, whole = np.zeros(len(self._words), np.bool_), f"V{8 * self._width}"
        for rows, words in undos:
            self._words.reshape(-1).view(whole)[rows], is_covered[rows] = words.view(whole), True
        self._arguments.total[0] = digest
        return np.flatnonzero(is_covered)

    def put_back(self, rows: Array) -> list[Field]:
        """Copy rows into the table, which has them. Returns the fields that have changed."""
        self._arguments.rows = rows
        _put_back(self._arguments, end=len(rows))
        return [
            field for field, flag in zip(self._fields, self._arguments.flagged.tolist(), strict=True) if flag
        ]
