"""Gathering tiles from any number of pictures into one `Tileset`, so that a layer is one draw."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.sprites import MAX_FRAMES, SpriteSheet
from serried.render.texture import MAX_SIDE, Texture
from serried.render.tiles import Tileset, TileShape

_MOST_STEPS = 1024  # Of an animation at an even rate.


class TilesetDraft:
    """Row n of `rows` is tile n: its picture, or -1 for a gap; its frame; size; offset; and opacity."""

    def __init__(self, is_smooth: bool) -> None:
        self._is_smooth, self._rows, self.count = is_smooth, np.full((1, 10), -1.0), 0
        self._pictures: dict[int, tuple[int, Array]] = {}
        self._variants: dict[Any, int] = {}
        self._steps: dict[int, tuple[int, int, float]] = {}
        self.animations: dict[int, list[tuple[int, float]]] = {}
        self.shapes: dict[int, list[TileShape]] = {}
        self.properties: dict[int, dict[str, Any]] = {}

    @property
    def rows(self) -> Array:
        return self._rows[: self.count + 1]

    def _fit(self, last: int) -> None:
        if last > MAX_FRAMES:
            raise InvalidValue(f"tiles are numbered up to {last:,}, and the limit is {MAX_FRAMES:,}")
        if last >= len(self._rows):
            self._rows = np.vstack([self._rows, np.full((last + 1, 10), -1.0)])
        self.count = max(self.count, last)

    def put(
        self, first: int, picture: Array, frames: Any, size: Any = None, offset: Any = 0, opacity: float = 1
    ) -> None:
        frames, (height, width, _) = np.reshape(frames, (-1, 4)), picture.shape
        corners, sizes = frames[:, :2], frames[:, 2:]
        if (
            is_outside := ((corners < 0) | (sizes < 1) | (corners + sizes > (width, height))).any(axis=1)
        ).any():
            frame = frames[is_outside.argmax()].tolist()
            raise InvalidValue(f"the tile at {frame} is not within its picture of {width} x {height}")
        self._fit(first + len(frames) - 1)
        rows = self._rows[first : first + len(frames)]
        rows[:, 0] = self._pictures.setdefault(id(picture), (len(self._pictures), picture))[0]
        rows[:, 1:5], rows[:, 5:7], rows[:, 7:9], rows[:, 9] = frames, size or sizes, offset, opacity

    def put_sheet(
        self, first: int, picture: Array, tile: Any, margin: int, spacing: int, **more: Any
    ) -> None:
        """All the frames that fit, row by row."""
        lefts, tops = (
            np.arange(margin, picture.shape[1 - k] - tile[k] + 1, tile[k] + spacing) for k in (0, 1)
        )
        self._fit(first + len(lefts) * len(tops) - 1)
        self.put(first, picture, np.stack(np.broadcast_arrays(lefts, tops[:, None], *tile), axis=-1), **more)

    def variant(
        self, picture: Array, frame: Any, size: Any = None, offset: Any = 0, opacity: float = 1
    ) -> int:
        """The number of such a tile, which is added if it is new."""
        if (key := (id(picture), frame, size, offset, opacity)) not in self._variants:
            self.put(self.count + 1, picture, frame, size, offset, opacity)
            self._variants[key] = self.count
        return self._variants[key]

    def has(self, numbers: Any) -> Any:
        return np.append(self.rows[:, 0] >= 0, False)[np.minimum(numbers, self.count + 1)]

    def has_one(self, number: int) -> bool:
        return 0 < number <= self.count and self._rows[number, 0] >= 0

    def even_steps(self, tile: int) -> tuple[int, int, float]:
        """For a sprite: an animation's frames again, in a row and at one rate. Its first, count and rate."""
        if tile not in self._steps:
            shown, seconds = zip(*self.animations[tile], strict=True)
            lengths = [round(each * 1000) for each in seconds]
            step = max(math.gcd(*lengths), sum(lengths) / _MOST_STEPS)
            moments = (np.arange(round(sum(lengths) / step)) + 0.5) * step
            first, frames = self.count + 1, np.take(shown, np.cumsum(lengths).searchsorted(moments))
            self._fit(self.count + len(frames))
            self._rows[first : self.count + 1] = self._rows[frames]
            self._steps[tile] = first - 1, len(frames), 1000 / step
        return self._steps[tile]

    @functools.cached_property
    def tileset(self) -> Tileset:
        """Once all the tiles are known."""
        pixels, corners = _packed(
            [each for _, each in self._pictures.values()] or [np.zeros((1, 1, 4), np.uint8)]
        )
        rows = self.rows[1:] if self.count else self.rows
        rows = np.where(rows[:, :1] < 0, (0, 0, 0, 1, 1, 0, 0, 0, 0, 0), rows)
        frames = rows[:, 1:5].astype(np.int32)
        frames[:, :2] += corners[rows[:, 0].astype(int)]
        sheet = SpriteSheet(Texture(pixels, self._is_smooth, "clamp", mipmaps=False), frames)
        return Tileset(
            sheet, self.animations, self.shapes, self.properties, rows[:, 5:7], rows[:, 7:9], rows[:, 9]
        )


def _packed(pictures: list[Array]) -> tuple[Array, Array]:
    """On shelves, the tallest first. Also gives each one's corner."""
    sizes, corners = (
        np.array([each.shape[1::-1] for each in pictures]),
        np.zeros((len(pictures), 2), np.int32),
    )
    width, x, y, bottom = (
        max(sizes[:, 0].max(), min(1.1 * math.sqrt(sizes.prod(axis=1).sum()), MAX_SIDE)),
        0,
        0,
        0,
    )
    for at in np.argsort(-sizes[:, 1], kind="stable").tolist():
        if x + sizes[at, 0] > width:
            x, y = 0, bottom
        corners[at], x, bottom = (x, y), x + sizes[at, 0], max(bottom, y + sizes[at, 1])
    if (extent := (corners + sizes).max(axis=0)).max() > MAX_SIDE:
        raise InvalidValue(
            f"the tilesets' pictures do not fit together in {MAX_SIDE:,} x {MAX_SIDE:,} pixels"
        )
    pixels = np.zeros((*extent[::-1], 4), np.uint8)
    for picture, (x, y), (across, down) in zip(pictures, corners.tolist(), sizes.tolist(), strict=True):
        pixels[y : y + down, x : x + across] = picture
    return pixels, corners
