"""Serried's Game, Area and Entity."""

from collections.abc import Callable, Sequence

import numpy as np

import serried as sr
from benchmarks.scenes import Array
from benchmarks.trial import Trial


class Counter(sr.EntityState):
    def __init__(self) -> None:
        self.count = 0

    def on_timer(self, index: int) -> None:
        self.count += 1


class Stepper(Counter):
    def on_step(self) -> None:
        self.count += 1


def _begun(states: Sequence[sr.EntityState]) -> tuple[sr.Game, list[sr.Entity]]:
    game = sr.Game(headless=True)
    game.tick()
    assert game.current_area
    return game, [game.current_area.create_entity(state) for state in states]


def _counting(run: Callable[[], None], states: Sequence[Counter]) -> Trial:
    def counts() -> dict[str, Array]:
        """Since it was last asked."""
        found = np.array([each.count for each in states])
        for each in states:
            each.count = 0
        return {"counts": found}

    return Trial(run, counts)


def waiting_entities(periods: Array) -> Trial:
    game, entities = _begun(states := [Counter() for _ in periods])
    for entity, period in zip(entities, periods.tolist(), strict=True):
        entity.set_timer(0, period, looping=True)
    return _counting(game.tick, states)


def stepping_entities(count: int) -> dict[str, Trial]:
    game, _ = _begun(states := [Stepper() for _ in range(count)])

    def plain_loop() -> None:
        for state in states:
            state.on_step()

    return {
        "facade, on_step": _counting(game.tick, states),
        "facade, plain loop": _counting(plain_loop, states),
    }


def mask_tests(places: Array) -> Trial:
    _, entities = _begun([sr.EntityState() for _ in range(2 * len(places))])
    for at, (entity, place) in enumerate(zip(entities, places.reshape(-1, 3), strict=True)):
        entity.position, entity.mask = place, sr.SphereMask() if at % 2 else sr.BoxMask()
    pairs = list(zip(entities[::2], entities[1::2], strict=True))
    return Trial.of_query(
        lambda: [a.is_colliding_with(b) for a, b in pairs], lambda met: {"counts": np.array(met)}
    )
