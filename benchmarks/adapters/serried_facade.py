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
    return Trial(run, lambda: {"counts": np.array([each.count for each in states])})


def waiting_entities(periods: Array) -> Trial:
    game, entities = _begun(states := [Counter() for _ in periods])
    for entity, period in zip(entities, periods.tolist(), strict=True):
        entity.set_timer(0, period, looping=True)
    return _counting(game.tick, states)


def stepping_entities(count: int) -> dict[str, Trial]:
    in_game, alone = [Stepper() for _ in range(count)], [Stepper() for _ in range(count)]

    def plain_loop() -> None:
        for state in alone:
            state.on_step()

    game, _ = _begun(in_game)
    return {
        "facade, on_step": _counting(game.tick, in_game),
        "facade, plain loop": _counting(plain_loop, alone),
    }


def mask_tests(places: Array) -> Trial:
    _, entities = _begun([sr.EntityState() for _ in range(2 * len(places))])
    for at, (entity, place) in enumerate(zip(entities, places.reshape(-1, 3), strict=True)):
        entity.position, entity.mask = place, sr.SphereMask() if at % 2 else sr.BoxMask()
    pairs = list(zip(entities[::2], entities[1::2], strict=True))
    return Trial.of_query(
        lambda: [a.is_colliding_with(b) for a, b in pairs], lambda met: {"counts": np.array(met)}
    )
