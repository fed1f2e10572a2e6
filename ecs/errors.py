"""Every error raised on purpose is a `SerriedError`, and the built-in kind that fits it."""

import difflib
from collections.abc import Iterable


class SerriedError(Exception):
    """The base of the engine's errors."""

    def __str__(self) -> str:
        return str(self.args[0]) if self.args else ""


class InvalidValue(SerriedError, ValueError):
    pass


class InvalidType(SerriedError, TypeError):
    pass


class InvalidState(SerriedError, RuntimeError):
    """The call is fine, but not at this moment."""


class Missing(SerriedError, KeyError):
    pass


class UnknownField(SerriedError, AttributeError, TypeError):
    pass


class StaleEntityError(Missing):
    """An id names no living entity."""


class CompileError(InvalidType):
    """A system marked `compiled=True` uses something that compiled code cannot."""


class NoDevice(SerriedError, RuntimeError):
    """There is no graphics adapter, or no screen."""


class FileFailure(SerriedError, OSError):
    pass


class FileMissing(FileFailure, FileNotFoundError):
    pass


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a name that is not known; empty if none is near."""
    by_lower = {each.lower(): each for each in known}
    near = difflib.get_close_matches(name.lower(), by_lower, n=1)
    return f" Did you mean '{by_lower[near[0]]}'?" if near else ""
