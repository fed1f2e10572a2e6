"""The results of queries that each find any number of entities."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import address_in, copy_record, record_at, scratch, span_at
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64, u32
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Output, new_item, new_output, search_from_python

MOST_RESULTS = 50_000_000
GRAIN = 256


class QueryResult(Record):
    query: i32
    distance: f32
    entity: i64
    part: i64
    normal: Vec3
    key: u32  # The shape's `key`, which settles a tie.


class _ResultColumns(KernelArguments):
    query = span(i64)
    entity = span(i64)
    distance = span(f32)
    normal = span(Vec3)
    part = span(i64)
    places = span(i64)  # Where each block's go.
    has_repeats: i64  # An entity may be found once for each of its shapes.
    by_distance: i64


class Found(NamedTuple):
    query: Array
    entity: Array
    distance: Array
    normal: Array
    part: Array


@inline
def new_result(output: Output, count: int, query: int, entity: int, distance: float) -> QueryResult:
    """The next of a block that has `count` so far."""
    result = record_at(QueryResult, new_item(output, query // GRAIN, count))
    result.query, result.entity, result.distance, result.key = query, entity, distance, 0
    return result


@inline
def _sort(found: Array, first: int, stop: int, by_distance: bool) -> None:
    """Shell's sort, by entity and distance in either order."""
    stride, held = 1, scratch(QueryResult, 1)[0]
    while 9 * stride < stop - first:
        stride = 3 * stride + 1
    while stride:
        for start in range(first + stride, stop):
            copy_record(found[start], held)
            at, entity, distance = start, held.entity, held.distance
            while at - stride >= first:
                before = found[at - stride]
                takes_distance = before.distance != distance if by_distance else before.entity == entity
                is_tied = before.entity == entity and before.distance == distance
                if (
                    before.key <= held.key
                    if is_tied
                    else before.distance < distance
                    if takes_distance
                    else before.entity < entity
                ):
                    break
                copy_record(before, found[at])
                at -= stride
            copy_record(held, found[at])
        stride //= 3


@inline
def _results(output: Output) -> Array:
    return span_at(QueryResult, address_in(output.packed, 0), output.count)


@kernel
def _tidy(output: Output, columns: _ResultColumns, begin: int, end: int) -> None:
    """Sort each query's results, and keep the nearest for each entity."""
    found = _results(output)
    for block in range(begin, end):
        first = kept = output.blocks[block].start
        last = first + output.blocks[block].count
        while first < last:
            stop, start = first + 1, kept
            while stop < last and found[stop].query == found[first].query:
                stop += 1
            if columns.has_repeats:
                _sort(found, first, stop, False)
            for at in range(first, stop):
                if kept == start or found[at].entity != found[kept - 1].entity:
                    copy_record(found[at], found[kept])
                    kept += 1
            _sort(found, start, kept, columns.by_distance != 0)
            first = stop
        output.blocks[block].count = kept - output.blocks[block].start


@kernel
def _to_columns(output: Output, columns: _ResultColumns, begin: int, end: int) -> None:
    """By block."""
    for block in range(begin, end):
        for at in range(output.blocks[block].count):
            result, row = _results(output)[output.blocks[block].start + at], columns.places[block] + at
            columns.query[row], columns.entity[row], columns.distance[row] = (
                result.query,
                result.entity,
                result.distance,
            )
            if len(columns.normal):
                columns.normal[row], columns.part[row] = result.normal, result.part


class ResultBuffer:
    """It keeps memory between calls, and nothing that affects a result."""

    def __init__(self, thread_pool: ThreadPool) -> None:
        self._thread_pool, self._output, self._columns = (
            thread_pool,
            new_output(thread_pool, QueryResult),
            _ResultColumns(),
        )

    def run(
        self,
        job: Kernel,
        *structs: KernelArguments,
        count: int,
        has_repeats: bool = False,
        by_distance: bool = True,
        with_normals: bool = False,
    ) -> Found:
        """`job` takes the argument structs and an `Output`."""
        thread_pool, output, columns, blocks = (
            self._thread_pool,
            self._output,
            self._columns,
            -(-count // GRAIN),
        )
        output.update(limit=MOST_RESULTS, count=0)
        search_from_python(thread_pool, output, job, *structs, end=count, grain=GRAIN)
        if output.count > MOST_RESULTS:
            raise InvalidValue(f"the query finds more than {MOST_RESULTS:,} overlaps, which is the limit")
        columns.update(has_repeats=has_repeats, by_distance=by_distance)
        thread_pool.run(_tidy, output, columns, end=blocks, grain=4)
        counts = output.blocks["count"][:blocks]
        columns.places, total = counts.cumsum() - counts, int(counts.sum())
        found = Found(
            np.empty(total, np.int64),
            np.empty(total, np.int64),
            np.empty(total, np.float32),
            np.empty((total * with_normals, 3), np.float32),
            np.empty(total * with_normals, np.int64),
        )
        columns.update(**found._asdict())
        thread_pool.run(_to_columns, output, columns, end=blocks, grain=16)
        return found
