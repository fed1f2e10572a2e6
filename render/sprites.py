"""Flat pictures in the world, for 2D games and for billboards."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import checks, component, f32, f64, field, i32, vec2
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.texture import Picture, Texture
from serried.systems import colors
from serried.systems.transform.components import Transform

MAX_FRAMES = 1 << 20


class SpriteSheet(Picture):
    """Frames of a texture: a row of left, top, width and height, in pixels, for each.

    >>> sr.SpriteSheet.grid(sr.Texture(np.zeros((16, 32, 3))), (16, 16)).frames.tolist()
    [[0, 0, 16, 16], [16, 0, 16, 16]]
    """

    texture: Texture
    frames: Array

    def check(self) -> None:
        size = checks.instance("SpriteSheet.texture", self.texture, Texture).size
        frames = self.frames = checks.frozen_array("SpriteSheet.frames", self.frames, np.int32, None, 4)
        checks.whole_number("the number of a SpriteSheet's frames", len(frames), 1, MAX_FRAMES)
        corners, sizes = frames[:, :2].astype(np.int64), frames[:, 2:]
        if (outside := ((corners < 0) | (sizes < 1) | (corners + sizes > size)).any(axis=1)).any():
            at = outside.argmax()
            raise InvalidValue(f"frame {at}, {frames[at].tolist()}, is not within {size[0]} x {size[1]}")

    @staticmethod
    def grid(texture: Texture, frame_size: Any, *, margin: int = 0, spacing: int = 0) -> SpriteSheet:
        """All the frames of one size that fit, row by row."""
        size = checks.instance("a SpriteSheet's texture", texture, Texture).size
        width, height = checks.size("frame_size", frame_size, max(size))
        margin = checks.whole_number("margin", margin, 0, max(size))
        spacing = checks.whole_number("spacing", spacing, 0, max(size))
        lefts = np.arange(margin, size[0] - width + 1, width + spacing)
        tops = np.arange(margin, size[1] - height + 1, height + spacing)
        parts = np.broadcast_arrays(lefts, tops[:, None], width, height)
        return SpriteSheet(texture, np.stack(parts, axis=-1).reshape(-1, 4))


def texture_and_frames(picture: Any) -> tuple[Texture, Array]:
    if isinstance(picture, SpriteSheet):
        return picture.texture, picture.frames
    return picture, np.array([[0, 0, *picture.size]], np.int32)


@component(requires=(Transform,))
class Sprite:
    """An unlit picture in the entity's x and y. With no `image` it is a rectangle of `color`."""

    image: Picture | str | None = None
    frame: i32 = field(0, min=0, max=MAX_FRAMES)  # It wraps around the sheet.
    size: vec2 = field((0.0, 0.0), min=0)  # A side of 0 keeps the shape; two give each pixel a unit.
    anchor: vec2 = (0.5, 0.5)  # The point that is at the entity's position; (0, 0) is the lower left.
    color: colors.color = colors.WHITE
    flip_x: bool = False
    flip_y: bool = False
    billboard: bool = False  # It turns to face the camera.
    order: i32 = 0  # Of sprites at one depth, a higher one is drawn over a lower.


@component(requires=(Sprite,))
class SpriteAnimation:
    """Steps `Sprite.frame` through `count` frames. The `Animations` plugin runs it."""

    first: i32 = field(0, min=0, max=MAX_FRAMES)
    count: i32 = field(1, min=1, max=MAX_FRAMES)
    rate: f32 = field(12.0, min=-1e6, max=1e6)  # Frames a second.
    loop: bool = True
    time: f64 = field(0.0, min=-1e12, max=1e12)
    finished: bool = False
