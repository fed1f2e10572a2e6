"""Two armies of units that see, choose, steer and shoot from turrets, with ten shots in flight for each."""

from collections.abc import Mapping
from types import ModuleType

from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

UNITS, PROJECTILES = 5_000, 50_000
WARM_UP, STEPS = 150, 120


def measure(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.battle(case.size, case.seed, case.threads)
    run_times(trial, WARM_UP)
    before = trial.answer()
    seconds = run_times(trial, STEPS)
    return Measurement(
        {"battle": seconds}, trial.answer() | {f"first {key}": each for key, each in before.items()}
    )


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    verdict = Verdict()
    for engine, answer in answers.items():
        flying = min(len(answer["first shots"]), len(answer["shots"]))
        verdict.require(flying >= PROJECTILES, engine, f"only {flying:,} projectiles are in flight")
        verdict.require(len(answer["health"]) == UNITS, engine, "units are missing")
        verdict.require((answer["health"] < answer["first health"]).mean() > 0.5, engine, "few units are hit")
        moved = (answer["position"] != answer["first position"]).any(axis=1)
        verdict.require(moved.mean() > 0.9, engine, "the units stand still")
    return verdict


WORKLOADS = [Workload("battle", (OURS,), measure, check, fixed_size=UNITS)]
