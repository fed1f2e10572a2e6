"""The checking of a query's arguments."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, checks, f32, quat, u32, vec3
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import Field, FieldOptions, Rejection, field_type_of
from serried.kernels.records import Array
from serried.systems.collision.components import ALL_LAYERS, MAX_SIZE

UNTURNED = 0, 0, 0, 1
_VECTOR, _SIZE = (vec3, FieldOptions()), FieldOptions(low=0, high=MAX_SIZE)
_KINDS: dict[str, tuple[Any, FieldOptions]] = {
    **dict.fromkeys(("origins", "centres", "points", "directions"), _VECTOR),
    **dict.fromkeys(("radii", "half_heights"), (f32, _SIZE)),
    "half_extents": (vec3, _SIZE),
    "rotations": (quat, FieldOptions(UNTURNED)),
    "max_distance": (f32, FieldOptions(math.inf)),
    "mask": (u32, FieldOptions(ALL_LAYERS)),
    "ignore": (EntityId, FieldOptions(NO_ENTITY)),
}


class QueryArguments:
    """A query's parameters, checked as a component's fields are. Each is one value, or one per query."""

    def __init__(self, query: str, **kinds: tuple[Any, FieldOptions]) -> None:
        self._fields, self._defaults, self._query = {}, {}, query
        for name, (annotation, options) in kinds.items():
            kind = field_type_of(annotation)
            assert kind is not None
            field = self._fields[name] = Field(query, name, kind, options)
            field.label, self._defaults[name] = f"{query}: `{name}`", field.default_column[None]

    def check(self, **given: Any) -> tuple[int, dict[str, Array]]:
        count, checked = None, {name: self._defaults[name] for name in given}
        for name, value in given.items():
            field = self._fields[name]
            if value is field.options.default:
                continue
            shape, row = _shape(value), field.type.shape
            try:
                if row and np.isscalar(value) and name != "half_extents":
                    raise Rejection(field, InvalidValue, f"takes vectors, not {value!r}")
                if shape == row:  # Games ask one thing at a time too, and this way is far quicker.
                    checked[name] = np.ndarray((1, *row), field.type.dtype, bytearray(field.cell(value)))
                    continue
                if count is None and (len(shape) > len(row) or shape == (0,)):
                    count = shape[0]
                checked[name] = np.ascontiguousarray(field.convert(value, count).reshape(-1, *row))
            except Rejection as rejection:
                raise rejection.about("" if rejection.row is None else f"row {rejection.row}") from None
        if given.get("max_distance", math.inf) is not math.inf and (checked["max_distance"] < 0).any():
            least = checked["max_distance"].min()
            raise InvalidValue(f"{self._query}: `max_distance` must be zero or more, not {least}")
        return 1 if count is None else count, checked


def _shape(value: Any) -> tuple[int, ...]:
    try:
        return np.asarray(value).shape
    except ValueError:  # Rows of unequal length, which the field will refuse.
        return len(value), 0


def one_point(subject: str, value: Any) -> tuple[float, float, float]:
    """Three finite numbers."""
    with contextlib.suppress(TypeError, ValueError, OverflowError):
        x, y, z = value
        if math.hypot(x, y, z) < 3e38:
            return x, y, z
    return tuple(checks.frozen_array(subject, value, np.float32, 3).tolist())


def one_distance(subject: str, value: Any) -> float:
    """Zero or more, and perhaps infinite."""
    is_endless = isinstance(value, float | np.floating) and value == math.inf
    return 3e38 if is_endless else min(checks.number(subject, value, 0), 3e38)


@functools.cache
def _arguments_of(query: str) -> QueryArguments:
    return QueryArguments(query, **_KINDS)


def checked(query: str, **given: Any) -> tuple[int, dict[str, Array]]:
    """How many queries there are, and arrays with a row for each or for all."""
    return _arguments_of(query).check(**given)
