"""The part of Serried's adapter for the workload `tables`. `table` numbers the table of each entity."""

from typing import Any

import numpy as np

import serried as sr
from benchmarks.scenes import DT, RADIUS, Array
from benchmarks.trial import Trial
from benchmarks.workloads.archetypes import SPEED, TABLES, places

_TAGS: list[type] = [sr.component(type(f"Tag{bit}", (), {})) for bit in range(TABLES.bit_length())]


@sr.system(compiled=True)
def drive(transform: sr.Transform, velocity: sr.Velocity, time: sr.Time) -> None:
    transform.position += velocity.linear * time.dt


def tagged_bodies(position: Array, table: Array) -> Trial:
    world = _with_ground()
    return _stepping(world, _spawn(world, position, table, sr.Sphere(RADIUS), sr.Body()))


def tagged_movers(position: Array, table: Array) -> Trial:
    world = sr.World()
    world.add_system(drive)
    return _stepping(world, _spawn(world, position, table))


def after_despawning(survivors: Array, table: Array) -> Trial:
    world, parts = _with_ground(), (sr.Sphere(RADIUS), sr.Body())
    world.add_system(drive)
    aloft = places(len(table)) + np.array([0, 10, 0])
    # From 1, so that the survivors' table is not among those that are emptied.
    doomed = _spawn(world, aloft, table + 1, *parts)
    world.step(DT)
    world.despawn(doomed)
    return _stepping(world, _spawn(world, survivors, np.zeros(len(survivors), int), *parts))


def _with_ground() -> sr.World:
    world = sr.World()
    world.install(sr.Physics(sleep=False))
    world.spawn(sr.Transform(position=(0, -1, 0)), sr.Box((300, 1, 300)))
    return world


def _spawn(world: sr.World, position: Array, table: Array, *parts: Any) -> Array:
    """An entity has a tag for each bit of its table's number."""
    ids = np.empty(len(table), np.int64)
    for number in np.unique(table).tolist():
        rows = np.flatnonzero(table == number)
        tags = [tag() for bit, tag in enumerate(_TAGS) if number >> bit & 1]
        motion = sr.Transform(position=position[rows]), sr.Velocity(linear=(SPEED, 0, 0))
        ids[rows] = world.spawn_batch(len(rows), *motion, *parts, *tags)
    return ids


def _stepping(world: sr.World, ids: Array) -> Trial:
    return Trial(lambda: world.step(DT), lambda: {"position": world.read(ids, sr.Transform).position})
