"""KHR_materials_pbrSpecularGlossiness as the nearest metallic-roughness material."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from serried.kernels.records import Array
from serried.render.texture import Texture
from serried.systems.colors import to_linear, to_srgb

_DIELECTRIC = 0.04  # What a surface that is no metal reflects, head on.
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_BAND = 64  # Rows of pixels that are converted at a time, to bound the memory.


def _brightness(color: Array) -> Array:
    return np.sqrt((color * color * _LUMA).sum(axis=-1, keepdims=True))


def _converted(diffuse: Array, specular: Array) -> tuple[Array, Array]:
    """From linear colours, with alpha and glossiness last: an sRGB colour, and 1, roughness and metallic.

    Metallic is the root of the quadratic that makes both models reflect as much, diffusely and specularly.
    """
    scattered, mirrored = diffuse[..., :3], specular[..., :3]
    unmirrored, shine = 1 - mirrored.max(axis=-1, keepdims=True), _brightness(mirrored)
    b = _brightness(scattered) * unmirrored / (1 - _DIELECTRIC) + shine - 2 * _DIELECTRIC
    root = np.sqrt(np.maximum(b * b + 4 * _DIELECTRIC * (shine - _DIELECTRIC), 0))
    metallic = np.where(shine < _DIELECTRIC, 0, (root - b) / (2 * _DIELECTRIC)).clip(0, 1)
    as_paint = scattered * unmirrored / (1 - _DIELECTRIC) / np.maximum(1 - metallic, 1e-4)
    as_metal = (mirrored - _DIELECTRIC * (1 - metallic)) / np.maximum(metallic, 1e-4)
    color = as_paint + (as_metal - as_paint) * metallic**2
    finish = np.concatenate([np.ones_like(metallic), 1 - specular[..., 3:], metallic], axis=-1)
    return to_srgb(np.concatenate([color, diffuse[..., 3:]], axis=-1)), finish


def _resized(texture: Texture | None, size: tuple[int, int]) -> Array:
    if texture is None:
        return np.broadcast_to(np.uint8(255), (size[1], size[0], 4))
    rows, columns = (np.arange(size[axis]) * texture.size[axis] // size[axis] for axis in (1, 0))
    return texture.pixels if texture.size == size else texture.pixels[rows[:, None], columns]


def from_glossiness(
    diffuse: Array, specular: Array, diffuse_map: Texture | None, specular_map: Texture | None
) -> dict[str, Any]:
    """Fields of a `Material`. The two maps are taken to lie on the mesh alike."""
    if specular_map is None and (diffuse_map is None or _brightness(specular[:3]) <= _DIELECTRIC):
        color, (_, roughness, metallic) = _converted(diffuse, specular)
        return {"color": color, "roughness": float(roughness), "metallic": float(metallic)}
    given = [each for each in (diffuse_map, specular_map) if each]
    size = max((each.size for each in given), key=np.prod)
    pixels = _resized(diffuse_map, size), _resized(specular_map, size)
    levels = to_linear(np.repeat(np.arange(256)[:, None] / 255, 4, axis=1)).astype(np.float32)
    colors, finishes = (np.empty((size[1], size[0], width), np.uint8) for width in (4, 3))
    for top in range(0, size[1], _BAND):
        band = slice(top, top + _BAND)
        scattered, mirrored = (levels[each[band], np.arange(4)] for each in pixels)
        colors[band], finishes[band] = (
            np.rint(each * 255) for each in _converted(scattered * diffuse, mirrored * specular)
        )
    return {
        "color": (1, 1, 1, 1),
        "roughness": 1,
        "metallic": 1,
        "color_map": dataclasses.replace(given[0], pixels=colors),
        "metallic_roughness_map": dataclasses.replace(given[-1], pixels=finishes),
    }
