"""A whole physics step of fourteen ordinary scenes, beside Rapier.

The figure is the mean step without the three slowest. A median would hide the steps in which bodies land
or a tree is rebuilt, and a plain mean would count a kernel that is first needed, and loaded, on the clock.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType

import numpy as np

from benchmarks import layouts
from benchmarks.layouts import Layout
from benchmarks.scenes import Array
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import OURS, Case, Measurement, Verdict, Workload

PEER = "rapier"
SLOWEST_DROPPED = 3
HEIGHT, CLEARANCE, DRIFT, JOINT_GAP = "height m", "lowest centre m", "drift mm", "joint gap mm"

# These tell a working scene from a broken one. The figures say which engine is the firmer.
LEAST_CLEARANCE = 0.05  # metres; the thinnest body has a radius of 0.15
DRIFT_LIMIT = 0.5  # metres, which is half a box
SAG = 0.02  # of a stack's height, on top of that: soft contacts give under its weight
JOINT_GAP_LIMIT_MM = 100.0
HEIGHT_TOLERANCE = 0.1  # of the peer's mean height above the ground
# Paths diverge, so on top of that: a little for bodies that lie flat, and one body that ends on another.
HEIGHT_SLACK, BODY_HEIGHT = 0.03, 1.0


@dataclass(frozen=True)
class Scene:
    """A layout, and which of its steps are timed."""

    name: str
    bodies: int
    build: Callable[[int], Layout]  # takes the seed
    warm_steps: int = 120
    timed_steps: int = 60


SCENES = [
    Scene("scene-10-mixed", 10, partial(layouts.heap, 10, layers=2), timed_steps=200),
    Scene("scene-100-mixed", 100, partial(layouts.heap, 100), timed_steps=200),
    Scene("scene-1k-mixed", 1000, partial(layouts.heap, 1000)),
    Scene("scene-10k-mixed", 10_000, partial(layouts.heap, 10_000)),
    Scene("scene-5k-hulls", 5000, partial(layouts.rocks, 5000)),
    Scene("scene-5k-on-mesh", 5000, partial(layouts.on_hills, 5000)),
    Scene("scene-50k-props", 200, partial(layouts.town, 50_000, 200)),
    Scene("scene-50k-asleep", 50_001, partial(layouts.mostly_asleep, 50_000), warm_steps=200),
    Scene("scene-400-chains", 4800, partial(layouts.chains, 400)),
    Scene("scene-many-pyramids", 10_780, lambda seed: layouts.many_pyramids(), 1, 100),
    Scene("scene-large-pyramid", 5050, lambda seed: layouts.large_pyramid(), 1, 200),
    Scene("scene-convex-pile", 5120, layouts.convex_pile, 1, 500),
    Scene("scene-joint-grid", 10_000, lambda seed: layouts.joint_grid(), 1, 100),
    Scene("scene-large-world", 99, lambda seed: layouts.large_world(), 1, 30),
]


def measure(scene: Scene, adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.ordinary(scene.build(case.seed), case.threads)
    times = run_times(trial, scene.warm_steps + scene.timed_steps)
    return Measurement({scene.name: times[scene.warm_steps :]}, trial.answer())


def check(scene: Scene, case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """Bodies are above the ground, stacks stand, joints are closed, and ours lie as high as the peer's."""
    layout, verdict = scene.build(case.seed), Verdict()
    for engine, answer in answers.items():
        position = answer["position"].astype(np.float64)
        height = position[:, 1] - (layout.floor(position) if layout.floor else 0)
        figures = verdict.figures[engine] = {HEIGHT: float(height.mean())}
        if layout.floor:
            figures[CLEARANCE] = float(height.min())
            verdict.require(figures[CLEARANCE] > LEAST_CLEARANCE, engine, "a body has sunk into the ground")
        if layout.stands:
            figures[DRIFT] = 1000 * float(np.linalg.norm(position - layout.position, axis=1).max())
            limit = DRIFT_LIMIT + SAG * layout.position[:, 1].max()
            verdict.require(figures[DRIFT] < 1000 * limit, engine, "a pyramid has fallen")
        elif layout.floor:
            drop = (layout.position - position)[:, 1].max()
            verdict.require(drop > 0.1, engine, "nothing has fallen")
        if layout.joints:
            gap = figures[JOINT_GAP] = 1000 * float(_joint_gaps(layout, position, answer["rotation"]).max())
            verdict.require(gap < JOINT_GAP_LIMIT_MM, engine, f"a joint has opened by {gap:.0f} mm")

    if OURS in answers and PEER in answers:
        ours, theirs = verdict.figures[OURS][HEIGHT], verdict.figures[PEER][HEIGHT]
        verdict.require(
            abs(ours - theirs)
            <= HEIGHT_TOLERANCE * abs(theirs) + HEIGHT_SLACK + BODY_HEIGHT / len(layout.position),
            OURS,
            f"the mean height is {ours:.2f} m, and {PEER}'s is {theirs:.2f}",
        )
    return verdict


def _joint_gaps(layout: Layout, position: Array, rotation: Array) -> Array:
    """How far apart the two anchors of each joint are. Jointed bodies start upright."""
    a, b, point = map(np.array, zip(*layout.joints, strict=True))

    def anchors(body: Array) -> Array:
        arm, axis, w = point - layout.position[body], rotation[body, :3], rotation[body, 3:]
        carried = position[body] + arm + 2 * np.cross(axis, np.cross(axis, arm) + w * arm)
        return np.where((body == layouts.WORLD)[:, None], point, carried)

    return np.linalg.norm(anchors(a) - anchors(b), axis=1)


WORKLOADS = [
    Workload(
        scene.name,
        (OURS, PEER),
        partial(measure, scene),
        partial(check, scene),
        fixed_size=scene.bodies,
        slowest_dropped=SLOWEST_DROPPED,
    )
    for scene in SCENES
]
