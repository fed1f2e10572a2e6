"""What compiled code can call: `@inline` functions, other kernels, and Python."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from serried.kernels import machine_code
from serried.kernels.imports import LINKS
from serried.kernels.records import WORKSPACES

F = TypeVar("F", bound=Callable[..., Any])

_linked: dict[int, Any] = {}  # Loaded code may point at their words for as long as the process lives.
RAISED: list[BaseException] = []  # By Python that a kernel called, until that kernel has returned.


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
            RAISED[:] = [error]
        return 0

    def __call__(self, *addresses: Any, end: int = 0, begin: int = 0) -> None:
        self.function(*addresses, begin, end)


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
