"""The voxels of a world, on the GPU and up to date."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.world import World
from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.colors import to_linear
from serried.render.gpu import Gpu
from serried.render.voxels.arena import Arena
from serried.render.voxels.scenery import Scenery
from serried.systems.volumes.kinds import VoxelKinds
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.meshes import Meshes, PieceKey
from serried.systems.voxel.plugin import VoxelWorld
from serried.systems.voxel.workers import Workers


class _Resident:
    def __init__(self, voxels: Voxels, workers: Workers) -> None:
        self.voxels, self.meshes = voxels, Meshes(voxels, workers)
        self.rows: dict[PieceKey, int] = {}  # In the arena.


class VoxelLayer:
    """A place is one piece of one entity's voxels. The arrays here have a row for each."""

    def __init__(self, gpu: Gpu, world: World) -> None:
        self.arena, self._world = Arena(gpu), world
        self._residents: dict[int, _Resident] = {}
        self.kinds: list[VoxelKinds] = []
        self.entity = np.zeros(0, np.int64)

    def update(self, scenery: Scenery, wait: bool) -> None:
        self._mesh({n: each for n, each in scenery.volumes.items() if isinstance(each, Voxels)}, wait)
        placed, pieces = scenery.placed, self.arena.pieces
        if placed is None or not self._residents:
            self.entity = self.entity[:0]
            return
        by_owner = np.argsort(pieces["owner"], kind="stable")
        starts, stops = (
            pieces["owner"][by_owner].searchsorted(placed.data, side) for side in ("left", "right")
        )
        counts = (stops - starts) * (placed.data != 0)
        holders = np.arange(len(counts)).repeat(counts)
        self.rows = by_owner[np.arange(len(holders)) + (starts - counts.cumsum() + counts)[holders]]
        # The entity's axes in the world, as rows.
        axes = rotate(placed.rotation[:, None].astype(np.float64), np.eye(3)) * placed.scale[..., None]
        self.axes: Array = axes[holders]
        low, high = pieces["box"][self.rows].swapaxes(0, 1)
        self.corner = placed.position[holders] + _through(pieces["corner"][self.rows], self.axes)
        self.centre = self.corner + _through((low + high) / 2, self.axes)
        self.half_size = _through((high - low) / 2, np.abs(self.axes))
        self.entity, self.tint = placed.entity[holders], to_linear(placed.color)[holders]
        self.layers, self.max_distance = placed.layers[holders], placed.max_distance[holders]
        self.casts_shadow = placed.casts_shadow[holders] != 0
        kinds = {each.voxels.kinds: 0 for each in self._residents.values()}
        self.kinds = list(kinds)
        kinds.update(zip(self.kinds, range(len(kinds)), strict=True))
        numbers = [kinds[each.voxels.kinds] for each in self._residents.values()]
        self.kind = np.array(numbers)[np.searchsorted(list(self._residents), placed.data[holders])]
        self._hide_distant(scenery.circles())

    def _hide_distant(self, circles: Array) -> None:
        if len(circles):
            apart = np.linalg.norm(self.centre[:, None, ::2] - circles[:, :2], axis=2)
            is_within = (apart <= circles[:, 2] + np.linalg.norm(self.half_size, axis=1)[:, None]).any(axis=1)
            self.layers = self.layers * (is_within | (self.entity == self._world.resource(VoxelWorld).entity))

    def _mesh(self, volumes: dict[int, Voxels], wait: bool) -> None:
        """`volumes` is in order of number."""
        known, arena = self._residents, self.arena
        for number in [number for number, each in known.items() if volumes.get(number) is not each.voxels]:
            for row in known.pop(number).rows.values():
                arena.remove(row)
        self._residents = {
            n: known.get(n) or _Resident(each, self._workers(each)) for n, each in volumes.items()
        }
        for number, resident in self._residents.items():
            for key, quads in resident.meshes.update(wait).items():
                if key in resident.rows:
                    arena.remove(resident.rows.pop(key))
                if quads and any(map(len, quads)):
                    resident.rows[key] = arena.add(number, key * resident.meshes.shape, quads)

    def _workers(self, voxels: Voxels) -> Workers:
        ground: Any = self._world.has_resource(VoxelWorld) and self._world.resource(VoxelWorld)
        return ground._workers if ground and ground.voxels is voxels else Workers(0)

    def spheres(self) -> tuple[Array, Array]:
        """The centres and radii of what is shown."""
        if not len(self.entity):
            return np.zeros((0, 3)), np.zeros(0)
        is_shown = self.layers != 0
        return self.centre[is_shown], np.linalg.norm(self.half_size[is_shown], axis=1)


def _through(vectors: Array, axes: Array) -> Array:
    return np.einsum("ni,nij->nj", vectors, axes)
