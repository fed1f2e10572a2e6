"""Comparing, finding and quoting the names that people type."""

from __future__ import annotations

import itertools
import unicodedata
from collections.abc import Iterable

from serried.ecs.errors import suggest

_MAX_CANDIDATES = 2000


def shown(text: str) -> str:
    return f"'{text if len(text) <= 80 else text[:77] + '...'}'"


def nearest(name: str, known: Iterable[str]) -> str:
    """A suggestion, in a time that does not grow with the file."""
    return suggest(name[:80], (each for each in itertools.islice(known, _MAX_CANDIDATES) if len(each) <= 80))


def caseless(name: str) -> str:
    """Also the same whether an accent is one character or two."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def folded(name: str) -> str:
    """What is left of a name when letter case and the ways of joining words do not count."""
    return caseless(name).replace("_", "").replace("-", "").replace(" ", "")


class Names:
    """Finds a name as it is spelt, or else in another letter case if only one fits."""

    def __init__(self, index: dict[str, int]) -> None:
        self.index = index
        self._loose: dict[str, int | None] | None = None

    def find(self, name: str) -> int | None:
        if (exact := self.index.get(name)) is not None:
            return exact
        if self._loose is None:
            self._loose = {}
            for each, number in self.index.items():
                key = caseless(each)
                self._loose[key] = None if key in self._loose else number
        return self._loose.get(caseless(name))
