"""Cheapest ways over a grid: A* to one start, or Dijkstra to every cell, both outward from the goals."""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, f64, i32, i64
from serried.systems.ai.ground import NO_CELL
from serried.systems.navmesh.heap import CLOSED, rise, take_first

_DIAGONAL = np.float64(np.sqrt(2))


class GridSearch(KernelArguments):
    """Cells are numbered row by row. What is kept for a cell is good only if its `stamp` is the search's."""

    width: i64
    depth: i64
    cheapest: f64
    costs = span(f32)  # 0 where it is blocked.
    stamps = span(i64)
    stamp = span(i64)  # One number.
    totals = span(f64)  # To the goal, in cells.
    estimates = span(f64)
    toward = span(i32)  # The next cell; a goal's is itself.
    heap = span(i32)
    places = span(i32)  # In the heap.
    # A call's arguments and results.
    goals = span(i64)
    starts = span(i64)
    most: i64
    corners = span(i32)  # `most` for each start.
    counts = span(i32)  # -1 where there is no way.


def search_over(costs: Array) -> GridSearch:
    search, open_costs = GridSearch(costs=costs.reshape(-1), stamp=np.zeros(1, np.int64)), costs[costs > 0]
    search.update(depth=costs.shape[0], width=costs.shape[1], stamps=np.zeros(costs.size, np.int64))
    search.cheapest = open_costs.min() if len(open_costs) else 1.0
    search.reserve(costs.size, "totals", "estimates", "toward", "heap", "places")
    return search


@inline
def _offer(search: GridSearch, count: int, cell: int, toward: int, total: float, start: int) -> int:
    """Returns what the heap now holds."""
    if search.stamps[cell] != search.stamp[0]:
        search.stamps[cell], search.places[cell], count = search.stamp[0], count, count + 1
    elif search.places[cell] == CLOSED or total >= search.totals[cell]:
        return count
    across = abs(cell % search.width - start % search.width)
    along = abs(cell // search.width - start // search.width)
    rest = (max(across, along) + (_DIAGONAL - 1) * min(across, along)) * search.cheapest * (start != NO_CELL)
    search.totals[cell], search.toward[cell] = total, toward
    search.estimates[cell] = f32(total + rest)  # Rounded, so that equal ways tie.
    rise(search, cell, i64(search.places[cell]))
    return count


@inline
def _spread(search: GridSearch, first_goal: int, stop_goal: int, start: int) -> bool:
    """A blocked cell can begin or end a way, at its neighbour's cost, but no way leads through one."""
    search.stamp[0] += 1
    count, width, costs = 0, search.width, search.costs
    for at in range(first_goal, stop_goal):
        count = _offer(search, count, search.goals[at], search.goals[at], f64(0), start)
    while count:
        count -= 1
        cell = take_first(search, count)
        if cell == start:
            return True
        if costs[cell] <= 0.0 and search.toward[cell] != cell:
            continue
        x, z = cell % width, cell // width
        for row in range(max(z - 1, 0), min(z + 2, search.depth)):
            for column in range(max(x - 1, 0), min(x + 2, width)):
                other, is_diagonal = row * width + column, row != z and column != x
                if is_diagonal and (costs[row * width + x] <= 0.0 or costs[z * width + column] <= 0.0):
                    continue
                cost = f64(costs[cell]) + f64(costs[other])
                if cost > 0:
                    cost = cost / 2 if costs[cell] > 0.0 and costs[other] > 0.0 else cost
                    total = search.totals[cell] + (cost * _DIAGONAL if is_diagonal else cost)
                    count = _offer(search, count, other, cell, total, start)
    return False


@kernel
def flood(search: GridSearch, begin: int, end: int) -> None:
    _spread(search, begin, end, NO_CELL)


@kernel
def find_corners(search: GridSearch, begin: int, end: int) -> None:
    """For each start and its goal, the first cells at which the way turns or ends."""
    for at in range(begin, end):
        cell, count = search.starts[at], -1
        if _spread(search, at, at + 1, cell):
            count = 0
            while count < search.most:
                ahead = i64(search.toward[cell])
                is_last = search.toward[ahead] == ahead
                if is_last or search.toward[ahead] - ahead != ahead - cell or search.width < 3:
                    search.corners[at * search.most + count] = ahead
                    count += 1
                if is_last:
                    break
                cell = ahead
        search.counts[at] = count
