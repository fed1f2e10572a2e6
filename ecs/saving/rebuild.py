"""From a document back to a world. All of it is checked before the world is touched."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.errors import InvalidValue, Missing
from serried.ecs.ids import INDEX_MASK, MAX_ENTITIES, NO_ENTITY
from serried.ecs.resources import Time
from serried.ecs.saving.assets import owner_of_state, revived, state_for
from serried.ecs.saving.migration import migrated
from serried.ecs.schema.declarations import Schema, latest_declared, schema_of
from serried.ecs.schema.fields import Rejection
from serried.ecs.schema.values import Values
from serried.ecs.storage.directory import Directory, load_kernels
from serried.ecs.storage.hierarchy import PARENT, Hierarchy
from serried.ecs.storage.structure import ids_in
from serried.ecs.tracking.changes import Tracker
from serried.kernels import bulk_copy
from serried.kernels.records import Array

if TYPE_CHECKING:
    from serried.ecs.world import World


def _require(condition: Any, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _integers(stored: Array, dtype: Any, limit: int | None = None) -> Array:
    _require(stored.ndim == 1 and stored.dtype == dtype, "a list of entities has the wrong type")
    _require(
        limit is None or not len(stored) or 0 <= stored.min() <= stored.max() < limit,
        "an entity is out of range",
    )
    return stored


class Rebuild:
    def __init__(self, world: World, document: dict[str, Any], shared: list[Any], skip_unknown: bool) -> None:
        load_kernels()
        self.world, self.skip_unknown = world, skip_unknown
        self.shared = shared or revived(document.get("assets", []))
        self.classes = dict(world._store.schemas)  # With those that the document brings in.
        self.seed = int(document["seed"])
        self.tables = [self._table(stored) for stored in document["tables"]]
        self.directory = self._directory(document)
        self.hierarchy = self._hierarchy()
        self.disabled = {
            schema: self._disabled(schema, stored)
            for schema, stored in self._known("component", document["disabled"])
        }
        self.resources = {
            schema: self._values(schema, stored, 1)
            for schema, stored in self._known("resource", document["resources"])
        }
        self.messages = {
            s: self._channel(s, stored) for s, stored in self._known("message", document["messages"])
        }
        self.waiting = {
            name: (int(steps), float(time)) for name, (steps, time) in document["waiting"].items()
        }
        _require(all(math.isfinite(time) for _, time in self.waiting.values()), "a wait is not a number")
        self.by_hand = {name: int(runs) for name, runs in document.get("by_hand", {}).items()}
        clock = {
            each.name: value for each, value in self.resources.get(schema_of(Time, "resource"), {}).items()
        }
        _require(np.all(clock.get("step", 0) < 1 << 62), "the step is out of range")
        self.objects = {name: dict(state) for name, state in document["objects"].items()}
        self.asset_states = [
            (owner_of_state(reference, self.shared, world.assets, skip_unknown), dict(state))
            for reference, state in document.get("asset_states", [])
        ]
        history = document["changes"]
        self.tick, self.last_look = (
            int(history["tick"]),
            {str(name): int(at) for name, at in history["last_look"]},
        )
        _require(0 < self.tick < 1 << 62, "the count of looks is out of range")
        self.trackers = {
            s: self._tracker(stored) for s, stored in self._known("component", history["trackers"])
        }

    def _known(self, role: str, stored: dict[str, Any]) -> list[tuple[Schema, Any]]:
        """Names are looked up among the classes that this world uses, then among all in the program."""
        in_use = self.classes
        found = []
        for name, contents in stored.items():
            renamed = (each for each in in_use.values() if each.role == role and name in each.old_names)
            schema = in_use.get((role, name)) or next(renamed, None) or latest_declared(role, name)
            if schema is not None:
                for each in schema, *schema.requires:
                    if in_use.setdefault((role, each.name), each) is not each:
                        raise InvalidValue(
                            f"it needs two {role}s that are both named '{each.name}'. Say which to use "
                            "with world.register()."
                        )
                found.append((schema, contents))
            elif not self.skip_unknown:
                raise Missing(
                    f"it has a {role} '{name}' that this program does not declare. Import its class, mark "
                    f"its successor `renamed_from='{name}'`, or pass skip_unknown=True to drop it."
                )
        return found

    def _values(self, schema: Schema, stored: dict[str, Any], count: int, ids: Array | None = None) -> Values:
        try:
            return migrated(schema, stored, count, self.shared, self.world.assets)
        except Rejection as rejection:
            raise rejection.about("") if ids is None else rejection.about_entities(ids) from None

    def _table(self, stored: dict[str, Any]) -> tuple[Array, frozenset[Schema], Values]:
        ids, components = _integers(stored["ids"], np.int64), self._known("component", stored["components"])
        values: Values = {}
        for schema, fields in components:
            values |= self._values(schema, fields, len(ids), ids)
        return ids, frozenset(schema for schema, _ in components), values

    def _directory(self, document: dict[str, Any]) -> Directory:
        generations = _integers(document["generations"], np.int32)
        used = len(generations)
        _require(used <= MAX_ENTITIES and (generations > 0).all(), "a generation is out of range")
        free = _integers(document["free"], np.int32, used)
        present = self.world._store.directory
        if (own := present.partition).worlds and (
            used < own.stop or (own.world_of(free.astype(np.int64)) >= 0).any()
        ):
            raise own.misfit()
        directory = Directory(max(used, len(present.live)), present.partition)
        directory.used, directory.free_count = used, len(free)
        directory.generation[:used], directory.free[: len(free)] = generations, free
        for ids, _, _ in self.tables:
            _require(
                directory.claim(ids), "an entity is out of range, of the wrong generation or listed twice"
            )
        is_free = np.zeros(used, np.bool_)
        is_free[free] = True
        is_distinct = np.count_nonzero(is_free) == len(free) and (directory.live[free] == NO_ENTITY).all()
        _require(is_distinct, "an entity is listed twice")
        return directory

    def _disabled(self, schema: Schema, stored: Array) -> Array:
        indices = np.unique(_integers(stored, np.int64, self.directory.used))
        holders = [ids & INDEX_MASK for ids, schemas, _ in self.tables if schema in schemas]
        _require(
            np.isin(indices, np.concatenate([indices[:0], *holders])).all(), "an absent component is off"
        )
        return indices

    def _hierarchy(self) -> Hierarchy:
        hierarchy = Hierarchy(self.directory)
        for ids, schemas, values in self.tables:
            if PARENT in schemas:
                _require(self.directory.are_alive(ids_in(values)).all(), "a parent is missing")
                hierarchy.attach(ids, ids_in(values))
        return hierarchy

    def _channel(
        self, schema: Schema, stored: dict[str, Any]
    ) -> tuple[int, Values, int, int, dict[str, int]]:
        count = len(stored["fields"]["to"]["values"])
        fresh, due, read = int(stored["fresh"]), int(stored["due"]), dict(stored["read"])
        in_order = 0 <= fresh <= due <= count and all(
            type(at) is int and 0 <= at <= due for at in read.values()
        )
        _require(in_order, "messages are out of order")
        return count, self._values(schema, stored["fields"], count), fresh, due, read

    def _tracker(self, stored: dict[str, Any]) -> list[Array]:
        arrays = [_integers(stored[key], np.int64) for key in ("added", "changed", "removed", "removed_at")]
        added, changed, removed, removed_at = map(len, arrays)
        _require(added == changed == self.directory.used and removed == removed_at, "a history is cut off")
        return arrays

    def load_objects(self) -> None:
        """The last thing that can fail. If one refuses, those before it are put back."""
        present = self.world._resources.saved_objects()
        if not self.skip_unknown and (absent := self.objects.keys() - present.keys()):
            name = min(absent).removeprefix("serried.")
            raise InvalidValue(f"it holds a {name}, which this world lacks. Install the same plugins first.")
        done = []
        try:
            loads = [
                *self.asset_states,
                *((each, self.objects.get(name, {})) for name, each in present.items()),
            ]
            # The last needs no way back, so that place goes to the largest.
            loads.sort(key=lambda load: hasattr(load[0], "snapshot_state"))
            for each, wanted in loads:
                if each is not loads[-1][0]:
                    state = state_for("snapshot", each)
                    done.append((each, {key: np.copy(array) for key, array in state.items()}))
                each.load_state(wanted)
        except Exception:
            for each, state in done:
                each.load_state(state)
            raise

    def commit(self) -> None:
        world, store = self.world, self.world._store
        world._seed = self.seed
        store.writes.note_everything()
        store.directory.adopt(self.directory)
        store.hierarchy.links, store.hierarchy.in_use = self.hierarchy.links, self.hierarchy.in_use
        tracked, store.changes.trackers = store.changes.trackers, {}
        store.disabled.clear()
        for table in store.tables:
            table.resize(0)
        for ids, schemas, values in self.tables:
            rows = store.place(ids, table := store.table_with(schemas))
            plain = {field for field in values if not field.is_object}
            bulk_copy.copy(
                world.thread_pool, [(table.columns[field].array[rows], values[field]) for field in plain]
            )
            table.fill(rows, [field for field in table.fields if field not in plain], values)
        for schema, indices in self.disabled.items():
            store.disabled.set(schema, indices, True)
        for schema in [*world._resources.rows, *self.resources]:
            world._resources.row(schema).fill(slice(0, 1), schema.fields, self.resources.get(schema, {}))
        store.step = world.resource(Time).step
        for name, system in world._schedule.systems.items():
            system._steps_waited, system._seconds_waited = self.waiting.get(name, (0, 0.0))
            system._by_hand = store.step, self.by_hand.get(name, 0)
        self._commit_messages()
        self._commit_history(tracked)

    def _commit_messages(self) -> None:
        messages = self.world._messages
        for schema in {*messages.channels, *self.messages}:
            count, values, fresh, due, read = self.messages.get(schema, (0, {}, 0, 0, {}))
            channel = messages.channel(schema)
            channel.resize(0)
            channel.resize(count)
            channel.fill(slice(0, count), schema.fields, values)
            channel.first, channel.fresh, channel.due, channel.by_recipient = 0, fresh, due, None
            for inbox in channel.inboxes:
                inbox._next = read.get(inbox._system or "", due)

    def _commit_history(self, tracked: dict[Schema, Tracker]) -> None:
        """To a query that the snapshot does not know, everything is new."""
        changes, used = self.world._store.changes, self.directory.used
        changes.tick, changes.last_look = self.tick, self.last_look
        for schema in {*tracked, *self.trackers}:
            tracker = changes.tracker(schema)
            if schema in self.trackers:
                tracker.added[:used], tracker.changed[:used], removed, at = self.trackers[schema]
                tracker.removed = [(int(tick), removed[at == tick]) for tick in np.unique(at)]
                tracker.detect_changes(None)
