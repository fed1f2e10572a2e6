"""From the IR of an entry point and its callees to one optimised piece of object code."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import errors
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from serried.kernels.backend import support
from serried.kernels.backend.atomics import ENTRY_SIGNATURE
from serried.kernels.backend.library import IrLibrary
from serried.kernels.code_files import Compiled
from serried.kernels.imports import ENVIRONMENT, can_import, export_word
from serried.kernels.targets import Target

_ADDRESS = "numba.dynamic.globals."  # A variable that holds an address in this process, which ends its name.


def link_entry(
    symbol: str,
    target: Target,
    emit_body: Callable[..., None],
    *,
    vectorise: bool = True,
    unroll: bool = False,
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

    module, linked = root._final_module, {root: None}
    _link_in(module, root._linking_libraries, linked)
    needed = [each for each in module.functions if each.is_declaration]
    counts_references = any(
        each.name.startswith("NRT_") and each.name not in support.COUNTING for each in needed
    )
    supplied = [support.library_for(each, target) for each in needed]
    _link_in(
        module,
        [*filter(None, supplied), rtsys.library if counts_references else support.no_counting()],
        linked,
    )
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != symbol:
            each.linkage = "internal"
    local_words = _import_pointers(module, symbol, linked)
    machine = target.machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    _optimise(module, machine, counts_references, vectorise, unroll)

    declared = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    imports = [name for name in declared if not name.startswith("llvm.")]
    for name in imports:
        if name in local_words:
            export_word(name, local_words[name])
        elif not can_import(name):
            raise errors.TypingError(f"it needs '{name}', which cannot be linked (a recursive function?)")
    return Compiled(machine.emit_object(module), imports, cacheable=local_words.keys().isdisjoint(imports))


def _link_in(module: Any, libraries: list[Any], linked: dict[Any, None]) -> None:
    """Callers come before callees, since LLVM leaves out a definition that nothing has asked for."""
    waiting = list(libraries)
    for library in waiting:
        if library not in linked:
            linked[library] = None
            module.link_in(library._get_module_for_linking(), preserve=True)
            if isinstance(library, IrLibrary):  # numba's own already hold their callees.
                waiting += [each for each in library._linking_libraries if each is not rtsys.library]


def _import_pointers(module: Any, symbol: str, linked: dict[Any, None]) -> dict[str, Any]:
    """Make imports of the variables that point at Python's objects, so that those in use show.

    Returns the ones that no other process could supply, with their values.
    """
    environments = dict(each.environment for each in linked if getattr(each, "environment", None))
    words: dict[str, Any] = {}
    for at, variable in enumerate(module.global_variables):
        name = variable.name
        if name.startswith(_ADDRESS):
            variable.name = f"{symbol}.{at}"
            words[variable.name] = ctypes.c_void_p(int(name.removeprefix(_ADDRESS).partition(".")[0], 16))
        elif name not in environments:
            continue
        elif environments[name].consts:
            variable.name = f"{symbol}.{at}"
            words[variable.name] = ctypes.py_object(environments[name])
        else:
            variable.name = f"{ENVIRONMENT}{at}"
        variable.linkage = "available_externally"
    return words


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
