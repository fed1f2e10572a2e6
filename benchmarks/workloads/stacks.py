"""Bodies that tumble: a mixed pile, a field of box pyramids, and a world that sleeps."""

from collections.abc import Mapping
from dataclasses import dataclass
from types import ModuleType

import numpy as np

from benchmarks import quality
from benchmarks.scenes import Array, Room
from benchmarks.timing import run_times
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

SPHERE, CAPSULE, BOX = range(3)
SPHERE_RADIUS, CAPSULE_RADIUS, CAPSULE_HALF_HEIGHT, BOX_HALF = 0.5, 0.3, 0.3, 0.4
PILE_SIZE, PILE_LAYERS, PILE_PITCH, PILE_STEPS = 20_000, 10, 1.4, 150
PYRAMIDS, PYRAMID_LAYERS, PYRAMID_STEPS = 48, 20, 120
PYRAMID_SIZE = PYRAMIDS * PYRAMID_LAYERS * (PYRAMID_LAYERS + 1) // 2
TIMED_STEPS = 30
MEAN_DEPTH, MAX_DEPTH, DRIFT = "mean depth mm", "max depth mm", "drift mm"


@dataclass(frozen=True)
class Heap:
    """Bodies of one kilogram in a room."""

    room: Room
    kind: Array
    rotation: Array


def _heap(position: Array, kind: Array, rotation: Array, extent: Array) -> Heap:
    position = position.astype(np.float32)
    room = Room(position, np.zeros_like(position), extent, gravity=-9.81, friction=0.5, restitution=0.0)
    return Heap(room, kind, (rotation / np.linalg.norm(rotation, axis=1, keepdims=True)).astype(np.float32))


def mixed_pile(count: int, seed: int) -> Heap:
    rng, side = np.random.default_rng(seed + 11), int(np.ceil(np.sqrt(count / PILE_LAYERS)))
    layer, row, column = np.unravel_index(rng.permutation(count), (PILE_LAYERS, side, side))
    slide = rng.uniform(0, 0.5, (PILE_LAYERS, 3)) * (1, 0, 1)
    position = (np.column_stack([row, layer, column]) + 0.5 + slide[layer]) * PILE_PITCH
    extent = np.array([side + 0.5, PILE_LAYERS + 4, side + 0.5]) * PILE_PITCH
    return _heap(position, rng.integers(0, 3, count), rng.normal(size=(count, 4)), extent)


def pyramids(seed: int) -> Heap:
    """Each box rests on two, a little apart from its neighbours."""
    pitch = 2.1 * BOX_HALF
    one = np.array(
        [
            ((at + up / 2) * pitch, (2 * up + 1) * BOX_HALF, 0)
            for up in range(PYRAMID_LAYERS)
            for at in range(PYRAMID_LAYERS - up)
        ]
    )
    places = np.array([(2 + at % 4 * 20, 0, 2 + at // 4 * 3) for at in range(PYRAMIDS)])
    position = np.random.default_rng(seed + 12).permutation((places[:, None] + one).reshape(-1, 3))
    return _heap(
        position,
        np.full(len(position), BOX),
        np.tile([0.0, 0, 0, 1], (len(position), 1)),
        position.max(axis=0) + 2,
    )


def resting(count: int) -> Heap:
    """Pairs of a box and something on top of it."""
    side = int(np.ceil(np.sqrt(count / 2)))
    row, column, layer = np.unravel_index(np.arange(count), (side, side, 2))
    kind = np.where(layer == 0, BOX, (row + column) % 2 * BOX)
    height = BOX_HALF + layer * (BOX_HALF + np.where(kind == BOX, BOX_HALF, SPHERE_RADIUS))
    position = np.column_stack([2 * row + 1, height, 2 * column + 1])
    return _heap(position, kind, np.tile([0.0, 0, 0, 1], (count, 1)), position.max(axis=0) + 2)


def depths(kind: Array, position: Array, rotation: Array) -> Array:
    """Of each overlap. A capsule is measured at points along its core, and two boxes by separating axes."""
    from scipy.spatial import cKDTree
    from scipy.spatial.transform import Rotation

    axes = Rotation.from_quat(rotation).as_matrix().transpose(0, 2, 1)
    pairs = cKDTree(position).query_pairs(2 * np.sqrt(3) * BOX_HALF, output_type="ndarray")
    a, b = np.take_along_axis(pairs, kind[pairs].argsort(axis=1), axis=1).T
    offset = position[a].astype(np.float64) - position[b]
    radius, half = np.array([SPHERE_RADIUS, CAPSULE_RADIUS, 0])[kind], (kind == CAPSULE) * CAPSULE_HALF_HEIGHT
    core = np.where((kind == BOX)[:, None], BOX_HALF, half[:, None] * (0, 1, 0))
    gap = np.full(len(a), np.inf)
    for share in np.linspace(-1, 1, 41):
        beyond = (
            abs(np.einsum("nij,nj->ni", axes[b], offset + axes[a, 1] * (half[a] * share)[:, None])) - core[b]
        )
        distance = np.linalg.norm(np.maximum(beyond, 0), axis=1) + np.minimum(beyond.max(axis=1), 0)
        gap = np.minimum(gap, distance - radius[a] - radius[b])
    boxes = kind[a] == BOX
    both = np.concatenate([axes[a[boxes]], axes[b[boxes]]], axis=1)
    tried = np.concatenate([both, np.cross(both[:, :3, None], both[:, None, 3:]).reshape(-1, 9, 3)], axis=1)
    sizes = np.linalg.norm(tried, axis=2)
    apart = abs(np.einsum("nki,ni->nk", tried, offset[boxes])) - BOX_HALF * abs(
        tried @ both.transpose(0, 2, 1)
    ).sum(axis=2)
    gap[boxes] = np.where(sizes > 1e-3, apart / np.maximum(sizes, 1e-3), -np.inf).max(axis=1)
    return np.asarray(-gap[gap < 0])


def _measure(adapter: ModuleType, case: Case, name: str, heap: Heap, steps: int) -> Measurement:
    trial = adapter.tumbling(heap, case.threads)
    return Measurement({name: run_times(trial, steps)[-TIMED_STEPS:]}, trial.answer())


def _check(heap: Heap, answers: Mapping[str, Answer], stands: bool) -> Verdict:
    verdict, start = Verdict(), heap.room.position
    for engine, answer in answers.items():
        position = answer["position"]
        found, escaped = (
            1000 * depths(heap.kind, position, answer["rotation"]),
            quality.escaped(heap.room, position),
        )
        figures = verdict.figures[engine] = {
            MEAN_DEPTH: float(found.sum() / max(len(found), 1)),
            MAX_DEPTH: float(found.max(initial=0)),
            "height m": float(position[:, 1].mean(dtype=np.float64)),
            "energy J": quality.kinetic_energy(answer["velocity"]),
        }
        verdict.require(escaped == 0, engine, f"{escaped} bodies escaped")
        verdict.require(figures[MEAN_DEPTH] < 50, engine, "the bodies have sunk into each other")
        if stands:
            figures[DRIFT] = 1000 * float(np.linalg.norm(position - start, axis=1).max())
            verdict.require(figures[DRIFT] < 2000 * BOX_HALF, engine, "a stack has fallen")
        else:
            verdict.require(figures["height m"] < 0.6 * start[:, 1].mean(), engine, "the pile has not fallen")
    return verdict


def _measure_sleep(adapter: ModuleType, case: Case) -> Measurement:
    asleep, one_awake = adapter.sleeping(resting(case.size))
    times = {"sleeping": run_times(asleep, 100)[-50:]}
    answer = asleep.answer()
    return Measurement(times | {"sleeping, one awake": run_times(one_awake, TIMED_STEPS)}, answer)


def _check_sleep(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    verdict = _check(resting(case.size), answers, stands=True)
    for engine, answer in answers.items():
        verdict.require(answer["asleep"].all(), engine, "some bodies are awake")
    return verdict


_ENGINES = OURS, "rapier", "jolt"
WORKLOADS = [
    Workload(
        "mixed-pile",
        _ENGINES,
        lambda adapter, case: _measure(
            adapter, case, "mixed-pile", mixed_pile(case.size, case.seed), PILE_STEPS
        ),
        lambda case, answers: _check(mixed_pile(case.size, case.seed), answers, stands=False),
        fixed_size=PILE_SIZE,
    ),
    Workload(
        "pyramids",
        _ENGINES,
        lambda adapter, case: _measure(adapter, case, "pyramids", pyramids(case.seed), PYRAMID_STEPS),
        lambda case, answers: _check(pyramids(case.seed), answers, stands=True),
        fixed_size=PYRAMID_SIZE,
    ),
    Workload("sleeping", (OURS,), _measure_sleep, _check_sleep, fixed_size=HEADLINE_SIZE),
]
