"""Spawn, add a component to a random half, remove it, despawn: in bulk, and one entity at a time."""

from collections.abc import Mapping
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks import scenes
from benchmarks.timing import repetitions, seconds
from benchmarks.trial import Answer, Cycle
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

PHASES = ("spawn", "add", "remove", "despawn")


def measure(style: str, adapter: ModuleType, case: Case) -> Measurement:
    crowd = scenes.crowd(case.size, case.seed)
    totals = []
    for _ in repetitions():
        cycle: Cycle = adapter.cycle(crowd, bulk=style == "bulk")
        times, censuses = [], []
        for phase in PHASES:
            times.append(seconds(getattr(cycle, phase)))
            censuses.append(cycle.census())
        totals.append(sum(times))
        del cycle
    return Measurement({f"cycle-{style}": totals[1:]}, {"census": np.array(censuses)})


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """After each phase the right entities are alive, and the right ones hold fuel."""
    crowd = scenes.crowd(case.size, case.seed)
    fuelled = (case.size, len(crowd.chosen), float(crowd.position[crowd.chosen, 0].sum(dtype=np.float64)))
    expected = [(case.size, 0, 0.0), fuelled, (case.size, 0, 0.0), (0, 0, 0.0)]
    verdict = Verdict()
    for engine, answer in answers.items():
        for phase, census, right in zip(PHASES, answer["census"], expected, strict=True):
            verdict.require(
                np.allclose(census, right, rtol=1e-10),
                engine,
                f"after {phase}, (entities, litres, sum of x) is {tuple(census.tolist())}, not {right}",
            )
    return verdict


WORKLOADS = [
    Workload("cycle-bulk", (OURS, "esper"), partial(measure, "bulk"), check, caps={"esper": HEADLINE_SIZE}),
    Workload(
        "cycle-single",
        (OURS, "esper"),
        partial(measure, "single"),
        check,
        caps={OURS: HEADLINE_SIZE, "esper": HEADLINE_SIZE},
    ),
]
