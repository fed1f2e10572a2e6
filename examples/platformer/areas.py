"""The course, and the menu over it."""

from pathlib import Path

import serried as sr
from examples.platformer import art
from examples.platformer.actors import GRAVITY, Hero, Patrol, Shuttle
from serried import gui

BINDINGS = {
    "run": [{"negative": "A", "positive": "D"}, {"negative": "Left", "positive": "Right"}, "Gamepad.LeftX"],
    "jump": ["Space", "Up", "W", "Gamepad.A"],
    "pause": ["Escape", "Gamepad.Start"],
}


class Course(sr.AreaState):
    def __init__(self, path: Path, shows_title: bool = False) -> None:
        self.path, self.shows_title, self.menu = path, shows_title, sr.NO_ENTITY

    def on_setup(self, area: sr.Area) -> None:
        world = area.world
        world.install(sr.Characters())
        # Naming the classes keeps any others of the same names in the program out of it.
        world.register(Patrol, Shuttle, sr.Box, sr.Sphere, sr.Sensor)
        self.level = sr.Level(world, self.path, sr.Prefabs(Path(__file__).with_name("prefabs.txt")))
        self.level.watch()
        world.subscribe(gui.Clicked, lambda click: self.choose(click.action))
        world.subscribe(gui.Cancelled, lambda _: self.choose("Resume"))

    def on_create(self, area: sr.Area) -> None:
        world, width, height = area.world, art.VIEW[0] / art.SIDE, art.VIEW[1] / art.SIDE
        area.make_2d(height)
        area.gravity = 0, -GRAVITY
        left, bottom, right, top = self.level.bounds
        self.hero = Hero(lowest=bottom - 2)
        hero = area.create_entity(self.hero, world.read(self.level["Start"], sr.Transform).position)
        for x, inward in (left, 1), (right, -1):
            world.spawn(sr.Transform((x, 0, 0)), sr.Plane((inward, 0, 0)))
        low, high = (left + width / 2, bottom + height / 2, 0), (right - width / 2, top - height / 2, 0)
        rig = sr.Follow(hero.id, offset=(2, 1, 0), half_life=0.12, looks_at_target=False, low=low, high=high)
        area.camera.components.add(rig, sr.PixelPerfect(*art.VIEW, art.SIDE))

    def on_step(self) -> None:
        if self.hero.is_home:
            self.open_menu("Home at last", f"{self.hero.coins} coins, {self.hero.falls} falls", "Start again")
        elif self.shows_title and self.area.world.step_count:
            self.open_menu("Platformer", "Arrows run, and Space jumps", "Play")
        elif self.game.input.started("pause"):
            self.open_menu("Paused", "", "Resume", "Start again")

    def open_menu(self, title: str, line: str, *choices: str) -> None:
        world, self.game.paused, self.shows_title = self.area.world, True, False
        self.menu = world.spawn(gui.Canvas, gui.Style(accent=art.COAT))
        panel = gui.add(world, self.menu, gui.Panel(f"{art.INK}f0"), gui.Column(gap=8), gui.Node(padding=20))
        gui.add(world, panel, gui.Label(title, size=34, align=gui.Align.CENTER))
        if line:
            gui.add(world, panel, gui.Label(line, align=gui.Align.CENTER))
        for choice in *choices, "Quit":
            gui.add(world, panel, gui.Button(choice, action=choice), gui.Node(size=(220, 0)))

    def choose(self, choice: str) -> None:
        if choice == "Quit":
            self.game.stop()
        elif choice == "Start again" or self.hero.is_home:
            self.game.set_area(Course(self.path))
        elif self.game.paused:
            self.area.world.despawn(self.menu)
            self.game.paused = False

    def on_draw(self, graphics: sr.Graphics) -> None:
        graphics.circle(24, 24, 10, "#b9770e")
        graphics.circle(24, 24, 8, "#ffd23f")
        for shift, color in (1, art.INK), (0, "white"):
            graphics.text(str(self.hero.coins), 42 + shift, 10 + shift, size=22, color=color)
        if self.level.error:
            graphics.text(str(self.level.error), 16, 44, size=12, color="darkred")
