"""Load a file of named entities, each with a kind, a position and a velocity, into an empty world."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType

import numpy as np

from benchmarks import scenes
from benchmarks.timing import repetitions, run_times
from benchmarks.trial import Answer, Trial
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload


def measure(adapter: ModuleType, case: Case) -> Measurement:
    with tempfile.TemporaryDirectory() as folder:
        trial: Trial = adapter.level(scenes.crowd(case.size, case.seed), Path(folder))
        times = [run_times(trial, 1)[0] for _ in repetitions()]
        return Measurement({"level": times[1:]}, trial.answer())


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    crowd, verdict = scenes.crowd(case.size, case.seed), Verdict()
    litres = np.zeros(case.size)
    litres[crowd.chosen] = 40
    for engine, answer in answers.items():
        for name, right in ("position", crowd.position), ("velocity", crowd.velocity), ("litres", litres):
            is_equal = np.array_equal(answer[name].astype(np.float32), right.astype(np.float32))
            verdict.require(is_equal, engine, f"the loaded {name} is not the file's")
    return verdict


WORKLOADS = [Workload("level", (OURS, "esper"), measure, check, caps={"esper": HEADLINE_SIZE})]
