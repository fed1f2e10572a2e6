"""Baking a navigation mesh of 200 by 200 m, and 5,000 agents on it."""

from __future__ import annotations

import statistics
from collections.abc import Iterator

import numpy as np

import serried as sr
from benchmarks.timing import collected_seconds
from serried import ai

AGENTS = 5000


def town() -> sr.World:
    """Hills, with 300 houses at all angles and 700 trees."""
    world, random = sr.World(), np.random.default_rng(1)
    hills = sr.Heightmap.from_noise(sr.Noise(seed=3, scale=60, octaves=3), size=(201, 201), height=6)
    world.spawn(sr.Transform(), sr.HeightShape(hills))
    places = random.uniform(0, 200, (1000, 3))
    places[:, 1] = hills.height_at(places[:, 0], places[:, 2])
    turns = sr.axis_angle((0, 1, 0), random.uniform(0, 7, 300))
    world.spawn_batch(300, sr.Transform(places[:300], turns), sr.Box(random.uniform(1.5, 3.5, (300, 3))))
    world.spawn_batch(700, sr.Transform(places[300:]), sr.Cylinder(0.3, 4))
    return world


def figures() -> Iterator[tuple[str, float, float | None]]:
    worlds = [town() for _ in range(3)]
    bakes = [collected_seconds(lambda each=each: ai.NavMesh.bake(each)) for each in worlds]  # type: ignore[misc]
    yield "bake 200 by 200 m of hills, with 1,000 obstacles", statistics.median(bakes), 2.0

    world, random = worlds[0], np.random.default_rng(2)
    mesh, points = ai.NavMesh.bake(world), random.uniform(1, 199, (4 * AGENTS, 3))
    points[:, 1] = 50
    hits = sr.raycast(world, points, (0, -1, 0))
    points = mesh.nearest(hits.point[hits.entity == world.query(sr.HeightShape).ids()[0]])
    starts, goals = points[np.isfinite(points[:, 0])][: 2 * AGENTS].reshape(2, AGENTS, 3)
    pairs = list(zip(starts[:200], goals[:200], strict=True))
    assert sum(mesh.find_path(*pair) is not None for pair in pairs) > 190
    searches = [collected_seconds(lambda pair=pair: mesh.find_path(*pair)) for pair in pairs]  # type: ignore[misc]
    yield "find a path between two random points of it", statistics.median(searches), None

    def drop_crate(place: np.ndarray) -> None:
        world.spawn(sr.Transform(place), sr.Box())
        assert np.linalg.norm(mesh.nearest(place) - place) > 0.4

    rebakes = [collected_seconds(lambda place=place: drop_crate(place)) for place in points[-9:]]  # type: ignore[misc]
    yield "bake again after a crate is added", statistics.median(rebakes), None

    world.install(ai.Minds())
    ids = world.spawn_batch(AGENTS, sr.Transform(starts), ai.NavAgent(mesh, goals))
    steps = [collected_seconds(lambda: world.step(1 / 60)) for _ in range(600)]
    agents, moved = world.read(ids, ai.NavAgent), world.read(ids, sr.Transform).position - starts
    assert np.mean(agents.state == ai.PathState.WAITING) < 0.01 and np.median(sr.length(moved)) > 20
    yield "step 5,000 agents while all search for paths", statistics.median(steps[:100]), 1 / 60
    yield "the slowest step in twenty of those", statistics.quantiles(steps, n=20)[-1], 1 / 60
    yield "step 5,000 agents on their way", statistics.median(steps[400:]), 1 / 60
