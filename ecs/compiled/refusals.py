"""Refusing a write without leaving the loop, which could then not be vectorised.

A refused write keeps the old value and notes itself in a word, and the loop raises for the lowest word at the
end of the table. That serves only the system's own function, and only if that has no loop, which a write with
no effect might keep from ending. Other writes raise at once.
"""

from __future__ import annotations

import dis
import inspect
from types import CodeType
from typing import Any

from serried.ecs.errors import InvalidValue
from serried.kernels.backend.builtin import I32, I64, Value

NO_REFUSAL = I32(-1)
_SITE_BITS = 4  # They follow the 28 of the visit.


def _has_loop(code: CodeType) -> bool:
    jumps_back = any("BACKWARD" in each.opname for each in dis.get_instructions(code))
    return jumps_back or any(map(_has_loop, filter(inspect.iscode, code.co_consts)))


def _lower(builder: Any, word: Value, other: Value) -> None:
    known = builder.load(word)
    builder.store(builder.select(builder.icmp_unsigned("<", other, known), other, known), word)


class Refusals:
    """Those of one system, by the order in which they were compiled."""

    def __init__(self, function: Any) -> None:
        self._function = None if _has_loop(function.__code__) else function
        self.rules: list[str] = []

    def can_wait(self, context: Any) -> bool:
        return (
            context.active_code_library.function is self._function and len(self.rules) < (1 << _SITE_BITS) - 2
        )

    def note(self, builder: Any, word: Value, is_refused: Value, rule: str) -> Value:
        """In the visit's word. Returns whether this or an earlier write of the visit is refused."""
        _lower(builder, word, builder.select(is_refused, I32(len(self.rules)), NO_REFUSAL))
        self.rules.append(rule)
        return builder.icmp_unsigned("!=", builder.load(word), NO_REFUSAL)

    def gather(self, builder: Any, lowest: Value, word: Value, visit: Value) -> None:
        _lower(
            builder,
            lowest,
            builder.or_(builder.shl(builder.trunc(visit, I32), I32(_SITE_BITS)), builder.load(word)),
        )

    def failure(self, context: Any, builder: Any, lowest: Value) -> tuple[Value, Value]:
        """The visit, and the address of the exception's description."""
        site, described = builder.and_(lowest, I32((1 << _SITE_BITS) - 1)), I64(0)
        for at, rule in enumerate(self.rules):
            address = context.get_python_api(builder).serialize_object((InvalidValue, (rule,), None))
            described = builder.select(
                builder.icmp_unsigned("==", site, I32(at)), builder.ptrtoint(address, I64), described
            )
        return builder.zext(builder.lshr(lowest, I32(_SITE_BITS)), I64), described
