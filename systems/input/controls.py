"""Everything that can be pressed or moved. No two have the same number, and recordings store these."""

from __future__ import annotations

import enum
import functools
import re
from typing import Any

from serried.ecs.errors import InvalidValue, suggest


class Key(enum.IntEnum):
    """A place on the keyboard, named for what a US layout has there. The numbers are GLFW's."""

    SPACE, APOSTROPHE, COMMA, MINUS, PERIOD, SLASH = 32, 39, 44, 45, 46, 47
    DIGIT_0, DIGIT_1, DIGIT_2, DIGIT_3, DIGIT_4 = range(48, 53)
    DIGIT_5, DIGIT_6, DIGIT_7, DIGIT_8, DIGIT_9 = range(53, 58)
    SEMICOLON, EQUAL, LEFT_BRACKET, BACKSLASH, RIGHT_BRACKET, GRAVE_ACCENT = 59, 61, 91, 92, 93, 96
    A, B, C, D, E, F, G, H, I, J, K, L, M, N, O, P, Q, R, S, T, U, V, W, X, Y, Z = range(65, 91)  # noqa: E741
    WORLD_1, WORLD_2 = 161, 162
    ESCAPE, ENTER, TAB, BACKSPACE, INSERT, DELETE = range(256, 262)
    RIGHT, LEFT, DOWN, UP, PAGE_UP, PAGE_DOWN, HOME, END = range(262, 270)
    CAPS_LOCK, SCROLL_LOCK, NUM_LOCK, PRINT_SCREEN, PAUSE = range(280, 285)
    F1, F2, F3, F4, F5, F6, F7, F8, F9, F10, F11, F12 = range(290, 302)
    KP_0, KP_1, KP_2, KP_3, KP_4, KP_5, KP_6, KP_7, KP_8, KP_9 = range(320, 330)
    KP_DECIMAL, KP_DIVIDE, KP_MULTIPLY, KP_SUBTRACT, KP_ADD, KP_ENTER, KP_EQUAL = range(330, 337)
    LEFT_SHIFT, LEFT_CONTROL, LEFT_ALT, LEFT_SUPER = range(340, 344)
    RIGHT_SHIFT, RIGHT_CONTROL, RIGHT_ALT, RIGHT_SUPER, MENU = range(344, 349)


class MouseButton(enum.IntEnum):
    """A button of the mouse."""

    LEFT, RIGHT, MIDDLE, BACK, FORWARD = range(1000, 1005)


class GamepadButton(enum.IntEnum):
    """As on an Xbox pad: A is the lowest of the four."""

    A, B, X, Y, LEFT_BUMPER, RIGHT_BUMPER, BACK, START, GUIDE, LEFT_THUMB, RIGHT_THUMB = range(2000, 2011)
    DPAD_UP, DPAD_RIGHT, DPAD_DOWN, DPAD_LEFT = range(2011, 2015)


class GamepadAxis(enum.IntEnum):
    """Sticks go from -1 to 1, with right and up positive. Triggers go from 0 to 1."""

    LEFT_X, LEFT_Y, RIGHT_X, RIGHT_Y, LEFT_TRIGGER, RIGHT_TRIGGER = range(3000, 3006)


class MouseAxis(enum.IntEnum):
    """For bindings. Right and up are positive."""

    X, Y, WHEEL, WHEEL_X = range(4000, 4004)


Control = Key | MouseButton | GamepadButton | GamepadAxis | MouseAxis
_PREFIXES: dict[Any, str] = {
    Key: "",
    MouseButton: "Mouse.",
    MouseAxis: "Mouse.",
    GamepadButton: "Gamepad.",
    GamepadAxis: "Gamepad.",
}
BY_NUMBER: dict[int, Control] = {int(each): each for kind in _PREFIXES for each in kind}
_ALIASES = {
    "esc": Key.ESCAPE,
    "return": Key.ENTER,
    "spacebar": Key.SPACE,
    "del": Key.DELETE,
    "shift": Key.LEFT_SHIFT,
    "alt": Key.LEFT_ALT,
    **dict.fromkeys(("ctrl", "control", "leftctrl"), Key.LEFT_CONTROL),
    "rightctrl": Key.RIGHT_CONTROL,
}
# Plain numbers, since finding a member of an enum takes longer than all the rest of a test.
_FIRST_ON_PAD, _FIRST_AXIS, _FIRST_OF_MOUSE = map(int, (GamepadButton.A, GamepadAxis.LEFT_X, MouseAxis.X))


def is_on_gamepad(code: int) -> bool:
    return _FIRST_ON_PAD <= abs(code) < _FIRST_OF_MOUSE


def is_axis(code: int) -> bool:
    return abs(code) >= _FIRST_AXIS


def spelling(control: Control) -> str:
    return _PREFIXES[type(control)] + control.name.removeprefix("DIGIT_").title().replace("_", "")


def plain(name: str) -> str:
    """Without case, blanks or punctuation."""
    return re.sub(r"[\W_]+", "", name).casefold()


@functools.cache
def _by_name() -> dict[str, Control]:
    names: dict[str, Control] = {plain(spelling(each)): each for each in BY_NUMBER.values()}
    for key in Key:
        names |= dict.fromkeys((plain(key.name), f"key{plain(key.name)}", f"key{plain(spelling(key))}"), key)
    for arrow in Key.LEFT, Key.RIGHT, Key.UP, Key.DOWN:
        names |= dict.fromkeys((f"arrow{plain(arrow.name)}", f"{plain(arrow.name)}arrow"), arrow)
    return names | _ALIASES


def control_named(name: str) -> Control:
    if (found := _by_name().get(plain(name))) is None:
        hint = suggest(name, map(spelling, BY_NUMBER.values()))
        hint = hint if plain(name) else " Give a key by its name, such as 'Minus' or 'Comma'."
        raise InvalidValue(f"there is no key, button or axis '{name:.60}'.{hint}")
    return found
