"""Faces of any number of corners, into triangles."""

from __future__ import annotations

import numpy as np

from serried.kernels.records import Array


def triangulated(positions: Array, corners: Array, sizes: Array) -> Array:
    """Triangles as places in `corners`, in the faces' order and wound as they are.

    `corners` holds each face's vertices in turn, and `sizes` how many each has.
    """
    starts, found = np.cumsum(sizes) - sizes, [np.zeros((0, 3), np.int64)]
    for size in np.unique(sizes[sizes >= 3]).tolist():
        places = starts[sizes == size, None] + np.arange(size)
        found += [places] if size == 3 else _split(positions[corners[places]].astype(np.float64), places)
    triangles = np.concatenate(found)
    return triangles[np.argsort(faces_of(triangles[:, 0], sizes), kind="stable")]


def faces_of(places: Array, sizes: Array) -> Array:
    """The face to which each of these corners belongs."""
    return np.repeat(np.arange(len(sizes)), sizes)[places]


def _split(points: Array, places: Array) -> list[Array]:
    """Of faces of one size. A fan serves unless one of its triangles would face backward."""
    size = places.shape[1]
    fan = np.array([(0, at, at + 1) for at in range(1, size - 1)])
    spokes = points - points[:, :1]
    areas = np.cross(spokes[:, 1:-1], spokes[:, 2:])
    normals = areas.sum(axis=1)
    is_folded = (np.einsum("ftk,fk->ft", areas, normals) < 0).any(axis=1)
    found = [places[~is_folded][:, fan].reshape(-1, 3)]
    if size == 4:  # Then the other diagonal lies within it.
        return [*found, places[is_folded][:, (fan + 1) % 4].reshape(-1, 3)]
    return found + [places[at][_ears(spokes[at], normals[at])] for at in np.flatnonzero(is_folded)]


def _ears(points: Array, normal: Array) -> Array:
    import mapbox_earcut

    flat = np.ascontiguousarray(np.delete(points, abs(normal).argmax(), axis=1))
    triangles = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    a, b, c = points[triangles.T]
    # Earcut winds them its own way, whichever way the outline runs.
    return triangles if np.cross(b - a, c - a).sum(axis=0) @ normal >= 0 else triangles[:, ::-1]
