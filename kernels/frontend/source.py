"""The syntax tree of a function."""

from __future__ import annotations

import ast
import functools
import inspect
import linecache
from types import CodeType
from typing import Any

from numba.core import errors


def _code_within(code: CodeType) -> set[CodeType]:
    return {code}.union(*(_code_within(each) for each in code.co_consts if inspect.iscode(each)))


@functools.cache
def _parsed(path: str, text: str) -> tuple[dict[int, ast.FunctionDef], set[CodeType]]:
    """Its functions by their first lines, and what Python makes of them."""
    tree = ast.parse(text, path)
    found = (each for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))
    by_line = {
        (each.decorator_list[0].lineno if each.decorator_list else each.lineno): each for each in found
    }
    return by_line, _code_within(compile(tree, path, "exec", dont_inherit=True))


def definition_of(function: Any) -> ast.FunctionDef:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    by_line, codes = _parsed(code.co_filename, text)
    if code not in codes:  # The code would be cached under the key of another function.
        raise errors.TypingError(
            f"the source of {function.__name__}() is missing, or was edited after import"
        )
    return by_line[code.co_firstlineno]
