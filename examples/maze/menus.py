"""The title, which also shows how the last run went."""

import serried as sr
from examples.maze.level import Level


class Title(sr.AreaState):
    rooms_across = 6

    def __init__(self, score: int | None = None) -> None:
        self.score = score

    def on_create(self, area: sr.Area) -> None:
        storage = self.game.storage
        self.best, self.runs = storage.get("best", 0), storage.get("runs", 0)
        if self.score is not None and self.score > self.best:
            storage.set("best", self.score)

    def on_step(self) -> None:
        if self.game.input.started("confirm"):
            self.game.storage.set("runs", self.runs + 1)
            self.game.set_area(Level(self.runs + 1, type(self), self.rooms_across))
        elif self.game.input.started("leave"):
            self.game.stop()

    def on_draw(self, graphics: sr.Graphics) -> None:
        news = f"The best score is {self.best}." if self.best else "No one has got out yet."
        if self.score is not None:
            news = f"You got out with {self.score}. " + ("A new best!" if self.score > self.best else news)
        graphics.text("MAZE", 384, 90, "gold", size=72, align="center")
        graphics.text(news, 384, 200, size=22, align="center")
        controls = "W A S D to walk. Arrows, or a click and the mouse, to look. Space to fire."
        lines = f"{controls}\nEnter to start, Q to leave."
        graphics.text(lines, 384, 290, "silver", size=15, align="center")
