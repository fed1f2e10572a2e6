"""The clock, and the rule for how often to repeat."""

import gc
import statistics
import time
from collections.abc import Callable, Iterator, Mapping

from benchmarks.trial import Answer, Trial

FEWEST_REPETITIONS = 3
MOST_REPETITIONS = 30
REPETITION_BUDGET_SECONDS = 3.0
RUNS_IN_A_TURN = 10


def collected_seconds(call: Callable[[], object]) -> float:
    """Time one call with the cycle collector as it is, since a game pays for that too."""
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def seconds(call: Callable[[], object]) -> float:
    """Time one call with the cycle collector paused, as `timeit` does."""
    gc.disable()
    try:
        return collected_seconds(call)
    finally:
        gc.enable()


def median_seconds(call: Callable[[], object], repeats: int, warm_ups: int = 0) -> float:
    return statistics.median([collected_seconds(call) for _ in range(warm_ups + repeats)][warm_ups:])


def run_times(trial: Trial, count: int) -> list[float]:
    """Run a trial `count` times, and give the time of each."""
    times = []
    for _ in range(count):
        trial.prepare()
        times.append(seconds(trial.run))
    return times


def run_in_turns(trials: Mapping[str, Trial], count: int, timed: int) -> dict[str, list[float]]:
    """Run each trial `count` times, and give the last `timed` times of each.

    They take turns, so that a busy spell on the machine slows all alike. A turn is several runs long, so
    that most find their own data in the caches.
    """
    times: dict[str, list[float]] = {row: [] for row in trials}
    for done in range(0, count, RUNS_IN_A_TURN):
        for row, trial in trials.items():
            times[row] += run_times(trial, min(RUNS_IN_A_TURN, count - done))
    return {row: samples[-timed:] for row, samples in times.items()}


def repetitions() -> Iterator[int]:
    """Count from 0 until the budget is spent. Repetition 0 is a warm-up, for the caller to drop."""
    yield 0
    deadline = time.perf_counter() + REPETITION_BUDGET_SECONDS
    for repetition in range(1, MOST_REPETITIONS + 1):
        if repetition > FEWEST_REPETITIONS and time.perf_counter() > deadline:
            return
        # Worlds are full of cycles; the last one must not count towards the peak of the next.
        gc.collect()
        yield repetition


def cold_and_repeated(build: Callable[[], Trial]) -> tuple[list[float], list[float], Answer]:
    """Time the first and the second run on each of several fresh trials.

    The answer holds the last trial's arrays twice: after its first run, and, with "repeated_"
    before each name, after its second.
    """
    cold, repeated = [], []
    answer: Answer = {}
    for _ in repetitions():
        trial = build()
        cold += run_times(trial, 1)
        answer = trial.answer()
        repeated += run_times(trial, 1)
        answer |= {f"repeated_{name}": values for name, values in trial.answer().items()}
        del trial
    return cold[1:], repeated[1:], answer
