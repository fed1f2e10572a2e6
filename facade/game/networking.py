"""A game as a `Network` plays it."""

from __future__ import annotations

import copy
import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from serried.ecs import World
from serried.ecs.errors import InvalidState
from serried.game.saving.attributes import attributes_in
from serried.game.saving.saved_game import Loading
from serried.systems.network.differences import Attribute
from serried.systems.network.simulation import Simulation

if TYPE_CHECKING:
    from serried.game.game import Game


class GameSimulation(Simulation):
    """What a tick asks for that cannot be undone waits until that tick is confirmed: another area, a call
    to `after_tick`, and the end of the game.
    """

    def __init__(self, game: Game) -> None:
        self._game, self.name = game, game.title
        self._has_stopped = False

    @property
    def world(self) -> World:
        if self._game._area is None:
            raise InvalidState("the game has no area")
        return self._game._area.world

    @property
    def is_at_barrier(self) -> bool:
        return self._game._next is not None or bool(self._game._errands)

    @property
    def has_ended(self) -> bool:
        return self._game._is_closing or (self._has_stopped and not self._game._is_running)

    def cross_barrier(self) -> None:
        game = self._game
        while game._errands:
            game._errands.popleft()()
        if game._next is not None or game._area is None:
            with game._calling():
                game._enter_area()

    def step(self, dt: float) -> None:
        game, was_running = self._game, self._game._is_running
        for _ in range(game._clock.ticks_per_beat):
            game._step(remember=False)
            for script in (each for each in game._area_to_save().scripts if not each.disposable):
                raise InvalidState(
                    f"a rollback cannot rewind {script!r}. In a network game use timers, tweens or a state "
                    "machine; or disposable=True, for a script that changes nothing that the machines share"
                )
            if game._is_closing or game._is_running != was_running:
                game.after_tick(self._close if game._is_closing else self._stop)
                game._is_running, game._is_closing = was_running, False
            if game.paused or self.is_at_barrier:
                return

    def _stop(self) -> None:
        self._game._is_running, self._has_stopped = False, True

    def _close(self) -> None:
        """The game sees to it once the network has returned."""
        self._game._is_running, self._game._is_closing = False, True

    def keep(self) -> Any:
        game = self._game
        return copy.copy(game._clock), game._next, list(game._errands), game._phases.wanted

    def rewind(self, kept: Any) -> None:
        game = self._game
        clock, game._next, errands, game._phases.wanted = kept
        game._clock = copy.copy(clock)
        game._errands.clear()
        game._errands.extend(errands)

    def attributes(self) -> list[Attribute]:
        return attributes_in(self._game._area_to_save())

    def to_bytes(self) -> bytes:
        return self._game.to_bytes()

    def from_bytes(self, data: bytes) -> None:
        """The host may have this machine read the game's own files, and no others."""
        script = getattr(sys.modules["__main__"], "__file__", None)
        known = os.curdir, script and os.path.dirname(script), self._game.assets.folder
        folders, home = [Path(os.path.abspath(each)) for each in known if each], Path(os.path.expanduser("~"))
        own = [each for each in folders if not home.is_relative_to(each)]
        self._game._load(Loading(data, "the host's state", own))
