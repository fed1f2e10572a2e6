"""Copying and checksumming tens of megabytes at the speed of memory, on all of a world's threads."""

from __future__ import annotations

import ctypes
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from serried.kernels.kernel import Kernel, kernel, vectorised_kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import call_entry, record_at
from serried.kernels.records import Array, KernelArguments, Record, address_of, fixed, span
from serried.kernels.scalars import i64, u64
from serried.kernels.thread_pool import ThreadPool

WORTH_A_KERNEL = 1 << 20  # In bytes. A program with less never waits for these kernels to compile.
_WORDS = 1 << 15  # In a segment.
_SMALL = 1 << 14
_SEGMENTS_IN_A_BLOCK = 4
_MEMMOVE = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value
_GOLDEN = u64(0x9E3779B97F4A7C15)


class _SegmentWords(Record):
    at = fixed(u64, _WORDS)


class CopySegment(Record):
    source: i64
    target: i64  # Zero to take the sum alone.
    count: i64  # Of words.
    place: i64  # Of its first word, among all that are summed.
    total: u64


class CopySegments(KernelArguments):
    each = span(CopySegment)
    memmove: i64  # The C library knows the quickest way for this processor.


@inline
def _term(word: int, place: int) -> int:
    """One to one in the word, so that no change to a single word leaves the sum as it was."""
    return (word ^ (word >> u64(29))) * u64(2 * place + 1)


@vectorised_kernel
def _carry(segments: CopySegments, begin: int, end: int) -> None:
    for index in range(begin, end):
        segment, total = segments.each[index], u64(0)
        source, place = record_at(_SegmentWords, segment.source).at, segment.place
        if segment.target:
            target = record_at(_SegmentWords, segment.target).at
            for at in range(segment.count):
                word = target[at] = source[at]
                total += _term(word, place + at)
        else:
            for at in range(segment.count):
                total += _term(source[at], place + at)
        segment.total = total


@kernel
def _copy(segments: CopySegments, begin: int, end: int) -> None:
    for index in range(begin, end):
        segment = segments.each[index]
        call_entry(segments.memmove, segment.target, segment.source, 8 * segment.count)


def _run(thread_pool: ThreadPool, runs: list[tuple[int, int, int]], job: Kernel = _carry) -> int:
    """Each run is two addresses and a number of words. Returns the 32-bit checksum of all, end to end."""
    rows, place = [], 0
    for source, target, count in runs:
        for at in range(0, count, _WORDS):
            rows.append((source + 8 * at, target and target + 8 * at, min(count - at, _WORDS), place + at, 0))
        place += count
    segments = CopySegments(each=np.array(rows, CopySegment.dtype), memmove=_MEMMOVE)
    thread_pool.run(job, segments, end=len(rows), grain=_SEGMENTS_IN_A_BLOCK)
    return (int(segments.each["total"].sum()) * int(_GOLDEN)) % (1 << 64) >> 32


def _bytes_of(piece: Any) -> Array:
    """The kernel's loads must be aligned."""
    array = np.frombuffer(piece, np.uint8)
    return array.copy() if address_of(array) % 8 else array


def checksum(thread_pool: ThreadPool, data: memoryview) -> int:
    """Of the whole words in `data`."""
    array = _bytes_of(data)
    return _run(thread_pool, [(address_of(array), 0, len(array) // 8)])


def copy(thread_pool: ThreadPool, pairs: Sequence[tuple[Array, Array]]) -> None:
    """Each pair is a contiguous target, and what to assign to it."""
    runs, is_worth_it = [], sum(target.nbytes for target, _ in pairs) >= WORTH_A_KERNEL
    for target, source in pairs:
        is_alike = (target.dtype, target.shape) == (source.dtype, source.shape) and source.flags.c_contiguous
        if not is_alike:
            target[...] = source
            continue
        to, origin, words = target.reshape(-1).view(np.uint8), source.reshape(-1).view(np.uint8), 0
        if is_worth_it and len(to) > _SMALL:
            here, there = address_of(origin), address_of(to)
            words = 0 if (here | there) % 8 else len(to) // 8
            runs.append((here, there, words))
        to[8 * words :] = origin[8 * words :]
    if runs:
        _run(thread_pool, runs, _copy)


def joined(thread_pool: ThreadPool, pieces: Sequence[Any], address: int) -> int:
    """Write the pieces from an address, each padded to whole words. Returns their checksum."""
    # A run costs more to describe than a small piece does to copy, so neighbours are put together first.
    parts: list[Any] = [bytearray()]
    for piece in pieces:
        whole = len(piece) // 8 * 8 if len(piece) > _SMALL else 0
        parts += [piece[:whole], bytearray()] if whole else []
        parts[-1] += bytes(piece[whole:]) + bytes(-len(piece) % 8)
    sources = [_bytes_of(part) for part in parts if len(part)]
    starts = itertools.accumulate(map(len, sources), initial=address)
    return _run(
        thread_pool,
        [(address_of(each), at, len(each) // 8) for each, at in zip(sources, starts, strict=False)],
    )
