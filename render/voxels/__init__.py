"""Drawing terrain: voxels as packed quads, and heightmaps as ordinary meshes."""

from serried.render.voxels.terrain_meshes import terrain_meshes

__all__ = ["terrain_meshes"]
