"""The closest hit of as many rays as there are spheres, none of which moves.

Building the tree is outside the compared time on both sides. The peers build theirs beforehand, and Serried
keeps what it built in its first call, so the row `rays` is the second call on each fresh world. Our first
call, which includes the build, is a row of its own that has no peer.
"""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks import scenes
from benchmarks.scenes import RADIUS, Rays
from benchmarks.timing import cold_and_repeated
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

TOLERANCE = 2e-3  # metres
BRUTE_FORCE_RAYS = 64
MOST_DISPUTES_SETTLED = 500
DISPUTED_FRACTION_LIMIT = 0.005


def measure(adapter: ModuleType, case: Case) -> Measurement:
    scene = scenes.rays(case.size, case.seed)
    cold, repeated, answer = cold_and_repeated(lambda: adapter.rays(scene, case.threads))
    rows = {"rays": repeated}
    if adapter.__name__.endswith(OURS):
        rows["rays, first call"] = cold
    return Measurement(rows, answer)


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Distances are equal within the tolerance. Brute force settles disputes, and checks a sample."""
    scene = scenes.rays(case.size, case.seed)
    found = [(engine, distance) for engine, answer in answers.items() for distance in answer.values()]
    reference = found[0][1]
    alike = [np.isclose(distance, reference, rtol=0, atol=TOLERANCE) for _, distance in found]
    disputed = np.flatnonzero(~np.all(alike, axis=0))
    examined = np.union1d(disputed[:MOST_DISPUTES_SETTLED], np.arange(min(BRUTE_FORCE_RAYS, case.size)))
    nearest, farthest = np.array([_allowed_distances(scene, ray) for ray in examined]).T

    verdict = Verdict()
    verdict.require(
        len(disputed) <= 2 + DISPUTED_FRACTION_LIMIT * case.size,
        ", ".join(answers),
        f"they differ on {len(disputed)} rays",
    )
    for engine, distance in found:
        wrong = examined[~((nearest <= distance[examined]) & (distance[examined] <= farthest))]
        verdict.require(len(wrong) == 0, engine, f"{len(wrong)} wrong distances, as for rays {wrong[:3]}")
        verdict.figures[engine] = {"hits": int(np.count_nonzero(np.isfinite(distance)))}
    return verdict


def _allowed_distances(scene: Rays, ray: int) -> tuple[float, float]:
    """The hits on slightly larger and slightly smaller spheres: a grazing ray may go either way."""
    direction = scene.direction[ray].astype(np.float64)
    offset = scene.centre - scene.origin[ray].astype(np.float64)
    along = offset @ (direction / np.linalg.norm(direction))
    miss_squared = np.einsum("ij,ij->i", offset, offset) - along**2

    def first_hit(radius: float) -> float:
        crossed = miss_squared <= radius**2
        middle, half_chord = along[crossed], np.sqrt(radius**2 - miss_squared[crossed])
        entry = np.maximum(middle - half_chord, 0)[middle + half_chord >= 0]
        return float(entry[entry <= scene.max_distance].min(initial=np.inf))

    return first_hit(RADIUS + TOLERANCE) - TOLERANCE, first_hit(RADIUS - TOLERANCE) + TOLERANCE


WORKLOADS = [
    Workload(
        "rays",
        (OURS, "rapier", "jolt"),
        measure,
        check,
        caps={"rapier": HEADLINE_SIZE, "jolt": HEADLINE_SIZE},
    )
]
