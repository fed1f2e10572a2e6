import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import serried as sr
from examples.platformer import actors, areas, art, courses


@pytest.fixture
def game(tmp_path):
    with sr.Game(headless=True, assets=art.library(), bindings=areas.BINDINGS, samples=1) as game:
        game.set_area(areas.Title(courses.paint(tmp_path)))
        game.tick()
        game.input.tap(sr.Key.SPACE)
        for _ in range(10):
            game.tick()
        yield game


def play(game, ticks, *, is_careful=True):
    """Run to the right, and jump at what the picture shows ahead."""
    game.input.press(sr.Key.RIGHT)
    for _ in range(ticks):
        if not isinstance(course := game.current_area.state, areas.Course):
            return
        hero, world = course.hero.entity, course.area.world
        if hero.velocity.y <= 0:
            game.input.release(sr.Key.SPACE)
        if isinstance(hero.machine.state, actors.OnGround):
            pixels = np.asarray(Image.open(course.pictures[course.number]))[::-1]
            x, y = hero.position.x, int(hero.position.y)
            ahead, below = (tuple(pixels[row, int(x + reach)]) for row, reach in ((y, 1.6), (y - 1, 0.3)))
            beetles = world.read(world.query(actors.Patrol).ids(), sr.Transform).position[:, 0] - x
            is_danger = ahead == (255, 0, 0) or ((beetles > 0) & (beetles < 2.5)).any()
            if ahead == (0, 0, 0) or below == (255, 255, 255) or (is_careful and is_danger):
                game.input.press(sr.Key.SPACE)
        game.tick()


def test_it_is_played_to_the_end(game):
    play(game, 1500)
    ending = game.current_area.state
    assert isinstance(ending, areas.Title) and ending.score.falls == 0 and ending.score.coins >= 7


def test_spikes_send_the_hero_back_to_the_flag_and_the_camera_follows(game):
    course = game.current_area.state
    while not course.score.falls:
        assert game.ticks < 400
        play(game, 1, is_careful=False)
    hero = course.hero.entity
    assert 33 < hero.position.x < 36 and isinstance(hero.machine.state, actors.Hurt)
    game.input.release(sr.Key.RIGHT)
    for _ in range(130):
        game.tick()
    assert tuple(hero.position) == pytest.approx((28.5, 4.5, 0), abs=0.05) and course.score.falls == 1
    assert course.area.camera.position.x == pytest.approx(31.5, abs=0.1)


def test_painting_on_a_course_changes_the_running_game(game):
    course = game.current_area.state
    course.level.watch(seconds=0)
    picture = Image.open(course.pictures[0])
    picture.putpixel((6, picture.height - 5), (255, 165, 0))  # A coin, where the hero stands.
    picture.save(course.pictures[0])
    for _ in range(5):
        game.tick()
    assert course.score.coins == 1


def test_it_draws_its_tiles_and_its_hero(gpu, tmp_path):
    command = "-m", "examples.platformer", "--headless", "--ticks", "30", "--screenshot", tmp_path / "out.png"
    subprocess.run([sys.executable, *command], cwd=Path(__file__).parents[2], check=True)
    pixels = np.asarray(Image.open(tmp_path / "out.png").convert("RGB")).astype(int)
    sky, brick, coat = (0x8E, 0xCA, 0xE6), (0xA9, 0x92, 0x7D), (0xE7, 0x6F, 0x51)
    shares = [(np.abs(pixels - color).max(axis=2) < 6).mean() for color in (sky, brick, coat)]
    assert shares[0] > 0.3 and shares[1] > 0.1 and shares[2] > 0.0002
