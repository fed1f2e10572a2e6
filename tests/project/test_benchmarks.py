"""The benchmarks' workloads run at small sizes, their checks can fail, and the targets read their rows."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from benchmarks import layouts, targets, timing
from benchmarks.adapters import serried
from benchmarks.results import Results, Timing
from benchmarks.trial import Trial
from benchmarks.workload import OURS, Case
from benchmarks.workloads import WORKLOADS, archetypes, mixed_gas, ordinary, resting

SMALL_LAYOUTS = {
    "heap": partial(layouts.heap, 30),
    "rocks": partial(layouts.rocks, 12),
    "hills": partial(layouts.on_hills, 12, cells=20),
    "town": partial(layouts.town, 50, 12),
    "asleep": partial(layouts.mostly_asleep, 9),
    "chains": partial(layouts.chains, 2),
    "pyramids": lambda seed: layouts.many_pyramids(1),
    "pyramid": lambda seed: layouts.large_pyramid(5),
    "columns": partial(layouts.convex_pile, across=2, layers=3),
    "net": lambda seed: layouts.joint_grid(4, 4),
    "tiles": lambda seed: layouts.large_world(30),
}
SMALL_SIZES = {
    "mixed-gas": 500,
    "resting-acts": 1000,
    "resting-ray": 100,
    "tables": 32,
    "pairs-mixed": 1000,
    "rays": 1000,
}


def case_of(size):
    return Case(size, seed=0, threads=1)


@cache
def played(name):
    scene = ordinary.Scene(name, 0, SMALL_LAYOUTS[name], warm_steps=40, timed_steps=10)
    return scene, ordinary.measure(scene, serried, case_of(0))


@cache
def measured(name):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timing, "MOST_REPETITIONS", 1)
        patch.setattr(resting, "RUNS", 3)
        patch.setattr(resting, "RAYS", 3)
        return WORKLOADS[name].measure(serried, case_of(SMALL_SIZES[name]))


def problems_of(name, changes):
    answer = measured(name).answer | changes
    return " ".join(WORKLOADS[name].check(case_of(SMALL_SIZES[name]), {OURS: answer}).problems)


def judged(*timings):
    results = Results("", 0, 1, timings=list(timings))
    return {target.name: target.met for target in targets.judge(results) if target.met is not None}


@pytest.mark.parametrize("name", SMALL_LAYOUTS)
def test_a_small_scene_passes_its_check(name):
    scene, measurement = played(name)
    assert len(measurement.seconds[name]) == scene.timed_steps
    assert ordinary.check(scene, case_of(0), {OURS: measurement.answer}).problems == []


def test_each_scene_has_the_bodies_that_it_declares():
    assert [len(scene.build(0).position) for scene in ordinary.SCENES] == [s.bodies for s in ordinary.SCENES]


@pytest.mark.parametrize(
    ("name", "rows", "offset", "problem"),
    [
        ("heap", 0, (0, -9, 0), "sunk"),
        ("hills", 0, (0, -3, 0), "sunk"),
        ("heap", 0, np.nan, "sunk"),
        ("heap", slice(None), (0, 9, 0), "nothing has fallen"),
        ("heap", slice(None), (0, 0.5, 0), "mean height"),
        ("pyramid", -1, (0, -1, 0), "pyramid has fallen"),
        ("chains", 5, (0.5, 0, 0), "joint has opened"),
        ("net", slice(None), (0, 0, 0.5), "joint has opened"),
    ],
)
def test_a_scenes_check_sees_misplaced_bodies(name, rows, offset, problem):
    scene, measurement = played(name)
    position = np.array(measurement.answer["position"])
    position[rows] += offset
    answers = {OURS: measurement.answer | {"position": position}, ordinary.PEER: measurement.answer}
    problems = ordinary.check(scene, case_of(0), answers).problems
    assert any(problem in each for each in problems) and all(each.startswith(OURS) for each in problems)


@pytest.mark.parametrize("name", SMALL_SIZES)
def test_a_small_workload_passes_its_check(name):
    assert problems_of(name, {}) == ""


def test_the_gas_check_sees_a_capsule_that_nothing_hits():
    without = measured("mixed-gas").answer[mixed_gas.SPHERES]
    assert "nothing hit the capsule" in problems_of("mixed-gas", {mixed_gas.CAPSULE: without})


def test_the_pairs_check_sees_an_index_that_was_not_brought_up_to_date():
    stale = measured("pairs-mixed").answer["first_pairs"]
    assert "do not overlap" in problems_of("pairs-mixed", {"pairs_elsewhere": stale})


def test_the_tables_check_sees_an_entity_that_was_left_out():
    position = np.array(measured("tables").answer[archetypes.SYSTEM[0]])
    position[0] = archetypes.places(1)
    assert "not everything moved" in problems_of("tables", {archetypes.SYSTEM[0]: position})


@pytest.mark.parametrize(
    ("function", "act"), [("apply_impulse", "impulse"), ("World.write", "teleport"), ("World.step", "ray")]
)
def test_the_resting_check_sees_an_engine_that_does_nothing(function, act, monkeypatch):
    trial = serried.acts_at_rest(*np.array_split(resting.places(4, 0), 2))[act]
    monkeypatch.setattr(f"serried.{function}", lambda *arguments: None)
    timing.run_times(trial, 1)
    assert resting.check(case_of(4), {OURS: trial.answer()}).problems


def test_trials_take_turns_and_their_first_runs_are_dropped():
    log = []
    times = timing.run_in_turns({name: Trial(partial(log.append, name), dict) for name in "ab"}, 13, 5)
    assert "".join(log) == "a" * 10 + "b" * 10 + "aaabbb"
    assert [len(samples) for samples in times.values()] == [5, 5]


def test_a_scene_is_judged_by_its_mean_step_without_the_three_slowest():
    workload = WORKLOADS["scene-10-mixed"]
    ours = Timing(workload.name, workload.name, 10, OURS, [90, 1, 1, 90, 1, 1, 1, 1, 15, 90], 0, 3)
    assert (ours.time, workload.slowest_dropped) == (3, 3)
    for theirs, met in (2.9, False), (3.1, True):
        peer = replace(ours, engine=ordinary.PEER, seconds=[theirs] * 10)
        assert judged(ours, peer) == {"scene-10-mixed, 10": met}


@pytest.mark.parametrize(
    ("name", "count"), [("mixed-gas", 2), ("resting-acts", 6), ("resting-ray", 1), ("tables", 3)]
)
def test_the_targets_find_a_workloads_rows_and_can_be_missed(name, count):
    equal = {row: Timing(name, row, 1, OURS, [1e-6], 0) for row in measured(name).seconds}
    met = judged(*equal.values())
    assert list(met.values()) == [True] * count
    for row in met:
        slower = equal | {row: replace(equal[row], seconds=[1.0])}
        assert judged(*slower.values()) == met | {row: False}
