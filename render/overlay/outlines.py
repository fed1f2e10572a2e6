"""Cutting a path into bands, so that each pixel looks at few of its segments."""

from __future__ import annotations

import itertools

import numpy as np

from serried.kernels.records import Array

_FEW = 12


def bands_of(segments: Array, reach: float) -> list[tuple[tuple[float, float, float, float], Array]]:
    """Rectangles that together cover a path, each with the segments that come within `reach` of it."""
    lows, highs = (
        np.minimum(segments[:, :2], segments[:, 2:]) - reach,
        np.maximum(segments[:, :2], segments[:, 2:]) + reach,
    )
    count = min(len(segments) // _FEW + 1, 64)
    edges = np.linspace(lows[:, 1].min(), highs[:, 1].max(), count + 1).tolist()
    left, right = float(lows[:, 0].min()), float(highs[:, 0].max())
    return [
        ((left, top, right, bottom), segments[(lows[:, 1] <= bottom) & (highs[:, 1] >= top)])
        for top, bottom in itertools.pairwise(edges)
    ]
