"""The syntax that OBJ and MTL share."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from serried.ecs.files import decoded

# 3ds Max names things like "Material #25", and others like "Paint #ff0000", so not every # opens a comment.
_AFTER_A_NAME = re.compile(r" #(?: (?!\d+$).*)?$")
_AFTER_A_FILE = re.compile(r"(?<=\.)(\w+\"?)\s+#.*")


def statements(data: bytes, path: Path) -> Iterator[tuple[int, str, str]]:
    """The line, the keyword in lower case, and the rest. A backslash carries one on to the next line."""
    lines = enumerate(decoded(data, str(path)).split("\n"), 1)
    for number, line in lines:
        if "\\" in line and "#" not in line:
            pieces = [line.rstrip()]
            while pieces[-1].endswith("\\"):
                pieces[-1:] = pieces[-1][:-1], next(lines, (0, ""))[1].rstrip()
            line = " ".join(pieces)
        if words := line.split(None, 1):
            yield number, words[0].lower(), words[1] if len(words) > 1 else ""


def values_in(rest: str) -> list[str]:
    return rest.partition("#")[0].split()


def name_in(rest: str) -> str:
    return _AFTER_A_NAME.sub("", " ".join(rest.split()))


def files_in(rest: str) -> str:
    return _AFTER_A_FILE.sub(r"\1", " ".join(rest.split()))


def complaint(error: Exception) -> str:
    """Python's own about a number, in the user's terms."""
    if found := re.match(r"(?:could not convert|invalid literal).*?: (.*)", text := str(error)):
        hint = "; write decimals with a point" if "," in found[1] else ""
        return f"expected a number, not {found[1]:.60}{hint}"
    return "a number is too large" if isinstance(error, OverflowError) else text[:400]
