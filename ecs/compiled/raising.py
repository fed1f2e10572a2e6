"""From numba's description of what compiled code raised to the exception itself."""

from __future__ import annotations

import ctypes
import pickle


class _ExceptionInfo(ctypes.Structure):
    _fields_ = (
        ("description", ctypes.c_void_p),  # A pickle that is a constant of the machine code.
        ("size", ctypes.c_int32),
        ("computed", ctypes.c_void_p),  # The arguments that are known only at run time.
        ("to_python", ctypes.c_void_p),  # A function that makes a tuple of those.
        ("computed_count", ctypes.c_int32),
    )


def raised_at(address: int, classes: list[type]) -> BaseException:
    """`classes` are those that the system names. A pickle from the cache may hold a twin of one."""
    if address == 1:
        return RuntimeError("a call from compiled code into Python failed")
    info = _ExceptionInfo.from_address(address)
    kind, arguments, _ = pickle.loads(ctypes.string_at(info.description, info.size))
    if info.computed_count:
        computed = iter(ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p)(info.to_python)(info.computed))
        arguments = [
            next(computed) if type(each).__module__.startswith("llvmlite") else each for each in arguments
        ]
    kind = kind or RuntimeError
    if kind not in classes:
        twins = (
            each for each in classes if issubclass(each, BaseException) and each.__name__ == kind.__name__
        )
        kind = next(twins, kind)
    return kind(*arguments or ())
