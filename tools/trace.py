"""Where the time went, in the Trace Event format that Chrome and Perfetto open."""

from __future__ import annotations

import collections
import contextlib
import json
import time
from collections.abc import Iterator

from serried.ecs import World, checks
from serried.ecs.files import PathLike, write_atomically

_PROCESS = 1


class Trace:
    """A plugin that keeps the latest `limit` spans: each step, each run of a system and each frame.

    >>> world, trace = sr.World(), sr.Trace()
    >>> world.install(trace)
    >>> with trace.span("warming up"):
    ...     world.step()
    >>> trace
    <trace of 2 spans>
    """

    def __init__(self, limit: int = 1_000_000) -> None:
        # A category, a name, the start and the length in seconds, and the step.
        self._spans: collections.deque[tuple[str, str, float, float, int | None]] = collections.deque(
            maxlen=checks.whole_number("`limit`", limit, 1, 1 << 30)
        )

    def __len__(self) -> int:
        return len(self._spans)

    def __repr__(self) -> str:
        return f"<trace of {len(self):,} spans>"

    def install(self, world: World) -> None:
        world.set_resource(self)
        world.hooks.on_span = self._spans.append

    @contextlib.contextmanager
    def span(self, name: str) -> Iterator[None]:
        """Time a `with` block of your own."""
        name, started = checks.instance("a span's name", name, str), time.perf_counter()
        try:
            yield
        finally:
            self._spans.append(("user", name, started, time.perf_counter() - started, None))

    def clear(self) -> None:
        """Forget the spans so far."""
        self._spans.clear()

    def save(self, path: PathLike) -> None:
        """Write JSON, with times in microseconds from the first span."""
        spans = sorted(self._spans, key=lambda span: (span[2], -span[3]))
        events = [
            {
                "name": name,
                "cat": category,
                "ph": "X",
                "pid": _PROCESS,
                "tid": _PROCESS,
                "ts": round((started - spans[0][2]) * 1e6, 3),
                "dur": round(seconds * 1e6, 3),
                "args": {} if step is None else {"step": step},
            }
            for category, name, started, seconds, step in spans
        ]
        write_atomically(path, [json.dumps({"traceEvents": events, "displayTimeUnit": "ms"}).encode()])
