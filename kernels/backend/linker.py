"""From the IR of an entry point and its callees to one optimised piece of object code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import errors
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from serried.kernels.backend.atomics import ENTRY_SIGNATURE
from serried.kernels.backend.compiler import IrLibrary
from serried.kernels.machine_code import LINKS, Compiled, can_import, new_target_machine

# Code that imports only these runs in any process, and so can be cached.
_MATHS = (
    *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh"),
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "pow", "sqrt", "cbrt", "hypot", "fmod"),
    *("atanh", "floor", "ceil", "trunc", "round", "rint", "fabs", "copysign", "erf", "erfc"),
)  # fmt: skip
_C_LIBRARY = {*_MATHS, *(name + "f" for name in _MATHS), "memcpy", "memmove", "memset", "memcmp"}


def link_entry(
    symbol: str, emit_body: Callable[..., None], *, vectorise: bool = True, unroll: bool = False
) -> Compiled:
    """`emit_body(context, builder, arguments, begin, end)` fills in the entry point.

    Most kernels use lanes where they want them, and are slower for LLVM's own attempts at their loops.
    """
    context = cpu_target.target_context
    root = IrLibrary(context.codegen(), symbol)
    entry_module = root.create_ir_module(symbol)
    entry = ir.Function(entry_module, ENTRY_SIGNATURE, symbol)
    with context.push_code_library(root):
        emit_body(context, ir.IRBuilder(entry.append_basic_block()), *entry.args)
    root.add_ir_module(entry_module)

    libraries = [root]
    for library in libraries:
        if isinstance(library, IrLibrary):  # numba's own already hold their callees.
            libraries += [each for each in dict.fromkeys(library._linking_libraries) if each not in libraries]
    module = root._final_module
    for library in libraries[1:]:
        module.link_in(library._get_module_for_linking(), preserve=True)
    counts_references = any(each.name.startswith("NRT_") for each in module.functions)
    if counts_references:
        module.link_in(rtsys.library._get_module_for_linking(), preserve=True)

    environments = dict(library.environment for library in libraries[1:] if isinstance(library, IrLibrary))
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name not in (symbol, *environments):
            each.linkage = "internal"
    machine = new_target_machine()
    _optimise(module, machine, counts_references, vectorise, unroll)

    declared = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    for name in imports:
        if not can_import(name):
            raise errors.TypingError(f"it needs '{name}', which cannot be linked (a recursive function?)")
    points_at_objects = any(library.has_dynamic_globals for library in libraries[1:])
    if _C_LIBRARY.issuperset(imports - LINKS.keys()) and not points_at_objects:
        return Compiled(machine.emit_object(module), imports)
    return Compiled(machine.emit_object(module), imports, cacheable=False, environments=environments)


def _optimise(module: Any, machine: Any, counts_references: bool, vectorise: bool, unroll: bool) -> None:
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization, tuning.slp_vectorization = vectorise, True
    tuning.loop_unrolling = unroll
    builder = llvm.create_pass_builder(machine, tuning)
    passes = builder.getModulePassManager()
    if counts_references:
        passes.add_refprune_pass()
    module.verify()
    passes.run(module, builder)
