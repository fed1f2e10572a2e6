"""One value as the bytes of its cell, for the usual spellings. NumPy would take ten times as long.

A packer gives None for all else, good or bad, and `Field.convert` then decides.
"""

from __future__ import annotations

import functools
import math
import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs.schema.field_types import FieldType
from serried.kernels.vectors import Quat, Vec2, Vec3, Vec4

Packer = Callable[[Any], bytes | None]
_SEQUENCES = frozenset((tuple, list, Vec2, Vec3, Vec4, Quat))
_NUMBERS = frozenset((int, float))
_LARGEST = 1e38  # It fits a float32.


def packer_for(kind: FieldType, low: Any, high: Any, is_limited: bool) -> Packer:
    if kind.holds or (kind.shape and (is_limited or not kind.vector)):
        return lambda value: None
    pack = struct.Struct(f"{math.prod(kind.shape)}{kind.dtype.char}").pack
    if kind.name == "color":
        return _color_packer(pack, kind.parse)
    if kind.vector:
        return _vector_packer(pack, *((1e-5, 1e5) if kind.vector is Quat else (0.0, _LARGEST)))
    if kind.choices:
        choices, cells = (
            kind.choices,
            {member: pack(member) for member in kind.choices if low <= member <= high},
        )
        return lambda value: cells.get(value) if type(value) is choices else None
    if kind.dtype.kind == "b":
        return lambda value: pack(value) if type(value) is bool else None
    types = _NUMBERS if kind.dtype.kind == "f" else frozenset([int])
    low, high = max(low, -_LARGEST), min(high, _LARGEST)
    return lambda value: pack(value) if type(value) in types and low <= value <= high else None


def _vector_packer(pack: Callable[..., bytes], shortest: float, longest: float) -> Packer:
    def packed(parts: Any) -> bytes | None:
        if type(parts) not in _SEQUENCES:
            if type(parts) is not np.ndarray or parts.ndim != 1:
                return None
            parts = parts.tolist()
        try:
            return pack(*parts) if shortest <= math.hypot(*parts) < longest else None
        except (TypeError, ValueError, OverflowError, struct.error):
            return None

    return packed


def _color_packer(pack: Callable[..., bytes], parse: Any) -> Packer:
    @functools.lru_cache(256)
    def named(text: str) -> bytes | None:
        try:
            return pack(*parse(text))
        except ValueError:
            return None

    def packed(value: Any) -> bytes | None:
        if type(value) is str:
            return named(value)
        if type(value) not in _SEQUENCES or len(value) not in (3, 4):
            return None
        parts = (*value, 1.0)[:4]
        return pack(*parts) if all(type(each) in _NUMBERS and 0 <= each <= 1 for each in parts) else None

    return packed
