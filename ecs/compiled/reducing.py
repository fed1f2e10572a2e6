"""`Reduce` in compiled code."""

from __future__ import annotations

import math
from typing import Any

from llvmlite import ir
from numba.core import cgutils, errors, types

from serried.ecs.compiled import reductions
from serried.ecs.compiled.frame import Block
from serried.ecs.errors import InvalidValue
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.backend.builtin import (
    BYTES,
    I64,
    Ours,
    Plan,
    Type,
    Value,
    describe,
    fail_if,
    lowered,
    plan_call,
)
from serried.kernels.backend.elements import is_outside
from serried.kernels.backend.memory import RecordType
from serried.kernels.backend.methods import bound
from serried.kernels.backend.values import NUMBERS, VectorType, size_of

_DOUBLE = ir.DoubleType()
_VALUE = ir.LiteralStructType([BYTES, I64, I64])  # The running `Block`, a `realloc`, and an element's number.


@lowered
class ReduceType(Ours):
    def __init__(self, schema: Schema, fields: tuple[Field, ...]) -> None:
        self.schema, self.fields = schema, fields
        super().__init__(f"Reduce[{schema}]")

    @property
    def key(self) -> Any:
        return self.schema, self.fields

    def llvm_type(self) -> Any:
        return _VALUE

    def attribute(self, name: str) -> Plan:
        if (field := self.schema.by_name.get(name)) is None:
            raise errors.TypingError(str(self.schema.unknown_field(name)))
        if field not in self.fields:
            raise errors.TypingError(f"{field.label} holds {field.type.name}, which sr.Reduce cannot work on")
        return _Elements(
            field, self.fields.index(field), field.type.shape
        ), lambda context, builder, value: value

    def assignment(self, name: str, value: Type) -> Any:
        raise errors.TypingError(f"write .{name}.add(value), .min(value) or .max(value) to change it")


@lowered
class _Elements(Ours):
    """A field, or the part of it that is left after some indices."""

    def __init__(self, field: Field, number: int, shape: tuple[int, ...]) -> None:
        self.field, self.number, self.shape = field, number, shape
        super().__init__(f"{field.label} of an sr.Reduce")

    @property
    def key(self) -> Any:
        return self.field, self.number, self.shape

    def llvm_type(self) -> Any:
        return _VALUE

    def item(self, index: Type) -> Plan:
        is_tuple = isinstance(index, types.BaseTuple)
        kinds = [types.unliteral(each) for each in (index if is_tuple else [index])]
        if len(kinds) > len(self.shape) or not all(isinstance(each, types.Integer) for each in kinds):
            raise errors.TypingError(
                f"{self} has shape {self.shape}, and cannot be indexed by {describe(index)}"
            )

        def emit(context: Any, builder: Any, value: Value, given: Value) -> Value:
            element = builder.extract_value(value, 2)
            parts = cgutils.unpack_tuple(builder, given, len(kinds)) if is_tuple else [given]
            for axis, (part, kind) in enumerate(zip(parts, kinds, strict=True)):
                length, message = self.shape[axis], f"an index of {self.field.label} is out of range"
                fail_if(
                    context,
                    builder,
                    is_outside(builder, part, kind, -length, length - 1),
                    IndexError,
                    message,
                )
                at = context.cast(builder, part, kind, types.int64)
                at = builder.select(builder.icmp_signed("<", at, I64(0)), builder.add(at, I64(length)), at)
                element = builder.add(element, builder.mul(at, I64(math.prod(self.shape[axis + 1 :]))))
            return builder.insert_value(value, element, 2)

        return _Elements(self.field, self.number, self.shape[len(kinds) :]), emit

    def attribute(self, name: str) -> Plan:
        if name not in reductions.OPERATIONS:
            raise errors.TypingError(f"{self} has add(), min() and max(), and no '{name}'")
        return bound(self, name, lambda *given: self._plan(name, given))

    def _plan(self, operation: str, given: tuple[Type, ...]) -> Plan:
        kind, label = given[0] if len(given) == 1 else types.none, self.field.label
        size = size_of(kind)
        kinds = [kind.part] * kind.size if isinstance(kind, VectorType) else list(kind) if size else [kind]
        if self.shape != ((size,) if size else ()) or not all(isinstance(each, NUMBERS) for each in kinds):
            wanted = (
                f"an index for shape {self.shape}, or else as many numbers" if self.shape else "one number"
            )
            raise errors.TypingError(f"{label}.{operation}() takes {wanted}")
        is_real = self.field.type.dtype.kind == "f"
        if not is_real and any(isinstance(each, types.Float) for each in kinds):
            raise errors.TypingError(
                f"{label} holds {self.field.type.name}, and cannot take a float; use int() or round()"
            )
        signature = RecordType(Block), types.int64, types.int64, types.int64, types.float64
        accumulate = plan_call(reductions.accumulate, signature)[1]

        def emit(context: Any, builder: Any, owner: Value, value: Value) -> None:
            block, realloc, element = cgutils.unpack_tuple(builder, owner, 3)
            parts = cgutils.unpack_tuple(builder, value, size) if size else [value]
            for at, (part, each) in enumerate(zip(parts, map(types.unliteral, kinds), strict=True)):
                whole, real = I64(0), _DOUBLE(0)
                if is_real:
                    real = context.cast(builder, part, each, types.float64)
                    fail_if(
                        context,
                        builder,
                        builder.fcmp_unordered("uno", real, real),
                        InvalidValue,
                        f"{label} cannot take NaN",
                    )
                else:
                    is_huge = is_outside(builder, part, each, -(1 << 63), (1 << 63) - 1)
                    fail_if(context, builder, is_huge, InvalidValue, f"{label} {self.field.rule()}")
                    whole = context.cast(builder, part, each, types.int64)
                key = builder.add(element, I64(reductions.key_of(self.number, operation) + at))
                outcome = accumulate(context, builder, block, realloc, key, whole, real)
                for code, error, message in (
                    (reductions.NO_MEMORY, MemoryError, f"no memory for more values of {label}"),
                    (reductions.OVERFLOW, InvalidValue, f"{label} {self.field.rule()}"),
                ):
                    fail_if(context, builder, builder.icmp_signed("==", outcome, I64(code)), error, message)

        return types.none, emit
