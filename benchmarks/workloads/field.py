"""Reading one field of one entity from Python. The time is per read, with the loop around it."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks.scenes import Array
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

PASSES = 210
TIMED_PASSES = 200


def measure(adapter: ModuleType, case: Case) -> Measurement:
    measurement = Measurement({}, {})
    for row, trial in adapter.field_reads(*_litres_and_order(case)).items():
        times = run_times(trial, PASSES)[-TIMED_PASSES:]
        measurement.seconds[row] = [time / case.size for time in times]
        measurement.answer[row] = trial.answer()["litres"]
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Each way of reading gives what was stored."""
    litres, order = _litres_and_order(case)
    verdict = Verdict()
    for engine, answer in answers.items():
        for row, values in answer.items():
            verdict.require(np.array_equal(values, litres[order]), engine, f"'{row}' read other values")
    return verdict


def _litres_and_order(case: Case) -> tuple[Array, Array]:
    rng = np.random.default_rng(case.seed)
    return rng.uniform(0, 50, case.size).astype(np.float32), rng.permutation(case.size)


WORKLOADS = [Workload("field", (OURS, "esper"), measure, check, fixed_size=1000)]
