"""Following a line that is laid out beforehand."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from serried.ecs import Asset, Time, World, checks, component, f32, f64, field, system
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import clamp_length, distance, look_rotation
from serried.kernels.records import Array
from serried.systems.things.lookups import by_asset
from serried.systems.things.movement import Drive
from serried.systems.transform.components import Transform, Velocity

_CATCH_UP = 4.0  # Per second: how keenly a driven follower makes for its place on the route.


class Route(Asset):
    """Straight lines through `points`, and back to the first if it is `closed`.

    >>> sr.things.Route([(0, 0, 0), (3, 0, 4)]).at(2.5).tolist()
    [1.5, 0.0, 2.0]
    """

    points: Any
    closed: bool = False

    def check(self) -> None:
        self.points = checks.frozen_array("Route.points", self.points, np.float32, None, 3)
        self._corners = np.vstack([self.points, self.points[: int(bool(self.closed))]]).astype(np.float64)
        self._marks = np.append(0, np.linalg.norm(np.diff(self._corners, axis=0), axis=1).cumsum())
        if not self._marks[-1] > 0:
            raise InvalidValue("a Route needs at least two points that differ")

    @property
    def length(self) -> float:
        """From the first point to the last, and back if it is closed."""
        return float(self._marks[-1])

    def at(self, distances: Any) -> Array:
        """The point at one distance along it, or at many."""
        return np.stack([np.interp(distances, self._marks, axis) for axis in self._corners.T], axis=-1)


class Ending(enum.IntEnum):
    """What a follower does at the end of its route."""

    STOP = 0
    LOOP = 1
    REVERSE = 2


@component(requires=(Transform,))
class RouteFollower:
    """Moves along a route: by its `Drive` if it has one, or else by its `Velocity` or its `Transform`."""

    route: Route | str | None = None
    speed: f32 = field(1.0, min=0, max=1e6)
    ending: Ending = Ending.STOP
    faces: bool = True
    slack: f32 = field(2.0, min=0)  # Its place on the route waits while a driven follower is farther off.
    distance: f64 = 0.0
    finished: bool = False


def _along(route: Route, distances: Array, endings: Array) -> Array:
    folded = route.length - np.abs(distances % (2 * route.length) - route.length)
    kinds = [endings == Ending.LOOP, endings == Ending.REVERSE]
    return route.at(np.select(kinds, [distances % route.length, folded], distances))


@system
def follow_routes(
    world: World,
    followers: RouteFollower,
    transform: Transform,
    velocity: Velocity | None,
    drive: Drive | None,
    time: Time,
) -> None:
    follower: Any = followers  # Its fields are columns here.
    for route, rows in by_asset(world, follower.route) if time.dt > 0 else ():
        endings, speeds, position = follower.ending[rows], follower.speed[rows], transform.position[rows]
        here = _along(route, follower.distance[rows], endings)
        keeps_up = True if drive is None else distance(here, position) <= follower.slack[rows]
        ends = np.where(endings == Ending.STOP, route.length, np.inf)
        reached = np.minimum(follower.distance[rows] + speeds.astype(np.float64) * time.dt * keeps_up, ends)
        follower.distance[rows], follower.finished[rows] = reached, reached == ends
        there = _along(route, reached, endings)
        if drive is not None:
            drive.velocity[rows] = clamp_length(
                (there - here) / time.dt + (here - position) * _CATCH_UP, speeds
            )
            continue
        if velocity is None:
            transform.position[rows] = there
        else:
            velocity.linear[rows] = (there - position) / time.dt
        turns = follower.faces[rows] & (there != here).any(axis=1)
        transform.rotation[rows[turns]] = look_rotation((there - here)[turns])
