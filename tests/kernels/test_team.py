import multiprocessing
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from serried.kernels.kernel import kernel
from serried.kernels.records import Bundle, span
from serried.kernels.scalars import i64
from serried.kernels.team import Team, default_threads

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


class Visits(Bundle):
    counts = span(i64)


@kernel
def visit(visits: Visits, begin: int, end: int) -> int:
    for at in range(begin, end):
        visits.counts[at] += 1
    return end - begin


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_each_index_is_visited_once(threads):
    team, visits, expected = Team(threads), Visits(counts=np.zeros(1000, np.int64)), np.zeros(1000, np.int64)
    for begin, end, grain in np.random.default_rng(threads).integers(1, [500, 1000, 50], (200, 3)).tolist():
        assert team.run(visit, visits, begin=begin, end=end, grain=grain) == max(end - begin, 0)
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
