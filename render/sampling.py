"""Which filters and wrapping a texture is read with."""

from __future__ import annotations

from typing import NamedTuple

from serried.render.texture import CubeTexture, Texture


class Sampling(NamedTuple):
    mag_filter: str
    min_filter: str
    mipmap_filter: str | None  # None reads only the picture itself.
    wrap: tuple[str, str] = ("clamp", "clamp")


SMOOTH, CRISP = Sampling("linear", "linear", "linear"), Sampling("nearest", "nearest", "nearest")


def sampling_of(texture: Texture | CubeTexture, is_2d: bool) -> Sampling:
    """In 2D, pixel art keeps to its own colours. On a surface that recedes it would shimmer if it did."""
    usual = SMOOTH if texture.smooth else CRISP
    if isinstance(texture, CubeTexture):
        return usual
    mipmap_filter = texture.mipmap_filter or (usual.mipmap_filter if texture.smooth or not is_2d else None)
    return Sampling(usual.mag_filter, texture.min_filter or usual.min_filter, mipmap_filter, texture.wrap)
