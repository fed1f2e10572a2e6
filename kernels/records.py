"""The memory that kernels see: records in arrays, and argument structs of arrays.

The engine's kernels index an array with no bounds check and no wrap-around for negative indices. Setting
`SERRIED_CHECK_BOUNDS=1` compiles the checks in, and spoils fresh memory; the tests run that way too.
"""

from __future__ import annotations

import ctypes
import functools
import inspect
import itertools
import os
import weakref
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from serried.kernels.primitives import LANES
from serried.kernels.vectors import Vector

Array = Any
HUGE_PAGE = 2 << 20
_CACHE_LINE = 64
_SPOILT = 0x7FF40000_7FA00000  # Signalling NaNs of both widths: NumPy warns of any sum on them.
_NUMBERS = frozenset((int, float, bool))
_DATA_POINTER = object.__basicsize__  # Where NumPy's binary interface keeps it, in an array object.
_word_at = ctypes.c_size_t.from_address


def checks_bounds() -> bool:
    return os.environ.get("SERRIED_CHECK_BOUNDS") == "1"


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


@dataclass(frozen=True)
class Pointer:
    """The address of another struct."""

    kind: Any


def pointer(kind: Any) -> Any:
    """Declare a field that points at kernel arguments of this class. It must be set before any call."""
    return Pointer(kind)


def fixed(kind: Any, length: int) -> Any:
    """Declare a record's field that holds `length` values of `kind`. A kernel reads it as a span."""
    return Fixed(kind, length)


def wide(kind: Any) -> Any:
    """Declare a record's field that holds one `kind` per lane."""
    return Wide(kind)


def span(kind: Any) -> Any:
    """Declare a field of kernel arguments that points at a contiguous array of `kind`."""
    return Span(kind)


@functools.cache
def dtype_of(kind: Any) -> np.dtype[Any]:
    """How NumPy lays out one value of a kind."""
    if isinstance(kind, Span):
        return np.dtype((np.int64, 2))
    if isinstance(kind, Pointer):
        return np.dtype(np.int64)
    if isinstance(kind, Fixed):
        return np.dtype((dtype_of(kind.kind), (kind.length,)))
    if isinstance(kind, Wide):
        each = dtype_of(kind.kind)
        return np.dtype((each.base, (*each.shape, LANES)))
    if issubclass(kind, Vector):
        return np.dtype((np.float32, kind.size))
    return kind.dtype if issubclass(kind, Record) else np.dtype(kind)


def address_of(array: Array) -> int:
    """Of a NumPy array's first element. `array.ctypes.data` takes ten times as long."""
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array, not {type(array).__name__}")
    return _word_at(id(array) + _DATA_POINTER).value


def numbers_in_lanes(count: int) -> Array:
    """Those below `count`, in rows of `LANES`, with the last repeated."""
    return np.arange(count + -count % LANES).clip(max=count - 1).reshape(-1, LANES)


def allocate(kind: Any, length: int) -> Array:
    """Zeroed memory for `length` values, starting on a cache line."""
    (array,) = allocate_together([dtype_of(kind)], length)
    array.view(np.uint8)[...] = 0
    return array


def allocate_together(dtypes: list[np.dtype[Any]], length: int) -> list[Array]:
    """One large block gets huge pages where there are any, and is then much quicker to touch."""
    # An odd number of lines each, so that the same element of each array falls in another set of the cache.
    sizes = [(-(-length * dtype.itemsize // _CACHE_LINE) | 1) * _CACHE_LINE for dtype in dtypes]
    alignment = HUGE_PAGE if sum(sizes) > HUGE_PAGE // 2 else _CACHE_LINE
    memory = np.empty(-(-sum(sizes) // alignment) * alignment + alignment, np.uint8)
    if checks_bounds():
        memory.view(np.int64).fill(_SPOILT)
    starts = itertools.accumulate(sizes, initial=-address_of(memory) % alignment)
    return [np.ndarray(length, dtype, memory, at) for dtype, at in zip(dtypes, starts, strict=False)]


_DECLARED = Span | Wide | Fixed | Pointer


class Record:
    """A C struct. Annotate its fields with sized numbers or vectors, or assign them `wide(kind)`."""

    kinds: ClassVar[dict[str, Any]]
    dtype: ClassVar[np.dtype[Any]]

    def __init_subclass__(cls) -> None:
        cls.kinds = inspect.get_annotations(cls, eval_str=True)
        cls.kinds |= {name: kind for name, kind in vars(cls).items() if isinstance(kind, _DECLARED)}
        cls.dtype = np.dtype([(name, dtype_of(kind)) for name, kind in cls.kinds.items()], align=True)


def offset_of(cls: type[Record], name: str) -> int:
    """Where a field starts in its record, in bytes."""
    assert cls.dtype.fields is not None
    return int(cls.dtype.fields[name][1])


class KernelArguments(Record):
    """A kernel's argument: named arrays and constants, which stay fixed for the length of a call.

    Assigning a field checks its layout and keeps the array alive. Kernels write into the arrays only.
    """

    if TYPE_CHECKING:
        address: int
        _memory: Any  # The struct, by field.
        _words: memoryview  # The same memory, in which a span is an address and a length.
        _spans: ClassVar[dict[str, tuple[np.dtype[Any], tuple[int, ...], int]]]  # Type, row shape and word.
        _empty_arrays: ClassVar[dict[str, Array]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls._spans, cls._empty_arrays = {}, {}
        for name, kind in cls.kinds.items():
            if isinstance(kind, Span):
                empty = cls._empty_arrays[name] = np.zeros(0, dtype_of(kind.kind))
                cls._spans[name] = empty.dtype, empty.shape[1:], offset_of(cls, name) // 8

    def __init__(self, **fields: Any) -> None:
        words = np.zeros(self.dtype.itemsize // 8 + 1, np.int64)
        memory = np.ndarray(1, self.dtype, words)[0]
        self.__dict__.update(self._empty_arrays, _memory=memory, _words=words.data, address=address_of(words))
        self.update(**fields)

    def __setattr__(self, name: str, value: Any) -> None:
        held = self.__dict__
        if name not in self._spans:
            is_vector, is_pointer = isinstance(value, Vector), isinstance(value, KernelArguments)
            held["_memory"][name] = value._parts if is_vector else value.address if is_pointer else value
        elif value is not held[name]:
            dtype, row_shape, word = self._spans[name]
            if value.dtype != dtype or value.shape[1:] != row_shape or not value.flags.c_contiguous:
                wanted = (
                    f"a contiguous array of {dtype} with shape ({', '.join(map(str, ('n', *row_shape)))})"
                )
                found = f"{value.dtype}{value.shape}{'' if value.flags.c_contiguous else ' with gaps'}"
                raise TypeError(f"{type(self).__name__}.{name} cannot take {found}: it takes {wanted}")
            words = held["_words"]
            words[word], words[word + 1] = address_of(value), len(value)
        held[name] = value

    def update(self, **fields: Any) -> None:
        """Assign several fields."""
        held = self.__dict__
        for name, value in fields.items():
            # Most are as they were a step ago. A list or a vector may have changed, though it is the same.
            if held.get(name, held) is not value or not (name in self._spans or type(value) in _NUMBERS):
                self.__setattr__(name, value)

    def as_record(self) -> Any:
        """The struct itself, to copy into an array of them."""
        return self._memory

    def reserve(self, length: int, *names: str) -> None:
        """Make these arrays at least `length` long. If one has to grow, they all then hold garbage."""
        held = self.__dict__
        for name in names:
            if len(held[name]) < length:
                dtypes = [dtype_of(self.kinds[each].kind) for each in names]
                self.update(**dict(zip(names, allocate_together(dtypes, length + length // 8), strict=True)))
                return

    def extend(self, length: int, *names: str, blank: int | None = None) -> None:
        """As `reserve`, but they keep their contents. The rest is `blank`, or garbage."""
        for name in names:
            if len(old := self.__dict__[name]) < length:
                room = max(length + length // 8, len(old) * 3 // 2)
                (new,) = allocate_together([dtype_of(self.kinds[name].kind)], room)
                new[: len(old)] = old
                if blank is not None:
                    new[len(old) :] = blank
                setattr(self, name, new)


class Workspace(KernelArguments):
    """Arguments that drivers change. They can grow its arrays, and Python reads the integers they set."""

    if TYPE_CHECKING:
        _integers: ClassVar[dict[str, int]]  # The word of each.

        def __getattr__(self, name: str) -> Any: ...

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        names = [name for name, kind in cls.kinds.items() if kind is np.int64]
        cls._integers = {name: offset_of(cls, name) // 8 for name in names}
        for name, word in cls._integers.items():
            setattr(cls, name, _word_property(word))

    def __init__(self, **fields: Any) -> None:
        super().__init__(**fields)
        WORKSPACES[self.address] = self

    def __setattr__(self, name: str, value: Any) -> None:
        if name in self._integers and type(value) is int:
            self._words[self._integers[name]] = value
        else:
            super().__setattr__(name, value)

    def update(self, **fields: Any) -> None:
        for name, value in fields.items():
            setattr(self, name, value)

    def copy(self) -> Self:
        """With arrays of its own, and copies of the workspaces that it points at."""
        twin = type(self)()
        twin._words[:] = self._words
        for name in self.kinds:
            value = self.__dict__.get(name, ())
            if name in self._spans:
                (array,) = allocate_together([dtype_of(self.kinds[name].kind)], len(value))
                array[...] = value
                setattr(twin, name, array)
            elif isinstance(value, KernelArguments):
                setattr(twin, name, value.copy() if isinstance(value, Workspace) else value)
        return twin


def _word_property(word: int) -> property:
    # The setter is never reached. It makes the property come before the instance's own attributes.
    return property(lambda self: self._words[word], lambda self, value: None)


WORKSPACES: weakref.WeakValueDictionary[int, Workspace] = weakref.WeakValueDictionary()  # By address.
