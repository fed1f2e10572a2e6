"""A whole physics step of an elastic gas, timed over steps 31 to 60."""

from collections.abc import Mapping
from types import ModuleType

import numpy as np

from benchmarks import quality, scenes
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

STEPS = 60
TIMED_STEPS = 30
LONG_RUN_STEPS = 600
LONG_RUN_ENERGY = f"energy at step {LONG_RUN_STEPS} %"

# Jolt's damping, which its binding cannot turn off, takes a tenth of the energy in 60 steps.
ENERGY_TOLERANCE_PERCENT = {"jolt": 15.0}
DEFAULT_ENERGY_TOLERANCE_PERCENT = 5.0
TRAVEL_TOLERANCE = 0.15


def measure(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.simulation(scenes.gas(case.size, case.seed), case.threads)
    times = run_times(trial, STEPS)
    answer = trial.answer()
    if adapter.__name__.endswith(OURS) and case.size <= HEADLINE_SIZE:
        run_times(trial, LONG_RUN_STEPS - STEPS)
        answer |= {f"late_{name}": values for name, values in trial.answer().items()}
    return Measurement({"gas": times[-TIMED_STEPS:]}, answer)


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Paths diverge, so compare statistics: energy, escapes, and how far a sphere gets."""
    room = scenes.gas(case.size, case.seed)
    free_flight = scenes.GAS_SPEED * STEPS * scenes.DT
    verdict = Verdict()
    for engine, answer in answers.items():
        energy = quality.energy_change(room, answer["velocity"])
        escaped = quality.escaped(room, answer["position"])
        travel = float(np.linalg.norm(answer["position"] - room.position, axis=1).mean())
        figures = verdict.figures[engine] = {f"energy at step {STEPS} %": energy, "travel m": travel}
        if "late_velocity" in answer:
            figures[LONG_RUN_ENERGY] = quality.energy_change(room, answer["late_velocity"])
            escaped = max(escaped, quality.escaped(room, answer["late_position"]))
        figures["escaped"] = escaped

        tolerance = ENERGY_TOLERANCE_PERCENT.get(engine, DEFAULT_ENERGY_TOLERANCE_PERCENT)
        verdict.require(abs(energy) <= tolerance, engine, f"the energy changed by {energy:+.1f}%")
        verdict.require(escaped == 0, engine, f"{escaped} spheres escaped")
        # Spheres that stand still, or pass through each other, keep their energy too.
        verdict.require(
            0.2 * free_flight < travel < 0.75 * free_flight,
            engine,
            f"spheres got {travel:.2f} m from their start, where free flight is {free_flight:.2f} m",
        )

    typical = float(np.median([figures["travel m"] for figures in verdict.figures.values()]))
    for engine, figures in verdict.figures.items():
        verdict.require(
            abs(figures["travel m"] - typical) <= TRAVEL_TOLERANCE * typical,
            engine,
            f"spheres got {figures['travel m']:.2f} m from their start; the engines' median is {typical:.2f}",
        )
    return verdict


WORKLOADS = [
    Workload(
        "gas", (OURS, "rapier", "jolt"), measure, check, caps={"rapier": HEADLINE_SIZE, "jolt": HEADLINE_SIZE}
    )
]
