import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from serried.kernels.cores import default_threads
from serried.kernels.kernel import kernel
from serried.kernels.records import KernelArguments, address_of, span
from serried.kernels.scalars import f32, i64
from serried.kernels.thread_pool import ThreadPool
from serried.kernels.vectors import Vec3

SIMULATION = """
import serried as sr

@sr.system(parallel=True)
def wander(transform: sr.Transform, rng: sr.Random):
    transform.position += rng.direction()

def simulate(seed, threads=2):
    world = sr.World(threads=threads, seed=seed)
    world.spawn_batch(20_000, sr.Transform)
    world.add_system(wander)
    for _ in range(20):
        world.step()
    return world.state_hash()
"""
POOL = """
if __name__ == "__main__":
    import multiprocessing, sys
    expected = [simulate(1), simulate(2)]
    with multiprocessing.get_context(sys.argv[1]).Pool(2) as pool:
        assert pool.map_async(simulate, [1, 2]).get(60) == expected
    assert simulate(1) == expected[0]
"""


class Visits(KernelArguments):
    counts = span(i64)


@kernel
def visit(visits: Visits, begin: int, end: int) -> int:
    for at in range(begin, end):
        visits.counts[at] += 1
    return end - begin


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_index_is_visited_once(threads):
    thread_pool, visits, expected = (
        ThreadPool(threads),
        Visits(counts=np.zeros(1000, np.int64)),
        np.zeros(1000, np.int64),
    )
    for begin, end, grain in np.random.default_rng(threads).integers(1, [500, 1000, 50], (200, 3)).tolist():
        assert thread_pool.run(visit, visits, begin=begin, end=end, grain=grain) == max(end - begin, 0)
        expected[begin:end] += 1
    assert np.array_equal(visits.counts, expected)


def test_two_python_threads_step_two_worlds():
    names = {}
    exec(SIMULATION, names)
    with ThreadPoolExecutor(2) as pool:
        together = list(pool.map(names["simulate"], range(4)))
    assert together == [names["simulate"](seed, threads=1) for seed in range(4)]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_work_after_a_parallel_system(method, tmp_path):
    if method not in multiprocessing.get_all_start_methods():
        pytest.skip(f"this platform has no {method}")
    (tmp_path / "pool.py").write_text(SIMULATION + POOL)
    subprocess.run([sys.executable, tmp_path / "pool.py", method], check=True, timeout=120)


def test_the_environment_sets_the_default_number_of_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    assert default_threads() == 3
    monkeypatch.setenv("NUMBA_NUM_THREADS", "many")
    assert default_threads() >= 1


class Pull(KernelArguments):
    towards: Vec3
    strength: f32
    points = span(Vec3)


@kernel
def pull(given: Pull, begin: int, end: int) -> None:
    for at in range(begin, end):
        given.points[at] += given.towards * given.strength


def test_a_bundle_takes_the_latest_value_of_an_array_that_was_changed_in_place():
    towards, first, second = np.array([1.0, 0, 0]), np.zeros((1, 3), np.float32), np.zeros((3, 3), np.float32)
    given = Pull(towards=towards, strength=2.0, points=first)
    pull(given, end=1)
    towards[1] = 5
    given.update(towards=towards, strength=2.0, points=second[1:])
    pull(given, end=1)
    assert first.tolist() == [[2, 0, 0]] and second.tolist() == [[0, 0, 0], [2, 10, 0], [0, 0, 0]]


@pytest.mark.parametrize("points", [np.zeros((2, 3)), np.zeros((2, 4), "f4"), np.zeros((4, 3), "f4")[::2]])
def test_a_bundle_refuses_an_array_of_another_layout(points):
    with pytest.raises(TypeError, match=r"Pull\.points cannot take"):
        Pull(points=points)


def test_an_array_s_address_is_the_one_that_numpy_gives():
    whole = np.zeros((5, 3), np.float32)
    for array in whole, whole[2:], whole[:0], np.frombuffer(b"read only", np.uint8), np.zeros(2, Pull.dtype):
        assert address_of(array) == array.ctypes.data


@pytest.mark.parametrize("length", [0, 999])
def test_a_kernel_from_outside_the_engine_has_its_indices_checked(length):
    with pytest.raises(IndexError, match="kernel visit went out of bounds"):
        ThreadPool(2).run(visit, Visits(counts=np.zeros(length, np.int64)), end=1000, grain=10)
