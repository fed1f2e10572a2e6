"""Terrain's part in a scene: heightmaps as instances of meshes, and nothing beyond the render distance."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import World
from serried.kernels.records import Array
from serried.render.geometry import Geometry
from serried.render.mesh import Mesh
from serried.render.voxels.placements import Placement, Placements
from serried.render.voxels.terrain_meshes import PATCH, patch_corners, patch_of
from serried.systems.volumes.heightmap import Heightmap
from serried.systems.volumes.volume import watch_edits
from serried.systems.voxel.plugin import VoxelWorld, viewers_of


class _HeightPatches:
    def __init__(self, world: World, ground: Heightmap) -> None:
        self.ground, self._edits, self._corners = ground, watch_edits(ground), patch_corners(ground)
        self.meshes = [Mesh(**patch_of(ground, *corner)) for corner in self._corners.tolist()]
        self.numbers = np.array([world.assets.intern(Geometry, each) for each in self.meshes], np.int32)

    def update(self) -> None:
        if self._edits.batches:
            low, high = (
                (self._edits.take()[:, None, :, ::2] / self.ground.spacing).transpose(2, 0, 1, 3).round()
            )
            is_touched = ((low <= self._corners + PATCH) & (high >= self._corners)).all(axis=2).any(axis=0)
            for at in np.flatnonzero(is_touched).tolist():
                self.meshes[at].update(**patch_of(self.ground, *self._corners[at].tolist()))


class TerrainInstances:
    def __init__(self, world: World) -> None:
        self._world = world
        self._patches: dict[int, _HeightPatches] = {}
        self._placements = Placements(world)
        self.placed = np.zeros(0, Placement.dtype)
        self._circles: tuple[Any, Array] = [], np.zeros((0, 3), np.float32)
        self.volumes: dict[int, Any] = {}  # By number.

    def sources(self) -> Iterator[dict[str, Array]]:
        """Look at the world, and give the columns of an instance for each patch of each heightmap."""
        world, known = self._world, self._patches
        self.placed = placed = self._placements.gather()
        if not (len(placed) or self.volumes):
            return
        numbers = sorted(set(placed["data"].tolist()) - {0})
        self.volumes, self._patches = {number: world.assets[number] for number in numbers}, {}
        for number, ground in self.volumes.items():
            if isinstance(ground, Heightmap):
                is_known = number in known and known[number].ground is ground
                patches = self._patches[number] = known[number] if is_known else _HeightPatches(world, ground)
                patches.update()
                rows = placed[placed["data"] == number]
                columns = {
                    name: rows[name].repeat(len(patches.meshes), 0)
                    for name in Placement.kinds
                    if name != "data"
                }
                yield columns | {"model": np.tile(patches.numbers, len(rows))}

    def circles(self) -> Array:
        """Around each who has a render distance, as the x and z of a centre and a radius."""
        ground = self._world.resource(VoxelWorld) if self._world.has_resource(VoxelWorld) else None
        if ground and (viewers := viewers_of(ground)) is not None and viewers != self._circles[0]:
            self._circles = (
                viewers,
                ((np.reshape(viewers, (-1, 3)) + 0.5) * ground.voxels.size).astype(np.float32),
            )
        return self._circles[1]
