"""One night in the castle, with its pause menu."""

from __future__ import annotations

from collections.abc import Callable

import serried as sr
from examples.maze import art, cast, castle
from serried import ai, gui, things


def menu(area: sr.Area, heading: str, *actions: str) -> tuple[int, int]:
    """Returns the canvas, and a label for news."""
    world, style = area.world, gui.Style(color="#2a3048", accent="#ffb050", radius=4)
    canvas = world.spawn(gui.Canvas(takes=gui.Takes.EVERYTHING), style)
    column = gui.add(
        world,
        canvas,
        gui.Panel((0.03, 0.04, 0.08, 0.85)),
        gui.Column(gap=8),
        gui.Node(padding=22, anchor=(0.06, 0.5)),
    )
    gui.add(world, column, gui.Label(heading, size=30, color="#ffb050"))
    for action in actions:
        gui.add(world, column, gui.Button(action, action=action), gui.Node(size=(190, 30)))
    return canvas, gui.add(world, column, gui.Label(" ", size=12))


class Castle(sr.AreaState):
    """The scenery, which the title shows too."""

    news: int  # A label.

    def on_setup(self, area: sr.Area) -> None:
        art.stock(self.game.assets)
        for plugin in sr.Characters(), things.Things(), ai.Minds():
            area.world.install(plugin)
        area.world.add_system(cast.flicker)
        if self.game.window and castle.is_plain(self.game):
            self.game.window.render_size = 0.4

    def on_create(self, area: sr.Area) -> None:
        area.gravity = 0, -12, 0
        castle.build(area)
        for place in castle.TORCHES:
            cast.torch(area, sr.Transform(place))
        area.world.subscribe(gui.Clicked, self.on_click)

    def on_click(self, click: gui.Clicked) -> None:
        """Each button calls the method of its name."""
        getattr(self, click.action.lower())()

    def tell(self, news: str) -> None:
        self.area.world.get(self.news, gui.Label).text = news

    def load(self) -> None:
        if not self.game.storage.has("saved game"):
            return self.tell("There is no saved game yet.")
        self.game.from_bytes(self.game.storage.get("saved game"))


class Level(Castle):
    """`ending` makes the next area from the seconds taken, or from None if the hero did not get out."""

    def __init__(self, ending: Callable[[float | None], sr.AreaState]) -> None:
        self.ending, self.seconds, self.is_open = ending, 0.0, False

    def on_create(self, area: sr.Area) -> None:
        super().on_create(area)
        self.gate = area.scene.add(
            sr.Visual("portcullis", "iron"), sr.Box((1.6, 1.6, 0.1), (0, 1.6, 0)), position=castle.GATE
        )
        self.hero, mesh = area.create_entity(cast.Hero(), castle.START), ai.NavMesh.bake(area.world)
        for place in castle.BEACONS:
            area.create_entity(cast.Beacon(), place)
        for beat in castle.BEATS:
            area.create_entity(cast.Guard(mesh, beat, self.hero), beat[0])
        self.menu, self.news = menu(area, "Paused", "Resume", "Save", "Load", "Leave")
        area.world.subscribe(gui.Cancelled, self.resume)
        self.resume()

    def on_load(self) -> None:
        self.resume()

    def on_step(self) -> None:
        if not self.area.find_first_entity("hero"):
            return
        self.seconds += self.game.dt
        if self.game.input.started("pause"):
            self.set_paused(True)
        if not self.is_open and not self.area.find_first_entity("unlit"):
            self.is_open = True  # The navigation mesh follows the gate as it rises.
            self.gate.tween(3, position=(0, 2.9, 0), relative=True, ease="in_out_sine")
            self.area.create_audio("gate", despawn=True).play()
        if self.hero.position.z > castle.GATE[2] + 2:
            self.game.set_area(self.ending(self.seconds if self.is_open else None))
        elif self.hero.state.health <= 0 or self.hero.position.y < -9:
            self.leave()

    def set_paused(self, is_paused: bool) -> None:
        self.game.paused = self.area.world.get(self.menu, gui.Node).visible = is_paused
        self.game.input.pointer_lock = not is_paused
        self.tell(" ")

    def resume(self, message: object = None) -> None:
        self.set_paused(False)

    def save(self) -> None:
        self.game.after_tick(lambda: self.game.storage.set("saved game", self.game.to_bytes()))
        self.tell("Saved.")

    def leave(self) -> None:
        self.game.set_area(self.ending(None))

    def on_destroy(self) -> None:
        self.game.input.pointer_lock = False

    def on_draw(self, graphics: sr.Graphics) -> None:
        left = len(self.area.find_entities("unlit"))
        graphics.text(
            f"Light the beacons: {3 - left} of 3" if left else "The gate is open. Run!", 16, 12, size=15
        )
        for at in range(cast.Hero.full_health):
            color = "tomato" if at < self.hero.state.health else (0, 0, 0, 0.5)
            graphics.rect(16 + 22 * at, 408, 19, 9, color, radius=3)
