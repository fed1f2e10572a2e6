"""The ground as a grid of costs, with the paths and flow fields over it."""

from __future__ import annotations

import copy
import threading
from typing import Any

import numpy as np

from serried.ecs import Asset, World, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import normalize
from serried.kernels.records import Array
from serried.systems.ai.ground import NO_CELL, GridPoints, Ground, find_cells, find_middles
from serried.systems.ai.search import find_corners, flood, search_over
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.collision.queries.overlap import overlap_box

MOST_CELLS = 1 << 24
_CELLS_IN_KEPT_FIELDS = 1 << 24


def _points(subject: str, given: Any) -> Array:
    is_one = isinstance(given, np.ndarray) and given.ndim == 1 and len(given) > 0
    is_one = is_one or (hasattr(given, "__len__") and len(given) > 0 and np.isscalar(given[0]))
    return checks.frozen_array(subject, given, np.float32, *((3,) if is_one else (None, 3)))


class NavGrid(Asset):
    """`costs[z, x]` is what a metre costs in each square `cell`, or 0 where it is blocked.

    `origin` is the corner of cell (0, 0). A way goes in eight directions and cuts no corners.

    >>> grid = sr.ai.NavGrid([[1, 0, 1], [1, 1, 1]])
    >>> grid.find_path((0.5, 0, 0.5), (2.5, 0, 0.5))[:, ::2].tolist()
    [[0.5, 1.5], [2.5, 1.5], [2.5, 0.5]]
    """

    costs: Any
    cell: float = 1.0
    origin: Any = (0.0, 0.0, 0.0)

    def check(self) -> None:
        self.costs = checks.frozen_array("NavGrid.costs", self.costs, np.float32, None, None)
        checks.whole_number("the number of a NavGrid's cells", self.costs.size, 1, MOST_CELLS)
        if self.costs.min() < 0 or self.costs.max() > 1e9:
            raise InvalidValue("NavGrid.costs must be from 0, which is blocked, to 1e9")
        self.cell = checks.number("NavGrid.cell", self.cell, 1e-6, 1e6)
        self.origin = checks.frozen_array("NavGrid.origin", self.origin, np.float32, 3)
        depth, width = self.costs.shape
        self._ground = Ground(origin=self.origin, cell=self.cell, width=width, depth=depth)
        self._search, self._lock = search_over(self.costs), threading.Lock()  # Worlds may share a grid.
        self._fields: dict[int, FlowField] = {}

    @classmethod
    def survey(
        cls,
        world: World,
        low: Any,
        high: Any,
        cell: float = 1.0,
        *,
        clearance: float = 0.0,
        mask: int = ALL_LAYERS,
    ) -> NavGrid:
        """A grid over a box, blocked where a shape in `mask` is in it within `clearance` of a cell."""
        low, high = (checks.frozen_array("a corner", each, np.float64, 3) for each in (low, high))
        cell, clearance = checks.number("`cell`", cell, 1e-6, 1e6), checks.number("`clearance`", clearance, 0)
        if (high < low).any():
            raise InvalidValue(f"`low` must not be above `high`, and they are {low} and {high}")
        width, _, depth = (int(each) for each in np.ceil((high - low) / cell - 1e-6).clip(1, 1e9))
        checks.whole_number("the number of a NavGrid's cells", width * depth, 1, MOST_CELLS)
        costs, rise, reach = np.ones(width * depth), (high[1] - low[1]) / 2, 0.499 * cell + clearance
        centres = cls(costs.reshape(depth, width), cell, low)._centres(np.arange(len(costs)))
        centres[:, 1] += rise
        costs[overlap_box(world, centres, (reach, rise, reach), mask=mask).query] = 0
        return cls(costs.reshape(depth, width), cell, low)

    def find_path(self, start: Any, goal: Any) -> Array | None:
        """By A*: the middles of the cells where the cheapest way turns, and then `goal`; or None."""
        start, goal = (checks.frozen_array("an end of a path", each, np.float32, 3) for each in (start, goal))
        corners, counts = self._corners(self._cells(start), self._cells(goal), self.costs.size)
        return None if counts[0] < 0 else np.vstack([self._centres(corners[0, : counts[0] - 1]), goal])

    def flow_field(self, goals: Any) -> FlowField:
        """The way from every cell to the nearest of one point or many."""
        return self._flooded(self._cells(_points("`goals`", goals)))

    def _cells(self, points: Array) -> Array:
        rows = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
        places = GridPoints(points=rows, cells=np.empty(len(rows), np.int64))
        find_cells(self._ground, places, end=len(rows))
        return places.cells

    def _centres(self, cells: Array) -> Array:
        places = GridPoints(points=np.empty((len(cells), 3), np.float32), cells=cells.astype(np.int64))
        find_middles(self._ground, places, end=len(cells))
        return places.points

    def _corners(self, starts: Array, goals: Array, most: int) -> tuple[Array, Array]:
        corners, counts = np.zeros((len(starts), most), np.int32), np.zeros(len(starts), np.int32)
        with self._lock:
            self._search.update(
                starts=starts, goals=goals, most=most, corners=corners.reshape(-1), counts=counts
            )
            find_corners(self._search, end=len(starts))
        return corners, counts

    def _flooded(self, goals: Array) -> FlowField:
        search, size = self._search, self.costs.size
        with self._lock:
            search.goals = goals
            flood(search, end=len(goals))
            is_reached = search.stamps == search.stamp[0]
            toward = np.where(is_reached, search.toward[:size], NO_CELL)
            costs = (np.where(is_reached, search.totals[:size], np.inf) * self.cell).astype(np.float32)
        return FlowField(self, toward, costs.reshape(self.costs.shape))

    def _kept_field(self, goal: int) -> FlowField:
        found = self._fields.pop(goal, None)
        if found is None:
            found = self._flooded(np.array([goal], np.int64))
            for oldest in list(self._fields)[: -max(_CELLS_IN_KEPT_FIELDS // self.costs.size, 1)]:
                self._fields.pop(oldest, None)
        self._fields[goal] = found
        return found


class FlowField:
    """From `NavGrid.flow_field`. `costs[z, x]` is what remains from each cell, or inf."""

    def __init__(self, grid: NavGrid, toward: Array, costs: Array) -> None:
        self._grid = copy.copy(grid)  # It may be changed later.
        self._toward, self.costs = toward, costs

    def __repr__(self) -> str:
        return f"<flow field of {self.costs.shape[1]} x {self.costs.shape[0]} cells>"

    def directions(self, points: Any) -> Array:
        """The level unit vector to follow from one point or many; zero in a goal's cell or with no way."""
        points = _points("`points`", points)
        cells = self._grid._cells(points)
        ahead = self._toward[cells]
        goes = ((ahead != cells) & (ahead != NO_CELL))[:, None]
        return normalize((self._grid._centres(ahead) - points) * (1, 0, 1) * goes).reshape(points.shape)
