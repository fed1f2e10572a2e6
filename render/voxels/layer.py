"""The voxels of a world, on the GPU and up to date."""

from __future__ import annotations

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.gpu import Gpu
from serried.render.voxels.arena import Arena
from serried.render.voxels.culling import Holders
from serried.render.voxels.scenery import TerrainInstances
from serried.systems.colors import to_linear
from serried.systems.volumes.kinds import VoxelKinds
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.meshes import Meshes, PieceKey
from serried.systems.voxel.plugin import VoxelWorld, workers_of
from serried.systems.voxel.workers import Workers


class _Resident:
    def __init__(self, voxels: Voxels, workers: Workers) -> None:
        self.voxels, self.meshes = voxels, Meshes(voxels, workers)
        self.rows: dict[PieceKey, int] = {}  # In the arena.
        self.holders = 0


class VoxelLayer:
    """A holder is an entity that shows voxels, and a place is one piece of one holder's."""

    def __init__(self, gpu: Gpu, world: World) -> None:
        self.arena, self.holders, self._world = Arena(gpu), Holders(), world
        self._residents: dict[int, _Resident] = {}
        self._placed = b""
        self.kinds: list[VoxelKinds] = []
        self.places = self.version = 0

    @property
    def entity(self) -> Array:
        """By holder."""
        return self.holders.placed["entity"]

    def update(self, scenery: TerrainInstances, wait: bool) -> None:
        ground = self._world.resource(VoxelWorld) if self._world.has_resource(VoxelWorld) else None
        volumes = {number: each for number, each in scenery.volumes.items() if isinstance(each, Voxels)}
        if volumes != {number: each.voxels for number, each in self._residents.items()}:
            self._admit(volumes, ground)
        for number, resident in self._residents.items():
            for key, quads in resident.meshes.update(wait).items():
                self.version += 1
                if key in resident.rows:
                    self.arena.remove(resident.rows.pop(key))
                if quads and len(quads.opaque) + len(quads.see_through):
                    resident.rows[key] = self.arena.add(number, key * resident.meshes.shape, quads)
        if self._placed != (placed := scenery.placed.tobytes()):
            self._place(scenery.placed)
            self._placed, self.version = placed, self.version + 1
        self.holders.update(pieces=self.arena.pieces, circles=scenery.circles())
        self.holders.ground = ground.entity if ground else NO_ENTITY
        self.places = sum(len(each.rows) * each.holders for each in self._residents.values())

    def _admit(self, volumes: dict[int, Voxels], ground: VoxelWorld | None) -> None:
        known, self._placed = self._residents, b"?"
        for number in [number for number, each in known.items() if volumes.get(number) is not each.voxels]:
            for row in known.pop(number).rows.values():
                self.arena.remove(row)
        for number in volumes.keys() - known.keys():
            is_ground = ground is not None and ground.voxels is volumes[number]
            known[number] = _Resident(
                volumes[number], workers_of(ground) if ground and is_ground else Workers(0)
            )

    def _place(self, placed: Array) -> None:
        placed = placed[placed["data"].argsort(kind="stable")]
        counts = np.bincount(placed["data"])
        kinds: dict[VoxelKinds, int] = {}
        kind_of = np.zeros(len(counts), np.int64)
        for number, resident in self._residents.items():
            resident.holders = int(counts[number])
            kind_of[number] = kinds.setdefault(resident.voxels.kinds, len(kinds))
        self.kinds = list(kinds)
        self.holders.update(
            placed=placed, tints=to_linear(placed["color"]), kind_of=kind_of, tilesheets=len(kinds)
        )
        self.holders.starts = np.append(0, counts.cumsum())

    def spheres(self) -> tuple[Array, Array]:
        """The centres and radii of spheres around what is shown."""
        pieces, placed = self.arena.pieces, self.holders.placed
        centres, radii = [np.zeros((0, 3))], [np.zeros(0)]
        for number, resident in self._residents.items():
            if len(own := pieces[list(resident.rows.values())]):
                corners = np.column_stack([own[axis] for axis in "xyz"])
                low, high = (corners + own["low"]).min(axis=0), (corners + own["high"]).max(axis=0)
                shown = placed[(placed["data"] == number) & (placed["layers"] != 0)]
                centres.append(
                    shown["position"] + rotate(shown["rotation"], shown["scale"] * (low + high) / 2)
                )
                radii.append(np.linalg.norm(shown["scale"] * (high - low) / 2, axis=1))
        return np.concatenate(centres), np.concatenate(radii)
