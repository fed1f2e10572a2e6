"""Code that holds a value to a field's rules, as `Field.convert` does in Python."""

from __future__ import annotations

import enum
import functools
import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types

from serried.ecs.errors import InvalidValue
from serried.ecs.schema.fields import Field
from serried.kernels.backend import integers
from serried.kernels.backend.builtin import F32, Emit, Type, Value, call_intrinsic, describe, fail_if
from serried.kernels.backend.elements import is_outside
from serried.kernels.backend.values import NUMBERS, VectorType, size_of
from serried.kernels.vectors import Quat

_DOUBLE = ir.DoubleType()
_LARGEST = float(np.finfo(np.float32).max)


def _size(builder: Any, value: Value) -> Value:
    return call_intrinsic(builder, f"llvm.fabs.{value.type.intrinsic_name}", value.type, value)


def _is_misfit_float(context: Any, builder: Any, field: Field, value: Value, kind: Type) -> Value:
    is_single = kind == types.float32 and all(
        float(np.float32(each)) == each for each in (field.low, field.high)
    )
    value = value if is_single else context.cast(builder, value, kind, types.float64)
    if field.low == -field.high:
        is_misfit = builder.fcmp_unordered(">", _size(builder, value), value.type(field.high))
    else:
        too_low = builder.fcmp_unordered("<", value, value.type(field.low))
        is_misfit = builder.or_(too_low, builder.fcmp_ordered(">", value, value.type(field.high)))
    if kind == types.float64 and field.type.dtype == np.float32 and max(-field.low, field.high) > _LARGEST:
        is_finite = builder.fcmp_ordered("<", _size(builder, value), _DOUBLE(math.inf))
        overflows = builder.fcmp_ordered("==", _size(builder, builder.fptrunc(value, F32)), F32(math.inf))
        is_misfit = builder.or_(is_misfit, builder.and_(is_finite, overflows))
    return is_misfit


def _is_misfit(context: Any, builder: Any, field: Field, value: Value, kind: Type) -> Value:
    if field.type.dtype.kind == "f":
        return _is_misfit_float(context, builder, field, value, kind)
    is_misfit = is_outside(builder, value, kind, math.ceil(field.low), math.floor(field.high))
    if field.type.choices and issubclass(field.type.choices, enum.IntFlag):
        known = functools.reduce(
            operator.or_, (each.value for each in field.type.choices.__members__.values()), 0
        )
        unknown = builder.and_(integers.exact(builder, value, kind), integers.EXACT(~known))
        is_misfit = builder.or_(is_misfit, builder.icmp_signed("!=", unknown, integers.EXACT(0)))
    return is_misfit


def _check_kind(field: Field, given: Type) -> None:
    if field.type.dtype.kind in "iu" and isinstance(given, types.Float):
        raise errors.TypingError(
            f"{field.label} holds {field.type.name}, and cannot take a float; use int() or round()"
        )
    if field.type.dtype.kind == "b" and given != types.boolean:
        raise errors.TypingError(f"{field.label} holds a bool, and cannot take {describe(given)}")


def _is_no_rotation(context: Any, builder: Any, parts: list[tuple[Value, Type]]) -> Value:
    singles = [context.cast(builder, *each, types.float32) for each in parts]
    squared = functools.reduce(builder.fadd, (builder.fmul(each, each) for each in singles))
    return builder.or_(
        builder.fcmp_ordered("<=", squared, F32(1e-12)), builder.fcmp_ordered(">=", squared, F32(1e12))
    )


def misfits(field: Field, given: Type) -> Emit:
    """Code `(context, builder, value)` that gives each rule, and whether the value breaks it."""
    given = given.dtype if isinstance(given, types.IntEnumMember) else given
    kinds = (
        [given.part] * given.size
        if isinstance(given, VectorType)
        else list(given)
        if size_of(given)
        else [given]
    )
    for kind in kinds:
        if not isinstance(kind, NUMBERS):
            raise errors.TypingError(
                f"{field.label} holds {field.type.name}, and cannot take {describe(given)}"
            )
        _check_kind(field, kind)
    rule = f"must be a {field.type.name}" if field.type.choices else field.rule()
    if rule == "must be a number" and field.type.dtype == np.float32:
        rule += " that fits a float32"

    def emit(context: Any, builder: Any, value: Value) -> Iterator[tuple[str, Value]]:
        if field.type.dtype.kind == "b":
            return
        values = cgutils.unpack_tuple(builder, value, len(kinds)) if size_of(given) else [value]
        parts = list(zip(values, map(types.unliteral, kinds), strict=True))
        yield (
            f"{field.label} {rule}",
            functools.reduce(builder.or_, (_is_misfit(context, builder, field, *each) for each in parts)),
        )
        if field.type.vector is Quat and len(parts) == 4:
            yield (
                f"{field.label} must be a rotation, such as (0, 0, 0, 1)",
                _is_no_rotation(context, builder, parts),
            )

    return emit


def checker(field: Field, given: Type) -> Emit:
    """Code `(context, builder, value)` that raises for one that does not fit."""
    judge = misfits(field, given)

    def emit(context: Any, builder: Any, value: Value) -> None:
        for rule, is_broken in judge(context, builder, value):
            fail_if(context, builder, is_broken, InvalidValue, rule)

    return emit


def with_check(field: Field, given: Type, write: Emit) -> Emit:
    """`write` is code `(context, builder, ..., value)`."""
    check = checker(field, given)

    def emit(context: Any, builder: Any, *values: Value) -> None:
        check(context, builder, values[-1])
        write(context, builder, *values)

    return emit


@functools.cache
def element_checker(field: Field) -> Any:
    """One for each field, so that the types which hold it are equal."""
    return functools.partial(checker, field)
