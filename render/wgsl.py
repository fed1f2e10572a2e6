"""Reading the files in `shaders/`, which may hold `#include "file"`, `#if FLAG`, `#else` and `#endif`."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from importlib import resources


def shader_source(name: str, flags: Collection[str] = ()) -> str:
    """A condition is flags joined by `or` and `and`, each perhaps after `not`."""
    return "\n".join(_lines(name, flags))


def _lines(name: str, flags: Collection[str]) -> Iterator[str]:
    conditions: list[bool] = []
    for line in (resources.files("serried.render") / "shaders" / name).read_text("utf-8").splitlines():
        word, _, rest = line.strip().partition(" ")
        if word == "#if":
            conditions.append(any(_all_hold(each, flags) for each in rest.split(" or ")))
        elif word == "#else":
            conditions[-1] = not conditions[-1]
        elif word == "#endif":
            conditions.pop()
        elif all(conditions):
            yield from _lines(rest.strip('"'), flags) if word == "#include" else [line]


def _all_hold(terms: str, flags: Collection[str]) -> bool:
    return all((term[-1] in flags) != (term[0] == "not") for term in map(str.split, terms.split(" and ")))
