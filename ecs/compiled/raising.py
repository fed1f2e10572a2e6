"""From numba's description of what compiled code raised to the exception itself."""

from __future__ import annotations

import ctypes
import pickletools
import sys
from typing import Any, NamedTuple


class _ExceptionInfo(ctypes.Structure):
    _fields_ = (
        ("description", ctypes.c_void_p),  # A constant of the machine code, in pickle's notation.
        ("size", ctypes.c_int32),
        ("computed", ctypes.c_void_p),  # The arguments that are known only at run time.
        ("to_python", ctypes.c_void_p),  # A function that makes a tuple of those.
        ("computed_count", ctypes.c_int32),
    )


class _Named(NamedTuple):
    """A class or a function that the description names."""

    module: str
    name: str


class _RaisingCall(NamedTuple):
    """What the description would have called. Nothing is."""

    function: Any
    arguments: Any


_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}


def _parsed(description: bytes) -> Any:
    """Its tuples, numbers and text, with `_Named` and `_RaisingCall` for all else."""
    stack: list[Any] = []
    marks, memo = [], []
    for code, argument, _ in pickletools.genops(description):
        if code.name == "MARK":
            marks.append(len(stack))
        elif code.name == "MEMOIZE":
            memo.append(stack[-1])
        elif code.name.endswith("GET"):
            stack.append(memo[argument or 0])
        elif code.name != "STOP":
            before = code.stack_before
            is_marked = pickletools.markobject in before
            start = (
                marks.pop() - before.index(pickletools.markobject) if is_marked else len(stack) - len(before)
            )
            taken, stack[start:] = stack[start:], []
            if "TUPLE" in code.name:
                stack.append(tuple(taken))
            elif code.name in ("STACK_GLOBAL", "REDUCE", "NEWOBJ"):
                stack.append((_Named if code.name == "STACK_GLOBAL" else _RaisingCall)(*taken))
            elif code.stack_after:
                stack.append(taken[0] if taken else _CONSTANTS.get(code.name, argument))
    return stack[-1]


def _class_of(described: Any, classes: list[type]) -> type[BaseException]:
    """One that cannot be imported is described by its definition, and is found by name among `classes`."""
    while isinstance(described, _RaisingCall) and isinstance(described.arguments[0], _RaisingCall):
        described = described.arguments[0]
    name = described.arguments[1] if isinstance(described, _RaisingCall) else getattr(described, "name", "")
    named: Any = getattr(sys.modules.get(getattr(described, "module", "")), name, None)
    for each in named, *classes:
        if (
            isinstance(each, type)
            and issubclass(each, BaseException)
            and each.__name__ == name.rpartition(".")[2]
        ):
            return each
    return RuntimeError


def _argument(described: Any, computed: Any) -> Any:
    if not isinstance(described, _RaisingCall | _Named):
        return described
    function = getattr(described, "function", None)
    if getattr(function, "module", "").startswith("llvmlite"):
        return next(computed)
    values: Any = getattr(described, "arguments", ())
    return values[0] if len(values) == 1 and isinstance(values[0], int | float | str) else "<object>"


def raised_at(address: int, classes: list[type]) -> BaseException:
    """`classes` are those that the system names."""
    if address == 1:
        return RuntimeError("a call from compiled code into Python failed")
    info = _ExceptionInfo.from_address(address)
    kind, arguments, _ = _parsed(ctypes.string_at(info.description, info.size))
    to_python = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)
    computed = iter(to_python(info.to_python)(info.computed) if info.computed_count else ())
    return _class_of(kind, classes)(*(_argument(each, computed) for each in arguments or ()))
