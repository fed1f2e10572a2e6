"""Vector and quaternion values. Compiled code holds the same classes in float32 registers."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Self

import numpy as np

_NUMBERS = frozenset((float, int))


def _axis(index: int) -> Any:
    return property(lambda self: self._parts[index], lambda self, value: self.__setitem__(index, value))


def _each(combine: Callable[[Any, Any], Any], is_sum: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Vector, other: Any) -> Any:
        if type(other) is type(self):
            return type(self)(*map(combine, self._parts, other._parts))
        if type(other) in _NUMBERS:
            return type(self)(*map(combine, self._parts, (other,) * self.size))
        if not isinstance(other, (Vector, tuple, list)):
            # In `maths` a vector's parts may be columns, and then an array is a number for each row.
            if not (isinstance(other, np.ndarray) and other.ndim) or any(map(np.ndim, self._parts)):
                return type(self)(*[combine(part, other) for part in self._parts])
            if other.ndim > 1:
                return combine(np.array(self._parts), other)
            other = other.tolist()
        if len(other) != self.size:
            if is_sum and (self.size, len(other)) == (3, 2):  # A step in x and y.
                return method(self, (*other, 0))
            raise TypeError(f"cannot combine a {type(self).__name__} with {len(other)} numbers")
        return type(self)(*map(combine, self._parts, other))

    return method


class Vector:
    """A few numbers with element-wise `+ - * /`. Arithmetic always makes a new vector.

    One read from `world.get(...)` remembers its field, so that `transform.position.x += 1` is not lost.
    """

    __slots__ = ("_parts", "_store")
    size: ClassVar[int]
    _parts: tuple[Any, ...]
    _store: Callable[[int, Any], None] | None

    def __init__(self, *parts: Any) -> None:
        if len(parts) != self.size:
            raise TypeError(f"{type(self).__name__} takes {self.size} numbers, not {len(parts)}")
        self._parts = parts
        self._store = None

    def __len__(self) -> int:
        return self.size

    def __iter__(self) -> Iterator[Any]:
        return iter(self._parts)

    def __getitem__(self, index: int) -> Any:
        return self._parts[index]

    def __setitem__(self, index: int, value: Any) -> None:
        parts = list(self._parts)
        parts[index] = value
        if self._store is not None:
            self._store(index, value)
        self._parts = tuple(parts)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray[Any, Any]:
        return np.array(self._parts, dtype)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Vector | tuple | list):
            return NotImplemented
        return self._parts == tuple(other)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self._parts))})"

    def __neg__(self) -> Self:
        return type(self)(*map(operator.neg, self._parts))

    def __abs__(self) -> Self:
        return type(self)(*map(abs, self._parts))

    __add__ = __radd__ = _each(operator.add, is_sum=True)
    __mul__ = __rmul__ = _each(operator.mul)
    __sub__ = _each(operator.sub, is_sum=True)
    __rsub__ = _each(lambda mine, other: other - mine, is_sum=True)
    __truediv__ = _each(operator.truediv)
    __rtruediv__ = _each(lambda mine, other: other / mine)


class Vec2(Vector):
    """Two numbers, `x` and `y`."""

    __slots__ = ()
    size = 2
    x, y = _axis(0), _axis(1)


class Vec3(Vector):
    """Three numbers, `x`, `y` and `z`.

    >>> Vec3(1, 2, 3) * 2 + (0, 1, 0)
    Vec3(2, 5, 6)
    """

    __slots__ = ()
    size = 3
    x, y, z = _axis(0), _axis(1), _axis(2)


class Vec4(Vector):
    """Four numbers, `x`, `y`, `z` and `w`."""

    __slots__ = ()
    size = 4
    x, y, z, w = _axis(0), _axis(1), _axis(2), _axis(3)


class Quat(Vector):
    """A rotation, as `x`, `y`, `z`, `w`. `a * b` turns by `b` and then by `a`."""

    __slots__ = ()
    size = 4
    x, y, z, w = _axis(0), _axis(1), _axis(2), _axis(3)

    def __mul__(self, other: Any) -> Any:
        if isinstance(other, Quat):
            return hamilton_product(self, other)
        if isinstance(other, np.ndarray) and other.shape == (4,) and not any(map(np.ndim, self._parts)):
            return hamilton_product(self, Quat(*other.tolist()))
        return super().__mul__(other)


def hamilton_product(a: Quat, b: Quat) -> Quat:
    return Quat(
        a.w * b.x + a.x * b.w + a.y * b.z - a.z * b.y,
        a.w * b.y - a.x * b.z + a.y * b.w + a.z * b.x,
        a.w * b.z + a.x * b.y - a.y * b.x + a.z * b.w,
        a.w * b.w - a.x * b.x - a.y * b.y - a.z * b.z,
    )


def linked(cls: Any, parts: tuple[Any, ...], store: Callable[[int, Any], None] | None) -> Any:
    """A vector that calls `store(index, value)` when one of its parts is assigned."""
    vector = object.__new__(cls)
    vector._parts, vector._store = parts, store
    return vector
