"""Structural changes as a whole: the tables and the hierarchy together, now or from a queue."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidState, InvalidValue, SerriedError
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, entity_name
from serried.ecs.schema.values import Values, subset
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD, Hierarchy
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


def parents_in(values: Values) -> Array:
    given = values.get(PARENT_FIELD, np.array(NO_ENTITY))
    return np.frombuffer(given, np.int64) if isinstance(given, bytes) else given


def as_array(ids: Ids) -> Array:
    return np.array([ids], np.int64) if isinstance(ids, int) else ids


class Structure(Store):
    def __init__(self, thread_pool: ThreadPool) -> None:
        super().__init__(thread_pool)
        self.transfers = Transfers(self)
        self.hierarchy = Hierarchy(self.directory)
        self.open_loops = 0  # While there are any, changes wait in `waiting`.
        self.waiting: list[DeferredChange] = []

    def apply(self, action: str, ids: Ids, schemas: Schemas, values: Values) -> None:
        """Make one change, or raise and change nothing."""
        one = type(ids) is int
        if action == "despawn":
            if self.hierarchy.in_use and (not one or self.hierarchy.involves(ids)):
                ids, one = np.concatenate([as_array(ids), self.hierarchy.descendants(as_array(ids))]), False
                self.hierarchy.detach(ids)
            return self.despawn_one(ids) if one else self.despawn(ids)
        if action == "remove":
            if not schemas.isdisjoint(self.required):
                self.check_removal(ids, schemas)
            if PARENT in schemas:
                self.hierarchy.detach(as_array(ids))
            return (self.alter_one if one else self.alter)(ids, NOTHING, schemas, values)
        if PARENT in schemas:
            self.hierarchy.attach(as_array(ids), parents_in(values))
        if action == "add":
            return (self.alter_one if one else self.alter)(ids, schemas, NOTHING, values)
        return (self.spawn_one if one else self.spawn)(ids, self.table_with(schemas), values)

    def check_removal(self, ids: Ids, schemas: Schemas) -> None:
        if type(ids) is int:
            holders = [(self.tables[self.directory.table_at[ids & INDEX_MASK]], ids)]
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
        if self.waiting and not self.open_loops:
            self.flush(self.waiting)

    def call_in_turn(self, entity: int, function: Callable[[], object]) -> None:
        """While a loop is open: for a change that reads what it writes, and so has to wait as a whole."""
        self.waiting.append(DeferredChange("call", entity, NOTHING, {}, function))

    def flush(self, queue: list[DeferredChange]) -> None:
        """Apply a queue in order. A command for an entity that has since been despawned lapses."""
        commands, failure = list(queue), None
        queue.clear()
        for command in _with_despawns_merged(commands):
            try:
                if (possible := self._still_possible(command)) is not None:
                    possible.call() if possible.call else self.apply(*possible[:4])
            except SerriedError as error:
                failure = failure or error
        if failure:
            raise failure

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
            possible &= self.directory.are_alive(parents_in(values))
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
