"""What other shapes cost a gas: the spheres alone, with one capsule among them, and boxes in their place.

The three worlds step in turns, and are timed over steps 31 to 90. A box has the volume of a sphere.
"""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks import quality, scenes
from benchmarks.scenes import RADIUS, Array, Room
from benchmarks.timing import run_in_turns
from benchmarks.trial import Answer, Trial
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

CAPSULE, SPHERES, BOXES = "mixed-gas", "mixed-gas, spheres alone", "mixed-gas, boxes"
BOX_HALF = RADIUS * (np.pi / 6) ** (1 / 3)
CAPSULE_RADIUS, CAPSULE_HALF_HEIGHT = 0.3, 0.2
STEPS, TIMED_STEPS = 90, 60


def measure(adapter: ModuleType, case: Case) -> Measurement:
    room = scenes.gas(case.size, case.seed)
    trials: dict[str, Trial] = {
        CAPSULE: adapter.simulation(room, case.threads, capsule_at=_open_place(room, case.seed)),
        SPHERES: adapter.simulation(room, case.threads),
        BOXES: adapter.simulation(room, case.threads, box_half=BOX_HALF),
    }
    times = run_in_turns(trials, STEPS, TIMED_STEPS)
    return Measurement(times, {row: trial.answer()["position"] for row, trial in trials.items()})


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """In each gas the bodies stay inside, move, and get in each other's way."""
    room, verdict = scenes.gas(case.size, case.seed), Verdict()
    free_flight = scenes.GAS_SPEED * STEPS * scenes.DT
    for engine, answer in answers.items():
        figures = verdict.figures[engine] = {}
        for row, word in (SPHERES, "spheres"), (CAPSULE, "with a capsule"), (BOXES, "boxes"):
            travel = float(np.linalg.norm(answer[row] - room.position, axis=1).mean())
            figures[f"travel, {word} m"] = travel
            verdict.require(quality.escaped(room, answer[row]) == 0, engine, f"a body escaped from '{row}'")
            verdict.require(
                0.2 * free_flight < travel < 0.75 * free_flight,
                engine,
                f"in '{row}' bodies got {travel:.2f} m, where free flight is {free_flight:.2f} m",
            )
        verdict.require((answer[CAPSULE] != answer[SPHERES]).any(), engine, "nothing hit the capsule")
    return verdict


def _open_place(room: Room, seed: int) -> Array:
    """Of some places near the middle, the farthest from any sphere."""
    places = room.extent * np.random.default_rng(seed + 13).uniform(0.25, 0.75, (32, 3))
    return max(places, key=lambda place: np.linalg.norm(room.position - place, axis=1).min())


WORKLOADS = [Workload(CAPSULE, (OURS,), measure, check, fixed_size=HEADLINE_SIZE)]
