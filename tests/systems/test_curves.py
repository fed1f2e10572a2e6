import itertools

import numpy as np
import pytest

from serried.systems.curves import curve_through


def by_barry_and_goldman(four, share):
    """The pyramid of interpolations that defines the spline."""
    knots = np.append(0, np.cumsum(np.linalg.norm(np.diff(four, axis=0), axis=1) ** 0.5))
    t, level = knots[1] + share * (knots[2] - knots[1]), four
    for lows, highs in (knots[:3], knots[1:]), (knots[:2], knots[2:]), (knots[1:2], knots[2:3]):
        level = level[:-1] + np.diff(level, axis=0) * ((t - lows) / (highs - lows))[:, None]
    return level[0]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_a_closed_curve_is_the_centripetal_spline_and_an_open_one_differs_at_its_ends(dimensions):
    points = np.random.default_rng(1).normal(0, 5, (6, dimensions))
    wanted = [
        by_barry_and_goldman(points.take(range(at - 1, at + 3), 0, mode="wrap"), piece / 4)
        for at, piece in itertools.product(range(6), range(4))
    ]
    assert np.allclose(curve_through(points, 4, closed=True), wanted)
    assert np.allclose(curve_through(points, 4)[4:16], wanted[4:16])
    assert np.allclose(curve_through(points, 4)[::4], points)


@pytest.mark.parametrize("closed", [False, True])
def test_a_repeated_point_counts_once(closed):
    points = np.array([(0, 0), (4, 1), (5, 6)])
    assert np.array_equal(curve_through(points.repeat(2, 0), 4, closed), curve_through(points, 4, closed))
    assert np.array_equal(curve_through(np.ones((3, 2)), 4, closed), np.ones((3, 2)))
