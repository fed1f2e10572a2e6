"""The memory that kernels see: records in arrays, and bundles of arrays.

A kernel indexes an array with no bounds check and no wrap-around for negative indices. Setting
`SERRIED_CHECK_BOUNDS=1` compiles the checks in; the tests run that way too.
"""

from __future__ import annotations

import ctypes
import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from serried.kernels.primitives import LANES
from serried.kernels.vectors import Vector

Array = Any
_CACHE_LINE = 64


@dataclass(frozen=True)
class Wide:
    """`LANES` values of a kind, stored part by part: eight x, then eight y, then eight z."""

    kind: Any


@dataclass(frozen=True)
class Span:
    """An array's address and length."""

    kind: Any


def wide(kind: Any) -> Any:
    """Declare a record's field that holds one `kind` per lane."""
    return Wide(kind)


def span(kind: Any) -> Any:
    """Declare a bundle's field that points at a contiguous array of `kind`."""
    return Span(kind)


def dtype_of(kind: Any) -> np.dtype[Any]:
    """How NumPy lays out one value of a kind."""
    if isinstance(kind, Span):
        return np.dtype((np.int64, 2))
    if isinstance(kind, Wide):
        each = dtype_of(kind.kind)
        return np.dtype((each.base, (*each.shape, LANES)))
    if issubclass(kind, Vector):
        return np.dtype((np.float32, kind.size))
    return kind.dtype if issubclass(kind, Record) else np.dtype(kind)


def address_of(array: Array) -> int:
    try:
        return ctypes.addressof(ctypes.c_char.from_buffer(array))
    except (TypeError, ValueError):  # Read-only or empty; this way is three times slower.
        return int(array.ctypes.data)


def allocate(kind: Any, length: int) -> Array:
    """Zeroed memory for `length` values, starting on a cache line."""
    dtype = dtype_of(kind)
    memory = np.zeros(length * dtype.itemsize + _CACHE_LINE, np.uint8)
    return np.ndarray(length, dtype, memory, -address_of(memory) % _CACHE_LINE)


class Record:
    """A C struct. Annotate its fields with sized numbers or vectors, or assign them `wide(kind)`."""

    kinds: ClassVar[dict[str, Any]]
    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls.kinds = inspect.get_annotations(cls, eval_str=True)
        cls.kinds |= {name: kind for name, kind in vars(cls).items() if isinstance(kind, Span | Wide)}
        cls.dtype = np.dtype([(name, dtype_of(kind)) for name, kind in cls.kinds.items()], align=True)


class Bundle(Record):
    """A kernel's argument: named arrays and constants, which stay fixed for the length of a call.

    Assigning a field checks its layout and keeps the array alive. Kernels write into the arrays only.
    """

    if TYPE_CHECKING:
        address: int

    def __init__(self, **fields: Any) -> None:
        memory = np.zeros(1, self.dtype)
        vars(self).update(_memory=memory[0], address=address_of(memory.view(np.uint8)))
        for name, kind in self.kinds.items():
            if isinstance(kind, Span):
                vars(self)[name] = np.zeros(0, dtype_of(kind.kind))
        self.update(**fields)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self.kinds[name]
        if not isinstance(kind, Span):
            vars(self)["_memory"][name] = value
        elif value is not vars(self)[name]:
            empty = vars(self)[name]
            if (
                value.dtype != empty.dtype
                or value.shape[1:] != empty.shape[1:]
                or not value.flags.c_contiguous
            ):
                raise TypeError(f"{type(self).__name__}.{name} cannot take {value.dtype}{value.shape}")
            vars(self)["_memory"][name] = address_of(value), len(value)
        vars(self)[name] = value

    def update(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def reserve(self, length: int, *names: str) -> None:
        """Make these arrays at least `length` long. Growing one discards its contents."""
        for name in names:
            if len(vars(self)[name]) < length:
                setattr(self, name, allocate(self.kinds[name].kind, length + length // 4))
