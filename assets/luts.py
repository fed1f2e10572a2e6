"""Colour look-up tables from .cube files, as Adobe specifies them and as Resolve writes them."""

from __future__ import annotations

import math
from pathlib import Path

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.files import read_text
from serried.kernels.records import Array
from serried.render.passes.grading import color_lut
from serried.render.texture import Texture

_MAX_BYTES = 1 << 27
_LARGEST, _SIZE_FOR_CURVES = 128, 64
_SIZES = {"LUT_1D_SIZE": 65_536, "LUT_3D_SIZE": 256}
# How many numbers follow each.
_KEYWORDS = {"DOMAIN_MIN": 3, "DOMAIN_MAX": 3, "LUT_1D_INPUT_RANGE": 2, "LUT_3D_INPUT_RANGE": 2}
_KEYWORDS |= dict.fromkeys(_SIZES, 1)


def _numbers(words: list[str], count: int, path: Path, line: int) -> list[float]:
    try:
        if len(words) == count and math.isfinite(sum(numbers := list(map(float, words)))):
            return numbers
    except ValueError:
        pass
    raise InvalidValue(
        f"{path}:{line}: expected {count} number{'s' * (count > 1)}, not '{' '.join(words):.60}'"
    )


def _parsed(path: Path) -> tuple[dict[str, list[float]], Array]:
    settings, rows = {}, list[float]()
    for line, text in enumerate(read_text(path, _MAX_BYTES).split("\n"), 1):
        if not (words := text.partition("#")[0].split()):
            continue
        if rows or not words[0][0].isalpha():
            rows += _numbers(words, 3, path, line)
        elif (keyword := words[0].upper()) in _KEYWORDS:  # The others, such as TITLE, change no colour.
            size, *_ = settings[keyword] = _numbers(words[1:], _KEYWORDS[keyword], path, line)
            if keyword in _SIZES and not (size.is_integer() and 2 <= size <= _SIZES[keyword]):
                raise InvalidValue(
                    f"{path}:{line}: {keyword} is a whole number from 2 to {_SIZES[keyword]:,}"
                )
    return settings, np.reshape(rows, (-1, 3))


def read_lut(path: Path) -> Texture:
    """A file may have a curve for each channel, a lattice, or both. The curves apply first."""
    settings, rows = _parsed(path)
    length, side = (int(settings.get(keyword, [0])[0]) for keyword in _SIZES)
    if not (length or side):
        raise InvalidValue("it lacks LUT_3D_SIZE or LUT_1D_SIZE before its colours")
    if len(rows) != length + side**3:
        raise InvalidValue(f"it has {len(rows):,} colours, and its size calls for {length + side**3:,}")
    domain = settings.get("DOMAIN_MIN", [0]), settings.get("DOMAIN_MAX", [1])

    def places(colors: Array, table: str, size: int) -> Array:
        low, high = map(np.array, settings.get(f"LUT_{table}_INPUT_RANGE", domain))
        if (high <= low).any():
            raise InvalidValue("its domain must end above where it begins")
        return ((colors - low) / (high - low)).clip(0, 1) * (size - 1)

    def grade(colors: Array) -> Array:
        if length:
            along = places(colors, "1D", length).T
            colors = np.column_stack(
                [np.interp(along[c], np.arange(length), rows[:length, c]) for c in range(3)]
            )
        if not side:
            return colors
        at, lattice = places(colors, "3D", side), rows[length:]
        low = np.minimum(at.astype(np.int64), side - 2)
        return sum(
            lattice[(low + corner) @ (1, side, side**2)] * (1 - abs(low + corner - at)).prod(axis=1)[:, None]
            for corner in np.ndindex(2, 2, 2)
        )

    with np.errstate(all="ignore"):
        return color_lut(grade, min(max(side, _SIZE_FOR_CURVES if length else 0), _LARGEST))
