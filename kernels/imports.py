"""The symbols that loaded code may refer to. LLVM ends the process on a missing one, so ask first."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

# By symbol, what gives the address of a word, such as that through which compiled code calls a kernel.
LINKS: dict[str, Callable[[], int]] = {}
ENVIRONMENT = "serried.environment."  # It starts the name of a pointer to numba's object for a function.
_exported: list[Any] = []  # Loaded code points at them for as long as the process lives.


def export_word(name: str, word: Any) -> None:
    import llvmlite.binding as llvm

    _exported.append(word)
    llvm.add_symbol(name, ctypes.addressof(word))


@functools.cache
def _start_numba() -> Any:
    """For code that prints or allocates. Returns a word that points at an environment with no constants."""
    from numba.core.compiler_lock import global_compiler_lock
    from numba.core.environment import Environment
    from numba.core.registry import cpu_target
    from numba.core.runtime import rtsys

    with global_compiler_lock:
        rtsys.initialize(cpu_target.target_context)
    environment = Environment({})
    environment.env_name = None
    return ctypes.py_object(environment)


def can_import(name: str) -> bool:
    """It makes the symbol known to LLVM if it can."""
    import llvmlite.binding as llvm

    if name in LINKS:
        llvm.add_symbol(name, LINKS[name]())
    elif name.startswith(ENVIRONMENT):
        llvm.add_symbol(name, ctypes.addressof(_start_numba()))
    elif not llvm.address_of_symbol(name):
        _start_numba()
    return bool(llvm.address_of_symbol(name))
