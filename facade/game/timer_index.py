"""Finding a timer's row by its owner and its index."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import World, checks, component
from serried.systems.timers.timers import Timer

_LARGEST = (1 << 63) - 1
_MANY = 16


@component
class AreaTimer(Timer):
    """It counts in an earlier phase than the entities' do."""


class TimerIndex:
    """A spent timer keeps its row, so that setting it again is cheap, unless its owner has many."""

    def __init__(self, world: World, kind: Any) -> None:
        self._world, self._kind = world, kind
        self._rows: dict[int, dict[int, int]] = {}
        self._crowded: dict[int, None] = {}  # The owners of many.
        # Those that were set or cleared since they last counted down.
        self.touched: dict[tuple[int, int], None] = {}

    def set(self, owner: int, index: int, ticks: int, looping: bool) -> None:
        index = checks.whole_number("a timer's index", index, -_LARGEST, _LARGEST)
        ticks = checks.whole_number("a timer's ticks", ticks, 1, _LARGEST)
        rows = self._rows.setdefault(owner, {})
        if index in rows:
            timer = self._world.get(rows[index], self._kind)
            timer.steps, timer.period = ticks, ticks if looping else 0
            self.touched[owner, index] = None
        else:
            rows[index] = self._world.spawn(self._kind(ticks, ticks if looping else 0, index, owner))
            if len(rows) > _MANY:
                self._crowded[owner] = None

    def is_empty(self) -> bool:
        return not self._rows

    def drop_spent(self) -> None:
        """Only before the timers count down, since one that is due looks spent."""
        for owner in sorted(self._crowded) if self._crowded else ():
            if len(rows := self._rows.get(owner, {})) <= _MANY:
                del self._crowded[owner]
                continue
            indices = sorted(rows)
            steps = self._world.read([rows[index] for index in indices], self._kind).steps
            if spent := [rows.pop(indices[at]) for at in np.flatnonzero(steps == 0)]:
                self._world.despawn(spent)

    def clear(self, owner: int, index: int) -> None:
        if (row := self._rows.get(owner, {}).get(index)) is not None:
            self._world.get(row, self._kind).steps = 0
            self.touched[owner, index] = None

    def left(self, owner: int, index: int) -> int:
        row = self._rows.get(owner, {}).get(index)
        return 0 if row is None else self._world.get(row, self._kind).steps

    def postpone(self, owner: int, index: int) -> None:
        """One that was due fires in the next phase, unless it has been set or cleared since."""
        if (row := self._rows.get(owner, {}).get(index)) is not None and (owner, index) not in self.touched:
            self._world.get(row, self._kind).steps = 1

    def forget(self, owner: int) -> None:
        for row in self._rows.pop(owner, {}).values():
            if self._world.is_alive(row):
                self._world.despawn(row)

    def reindex(self) -> None:
        ids = np.sort(self._world.query(self._kind).ids())
        timers, self._rows = self._world.read(ids, self._kind), {}
        for row, owner, index in zip(ids.tolist(), timers.owner.tolist(), timers.index.tolist(), strict=True):
            self._rows.setdefault(owner, {})[index] = row
        self._crowded = {owner: None for owner, rows in self._rows.items() if len(rows) > _MANY}
