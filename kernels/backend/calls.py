"""Calls from one kernel to another, on this thread or on all, and back to Python for more memory."""

from __future__ import annotations

import functools
import inspect
from typing import Any

from numba.core import cgutils, errors, types

from serried.kernels import primitives
from serried.kernels.backend.atomics import ENTRY_SIGNATURE
from serried.kernels.backend.builtin import (
    I64,
    REPLACEMENTS,
    Builtin,
    Plan,
    Planner,
    Type,
    Value,
    at_offset,
    fail_if,
    implements,
    load,
    on_stack,
    plan_call,
    register_builtin,
)
from serried.kernels.backend.memory import RecordType
from serried.kernels.linkage import HostFunction, Linked, grow, resolve
from serried.kernels.records import Workspace, offset_of

_SIGNATURE = inspect.signature(lambda *records, begin=0, end=0: None)


def _link(builder: Any, callee: Linked) -> Value:
    word = builder.module.globals.get(callee.__name__)
    return builder.ptrtoint(word or cgutils.add_global_variable(builder.module, I64, callee.__name__), I64)


def _words(context: Any, builder: Any, values: Any, kinds: Any) -> list[Value]:
    return [
        builder.ptrtoint(value, I64)
        if isinstance(kind, RecordType)
        else context.cast(builder, value, kind, types.int64)
        for value, kind in zip(values, kinds, strict=True)
    ]


def _packed(builder: Any, words: list[Value]) -> Value:
    arguments = builder.bitcast(on_stack(builder, 8 * len(words)), I64.as_pointer())
    for position, word in enumerate(words):
        builder.store(word, builder.gep(arguments, [I64(position)]))
    return builder.ptrtoint(arguments, I64)


def _passing_on_failure(context: Any, builder: Any, result: Value) -> Value:
    fail_if(context, builder, builder.icmp_signed("<", result, I64(0)), IndexError, "a kernel failed")
    return result


def _word_at(builder: Any, address: Value) -> Value:
    return builder.load_atomic(builder.inttoptr(address, I64.as_pointer()), "acquire", 8)


def _call_host(context: Any, builder: Any, callee: Linked, *words: Value) -> Value:
    *records, begin, end = words
    arguments, entry = _packed(builder, [*records, I64(-1)]), _word_at(builder, _link(builder, callee))
    builder.call(builder.inttoptr(entry, ENTRY_SIGNATURE.as_pointer()), [arguments, begin, end])
    outcome = _word_at(builder, builder.add(arguments, I64(8 * len(records))))
    return _passing_on_failure(context, builder, outcome)


def _entry(context: Any, builder: Any, link: Value) -> Value:
    with cgutils.if_unlikely(builder, builder.icmp_unsigned("==", _word_at(builder, link), I64(0))):
        _call_host(context, builder, resolve, link, I64(0))
    return _word_at(builder, link)


def _call(context: Any, builder: Any, link: Value, *words: Value) -> Value:
    *records, begin, end = words
    callee = builder.inttoptr(_entry(context, builder, link), ENTRY_SIGNATURE.as_pointer())
    return _passing_on_failure(
        context, builder, builder.call(callee, [_packed(builder, records), begin, end])
    )


def _check(callee: Linked, given: Any) -> None:
    """An integer is taken for the address of the right record."""
    wanted = callee.argument_types
    if len(given) != len(wanted) or any(
        not isinstance(callee, HostFunction) and isinstance(kind, RecordType) and kind.cls is not cls
        for kind, cls in zip(given, wanted, strict=True)
    ):
        raise errors.TypingError(f"{callee.__name__} takes {wanted}, not {given}")


@register_builtin
class Callee(Builtin):
    """A kernel, as compiled code has it."""

    def __init__(self, callee: Linked) -> None:
        def planner(*kinds: Type) -> Plan:
            _check(callee, kinds[:-2])

            def emit(context: Any, builder: Any, *values: Value) -> Value:
                words = _words(context, builder, values, kinds)
                if not isinstance(callee, HostFunction):
                    return _call(context, builder, _link(builder, callee), *words)
                return _call_host(context, builder, callee, *words)

            return types.int64, emit

        self.callee = callee
        super().__init__(callee.__name__, planner, signature=_SIGNATURE)


callee_type = functools.cache(Callee)


@functools.cache
def link_table(callees: tuple[Linked, ...]) -> Builtin:
    """It gives a tuple of kernels as their links."""

    def emit(context: Any, builder: Any) -> Value:
        return cgutils.pack_array(builder, [_link(builder, each) for each in callees])

    return Builtin("links", lambda: (types.UniTuple(types.int64, len(callees)), emit))


@implements(primitives.link_to)
def _link_to(job: Callee) -> Plan:
    return types.int64, lambda context, builder, _: _link(builder, job.callee)


@implements(primitives.invoke)
def _invoke(*kinds: Type) -> Plan:
    return types.int64, lambda context, builder, *values: _call(
        context, builder, *_words(context, builder, values, kinds)
    )


@implements(primitives.run)
def _run(pool: RecordType, job: Type, *kinds: Type) -> Plan:
    if isinstance(job, Callee):
        _check(job.callee, kinds[:-3])
    share_out = plan_call(pool.cls.share_out, (RecordType(pool.cls), *[types.int64] * 5))[1]

    def emit(context: Any, builder: Any, board: Value, link: Value, *values: Value) -> Value:
        *records, end, grain, begin = _words(context, builder, values, kinds)
        link = _link(builder, job.callee) if isinstance(job, Callee) else link
        result = cgutils.alloca_once(builder, I64)
        builder.store(I64(0), result)
        with builder.if_then(builder.icmp_signed("<", begin, end)):
            given = _entry(context, builder, link), _packed(builder, records), begin, end, grain
            builder.store(share_out(context, builder, board, *given), result)
        return _passing_on_failure(context, builder, builder.load(result))

    return types.int64, emit


REPLACEMENTS[primitives.run].signature = inspect.signature(primitives.run)


def _growing(keeps: bool) -> Planner:
    def planner(owner: RecordType, length: Type, *names: Type) -> Plan:
        if owner.is_constant or not issubclass(owner.cls, Workspace):
            raise errors.TypingError(f"only a driver can grow an array, and only a Workspace's, not {owner}")
        fields = list(owner.cls.kinds)
        chosen = I64(sum(1 << fields.index(name.literal_value) for name in names))
        lengths = [offset_of(owner.cls, name.literal_value) + 8 for name in names]

        def emit(context: Any, builder: Any, record: Value, wanted: Value, *_: Value) -> None:
            address, wanted = _words(context, builder, (record, wanted), (owner, length))
            rooms = (load(builder, at_offset(builder, record, each), I64) for each in lengths)
            are_short = [builder.icmp_signed("<", room, wanted) for room in rooms]
            with cgutils.if_unlikely(builder, functools.reduce(builder.or_, are_short)):
                _call_host(context, builder, grow, address, chosen, I64(int(keeps)), wanted)

        return types.none, emit

    return planner


implements(primitives.reserve, literal=True)(_growing(keeps=False))
implements(primitives.extend, literal=True)(_growing(keeps=True))
