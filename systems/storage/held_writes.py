"""Writes to storage that wait until the tick that made them is final, since a rollback cannot undo them."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple


class StorageWrite(NamedTuple):
    space: str
    key: str | None  # None is every key.
    stored: str | bytes | None  # None deletes.


class HeldWrites:
    def __init__(self, write: Callable[[Iterable[StorageWrite]], None]) -> None:
        self.tick: int | None = None  # That of the step that is running, in a network game.
        self._write, self._final = write, 0
        self._held: list[tuple[int, StorageWrite]] = []

    def add(self, *writes: StorageWrite) -> None:
        if self.tick is None:
            self._write(writes)
            # The writes that wait are older, and must not undo these.
            self._held += [(self._held[-1][0], each) for each in writes] if self._held else []
        elif self.tick >= self._final:
            self._held += [(self.tick, each) for each in writes]

    def within(self, space: str) -> list[StorageWrite]:
        return [each for _, each in self._held if each.space == space]

    def drop_from(self, tick: int) -> None:
        self._held = [each for each in self._held if each[0] < tick]

    def commit_before(self, tick: int) -> None:
        self._final = tick
        if final := [each for at, each in self._held if at < tick]:
            self._write(final)
            del self._held[: len(final)]
