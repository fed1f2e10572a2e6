"""The state of the devices, as a fold over events. Events are all that a recording needs."""

from __future__ import annotations

import math
from typing import Any

from serried.systems.input.controls import GamepadAxis, Key, MouseAxis, MouseButton, is_on_gamepad

Event = tuple[Any, ...]
Button = tuple[int, int]  # A code as in `Term`, and a pad, which is 0 for the keyboard and the mouse.
MAX_GAMEPADS = 16
# What each kind of event carries. A "hold" is a press from before a recording began.
EVENTS: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("press", "release", "hold", "size"), (int, int)),
    **dict.fromkeys(("turn", "scroll"), (float, float)),
    **dict.fromkeys(("connect", "disconnect", "lock"), (int,)),
    "axis": (int, int, float),
    "point": (float, float, int),
    "text": (str,),
    "blur": (),
}
# An axis counts as a button past the first, until it is back within the second, so it does not chatter.
_PRESSED, _RELEASED = 0.5, 0.4


def note_what_is_down(down: set[Button], event: Event) -> None:
    match event:
        case ("press" | "hold", code, pad):
            down.add((code, pad))
        case ("release", code, pad):
            down.discard((code, pad))
        case ("axis", code, pad, tilt):
            for way in 1, -1:
                half = code * way, pad
                (down.add if tilt * way > (_RELEASED if half in down else _PRESSED) else down.discard)(half)
        case ("disconnect", pad):
            down -= {each for each in down if is_on_gamepad(each[0]) and each[1] == pad}
        case ("blur",):
            down -= {each for each in down if not is_on_gamepad(each[0])}


class Devices:
    def __init__(self) -> None:
        self.down: set[Button] = set()
        self.physically_down: set[Button] = set()  # With those that a GUI has taken.
        self.tilts: dict[Button, float] = {}  # Before the dead zone.
        self.gamepads: set[int] = set()
        self.position, self.window, self.size = (0.0, 0.0), 0, (1280, 720)
        self.wants_lock = self.is_locked = False
        self.begin_step()

    def begin_step(self) -> None:
        self.started: dict[Button, None] = {}  # A set, in order.
        self.released: set[Button] = set()
        self.motion = dict.fromkeys(MouseAxis, 0.0)
        self.text, self.earlier_position = "", self.position
        self.is_locked &= self.wants_lock

    def as_events(self) -> list[Event]:
        """Those that bring fresh devices to this state."""
        return [
            *(("connect", pad) for pad in sorted(self.gamepads)),
            *(("hold", *button) for button in sorted(self.down)),
            *(("axis", *axis, tilt) for axis, tilt in self.tilts.items()),
            *(("size", *self.size), ("point", *self.position, self.window), ("lock", int(self.is_locked))),
        ]

    def apply(self, event: Event) -> None:
        match event:
            case ("press", MouseButton.LEFT, _) if self.wants_lock and not self.is_locked:
                self.is_locked = True  # The game does not see that click.
            case ("press", code, pad):
                self.is_locked &= code != Key.ESCAPE
                self._set((code, pad), True)
            case ("release", code, pad):
                self._set((code, pad), False)
            case ("hold", code, pad):
                self.down.add((code, pad))
            case ("axis", code, pad, tilt):
                self.gamepads.add(pad)
                self.tilts[code, pad] = tilt
                for way in 1, -1:
                    half = code * way, pad
                    self._set(half, tilt * way > (_RELEASED if half in self.down else _PRESSED))
            case ("point", x, y, window):
                self.position, self.window = (x, y), window
            case ("turn", x, y) if self.is_locked:
                self.motion[MouseAxis.X] += x
                self.motion[MouseAxis.Y] -= y
            case ("scroll", x, y):
                for code, amount in (MouseAxis.WHEEL_X, x), (MouseAxis.WHEEL, y):
                    self.motion[code] += amount
                    for is_down in (True, False) if amount else ():
                        self._set((code if amount > 0 else -code, 0), is_down)
            case ("text", text):
                self.text += text
            case ("size", width, height):
                self.size = width, height
            case ("lock", is_locked):
                self.is_locked = bool(is_locked)
            case ("connect", pad):
                self.gamepads.add(pad)
            case ("disconnect", pad):
                self._let_go([each for each in self.down if is_on_gamepad(each[0]) and each[1] == pad])
                self.tilts = {axis: tilt for axis, tilt in self.tilts.items() if axis[1] != pad}
                self.gamepads.discard(pad)
            case ("blur",):
                self._let_go([each for each in self.down if not is_on_gamepad(each[0])])
                self.is_locked = False

    def _set(self, button: Button, is_down: bool) -> None:
        if is_down and button not in self.down:
            self.down.add(button)
            self.started[button] = None
            if is_on_gamepad(button[0]):
                self.gamepads.add(button[1])
        elif not is_down and button in self.down:
            self._let_go([button])

    def _let_go(self, buttons: list[Button]) -> None:
        self.down.difference_update(buttons)
        self.released.update(buttons)

    def strength(self, code: int, pad: int, dead_zone: float) -> float:
        """Of a button or of half an axis."""
        axis, way = abs(code), math.copysign(1, code)
        if axis >= MouseAxis.X:
            return max(self.motion[MouseAxis(axis)] * way, 0.0)
        if axis < GamepadAxis.LEFT_X:
            return float((code, pad) in self.down)
        tilt = self.tilts.get((axis, pad), 0.0)
        # A stick's dead zone is round, so that it does not snap to the axes.
        reach = math.hypot(
            tilt, self.tilts.get((axis ^ 1, pad), 0.0) if axis < GamepadAxis.LEFT_TRIGGER else 0
        )
        if reach <= dead_zone:
            return 0.0
        return max(tilt * way, 0.0) / reach * min((reach - dead_zone) / (1 - dead_zone), 1.0)
