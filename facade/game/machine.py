"""An entity's state machine."""

from __future__ import annotations

import collections
import types
from typing import TYPE_CHECKING

from serried.ecs.errors import InvalidState
from serried.game.states import State, introduce, require

if TYPE_CHECKING:
    from serried.game.entity import Entity

_MAX_SWAPS = 1000


class Machine:
    """`entity.machine`, which is in one `State` or in none."""

    def __init__(self, entity: Entity) -> None:
        self._entity = entity
        self._state: State | None = None
        self._waiting: collections.deque[State | None] = collections.deque()
        self._stepper = types.SimpleNamespace(on_step=self._step)  # It stands in for the entity's state.

    @property
    def state(self) -> State | None:
        """The present state, or None."""
        return self._state

    def swap(self, state: State | None) -> None:
        """`exit` the old state and `enter` the new, now. From within either, it follows when that returns."""
        if state is not None:
            require("swap", state, State)
        self._waiting.append(state)
        if len(self._waiting) > 1:
            return
        entity = self._entity
        try:
            for _ in range(_MAX_SWAPS):
                leaving, self._state = self._state, None
                if leaving is not None:
                    entity._call(leaving, "exit")
                if (entering := self._waiting[0]) is not None:
                    introduce(entering, entity=entity)
                    self._state = entering
                    entity._call(entering, "enter")
                self._waiting.popleft()
                if not self._waiting:
                    return
            raise InvalidState(f"the states of {entity} swapped {_MAX_SWAPS:,} times with no end")
        finally:
            self._waiting.clear()

    def _step(self) -> None:
        entity = self._entity
        if entity.state is not None:
            entity._call(entity.state, "on_step")
        if self._state is not None and not entity._is_marked:
            entity._call(self._state, "update")
