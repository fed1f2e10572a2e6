"""A whole frame of lit cubes that all move: the move, the drawing, and reading the pixels back.

In `draw` a peer may instance them by hand, and in `objects` each cube is an object of its own.
"""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from benchmarks.scenes import Array
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

SIZE, FIELD_OF_VIEW = (960, 540), 60  # Pixels, and degrees from bottom to top. The eye is at the origin.
NEAR, FAR = 1.0, 500.0
WARM_UP, FRAMES = 2, 10
OBJECTS = 10_000


@dataclass(frozen=True)
class Cubes:
    position: Array
    step: Array  # Each one's move in a frame.
    side: float


def cubes(case: Case) -> Cubes:
    """All are in view, and they cover about half of it whatever their number."""
    rng = np.random.default_rng(case.seed)
    position = rng.uniform((-50, -28, -110), (50, 28, -60), (case.size, 3)).astype(np.float32)
    return Cubes(position, rng.uniform(-0.1, 0.1, (case.size, 3)).astype(np.float32), 70 / case.size**0.5)


def measure(name: str, adapter: ModuleType, case: Case) -> Measurement:
    trial, device = (adapter.instanced_frames if name == "draw" else adapter.object_frames)(cubes(case))
    times = run_times(trial, WARM_UP + FRAMES)[WARM_UP:]
    answer = trial.answer()
    measurement = Measurement(
        {name: times}, {"lit": answer["pixels"][..., :3].max(axis=2) > 0}, device=device
    )
    if name == "draw" and "cpu_seconds" in answer:
        measurement.seconds["draw, CPU time"] = answer["cpu_seconds"][WARM_UP:].tolist()
    return measurement


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Each cube's centre is on a lit pixel, and the engines cover the same pixels."""
    scene, verdict, (width, height) = cubes(case), Verdict(), SIZE
    x, y, z = (scene.position + scene.step * (WARM_UP + FRAMES)).T
    reach = height / 2 / np.tan(np.radians(FIELD_OF_VIEW / 2)) / -z
    rows, columns = (height / 2 - y * reach).astype(int), (width / 2 + x * reach).astype(int)
    first = next(iter(answers.values()))["lit"]
    for engine, answer in answers.items():
        lit = answer["lit"]
        verdict.figures[engine] = {"covered %": 100 * lit.mean()}
        verdict.require(
            lit[rows, columns].mean() > 0.95 and lit.mean() < 0.6, engine, "the cubes are misplaced"
        )
        verdict.require((lit == first).mean() > 0.99, engine, "it covers other pixels than the first engine")
    return verdict


WORKLOADS = [
    Workload(name, engines, functools.partial(measure, name), check, caps=dict.fromkeys(engines, cap))
    for name, engines, cap in (
        ("draw", (OURS, "pygfx"), HEADLINE_SIZE),
        ("objects", (OURS, "pygfx", "panda3d"), OBJECTS),
    )
]
