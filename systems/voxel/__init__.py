"""Endless voxel worlds: chunks, their meshes, and the boxes and players that move among them."""

from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.components import RenderDistance, VoxelBody, VoxelCollision, VoxelSettings
from serried.systems.voxel.folder import Revision
from serried.systems.voxel.player import VoxelBroken, VoxelPicked, VoxelPlaced, VoxelPlayer
from serried.systems.voxel.plugin import VoxelWorld

__all__ = [
    "Chunks",
    "RenderDistance",
    "Revision",
    "VoxelBody",
    "VoxelBroken",
    "VoxelCollision",
    "VoxelPicked",
    "VoxelPlaced",
    "VoxelPlayer",
    "VoxelSettings",
    "VoxelWorld",
]
