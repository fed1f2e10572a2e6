"""Everything that a run found, and its form as JSON."""

import json
import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workload import OURS


@dataclass(frozen=True)
class Timing:
    """One line of the table."""

    workload: str
    row: str  # the workload's name, or a variant such as "rays, repeated"
    size: int
    engine: str
    seconds: list[float]
    peak_bytes: int
    slowest_dropped: int | None = None

    @property
    def time(self) -> float:
        """The figure that is compared: the median, unless the workload asks for a trimmed mean."""
        if self.slowest_dropped is None:
            return self.median
        return float(np.mean(sorted(self.seconds)[: len(self.seconds) - self.slowest_dropped]))

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    @property
    def p95(self) -> float:
        return float(np.percentile(self.seconds, 95))


@dataclass(frozen=True)
class Absence:
    """A cell with no figures: capped, skipped or failed."""

    workload: str
    size: int
    engine: str
    reason: str


@dataclass(frozen=True)
class Quality:
    """The figures that a workload's check worked out from one engine's answer."""

    workload: str
    size: int
    engine: str
    figures: dict[str, float]


@dataclass(frozen=True)
class Target:
    """A goal and how the run stands to it. `met` is None if the run lacks the figures."""

    name: str
    goal: str
    measured: str
    met: bool | None


@dataclass
class Results:
    """A whole run. It succeeded if `problems`, the crashes and wrong answers, is empty."""

    machine: str
    seed: int
    threads: int
    versions: dict[str, str] = field(default_factory=dict)
    timings: list[Timing] = field(default_factory=list)
    absences: list[Absence] = field(default_factory=list)
    quality: list[Quality] = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)

    def timing(self, row: str, size: int | None, engine: str) -> Timing | None:
        """One line, if it was run. A size of None takes any size."""
        return next(
            (t for t in self.timings if (t.row, t.engine) == (row, engine) and size in (None, t.size)), None
        )

    def fastest_peer(self, row: str, size: int) -> Timing | None:
        peers = [t for t in self.timings if (t.row, t.size) == (row, size) and t.engine != OURS]
        return min(peers, key=lambda timing: timing.time, default=None)

    def figures(self, workload: str, size: int, engine: str) -> dict[str, float]:
        cell = (workload, size, engine)
        return next((q.figures for q in self.quality if (q.workload, q.size, q.engine) == cell), {})

    def write(self, path: Path) -> None:
        document: dict[str, Any] = asdict(self)
        for entry, timing in zip(document["timings"], self.timings, strict=True):
            entry |= {"time": timing.time, "median": timing.median, "p95": timing.p95}
        for entry in document["quality"]:
            # JSON has no NaN, which is what a simulation that blew up gives.
            entry["figures"] = {name: x if math.isfinite(x) else None for name, x in entry["figures"].items()}
        path.write_text(json.dumps(document, indent=1), encoding="utf-8")
