"""`Input` in a network game: actions come from every player's frames, and the devices can be replayed."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from serried.ecs.errors import InvalidValue
from serried.systems.input.controls import Control, MouseAxis
from serried.systems.input.devices import Devices, Event
from serried.systems.input.input import Input
from serried.systems.input.reader import ActionState

_AT_REST = ActionState(False, False, False, 0.0, 0.0)
_MOUSE_AXES = frozenset(map(int, MouseAxis))


class SharedInput:
    """One tick's actions, by the number of the player."""

    def __init__(self, names: Sequence[str], players: Sequence[dict[str, ActionState]]) -> None:
        self._names, self._players = names, players

    def read(self, what: Control | str, player: int | None) -> ActionState | None:
        """With no player, anyone will do. None means that it is for this machine's devices to answer."""
        if not isinstance(what, str) or (name := what.strip().casefold()) not in self._names:
            if player is None:
                return None
            raise InvalidValue(
                f"only actions travel over the network, and {what!r:.60} is not among them; bind it"
            )
        if player is not None:
            return self._players[player].get(name, _AT_REST) if 0 <= player < len(self._players) else _AT_REST
        states = [each[name] for each in self._players if name in each] or [_AT_REST]
        down, started, released = (any(each[part] for each in states) for part in range(3))
        return ActionState(down, started, released, *max(states, key=lambda s: s.x * s.x + s.y * s.y)[3:])


class LocalInput(NamedTuple):
    """This machine's devices before a step, and the events that the step took in."""

    devices: Devices
    events: list[Event]


def limits_of(source: Input, names: Iterable[str] | None) -> dict[str, float]:
    """The most that each action can give, or 0 if the mouse serves it. By default, all outside a scheme."""
    limits = {}
    for name in (each for each in source.bindings if "/" not in each) if names is None else names:
        bindings = source.bindings._of(name)
        is_bounded = _MOUSE_AXES.isdisjoint(abs(term.code) for each in bindings for term in each.terms)
        limits[name.strip().casefold()] = is_bounded * max([1.0, *(abs(each.scale) for each in bindings)])
    return limits


def share(source: Input, shared: SharedInput | None) -> None:
    source._shared = shared


def _copy_of(devices: Devices) -> Devices:
    twin = copy.copy(devices)
    twin.down, twin.physically_down = set(devices.down), set(devices.physically_down)
    twin.tilts, twin.gamepads = dict(devices.tilts), set(devices.gamepads)
    return twin


def take_local_input(source: Input) -> LocalInput:
    """Just before a step."""
    return LocalInput(_copy_of(source._devices), list(source._collect()))


@contextlib.contextmanager
def replaying(source: Input, local: LocalInput | None) -> Iterator[None]:
    """Around a step that is taken again, with the devices as they were then, or at rest."""
    present = source._devices, source._arrived, source._left, source._recording
    source._devices, source._recording = _copy_of(local.devices) if local else Devices(), None
    source._arrived = source._left = list(local.events) if local else []
    try:
        yield
    finally:
        source._devices, source._arrived, source._left, source._recording = present
