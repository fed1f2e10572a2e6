"""From numba's pages of typing errors to a line of the user's code and one sentence."""

from __future__ import annotations

import linecache
import os
import re
from typing import Any

from serried.ecs.errors import CompileError, suggest

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = re.compile(r'File "([^"]+)", line (\d+)| at (\S[^\n]*?) \((\d+)\)$', re.MULTILINE)
_LIBRARIES = re.compile(r"[/\\](numba|llvmlite|kernels|ecs)[/\\]")
_BOILERPLATE = ("Failed in nopython", "During:", "Internal error at")
_OPERATORS = {
    "add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**",
    "lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!=", "matmul": "@",
}  # fmt: skip
_PLAIN_WORDS = {
    r"\bfloat(32|64)\b": "float",
    r"\bu?int(8|16|32|64)\b": "int",
    r"\bunicode_type\b": "str",
    r"Literal\[(\w+)\]\([^()]*\)": r"\1",
    r"OptionalType\((\w+)\)": r"\1 | None",
    r"UniTuple\((\w+) x (\d+)\)": r"tuple of \2",
    r"\bnone\b": "None",
}


def explained(error: Exception, function: Any) -> CompileError:
    text = _COLOUR.sub("", str(error))
    path, line = _place(text, function)
    source = linecache.getline(path, line).strip()
    quoted = f"\n    {source}" if source else ""
    return CompileError(f"cannot compile {path}:{line}: {_cause(text, function).rstrip('.')}{quoted}")


def _place(text: str, function: Any) -> tuple[str, int]:
    """The innermost line that is the user's."""
    for match in _PLACE.finditer(text):
        path, line = (each for each in match.groups() if each)
        is_own_file = os.path.abspath(path) == os.path.abspath(function.__code__.co_filename)
        if is_own_file or not (_LIBRARIES.search(os.path.abspath(path)) or path == "unknown location"):
            return function.__code__.co_filename if is_own_file else path, int(line)
    return function.__code__.co_filename, function.__code__.co_firstlineno


def _cause(text: str, function: Any) -> str:
    if match := re.search(
        r"Untyped global name '(\w+)': Cannot determine Numba type of <class '([\w.]+)'>", text
    ):
        name, kind = match.groups()
        return (
            f"compiled code cannot use '{name}' (a {kind.rpartition('.')[2]}). It can use numbers, tuples, "
            "arrays, enums, plain functions and components; keep what changes in a @resource"
        )
    if match := re.search(r"name '(\w+)' is not defined", text):
        known = [*function.__globals__, *function.__code__.co_varnames]
        return f"name '{match[1]}' is not defined.{suggest(match[1], known)}"
    if match := re.search(r"Cannot unify (.+?) and (.+?) for '(\w+)", text):
        return _in_plain_words(
            f"'{match[3]}' is {match[1]} on one path and {match[2]} on another; give it one type"
        )
    if match := re.search(r">>> (\w+)\((.*)\)", text):
        ours = re.search(
            r"TypingError: (?!Failed in)(.+)\n\s*raised from .*[/\\](backend|compiled)[/\\]", text
        )
        return ours[1] if ours else _unsupported(match[1].removeprefix("static_"), _in_plain_words(match[2]))
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    first = next((line for line in lines if not line.startswith(_BOILERPLATE)), "numba does not support this")
    return _in_plain_words(first) if " of type " in first else first


def _unsupported(operation: str, operands: str) -> str:
    if symbol := _OPERATORS.get(operation) or _OPERATORS.get(operation.removeprefix("i")):
        return f"`{symbol}` does not work on ({operands})"
    if operation in ("getitem", "setitem"):
        return f"`[...]` does not work on ({operands})"
    return f"compiled code has no {operation}({operands})"


def _in_plain_words(text: str) -> str:
    for pattern, word in _PLAIN_WORDS.items():
        text = re.sub(pattern, word, text)
    return text
