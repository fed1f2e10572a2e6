"""The fields, methods and constants of a component, as compiled code reads and writes them."""

from __future__ import annotations

import enum
import inspect
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof
from numba.core import errors, types

from serried.ecs.compiled.limits import with_check
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.backend import memory
from serried.kernels.backend.builtin import (
    I64,
    Emit,
    Ours,
    Plan,
    Type,
    Value,
    at_offset,
    describe,
    plan_call,
    store,
)
from serried.kernels.backend.methods import python_method
from serried.kernels.backend.values import size_of
from serried.kernels.vectors import Vec3, Vector


def _kind(field: Field) -> Any:
    return field.type.vector or field.type.dtype.type


def held_type(field: Field) -> Type:
    choices = field.type.choices
    if choices and issubclass(choices, enum.IntEnum):
        return types.IntEnumMember(choices, types.int64)
    return memory.value_type(_kind(field))


def read_field(context: Any, builder: Any, field: Field, pointer: Value, constant: bool = False) -> Value:
    value = memory.read(context, builder, _kind(field), pointer, constant=constant)
    return builder.sext(value, I64) if isinstance(held_type(field), types.IntEnumMember) else value


def _opaque_writer(field: Field, given: Type) -> Emit:
    write = memory.writer(Vec3, given, field.label)

    def emit(context: Any, builder: Any, pointer: Value, value: Value) -> None:
        write(context, builder, pointer, value)
        store(builder, at_offset(builder, pointer, 12), ir.FloatType()(1.0))

    return emit


def field_writer(field: Field, given: Type) -> Emit:
    """Like the checks in Python, it lets nothing be rounded or wrapped in silence."""
    return with_check(field, given, unchecked_writer(field, given))


def unchecked_writer(field: Field, given: Type) -> Emit:
    wanted, choices = held_type(field), field.type.choices
    if isinstance(given, types.IntEnumMember) and choices in (None, given.instance_class):
        given = given.dtype
    elif isinstance(wanted, types.IntEnumMember):
        raise errors.TypingError(
            f"{field.label} holds a {field.type.name}, and cannot take {describe(given)}"
        )
    if field.type.name == "color" and size_of(given) == 3:
        return _opaque_writer(field, given)
    return memory.writer(_kind(field), given, field.label)


def widened(plan: Plan) -> Plan:
    """A small int is read as an int64, so that the engine's functions do not wrap it either."""
    kind, read = plan
    if not (isinstance(kind, types.Integer) and kind.bitwidth < 64):
        return plan
    return types.int64, lambda context, builder, owner: context.cast(
        builder, read(context, builder, owner), kind, types.int64
    )


def constant_of(schema: Schema, name: str) -> Plan:
    value = schema.members.get(name)
    if not isinstance(value, int | float | np.number | tuple | Vector):
        raise errors.TypingError(f"{schema}.{name} is not a constant that compiled code can use")
    kind = typeof(value)
    return kind, lambda context, builder, owner: context.get_constant_generic(builder, kind, value)


class OfSchema(Ours):
    schema: Schema

    def field(self, name: str) -> Field:
        if name not in self.schema.by_name:
            raise errors.TypingError(str(self.schema.unknown_field(name)))
        field = self.schema.by_name[name]
        if field.is_object:
            raise errors.TypingError(
                f"{field.label} holds Python objects, which only a column system can use"
            )
        return field

    def attribute(self, name: str) -> Plan:
        if name not in self.schema.members:
            return widened(self.field_value(self.field(name)))
        member = self.schema.members[name]
        if isinstance(member, property):
            return plan_call(member.fget, (self,))
        return python_method(self, member) if inspect.isfunction(member) else constant_of(self.schema, name)

    def field_value(self, field: Field) -> Plan:
        raise NotImplementedError
