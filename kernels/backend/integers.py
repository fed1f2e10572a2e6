"""Python's integers in 64 bits: each operation gives the exact result, or raises.

Every operand is taken as an int64, but a uint64, whose top bit may be in use.
"""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from serried.kernels.backend.builtin import I64, Plan, Type, Value, call_intrinsic, fail_if

EXACT = ir.IntType(66)  # It holds the sum of any two.
_TOO_LARGE = "the result does not fit in 64 bits"
_BITWISE = {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}


def exact(builder: Any, value: Value, kind: Type) -> Value:
    return (builder.sext if getattr(kind, "signed", False) else builder.zext)(value, EXACT)


def narrowed(context: Any, builder: Any, number: Value, kind: Type) -> Value:
    """From `EXACT` to an int64 or a uint64."""
    short = builder.trunc(number, I64)
    is_lost = builder.icmp_signed("!=", exact(builder, short, kind), number)
    fail_if(context, builder, is_lost, OverflowError, _TOO_LARGE)
    return short


def as_int64(context: Any, builder: Any, value: Value, kind: Type) -> Value:
    if kind == types.uint64:
        return narrowed(context, builder, exact(builder, value, kind), types.int64)
    return context.cast(builder, value, kind, types.int64)


def _checked(context: Any, builder: Any, name: str, a: Value, b: Value) -> Value:
    both = getattr(builder, f"s{name}_with_overflow")(a, b)
    fail_if(context, builder, builder.extract_value(both, 1), OverflowError, _TOO_LARGE)
    return builder.extract_value(both, 0)


def _refuse_negative(context: Any, builder: Any, value: Value, error: type[Exception], message: str) -> None:
    fail_if(context, builder, builder.icmp_signed("<", value, I64(0)), error, message)


def _power(context: Any, builder: Any, base: Value, exponent: Value) -> Value:
    """By squaring."""
    message = "an int to a negative power is a float; make the base one, as in 2.0 ** n"
    _refuse_negative(context, builder, exponent, ValueError, message)
    result, square, left = (cgutils.alloca_once_value(builder, each) for each in (I64(1), base, exponent))
    with cgutils.for_range(builder, I64(64)) as loop:
        with builder.if_then(builder.trunc(builder.load(left), ir.IntType(1))):
            builder.store(
                _checked(context, builder, "mul", builder.load(result), builder.load(square)), result
            )
        builder.store(builder.lshr(builder.load(left), I64(1)), left)
        with builder.if_then(builder.icmp_signed("==", builder.load(left), I64(0))):
            loop.do_break()
        builder.store(_checked(context, builder, "mul", builder.load(square), builder.load(square)), square)
    return builder.load(result)


def _shift(context: Any, builder: Any, operation: Any, value: Value, count: Value, kind: Type) -> Value:
    _refuse_negative(context, builder, count, ValueError, "negative shift count")
    is_long, right = builder.icmp_signed(">", count, I64(63)), builder.ashr if kind.signed else builder.lshr
    count = builder.select(is_long, I64(63), count)
    if operation is operator.rshift:
        return right(right(value, count), builder.zext(is_long, I64))
    result = builder.select(is_long, I64(0), builder.shl(value, count))
    fail_if(
        context, builder, builder.icmp_signed("!=", right(result, count), value), OverflowError, _TOO_LARGE
    )
    return result


def _divide(context: Any, builder: Any, operation: Any, a: Value, b: Value, kind: Type) -> Value:
    """Rounding down."""
    fail_if(context, builder, builder.icmp_signed("==", b, I64(0)), ZeroDivisionError, "division by zero")
    if not kind.signed:
        return (builder.urem if operation is operator.mod else builder.udiv)(a, b)
    # The processor traps on the least int64 over -1.
    is_negation = builder.icmp_signed("==", b, I64(-1))
    divisor = builder.select(is_negation, I64(1), b)
    left = builder.srem(a, divisor)
    is_short = builder.and_(
        builder.icmp_signed("!=", left, I64(0)), builder.icmp_signed("<", builder.xor(left, b), I64(0))
    )
    if operation is operator.mod:
        return builder.select(is_short, builder.add(left, b), left)
    quotient = builder.sub(builder.sdiv(a, divisor), builder.zext(is_short, I64))
    return _checked(context, builder, "mul", quotient, builder.select(is_negation, I64(-1), I64(1)))


def plan_binary(operation: Any, a: Type, b: Type) -> Plan:
    """Of two ints or bools."""
    result = types.int64
    if operation in _BITWISE or operation is operator.add:
        result = types.uint64 if types.uint64 in (a, b) else result
    elif operation not in (operator.sub, operator.mul, operator.pow) and a == types.uint64:
        result = a

    def emit(context: Any, builder: Any, left: Value, right: Value) -> Value:
        name = _BITWISE.get(operation, operation.__name__)
        if name in ("add", "sub", *_BITWISE.values()) and types.uint64 in (a, b):
            found = getattr(builder, name)(exact(builder, left, a), exact(builder, right, b))
            return narrowed(context, builder, found, result)
        left = left if result == types.uint64 else as_int64(context, builder, left, a)
        if operation in (operator.floordiv, operator.mod):
            return _divide(
                context,
                builder,
                operation,
                left,
                narrowed(context, builder, exact(builder, right, b), result),
                result,
            )
        right = as_int64(context, builder, right, b)
        if operation in (operator.lshift, operator.rshift):
            return _shift(context, builder, operation, left, right, result)
        if operation is operator.pow:
            return _power(context, builder, left, right)
        return (
            getattr(builder, name)(left, right)
            if operation in _BITWISE
            else _checked(context, builder, name, left, right)
        )

    # A remainder is less than its divisor.
    return types.int64 if operation is operator.mod and b != types.uint64 else result, emit


def plan_unary(operation: Any, kind: Type) -> Plan:
    """`+`, `-`, `~` or `abs`."""
    result = kind if kind == types.uint64 and operation in (operator.pos, abs) else types.int64

    def emit(context: Any, builder: Any, value: Value) -> Value:
        number = exact(builder, value, kind)
        if operation is abs:
            number = builder.select(builder.icmp_signed("<", number, EXACT(0)), builder.neg(number), number)
        elif operation is not operator.pos:
            number = builder.neg(number) if operation is operator.neg else builder.not_(number)
        return narrowed(context, builder, number, result)

    return result, emit


def from_float(context: Any, builder: Any, value: Value, rounding: str) -> Value:
    """`rounding` names an intrinsic of LLVM's."""
    whole = call_intrinsic(builder, f"llvm.{rounding}.f64", value.type, value)
    fail_if(
        context,
        builder,
        builder.fcmp_unordered("uno", whole, whole),
        ValueError,
        "cannot convert NaN to an int",
    )
    is_outside = builder.or_(
        builder.fcmp_ordered("<", whole, value.type(-(2.0**63))),
        builder.fcmp_ordered(">=", whole, value.type(2.0**63)),
    )
    fail_if(context, builder, is_outside, OverflowError, _TOO_LARGE)
    return builder.fptosi(whole, I64)
