import numpy as np
import pytest
from PIL import ImageColor

import serried as sr
from examples.platformer import actors, areas, art, mapmaker


@pytest.fixture
def game(tmp_path):
    with sr.Game(headless=True, assets=art.library(), bindings=areas.BINDINGS, samples=1) as game:
        game.set_area(areas.Course(mapmaker.write(tmp_path), shows_title=True))
        assert wait(game, 5).paused
        game.input.tap(sr.Key.SPACE)
        assert not wait(game, 10).paused
        yield game


def wait(game, ticks):
    for _ in range(ticks):
        game.tick()
    return game


def moves(course):
    """Whether to run to the right and whether to jump, by feeling for what is ahead."""
    hero, world, level = course.hero, course.area.world, course.level
    x, y, _ = hero.entity.position
    lift = world.read(level["Lift"], sr.Transform).position[0]
    ground = [
        sr.get_tiles(world, level["Ground"], *sr.cell_at(world, level["Ground"], (x + 0.5, y - d)))
        for d in (1, 2)
    ]
    beetles = world.read(world.query(actors.Patrol).ids(), sr.Transform).position[:, 0] - x
    if not hero.body.grounded:
        return not (60 < x < 67 and x > lift), hero.body.drift.y > 0
    if hero.body.ground == level["Lift"]:
        return lift > 67.5, x > 68.5
    if 60.5 < x < 63:
        return lift < 64.2, lift < 64.2
    is_blocked = hero.body.obstacle_normal.x < -0.9
    return True, is_blocked or not any(ground) or ((beetles > 0) & (beetles < 2.5)).any()


def play(game, ticks, *, is_careful=True):
    course = game.current_area.state
    for _ in range(ticks):
        runs, jumps = moves(course) if is_careful else (True, False)
        jumps &= not (course.hero.body.grounded and game.input.down("jump"))
        for key, is_down in (sr.Key.RIGHT, runs), (sr.Key.SPACE, jumps):
            (game.input.press if is_down else game.input.release)(key)
        if wait(game, 1).paused:
            break
    return course.hero


def test_it_is_played_to_the_end(game):
    hero = play(game, 1500)
    assert hero.is_home and game.paused and hero.falls == 0 and hero.coins >= 5


def test_water_sends_the_hero_back_to_the_flag_and_the_camera_stays_on_the_map(game):
    course = game.current_area.state
    assert course.area.camera.position == pytest.approx((12, -20 + 6.75, 0))
    course.hero.entity.teleport((30, -16.4))
    while not play(game, 1, is_careful=False).falls:
        assert game.ticks < 200
    assert 37 < course.hero.entity.position.x < 42 and course.hero.entity.position.y > -18
    game.input.release(sr.Key.RIGHT)
    wait(game, 130)
    assert course.hero.entity.position == pytest.approx((33.5, -16.5, 0), abs=0.05) and course.hero.falls == 1
    assert course.area.camera.position.x == pytest.approx(35.5, abs=0.1)


def test_a_crate_that_is_struck_from_below_is_gone_from_the_map(game):
    course = game.current_area.state
    course.hero.entity.teleport((27.5, -16.49))
    game.input.press(sr.Key.SPACE)
    wait(game, 40)
    assert (sr.get_tiles(course.area.world, course.level["Ground"], [26, 27, 28], 14) > 0).tolist() == [
        1,
        0,
        1,
    ]


def test_a_saved_game_keeps_the_broken_crate_and_plays_on_the_same_way(game, tmp_path):
    def crates():
        return (
            sr.get_tiles(game.current_area.world, game.current_area.state.level["Ground"], [26, 27, 28], 14)
            > 0
        )

    play(game, 260)
    before = crates()
    game.save(tmp_path / "course.save")
    place = tuple(play(game, 60).entity.position)
    game.load(tmp_path / "course.save")
    assert before.sum() == 2 and (crates() == before).all()
    assert tuple(play(game, 60).entity.position) == place


def test_editing_the_map_changes_the_running_game(game):
    course = game.current_area.state
    course.level.watch(seconds=0)
    coin = f'<object id="999" gid="{list(art.TILES).index("coin") + 1}" x="64" y="272"/></objectgroup>'
    course.path.write_text(course.path.read_text().replace("</objectgroup>", coin))
    assert wait(game, 6) and course.hero.coins == 1


def test_it_draws_its_backdrop_its_tiles_and_its_hero(gpu, game):
    pixels = game.render(size=(768, 432)).color[..., :3].astype(int)
    colors = [ImageColor.getrgb(each) for each in ("#93aed6", art.SOIL, art.COAT)]
    shares = [(np.abs(pixels - color).max(axis=2) < 4).mean() for color in colors]
    assert shares[0] > 0.03 and shares[1] > 0.1 and shares[2] > 0.0002
