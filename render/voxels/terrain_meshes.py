"""Terrain as ordinary meshes."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import checks
from serried.kernels.maths import normalize
from serried.kernels.records import Array
from serried.render.mesh import Mesh
from serried.render.voxels.tiles import tiles_of
from serried.systems.volumes.heightmap import Heightmap
from serried.systems.volumes.volume import Volume
from serried.systems.voxel.mesher import unpacked
from serried.systems.voxel.meshes import Meshes
from serried.systems.voxel.workers import Workers

PATCH = 64  # Cells on a side of each of a heightmap's meshes.
_SHADES = np.array([0.62, 0.76, 0.88, 1.0])  # By openness, in sRGB.


def terrain_meshes(volume: Volume) -> list[Mesh]:
    """The pieces of a heightmap or of voxels as they are now, to export or to draw with any material.

    Voxels are coloured by vertex, with the mean of each tile and their ambient occlusion.

    >>> sr.terrain_meshes(sr.Heightmap(np.zeros((3, 100))))
    [<Mesh of 256 triangles>, <Mesh of 140 triangles>]
    """
    given: Any = checks.instance("`volume`", volume, Volume)
    if isinstance(given, Heightmap):
        return [Mesh(**patch_of(given, *corner)) for corner in patch_corners(given).tolist()]
    meshes, tiles = Meshes(given, Workers(0)), tiles_of(given.kinds)
    side = tiles.shape[1] // 3
    colors = tiles.reshape(-1, side, 3, side, 4).mean(axis=(1, 3)) / 255
    pieces = sorted(meshes.update(wait=True).items())
    return [
        _unpacked_mesh(each, key * meshes.shape, colors)
        for key, quads in pieces
        for each in (quads or ())[:2]
        if len(each)
    ]


def patch_corners(ground: Heightmap) -> Array:
    """The first column and row of each."""
    rows, columns = ground.heights.shape
    return np.mgrid[: columns - 1 : PATCH, : rows - 1 : PATCH].reshape(2, -1).T


def patch_of(ground: Heightmap, column: int, row: int) -> dict[str, Array]:
    """Normals come from the whole map, so two patches have the same ones where they meet."""
    heights, (rows, columns) = ground.heights, ground.heights.shape
    z, x = np.mgrid[row : min(row + PATCH + 1, rows), column : min(column + PATCH + 1, columns)]
    west, east = np.maximum(x - 1, 0), np.minimum(x + 1, columns - 1)
    north, south = np.maximum(z - 1, 0), np.minimum(z + 1, rows - 1)
    by_x = (heights[z, west] - heights[z, east]) / (east - west)
    by_z = (heights[north, x] - heights[south, x]) / (south - north)
    width = x.shape[1]
    first = np.arange(x.size).reshape(x.shape)[:-1, :-1].reshape(-1, 1, 1)
    return {
        "positions": np.dstack([x * ground.spacing, heights[z, x], z * ground.spacing]).reshape(-1, 3),
        "normals": normalize(np.dstack([by_x, np.full(x.shape, ground.spacing), by_z]).reshape(-1, 3)),
        "uvs": np.dstack([(x + 0.5) / columns, (z + 0.5) / rows]).reshape(-1, 2),
        "indices": (first + np.array([[0, width, 1], [width + 1, 1, width]])).reshape(-1, 3),
    }


def _unpacked_mesh(quads: Array, corner: Array, colors: Array) -> Mesh:
    faces, axes = unpacked(quads), np.eye(3)
    axis, is_far = faces.face >> 1, faces.face & 1
    u, v = axes[np.where(axis == 0, 1, 0)] * faces.extent, axes[np.where(axis == 2, 1, 2)] * faces.extent
    first = corner + faces.low + axes[axis] * is_far[:, None]
    normals = axes[axis] * (2 * is_far - 1)[:, None]
    is_turned = (np.cross(u, v) * normals).sum(axis=1) < 0
    order = np.where(is_turned[:, None], [0, 2, 1, 3, 1, 2], [0, 1, 2, 3, 2, 1])
    tints = colors[np.minimum(faces.id, len(colors)) - 1, np.array([1, 1, 2, 0, 1, 1])[faces.face]].repeat(
        4, axis=0
    )
    tints[:, :3] *= _SHADES[faces.openness].reshape(-1, 1)
    return Mesh(
        np.stack([first, first + u, first + v, first + u + v], axis=1).reshape(-1, 3),
        (order + 4 * np.arange(len(quads))[:, None]).reshape(-1, 3),
        normals.repeat(4, axis=0),
        colors=tints,
    )
