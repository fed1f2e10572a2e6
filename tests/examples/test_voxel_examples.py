import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import serried as sr
from examples.falling_tower import area as falling_tower
from examples.overworld import area as overworld
from examples.voxel_world import area as voxel_world
from examples.voxel_world.art import Kind


def run(game, ticks):
    for _ in range(ticks):
        game.tick()


def test_one_walks_digs_builds_quits_and_finds_it_all_again(tmp_path, monkeypatch):
    monkeypatch.setattr(voxel_world, "DISTANCE", 1)
    with sr.Game(headless=True, data_folder=tmp_path) as game:
        game.set_area(state := voxel_world.Overground())
        keys, edits = game.input, {}
        run(game, 2)
        world = game.current_area.world
        world.subscribe(sr.VoxelBroken, lambda broken: edits.update({tuple(broken.voxel): 0}))
        world.subscribe(sr.VoxelPlaced, lambda placed: edits.update({tuple(placed.voxel): placed.id}))
        for key in sr.Key.W, sr.Key.LEFT_SHIFT:
            keys.press(key)
        keys.tap(sr.MouseButton.LEFT)  # It takes the pointer.
        run(game, 90)
        keys.release(sr.Key.W)
        keys.move_mouse(0, 150)
        for button in sr.MouseButton.LEFT, sr.Key.DIGIT_8, None, sr.MouseButton.RIGHT:
            keys.tap(button) if button else keys.move_mouse(1050, 0)
            run(game, 20)
        position = world.read(state.player, sr.Transform).position
        assert position[2] < -5 and list(edits.values()) == [0, Kind.BRICK]
        assert world.get(state.player, sr.VoxelBody).grounded
    with sr.Game(headless=True, data_folder=tmp_path) as game:
        game.set_area(state := voxel_world.Overground())
        run(game, 2)
        world = game.current_area.world
        assert state.chunks.get(list(edits)).tolist() == [0, Kind.BRICK]
        assert np.allclose(world.read(state.player, sr.Transform).position, position)
        assert world.get(state.player, sr.VoxelPlayer).target_id == Kind.BRICK


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("name", ["voxel_world", "overworld", "falling_tower"])
def test_a_screenshot_has_sky_above_and_grass_below(name, tmp_path):
    options = "--headless", "--ticks", "3", "--screenshot", tmp_path / "shot.png"
    environment = os.environ | {"SERRIED_DATA_DIR": str(tmp_path)}
    command = sys.executable, "-m", f"examples.{name}", *options
    subprocess.run(command, check=True, cwd=Path(__file__).parents[2], env=environment)
    hues = np.asarray(Image.open(tmp_path / "shot.png")).argmax(axis=2)
    assert (hues[:100] == 2).mean() > 0.3 and (hues[-200:] == 1).mean() > 0.2


def test_a_digit_sends_the_traveller_there(capsys):
    with sr.Game(headless=True, rate=10) as game:
        game.set_area(state := overworld.Hills())
        game.input.tap(sr.Key.DIGIT_5)
        run(game, 160)
        position = game.current_area.world.read(state.hero, sr.Transform).position
    assert capsys.readouterr().out == "Reached the Mill\nReached the Harbour\n"
    assert np.allclose(position - (0, 1.2, 0), state.land.position("Harbour"), atol=1e-3)


def test_the_tower_ends_on_its_side():
    with sr.Game(headless=True) as game:
        game.set_area(falling_tower.Demolition())
        run(game, 420)
        world = game.current_area.world
        bodies = world.query(sr.Body).ids()
        tower = bodies[world.read(bodies, sr.Body).mass.argmax()]
        pose = world.get(tower, sr.Transform)
        assert abs(sr.rotate(pose.rotation, (0, 1, 0)).y) < 0.2 and 0 < pose.position.y < 8
