"""A whole physics step of a pile with every body awake, timed over steps 211 to 240."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks import quality, scenes
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

STEPS = 240
TIMED_STEPS = 30
MEAN_DEPTH = "mean depth %"
MAX_DEPTH = "max depth %"

# These tell a pile from a collapse. Whether ours is as firm as Rapier's is a target instead.
MEAN_DEPTH_LIMIT_PERCENT = 10.0
MAX_DEPTH_LIMIT_PERCENT = 50.0
HEIGHT_TOLERANCE = 0.1


def measure(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.simulation(scenes.pile(case.size, case.seed), case.threads)
    times = run_times(trial, STEPS)
    return Measurement({"pile": times[-TIMED_STEPS:]}, trial.answer())


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Each pile has fallen, holds its spheres apart and inside, and is as high as the others."""
    room = scenes.pile(case.size, case.seed)
    start_height = float(room.position[:, 1].mean(dtype=np.float64))
    verdict = Verdict()
    for engine, answer in answers.items():
        mean_depth, max_depth = quality.penetration(answer["position"])
        escaped = quality.escaped(room, answer["position"])
        height = float(answer["position"][:, 1].mean(dtype=np.float64))
        verdict.figures[engine] = {
            MEAN_DEPTH: mean_depth,
            MAX_DEPTH: max_depth,
            "height m": height,
            "energy J": quality.kinetic_energy(answer["velocity"]),
            "escaped": escaped,
        }
        verdict.require(escaped == 0, engine, f"{escaped} spheres escaped")
        verdict.require(height < 0.95 * start_height, engine, "the pile has not fallen")
        verdict.require(
            mean_depth <= MEAN_DEPTH_LIMIT_PERCENT and max_depth <= MAX_DEPTH_LIMIT_PERCENT,
            engine,
            f"spheres overlap by {mean_depth:.1f}% of the radius on average and {max_depth:.1f}% at most",
        )

    typical = float(np.median([figures["height m"] for figures in verdict.figures.values()]))
    for engine, figures in verdict.figures.items():
        verdict.require(
            abs(figures["height m"] - typical) <= HEIGHT_TOLERANCE * typical,
            engine,
            f"the mean height is {figures['height m']:.2f} m; the engines' median is {typical:.2f}",
        )
    return verdict


WORKLOADS = [
    Workload(
        "pile",
        (OURS, "rapier", "jolt"),
        measure,
        check,
        caps={"rapier": HEADLINE_SIZE, "jolt": HEADLINE_SIZE},
    )
]
