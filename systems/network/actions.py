"""One player's input for one tick, as bytes: a frame.

A frame is empty if the player is absent. Else it is a count, and for each action that is not at rest its
number, its flags, and the parts of its vector that are not zero. A part is a signed byte of the action's
limit or, for an action that has none, a float32.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.systems.input import Input, Reader
from serried.systems.input.reader import ActionState
from serried.systems.input.sharing import limits_of
from serried.systems.network.errors import Malformed

ABSENT, AT_REST = b"", b"\0"
MAX_ACTIONS = 48
_DOWN, _STARTED, _RELEASED, _HAS_X, _HAS_Y = 1, 2, 4, 8, 16
_LARGEST, _STEPS = 1e9, 127
_BYTE, _FLOAT = struct.Struct("<b"), struct.Struct("<f")
_MOST_CACHED = 1024


class SharedActions:
    """The actions that travel, in order, each with the most that it can give, or 0 for no limit."""

    def __init__(
        self, devices: Input, names: Iterable[str] | None, values: Mapping[str, Callable[[], Any]]
    ) -> None:
        self._values = {name.strip().casefold(): each for name, each in values.items()}
        limits = limits_of(devices, names) | dict.fromkeys(self._values, 0.0)
        if len(limits) > MAX_ACTIONS:
            raise InvalidValue(
                f"at most {MAX_ACTIONS} actions can travel, not {len(limits)}; choose with `actions`"
            )
        self.names = sorted(limits)
        self.limits = [limits[name] for name in self.names]
        self._states: dict[bytes, dict[str, ActionState]] = {}

    def use_limits(self, limits: Any) -> None:
        """The host's, since a frame has to mean the same to everyone."""
        if not isinstance(limits, list) or len(limits) != len(self.names):
            raise Malformed("the limits do not fit the actions")
        self.limits, self._states = [checks.number("a limit", each, 0, _LARGEST) for each in limits], {}

    def sample(self, reader: Reader) -> bytes:
        """The frame for what some devices did in the last step."""
        states = {}
        for name in self.names:
            if name in self._values:
                given = np.atleast_1d(self._values[name]())
                x, y = (
                    *checks.frozen_array(f"the value '{name}'", given, np.float32, None).tolist(),
                    0.0,
                    0.0,
                )[:2]
                states[name] = ActionState(bool(x or y), False, False, x, y)
            else:
                edges = reader.started(name), reader.released(name)
                states[name] = ActionState(reader.down(name), *edges, *map(float, reader.vector(name)))
        return self._encoded(states)

    def _encoded(self, states: Mapping[str, ActionState]) -> bytes:
        entries = []
        for number, (name, limit) in enumerate(zip(self.names, self.limits, strict=True)):
            if (state := states.get(name)) is None:
                continue
            flags, parts = _DOWN * state.down | _STARTED * state.started | _RELEASED * state.released, b""
            for bit, value in (_HAS_X, state.x), (_HAS_Y, state.y):
                value = min(max(value, -(limit or _LARGEST)), limit or _LARGEST)
                if value := round(value / limit * _STEPS) if limit else value:
                    flags, parts = flags | bit, parts + (_BYTE if limit else _FLOAT).pack(value)
            if flags:
                entries.append(bytes([number, flags]) + parts)
        return bytes([len(entries)]) + b"".join(entries)

    def states(self, frame: bytes) -> dict[str, ActionState]:
        """Those that are not at rest. It raises `Malformed` for what `sample` could not have made."""
        if (states := self._states.get(frame)) is None:
            try:
                states = self._decoded(frame) if frame else {}
            except (IndexError, struct.error):
                raise Malformed("a frame is cut off, or has an unknown action") from None
            if len(self._states) >= _MOST_CACHED:
                self._states.clear()
            self._states[frame] = states
        return states

    def _decoded(self, frame: bytes) -> dict[str, ActionState]:
        states, at, last = {}, 1, -1
        for _ in range(frame[0]):
            number, flags, at = frame[at], frame[at + 1], at + 2
            limit, parts = self.limits[number], []
            for bit in _HAS_X, _HAS_Y:
                value, kind = 0.0, _BYTE if limit else _FLOAT
                if flags & bit:
                    (value,), at = kind.unpack_from(frame, at), at + kind.size
                if math.isnan(value) or abs(value) > (_STEPS if limit else _LARGEST):
                    raise Malformed("an action is out of range")
                parts.append(value / _STEPS * limit if limit else value)
            if number <= last or not 0 < flags < 2 * _HAS_Y:
                raise Malformed("a frame is out of order")
            down, started, released = (flags & bit != 0 for bit in (_DOWN, _STARTED, _RELEASED))
            states[self.names[last := number]] = ActionState(down, started, released, *parts)
        if at != len(frame):
            raise Malformed("a frame has something appended")
        return states

    def predicted(self, frame: bytes) -> bytes:
        """A player is taken to keep holding what they hold, and to press and release nothing."""
        states = self.states(frame)
        if not any(each.started or each.released for each in states.values()):
            return frame
        return self._encoded({n: each._replace(started=False, released=False) for n, each in states.items()})
