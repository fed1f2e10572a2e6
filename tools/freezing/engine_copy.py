"""A copy of the engine, laid out as a wheel installs it. In a clone its packages lie apart."""

from __future__ import annotations

import shutil
from pathlib import Path

from serried.ecs.errors import CompileError
from serried.kernels import code_files, index
from serried.kernels.targets import Target


def copy_engine(site: Path) -> Path:
    """Returns the folder for its machine code."""
    for name, path in index.engine_files().items():
        (copy := site / "serried" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    (built := site / "serried" / "kernels" / code_files.SHIPPED.name).mkdir()
    return built


def copy_machine_code(targets: list[Target], built: Path) -> None:
    """All levels of one platform: from the package if it has them, or else through the cache."""
    source = code_files.SHIPPED
    if not all(index.read_index(source, each) for each in targets):
        source = code_files.cache_folder()
        platform = "--architecture", targets[0].architecture, "--system", targets[0].system
        if complaints := index.run_precompile(source, *platform):
            raise CompileError(f"the engine's kernels could not be compiled: {complaints}")
    for target in targets:
        found = index.read_index(source, target)
        assert found
        shutil.copy(index.index_file(source, target), built)
        for symbol in found.symbols.values():
            shutil.copy(source / f"{symbol}.code", built)
