"""Between the world and the pixels of a picture."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import World, checks
from serried.kernels.records import Array
from serried.render.cameras.camera import CameraView, view_of


def _view(world: World, camera: int, size: Any) -> CameraView:
    return view_of(checks.instance("the world", world, World), camera, checks.size("`size`", size, 1 << 20))


def _points(subject: str, given: Any, parts: int) -> Array:
    is_one = hasattr(given, "__len__") and len(given) and np.isscalar(given[0])
    return checks.frozen_array(subject, given, np.float64, *(parts,) if is_one else (None, parts))


def screen_to_ray(world: World, camera: int, pixels: Any, size: tuple[int, int]) -> tuple[Array, Array]:
    """The origin and the unit direction of the ray through one pixel, or many, of a picture of `size`."""
    view = _view(world, camera, size)
    place = (_points("`pixels`", pixels, 2) - view.pixels[:2]) / np.maximum(view.pixels[2:], 1) * 2 - 1
    aside, forward = (place * view.half_size * (1, -1)) @ view.axes[:, :2].T, -view.axes[:, 2]
    if view.orthographic:
        return view.eye + aside + forward * view.near, aside * 0 + forward
    return view.eye + aside * 0, (aside + forward) / np.linalg.norm(aside + forward, axis=-1, keepdims=True)


def world_to_screen(world: World, camera: int, points: Any, size: tuple[int, int]) -> Array:
    """x and y in the pixels of a picture of `size`, and the depth, which is negative behind the camera."""
    return projected(_view(world, camera, size), _points("`points`", points, 3))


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
