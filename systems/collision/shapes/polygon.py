"""Polygons and polylines in x and y, as the solids that the other shapes hold."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.systems.collision.components import MAX_SIZE
from serried.systems.collision.shapes.polyhedron import Polyhedron
from serried.systems.collision.shapes.triangle_mesh import Triangles

MAX_POINTS = 4096
_MOST_CORNERS = 16  # Of a convex part.


def outline_of(subject: str, points: Any, least: int) -> Array:
    """Checked, and with no point given twice in a row."""
    flat = checks.frozen_array(subject, points, np.float32, None, 2).astype(np.float64)
    checks.whole_number(f"the number of {subject}", len(flat), least, MAX_POINTS)
    checks.number(f"the farthest of {subject}", float(abs(flat).max()), 0, MAX_SIZE / 8)
    return flat[np.append(True, (flat[1:] != flat[:-1]).any(axis=1))]


def _extruded(flat: Array, depth: float | None) -> Array:
    """By default it is deeper than it is wide, so that the shortest way out of it is never along z."""
    half = 2 * float(np.ptp(flat, axis=0).max()) if depth is None else checks.number("depth", depth, 1e-6) / 2
    return np.column_stack([np.tile(flat, (2, 1)), np.repeat([-half, half], len(flat))])


def _turns(flat: Array) -> Array:
    before, after = flat - np.roll(flat, 1, axis=0), np.roll(flat, -1, axis=0) - flat
    return before[:, 0] * after[:, 1] - before[:, 1] * after[:, 0]


def _convex_pieces(flat: Array) -> list[list[int]]:
    """Hertel and Mehlhorn's method: cut it into triangles, and take out each cut that it can do without."""
    import mapbox_earcut

    triangles = mapbox_earcut.triangulate_float64(flat, np.array([len(flat)], np.uint32)).reshape(-1, 3)
    pieces = {
        at: each if _turns(flat[each])[0] > 0 else each[::-1] for at, each in enumerate(triangles.tolist())
    }
    owners = {(piece[k - 1], piece[k]): at for at, piece in pieces.items() for k in range(3)}
    for a, b in list(owners):
        if a < b and (b, a) in owners and (left := owners[a, b]) != (right := owners[b, a]):
            one, other = pieces[left], pieces[right]
            start, end = one.index(b), other.index(a)
            joined = one[start:] + one[:start] + (other[end:] + other[:end])[1:-1]
            if len(joined) <= _MOST_CORNERS and _turns(flat[joined]).min() >= 0:
                pieces[left] = joined
                del pieces[right]
                owners |= {(joined[k - 1], joined[k]): left for k in range(len(joined))}
    return list(pieces.values())


def polygon_parts(points: Any, depth: float | None = None) -> list[Polyhedron]:
    """Convex prisms along z that fill a polygon in x and y, each for an `sr.Hull`. A convex one gives one.

    >>> len(sr.polygon_parts([(0, 0), (2, 0), (2, 1), (1, 1), (1, 2), (0, 2)]))
    2
    """
    flat = outline_of("a polygon's points", points, 3)
    pieces = [flat[each] for each in _convex_pieces(flat)]
    # A sliver that float32 cannot tell from a line has no hull.
    solid = [each for each in pieces if _turns(each).max() > 2e-5 * np.ptp(each, axis=0).max() ** 2]
    if not solid:
        raise InvalidValue("the polygon has no area")
    return [Polyhedron(_extruded(each, depth)) for each in solid]


def polyline_strip(points: Any, depth: float | None = None) -> Triangles:
    """A wall along z that follows a line in x and y, for an `sr.MeshShape`. It has no thickness.

    >>> len(sr.polyline_strip([(0, 0), (4, 1), (8, 0)]).indices)
    4
    """
    flat = outline_of("a polyline's points", points, 2)
    if (count := len(flat)) < 2:
        raise InvalidValue("the polyline has no length")
    depth = 4 * float(abs(np.diff(flat, axis=0)).max()) if depth is None else depth
    corners = np.arange(count - 1)[:, None] + (0, 1, count + 1, 0, count + 1, count)
    return Triangles(_extruded(flat, depth), corners.reshape(-1, 3))
