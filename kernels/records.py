"""The memory that kernels see: records in arrays, and bundles of arrays.

A kernel indexes an array with no bounds check and no wrap-around for negative indices. Setting
`SERRIED_CHECK_BOUNDS=1` compiles the checks in; the tests run that way too.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import itertools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from serried.kernels.primitives import LANES
from serried.kernels.vectors import Vector

Array = Any
_CACHE_LINE, _HUGE_PAGE = 64, 2 << 20


@dataclass(frozen=True)
class Wide:
    """`LANES` values of a kind, stored part by part: eight x, then eight y, then eight z."""

    kind: Any


@dataclass(frozen=True)
class Span:
    """An array's address and length."""

    kind: Any


@dataclass(frozen=True)
class Fixed:
    """An array that lies within its record."""

    kind: Any
    length: int


def fixed(kind: Any, length: int) -> Any:
    """Declare a record's field that holds `length` values of `kind`. A kernel reads it as a span."""
    return Fixed(kind, length)


def wide(kind: Any) -> Any:
    """Declare a record's field that holds one `kind` per lane."""
    return Wide(kind)


def span(kind: Any) -> Any:
    """Declare a bundle's field that points at a contiguous array of `kind`."""
    return Span(kind)


@functools.cache
def dtype_of(kind: Any) -> np.dtype[Any]:
    """How NumPy lays out one value of a kind."""
    if isinstance(kind, Span):
        return np.dtype((np.int64, 2))
    if isinstance(kind, Fixed):
        return np.dtype((dtype_of(kind.kind), (kind.length,)))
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
    (array,) = allocate_together([dtype_of(kind)], length)
    array.view(np.uint8)[...] = 0
    return array


def allocate_together(dtypes: list[np.dtype[Any]], length: int) -> list[Array]:
    """One large block gets huge pages where there are any, and is then much quicker to touch."""
    # An odd number of lines each, so that the same element of each array falls in another set of the cache.
    sizes = [(-(-length * dtype.itemsize // _CACHE_LINE) | 1) * _CACHE_LINE for dtype in dtypes]
    alignment = _HUGE_PAGE if sum(sizes) > _HUGE_PAGE // 2 else _CACHE_LINE
    memory = np.empty(-(-sum(sizes) // alignment) * alignment + alignment, np.uint8)
    starts = itertools.accumulate(sizes, initial=-address_of(memory) % alignment)
    return [np.ndarray(length, dtype, memory, at) for dtype, at in zip(dtypes, starts, strict=False)]


class Record:
    """A C struct. Annotate its fields with sized numbers or vectors, or assign them `wide(kind)`."""

    kinds: ClassVar[dict[str, Any]]
    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls.kinds = inspect.get_annotations(cls, eval_str=True)
        cls.kinds |= {name: kind for name, kind in vars(cls).items() if isinstance(kind, Span | Wide | Fixed)}
        cls.dtype = np.dtype([(name, dtype_of(kind)) for name, kind in cls.kinds.items()], align=True)


@functools.cache
def _empty_arrays(kinds: tuple[tuple[str, Any], ...]) -> dict[str, Array]:
    spans = {name: kind for name, kind in kinds if isinstance(kind, Span)}
    return {name: np.zeros(0, dtype_of(each.kind)) for name, each in spans.items()}


class Bundle(Record):
    """A kernel's argument: named arrays and constants, which stay fixed for the length of a call.

    Assigning a field checks its layout and keeps the array alive. Kernels write into the arrays only.
    """

    if TYPE_CHECKING:
        address: int

    def __init__(self, **fields: Any) -> None:
        memory = np.zeros(1, self.dtype)
        vars(self).update(_memory=memory[0], address=address_of(memory.view(np.uint8)))
        vars(self).update(_empty_arrays(tuple(self.kinds.items())))
        self.update(**fields)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self.kinds[name]
        if not isinstance(kind, Span):
            vars(self)["_memory"][name] = tuple(value) if isinstance(value, Vector) else value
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
        """Make these arrays at least `length` long. If one has to grow, they all then hold garbage."""
        if min(map(len, map(vars(self).__getitem__, names))) < length:
            dtypes = [dtype_of(self.kinds[name].kind) for name in names]
            arrays = allocate_together(dtypes, length + length // 8)
            self.update(**dict(zip(names, arrays, strict=True)))
