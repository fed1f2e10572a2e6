"""What a workload is: something to measure in a worker, and a check of the answers afterwards."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import ModuleType

from benchmarks.trial import Answer

OURS = "serried"
HEADLINE_SIZE = 100_000


@dataclass(frozen=True)
class Case:
    """The inputs that every engine gets alike."""

    size: int
    seed: int
    threads: int


@dataclass
class Measurement:
    """What one engine did on one case."""

    seconds: dict[str, list[float]]  # samples, by row of the table
    answer: Answer
    peak_bytes: dict[str, int] = field(default_factory=dict)  # only for rows run outside the worker
    device: str = ""  # the graphics adapter, if one was used


@dataclass
class Verdict:
    """What a check found: figures of quality by engine, and each wrong answer in words."""

    figures: dict[str, dict[str, float]] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def require(self, condition: object, engine: str, problem: str) -> None:
        """Record the problem unless the condition holds. State it so that NaN fails."""
        if not condition:
            self.problems.append(f"{engine}: {problem}")


@dataclass(frozen=True)
class Workload:
    """One thing to time. Its first row has its name, and is the row that is plotted."""

    name: str
    engines: tuple[str, ...]
    measure: Callable[[ModuleType, Case], Measurement]  # takes the engine's adapter
    check: Callable[[Case, Mapping[str, Answer]], Verdict]  # takes the answers by engine
    caps: Mapping[str, int] = field(default_factory=dict)  # the largest size run, by engine
    fixed_size: int | None = None  # for a cost that does not depend on --sizes
    slowest_dropped: int | None = None  # if given, its time is the mean of the other samples, not the median
