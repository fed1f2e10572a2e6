"""Compile all of the engine's kernels into a folder, on all cores: `python -m serried.precompile FOLDER`.

Building a wheel runs this, as does the first use of a clone. It prints how far it has come, in per cent.
"""

from __future__ import annotations

import argparse
import collections
import gc
import importlib
import multiprocessing
import os
import re
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

from filelock import FileLock

from serried.ecs.plugin import compiled_systems
from serried.kernels import code_files, index, machine_code
from serried.kernels.cores import default_threads
from serried.kernels.kernel import Kernel
from serried.kernels.targets import Target, host, shipped_targets

# A module that has none of these defines no kernel, and may need libraries that a build lacks.
_SIGNS = re.compile(rb"serried\.kernels\.kernel import|machine_code\.register|@system\(")
_MAX_WORKERS = 16  # Each has to start the compiler, so more would gain nothing.


def engine_units() -> dict[str, machine_code.Unit]:
    """Every kernel and compiled system of the engine, by name."""
    for name, path in index.engine_sources().items():
        if _SIGNS.search(path.read_bytes()) and name != "serried.precompile":
            importlib.import_module(name.removesuffix(".__init__"))
    for _, unit in compiled_systems():
        machine_code.register(unit)
    return machine_code.ENGINE_UNITS


def _start_worker() -> None:
    def end_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    gc.disable()
    threading.Thread(target=end_with_parent, daemon=True).start()
    engine_units()


def _build(names: list[str], targets: list[Target], folder: Path) -> dict[str, list[str]]:
    """Returns the symbols of each, by target."""
    symbols = {}
    for name in names:
        unit = machine_code.ENGINE_UNITS[name]
        key = unit.key()
        symbols[name] = [code_files.symbol_for(key, target) for target in targets]
        for symbol, target in zip(symbols[name], targets, strict=True):
            if not code_files.read_code(symbol, folder):
                if not (compiled := unit.compile(symbol, target)).cacheable:
                    raise RuntimeError(f"the code of {name} points into the process that compiled it")
                code_files.write_code(symbol, compiled, folder)
    return symbols


def _batches(units: Iterable[machine_code.Unit]) -> Iterator[list[str]]:
    """A module's kernels share their helpers. The systems go first and together: numba is slow to start."""
    by_module = collections.defaultdict(list)
    for unit in units:
        by_module[unit.function.__module__ if isinstance(unit, Kernel) else ""].append(unit.name)
    return (by_module[module] for module in sorted(by_module))


def precompile(folder: Path, targets: list[Target]) -> None:
    """What the folder already has is not compiled again. If another process is at it, this one waits."""
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / "lock"):
        targets = [each for each in targets if not _is_whole(index.read_index(folder, each))]
        if not targets:
            return
        units = engine_units()
        symbols: dict[str, list[str]] = {}
        with ProcessPoolExecutor(min(default_threads(), _MAX_WORKERS), initializer=_start_worker) as pool:
            for each in as_completed(
                [pool.submit(_build, names, targets, folder) for names in _batches(units.values())]
            ):
                symbols |= each.result()
                print(f"{100 * len(symbols) // len(units)}%", flush=True)
        for at, target in enumerate(targets):
            index.write_index(
                index.Index({name: symbols[name][at] for name in sorted(symbols)}, folder), target
            )


def _is_whole(found: index.Index | None) -> bool:
    return found is not None and all(
        code_files.read_code(each, found.folder) for each in found.symbols.values()
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m serried.precompile", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--all-levels", action="store_true", help="for every processor, and not just this one"
    )
    parser.add_argument("--architecture", choices=("x86_64", "aarch64"), help="another's, at all levels")
    parser.add_argument("--system", choices=("linux", "win32", "darwin"), help="another's, at all levels")
    given = parser.parse_args()
    targets = shipped_targets(given.architecture or host().architecture, given.system or sys.platform)
    precompile(given.folder, targets if given.all_levels or given.architecture or given.system else [host()])


if __name__ == "__main__":
    main()
