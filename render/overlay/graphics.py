"""The calls that draw on the overlay. They only make a list, and need no graphics device."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from serried.ecs import AssetTable, checks
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue
from serried.render.overlay.font import Font, default_font
from serried.render.sprites import texture_and_frames
from serried.render.texture import MAX_SIDE, Picture
from serried.systems.colors import WHITE, Rgba, rgba
from serried.systems.curves import curve_through

BOX, ARC, PATH, IMAGE, TEXT = range(5)
ALIGNMENTS = {"left": 0.0, "center": 0.5, "right": 1.0}
BASELINES = {"top": 0.0, "middle": 0.5, "bottom": 1.0, "baseline": 0.0}
MAX_TEXT, MAX_POINTS = 100_000, 100_000
_CURVE_PIECES = 12
_UNMOVED, _UNCLIPPED = (1.0, 0.0, 0.0, 1.0, 0.0, 0.0), (-1e9, -1e9, 1e9, 1e9)
_known_color = functools.lru_cache(maxsize=1024)(rgba)


def _checked(call: str, *numbers: Any) -> None:
    try:
        if math.hypot(*numbers) < 1e9:
            return
    except TypeError:
        raise InvalidType(f"{call}() takes numbers, not {numbers!r:.80}") from None
    raise InvalidValue(f"{call}() takes finite numbers under a billion, not {numbers!r:.80}")


class Graphics:
    """A drawing of `size` logical pixels, with y downward, which is scaled to fit the picture and centred.

    A `stroke` is the width of an outline; 0 fills. Angles are radians, clockwise from the right.

    >>> graphics = sr.Graphics()
    >>> graphics.rect(8, 8, 100, 12, "crimson", radius=4)
    >>> graphics.text("Score 12", 760, 8, align="right")
    """

    def __init__(self, size: tuple[int, int] = (768, 432), *, pixel_perfect: bool = False) -> None:
        self.size: tuple[int, int] = checks.size("the overlay's size", size, MAX_SIDE)
        self.pixel_perfect = pixel_perfect  # Whether it is scaled by whole numbers only.
        self.assets = AssetTable()  # Where the names of images and fonts are found.
        self.clear()

    def __repr__(self) -> str:
        return f"<graphics of {self.size[0]} x {self.size[1]}, with {len(self._items):,} shapes>"

    def clear(self) -> None:
        """Erase all, and reset the transform, the clip and `alpha`."""
        self.alpha = 1.0  # It multiplies that of all that is drawn from now on. A fade may overshoot.
        self._matrix, self._clip = _UNMOVED, _UNCLIPPED
        self._stack: list[Any] = []
        self._items: list[tuple[Any, ...]] = []

    def placement(self, size: tuple[int, int]) -> tuple[float, float, float]:
        """The scale, and the left and the top in pixels, at which it lies on a picture of `size`."""
        scale = min(size[0] / self.size[0], size[1] / self.size[1])
        scale = math.floor(scale) if self.pixel_perfect and scale >= 1 else scale
        return scale, (size[0] - self.size[0] * scale) // 2, (size[1] - self.size[1] * scale) // 2

    def to_logical(self, pixel: Any, size: tuple[int, int]) -> tuple[float, float]:
        """Where on the drawing a pixel of a picture of `size` is, such as the mouse."""
        scale, left, top = self.placement(size)
        return (pixel[0] - left) / scale, (pixel[1] - top) / scale

    def push(self) -> None:
        """Remember the transform, the clip and `alpha`, for `pop`."""
        self._stack.append((self._matrix, self._clip, self.alpha))

    def pop(self) -> None:
        """Go back to the transform, clip and alpha of the last `push`."""
        if not self._stack:
            raise InvalidState("pop() has no push() to go back to")
        self._matrix, self._clip, self.alpha = self._stack.pop()

    @contextlib.contextmanager
    def saved(self) -> Iterator[None]:
        """`push` and `pop` around a `with` block."""
        depth, state = len(self._stack), (self._matrix, self._clip, self.alpha)
        try:
            yield
        finally:
            del self._stack[depth:]
            self._matrix, self._clip, self.alpha = state

    def translate(self, x: float, y: float) -> None:
        """Move what is drawn from now on."""
        _checked("translate", x, y)
        a, b, c, d, e, f = self._matrix
        self._matrix = a, b, c, d, e + a * x + c * y, f + b * x + d * y

    def rotate(self, angle: float) -> None:
        """Turn what is drawn from now on, clockwise in radians."""
        _checked("rotate", angle)
        (a, b, c, d, e, f), cos, sin = self._matrix, math.cos(angle), math.sin(angle)
        self._matrix = a * cos + c * sin, b * cos + d * sin, c * cos - a * sin, d * cos - b * sin, e, f

    def scale(self, x: float, y: float | None = None) -> None:
        """Scale what is drawn from now on, by one factor or by one for each axis."""
        _checked("scale", x, y := x if y is None else y)
        a, b, c, d, e, f = self._matrix
        self._matrix = a * x, b * x, c * y, d * y, e, f

    def clip(self, x: float, y: float, width: float, height: float) -> None:
        """Draw only within the upright rectangle around this one, until the next `pop`."""
        _checked("clip", x, y, width, height)
        a, b, c, d, e, f = self._matrix
        corners = [(u, v) for u in (x, x + width) for v in (y, y + height)]
        xs, ys = [a * u + c * v + e for u, v in corners], [b * u + d * v + f for u, v in corners]
        left, top, right, bottom = self._clip
        self._clip = max(left, min(xs)), max(top, min(ys)), min(right, max(xs)), min(bottom, max(ys))

    def _add(self, kind: int, color: Any, *details: Any) -> None:
        try:
            parts: Rgba = _known_color(color)
        except TypeError:
            parts = rgba(color)
        alpha = self.alpha if self.alpha == 1 else min(max(checks.number("Graphics.alpha", self.alpha), 0), 1)
        self._items.append((kind, self._matrix, self._clip, (*parts[:3], parts[3] * alpha), *details))

    def rect(
        self,
        x: float,
        y: float,
        width: float,
        height: float,
        color: Any = WHITE,
        *,
        radius: float = 0,
        stroke: float = 0,
    ) -> None:
        """From its top left corner: filled or, with a `stroke`, outlined. `radius` rounds it."""
        _checked("rect", x, y, width, height, radius, stroke)
        half = abs(width) / 2, abs(height) / 2
        if stroke > 0 or min(half) > 0:
            self._add(
                BOX, color, x + width / 2, y + height / 2, *half, min(max(radius, 0), *half), max(stroke, 0)
            )

    def circle(self, x: float, y: float, radius: float, color: Any = WHITE, *, stroke: float = 0) -> None:
        """About (x, y): filled or, with a `stroke`, outlined."""
        _checked("circle", x, y, radius)
        self.rect(x - radius, y - radius, 2 * radius, 2 * radius, color, radius=abs(radius), stroke=stroke)

    def arc(
        self,
        x: float,
        y: float,
        radius: float,
        start: float,
        end: float,
        color: Any = WHITE,
        *,
        stroke: float = 0,
    ) -> None:
        """Filled, it is a slice of a pie."""
        _checked("arc", x, y, radius, start, end, stroke)
        if abs(end - start) >= math.tau:
            self.circle(x, y, radius, color, stroke=stroke)
        elif end != start:
            self._add(ARC, color, x, y, abs(radius), (start + end) / 2, abs(end - start) / 2, max(stroke, 0))

    def line(
        self, x: float, y: float, to_x: float, to_y: float, color: Any = WHITE, *, stroke: float = 1
    ) -> None:
        """With round ends."""
        _checked("line", x, y, to_x, to_y, stroke)
        matrix, radius = self._matrix, max(stroke, 0) / 2
        self.translate(x, y)
        self.rotate(math.atan2(to_y - y, to_x - x))
        try:
            self.rect(
                -radius, -radius, math.hypot(to_x - x, to_y - y) + stroke, 2 * radius, color, radius=radius
            )
        finally:
            self._matrix = matrix

    def path(
        self,
        points: Any,
        color: Any = WHITE,
        *,
        stroke: float = 0,
        closed: bool = False,
        smooth: bool = False,
        holes: Sequence[Any] = (),
    ) -> None:
        """Straight from point to point or, if `smooth`, a curve through them. A fill is even-odd."""
        _checked("path", stroke)
        closed, segments = closed or stroke <= 0, []
        for outline in points, *holes:
            corners = checks.frozen_array("a path's points", outline, np.float32, None, 2)
            checks.whole_number("the number of a path's points", len(corners), 0, MAX_POINTS)
            corners = curve_through(corners, _CURVE_PIECES, closed) if smooth and len(corners) else corners
            joined = np.hstack([corners, np.roll(corners, -1, axis=0)])
            segments.append(joined if closed else joined[:-1])
        if data := np.concatenate(segments, dtype=np.float32).tobytes():
            self._add(PATH, color, data, max(stroke, 0))

    def image(
        self,
        image: Picture | str,
        x: float,
        y: float,
        width: float | None = None,
        height: float | None = None,
        *,
        frame: int = 0,
        color: Any = WHITE,
    ) -> None:
        """A texture, or a frame of a sprite sheet. A side that is left out keeps the picture's shape."""
        picture = checks.instance("an image", self.assets.resolve(image, Picture), Picture)
        texture, frames = texture_and_frames(picture)
        source = tuple(frames[checks.whole_number("frame", frame, 0, 1 << 62) % len(frames)].tolist())
        _checked("image", x, y, width or 0, height or 0)
        if width is None:
            width = source[2] * (1 if height is None else height / source[3])
        height = source[3] * width / source[2] if height is None else height
        self._add(IMAGE, color, x, y, width, height, texture, texture.version, source)

    def text(
        self,
        text: object,
        x: float,
        y: float,
        color: Any = WHITE,
        *,
        size: float = 16,
        font: Font | str | None = None,
        align: str = "left",
        baseline: str = "top",
        width: float | None = None,
    ) -> None:
        """`align` and `baseline` say which point of the text is at (x, y). It wraps at `width`."""
        _checked("text", x, y)
        face, lines = self._laid_out(text, size, font, width)
        ascent, pitch = (each * size for each in face._metrics)
        across = ALIGNMENTS[checks.choice("align", align, ALIGNMENTS)]
        y -= pitch * len(lines) * BASELINES[checks.choice("baseline", baseline, BASELINES)]
        y += 0 if baseline == "baseline" else ascent
        for at, line in enumerate(lines):
            if line.strip():
                self._add(TEXT, color, x, y + at * pitch, across, line, size, face, face.version)

    def measure(
        self, text: object, *, size: float = 16, font: Font | str | None = None, width: float | None = None
    ) -> tuple[float, float]:
        """The width and the height that `text` would take."""
        face, lines = self._laid_out(text, size, font, width)
        return max(map(face._width, lines)) * size, len(lines) * face._metrics[1] * size

    def _laid_out(self, text: object, size: float, font: Any, width: float | None) -> tuple[Font, list[str]]:
        face = (
            default_font()
            if font is None
            else checks.instance("a font", self.assets.resolve(font, Font), Font)
        )
        size = checks.number("the size of text", size, 0.01, 1e5)
        checks.whole_number("the length of a text", len(words := str(text)), 0, MAX_TEXT)
        return face, face._lines(words, None if width is None else checks.number("width", width, 0) / size)


def set_matrix(graphics: Graphics, matrix: Any) -> None:
    """In place of all that `translate`, `rotate` and `scale` have done."""
    graphics._matrix = matrix
