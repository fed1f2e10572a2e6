"""All that a program can rely on: the exported names, their members, and the classes that those lead to.

`python run.py api` writes it to tests/project/api.txt.
"""

import ast
import dataclasses
import enum
import functools
import importlib
import inspect
import re
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import serried as sr
from manual import source

PINNED = Path(__file__).parents[1] / "tests" / "project" / "api.txt"
EXTRAS = "serried.learning.gym", "serried.learning.cluster", "serried.testing"
# Exported for annotations and `isinstance`. How they are constructed is no part of the promise.
MADE_BY_THE_ENGINE = {
    "Area", "AssetTable", "Bus", "Commands", "Components", "ContactList", "Entity", "FlowField", "Frame",
    "Hook", "Hooks", "Inbox", "Kernel", "Lookup", "Machine", "Neighbours", "Object", "Profile", "Query",
    "Random", "RayHits", "Reader", "Reduce", "Scene", "Schema", "Shelf", "Space", "System", "Table",
    "Tables", "ThreadPool", "Unit", "Watch",
}  # fmt: skip
# The engine calls these on plugins, assets and resources, and the manual describes each once.
HOOKS = {"install", "check", "save_state", "load_state"}
_OPERATORS = re.compile(r"__(len|iter|contains|call|enter|[gs]etitem|delitem|add|sub|mul|truediv|neg|abs)__")


@dataclasses.dataclass
class Entry:
    name: str
    kind: str  # "class", "component", "function", "method", "property", "field", "attribute"...
    doc: str = ""
    signatures: list[str] = dataclasses.field(default_factory=list)  # Or, of a class, its constructor's.
    annotation: str = ""
    default: str = ""
    limits: str = ""
    bases: list[str] = dataclasses.field(default_factory=list)
    requires: list[str] = dataclasses.field(default_factory=list)
    members: list["Entry"] = dataclasses.field(default_factory=list)
    module: str = ""  # Where it is defined, which may change.
    is_exported: bool = True


def namespaces() -> dict[str, types.ModuleType]:
    """`sr`, and the modules that it offers by `from serried import NAME as NAME`, and the extras."""
    inner = re.findall(r"^from serried import (\w+) as \1$", inspect.getsource(sr), re.MULTILINE)
    extras = {name: importlib.import_module(name) for name in EXTRAS}
    return {"sr": sr} | {f"sr.{name}": getattr(sr, name) for name in inner} | extras


@functools.cache
def _exported() -> dict[str, Any]:
    return {
        f"{prefix}.{name}": getattr(module, name)
        for prefix, module in namespaces().items()
        for name in sorted(module.__all__)
    }


def _name_of(cls: type) -> str | None:
    return next((name for name, value in _exported().items() if value is cls), None)


@functools.cache
def _nested() -> list[type]:
    """Such as `Model.Node`."""
    outer = [each for each in _exported().values() if _is_ours(each)]
    return [each for cls in outer for name, each in vars(cls).items() if _is_ours(each) and name[0] != "_"]


def _is_ours(thing: Any) -> bool:
    return isinstance(thing, type) and thing.__module__.startswith("serried")


def _spelt(value: Any) -> str:
    """The same on every version of Python and NumPy."""
    if isinstance(value, enum.Enum):
        return f"{type(value).__name__}.{value.name}"
    if isinstance(value, np.ndarray | np.generic):
        return _spelt(value.tolist())
    if isinstance(value, float):
        return repr(float(f"{value:.7g}"))
    if isinstance(value, tuple | list | sr.Vec2 | sr.Vec3 | sr.Vec4 | sr.Quat):
        parts = [_spelt(each) for each in value]
        if len(parts) > 4 and len(set(parts)) == 1:
            return f"({parts[0]},) * {len(parts)}"
        return f"({', '.join(parts)}{',' * (len(parts) == 1)})"
    if isinstance(value, type | types.FunctionType):
        return value.__name__
    return repr(value) if isinstance(value, int | str | bytes | dict | None) else "..."


class Survey:
    """`entries` has the exported names, and then each class that their signatures and attributes name."""

    def __init__(self) -> None:
        self._met: list[type] = []
        self.entries = [self._entry(name, value) for name, value in _exported().items()]
        # Describing one can add more to the list.
        others = [self._class(cls.__name__, cls, is_exported=False) for cls in self._met]
        self.entries += sorted(others, key=lambda entry: (entry.name, entry.module))

    def _noted(self, annotation: str, module: str) -> str:
        for word in re.findall(r"\w+", annotation):
            cls: Any = vars(sys.modules[module]).get(word)
            is_named = _is_ours(cls) and (_name_of(cls) or cls in _nested())
            if _is_ours(cls) and not is_named and cls not in self._met:
                self._met.append(cls)
        return annotation

    def _entry(self, name: str, value: Any) -> Entry:
        if isinstance(value, type):
            return self._class(name, value)
        if source.definitions(value := inspect.unwrap(value)) if inspect.isroutine(value) else False:
            doc = inspect.getdoc(value) or ""
            return Entry(name, "function", doc, self._signatures(value), module=value.__module__)
        short = name.rpartition(".")[2]
        for module in sorted(each for each in sys.modules if each.startswith("serried.")):
            is_here = vars(sys.modules[module]).get(short, name) is value
            if is_here and (assigned := source.module_assignments(module).get(short)):
                if hasattr(value, "__metadata__"):
                    return Entry(name, "annotation", assigned.comment, module=module)
                return Entry(name, "constant", assigned.comment, default=_spelt(value), module=module)
        raise LookupError(f"cannot find where {name} is defined")

    def _signatures(self, function: Any, *, is_method: bool = False) -> list[str]:
        written = source.definitions(function)
        given = inspect.signature(function).parameters
        found = []
        for node in written[:-1] or written:  # The overloads, if it has any.
            arguments = node.args
            positional = arguments.posonlyargs + arguments.args
            defaults = dict(zip(positional[::-1], arguments.defaults[::-1], strict=False))
            defaults |= dict(zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True))

            def spell(each: ast.arg, stars: str = "", defaults: Any = defaults) -> str:
                text = (
                    f"{stars}{each.arg}: {self._noted(source.text_of(each.annotation), function.__module__)}"
                )
                if defaults.get(each) is None:
                    return text
                is_known = each.arg in given
                return (
                    f"{text} = {_spelt(given[each.arg].default) if is_known else ast.unparse(defaults[each])}"
                )

            parts = [spell(each) for each in positional]
            if len(arguments.posonlyargs) > is_method:
                parts.insert(len(arguments.posonlyargs), "/")
            parts += (
                [spell(arguments.vararg, "*")] if arguments.vararg else ["*"] * bool(arguments.kwonlyargs)
            )
            parts += [spell(each) for each in arguments.kwonlyargs]
            parts += [spell(arguments.kwarg, "**")] if arguments.kwarg else []
            result = "" if node.name == "__init__" else f" -> {source.text_of(node.returns)}"
            found.append(f"({', '.join(parts[is_method:])}){self._noted(result, function.__module__)}")
        return found

    def _class(self, name: str, cls: Any, *, is_exported: bool = True) -> Entry:
        (definition,) = source.definitions(cls)
        schema = vars(cls).get("__schema__")
        kind = schema.role if schema else "enum" if issubclass(cls, enum.Enum) else "class"
        entry = Entry(name, kind, ast.get_docstring(definition) or "", module=cls.__module__)
        entry.is_exported = is_exported
        if kind == "enum":
            written = source.class_assignments(cls)
            for key, member in cls.__members__.items():
                comment = written[key].comment if key in written else ""
                entry.members.append(Entry(key, "value", comment, default=_spelt(member.value)))
            return entry
        shown = [base for base in cls.__mro__[1:] if _name_of(base) or not _is_ours(base)]
        nearest = [base for base in shown if not any(base in other.__mro__[1:] for other in shown)]
        entry.bases = [_name_of(base) or base.__name__ for base in nearest if base is not object]
        if schema:
            entry.requires = sorted(filter(None, (_name_of(each.cls) for each in schema.requires)))
        inherited = {each for base in nearest for each in base.__mro__}
        # What comes from a base that is not exported is listed as the class's own.
        owners = [each for each in cls.__mro__ if _is_ours(each) and each not in inherited]
        members = {each.name: each for each in self._fields(cls)}
        for owner in owners:
            for each in self._members(name, cls, owner):
                members.setdefault(each.name, each)
        entry.members = list(members.values())
        if is_exported and name.rpartition(".")[2] not in MADE_BY_THE_ENGINE:
            entry.signatures = self._signatures(cls.__init__, is_method=True) if not schema else []
        return entry

    def _fields(self, cls: Any) -> Iterator[Entry]:
        """In the order in which the constructor takes them."""
        defaults: dict[str, Any] = {}
        limits: dict[str, str] = {}
        if schema := vars(cls).get("__schema__"):
            for each in schema.fields:
                defaults[each.name] = each.default
                bounds = ("≥", each.options.low), ("≤", each.options.high)
                limits[each.name] = ", ".join(f"{sign} {at:g}" for sign, at in bounds if at is not None)
        elif dataclasses.is_dataclass(cls):
            for each in dataclasses.fields(cls):
                has_factory = each.default_factory is not dataclasses.MISSING
                defaults[each.name] = ... if has_factory else each.default
        elif issubclass(cls, tuple):
            known: Any = cls
            defaults = dict.fromkeys(known._fields, dataclasses.MISSING) | known._field_defaults
        written = {
            name: (each, owner.__module__)
            for owner in reversed(cls.__mro__)
            for name, each in source.class_assignments(owner).items()
            if each.annotation
        }
        for name, default in defaults.items():
            if name in written:
                assigned, module = written[name]
                entry = Entry(name, "field", assigned.comment, limits=limits.get(name, ""))
                entry.annotation = self._noted(assigned.annotation, module)
                entry.default = "" if default is dataclasses.MISSING else _spelt(default)
                yield entry

    def _members(self, prefix: str, cls: type, owner: type) -> Iterator[Entry]:
        """A class that the engine shares with plugins says in `__all__` which are promised."""
        promised = getattr(owner, "__all__", None)
        for name, member in vars(owner).items():
            if (name.startswith("_") and not _OPERATORS.fullmatch(name)) or name == "compiled_as":
                continue
            if promised is not None and name not in promised:
                continue
            function = getattr(member, "fget", None) or getattr(member, "func", None)
            docs = (getattr(vars(base).get(name), "__doc__", None) for base in cls.__mro__)
            doc = inspect.cleandoc(next(filter(None, docs), ""))
            if function and function.__name__ == name:
                result = source.text_of(source.definitions(function)[0].returns)
                kind = "property" if getattr(member, "fset", None) else "read-only property"
                yield Entry(name, kind, doc, annotation=self._noted(result, owner.__module__))
            elif _is_ours(member):
                yield dataclasses.replace(self._class(f"{prefix}.{name}", member), name=name)
            elif isinstance(member, types.FunctionType | classmethod | staticmethod):
                plain: Any = getattr(member, "__func__", member)
                function = inspect.unwrap(plain)
                signatures = self._signatures(function, is_method=not isinstance(member, staticmethod))
                kind = "method" if isinstance(member, types.FunctionType) else "class method"
                yield Entry(name, kind, doc, signatures or ["(...)"])
        for name, assigned in source.class_assignments(owner).items():
            is_property = any(
                isinstance(vars(base).get(name), property) for base in cls.__mro__ if base is not owner
            )
            if not is_property and (promised is None or name in promised):
                annotation = assigned.annotation or self._class_of(assigned.value, owner)
                yield Entry(
                    name, "attribute", assigned.comment, annotation=self._noted(annotation, owner.__module__)
                )

    def _class_of(self, value: ast.expr | None, owner: type) -> str:
        """Where an attribute is plainly given a constant, a parameter or a new object."""
        if isinstance(value, ast.Constant) and value.value is not None:
            return type(value.value).__name__
        if isinstance(value, ast.Name):
            given = [
                each
                for node in source.definitions(vars(owner).get("__init__"))
                for each in ast.walk(node.args)
            ]
            return next(
                (
                    source.text_of(each.annotation)
                    for each in given
                    if isinstance(each, ast.arg) and each.arg == value.id
                ),
                "",
            )
        if not isinstance(value, ast.Call):
            return ""
        called = source.text_of(value.args[2] if ast.unparse(value.func) == "checks.instance" else value.func)
        is_class = _is_ours(vars(sys.modules[owner.__module__]).get(called)) and called[0] != "_"
        return called if is_class or called in ("str", "bool", "int", "float", "Path") else ""


def _lines(entry: Entry, indent: str = "") -> Iterator[str]:
    head = f"{indent}{entry.kind if entry.is_exported else 'unexported ' + entry.kind} {entry.name}"
    tail = f": {entry.annotation}" * bool(entry.annotation) + f" = {entry.default}" * bool(entry.default)
    tail += f"  is a {', '.join(entry.bases)}" * bool(entry.bases)
    tail += f"  requires {', '.join(entry.requires)}" * bool(entry.requires)
    for signature in entry.signatures or [""]:
        yield head + signature + tail
    # The order of fields and values is part of the promise. That of the rest is not.
    for member in sorted(
        entry.members, key=lambda each: "" if each.kind in ("field", "value") else each.name
    ):
        yield from _lines(member, indent + "    ")


def as_text() -> str:
    lines = [line for entry in Survey().entries for line in _lines(entry)]
    return "\n".join(
        ["# Written by `python run.py api`. A release may add to this, and never take away.", *lines, ""]
    )


if __name__ == "__main__":
    PINNED.write_text(as_text(), encoding="utf-8", newline="\n")
    print(f"Wrote {PINNED}")
