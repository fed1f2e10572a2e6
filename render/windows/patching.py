"""Bringing a running module up to date with its source, without running it again.

Functions and classes keep their identity, so every instance, bound method and callback follows. Of the
statements at the top level, only imports, new definitions and constants are run.
"""

from __future__ import annotations
import __future__

import ast
import collections
import copy
import enum
import functools
import gc
import inspect
import linecache
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from serried.ecs import system
from serried.ecs.errors import InvalidValue

_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef
_ABSENT = object()
_ANNOTATIONS = __future__.annotations.compiler_flag


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    for each in filter(inspect.iscode, code.co_consts):
        yield each
        yield from _codes_in(each)


def _names_in(statement: ast.AST, context: type) -> set[str]:
    return {
        each.id
        for each in ast.walk(statement)
        if isinstance(each, ast.Name) and isinstance(each.ctx, context)
    }


def _assigned_by(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.AnnAssign):
        return _names_in(statement.target, ast.Store)
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    return {name for each in targets for name in _names_in(each, ast.Store)}


def _defined_by(statement: ast.stmt) -> set[str]:
    return {statement.name} if isinstance(statement, (*_FUNCTIONS, ast.ClassDef)) else _assigned_by(statement)


def _is_constant(statement: ast.stmt) -> bool:
    return bool(names := _assigned_by(statement)) and all(each.isupper() for each in names)


def _header(definition: Any) -> str:
    bare = copy.copy(definition)
    bare.body = []
    return ast.dump(bare)


def _is_prose(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.Pass) or (
        isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    )


class SourceVersion:
    """A file's text at one time, compiled."""

    def __init__(self, path: str, text: str) -> None:
        self.path, self.text, self.tree = path, text, ast.parse(text, path)
        self.code = compile(self.tree, path, "exec", dont_inherit=True)
        self.codes: dict[str, list[CodeType]] = collections.defaultdict(list)
        for each in _codes_in(self.code):
            self.codes[each.co_qualname].append(each)
        self.dropped: list[ast.stmt] = []  # What earlier versions defined, which the module still has.

    def follow(self, old: SourceVersion) -> None:
        """A definition that is cut out and later put back is then an edit of the live one, and not new."""
        present = {name for each in self.tree.body for name in _defined_by(each)}
        self.dropped = [each for each in (*old.tree.body, *old.dropped) if _defined_by(each) - present]
        for name, codes in old.codes.items():
            if name.partition(".")[0] not in present:
                self.codes.setdefault(name, codes)

    def publish(self) -> None:
        """Tracebacks and the compiler read lines from here. With no time given, they stay."""
        linecache.cache[self.path] = len(self.text), None, self.text.splitlines(keepends=True), self.path


class CodePatch:
    """The changes of one reload, which `revert` takes back."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []
        self.redeclared: set[Any] = set()  # Functions whose parameters or options have changed.
        self.rebound: dict[str, set[str]] = collections.defaultdict(set)  # Constants, by their module.

    def revert(self) -> None:
        while self._undo:
            self._undo.pop()()

    def on_revert(self, action: Callable[[], object]) -> None:
        self._undo.append(action)

    def _set(self, owner: Any, name: str, value: Any) -> None:
        earlier = (
            getattr(owner, name, _ABSENT) if inspect.isfunction(owner) else vars(owner).get(name, _ABSENT)
        )
        _put(owner, name, value)
        self.on_revert(functools.partial(_put, owner, name, earlier))

    def apply(self, module: ModuleType, old: SourceVersion, new: SourceVersion) -> None:
        new.follow(old)
        new.publish()
        self.on_revert(old.publish)
        live = [
            each
            for each in gc.get_objects()
            if type(each) is FunctionType and each.__globals__ is vars(module)
        ]
        self._module, self._new, self._live = module, new, live
        self._stuck = {each for each in live if not self._swap_code(each, old, new)}
        self._update_body(module, "", [*old.tree.body, *old.dropped], new.tree.body)

    def _swap_code(self, function: FunctionType, old: SourceVersion, new: SourceVersion) -> bool:
        """Functions of one name, such as a property's or the lambdas of a method, are paired in order."""
        code = function.__code__
        before, after = old.codes.get(code.co_qualname, []), new.codes.get(code.co_qualname, [])
        if code in before and len(before) == len(after):
            successor = after[before.index(code)]
        elif len(before) == len(after) == 1:
            successor = after[0]
        else:
            return False
        if successor.co_freevars != code.co_freevars:
            return False
        self._set(function, "__code__", successor)
        return True

    def _run(self, owner: Any, statements: list[Any]) -> dict[str, Any]:
        """Run statements of the new source as though in a module or a class, and return what they bind."""
        body = statements
        if isinstance(owner, type):  # For private names and for `super()`.
            shell: Any = ast.parse(f"class {owner.__name__}(metaclass=_namespace): pass").body[0]
            shell.body, body = statements, [shell]

        def namespace(name: str, bases: Any, bound: dict[str, Any]) -> Any:
            if "__classcell__" in bound:
                bound.pop("__classcell__").cell_contents = owner
            found.update({key: each for key, each in bound.items() if key in wanted})
            return owner

        found: dict[str, Any] = {}
        names = {name for each in statements for name in _assigned_by(each) or [getattr(each, "name", "")]}
        wanted = names | {f"_{owner.__name__.lstrip('_')}{name}" for name in names}
        own = vars(owner) if isinstance(owner, type) else {}
        flags = self._new.code.co_flags & _ANNOTATIONS
        code = compile(ast.Module(body, []), self._new.path, "exec", flags, dont_inherit=True)
        if not isinstance(owner, type):
            earlier = dict(vars(owner))
            try:
                exec(code, vars(owner))
            finally:  # They are bound for good by `_set`, which can undo that.
                found = {
                    name: each for name, each in vars(owner).items() if earlier.get(name, _ABSENT) is not each
                }
                for name in found:
                    _put(owner, name, earlier.get(name, _ABSENT))
            return found

        class Inside(type):
            @classmethod
            def __prepare__(cls, *given: Any) -> Any:  # type: ignore[override]
                return dict(own)

            def __new__(cls, *given: Any) -> Any:
                return namespace(*given)

        exec(code, vars(self._module), {"_namespace": Inside})
        return {name: each for name, each in found.items() if own.get(name, _ABSENT) is not each}

    def _bind(self, owner: Any, statements: list[Any]) -> set[str]:
        bound = self._run(owner, statements)
        for name, value in bound.items():
            self._set(owner, name, value)
            if isinstance(owner, type) and hasattr(value, "__set_name__"):
                value.__set_name__(owner, name)
        return set(bound)

    def _update_body(self, owner: Any, prefix: str, old: list[Any], new: list[Any]) -> None:
        known, changed = set(map(ast.dump, old)), self.rebound[self._module.__name__]
        done: set[str] = set()
        for statement in new:
            is_new = ast.dump(statement) not in known
            if isinstance(statement, _FUNCTIONS) and statement.name not in done:
                done.add(statement.name)
                self._update_function(owner, prefix, *(_named(each, statement.name) for each in (old, new)))
            elif isinstance(statement, ast.ClassDef):
                self._update_class(owner, prefix, _named(old, statement.name), statement)
            elif isinstance(statement, ast.Import | ast.ImportFrom) and is_new:
                self._bind(owner, [statement])
            elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value is not None:
                names = _assigned_by(statement)
                is_constant = _is_constant(statement)
                is_due = is_new or bool(is_constant and changed & _names_in(statement, ast.Load))
                # Any other may hold the world, so it is run only if it is a new name or calls nothing.
                is_safe = is_constant or isinstance(owner, type) or not names & vars(owner).keys()
                if (
                    names
                    and is_due
                    and (is_safe or not any(isinstance(n, ast.Call) for n in ast.walk(statement)))
                ):
                    changed |= self._bind(owner, [statement])
        if isinstance(owner, type):
            for name in {each.name for each in old if isinstance(each, _FUNCTIONS)} - done:
                if name in vars(owner):
                    self._set(owner, name, _ABSENT)

    def _update_function(self, owner: Any, prefix: str, old: list[Any], new: list[Any]) -> None:
        live = [each for each in self._live if each.__code__.co_qualname == prefix + new[0].name]
        is_whole = live and len(old) == len(new) and not self._stuck.intersection(live)
        reads_constants = self.rebound[self._module.__name__] & _names_in(new[0].args, ast.Load)
        if is_whole and list(map(_header, old)) == list(map(_header, new)) and not reads_constants:
            return
        if not is_whole or len(new) > 1 or self._decorators(old[0]) != self._decorators(new[0]):
            if not old or isinstance(owner, type) or live:
                self._bind(owner, new)
            return
        # Any other decorator has done its work, which may have been to add it to a world.
        bare = copy.copy(new[0])
        bare.decorator_list = list(filter(self._is_system_mark, bare.decorator_list))
        model = next(filter(inspect.isfunction, self._run(owner, [bare]).values()))
        for function in live:
            for name in "__defaults__", "__kwdefaults__", "__annotations__", "__system__":
                if hasattr(model, name) or hasattr(function, name):
                    self._set(function, name, getattr(model, name, _ABSENT))
            self.redeclared.add(function)

    def _is_system_mark(self, decorator: ast.expr) -> bool:
        first, *rest = ast.unparse(getattr(decorator, "func", decorator)).split(".")
        found = functools.reduce(
            lambda on, name: getattr(on, name, None), rest, vars(self._module).get(first)
        )
        return found is system

    def _decorators(self, definition: Any) -> list[str]:
        return [ast.dump(each) for each in definition.decorator_list if not self._is_system_mark(each)]

    def _update_class(self, owner: Any, prefix: str, old: list[Any], new: ast.ClassDef) -> None:
        if not old:
            self._bind(owner, [new])
            return
        if not isinstance(cls := vars(owner).get(new.name), type):
            return
        before, after = (
            [ast.dump(s) for s in each.body if not (isinstance(s, _FUNCTIONS) or _is_prose(s))]
            for each in (old[0], new)
        )
        has_fields = (
            issubclass(cls, enum.Enum | tuple) or {"__schema__", "__dataclass_fields__"} & vars(cls).keys()
        )
        if _header(old[0]) != _header(new) or (has_fields and before != after):
            what = "bases or decorators" if _header(old[0]) != _header(new) else "fields"
            raise InvalidValue(
                f"{self._new.path}:{new.lineno}: the {what} of {new.name} changed, which needs a restart"
            )
        old_body, new_body = (
            [s for s in each.body if not has_fields or isinstance(s, _FUNCTIONS)] for each in (old[0], new)
        )
        self._update_body(cls, f"{prefix}{new.name}.", old_body, new_body)

    def follow_imports(self, module: ModuleType, source: SourceVersion) -> None:
        """Give a module the new values of constants that it has imported by name from another."""
        changed = {name for home, names in self.rebound.items() if home != module.__name__ for name in names}
        self._module, self._new = module, source
        own = self.rebound[module.__name__]
        for statement in source.tree.body if changed else ():
            if isinstance(statement, ast.ImportFrom):
                again = copy.copy(statement)
                again.names = [each for each in statement.names if each.name in changed]
                own |= self._bind(module, [again]) if again.names else set()
            elif _is_constant(statement) and own & _names_in(statement, ast.Load):
                own |= self._bind(module, [statement])


def _named(body: list[Any], name: str) -> list[Any]:
    return [each for each in body if isinstance(each, (*_FUNCTIONS, ast.ClassDef)) and each.name == name]


def _put(owner: Any, name: str, value: Any) -> None:
    if value is _ABSENT:
        delattr(owner, name)
    else:
        setattr(owner, name, value)
