"""Voxels and heights as data, which colliders, meshers and terrain share."""

from serried.systems.volumes.heightmap import HeightHits, Heightmap
from serried.systems.volumes.kinds import VoxelKinds
from serried.systems.volumes.sparse import SparseVoxels
from serried.systems.volumes.volume import Volume
from serried.systems.volumes.voxels import VoxelHits, Voxels

__all__ = ["HeightHits", "Heightmap", "SparseVoxels", "Volume", "VoxelHits", "VoxelKinds", "Voxels"]
