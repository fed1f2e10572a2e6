"""The title, which also shows how the last night went."""

import serried as sr
from examples.maze.level import Castle, Level, menu


class Title(Castle):
    def __init__(self, seconds: float | None = None) -> None:
        self.seconds = seconds

    def on_create(self, area: sr.Area) -> None:
        super().on_create(area)
        area.camera.components.add(sr.Orbit(offset=(0, 4.5, 0), yaw=0.1, pitch=-0.1, zoom=12, walls=0))
        area.camera.tween(20, sr.Orbit(yaw=0.5), ease="in_out_sine", loops=1000, yoyo=True)
        _, self.news = menu(area, "The Beacons", "Play", "Load", "Quit")
        if self.seconds is not None:
            best = min(self.seconds, self.game.storage.get("quickest", self.seconds))
            self.game.storage.set("quickest", best)
            self.tell(f"You got out in {self.seconds:.0f} s. The best is {best:.0f} s.")

    def play(self) -> None:
        self.game.set_area(Level(Title))

    def quit(self) -> None:
        self.game.stop()

    def on_draw(self, graphics: sr.Graphics) -> None:
        keys = "W A S D to run, the mouse or the arrows to look, Space to jump, F to strike, Esc to pause"
        graphics.text(keys, 384, 406, "silver", size=12, align="center")
