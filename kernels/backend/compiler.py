"""From a Python function and its argument types to unoptimised LLVM IR."""

from __future__ import annotations

import contextlib
import functools
import inspect
import types as python_types
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils, compiler, errors, typed_passes, typing, untyped_passes
from numba.core.codegen import CPUCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from serried.kernels.backend import atomics, calls, lanes, walks  # noqa: F401  Each registers its primitives.
from serried.kernels.backend.builtin import REPLACEMENTS, Builtin, Plan, Type, Value
from serried.kernels.backend.memory import RecordClass
from serried.kernels.backend.rewrites import NoRoundedUnsigned, SerriedRewrites
from serried.kernels.kernel import Linked
from serried.kernels.records import Record, checks_bounds

# Each gives the stand-in for a callable that it knows, or None.
RESOLVERS: list[Callable[[Any], Builtin | None]] = []


class IrLibrary(CPUCodeLibrary):
    """A function's IR. numba would optimise and generate code for each; we do so once, after linking."""

    environment: Any = None
    function: Any = None

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def _finalize_specific(self) -> None:
        pass


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(SerriedRewrites, untyped_passes.InlineClosureLikes)
        if getattr(self.state.func_id.func, "is_engine_code", False):
            passes.passes = [each for each in passes.passes if each[0] not in _NOT_FOR_KERNELS]
        else:
            passes.add_pass_after(NoRoundedUnsigned, typed_passes.NopythonTypeInference)
        passes.finalize()
        return [passes]


# These serve features that kernels do not use, and take a third of the time.
_NOT_FOR_KERNELS = {
    untyped_passes.WithLifting,
    untyped_passes.InlineClosureLikes,
    untyped_passes.RewriteSemanticConstants,
    untyped_passes.DeadBranchPrune,
    untyped_passes.GenericRewrites,
    untyped_passes.InlineInlinables,
    untyped_passes.FindLiterallyCalls,
    untyped_passes.LiteralUnroll,
    untyped_passes.LiteralPropagationSubPipelinePass,
}


@dataclass
class _Session:
    """Stand-ins for users' functions. They freeze the globals they read, so they last for one compile."""

    stand_ins: dict[Any, Builtin] = field(default_factory=dict)
    calling: list[Any] = field(default_factory=list)


_session = _Session()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    with global_compiler_lock:
        cpu_target.typing_context.refresh()
        cpu_target.target_context.refresh()
        try:
            yield
        finally:
            _session.stand_ins.clear()


def compile_function(function: Any, arguments: tuple[Type, ...]) -> Any:
    """A user's function keeps Python's checks and may allocate; ours do neither."""
    is_ours = getattr(function, "is_engine_code", False)
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = True
    flags.nrt = not is_ours
    flags.boundscheck = not is_ours or checks_bounds()
    flags.error_model = "numpy" if is_ours else "python"
    context = cpu_target.target_context
    library = IrLibrary(context.codegen(), function.__name__)
    library.function = function
    if function in _session.calling:
        raise errors.TypingError(f"{function.__name__}() calls itself, and compiled code cannot recurse")
    _session.calling.append(function)
    try:
        result = compiler.compile_extra(
            cpu_target.typing_context, context, function, arguments, None, flags, {}, library, _Pipeline
        )
    finally:
        _session.calling.pop()
    library.environment = result.fndesc.env_name, result.environment
    return result


_compile_ours = functools.cache(compile_function)


def plan_call(function: Any, arguments: tuple[Type, ...]) -> Plan:
    is_ours = getattr(function, "is_engine_code", False)
    compiled = (_compile_ours if is_ours else compile_function)(function, arguments)
    signature = typing.signature(compiled.signature.return_type, *arguments)

    def emit(context: Any, builder: Any, *values: Value) -> Value:
        context.add_linking_libs([compiled.library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    return signature.return_type, emit


def _stand_in(function: Any) -> Builtin:
    def planner(*arguments: Type) -> Plan:
        return plan_call(function, arguments)

    return Builtin(function.__name__, planner, signature=inspect.signature(function))


_engine_stand_in = functools.cache(_stand_in)
_record_class: Callable[[Any], Builtin] = functools.cache(RecordClass)


def replacement_for(callee: Any) -> Builtin | None:
    """What compiled code calls in place of a Python callable; None leaves it to numba."""
    if isinstance(callee, Linked):
        return calls.callee_type(callee)
    with contextlib.suppress(TypeError):
        if callee in REPLACEMENTS:
            return REPLACEMENTS[callee]
    for resolve in RESOLVERS:
        if found := resolve(callee):
            return found
    if isinstance(callee, type) and issubclass(callee, Record):
        return _record_class(callee)
    if not isinstance(callee, python_types.FunctionType):
        return None
    function = getattr(callee, "compile_as", callee)
    if getattr(function, "is_engine_code", False):
        return _engine_stand_in(function)
    with contextlib.suppress(ValueError):
        cpu_target.typing_context.resolve_value_type(function)
        return None
    if function not in _session.stand_ins:
        _session.stand_ins[function] = _stand_in(function)
    return _session.stand_ins[function]
