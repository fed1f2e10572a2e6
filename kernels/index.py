"""The index of the engine's own machine code: the symbol of each kernel, for this source and this target.

A wheel comes with one. Elsewhere the first use of any kernel compiles them all, so none stalls a game later.
"""

from __future__ import annotations

import atexit
import functools
import hashlib
import importlib.util
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from serried.kernels import code_files
from serried.kernels.progress import CompileProgress
from serried.kernels.targets import Target, host

# In a clone each of these has a folder of its own.
_PACKAGES = "kernels", "ecs", "systems", "render", "assets", "levels", "learning", "tools"
_log = logging.getLogger("serried")


class Index(NamedTuple):
    symbols: dict[str, str]
    folder: Path


def engine_files() -> dict[str, str]:
    """Where each is, by its path within the installed package."""
    found: dict[str, str] = {}
    for package in "", *_PACKAGES:
        spec = importlib.util.find_spec(f"serried.{package}".rstrip("."))
        assert spec and spec.submodule_search_locations
        folder = spec.submodule_search_locations[0]
        skipped = {"__pycache__", code_files.SHIPPED.name, *(() if package else _PACKAGES)}
        for parent, children, names in os.walk(folder):
            children[:] = set(children) - skipped
            within = package + parent[len(folder) :].replace(os.sep, "/")
            found |= {f"{within}/{name}".lstrip("/"): os.path.join(parent, name) for name in names}
    return found


def engine_sources() -> dict[str, Path]:
    """By module. A package's own is `__init__` in it."""
    files = sorted(engine_files().items())
    return {
        f"serried.{name[:-3].replace('/', '.')}": Path(path) for name, path in files if name.endswith(".py")
    }


@functools.cache
def _source_digest() -> str:
    digest = hashlib.sha256()
    for name, path in engine_sources().items():
        digest.update(f"\0{name}\0".encode() + path.read_bytes())
    return digest.hexdigest()


def index_file(folder: Path, target: Target) -> Path:
    return folder / f"{code_files.symbol_for(_source_digest(), target)}.index"


def read_index(folder: Path, target: Target) -> Index | None:
    contents = code_files.read_checked(index_file(folder, target))
    return Index(json.loads(contents), folder) if contents else None


def write_index(index: Index, target: Target) -> None:
    code_files.write_checked(index_file(index.folder, target), json.dumps(index.symbols).encode())


@functools.cache
def engine_index() -> Index:
    """An empty one if no other process could be started; each kernel then compiles at its first use."""
    folder = code_files.cache_folder()
    found = read_index(code_files.SHIPPED, host()) or read_index(folder, host())
    # In a stand-alone game, `sys.executable` is the game.
    if not found and sys.executable and not getattr(sys, "frozen", False):
        failure = run_precompile(folder := _writable(folder))
        if not (found := read_index(folder, host())):
            _log.warning(
                "the engine's kernels are compiled as they are used: %s", failure or "its source changed"
            )
    return found or Index({}, folder)


def _writable(folder: Path) -> Path:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        _log.info("compiled code is not cached (%s); set SERRIED_CACHE_DIR to a writable folder", error)
        folder, process = Path(tempfile.mkdtemp(prefix="serried")), os.getpid()
        atexit.register(lambda: shutil.rmtree(folder, ignore_errors=True) if os.getpid() == process else None)
    return folder


def run_precompile(folder: Path, *options: str) -> str:
    """In a fresh interpreter, whose workers cannot run the user's main script again. Returns any failure."""
    command = sys.executable, "-P", "-m", "serried.precompile", str(folder), *options
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    others: list[str] = []

    def follow() -> None:
        for line in process.stdout or ():
            if re.fullmatch(r"\d+%\n", line):
                progress.advance(int(line[:-2]) / 100)
            else:
                others.append(line)

    try:
        process = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
            creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
        )
    except OSError as error:
        return str(error)
    with process, CompileProgress("the engine") as progress:
        try:
            progress.wait_for(follow)
        except BaseException:
            process.terminate()
            raise
    return "".join(others) or f"status {process.returncode}" if process.returncode else ""
