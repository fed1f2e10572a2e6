"""Between the world and the pixels of a picture."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import World, checks
from serried.kernels.records import Array
from serried.kernels.vectors import Vector
from serried.render.cameras.camera import CameraView, view_of

_NUMBERS = frozenset((int, float, np.float32, np.float64))


def _view(world: World, camera: int, size: Any) -> CameraView:
    return view_of(checks.instance("the world", world, World), camera, checks.size("`size`", size, 1 << 20))


def _points(subject: str, given: Any, parts: int) -> Array:
    is_one = hasattr(given, "__len__") and len(given) and np.isscalar(given[0])
    return checks.frozen_array(subject, given, np.float64, *(parts,) if is_one else (None, parts))


def _one_point(given: Any, parts: int) -> list[float] | None:
    """Plain numbers are several times quicker than an array of one."""
    found = (
        given.tolist()
        if type(given) is np.ndarray
        else list(given)
        if isinstance(given, tuple | list | Vector)
        else None
    )
    is_plain = type(found) is list and len(found) == parts and _NUMBERS.issuperset(map(type, found))
    return (
        found
        if found and is_plain and -1e30 < min(found) <= max(found) < 1e30 and not math.isnan(sum(found))
        else None
    )


def screen_to_ray(world: World, camera: int, pixels: Any, size: tuple[int, int]) -> tuple[Array, Array]:
    """The origin and the unit direction of the ray through one pixel, or many, of a picture of `size`."""
    view = _view(world, camera, size)
    if (pixel := _one_point(pixels, 2)) and not view.orthographic:
        left, top, width, height = view.pixels
        x = ((pixel[0] - left) / max(width, 1) * 2 - 1) * view.half_size[0]
        y = (1 - (pixel[1] - top) / max(height, 1) * 2) * view.half_size[1]
        length = math.hypot(x, y, 1)
        return view.eye, view.axes @ (x / length, y / length, -1 / length)
    place = (_points("`pixels`", pixels, 2) - view.pixels[:2]) / np.maximum(view.pixels[2:], 1) * 2 - 1
    aside, forward = (place * view.half_size * (1, -1)) @ view.axes[:, :2].T, -view.axes[:, 2]
    if view.orthographic:
        return view.eye + aside + forward * view.near, aside * 0 + forward
    return view.eye + aside * 0, (aside + forward) / np.linalg.norm(aside + forward, axis=-1, keepdims=True)


def world_to_screen(world: World, camera: int, points: Any, size: tuple[int, int]) -> Array:
    """x and y in the pixels of a picture of `size`, and the depth, which is negative behind the camera."""
    view = _view(world, camera, size)
    if (point := _one_point(points, 3)) is None:
        return projected(view, _points("`points`", points, 3))
    (x, y, z), (left, top, width, height) = ((point - view.eye) @ view.axes).tolist(), view.pixels
    far = 2 if view.orthographic else 2 * max(abs(z), 1e-9)
    x, y = x / view.half_size[0] / far, y / view.half_size[1] / far
    return np.array([(0.5 + x) * width + left, (0.5 - y) * height + top, -z])


def projected(view: CameraView, points: Array) -> Array:
    local = (points - view.eye) @ view.axes
    depth = -local[..., 2:]
    place = local[..., :2] / view.half_size / (1 if view.orthographic else np.maximum(np.abs(depth), 1e-9))
    return np.concatenate([(place * (0.5, -0.5) + 0.5) * view.pixels[2:] + view.pixels[:2], depth], axis=-1)


def split_screen(count: int) -> list[tuple[float, float, float, float]]:
    """Viewports that fill a window: two side by side, three with one across the top, four in quarters.

    >>> sr.split_screen(2)
    [(0.0, 0.0, 0.5, 1.0), (0.5, 0.0, 0.5, 1.0)]
    """
    rows = round(math.sqrt(checks.whole_number("the number of views", count, 1, 64)))
    across = [(count + row) // rows for row in range(rows)]
    return [(at / n, row / rows, 1 / n, 1 / rows) for row, n in enumerate(across) for at in range(n)]
