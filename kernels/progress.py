"""Showing why the program has paused to compile: in a terminal, and in any open window."""

from __future__ import annotations

import concurrent.futures
import sys
import threading
from collections.abc import Callable
from typing import Self, TypeVar

T = TypeVar("T")

# The main thread calls each with the fraction that is done, many times a second.
WATCHERS: list[Callable[[float], None]] = []
_SECONDS_BETWEEN_CALLS = 0.05
_BAR = 24  # Characters.


class CompileProgress:
    def __init__(self, subject: str) -> None:
        self._subject, self._line, self._fraction = subject, "", 0.0

    def __enter__(self) -> Self:
        self.advance(0.0)
        return self

    def __exit__(self, *error: object) -> None:
        self._show(" " * len(self._line))

    def advance(self, fraction: float) -> None:
        self._fraction = fraction
        self._show(
            f"serried: compiling {self._subject} [{'#' * int(_BAR * fraction):-<{_BAR}}] first run only"
        )

    def attend(self) -> None:
        """Let the windows answer the desktop, and draw the bar."""
        for watcher in tuple(WATCHERS) if threading.current_thread() is threading.main_thread() else ():
            watcher(self._fraction)

    def _show(self, line: str) -> None:
        if line != self._line and sys.stderr and sys.stderr.isatty():
            print(line, end="\r", file=sys.stderr, flush=True)
        self._line = line

    def wait_for(self, work: Callable[[], T]) -> T:
        """While a window is open the work goes to a thread, so that the window stays responsive."""
        if not WATCHERS or threading.current_thread() is not threading.main_thread():
            return work()
        outcome: concurrent.futures.Future[T] = concurrent.futures.Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

        threading.Thread(target=run, name="serried compiler", daemon=True).start()
        while concurrent.futures.wait([outcome], _SECONDS_BETWEEN_CALLS).not_done:
            self.attend()
        return outcome.result()
