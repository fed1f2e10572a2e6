"""Finding the entities that have some components, table by table."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, NamedTuple, TypeVarTuple

import numpy as np

from serried.ecs.access import EntityAccess
from serried.ecs.ids import INDEX_MASK
from serried.ecs.queries import frames
from serried.ecs.queries.terms import Added, Changed, Removed, Terms
from serried.ecs.queries.views import view_of
from serried.ecs.schema.declarations import Schema
from serried.ecs.storage.hierarchy import Parent
from serried.ecs.storage.occupancy import TableSelection
from serried.ecs.storage.structure import Structure
from serried.ecs.storage.table import Archetype
from serried.ecs.tracking.copies import OpenCopies
from serried.kernels.records import Array

Ts = TypeVarTuple("Ts")
_NOBODY = np.zeros(0, np.int64)


class Chunk(NamedTuple):
    """Some rows of a table that match, or all of them if `rows` is None."""

    table: Archetype
    rows: Array | None
    present: frozenset[Schema]  # The table's components, less optional ones that are off in these rows.

    @property
    def ids(self) -> Array:
        return self.table.lasting_ids() if self.rows is None else self.table.ids[self.rows]


class Query(Generic[*Ts]):
    """Iterate for a tuple of views per table. As a parameter, write `sr.Query[A, B, sr.Without[C]]`.

    Spawning, despawning, adding and removing inside the loop wait until it ends. A view, and an array taken
    from one, refuse writes once their rows have moved; a slice of such an array cannot, so keep none.
    """

    def __init__(self, store: Structure, terms: Terms, name: str) -> None:
        self._store, self._terms, self._name = store, terms, name
        self._schemas = terms.schemas
        self._selection = TableSelection(store.occupancy, lambda table: terms.can_match(table.schemas))
        self._tables: list[Archetype] = []  # What it gave last.
        self._whole: list[Chunk] = []  # Of those tables, the ones that match while nothing is switched off.
        self._kept_views: dict[Archetype, tuple[int, tuple[Any, ...]]] = {}  # With the table's version.
        for schema in self._schemas:
            store.register(schema)
        for kind, schema in terms.history:
            store.changes.tracker(schema)
            if kind is Removed:
                store.changes.removal_readers.setdefault(schema, set()).add(name)

    def __repr__(self) -> str:
        return f"<query of {', '.join(sorted(map(repr, self._schemas)))}>"

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        if not (self._selection.tables() or self._terms.history):
            return
        copies = self._store.copies
        is_plain = self._takes_whole_tables() and not copies.loops
        self._store.open_loops += 1
        copies.loops += not is_plain
        try:
            if is_plain:
                for table, _, _ in self._whole_tables():
                    yield self._views_of(table)
                return
            chunks, despawned = self._chunks(), self._despawned()
            self._mark_seen()
            for chunk in chunks:
                views = self._views(chunk, copies)
                try:
                    yield views
                finally:
                    for view, access in zip(views, self._terms.accesses, strict=True):
                        if access.schema in chunk.present:
                            view._finish()
                    copies.agree()
            if len(despawned):
                yield tuple(None if access.schema else despawned for access in self._terms.accesses)
        finally:
            copies.loops -= not is_plain
            if self._terms.history:
                self._overlook_own_writes()
            self._store.close_loop()

    def ids(self) -> Array:
        """The matching entities, in the order of iteration. Like iterating, it uses up the changes."""
        parts = [table.ids if rows is None else table.ids[rows] for table, rows, _ in self._chunks()]
        found = np.concatenate([*parts, self._despawned()])
        self._mark_seen()
        return found

    def count(self) -> int:
        """How many entities match. It leaves the changes for the next iteration."""
        if self._takes_whole_tables():
            return sum([chunk.table.count for chunk in self._whole_tables()])
        sizes = [table.count if rows is None else len(rows) for table, rows, _ in self._chunks()]
        return sum(sizes) + len(self._despawned())

    def to_pandas(self) -> Any:
        """A `DataFrame` with a row for each match: `entity`, and columns such as `Transform.position.x`."""
        return frames.to_pandas(self._flat_columns())

    def to_polars(self) -> Any:
        """The same, for Polars."""
        return frames.to_polars(self._flat_columns())

    def write_frame(self, frame: Any) -> None:
        """Write either kind of frame to the entities in its column `entity`, or raise and change nothing.

        It may have any of the columns that `to_pandas` gives, and any of the rows. A null changes nothing,
        and nor do the columns of a component that the query marks `Read`.
        """
        world, parsed, writes = EntityAccess(self._store), frames.ParsedFrame(frame, self._fetched()), []
        ids = world._living(parsed.ids())
        writable = {each.schema for each in self._terms.accesses if each.writable}
        for schema in (each for each in parsed.columns if each in writable or each.frozen):
            chosen = ids[rows := parsed.rows_with(schema)]
            component = parsed.over(schema, rows, world.read(chosen, schema.cls))
            schemas, values = world._checked_for(chosen, (component,))
            world._without_repeats(chosen, values)
            world._check_targets(schemas, values)
            writes.append((chosen, component))
        # A cycle of parents shows only as they are written.
        for chosen, component in sorted(writes, key=lambda each: type(each[1]) is not Parent):
            world.write(chosen, component)

    def spawn_frame(self, frame: Any) -> Array:
        """Spawn an entity that matches for each row of either kind of frame, and return their ids.

        What the frame lacks starts at its default, and its column `entity` is not used. An optional component
        goes to the rows that have any of its values.
        """
        world, parsed, terms = (
            EntityAccess(self._store),
            frames.ParsedFrame(frame, self._fetched()),
            self._terms,
        )
        everyone, optional = np.ones(parsed.count, np.bool_), []
        for schema in (each for each in parsed.columns if each not in terms.required):
            component = parsed.over(schema, rows := parsed.rows_with(schema), None)
            world._check_targets(*world._checked_for(np.flatnonzero(rows), (component,)))
            optional.append((rows, component))
        required = sorted(terms.required, key=lambda each: each.name)
        ids = world.spawn_batch(parsed.count, *(parsed.over(each, everyone, None) for each in required))
        for rows, component in optional:
            world.add(ids[rows], component)
        return ids

    def _flat_columns(self) -> frames.FlatColumns:
        ids = self.ids()
        return frames.columns_of(
            EntityAccess(self._store), ids[(ids & INDEX_MASK).argsort()], self._fetched()
        )

    def _fetched(self) -> list[Schema]:
        return [each.schema for each in self._terms.accesses if each.schema]

    def _whole_tables(self) -> list[Chunk]:
        """The same list until a table that can match becomes empty or stops being so. Do not change it."""
        if (tables := self._selection.tables()) is not self._tables:
            excluded = self._terms.excluded
            self._whole = [Chunk(t, None, t.schemas) for t in tables if excluded.isdisjoint(t.schemas)]
            self._tables = tables
        return self._whole

    def _takes_whole_tables(self) -> bool:
        off = self._store.disabled.off
        return not self._terms.history and (not off or self._schemas.isdisjoint(off))

    def may_match(self) -> bool:
        """False if no table can hold a match. It is far quicker than `count`."""
        return not self._is_idle()

    def _is_idle(self) -> bool:
        return not (self._selection.tables() or self._terms.history)

    def _chunks(self) -> list[Chunk]:
        if self._takes_whole_tables():
            return self._whole_tables()
        recent = [self._recent(kind, schema) for kind, schema in self._terms.history]
        return [chunk for table in self._selection.tables() for chunk in self._filtered(table, recent)]

    def _recent(self, kind: type, schema: Schema) -> Array:
        """A flag per entity index."""
        changes, directory = self._store.changes, self._store.directory
        tracker, since = changes.trackers[schema], changes.last_look.get(self._name, 0)
        if kind is Removed:
            flags, ids = np.zeros(len(directory.live), np.bool_), changes.removed_since(schema, since)
            flags[ids[directory.are_alive(ids)] & INDEX_MASK] = True
            return flags
        tracker.make_room()
        if kind is Changed:
            self._store.copies.store()
            tracker.detect_changes(changes.tick)
        return (tracker.added if kind is Added else tracker.changed) > since

    def _filtered(self, table: Archetype, recent: list[Array]) -> Iterator[Chunk]:
        terms, disabled = self._terms, self._store.disabled
        if not recent and all(schema not in table.schemas for schema in self._schemas & disabled.off.keys()):
            if table.schemas.isdisjoint(terms.excluded):
                yield Chunk(table, None, table.schemas)
            return

        def has(schema: Schema) -> Any:
            if schema in table.schemas and schema in disabled.off:
                return ~disabled.are_off(schema, table.ids)
            return np.bool_(schema in table.schemas)

        keep = np.ones(table.count, np.bool_)
        for group in (*((schema,) for schema in terms.required), *terms.any_of):
            keep &= sum(map(has, group), np.False_)
        for schema in terms.excluded:
            keep &= ~has(schema)
        for flags in recent:
            keep &= flags.take(table.ids & INDEX_MASK)
        parts = [(keep, table.schemas)]
        for wanted, optional, _ in terms.accesses:
            if wanted and optional and (on := has(wanted)).ndim:
                parts = [
                    new for rows, got in parts for new in ((rows & on, got), (rows & ~on, got - {wanted}))
                ]
        for rows, present in parts:
            if rows.any():
                yield Chunk(table, None if rows.all() else np.flatnonzero(rows), present)

    def _despawned(self) -> Array:
        terms, changes = self._terms, self._store.changes
        if terms.required or terms.any_of or not terms.history:
            return _NOBODY
        since = changes.last_look.get(self._name, 0)
        lost = [changes.removed_since(schema, since) for _, schema in terms.history]
        ids = lost[0][np.all([np.isin(lost[0], other) for other in lost], axis=0)]
        return ids[~self._store.directory.are_alive(ids)]

    def _views_of(self, table: Archetype) -> tuple[Any, ...]:
        """Views of a whole table serve until its rows move."""
        kept = self._kept_views.get(table)
        if kept is None or kept[0] != table.version:
            kept = self._kept_views[table] = (
                table.version,
                self._views(Chunk(table, None, table.schemas), None),
            )
        return kept[1]

    def _views(self, chunk: Chunk, copies: OpenCopies | None) -> tuple[Any, ...]:
        return tuple(
            chunk.ids
            if schema is None
            else view_of(schema, chunk.table, chunk.rows, writable, copies)
            if schema in chunk.present
            else None
            for schema, _, writable in self._terms.accesses
        )

    def _mark_seen(self) -> None:
        if self._terms.history:
            self._store.changes.mark_seen(self._name)

    def _overlook_own_writes(self) -> None:
        """Else a system that edits what it watches would wake itself for ever."""
        changes = self._store.changes
        for kind, schema in self._terms.history:
            if kind is Changed and any(
                each.schema is schema and each.writable for each in self._terms.accesses
            ):
                changes.trackers[schema].detect_changes(changes.tick)
                self._mark_seen()
