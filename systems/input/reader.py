"""Asking about controls and actions, for all devices or for one player's."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from serried.ecs.errors import InvalidType
from serried.kernels.vectors import Vec2
from serried.systems.input.bindings import Binding, as_binding
from serried.systems.input.controls import Control, is_axis, is_on_gamepad
from serried.systems.input.devices import Button, checked_pad

if TYPE_CHECKING:
    from serried.systems.input.input import Input


class ActionState(NamedTuple):
    """In one step."""

    down: bool
    started: bool
    released: bool
    x: float
    y: float


@functools.cache
def _alone(control: Control) -> tuple[Binding]:
    return (as_binding(control),)


class Reader:
    """`what` is a key, a button, an axis or the name of an action. With no `pad`, any pad will do."""

    def __init__(
        self, source: Input, keyboard: bool, pad: int | None, scheme: str, player: int | None = None
    ) -> None:
        self._player = player
        self._source, self._keyboard, self._pad, self._scheme = source, keyboard, pad, scheme

    def started(self, what: Control | str, pad: int | None = None) -> bool:
        """Whether it went down since the last step."""
        if self._source._shared and (state := self._from_network(what, pad)):
            return state.started
        return self._has_edge(self._source._devices.started, what, pad)

    def down(self, what: Control | str, pad: int | None = None) -> bool:
        """Whether a key, a button or an action is held."""
        if self._source._shared and (state := self._from_network(what, pad)):
            return state.down
        return bool(self._among(self._source._devices.down, what, pad))

    def released(self, what: Control | str, pad: int | None = None) -> bool:
        """Whether it came up since the last step. A tap has both started and been released."""
        if self._source._shared and (state := self._from_network(what, pad)):
            return state.released
        return self._has_edge(self._source._devices.released, what, pad)

    def axis(self, what: Control | str, pad: int | None = None) -> float:
        """From -1 to 1 times the binding's scale, or for the mouse how far it went. A button gives 1."""
        return float(self.vector(what, pad).x)

    def vector(self, what: Control | str, pad: int | None = None) -> Vec2:
        """Right and up. Of keys or a stick it is never longer than 1, so diagonals are no faster."""
        if self._source._shared and (state := self._from_network(what, pad)):
            return Vec2(state.x, state.y)
        devices, dead_zone, pad = self._source._devices, self._source.dead_zone, self._chosen(pad)
        pads, strongest, longest = devices.gamepads if pad is None else (pad,), (0.0, 0.0), 0.0
        for terms, scale, _ in self._bindings(what):
            parts, is_bounded = [0.0, 0.0], True
            for code, axis, sign in terms:
                if is_on_gamepad(code):
                    if pads:
                        parts[axis] += sign * max(devices.strength(code, each, dead_zone) for each in pads)
                elif self._keyboard and (strength := devices.strength(code, 0, dead_zone)):
                    parts[axis] += sign * strength
                    is_bounded &= not is_axis(code)  # The mouse goes as far as it goes.
            length = math.hypot(*parts)
            scale /= max(length, 1) if is_bounded else 1
            if length * abs(scale) > longest:
                strongest, longest = (parts[0] * scale + 0.0, parts[1] * scale + 0.0), length * abs(scale)
        return Vec2(*strongest)

    def _from_network(self, what: Control | str, pad: int | None) -> ActionState | None:
        """In a network game, an action's `pad` is the number of a player."""
        assert self._source._shared is not None
        is_by_pad = pad is not None and isinstance(what, str)
        return self._source._shared.read(what, checked_pad(pad or 0) if is_by_pad else self._player)

    def _bindings(self, what: Control | str) -> Iterable[Binding]:
        if isinstance(what, str):
            return self._source.bindings._of(what, self._scheme)
        if not isinstance(what, Control):
            raise InvalidType(f"expected a key, a button, an axis or the name of an action, not {what!r:.60}")
        return _alone(what)

    def _chosen(self, pad: int | None) -> int | None:
        return self._pad if pad is None else checked_pad(pad)

    def _among(self, buttons: Collection[Button], what: Control | str, pad: int | None) -> set[Button]:
        """Those that serve `what`, on this reader's devices."""
        bindings, pad = self._bindings(what), self._chosen(pad)
        if not buttons:
            return set()
        codes = {term.code for each in bindings for term in each.terms}
        return {
            (code, device)
            for code, device in buttons
            if code in codes and (pad in (None, device) if is_on_gamepad(code) else self._keyboard)
        }

    def _has_edge(self, edges: Collection[Button], what: Control | str, pad: int | None) -> bool:
        """An action has none while another of its controls is held throughout."""
        if not self._among(edges, what, pad):
            return False
        devices = self._source._devices
        return self._among(devices.down, what, pad) <= devices.started.keys()
