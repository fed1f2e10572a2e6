"""Many small worlds in one set of tables: each has a run of entity indices, which is its partition.

An id in a `PartitionContents` is local: its index counts from the partition's first.
Adding that first index gives the real id.
"""

from __future__ import annotations

import copy
import hashlib
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.ids import FREE, INDEX_MASK, NO_ENTITY, RESERVED, Partition
from serried.ecs.saving.objects import NotPlainData, encode
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.field_types import ENTITY
from serried.ecs.schema.fields import Field, Rejection
from serried.ecs.schema.values import Values, checked
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD
from serried.ecs.storage.store import NOTHING, Schemas
from serried.ecs.storage.structure import Structure
from serried.ecs.storage.table import Archetype
from serried.ecs.world import World
from serried.kernels.records import Array


class _TableContents(NamedTuple):
    """The entities that have one set of components."""

    schemas: Schemas
    ids: Array
    values: Values  # Assets are here themselves, since their numbers hold in one set of tables only.
    are_local: dict[Field, Array]  # For each field of ids, which of them name an entity of the same world.
    disabled: dict[Any, Array]


class PartitionContents:
    """A copy of the entities at `used` indices from `first`, padded to `size`, and less some components."""

    def __init__(self, world: World, first: int, used: int, size: int, without: frozenset[Schema]) -> None:
        store, directory = world._store, world._store.directory
        self.live: Array = np.full(size, NO_ENTITY)  # The local id at each index, or `NO_ENTITY`.
        self._generations = np.ones(size, np.int32)
        self._generations[:used] = directory.generation[first : first + used]
        live = directory.live[first : first + used]
        self.live[:used] = np.where(live == NO_ENTITY, live, live - first)
        ids = live[live != NO_ENTITY]
        self._groups = [
            _rows_of(store, table, table.schemas - without, ids[which], rows, first, used)
            for table, which, rows in store.by_table(ids)
        ]

    def digest(self) -> str:
        """The same for equal contents, in whichever partition. Assets count by name or by class."""
        digest = hashlib.sha256()
        for group in self._groups:
            digest.update(
                repr(sorted(schema.name for schema in group.schemas)).encode() + group.ids.tobytes()
            )
            for field, column in group.values.items():
                if column.dtype == object:
                    digest.update(repr(list(map(_described, column))).encode())
                else:
                    digest.update(column.tobytes())
                digest.update(group.are_local.get(field, group.ids[:0]).tobytes())
            for schema, is_off in group.disabled.items():
                digest.update(schema.name.encode() + is_off.tobytes())
        return digest.hexdigest()[:32]

    @property
    def outside_parents(self) -> Array:
        """The parents of these entities that are not among them."""
        parents = [
            group.values[PARENT_FIELD][~group.are_local[PARENT_FIELD]]
            for group in self._groups
            if PARENT in group.schemas
        ]
        return np.concatenate([self.live[:0], *parents])


class Partitions:
    """Sets `count` runs of indices aside in a world. Entities get `marker`, with their run's number."""

    def __init__(self, world: World, count: int, contents: PartitionContents, marker: Schema) -> None:
        self._world, self._store, self._marker = world, world._store, marker
        directory, size = world._store.directory, len(contents.live)
        directory.check_room(size * count + directory.free_count)
        self._tables_for(contents)
        partition = Partition(directory.used, size, count)
        directory.make_room(partition.stop)
        directory.partition, directory.used = partition, partition.stop

    def _tables_for(self, contents: PartitionContents) -> list[Archetype]:
        """It raises if the tables know another class by one of these names."""
        return [self._store.table_with(group.schemas | {self._marker}) for group in contents._groups]

    def _indices(self, which: Array) -> Array:
        first, size, _ = self._store.directory.partition
        return (first + which * size)[:, None] + np.arange(size)

    def fill(self, contents: PartitionContents, which: Array) -> None:
        """Make each of these partitions hold just this. Then each resource's `forget_entities` is called."""
        store, indices = self._store, self._indices(which)
        with store.calling_hooks() as failures:
            self._lay_out(contents, which, indices, failures)
            is_reset = np.zeros(
                store.directory.used + 1, np.bool_
            )  # The last stands for any id out of range.
            is_reset[indices] = True
            for each in self._world._messages, *self._world._resources.objects.values():
                if hasattr(type(each), "forget_entities"):
                    each.forget_entities(is_reset)

    def _lay_out(
        self, contents: PartitionContents, which: Array, indices: Array, failures: list[Exception]
    ) -> None:
        """Entities that are in the right table keep their rows."""
        store, directory, tables = self._store, self._store.directory, self._tables_for(contents)
        offsets, expected = indices[:, :1], np.full(indices.shape[1], FREE, np.int32)
        for group, table in zip(contents._groups, tables, strict=True):
            expected[group.ids & INDEX_MASK] = table.number
        if store.hierarchy.in_use:
            present = directory.live.take(indices)
            guests = store.hierarchy.descendants(present := present[present != NO_ENTITY])
            store.hierarchy.detach(np.concatenate([present, guests]))
            store.despawn_observed(guests, failures)  # They were hung on these from outside.
        while True:  # The rule of a relation may move more of them.
            present = directory.live.take(indices)
            is_in_place = (directory.table.take(indices) == expected) & (present - offsets == contents.live)
            if not len(misplaced := present[~is_in_place & (present != NO_ENTITY)]):
                break
            store.despawn_observed(misplaced, failures)
        directory.generation[indices], placed = contents._generations, []
        for group, table in zip(contents._groups, tables, strict=True):
            ids, values = (offsets + group.ids).reshape(-1), _repeated(group, offsets, store)
            values[self._marker.fields[0]] = which.astype(np.int32).repeat(len(group.ids))
            if len(absent := ids[~is_in_place[:, group.ids & INDEX_MASK].reshape(-1)]):
                store.place(absent, table)
                placed.append({each: absent for each in store.on_add if each in table.schemas})
            table.fill(directory.row.take(ids & INDEX_MASK).astype(np.intp), table.fields, values)
            store.changes.note(ids, table.schemas, NOTHING)
            store.writes.note(ids, table.schemas)
            store.disabled.forget(ids, table.schemas)
            for schema, is_off in group.disabled.items():
                store.disabled.set(schema, (offsets + group.ids[is_off]).reshape(-1), True)
            if PARENT in group.schemas:
                store.hierarchy.attach(ids, values[PARENT_FIELD])
        for gainers in placed:
            store.call_hooks(store.on_add, gainers, failures)

    def spawn(self, which: Array, components: tuple[Any, ...]) -> Array:
        """An entity in each of these partitions, which may repeat, at the lowest free index."""
        store, directory = self._store, self._store.directory
        try:
            schemas, values = checked((*components, self._marker.cls(which)), len(which), store.assets)
        except Rejection as rejection:
            row = "" if rejection.row is None else f" in world {which[rejection.row]}"
            raise rejection.about(f"spawn{row}") from None
        store.table_with(schemas)
        self._world._check_targets(schemas, values)
        directory.table[indices := self._free_indices(which)] = RESERVED
        ids = directory.generation.take(indices).astype(np.int64) << 32 | indices
        if len(ids):
            self._world._submit("spawn", ids, schemas, values)
        return ids

    def _free_indices(self, which: Array) -> Array:
        distinct, positions, wanted = np.unique(which, return_inverse=True, return_counts=True)
        is_free = self._store.directory.table.take(indices := self._indices(distinct)) == FREE
        if (is_full := is_free.sum(axis=1) < wanted).any():
            raise InvalidValue(
                f"world {distinct[is_full][0]} has room for {indices.shape[1]:,} entities, and no more; "
                "give Worlds a larger `spare`"
            )
        taken = np.empty(len(which), np.int64)
        taken[positions.argsort(stable=True)] = indices[is_free & (is_free.cumsum(axis=1) <= wanted[:, None])]
        return taken


def _described(value: Any) -> Any:
    try:
        return encode(value)
    except NotPlainData:
        return type(value).__qualname__


def _rows_of(
    store: Structure, table: Archetype, schemas: Schemas, ids: Array, rows: Array, first: int, used: int
) -> _TableContents:
    group = _TableContents(schemas, ids - first, {}, {}, {})
    for schema in (each for each in table.ordered if each in group.schemas):
        for field in schema.fields:
            column = table.columns[field].array.take(rows, axis=0)
            if field.asset:
                column = store.assets.entries(column)
            elif field.is_object:
                column = _copies(column)
            elif field.type.name.startswith(ENTITY.name):
                places = (column & INDEX_MASK) - first
                group.are_local[field] = (column > INDEX_MASK) & (places >= 0) & (places < used)
                column = column - first * group.are_local[field]
            group.values[field] = column
        if (is_off := store.disabled.are_off(schema, ids)).any():
            group.disabled[schema] = is_off
    return group


def _repeated(group: _TableContents, offsets: Array, store: Structure) -> Values:
    values = {}
    for field, column in group.values.items():
        if field.asset:
            column = store.assets._numbered(field, column)
        each = np.empty((len(offsets), *column.shape), column.dtype)
        each[:] = column
        if field in group.are_local:
            each += offsets.reshape(-1, *[1] * column.ndim) * group.are_local[field]
        each = each.reshape(-1, *column.shape[1:])
        values[field] = _copies(each) if field.is_object else each
    return values


def _copies(column: Array) -> Array:
    """As in a snapshot, containers are copied and other objects are shared."""
    copies = (
        copy.deepcopy(each) if isinstance(each, list | dict | set | np.ndarray) else each for each in column
    )
    return np.fromiter(copies, object, len(column))
