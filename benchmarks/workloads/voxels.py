"""Meshing a chunk, streaming a world of them, and a crowd of boxes on it."""

import time
from collections.abc import Iterator, Mapping
from types import ModuleType

import numpy as np

from benchmarks.peak_memory import peak_bytes
from benchmarks.scenes import DT, Array
from benchmarks.timing import run_times, seconds
from benchmarks.trial import Answer
from benchmarks.workload import HEADLINE_SIZE, OURS, Case, Measurement, Verdict, Workload

SIDE = 32
DISTANCE = 12
FLIGHT_SPEED, FLIGHT_FRAMES = 20.0, 600
WALK_DISTANCE, WALK_METRES = 4, 10_000
GROWTH = "growth MB"


def _chunk(seed: int) -> Array:
    """Grass, earth and stone, with a hill and a cave."""
    (x, y, z), phase = np.indices((SIDE,) * 3), np.random.default_rng(seed).uniform(0, 6.3, 6)
    ground = 20 + 5 * np.sin(x / 9 + phase[0]) * np.cos(z / 7 + phase[1]) + 2 * np.sin((x + z) / 4 + phase[2])
    is_cave = np.sin(x / 5 + phase[3]) + np.sin(y / 3 + phase[4]) + np.sin(z / 6 + phase[5]) > 2.2
    return (np.digitize(ground - y, [0, 1, 4]) * ~is_cave).astype(np.uint8)


def measure_mesh(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.voxel_mesh(_chunk(case.seed))
    return Measurement({"voxel-mesh": run_times(trial, 320)[20:]}, trial.answer())


def check_mesh(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """The area that faces each way is that of the changes between air and solid along that axis."""
    is_solid, verdict = np.pad(_chunk(case.seed) != 0, 1).astype(int), Verdict()
    areas = [np.count_nonzero(np.diff(is_solid, axis=axis) == way) for axis in range(3) for way in (1, -1)]
    for engine, answer in answers.items():
        verdict.require(answer["areas"].tolist() == areas, engine, "its faces are not the exposed ones")
        verdict.figures[engine] = {"triangles": int(answer["triangles"])}
    return verdict


def _paced(frames: int) -> Iterator[int]:
    start = time.perf_counter()
    for frame in range(frames):
        time.sleep(max(start + frame * DT - time.perf_counter(), 0))
        yield frame


def measure_stream(adapter: ModuleType, case: Case) -> Measurement:
    fills = []
    for distance in 1, DISTANCE, DISTANCE, DISTANCE:
        land = adapter.Landscape(case.seed, case.threads, distance)
        land.show()
        fills.append(seconds(lambda: land.frame(0, wait=True)))  # noqa: B023
    filled, land = land.shown(), adapter.Landscape(case.seed, case.threads, DISTANCE)
    land.show()
    start = time.perf_counter()
    for _ in _paced(FLIGHT_FRAMES):
        land.frame(0)
        if land.shown() == filled:
            break
    paced_fill, streaming, frames, fewest = time.perf_counter() - start, [], [], filled
    for frame in _paced(FLIGHT_FRAMES):
        before = time.perf_counter()
        streaming.append(land.frame(x := frame * DT * FLIGHT_SPEED))
        frames.append(time.perf_counter() - before)
        fewest = min(fewest, land.shown())
    land.frame(x, wait=True)

    def edit(at: int) -> None:
        land.chunks[x + at, 120, x / 3] = 1
        land.frame(x)

    edits = [seconds(lambda: edit(at)) for at in range(64)]  # noqa: B023
    rows = {"voxel-stream": streaming, "voxel frame": frames, "voxel edit": edits}
    rows |= {"voxel fill": fills[1:], "voxel fill, at 60 Hz": [paced_fill]}
    return Measurement(rows, {"filled": np.array(filled), "fewest": np.array(fewest)})


def check_stream(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """The whole disc is filled, and streaming keeps up with the flight."""
    verdict, filled, fewest = Verdict(), int(answers[OURS]["filled"]), int(answers[OURS]["fewest"])
    verdict.require(filled >= np.pi * DISTANCE**2, OURS, f"only {filled} chunks are shown")
    verdict.require(fewest >= 0.85 * filled, OURS, f"streaming fell behind, to {fewest} chunks")
    verdict.figures[OURS] = {"chunks": filled, "fewest": fewest}
    return verdict


def measure_walk(adapter: ModuleType, case: Case) -> Measurement:
    land, times, peaks = adapter.Landscape(case.seed, case.threads, WALK_DISTANCE), [], []
    land.show()
    for x in range(0, WALK_METRES, SIDE):
        times.append(seconds(lambda: land.frame(x, wait=True)))  # noqa: B023
        peaks.append(peak_bytes())
    return Measurement({"voxel-walk": times[1:]}, {"peaks": np.array(peaks), "shown": np.array(land.shown())})


def check_walk(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """The growth is that of the process's peak, from the end of the first kilometre."""
    verdict, peaks = Verdict(), answers[OURS]["peaks"]
    verdict.require(answers[OURS]["shown"] >= np.pi * WALK_DISTANCE**2, OURS, "chunks are missing at the end")
    verdict.figures[OURS] = {GROWTH: float(peaks[-1] - peaks[len(peaks) // 10]) / 1e6}
    return verdict


def measure_bodies(adapter: ModuleType, case: Case) -> Measurement:
    trial = adapter.voxel_bodies(case.size, case.seed, case.threads)
    return Measurement({"voxel-bodies": run_times(trial, 150)[90:]}, trial.answer())


def check_bodies(case: Case, answers: Mapping[str, Answer]) -> Verdict:
    """They have walked, most are on the ground, and none is in it."""
    verdict, answer = Verdict(), answers[OURS]
    verdict.require(answer["inside"] == 0, OURS, "a box is inside the ground")
    verdict.require(answer["grounded"] > 0.5 and answer["moved"] > 1, OURS, "the crowd is not walking")
    verdict.figures[OURS] = {"grounded %": 100 * float(answer["grounded"])}
    return verdict


WORKLOADS = [
    Workload("voxel-mesh", (OURS, "numpy"), measure_mesh, check_mesh, fixed_size=SIDE**3),
    Workload("voxel-stream", (OURS,), measure_stream, check_stream, fixed_size=DISTANCE),
    Workload("voxel-walk", (OURS,), measure_walk, check_walk, fixed_size=WALK_METRES),
    Workload("voxel-bodies", (OURS,), measure_bodies, check_bodies, fixed_size=HEADLINE_SIZE),
]
