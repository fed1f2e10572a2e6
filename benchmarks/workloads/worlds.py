"""Many small worlds, in each of which 16 rough spheres are thrown into a tray, for two seconds."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from benchmarks.scenes import RADIUS, Array, Room
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

WORLDS, BODIES, STEPS = 4096, 16, 120
# The peers run one world after another, so a sample gives their rate, and their times are scaled up from it.
PEER_SAMPLE = 128
RUNS = 3
SIDE, HEIGHT = 3.6, 8.0


@dataclass(frozen=True)
class Trays:
    room: Room  # Its position and velocity have an axis of worlds in front.
    steps: int


def trays(count: int, seed: int) -> Trays:
    """Four loose layers of four. They come to rest in two."""
    place, speed = (
        np.random.default_rng(seed + 9).uniform(-1, 1, (WORLDS, 2, BODIES, 3))[:count].swapaxes(0, 1)
    )
    layer, row, column = np.unravel_index(np.arange(BODIES), (4, 2, 2))
    sites = np.c_[(row + 0.5) * SIDE / 2, 0.6 + 1.15 * layer, (column + 0.5) * SIDE / 2]
    position, velocity = (sites + place * (0.35, 0.05, 0.35)).astype(np.float32), speed.astype(np.float32)
    extent = np.array([SIDE, HEIGHT, SIDE])
    return Trays(Room(position, velocity, extent, gravity=-9.81, friction=0.5, restitution=0.0), STEPS)


def measure(adapter: ModuleType, case: Case) -> Measurement:
    count = case.size if adapter.__name__.endswith(OURS) else PEER_SAMPLE
    runs = list(adapter.many_worlds(trays(count, case.seed), case.threads, RUNS + 1))[1:]
    times = [seconds / STEPS * case.size / count for seconds, _ in runs]
    return Measurement({"worlds": times}, {"position": runs[-1][1]})


def _deepest_overlaps(position: Array) -> Array:
    """By world, among the spheres and with the tray, in percent of the radius."""
    apart = np.linalg.norm(position[:, :, None] - position[:, None], axis=-1) + np.eye(BODIES) * SIDE
    clear = np.minimum(position, (SIDE, HEIGHT, SIDE) - position).min(axis=(1, 2))
    return np.maximum(2 * RADIUS - apart.min(axis=(1, 2)), RADIUS - clear) / RADIUS * 100


def check(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Paths diverge, so compare how high the heaps stand, and how far their spheres overlap."""
    verdict = Verdict()
    heights = {engine: float(answer["position"][..., 1].mean()) for engine, answer in answers.items()}
    for engine, answer in answers.items():
        depths, height = _deepest_overlaps(answer["position"]), heights[engine]
        verdict.figures[engine] = {"height m": height, "deepest in a world, mean %": float(depths.mean())}
        verdict.require(depths.max() < 50, engine, "spheres passed through each other or the tray")
        is_typical = 0.6 < height < 1.2 and abs(height - np.median(list(heights.values()))) < 0.08
        verdict.require(is_typical, engine, f"the spheres' mean height is {height:.2f} m")
    return verdict


WORKLOADS = [Workload("worlds", (OURS, "mujoco", "pybullet"), measure, check, fixed_size=WORLDS)]
