"""The picture of each kind of voxel."""

from __future__ import annotations

import colorsys

import numpy as np

from serried.kernels.records import Array
from serried.systems.volumes.kinds import VoxelKinds

_MISSING = 255, 0, 255, 255
_GOLDEN = 0.618034


def tiles_of(kinds: VoxelKinds) -> Array:
    """Three tiles in a row for each id from 1. The last row stands for every id beyond it."""
    if kinds.tilesheet is not None:
        side = kinds.tilesheet.shape[1] // 3
        return np.vstack([kinds.tilesheet, np.full((side, 3 * side, 4), _MISSING, np.uint8)])
    colors = np.array([(*colorsys.hsv_to_rgb((0.3 + at * _GOLDEN) % 1, 0.45, 0.8), 1) for at in range(255)])
    colors[kinds.see_through[kinds.see_through > 0] - 1, 3] = 0.5
    colors[: len(kinds.colors)] = kinds.colors
    return np.rint(colors * 255).astype(np.uint8)[:, None].repeat(3, axis=1)
