"""Compile a game's own systems for every level of processor. It imports the game, in a process of its own."""

from __future__ import annotations

import ast
import contextlib
import functools
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NoReturn

from serried.ecs import World
from serried.ecs.errors import SerriedError
from serried.ecs.plugin import compiled_systems
from serried.kernels import code_files, machine_code
from serried.kernels.targets import host, shipped_targets
from serried.render.windows.window import Window
from serried.tools.freezing.program import Program, asks_to_compile


class _Started(BaseException):
    """The script has no `if __name__ == "__main__"`, and has begun to play."""


def _stop(*given: Any, **named: Any) -> NoReturn:
    raise _Started


def _imported(name: str, path: Path) -> Any:
    if name != "main":
        return importlib.import_module(name)
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    with contextlib.suppress(_Started, SystemExit):
        spec.loader.exec_module(module)
    return module


def _systems_in(module: Any, path: Path, tree: ast.Module) -> Iterator[tuple[Any, Any]]:
    """Those passed by name, as in `add_system(move, compiled=True)`. It tells of any that it misses."""
    marked = {
        each.__code__.co_firstlineno for each, _ in compiled_systems() if each.__globals__ is vars(module)
    }
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.FunctionDef)
            and node.decorator_list
            and node.decorator_list[0].lineno in marked
        ):
            marked.update(each.lineno for each in node.decorator_list)
        if not (isinstance(node, ast.Call) and asks_to_compile(node)) or node.lineno in marked:
            continue
        names = ast.unparse(node.args[0]).split(".") if node.args else [""]
        function = functools.reduce(lambda owner, name: getattr(owner, name, None), names, module)
        if inspect.isfunction(function):
            yield function, {each.arg: getattr(each.value, "value", True) for each in node.keywords}
        else:
            print(f"{path}:{node.lineno}: this is made as the game runs, so a first launch compiles it")


def main(folder: Path, built: Path) -> None:
    World.step = Window.__init__ = _stop  # type: ignore[method-assign]
    sys.path.insert(0, str(folder))
    sys.argv[:] = [str(folder / "main.py")]
    sources = Program(folder).modules
    modules = {
        name: _imported(name, path)
        for name, (path, tree) in sources.items()
        if name == "main" or any(map(asks_to_compile, ast.walk(tree)))
    }
    systems = [each for name, module in modules.items() for each in _systems_in(module, *sources[name])]
    for unit in (each for _, each in compiled_systems(*systems) if not machine_code.is_engines(each.name)):
        for target in shipped_targets(host().architecture, host().system):
            symbol = code_files.symbol_for(unit.key(), target)
            if not (compiled := unit.compile(symbol, target)).cacheable:
                print(f"{unit.name} points at Python's objects, so it compiles at every launch")
                break
            code_files.write_code(symbol, compiled, built)


if __name__ == "__main__":
    try:
        main(*map(Path, sys.argv[1:]))
    except SerriedError as error:
        sys.exit(str(error))
