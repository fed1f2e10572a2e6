"""The arrays of the built-in meshes."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import normalize
from serried.kernels.records import Array

Arrays = dict[str, Array]
SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_MAX_SEGMENTS = 1024
_MAX_CORNERS = 4096
# Each face's normal, and the direction that is up on it.
_FACES = [(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)]
_UPS = [(0, 1, 0), (0, 1, 0), (0, 0, -1), (0, 0, 1), (0, 1, 0), (0, 1, 0)]


def lengths(subject: str, value: Any, count: int) -> Array:
    sizes = checks.frozen_array(subject, [value] * count if np.isscalar(value) else value, np.float64, count)
    if (sizes <= 0).any():
        raise InvalidValue(f"{subject} must be above 0, not {value}")
    return sizes


def cuboid(size: Array) -> Arrays:
    normals, ups = np.array(_FACES, float)[:, None], np.array(_UPS, float)[:, None]
    corners = normals / 2 + np.cross(ups, normals) * SQUARE[:, :1] + ups * SQUARE[:, 1:]
    return {
        "positions": corners.reshape(-1, 3) * size,
        "indices": (np.arange(0, 24, 4)[:, None] + (0, 1, 2, 0, 2, 3)).reshape(-1, 3),
        "normals": np.repeat(normals[:, 0], 4, axis=0),
        "uvs": np.tile(SQUARE * (1, -1) + 0.5, (6, 1)),
    }


def floor(size: Array) -> Arrays:
    flat = polygon(SQUARE * size)
    return flat | {name: flat[name][:, [0, 2, 1]] * (1, 1, -1) for name in ("positions", "normals")}


def _segments(given: Any) -> int:
    return checks.whole_number("segments", given, 3, _MAX_SEGMENTS)


def _lathe(outline: Array, normals: Array, segments: int) -> Arrays:
    """Spin (radius, y) points, listed from the top, around y. u starts at the back, and v at the top."""
    around = np.linspace(0, 1, segments + 1)
    # The seam's two sides get the same angle, so that no crack opens between them.
    x, z = -np.sin(around % 1 * 2 * np.pi), -np.cos(around % 1 * 2 * np.pi)

    def spun(pairs: Array) -> Array:
        parts = np.broadcast_arrays(pairs[:, :1] * x, pairs[:, 1:], pairs[:, :1] * z)
        return np.stack(parts, axis=-1).reshape(-1, 3)

    steps = np.linalg.norm(np.diff(outline, axis=0), axis=1)
    down = np.cumsum([0, *steps]) / (steps.sum() or 1)
    above = (
        np.flatnonzero(steps > 1e-9 * steps.max())[:, None] * (segments + 1) + np.arange(segments)
    ).ravel()
    below, radii = above + segments + 1, np.repeat(outline[:, 0], segments + 1)
    lower = np.column_stack([above, below, below + 1])[radii[below] > 0]
    upper = np.column_stack([above, below + 1, above + 1])[radii[above] > 0]
    return {
        "positions": spun(outline),
        "indices": np.concatenate([lower, upper]),
        "normals": spun(normals),
        "uvs": np.stack(np.meshgrid(around, down), axis=-1).reshape(-1, 2),
    }


def capsule(radius: float, half_height: float, segments: int) -> Arrays:
    radius, half_height = checks.number("radius", radius, 0), checks.number("half_height", half_height, 0)
    angles = np.linspace(0, np.pi / 2, max(_segments(segments) // 4, 1) + 1)
    cap = np.column_stack([np.sin(angles), np.cos(angles)])
    top = cap * radius + (0, half_height)
    return _lathe(np.vstack([top, top[::-1] * (1, -1)]), np.vstack([cap, cap[::-1] * (1, -1)]), segments)


def frustum(top: float, bottom: float, height: float, segments: int) -> Arrays:
    bottom, half = checks.number("radius", bottom, 0), checks.number("height", height, 0) / 2
    side = normalize((height, bottom - top))
    outline = [(0, half), (top, half), (top, half), (bottom, -half), (bottom, -half), (0, -half)]
    normals = [(0, 1), (0, 1), side, side, (0, -1), (0, -1)]
    return _lathe(np.array(outline, float), np.array(normals, float), _segments(segments))


def torus(radius: float, tube_radius: float, segments: int) -> Arrays:
    tube_radius = checks.number("tube_radius", tube_radius, 0, checks.number("radius", radius, 0))
    angles = np.linspace(0, 1, max(_segments(segments) // 2, 3) + 1) % 1 * 2 * np.pi
    ring = np.column_stack([np.sin(angles), np.cos(angles)])
    return _lathe(ring * tube_radius + (radius, 0), ring, segments)


def _flat(corners: Array, triangles: Any) -> Arrays:
    low, high = corners.min(axis=0), corners.max(axis=0)
    return {
        "positions": np.column_stack([corners, np.zeros(len(corners))]),
        "indices": triangles,
        "normals": np.tile((0.0, 0.0, 1.0), (len(corners), 1)),
        "uvs": (corners - low) / np.where(high > low, high - low, 1) * (1, -1) + (0, 1),
    }


def _ring(segments: int) -> Array:
    angles = np.arange(_segments(segments)) * (2 * np.pi / segments)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def disc(radius: float, segments: int) -> Arrays:
    ring, fan = _ring(segments), np.arange(1, segments - 1)
    return _flat(ring * checks.number("radius", radius, 0), np.column_stack([fan * 0, fan, fan + 1]))


def _turn(a: Array, b: Array, c: Array) -> Any:
    """Twice the area of a triangle; negative if it is clockwise."""
    first, second = (b - a).T, (c - a).T
    return first[0] * second[1] - first[1] * second[0]


def polygon(corners: Array) -> Arrays:
    """By clipping ears."""
    checks.whole_number("the number of a polygon's corners", len(corners), 3, _MAX_CORNERS)
    left = np.flatnonzero((corners != np.roll(corners, 1, axis=0)).any(axis=1)).tolist()
    if _turn(corners[0], corners, np.roll(corners, -1, axis=0)).sum() < 0:
        left.reverse()
    triangles, at, misses = [], 0, 0
    while len(left) > 2 and misses <= len(left):
        ear = [left[(at + step) % len(left)] for step in (-1, 0, 1)]
        (a, b, c), others = corners[ear], corners[left]
        inside = (_turn(a, b, others) >= 0) & (_turn(b, c, others) >= 0) & (_turn(c, a, others) >= 0)
        area = _turn(a, b, c)
        if area == 0 or (area > 0 and all((others[inside, None] == corners[ear]).all(axis=2).any(axis=1))):
            triangles += [ear] if area else []
            left.remove(ear[1])
            misses = 0
        else:
            at, misses = at + 1, misses + 1
    if len(left) > 2 or not triangles:
        raise InvalidValue("a polygon must enclose an area, and not cross itself")
    return _flat(corners, triangles)


def wire_sphere() -> Arrays:
    """Three circles of radius 1."""
    ring = np.column_stack([_ring(32), np.zeros(32)])
    loop = np.column_stack([np.arange(32), np.roll(np.arange(32), -1)])
    return {
        "positions": np.vstack([np.roll(ring, axis, axis=1) for axis in range(3)]),
        "indices": np.vstack([loop + 32 * axis for axis in range(3)]),
    }


def wire_box() -> Arrays:
    """With half extents of 1."""
    return {
        "positions": (np.arange(8)[:, None] >> np.arange(3) & 1) * 2.0 - 1,
        "indices": [(at, at | bit) for at in range(8) for bit in (1, 2, 4) if not at & bit],
    }


def wire_cylinder() -> Arrays:
    """Two rims and four lines between them, with a radius and a half height of 1."""
    (x, z), at = _ring(32).T, np.arange(32)
    loop = np.column_stack([at, np.roll(at, -1)])
    return {
        "positions": np.vstack([np.column_stack([x, np.full(32, y), z]) for y in (-1, 1)]),
        "indices": np.vstack([loop, loop + 32, np.column_stack([at, at + 32])[::8]]),
    }
