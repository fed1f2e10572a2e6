"""A digest of everything that a function's machine code depends on.

It follows bytecode, not files: an edit to a callee or a constant anywhere changes it, and a function typed
into a REPL has one too.
"""

import enum
import functools
import hashlib
import os
import re
import sys
import types
from pathlib import Path
from typing import Any

import numpy as np

from serried.kernels.records import Fixed, Pointer, Record, Span, Wide, Workspace
from serried.kernels.vectors import Vector

# numba has its own implementation of whatever it supports from these.
_FOREIGN = {"numpy", "numba", "scipy"}
# The compiler, and what it takes layouts, constants and its target from.
_GENERATORS = (
    "*/*.py",
    "primitives.py",
    "records.py",
    "targets.py",
    "linkage.py",
    "thread_pool.py",
    "vectors.py",
)
_SETTING = re.compile("NUMBA_(?!NUM_THREADS|CACHE_DIR)")
_SEQUENCES, _LAYOUTS = tuple | list | Vector, Span | Wide | Fixed | Pointer
_CONSTANTS = int | float | complex | str | bytes | range | slice | np.generic | np.dtype | None


@functools.cache
def source_digest(folder: Path, patterns: tuple[str, ...] = ("*.py",)) -> bytes:
    """Stands for code that generates code, which bytecode does not lead to."""
    paths = sorted(
        path
        for pattern in patterns
        for path in (folder.glob(pattern) if "*" in pattern else [folder / pattern])
    )
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).digest()


class Dependencies:
    """Walks from a function to the functions, classes and constants that it names."""

    def __init__(self, *roots: Any) -> None:
        self.classes: list[type] = []
        self.arrays: list[np.ndarray[Any, Any]] = []
        self.users_names: set[str] = set()  # The globals and attributes that are named outside the engine.
        self._seen: dict[int, tuple[int, Any]] = {}
        self._digest = hashlib.sha256(source_digest(Path(__file__).parent, _GENERATORS))
        self._add((sys.version_info[:2], np.__version__, roots))
        if self.users_names:
            self._add_overloads()

    @property
    def key(self) -> str:
        return self._digest.hexdigest()[:32]

    def _note(self, *facts: object) -> None:
        self._digest.update(repr(facts).encode())

    def _add(self, value: Any) -> None:
        if isinstance(value, _SEQUENCES):
            self._note(type(value).__name__, len(value), getattr(value, "_fields", None))
            for item in value:
                self._add(item)
        elif isinstance(value, enum.Enum):
            self._note(value.name)
            self._add(type(value))
        elif isinstance(value, np.ndarray):
            self._note(value.dtype, value.shape, hashlib.sha256(value.tobytes()).digest())
            self.arrays.append(value)
        elif isinstance(value, frozenset):
            self._note(sorted(map(repr, value)))
        elif isinstance(value, _LAYOUTS):
            self._add((type(value).__name__, *vars(value).values()))
        elif isinstance(value, types.CodeType):
            self._note(value.co_code, value.co_names, value.co_argcount, value.co_exceptiontable)
            self._note(value.co_varnames)
            self._add(value.co_consts)
        elif isinstance(value, _CONSTANTS):
            self._note(value)
        elif id(value) in self._seen:
            self._note(self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value
            self._add_object(value)

    def _add_object(self, value: Any) -> None:
        module = getattr(value, "__module__", None) or ""
        self._note(getattr(value, "__name__", type(value).__name__))
        if not isinstance(value, types.FunctionType | types.ModuleType):
            self._add_numbas(value)
        if module.partition(".")[0] in _FOREIGN or isinstance(value, types.BuiltinFunctionType):
            self._note(module)
        elif isinstance(value, types.FunctionType):
            self._add_function(getattr(value, "compile_as", value))
        elif isinstance(value, type):
            self.classes.append(value)
            if issubclass(value, Record):
                owners = [cls for cls in value.__mro__ if cls not in Workspace.__mro__]
                members = [each for cls in owners for each in vars(cls).values()]
                methods = [each for each in members if isinstance(each, types.FunctionType)]
                self._add((tuple(value.kinds.items()), methods))
            elif issubclass(value, enum.Enum):
                self._add([(name, member.value) for name, member in value.__members__.items()])
            self._add((getattr(value, "_fields", None), getattr(value, "__layout__", None)))

    def _add_numbas(self, value: Any) -> None:
        """What one of numba's types or decorators made, with its options."""
        if type(value).__module__.partition(".")[0] != "numba":
            return
        self._note(sorted(each for each in os.environ.items() if _SETTING.match(each[0])))
        if hasattr(value, "py_func"):  # From `njit`.
            fixed = [] if getattr(value, "_can_compile", True) else value.signatures
            options = {
                name: sorted(each) if isinstance(each, set) else each
                for name, each in value.targetoptions.items()
            }
            self._note(options, value.locals, fixed)
            self._add(value.py_func)
        elif hasattr(value, "_dispatcher"):  # From `vectorize`.
            self._note(value.types if value._frozen else None)
            self._add(value._dispatcher)
        elif hasattr(value, "class_type"):  # From `jitclass`.
            kind = value.class_type
            self._note(kind.struct)
            tables = kind.jit_methods, kind.jit_static_methods, *kind.jit_props.values()
            self._add([list(table.items()) for table in tables])
        elif hasattr(value, "_defn"):  # From `intrinsic`.
            self._add(value._defn)
        else:
            self._note(getattr(value, "name", None))

    def _add_overloads(self) -> None:
        """The program's own, from `numba.extending.overload` and its like. No name leads to them."""
        if templates := sys.modules.get("numba.core.typing.templates"):
            for template in (*templates.builtin_registry.functions, *templates.builtin_registry.attributes):
                function = getattr(template, "_overload_func", None)
                if function and (function.__module__ or "numba").partition(".")[0] not in (
                    *_FOREIGN,
                    "serried",
                ):
                    self._add(function)

    def _add_function(self, function: types.FunctionType) -> None:
        keywords = tuple((function.__kwdefaults__ or {}).items())
        self._add((function.__code__, function.__defaults__, keywords))
        names = _names_in(function.__code__)
        if not getattr(function, "is_engine_code", False):
            self.users_names.update(names)
        for name in names:
            if name in function.__globals__:
                self._add_named(function.__globals__[name], names, set())
        for cell in function.__closure__ or ():
            try:
                contents = cell.cell_contents
            except ValueError:
                continue
            self._add_named(contents, names, set())

    def _add_named(self, value: Any, names: list[str], visited: set[str]) -> None:
        """Of a module, any attribute that the function names may be what it uses."""
        self._add(value)
        if isinstance(value, types.ModuleType) and value.__name__ not in visited:
            visited.add(value.__name__)
            if value.__name__.partition(".")[0] not in _FOREIGN:
                for name in names:
                    if name in vars(value):
                        self._add_named(vars(value)[name], names, visited)


def _names_in(code: types.CodeType) -> list[str]:
    nested = [const for const in code.co_consts if isinstance(const, types.CodeType)]
    return [*code.co_names, *(name for inner in nested for name in _names_in(inner))]
