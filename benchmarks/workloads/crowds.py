"""Whole steps of a flock, whose agents each look at their neighbours, and of characters on rough ground.

No peer has either in bulk, so each is held against a frame at 60 Hz.
"""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

SIGHT = 2.0
NEIGHBOURS = 16  # On average, at the start.
CHARACTERS = 10_000
STEPS, TIMED_STEPS = 90, 60


def measure_flock(adapter: ModuleType, case: Case) -> Measurement:
    side = (case.size * 4 / 3 * np.pi * SIGHT**3 / NEIGHBOURS) ** (1 / 3)
    rng = np.random.default_rng(case.seed)
    trial = adapter.flock(rng.uniform(0, side, (case.size, 3)), rng.normal(size=(case.size, 3)), SIGHT)
    return Measurement({"flock": run_times(trial, STEPS)[-TIMED_STEPS:]}, trial.answer())


def check_flock(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """In one more step, a sample of agents count as many neighbours as a k-d tree does."""
    verdict = Verdict()
    for engine, answer in answers.items():
        from scipy.spatial import cKDTree  # Late, since the workers of peers load this module without scipy.

        tree, sample, seen = cKDTree(answer["position"]), answer["position"][:1000], answer["seen"][:1000]
        fewest, most = (
            tree.query_ball_point(sample, SIGHT + each, return_length=True) - 1 for each in (-1e-4, 1e-4)
        )
        verdict.require(
            ((fewest <= seen) & (seen <= most)).all(), engine, "an agent miscounts its neighbours"
        )
        verdict.figures[engine] = {"neighbours": float(answer["seen"].mean())}
    return verdict


def measure_characters(adapter: ModuleType, case: Case) -> Measurement:
    """Hills of up to 40 degrees, with a character to each 9 square metres and a crate to each two of them."""
    rng, across = np.random.default_rng(case.seed), int(np.sqrt(case.size))
    z, x = np.indices((3 * across + 41,) * 2)
    heights = 3 * np.sin(x / 7) * np.cos(z / 9) + rng.uniform(0, 0.2, x.shape)
    spots = rng.permutation(np.indices((across, across)).reshape(2, -1).T) * 3.0 + 20
    angles = rng.uniform(0, 2 * np.pi, len(spots))
    walks = 4 * np.column_stack([np.cos(angles), 0 * angles, np.sin(angles)])
    trial = adapter.characters(heights, spots, walks, spots[::2] + 1.5)
    return Measurement({"characters": run_times(trial, STEPS)[-TIMED_STEPS:]}, trial.answer())


def check_characters(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """They have got somewhere, are on their feet, and are in neither the ground nor a crate."""
    verdict = Verdict()
    for engine, answer in answers.items():
        figures = {name: float(answer[name].mean()) for name in ("travel", "grounded", "blocked")}
        verdict.require(answer["clearance"].min() > 0, engine, "a character is in the ground")
        verdict.require(len(answer["overlaps"]) == 0, engine, "a character is in a crate")
        verdict.require(figures["travel"] > 3 and figures["grounded"] > 0.95, engine, "they do not walk")
        verdict.figures[engine] = figures
    return verdict


WORKLOADS = [
    Workload("flock", (OURS,), measure_flock, check_flock, caps={OURS: 100_000}),
    Workload("characters", (OURS,), measure_characters, check_characters, fixed_size=CHARACTERS),
]
