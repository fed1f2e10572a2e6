"""Checks for arguments and for the fields of assets. Each returns the value in its stored form."""

from __future__ import annotations

import math
import numbers
from collections.abc import Collection
from typing import Any, TypeVar

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, suggest
from serried.kernels.records import Array

T = TypeVar("T")


def number(subject: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not isinstance(value, (float, int, numbers.Real)):
        raise InvalidType(f"{subject} must be a number, not {value!r:.60}")
    if not (low <= float(value) <= high and math.isfinite(value)):
        limits = f"from {low:g} to {high:g}" if high < math.inf else f"finite and at least {low:g}"
        raise InvalidValue(f"{subject} must be {'finite' if low == -high else limits}, not {value}")
    return float(value)


def whole_number(subject: str, value: Any, low: int, high: int) -> int:
    if type(value) is not int and (not isinstance(value, numbers.Integral) or isinstance(value, bool)):
        raise InvalidType(f"{subject} must be a whole number, not {value!r:.60}")
    if not low <= int(value) <= high:
        raise InvalidValue(f"{subject} must be from {low:,} to {high:,}, not {int(value):,}")
    return int(value)


def choice(subject: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        known = ", ".join(map(repr, choices))
        raise InvalidValue(
            f"{subject} must be one of {known}, not {value!r:.60}.{suggest(str(value), choices)}"
        )
    return value


def instance(subject: str, value: Any, cls: type[T]) -> T:
    if not isinstance(value, cls):
        raise InvalidType(f"{subject} must be a {cls.__name__}, not {value!r:.60}")
    return value


def frozen_array(subject: str, value: Any, dtype: Any, *shape: int | None) -> Array:
    """A read-only copy, with finite values that fit `dtype`. None in `shape` stands for any length."""
    wanted = f"({', '.join('n' if each is None else str(each) for each in shape)})"
    try:
        given = np.asarray(value)
    except ValueError:
        raise InvalidValue(f"{subject} must have shape {wanted}, and its rows differ in length") from None
    if given.shape == (0,) and len(shape) > 1:
        given = np.zeros([each or 0 for each in shape], dtype)
    is_whole = np.dtype(dtype).kind != "f"
    if given.size and given.dtype.kind not in ("biu" if is_whole else "biuf"):
        raise InvalidType(f"{subject} must hold {'whole ' if is_whole else ''}numbers, not {given.dtype}")
    if given.ndim != len(shape) or any(a not in (None, b) for a, b in zip(shape, given.shape, strict=True)):
        raise InvalidValue(f"{subject} must have shape {wanted}, not {given.shape}")
    limits: Any = np.iinfo(dtype) if is_whole else np.finfo(dtype)
    if given.size and not float(limits.min) <= given.min().item() <= given.max().item() <= float(limits.max):
        exact = given.astype(np.float64)
        place = tuple(np.argwhere(~((exact >= limits.min) & (exact <= limits.max)))[0].tolist())
        raise InvalidValue(f"{subject} has {given[place]} in row {place[0] if place else 0}")
    stored = np.array(given, dtype, order="C")
    stored.flags.writeable = False
    return stored


def size(subject: str, value: Any, largest: int) -> tuple[int, int]:
    """A width and a height, in pixels."""
    if isinstance(value, str) or not hasattr(value, "__len__") or len(value) != 2:
        raise InvalidType(f"{subject} must be a width and a height, not {value!r:.60}")
    width, height = value
    if type(width) is type(height) is int and 0 < width <= largest and 0 < height <= largest:
        return width, height
    width, height = (whole_number(f"each side of {subject}", each, 1, largest) for each in value)
    return width, height
