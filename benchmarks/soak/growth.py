"""Whether what the process holds is flat over a stretch of play."""

import collections
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.soak.census import Census, take_census


class Growth(NamedTuple):
    before: dict[str, int]
    after: dict[str, int]
    culprits: collections.Counter[str]  # The classes of which there are more.

    def of(self, measure: str) -> int:
        return self.after[measure] - self.before[measure]


def measure_growth(run_lap: Callable[[], None], laps: int, window: int) -> Growth:
    """The least of each measure over the first `window` laps, and over the last.

    Caches that fill and are emptied make a saw-tooth, whose troughs rise only if something leaks.
    """

    def trough() -> Census:
        run_lap()
        totals, kinds = take_census()
        for _ in range(window - 1):
            run_lap()
            now = take_census()
            totals = {name: min(least, now.totals[name]) for name, least in totals.items()}
            kinds &= now.kinds
            del now
        return Census(totals, kinds)

    take_census()  # The first leaves caches of its own behind.
    first = trough()
    for _ in range(laps - 2 * window):
        run_lap()
    last = trough()
    return Growth(first.totals, last.totals, last.kinds - first.kinds)
