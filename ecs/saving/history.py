"""Going back a few steps, at the cost of what has changed in them."""

from __future__ import annotations

import dataclasses
import zlib
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.ids import FREE, INDEX_MASK, NO_ENTITY
from serried.ecs.resources import Time
from serried.ecs.saving.mirror import NO_ROWS, Undo
from serried.ecs.saving.rewinding import (
    EMPTY,
    FollowedTable,
    ObjectState,
    TableState,
    rewind_object,
    state_of_object,
)
from serried.ecs.scheduling.randomness import seed_for
from serried.ecs.schema.asset import name_in_saves
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD
from serried.ecs.storage.hooks import Kept
from serried.ecs.storage.table import ID, Archetype, Columns
from serried.ecs.tracking.writes import Watch
from serried.kernels.records import Array

if TYPE_CHECKING:
    from serried.ecs.world import World


@dataclasses.dataclass
class _Mark:
    """All that is not in the mirrors. What has not changed is shared with the mark before."""

    undos: dict[FollowedTable, Undo]  # They lead from this mark to that one.
    tables: dict[FollowedTable, TableState]
    generations: Array
    free: Array
    disabled: dict[Schema, Array]
    objects: dict[Any, ObjectState]  # Resources by their names, and assets by themselves.
    assets: tuple[dict[int, Any], dict[int, Any]]  # So that the numbers in its columns stay good.
    channels: dict[Schema, tuple[int, int, dict[str, int]]]
    systems: dict[str, tuple[int, float, int]]
    changes: tuple[int, dict[str, int], dict[Schema, Any]]
    seed: int
    kept: Kept


def _shared(array: Array, earlier: Array | None) -> Array:
    return earlier if earlier is not None and np.array_equal(array, earlier) else array.copy()


class WorldHistory:
    """Numbered marks to which a world can be rewound. Unlike a snapshot, a mark holds only what has changed.

    `unhashed` names what may differ between machines, as a save names it: a class, which for a component
    leaves out all that its entities hold; a "Class.field"; or a "Class.@enabled".

    >>> world = sr.World()
    >>> history, ball = sr.plugin.WorldHistory(world), world.spawn(sr.Transform())
    >>> digest = history.mark(0)
    >>> world.despawn(ball)
    >>> history.rewind(0)
    >>> world.is_alive(ball), history.mark(1) == digest
    (True, True)
    """

    def __init__(self, world: World, unhashed: Collection[str] = ()) -> None:
        self._world, self._store, self._unhashed = world, world._store, frozenset(unhashed)
        self._marks: dict[int, _Mark] = {}  # From the oldest.
        self._followed: dict[Columns, FollowedTable] = {}
        self._watch: Watch | None = None
        self._watched = self._tables_seen = 0
        self._blanks: dict[Schema, int] = {}  # The digest of each resource at its defaults.
        self._assets = np.zeros(1, np.uint64)
        self._free_digest: tuple[Array, Array, int] = None, None, 0

    def __repr__(self) -> str:
        return f"<history of {len(self._marks):,} marks>"

    def __contains__(self, number: int) -> bool:
        return number in self._marks

    def mark(self, number: int) -> int:
        """Remember the world as it is, under a number above the others. Returns a 64-bit digest of it."""
        self._world.require_idle("mark a history")
        if self._marks and number <= next(reversed(self._marks)):
            raise InvalidValue(f"mark {number} is not above the last, which is {next(reversed(self._marks))}")
        mark = self._marks[number] = self._marked()
        return self._digest(mark)

    def forget_before(self, number: int) -> None:
        """Free the marks below a number. The latest always stays."""
        while len(self._marks) > 1 and (oldest := next(iter(self._marks))) < number:
            del self._marks[oldest]

    def rewind(self, number: int) -> None:
        """Return to a mark, and drop the later ones. Watches hear only of what that changes."""
        world, store = self._world, self._store
        world.require_idle("rewind")
        if number not in self._marks:
            raise InvalidValue(f"this history has no mark {number}")
        for listener in world.hooks.before_restore:
            listener()
        mark, present = self._marks[number], self._marks[next(reversed(self._marks))]
        undos = {followed: [undo] for followed, undo in self._catch_up().items()}
        objects = {
            key: state
            for key, state in present.objects.items()
            if state.version is not None and state.version == getattr(key, "state_version", None)
        }
        while (latest := next(reversed(self._marks))) > number:
            for followed, undo in self._marks.pop(latest).undos.items():
                undos.setdefault(followed, []).append(undo)
        world._seed = mark.seed
        store.assets._reinstate(*mark.assets)
        self._rewind_tables(mark, undos)
        store.step = world.resource(Time).step
        self._rewind_bookkeeping(mark)
        resources = world._resources.saved_objects()
        for key in *(key for key in mark.objects if not isinstance(key, str)), *resources:
            if state := rewind_object(resources.get(key, key), mark.objects.get(key), objects.get(key)):
                mark.objects[key] = state
        assert self._watch is not None
        self._watch.take()
        for listener in world.hooks.after_restore:
            listener()
        world.hooks._rewind_all(mark.kept)

    def _follow(self, source: Columns, schemas: Iterable[Schema]) -> FollowedTable:
        names, unhashed = sorted(schema.name for schema in schemas), self._unhashed
        fields = (
            field
            for schema in schemas
            for field in schema.fields
            if field.options.saved and f"{schema.name}.{field.name}" not in unhashed
        )
        return FollowedTable(source, names, {ID, *(fields if unhashed.isdisjoint(names) else ())})

    def _find_tables(self) -> None:
        world, store, followed = self._world, self._store, self._followed
        if self._watch is None or self._watched != len(store.schemas):
            schemas = frozenset(each for each in store.schemas.values() if each.role == "component")
            if self._watch is None:
                self._watch = store.writes.watch(schemas)
            else:
                self._watch._widen(schemas)
            self._watched = len(store.schemas)
        for table in store.tables[self._tables_seen :]:
            followed[table] = self._follow(table, table.schemas)
        self._tables_seen = len(store.tables)
        if (known := len(self._assets)) < store.assets.limit:
            facts = map(store.assets._portable_name, range(known, store.assets.limit))
            self._assets = np.append(self._assets, np.array([*map(seed_for, facts)], np.uint64))
        for schema, source in (*world._resources.rows.items(), *world._messages.channels.items()):
            if source not in followed:
                followed[source] = self._follow(source, [schema])
                if schema.role == "resource":
                    blank = self._follow(Columns(schema.fields, store.assets), [schema])
                    blank.source.resize(1)
                    blank.source.fill_one(0, schema.fields, {})
                    blank.catch_up(NO_ROWS, (), self._assets)
                    self._blanks[schema] = blank.state.digest

    def _catch_up(self) -> dict[FollowedTable, Undo]:
        """Make every mirror agree with its table."""
        self._find_tables()
        store, rows, fields = self._store, dict[Columns, Array](), dict[Any, list[Field]]()
        assert self._watch is not None
        if (written := self._watch.take()) is not None:
            if written.everything:
                rows = {table: np.arange(table.count) for table in store.tables}
            else:
                ids = store.directory.live.take(written.indices)
                rows = {table: found for table, _, found in store.by_table(ids[ids != NO_ENTITY])}
            for table, field in written.columns:
                fields.setdefault(table, []).append(field)
        rows |= dict.fromkeys(self._world._resources.rows.values(), NO_ROWS)
        undos = {}
        for source, followed in self._followed.items():
            is_suspect = source.count and (source in rows or source in fields or followed.is_always_suspect)
            if (is_suspect or source.version != followed.version) and (
                undo := followed.catch_up(rows.get(source, NO_ROWS), fields.get(source, ()), self._assets)
            ):
                undos[followed] = undo
        return undos

    def _marked(self) -> _Mark:
        world, store, directory = self._world, self._store, self._store.directory
        last = self._marks[next(reversed(self._marks))] if self._marks else None
        earlier, undos = last.objects if last else {}, self._catch_up()
        tables = {each: each.state for each in self._followed.values() if each.state is not EMPTY}
        owners: dict[Any, tuple[Any, str]] = {
            n: (each, n) for n, each in world._resources.saved_objects().items()
        }
        for asset in self._editable_assets(tables.values()):
            owners[asset] = asset, name_in_saves(type(asset))
        held, names = store.assets._held, store.assets._names
        return _Mark(
            undos,
            tables,
            _shared(directory.generation[: directory.used], last.generations if last else None),
            _shared(directory.free[: directory.free_count], last.free if last else None),
            {schema: np.flatnonzero(flags) for schema, flags in store.disabled.off.items()},
            {key: state_of_object(each, name, earlier.get(key)) for key, (each, name) in owners.items()},
            last.assets if last and last.assets == (held, names) else (dict(held), dict(names)),
            {
                schema: (
                    channel.fresh - channel.first,
                    channel.due - channel.first,
                    {box._system: box._next - channel.first for box in channel.inboxes if box._system},
                )
                for schema, channel in world._messages.channels.items()
                if channel.count
            },
            {
                name: (system._steps_waited, system._seconds_waited, system._runs_by_hand())
                for name, system in world._schedule.systems.items()
                if system._steps_waited or system._seconds_waited or system._by_hand[1]
            },
            self._changes(last.changes[2] if last else {}),
            world._seed,
            world.hooks._keep_all(),
        )

    def _editable_assets(self, tables: Iterable[TableState]) -> Iterable[Any]:
        assets = self._store.assets
        for number in {number for state in tables for number in state.assets}:
            try:
                asset = assets[number]
            except SerriedError:  # It is for a step to report a name that is not found.
                continue
            if hasattr(asset, "save_state") and assets._residents.get(asset.name or "") is not asset:
                yield asset

    def _changes(self, earlier: dict[Schema, Any]) -> tuple[int, dict[str, int], dict[Schema, Any]]:
        changes, used, trackers = self._store.changes, self._store.directory.used, {}
        for schema, tracker in changes.trackers.items():
            if tracker.watches_values:
                tracker.detect_changes(changes.tick)
            tracker.make_room()
            added, changed, _ = earlier.get(schema, (None, None, None))
            added, changed = _shared(tracker.added[:used], added), _shared(tracker.changed[:used], changed)
            trackers[schema] = added, changed, list(tracker.removed)
        return changes.tick, dict(changes.last_look), trackers

    def _digest(self, mark: _Mark) -> int:
        if self._free_digest[0] is not mark.free or self._free_digest[1] is not mark.generations:
            next_ids = zlib.crc32(mark.generations.take(mark.free), zlib.crc32(mark.free))
            self._free_digest = mark.free, mark.generations, next_ids
        # A resource at its defaults counts for nothing, as it does if nothing has asked for it.
        total = sum(state.digest for state in mark.tables.values()) - sum(self._blanks.values())
        total += sum(state.digest for state in mark.objects.values())
        for schema, channel in self._world._messages.channels.items():
            if schema.name in self._unhashed:
                total -= self._followed[channel].state.digest
        disabled = [
            (schema.name, zlib.crc32(indices.astype(np.int64)))
            for schema, indices in mark.disabled.items()
            if self._unhashed.isdisjoint((schema.name, f"{schema.name}.@enabled"))
        ]
        facts = mark.seed, len(mark.generations), self._free_digest[2], sorted(disabled)
        return (total + seed_for(*facts)) % (1 << 64)

    def _rewind_tables(self, mark: _Mark, undos: dict[FollowedTable, list[Undo]]) -> None:
        store, directory = self._store, self._store.directory
        defaults = {row: schema for schema, row in self._world._resources.rows.items()}
        leaving, arriving = list[tuple[Archetype, Array]](), list[tuple[Archetype, Array]]()
        for source, followed in self._followed.items():
            if (state := mark.tables.get(followed, EMPTY)) is followed.state:
                continue
            covered = followed.mirror.undo(undos.get(followed, []), state.plain)
            rows, count = covered[: covered.searchsorted(state.count)], source.count
            before = source.ids.take(covered[covered < count]) if isinstance(source, Archetype) else NO_ROWS
            if source in defaults and state is EMPTY:  # It was first asked for after the mark.
                source.fill_one(0, defaults[source].fields, {})
                followed.state = EMPTY
                continue
            if count != state.count:
                source.resize(state.count)
            objects = [f for f, each in state.objects.items() if each is not followed.state.objects.get(f)]
            changed = followed.put_back(state, rows)
            if isinstance(source, Archetype):
                if count != state.count or ID in changed or PARENT_FIELD in changed:
                    source.resize(state.count)
                    followed.note_ids()
                    leaving.append((source, before))
                    arriving.append((source, rows))
                else:
                    store.writes.note_rows(source, rows, changed)
                store.writes.note_rows(source, None, objects)
            followed.version = source.version
        for table, ids in leaving:
            directory.live[ids & INDEX_MASK], directory.table[ids & INDEX_MASK] = NO_ENTITY, FREE
            store.writes.note_despawned(ids, table.schemas)
            if PARENT in table.schemas and len(ids):
                store.hierarchy.detach(ids)
        used, free = len(mark.generations), len(mark.free)
        directory.make_room(used)
        directory.generation[:used], directory.generation[used : directory.used] = mark.generations, 1
        directory.free[:free], directory.used, directory.free_count = mark.free, used, free
        for table, rows in arriving:
            indices = (ids := table.ids.take(rows)) & INDEX_MASK
            directory.live[indices], directory.table[indices], directory.row[indices] = (
                ids,
                table.number,
                rows,
            )
            store.writes.note(ids, table.schemas)
            if PARENT in table.schemas and len(ids):
                store.hierarchy.link(ids, table.expose(PARENT_FIELD).take(rows))

    def _rewind_bookkeeping(self, mark: _Mark) -> None:
        world, store = self._world, self._store
        for schema in {*store.disabled.off, *mark.disabled}:
            now, then = (
                np.flatnonzero(store.disabled.off.get(schema, NO_ROWS)),
                mark.disabled.get(schema, NO_ROWS),
            )
            if not np.array_equal(now, then):
                store.disabled.set(schema, np.setdiff1d(then, now, True), True)
                store.disabled.set(schema, np.setdiff1d(now, then, True), False)
        for schema, channel in world._messages.channels.items():
            channel.fresh, channel.due, read = mark.channels.get(schema, (0, 0, {}))
            channel.first, channel.by_recipient = 0, None
            for inbox in channel.inboxes:
                inbox._next = read.get(inbox._system or "", channel.due)
        for name, system in world._schedule.systems.items():
            system._steps_waited, system._seconds_waited, by_hand = mark.systems.get(name, (0, 0.0, 0))
            system._by_hand = store.step, by_hand
        changes, (tick, last_look, trackers) = store.changes, mark.changes
        changes.tick, changes.last_look = tick, dict(last_look)
        for schema, tracker in list(changes.trackers.items()):
            if schema in trackers:
                added, changed, removed = trackers[schema]
                tracker.added[: len(added)], tracker.changed[: len(added)] = added, changed
                tracker.removed = list(removed)
                if tracker.watches_values:
                    tracker.detect_changes(None)
            else:  # To a query that the mark does not know, everything is new.
                del changes.trackers[schema]
                changes.tracker(schema)
