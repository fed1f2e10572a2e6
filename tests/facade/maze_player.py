"""Plays the maze by pressing keys. Run as a program, it presses real ones, in a real window."""

import math
import subprocess
import time

import serried as sr
from examples.maze import art, cast
from examples.maze.level import Level
from examples.maze.menus import Title

KEYS = {
    sr.Key.W: "w",
    sr.Key.LEFT: "Left",
    sr.Key.RIGHT: "Right",
    sr.Key.SPACE: "space",
    sr.Key.ENTER: "Return",
}


def wanted_keys(area):
    level = area.state
    if not isinstance(level, Level):
        return {sr.Key.ENTER}
    hero, plan = level.hero, level.plan
    goal = next((cell for cell, color in plan.keys.items() if color not in hero.keys), plan.exit)
    here, aim = (
        hero.entity.position,
        cast.centre(plan.route(cast.cell_at(hero.entity.position), goal)[:2][-1]),
    )
    chasers = [each for each in area.find_entities("drone") if isinstance(each.machine.state, cast.Chase)]
    aim = chasers[0].position if chasers else aim
    error = math.remainder(math.atan2(here.x - aim.x, here.z - aim.z) - hero.entity.angle, math.tau)
    keys = {sr.Key.LEFT if error > 0 else sr.Key.RIGHT} if abs(error) > (0.04 if chasers else 0.25) else set()
    return keys | ({sr.Key.SPACE} if chasers else {sr.Key.W} if abs(error) < 0.6 else set())


def play(game, title, set_key, tick):
    """Returns the level, once the title is back."""
    game.set_area(title)
    tick()
    level, held = None, set()
    for _ in range(20_000):
        if isinstance(state := game.current_area.state, Level):
            level = state
        elif level:
            return level
        for key in held ^ (keys := wanted_keys(game.current_area)):
            set_key(key, key in keys)
        held = keys
        tick()
    raise AssertionError("the game did not end")


class SmallTitle(Title):
    rooms_across = 3


def main():
    game = sr.Game("Maze", size=(96, 54), bindings=art.ACTIONS, samples=1, shadow_resolution=0)
    game.window.vsync = False
    subprocess.run(
        ["xdotool", "search", "--sync", "--name", "^Maze$", "windowactivate", "--sync"], check=True
    )

    def set_key(key, is_down):
        subprocess.run(["xdotool", "keydown" if is_down else "keyup", "--delay", "0", KEYS[key]], check=True)
        event, deadline = ("press" if is_down else "release", key, 0), time.monotonic() + 30
        while event not in game.input._waiting:  # No tick passes meanwhile, so the run is always the same.
            assert time.monotonic() < deadline
            game.window.poll()

    try:
        level = play(game, SmallTitle(), set_key, game.tick)
    finally:
        subprocess.run(["xdotool", "keyup", *KEYS.values()], check=True)
    print(level.hero.has_escaped, game.storage.get("best") > 0)


if __name__ == "__main__":
    main()
