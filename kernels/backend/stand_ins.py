"""What compiled code calls in place of a Python callable."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, get_args

from numba.core import errors, types
from numba.core.registry import cpu_target

from serried.kernels import maths
from serried.kernels.backend import atomics, calls, lanes, walks  # noqa: F401  Each registers its primitives.
from serried.kernels.backend.builtin import REPLACEMENTS, Builtin, Plan, Type, describe, plan_call
from serried.kernels.backend.memory import RecordClass
from serried.kernels.backend.values import VectorType, size_of
from serried.kernels.linkage import Linked
from serried.kernels.records import Record

# Each gives the stand-in for a callable that it knows, or None.
RESOLVERS: list[Callable[[Any], Builtin | None]] = []
# These freeze the globals that they read, so they last for one compilation.
USERS_FUNCTIONS: dict[Any, Builtin] = {}


def _stand_in(function: Any) -> Builtin:
    def planner(*arguments: Type) -> Plan:
        return plan_call(function, arguments)

    return Builtin(function.__name__, planner, signature=inspect.signature(function))


@functools.cache
def _taking_tuples(function: Any) -> Builtin:
    """A vector function that takes tuples, as it does in Python, and answers for its own arguments."""
    signature = inspect.signature(function)
    choices = [get_args(each.annotation)[1:] for each in signature.parameters.values()]

    def planner(*given: Type) -> Plan | None:
        kinds = [
            next((VectorType(cls) for cls in classes if cls.size == size_of(kind)), kind)
            if isinstance(kind, types.BaseTuple)
            else kind
            for kind, classes in zip(given, choices, strict=True)
        ]
        try:
            result, call = plan_call(function.compile_as, tuple(kinds))
        except errors.TypingError:
            wanted = ", ".join(signature.parameters)
            found = ", ".join(map(describe, given))
            raise errors.TypingError(f"{function.__name__}({wanted}) cannot take ({found})") from None
        return result, lambda context, builder, *values: call(
            context,
            builder,
            *(context.cast(builder, *each) for each in zip(values, given, kinds, strict=True)),
        )

    return Builtin(function.__name__, planner, signature=signature)


_engine_stand_in = functools.cache(_stand_in)
_record_class: Callable[[Any], Builtin] = functools.cache(RecordClass)


def replacement_for(callee: Any) -> Builtin | None:
    """None leaves it to numba."""
    if isinstance(callee, Linked):
        return calls.callee_type(callee)
    with contextlib.suppress(TypeError):
        if callee in REPLACEMENTS:
            return REPLACEMENTS[callee]
    for resolve in RESOLVERS:
        if found := resolve(callee):
            return found
    if isinstance(callee, type) and issubclass(callee, Record):
        return _record_class(callee)
    if not isinstance(callee, FunctionType):
        return None
    if callee.__module__ == maths.__name__ and hasattr(callee, "compile_as"):
        return _taking_tuples(callee)
    function = getattr(callee, "compile_as", callee)
    if getattr(function, "is_engine_code", False):
        return _engine_stand_in(function)
    with contextlib.suppress(ValueError):
        cpu_target.typing_context.resolve_value_type(function)
        return None
    if function not in USERS_FUNCTIONS:
        USERS_FUNCTIONS[function] = _stand_in(function)
    return USERS_FUNCTIONS[function]
