"""`@kernel` and `@inline`: functions that run as machine code."""

from __future__ import annotations

import ctypes
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar

from serried.kernels import machine_code
from serried.kernels.code_files import Compiled
from serried.kernels.fingerprint import Dependencies
from serried.kernels.imports import LINKS
from serried.kernels.records import WORKSPACES, KernelArguments, checks_bounds
from serried.kernels.targets import Target

F = TypeVar("F", bound=Callable[..., Any])

_address = operator.attrgetter("address")
_linked: dict[int, Any] = {}  # Loaded code may point at their words for as long as the process lives.
_raised: list[BaseException] = []  # By Python that a kernel called, until that kernel has returned.


def inline(function: F) -> F:
    """Mark a function that kernels call. As in a kernel, its float constants are float32."""
    function.is_engine_code = True  # type: ignore[attr-defined]
    return function


class Linked:
    """Something that compiled code can call. It does so through a word, as with a dynamic linker's table."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.__doc__ = function, function.__doc__
        self.__name__ = f"{function.__module__}.{function.__qualname__}"
        hints = inspect.get_annotations(function, eval_str=True)
        self.argument_types = tuple(hints[name] for name in inspect.signature(function).parameters)[:-2]
        self._word = ctypes.c_size_t(0)
        LINKS[self.__name__] = self.link

    def link(self) -> int:
        """The address of that word, which `invoke` takes. A kernel's is zero until it is first called."""
        _linked[address := ctypes.addressof(self._word)] = self
        return address


class HostFunction(Linked):
    """A Python function `(address, ..., begin, end)` that kernels call, for rare work such as allocating."""

    def __init__(self, function: Callable[..., None]) -> None:
        super().__init__(function)
        self._arguments = ctypes.c_int64 * (len(self.argument_types) + 1)
        self._callback = machine_code.ENTRY(self._called_back)
        self._word.value = ctypes.cast(self._callback, ctypes.c_void_p).value or 0

    def _called_back(self, arguments: int, begin: int, end: int) -> int:
        """It clears the word after the arguments if it succeeds. Ctrl-C can strike before the `try`."""
        try:
            words = self._arguments.from_address(arguments)
            self.function(*words[:-1], begin, end)
            words[-1] = 0
        except BaseException as error:
            _raised[:] = [error]
        return 0

    def __call__(self, *addresses: Any, end: int = 0, begin: int = 0) -> None:
        self.function(*addresses, begin, end)


class Kernel(Linked, machine_code.Unit):
    """A function `(argument struct, ..., begin, end)` that works on a range of something, loaded on first use.

    It may return an int. It allocates nothing, raises nothing, and trusts its arguments. One kernel calls
    another just as Python does.
    """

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
        """The arguments' addresses, as the entry point takes them. The caller keeps the argument structs alive."""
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
        if result < 0:
            if _raised or not checks_bounds():
                raise _raised.pop() if _raised else KeyboardInterrupt
            raise IndexError(f"kernel {self.function.__name__} went out of bounds")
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


host_function = HostFunction


@host_function
def grow(address: int, fields: int, keeps: int, length: int) -> None:
    """What `reserve` and `extend` call in a driver, with a bit for each field."""
    workspace = WORKSPACES[address]
    names = [name for at, name in enumerate(workspace.kinds) if fields >> at & 1]
    (workspace.extend if keeps else workspace.reserve)(length, *names)


@host_function
def resolve(link: int, unused: int) -> None:
    """Load a kernel at its first call from another, so that a program compiles only what it runs."""
    _linked[link].entry  # noqa: B018
