"""Everyday Python that numba lacks for our values, and calls that it would accept and should not."""

from __future__ import annotations

import enum
import functools
import random
from collections.abc import Callable
from types import MappingProxyType
from typing import Any

import numpy as np
from numba.core import cgutils, errors, types, typing
from numba.core.imputils import lower_builtin, lower_getattr_generic
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global

from serried.ecs.compiled.constructors import Constructor
from serried.ecs.compiled.rows import RowType
from serried.ecs.errors import suggest
from serried.kernels.backend.builtin import (
    I64,
    Builtin,
    Plan,
    Type,
    Value,
    overload,
    register_builtin,
)
from serried.kernels.backend.stand_ins import RESOLVERS
from serried.kernels.backend.values import VectorType


def _folded(combine: Callable[[Any, Value, Value], Value]) -> Callable[[Type], Plan | None]:
    def planner(vector: Type) -> Plan | None:
        def emit(context: Any, builder: Any, value: Value) -> Value:
            parts = cgutils.unpack_tuple(builder, value, vector.size)
            return functools.reduce(functools.partial(combine, builder), parts)

        return (vector.part, emit) if isinstance(vector, VectorType) else None

    return planner


overload(sum, _folded(lambda builder, a, b: builder.fadd(a, b)), (VectorType,))
overload(
    min, _folded(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", b, a), b, a)), (VectorType,)
)
overload(
    max, _folded(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", b, a), b, a)), (VectorType,)
)


def _is_present(context: Any, builder: Any, signature: Any, values: list[Value]) -> Value:
    return cgutils.as_bool_bit(builder, context.make_helper(builder, signature.args[0], values[0]).valid)


@infer_global(bool)
class _IsPresent(AbstractTemplate):
    """`if velocity:` for an optional component, and `if hit:` for a named tuple that may be None."""

    # So that it is asked before numba's own for tuples, which would take None for an error.
    metadata = MappingProxyType({"target": "cpu"})

    @classmethod
    def get_impl_key(cls, signature: Any) -> Any:
        """A key of its own leaves `bool` as it is for numba's other users."""
        return _is_present

    def generic(self, args: tuple[Type, ...], kws: Any) -> Any:
        inner = args[0].type if len(args) == 1 and isinstance(args[0], types.Optional) else None
        return (
            typing.signature(types.boolean, *args) if isinstance(inner, RowType | types.NamedTuple) else None
        )


lower_builtin(_is_present, types.Optional)(_is_present)
overload(
    bool,
    lambda row: (types.boolean, lambda *given: cgutils.true_bit) if isinstance(row, RowType) else None,
    (RowType,),
)


@register_builtin
class _Flags(Builtin):
    """The class of an `IntFlag`. Its members are plain ints, which is how they combine."""

    def __init__(self, cls: Any) -> None:
        self.cls = cls
        super().__init__(cls.__name__, lambda *given: None)

    def attribute(self, name: str) -> Plan:
        if name not in self.cls.__members__:
            raise errors.TypingError(f"{self} has no member '{name}'.{suggest(name, self.cls.__members__)}")
        return types.int64, lambda context, builder, owner: I64(int(self.cls[name]))


for _cls in _Flags, Constructor:

    @infer_getattr
    class _ClassAttributes(AttributeTemplate):
        key = _cls

        def generic_resolve(self, owner: Any, name: str) -> Type:
            return None if name.startswith("__") else owner.attribute(name)[0]

    @lower_getattr_generic(_cls)
    def _class_attribute(context: Any, builder: Any, owner: Any, value: Value, name: str) -> Value:
        return owner.attribute(name)[1](context, builder, value)


@infer_global(int)
class _EnumAsInt(AbstractTemplate):
    def generic(self, args: tuple[Type, ...], kws: Any) -> Any:
        is_member = len(args) == 1 and isinstance(args[0], types.IntEnumMember)
        return typing.signature(args[0].dtype, *args) if is_member else None


lower_builtin(int, types.IntEnumMember)(lambda context, builder, signature, values: values[0])


def _text(*given: Type) -> Plan | None:
    """numba would show a float as `<object type:float32>`."""
    if len(given) != 1 or not isinstance(given[0], types.Integer | types.UnicodeType):
        raise errors.TypingError(
            "an f-string or str() takes only ints and text here; pass other values on their own, as in "
            "print('fuel', litres) or raise ValueError('fuel', litres)"
        )
    known = cpu_target.typing_context.resolve_value_type(str)
    signature = cpu_target.typing_context.resolve_function_type(known, given, {})
    return signature.return_type, lambda context, builder, value: context.get_function(known, signature)(
        builder, [context.cast(builder, value, given[0], signature.args[0])]
    )


def _unseeded(*given: Type) -> Plan:
    raise errors.TypingError(
        "these random numbers would differ on each run; take `rng: sr.Random` and use that"
    )


_flags = functools.cache(_Flags)
_STR, _UNSEEDED = Builtin("str", _text), Builtin("random", _unseeded)


def _stand_in(callee: Any) -> Builtin | None:
    if callee is str:
        return _STR
    if isinstance(getattr(callee, "__self__", None), random.Random | np.random.RandomState):
        return _UNSEEDED
    if isinstance(callee, type) and issubclass(callee, enum.IntFlag):
        return _flags(callee)
    return None


RESOLVERS.append(_stand_in)
