"""What things at rest add to the cost of one small act.

`resting-acts` times a step plus one act, in turns, in a world of 100,000 things and in one of a hundredth as
many. Half are static props, and half are sleeping bodies. Each run acts on another thing, and whatever it
woke falls asleep again off the clock. `Space.refresh` is timed without the step before it.

`resting-ray` times one `sr.raycast` among props that have not changed since the last.
"""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks.scenes import Array
from benchmarks.timing import run_in_turns, run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

ACTS = "ray", "overlap", "impulse", "teleport", "spawn and despawn", "Space.refresh"
FEWER = 100
RUNS, TIMED_RUNS = 70, 60
PROPS, RAYS, TIMED_RAYS = 50_000, 1100, 1000
HALF, PITCH = 0.5, 3.0  # of the cubes, and of the grid that they stand on


def rows(act: str) -> tuple[str, str]:
    """The rows of the large world and the small one."""
    return f"resting, {act}", f"resting, {act}, 1% of the things"


def places(count: int, seed: int) -> Array:
    """The centres of cubes that stand apart on the ground, in no spatial order."""
    across = int(np.ceil(np.sqrt(count)))
    x, z = np.divmod(np.random.default_rng(seed + 14).permutation(count), across)
    return np.column_stack([(x - across / 2) * PITCH, np.full(count, HALF), (z - across / 2) * PITCH])


def measure_acts(adapter: ModuleType, case: Case) -> Measurement:
    layouts = (np.array_split(places(count, case.seed), 2) for count in (case.size, case.size // FEWER))
    worlds = [adapter.acts_at_rest(props, sleepers) for props, sleepers in layouts]
    measurement = Measurement({}, {})
    for act in ACTS:
        trials = {row: acts[act] for row, acts in zip(rows(act), worlds, strict=True)}
        measurement.seconds |= run_in_turns(trials, RUNS, TIMED_RUNS)
        for row, trial in trials.items():
            measurement.answer |= {f"{row}: {claim}": holds for claim, holds in trial.answer().items()}
    return measurement


def measure_ray(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.ray_at_rest(places(case.size, case.seed))
    return Measurement({"resting-ray": run_times(trial, RAYS)[-TIMED_RAYS:]}, trial.answer())


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """An answer says of each claim, such as that the ray hit its prop, whether it held."""
    verdict = Verdict()
    for engine, answer in answers.items():
        for claim, holds in answer.items():
            verdict.require(holds.all(), engine, f"'{claim}' does not hold")
    return verdict


WORKLOADS = [
    Workload("resting-acts", (OURS,), measure_acts, check, fixed_size=HEADLINE_SIZE),
    Workload("resting-ray", (OURS,), measure_ray, check, fixed_size=PROPS),
]
