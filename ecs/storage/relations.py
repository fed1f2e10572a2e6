"""Finding the entities whose relation names a target. The column is the truth, and this an index over it."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK, NO_ENTITY, grown
from serried.ecs.schema.declarations import Schema
from serried.ecs.storage.hierarchy import LinkIndex
from serried.ecs.storage.store import Store
from serried.kernels.records import Array

_FEW = 8  # Making arrays of so few takes longer than seeing to each.


class RelationIndex(LinkIndex):
    """A source is its target's child. It catches up when asked, so a target may be written in any way."""

    def __init__(self, store: Store, schema: Schema) -> None:
        super().__init__(store.directory)
        self._store, self.schema, self.field = store, schema, schema.by_name["target"]
        self._watch = store.writes.watch(schema.alone)
        self._targets = np.zeros(0, np.int64)  # By the source's index, as they were last seen.

    def sync(self) -> RelationIndex:
        if (written := self._watch.take()) is None:
            return self
        store, live = self._store, self._directory.live
        self._targets = grown(self._targets, len(live), NO_ENTITY)
        suspects = [table for table, field in written.columns if field is self.field]
        if written.everything:
            self._point(np.flatnonzero(self._targets != NO_ENTITY), np.array(NO_ENTITY))
            suspects = [table for table in store.tables if self.schema in table.schemas]
        elif len(written.indices) <= _FEW:
            for index in set(written.indices.tolist()):
                self._point_one(index)
        else:
            indices = np.unique(written.indices)
            ids, targets = live[indices], np.full(len(indices), NO_ENTITY)
            places = np.flatnonzero(ids != NO_ENTITY)
            for table, which, rows in store.by_table(ids[places]):
                if self.schema in table.schemas:
                    targets[places[which]] = table.expose(self.field)[rows]
            self._point(indices, targets)
        for suspect in suspects:
            indices, targets = suspect.ids & INDEX_MASK, suspect.expose(self.field)
            rows = np.flatnonzero(self._targets[indices] != targets)
            self._point(indices[rows], targets[rows])
        return self

    def _point_one(self, index: int) -> None:
        directory, target = self._directory, NO_ENTITY
        if (entity := directory.live_at[index]) != NO_ENTITY:
            column = self._store.table_of(entity).columns.get(self.field)
            target = NO_ENTITY if column is None else column.items[directory.row_at[index]]
        if target != NO_ENTITY and not directory.is_alive(target):
            self._point(np.array([index]), np.array([target]))
        elif target != NO_ENTITY or self._targets[index] != NO_ENTITY:
            self._targets[index] = target
            self.link(index, target)

    def _point(self, indices: Array, targets: Array) -> None:
        if len(indices):
            self._targets[indices] = targets
            exist = self._directory.are_alive(targets) | self._directory.are_reserved(targets)
            self.link(indices, np.where(exist, targets, NO_ENTITY))
