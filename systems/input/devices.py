"""The state of the devices, as a fold over events. Events are all that a recording needs."""

from __future__ import annotations

import math
from typing import Any

from serried.ecs import checks
from serried.systems.input.controls import GamepadAxis, Key, MouseAxis, MouseButton, is_axis, is_on_gamepad

Event = tuple[Any, ...]
Button = tuple[int, int]  # A code as in `Term`, and a pad, which is 0 for the keyboard and the mouse.
MAX_GAMEPADS, MAX_SCREEN_SIDE = 16, 1 << 20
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
_MOUSE_AXES = tuple(MouseAxis)


def checked_pad(pad: int) -> int:
    return checks.whole_number("pad", pad, 0, MAX_GAMEPADS - 1)


def _changes(down: set[Button], event: Event) -> list[tuple[Button, bool]]:
    """The buttons that an event moves, in order, each with whether it is then down."""
    match event:
        case ("press" | "hold" | "release" as kind, code, pad):
            return [((code, pad), kind != "release")]
        case ("axis", code, pad, tilt):
            halves = ((code, pad), tilt), ((-code, pad), -tilt)
            return [(half, far > (_RELEASED if half in down else _PRESSED)) for half, far in halves]
        case ("scroll", x, y):  # A notch is a tap.
            turns = (MouseAxis.WHEEL_X, x), (MouseAxis.WHEEL, y)
            ways = ((code if notches > 0 else -code, 0) for code, notches in turns if notches)
            return [(half, is_down) for half in ways for is_down in (True, False)]
        case ("disconnect", pad):
            return [(each, False) for each in down if is_on_gamepad(each[0]) and each[1] == pad]
        case ("blur",):
            return [(each, False) for each in down if not is_on_gamepad(each[0])]
    return []


def note_what_is_down(down: set[Button], event: Event) -> None:
    for button, is_down in _changes(down, event):
        (down.add if is_down else down.discard)(button)


class Devices:
    def __init__(self) -> None:
        self.down: set[Button] = set()
        self.physically_down: set[Button] = set()  # With those that a GUI has taken.
        self.tilts: dict[Button, float] = {}  # Before the dead zone.
        self.gamepads: set[int] = set()
        self.down_before_pause: frozenset[Button] = frozenset()  # Until the first step after it.
        self.is_paused = False
        self.position, self.window, self.size = (0.0, 0.0), 0, (1280, 720)
        self.wants_lock = self.is_locked = False
        self.begin_step()

    def begin_step(self) -> None:
        self.started: dict[Button, None] = {}  # A set, in order.
        self.released: set[Button] = set()
        self.motion: dict[int, float] = dict.fromkeys(_MOUSE_AXES, 0.0)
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
                self.is_locked = True
                return  # The game does not see that click.
            case ("press", Key.ESCAPE, _) | ("blur",):
                self.is_locked = False
            case ("press", code, pad) if is_on_gamepad(code):
                self.gamepads.add(pad)
            case ("axis", code, pad, tilt):
                self.gamepads.add(pad)
                self.tilts[code, pad] = tilt
            case ("hold", code, pad):
                self.down.add((code, pad))
            case ("point", x, y, window):
                self.position, self.window = (x, y), window
            case ("turn", x, y) if self.is_locked:
                self.motion[MouseAxis.X] += x
                self.motion[MouseAxis.Y] -= y
            case ("scroll", x, y):
                self.motion[MouseAxis.WHEEL_X] += x
                self.motion[MouseAxis.WHEEL] += y
            case ("text", text):
                self.text += text
            case ("size", width, height):
                self.size = width, height
            case ("lock", is_locked):
                self.is_locked = bool(is_locked)
            case ("connect", pad):
                self.gamepads.add(pad)
            case ("disconnect", pad):
                self.tilts = {axis: tilt for axis, tilt in self.tilts.items() if axis[1] != pad}
                self.gamepads.discard(pad)
        for button, is_down in _changes(self.down, event):
            if is_down and button not in self.down:
                self.down.add(button)
                self.started[button] = None
            elif not is_down and button in self.down:
                self.down.remove(button)
                self.released.add(button)

    def strength(self, code: int, pad: int, dead_zone: float) -> float:
        """Of a button or of half an axis."""
        if not is_axis(code):
            return float((code, pad) in self.down)
        axis, way = abs(code), math.copysign(1, code)
        if not is_on_gamepad(code):
            return max(self.motion[axis] * way, 0.0)
        tilt = self.tilts.get((axis, pad), 0.0)
        # A stick's dead zone is round, so that it does not snap to the axes.
        reach = math.hypot(
            tilt, self.tilts.get((axis ^ 1, pad), 0.0) if axis < GamepadAxis.LEFT_TRIGGER else 0
        )
        if reach <= dead_zone:
            return 0.0
        return max(tilt * way, 0.0) / reach * min((reach - dead_zone) / (1 - dead_zone), 1.0)
