"""Which tables have rows, so that one that has been emptied costs nothing."""

from __future__ import annotations

import operator
from collections.abc import Callable

from serried.ecs.storage.table import Archetype

_names = operator.attrgetter("names")


class Occupancy:
    def __init__(self, tables: list[Archetype]) -> None:
        self.tables = tables
        # A table puts its number here when it becomes empty or stops being so. That is all that a spawn pays.
        self.flipped: set[int] = set()
        self.occupied: set[Archetype] = set()
        self.version = 0  # Of `occupied`.

    def settled(self) -> set[Archetype]:
        for number in self.flipped:
            table = self.tables[number]
            if bool(table.count) != (table in self.occupied):
                self.version += 1
                self.occupied ^= {table}
        self.flipped.clear()
        return self.occupied


class TableSelection:
    """The tables that pass a test and have rows, in the order of their names."""

    def __init__(self, occupancy: Occupancy, accepts: Callable[[Archetype], bool]) -> None:
        self._occupancy, self._accepts = occupancy, accepts
        self._version, self._tables_seen = -1, 0
        self._accepted: set[Archetype] = set()
        self._occupied: set[Archetype] = set()
        self._tables: list[Archetype] = []

    def tables(self) -> list[Archetype]:
        """The same list for as long as it is right, and then a new one. So it can be the key of a cache."""
        occupancy = self._occupancy
        if occupancy.flipped:
            occupancy.settled()
        if self._version != occupancy.version:
            self._accepted.update(filter(self._accepts, occupancy.tables[self._tables_seen :]))
            self._tables_seen = len(occupancy.tables)
            if (occupied := self._accepted & occupancy.occupied) != self._occupied:
                self._tables, self._occupied = sorted(occupied, key=_names), occupied
            self._version = occupancy.version
        return self._tables
