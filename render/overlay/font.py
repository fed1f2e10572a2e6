"""Typefaces, and the measuring and drawing of lines of text with FreeType."""

from __future__ import annotations

import functools
import io
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.asset import Asset
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array

_MEASURED_AT = 256  # Pixels. Text is measured at one size, so that a layout holds at any scale.


class Font(Asset):
    """The bytes of a TrueType, OpenType or WOFF file. With none it is Aileron, which Pillow carries."""

    data: bytes | None = None

    def check(self) -> None:
        if self.data is not None:
            checks.instance("Font.data", self.data, bytes)
            try:
                self._face(_MEASURED_AT)
            except OSError as error:
                raise InvalidValue(f"it is not a font that FreeType reads ({error})") from None

    @functools.cached_property
    def _face(self) -> Any:
        from PIL import ImageFont

        data = self.data

        @functools.lru_cache(maxsize=32)
        def at_size(pixels: float) -> Any:
            return (
                ImageFont.load_default(pixels)
                if data is None
                else ImageFont.truetype(io.BytesIO(data), pixels)
            )

        return at_size

    @functools.cached_property
    def _width(self) -> Any:
        """Of a line, at size 1."""
        face = self._face(_MEASURED_AT)
        return functools.lru_cache(maxsize=4096)(lambda line: face.getlength(line) / _MEASURED_AT)

    @functools.cached_property
    def _metrics(self) -> tuple[float, float]:
        """From the top of a line to its baseline, and to the top of the next, at size 1."""
        ascent, descent = self._face(_MEASURED_AT).getmetrics()
        return ascent / _MEASURED_AT, (ascent + descent) / _MEASURED_AT

    def _lines(self, text: str, room: float | None) -> list[str]:
        """Broken at spaces, or within a word that is too long, to fit `room` at size 1."""
        lines = []
        for paragraph in text.expandtabs(4).splitlines() or [""]:
            line = None
            for word in [paragraph] if room is None else paragraph.split(" "):
                if line is not None and room is not None and self._width(f"{line} {word}") <= room:
                    line = f"{line} {word}"
                    continue
                lines += [] if line is None else [line]
                while room is not None and len(word) > 1 and self._width(word) > room:
                    cut = next(at for at in range(1, len(word)) if self._width(word[: at + 1]) > room)
                    lines.append(word[:cut])
                    word = word[cut:]
                line = word
            lines.append(line or "")
        return lines

    def _picture(self, line: str, pixels: float) -> tuple[Array, int, int, float]:
        """Coverage with a clear border; its corner, from the baseline's start; and the line's advance."""
        from PIL import Image, ImageDraw

        face = self._face(pixels)
        left, top, right, bottom = map(int, face.getbbox(line, anchor="ls"))
        image = Image.new("L", (right - left + 2, bottom - top + 2))
        ImageDraw.Draw(image).text((1 - left, 1 - top), line, 255, face, "ls")
        return np.asarray(image), left - 1, top - 1, face.getlength(line)


@functools.cache
def default_font() -> Font:
    return Font()
