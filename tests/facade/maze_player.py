"""Plays the castle by pressing keys. Run as a program, it presses real ones, in a real window."""

import subprocess
import sys
import time

import serried as sr
from examples.maze import art, castle
from examples.maze.level import Level
from examples.maze.menus import Title

Key = sr.Key
KEYS = {Key.W: "w", Key.A: "a", Key.S: "s", Key.D: "d", Key.F: "f", Key.P: "p"}
KEYS |= {Key.DOWN: "Down", Key.UP: "Up", Key.ENTER: "Return"}


class Player:
    def __init__(self, game, set_key=None):
        self.game, self.held, self.mesh = game, set(), None
        self.set_key = set_key or (
            lambda key, is_down: (game.input.press if is_down else game.input.release)(key)
        )

    @property
    def level(self):
        return self.game.current_area.state

    def hold(self, keys, ticks=1):
        for key in sorted(self.held ^ keys):
            self.set_key(key, key in keys)
        self.held = keys
        for _ in range(ticks):
            self.game.tick()

    def tap(self, *keys):
        for key in keys:
            self.hold({key})
            self.hold(set(), 2)

    def keys_toward(self, goal):
        area, here = self.game.current_area, self.level.hero.position
        path = self.mesh.find_path(here, goal)
        aim = next(
            (each for each in (() if path is None else path[1:]) if sr.distance(each, here) > 0.3), goal
        )
        if (
            path is not None
            and len(path) > 2
            and path[2, 1] < here.y - 2.5
            and sr.distance(path[1], here) < 1
        ):
            aim = path[2]  # Off the edge, where the guards leap.
        near = [
            each.position for each in area.find_entities("guard") if sr.distance(each.position, here) < 2.2
        ]
        way = sr.rotate(
            sr.axis_angle((0, 1, 0), -area.camera.components[sr.Orbit].yaw),
            (near[0] if near else sr.Vec3(*aim)) - here,
        )
        x, _, z = sr.normalize((way[0], 0, way[2]))
        wanted = {Key.D: x > 0.38, Key.A: x < -0.38, Key.S: z > 0.38, Key.W: z < -0.38, Key.F: bool(near)}
        return {key for key, is_wanted in wanted.items() if is_wanted}

    def play_to_the_end(self):
        level, self.mesh = self.level, sr.ai.NavMesh.bake(self.game.current_area.world)
        for _ in range(round(90 / self.game.dt)):
            if self.level is not level:
                return self.hold(set())
            unlit = self.game.current_area.find_first_entity("unlit")
            self.hold(self.keys_toward(unlit.position if unlit else (0, 0, castle.GATE[2] + 4)))
        raise AssertionError(f"the game did not end: the hero is at {level.hero.position}")

    def save_walk_on_and_load(self):
        """Returns where the hero was at each of those."""
        self.hold({Key.W}, 6)
        self.tap(Key.P, Key.DOWN, Key.ENTER)
        saved = tuple(self.level.hero.position)
        self.tap(Key.UP, Key.ENTER)
        self.hold({Key.D}, 12)
        self.tap(Key.P)
        later, before = tuple(self.level.hero.position), self.level
        self.tap(Key.DOWN, Key.DOWN, Key.ENTER)
        assert self.level is not before and isinstance(self.level, Level)
        return saved, later, tuple(self.level.hero.position)


def main():
    game = sr.Game("Maze", size=(160, 90), bindings=art.ACTIONS, samples=1, shadow_resolution=0, rate=20)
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

    game.set_area(Title())
    try:
        (player := Player(game, set_key)).hold(set(), 2)
        player.tap(Key.ENTER)
        saved, later, loaded = player.save_walk_on_and_load()
        print(sr.distance(saved, later) > 1, sr.distance(saved, loaded) < 0.2)
        if "--to-the-end" in sys.argv:
            player.play_to_the_end()
            print(game.storage.get("quickest"))
    finally:
        subprocess.run(["xdotool", "keyup", *KEYS.values()], check=True)


if __name__ == "__main__":
    main()
