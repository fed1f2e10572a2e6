"""The asset behind a `Hull`: the convex hull of some points, and how kernels see it."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array, allocate, numbers_in_lanes
from serried.systems.collision.geometry.convex import MOST_FACE_CORNERS, HullView, WidePlanes

_FLAT = 1e-6  # Relative to the size: thinner than this is no thickness.


class Polyhedron(Asset):
    """The convex hull of `points`, or of a mesh's vertices. Past `most_corners`, the nearest are left out.

    >>> round(sr.Polyhedron([(0, 0, 0), (6, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0.1, 0.1)]).volume, 6)
    1.0
    """

    points: Any
    most_corners: int = 64

    def check(self) -> None:
        given = getattr(self.points, "positions", getattr(self.points, "vertices", self.points))
        self.points = checks.frozen_array("Polyhedron.points", given, np.float32, None, 3)
        self.most_corners = checks.whole_number("Polyhedron.most_corners", self.most_corners, 4, 256)
        checks.number("the farthest of Polyhedron.points", float(abs(self.points).max(initial=0)), 0, 1e9)
        self._corners, self._triangles = _wrapped(self.points.astype(np.float64), self.most_corners)
        self._corners.flags.writeable = self._triangles.flags.writeable = False
        self._kernel_view = _viewed(self._corners, self._triangles)

    @property
    def corners(self) -> Array:
        """Those of the points that were kept."""
        return self._corners

    @property
    def triangles(self) -> Array:
        """Its surface, as rows of three indices into `corners`, anticlockwise from outside."""
        return self._triangles

    @property
    def volume(self) -> float:
        """The space that it encloses."""
        return float(self._kernel_view.volume)


def _dots(a: Array, b: Array) -> Array:
    """`@`, `einsum` and `det` round differently from one processor to the next."""
    return a[..., 0] * b[..., 0] + a[..., 1] * b[..., 1] + a[..., 2] * b[..., 2]


def _determinants(rows: Array) -> Array:
    return _dots(rows[..., 0, :], np.cross(rows[..., 1, :], rows[..., 2, :]))


def _planes(points: Array, triangles: Array) -> tuple[Array, Array]:
    a, b, c = points[triangles.T]
    normals = np.cross(b - a, c - a)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    return normals, (normals * a).sum(axis=1)


def _farthest(points: Array, distances: Array, tolerance: float) -> int:
    """Of those that tie, the outermost, which is a true corner and not the middle of an edge."""
    tied = np.flatnonzero(distances >= distances.max() - 1e-3 * tolerance)
    return int(tied[(points[tied] ** 2).sum(axis=1).argmax()])


def _first_corners(points: Array, tolerance: float) -> list[int]:
    chosen = [_farthest(points, np.linalg.norm(points, axis=1), tolerance)]
    rest = points - points[chosen[0]]
    for place in "at one point", "on one line", "in one plane":
        distances = np.linalg.norm(rest, axis=1)
        chosen.append(_farthest(points, distances, tolerance))
        if distances[chosen[-1]] <= tolerance:
            raise InvalidValue(f"Polyhedron.points all lie {place}, so they enclose nothing")
        along = rest[chosen[-1]] / distances[chosen[-1]]
        rest = rest - np.outer(_dots(rest, along), along)
    return chosen


def _wrapped(given: Array, most_corners: int) -> tuple[Array, Array]:
    """Quickhull (Barber et al., 1996), always adding the farthest point, so that it can stop early."""
    if len(given) < 4:
        raise InvalidValue(f"Polyhedron.points needs at least 4 points, not {len(given)}")
    points = given - given.mean(axis=0)
    tolerance = _FLAT * np.ptp(points, axis=0).max()
    a, b, c, d = _first_corners(points, tolerance)
    if _determinants(points[[b, c, d]] - points[a]) > 0:
        b, c = c, b
    triangles = np.array([(a, b, c), (a, d, b), (b, d, c), (c, d, a)])
    outside = np.arange(len(points))
    for _ in range(most_corners - 4):
        normals, offsets = _planes(points, triangles)
        heights = np.full(len(outside), -np.inf)
        remaining = points[outside]
        for normal, offset in zip(normals, offsets, strict=True):
            np.maximum(heights, _dots(remaining, normal) - offset, out=heights)
        outside, heights = outside[heights > tolerance], heights[heights > tolerance]
        if not len(outside):
            break
        tip = outside[_farthest(points[outside], heights, tolerance)]
        is_seen = _dots(normals, points[tip]) - offsets > 1e-6 * tolerance
        edges = {(p, q) for x, y, z in triangles[is_seen].tolist() for p, q in ((x, y), (y, z), (z, x))}
        rim = sorted((p, q, tip) for p, q in edges if (q, p) not in edges)
        triangles = np.concatenate([triangles[~is_seen], rim])
    kept, triangles = np.unique(triangles, return_inverse=True)
    return given[kept], triangles.reshape(-1, 3)


def _faces(corners: Array, triangles: Array) -> tuple[Array, list[Array]]:
    """The planes, and the corners in each. The widest triangles go first, having the truest normals."""
    a, b, c = corners[triangles.T]
    triangles = triangles[np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1), kind="stable")]
    normals, offsets = _planes(corners, triangles)
    is_on = (
        abs(_dots(normals[:, None], corners) - offsets[:, None]) <= 20 * _FLAT * np.ptp(corners, axis=0).max()
    )
    is_left, planes, loops = np.ones(len(triangles), np.bool_), [], []
    while is_left.any():
        face = is_left.argmax()
        is_part = is_left & is_on[face][triangles].all(axis=1) & (_dots(normals, normals[face]) > 0)
        is_part[face] = True
        loop, is_left = corners[np.unique(triangles[is_part])], is_left & ~is_part
        spokes = loop - loop.mean(axis=0)
        loop = loop[
            np.arctan2(_dots(spokes, np.cross(normals[face], spokes[0])), _dots(spokes, spokes[0])).argsort()
        ]
        count = min(len(loop), MOST_FACE_CORNERS)
        planes.append([*normals[face], offsets[face]])
        loops.append(loop[np.arange(count) * len(loop) // count])
    return np.array(planes), loops


def _in_lanes(vectors: Array, distances: Array) -> Array:
    numbers = numbers_in_lanes(len(vectors))
    lanes = allocate(WidePlanes, len(numbers))
    lanes["vector"], lanes["distance"], lanes["number"] = (
        vectors[numbers].swapaxes(1, 2),
        distances[numbers],
        numbers,
    )
    return lanes


def _viewed(given: Array, triangles: Array) -> HullView:
    """The solid is a fan of tetrahedra about a point inside it."""
    tips = (given - given.mean(axis=0))[triangles]
    volumes = _determinants(tips) / 6
    centroid = given.mean(axis=0) + (volumes[:, None] * tips.sum(axis=1)).sum(axis=0) / (4 * volumes.sum())
    corners = given - centroid
    tips = corners[triangles]
    volumes, sums = _determinants(tips) / 6, tips.sum(axis=1)
    terms = np.concatenate([tips, sums[:, None]], axis=1)
    spread = (volumes[:, None, None, None] * terms[..., None] * terms[..., None, :]).sum(axis=(0, 1))
    planes, loops = _faces(corners, triangles)
    return HullView(
        corners=corners.astype(np.float32),
        planes=planes.astype(np.float32),
        wide_corners=_in_lanes(corners, np.zeros(len(corners))),
        wide_planes=_in_lanes(planes[:, :3], planes[:, 3]),
        loops=np.concatenate(loops).astype(np.float32),
        loop_starts=np.cumsum([0, *map(len, loops)]).astype(np.int32),
        centroid=centroid,
        reach=abs(corners).max(axis=0),
        radius=np.linalg.norm(corners, axis=1).max(),
        thickness=planes[:, 3].min(),
        volume=volumes.sum(),
        variances=spread.diagonal() / (20 * volumes.sum()),
        covariances=spread[(1, 0, 0), (2, 2, 1)] / (20 * volumes.sum()),
    )
