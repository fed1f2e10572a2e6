"""The camera component, and the geometry of what it sees."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Read, World, component, entity_name, f32, field, i32, u32, vec4
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import look_rotation
from serried.kernels.records import Array
from serried.render.lights import ToneMapping
from serried.render.texture import MAX_SIDE, Texture
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import drawn_transform


@component(requires=(Transform,))
class Camera:
    """Looks along the entity's -z, with its y up. Disable it to stop it drawing."""

    fov: f32 = field(math.radians(60), min=1e-4, max=3.1)  # From the bottom of the view to the top.
    near: f32 = field(0.1, min=1e-6, max=1e9)
    far: f32 = field(2000.0, min=1e-6, max=1e12)
    # It then shows `height` units from bottom to top, and sees as `far` behind itself as ahead.
    orthographic: bool = False
    height: f32 = field(10.0, min=1e-6, max=1e12)
    viewport: vec4 = field((0.0, 0.0, 1.0, 1.0), min=0, max=1)  # Left, top, width and height, as fractions.
    window: i32 = 0
    order: i32 = 0  # Higher is drawn later, over the others.
    layers: u32 = ALL_LAYERS
    exposure: f32 = field(1.0, min=0, max=1e12)
    tone_mapping: ToneMapping = ToneMapping.NEUTRAL
    target: Texture | str | None = None  # It draws into this, and not into a window.


@component(requires=(Camera,))
class PixelPerfect:
    """Makes a camera orthographic, draws `width` by `height` pixels, and enlarges them a whole number
    of times.
    """

    width: i32 = field(320, min=1, max=MAX_SIDE)
    height: i32 = field(180, min=1, max=MAX_SIDE)
    pixels_per_unit: f32 = field(1.0, min=1e-3, max=1e6)


def axes_of(rotation: Any) -> tuple[tuple[float, float, float], ...]:
    """The rows of a matrix whose columns are the turned x, y and z. It is in plain floats, for speed."""
    x, y, z, w = map(float, rotation)
    twice = 2 / (x * x + y * y + z * z + w * w or 1)
    return (
        (1 - twice * (y * y + z * z), twice * (x * y - z * w), twice * (x * z + y * w)),
        (twice * (x * y + z * w), 1 - twice * (x * x + z * z), twice * (y * z - x * w)),
        (twice * (x * z - y * w), twice * (y * z + x * w), 1 - twice * (x * x + y * y)),
    )


class CameraView(NamedTuple):
    """A frustum or a box in the world, and the pixels that show it."""

    eye: Array
    axes: Array
    half_size: tuple[float, float]  # Of the picture: at a distance of 1, or if orthographic at any.
    near: float
    far: float
    orthographic: bool
    pixels: tuple[int, int, int, int]  # Left, top, width and height.
    # For a pixel-perfect camera: the side of its pixel in the world, and how many times that is enlarged.
    snap: float = 0.0
    zoom: int = 1


def view_from(camera: Camera, position: Any, rotation: Any, size: tuple[int, int]) -> CameraView:
    left, top, width, height = map(float, camera.viewport)
    across, down = size
    x, right = min(round(left * across), across), min(round((left + width) * across), across)
    y, bottom = min(round(top * down), down), min(round((top + height) * down), down)
    half = camera.height / 2 if camera.orthographic else math.tan(camera.fov / 2)
    return CameraView(
        np.array(position, np.float64),
        np.array(axes_of(rotation)),
        (half * max(right - x, 1) / max(bottom - y, 1), half),
        -camera.far if camera.orthographic else camera.near,
        camera.far,
        bool(camera.orthographic),
        (x, y, right - x, bottom - y),
    )


def view_of(world: World, entity: int, size: tuple[int, int], read: Camera | None = None) -> CameraView:
    """What a camera sees at the moment that is being drawn, on a picture of `size` pixels."""
    camera, pose = read or world.read(entity, Camera), drawn_transform(world, entity)
    position, rotation = pose.position.tolist(), pose.rotation.tolist()
    camera.viewport = camera.viewport.tolist()
    numbers = [*position, *rotation, *camera.viewport, camera.fov, camera.height, camera.far]
    if not (math.isfinite(math.hypot(*numbers)) and any(numbers[3:7]) and min(camera.fov, camera.height) > 0):
        raise InvalidValue(f"entity {entity_name(entity)} cannot see with {camera} from {pose}")
    if world.has(entity, PixelPerfect) and world.is_enabled(entity, PixelPerfect):
        camera.orthographic = True
        return _on_whole_pixels(view_from(camera, position, rotation, size), world.read(entity, PixelPerfect))
    if not (camera.orthographic or 0 < camera.near < camera.far):
        raise InvalidValue(f"entity {entity_name(entity)}: Camera.near must be between 0 and Camera.far")
    return view_from(camera, position, rotation, size)


def _on_whole_pixels(view: CameraView, grid: PixelPerfect) -> CameraView:
    """In the middle of its viewport. If that is too small, it shows less."""
    left, top, across, down = view.pixels
    zoom, side = (
        max(min(across // max(grid.width, 1), down // max(grid.height, 1)), 1),
        1 / grid.pixels_per_unit,
    )
    width, height = min(grid.width, across), min(grid.height, down)
    # With an odd number of pixels, the eye is in the middle of one.
    place, odd = view.eye @ view.axes / side, np.array([width % 2, height % 2]) / 2
    place[:2] = np.floor(place[:2] + 0.5) + odd
    corner = left + (across - width * zoom) // 2, top + (down - height * zoom) // 2
    half_size, pixels = (width * side / 2, height * side / 2), (*corner, width * zoom, height * zoom)
    return view._replace(
        eye=view.axes @ place * side, half_size=half_size, pixels=pixels, snap=side, zoom=zoom
    )


def cameras_of(world: World, window: int | None) -> list[int]:
    """In the order in which they draw. With no window, those that draw into textures."""
    found: list[tuple[int, ...]] = []
    for ids, camera in world.query(EntityId, Read[Camera]):
        if window is None and not np.count_nonzero(camera.target):  # There may be thousands, for agents.
            continue
        found += zip(
            *(each.tolist() for each in (camera.order, ids, camera.window, camera.target)), strict=True
        )
    return [
        entity for _, entity, shown_in, target in sorted(found) if (None if target else shown_in) == window
    ]


def framing(centre: Array, radius: float, aspect: float) -> tuple[Transform, Camera]:
    """A camera that shows all of a sphere, from the front, a little above and to the right."""
    fov, back = math.radians(35), np.array([0.48, 0.36, 0.8])
    distance = radius / math.sin(math.atan(math.tan(fov / 2) * min(aspect, 1)))
    pose = Transform(centre + back * distance, look_rotation(-back))
    return pose, Camera(fov, near=max(radius / 100, 1e-6), far=distance + 100 * radius)
