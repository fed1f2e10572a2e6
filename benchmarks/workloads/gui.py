"""What a GUI of 200 nodes adds to a frame in a window: its step, and its share of the render pass."""

from collections.abc import Mapping
from types import ModuleType

from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

FRAMES, TIMED_FRAMES = 220, 200


def measure(adapter: ModuleType, case: Case) -> Measurement:
    measurement = Measurement({}, {})
    for row, trial in adapter.gui_frames(case.size).items():
        measurement.seconds[row] = run_times(trial, FRAMES)[-TIMED_FRAMES:]
        measurement.answer[row] = trial.answer()["shapes"]
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Every node was drawn."""
    verdict = Verdict()
    for engine, answer in answers.items():
        for row, shapes in answer.items():
            verdict.require(int(shapes) >= case.size, engine, f"'{row}' drew only {shapes} shapes")
    return verdict


WORKLOADS = [Workload("gui", (OURS,), measure, check, fixed_size=200)]
