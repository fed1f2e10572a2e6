"""The entities of one small world, apart from where it is, and how to lay them out in any number of others.

An id here is local: its index counts from the world's first. Adding that first index gives the real id.
"""

from __future__ import annotations

import copy
import hashlib
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.ids import FREE, INDEX_MASK, NO_ENTITY
from serried.ecs.saving.objects import NotPlainData, encode
from serried.ecs.schema.declarations import component, schema_of
from serried.ecs.schema.field_types import ENTITY, i32
from serried.ecs.schema.fields import Field
from serried.ecs.schema.values import Values
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD
from serried.ecs.storage.store import NOTHING, Schemas
from serried.ecs.storage.structure import Structure
from serried.ecs.storage.table import Table
from serried.kernels.records import Array
from serried.systems.collision.components import Asleep


@component(frozen=True)
class InWorld:
    """Tells systems which of the `Worlds` an entity is in. It is put there for them; do not add it."""

    index: i32 = 0


IN_WORLD = schema_of(InWorld)
_LEFT_OUT = frozenset({IN_WORLD, schema_of(Asleep)})


class _Kind(NamedTuple):
    """The entities that have one set of components."""

    schemas: Schemas
    ids: Array
    values: Values  # Assets are here themselves, since their numbers hold in one set of tables only.
    are_local: dict[Field, Array]  # For each field of ids, which of them name an entity of the same world.
    disabled: dict[Any, Array]


class Layout:
    def __init__(self, store: Structure, first: int, used: int, size: int) -> None:
        """Of the `used` indices from `first`, padded to `size`."""
        directory = store.directory
        self.generations, self.live = np.ones(size, np.int32), np.full(size, NO_ENTITY)
        self.generations[:used] = directory.generation[first : first + used]
        live = directory.live[first : first + used]
        self.live[:used] = np.where(live == NO_ENTITY, live, live - first)
        ids = live[live != NO_ENTITY]
        self._kinds = [
            _kind(store, table, ids[which], rows, first, used) for table, which, rows in store.by_table(ids)
        ]

    def digest(self) -> str:
        digest = hashlib.sha256()
        for kind in self._kinds:
            digest.update(repr(sorted(schema.name for schema in kind.schemas)).encode() + kind.ids.tobytes())
            for field, column in kind.values.items():
                if column.dtype == object:
                    digest.update(repr(list(map(_described, column))).encode())
                else:
                    digest.update(column.tobytes())
                digest.update(kind.are_local.get(field, kind.ids[:0]).tobytes())
            for schema, is_off in kind.disabled.items():
                digest.update(schema.name.encode() + is_off.tobytes())
        return digest.hexdigest()[:32]

    def register(self, store: Structure) -> list[Table]:
        """It raises if the tables know another class by one of these names."""
        return [store.table_with(kind.schemas | {IN_WORLD}) for kind in self._kinds]

    def lay_out(self, store: Structure, worlds: Array) -> None:
        """Make each of these worlds hold just this. Entities that are in the right table keep their rows."""
        directory, tables = store.directory, self.register(store)
        first, size, _ = directory.partition
        offsets = (first + worlds * size)[:, None]
        indices, expected = offsets + np.arange(size), np.full(size, FREE, np.int32)
        for kind, table in zip(self._kinds, tables, strict=True):
            expected[kind.ids & INDEX_MASK] = table.number
        present = directory.live.take(indices)
        if store.hierarchy.in_use:
            _disband(store, present[present != NO_ENTITY])
        is_in_place = (directory.table.take(indices) == expected) & (present - offsets == self.live)
        if len(misplaced := present[~is_in_place & (present != NO_ENTITY)]):
            store.despawn(misplaced)
        directory.generation[indices] = self.generations
        for kind, table in zip(self._kinds, tables, strict=True):
            ids, values = (offsets + kind.ids).reshape(-1), _repeated(kind, offsets, store)
            values[IN_WORLD.fields[0]] = worlds.astype(np.int32).repeat(len(kind.ids))
            if len(absent := ids[~is_in_place[:, kind.ids & INDEX_MASK].reshape(-1)]):
                store.place(absent, table)
            table.fill(directory.row.take(ids & INDEX_MASK).astype(np.intp), table.fields, values)
            store.changes.note(ids, table.schemas, NOTHING)
            store.writes.note(ids, table.schemas)
            store.disabled.forget(ids, table.schemas)
            for schema, is_off in kind.disabled.items():
                store.disabled.set(schema, (offsets + kind.ids[is_off]).reshape(-1), True)
            if PARENT in kind.schemas:
                store.hierarchy.attach(ids, values[PARENT_FIELD])

    @property
    def outside_parents(self) -> Array:
        parents = [
            kind.values[PARENT_FIELD][~kind.are_local[PARENT_FIELD]]
            for kind in self._kinds
            if PARENT in kind.schemas
        ]
        return np.concatenate([self.live[:0], *parents])


def _described(value: Any) -> Any:
    try:
        return encode(value)
    except NotPlainData:
        return type(value).__qualname__


def _disband(store: Structure, ids: Array) -> None:
    """Cut the links among these, and despawn the children that were hung on them from outside."""
    guests = store.hierarchy.descendants(ids)
    store.hierarchy.detach(np.concatenate([ids, guests]))
    store.despawn(guests)


def _kind(store: Structure, table: Table, ids: Array, rows: Array, first: int, used: int) -> _Kind:
    kind = _Kind(table.schemas - _LEFT_OUT, ids - first, {}, {}, {})
    for schema in (each for each in table.ordered if each in kind.schemas):
        for field in schema.fields:
            column = table.columns[field].array.take(rows, axis=0)
            if field.asset:
                column = store.assets._entries(column)
            elif field.is_object:
                column = _copies(column)
            elif field.type.name.startswith(ENTITY.name):
                places = (column & INDEX_MASK) - first
                kind.are_local[field] = (column > INDEX_MASK) & (places >= 0) & (places < used)
                column = column - first * kind.are_local[field]
            kind.values[field] = column
        if (is_off := store.disabled.are_off(schema, ids)).any():
            kind.disabled[schema] = is_off
    return kind


def _repeated(kind: _Kind, offsets: Array, store: Structure) -> Values:
    values = {}
    for field, column in kind.values.items():
        if field.asset:
            column = store.assets._numbered(field, column)
        each = np.empty((len(offsets), *column.shape), column.dtype)
        each[:] = column
        if field in kind.are_local:
            each += offsets.reshape(-1, *[1] * column.ndim) * kind.are_local[field]
        each = each.reshape(-1, *column.shape[1:])
        values[field] = _copies(each) if field.is_object else each
    return values


def _copies(column: Array) -> Array:
    """As in a snapshot, containers are copied and other objects are shared."""
    copies = (
        copy.deepcopy(each) if isinstance(each, list | dict | set | np.ndarray) else each for each in column
    )
    return np.fromiter(copies, object, len(column))
