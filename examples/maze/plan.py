"""A maze as a grid, with each key on the near side of its door."""

from __future__ import annotations

import collections
import itertools
import random
from collections.abc import Collection

Cell = tuple[int, int]
COLORS = "crimson", "dodgerblue", "gold"


class Plan:
    """Cells with two odd coordinates are rooms, and those between are walls or passages."""

    def __init__(self, rooms_across: int, seed: int) -> None:
        dice, self.size = random.Random(seed), 2 * rooms_across + 1
        self.start: Cell = 1, 1
        self.open, trail = {self.start}, [self.start]
        while trail:
            x, y = trail[-1]
            beyond = (x + 2, y), (x - 2, y), (x, y + 2), (x, y - 2)
            if fresh := [c for c in beyond if 0 < min(c) <= max(c) < self.size and c not in self.open]:
                trail.append(room := dice.choice(fresh))
                self.open |= {room, ((x + room[0]) // 2, (y + room[1]) // 2)}
            else:
                trail.pop()
        self.exit = list(self.ways_from(self.start))[-1]
        route, count = self.route(self.start, self.exit), min(rooms_across // 2, len(COLORS))
        self.doors = {route[len(route) * (at + 1) // (count + 1) | 1]: COLORS[at] for at in range(count)}
        self.keys: dict[Cell, str] = {}
        for at, color in enumerate(self.doors.values()):
            reached = [c for c in self.ways_from(self.start, list(self.doors)[at:]) if c not in self.keys]
            self.keys[
                ([c for c in reached if c not in route] or [c for c in reached if c not in self.doors])[-1]
            ] = color
        self.lairs = dice.sample(list(self.ways_from(self.start))[8:], rooms_across - 1)

    def walls(self) -> list[Cell]:
        return [
            cell for cell in itertools.product(range(self.size), range(self.size)) if cell not in self.open
        ]

    def neighbours(self, cell: Cell) -> list[Cell]:
        x, y = cell
        return [each for each in ((x + 1, y), (x - 1, y), (x, y + 1), (x, y - 1)) if each in self.open]

    def ways_from(self, start: Cell, shut: Collection[Cell] = ()) -> dict[Cell, Cell]:
        """Each cell within reach, nearest first, with the one before it."""
        before, queue = {start: start}, collections.deque([start])
        while queue:
            for cell in self.neighbours(here := queue.popleft()):
                if cell not in before and cell not in shut:
                    before[cell] = here
                    queue.append(cell)
        return before

    def route(self, start: Cell, end: Cell) -> list[Cell]:
        before, cells = self.ways_from(end), [start]
        while cells[-1] != end:
            cells.append(before[cells[-1]])
        return cells
