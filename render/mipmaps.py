"""Smaller copies of a picture, averaged as light."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Vec4
from serried.systems.colors import to_linear, to_srgb

_STEPS = 8191  # Enough that the darkest bytes of sRGB stay apart.


class _MipLevels(KernelArguments):
    source = span(u8)
    target = span(u8)
    width: i64
    height: i64
    decode = span(f32)  # By byte.
    encode = span(u8)  # By step.
    weighs_by_alpha: i64


@kernel
def _halve(levels: _MipLevels, begin: int, end: int) -> None:
    """Each pixel is the mean of the area that it covers, so an odd row or column is not lost."""
    width, height = max(levels.width // 2, 1), max(levels.height // 2, 1)
    for y in range(begin, end):
        top, bottom = y * levels.height, (y + 1) * levels.height
        for x in range(width):
            left, right = x * levels.width, (x + 1) * levels.width
            light, alpha = Vec4(0.0, 0.0, 0.0, 0.0), 0.0
            for row in range(top // height, (bottom - 1) // height + 1):
                tall = min(bottom, (row + 1) * height) - max(top, row * height)
                for column in range(left // width, (right - 1) // width + 1):
                    area = f32(tall * (min(right, (column + 1) * width) - max(left, column * width)))
                    at, bytes_, decode = (row * levels.width + column) * 4, levels.source, levels.decode
                    alpha += area * f32(bytes_[at + 3])
                    weight = area * (f32(bytes_[at + 3]) + 0.01) if levels.weighs_by_alpha else area
                    light += (
                        Vec4(decode[bytes_[at]], decode[bytes_[at + 1]], decode[bytes_[at + 2]], 1.0) * weight
                    )
            light *= _STEPS / light.w
            at = (y * width + x) * 4
            for channel in range(3):
                levels.target[at + channel] = levels.encode[min(int(light[channel] + 0.5), _STEPS)]
            levels.target[at + 3] = min(int(alpha / f32(levels.width * levels.height) + 0.5), 255)


def mip_chain(pixels: Array, is_srgb: bool, weighs_by_alpha: bool) -> Iterator[Array]:
    """From the picture itself down to one pixel. Weighing by alpha keeps clear pixels' colours out."""
    decode, encode = np.linspace(0, 1, 256, dtype=np.float32), np.linspace(0, 1, _STEPS + 1)
    if is_srgb:
        decode, encode = to_linear(decode[:, None])[:, 0], to_srgb(encode[:, None])[:, 0]
    encode = np.rint(encode * 255).astype(np.uint8)
    levels = _MipLevels(decode=decode, encode=encode, weighs_by_alpha=weighs_by_alpha)
    yield pixels
    while pixels.shape[:2] != (1, 1):
        height, width, _ = pixels.shape
        smaller = np.empty((max(height // 2, 1), max(width // 2, 1), 4), np.uint8)
        levels.update(source=pixels.reshape(-1), target=smaller.reshape(-1), width=width, height=height)
        _halve(levels, end=len(smaller))
        yield (pixels := smaller)


def premultiplied(pixels: Array) -> Array:
    result = ((pixels * pixels[..., 3:].astype(np.uint16) + 127) // 255).astype(np.uint8)
    result[..., 3] = pixels[..., 3]
    return result


def bled(pixels: Array) -> Array:
    """Clear pixels take a neighbour's colour, or filtering would give each edge a dark fringe."""
    result, is_set = pixels.copy(), pixels[..., 3] > 0
    for colors, known in (result[..., :3], is_set), (result[..., :3].swapaxes(0, 1), is_set.T):
        for target, source in (slice(1, None), slice(-1)), (slice(-1), slice(1, None)):
            takes = known[source] & ~known[target]
            colors[target][takes] = colors[source][takes]
            known[target] |= takes
    return result
