"""Components in compiled code: a row of a table, a lookup of one, and a component that is only a value."""

from __future__ import annotations

import enum
import functools
import inspect
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import typeof
from numba.core import cgutils, errors, types
from numba.np.numpy_support import from_dtype

from serried.ecs.compiled import frame
from serried.ecs.compiled.command_log import carried_fields
from serried.ecs.errors import InvalidValue
from serried.ecs.fields import Field
from serried.ecs.schema import Schema, role_of
from serried.kernels.backend import memory
from serried.kernels.backend.builtin import (
    BYTES,
    I64,
    Builtin,
    Emit,
    Ours,
    Plan,
    Type,
    Value,
    at_offset,
    describe,
    fail_if,
    load,
    lowered,
    overload,
    register_builtin,
    store,
)
from serried.kernels.backend.compiler import RESOLVERS, plan_call
from serried.kernels.backend.methods import python_method
from serried.kernels.backend.values import size_of
from serried.kernels.vectors import Vec3, Vector


def _kind(field: Field) -> Any:
    return field.type.vector or field.type.dtype.type


def _value_type(field: Field) -> Type:
    choices = field.type.choices
    if choices and issubclass(choices, enum.IntEnum):
        return types.IntEnumMember(choices, types.int64)
    return memory.value_type(_kind(field))


def read_field(context: Any, builder: Any, field: Field, pointer: Value, constant: bool = False) -> Value:
    value = memory.read(context, builder, _kind(field), pointer, constant=constant)
    return builder.sext(value, I64) if isinstance(_value_type(field), types.IntEnumMember) else value


def _opaque_writer(field: Field, given: Type) -> Emit:
    write = memory.writer(Vec3, given, field.label)

    def emit(context: Any, builder: Any, pointer: Value, value: Value) -> None:
        write(context, builder, pointer, value)
        store(builder, at_offset(builder, pointer, 12), ir.FloatType()(1.0))

    return emit


def field_writer(field: Field, given: Type) -> Emit:
    """Like the checks in Python, it lets nothing be rounded or wrapped in silence."""
    wanted, choices = _value_type(field), field.type.choices
    if isinstance(given, types.IntEnumMember) and choices in (None, given.instance_class):
        given = given.dtype
    elif isinstance(wanted, types.IntEnumMember):
        raise errors.TypingError(
            f"{field.label} holds a {field.type.name}, and cannot take {describe(given)}"
        )
    if isinstance(wanted, types.Integer) and isinstance(given, types.Float):
        raise errors.TypingError(
            f"{field.label} holds {field.type.name}, and cannot take a float; use int() or round()"
        )
    if wanted == types.boolean != given:
        raise errors.TypingError(f"{field.label} holds a bool, and cannot take {describe(given)}")
    if field.type.name == "color" and size_of(given) == 3:
        return _opaque_writer(field, given)
    write = memory.writer(_kind(field), given, field.label)
    if not (isinstance(wanted, types.Integer) and isinstance(given, types.Integer)) or wanted == given:
        return write

    def emit(context: Any, builder: Any, pointer: Value, value: Value) -> None:
        exact, limits = ir.IntType(65), np.iinfo(field.type.dtype)
        number = (builder.sext if given.signed else builder.zext)(value, exact)
        too_low = builder.icmp_signed("<", number, exact(int(limits.min)))
        outside = builder.or_(too_low, builder.icmp_signed(">", number, exact(int(limits.max))))
        fail_if(
            context,
            builder,
            outside,
            InvalidValue,
            f"{field.label} must be from {limits.min} to {limits.max}",
        )
        write(context, builder, pointer, value)

    return emit


def constant_of(schema: Schema, name: str) -> Plan:
    value = schema.members.get(name)
    if not isinstance(value, int | float | np.number | tuple | Vector):
        raise errors.TypingError(f"{schema}.{name} is not a constant that compiled code can use")
    kind = typeof(value)
    return kind, lambda context, builder, owner: context.get_constant_generic(builder, kind, value)


class _OfSchema(Ours):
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
            return self.field_value(self.field(name))
        member = self.schema.members[name]
        if isinstance(member, property):
            return plan_call(member.fget, (self,))
        return python_method(self, member) if inspect.isfunction(member) else constant_of(self.schema, name)

    def field_value(self, field: Field) -> Plan:
        raise NotImplementedError


@lowered
class RowType(_OfSchema):
    """The address of a table's column addresses, and a row. `refusal` says why it cannot be written."""

    def __init__(self, schema: Schema, refusal: str | None, constant: bool = False) -> None:
        self.schema, self.refusal, self.constant = schema, refusal, constant
        super().__init__(schema.label)

    @property
    def key(self) -> Any:
        return self.schema, self.refusal, self.constant

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([I64, I64])

    def pointer(self, builder: Any, row: Value, field: Field) -> Value:
        addresses = builder.inttoptr(builder.extract_value(row, 0), BYTES)
        column = load(
            builder, at_offset(builder, addresses, 8 * self.schema.fields.index(field)), BYTES, constant=True
        )
        return at_offset(
            builder, column, builder.mul(builder.extract_value(row, 1), I64(field.type.size), flags=["nsw"])
        )

    def field_value(self, field: Field) -> Plan:
        if field not in carried_fields(self.schema):
            return self._array(field)
        return _value_type(field), lambda context, builder, row: read_field(
            context, builder, field, self.pointer(builder, row, field), self.constant
        )

    def _array(self, field: Field) -> Plan:
        dtype, shape = field.type.dtype, field.type.shape
        kind = types.Array(from_dtype(dtype), len(shape), "C", readonly=bool(self.refusal))

        def emit(context: Any, builder: Any, row: Value) -> Value:
            array = context.make_array(kind)(context, builder)
            context.populate_array(
                array,
                data=builder.bitcast(self.pointer(builder, row, field), array.data.type),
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
            return memory.place_type(field.type.vector), lambda context, builder, row: self.pointer(
                builder, row, field
            )
        return self.field_value(field)

    def assignment(self, name: str, value: Type) -> Emit:
        field = self._writable(name)
        if field not in carried_fields(self.schema):
            raise errors.TypingError(
                f"{field.label} is an array; assign to its elements, as in `.{name}[:] = ...`"
            )
        write = field_writer(field, value)
        return lambda context, builder, row, given: write(
            context, builder, self.pointer(builder, row, field), given
        )


@lowered
class ValueType(_OfSchema):
    """What `Fuel(litres=3)` makes: a value to give to a command."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.fields = schema, carried_fields(schema)
        super().__init__(f"{schema.label}(...)")

    @property
    def key(self) -> Any:
        return self.schema

    def llvm_type(self) -> Any:
        from numba.core.registry import cpu_target

        return ir.LiteralStructType(
            [cpu_target.target_context.get_value_type(_value_type(f)) for f in self.fields]
        )

    def field_value(self, field: Field) -> Plan:
        if field not in self.fields:
            raise errors.TypingError(f"{field.label} is an array, which a new component cannot carry here")
        at = self.fields.index(field)
        return _value_type(field), lambda context, builder, value: builder.extract_value(value, at)

    def assignment(self, name: str, value: Type) -> Emit:
        raise errors.TypingError(
            f"give '{name}' when you make the {self.schema}; it cannot be changed afterwards"
        )

    def place(self, name: str) -> Plan:
        return types.none, self.assignment(name, types.none)


def defaults_of(schema: Schema) -> list[Any]:
    def constant(field: Field) -> Any:
        value = field.default_column.tolist()
        if field.type.choices and issubclass(field.type.choices, enum.IntEnum):
            return field.type.choices(value)
        return tuple(value) if field.type.vector else value

    return [constant(field) for field in carried_fields(schema)]


class _Arguments(inspect.Signature):
    schema: Schema

    def bind(self, /, *values: Any, **named: Any) -> inspect.BoundArguments:
        for name in sorted(named.keys() - self.parameters.keys()):
            if name in self.schema.by_name:
                raise TypeError(f"'{name}' holds an array or an object, which compiled code cannot give")
            raise TypeError(self.schema.unknown_field(name))
        return super().bind(*values, **named)


@register_builtin
class Constructor(Builtin):
    """A component's class."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        parameters = [
            inspect.Parameter(field.name, kind, default=default)
            for field, default in zip(carried_fields(schema), defaults_of(schema), strict=True)
        ]
        super().__init__(schema.label, self._plan, signature=_Arguments(parameters))
        self.signature.schema = schema

    def attribute(self, name: str) -> Plan:
        return constant_of(self.schema, name)

    def _plan(self, *given: Type) -> Plan | None:
        result = ValueType(self.schema)
        if len(given) != len(result.fields):
            return None
        writers = [field_writer(field, kind) for field, kind in zip(result.fields, given, strict=True)]

        def emit(context: Any, builder: Any, *values: Value) -> Value:
            cell = builder.bitcast(cgutils.alloca_once(builder, I64, size=2), BYTES)
            converted = []
            for field, write, value in zip(result.fields, writers, values, strict=True):
                write(context, builder, cell, value)
                converted.append(read_field(context, builder, field, cell))
            return cgutils.make_anonymous_struct(builder, converted, result.llvm_type())

        return result, emit


_constructor = functools.cache(Constructor)
RESOLVERS.append(
    lambda cls: _constructor(cls.__schema__) if role_of(cls) in ("component", "message") else None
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
        place = find(
            context,
            builder,
            builder.extract_value(lookup, 0),
            context.cast(builder, entity, kind, types.int64),
        )
        return builder.extract_value(place, 0), builder.extract_value(place, 1)

    def item(self, index: Type) -> Plan:
        if not isinstance(index, types.Integer):
            raise errors.TypingError(f"{self} takes an entity id, not {describe(index)}")

        def emit(context: Any, builder: Any, lookup: Value, entity: Value) -> Value:
            addresses, row = self.found(context, builder, lookup, entity, index)
            with cgutils.if_unlikely(builder, builder.icmp_unsigned("==", addresses, I64(0))):
                finder, block = cgutils.unpack_tuple(builder, lookup, 2)
                store(builder, block_field(builder, block, "failed_lookup"), finder)
                store(
                    builder,
                    block_field(builder, block, "missing_entity"),
                    context.cast(builder, entity, index, types.int64),
                )
                context.call_conv.return_user_exc(builder, KeyError, ())
            return cgutils.pack_struct(builder, [addresses, row])

        return self.row, emit


def block_field(builder: Any, block: Value, name: str) -> Value:
    assert frame.Block.dtype.fields is not None
    return at_offset(builder, block, frame.Block.dtype.fields[name][1])


def _contains(lookup: Type, entity: Type) -> Plan | None:
    def emit(context: Any, builder: Any, value: Value, wanted: Value) -> Value:
        return builder.icmp_unsigned("!=", lookup.found(context, builder, value, wanted, entity)[0], I64(0))

    return (
        (types.boolean, emit)
        if isinstance(lookup, LookupType) and isinstance(entity, types.Integer)
        else None
    )


overload(operator.contains, _contains, (LookupType, types.Any))
