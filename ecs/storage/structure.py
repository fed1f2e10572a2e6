"""Structural changes as a whole: the tables, the hierarchy, relations and hooks, now or from a queue."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidState, InvalidValue
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, as_array, entity_name
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.schema.values import Values, subset
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD, Hierarchy
from serried.ecs.storage.hooks import Hook
from serried.ecs.storage.relations import RelationIndex
from serried.ecs.storage.store import NOTHING, Schemas, Store
from serried.ecs.storage.transfers import Transfers
from serried.kernels.records import Array
from serried.kernels.thread_pool import ThreadPool

Ids = Any  # An int, whose values are cells, or an array of distinct ids, whose values are arrays.


class DeferredChange(NamedTuple):
    action: str
    ids: Ids
    schemas: Schemas
    values: Values
    call: Callable[[], object] | None = None  # In place of a change, for `call_in_turn`.


def ids_in(values: Values, field: Field = PARENT_FIELD) -> Array:
    given = values.get(field, np.array(NO_ENTITY))
    return np.frombuffer(given, np.int64) if isinstance(given, bytes) else given


class Structure(Store):
    def __init__(self, thread_pool: ThreadPool) -> None:
        super().__init__(thread_pool)
        self.transfers = Transfers(self)
        self.hierarchy = Hierarchy(self.directory)
        self.observed.add(PARENT)
        self.relations: dict[Schema, RelationIndex] = {}
        self.on_add: dict[Schema, list[Hook]] = {}
        self.on_remove: dict[Schema, list[Hook]] = {}
        self.open_loops = 0  # While there are any, changes wait in `waiting`.
        self.waiting: list[DeferredChange] = []
        self._is_flushing = False

    def register(self, schema: Schema) -> None:
        super().register(schema)
        if schema.on_despawn and schema not in self.relations:
            self.relations[schema] = RelationIndex(self, schema)
            self.relations = dict(sorted(self.relations.items(), key=lambda each: each[0].name))
            self.observe(schema)

    def apply(self, action: str, ids: Ids, schemas: Schemas, values: Values) -> None:
        """Make one change, or raise and change nothing. If a hook raises, the change is made first."""
        if action == "despawn":
            ids = self._with_dependants(ids)
        elif action == "remove" and not schemas.isdisjoint(self.required):
            self.check_removal(ids, schemas)
        if self._is_unheard(action, ids):
            return self._change(action, ids, schemas, values)
        with self.calling_hooks() as failures:
            if action == "despawn":
                return self._despawn_with_hooks(ids, failures)
            if action == "remove":
                self.call_hooks(self.on_remove, self._holders(self.on_remove, ids, schemas), failures)
                return self._change(action, ids, schemas, values)
            given = self.table_with(schemas).schemas
            had = {} if action == "spawn" else self._holders(self.on_add, ids, given)
            self._change(action, ids, schemas, values)
            gainers = {each: as_array(ids) for each in self.on_add if each in given}
            gainers |= {each: np.setdiff1d(gainers[each], held) for each, held in had.items()}
            self.call_hooks(self.on_add, gainers, failures)

    def _is_unheard(self, action: str, ids: Ids) -> bool:
        """Whether no hook, and no rule of a relation, can follow from a change."""
        if action in ("spawn", "add"):
            return not self.on_add
        if type(ids) is int:  # A despawn of one that is referred to has become an array.
            return self.table_of(ids).schemas.isdisjoint(self.on_remove)
        return not (self.on_remove or (self.relations and action == "despawn"))

    @contextlib.contextmanager
    def calling_hooks(self) -> Iterator[list[Exception]]:
        """What hooks change waits until the end, as does the first error of theirs."""
        failures: list[Exception] = []
        self.open_loops += 1
        try:
            yield failures
        finally:
            self.close_loop()
        if failures:
            raise failures[0]

    def _holders(self, among: Iterable[Schema], ids: Ids, wanted: Schemas | None) -> dict[Schema, Array]:
        chosen = [each for each in among if wanted is None or each in wanted]
        if type(ids) is int:
            return {each: as_array(ids) for each in chosen if each in self.table_of(ids).schemas}
        numbers = self.directory.table.take(ids & INDEX_MASK) if chosen else None
        return {each: ids[self.column_tables(each).take(numbers) != 0] for each in chosen}

    def call_hooks(
        self, hooks: dict[Schema, list[Hook]], ids: dict[Schema, Array], failures: list[Exception]
    ) -> None:
        for schema in sorted(ids, key=lambda each: each.name):
            (ordered := np.sort(ids[schema])).flags.writeable = False
            for hook in list(hooks[schema]) if len(ordered) else ():
                try:
                    if hook in hooks[schema]:
                        hook._callback(self.world(), ordered)
                except Exception as error:
                    error.add_note(
                        f"in a hook for {'adding' if hooks is self.on_add else 'removing'} {schema}"
                    )
                    failures.append(error)

    def is_referred_to(self, entity: int) -> bool:
        if self.hierarchy.in_use and self.hierarchy.has_children(entity):
            return True
        return bool(self.relations) and any(
            each.sync().has_children(entity) for each in self.relations.values()
        )

    def _with_dependants(self, ids: Ids) -> Ids:
        """And all that are despawned with them: their children and the sources of some relations."""
        if type(ids) is int and not self.is_referred_to(ids):
            return ids
        followed = [each.sync() for schema, each in self.relations.items() if schema.on_despawn == "despawn"]
        indexes, ids = [each for each in (self.hierarchy, *followed) if each.in_use], as_array(ids)
        settled = 0  # How many indexes in a row have had nothing more to add.
        for index in itertools.cycle(indexes):
            more = index.descendants(ids)
            ids, settled = (np.concatenate([ids, more]), 1) if len(more) else (ids, settled + 1)
            if settled == len(indexes):
                break
        return ids

    def despawn_observed(self, ids: Array, failures: list[Exception]) -> None:
        """Within `calling_hooks`."""
        if len(ids):
            self._despawn_with_hooks(self._with_dependants(ids), failures)

    def _despawn_with_hooks(self, ids: Ids, failures: list[Exception]) -> None:
        self.call_hooks(self.on_remove, self._holders(self.on_remove, ids, None), failures)
        for schema, index in self.relations.items():
            if len(sources := index.sync().children(as_array(ids))):
                self._apply_rule(schema, np.setdiff1d(sources, ids), failures)
        self._change("despawn", ids, NOTHING, {})

    def _apply_rule(self, relation: Schema, ids: Array, failures: list[Exception]) -> None:
        """The sources of a relation that despawns are here only if a hook has just pointed them at it."""
        if relation.on_despawn != "remove":
            self.transfers.scatter(ids, relation, {relation.by_name["target"]: np.array(NO_ENTITY)})
            self.writes.note(ids, relation.alone)
        elif len(ids):
            self.call_hooks(self.on_remove, self._holders(self.on_remove, ids, relation.alone), failures)
            self._change("remove", ids, relation.alone, {})

    def _change(self, action: str, ids: Ids, schemas: Schemas, values: Values) -> None:
        one = type(ids) is int
        if action == "despawn":
            if not one or PARENT in self.table_of(ids).schemas:
                self.hierarchy.detach(ids)
            return self.despawn_one(ids, self.table_of(ids)) if one else self.despawn(ids)
        if action == "remove":
            if PARENT in schemas:
                self.hierarchy.detach(ids)
            return (self.alter_one if one else self.alter)(ids, NOTHING, schemas, values)
        if PARENT in schemas:
            self.hierarchy.attach(ids, ids_in(values))
        if action == "add":
            return (self.alter_one if one else self.alter)(ids, schemas, NOTHING, values)
        return (self.spawn_one if one else self.spawn)(ids, self.table_with(schemas), values)

    def check_removal(self, ids: Ids, schemas: Schemas) -> None:
        if type(ids) is int:
            holders = [(self.table_of(ids), ids)]
        else:
            holders = [(table, ids[which][0]) for table, which, _ in self.by_table(ids)]
        for table, entity in holders:
            for kept in table.ordered:
                if kept.requires and kept not in schemas and (needed := kept.requires & schemas):
                    raise InvalidValue(
                        f"entity {entity_name(entity)}: {kept} requires {min(map(repr, needed))}; "
                        "remove both or neither"
                    )

    def close_loop(self) -> None:
        self.open_loops -= 1
        if self.waiting and not (self.open_loops or self._is_flushing):
            self.flush(self.waiting)

    def call_in_turn(self, entity: int, function: Callable[[], object]) -> None:
        """While a loop is open: for a change that reads what it writes, and so has to wait as a whole."""
        self.waiting.append(DeferredChange("call", entity, NOTHING, {}, function))

    def flush(self, queue: list[DeferredChange]) -> None:
        """Apply a queue in order. A command for an entity that has since been despawned lapses."""
        commands, failure = _with_despawns_merged(queue)[::-1], None
        queue.clear()
        was_flushing, self._is_flushing = self._is_flushing, True
        try:
            while commands:
                try:
                    self._apply_if_possible(commands.pop())
                except Exception as error:
                    failure = failure or error
                if self.waiting:  # From hooks. They come next, in this loop, so a chain may be of any length.
                    commands += _with_despawns_merged(self.waiting)[::-1]
                    self.waiting.clear()
        finally:
            self._is_flushing = was_flushing
        if failure:
            raise failure

    def _apply_if_possible(self, command: DeferredChange) -> None:
        if (possible := self._still_possible(command)) is None:
            return
        if possible.call:
            possible.call()
            return
        self.apply(*possible[:4])
        for schema, index in self.relations.items() if possible.action in ("spawn", "add") else ():
            if index.field in possible.values:
                self._drop_dead_targets(schema, as_array(possible.ids), ids_in(possible.values, index.field))

    def _drop_dead_targets(self, relation: Schema, ids: Array, targets: Array) -> None:
        """The outcome is as if they had been despawned after the command that names them."""
        exist = self.directory.are_alive(targets) | self.directory.are_reserved(targets)
        if len(ids := ids[np.broadcast_to(~exist & (targets != NO_ENTITY), len(ids))]):
            if relation.on_despawn == "despawn":
                return self.apply("despawn", ids, NOTHING, {})
            with self.calling_hooks() as failures:
                self._apply_rule(relation, ids, failures)

    def discard(self, queue: list[DeferredChange]) -> None:
        for command in queue:
            if command.action == "spawn":
                self.disabled.forget(command.ids, command.schemas)
                self.directory.release(as_array(command.ids), self.step)
        queue.clear()

    def _still_possible(self, command: DeferredChange) -> DeferredChange | None:
        action, ids, schemas, values, _ = command
        needs_parent = PARENT in schemas and action != "remove"
        if type(ids) is int and not needs_parent and (action == "spawn" or self.directory.is_alive(ids)):
            return command
        possible = self.directory.are_alive(as_array(ids)) | (action == "spawn")
        if not possible.all() and (early := self.directory.are_reserved(as_array(ids))).any():
            name = entity_name(as_array(ids)[early][0])
            raise InvalidState(f"entity {name} waits in a system's Commands; {action} through those too")
        if needs_parent:
            possible &= self.directory.are_alive(ids_in(values))
        if possible.all():
            return command
        if action == "spawn":
            self.disabled.forget(as_array(ids)[~possible], schemas)
            self.directory.release(as_array(ids)[~possible], self.step)
        return (
            DeferredChange(action, ids[possible], schemas, subset(values, possible))
            if possible.any()
            else None
        )


def _with_despawns_merged(commands: list[DeferredChange]) -> list[DeferredChange]:
    merged: list[DeferredChange] = []
    for is_despawn, group in itertools.groupby(commands, lambda command: command.action == "despawn"):
        run = list(group)
        if is_despawn and len(run) > 8:
            singles = np.array([each.ids for each in run if type(each.ids) is int], np.int64)
            batches = [each.ids for each in run if type(each.ids) is not int]
            run = [run[0]._replace(ids=np.unique(np.concatenate([singles, *batches])))]
        merged += run
    return merged
