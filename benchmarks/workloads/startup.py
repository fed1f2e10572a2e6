"""From `import serried` to the end of the first physics step, in a fresh process each time."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks.scenes import DT
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

WARM_RUNS = 5


def measure(adapter: ModuleType, case: Case) -> Measurement:
    command = [sys.executable, "-m", "benchmarks.first_step", str(case.size)]
    with tempfile.TemporaryDirectory() as empty_cache:
        environment = os.environ | {"SERRIED_CACHE_DIR": empty_cache}
        cold, *warm = [
            json.loads(subprocess.check_output(command, env=environment).splitlines()[-1])
            for _ in range(1 + WARM_RUNS)
        ]
    measurement = Measurement({}, {})
    for row, runs in {"startup": warm, "startup, empty cache": [cold]}.items():
        measurement.seconds[row] = [run["seconds"] for run in runs]
        measurement.peak_bytes[row] = max(run["peak_bytes"] for run in runs)
        measurement.answer[row] = np.array(runs[-1]["fall_speed"])
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """The step was a real one: spheres in the air fall, and spheres on the floor do not."""
    free_fall = 9.81 * DT
    verdict = Verdict()
    for engine, answer in answers.items():
        for row, speed in answer.items():
            on_floor, in_air = speed[0::2], speed[1::2]
            verdict.require(np.allclose(in_air, free_fall, rtol=0.05), engine, f"'{row}' has no free fall")
            verdict.require(np.all(on_floor < free_fall / 2), engine, f"'{row}' has no floor")
    return verdict


WORKLOADS = [Workload("startup", (OURS,), measure, check, fixed_size=1000)]
