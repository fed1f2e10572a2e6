"""What it costs to spread the same bodies over 512 tables, by giving them different sets of tags.

Three pairs of worlds step in turns, one of each pair with a single table:

- physics, with 5,120 spheres that roll on the ground;
- one compiled system, which moves as many entities;
- both, with ten spheres, after the 5,120 have been stepped and despawned. The other world never had them,
  and so few are left that any cost of the empty tables shows.
"""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks.scenes import DT, RADIUS, Array
from benchmarks.timing import run_in_turns
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

TABLES, BODIES, SURVIVORS = 512, 5120, 10
SPEED = 1.0
STEPS, TIMED_STEPS = 230, 200
PHYSICS = "tables", "tables, one"
SYSTEM = "tables, compiled system", "tables, compiled system, one"
EMPTIED = "tables, emptied", "tables, never made"


def places(count: int) -> Array:
    """On the ground, and apart."""
    x, z = np.divmod(np.arange(count), int(np.ceil(np.sqrt(count))))
    return np.column_stack([2 * x, np.full(count, RADIUS), 2 * z])


def measure(adapter: ModuleType, case: Case) -> Measurement:
    position, survivors = places(case.size), places(SURVIVORS)
    spread = np.random.default_rng(case.seed + 15).permutation(case.size) % TABLES
    together = np.zeros_like(spread)
    pairs = {
        PHYSICS: [adapter.tagged_bodies(position, table) for table in (spread, together)],
        SYSTEM: [adapter.tagged_movers(position, table) for table in (spread, together)],
        EMPTIED: [adapter.after_despawning(survivors, table) for table in (spread, spread[:0])],
    }
    measurement = Measurement({}, {})
    for rows, pair in pairs.items():
        trials = dict(zip(rows, pair, strict=True))
        measurement.seconds |= run_in_turns(trials, STEPS, TIMED_STEPS)
        measurement.answer |= {row: trial.answer()["position"] for row, trial in trials.items()}
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Everything has moved along the ground, and the tables made no difference to where it ends."""
    verdict = Verdict()
    for engine, answer in answers.items():
        for (many, one), count in (PHYSICS, case.size), (SYSTEM, case.size), (EMPTIED, SURVIVORS):
            travel = answer[many] - places(count)
            moved = (travel[:, 0] > 0.5 * SPEED * STEPS * DT) & (abs(travel[:, 1]) < 0.05)
            verdict.require(moved.all(), engine, f"in '{many}' not everything moved along the ground")
            same = np.allclose(answer[many], answer[one], rtol=0, atol=0.01)
            verdict.require(same, engine, f"'{many}' and '{one}' end differently")
    return verdict


WORKLOADS = [Workload("tables", (OURS,), measure, check, fixed_size=BODIES)]
