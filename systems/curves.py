"""A smooth curve through points, for paths on the ground and on the screen."""

from __future__ import annotations

import numpy as np

from serried.kernels.records import Array


def curve_through(points: Array, pieces: int, closed: bool = False) -> Array:
    """`pieces` samples from each point on to the next, and then the last point if the curve is open.

    It is a centripetal Catmull-Rom spline, which has no loops or cusps however the points are spaced. A point
    that repeats the one before it counts once.
    """
    points = np.asarray(points, np.float64)
    is_new = (points != np.roll(points, 1, axis=0)).any(axis=1)
    is_new[0] |= not closed
    if np.count_nonzero(is_new) < 3:
        return points
    points = points[is_new]
    before, after = (points[-1], points[:2]) if closed else 2 * points[[0, -1]] - points[[1, -2]]
    padded = np.vstack([before, points, after])
    steps = np.diff(padded, axis=0)
    spans = np.sqrt(np.hypot.reduce(steps, axis=1, keepdims=True))
    slopes = steps / spans
    tangents = (slopes[:-1] * spans[1:] + slopes[1:] * spans[:-1]) / (spans[:-1] + spans[1:])
    t = np.linspace(0, 1, pieces, endpoint=False)[:, None, None]
    bend = t * (1 - t) * spans[1:-1] * ((1 - t) * tangents[:-1] - t * tangents[1:])
    samples = padded[1:-2] + steps[1:-1] * (t * t * (3 - 2 * t)) + bend
    curve = samples.swapaxes(0, 1).reshape(-1, points.shape[1])
    return curve if closed else np.vstack([curve, points[-1]])
