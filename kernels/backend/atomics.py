"""What threads need to share out work. No simulation result passes through these."""

from typing import Any

from llvmlite import ir
from numba.core import types

from serried.kernels import primitives
from serried.kernels.backend.builtin import I64, Plan, Type, Value, call_intrinsic, implements
from serried.kernels.backend.memory import SpanType

ENTRY_SIGNATURE = ir.FunctionType(I64, [I64, I64, I64])


def _word(context: Any, builder: Any, words: SpanType, span: Value, index: Value) -> Value:
    return builder.bitcast(words.address(context, builder, span, index), I64.as_pointer())


@implements(primitives.atomic_load)
def _atomic_load(words: SpanType, index: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value) -> Value:
        return builder.load_atomic(_word(context, builder, words, span, at), "acquire", 8)

    return types.int64, emit


@implements(primitives.atomic_add)
def _atomic_add(words: SpanType, index: Type, amount: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value, value: Value) -> Value:
        return builder.atomic_rmw("add", _word(context, builder, words, span, at), value, "acq_rel")

    return types.int64, emit


@implements(primitives.compare_exchange)
def _compare_exchange(words: SpanType, index: Type, expected: Type, desired: Type) -> Plan:
    def emit(context: Any, builder: Any, span: Value, at: Value, old: Value, new: Value) -> Value:
        outcome = builder.cmpxchg(_word(context, builder, words, span, at), old, new, "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean, emit


@implements(primitives.spin_hint)
def _spin_hint() -> Plan:
    def emit(context: Any, builder: Any) -> None:
        call_intrinsic(builder, "serried.spin_hint", ir.VoidType())  # Defined in `support`.

    return types.none, emit


@implements(primitives.call_entry)
def _call_entry(address: Type, arguments: Type, begin: Type, end: Type) -> Plan:
    def emit(context: Any, builder: Any, entry: Value, *values: Value) -> Value:
        return builder.call(builder.inttoptr(entry, ENTRY_SIGNATURE.as_pointer()), values)

    return types.int64, emit
