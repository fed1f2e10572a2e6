"""Typefaces, and the measuring and drawing of lines of text with FreeType."""

from __future__ import annotations

import bisect
import contextlib
import functools
import io
import os
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array

_MEASURED_AT = 256  # Pixels. Text is measured at one size, so that a layout holds at any scale.
_LONG_WORD = 64
_SYSTEM_FONTS = (
    "arial.ttf",
    "Arial.ttf",
    "LiberationSans-Regular.ttf",
    "NotoSans-Regular.ttf",
    "DejaVuSans.ttf",
)


class Font(Asset):
    """The bytes of a TrueType, OpenType or WOFF file.

    With none it is Aileron, which Pillow carries. That has only ASCII, so a line with other letters takes
    the system's plain sans-serif, or failing that loses its accents.
    """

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
        faces, is_default = self._face, self.data is None

        @functools.lru_cache(maxsize=4096)
        def width(line: str) -> float:
            face, line = _face_for(line, faces, is_default, _MEASURED_AT)
            return face.getlength(line) / _MEASURED_AT

        return width

    @functools.cached_property
    def _metrics(self) -> tuple[float, float]:
        """From the top of a line to its baseline, and to the top of the next, at size 1."""
        ascent, descent = self._face(_MEASURED_AT).getmetrics()
        return ascent / _MEASURED_AT, (ascent + descent) / _MEASURED_AT

    def _lines(self, text: str, room: float | None) -> list[str]:
        """Broken at spaces, or within a word that is too long, to fit `room` at size 1."""
        lines: list[str] = []
        for paragraph in text.expandtabs(4).splitlines() or [""]:
            line = None
            for word in [paragraph] if room is None else paragraph.split(" "):
                if line is not None and room is not None and self._width(f"{line} {word}") <= room:
                    line = f"{line} {word}"
                    continue
                lines += [] if line is None else [line]
                while room is not None and (cut := self._letters_within(word, room)) < len(word):
                    lines.append(word[:cut])
                    word = word[cut:]
                line = word
            lines.append(line or "")
        return lines

    def _letters_within(self, word: str, room: float) -> int:
        """At least one. It measures little more than fits, since a word may be a whole text."""
        tried = _LONG_WORD
        while self._width(word[:tried]) <= room:
            if tried >= len(word):
                return len(word)
            tried *= 2
        return max(bisect.bisect(range(1, tried), room, key=lambda count: self._width(word[:count])), 1)

    def _picture(self, line: str, pixels: float) -> tuple[Array, int, int, float]:
        """Coverage with a clear border; its corner, from the baseline's start; and the line's advance."""
        from PIL import Image, ImageDraw

        face, line = _face_for(line, self._face, self.data is None, pixels)
        left, top, right, bottom = map(int, face.getbbox(line, anchor="ls"))
        image = Image.new("L", (right - left + 2, bottom - top + 2))
        ImageDraw.Draw(image).text((1 - left, 1 - top), line, 255, face, "ls")
        return np.asarray(image), left - 1, top - 1, face.getlength(line)


def _face_for(line: str, faces: Any, is_default: bool, pixels: float) -> tuple[Any, str]:
    if not is_default or line.isascii():
        return faces(pixels), line
    if system := _system_font():
        return system._face(pixels), line
    return faces(pixels), "".join(
        each for each in unicodedata.normalize("NFKD", line) if not unicodedata.combining(each)
    )


@functools.cache
def _system_font() -> Font | None:
    from PIL import ImageFont

    for name in _SYSTEM_FONTS:
        with contextlib.suppress(OSError):
            return Font(Path(os.fsdecode(ImageFont.truetype(name).path)).read_bytes())  # type: ignore[arg-type]
    return None


@functools.cache
def default_font() -> Font:
    return Font()
