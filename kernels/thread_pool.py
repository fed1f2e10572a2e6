"""Threads that share out the blocks of a kernel's range.

numba's threading layers either break after `fork` or abort when two Python threads use them. Here the
caller does the work itself and workers join in as they can, so a worker that is asleep, busy with another
world or lost in a fork costs time and nothing else. Blocks do not depend on the number of threads.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
from collections.abc import Callable

from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import host_function, inline
from serried.kernels.machine_code import Entry
from serried.kernels.primitives import (
    atomic_add,
    atomic_load,
    call_entry,
    compare_exchange,
    scratch,
    spin_hint,
)
from serried.kernels.records import Array, KernelArguments, Record, allocate, span
from serried.kernels.scalars import i64

# Words of the board. Those that threads fight over have a cache line each.
_ENTRY, _ARGUMENTS, _BEGIN, _END, _GRAIN, _CLOSED, _SOME_ASLEEP, _HAS_LEADER = range(8)
_UNCLAIMED = 8  # Blocks [low, high) as low + (high << 32).
_FINISHED = 16
_TOTAL = 17  # The sum of the blocks' results.
_FAILURES = 18
_LOW_HALF = 0xFFFFFFFF
# About a millisecond: it spans the Python between two kernels, and not the wait for the next frame.
_PATIENCE = 20_000
_Words = ctypes.c_int64 * 5


class JobBoard(KernelArguments):
    """What a kernel needs in order to share work out."""

    threads: i64
    words = span(i64)  # The board on which a job is posted.

    @inline
    def share_out(self, entry: int, arguments: int, begin: int, end: int, grain: int) -> int:
        """What `run` comes down to."""
        job = scratch(_PostedJob, 1)[0]
        job.entry, job.arguments, job.grain = entry, arguments, grain
        if end - begin <= grain:
            return call_entry(job.entry, arguments, begin, end)
        return _lead(self, job, begin=begin, end=end)


class _PostedJob(Record):
    entry: i64
    arguments: i64
    grain: i64


@inline
def _work_on_a_block(words: Array, from_front: bool) -> bool:
    """The leader claims from the front and workers from the back, so each keeps to its own cache."""
    unclaimed = atomic_load(words, _UNCLAIMED)
    low, high = unclaimed & _LOW_HALF, unclaimed >> 32
    if low >= high:
        return False
    if compare_exchange(words, _UNCLAIMED, unclaimed, unclaimed + (1 if from_front else -(1 << 32))):
        # The job is read only now: it cannot be replaced while one of its blocks is unfinished.
        begin = words[_BEGIN] + (low if from_front else high - 1) * words[_GRAIN]
        result = call_entry(words[_ENTRY], words[_ARGUMENTS], begin, min(begin + words[_GRAIN], words[_END]))
        if result > 0:
            atomic_add(words, _TOTAL, result)
        elif result < 0:
            atomic_add(words, _FAILURES, 1)
        atomic_add(words, _FINISHED, 1)
    return True


@kernel
def _help(pool: JobBoard, begin: int, end: int) -> None:
    """Work on whatever is posted, until nothing has been for a while."""
    idle = 0
    while idle <= _PATIENCE and not atomic_load(pool.words, _CLOSED):
        if _work_on_a_block(pool.words, False):
            idle = 0
        else:
            idle += 1
            spin_hint()


@host_function
def _wake(threads: int, unused: int) -> None:
    _workers[threads].wake()


@kernel
def _lead(pool: JobBoard, job: _PostedJob, begin: int, end: int) -> int:
    """Post a job and work on it. If another thread has one posted, this one works alone."""
    words, grain, total = pool.words, job.grain, 0
    if pool.threads > 1 and atomic_load(words, _SOME_ASLEEP):
        _wake(begin=pool.threads)
    if pool.threads == 1 or not compare_exchange(words, _HAS_LEADER, 0, 1):
        for first in range(begin, end, grain):
            result = call_entry(job.entry, job.arguments, first, min(first + grain, end))
            total = total + result if min(total, result) >= 0 else -1
        return total
    words[_ENTRY], words[_ARGUMENTS], blocks = job.entry, job.arguments, -((begin - end) // grain)
    words[_BEGIN], words[_END], words[_GRAIN] = begin, end, grain
    words[_FINISHED] = words[_TOTAL] = words[_FAILURES] = 0
    atomic_add(words, _UNCLAIMED, (blocks << 32) - atomic_load(words, _UNCLAIMED))
    while _work_on_a_block(words, True) or atomic_load(words, _FINISHED) < blocks:
        spin_hint()
    total = -1 if words[_FAILURES] else words[_TOTAL]
    atomic_add(words, _HAS_LEADER, -1)
    return total


class _WorkerThreads:
    """The threads start when a job first needs them."""

    def __init__(self, threads: int) -> None:
        self.pool = JobBoard(threads=threads, words=allocate(i64, 24))
        self.forget_threads()

    def forget_threads(self) -> None:
        self.threads: list[threading.Thread] = []
        self.asleep: list[threading.Lock] = []
        self.pool.words[:] = 0
        self.pool.words[_SOME_ASLEEP] = 1

    def _help(self) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            _help(self.pool)
            self.asleep.append(alarm)
            self.pool.words[_SOME_ASLEEP] = 1
            if self.pool.words[_CLOSED]:
                return
            alarm.acquire()

    def wake(self) -> None:
        self.pool.words[_SOME_ASLEEP] = 0
        while self.asleep:
            self.asleep.pop().release()
        while len(self.threads) < self.pool.threads - 1 and not self.pool.words[_CLOSED] and _help.entry:
            thread = threading.Thread(target=self._help, name="serried", daemon=True)
            thread.start()
            self.threads.append(thread)

    def close(self) -> None:
        self.pool.words[_CLOSED] = 1
        self.wake()
        for thread in self.threads:
            thread.join()


# Like cores, workers belong to the process: a thousand worlds share them.
_workers: dict[int, _WorkerThreads] = {}


def _for_all_workers(act: Callable[[_WorkerThreads], None]) -> None:
    for each in _workers.values():
        act(each)


atexit.register(_for_all_workers, _WorkerThreads.close)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _for_all_workers(_WorkerThreads.forget_threads))


class ThreadPool:
    """Runs kernels on `threads` threads, the caller's included."""

    __all__ = "run", "threads"

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self.pool = (_workers.get(threads) or _workers.setdefault(threads, _WorkerThreads(threads))).pool

    def run(self, job: Kernel, *structs: KernelArguments, end: int, grain: int, begin: int = 0) -> int:
        """Call `job` on each block of `grain` indices, in any order, and add up the results."""
        if end <= begin:
            return 0
        result = self.run_entry(job.entry, job.pack(structs), begin, end, grain)
        return result if result >= 0 else job.checked(result)

    def run_entry(
        self, entry: Entry, arguments: ctypes.Array[ctypes.c_int64], begin: int, end: int, grain: int
    ) -> int:
        if end - begin <= grain:
            return entry.call(arguments, begin, end)
        # The arguments of `_lead`, and then the job that the second of them points at.
        words = _Words(self.pool.address, 0, entry.address, ctypes.addressof(arguments), grain)
        words[1] = ctypes.addressof(words) + 16
        return _lead.entry.call(words, begin, end)
