"""Copying a component's fields out of the tables and into them, by id, wherever the entities are."""

from __future__ import annotations

import struct

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.values import Values
from serried.ecs.storage.cells import column_at, copy_cell
from serried.ecs.storage.directory import EntityLocations, is_living
from serried.ecs.storage.store import Store
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, Record, address_of, span
from serried.kernels.scalars import i64

_GRAIN = 4096
_NO_IDS = np.zeros(0, np.int64)


class _Outside(Record):
    """A field's values in an array of the caller's."""

    position: i64  # Among its component's fields.
    size: i64
    address: i64
    stride: i64  # Zero for one value that serves all.


_OUTSIDE = struct.Struct("4q")


class _Transfer(KernelArguments):
    column_tables = span(i64)
    ids = span(i64)
    fields = span(_Outside)
    field_count: i64


@inline
def _carry(places: EntityLocations, transfer: _Transfer, begin: int, end: int, is_inward: bool) -> None:
    for each in range(transfer.field_count):
        field = transfer.fields[each]
        position, size, address, stride = field.position, field.size, field.address, field.stride
        for at in range(begin, end):
            index = transfer.ids[at] & INDEX_MASK
            cell = column_at(transfer.column_tables[places.table[index]], position) + places.row[index] * size
            outside = address + at * stride
            copy_cell(outside if is_inward else cell, cell if is_inward else outside, size)


@inline
def _lacking(places: EntityLocations, transfer: _Transfer, begin: int, end: int) -> int:
    for at in range(begin, end):
        entity = transfer.ids[at]
        if not is_living(places, entity) or transfer.column_tables[places.table[entity & INDEX_MASK]] == 0:
            return 1
    return 0


@kernel
def _gather(places: EntityLocations, transfer: _Transfer, begin: int, end: int) -> int:
    """Returns 1 if an entity is dead or lacks the component."""
    if _lacking(places, transfer, begin, end):
        return 1
    _carry(places, transfer, begin, end, False)
    return 0


@kernel
def _scatter(places: EntityLocations, transfer: _Transfer, begin: int, end: int) -> None:
    _carry(places, transfer, begin, end, True)


class Transfers:
    """Ids are contiguous arrays. Fields of Python objects are left to the caller."""

    def __init__(self, store: Store) -> None:
        self._store, self._transfer = store, _Transfer()

    def have(self, ids: Array, schema: Schema) -> bool:
        """Whether all are alive and have the component."""
        return not self._run(_gather, ids, schema, {})

    def gather(self, ids: Array, schema: Schema) -> Values | None:
        """None unless they all `have` it."""
        count = len(ids)
        values = {field: np.empty((count, *field.type.shape), field.type.dtype) for field in schema.fields}
        return None if self._run(_gather, ids, schema, values) else values

    def scatter(self, ids: Array, schema: Schema, values: Values) -> None:
        """They are distinct, and `have` it. The values are checked, contiguous, and not in the tables."""
        self._run(_scatter, ids, schema, values)

    def _run(self, job: Kernel, ids: Array, schema: Schema, values: Values) -> int:
        store, transfer, count = self._store, self._transfer, 0
        transfer.reserve(len(values), "fields")
        for position, field in enumerate(schema.fields):
            if field in values and not field.is_object:
                array, size = values[field], field.type.size
                stride = size if array.ndim > len(field.type.shape) else 0
                at = count * _OUTSIDE.size
                _OUTSIDE.pack_into(transfer.fields, at, position, size, address_of(array), stride)
                count += 1
        transfer.update(column_tables=store.column_tables(schema), ids=ids, field_count=count)
        result = store.thread_pool.run(job, store.directory.places, transfer, end=len(ids), grain=_GRAIN)
        transfer.ids = _NO_IDS
        return result
