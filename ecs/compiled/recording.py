"""`Commands` in compiled code: each call appends a record to its block's log."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import typeof
from numba.core import cgutils, errors, types

from serried.ecs.compiled.blocks import block_field
from serried.ecs.compiled.command_log import Action, CommandLog, carried_fields
from serried.ecs.compiled.constructors import Constructor, ValueType, defaults_of
from serried.ecs.compiled.members import field_writer
from serried.ecs.compiled.rows import RowType
from serried.ecs.schema.declarations import Schema
from serried.kernels.backend.builtin import (
    BYTES,
    I64,
    Ours,
    Plan,
    Type,
    Value,
    at_offset,
    describe,
    fail_if,
    load,
    lowered,
    store,
)
from serried.kernels.backend.methods import bound

_USAGE = {
    "spawn": "spawn(component, ...)",
    "add": "add(entity, component, ...)",
    "remove": "remove(entity, ComponentClass, ...)",
    "despawn": "despawn(entity)",
    "send": "send(message) or send(message, to=entity)",
}


@lowered
class CommandsType(Ours):
    """The addresses of the running `Block` and of a `realloc`."""

    def __init__(self, log: CommandLog) -> None:
        self.log = log
        super().__init__("Commands")

    @property
    def key(self) -> Any:
        return self.log

    def llvm_type(self) -> Any:
        return ir.LiteralStructType([BYTES, I64])

    def attribute(self, name: str) -> Plan:
        if name not in _USAGE:
            raise errors.TypingError(f"in compiled code Commands has {', '.join(_USAGE)}, and no '{name}'")
        return bound(
            self, name, lambda *given, **named: self._plan(name, [*given, *named.values()], set(named))
        )

    def _plan(self, name: str, given: list[Type], keywords: set[str]) -> Plan:
        action = Action[name.upper()]
        entity_at = None if action is Action.SPAWN else 0
        if action is Action.SEND:
            entity_at = 1 if len(given) > 1 else None
        payload = [at for at in range(len(given)) if at != entity_at]
        most = {Action.DESPAWN: 0, Action.SEND: 1}.get(action, len(payload))
        has_entity = entity_at is None or (
            entity_at < len(given) and isinstance(given[entity_at], types.Integer)
        )
        if not has_entity or len(payload) != most or keywords - {"to"}:
            raise errors.TypingError(f"write commands.{_USAGE[name]}")
        schemas = [self._schema(given[at], action) for at in payload]
        classes = sum(1 << self.log.schemas.index(schema) for schema in set(schemas))

        def emit(context: Any, builder: Any, commands: Value, *values: Value) -> None:
            record = self._append(context, builder, commands)
            store(builder, record, I64(action.value))
            store(builder, at_offset(builder, record, 8), I64(classes))
            for at in payload if action is not Action.REMOVE else ():
                self._write(context, builder, record, given[at], values[at])
            if entity_at is not None:
                slot = self.log.slot(schemas[0], schemas[0].fields[-1]) if action is Action.SEND else "entity"
                entity = context.cast(builder, values[entity_at], given[entity_at], types.int64)
                store(builder, self._slot(builder, record, slot), entity)

        return types.none, emit

    def _schema(self, given: Type, action: Action) -> Schema:
        role = "message" if action is Action.SEND else "component"
        if not isinstance(given, Constructor | ValueType | RowType) or given.schema.role != role:
            raise errors.TypingError(f"commands.{action.name.lower()} takes a {role}, not {describe(given)}")
        schema = given.schema
        if (
            isinstance(given, RowType)
            and action is not Action.REMOVE
            and len(carried_fields(schema)) < len(schema.fields)
        ):
            raise errors.TypingError(f"{schema} has arrays or objects, which compiled code cannot copy")
        if schema not in self.log.schemas:
            raise errors.TypingError(
                f"name {schema} directly in the system, or in a plain function that it calls"
            )
        return schema

    def _slot(self, builder: Any, record: Value, name: str) -> Value:
        assert self.log.dtype.fields is not None
        return at_offset(builder, record, self.log.dtype.fields[name][1])

    def _write(self, context: Any, builder: Any, record: Value, given: Type, value: Value) -> None:
        for field, default in zip(carried_fields(given.schema), defaults_of(given.schema), strict=True):
            if isinstance(given, Constructor):
                kind = typeof(default)
                part = context.get_constant_generic(builder, kind, default)
            else:
                kind, read = given.field_value(field)
                part = read(context, builder, value)
            field_writer(field, kind)(
                context, builder, self._slot(builder, record, self.log.slot(given.schema, field)), part
            )

    def _append(self, context: Any, builder: Any, commands: Value) -> Value:
        block, realloc = cgutils.unpack_tuple(builder, commands, 2)
        log, size, capacity = (
            block_field(builder, block, name) for name in ("log", "log_size", "log_capacity")
        )
        used = load(builder, size, I64)
        needed = builder.add(used, I64(self.log.dtype.itemsize))
        with cgutils.if_unlikely(builder, builder.icmp_signed(">", needed, load(builder, capacity, I64))):
            larger = builder.mul(needed, I64(2))
            function = builder.inttoptr(realloc, ir.FunctionType(BYTES, [BYTES, I64]).as_pointer())
            moved = builder.call(function, [load(builder, log, BYTES), larger])
            fail_if(
                context, builder, cgutils.is_null(builder, moved), MemoryError, "no memory for more commands"
            )
            store(builder, log, moved)
            store(builder, capacity, larger)
        store(builder, size, needed)
        return at_offset(builder, load(builder, log, BYTES), used)
