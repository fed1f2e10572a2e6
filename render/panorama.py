"""Light from all around, and the blurred copies of it that rough surfaces reflect."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.texture import MAX_SIDE

ROUGH_LEVELS = (
    5  # The last mipmaps, as in lighting.wgsl. Level n of them is for a roughness of (n / 5) squared.
)
_LEAST_WIDTH, _MOST_WIDTH, _BLURRED_WIDTH = 1024, 4096, 256
_BRIGHTEST = 60_000  # Within a float16.


class Panorama(Asset):
    """Linear light in every direction, of any brightness, as an equirectangular picture.

    Row 0 is straight up, and the middle of the picture is along -z.

    >>> sr.Panorama(np.full((8, 16, 3), 2.5)).light.shape
    (8, 16, 3)
    """

    light: Array

    def check(self) -> None:
        self.light = checks.frozen_array("Panorama.light", self.light, np.float32, None, None, 3)
        checks.size("a Panorama's size", self.light.shape[1::-1], MAX_SIDE)
        if self.light.min() < 0:
            raise InvalidValue("Panorama.light cannot be negative")


def _resized(light: Array, width: int) -> Array:
    from PIL import Image

    method = Image.Resampling.BOX if width <= light.shape[1] else Image.Resampling.BILINEAR
    channels = (Image.fromarray(np.ascontiguousarray(light[..., at])) for at in range(3))
    return np.dstack([np.asarray(each.resize((width, width // 2), method)) for each in channels])


def _polar_angles(rows: int) -> Array:
    return (np.arange(rows) + 0.5) * np.pi / rows


def _blurred(light: Array, roughness: float) -> Array:
    """What GGX reflects when it is seen head on (Karis 2013), summed over every pixel.

    The lobe is the same all along a row, so that sum is a convolution. At a roughness of 1 it is the cosine.
    """
    height, width, _ = light.shape
    polar, around = _polar_angles(height), np.cos(np.arange(width) * 2 * np.pi / width).astype(np.float32)
    level, across = (
        np.outer(each, each).astype(np.float32)[..., None] for each in (np.cos(polar), np.sin(polar))
    )
    facing = level + across * around
    lobe = np.maximum(facing, 0) / ((1 + facing) / 2 * (roughness**4 - 1) + 1) ** 2 * np.sin(polar)[:, None]
    lobe /= lobe.sum(axis=(1, 2), keepdims=True)
    spectrum = np.fft.rfft(lobe).real.transpose(2, 0, 1) @ np.fft.rfft(light, axis=1).transpose(1, 0, 2)
    return np.maximum(np.fft.irfft(spectrum, width, axis=0).transpose(1, 0, 2), 0).astype(np.float32)


def mipmaps_of(panorama: Panorama) -> Iterator[Array]:
    """As RGBA float16, down to 32 pixels across."""
    width = min(max(1 << (panorama.light.shape[1] - 1).bit_length(), _LEAST_WIDTH), _MOST_WIDTH)
    sharp = _resized(np.minimum(panorama.light, 1e18), width)
    for halvings in range(width.bit_length() - ROUGH_LEVELS):
        across, level = width >> halvings, halvings - (width // _LEAST_WIDTH).bit_length() + 1
        sharp = light = _resized(sharp, min(sharp.shape[1], max(across, 128)))
        if across <= _BLURRED_WIDTH:
            light = _resized(_blurred(sharp, (level / ROUGH_LEVELS) ** 2), across)
        yield np.pad(np.minimum(light, _BRIGHTEST), ((0, 0), (0, 0), (0, 1))).astype(np.float16)
