"""Steer with the arrows, WASD or a stick, and collect the coins. Run it with `python main.py`."""

import argparse
import importlib.util
import random
from pathlib import Path
from typing import Any

import serried as sr
from serried import gui

TITLE = "New game"
ASSETS = Path(__file__).parent / "assets"  # With images/hero.png there, `entity.image = "hero"` shows it.
ACTIONS = {
    "move": [
        {"left": "Left", "right": "Right", "up": "Up", "down": "Down"},
        {"left": "A", "right": "D", "up": "W", "down": "S"},
        "Gamepad.LeftStick",
    ],
    "leave": ["Escape", "Gamepad.Start"],
}


class Collector(sr.Trigger):
    def enter(self, other: sr.Entity, collision: sr.Collision) -> None:
        if "coin" in other.tags and isinstance(level := other.area.state, Level):
            other.destroy()
            level.score += 1
            level.add_coin()


class Hero(sr.EntityState):
    tags = ("hero",)

    def on_create(self, entity: sr.Entity) -> None:
        entity.mask, entity.color, entity.movable = sr.SphereMask(14), "deepskyblue", True
        entity.add_trigger(Collector())

    def on_step(self) -> None:
        self.entity.velocity = self.game.input.vector("move") * 260


class Coin(sr.EntityState):
    tags = ("coin",)

    def on_create(self, entity: sr.Entity) -> None:
        entity.mask, entity.color = sr.SphereMask(8), "gold"


class Level(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        area.make_2d()
        self.score, self.dice = 0, random.Random(1)  # With a seed, a recorded game replays the same.
        for x, y in (1, 0), (-1, 0), (0, 1), (0, -1):
            wall = area.create_entity(sr.EntityState(), (394 * x, 226 * y))
            wall.mask, wall.solid = sr.BoxMask((10, 236) if x else (404, 10)), True
        area.create_entity(Hero())
        for _ in range(8):
            self.add_coin()

    def add_coin(self) -> None:
        self.area.create_entity(Coin(), (self.dice.uniform(-360, 360), self.dice.uniform(-190, 190)))

    def on_step(self) -> None:
        if self.game.input.started("leave"):
            self.game.set_area(Menu())

    def on_draw(self, graphics: sr.Graphics) -> None:
        graphics.text(f"Coins {self.score}", 12, 8, size=20)


class Menu(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        world = area.world
        panel = gui.add(world, world.spawn(gui.Canvas), gui.Panel, gui.Column, gui.Node(padding=24))
        gui.add(world, panel, gui.Label(TITLE, size=36, align=gui.Align.CENTER))
        play, leave = (gui.add(world, panel, gui.Button(text)) for text in ("Play", "Quit"))
        world.subscribe(gui.Clicked, lambda click: self.game.set_area(Level()), entity=play)
        world.subscribe(gui.Clicked, lambda click: self.game.stop(), entity=leave)


def new_game(**settings: Any) -> sr.Game:
    return sr.Game(TITLE, bindings=ACTIONS, assets=ASSETS, **settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--screenshot", metavar="OUT.png", help="play for a second with no window, and save that"
    )
    screenshot = parser.parse_args().screenshot
    with new_game(headless=bool(screenshot)) as game:
        if screenshot:
            game.set_area(Level())
            for _ in range(60):
                game.tick()
            game.render().save(screenshot)
            return
        if importlib.util.find_spec("imgui_bundle"):
            game.install(sr.Inspector())  # On F12.
        game.start(Menu())


if __name__ == "__main__":
    main()
