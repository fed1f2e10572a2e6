"""Object code: the cache of it on disk, and loading it into this process.

numba's own cache would need numba imported, misses edits to a callee, and needs a source file.
A cache file is a SHA-256 digest, a line of the C functions that the code imports, and the object code.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import sys
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from serried.kernels.garbage import collector_paused

ENTRY = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p, ctypes.c_int64, ctypes.c_int64)
# By symbol, what gives the address of the word through which compiled code calls a kernel.
LINKS: dict[str, Callable[[], int]] = {}
_log = logging.getLogger("serried")


@dataclass
class Compiled:
    object_code: bytes
    imports: list[str]
    # False when the code points into this process, or calls numba's runtime.
    cacheable: bool = True
    # Global variables to point at Python objects after loading.
    environments: dict[str, object] = field(default_factory=dict)


@dataclass(frozen=True)
class Entry:
    """A loaded `int64 f(int64 *arguments, int64 begin, int64 end)`. A negative result is a failure."""

    address: int
    call: Callable[..., int]
    keep_alive: object


class _Loader:
    """Machine code belongs to the process, so all worlds share one of these."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.entries: dict[str, Entry] = {}

    @functools.cached_property
    def engine(self) -> Any:
        import llvmlite.binding as llvm

        machine = new_target_machine()
        engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
        # Never unload: a thread may still be in this code at exit.
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(engine))
        return engine


_loader = _Loader()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_loader.lock.acquire,
        after_in_parent=_loader.lock.release,
        after_in_child=lambda: _loader.lock._at_fork_reinit(),  # type: ignore[attr-defined]
    )


@functools.cache
def _processor() -> tuple[str, str, str]:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:
        features = ""
    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES", "" if name == "generic" else features)
    triple = llvm.get_process_triple()
    if triple.startswith("x86"):
        # On many processors a gather is slower than the loads that it replaces.
        features = ",".join(filter(None, [features, "+prefer-no-gather", "+prefer-no-scatter"]))
    return triple, name, features


def new_target_machine() -> Any:
    import llvmlite.binding as llvm

    triple, name, features = _processor()
    target = llvm.Target.from_triple(triple)
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(
        cpu=name, features=features, opt=2, reloc=relocation, codemodel="jitdefault", jit=True
    )


def cache_folder() -> Path:
    """Where compiled code is kept: `SERRIED_CACHE_DIR`, or the user's cache folder."""
    import platformdirs

    return Path(os.environ.get("SERRIED_CACHE_DIR") or platformdirs.user_cache_dir("serried", False))


def can_import(name: str) -> bool:
    """Whether loaded code could refer to this symbol. A link is made known to LLVM here."""
    import llvmlite.binding as llvm

    if name in LINKS:
        llvm.add_symbol(name, LINKS[name]())
    return bool(llvm.address_of_symbol(name))


def load(key: str, name: str, compile_as: Callable[[str], Compiled]) -> Entry:
    """The code with this fingerprint: from memory, from disk, or from `compile_as(symbol)`."""
    import llvmlite
    import llvmlite.binding as llvm

    with _loader.lock:
        if key in _loader.entries:
            return _loader.entries[key]
        engine = _loader.engine
        target = f"{key} {_processor()} {llvmlite.__version__}"
        symbol = "serried_" + hashlib.sha256(target.encode()).hexdigest()[:32]
        path = cache_folder() / f"{symbol}.code"
        compiled = _read(path)
        # LLVM ends the process on a missing import, so look for them first.
        if compiled is None or not all(map(can_import, compiled.imports)):
            with _announced(name), collector_paused():
                compiled = compile_as(symbol)
            if compiled.cacheable:
                _write(path, compiled)
        engine.add_object_file(llvm.ObjectFileRef.from_data(compiled.object_code))
        engine.finalize_object()
        for variable, environment in compiled.environments.items():
            ctypes.c_void_p.from_address(engine.get_global_value_address(variable)).value = id(environment)
        address = engine.get_function_address(symbol)
        entry = _loader.entries[key] = Entry(address, ENTRY(address), compiled)
        return entry


def _read(path: Path) -> Compiled | None:
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(contents[32:]).digest() != contents[:32]:
        return None
    imports, _, object_code = contents[32:].partition(b"\n")
    return Compiled(object_code, imports.decode().split())


def _write(path: Path, compiled: Compiled) -> None:
    contents = " ".join(compiled.imports).encode() + b"\n" + compiled.object_code
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(hashlib.sha256(contents).digest() + contents)
        partial.replace(path)
    except OSError as error:
        _log.info("compiled code is not cached (%s); set SERRIED_CACHE_DIR to a writable folder", error)
        with contextlib.suppress(OSError):
            partial.unlink()


@contextlib.contextmanager
def _announced(name: str) -> Iterator[None]:
    """Show a terminal why the program has paused, and clear the line afterwards."""
    notice = f"serried: compiling {name} (first run only)" if sys.stderr and sys.stderr.isatty() else ""
    started = time.perf_counter()
    if notice:
        print(notice, end="\r", file=sys.stderr, flush=True)
    try:
        yield
    finally:
        if notice:
            print(" " * len(notice), end="\r", file=sys.stderr, flush=True)
    _log.info("compiled %s in %.2f s", name, time.perf_counter() - started)
