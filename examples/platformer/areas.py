"""The title screen and the courses."""

from pathlib import Path

import serried as sr
from examples.platformer import courses
from examples.platformer.actors import GRAVITY, Hero, Patrol, Score

BINDINGS = {
    "run": [{"negative": "A", "positive": "D"}, {"negative": "Left", "positive": "Right"}, "Gamepad.LeftX"],
    "jump": ["Space", "Up", "W", "Gamepad.A"],
    "leave": ["Escape", "Gamepad.Start"],
}
_SKY, _INK = "#8ecae6", "#22223b"


class Title(sr.AreaState):
    """With a score, it is the ending."""

    def __init__(self, pictures: list[Path], score: Score | None = None) -> None:
        self.pictures, self.score = pictures, score

    def on_create(self, area: sr.Area) -> None:
        area.world.resource(sr.Background).color = _SKY

    def on_step(self) -> None:
        if self.game.input.started("jump"):
            self.game.set_area(Course(self.pictures))
        elif self.game.input.started("leave"):
            self.game.stop()

    def on_draw(self, graphics: sr.Graphics) -> None:
        middle, score = self.area.overlay_width / 2, self.score
        graphics.text(
            "Home at last" if score else "Platformer", middle, 120, size=56, color=_INK, align="center"
        )
        news = f"Coins: {score.coins}    Falls: {score.falls}" if score else "Run with the arrows, or A and D"
        for y, line in (220, news), (260, "Space jumps, and starts the game"):
            graphics.text(line, middle, y, size=22, color=_INK, align="center")


class Course(sr.AreaState):
    def __init__(self, pictures: list[Path], number: int = 0, score: Score | None = None) -> None:
        self.pictures, self.number, self.score = pictures, number, score or Score()

    def on_create(self, area: sr.Area) -> None:
        world, picture = area.world, self.pictures[self.number]
        area.make_2d(height=15)
        area.gravity = 0, -GRAVITY
        world.resource(sr.Background).color = _SKY
        # Naming the classes keeps any others of the same names in the program out of it.
        world.register(Patrol, sr.Box, sr.Sphere, sr.Sensor, sr.Sprite)
        prefabs = sr.Prefabs(Path(__file__).with_name("prefabs.txt"))
        self.level = sr.Level(world, picture, prefabs, legend=courses.SHAPES)
        self.tiles = sr.Level(world, picture, prefabs, legend=courses.TILES)
        self.level.watch()
        self.tiles.watch()
        if not len(starts := self.level.of_type("Start")):
            raise sr.SerriedError(f"{picture} has no cyan pixel for the hero to start at")
        self.hero = Hero(self.score)
        hero = area.create_entity(self.hero, world.read(int(starts[0]), sr.Transform).position)
        world.add(area.camera.id, sr.Follow(hero.id, offset=(3, 2, 0), half_life=0.15, looks_at_target=False))

    def on_step(self) -> None:
        if self.game.input.started("leave"):
            self.game.set_area(Title(self.pictures))
        elif self.hero.has_finished and self.number + 1 < len(self.pictures):
            self.game.set_area(Course(self.pictures, self.number + 1, self.score))
        elif self.hero.has_finished:
            self.game.set_area(Title(self.pictures, self.score))

    def on_draw(self, graphics: sr.Graphics) -> None:
        status = f"Course {self.number + 1}    Coins {self.score.coins}    Falls {self.score.falls}"
        graphics.rect(8, 8, 290, 30, "#ffffffc0")
        graphics.text(status, 16, 12, size=18, color=_INK)
        if self.level.error:
            graphics.text(str(self.level.error), 16, 44, size=12, color="darkred")
