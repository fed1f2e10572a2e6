"""Threads that share out the blocks of a kernel's range.

numba's threading layers either break after `fork` or abort when two Python threads use them. Here the
caller does the work itself and helpers join in as they can, so a helper that is asleep, busy with another
world or lost in a fork costs time and nothing else. Blocks do not depend on the number of threads.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import threading

from serried.kernels.kernel import Kernel, inline, kernel
from serried.kernels.machine_code import Entry
from serried.kernels.primitives import atomic_add, atomic_load, call_entry, compare_exchange, spin_hint
from serried.kernels.records import Array, Bundle, allocate, span
from serried.kernels.scalars import i64

# Words of the board. Those that threads fight over have a cache line each.
_ENTRY, _ARGUMENTS, _BEGIN, _END, _GRAIN, _CLOSED = range(6)
_UNCLAIMED = 8  # Blocks [low, high) as low + (high << 32).
_FINISHED = 16
_TOTAL = 17  # The sum of the blocks' results.
_FAILURES = 18
_LOW_HALF = 0xFFFFFFFF
# About a millisecond: it spans the Python between two kernels, and not the wait for the next frame.
_PATIENCE = 20_000


class Board(Bundle):
    words = span(i64)


@inline
def _work_on_a_block(words: Array, from_front: bool) -> bool:
    """The leader claims from the front and helpers from the back, so each keeps to its own cache."""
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
def _take_part(board: Board, is_leader: int, blocks: int) -> int:
    words = board.words
    if is_leader:
        words[_FINISHED] = words[_TOTAL] = words[_FAILURES] = 0
        atomic_add(words, _UNCLAIMED, (blocks << 32) - atomic_load(words, _UNCLAIMED))
    idle = 0
    while True:
        if _work_on_a_block(words, is_leader != 0):
            idle = 0
        elif is_leader and atomic_load(words, _FINISHED) == blocks:
            return -1 if words[_FAILURES] else words[_TOTAL]
        elif not is_leader and (idle > _PATIENCE or atomic_load(words, _CLOSED)):
            return 0
        else:
            idle += 1
            spin_hint()


def default_threads() -> int:
    """`NUMBA_NUM_THREADS`, or the number of cores that this process may use."""
    setting = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    if setting.isdecimal() and int(setting) > 0:
        return int(setting)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Helpers:
    def __init__(self, count: int) -> None:
        self.in_use = threading.Lock()
        self.board = Board(words=allocate(i64, 24))
        self.words = memoryview(self.board.words)
        self.arguments = _take_part.pack((self.board,))
        self.take_part = _take_part.entry.call
        self.asleep: list[threading.Lock] = []
        self.threads = [
            threading.Thread(target=self._help, name="serried", daemon=True) for _ in range(count)
        ]
        for thread in self.threads:
            thread.start()

    def _help(self) -> None:
        alarm = threading.Lock()
        alarm.acquire()
        while True:
            self.take_part(self.arguments, 0, 0)
            self.asleep.append(alarm)
            if self.words[_CLOSED]:
                return
            alarm.acquire()

    def wake(self) -> None:
        while self.asleep:
            self.asleep.pop().release()

    def close(self) -> None:
        self.words[_CLOSED] = 1
        self.wake()
        for thread in self.threads:
            thread.join()


# Like cores, helpers belong to the process: a thousand worlds share them.
_helpers: dict[int, _Helpers] = {}


def _dismiss_helpers() -> None:
    while _helpers:
        _helpers.popitem()[1].close()


atexit.register(_dismiss_helpers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.clear)


class Team:
    """Runs kernels on `threads` threads, the caller's included."""

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def run(self, job: Kernel, *bundles: Bundle, end: int, grain: int, begin: int = 0) -> int:
        """Call `job` on each block of `grain` indices, in any order, and add up the results."""
        if end <= begin:
            return 0
        if end - begin <= grain:
            result = job.entry.call(job.pack(bundles), begin, end)
        else:
            result = self.run_entry(job.entry, job.pack(bundles), begin, end, grain)
        return result if result >= 0 else job.checked(result)

    def run_entry(
        self, entry: Entry, arguments: ctypes.Array[ctypes.c_int64], begin: int, end: int, grain: int
    ) -> int:
        if end - begin <= grain:
            return entry.call(arguments, begin, end)
        if self.threads > 1:
            helpers = _helpers.get(self.threads) or self._hire()
            if helpers.in_use.acquire(blocking=False):
                try:
                    words = helpers.words
                    words[_ENTRY], words[_ARGUMENTS] = entry.address, ctypes.addressof(arguments)
                    words[_BEGIN], words[_END], words[_GRAIN] = begin, end, grain
                    helpers.wake()
                    return helpers.take_part(helpers.arguments, 1, -((begin - end) // grain))
                finally:
                    helpers.in_use.release()
        results = [entry.call(arguments, at, min(at + grain, end)) for at in range(begin, end, grain)]
        return -1 if min(results) < 0 else sum(results)

    def _hire(self) -> _Helpers:
        hired = _Helpers(self.threads - 1)
        if _helpers.setdefault(self.threads, hired) is not hired:
            hired.close()
        return _helpers[self.threads]
