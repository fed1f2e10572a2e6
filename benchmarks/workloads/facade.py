"""What the classes of a game cost: a tick of entities that step or only wait, and one test of two masks."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

STEPPERS, TICKS, WARM_UP = 10_000, 330, 30
MASK_TESTS = 2000


def periods(case: Case) -> np.ndarray:
    """From one second to ten."""
    return np.random.default_rng(case.seed).integers(60, 601, case.size)


def mask_places(case: Case) -> np.ndarray:
    return np.random.default_rng(case.seed).uniform(0, 2, (MASK_TESTS, 2, 3))


def measure(adapter: ModuleType, case: Case) -> Measurement:
    measurement = Measurement({}, {})
    trials = {"facade": adapter.waiting_entities(periods(case)), **adapter.stepping_entities(STEPPERS)}
    for row, trial in (trials | {"facade, mask test": adapter.mask_tests(mask_places(case))}).items():
        is_masks = row == "facade, mask test"
        times = run_times(trial, 2 * WARM_UP if is_masks else TICKS)[WARM_UP:]
        measurement.seconds[row] = [time / MASK_TESTS if is_masks else time for time in times]
        measurement.answer[row] = trial.answer()["counts"]
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    box, ball = mask_places(case).transpose(1, 0, 2)
    meets = np.linalg.norm(np.maximum(abs(ball - box) - 0.5, 0), axis=1) <= 0.5
    expected, verdict = {"facade": TICKS // periods(case), "facade, mask test": meets}, Verdict()
    for engine, answer in answers.items():
        for row, counts in answer.items():
            verdict.require((counts == expected.get(row, TICKS)).all(), engine, f"'{row}' counted wrongly")
    return verdict


WORKLOADS = [Workload("facade", (OURS,), measure, check, fixed_size=HEADLINE_SIZE)]
