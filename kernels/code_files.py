"""Object code on disk: in the package, where a wheel has it, and in the user's cache.

A file is named for its symbol, a digest of all that the code depends on. It holds a SHA-256 digest of
the rest, a line of the symbols that the code imports, and the object code.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.metadata
import logging
import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from serried.kernels.records import checks_bounds
from serried.kernels.targets import Target

SHIPPED = Path(__file__).parent / "built"
_log = logging.getLogger("serried")


@dataclass(frozen=True)
class Compiled:
    object_code: bytes
    imports: list[str]
    cacheable: bool = True  # False when the code points into this process.


def cache_folder() -> Path:
    """Where compiled code is kept: `SERRIED_CACHE_DIR`, or the user's cache folder."""
    import platformdirs

    return Path(os.environ.get("SERRIED_CACHE_DIR") or platformdirs.user_cache_dir("serried", False))


@functools.cache
def _compilers() -> tuple[str, str]:
    import llvmlite

    return importlib.metadata.version("numba"), llvmlite.__version__


def symbol_for(key: str, target: Target) -> str:
    facts = key, tuple(target), _compilers(), checks_bounds()
    return "serried_" + hashlib.sha256(repr(facts).encode()).hexdigest()[:32]


def read_checked(path: Path) -> bytes | None:
    """None if it is missing or damaged."""
    with contextlib.suppress(OSError):
        contents = path.read_bytes()
        if hashlib.sha256(contents[32:]).digest() == contents[:32]:
            return contents[32:]
    return None


def write_checked(path: Path, contents: bytes) -> None:
    partial = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.write_bytes(hashlib.sha256(contents).digest() + contents)
        partial.replace(path)
    except OSError as error:
        _log.info("compiled code is not cached (%s); set SERRIED_CACHE_DIR to a writable folder", error)
        with contextlib.suppress(OSError):
            partial.unlink()


def read_code(symbol: str, *folders: Path) -> Compiled | None:
    for folder in folders:
        if contents := read_checked(folder / f"{symbol}.code"):
            imports, _, object_code = contents.partition(b"\n")
            return Compiled(object_code, imports.decode().split())
    return None


def write_code(symbol: str, compiled: Compiled, folder: Path) -> None:
    if compiled.cacheable:
        write_checked(
            folder / f"{symbol}.code", " ".join(compiled.imports).encode() + b"\n" + compiled.object_code
        )
