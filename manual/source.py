"""What only the source says of a class or a function: annotations as written, attributes and comments."""

import ast
import functools
import inspect
import re
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

_COMMENT = re.compile(r"(?:^ *|  )# (?!type:|noqa)(.*)")


class Assignment(NamedTuple):
    name: str
    annotation: str
    value: ast.expr | None
    comment: str


@functools.cache
def _parsed(module: str) -> tuple[ast.Module, list[str]]:
    text = inspect.getsource(sys.modules[module])
    return ast.parse(text), text.splitlines()


def _statements(body: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in body:
        yield from _statements(node.body + node.orelse) if isinstance(node, ast.If) else [node]


def definitions(thing: Any) -> list[Any]:
    """Each `def` or `class` of its name: several for overloads and properties, none if it was generated."""
    if not getattr(thing, "__module__", "").startswith("serried"):
        return []
    found: list[Any] = [_parsed(thing.__module__)[0]]
    for name in thing.__qualname__.split("."):
        found = [n for outer in found for n in _statements(outer.body) if getattr(n, "name", "") == name]
    return found


def text_of(annotation: ast.expr | None) -> str:
    """Without quotes or the names of modules."""
    text = "" if annotation is None else ast.unparse(annotation)
    return re.sub(r"\b(?!np\.)[a-z_]+\.(?=\w)", "", text if "Literal" in text else text.replace("'", ""))


def module_assignments(module: str) -> dict[str, Assignment]:
    tree, lines = _parsed(module)
    return {each.name: each for node in _statements(tree.body) for each in _assigned(node, lines, "")}


def class_assignments(cls: type) -> dict[str, Assignment]:
    """Those in its body, and those to `self` in its methods. The first of a name stands for all."""
    found: dict[str, Assignment] = {}
    for definition in definitions(cls):
        lines = _parsed(cls.__module__)[1]
        in_body = [each for node in _statements(definition.body) for each in _assigned(node, lines, "")]
        in_methods = [each for node in ast.walk(definition) for each in _assigned(node, lines, "self.")]
        for each in in_body + in_methods:
            found.setdefault(each.name, each)
    return found


def _assigned(node: ast.AST, lines: list[str], prefix: str) -> Iterator[Assignment]:
    if not isinstance(node, ast.Assign | ast.AnnAssign):
        return
    comment = _comment(lines, node.lineno - 1)
    for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
        pairs = [(target, node.value)]
        if isinstance(target, ast.Tuple):
            values = node.value.elts if isinstance(node.value, ast.Tuple) else [None] * len(target.elts)
            pairs = list(zip(target.elts, values, strict=False))
        for each, value in pairs:
            if name := re.fullmatch(re.escape(prefix) + r"([a-zA-Z]\w*)", ast.unparse(each)):
                yield Assignment(name[1], text_of(getattr(node, "annotation", None)), value, comment)


def _comment(lines: list[str], at: int) -> str:
    """The one that ends this line, or else those just above it."""
    if beside := _COMMENT.search(lines[at]):
        return beside[1]
    above: list[str] = []
    while (at := at - 1) >= 0 and (line := _COMMENT.match(lines[at])):
        above.insert(0, line[1])
    return " ".join(above)
