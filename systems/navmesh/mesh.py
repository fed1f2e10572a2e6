"""`NavMesh`."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import Asset, World, checks
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import derived
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.vectors import Vec2, Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.navmesh.funnel import drape, find_corners
from serried.systems.navmesh.graph import NavGraph, locate, on_floor
from serried.systems.navmesh.tiles import BakeSettings, NavTiles

_GREED = 1.01


class _MeshPoints(KernelArguments):
    points = span(Vec3)
    otherwise: Vec3


@kernel
def _move_onto_mesh(graph: NavGraph, given: _MeshPoints, begin: int, end: int) -> None:
    for at in range(begin, end):
        polygon, point = locate(graph, given.points[at])
        given.points[at] = point if polygon >= 0 else given.otherwise


@kernel
def _list_corners(graph: NavGraph, found: _MeshPoints, begin: int, end: int) -> None:
    for at in range(begin, end):
        polygon = graph.polygons[at]
        found.points[4 * at] = on_floor(graph, at, Vec2(polygon.left0, polygon.z0))
        found.points[4 * at + 1] = on_floor(graph, at, Vec2(polygon.left1, polygon.z1))
        found.points[4 * at + 2] = on_floor(graph, at, Vec2(polygon.right1, polygon.z1))
        found.points[4 * at + 3] = on_floor(graph, at, Vec2(polygon.right0, polygon.z0))


class NavMesh(Asset):
    """Where an agent of one size can walk among a world's static shapes. It keeps up as they change.

    Its fields are the agent's size, and are all that a save holds: the polygons follow from the world.

    >>> world = sr.World()
    >>> ground, wall = world.spawn(sr.Plane()), world.spawn(sr.Box((1, 2, 3)))
    >>> mesh = sr.ai.NavMesh.bake(world)
    >>> len(mesh.find_path((-5, 0, 0), (5, 0, 0))) > 2
    True
    >>> world.despawn(wall)
    >>> mesh.find_path((-5, 0, 0), (5, 0, 0)).tolist()
    [[-5.0, 0.0, 0.0], [5.0, 0.0, 0.0]]
    """

    radius: float = 0.4
    height: float = 1.8
    step_height: float = 0.3
    max_slope: float = 0.87
    cell: float | None = None
    mask: int = ALL_LAYERS
    bounds: Any = None

    def check(self) -> None:
        radius = self.radius = checks.number("NavMesh.radius", self.radius, 0, 1e4)
        height = self.height = checks.number("NavMesh.height", self.height, 1e-3, 1e4)
        step = self.step_height = checks.number("NavMesh.step_height", self.step_height, 0, height)
        slope = self.max_slope = checks.number("NavMesh.max_slope", self.max_slope, 0, 1.5)
        if self.cell is not None:
            self.cell = checks.number("NavMesh.cell", self.cell, max(radius / 32, 1e-4), 1e4)
        self.mask = checks.whole_number("NavMesh.mask", self.mask, 0, ALL_LAYERS)
        if self.bounds is not None:
            low, high = checks.frozen_array("NavMesh.bounds", self.bounds, np.float32, 2, 3).clip(-1e9, 1e9)
            if (high < low).any():
                raise InvalidValue(
                    f"NavMesh.bounds is a low corner and then a high one, not {low} and {high}"
                )
            self.bounds = tuple(low.tolist()), tuple(high.tolist())
        cell = self.cell or max(radius / 4, height / 36)
        self._settings = BakeSettings(radius, height, step, slope, cell, self.mask, self.bounds)
        self._home: NavTiles | None = None

    def update(self, **fields: Any) -> None:
        world = None if self._home is None else self._home.world()
        super().update(**fields)
        if world is not None:
            self._tiles_in(world)

    @classmethod
    def bake(
        cls,
        world: World,
        radius: float = 0.4,
        height: float = 1.8,
        step_height: float = 0.3,
        max_slope: float = 0.87,
        *,
        cell: float | None = None,
        mask: int = ALL_LAYERS,
        bounds: Any = None,
    ) -> NavMesh:
        """From the static shapes that are in a layer of `mask`, within the two corners `bounds`."""
        mesh = cls(radius, height, step_height, max_slope, cell, mask, bounds)
        mesh.follow(world)
        return mesh

    def follow(self, world: World) -> None:
        """Bake it from this world, and answer for that one from now on."""
        tiles = self._tiles_in(checks.instance("the world of a NavMesh", world, World))
        with tiles.lock:
            tiles.sync()
        self._home = tiles

    def find_path(self, start: Any, goal: Any) -> Array | None:
        """The corners of a short way, on the floor, from `start` to `goal`; or None if there is none.

        An end that is just off the mesh is moved onto it.
        """
        start, goal = (checks.frozen_array("an end of a path", each, np.float32, 3) for each in (start, goal))
        with (tiles := self._own_tiles()).lock:
            tiles.sync()
            tiles.search.update(start=start, goal=goal, greed=_GREED)
            if not find_corners(tiles.search):
                return None
            count = drape(tiles.search)
            return tiles.search.points[:count].copy()

    def nearest(self, points: Any) -> Array:
        """The point of the mesh that one point or each of many counts as, or NaN if it is too far off."""
        is_one = hasattr(points, "__len__") and len(points) > 0 and np.isscalar(points[0])
        found = checks.frozen_array("`points`", points, np.float32, *((3,) if is_one else (None, 3))).copy()
        with (tiles := self._own_tiles()).lock:
            tiles.sync()
            _move_onto_mesh(
                tiles.graph, _MeshPoints(points=found.reshape(-1, 3), otherwise=np.nan), end=found.size // 3
            )
        return found

    def polygons(self) -> Array:
        """The four corners of each polygon, with shape (n, 4, 3), for drawing the mesh."""
        with (tiles := self._own_tiles()).lock:
            tiles.sync()
            corners = np.empty((tiles.graph.count, 4, 3), np.float32)
            _list_corners(tiles.graph, _MeshPoints(points=corners.reshape(-1, 3)), end=len(corners))
        return corners

    def _own_tiles(self) -> NavTiles:
        if self._home is None:
            raise InvalidValue(
                "this NavMesh has no world yet. Call its `follow(world)`, or use `NavMesh.bake`."
            )
        return self._home

    def _tiles_in(self, world: World) -> NavTiles:
        """Each world that has agents on it has tiles of its own."""
        tiles = derived(self, world, lambda: NavTiles.of(world, self._settings))
        self._home = self._home or tiles
        return tiles
