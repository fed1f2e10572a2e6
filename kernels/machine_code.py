"""Loading machine code into this process, and compiling what no folder has.

numba's own cache would need numba imported, misses edits to a callee, and needs a source file.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import logging
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from serried.kernels import code_files
from serried.kernels.code_files import Compiled
from serried.kernels.cores import default_threads
from serried.kernels.garbage import collector_paused
from serried.kernels.imports import can_import
from serried.kernels.index import engine_index
from serried.kernels.progress import CompileProgress
from serried.kernels.targets import Target, host

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
_log = logging.getLogger("serried")


class Unit:
    """Something that compiles to one entry point. The engine's own have names that start with its package."""

    __all__ = ("name",)
    name: str

    def key(self) -> str:
        """A digest of all that its code depends on."""
        raise NotImplementedError

    def compile(self, symbol: str, target: Target) -> Compiled:
        raise NotImplementedError


ENGINE_UNITS: dict[str, Unit] = {}  # By name, as their modules are imported.


def is_engines(name: str) -> bool:
    return name.startswith("serried.")


def register(unit: Unit) -> None:
    if is_engines(unit.name):
        ENGINE_UNITS[unit.name] = unit


@dataclass(frozen=True)
class Entry:
    """A loaded `int64 f(int64 *arguments, int64 begin, int64 end)`. A negative result is a failure."""

    address: int
    call: Any


class _CodeLoader:
    """Machine code belongs to the process, so all worlds share one of these."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.entries: dict[str, Entry] = {}
        self.waiting: dict[str, Compiled] = {}  # Compiled here, and not yet loaded.

    @functools.cached_property
    def engine(self) -> Any:
        import llvmlite.binding as llvm

        module, machine = llvm.parse_assembly(""), host().machine()
        module.triple = machine.triple
        engine = llvm.create_mcjit_compiler(module, machine)
        # Never unload: a thread may still be in this code at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
        return engine


_loader = _CodeLoader()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loader.lock.acquire,
        after_in_parent=_loader.lock.release,
        after_in_child=lambda: _loader.lock._at_fork_reinit(),  # type: ignore[attr-defined]
    )


def _symbol_of(unit: Unit) -> str:
    listed = engine_index().symbols.get(unit.name) if is_engines(unit.name) else None
    return listed or code_files.symbol_for(unit.key(), host())


def _find(unit: Unit, symbol: str) -> Compiled | None:
    folders = [engine_index().folder] if is_engines(unit.name) else [code_files.SHIPPED]
    return _loader.waiting.get(symbol) or code_files.read_code(symbol, *folders, code_files.cache_folder())


def _compile(unit: Unit, symbol: str) -> Compiled:
    started = time.perf_counter()
    with collector_paused():
        compiled = _loader.waiting[symbol] = unit.compile(symbol, host())
    code_files.write_code(symbol, compiled, code_files.cache_folder())
    _log.info("compiled %s in %.2f s", unit.name, time.perf_counter() - started)
    return compiled


def load(unit: Unit) -> Entry:
    """From memory, from disk, or from the compiler."""
    import llvmlite.binding as llvm

    with _loader.lock:
        if (symbol := _symbol_of(unit)) not in _loader.entries:
            engine, compiled = _loader.engine, _find(unit, symbol)
            if compiled is None or not all(map(can_import, compiled.imports)):
                with CompileProgress(unit.name) as progress:
                    compiled = progress.wait_for(lambda: _compile(unit, symbol))
                if not all(map(can_import, compiled.imports)):
                    raise ImportError(f"{unit.name} needs {compiled.imports}, which cannot all be found")
            engine.add_object_file(llvm.ObjectFileRef.from_data(compiled.object_code))
            engine.finalize_object()
            address = engine.get_function_address(symbol)
            _loader.entries[symbol] = Entry(address, ENTRY(address))
            _loader.waiting.pop(symbol, None)
        return _loader.entries[symbol]


def prepare(units: Iterable[Unit]) -> None:
    """Compile now what would otherwise stall its first use. One that fails is left for `load` to report."""
    with _loader.lock:
        symbols = {_symbol_of(unit): unit for unit in units}
        missing = [
            (unit, symbol)
            for symbol, unit in symbols.items()
            if symbol not in _loader.entries and not _find(unit, symbol)
        ]
        if not missing:
            return
        _loader.engine  # noqa: B018  It makes the process's own symbols known.
        with CompileProgress("the game's systems") as progress, _forked_helpers(missing):
            for done, each in enumerate(missing, 1):
                progress.wait_for(functools.partial(_try_to_compile, *each))
                progress.advance(done / len(missing))


def _try_to_compile(unit: Unit, symbol: str) -> None:
    with contextlib.suppress(Exception):
        _find(unit, symbol) or _compile(unit, symbol)


@contextlib.contextmanager
def _forked_helpers(missing: list[tuple[Unit, str]]) -> Iterator[None]:
    """They fill the cache from the far end of the list. Nothing waits for one, so none can hang the program.

    Only a fork has the user's functions without running their script again, and only Linux makes that safe.
    """
    count = min(default_threads(), len(missing)) - 1 if sys.platform == "linux" else 0
    helpers = []
    try:
        for share in range(count):
            with (
                contextlib.suppress(OSError),
                warnings.catch_warnings(action="ignore", category=DeprecationWarning),
            ):
                if not (helper := os.fork()):
                    try:
                        for each in missing[:0:-1][share::count]:
                            _try_to_compile(*each)
                    finally:
                        os._exit(0)
                helpers.append(helper)
        yield
    finally:
        for helper in helpers:
            with contextlib.suppress(OSError):
                os.kill(helper, signal.SIGKILL)
                os.waitpid(helper, 0)
