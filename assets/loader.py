"""Loads that run in the background, or on whichever thread needs them first."""

from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

from serried.ecs.errors import InvalidState

_THREADS = 2


class Progress(NamedTuple):
    """Counts of loads. They start again when one begins with none in flight."""

    done: int = 0  # Those that failed too.
    total: int = 0
    failed: int = 0

    @property
    def fraction(self) -> float:
        """From 0 to 1, and 1 if nothing was asked for."""
        return self.done / self.total if self.total else 1.0


class LoadJob:
    def __init__(self, work: Callable[[LoadJob], Any], loader: Loader, is_open_ended: bool) -> None:
        self.future: Future[Any] = Future()
        self.is_open_ended = is_open_ended  # It may save assets whose names are not known yet.
        self.thread: int | None = None
        self._work: Callable[[LoadJob], Any] | None = work
        self._loader = loader

    def run(self) -> None:
        """Unless another thread has begun it."""
        with self._loader.lock:
            work, self._work = self._work, None
            if work is None:
                return
            self.thread = threading.get_ident()
        if not self.future.set_running_or_notify_cancel():
            return self._loader.retire(self, None)
        try:
            result = work(self)
        except BaseException as error:
            self._loader.retire(self, error)
            self.future.set_exception(error)
            if not isinstance(error, Exception):
                raise
        else:
            self._loader.retire(self, None)
            self.future.set_result(result)

    def finish(self) -> None:
        self.run()
        if self.thread == threading.get_ident() and not self.future.done():
            raise InvalidState("a load cannot wait for itself; ask for this asset when it has ended")
        concurrent.futures.wait([self.future])


class Loader:
    def __init__(self) -> None:
        self.lock = threading.RLock()  # For the shelves too. No file is read under it.
        self.progress = Progress()
        self.jobs: dict[LoadJob, None] = {}  # Those in flight, in order.
        self.first_failure: BaseException | None = None
        self._pool = ThreadPoolExecutor(_THREADS, "serried assets")

    def add(self, work: Callable[[LoadJob], Any], is_open_ended: bool) -> LoadJob:
        with self.lock:
            done, total, failed = self.progress if self.jobs else Progress()
            self.progress = Progress(done, total + 1, failed)
            self.jobs[job := LoadJob(work, self, is_open_ended)] = None
        return job

    def start(self, job: LoadJob) -> None:
        self._pool.submit(job.run)

    def retire(self, job: LoadJob, error: BaseException | None) -> None:
        with self.lock:
            del self.jobs[job]
            done, total, failed = self.progress
            self.progress = Progress(done + 1, total, failed + (error is not None))
            self.first_failure = self.first_failure or error

    def others(self) -> list[LoadJob]:
        """The jobs in flight; or none, to a job, since two could wait for each other."""
        with self.lock:
            return [] if any(job.thread == threading.get_ident() for job in self.jobs) else list(self.jobs)


def all_of(futures: Sequence[Future[Any]]) -> Future[None]:
    """Done when each is, with the first one's error if any failed."""
    whole: Future[None] = Future()
    whole.set_running_or_notify_cancel()
    waiting, lock = set(futures), threading.Lock()

    def note(done: Future[Any]) -> None:
        with lock:
            waiting.discard(done)
            if waiting:
                return
        errors = [each.exception() for each in futures if not each.cancelled() and each.exception()]
        whole.set_exception(errors[0]) if errors else whole.set_result(None)

    for future in list(waiting):
        future.add_done_callback(note)
    if not futures:
        whole.set_result(None)
    return whole
