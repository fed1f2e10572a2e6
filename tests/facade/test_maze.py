import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

import serried as sr
from examples.maze import art, castle
from examples.maze.level import Level
from examples.maze.menus import Title
from tests.facade.maze_player import Player
from tests.facade.stagehands import begun, ticks

ROOT = Path(__file__).parents[2]
SETTINGS = {"bindings": art.ACTIONS, "rate": 20}  # Long steps, for a quick test.


def test_the_castle_is_played_to_its_end_from_a_saved_game():
    game, _ = begun(Title(), **SETTINGS)
    (player := Player(game)).tap(sr.Key.ENTER)
    saved, later, loaded = player.save_walk_on_and_load()
    assert sr.distance(saved, later) > 1 and sr.distance(saved, loaded) < 0.2
    player.play_to_the_end()
    assert isinstance(player.level, Title) and 15 < game.storage.get("quickest") < 90


def test_the_gate_stays_shut_and_guards_from_every_floor_end_the_night():
    game, area = begun(level := Level(Title), **SETTINGS)
    guards = area.find_entities("guard")
    assert guards[0].state.mesh.find_path(castle.START, (0, 0, 18)) is None
    level.hero.state.health, nearest = 99, np.full(len(guards), np.inf)
    for guard in guards:
        guard.state.alert()
    for _ in range(16):
        ticks(game, 20)
        nearest = np.minimum(nearest, [sr.distance(each.position, level.hero.position) for each in guards])
    assert nearest.max() < 3 and level.hero.state.health < 95 and game.speakers.render(0.1).std() > 0
    level.hero.state.health = 1
    ticks(game, 60)
    assert isinstance(game.current_area.state, Title) and not game.storage.has("quickest")


def test_a_fight_that_is_loaded_in_another_game_goes_the_same_way():
    game, area = begun(Level(Title), **SETTINGS)
    for guard in area.find_entities("guard"):
        guard.state.alert()
    ticks(game, 30)
    other = sr.Game(headless=True, **SETTINGS)
    other.from_bytes(game.to_bytes())
    for each in game, other:
        ticks(each, 50)
    assert area.state.hero.state.health < 6
    assert other.current_area.world.state_hash() == area.world.state_hash()


def test_the_castle_is_saved_and_loaded_with_real_keys(display, tmp_path):
    environment = display | {"SERRIED_DATA_DIR": str(tmp_path)}
    command = sys.executable, "-m", "tests.facade.maze_player"
    result = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert result.stdout == "True True\n", result.stderr


def test_the_castle_takes_a_screenshot_from_the_command_line(gpu, tmp_path):
    options = "--headless", "--ticks", "5", "--screenshot", tmp_path / "maze.png"
    subprocess.run([sys.executable, "-m", "examples.maze", *options], cwd=ROOT, check=True)
    with Image.open(tmp_path / "maze.png") as picture:
        pixels = np.asarray(picture)
    assert pixels[687, 40].tolist() == [255, 99, 71] and pixels[200:500].std() > 20
