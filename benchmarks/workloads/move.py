"""One system that adds velocity times dt to every position."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks import scenes
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

STEPS = 60
TIMED_STEPS = 50
TOLERANCE = 1e-3  # metres: sixty float32 roundings at 100 m, and far less than one step's travel


def measure(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.move(scenes.crowd(case.size, case.seed))
    times = run_times(trial, STEPS)
    return Measurement({"move": times[-TIMED_STEPS:]}, trial.answer())


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Every entity ends where its straight line does."""
    crowd = scenes.crowd(case.size, case.seed)
    expected = crowd.position + crowd.velocity.astype(np.float64) * STEPS * scenes.DT
    verdict = Verdict()
    for engine, answer in answers.items():
        error = np.abs(answer["position"] - expected).max()
        verdict.require(error <= TOLERANCE, engine, f"an entity ends {error:.3g} m from where it should")
    return verdict


WORKLOADS = [Workload("move", (OURS, "numba", "esper"), measure, check)]
