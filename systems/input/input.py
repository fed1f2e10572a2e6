"""The `Input` plugin: events go in at any time, and each step sees those since the last."""

from __future__ import annotations

import collections
import os
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from serried.ecs import Stage, World, checks, system
from serried.ecs.errors import InvalidType
from serried.ecs.files import PathLike
from serried.kernels.vectors import Vec2
from serried.systems.input.bindings import Bindings
from serried.systems.input.controls import (
    BY_NUMBER,
    Control,
    GamepadAxis,
    GamepadButton,
    Key,
    MouseAxis,
    MouseButton,
    is_on_gamepad,
)
from serried.systems.input.devices import MAX_SCREEN_SIDE, Devices, Event, checked_pad, note_what_is_down
from serried.systems.input.reader import Reader
from serried.systems.input.recording import Recording

if TYPE_CHECKING:
    from serried.systems.input.sharing import SharedInput

Pressable = Key | MouseButton | GamepadButton


def _pair(x: float, y: float) -> tuple[float, float]:
    return checks.number("x", x), checks.number("y", y)


class Input(Reader):
    """The keyboard, the mouse and the pads. A window feeds it through the same calls as a test does.

    >>> world, keys = sr.World(), sr.Input({"jump": "Space"})
    >>> world.install(keys)
    >>> keys.tap(sr.Key.SPACE)
    >>> world.step()
    >>> keys.started("jump"), keys.down("jump"), keys.released("jump")
    (True, False, True)
    """

    def __init__(
        self, bindings: Bindings | Mapping[str, Any] | PathLike | None = None, *, dead_zone: float = 0.15
    ) -> None:
        super().__init__(self, True, None, "")
        if isinstance(bindings, str | os.PathLike):
            bindings = Bindings.load(bindings)
        self.bindings: Bindings = bindings if isinstance(bindings, Bindings) else Bindings(bindings)
        self.dead_zone: float = checks.number("dead_zone", dead_zone, 0, 0.99)
        self._devices = Devices()
        self._waiting: collections.deque[Event] = collections.deque()
        self._recording: Recording | None = None
        self._replaying: Recording | None = None
        self._replayed = 0
        self._arrived: list[Event] | None = None  # The step's events, once something has asked for them,
        self._left: list[Event] = []  # and those that no GUI has taken.
        self._shared: SharedInput | None = None  # During a step of a network game.
        self._intercept: Callable[[Event], bool] | None = None  # It says whether a tool takes an event.

    def __repr__(self) -> str:
        down = sorted({BY_NUMBER[abs(code)].name for code, _ in self._devices.down})
        return f"<input with {len(self.gamepads)} pads, and {', '.join(down) or 'nothing'} down>"

    def _send(self, event: Event) -> None:
        if not (self._intercept and self._intercept(event)):
            self._waiting.append(event)

    def install(self, world: World) -> None:
        world.set_resource(self)
        world.add_system(read_input)

    def of(self, player: Any) -> Reader:
        """`started`, `down`, `released`, `axis` and `vector`, for the devices of one `Player` component."""
        if not hasattr(player, "gamepad"):
            raise InvalidType(f"of() takes a Player, as from world.get(id, sr.Player), not {player!r:.60}")
        return Reader(self, bool(player.keyboard), int(player.gamepad), player.scheme, int(player.number))

    @property
    def all_started(self) -> list[Control]:
        """In order, for a screen that waits for any key or rebinds an action."""
        return list(dict.fromkeys(BY_NUMBER[abs(code)] for code, _ in self._devices.started))

    @property
    def gamepads(self) -> list[int]:
        """Those that are plugged in. Each takes the lowest free index, and keeps it."""
        return sorted(self._devices.gamepads)

    @property
    def mouse_position(self) -> Vec2:
        """In the pixels of `screen_size`, from the top left."""
        return Vec2(*self._devices.position)

    @property
    def mouse_window(self) -> int:
        """The number of the window that the mouse was last over."""
        return self._devices.window

    @property
    def screen_size(self) -> tuple[int, int]:
        """Of that window, in real pixels."""
        return self._devices.size

    @property
    def mouse_movement(self) -> Vec2:
        """Right and down, since the last step. It is zero unless the pointer is locked."""
        return Vec2(self._devices.motion[MouseAxis.X], 0.0 - self._devices.motion[MouseAxis.Y])

    @property
    def wheel(self) -> Vec2:
        """Notches to the right and away from the user, since the last step."""
        return Vec2(self._devices.motion[MouseAxis.WHEEL_X], self._devices.motion[MouseAxis.WHEEL])

    @property
    def text(self) -> str:
        """What was typed since the last step, in the user's layout."""
        return self._devices.text

    @property
    def pointer_lock(self) -> bool:
        """Set it, and a click hides and holds the pointer until Escape or the loss of focus."""
        return self._devices.wants_lock

    @pointer_lock.setter
    def pointer_lock(self, is_wanted: bool) -> None:
        self._devices.wants_lock = bool(is_wanted)

    @property
    def is_pointer_locked(self) -> bool:
        """Whether the lock that `pointer_lock` asks for is in force."""
        return self._devices.is_locked and self._devices.wants_lock

    def press(self, button: Pressable, pad: int = 0) -> None:
        """Inject a key or a button going down. Like all injected input, it shows in the next step."""
        self._send_button("press", button, pad)

    def release(self, button: Pressable, pad: int = 0) -> None:
        """Inject a key or a button coming up."""
        self._send_button("release", button, pad)

    def tap(self, button: Pressable, pad: int = 0) -> None:
        """Inject a press and its release."""
        self.press(button, pad)
        self.release(button, pad)

    def _send_button(self, kind: str, button: Pressable, pad: int) -> None:
        if not isinstance(button, Pressable):
            raise InvalidType(f"{kind} takes an sr.Key, MouseButton or GamepadButton, not {button!r:.60}")
        self._send((kind, int(button), checked_pad(pad) * is_on_gamepad(button)))

    def tilt(self, axis: GamepadAxis, value: float, pad: int = 0) -> None:
        """Inject the position of a stick's axis, from -1 to 1, or of a trigger, from 0 to 1."""
        low = -1 if checks.instance("an axis", axis, GamepadAxis) < GamepadAxis.LEFT_TRIGGER else 0
        self._send(("axis", int(axis), checked_pad(pad), checks.number(axis.name, value, low, 1)))

    def point_mouse(self, x: float, y: float, window: int = 0) -> None:
        """Inject a move of the pointer to a pixel of a window."""
        self._send(("point", *_pair(x, y), checks.whole_number("window", window, 0, 1 << 30)))

    def move_mouse(self, x: float, y: float) -> None:
        """Inject `mouse_movement`, which counts only while the pointer is locked."""
        self._send(("turn", *_pair(x, y)))

    def scroll(self, y: float, *, x: float = 0.0) -> None:
        """Inject a turn of the wheel: `y` notches away from the user, and `x` to the right."""
        self._send(("scroll", *_pair(x, y)))

    def type_text(self, text: str) -> None:
        """Inject typed text, with no key presses."""
        self._send(("text", checks.instance("typed text", text, str)))

    def connect(self, pad: int) -> None:
        """Inject the arrival of a gamepad."""
        self._send(("connect", checked_pad(pad)))

    def disconnect(self, pad: int) -> None:
        """Inject the loss of a gamepad."""
        self._send(("disconnect", checked_pad(pad)))

    def lose_focus(self) -> None:
        """Release every key and mouse button, and the pointer."""
        self._send(("blur",))

    def resize(self, size: tuple[int, int]) -> None:
        """Inject a change of `screen_size`."""
        self._send(("size", *checks.size("the screen's size", size, MAX_SCREEN_SIDE)))

    def record(self) -> Recording:
        """The recording grows with each step, until `stop_recording`."""
        self._recording = Recording(0, self._devices.as_events())
        return self._recording

    def stop_recording(self) -> None:
        """Add no more to the recording that `record` began."""
        self._recording = None

    def replay(self, recording: Recording) -> None:
        """From the next step on, it takes the place of the real devices. At its end they are back."""
        checks.instance("what is replayed", recording, Recording)
        self._recording = None if recording is self._recording else self._recording
        wants_lock, self._devices = self.pointer_lock, Devices()
        for event in recording._start:
            self._devices.apply(event)
            note_what_is_down(self._devices.physically_down, event)
        self._replaying, self._replayed, self.pointer_lock = recording, 0, wants_lock

    @property
    def is_replaying(self) -> bool:
        """Whether a recording still has steps to give."""
        return self._replaying is not None and self._replayed < len(self._replaying)

    def _collect(self) -> list[Event]:
        if self._arrived is not None:
            return self._arrived
        events = [self._waiting.popleft() for _ in range(len(self._waiting))]
        if self._replaying is not None:
            if self.is_replaying:
                events, self._replayed = self._replaying._events.get(self._replayed, []), self._replayed + 1
            else:
                events[:0] = [("blur",), *(("disconnect", pad) for pad in self.gamepads)]
                self._replaying = None
        self._arrived = self._left = events
        return events

    def _advance(self) -> None:
        events, self._arrived = self._collect(), None
        self._devices.begin_step()
        for event in self._left:
            self._devices.apply(event)
        if self._devices.down_before_pause and not self._devices.is_paused:
            self._devices.released |= self._devices.down_before_pause - self._devices.down
            self._devices.down_before_pause = frozenset()
        for event in events:
            note_what_is_down(self._devices.physically_down, event)
        if (recording := self._recording) is not None:
            if events:
                recording._events[recording._steps] = events
            recording._steps += 1


@system(stage=Stage.FIRST)
def read_input(devices: Input) -> None:
    devices._advance()


def devices_of(source: Input) -> Devices:
    """For a game, the GUI, the cameras and the tools, as are the next four."""
    return source._devices


def note_pause(source: Input, is_paused: bool) -> None:
    """Before each step. What is let go in a pause counts as released again in the first step after it."""
    devices = source._devices
    if is_paused and not devices.is_paused:
        devices.down_before_pause = frozenset(devices.down)
    devices.is_paused = is_paused


def sift(source: Input, sieve: Callable[[list[Event]], list[Event]]) -> None:
    """Let `sieve` choose what the game sees of the coming step's events. A recording keeps them all."""
    source._collect()
    source._left = sieve(source._left)


def intercept(source: Input, takes: Callable[[Event], bool]) -> None:
    source._intercept = takes


def end_replay(source: Input) -> None:
    """The real devices are back in the next step."""
    source._replayed = len(source._replaying or ())
