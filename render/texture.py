"""Pictures in memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import derived
from serried.kernels.records import Array

MAX_SIDE = 16_384
WRAPS = {"repeat": "repeat", "clamp": "clamp-to-edge", "mirror": "mirror-repeat"}
FILTERS = "nearest", "linear"


def as_pixels(subject: str, picture: Any) -> Array:
    """Grey, RGB or RGBA, as bytes or as floats from 0 to 1, or a Pillow image, as read-only RGBA bytes."""
    try:
        given = np.asarray(picture.convert("RGBA") if hasattr(picture, "convert") else picture)
    except ValueError:
        raise InvalidValue(f"{subject} has rows that differ in length") from None
    given = given[..., None] if given.ndim == 2 else given
    if given.ndim != 3 or given.shape[2] not in (1, 3, 4) or given.dtype.kind not in "biuf":
        raise InvalidValue(f"{subject} must have shape (height, width, 3 or 4), not {picture!r:.60}")
    if not 0 < min(given.shape[:2]) <= max(given.shape[:2]) <= MAX_SIDE:
        raise InvalidValue(f"{subject} is {given.shape[1]} x {given.shape[0]}; a side is 1 to {MAX_SIDE:,}")
    if given.dtype != np.uint8:
        full = 1 if given.dtype.kind in "bf" else 255
        if not 0 <= given.min() <= given.max() <= full:
            raise InvalidValue(f"{subject} holds {given.dtype}, so its values must be from 0 to {full}")
        given = np.rint(given * (255 / full))
    pixels = np.full((*given.shape[:2], 4), 255, np.uint8)
    pixels[..., : max(given.shape[2], 3)] = given
    pixels.flags.writeable = False
    return pixels


class Picture(Asset):
    """What a sprite can show: a `Texture` or a `SpriteSheet`."""


class Texture(Picture):
    """A picture for a material, a sprite or the overlay. Row 0 is the top, where v is 0.

    `smooth=False` keeps pixel art crisp. `wrap` is "repeat", "clamp" or "mirror", or one each for u and v.
    `min_filter` and `mipmap_filter` are "nearest" or "linear", within a mipmap and between two, for a
    picture that is drawn smaller than it is. Left at None, they are linear if it is `smooth`.

    >>> sr.Texture(np.zeros((2, 8, 3), np.uint8)).size
    (8, 2)
    """

    pixels: Array
    smooth: bool = True
    wrap: Any = "repeat"
    mipmaps: bool = True
    min_filter: str | None = None
    mipmap_filter: str | None = None

    def check(self) -> None:
        self.pixels = as_pixels("a Texture", self.pixels)
        both = self.wrap if isinstance(self.wrap, tuple | list) and len(self.wrap) == 2 else [self.wrap] * 2
        self.wrap = tuple(checks.choice("Texture.wrap", each, WRAPS) for each in both)
        for name in "min_filter", "mipmap_filter":
            if getattr(self, name) is not None:
                checks.choice(f"Texture.{name}", getattr(self, name), FILTERS)

    @staticmethod
    def blank(size: tuple[int, int], smooth: bool = True) -> Texture:
        """A black one, clamped and with no mipmaps, to be a camera's `target`."""
        width, height = checks.size("a Texture's size", size, MAX_SIDE)
        return Texture(np.zeros((height, width), np.uint8), smooth, "clamp", mipmaps=False)

    @property
    def size(self) -> tuple[int, int]:
        """Its width and height in pixels."""
        return self.pixels.shape[1], self.pixels.shape[0]


class CubeTexture(Asset):
    """Six square pictures of one size, in the order +x, -x, +y, -y, +z, -z: a skybox, or a cuboid's faces."""

    faces: Any
    smooth: bool = True

    def check(self) -> None:
        if not hasattr(self.faces, "__len__") or len(self.faces) != 6:
            raise InvalidValue("a CubeTexture takes six pictures: +x, -x, +y, -y, +z, -z")
        faces = [as_pixels("a CubeTexture's face", getattr(each, "pixels", each)) for each in self.faces]
        sizes = sorted({face.shape[1::-1] for face in faces})
        if len(sizes) > 1 or sizes[0][0] != sizes[0][1]:
            raise InvalidValue(f"a CubeTexture's faces must be squares of one size, not {sizes}")
        self.faces = np.stack(faces)
        self.faces.flags.writeable = False


def has_alpha(texture: Texture | CubeTexture) -> bool:
    """Whether any of its pixels is less than opaque."""
    pixels = texture.faces if isinstance(texture, CubeTexture) else texture.pixels
    return derived(texture, has_alpha, lambda: bool(pixels[..., 3].min() < 255))
