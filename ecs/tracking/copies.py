"""Keeping the copies that a filtered view hands out in step with their table.

Other access to the table first stores what the copies have changed. Other writes are then fetched into them.
So a view of some rows behaves as one of the whole table does.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema.fields import Field
from serried.ecs.tracking.changes import elements_differ
from serried.kernels.records import Array

if TYPE_CHECKING:
    from serried.ecs.storage.directory import Directory
    from serried.ecs.storage.table import Archetype


class ColumnCopy:
    """Some rows of a column, in rising order."""

    def __init__(self, table: Archetype, field: Field, rows: Array, writable: bool) -> None:
        self.table, self.rows, self._column = table, rows, table.columns[field]
        self._own = self._column.array.take(rows, axis=0)
        self._original = self._own.copy() if writable else None
        self.array = self._own if writable else self._own.view()
        self.array.flags.writeable = writable

    def store(self, places: Array | slice = slice(None)) -> None:
        """Only the elements that have been changed, among those at `places`."""
        if self._original is None:
            return
        column, now = self._column, self._own[places]
        changed = np.nonzero(elements_differ(self._original[places], now))
        if len(rows := self.rows[places][changed[0]]):
            column.array[rows, *changed[1:]] = now[changed]
            self._original[places] = now
            for log in column.logs:
                log.add_rows(self.table, rows, (column.field,))

    def fetch(self, places: Array | slice = slice(None)) -> None:
        """After `store`."""
        self._own[places] = self._column.array[self.rows[places]]
        if self._original is not None:
            self._original[places] = self._own[places]


class OpenCopies(list[ColumnCopy]):
    """Those of a store's loops that are running. It is nearly always empty, so test that first."""

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self.loops = 0  # How many have filtered views, or are inside one that has.

    def _places(self, copy: ColumnCopy, ids: int | Array | None) -> Array | slice:
        if ids is None:
            return slice(None)
        indices = np.atleast_1d(ids) & INDEX_MASK
        rows = self._directory.row[indices[self._directory.table[indices] == copy.table.number]]
        places = copy.rows.searchsorted(rows).clip(max=len(copy.rows) - 1)
        return places[copy.rows[places] == rows]

    def store(self, ids: int | Array | None = None) -> None:
        """Before the tables are read or written, for some living entities or for all."""
        for copy in self:
            copy.store(self._places(copy, ids))

    def agree(self, ids: int | Array | None = None) -> None:
        """After they have been written."""
        self.store(ids)
        for copy in self:
            copy.fetch(self._places(copy, ids))
