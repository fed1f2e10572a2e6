"""From a picture to the key of the palette that each pixel matches."""

from __future__ import annotations

import numpy as np

from serried.kernels.records import Array

MAX_CELLS = 1 << 24
CLEAR, UNMATCHED = -1, -2
_SIGNATURES = b"\x89PNG", b"GIF87a", b"GIF89a", b"\xff\xd8\xff", b"II*\0", b"MM\0*"
_WIDEST_EDGE = 3
_PIXELS_AT_ONCE = 1 << 18


def is_picture(data: bytes) -> bool:
    is_bitmap = data.startswith(b"BM") and data[6:10] == bytes(4)
    return data.startswith(_SIGNATURES) or is_bitmap or (data.startswith(b"RIFF") and data[8:12] == b"WEBP")


def packed(pixels: Array) -> Array:
    """Each pixel as 0xRRGGBB."""
    wide = pixels[..., :3].astype(np.int32)
    return wide[..., 0] << 16 | wide[..., 1] << 8 | wide[..., 2]


def matches(pixels: Array, palette: Array, tolerance: int) -> Array:
    """For each pixel a row of `palette`, `CLEAR` if it is less than half opaque, or `UNMATCHED`."""
    codes = packed(pixels)
    colors = np.flatnonzero(np.bincount(codes.ravel()))
    parts = np.stack([colors >> 16, colors >> 8 & 255, colors & 255]).astype(np.int32)
    best, least = np.full(len(colors), UNMATCHED, np.int16), np.full(len(colors), np.inf)
    for number, key in enumerate(palette.astype(np.int32)):
        apart = np.abs(parts - key[:, None])
        distance = np.where(apart.max(axis=0) <= tolerance, (apart * apart).sum(axis=0), np.inf)
        best[distance < least], least = number, np.minimum(least, distance)
    by_color = np.empty(int(colors[-1]) + 1, np.int16)
    by_color[colors] = best
    keys = np.where(pixels[..., 3] < 128, np.int16(CLEAR), by_color[codes])
    if len(palette) > 1:
        _settle_soft_edges(keys, pixels, codes, palette, tolerance)
    return keys


def _settle_soft_edges(keys: Array, pixels: Array, codes: Array, palette: Array, tolerance: int) -> None:
    """A pixel that lies between two keys, both in the picture and in colour, goes to the nearer of them.

    Otherwise a smooth brush would draw a ring of `other` around everything. A colour that fills two pixels by
    two was meant, and is left alone.
    """
    corner = codes[:-1, :-1]
    is_block = np.pad((corner == codes[1:, :-1]) & (corner == codes[:-1, 1:]) & (corner == codes[1:, 1:]), 1)
    is_meant = is_block[:-1, :-1] | is_block[1:, :-1] | is_block[:-1, 1:] | is_block[1:, 1:]
    around = np.pad(keys, _WIDEST_EDGE, constant_values=CLEAR)
    doubtful = np.argwhere((keys == UNMATCHED) & ~is_meant)
    for start in range(0, len(doubtful), _PIXELS_AT_ONCE):
        rows, columns = doubtful[start : start + _PIXELS_AT_ONCE].T
        color, least = pixels[rows, columns, :3].astype(np.float32), np.full(len(rows), tolerance + 0.5)
        for down, right in (0, 1), (1, 0), (1, 1), (1, -1):
            a, b = (_first_match(around, rows, columns, way * down, way * right) for way in (1, -1))
            at = np.flatnonzero((a >= 0) & (b >= 0) & (a != b))
            offset, span = color[at] - palette[a[at]], palette[b[at]] - palette[a[at]]
            share = ((offset * span).sum(axis=1) / (span * span).sum(axis=1)).clip(0, 1)
            error = np.abs(offset - share[:, None] * span).max(axis=1, initial=0)
            is_better = error < least[at]
            at, share = at[is_better], share[is_better]
            keys[rows[at], columns[at]], least[at] = np.where(share < 0.5, a[at], b[at]), error[is_better]


def _first_match(around: Array, rows: Array, columns: Array, down: int, right: int) -> Array:
    found = np.full(len(rows), UNMATCHED, np.int16)
    for steps in range(1, _WIDEST_EDGE + 1):
        there = around[rows + _WIDEST_EDGE + steps * down, columns + _WIDEST_EDGE + steps * right]
        found = np.where(found == UNMATCHED, there, found)
    return found
