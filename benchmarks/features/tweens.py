"""Tweens in bulk, and the saving and rewinding of a game that is written in classes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

import serried as sr
from benchmarks.timing import median_seconds

COUNT, STATES = 100_000, 1000


def _stepped(goal: sr.Transform, ease: str, is_shuffled: bool = False) -> tuple[float, sr.Transform]:
    """The time of a step, and the poses half way."""
    world = sr.World()
    world.install(sr.Tweens())
    ids = world.spawn_batch(COUNT, sr.Transform)
    sr.tween(world, np.random.default_rng(1).permutation(ids) if is_shuffled else ids, 4, goal, ease=ease)
    return median_seconds(world.step, 120), world.read(ids, sr.Transform)


class Walker(sr.EntityState):
    def on_create(self, entity: sr.Entity) -> None:
        self.health, self.name, self.target, self.bag = 10, "walker", entity, [1, 2, 3]


class Crowd(sr.AreaState):
    def on_create(self, area: sr.Area) -> None:
        for _ in range(STATES):
            area.create_entity(Walker())


def figures() -> Iterator[tuple[str, float, float | None]]:
    seconds, poses = _stepped(sr.Transform(position=(8, 0, 4)), "in_quad")
    assert np.allclose(poses.position, (2, 0, 1), atol=1e-4)
    yield "a step of 100,000 tweens of position", seconds, 0.001
    seconds, poses = _stepped(sr.Transform(rotation=sr.axis_angle((0, 1, 0), 2)), "in_out_cubic")
    assert np.allclose(poses.rotation, sr.axis_angle((0, 1, 0), 1), atol=1e-4)
    yield "a step of 100,000 tweens of rotation", seconds, 0.001
    seconds, poses = _stepped(sr.Transform(position=(8, 0, 4)), "in_out_elastic", is_shuffled=True)
    assert np.allclose(poses.position, (4, 0, 2), atol=1e-3)
    yield "a step of 100,000 elastic tweens, of targets in random order", seconds, None

    with sr.Game(headless=True) as game:
        game.set_area(Crowd())
        game.tick()
        assert game.current_area is not None
        world = game.current_area.world
        snapshot, saved = world.snapshot(), game.to_bytes()
        yield "a snapshot of 1,000 states", median_seconds(world.snapshot, 20), None
        yield "restoring it", median_seconds(lambda: world.restore(snapshot), 20), None
        yield "saving 1,000 states", median_seconds(game.to_bytes, 5), None
        yield "loading them", median_seconds(lambda: game.from_bytes(saved), 5), None
        assert [each.state.target is each for each in game.current_area.get_all_entities()] == [True] * STATES
