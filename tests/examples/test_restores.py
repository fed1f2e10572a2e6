"""Every example game, rewound at random, goes as it does with no rewinding."""

import contextlib
import random

import numpy as np
import pytest

import serried as sr
from examples.falling_tower.area import Demolition
from examples.maze import art as maze_art
from examples.maze import level as maze_level
from examples.menu.__main__ import Settings
from examples.overworld.area import Hills
from examples.platformer import areas, art, mapmaker
from examples.rally import race
from examples.tank_battle import battle, rules
from examples.voxel_world.area import Overground

TICKS = 240
GAMES = {
    "maze": lambda folder: (maze_level.Level(sr.AreaState), {"bindings": maze_art.ACTIONS}),
    "platformer": lambda folder: (
        areas.Course(mapmaker.write(folder)),
        {"assets": art.library(), "bindings": areas.BINDINGS},
    ),
    "tank_battle": lambda folder: (battle.Battle(rules.Setup(), sr.AreaState), {"bindings": rules.BINDINGS}),
    "voxel_world": lambda folder: (Overground(), {}),
    "overworld": lambda folder: (Hills(), {}),
    "falling_tower": lambda folder: (Demolition(), {}),
    "rally": lambda folder: (race.Race(), {"bindings": race.BINDINGS}),
    "menu": lambda folder: (Settings(), {}),
}


def python_state_of(game):
    """A restore leaves what the game's own objects hold in Python. This gives a function to put it back."""
    entities = game.current_area._roster.known.values()
    waiting = [game.current_area.state, *(each.state for each in entities)]
    waiting += [each._machine.state for each in entities if each._machine]
    undo, seen = contextlib.ExitStack(), set()
    for each in waiting:
        if id(each) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, random.Random):
            undo.callback(each.setstate, each.getstate())
        elif isinstance(each, np.random.Generator):
            undo.callback(setattr, each.bit_generator, "state", each.bit_generator.state)
        elif type(each) in (list, dict, set):
            undo.callback(each.extend if type(each) is list else each.update, each.copy())
            undo.callback(each.clear)
            waiting += each.values() if type(each) is dict else each
        elif type(each).__module__.startswith("examples.") and hasattr(each, "__dict__"):
            waiting.append(vars(each))
    undo.callback(setattr, game, "ticks", game.ticks)
    return undo.close


def play(name, folder, rng):
    folder.mkdir()
    state, options = GAMES[name](folder)
    with sr.Game(headless=True, data_folder=folder, **options) as game:
        game.set_area(state)
        for key in sr.Key.W, sr.Key.D:
            game.input.press(key)
        game.tick(), game.tick()
        world, hashes = game.current_area.world, []
        for tick in range(TICKS):
            if rng and rng.random() < 0.04:
                snapshot, put_back = world.snapshot(), python_state_of(game)
                for _ in range(rng.choice([0, 1, 5, 40])):
                    game.tick()
                world.restore(snapshot)
                put_back()
            game.tick()
            if tick % 20 == 19:
                hashes.append(world.state_hash())
        return hashes


@pytest.mark.parametrize("name", GAMES)
def test_a_game_goes_the_same_way_with_restores_at_random(name, tmp_path):
    straight = play(name, tmp_path / "straight", None)
    assert play(name, tmp_path / "rewound", random.Random(name)) == straight
    assert len(set(straight)) == len(straight)
