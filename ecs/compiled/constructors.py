"""A component in compiled code that is only a value, and the class that makes one."""

from __future__ import annotations

import enum
import functools
import inspect
from typing import Any

from llvmlite import ir
from numba.core import cgutils, errors, types
from numba.core.registry import cpu_target

from serried.ecs.compiled.command_log import carried_fields
from serried.ecs.compiled.members import OfSchema, constant_of, field_writer, held_type, read_field
from serried.ecs.schema.declarations import Schema, role_of
from serried.ecs.schema.fields import Field
from serried.kernels.backend.builtin import (
    Builtin,
    Emit,
    Plan,
    Type,
    Value,
    lowered,
    on_stack,
    register_builtin,
)
from serried.kernels.backend.stand_ins import RESOLVERS


@lowered
class ValueType(OfSchema):
    """What `Fuel(litres=3)` makes: a value to give to a command."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.fields = schema, carried_fields(schema)
        super().__init__(f"{schema.label}(...)")

    @property
    def key(self) -> Any:
        return self.schema

    def llvm_type(self) -> Any:
        return ir.LiteralStructType(
            [cpu_target.target_context.get_value_type(held_type(f)) for f in self.fields]
        )

    def field_value(self, field: Field) -> Plan:
        if field not in self.fields:
            raise errors.TypingError(f"{field.label} is an array, which a new component cannot carry here")
        at = self.fields.index(field)
        return held_type(field), lambda context, builder, value: builder.extract_value(value, at)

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


class _ConstructorArguments(inspect.Signature):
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
        super().__init__(schema.label, self._plan, signature=_ConstructorArguments(parameters))
        self.signature.schema = schema

    def attribute(self, name: str) -> Plan:
        return constant_of(self.schema, name)

    def _plan(self, *given: Type) -> Plan | None:
        result = ValueType(self.schema)
        if len(given) != len(result.fields):
            return None
        writers = [field_writer(field, kind) for field, kind in zip(result.fields, given, strict=True)]

        def emit(context: Any, builder: Any, *values: Value) -> Value:
            cell = on_stack(builder, 16)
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
