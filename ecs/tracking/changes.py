"""What was added, changed or removed since a query last looked.

NumPy cannot report a write into an array, so a change is found by comparing a column with a copy of it.
That catches every way of writing, ignores a write of the same value, and costs nothing until a query asks.
"""

from __future__ import annotations

import operator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.ids import INDEX_MASK, grown
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.records import Array

if TYPE_CHECKING:
    from serried.ecs.storage.store import Store

_is_another_object: Any = np.frompyfunc(operator.is_not, 2, 1)


class Tracker:
    """One component's history. Arrays are by entity index, and hold the tick of the latest event."""

    def __init__(self, store: Store, schema: Schema, tick: int) -> None:
        self._store, self._schema = store, schema
        self.added = np.full(len(store.directory.live), tick, np.int64)
        self.changed = self.added.copy()
        self.removed: list[tuple[int, Array]] = []  # Kept until every query that asks has seen it.
        self._last_seen: dict[Field, Array] = {}

    def make_room(self) -> None:
        capacity = len(self._store.directory.live)
        self.added, self.changed = grown(self.added, capacity, 0), grown(self.changed, capacity, 0)

    def detect_changes(self, tick: int | None) -> None:
        """With no tick, only take note of the present values."""
        self.make_room()
        for field in self._schema.fields:
            seen = self._last_seen.get(field, np.zeros((0, *field.type.shape), field.type.dtype))
            seen = self._last_seen[field] = grown(seen, len(self.added), 0)
            for table in self._store.occupancy.settled():
                if field in table.columns:
                    indices, now = table.ids & INDEX_MASK, table.expose(field)
                    rows = np.flatnonzero(_rows_differ(seen.take(indices, axis=0), now))
                    seen[indices[rows]] = now[rows]
                    if tick is not None:
                        self.changed[indices[rows]] = tick

    @property
    def watches_values(self) -> bool:
        return bool(self._last_seen)


def elements_differ(before: Array, now: Array) -> Array:
    if now.dtype == object:
        return _is_another_object(before, now).astype(np.bool_)
    bits = f"u{now.itemsize}"  # So that NaN equals itself.
    return before.view(bits) != now.view(bits)


def _rows_differ(before: Array, now: Array) -> Array:
    differs = elements_differ(before, now).reshape(len(now), -1)
    # NumPy reduces along a short axis very slowly.
    return differs.any(axis=1) if differs.shape[1] > 4 else np.logical_or.reduce(list(differs.T))


class ChangeLog:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.tick = 1  # Advances at each look. Events carry the tick at which they were noticed.
        self.trackers: dict[Schema, Tracker] = {}
        self.last_look: dict[str, int] = {}  # By the name of a query.
        self.removal_readers: dict[Schema, set[str]] = {}

    def tracker(self, schema: Schema) -> Tracker:
        if schema not in self.trackers:
            self.trackers[schema] = Tracker(self._store, schema, self.tick)
        return self.trackers[schema]

    def note(self, ids: int | Array, gained: frozenset[Schema], lost: frozenset[Schema]) -> None:
        for schema in gained.intersection(self.trackers):
            tracker = self.trackers[schema]
            tracker.make_room()
            tracker.added[ids & INDEX_MASK] = tracker.changed[ids & INDEX_MASK] = self.tick
        for schema in lost.intersection(self.removal_readers):
            self.trackers[schema].removed.append((self.tick, np.array(ids, np.int64, ndmin=1)))

    def removed_since(self, schema: Schema, tick: int) -> Array:
        batches = [ids for when, ids in self.trackers[schema].removed if when > tick]
        return np.unique(np.concatenate([np.zeros(0, np.int64), *batches]))

    def mark_seen(self, reader: str) -> None:
        self.last_look[reader] = self.tick
        self.tick += 1
        for schema, readers in self.removal_readers.items():
            if reader in readers:
                oldest = min(self.last_look.get(name, 0) for name in readers)
                tracker = self.trackers[schema]
                tracker.removed = [batch for batch in tracker.removed if batch[0] > oldest]

    def forget(self, reader: str) -> None:
        self.last_look.pop(reader, None)
        for schema, readers in list(self.removal_readers.items()):
            readers.discard(reader)
            if not readers:
                del self.removal_readers[schema]
                self.trackers[schema].removed.clear()
