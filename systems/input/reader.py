"""Asking about controls and actions, for all devices or for one player's."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from serried.ecs import checks
from serried.kernels.vectors import Vec2
from serried.systems.input.bindings import Binding, terms_of
from serried.systems.input.controls import Control, MouseAxis, is_on_gamepad
from serried.systems.input.devices import MAX_GAMEPADS, Button

if TYPE_CHECKING:
    from serried.systems.input.input import Input


class Reader:
    """`what` is a key, a button, an axis or the name of an action. With no `pad`, any pad will do."""

    def __init__(self, source: Input, keyboard: bool, pad: int | None, scheme: str) -> None:
        self._source, self._keyboard, self._pad, self._scheme = source, keyboard, pad, scheme

    def started(self, what: Control | str, pad: int | None = None) -> bool:
        """Whether it went down since the last step."""
        return self._has_edge(self._source._devices.started, what, pad)

    def down(self, what: Control | str, pad: int | None = None) -> bool:
        """Whether a key, a button or an action is held."""
        return not self._source._devices.down.isdisjoint(self._buttons(what, pad))

    def released(self, what: Control | str, pad: int | None = None) -> bool:
        """Whether it came up since the last step. A tap has both started and been released."""
        return self._has_edge(self._source._devices.released, what, pad)

    def axis(self, what: Control | str, pad: int | None = None) -> float:
        """From -1 to 1 times the binding's scale, or for the mouse how far it went. A button gives 1."""
        return float(self.vector(what, pad).x)

    def vector(self, what: Control | str, pad: int | None = None) -> Vec2:
        """Right and up. Of keys or a stick it is never longer than 1, so diagonals are no faster."""
        devices, dead_zone, strongest = self._source._devices, self._source.dead_zone, [0.0, 0.0]
        for terms, scale, _ in self._bindings(what):
            parts = [0.0, 0.0]
            for code, axis, sign in terms:
                strengths = (devices.strength(code, each, dead_zone) for each in self._pads(code, pad))
                parts[axis] += sign * max(strengths, default=0.0)
            scale /= 1 if abs(terms[0].code) >= MouseAxis.X else max(math.hypot(*parts), 1)
            strongest = max(
                strongest, [each * scale + 0.0 for each in parts], key=lambda each: math.hypot(*each)
            )
        return Vec2(*strongest)

    def _bindings(self, what: Control | str) -> Iterable[Binding]:
        if isinstance(what, str):
            return self._source.bindings._of(what, self._scheme)
        return [Binding(tuple(terms_of(what)), 1.0, what)]

    def _pads(self, code: int, pad: int | None) -> Iterable[int]:
        if not is_on_gamepad(code):
            return (0,) * self._keyboard
        pad = self._pad if pad is None else checks.whole_number("pad", pad, 0, MAX_GAMEPADS - 1)
        devices = self._source._devices
        # One that has just been unplugged still has releases to report.
        return devices.gamepads.union(each for _, each in devices.released) if pad is None else (pad,)

    def _buttons(self, what: Control | str, pad: int | None) -> Iterator[Button]:
        for binding in self._bindings(what):
            for term in binding.terms:
                yield from ((term.code, each) for each in self._pads(term.code, pad))

    def _has_edge(self, edges: Iterable[Button], what: Control | str, pad: int | None) -> bool:
        """An action has none while another of its controls is held throughout."""
        devices, buttons = self._source._devices, set(self._buttons(what, pad))
        return not buttons.isdisjoint(edges) and not (buttons & devices.down).difference(devices.started)
