"""The moments at which a plugin can be called, besides its systems."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any

Span = tuple[
    str, str, float, float, int
]  # A category, a name, a start and a length in seconds, and the step.
Kept = list[tuple[Callable[[], Any], Any]]  # A weak reference to each `rewind`, and what it is to be given.


class Hook:
    """From `world.on_add` and `world.on_remove`."""

    def __init__(self, callback: Callable[..., object], fellows: list[Hook]) -> None:
        self._callback, self._fellows = callback, fellows
        fellows.append(self)

    def __repr__(self) -> str:
        return f"<hook that calls {self._callback!r}>"

    def cancel(self) -> None:
        """Stop calling it. Calling this twice is harmless."""
        if self in self._fellows:
            self._fellows.remove(self)


class Hooks:
    """`world.hooks`. Append a function to one of the lists to have it called."""

    def __init__(self) -> None:
        self.after_step: list[Callable[[Any], object]] = []  # With the world, once the clock has advanced.
        self.before_restore: list[Callable[[], object]] = []  # And before a load.
        self.after_restore: list[Callable[[], object]] = []
        self.on_span: Callable[[Span], object] | None = None  # With the time of each system, step and frame.
        self._rewinds: dict[weakref.WeakMethod[Any], weakref.WeakMethod[Any]] = {}

    def __repr__(self) -> str:
        return "<a world's hooks>"

    def rewind(self, keep: Callable[[], Any], rewind: Callable[[Any], object]) -> None:
        """For Python state that names entities. Both are methods, and are forgotten with their object.

        What `keep` returns at a snapshot or a save stays in this process, and `rewind` gets it after that
        state has been restored. It gets None for a state from elsewhere.
        """
        self._living()
        self._rewinds[weakref.WeakMethod(rewind)] = weakref.WeakMethod(keep)

    def _living(self) -> list[tuple[Any, Any, Any]]:
        found = [(key, key(), keep()) for key, keep in self._rewinds.items()]
        self._rewinds = {key: self._rewinds[key] for key, rewind, _ in found if rewind}
        return [each for each in found if each[1]]

    def _keep_all(self) -> Kept:
        return [(key, keep()) for key, _, keep in self._living()]

    def _rewind_all(self, kept: Kept) -> None:
        by_key = {id(key): each for key, each in kept}
        for key, rewind, _ in self._living():
            rewind(by_key.get(id(key)))
