"""Definitions that the linker supplies: the C library's maths, and what depends on the processor."""

from __future__ import annotations

import functools
import inspect
import re
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.core.registry import cpu_target

from serried.kernels.backend.builtin import BYTES, I32, call_intrinsic
from serried.kernels.backend.library import IrLibrary
from serried.kernels.elementary import exponential, special, trigonometry
from serried.kernels.frontend.functions import translate
from serried.kernels.targets import Target

_MATHS = {
    name: function
    for module in (exponential, trigonometry, special)
    for name, function in vars(module).items()
    if name in module.__all__
}
# As LLVM, numba, and the C libraries of POSIX and Windows name them.
_MATHS_NAME = re.compile(rf"(?:llvm\.|numba_|_)?({'|'.join(_MATHS)})(?:(f|\.f32)|\.f64)?")


COUNTING = "NRT_incref", "NRT_decref", "NRT_MemInfo_call_dtor"


@functools.cache
def no_counting() -> IrLibrary:
    """Code that allocates nothing has no references to count, and so no need of numba's runtime."""
    library = IrLibrary(cpu_target.target_context.codegen(), "no counting")
    module = library.create_ir_module("no counting")
    for name in COUNTING:
        ir.IRBuilder(
            ir.Function(module, ir.FunctionType(ir.VoidType(), [BYTES]), name).append_basic_block()
        ).ret_void()
    library.add_ir_module(module)
    return library


def library_for(declaration: Any, target: Target) -> IrLibrary | None:
    """One that defines a function of ours. A platform's maths function is renamed to ours first."""
    if declaration.name == "serried.spin_hint":
        return _spin_hint(target.architecture)
    if not (match := _MATHS_NAME.fullmatch(declaration.name)):
        return None
    declaration.name = f"serried.{declaration.name}"
    return _maths(declaration.name, _MATHS[match[1]], types.float32 if match[2] else types.float64)


def _started(symbol: str, signature: ir.FunctionType) -> tuple[IrLibrary, Any]:
    library = IrLibrary(cpu_target.target_context.codegen(), symbol)
    function = ir.Function(library.create_ir_module(symbol), signature, symbol)
    return library, ir.IRBuilder(function.append_basic_block())


@functools.cache
def _spin_hint(architecture: str) -> IrLibrary:
    library, builder = _started("serried.spin_hint", ir.FunctionType(ir.VoidType(), []))
    if architecture == "x86_64":
        call_intrinsic(builder, "llvm.x86.sse2.pause", ir.VoidType())
    elif architecture == "aarch64":
        call_intrinsic(builder, "llvm.aarch64.isb", ir.VoidType(), I32(15))
    builder.ret_void()
    library.add_ir_module(builder.module)
    return library


@functools.cache
def _maths(symbol: str, function: Any, kind: Any) -> IrLibrary:
    """For float32 it rounds the double's result."""
    context, count = cpu_target.target_context, len(inspect.signature(function).parameters)
    number = context.get_value_type(kind)
    library, builder = _started(symbol, ir.FunctionType(number, [number] * count))
    with context.push_code_library(library):
        given = [context.cast(builder, each, kind, types.float64) for each in builder.function.args]
        _, result = translate(function, (types.float64,) * count).try_call(context, builder, *given)
    builder.ret(context.cast(builder, result, types.float64, kind))
    library.add_ir_module(builder.module)
    return library
