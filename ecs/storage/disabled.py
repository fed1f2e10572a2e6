"""Components that are switched off. They stay in their rows, and queries take them for absent."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK, grown
from serried.ecs.schema.declarations import Schema
from serried.ecs.storage.directory import Directory
from serried.ecs.tracking.writes import Writes
from serried.kernels.records import Array


class DisabledComponents:
    def __init__(self, directory: Directory, writes: Writes) -> None:
        self._directory, self._writes = directory, writes
        # A flag per entity index. A component has an entry only while some entity has it off.
        self.off: dict[Schema, Array] = {}
        self._counts: dict[Schema, int] = {}

    def flags(self, schema: Schema) -> Array:
        self.off[schema] = grown(self.off[schema], len(self._directory.live), False)
        return self.off[schema]

    def are_off(self, schema: Schema, ids: int | Array) -> Array:
        if schema not in self.off:
            return np.zeros(np.shape(ids), np.bool_)
        return self.flags(schema)[ids & INDEX_MASK]

    def set(self, schema: Schema, ids: int | Array, off: bool) -> None:
        """The ids are distinct."""
        if schema not in self.off:
            self.off[schema], self._counts[schema] = np.zeros(0, np.bool_), 0
        flags, indices = self.flags(schema), ids & INDEX_MASK
        self._counts[schema] += off * np.size(ids) - int(np.count_nonzero(flags[indices]))
        flags[indices] = off
        self._writes.note(ids, schema.alone)
        if not self._counts[schema]:
            del self.off[schema], self._counts[schema]

    def forget(self, ids: int | Array, lost: frozenset[Schema]) -> None:
        for schema in lost.intersection(self.off):
            self.set(schema, ids, False)

    def clear(self) -> None:
        self.off.clear()
        self._counts.clear()
