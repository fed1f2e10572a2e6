"""The numbers and names that the rest of the game shares."""

from typing import NamedTuple

import numpy as np

import serried as sr
from serried import ai

BLUE, RED = SIDES = 0, 1
NAMES, COLORS = ("Blue", "Red"), ("#3f8cff", "#f0483c")
TANK_COLORS = "#a9e2ff", "#ffb09a"
HOME = np.array([1, -1])  # The sign of z on each side's half.
HALF_WIDTH, HALF_LENGTH, FORT = 78, 120, 100
LANES = np.array([-60, -30, 0, 30, 60])
SCENERY, LOOSE, TROOPS = 1, 2, (4, 8)  # Layers.

FIRE = 0  # The one action of a tank.
ADVANCE, FIGHT, FALL_BACK = range(3)  # What a trooper chooses among.
SPARE, REPAIR = range(2)  # Kinds of item.

BINDINGS = {
    "throttle": [{"negative": "S", "positive": "W"}, "Gamepad.LeftY"],
    "steer": [{"negative": "A", "positive": "D"}, "Gamepad.LeftX"],
    "traverse": [{"negative": "Q", "positive": "E"}, "Gamepad.RightX"],
    "fire": ["Space", "Gamepad.A", "Gamepad.RightTrigger"],
    "pause": ["Escape", "Gamepad.Start"],
    "second/throttle": [{"negative": "Down", "positive": "Up"}, "Gamepad.LeftY"],
    "second/steer": [{"negative": "Left", "positive": "Right"}, "Gamepad.LeftX"],
    "second/traverse": [{"negative": "Comma", "positive": "Period"}, "Gamepad.RightX"],
    "second/fire": ["Enter", "Gamepad.A", "Gamepad.RightTrigger"],
}


@sr.resource
class Ways:
    """The map that everyone steers by. It is in the world, and not in the assets, so a rollback undoes it."""

    grid: ai.NavGrid | None = None


class Setup(NamedTuple):
    players: int = 2
    army: int = 1000  # Troopers on each side.
    together: bool = False  # Whether all the players are Blue.
    tanks: int = 4  # On each side. Those without a player drive themselves.
