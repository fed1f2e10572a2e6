"""Snapshot and restore of a world in mid-simulation, as a game that rolls back would take them."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks import scenes
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

RUNS, WARM_UP = 20, 5
# The gas has a contact to every few bodies. The pile has landed, and has several to each.
SCENES = {"gas": (scenes.gas, 30), "pile": (scenes.pile, 180)}


def measure(adapter: ModuleType, case: Case) -> Measurement:
    measurement = Measurement({}, {})
    for name, (scene, steps) in SCENES.items():
        for action, trial in adapter.rewinding(scene(case.size, case.seed), steps).items():
            row = action if name == "gas" else f"{action}, {name}"
            measurement.seconds[row] = run_times(trial, RUNS)[WARM_UP:]
        measurement.answer |= {f"{name} {key}": value for key, value in trial.answer().items()}
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    verdict = Verdict()
    for engine, answer in answers.items():
        for name in SCENES:
            is_same = np.array_equal(answer[f"{name} first"], answer[f"{name} again"])
            verdict.require(is_same, engine, f"the {name} took another path after a restore")
    return verdict


WORKLOADS = [Workload("snapshot", (OURS,), measure, check, fixed_size=HEADLINE_SIZE)]
