"""An entity's state machine."""

from __future__ import annotations

import collections
import types
from typing import TYPE_CHECKING

from serried.ecs.errors import InvalidState
from serried.ecs.schema.declarations import component
from serried.ecs.schema.fields import field
from serried.game.states import State, introduce, require

if TYPE_CHECKING:
    from serried.game.entity import Entity

_MAX_SWAPS = 1000


@component
class InState:
    """Which state a machine is in, for snapshots."""

    state: object = field(saved=False)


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
                    self._call(leaving, "exit")
                # A destroyed entity enters nothing, since nothing would make it exit.
                if (entering := self._waiting[0]) is not None and not entity._is_marked:
                    introduce(entering, entity=entity, area=entity.area, game=entity.area.game)
                    self._state = entering
                    self._call(entering, "enter")
                self._waiting.popleft()
                if not self._waiting:
                    return
            raise InvalidState(f"the states of {entity} swapped {_MAX_SWAPS:,} times with no end")
        finally:
            self._waiting.clear()
            if not entity._is_marked:
                entity.components.add(InState(self._state))

    def _call(self, state: State, method: str, *arguments: object) -> None:
        entity = self._entity
        if getattr(state, "entity", entity) is not entity:  # One state may serve many machines.
            introduce(state, entity=entity, area=entity.area, game=entity.area.game)
        entity._call(state, method, *arguments)

    def _step(self) -> None:
        entity = self._entity
        entity._call(entity.state, "on_step")
        if self._state is not None and not entity._is_marked:
            self._call(self._state, "update")
