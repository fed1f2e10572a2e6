"""Mixing a second of 256 looping voices, each resampled to its own pitch; and keeping a device fed."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from benchmarks.scenes import Array
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

RATE, RECORDED_RATE = 48_000, 44_100
HERTZ, SPACING = 1024, 8  # Voice n sounds at HERTZ + n * SPACING.
RUNS = 8


@dataclass(frozen=True)
class Choir:
    recordings: Array  # A second of one tone for each voice, so that none finds its samples in the cache.
    pitch: Array
    volume: Array


def choir(case: Case) -> Choir:
    rng = np.random.default_rng(case.seed)
    angles = 2 * np.pi * (HERTZ * np.arange(RECORDED_RATE) / RECORDED_RATE + rng.random((case.size, 1)))
    pitch = 1 + np.arange(case.size) * SPACING / HERTZ
    return Choir(np.sin(angles).astype(np.float32), pitch, rng.uniform(0.2, 1, case.size) / case.size)


def measure(adapter: ModuleType, case: Case) -> Measurement:
    scene, measurement = choir(case), Measurement({}, {})
    for row, trial in adapter.mixing(scene).items():
        measurement.seconds[row] = run_times(trial, RUNS + 1)[1:]
        measurement.answer[row] = trial.answer()["mix"]
    if hasattr(adapter, "sound_steps"):
        for row, trial in adapter.sound_steps(scene).items():
            measurement.seconds[row] = run_times(trial, 220)[20:]
        measurement.seconds |= {row: [late] for row, late in adapter.lateness(scene).items()}
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Every voice is in the spectrum. With no effects it is at its own level, whatever the law of panning."""
    verdict, volume = Verdict(), choir(case).volume
    for engine, answer in answers.items():
        for row, mix in answer.items():
            spectrum = abs(np.fft.rfft(mix.sum(axis=1) * np.hanning(RATE)))
            levels = spectrum[HERTZ::SPACING][: case.size] / volume
            between = spectrum[HERTZ + SPACING // 2 :: SPACING][: case.size] / volume
            verdict.require((levels > 5 * between).all(), engine, f"a voice is missing from '{row}'")
            if row == "sound":
                verdict.require(levels.max() < 1.05 * levels.min(), engine, "the voices' levels are wrong")
    return verdict


WORKLOADS = [Workload("sound", (OURS, "openal"), measure, check, fixed_size=256)]
