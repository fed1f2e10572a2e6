"""`@kernel`: a function that runs as machine code."""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from typing import Any

from serried.kernels import machine_code
from serried.kernels.code_files import Compiled
from serried.kernels.fingerprint import Dependencies
from serried.kernels.linkage import RAISED, Linked, inline
from serried.kernels.records import KernelArguments, checks_bounds
from serried.kernels.targets import Target

_address = operator.attrgetter("address")


class Kernel(Linked, machine_code.Unit):
    """A function `(arguments, ..., begin, end)` that works on a range of something, loaded on first use.

    It may return an int. It allocates nothing, and calls another just as Python does. The engine's own
    trust their arguments; in any other, an index out of bounds raises.
    """

    __all__ = ("__call__",)

    def __init__(
        self, function: Callable[..., Any], vectorise: bool = False, is_driver: bool = False
    ) -> None:
        super().__init__(inline(function))
        self._options = vectorise, is_driver
        self._entry: machine_code.Entry | None = None
        self._last_packed: tuple[Any, Any] = None, None  # One value, because threads share it.
        self.name = self.__name__
        machine_code.register(self)

    @property
    def entry(self) -> machine_code.Entry:
        if self._entry is None:
            self._entry = machine_code.load(self)
            self._word.value = self._entry.address
        return self._entry

    def key(self) -> str:
        return Dependencies(self.function, self.argument_types, self._options).key

    def compile(self, symbol: str, target: Target) -> Compiled:
        from serried.kernels.backend.kernel_entry import compile_kernel

        return compile_kernel(self.function, self.argument_types, symbol, target, *self._options)

    def pack(self, structs: tuple[KernelArguments, ...]) -> Any:
        """The arguments' addresses, as the entry point takes them. The caller keeps them alive."""
        addresses, (last, packed) = tuple(map(_address, structs)), self._last_packed
        if addresses != last:
            if tuple(map(type, structs)) != self.argument_types:
                raise TypeError(f"{self.function.__name__} takes {self.argument_types}")
            packed = (ctypes.c_int64 * len(addresses))(*addresses)
            self._last_packed = addresses, packed
        return packed

    def __call__(self, *structs: Any, end: int = 0, begin: int = 0) -> int:
        """Run on this thread, with the GIL released."""
        result = self.entry.call(self.pack(structs), begin, end)
        return result if result >= 0 else self.checked(result)

    def checked(self, result: int) -> int:
        """The result of a call through `entry`. A negative one is raised as the error that it stands for."""
        if result < 0:
            if RAISED or (machine_code.is_engines(self.name) and not checks_bounds()):
                raise RAISED.pop() if RAISED else KeyboardInterrupt
            raise IndexError(
                f"kernel {self.function.__name__} went out of bounds; a span that was not given is empty"
            )
        return result


def kernel(function: Callable[..., Any]) -> Kernel:
    """Decorate a function to make a `Kernel` of it."""
    return Kernel(function)


def vectorised_kernel(function: Callable[..., Any]) -> Kernel:
    """One whose loops LLVM unrolls and spreads over lanes. That suits long, plain loops, and slows others."""
    return Kernel(function, vectorise=True)


def driver(function: Callable[..., Any]) -> Kernel:
    """One that runs other kernels in turn.

    It may assign to its arguments' fields, and `reserve` their arrays.
    """
    return Kernel(function, is_driver=True)
