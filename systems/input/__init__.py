"""The keyboard, the mouse and pads, as events that each step takes in. It knows nothing of windows."""

from serried.systems.input.bindings import Bindings
from serried.systems.input.controls import GamepadAxis, GamepadButton, Key, MouseButton
from serried.systems.input.input import Input
from serried.systems.input.player import Player
from serried.systems.input.reader import Reader
from serried.systems.input.recording import Recording

__all__ = [
    "Bindings",
    "GamepadAxis",
    "GamepadButton",
    "Input",
    "Key",
    "MouseButton",
    "Player",
    "Reader",
    "Recording",
]
