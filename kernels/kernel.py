"""`@kernel` and `@inline`: functions that run as machine code."""

from __future__ import annotations

import ctypes
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from serried.kernels import machine_code
from serried.kernels.fingerprint import fingerprint
from serried.kernels.records import Bundle

F = TypeVar("F", bound=Callable[..., Any])

_address = operator.attrgetter("address")


def inline(function: F) -> F:
    """Mark a function that kernels call. As in a kernel, its float constants are float32."""
    function.is_engine_code = True  # type: ignore[attr-defined]
    return function


class Kernel:
    """A function `(bundle, ..., begin, end)` that works on a range of something, compiled on first use.

    It may return an int. It allocates nothing, raises nothing, and trusts its arguments.
    """

    def __init__(self, function: Callable[..., Any], vectorise: bool = False) -> None:
        self.function, self._vectorise = inline(function), vectorise
        self.__doc__ = function.__doc__
        self._entry: machine_code.Entry | None = None
        hints = inspect.get_annotations(function, eval_str=True)
        self.bundle_types = tuple(hints[name] for name in inspect.signature(function).parameters)[:-2]
        self._last_packed: tuple[Any, Any] = None, None  # One value, because threads share it.

    @property
    def entry(self) -> machine_code.Entry:
        if self._entry is None:
            key = fingerprint(self.function, self.bundle_types, self._vectorise)
            self._entry = machine_code.load(key, self.function.__name__, self._compile)
        return self._entry

    def _compile(self, symbol: str) -> machine_code.Compiled:
        from serried.kernels.backend.kernel_entry import compile_kernel

        return compile_kernel(self.function, self.bundle_types, symbol, self._vectorise)

    def pack(self, bundles: tuple[Bundle, ...]) -> Any:
        """The bundles' addresses, as the entry point takes them. The caller keeps the bundles alive."""
        addresses, (last, packed) = tuple(map(_address, bundles)), self._last_packed
        if addresses != last:
            if tuple(map(type, bundles)) != self.bundle_types:
                raise TypeError(f"{self.function.__name__} takes {self.bundle_types}")
            packed = (ctypes.c_int64 * len(addresses))(*addresses)
            self._last_packed = addresses, packed
        return packed

    def __call__(self, *bundles: Bundle, end: int, begin: int = 0) -> int:
        """Run on this thread, with the GIL released."""
        result = self.entry.call(self.pack(bundles), begin, end)
        return result if result >= 0 else self.checked(result)

    def checked(self, result: int) -> int:
        if result < 0:
            raise IndexError(f"kernel {self.function.__name__} went out of bounds")
        return result


def kernel(function: Callable[..., Any]) -> Kernel:
    """Decorate a function to make a `Kernel` of it."""
    return Kernel(function)


def vectorised_kernel(function: Callable[..., Any]) -> Kernel:
    """One whose loops LLVM unrolls and spreads over lanes. That suits long, plain loops, and slows others."""
    return Kernel(function, vectorise=True)
