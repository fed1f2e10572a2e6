"""Paths as straight segments."""

from __future__ import annotations

import itertools

import numpy as np

from serried.kernels.records import Array

_STEPS = 12
_FEW = 12


def curve_through(points: Array, closed: bool) -> Array:
    """A Catmull-Rom spline."""
    padded = np.pad(points, ((1, 2 if closed else 1), (0, 0)), "wrap" if closed else "edge")
    t = np.arange(_STEPS)[:, None] / _STEPS
    weights = np.hstack(
        [t * ((2 - t) * t - 1), t * t * (3 * t - 5) + 2, t * ((4 - 3 * t) * t + 1), t * t * (t - 1)]
    )
    spans = np.lib.stride_tricks.sliding_window_view(padded, 4, axis=0)
    curve = np.einsum("tk,sak->sta", weights / 2, spans).reshape(-1, 2)
    return curve if closed else np.vstack([curve, points[-1:]])


def bands_of(segments: Array, reach: float) -> list[tuple[tuple[float, float, float, float], Array]]:
    """Rectangles that together cover a path, each with the segments that come within `reach` of it.

    A pixel looks at every segment of its band, so a long path is cut into many.
    """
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
