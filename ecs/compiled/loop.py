"""The loop around a compiled system's function."""

from __future__ import annotations

from typing import Any

from numba.core import cgutils, errors, types

from serried.ecs.compiled import frame, idioms  # noqa: F401  Importing `idioms` registers them.
from serried.ecs.compiled.blocks import note_in
from serried.ecs.compiled.command_log import CommandLog
from serried.ecs.compiled.explain import explained
from serried.ecs.compiled.lookups import LookupType
from serried.ecs.compiled.recording import CommandsType
from serried.ecs.compiled.rows import RowType
from serried.ecs.parameters import Kind, Parameter
from serried.ecs.randomness import Stream
from serried.kernels.backend.builtin import BYTES, I64, Type, Value, at_offset, load
from serried.kernels.backend.compiler import compile_function, compiling
from serried.kernels.backend.linker import link_entry
from serried.kernels.backend.memory import RecordType
from serried.kernels.machine_code import Compiled


def _refusal(parameter: Parameter, parallel: bool) -> str | None:
    if not parameter.read_only:
        return None
    if parameter.kind is Kind.MESSAGE:
        return "other systems read the same message"
    if parameter.subject.__schema__.frozen:
        return "it is frozen"
    if parallel and parameter.kind is not Kind.COMPONENT:
        return "a parallel system writes only its entity's components. Send a message, or drop `parallel`"
    return f"parameter '{parameter.name}' is marked Read"


def _type_of(parameter: Parameter, log: CommandLog, parallel: bool, all_parameters: list[Parameter]) -> Type:
    if parameter.kind is Kind.ENTITY:
        return types.int64
    if parameter.kind is Kind.COMMANDS:
        return CommandsType(log)
    if parameter.kind is Kind.RANDOM:
        return RecordType(Stream)
    if parameter.kind is Kind.SERVICE:
        return RecordType(parameter.subject._compiled_as)
    is_constant = parameter.kind is Kind.RESOURCE and all(
        each.read_only for each in all_parameters if each.subject is parameter.subject
    )
    row = RowType(parameter.subject.__schema__, _refusal(parameter, parallel), is_constant)
    if parameter.kind is Kind.LOOKUP:
        return LookupType(row)
    return types.Optional(row) if parameter.optional and parameter.kind is Kind.COMPONENT else row


def compile_loop(
    function: Any, parameters: list[Parameter], log: CommandLog, parallel: bool, symbol: str
) -> Compiled:
    with compiling():
        try:
            kinds = tuple(_type_of(each, log, parallel, parameters) for each in parameters)
            if function.__kwdefaults__:
                raise errors.TypingError("it has keyword-only parameters; use a resource or a closure")
            return link_entry(symbol, _Loop(compile_function(function, kinds), parameters).emit)
        except Exception as error:  # numba raises many kinds for code that it does not support.
            raise explained(error, function) from None


class _Loop:
    def __init__(self, compiled: Any, parameters: list[Parameter]) -> None:
        self.compiled, self.parameters = compiled, parameters
        self.has_entities = any(each.kind in (Kind.COMPONENT, Kind.ENTITY) for each in parameters)

    def emit(self, context: Any, builder: Any, words: Value, begin: Value, end: Value) -> None:
        if self.compiled.signature.return_type != types.none:
            raise errors.TypingError("it returns a value, which would be lost; assign it to a field")
        self.context, self.builder = context, builder
        self.words = [self._word(words, I64(at)) for at in range(frame.PARAMETERS + len(self.parameters))]
        blocks = builder.inttoptr(self.words[frame.BLOCKS], BYTES)
        offset = builder.mul(builder.sdiv(begin, self.words[frame.GRAIN]), I64(frame.Block.dtype.itemsize))
        self.block = at_offset(builder, blocks, offset)
        self.stream = builder.bitcast(builder.alloca(I64), BYTES)
        context.add_linking_libs([self.compiled.library])
        # Two copies, so that the one over a whole table can be vectorised.
        with builder.if_else(builder.icmp_unsigned("==", self.words[frame.ROWS], I64(0))) as (whole, chosen):
            for branch in whole, chosen:
                with branch, cgutils.for_range_slice(builder, begin, end, I64(1)) as (visit, _):
                    self._visit(
                        visit, visit if branch is whole else self._word(self.words[frame.ROWS], visit)
                    )
        builder.ret(I64(0))

    def _word(self, address: Value, index: Value) -> Value:
        builder = self.builder
        pointer = at_offset(builder, builder.inttoptr(address, BYTES), builder.mul(index, I64(8)))
        return load(builder, pointer, I64, constant=True)

    def _visit(self, visit: Value, row: Value) -> None:
        builder, signature = self.builder, self.compiled.signature
        given = zip(self.parameters, signature.args, self.words[frame.PARAMETERS :], strict=True)
        arguments = [self._argument(each.kind, kind, word, visit, row) for each, kind, word in given]
        status, _ = self.context.call_internal_no_propagate(
            builder, self.compiled.fndesc, signature, arguments
        )
        with cgutils.if_unlikely(builder, status.is_error):
            # Without a description, an exception of Python's own is pending, and 1 stands for it.
            described = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, I64), I64(1))
            note_in(builder, self.block, failed_visit=visit, exception=described)
            builder.ret(I64(-1))

    def _argument(self, kind: Kind, wanted: Type, word: Value, visit: Value, row: Value) -> Value:
        context, builder, words = self.context, self.builder, self.words
        if kind is Kind.ENTITY:
            return self._word(words[frame.IDS], row)
        if kind is Kind.COMMANDS:
            return cgutils.pack_struct(builder, [self.block, words[frame.REALLOC]])
        if kind is Kind.LOOKUP:
            return cgutils.pack_struct(builder, [builder.inttoptr(word, BYTES), self.block])
        if kind is Kind.SERVICE:
            return builder.inttoptr(word, BYTES)
        if kind is Kind.RANDOM:
            return self._started_stream(visit, row)
        if kind is not Kind.COMPONENT:
            row = I64(0) if kind is Kind.RESOURCE else self._word(words[frame.MESSAGE_ROWS], visit)
        value = cgutils.pack_struct(builder, [word, row])
        if isinstance(wanted, types.Optional):
            optional = context.make_helper(builder, wanted)
            optional.data, optional.valid = value, builder.icmp_unsigned("!=", word, I64(0))
            return optional._getvalue()
        return value

    def _started_stream(self, visit: Value, row: Value) -> Value:
        builder, words = self.builder, self.words
        per_message = any(each.kind is Kind.MESSAGE for each in self.parameters)
        entity = self._word(words[frame.IDS], row) if self.has_entities else I64(0)
        message = self._word(words[frame.MESSAGE_ROWS], visit) if per_message else I64(0)
        start = compile_function(Stream.start, (RecordType(Stream), *[types.int64] * 3))
        self.context.add_linking_libs([start.library])
        arguments = [self.stream, words[frame.SEED], entity, message]
        self.context.call_internal_no_propagate(builder, start.fndesc, start.signature, arguments)
        return self.stream
