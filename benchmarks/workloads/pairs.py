"""All overlapping pairs, just after every sphere has been moved by half a metre.

cKDTree builds its tree in every call, inside its time. Serried may keep its index between calls, so the row
that has the workload's name includes bringing that up to date for every sphere. Writing the new positions is
off the clock on both sides. The row `first call` is on a fresh world, where both build from nothing. The row
`unchanged` is a call with nothing moved, and has no peer.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks import scenes
from benchmarks.scenes import Array, Shapes
from benchmarks.timing import repetitions, run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

BRUTE_FORCE_SHAPES = 32
MOVE = 0.5  # metres; more than any margin that a broad phase would keep around a sphere


def measure(kind: str, adapter: ModuleType, case: Case) -> Measurement:
    scene = scenes.shapes(kind, case.size, case.seed)
    elsewhere = _moved(scene, case.seed).position
    moved, first, unchanged, answer = [], [], [], {}
    for _ in repetitions():
        trial, place = adapter.pairs(scene, case.threads)
        first += run_times(trial, 1)
        answer["first_pairs"] = trial.answer()["pairs"]
        # There and back: the first move may pay, once, for learning that these spheres move.
        place(elsewhere)
        run_times(trial, 1)
        answer["pairs_elsewhere"] = trial.answer()["pairs"]
        place(scene.position)
        moved += run_times(trial, 1)
        answer["pairs"] = trial.answer()["pairs"]
        if adapter.__name__.endswith(OURS):
            unchanged += run_times(trial, 1)
            answer["repeated_pairs"] = trial.answer()["pairs"]
        del trial, place
    rows = {"": moved, ", first call": first, ", unchanged": unchanged}
    return Measurement({f"pairs-{kind}{row}": times[1:] for row, times in rows.items() if times}, answer)


def _moved(scene: Shapes, seed: int) -> Shapes:
    offset = MOVE * scenes.directions(np.random.default_rng(seed + 6), len(scene.position))
    return replace(scene, position=(scene.position + offset).astype(np.float32))


def check(kind: str, case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """No pair is false, twice there, or missing, unless float32 cannot tell whether it touches.

    A pair is missing if another engine found it, or brute force did for a sample of the shapes.
    """
    scene, verdict = scenes.shapes(kind, case.size, case.seed), Verdict()
    _check_calls(_Geometry(_moved(scene, case.seed)), answers, ("pairs_elsewhere",), verdict)
    _check_calls(_Geometry(scene), answers, ("first_pairs", "pairs", "repeated_pairs"), verdict)
    verdict.figures = {engine: {"pairs": len(answer["pairs"])} for engine, answer in answers.items()}
    return verdict


def _check_calls(
    geometry: "_Geometry", answers: Mapping[str, Answer], names: tuple[str, ...], verdict: Verdict
) -> None:
    found = {
        (engine, name): geometry.keys(pairs)
        for engine, answer in answers.items()
        for name, pairs in answer.items()
        if name in names
    }
    candidates = np.unique(np.concatenate([geometry.brute_force_sample(), *found.values()]))
    gap, tolerance = geometry.gaps(candidates)
    certain, impossible = candidates[gap < -tolerance], candidates[gap > tolerance]

    for (engine, name), keys in found.items():
        faults = {
            "missing": np.count_nonzero(~np.isin(certain, keys)),
            "that do not overlap": np.count_nonzero(np.isin(keys, impossible)),
            "reported twice": len(keys) - len(np.unique(keys)),
        }
        for fault, count in faults.items():
            verdict.require(count == 0, engine, f"{count} {name.replace('_', ' ')} {fault}")


class _Geometry:
    """Every shape as a box with rounded corners, in float64, so that one formula gives any gap."""

    def __init__(self, scene: Shapes) -> None:
        self.centre = np.vstack([scene.position, scene.box_centre]).astype(np.float64)
        self.half = np.vstack([np.zeros_like(scene.position), scene.box_half_extents]).astype(np.float64)
        self.radius = np.append(scene.radius, np.zeros(len(scene.box_centre)))
        self.count = len(self.centre)

    def keys(self, pairs: Array) -> Array:
        """One integer for each unordered pair."""
        keys: Array = pairs.min(axis=1).astype(np.int64) * self.count + pairs.max(axis=1)
        return keys

    def gaps(self, keys: Array) -> tuple[Array, Array]:
        """The signed distance between the surfaces, and the float32 rounding at that place."""
        a, b = np.divmod(keys, self.count)
        apart = np.abs(self.centre[a] - self.centre[b]) - self.half[a] - self.half[b]
        core_gap = np.linalg.norm(np.maximum(apart, 0), axis=1) + np.minimum(apart.max(axis=1), 0)
        gap = np.where(a == b, np.inf, core_gap - self.radius[a] - self.radius[b])
        scale = np.abs(self.centre[a]).max(axis=1) + self.radius[a] + self.radius[b]
        return gap, 2 * np.finfo(np.float32).eps * scale

    def brute_force_sample(self) -> Array:
        """The keys of all pairs of a few shapes, from the first sphere to the last box."""
        reach = self.half[:, 0] + self.radius
        keys = []
        for shape in np.linspace(0, self.count - 1, BRUTE_FORCE_SHAPES).astype(int):
            near = np.flatnonzero(np.abs(self.centre[:, 0] - self.centre[shape, 0]) <= reach + reach[shape])
            candidates = self.keys(np.column_stack([np.full(len(near), shape), near]))
            keys.append(candidates[self.gaps(candidates)[0] <= 0])
        return np.concatenate(keys)


WORKLOADS = [
    Workload(
        f"pairs-{kind}",
        (OURS, "ckdtree", "ckdtree-serial"),
        partial(measure, kind),
        partial(check, kind),
        caps={"ckdtree-serial": HEADLINE_SIZE},
    )
    for kind in ("uniform", "mixed", "clustered")
]
