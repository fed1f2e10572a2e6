"""A field of a component: its default, its limits, and the check that every stored value passes."""

from __future__ import annotations

import copy
import enum
import functools
import math
import numbers
import operator
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.ecs.ids import NO_ENTITY, entity_name
from serried.ecs.schema.field_types import ENTITY, FieldType
from serried.ecs.schema.packing import packer_for
from serried.kernels.records import Array
from serried.kernels.vectors import Quat

NO_DEFAULT: Any = object()
_CONTAINERS = frozenset((list, dict, set, tuple, np.ndarray))
_least, _most = np.minimum.reduce, np.maximum.reduce


@dataclass(frozen=True)
class FieldOptions:
    """What `sr.field` returns."""

    default: Any = NO_DEFAULT
    low: float | None = None
    high: float | None = None
    renamed_from: tuple[str, ...] = ()
    saved: bool = True


def field(
    default: Any = NO_DEFAULT,
    *,
    min: float | None = None,
    max: float | None = None,
    renamed_from: str | tuple[str, ...] = (),
    saved: bool = True,
) -> Any:
    """A default with options: `radius: sr.f32 = sr.field(0.5, min=0)`.

    `min` and `max` are checked on every write, but for arithmetic in place on a column.
    `renamed_from` lists the names that older saves use. With `saved=False` files leave the field out.
    """
    for limit in min, max:
        if limit is not None and not (isinstance(limit, numbers.Real) and limit == limit):
            raise InvalidType(f"a field's `min` and `max` are numbers, not {limit!r}")
    old_names = (renamed_from,) if isinstance(renamed_from, str) else tuple(renamed_from)
    return FieldOptions(default, min, max, old_names, saved)


class Rejection(Exception):
    """A value that a field cannot hold. Whoever knows the entity turns it into a `SerriedError`."""

    def __init__(self, field: Field, kind: type[SerriedError], reason: str, row: int | None = None) -> None:
        self.field, self.kind, self.reason, self.row = field, kind, reason, row

    def about(self, subject: str) -> SerriedError:
        """The error, led by what was being done or by the thing that has the field."""
        return self.kind(f"{subject}{': ' if subject else ''}{self.field.label} {self.reason}")

    def about_entities(self, ids: Any) -> SerriedError:
        """The error, for values that were meant for one entity or for many."""
        if type(ids) is not int and self.row is None:
            return self.about(f"for {len(ids):,} entities")
        return self.about(f"entity {entity_name(ids if type(ids) is int else ids[self.row])}")


class Field:
    """One column of a class. A plugin can also make one, to check an argument as a field would be checked."""

    def __init__(self, owner: str, name: str, kind: FieldType, options: FieldOptions) -> None:
        self.name, self.label, self.type, self.options = name, f"{owner}.{name}", kind, options
        self.is_object, self.asset = kind.holds is not None, kind.asset
        self.default = _zero(kind) if options.default is NO_DEFAULT else options.default
        self.low, self.high = self._limits()
        self.packed = packer_for(kind, self.low, self.high, not (options.low is options.high is None))
        if self.asset and self.default is not None:
            raise InvalidType(f"{self.label} holds an asset, so its default is None")
        self.default_column = self.convert(0 if self.asset else self.default, None)
        self.default_cell = self.default if self.is_object else self.default_column.tobytes()

    def _limits(self) -> tuple[Any, Any]:
        dtype, low, high = self.type.dtype, self.options.low, self.options.high
        is_limited = low is not None or high is not None
        if is_limited and dtype.kind not in "iuf":
            raise InvalidType(f"{self.label} holds {self.type.name}, which has no `min` or `max`")
        if dtype.kind in "iu":
            least: Any = np.iinfo(dtype).min
            most: Any = np.iinfo(dtype).max
        elif self.type.vector or is_limited:
            least, most = float(np.finfo(dtype).min), float(np.finfo(dtype).max)
            most = math.inf if high == math.inf and not self.type.vector else most
        else:
            return -math.inf, math.inf
        low, high = least if low is None else max(low, least), most if high is None else min(high, most)
        if dtype.kind in "iu":
            return low, high
        # A limit such as 0.1 is rounded when it is stored, and what is read back must pass too.
        return min(float(low), float(dtype.type(low))), max(float(high), float(dtype.type(high)))

    def cell(self, value: Any) -> Any:
        """One entity's value as the bytes of its row, or as the object."""
        if packed := self.packed(value):
            return packed
        converted = self.convert(value, None)
        return converted[()] if self.is_object else converted.tobytes()

    def convert(self, value: Any, count: int | None) -> Array:
        """A checked array: one value, or, when `count` is given, perhaps that many. It may alias `value`."""
        if self.is_object:
            return self._convert_objects(value, count)
        if type(value) is not np.ndarray and (packed := self.packed(value)):
            return np.ndarray(self.type.shape, self.type.dtype, packed)
        if self.type.parse:
            try:
                value = self.type.parse(value)
            except ValueError as error:
                raise Rejection(self, InvalidValue, str(error)) from None
        try:
            given = np.asarray(value)
        except ValueError:
            raise Rejection(self, InvalidValue, "got rows of unequal length") from None
        self._check_kind(given, value)
        given = self._shaped(given, count)
        if not given.size:
            return given.astype(self.type.dtype)
        if not (_least(given, None).item() >= self.low and _most(given, None).item() <= self.high):
            exact = given.astype(np.float64) if given.dtype.kind in "fb" else given
            raise self._first_misfit(~((exact >= self.low) & (exact <= self.high)), given, self.rule())
        stored = given if given.dtype == self.type.dtype else self._narrowed(given)
        if self.type.choices:
            self._check_choices(stored)
        elif self.type.vector is Quat:
            squared = np.einsum("...i,...i", stored, stored)[..., None]
            if not (_least(squared, None) > 1e-12 and _most(squared, None) < 1e12):
                usable = (squared > 1e-12) & (squared < 1e12)
                raise self._first_misfit(~usable, given, "must be a rotation, such as (0, 0, 0, 1)")
        return stored

    def _narrowed(self, given: Array) -> Array:
        try:
            with np.errstate(over="raise"):
                return given.astype(self.type.dtype)
        except FloatingPointError:
            too_large = np.isfinite(given) & (abs(given) > np.finfo(np.float32).max)
            raise self._first_misfit(too_large, given, "must fit a float32") from None

    def _check_kind(self, given: Array, value: Any) -> None:
        wanted = self.type.dtype.kind
        if given.dtype.kind in {"f": "fiub", "b": "b"}.get(wanted, "iub") or not given.size:
            return
        if given.dtype.kind == "O" and type(value) is int:
            raise Rejection(self, InvalidValue, f"{self.rule()}, not {value}")
        found = f"an array of {given.dtype}" if given.ndim else repr(value)
        advice = "; round it, or use astype(), first" if given.dtype.kind == "f" and wanted != "b" else ""
        raise Rejection(self, InvalidType, f"holds {self.type.name}, and cannot take {found}{advice}")

    def _shaped(self, given: Array, count: int | None) -> Array:
        shape = self.type.shape
        if given.shape == shape or (count is not None and given.shape == (count, *shape)):
            return given
        if count == 0 and given.shape == (0,):
            return given.reshape(0, *shape)
        if self.type.vector is not Quat and (
            given.ndim == 0 or (len(shape) == 1 and given.shape == (count, 1))
        ):
            return np.broadcast_to(given, (*given.shape[:1], *shape))
        one = f"shape {shape}" if shape else "one number"
        expected = one if count is None else f"{one} for all, or shape {(count, *shape)} for each"
        raise Rejection(self, InvalidValue, f"takes {expected}, not shape {given.shape}")

    def rule(self) -> str:
        """Its limits in words, for an error."""
        low, high = self.options.low, self.options.high
        if self.type.dtype.kind != "f":
            return f"must be from {self.low} to {self.high}"
        if low is not None and high is not None:
            return f"must be from {low} to {high}"
        if low is not None or high is not None:
            return f"must be finite and at {f'most {high}' if low is None else f'least {low}'}"
        return "must be finite" if self.type.vector else "must be a number"

    def _check_choices(self, stored: Array) -> None:
        choices = self.type.choices
        assert choices is not None
        values = sorted(member.value for member in choices.__members__.values())
        if issubclass(choices, enum.IntFlag):
            unknown = stored & ~functools.reduce(operator.or_, values, 0) != 0
        else:
            unknown = np.take(values, np.searchsorted(values, stored), mode="clip") != stored
        if unknown.any():
            raise self._first_misfit(unknown, stored, f"must be a {choices.__name__}")

    def _first_misfit(self, is_bad: Array, given: Array, rule: str) -> Rejection:
        row = int(np.argwhere(is_bad)[0][0]) if given.ndim > len(self.type.shape) else None
        shown = given if row is None else given[row]
        return Rejection(self, InvalidValue, f"{rule}, not {np.array2string(shown, separator=', ')}", row)

    def _convert_objects(self, value: Any, count: int | None) -> Array:
        holds = self.type.holds
        assert holds is not None
        is_sequence = isinstance(value, list | tuple) and holds not in (list, tuple)
        if count is not None and (is_sequence or (isinstance(value, np.ndarray) and value.ndim)):
            if len(value) != count:
                raise Rejection(self, InvalidValue, f"takes one object or {count}, not {len(value)}")
            items = value.tolist() if isinstance(value, np.ndarray) and value.dtype.kind in "US" else value
            column = np.fromiter(items, object, count)
        else:
            column = np.empty((), object)
            column[()] = value
        kinds = set(map(type, column.flat))
        if holds is not object and not all(issubclass(each, holds) for each in kinds):
            raise Rejection(self, InvalidType, f"holds {holds.__name__}, and cannot take {value!r:.60}")
        return self._unshared(column, count, kinds)

    def _unshared(self, column: Array, count: int | None, kinds: set[type]) -> Array:
        """Each entity owns its containers, as it will after a restore."""
        if count is not None and not column.ndim and isinstance(column[()], list | dict | set):
            return np.fromiter(map(copy.deepcopy, [column[()]] * count), object, count)
        if kinds.isdisjoint(_CONTAINERS - {np.ndarray}):
            return column
        column = np.broadcast_to(column, () if count is None else count)
        return np.fromiter((_owned(each, {}) for each in column.flat), object).reshape(column.shape)

    def fresh_defaults(self, count: int) -> Array:
        """The default, for so many rows. Each gets its own copy of a list, a set or a dict."""
        if isinstance(self.default_cell, Hashable):
            return self.default_column
        return np.fromiter(map(copy.deepcopy, [self.default_cell] * count), object, count)

    def _fresh_default(self) -> Any:
        is_shared = isinstance(self.default_cell, Hashable)
        return self.default_cell if is_shared else copy.deepcopy(self.default_cell)


def _owned(value: Any, seen: dict[int, Any]) -> Any:
    """A copy of the plain containers in it. Other objects are the same ones."""
    kind = type(value)
    if kind not in _CONTAINERS or id(value) in seen:
        return seen.get(id(value), value)
    if kind is tuple:
        return tuple(_owned(each, seen) for each in value)
    own = seen[id(value)] = value.copy()
    for key, each in enumerate(value) if kind is list else value.items() if kind is dict else ():
        if type(each) in _CONTAINERS:
            own[key] = _owned(each, seen)
    return own


def _zero(kind: FieldType) -> Any:
    if kind.asset or kind.holds is object:
        return None
    if kind.holds:
        return kind.holds()
    if kind.choices:
        return kind.choices(0) if issubclass(kind.choices, enum.IntFlag) else next(iter(kind.choices))
    if kind.vector is Quat:
        return (0.0, 0.0, 0.0, 1.0)
    return NO_ENTITY if kind.name.startswith(ENTITY.name) else kind.dtype.type(0).item()
