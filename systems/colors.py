"""Colours. Users give them in sRGB, as a colour picker does; light is added up in linear space."""

from __future__ import annotations

import re
from typing import Annotated, Any

import numpy as np

from serried.ecs.errors import InvalidValue, suggest
from serried.ecs.plugin import FieldType
from serried.kernels.records import Array
from serried.kernels.vectors import Vec4

Rgba = tuple[float, float, float, float]
WHITE: Rgba = 1.0, 1.0, 1.0, 1.0
_HEX = re.compile(r"#([0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})")
_SPELLINGS = "a colour: '#rrggbb', a CSS name, or 3 or 4 numbers from 0 to 1"


def _from_text(text: str) -> list[float]:
    code = text.strip().lower()
    if not code.startswith("#"):
        from PIL import ImageColor

        if code not in ImageColor.colormap:
            raise ValueError(f"must be {_SPELLINGS}, not '{text}'.{suggest(code, ImageColor.colormap)}")
        return [part / 255 for part in ImageColor.getrgb(code)]
    if not _HEX.fullmatch(code):
        raise ValueError(f"must be {_SPELLINGS}, not '{text}'")
    digits = code[1:] if len(code) > 5 else "".join(digit * 2 for digit in code[1:])
    return [part / 255 for part in bytes.fromhex(digits)]


def _parsed(value: Any) -> Array:
    """One colour or many, with alpha."""
    given = np.asarray(_from_text(value) if isinstance(value, str) else value)
    if given.dtype.kind == "U":
        spellings, positions = np.unique(given, return_inverse=True)
        return np.array([_parsed(each) for each in spellings.tolist()])[positions]
    if not given.size:
        return given
    if given.dtype.kind not in "fiu" or given.shape[-1:] not in ((3,), (4,)):
        raise ValueError(f"must be {_SPELLINGS}, not {value!r:.60}")
    if not (given.min() >= 0 and given.max() <= 1):
        hint = "; divide by 255" if 2 <= given.max() <= 255 else ""
        raise ValueError(f"must have parts from 0 to 1, not {given.min():g} to {given.max():g}{hint}")
    return given if given.shape[-1] == 4 else np.concatenate([given, np.ones_like(given[..., :1])], axis=-1)


# A field of sRGB and alpha. It takes "#rrggbb", a CSS name, or three or four numbers from 0 to 1.
color = Annotated[Any, FieldType("color", np.dtype(np.float32), (4,), vector=Vec4, parse=_parsed)]


def rgba(value: Any, subject: str = "color") -> Rgba:
    """One colour, in any spelling, as four floats in sRGB."""
    try:
        red, green, blue, alpha = map(float, _parsed(value))
    except ValueError as error:
        reason = error if str(error).startswith("must") else f"must be {_SPELLINGS}, not {value!r:.60}"
        raise InvalidValue(f"{subject} {reason}") from None
    except TypeError:
        raise InvalidValue(f"{subject} takes one colour, not {value!r:.60}") from None
    return red, green, blue, alpha


def to_linear(colors: Any) -> Array:
    """From sRGB. A fourth part is alpha, and stays."""
    result = np.array(colors, np.float32)
    light = result[..., :3]
    light[...] = np.where(light <= 0.04045, light / 12.92, ((np.abs(light) + 0.055) / 1.055) ** 2.4)
    return result


def to_srgb(colors: Any) -> Array:
    """The inverse of `to_linear`, held to the range from 0 to 1."""
    result = np.clip(np.array(colors, np.float32), 0, 1)
    light = result[..., :3]
    light[...] = np.clip(
        np.where(light <= 0.0031308, light * 12.92, 1.055 * light ** (1 / 2.4) - 0.055), 0, 1
    )
    return result
