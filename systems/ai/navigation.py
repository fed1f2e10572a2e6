"""Steering along a path of an entity's own, which A* finds."""

from __future__ import annotations

import enum
from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np

from serried.ecs import (
    EntityId,
    Read,
    Time,
    With,
    World,
    array,
    component,
    f32,
    field,
    i32,
    resource,
    system,
    vec3,
)
from serried.kernels import scalars
from serried.kernels.kernel import kernel
from serried.kernels.maths import clamp_length, length, normalize
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.vectors import Vec3
from serried.systems.ai.grids import NavGrid
from serried.systems.ai.ground import NO_CELL, Ground, cell_of, level, middle_of
from serried.systems.ai.steering import Steering
from serried.systems.things.counting import ranks
from serried.systems.things.locality import worlds_of
from serried.systems.things.lookups import by_asset, values_of
from serried.systems.transform.components import Transform

_MOST_CORNERS = 16


class PathState(enum.IntEnum):
    """How a `Navigator` or a `NavAgent` is getting on."""

    WAITING = 0
    FOLLOWING = 1
    ARRIVED = 2
    NO_WAY = 3


_WAITING, _FOLLOWING, _ARRIVED, _NO_WAY = map(int, PathState)


@component
class PlannedPath:
    """The first cells at which a navigator's way turns or ends. It searches again for more."""

    corners: Annotated[Any, array(i32, _MOST_CORNERS)] = 0
    count: i32 = 0  # -1 if there is no way.
    passed: i32 = 0
    goal_cell: i32 = NO_CELL  # The one that it is for.
    age: f32 = 0.0


@component(requires=(Steering, PlannedPath))
class Navigator:
    """Steers to `goal` along a path of its own."""

    grid: NavGrid | str | None = None
    goal: vec3 = (0.0, 0.0, 0.0)
    weight: f32 = field(1.0, min=0, max=1e6)
    reach: f32 = field(0.5, min=0)  # This near the goal, it has arrived.
    interval: f32 = field(2.0, min=0)  # Seconds after which a path is stale.
    state: PathState = PathState.WAITING


@resource
class PathBudget:
    searches: i32 = field(32, min=1)


class Travellers(KernelArguments):
    """A resource of scratch memory: one table's navigators, of which `rows` are on one grid."""

    dt: scalars.f32
    rows = span(scalars.i64)
    position = span(Vec3)
    urge = span(Vec3)
    goal = span(Vec3)
    weight = span(scalars.f32)
    reach = span(scalars.f32)
    interval = span(scalars.f32)
    state = span(scalars.i32)
    corners = span(scalars.i32)
    count = span(scalars.i32)
    passed = span(scalars.i32)
    goal_cell = span(scalars.i32)
    age = span(scalars.f32)


@kernel
def _keep_stale(ground: Ground, those: Travellers, begin: int, end: int) -> int:
    """Age the paths, and cut `rows` down to those that need a new one. Returns how many do."""
    kept = 0
    for at in range(begin, end):
        row = those.rows[at]
        those.age[row] += those.dt
        if those.state[row] == _WAITING:  # It may be a new `Navigator`, on another grid.
            those.goal_cell[row] = NO_CELL
        is_stale = (
            cell_of(ground, those.goal[row]) != those.goal_cell[row] or those.age[row] >= those.interval[row]
        )
        is_stale |= those.passed[row] >= _MOST_CORNERS
        if is_stale and length(level(those.goal[row] - those.position[row])) > those.reach[row]:
            those.rows[kept], kept = row, kept + 1
    return kept


@kernel
def _follow(ground: Ground, those: Travellers, begin: int, end: int) -> None:
    for at in range(begin, end):
        row = those.rows[at]
        passed, to_goal = those.passed[row], level(those.goal[row] - those.position[row])
        is_planned = those.goal_cell[row] == cell_of(ground, those.goal[row])
        if length(to_goal) <= those.reach[row]:
            those.state[row] = _ARRIVED
        elif not (is_planned and 0 <= passed < min(those.count[row], _MOST_CORNERS)):
            those.state[row] = _NO_WAY if is_planned and those.count[row] < 0 else _WAITING
        else:
            corner = scalars.i64(those.corners[row * _MOST_CORNERS + passed])
            to_corner, is_last = (
                level(middle_of(ground, corner) - those.position[row]),
                corner == those.goal_cell[row],
            )
            way = normalize(to_corner)
            if is_last and length(to_corner) < ground.cell:
                way = clamp_length(to_goal * (2.0 / ground.cell), 1.0)
            elif length(to_corner) < 0.5 * ground.cell:
                those.passed[row] += 1
            those.state[row] = _FOLLOWING
            those.urge[row] += way * those.weight[row]


def _each_grid(world: World, those: Travellers) -> Iterator[tuple[Array, Ground]]:
    """With `those` set for it. It gives the table's ids too."""
    terms = EntityId, Navigator, PlannedPath, Steering, Read[Transform]
    for ids, navigator, path, steering, transform in world.query(*terms):
        those.update(
            position=transform.position, urge=steering.urge, goal=navigator.goal, state=navigator.state
        )
        those.update(
            weight=navigator.weight, reach=navigator.reach, interval=navigator.interval, age=path.age
        )
        those.update(
            corners=path.corners.reshape(-1), count=path.count, passed=path.passed, goal_cell=path.goal_cell
        )
        for grid, those.rows in by_asset(world, navigator.grid):
            yield ids, grid._ground


@system(when=With[Navigator])
def follow_paths(world: World, those: Travellers, budget: PathBudget, time: Time) -> None:
    those.dt, stale = time.dt, []
    for ids, ground in _each_grid(world, those):
        if count := _keep_stale(ground, those, end=len(those.rows)):
            stale.append(ids[those.rows[:count]])
    if stale:
        _plan(world, _longest_waiting(world, np.concatenate(stale), budget.searches))
    for _, ground in _each_grid(world, those):
        _follow(ground, those, end=len(those.rows))


def _longest_waiting(world: World, ids: Array, most: int) -> Array:
    """So many in each world. Of equals, the lower id goes first."""
    ids = ids[np.lexsort((ids, -values_of(world, ids, PlannedPath, "age", 0)))]
    return ids[ranks(worlds_of(world, ids)) < most]


def _plan(world: World, ids: Array) -> None:
    starts, goals = world.read(ids, Transform).position, values_of(world, ids, Navigator, "goal", 0)
    for grid, rows in by_asset(world, values_of(world, ids, Navigator, "grid", 0)):
        goal_cells = grid._cells(goals[rows])
        corners, counts = grid._corners(grid._cells(starts[rows]), goal_cells, _MOST_CORNERS)
        world.write(ids[rows], PlannedPath(corners, counts, 0, goal_cells, 0.0))
