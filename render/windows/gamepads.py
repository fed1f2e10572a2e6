"""From GLFW's joysticks to events."""

from __future__ import annotations

import logging
import os
from typing import Any

from serried.systems.input.controls import GamepadAxis, GamepadButton
from serried.systems.input.devices import MAX_GAMEPADS
from serried.systems.input.input import Input

# GLFW's sticks have y downward, and its triggers rest at -1.
_SCALES, _SHIFTS = (1, -1, 1, -1, 0.5, 0.5), (0, 0, 0, 0, 0.5, 0.5)
_MAPPINGS_VARIABLE = "SDL_GAMECONTROLLERCONFIG"
_log = logging.getLogger("serried")


class Gamepads:
    def __init__(self) -> None:
        self._indices: dict[int, int] = {}  # By joystick.
        self._sent: dict[int, list[float]] = {}
        self._unmapped: set[int] = set()  # The joysticks that are plugged in, and have been reported.
        self._mappings = os.environ.get(_MAPPINGS_VARIABLE, "")  # Until GLFW has been given them.

    def poll(self, glfw: Any, into: Input) -> None:
        if self._mappings:
            glfw.update_gamepad_mappings(self._mappings)
            self._mappings = ""
        for joystick in range(MAX_GAMEPADS):
            state = glfw.get_gamepad_state(joystick) if glfw.joystick_is_gamepad(joystick) else None
            if state is not None:
                self._update(joystick, state, into)
            elif joystick in self._indices:
                into.disconnect(self._indices.pop(joystick))
            if state is not None or not glfw.joystick_present(joystick):
                self._unmapped.discard(joystick)
            elif joystick not in self._unmapped:
                self._unmapped.add(joystick)
                _report(glfw, joystick)

    def _update(self, joystick: int, state: Any, into: Input) -> None:
        if joystick not in self._indices:
            pad = self._indices[joystick] = min(set(range(MAX_GAMEPADS)) - set(self._indices.values()))
            self._sent[joystick] = [0] * (len(GamepadButton) + len(GamepadAxis))
            into.connect(pad)
        tilts = (
            min(max(each, -1), 1) * a + b for each, a, b in zip(state.axes, _SCALES, _SHIFTS, strict=True)
        )
        pad, now = self._indices[joystick], [*state.buttons, *tilts]
        for control, value, before in zip(
            [*GamepadButton, *GamepadAxis], now, self._sent[joystick], strict=True
        ):
            if value != before and isinstance(control, GamepadAxis):
                into.tilt(control, value, pad)
            elif value != before and isinstance(control, GamepadButton):
                (into.press if value else into.release)(control, pad)
        self._sent[joystick] = now


def _report(glfw: Any, joystick: int) -> None:
    name, guid = (
        (each or b"").decode(errors="replace")
        for each in (glfw.get_joystick_name(joystick), glfw.get_joystick_guid(joystick))
    )
    _log.warning(
        "the pad '%s' is not used, since its buttons have no mapping. "
        "Put a line for its GUID, %s, in the environment variable %s",
        *(name, guid, _MAPPINGS_VARIABLE),
    )
