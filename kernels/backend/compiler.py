"""From a Python function and its argument types to unoptimised LLVM IR."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from numba.core import compiler, config, errors, typed_passes, typing, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from serried.kernels.backend.builtin import CALL_PLANNER, Plan, Type, Value
from serried.kernels.backend.library import IrLibrary
from serried.kernels.backend.rewrites import NoRoundedUnsigned, SerriedRewrites
from serried.kernels.backend.stand_ins import USERS_FUNCTIONS
from serried.kernels.frontend.functions import translate

_calling: list[Any] = []


class _CompilerPipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(SerriedRewrites, untyped_passes.InlineClosureLikes)
        passes.add_pass_after(NoRoundedUnsigned, typed_passes.NopythonTypeInference)
        passes.finalize()
        return [passes]


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    with global_compiler_lock:
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
        # `NUMBA_BOUNDSCHECK` would overrule our own choice, either way.
        setting, config.BOUNDSCHECK = config.BOUNDSCHECK, None
        try:
            yield
        finally:
            config.BOUNDSCHECK = setting
            USERS_FUNCTIONS.clear()


def compile_function(function: Any, arguments: tuple[Type, ...]) -> Any:
    """A user's function, through numba's pipeline. It keeps Python's checks, and may allocate."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = flags.nrt = flags.boundscheck = True
    flags.error_model = "python"
    context = cpu_target.target_context
    library = IrLibrary(context.codegen(), function.__name__)
    library.function = function
    if function in _calling:
        raise errors.TypingError(f"{function.__name__}() calls itself, and compiled code cannot recurse")
    _calling.append(function)
    try:
        result = compiler.compile_extra(
            cpu_target.typing_context,
            context,
            function,
            arguments,
            None,
            flags,
            {},
            library,
            _CompilerPipeline,
        )
    finally:
        _calling.pop()
    library.environment = result.fndesc.env_name, result.environment
    return result


@CALL_PLANNER.append
def _plan_call(function: Any, arguments: tuple[Type, ...]) -> Plan:
    if getattr(function, "is_engine_code", False):
        translated = translate(function, arguments)
        return translated.result, translated.call
    compiled = compile_function(function, arguments)
    signature = typing.signature(compiled.signature.return_type, *arguments)

    def emit(context: Any, builder: Any, *values: Value) -> Value:
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    return signature.return_type, emit
