"""Input, step by step, in memory and in a file."""

from __future__ import annotations

import json
import math
import os
from dataclasses import dataclass, field
from typing import Any

from serried.ecs.errors import InvalidValue
from serried.ecs.files import PathLike, read_text, write_atomically
from serried.systems.input.controls import BY_NUMBER
from serried.systems.input.devices import EVENTS, MAX_GAMEPADS, Event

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
        write_atomically(path, [self._text().encode(), b"\n"])

    def _text(self) -> str:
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
        return Recording._parsed(read_text(path, MAX_FILE_SIZE), os.fsdecode(path))

    @staticmethod
    def _parsed(text: str, source: str) -> Recording:
        try:
            document = json.loads(text)
            if document["format"] != FORMAT:
                raise ValueError(f"its format is {document['format']!r:.40}")
            if document["version"] != VERSION:
                raise ValueError(
                    f"it has version {document['version']!r:.20}, and this release reads {VERSION}"
                )
            loaded = Recording(range(document["steps"]).stop, list(map(_event, document["start"])))
            for step, *event in document["events"]:
                loaded._events.setdefault(range(step, len(loaded))[0], []).append(_event(event))
        except json.JSONDecodeError as error:
            raise InvalidValue(f"{source}:{error.lineno}: not a recording of input: {error.msg}") from None
        except (ValueError, TypeError, LookupError, RecursionError, OverflowError) as error:
            raise InvalidValue(f"{source} is not a recording of input: {error}") from None
        return loaded


def _event(stored: Any) -> Event:
    kind, *values = stored
    event = kind, *(cls(value) for cls, value in zip(EVENTS[kind], values, strict=True))
    is_valid = all(isinstance(each, str) or math.isfinite(each) for each in event)
    if kind in ("press", "release", "hold", "axis"):
        is_valid &= abs(event[1]) in BY_NUMBER and 0 <= event[2] < MAX_GAMEPADS
    if not is_valid or list(event) != stored:
        raise ValueError(f"it has the event {stored!r:.60}")
    return event
