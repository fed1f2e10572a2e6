"""Threads for work that may take longer than a frame."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_THREAD_NAME = "serried-voxels"


class ChunkJob(Generic[T]):
    """Whoever needs the result does the work, if no thread has started on it or a `fork` left it behind."""

    def __init__(self, work: Callable[[], T], future: Future[T] | None) -> None:
        self._work, self._future, self._process = work, future, os.getpid()

    def is_ready(self) -> bool:
        return self._future is None or self._process != os.getpid() or self._future.done()

    def cancel(self) -> bool:
        """Returns whether no thread has it."""
        return self._future is None or self._process != os.getpid() or self._future.cancel()

    def help(self) -> None:
        """Do it now if nobody else is."""
        if self.cancel():
            self._future, self._process = Future(), os.getpid()
            try:
                self._future.set_result(self._work())
            except Exception as error:
                self._future.set_exception(error)

    def result(self) -> T:
        self.help()
        assert self._future is not None
        return self._future.result()


class Workers:
    """Jobs start in the order given. With a `count` of 0, each is done when its result is asked for."""

    def __init__(self, count: int) -> None:
        self.count, self._process = count, 0

    def start(self, function: Callable[..., T], *arguments: Any) -> ChunkJob[T]:
        if self.count and self._process != os.getpid():
            self._pool, self._process = ThreadPoolExecutor(self.count, _THREAD_NAME), os.getpid()
        work = functools.partial(function, *arguments)
        return ChunkJob(work, self._pool.submit(work) if self.count else None)
