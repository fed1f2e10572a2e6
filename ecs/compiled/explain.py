"""From numba's pages of typing errors to a line of the user's code and one sentence."""

from __future__ import annotations

import contextlib
import dis
import inspect
import linecache
import os
import re
import sys
from types import CellType
from typing import Any

from serried.ecs.errors import CompileError, suggest

_COLOR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = re.compile(r'File "([^"]+)", line (\d+)|(?: at|Raised from) (\S[^\n]*?) \((\d+)\)$', re.MULTILINE)
_LIBRARIES = re.compile(r"[/\\](numba|llvmlite)[/\\]")
_UNDEFINED = re.compile(r"name '(\w+)' is not defined")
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
    r"(readonly )?array\(\w+, \dd, \w\)": "array",
    r"(reflected )?list\(\w+\)(<iv=[^>]*>)?": "list",
    r"(Int)?Enum(<\w+>| class<\w+>)\((\w+)\)": r"\3",
}
_STATEMENTS = {"IMPORT": "`import`", "STORE_GLOBAL": "`global`", "BUILD_CLASS": "`class`"}
_ADVICE = {
    r"no clip\(": "write min(max(value, low), high)",
    r"no norm\(Vec": "use sr.length()",
    r"Vec\d.*\b(array|list)\b|\b(array|list), Vec": "write a vector as a tuple or an sr.Vec3",
    r"cannot recurse": "write it as a loop",
    r"'\w+' \(a list\)": "make the list a tuple",
    r"use serried\.[fiu]\d+$": "convert with float() or int()",
    r"use serried\.[a-zA-Z_]+$": "if this is in a function marked @numba.njit, drop the mark",
}


def explained(error: Exception, function: Any) -> CompileError:
    text = _COLOR.sub("", str(error))
    path, line = _place(text, function)
    source = linecache.getline(path, line).strip()
    cause = _cause(text, function).rstrip(".")
    advice = next((f"; {advice}" for pattern, advice in _ADVICE.items() if re.search(pattern, cause)), "")
    quoted = f"\n    {source}" if source else ""
    return CompileError(f"cannot compile {path}:{line}: {cause}{advice}{quoted}")


def _place(text: str, function: Any) -> tuple[str, int]:
    """The innermost line that is the user's."""
    code = function.__code__
    if (match := _UNDEFINED.search(text)) and (found := _use_of(match[1], function, set())):
        return found
    ours = {
        os.path.abspath(module.__file__ or "")
        for name, module in list(sys.modules.items())
        if name.startswith("serried.")
    }
    for match in _PLACE.finditer(text):
        path, line = (each for each in match.groups() if each)
        whole = os.path.abspath(path)
        if whole == os.path.abspath(code.co_filename):
            return code.co_filename, int(line)
        if not (_LIBRARIES.search(whole) or whole in ours or path == "unknown location"):
            return path if path.startswith("<") else whole, int(line)
    return _def_of(function)


def _def_of(function: Any) -> tuple[str, int]:
    path, first = function.__code__.co_filename, function.__code__.co_firstlineno
    lines = enumerate(linecache.getlines(path)[first - 1 :], first)
    is_decorated = linecache.getline(path, first).lstrip().startswith("@")
    return path, next(at for at, line in lines if line.lstrip().startswith("def ")) if is_decorated else first


def _use_of(name: str, function: Any, seen: set[Any]) -> tuple[str, int] | None:
    """Where the function, or one that it calls, reads an undefined global. numba does not say."""
    seen.add(function)
    codes, reached = [function.__code__], list(function.__closure__ or ())
    for code in codes:
        codes += [each for each in code.co_consts if inspect.iscode(each)]
        for step in dis.get_instructions(code):
            if step.opname == "LOAD_GLOBAL" and step.argval in function.__globals__:
                reached.append(function.__globals__[step.argval])
            elif step.opname == "LOAD_GLOBAL" and step.argval == name and step.positions:
                return code.co_filename, step.positions.lineno or code.co_firstlineno
    for each in reached:
        with contextlib.suppress(ValueError):  # An empty cell.
            callee = each.cell_contents if isinstance(each, CellType) else each
            if inspect.isfunction(callee) and callee not in seen and (found := _use_of(name, callee, seen)):
                return found
    return None


def _cause(text: str, function: Any) -> str:
    if "@pytest_ar" in function.__code__.co_names:
        return "pytest has rewritten its `assert`; use `raise`, or move it out of the test's file"
    if match := re.search(
        r"Untyped global name '(\w+)': Cannot determine Numba type of <class '([\w.]+)'>", text
    ):
        name, kind = match.groups()
        return (
            f"compiled code cannot use '{name}' (a {kind.rpartition('.')[2]}). It can use numbers, tuples, "
            "arrays, enums, plain functions and components; keep what changes in a @resource"
        )
    if match := re.search(
        r"The use of a (?:reflected )?(\w+).* assigned to variable '(\w+)' in globals", text
    ):
        return f"compiled code cannot use '{match[2]}' (a {match[1]})"
    if match := re.search(r"Unknown attribute '(\w+)' of type Module\(<module '([\w.]+)'", text):
        return f"compiled code cannot use {match[2]}.{match[1]}"
    if "format spec in f-strings" in text or "FORMAT_WITH_SPEC" in text:  # Its opcode from Python 3.13.
        return "an f-string takes no format here; pass the value on its own, as in print('fuel', litres)"
    if match := re.search(r"unsupported opcode \((\w+)\)", text):
        statement = next((words for key, words in _STATEMENTS.items() if key in match[1]), "this syntax")
        return f"compiled code cannot use {statement}"
    if re.search(r"Type of variable '\$\w+\.\d+' cannot be determined", text):
        return "the type of a value is unknown; if a condition uses `:=`, assign on a line of its own"
    if ".numba.unresolved" in text:
        return "a function that it calls is recursive, and compiled code cannot recurse"
    if match := re.search(r"Invalid use of IntEnum class<\w+>\((\w+)\)", text):
        return f"compiled code cannot make a {match[1]} from a number; name one of its members"
    if "*args in function call" in text:
        return "`*` spreads only a tuple; unpack a vector first, as in `x, y, z = vector`"
    if "context manager" in text:
        return "compiled code cannot use `with`"
    if match := _UNDEFINED.search(text):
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
    first = re.sub(r"\.* Raised from .*", "", first)
    return _in_plain_words(first) if re.search(r" of type |\(\w+\d\d|with parameters", first) else first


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
