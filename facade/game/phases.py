"""The phases of a game's life, and the systems that it gives to every area."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple

from serried.ecs import NEVER, System, World


class Phase(enum.IntEnum):
    """How far a game has come in starting. See `Game.phase`."""

    ENGINE_INIT = 0  # Until the first tick.
    GAME_INIT = 1  # Until the game calls `advance_phase`.
    MAIN = 2


class Bound(NamedTuple):
    function: Any
    options: dict[str, Any]
    phase: Phase | None
    on_enter: Phase | None
    on_exit: Phase | None


class Phases:
    def __init__(self) -> None:
        self.current = self.wanted = Phase.ENGINE_INIT
        self._bound: list[Bound] = []
        self._placed: list[tuple[Bound, System]] = []
        self._world = World()  # Until there is an area, so that a mistake is refused when it is made.

    def add(self, bound: Bound) -> None:
        self._place(self._world, bound)
        self._bound.append(bound)

    def move_to(self, world: World) -> None:
        self._world, self._placed = world, []
        for bound in self._bound:
            self._place(world, bound)

    def _place(self, world: World, bound: Bound) -> None:
        is_once = bound.phase is None and (bound.on_enter is not None or bound.on_exit is not None)
        options: Any = bound.options | ({"every": NEVER} if is_once else {})
        system = world.add_system(bound.function, **options)
        system.enabled = bound.phase in (None, self.current)
        self._placed.append((bound, system))

    def catch_up(self, world: World) -> None:
        """Before a step. The first phase has no step of its own, so its systems run once here."""
        if self.current is Phase.ENGINE_INIT:
            self.wanted = max(self.wanted, Phase.GAME_INIT)
            self._run(world, "on_enter")
            self._run(world, "phase")
        while self.current < self.wanted:
            self._run(world, "on_exit")
            self.current = Phase(self.current + 1)
            self.enable_those_due()
            self._run(world, "on_enter")

    def enable_those_due(self) -> None:
        for bound, system in self._placed:
            if bound.phase is not None:
                system.enabled = bound.phase is self.current

    def _run(self, world: World, moment: str) -> None:
        due = {system for bound, system in self._placed if getattr(bound, moment) is self.current}
        for system in filter(due.__contains__, world.systems.values()):
            world.run_system(system)
