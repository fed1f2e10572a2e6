"""The program that test_cluster.py runs, with a folder to write in, on a Ray instance of its own."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import ray
from ray._private.accelerators import get_all_accelerator_resource_names

import serried as sr
from serried.learning import cluster

FOLDER = Path(sys.argv[1])


def build(bounce, fate=None):
    template, world = sr.World(), sr.World()
    balls = template.spawn_batch(6, sr.Sphere(), sr.Body(), sr.Surface(restitution=bounce))
    world.install(sr.Physics())
    world.spawn(sr.Transform((0, -1, 0)), sr.Box((30, 0.5, 30)), sr.Visual(sr.Mesh.cube()))
    world.install(worlds := sr.Worlds(template, 8))
    worlds.write(balls, sr.Transform(worlds.uniform(0, 1.5, (6, 3))))

    def meet_fate(time: sr.Time) -> None:
        if fate == "killed":
            with (FOLDER / "steps").open("a") as log:
                print(os.getpid(), time.step, file=log)
        if time.step == 25 and fate == "raises":
            raise ZeroDivisionError("the user's own")
        if time.step == 25 and fate in ("killed", "doomed") and not (FOLDER / fate).exists():
            (FOLDER / "killed").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))

    world.add_system(meet_fate)
    return world


def height(world):
    return float(world.read(np.sort(world.query(sr.Body).ids()), sr.Transform).position[:, 1].mean())


def here(bounce):
    world, heights = build(bounce), []
    for _ in range(45):
        world.step()
        heights.append(height(world))
    return world.state_hash(), heights, heights[-1]


expected = {bounce: here(bounce) for bounce in (0.0, 0.8)}
assert expected[0.0] != expected[0.8]
# With every kind of accelerator given as none, Ray looks for none.
no_accelerators = dict.fromkeys(set(get_all_accelerator_resource_names()) - {"GPU"}, 0)
instance = ray.init(
    "local",
    num_cpus=1,
    num_gpus=0,
    resources=no_accelerators,
    include_dashboard=False,
    object_store_memory=80 << 20,
    _node_ip_address="127.0.0.1",
)
try:
    assert instance.address_info["gcs_address"].startswith("127.0.0.1:")
    options = {"steps": 45, "snapshot_every": 10, "measure": height, "record": height}
    outcomes = cluster.sweep(build, {"bounce": [0.0, 0.8], "fate": [None]}, **options)
    outcomes += cluster.rollouts(build, [{"bounce": 0.8, "fate": "killed"}], keep_snapshots=True, **options)
    assert [each.parameters["bounce"] for each in outcomes] == [0.0, 0.8, 0.8]
    for each in outcomes:
        assert (each.state_hash, each.records, each.result) == expected[each.parameters["bounce"]]
    workers, steps = np.loadtxt(FOLDER / "steps", int).T
    assert steps.tolist() == [*range(26), *range(20, 45)] and workers[25] != workers[26]
    (ended := build(0.8)).restore(outcomes[-1].snapshot)
    assert ended.state_hash() == expected[0.8][0]

    with pytest.raises(ZeroDivisionError, match=r"(?s)the user's own.*'raises'.*step 30"):
        cluster.rollouts(build, [{"bounce": 0, "fate": "raises"}], **options)
    with pytest.raises(sr.SerriedError, match=r"'doomed'.*step 30: its worker died"):
        cluster.rollouts(build, [{"bounce": 0, "fate": "doomed"}], retries=0, **options)
finally:
    ray.shutdown()
print("done")
