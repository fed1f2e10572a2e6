"""Input, step by step, in memory and in a file."""

from __future__ import annotations

import contextlib
import json
import math
import os
import sys
from dataclasses import dataclass, field
from typing import Any

from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.ecs.files import PathLike, read_text, write_atomically
from serried.systems.input.controls import BY_NUMBER, GamepadAxis, is_axis, is_on_gamepad
from serried.systems.input.devices import EVENTS, MAX_GAMEPADS, MAX_SCREEN_SIDE, Event

FORMAT, VERSION = "serried input", 1
MAX_FILE_SIZE = 256 << 20


@dataclass
class Recording:
    """What `Input.record` fills and `Input.replay` plays. Its length is the number of steps."""

    _steps: int = 0
    _start: list[Event] = field(default_factory=list)
    _events: dict[int, list[Event]] = field(default_factory=dict)

    def __len__(self) -> int:
        return self._steps

    def __repr__(self) -> str:
        return f"<recording of {self._steps:,} steps>"

    def save(self, path: PathLike) -> None:
        """Write it as JSON."""
        write_atomically(path, [self.to_text().encode(), b"\n"])

    def to_text(self) -> str:
        """What `save` would write."""
        events = [[step, *event] for step, some in self._events.items() for event in some]
        document = {
            "format": FORMAT,
            "version": VERSION,
            "steps": self._steps,
            "start": self._start,
            "events": events,
        }
        return json.dumps(document)

    @staticmethod
    def load(path: PathLike) -> Recording:
        """Read a file that `save` wrote."""
        return Recording.from_text(read_text(path, MAX_FILE_SIZE), os.fsdecode(path))

    @staticmethod
    def from_text(text: str, source: str) -> Recording:
        """Read what `to_text` returned. Errors call it `source`."""
        try:
            document = json.loads(text)
            if not isinstance(document, dict):
                raise ValueError("it is not a JSON object")
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r:.40}")
            if document["version"] != VERSION:
                raise ValueError(
                    f"it has version {document['version']!r:.20}, and this release reads {VERSION}"
                )
            steps = checks.whole_number("its steps", document["steps"], 0, sys.maxsize)
            loaded = Recording(steps, list(map(_event, document["start"])))
            for step, *event in document["events"]:
                step = checks.whole_number(f"the step of the event {event!r:.60}", step, 0, steps - 1)
                loaded._events.setdefault(step, []).append(_event(event))
        except json.JSONDecodeError as error:
            raise InvalidValue(f"{source}:{error.lineno}: not a recording of input: {error.msg}") from None
        except KeyError as error:
            raise InvalidValue(f"{source} is not a recording of input: it has no {error}") from None
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidValue(f"{source} is not a recording of input: {error}") from None
        return loaded


def _event(stored: Any) -> Event:
    with contextlib.suppress(ValueError, TypeError, KeyError, OverflowError):
        kind, *values = stored
        event = kind, *(cls(value) for cls, value in zip(EVENTS[kind], values, strict=True))
        if list(event) == stored and _is_possible(event):
            return event
    raise ValueError(f"it has the event {stored!r:.60}")


def _is_possible(event: Event) -> bool:
    """Whether `Input` could have taken it in."""
    match event:
        case ("press" | "release" | "hold" as kind, code, pad):
            # Only what was down at the start can be half of an axis.
            control = abs(code) if kind == "hold" and is_axis(code) else code
            is_known = control in BY_NUMBER and (kind == "hold" or not is_axis(code))
            return is_known and 0 <= pad < (MAX_GAMEPADS if is_on_gamepad(code) else 1)
        case ("axis", code, pad, tilt):
            return isinstance(BY_NUMBER.get(code), GamepadAxis) and 0 <= pad < MAX_GAMEPADS and abs(tilt) <= 1
        case ("connect" | "disconnect", pad):
            return bool(0 <= pad < MAX_GAMEPADS)
        case ("size", *sides):
            return all(1 <= each <= MAX_SCREEN_SIDE for each in sides)
    return all(isinstance(each, str) or math.isfinite(each) for each in event)
