"""What the players are shown over the battle."""

from typing import Any

import numpy as np

import serried as sr
from examples.tank_battle.rules import COLORS, NAMES, SIDES
from examples.tank_battle.tanks import FULL_HEALTH, Seat, part_of
from serried import gui, things

SHADE = 0.04, 0.06, 0.1, 0.65


def menu(world: sr.World, title: str, **canvas: Any) -> tuple[int, int]:
    """A canvas, and the column in it."""
    root = world.spawn(gui.Canvas(**canvas), gui.Node(order=1))
    column = gui.add(world, root, gui.Panel, gui.Column, gui.Node(size=(300, 0), padding=16))
    gui.add(world, column, gui.Label(title, size=32, align=gui.Align.CENTER))
    return root, column


class Scoreboard:
    """The forts and the armies, across the whole window."""

    def __init__(self, world: sr.World, forts: list[int]) -> None:
        self.world, self.forts, self.rows = world, forts, []
        canvas = world.spawn(gui.Canvas(takes=gui.Takes.NOTHING))
        strip = gui.add(
            world, canvas, gui.Panel(SHADE), gui.Row(gap=12), gui.Node(anchor=(0.5, 0), padding=5)
        )
        for side in SIDES:
            column = gui.add(world, strip, gui.Column(gap=2))
            label = gui.add(world, column, gui.Label(size=12, align=gui.Align.CENTER))
            self.rows.append(
                (label, gui.add(world, column, gui.Bar(1, COLORS[side]), gui.Node(size=(120, 7))))
            )

    def update(self) -> None:
        world = self.world
        armies = np.bincount(world.read(world.query(things.Walker).ids(), things.Team).number, minlength=2)
        for side, fort, (label, bar) in zip(SIDES, self.forts, self.rows, strict=True):
            health = world.read(fort, things.Health) if world.is_alive(fort) else things.Health(0)
            world.write(label, gui.Label(f"{NAMES[side]} army {armies[side]:,}"))
            world.write(bar, gui.Bar(health.points / health.maximum))


class Dashboard:
    """One player's tank, in that player's view."""

    def __init__(self, world: sr.World, seat: int) -> None:
        self.world, self.seat, self.number = world, seat, world.get(seat, sr.Player).number
        canvas = world.spawn(gui.Canvas(size=(384, 300), players=(self.number,), takes=gui.Takes.NOTHING))
        corner = gui.Node(anchor=(0, 1), offset=(8, -8), padding=6)
        panel = gui.add(world, canvas, gui.Panel(SHADE), gui.Column(gap=3), corner)
        self.label = gui.add(world, panel, gui.Label(size=13))
        self.hull = gui.add(world, panel, gui.Bar(1, "#58d668"), gui.Node(size=(140, 9)))
        self.reload = gui.add(world, panel, gui.Bar(1, "#ffd23c"), gui.Node(size=(140, 4)))
        self.notice = gui.add(
            world, canvas, gui.Label(size=16), gui.Panel(SHADE), gui.Node(anchor=(0.5, 0.25), padding=4)
        )

    def update(self) -> None:
        world, seat = self.world, self.world.read(self.seat, Seat)
        hull, loaded, notice = 0, 0, f"New tank in {np.ceil(seat.wait):.0f}"
        if world.is_alive(seat.tank):
            hull = world.get(seat.tank, things.Health).points / FULL_HEALTH["Hull"]
            notice = "Cannon lost: drive over a yellow one"
            if world.is_alive(cannon := part_of(world, seat.tank, "Cannon")):
                action = world.read(cannon, things.Interactor)
                loaded, notice = max(1 - action.wait / action.cooldown, 0), ""
        world.write(self.label, gui.Label(f"Player {self.number + 1}   Kills {seat.kills}"))
        world.write(self.hull, gui.Bar(hull))
        world.write(self.reload, gui.Bar(loaded))
        world.write(self.notice, gui.Label(notice), gui.Node(visible=bool(notice)))
