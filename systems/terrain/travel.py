"""Moving entities along an overworld's routes."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import (
    Commands,
    EntityId,
    Time,
    World,
    component,
    entity_name,
    f32,
    f64,
    field,
    i32,
    message,
    system,
)
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import axis_angle
from serried.kernels.records import Array
from serried.systems.terrain.overworld import Overworld
from serried.systems.transform.components import Transform

_LOOK_AHEAD = 0.25


@component(requires=(Transform,))
class Traveller:
    """Goes from the landmark `at` to `goal` by the shortest route, at a constant speed, facing the way ahead.

    Landmarks are numbers from `Overworld.index`. A new goal takes effect at the next landmark. With a goal
    of -1, or one that cannot be reached, it stays there.
    """

    overworld: Overworld | None = None
    at: i32 = field(0, min=0)  # The last that it reached.
    goal: i32 = field(-1, min=-1)
    speed: f32 = field(1.0, min=0, max=1e9)
    lift: f32 = field(0.0, min=-1e9, max=1e9)  # Of its position above the path.
    road: i32 = -1  # The path and direction that it is on, or -1 at a landmark.
    along: f64 = 0.0


@message
class Arrived:
    """To a `Traveller`, at each landmark that it reaches."""

    landmark: i32 = 0
    is_goal: bool = False


def _advance(land: Overworld, ids: Array, state: list[Array], left: Array, commands: Commands) -> None:
    at, goal, road, along = state
    going = np.arange(len(ids))
    while len(going):
        resting = going[(road[going] < 0) & (goal[going] >= 0)]
        for each in np.unique(goal[resting]).tolist():
            rows = resting[goal[resting] == each]
            road[rows] = land._ways_to(each)[0][at[rows]]
        going = going[road[going] >= 0]
        along[going] += left[going]
        left[going] = along[going] - land._lengths[road[going]]
        going = going[left[going] >= 0]
        at[going], road[going], along[going] = land._ends[road[going]], -1, 0
        if len(going):
            commands.send(Arrived(landmark=at[going], is_goal=at[going] == goal[going]), to=ids[going])


@system
def travel(
    ids: EntityId, traveller: Traveller, transform: Transform, world: World, time: Time, commands: Commands
) -> None:
    view: Any = traveller
    for number in np.unique(view.overworld[view.overworld != 0]).tolist():
        land, rows = world.assets[number], np.flatnonzero(view.overworld == number)
        land._lay_out()
        entities, left = np.asarray(ids)[rows], view.speed[rows].astype(np.float64) * time.dt
        at, goal, road, along = state = [each[rows] for each in (view.at, view.goal, view.road, view.along)]
        is_known = (at >= 0) & (np.maximum(at, goal) < len(land.landmarks)) & (road < len(land._ends))
        if not (is_usable := is_known & (left >= 0) & np.isfinite(along + left)).all():
            raise InvalidValue(
                f"entity {entity_name(entities[is_usable.argmin()])}: its Traveller has a bad speed, "
                f"or names a place that is not among the {len(land.landmarks)} landmarks"
            )
        _advance(land, entities, state, left, commands)
        view.at[rows], view.road[rows], view.along[rows] = at, road, along
        positions, moving = land._places[at], road >= 0
        road, along = road[moving], along[moving]
        positions[moving] = land._along(road, along)
        positions[:, 1] += view.lift[rows]
        transform.position[rows] = positions
        ahead = land._along(road, along + _LOOK_AHEAD) - land._along(road, along - _LOOK_AHEAD)
        transform.rotation[rows[moving]] = axis_angle(
            (0, 1, 0), np.arctan2(-ahead[:, 0], -ahead[:, 2], dtype=np.float64)
        )


class Travel:
    """The plugin that moves each `Traveller`, in the system "travel"."""

    def __repr__(self) -> str:
        return "Travel()"

    def install(self, world: World) -> None:
        world.add_system(travel)
