"""A function's IR, before it is linked."""

from typing import Any

import llvmlite.binding as llvm
from numba.core import cgutils
from numba.core.codegen import CPUCodeLibrary


class IrLibrary(CPUCodeLibrary):
    """numba would optimise and generate code for each function; we do so once, after linking."""

    environment: Any = None
    function: Any = None

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(cgutils.normalize_ir_text(str(module))))

    def finalize(self) -> None:
        self._finalized = True

    def _finalize_specific(self) -> None:
        pass
