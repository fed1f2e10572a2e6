"""A texture that holds the lines of text on the screen, each drawn once at the size at which it shows."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any, NamedTuple

from serried.ecs.errors import InvalidValue
from serried.render.gpu import Gpu
from serried.render.overlay.font import Font

Key = tuple[Font, int, str, float]  # With the font's version, the line, and its size in pixels.
LONGEST_LINE = 2000  # Pixels. A longer one is drawn smaller, and stretched.
_LARGEST = 8192


class AtlasEntry(NamedTuple):
    source: tuple[int, int, int, int]
    left: int
    top: int
    advance: float


class Atlas:
    """Lines lie on shelves. When it is full it starts afresh, with only those that are still wanted."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._start(512)

    def _start(self, side: int) -> None:
        self.side, self._x, self._y, self._tallest = side, 0, 0, 0
        self.placed: dict[Key, AtlasEntry] = {}
        usage = "TEXTURE_BINDING|COPY_DST"
        self._texture = self._gpu.texture("text", (side, side), format="r8unorm", usage=usage)
        self.view: Any = self._texture.create_view()

    def hold(self, keys: Collection[Key]) -> None:
        side = self.side
        while not all(key in self.placed or self._add(key) for key in keys):
            if side > _LARGEST:
                raise InvalidValue(f"the overlay's text covers more than {_LARGEST} x {_LARGEST} pixels")
            self._start(side)
            side *= 2

    def _add(self, key: Key) -> bool:
        font, _, line, pixels = key
        picture, left, top, advance = font._picture(line, pixels)
        height, width = picture.shape
        if self._x + width > self.side:
            self._x, self._y, self._tallest = 0, self._y + self._tallest, 0
        if width > self.side or self._y + height > self.side:
            return False
        self._gpu.write_pixels(self._texture, picture, (self._x, self._y, 0))
        self.placed[key] = AtlasEntry((self._x, self._y, width, height), left, top, advance)
        self._x, self._tallest = self._x + width, max(self._tallest, height)
        return True
