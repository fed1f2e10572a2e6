"""What an adapter hands to a workload: work that is set up and ready to be timed."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from benchmarks.scenes import Array

Answer = dict[str, Array]
Result = TypeVar("Result")


def _nothing() -> None:
    pass


@dataclass(frozen=True)
class Trial:
    """Only `run` is timed, so no engine pays for converting to or from the benchmarks' arrays."""

    run: Callable[[], object]
    answer: Callable[[], Answer]
    prepare: Callable[[], None] = _nothing  # called before each run

    @staticmethod
    def of_query(query: Callable[[], Result], convert: Callable[[Result], Answer]) -> "Trial":
        """A trial whose answer is the result of its latest run."""
        latest: list[Result] = []
        # The previous result is freed in `prepare`, off the clock.
        return Trial(lambda: latest.append(query()), lambda: convert(latest[-1]), prepare=latest.clear)


# A trial, and a function that gives its spheres new positions.
Movable = tuple[Trial, Callable[[Array], None]]


class Cycle(ABC):
    """The life of a crowd in one empty world, as four phases that are timed one by one."""

    @abstractmethod
    def spawn(self) -> None:
        """Create each entity with a position and a velocity."""

    @abstractmethod
    def add(self) -> None:
        """Give one litre of fuel to each of the chosen half."""

    @abstractmethod
    def remove(self) -> None:
        """Take the fuel component off them again."""

    @abstractmethod
    def despawn(self) -> None:
        """Destroy every entity."""

    @abstractmethod
    def census(self) -> tuple[int, float, float]:
        """How many entities move, the litres that they hold, and the sum of x over the holders."""
