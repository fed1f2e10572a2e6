"""The loop around a compiled system's function."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, errors, types

from serried.ecs.compiled import frame, idioms  # noqa: F401  Importing `idioms` registers them.
from serried.ecs.compiled.assignments import assigned_in, writable_fields
from serried.ecs.compiled.blocks import note_in
from serried.ecs.compiled.command_log import CommandLog
from serried.ecs.compiled.explain import explained
from serried.ecs.compiled.lookups import LookupType
from serried.ecs.compiled.recording import CommandsType
from serried.ecs.compiled.reducing import ReduceType
from serried.ecs.compiled.reductions import reduced_fields
from serried.ecs.compiled.refusals import NO_REFUSAL, Refusals
from serried.ecs.compiled.rows import RowType
from serried.ecs.scheduling.parameters import PER_ENTITY, Parameter, ParameterKind
from serried.kernels.backend.builtin import BYTES, I32, I64, Type, Value, at_offset, load, store
from serried.kernels.backend.compiler import compile_function, compiling
from serried.kernels.backend.linker import link_entry
from serried.kernels.backend.memory import RecordType
from serried.kernels.code_files import Compiled
from serried.kernels.frontend.functions import translate
from serried.kernels.splitmix import Stream
from serried.kernels.targets import Target


def _refusal(parameter: Parameter, parallel: bool) -> str | None:
    if not parameter.read_only:
        return None
    if parameter.kind is ParameterKind.MESSAGE:
        return "other systems read the same message"
    if parameter.subject.__schema__.frozen:
        return "it is frozen"
    if parallel and parameter.kind is not ParameterKind.COMPONENT:
        return (
            "a parallel system writes only its entity's components. "
            "Use sr.Reduce, send a message, or drop `parallel`"
        )
    return f"parameter '{parameter.name}' is marked Read"


def _may_defer(parameter: Parameter, all_parameters: list[Parameter]) -> bool:
    """Only in the systems that are simple enough to be vectorised."""
    is_alone = all(
        each.kind
        in (ParameterKind.COMPONENT, ParameterKind.ENTITY, ParameterKind.RANDOM, ParameterKind.RESOURCE)
        for each in all_parameters
    )
    return is_alone and parameter.kind is ParameterKind.COMPONENT and not parameter.read_only


def _type_of(
    parameter: Parameter, log: CommandLog, parallel: bool, all_parameters: list[Parameter], refusals: Refusals
) -> Type:
    if parameter.kind is ParameterKind.ENTITY:
        return types.int64
    if parameter.kind is ParameterKind.COMMANDS:
        return CommandsType(log)
    if parameter.kind is ParameterKind.RANDOM:
        return RecordType(Stream)
    if parameter.kind is ParameterKind.REDUCE:
        return ReduceType(
            parameter.subject.__schema__, tuple(each for _, each in reduced_fields(all_parameters))
        )
    if parameter.kind is ParameterKind.SERVICE:
        return RecordType(parameter.subject.compiled_as)
    is_constant = parameter.kind is ParameterKind.RESOURCE and all(
        each.read_only for each in all_parameters if each.subject is parameter.subject
    )
    row = RowType(
        parameter.subject.__schema__,
        _refusal(parameter, parallel),
        is_constant,
        refusals if _may_defer(parameter, all_parameters) else None,
    )
    if parameter.kind is ParameterKind.LOOKUP:
        return LookupType(row)
    return types.Optional(row) if parameter.optional and parameter.kind is ParameterKind.COMPONENT else row


def compile_loop(
    function: Any, parameters: list[Parameter], log: CommandLog, parallel: bool, symbol: str, target: Target
) -> Compiled:
    with compiling():
        try:
            refusals = Refusals(function)
            kinds = tuple(_type_of(each, log, parallel, parameters, refusals) for each in parameters)
            if function.__kwdefaults__:
                raise errors.TypingError("it has keyword-only parameters; use a resource or a closure")
            return link_entry(
                symbol, target, _Loop(compile_function(function, kinds), parameters, parallel, refusals).emit
            )
        except Exception as error:  # numba raises many kinds for code that it does not support.
            raise explained(error, function) from None


class _Loop:
    def __init__(
        self, compiled: Any, parameters: list[Parameter], parallel: bool, refusals: Refusals
    ) -> None:
        self.compiled, self.parameters, self.parallel, self.refusals = (
            compiled,
            parameters,
            parallel,
            refusals,
        )
        self.has_entities = any(each.kind in PER_ENTITY for each in parameters)

    def emit(self, context: Any, builder: Any, words: Value, begin: Value, end: Value) -> None:
        if self.compiled.signature.return_type != types.none:
            raise errors.TypingError("it returns a value, which would be lost; assign it to a field")
        self.context, self.builder = context, builder
        with cgutils.if_unlikely(builder, builder.icmp_signed("==", end, I64(frame.WHICH_ARE_ASSIGNED))):
            self._tell_assigned(builder.inttoptr(begin, BYTES))
        self.words = [self._word(words, I64(at)) for at in range(frame.PARAMETERS + len(self.parameters))]
        blocks = builder.inttoptr(self.words[frame.BLOCKS], BYTES)
        offset = builder.mul(builder.sdiv(begin, self.words[frame.GRAIN]), I64(frame.Block.dtype.itemsize))
        self.block = at_offset(builder, blocks, offset)
        self.stream = builder.bitcast(builder.alloca(I64), BYTES)
        self.refused, self.first_refused = builder.alloca(I32), builder.alloca(I32)
        builder.store(NO_REFUSAL, self.first_refused)
        context.add_linking_libs([self.compiled.library])
        self._walk_segments(begin, end)
        builder.ret(I64(0))

    def _tell_assigned(self, flags: Value) -> None:
        """It is part of the machine code, so that it is cached with it."""
        assigned = assigned_in(self.compiled.library)
        for at, field in enumerate(writable_fields(self.parameters)):
            store(self.builder, at_offset(self.builder, flags, at), ir.IntType(8)(int(field in assigned)))
        self.builder.ret(I64(0))

    def _walk_segments(self, begin: Value, end: Value) -> None:
        builder, words = self.builder, self.words
        first, start = I64(0), I64(0)
        if self.parallel:
            found = self._call(frame.segment_of, (types.int64,) * 2, [words[frame.NUMBERING], begin])
            first, start = cgutils.unpack_tuple(builder, found, 2)
        next_start = cgutils.alloca_once_value(builder, start)
        with cgutils.for_range_slice(builder, first, words[frame.SEGMENT_COUNT], I64(1)) as (index, _):
            start = builder.load(next_start)
            with builder.if_then(builder.icmp_signed(">=", start, end)):
                builder.ret(I64(0))
            visits = self._enter_segment(index)
            builder.store(builder.add(start, visits), next_start)
            low, high = builder.sub(begin, start), builder.sub(end, start)
            self._visit_range(
                builder.select(builder.icmp_signed(">", low, I64(0)), low, I64(0)),
                builder.select(builder.icmp_signed("<", high, visits), high, visits),
            )

    def _enter_segment(self, index: Value) -> Value:
        """Load its words, and return how many visits it has."""
        builder = self.builder
        slots = [
            at
            for at, each in enumerate(self.parameters, frame.PARAMETERS)
            if each.kind is ParameterKind.COMPONENT
        ]
        width = frame.COMPONENTS + len(slots)
        address = builder.add(self.words[frame.SEGMENTS], builder.mul(index, I64(8 * width)))
        self.index, self.segment = index, [self._word(address, I64(at)) for at in range(width)]
        for slot, word in zip(slots, self.segment[frame.COMPONENTS :], strict=True):
            self.words[slot] = word
        column_table, visits = self.segment[frame.COLUMN_TABLE], self.segment[frame.VISITS]
        if not self.has_entities:
            return visits
        # The first column holds the ids, and the word before it the count, as in `cells.row_count`.
        self.ids, count = self._word(column_table, I64(0)), self._word(column_table, I64(-1))
        return builder.select(builder.icmp_signed("==", visits, I64(frame.EVERY_ROW)), count, visits)

    def _visit_range(self, begin: Value, end: Value) -> None:
        builder, rows = self.builder, self.segment[frame.ROWS]
        # Two copies, so that the one over a whole table can be vectorised.
        with builder.if_else(builder.icmp_unsigned("==", rows, I64(0))) as (whole, chosen):
            for branch in whole, chosen:
                with branch, cgutils.for_range_slice(builder, begin, end, I64(1)) as (visit, _):
                    self._visit(visit, visit if branch is whole else self._word(rows, visit))
        self._raise_refusal()

    def _raise_refusal(self) -> None:
        builder = self.builder
        first = builder.load(self.first_refused)
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", first, NO_REFUSAL)):
            visit, described = self.refusals.failure(self.context, builder, first)
            note_in(builder, self.block, failed_segment=self.index, failed_visit=visit, exception=described)
            builder.ret(I64(-1))

    def _call(self, function: Any, kinds: tuple[Type, ...], arguments: list[Value]) -> Value:
        """An inline function that cannot fail."""
        return translate(function, kinds).try_call(self.context, self.builder, *arguments)[1]

    def _word(self, address: Value, index: Value) -> Value:
        builder = self.builder
        pointer = at_offset(builder, builder.inttoptr(address, BYTES), builder.mul(index, I64(8)))
        return load(builder, pointer, I64, constant=True)

    def _visit(self, visit: Value, row: Value) -> None:
        builder, signature = self.builder, self.compiled.signature
        given = zip(self.parameters, signature.args, self.words[frame.PARAMETERS :], strict=True)
        arguments = [self._argument(each.kind, kind, word, visit, row) for each, kind, word in given]
        builder.store(NO_REFUSAL, self.refused)
        status, _ = self.context.call_internal_no_propagate(
            builder, self.compiled.fndesc, signature, arguments
        )
        self.refusals.gather(builder, self.first_refused, self.refused, visit)
        with cgutils.if_unlikely(builder, status.is_error):
            self._raise_refusal()  # It came first, and may be the cause.
            # Without a description, an exception of Python's own is pending, and 1 stands for it.
            described = builder.select(status.is_user_exc, builder.ptrtoint(status.excinfoptr, I64), I64(1))
            note_in(builder, self.block, failed_segment=self.index, failed_visit=visit, exception=described)
            builder.ret(I64(-1))

    def _argument(self, kind: ParameterKind, wanted: Type, word: Value, visit: Value, row: Value) -> Value:
        context, builder, words = self.context, self.builder, self.words
        if kind is ParameterKind.ENTITY:
            return self._word(self.ids, row)
        if kind is ParameterKind.COMMANDS:
            return cgutils.pack_struct(builder, [self.block, words[frame.REALLOC]])
        if kind is ParameterKind.REDUCE:
            return cgutils.pack_struct(builder, [self.block, words[frame.REALLOC], I64(0)])
        if kind is ParameterKind.LOOKUP:
            return cgutils.pack_struct(builder, [builder.inttoptr(word, BYTES), self.block])
        if kind is ParameterKind.SERVICE:
            return builder.inttoptr(word, BYTES)
        if kind is ParameterKind.RANDOM:
            return self._started_stream(visit, row)
        if kind is not ParameterKind.COMPONENT:
            row = (
                I64(0)
                if kind is ParameterKind.RESOURCE
                else self._word(self.segment[frame.MESSAGE_ROWS], visit)
            )
        defers = (wanted.type if isinstance(wanted, types.Optional) else wanted).deferred is not None
        value = cgutils.pack_struct(builder, [word, row, *[self.refused] * defers])
        if isinstance(wanted, types.Optional):
            optional = context.make_helper(builder, wanted)
            optional.data, optional.valid = value, builder.icmp_unsigned("!=", word, I64(0))
            return optional._getvalue()
        return value

    def _started_stream(self, visit: Value, row: Value) -> Value:
        per_message = any(each.kind is ParameterKind.MESSAGE for each in self.parameters)
        entity = self._word(self.ids, row) if self.has_entities else I64(0)
        message = self._word(self.segment[frame.MESSAGE_ROWS], visit) if per_message else I64(0)
        arguments = [self.stream, self.words[frame.SEED], entity, message]
        self._call(Stream.start, (RecordType(Stream), *[types.int64] * 3), arguments)
        return self.stream
