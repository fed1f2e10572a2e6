"""A system that matches no entity: the time of a step with a hundred of them, over a hundred."""

from collections.abc import Mapping
from types import ModuleType

from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

STEPS = 1100
TIMED_STEPS = 1000


def measure(adapter: ModuleType, case: Case) -> Measurement:
    measurement = Measurement({}, {})
    for row, trial in adapter.idle_systems(case.size).items():
        times = run_times(trial, STEPS)[-TIMED_STEPS:]
        measurement.seconds[row] = [time / case.size for time in times]
        measurement.answer[row] = trial.answer()["litres"]
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """The systems were all in the schedule: once given an empty tank, each adds a litre to it."""
    verdict = Verdict()
    for engine, answer in answers.items():
        for row, litres in answer.items():
            verdict.require(litres == case.size, engine, f"{litres} of {case.size} '{row}' systems woke up")
    return verdict


WORKLOADS = [Workload("idle", (OURS, "esper"), measure, check, fixed_size=100)]
