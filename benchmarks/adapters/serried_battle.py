"""The part of Serried's adapter for the workload `battle`."""

import numpy as np

import serried as sr
from benchmarks.trial import Answer, Trial
from serried import ai, things

HALF_WIDTH, TOUGH = 250.0, 1e6
SCENERY, UNIT = 1, 2


def battle_world(count: int, seed: int, threads: int) -> sr.World:
    """The armies are mixed over a field with 200 walls. They take damage, and are too tough to die."""
    world, rng = sr.World(threads=threads, seed=seed), np.random.default_rng(seed)
    world.install(sr.Physics(gravity=(0, 0, 0)))
    world.install(things.Things({"Shot": [things.Projectile(range=60)]}))
    world.install(ai.Minds())
    spots = rng.uniform(-HALF_WIDTH, HALF_WIDTH, (count + 200, 3)) * (1, 0, 1)
    world.spawn_batch(200, sr.Transform(spots[count:]), sr.Box((2, 1, 0.5)), sr.Layers(SCENERY))
    grid = ai.NavGrid.survey(world, (-HALF_WIDTH, -1, -HALF_WIDTH), (HALF_WIDTH, 1, HALF_WIDTH), 4)
    sides = np.arange(count) % 2
    fight = ai.Option(1, [ai.Factor("Perception.distance", 20, 0), ai.Factor("Health.points", 0, TOUGH)])
    units = world.spawn_batch(
        count,
        sr.Transform(spots[:count]),
        sr.Sphere(0.5),
        sr.Layers(UNIT),
        things.Team(sides),
        things.Health(TOUGH, TOUGH),
        things.Walker(),
        ai.Perception(range=30, mask=SCENERY),
        ai.Utility(ai.Choices([ai.Option(0, weight=0.5), fight])),
        ai.Steering(speed=3),
        ai.Flow(grid, np.outer(2 * sides - 1, (HALF_WIDTH, 0, 0))),
        ai.Wander(),
        ai.Separate(),
    )
    yaws = world.spawn_batch(
        count, things.Targeting(40, mask=SCENERY), things.Swivel(speed=6), sr.Parent(units)
    )
    gun = things.Gun("Shot", rate=11, speed=30, spread=0.2, wait=rng.random(count) / 11)
    world.spawn_batch(count, things.Swivel((1, 0, 0)), gun, things.AutoFire(0.3), sr.Parent(yaws))
    return world


def battle(count: int, seed: int, threads: int) -> Trial:
    world = battle_world(count, seed, threads)

    def answer() -> Answer:
        units = np.sort(world.query(things.Health).ids())
        return {
            "shots": world.query(things.Projectile).ids(),
            "health": world.read(units, things.Health).points,
            "position": world.read(units, sr.Transform).position,
        }

    return Trial(world.step, answer)
