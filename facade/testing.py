"""Hypothesis strategies for shapes and poses, to property-test your own collision code.

It needs serried[testing]. A strategy draws one component, and a failing case shrinks towards a shape of the
smallest size, unturned, at the origin.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import serried as sr
from serried.ecs import checks
from serried.ecs.extras import require as _require

_require("hypothesis", extra="testing")

from hypothesis import strategies as st  # noqa: E402

__all__ = ["boxes", "capsules", "cylinders", "hulls", "poses", "rotations", "shapes", "spheres", "vectors"]

_AXES = np.vstack([np.eye(3), -np.eye(3)])


def _sizes(smallest: float, largest: float) -> st.SearchStrategy[float]:
    smallest = checks.number("smallest", smallest, 1e-6, 1e6)
    return st.floats(smallest, checks.number("largest", largest, smallest, 1e6))


def vectors(reach: float = 1.0) -> st.SearchStrategy[sr.Vec3]:
    """Each coordinate is within `reach` of zero."""
    reach = checks.number("reach", reach, 0, 1e6)
    return st.builds(sr.Vec3, *[st.floats(-reach, reach)] * 3)


def rotations() -> st.SearchStrategy[sr.Quat]:
    """Unit quaternions. Many are eighths of a turn about an axis, since parallel faces find faults."""
    square = st.builds(
        sr.axis_angle, st.sampled_from(_AXES.tolist()), st.integers(0, 7).map(lambda n: n * math.pi / 4)
    )
    axes = vectors().filter(lambda axis: sr.length(axis) > 1e-3)
    return square | st.builds(sr.axis_angle, axes, st.floats(-math.pi, math.pi))


def poses(reach: float = 2.0) -> st.SearchStrategy[sr.Transform]:
    """Within `reach` of the origin on each axis, turned any way, and not scaled."""
    return st.builds(sr.Transform, position=vectors(reach), rotation=rotations())


def spheres(smallest: float = 0.05, largest: float = 2.0) -> st.SearchStrategy[sr.Sphere]:
    """Here and below, the sizes bound each radius, half height and half extent."""
    return st.builds(sr.Sphere, radius=_sizes(smallest, largest))


def boxes(smallest: float = 0.05, largest: float = 2.0) -> st.SearchStrategy[sr.Box]:
    """Cubes, plates and rods."""
    return st.builds(sr.Box, half_extents=st.tuples(*[_sizes(smallest, largest)] * 3))


def capsules(smallest: float = 0.05, largest: float = 2.0) -> st.SearchStrategy[sr.Capsule]:
    """From nearly round to long and thin."""
    return st.builds(sr.Capsule, radius=_sizes(smallest, largest), half_height=_sizes(smallest, largest))


def cylinders(smallest: float = 0.05, largest: float = 2.0) -> st.SearchStrategy[sr.Cylinder]:
    """From discs to rods."""
    return st.builds(sr.Cylinder, radius=_sizes(smallest, largest), half_height=_sizes(smallest, largest))


def hulls(smallest: float = 0.05, largest: float = 2.0) -> st.SearchStrategy[sr.Hull]:
    """Of up to 18 corners. Six lie on the axes, so that each has a volume and contains its origin."""

    def hull(reaches: list[float], more: list[sr.Vec3]) -> sr.Hull:
        corners = _AXES * np.array(reaches)[:, None]
        return sr.Hull(sr.Polyhedron(np.vstack([corners, np.reshape(more, (-1, 3)) * max(reaches)])))

    return st.builds(
        hull, st.lists(_sizes(smallest, largest), min_size=6, max_size=6), st.lists(vectors(), max_size=12)
    )


def shapes(smallest: float = 0.05, largest: float = 2.0) -> st.SearchStrategy[Any]:
    """Any of the five convex kinds."""
    return st.one_of([kind(smallest, largest) for kind in (spheres, boxes, capsules, cylinders, hulls)])
