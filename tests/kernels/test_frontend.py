"""A kernel gives what the same function gives in Python."""

import importlib

import numpy as np
import pytest
from numba.core.errors import TypingError

from serried.kernels.kernel import Kernel
from serried.kernels.linkage import inline
from serried.kernels.records import KernelArguments, span
from serried.kernels.scalars import f64, i32

STEPS = 3, 1, 4, 1, 5


class Numbers(KernelArguments):
    given = span(i32)
    found = span(f64)


@inline
def sign_and_size(value, nothing=0):
    if value == nothing:
        return 0, 0.5
    return (1, value) if value > 0 else (-1, -value)


def loops(numbers: Numbers, begin: int, end: int):
    for at in range(begin, end):
        total, value = 0, numbers.given[at]
        for step in range(9, -3, -2):
            if step == value:
                continue
            for other in range(value, 2, -1 if value > 0 else 2):
                if other * step > 20:
                    break
                total += other * step
        while True:
            total -= 7
            if total < 0:
                break
        numbers.found[at] = total


def widening(numbers: Numbers, begin: int, end: int):
    newer, older = numbers.given[0], 0
    for at in range(begin, end):
        numbers.found[at] = older
        newer, older = f64(numbers.given[at]) / 4, newer


def conditions(numbers: Numbers, begin: int, end: int):
    for at in range(begin, end):
        value = numbers.given[at]
        chosen = (value and 12 // value) or -1
        if not (-2 < value <= 3 or value in (7, -9)) and value % 3:
            chosen += 100
        elif value & 1:
            extra = 1000
        if value & 1 and -2 < value <= 3:
            chosen += extra
        numbers.found[at] = chosen + min(value, 2, at) + max(abs(value), 2.5)


def tuples(numbers: Numbers, begin: int, end: int):
    for at in range(begin, end):
        (sign, size), total = sign_and_size(numbers.given[at]), STEPS[at % 5] + STEPS[-1]
        for each in at, 2 * at, 7:
            total = 3 * total + each
        numbers.found[at] = sign * size + total + sign_and_size(nothing=2, value=at)[1]
        numbers.found[at] *= 2


@pytest.mark.parametrize("function", [loops, widening, conditions, tuples])
def test_it_computes_as_python_does(function):
    given = np.arange(-11, 12, dtype=np.int32)
    ours, theirs = (Numbers(given=given, found=np.zeros(len(given))) for _ in range(2))
    Kernel(function)(ours, end=len(given))
    function(theirs, 0, len(given))
    assert ours.found.tolist() == theirs.found.tolist() and len(set(theirs.found)) > 3


def comprehension(numbers: Numbers, begin: int, end: int):
    return [end]


def unset(numbers: Numbers, begin: int, end: int):
    for at in range(begin, end):
        last = at
    return last


@pytest.mark.parametrize(
    ("function", "line", "message"),
    [(comprehension, 1, "cannot use `.end.`"), (unset, 3, "'last' may have no value")],
)
def test_what_it_cannot_translate_is_named_with_its_line(function, line, message):
    with pytest.raises(TypingError, match=f"(?s){message}.*line {function.__code__.co_firstlineno + line}"):
        Kernel(function)(Numbers())


def test_a_source_that_was_edited_after_import_is_not_compiled(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (path := tmp_path / "edited_kernel.py").write_text("def one(begin: int, end: int):\n    return 1357\n")
    function = importlib.import_module("edited_kernel").one
    path.write_text("def one(begin: int, end: int):\n    return 2\n")
    with pytest.raises(TypingError, match="edited after import"):
        Kernel(function)()
