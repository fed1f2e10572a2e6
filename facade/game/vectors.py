"""Vectors as the classes of a game take and give them: two numbers stand for x and y."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.vectors import Vec3, linked

Triple = tuple[float, float, float]
_LARGEST = float(np.finfo(np.float32).max)


def in_space(vector: Any, z: float = 0.0) -> Any:
    """For a field, which makes its own checks."""
    return (*vector, z) if hasattr(vector, "__len__") and len(vector) == 2 else vector


def as_triple(subject: str, given: Any, low: float = -_LARGEST, high: float = _LARGEST) -> Triple:
    try:
        x, y, z = given if len(given) == 3 else (*given, 0.0)
        if low <= x <= high and low <= y <= high and low <= z <= high:
            return float(x), float(y), float(z)
    except (TypeError, ValueError):
        raise InvalidType(f"{subject} takes two or three numbers, not {given!r:.60}") from None
    limits = "finite" if high == _LARGEST else f"from {low:g} to {high:g}"
    raise InvalidValue(f"{subject} must be {limits}, not {given!r:.60}")


def writing_back(owner: object, name: str, parts: Any) -> Vec3:
    """The value of a property, through which `owner.name.x = 1` reaches its setter."""

    def store(at: int, value: Any) -> None:
        setattr(owner, name, [value if at == i else old for i, old in enumerate(getattr(owner, name))])

    return linked(Vec3, tuple(parts), store)
