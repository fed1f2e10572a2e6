import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import serried as sr
from examples.maze import art, cast
from examples.maze.level import Level
from examples.maze.menus import Title
from examples.maze.plan import Plan
from tests.facade.maze_player import play
from tests.facade.stagehands import begun, ticks

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("rooms", [3, 6, 9])
def test_every_maze_can_be_solved_and_needs_every_key(rooms):
    for seed in range(30):
        plan = Plan(rooms, seed)
        shut = dict(plan.doors)
        while shut:
            reached = plan.ways_from(plan.start, shut)
            found = {color for cell, color in plan.keys.items() if cell in reached}
            assert plan.exit not in reached and found & set(shut.values())
            shut = {cell: color for cell, color in shut.items() if color not in found}


class Middling(Title):
    rooms_across = 4


def test_the_maze_is_played_to_its_end_and_its_replay_gives_the_same_score():
    game = sr.Game("Maze", headless=True, bindings=art.ACTIONS)
    recording, keys = game.input.record(), game.input
    level = play(
        game, Middling(), lambda key, is_down: (keys.press if is_down else keys.release)(key), game.tick
    )
    assert level.hero.has_escaped and len(level.hero.keys) == 2 and level.hero.kills
    assert (best := sr.Game("Maze", headless=True).storage.get("best")) == level.score

    again = sr.Game("Again", headless=True, bindings=art.ACTIONS)
    again.input.replay(recording)
    again.set_area(Middling())
    ticks(again, len(recording))
    assert again.storage.get("best") == best


def test_a_door_stays_shut_without_its_key_and_drones_end_the_run():
    game, area = begun(level := Level(1, Title), bindings=art.ACTIONS)
    route, hero = level.plan.route(level.plan.start, next(iter(level.plan.doors))), level.hero.entity
    for key in area.find_entities("key"):
        key.destroy()
    hero.teleport(cast.centre(route[-2]))
    hero.look_at(cast.centre(route[-1]))
    area.camera.components[sr.Orbit].yaw = hero.angle
    game.input.press(sr.Key.W)
    ticks(game, 90)
    assert cast.cell_at(hero.position) == route[-2]
    area.find_first_entity("drone").teleport(hero.position - hero.forward * 1.5)
    ticks(game, 30)
    assert game.speakers.render(0.1).std() > 0.001
    ticks(game, 300)
    assert level.hero.health == 0 and game.current_area.state.score is None


def test_the_maze_is_played_to_its_end_with_real_keys(display, tmp_path):
    environment = display | {"SERRIED_DATA_DIR": str(tmp_path)}
    command = sys.executable, "-m", "tests.facade.maze_player"
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.stdout == "True True\n", result.stderr


def test_the_maze_takes_a_screenshot_from_the_command_line(gpu, tmp_path):
    options = "--headless", "--ticks", "5", "--screenshot", tmp_path / "maze.png"
    subprocess.run([sys.executable, "-m", "examples.maze", *options], cwd=ROOT, check=True)
    with Image.open(tmp_path / "maze.png") as picture:
        pixels = np.asarray(picture)
    assert pixels[685, 40].tolist() == [255, 99, 71] and pixels[200:500].std() > 20
