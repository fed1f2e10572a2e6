"""Steering along a way over a grid: each entity's own by A*, or a shared one by a flow field."""

from __future__ import annotations

import enum
import itertools
from typing import Annotated, Any

import numpy as np

from serried.ecs.field_types import array, f32, i32, vec3
from serried.ecs.fields import field
from serried.ecs.resources import Time
from serried.ecs.schema import component, resource
from serried.ecs.system import system
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.maths import clamp_length, length, normalize
from serried.kernels.records import Array
from serried.systems.ai.flowing import Crowd, find_goal_cells, go_with_field
from serried.systems.ai.grids import NavGrid
from serried.systems.ai.search import NO_CELL
from serried.systems.ai.steering import Steering
from serried.systems.things.conditions import any_with
from serried.systems.transform.components import Transform

MAX_CORNERS = 16
_LEVEL = np.array([1, 0, 1], np.float32)


class PathState(enum.IntEnum):
    """How a `Navigator` is getting on."""

    WAITING = 0
    FOLLOWING = 1
    ARRIVED = 2
    NO_WAY = 3


@component(requires=(Steering,))
class Navigator:
    """Steers to `goal` along a path of its own. It holds a few corners, and searches again for more."""

    grid: NavGrid | str | None = None
    goal: vec3 = (0.0, 0.0, 0.0)
    weight: f32 = field(1.0, min=0, max=1e6)
    reach: f32 = field(0.5, min=0)  # This near the goal, it has arrived.
    interval: f32 = field(2.0, min=0)  # Seconds after which a path is stale.
    state: PathState = PathState.WAITING
    corners: Annotated[Any, array(i32, MAX_CORNERS)] = 0  # Cells.
    count: i32 = 0
    passed: i32 = 0
    goal_cell: i32 = NO_CELL  # The one that the path is for.
    age: f32 = 0.0


@component(requires=(Steering,))
class Flow:
    """Steers to `goal` along a field that it shares with all whose goals are in that cell."""

    grid: NavGrid | str | None = None
    goal: vec3 = (0.0, 0.0, 0.0)
    weight: f32 = field(1.0, min=0, max=1e6)


@resource
class PathBudget:
    searches: i32 = field(32, min=1)


@system
def follow_flows(
    world: World, crowd: Crowd, flow: Read[Flow], steering: Steering, transform: Read[Transform]
) -> None:
    numbers = np.asarray(flow.grid)
    crowd.update(position=transform.position, goal=flow.goal, weight=flow.weight, urge=steering.urge)
    for number in np.flatnonzero(np.bincount(numbers.clip(0, world.assets._limit))).tolist():
        if (grid := world.assets[number]) is None:
            continue
        crowd.update(origin=grid.origin, cell=grid.cell, depth=len(grid.costs), width=grid.costs.shape[1])
        crowd.rows = np.flatnonzero(numbers == number)
        crowd.goal_cells = np.empty_like(crowd.rows)
        find_goal_cells(crowd, end=len(crowd.rows))
        keys = np.sort(crowd.goal_cells << 32 | crowd.rows)
        goals, crowd.rows = keys >> 32, keys & 0xFFFFFFFF
        for begin, end in itertools.pairwise([0, *(np.flatnonzero(np.diff(goals)) + 1).tolist(), len(goals)]):
            crowd.toward = grid._kept_field(int(goals[begin]))._toward
            go_with_field(crowd, begin=begin, end=end)


@system(when=any_with(Navigator))
def follow_paths(world: World, budget: PathBudget, time: Time) -> None:
    terms = Navigator, Steering, Read[Transform]
    # Those that have waited longest go first, whichever table they are in.
    waits = []
    for navigator, _, transform in world.query(*terms):
        navigator.age += time.dt
        for grid, rows in _by_grid(world, navigator):
            waits.append(navigator.age[rows[_needs_path(grid, navigator, transform, rows)]])
    ages = np.sort(np.concatenate([np.zeros(0, np.float32), *waits]))[::-1][: budget.searches]
    youngest = ages[-1] if len(ages) else np.inf
    ties = int((ages == youngest).sum())
    for navigator, steering, transform in world.query(*terms):
        for grid, rows in _by_grid(world, navigator):
            needy = rows[_needs_path(grid, navigator, transform, rows)]
            tied = needy[navigator.age[needy] == youngest][:ties]
            ties -= len(tied)
            _plan(grid, navigator, transform, np.append(needy[navigator.age[needy] > youngest], tied))
            _follow(grid, navigator, steering, transform.position[rows], rows)


def _by_grid(world: World, navigator: Any) -> list[tuple[NavGrid, Array]]:
    numbers = np.unique(navigator.grid[navigator.grid != 0]).tolist()
    return [(world.assets[number], np.flatnonzero(navigator.grid == number)) for number in numbers]


def _needs_path(grid: NavGrid, navigator: Any, transform: Any, rows: Array) -> Array:
    goals = navigator.goal[rows]
    is_stale = (grid._cells(goals) != navigator.goal_cell[rows]) | (
        navigator.age[rows] >= navigator.interval[rows]
    )
    is_stale |= navigator.passed[rows] >= MAX_CORNERS
    return is_stale & (length((goals - transform.position[rows]) * _LEVEL) > navigator.reach[rows])


def _plan(grid: NavGrid, navigator: Any, transform: Any, rows: Array) -> None:
    if len(rows):
        goals = grid._cells(navigator.goal[rows])
        navigator.corners[rows], navigator.count[rows] = grid._corners(
            grid._cells(transform.position[rows]), goals, MAX_CORNERS
        )
        navigator.goal_cell[rows], navigator.passed[rows], navigator.age[rows] = goals, 0, 0


def _follow(grid: NavGrid, navigator: Any, steering: Any, positions: Array, rows: Array) -> None:
    goals, count, passed = navigator.goal[rows], navigator.count[rows], navigator.passed[rows]
    corner = navigator.corners[rows, passed.clip(0, MAX_CORNERS - 1)]
    is_last, to_goal = corner == navigator.goal_cell[rows], (goals - positions) * _LEVEL
    to_corner = (grid._centres(corner) - positions) * _LEVEL
    navigator.passed[rows] += (passed < count) & ~is_last & (length(to_corner) < 0.5 * grid.cell)
    is_planned = navigator.goal_cell[rows] == grid._cells(goals)
    state = np.select(
        [length(to_goal) <= navigator.reach[rows], is_planned & (count < 0), is_planned & (passed < count)],
        [PathState.ARRIVED, PathState.NO_WAY, PathState.FOLLOWING],
        PathState.WAITING,
    )
    navigator.state[rows] = state
    is_close = (is_last & (length(to_corner) < grid.cell))[:, None]
    ways = np.where(is_close, clamp_length(to_goal * (2 / grid.cell), 1), normalize(to_corner))
    steering.urge[rows] += ways * (navigator.weight[rows] * (state == PathState.FOLLOWING))[:, None]
