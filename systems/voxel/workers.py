"""Threads for work that may take longer than a frame."""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

T = TypeVar("T")


class Workers:
    """Jobs start in the order given. With a `count` of 0, each is done at once by the caller."""

    def __init__(self, count: int) -> None:
        self.count, self._process = count, os.getpid()
        self._pool: ThreadPoolExecutor | None = None

    def were_lost(self) -> bool:
        """True once after a `fork`, which leaves the threads and their jobs behind."""
        is_lost, self._process = self._process != os.getpid(), os.getpid()
        if is_lost:
            self._pool = None
        return is_lost

    def start(self, job: Callable[..., T], *arguments: Any) -> Future[T]:
        if self.count:
            self._pool = self._pool or ThreadPoolExecutor(self.count, "serried-voxels")
            return self._pool.submit(job, *arguments)
        done: Future[T] = Future()
        try:
            done.set_result(job(*arguments))
        except Exception as error:
            done.set_exception(error)
        return done
