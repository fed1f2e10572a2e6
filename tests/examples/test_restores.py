"""Every example game, rewound and loaded at random, goes as it does when it is left alone."""

import random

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
                snapshot = world.snapshot()
                for _ in range(rng.choice([0, 1, 5, 40])):
                    game.tick()
                world.restore(snapshot)
            if rng and tick == TICKS // 2:
                game.save(folder / "half way")
                game.load(folder / "half way")
                world = game.current_area.world
            game.tick()
            if tick % 20 == 19:
                hashes.append(world.state_hash())
        return hashes


@pytest.mark.parametrize("name", GAMES)
def test_a_game_goes_the_same_way_with_restores_at_random_and_a_load(name, tmp_path):
    straight = play(name, tmp_path / "straight", None)
    assert play(name, tmp_path / "rewound", random.Random(name)) == straight
    assert len(set(straight)) == len(straight)
