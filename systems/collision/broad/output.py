"""A growing buffer for what the threads of a search find, in an order that does not depend on them.

Each block of the search takes chunks as it needs them, and its items are packed together afterwards. When the
chunks run out the blocks count on, so that a second run has room enough.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.kernels.kernel import Kernel, driver, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import (
    address_in,
    address_of_record,
    atomic_add,
    atomic_load,
    extend,
    record_at,
    reserve,
    run,
    span_at,
)
from serried.kernels.records import Array, KernelArguments, Record, Workspace, allocate, fixed, pointer, span
from serried.kernels.scalars import i32, i64
from serried.kernels.thread_pool import JobBoard, ThreadPool

_CHUNK = 128  # Items.
_CLAIMED, _FOUND = 0, 8


class Pair(Record):
    """Two proxies."""

    a: i32
    b: i32


class _OutputBlock(Record):
    """A cache line, since each belongs to one thread."""

    first: i64  # Chunks.
    last: i64
    count: i64
    start: i64  # Among the packed items.
    padding = fixed(i64, 4)


class Output(Workspace):
    pool = pointer(JobBoard)
    width: i64  # Of an item, in words.
    limit: i64  # Once there are more items than this, a search gives up.
    count: i64  # Of the packed items, from one search after another.
    grain: i64
    block_count: i64
    packed = span(i64)
    totals = span(i64)
    blocks = span(_OutputBlock)
    chunks = span(i64)  # The first takes what has no room.
    next_chunk = span(i32)


def new_output(thread_pool: ThreadPool, item: type[Record]) -> Output:
    return Output(pool=thread_pool.pool, width=item.dtype.itemsize // 8, totals=allocate(i64, 16))


@inline
def room_left(output: Output) -> int:
    """How many more a block may find before it should give up."""
    return output.limit - output.count - atomic_load(output.totals, _FOUND)


@inline
def new_item(output: Output, block: int, count: int) -> int:
    """The address for a block's next item, when it has `count` so far."""
    own = output.blocks[block]
    if count % _CHUNK == 0:
        chunk = atomic_add(output.totals, _CLAIMED, 1) + 1
        chunk = chunk if chunk < len(output.next_chunk) else 0
        output.next_chunk[own.last if count else 0] = chunk
        own.first, own.last = own.first if count else chunk, chunk
    return address_in(output.chunks, (own.last * _CHUNK + (count & _CHUNK - 1)) * output.width)


@inline
def keep(output: Output, block: int, count: int, a: int, b: int) -> int:
    """Add a pair, and return the block's new count."""
    pair = record_at(Pair, new_item(output, block, count))
    pair.a, pair.b = a, b
    return count + 1


@inline
def swap_if(pair: Pair, is_swapped: bool) -> None:
    """By indexing, since either order is as likely, and LLVM would make a branch of a choice."""
    ends = span_at(i32, address_of_record(pair), 2)
    pair.a, pair.b = ends[i64(is_swapped)], ends[1 - is_swapped]


@inline
def finish(output: Output, block: int, count: int) -> None:
    output.blocks[block].count = count
    if count:
        atomic_add(output.totals, _FOUND, count)


@inline
def pairs_in(output: Output) -> Array:
    return span_at(Pair, address_in(output.packed, 0), output.count)


@kernel
def _pack(output: Output, begin: int, end: int) -> None:
    """Copy each block's chunks to its place."""
    for block in range(begin, end):
        own, size = output.blocks[block], _CHUNK * output.width
        chunk, target, words = own.first, own.start * output.width, own.count * output.width
        for done in range(0, words, size):
            for at in range(min(size, words - done)):
                output.packed[target + done + at] = output.chunks[chunk * size + at]
            chunk = i64(output.next_chunk[chunk])


@driver
def _prepare(output: Output, grain: int, end: int) -> None:
    """Make ready for a run, with room for as many chunks as the last one claimed."""
    output.grain, output.block_count = grain, -(-end // grain)
    reserve(output, output.block_count, "blocks")
    reserve(output, output.totals[_CLAIMED] + 8, "next_chunk")
    reserve(output, len(output.next_chunk) * _CHUNK * output.width, "chunks")
    output.totals[_CLAIMED] = output.totals[_FOUND] = 0


@driver
def _close(output: Output, begin: int, end: int) -> int:
    """After a run. Returns whether it has to be repeated. Past the limit, only `count` is of use."""
    found = output.totals[_FOUND]
    if output.count + found > output.limit:
        output.count, output.totals[_CLAIMED] = output.count + found, 0
        return False
    if output.totals[_CLAIMED] >= len(output.next_chunk):
        return True
    for block in range(output.block_count):
        output.blocks[block].start = output.count
        output.count += output.blocks[block].count
    extend(output, output.count * output.width, "packed")
    run(
        output.pool,
        _pack,
        output,
        end=output.block_count * (found > 0),
        grain=16 if found > 8192 else 1 << 30,
    )
    return False


@inline
def search(output: Output, job: Any, first: Any, second: Any, end: int, grain: int) -> None:
    """In a driver: add what a kernel `(first, second, output)` finds."""
    while end and output.count <= output.limit:
        _prepare(output, begin=grain, end=end)
        run(output.pool, job, first, second, output, end=end, grain=grain)
        if not _close(output):
            break


def search_from_python(
    thread_pool: ThreadPool, output: Output, job: Kernel, *structs: KernelArguments, end: int, grain: int
) -> None:
    while True:
        _prepare(output, begin=grain, end=end)
        thread_pool.run(job, *structs, output, end=end, grain=grain)
        if not _close(output):
            break


def most_paired(output: Output) -> int:
    """After a search that passed the limit: a proxy that is in many of the pairs."""
    block = output.blocks[output.blocks["count"][: output.block_count].argmax()]
    pairs = output.chunks[block["first"] * _CHUNK :][: min(block["count"], _CHUNK)].view(Pair.dtype)
    return int(np.bincount(pairs["a"]).argmax())
