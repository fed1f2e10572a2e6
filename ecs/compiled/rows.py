"""A component in compiled code, as a reference to a row of a table."""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import errors
from numba.np.numpy_support import from_dtype

from serried.ecs.compiled.assignments import mark_assigned
from serried.ecs.compiled.command_log import carried_fields
from serried.ecs.compiled.limits import element_checker, misfits, with_check
from serried.ecs.compiled.members import OfSchema, field_writer, held_type, read_field, unchecked_writer
from serried.ecs.compiled.refusals import NO_REFUSAL, Refusals
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.backend import memory
from serried.kernels.backend.builtin import (
    BYTES,
    I32,
    I64,
    Emit,
    Plan,
    Type,
    Value,
    at_offset,
    load,
    lowered,
    on_stack,
    store,
)
from serried.kernels.backend.elements import CheckedArray


@lowered
class _FieldParts(memory.VectorSlots):
    """A vector field, as the target of a write to one of its parts."""

    def __init__(self, field: Field) -> None:
        assert field.type.vector is not None
        self.field = field
        super().__init__(field.type.vector)

    @property
    def key(self) -> Any:
        return self.field

    def assignment(self, name: str, value: Type) -> Emit:
        return with_check(self.field, value, super().assignment(name, value))

    def item_assignment(self, index: Type, value: Type) -> Emit | None:
        write = super().item_assignment(index, value)
        return write and with_check(self.field, value, write)


@lowered
class RowType(OfSchema):
    """The address of a table's column addresses, and a row. `refusal` says why it cannot be written.

    With `deferred`, the address of the visit's word follows.
    """

    def __init__(
        self, schema: Schema, refusal: str | None, constant: bool = False, deferred: Refusals | None = None
    ) -> None:
        self.schema, self.refusal, self.constant, self.deferred = schema, refusal, constant, deferred
        super().__init__(schema.label)

    @property
    def key(self) -> Any:
        return self.schema, self.refusal, self.constant, self.deferred

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([I64, I64, *[I32.as_pointer()] * bool(self.deferred)])

    def pointer(self, builder: Any, row: Value, field: Field) -> Value:
        addresses = builder.inttoptr(builder.extract_value(row, 0), BYTES)
        column = load(
            builder, at_offset(builder, addresses, 8 * self.schema.fields.index(field)), BYTES, constant=True
        )
        return at_offset(
            builder, column, builder.mul(builder.extract_value(row, 1), I64(field.type.size), flags=["nsw"])
        )

    def _target(self, context: Any, builder: Any, row: Value, field: Field) -> Value:
        """A pointer that may be written through."""
        if not self.refusal:
            mark_assigned(context, field)
        return self.pointer(builder, row, field)

    def field_value(self, field: Field) -> Plan:
        if field not in carried_fields(self.schema):
            return self._array(field)
        return held_type(field), lambda context, builder, row: read_field(
            context, builder, field, self.pointer(builder, row, field), self.constant
        )

    def _array(self, field: Field) -> Plan:
        dtype, shape = field.type.dtype, field.type.shape
        kind = CheckedArray(from_dtype(dtype), len(shape), "C", bool(self.refusal), element_checker(field))

        def emit(context: Any, builder: Any, row: Value) -> Value:
            array = context.make_array(kind)(context, builder)
            context.populate_array(
                array,
                data=builder.bitcast(self._target(context, builder, row, field), array.data.type),
                shape=list(map(I64, shape)),
                strides=list(map(I64, np.empty(shape, dtype).strides)),
                itemsize=I64(dtype.itemsize),
                meminfo=None,
            )
            return array._getvalue()

        return kind, emit

    def _writable(self, name: str) -> Field:
        field = self.field(name)
        if self.refusal:
            raise errors.TypingError(f"cannot assign to {field.label}: {self.refusal}")
        return field

    def place(self, name: str) -> Plan:
        field = self._writable(name)
        if field.type.vector:
            return _FieldParts(field), lambda context, builder, row: self._target(
                context, builder, row, field
            )
        return self.field_value(field)

    def assignment(self, name: str, value: Type) -> Emit:
        field = self._writable(name)
        if field not in carried_fields(self.schema):
            raise errors.TypingError(
                f"{field.label} is an array; assign to its elements, as in `.{name}[:] = ...`"
            )
        checked, unchecked, judge = (
            field_writer(field, value),
            unchecked_writer(field, value),
            misfits(field, value),
        )

        def emit(context: Any, builder: Any, row: Value, given: Value) -> None:
            target = self._target(context, builder, row, field)
            if not (self.deferred and self.deferred.can_wait(context)):
                return checked(context, builder, target, given)
            word, cell = builder.extract_value(row, 2), on_stack(builder, field.type.size)
            is_refused = builder.icmp_unsigned("!=", builder.load(word), NO_REFUSAL)
            for rule, is_broken in judge(context, builder, given):
                is_refused = self.deferred.note(builder, word, is_broken, rule)
            unchecked(context, builder, cell, given)
            step = field.type.dtype.itemsize
            part = context.get_data_type(from_dtype(field.type.dtype))
            for offset in range(0, field.type.size, step):
                old, new = (load(builder, at_offset(builder, each, offset), part) for each in (target, cell))
                store(builder, at_offset(builder, target, offset), builder.select(is_refused, old, new))

        return emit
