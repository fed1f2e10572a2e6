"""Landmarks, the paths between them, and the shortest way from one to another."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidType, InvalidValue, Missing, suggest
from serried.kernels.records import Array
from serried.systems.curves import curve_through
from serried.systems.volumes.heightmap import Heightmap

_PIECES = 32  # Of a curve, between two of its points.
_MOST_SAMPLES = 4096  # Of a path that is laid on the ground.
_FARTHEST = 1e9


def _distances(points: Array) -> Array:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


class Overworld(Asset):
    """`landmarks` gives each name a point. A path joins two names, and can be taken either way.

    It is `(a, b)` for a line, `(a, b, points)` for a curve through the points, or `(a, b, points, "line")`
    for straight lines through them. With a `ground`, points may be (x, z), and all is laid on it.

    >>> land = sr.Overworld(
    ...     {"inn": (0, 0, 0), "mill": (3, 0, 4), "keep": (3, 0, 9)}, [("inn", "mill"), ("keep", "mill")]
    ... )
    >>> land.route("inn", "keep"), land.distance("inn", "keep")
    (['inn', 'mill', 'keep'], 10.0)
    """

    landmarks: Any
    paths: Any = ()
    ground: Heightmap | None = None

    def check(self) -> None:
        if not isinstance(self.landmarks, Mapping) or not self.landmarks:
            raise InvalidType("Overworld.landmarks must be a dict from names to points, and not empty")
        if self.ground is not None:
            checks.instance("Overworld.ground", self.ground, Heightmap)
        given = {str(checks.instance("a landmark's name", k, str)): v for k, v in self.landmarks.items()}
        self.landmarks = {name: self._points(f"landmark '{name}'", [at])[0] for name, at in given.items()}
        self._numbers = {name: number for number, name in enumerate(self.landmarks)}
        if not isinstance(self.paths, list | tuple):
            raise InvalidType(f"Overworld.paths must be a list, not {self.paths!r:.60}")
        self.paths = tuple(map(self._checked_path, self.paths))
        # A road is a path in one direction: 2 * path forward, and the next number backward.
        pairs = [(self.index(a), self.index(b)) for a, b, *_ in self.paths]
        self._starts = np.array(pairs, np.int64).reshape(-1)
        self._ends = self._starts[np.arange(len(self._starts)) ^ 1]
        self._laid_on = -1

    def _points(self, subject: str, given: Any) -> list[tuple[float, ...]]:
        if hasattr(given, "__len__") and not len(given):
            return []
        points = checks.frozen_array(subject, given, np.float64, None, None)
        if points.shape[1] == 2 and self.ground is not None:
            points = np.insert(points, 1, 0, axis=1)
        if points.shape[1] != 3 or np.abs(points).max() > _FARTHEST:
            raise InvalidValue(
                f"{subject} takes (x, y, z), or with a ground (x, z), within {_FARTHEST:g} of 0"
            )
        return list(map(tuple, points.tolist()))

    def _checked_path(self, path: Any) -> tuple[str, str, list[tuple[float, ...]], str]:
        if not isinstance(path, list | tuple) or not 2 <= len(path) <= 4:
            raise InvalidType(f"a path is (a, b), (a, b, points) or (a, b, points, 'line'), not {path!r:.60}")
        parts: list[Any] = [*path, *((), "curve")[len(path) - 2 :]]
        a, b, points, style = parts
        subject = f"the path from '{a}' to '{b}'"
        return a, b, self._points(subject, points), checks.choice(subject, style, ("curve", "line"))

    def _lay_out(self) -> None:
        """All the paths end to end, a metre apart, so that one interpolation places all the travellers."""
        version = self.ground.version if self.ground else 0
        if version == self._laid_on:
            return
        self._places = self._on_ground(np.array(list(self.landmarks.values())))
        self._lines = [self._line(*path) for path in self.paths]
        distances = [_distances(line) for line in self._lines]
        lengths = np.array([each[-1] for each in distances])
        self._lengths, self._offsets = lengths.repeat(2), np.append(0, (lengths + 1).cumsum())
        self._marks = np.concatenate([*map(np.add, distances, self._offsets), self._offsets[-1:]])
        self._samples = np.ascontiguousarray(np.vstack([*self._lines, np.zeros(3)]).T)
        self._arriving: list[list[tuple[int, int, float]]] = [[] for _ in self.landmarks]
        for road, (start, end) in enumerate(zip(self._starts.tolist(), self._ends.tolist(), strict=True)):
            self._arriving[end].append((road, start, float(self._lengths[road])))
        self._ways: dict[int, tuple[Array, Array]] = {}
        self._laid_on = version

    def _on_ground(self, points: Array) -> Array:
        if self.ground is not None:
            points[:, 1] = self.ground.height_at(points[:, 0], points[:, 2])
        return points

    def _line(self, a: str, b: str, between: list[tuple[float, ...]], style: str) -> Array:
        points = np.array([self.landmarks[a], *between, self.landmarks[b]])
        if style == "curve":
            points = curve_through(points, _PIECES)
        points = points[np.append(True, np.diff(points, axis=0).any(axis=1))]
        if self.ground is not None:
            marks = _distances(points)
            count = min(math.ceil(4 * marks[-1] / self.ground.spacing), _MOST_SAMPLES)
            finer = np.union1d(marks, np.linspace(0, marks[-1], count + 1))
            points = np.column_stack([np.interp(finer, marks, axis) for axis in points.T])
        return self._on_ground(points)

    def _ways_to(self, goal: int) -> tuple[Array, Array]:
        """From each landmark: the road to take, or -1, and the distance. It is Dijkstra's search."""
        self._lay_out()
        if goal not in self._ways:
            roads, distances = np.full(len(self.landmarks), -1), np.full(len(self.landmarks), np.inf)
            frontier = [(0.0, goal, -1)]
            while frontier:
                distance, place, road = heapq.heappop(frontier)
                if distances[place] == np.inf:
                    distances[place], roads[place] = distance, road
                    for road, start, length in self._arriving[place]:
                        heapq.heappush(frontier, (distance + length, start, road))
            self._ways[goal] = roads, distances
        return self._ways[goal]

    def _along(self, roads: Array, distances: Array) -> Array:
        distances = np.clip(distances, 0, self._lengths[roads])
        marks = self._offsets[roads >> 1] + np.where(roads & 1, self._lengths[roads] - distances, distances)
        return np.column_stack([np.interp(marks, self._marks, axis) for axis in self._samples])

    def index(self, name: str) -> int:
        """A landmark's number, which is its place in `landmarks`."""
        if not isinstance(name, str) or name not in self._numbers:
            raise Missing(f"there is no landmark {name!r:.60}.{suggest(str(name), self._numbers)}")
        return self._numbers[name]

    def position(self, name: str) -> Array:
        """Where the place of this name is."""
        self._lay_out()
        return self._places[self.index(name)].copy()

    def distance(self, start: str, goal: str) -> float:
        """Along the shortest route; infinite if there is none."""
        return float(self._ways_to(self.index(goal))[1][self.index(start)])

    def _roads(self, start: str, goal: str) -> list[int]:
        if self.distance(start, goal) == math.inf:
            raise Missing(f"no route leads from '{start}' to '{goal}'")
        ways, place, roads = self._ways_to(self.index(goal))[0], self.index(start), []
        while ways[place] >= 0:
            roads.append(int(ways[place]))
            place = self._ends[ways[place]]
        return roads

    def route(self, start: str, goal: str) -> list[str]:
        """The landmarks on the shortest route, with both ends."""
        names = list(self.landmarks)
        return [start, *(names[self._ends[road]] for road in self._roads(start, goal))]

    def points(self, start: str, goal: str) -> Array:
        """The shortest route as a line through points, with shape (n, 3)."""
        roads = self._roads(start, goal)
        return np.vstack(
            [self.position(start), *(self._lines[r >> 1][:: -1 if r & 1 else 1][1:] for r in roads)]
        )
