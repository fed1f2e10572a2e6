"""What a game's source says that it needs."""

from __future__ import annotations

import ast
import importlib.metadata
from collections.abc import Iterator
from pathlib import Path

from serried.ecs.errors import InvalidValue

# What the engine imports only for a game that uses one of its names.
_EXTRAS = {"convex_parts": "coacd"}


def _imported_by(tree: ast.AST, package: str) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            outer = package.split(".")[: package.count(".") + 2 - node.level] if node.level else []
            yield from (".".join(filter(None, [*outer, node.module, each.name])) for each in node.names)
        if extra := _EXTRAS.get(getattr(node, "attr", None) or getattr(node, "name", "")):
            yield extra


def asks_to_compile(node: ast.AST) -> bool:
    """Whether it is a call with `compiled=` or `parallel=`, and not plainly False."""
    keywords = node.keywords if isinstance(node, ast.Call) else []
    return any(
        each.arg in ("compiled", "parallel") and getattr(each.value, "value", True) is not False
        for each in keywords
    )


class Program:
    """`modules` are the game's own that `main.py` leads to, and `libraries` the others that they import."""

    def __init__(self, folder: Path) -> None:
        self.modules: dict[str, tuple[Path, ast.Module]] = {}
        self.libraries = {"serried"}
        waiting = ["main"]
        for name in waiting:
            place, package = folder.joinpath(*name.split(".")), name.rpartition(".")[0]
            path = next(
                filter(Path.is_file, (place / "__init__.py", place.with_name(f"{place.name}.py"))), None
            )
            waiting += [package] if package and package not in waiting else []
            if path:
                self.modules[name] = path, _parsed(path)
                found = _imported_by(self.modules[name][1], name if path.stem == "__init__" else package)
                waiting += sorted(set(found).difference(waiting))
            elif not package:
                self.libraries.add(name)

    @property
    def has_compiled_systems(self) -> bool:
        return any(asks_to_compile(node) for _, tree in self.modules.values() for node in ast.walk(tree))

    def unneeded_libraries(self) -> list[str]:
        """Those that are installed, and that nothing that the game imports requires."""
        from packaging.requirements import Requirement
        from packaging.utils import canonicalize_name

        owners = {
            top: set(map(canonicalize_name, names))
            for top, names in importlib.metadata.packages_distributions().items()
        }
        needed = list({"serried", *(name for top in self.libraries for name in owners.get(top, ()))})
        # A library that is built on the engine may have compiled systems of its own.
        is_plain = not self.has_compiled_systems and "numba" not in self.libraries
        for name in needed:
            try:
                requirements = map(Requirement, importlib.metadata.requires(name) or ())
            except importlib.metadata.PackageNotFoundError:
                continue
            found = {
                canonicalize_name(each.name)
                for each in requirements
                if not each.marker or each.marker.evaluate({"extra": ""})
            }
            is_plain &= name == "serried" or found.isdisjoint(("serried", "numba"))
            needed += sorted(found.difference(needed))
        kept = self.libraries | {name.partition(".")[0] for name in self.modules}
        unneeded = [top for top, names in owners.items() if top.isidentifier() and names.isdisjoint(needed)]
        return sorted({*unneeded, *["numba"] * is_plain} - kept)


def _parsed(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes(), path)
    except (SyntaxError, ValueError) as error:
        raise InvalidValue(f"{path}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}") from None
