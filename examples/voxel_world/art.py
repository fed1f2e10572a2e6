"""Tiles for the voxel examples, painted from noise."""

import enum
from typing import Any

import numpy as np

import serried as sr


class Kind(enum.IntEnum):
    GRASS, DIRT, STONE, SAND, LOG, LEAVES, PLANKS, BRICK, GLASS, WATER, SNOW = range(1, 12)


def voxel_kinds() -> sr.VoxelKinds:
    rng, (y, x) = np.random.default_rng(0), np.indices((16, 16))

    def tile(color: Any, grain: float = 0.08, shade: Any = 1.0, alpha: Any = 255) -> Any:
        light = (1 + rng.uniform(-grain, grain, (16, 16))) * shade
        return np.dstack([np.multiply.outer(light, color).clip(0, 255), np.broadcast_to(alpha, (16, 16))])

    def capped(top: Any, below: Any) -> Any:
        return np.where((y < 3 + rng.integers(0, 3, 16))[..., None], top, below)

    grass, dirt, snow = tile((104, 166, 72)), tile((134, 98, 68), 0.12), tile((238, 242, 248), 0.02)
    stone = tile((132, 133, 138), 0.1)
    rings = tile((178, 142, 90), shade=1 - 0.15 * (np.maximum(abs(x - 7.5), abs(y - 7.5)) // 2 % 2))
    mortar = (y % 4 == 3) | ((x + y // 4 * 4) % 8 == 7)
    frame = (x % 15 == 0) | (y % 15 == 0)
    rows = {
        Kind.GRASS: [grass, capped(grass, dirt), dirt],
        Kind.DIRT: [dirt] * 3,
        Kind.STONE: [stone] * 3,
        Kind.SAND: [tile((220, 206, 156), 0.05)] * 3,
        Kind.LOG: [rings, tile((108, 82, 50), shade=rng.uniform(0.8, 1.1, 16)), rings],
        Kind.LEAVES: [tile((62, 132, 52), 0.2, alpha=255 * (rng.random((16, 16)) > 0.15))] * 3,
        Kind.PLANKS: [tile((186, 148, 94), 0.04, 1 - 0.25 * (y % 4 == 3))] * 3,
        Kind.BRICK: [np.where(mortar[..., None], tile((196, 190, 180)), tile((166, 78, 60)))] * 3,
        Kind.GLASS: [tile((206, 230, 240), 0.01, alpha=np.where(frame, 255, 50))] * 3,
        Kind.WATER: [tile((52, 112, 196), 0.04, alpha=175)] * 3,
        Kind.SNOW: [snow, capped(snow, stone), stone],
    }
    sheet = np.vstack([np.hstack(rows[kind]) for kind in Kind]).astype(np.uint8)
    return sr.VoxelKinds(sheet, see_through=[Kind.LEAVES, Kind.GLASS, Kind.WATER], non_solid=[Kind.WATER])
