"""The land of voxel_world: hills, mountains, lakes, caves and trees, all from a seed."""

from typing import Any

import numpy as np

import serried as sr
from examples.voxel_world.art import Kind

SIZE, HEIGHT = 32, 96
SEA, SNOW_LINE = 30, 62
CROWN = 2  # How far a tree's leaves reach from its trunk.


class Land:
    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.hills = sr.Noise(seed, scale=110, octaves=4)
        self.ranges = sr.Noise(seed + 1, scale=420, octaves=2)
        self.caves = sr.Noise(seed + 2, scale=22)
        self.chance = sr.Noise(seed + 3, scale=0.731)

    def ground(self, x: Any, z: Any) -> Any:
        """The y of the first voxel above it."""
        mountains = np.maximum(self.ranges(x, z), 0)
        height = SEA + 4 + self.hills(x, z) * (30 + 70 * mountains) + 70 * mountains
        return np.clip(height, 4, HEIGHT - 10).astype(np.int16)

    def __call__(self, cells: Any, chunk_x: int, chunk_z: int) -> None:
        voxels = cells.reshape(SIZE, HEIGHT, SIZE)  # By z, y and x.
        # Trees that stand just outside reach in, so the ground is needed a little beyond the chunk.
        z, x = np.mgrid[-CROWN : SIZE + CROWN, -CROWN : SIZE + CROWN]
        x, z = x + chunk_x * SIZE, z + chunk_z * SIZE
        wider = self.ground(x, z)
        ground, y = wider[CROWN:-CROWN, None, CROWN:-CROWN], np.arange(HEIGHT, dtype=np.int16)[:, None]
        cover = np.select([ground <= SEA + 1, ground > SNOW_LINE], [Kind.SAND, Kind.SNOW], Kind.GRASS)
        voxels[:, :SEA] = Kind.WATER
        np.copyto(voxels, np.uint8(Kind.DIRT), where=y < ground)
        np.copyto(voxels, np.uint8(Kind.STONE), where=y < ground - np.where(ground > SNOW_LINE, 1, 4))
        np.put_along_axis(voxels, ground - 1, cover.astype(np.uint8), axis=1)
        self.dig_caves(voxels, x[0, CROWN:-CROWN], z[CROWN:-CROWN, 0], ground)
        has_tree = (self.chance(x, z) > 0.72) & (wider > SEA + 2) & (wider < SNOW_LINE - 6)
        for row, column in np.argwhere(has_tree).tolist():
            plant(voxels, column - CROWN, int(wider[row, column]), row - CROWN)

    def dig_caves(self, voxels: Any, x: Any, z: Any, ground: Any) -> None:
        y = np.arange(4, 24)[:, None]
        is_hollow = self.caves(x[::2], y[::2] * 1.6, z[::2, None, None]) > 0.34
        is_hollow = is_hollow.repeat(2, 0).repeat(2, 1).repeat(2, 2)
        voxels[:, 4:24][is_hollow & (y < ground - 5)] = 0


def plant(voxels: Any, x: int, y: int, z: int) -> None:
    for reach, low, high in (CROWN, 3, 5), (1, 5, 7):
        across, along = (slice(max(at - reach, 0), max(at + reach + 1, 0)) for at in (x, z))
        crown = voxels[along, y + low : y + high, across]
        crown[crown == 0] = Kind.LEAVES
    if 0 <= x < SIZE and 0 <= z < SIZE:
        voxels[z, y : y + 5, x] = Kind.LOG
