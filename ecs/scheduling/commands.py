"""Changes that a system asks for, which wait until it returns."""

from __future__ import annotations

from typing import Any

from serried.ecs.editor import Editor
from serried.ecs.errors import InvalidState
from serried.ecs.messages import MessageBus, PendingMessages
from serried.ecs.storage.structure import DeferredChange, Structure


class Commands(Editor):
    """A system's parameter: `spawn`, `spawn_batch`, `add`, `remove`, `despawn` and `send`, as on a world.

    Arguments are checked at once. The changes are made, in order, when the system returns, and dropped if
    it raises. In a compiled system there is no `spawn_batch`, and `spawn` returns nothing.
    """

    def __init__(self, store: Structure, messages: MessageBus) -> None:
        self._store, self._messages = store, messages
        self._commands: list[DeferredChange] = []
        self._letters: list[PendingMessages] = []
        self._runs = 0  # Of its system, that are under way.

    def __repr__(self) -> str:
        return f"<commands with {len(self._commands)} changes and {len(self._letters)} sends waiting>"

    def _queue(self) -> list[DeferredChange]:
        if not self._runs:
            raise InvalidState("a system's Commands serve only while it runs; use the world instead")
        return self._commands

    def send(self, message: Any, to: Any = None, *, count: int | None = None) -> None:
        """See `World.send`."""
        self._queue()
        self._letters.append(self._messages.letter(message, to, count).detached())

    def _commit(self) -> None:
        if self._letters:
            for letter in self._letters:
                self._messages.accept(letter)
            self._letters.clear()
        if self._store.open_loops:
            self._store.waiting += self._commands
            self._commands.clear()
        elif self._commands:
            self._store.flush(self._commands)

    def _abandon(self) -> None:
        self._letters.clear()
        self._store.discard(self._commands)
