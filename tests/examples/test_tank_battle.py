import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import serried as sr
from examples.tank_battle.battle import Battle
from examples.tank_battle.menus import Title
from examples.tank_battle.rules import BINDINGS, BLUE, RED, Setup, Ways
from examples.tank_battle.tanks import Litter, Seat, part_of
from serried import gui, things
from serried.things import Health

DUEL = Setup(players=2, army=0, tanks=1)


def new_game(setup=None):
    game = sr.Game(headless=True, bindings=BINDINGS, samples=1, shadow_resolution=256)
    game.set_area(Title() if setup is None else Battle(setup, Title))
    return game


def play(game, ticks, *taps):
    for key in taps:
        game.input.tap(key)
        game.tick()
    for _ in range(ticks):
        game.tick()
    return game.current_area.state, game.current_area.world


def tanks_of(battle):
    return battle.area.world.read(battle.players, Seat).tank.tolist()


def texts(world):
    return world.read(world.query(gui.Label).ids(), gui.Label).text.tolist()


def test_the_menus_set_up_pause_and_end_a_battle():
    key = sr.Key
    with new_game() as game:
        play(game, 2)
        battle, world = play(
            game, 3, key.DOWN, key.RIGHT, key.DOWN, *[key.LEFT] * 3, key.UP, key.UP, key.ENTER
        )
        assert battle.setup == Setup(players=3, army=250) and world.query(things.Walker).count() == 500
        assert world.read(battle.players, Seat).side.tolist() == [BLUE, RED, BLUE]
        play(game, 2, key.ESCAPE)
        units = world.query(Health).ids()
        before = world.read(units, sr.Transform)
        play(game, 10)
        assert "Paused" in texts(world) and world.read(units, sr.Transform) == before
        play(game, 5, key.ENTER)
        assert "Paused" not in texts(world) and world.read(units, sr.Transform) != before
        world.send(things.Damage(1e6), to=battle.forts[RED])
        play(game, 4)
        assert "Blue wins" in texts(world)
        assert isinstance(play(game, 3, key.DOWN, key.ENTER)[0], Title)


def test_each_player_drives_and_traverses_a_tank_of_their_own():
    with new_game(Setup(players=4, army=0, tanks=2)) as game:
        battle, world = play(game, 10)
        tanks = tanks_of(battle)
        before = world.read(tanks, sr.Transform).position
        for key in sr.Key.W, sr.Key.LEFT, sr.Key.Q:
            game.input.press(key)
        game.input.tilt(sr.GamepadAxis.LEFT_Y, -1, pad=2)
        play(game, 60)
        moved = world.read(tanks, sr.Transform).position - before
        assert np.allclose(moved[:, 2], (-4.5, 0, 4.5, 0), atol=0.3)
        assert np.allclose(world.read(tanks, sr.Velocity).angular[:, 1], (0, 1.5, 0, 0), atol=0.1)
        assert world.get(part_of(world, tanks[0], "Turret"), things.Swivel).angle == pytest.approx(
            1.8, abs=0.1
        )


def test_a_duel_sheds_parts_which_the_winner_takes_up_and_the_loser_comes_back():
    with new_game(DUEL) as game:
        battle, world = play(game, 1)
        blue, red = tanks_of(battle)
        own, spare = part_of(world, blue, "LeftSkirt"), part_of(world, red, "LeftSkirt")
        world.despawn(own)
        game.input.press(sr.Key.SPACE)
        for _ in range(60):
            play(game, 10)
            if not world.is_alive(red):
                break
        game.input.release(sr.Key.SPACE)
        play(game, 130)
        assert not world.is_alive(red) and world.get(battle.players[0], Seat).kills == 1
        assert world.has(spare, Litter) and world.has(spare, sr.Body) and "New tank in 2" in texts(world)
        x, _, z = world.get(spare, sr.Transform).position
        world.write(blue, sr.Transform((x, 0.9, z + 10)))
        game.input.press(sr.Key.W)
        play(game, 115)
        assert part_of(world, blue, "LeftSkirt") == spare and world.get(spare, Health).points == 60
        assert world.is_alive(tanks_of(battle)[1])


def test_shells_break_the_ruins_and_a_crate_mends_a_tank():
    with new_game(DUEL) as game:
        battle, world = play(game, 1)
        blue, red = tanks_of(battle)
        bricks = world.assets.resolve(world.get(battle.ruins, sr.Terrain).data, sr.Volume)
        count = bricks.count
        world.write(blue, sr.Transform((15, 0.9, 25)), Health(100))
        world.write(red, sr.Transform((-70, 0.9, -100)))
        world.resource(sr.Prefabs).spawn(world, "Crate", sr.Transform((18, 1, 25)), Litter)
        play(game, 20)
        play(game, 30, sr.Key.SPACE)
        assert 20 < count - bricks.count < 300 and world.get(blue, Health).points == 400


def test_a_battle_of_thousands_is_replayed_to_the_same_hash(tmp_path):
    rng = np.random.default_rng(0)
    keys = [getattr(sr.Key, name) for name in ("W", "A", "D", "E", "SPACE", "UP", "RIGHT", "ENTER")]
    with new_game(Setup()) as game:
        recording = game.input.record()
        for _ in range(24):
            (game.input.press if rng.random() < 0.7 else game.input.release)(keys[rng.integers(len(keys))])
            battle, world = play(game, 10)
        recording.save(tmp_path / "battle.json")
        played, health = world.state_hash(), world.read(world.query(things.Walker).ids(), Health).points
        assert 1500 < len(health) < 2000 and (health < 40).sum() > 50
        assert world.query(things.Projectile).count() > 100 and world.read(battle.players, Seat).kills.any()
    with new_game(Setup()) as game:
        game.input.replay(sr.Recording.load(tmp_path / "battle.json"))
        assert play(game, 240)[1].state_hash() == played


def test_four_views_each_show_their_own_side_and_their_own_health(gpu):
    with new_game(Setup(players=4, army=250)) as game:
        battle, world = play(game, 1)
        world.write(tanks_of(battle)[2], Health(300))
        play(game, 10)
        pixels = game.render((768, 600)).color[..., :3].astype(int)
    views = [view for half in np.split(pixels, 2) for view in np.split(half, 2, axis=1)]
    for view, side in zip(views, (BLUE, RED, BLUE, RED), strict=True):
        red, _, blue = view[185:215, 182:202].mean(axis=(0, 1))  # The tank.
        assert (blue - red) * (1 - 2 * side) > 25
    bars = [(np.abs(view - (0x58, 0xD6, 0x68)).max(axis=2) < 3).sum(axis=1).max() for view in views]
    assert np.allclose(bars, (140, 140, 70, 140), atol=4)


def test_the_command_writes_a_screenshot(gpu, tmp_path):
    options = "--headless", "--ticks", "3", "--screenshot", tmp_path / "shot.png"
    command = [sys.executable, "-m", "examples.tank_battle", *options]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.stdout == "Tank battle: 3 ticks\n" and (tmp_path / "shot.png").stat().st_size > 50_000


def test_a_rollback_at_every_tick_changes_nothing_even_when_the_ways_are_mapped_again():
    with new_game(Setup(players=2, army=40, tanks=1)) as game:
        _, world = play(game, 295)
        before = world.resource(Ways).grid
        world.send(things.Blast((15, 1, 3), radius=1, crater=6))
        game.input.press(sr.Key.SPACE)
        game.install(network := sr.Network.sync_test(ticks=4))
        play(game, 12)
        assert network.statistics["repeated"] > 40 and world.resource(Ways).grid is not before


def test_two_commands_play_each_other_to_one_hash():
    for package in "aioquic", "spake2":
        pytest.importorskip(package)
    command = [sys.executable, "-m", "examples.tank_battle", "--headless", "--ticks", "40", "--code", "ab"]
    how = {"cwd": Path(__file__).parents[2], "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([*command, "--host", "0", "--bind", "127.0.0.1"], **how) as host:
        try:
            port = host.stdout.readline().split()[-1]
            guest = subprocess.run([*command, "--join", f"127.0.0.1:{port}"], timeout=900, **how)
            assert guest.stdout.startswith("tick 40 hash ") and host.stdout.read() == guest.stdout
        finally:
            host.kill()
