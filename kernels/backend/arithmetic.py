"""Python's operators and numeric functions in a user's code, which give Python's answer or raise.

numba's own follow C: integers wrap, a float32 stays one, and a root of -1 is NaN. Each planner here takes the
plain numbers, and leaves all other operands to numba.
"""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

from llvmlite import ir
from numba.core import errors, types
from numba.core.registry import cpu_target

from serried.kernels.backend import integers
from serried.kernels.backend.builtin import Builtin, Plan, Type, Value, call_intrinsic, fail_if

_DOUBLE = ir.DoubleType()
COMPARISONS = {
    operator.lt: "<",
    operator.le: "<=",
    operator.gt: ">",
    operator.ge: ">=",
    operator.eq: "==",
    operator.ne: "!=",
}
_BITWISE = operator.and_, operator.or_, operator.xor
_ON_INTS_ONLY = *_BITWISE, operator.lshift, operator.rshift
BINARY = (
    operator.add,
    operator.sub,
    operator.mul,
    operator.truediv,
    operator.floordiv,
    operator.mod,
    operator.pow,
    *_ON_INTS_ONLY,
)
UNARY = operator.neg, operator.pos, operator.invert
_ROUNDINGS = {int: "trunc", math.trunc: "trunc", math.floor: "floor", math.ceil: "ceil", round: "rint"}
_FUNCTIONS = abs, min, max, pow, divmod, float, int, round


def _plain(kind: Type) -> Type:
    """The type of number that it is, or None."""
    kind = kind.type if isinstance(kind, types.Optional) else kind
    kind = kind.dtype if isinstance(kind, types.IntEnumMember) else kind
    return kind if isinstance(kind, types.Integer | types.Float | types.Boolean) else None


def _is_float(*kinds: Type) -> bool:
    return any(isinstance(kind, types.Float) for kind in kinds)


def _casting(plan: Plan, given: tuple[Type, ...], wanted: tuple[Type, ...]) -> Plan:
    def emit(context: Any, builder: Any, *values: Value) -> Value:
        cast = (context.cast(builder, *each) for each in zip(values, given, wanted, strict=True))
        return plan[1](context, builder, *cast)

    return plan[0], emit


def plan_as_numba(function: Any, *given: Type) -> Plan:
    typing = cpu_target.typing_context
    known = typing.resolve_value_type(function)
    signature = typing.resolve_function_type(known, given, {})
    if signature is None:
        raise errors.TypingError(f">>> {function.__name__}({', '.join(map(str, given))})")  # numba's form.

    def emit(context: Any, builder: Any, *values: Value) -> Value:
        return context.get_function(known, signature)(builder, list(values))

    return _casting((signature.return_type, emit), given, signature.args)


def _in_doubles(function: Any, *given: Type) -> Plan:
    doubles = (types.float64,) * len(given)
    return _casting(plan_as_numba(function, *doubles), given, doubles)


def _is_finite(builder: Any, value: Value) -> Value:
    return builder.fcmp_ordered(
        "<", call_intrinsic(builder, "llvm.fabs.f64", _DOUBLE, value), _DOUBLE(math.inf)
    )


def _with_domain(function: Any, *given: Type) -> Plan:
    """A NaN or an infinity that did not come from its arguments is an error."""
    doubles = (types.float64,) * len(given)
    result, call = plan_as_numba(function, *doubles)

    def emit(context: Any, builder: Any, *values: Value) -> Value:
        found, name = call(context, builder, *values), function.__name__
        if result == types.float64:
            is_new_nan, is_new_infinity = (
                builder.fcmp_unordered("uno", found, found),
                builder.not_(_is_finite(builder, found)),
            )
            for value in values:
                is_new_nan = builder.and_(is_new_nan, builder.fcmp_ordered("ord", value, value))
                is_new_infinity = builder.and_(is_new_infinity, _is_finite(builder, value))
            fail_if(context, builder, is_new_nan, ValueError, f"{name}() has no real value here")
            fail_if(context, builder, is_new_infinity, OverflowError, f"{name}() is infinite here")
        return found

    return _casting((result, emit), given, doubles)


def _compare(
    context: Any, builder: Any, comparison: str, left: Value, right: Value, a: Type, b: Type
) -> Value:
    if not _is_float(a, b):
        return builder.icmp_signed(
            comparison, integers.exact(builder, left, a), integers.exact(builder, right, b)
        )
    x, y = context.cast(builder, left, a, types.float64), context.cast(builder, right, b, types.float64)
    roughly = (builder.fcmp_unordered if comparison == "!=" else builder.fcmp_ordered)(comparison, x, y)
    if _is_float(a) == _is_float(b) or getattr(b if _is_float(a) else a, "bitwidth", 1) < 64:
        return roughly
    # A large int is rounded on its way to a float, so a tie is settled among ints, a half at a time.
    half = builder.fptoui(
        call_intrinsic(builder, "llvm.fabs.f64", _DOUBLE, builder.fmul(x, _DOUBLE(0.5))), ir.IntType(64)
    )
    whole = builder.shl(builder.zext(half, integers.EXACT), integers.EXACT(1))
    whole = builder.select(builder.fcmp_ordered("<", x, _DOUBLE(0)), builder.neg(whole), whole)
    sides = [
        whole if _is_float(kind) else integers.exact(builder, value, kind)
        for value, kind in ((left, a), (right, b))
    ]
    is_large = builder.fcmp_ordered(
        ">=", call_intrinsic(builder, "llvm.fabs.f64", _DOUBLE, x), _DOUBLE(2.0**53)
    )
    is_tie = builder.and_(is_large, builder.fcmp_ordered("==", x, y))
    return builder.select(is_tie, builder.icmp_signed(comparison, *sides), roughly)


def _extreme(function: Any, *given: Type) -> Plan:
    """The first of those that nothing beats, which is also how Python treats a NaN."""
    result = types.float64 if _is_float(*given) else given[0] if len(set(given)) == 1 else types.int64

    def emit(context: Any, builder: Any, *values: Value) -> Value:
        best, *others = (
            integers.as_int64(context, builder, *each)
            if result == types.int64
            else context.cast(builder, *each, result)
            for each in zip(values, given, strict=True)
        )
        for other in others:
            is_better = _compare(
                context, builder, "<" if function is min else ">", other, best, result, result
            )
            best = builder.select(is_better, other, best)
        return best

    return result, emit


def _rounded(function: Any, kind: Type) -> Plan:
    if not _is_float(kind):
        return integers.plan_unary(operator.pos, kind)
    plan: Plan = (
        types.int64,
        lambda context, builder, value: integers.from_float(context, builder, value, _ROUNDINGS[function]),
    )
    return _casting(plan, (kind,), (types.float64,))


def _divmod(*given: Type) -> Plan:
    (kind, quotient), (_, remainder) = _binary(operator.floordiv, *given), _binary(operator.mod, *given)
    pair = types.UniTuple(kind, 2)
    return pair, lambda context, builder, *values: context.make_tuple(
        builder, pair, [each(context, builder, *values) for each in (quotient, remainder)]
    )


def _binary(operation: Any, a: Type, b: Type) -> Plan:
    if operation in COMPARISONS:
        return types.boolean, lambda context, builder, left, right: _compare(
            context, builder, COMPARISONS[operation], left, right, a, b
        )
    if (operation in _BITWISE and a == b == types.boolean) or (
        operation in _ON_INTS_ONLY and _is_float(a, b)
    ):
        return plan_as_numba(operation, a, b)
    if operation is operator.pow and _is_float(a, b):
        return _with_domain(operation, a, b)
    if operation is operator.truediv or _is_float(a, b):
        return _in_doubles(operation, a, b)
    return integers.plan_binary(operation, a, b)


def _on_numbers(function: Any, *given: Type) -> Plan | None:
    if len(given) == 2 and (function is pow or function in BINARY or function in COMPARISONS):
        return _binary(operator.pow if function is pow else function, *given)
    if len(given) == 1 and (function is abs or function in UNARY):
        return _in_doubles(function, *given) if _is_float(*given) else integers.plan_unary(function, *given)
    if len(given) == 1 and function in _ROUNDINGS:
        return _rounded(function, *given)
    if len(given) > 1 and function in (min, max):
        return _extreme(function, *given)
    if len(given) == 2 and function is divmod:
        return _divmod(*given)
    if function is float:
        return _in_doubles(function, *given)
    takes_ints = function in (math.gcd, math.ldexp) or function.__module__ != "math"
    return None if takes_ints else _with_domain(function, *given)


def plan_as_python(function: Any, otherwise: Any, *given: Type) -> Plan:
    """`otherwise` is the function for operands that are not numbers: for `+=`, that acts in place."""
    if (
        function in (min, max)
        and len(given) == 1
        and isinstance(given[0], types.BaseTuple)
        and len(given[0]) > 1
    ):
        result, emit = plan_as_python(function, otherwise, *map(types.unliteral, given[0]))
        return result, lambda context, builder, row: emit(
            context, builder, *(builder.extract_value(row, at) for at in range(len(given[0])))
        )
    plain = tuple(map(_plain, given))
    plan = _on_numbers(function, *plain) if given and None not in plain else None
    return plan_as_numba(otherwise, *given) if plan is None else _casting(plan, given, plain)


@functools.cache
def as_python(function: Any, otherwise: Any = None) -> Builtin:
    return Builtin(function.__name__, functools.partial(plan_as_python, function, otherwise or function))


def is_numeric(function: Any) -> bool:
    return any(function is each for each in _FUNCTIONS) or (
        callable(function) and getattr(function, "__module__", "") == "math"
    )
