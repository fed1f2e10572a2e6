"""`Lookup` in compiled code."""

from __future__ import annotations

import operator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, errors, types

from serried.ecs.compiled import frame
from serried.ecs.compiled.blocks import note_in
from serried.ecs.compiled.rows import RowType
from serried.kernels.backend import memory
from serried.kernels.backend.builtin import (
    BYTES,
    I64,
    Ours,
    Plan,
    Type,
    Value,
    describe,
    lowered,
    overload,
    plan_call,
)


@lowered
class LookupType(Ours):
    """The addresses of a `Finder` and of the running `Block`."""

    def __init__(self, row: RowType) -> None:
        self.row = row
        super().__init__(f"Lookup[{row}]")

    @property
    def key(self) -> Any:
        return self.row

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([BYTES, BYTES])

    def found(
        self, context: Any, builder: Any, lookup: Value, entity: Value, kind: Type
    ) -> tuple[Value, Value]:
        _, find = plan_call(frame.find, (memory.RecordType(frame.Finder), types.int64))
        wanted = context.cast(builder, entity, kind, types.int64)
        place = find(context, builder, builder.extract_value(lookup, 0), wanted)
        return builder.extract_value(place, 0), builder.extract_value(place, 1)

    def item(self, index: Type) -> Plan:
        if not isinstance(index, types.Integer):
            raise errors.TypingError(f"{self} takes an entity id, not {describe(index)}")

        def emit(context: Any, builder: Any, lookup: Value, entity: Value) -> Value:
            addresses, row = self.found(context, builder, lookup, entity, index)
            with cgutils.if_unlikely(builder, builder.icmp_unsigned("==", addresses, I64(0))):
                finder, block = cgutils.unpack_tuple(builder, lookup, 2)
                missing = context.cast(builder, entity, index, types.int64)
                note_in(builder, block, failed_lookup=finder, missing_entity=missing)
                context.call_conv.return_user_exc(builder, KeyError, ())
            return cgutils.pack_struct(builder, [addresses, row])

        return self.row, emit


def _contains(lookup: Type, entity: Type) -> Plan | None:
    def emit(context: Any, builder: Any, value: Value, wanted: Value) -> Value:
        return builder.icmp_unsigned("!=", lookup.found(context, builder, value, wanted, entity)[0], I64(0))

    is_usable = isinstance(lookup, LookupType) and isinstance(entity, types.Integer)
    return (types.boolean, emit) if is_usable else None


overload(operator.contains, _contains, (LookupType, types.Any))
