"""A function's IR for given argument types, and calls to it.

As in numba's convention, it takes where to put its result and its exception, and returns 0 or a failure.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from dataclasses import dataclass
from typing import Any

from llvmlite import ir
from numba.core import callconv, cgutils, errors
from numba.core.registry import cpu_target

from serried.kernels.backend.builtin import I32, Type, Value
from serried.kernels.backend.library import IrLibrary
from serried.kernels.frontend.flow import ControlFlow, LoopTypes, Operand
from serried.kernels.frontend.source import definition_of
from serried.kernels.frontend.statements import Statements
from serried.kernels.machine_code import is_engines
from serried.kernels.records import checks_bounds

_EXCEPTION = callconv.excinfo_ptr_t.as_pointer()
_SUCCESS = I32(0)
_numbers = itertools.count()


@dataclass(frozen=True)
class Translated:
    library: IrLibrary
    symbol: str
    signature: ir.FunctionType
    result: Type
    can_fail: bool

    def try_call(
        self, context: Any, builder: Any, *values: Value, exception: Value = None
    ) -> tuple[Value, Value]:
        """Whether it failed, as a status code, and its result."""
        context.add_linking_libs([self.library])
        callee = cgutils.get_or_insert_function(builder.module, self.signature, self.symbol)
        with builder.goto_entry_block():
            slot = builder.alloca(context.get_value_type(self.result))
            exception = exception or builder.alloca(callconv.excinfo_ptr_t)
        status = builder.call(callee, [builder.bitcast(slot, cgutils.voidptr_t), exception, *values])
        return status, builder.load(slot)

    def call(self, context: Any, builder: Any, *values: Value) -> Value:
        """A failure is passed on to the caller's caller."""
        if not self.can_fail:
            return self.try_call(context, builder, *values, exception=_EXCEPTION(None))[1]
        exception = builder.function.args[1]
        status, result = self.try_call(context, builder, *values, exception=exception)
        with cgutils.if_unlikely(builder, builder.icmp_signed("!=", status, _SUCCESS)):
            raised = context.call_conv._get_return_status(builder, status, builder.load(exception))
            context.call_conv.return_status_propagate(builder, raised)
        return result


@functools.cache
def kernel_context(is_checked: bool = False) -> Any:
    """Kernels allocate nothing, and divide by zero as the processor does."""
    context = cpu_target.target_context
    model = callconv.create_error_model("numpy", context)
    return context.subtarget(
        enable_boundscheck=is_checked or checks_bounds(), enable_nrt=False, error_model=model
    )


@functools.cache
def translate(function: Any, arguments: tuple[Type, ...]) -> Translated:
    loop_types: LoopTypes = {}
    while (translated := _attempt(function, arguments, loop_types)) is None:
        pass
    return translated


def _attempt(function: Any, arguments: tuple[Type, ...], loop_types: LoopTypes) -> Translated | None:
    # Only the engine's own functions are trusted with their indices.
    context, definition = kernel_context(not is_engines(function.__module__)), definition_of(function)
    names = list(inspect.signature(function).parameters)
    if len(names) != len(arguments):
        raise errors.TypingError(f"{function.__name__}() takes {len(names)} arguments, not {len(arguments)}")
    symbol = f"{function.__name__}.{next(_numbers)}"
    library = IrLibrary(context.codegen(), symbol)
    module = library.create_ir_module(symbol)
    signature = ir.FunctionType(I32, [cgutils.voidptr_t, _EXCEPTION, *map(context.get_value_type, arguments)])
    defined = ir.Function(module, signature, symbol)
    defined.attributes.add("alwaysinline")
    builder = ir.IRBuilder(defined.append_basic_block())
    given = map(Operand, arguments, defined.args[2:])
    flow = ControlFlow(context, builder, dict(zip(names, given, strict=True)), loop_types)
    flow.jump(body := flow.label())  # The first block is kept for the stack's slots.
    flow.enter(body)
    statements = Statements(function, flow)
    with context.push_code_library(library):
        try:
            statements.run(definition.body)
            if flow.is_reachable:
                statements.leave(statements.constant(None))
            if not flow.close():
                return None
            result = flow.unified("the result", *(each.type for _, each in statements.returns))
        except errors.TypingError as error:
            place = f'File "{function.__code__.co_filename}", line {statements.line}, in {function.__name__}'
            raise errors.TypingError(f"{error.args[0]}\n  {place}") from None
        can_fail = any(isinstance(block.terminator, ir.Ret) for block in defined.blocks)
        for block, operand in statements.returns:
            builder.position_at_end(block)
            value = statements.cast(operand, result)
            builder.store(value, builder.bitcast(defined.args[0], value.type.as_pointer()))
            builder.ret(_SUCCESS)
    library.add_ir_module(module)
    return Translated(library, symbol, signature, result, can_fail)
