"""The troopers: prefabs that see, choose and steer by themselves. This only ties a choice to its urges."""

import numpy as np

import serried as sr
from examples.tank_battle.rules import (
    ADVANCE,
    COLORS,
    FALL_BACK,
    FIGHT,
    FORT,
    HALF_WIDTH,
    HOME,
    LANES,
    NAMES,
    SIDES,
    Ways,
)
from serried import ai, things

NERVE = [
    ai.Option(ADVANCE, weight=0.3),
    ai.Option(FIGHT, [ai.Factor("Perception.distance", 24, 12), ai.Factor("Health.points", 0, 25)]),
    ai.Option(FALL_BACK, [ai.Factor("Perception.enemy"), ai.Factor("Health.points", 20, 5)]),
]


@sr.component
class Recruit:
    """A trooper that has no turret yet."""


def muster(world: sr.World, prefabs: sr.Prefabs, side: int, count: int) -> None:
    """Fill the ranks from the front, and leave a spawner behind each lane to keep them full."""
    name, back = f"{NAMES[side]} trooper", sr.axis_angle((0, 1, 0), np.pi * side)
    gates = world.spawn_batch(
        len(LANES),
        sr.Transform(np.outer(LANES, (1, 0, 0)) + np.array([0, 0.6, HOME[side] * (FORT + 12)]), back),
        things.Spawner(name, rate=count / 250, limit=count // len(LANES), scatter=(14, 0, 4)),
        things.Team(side, targetable=False),
    )
    z, x = np.mgrid[14:118:2.3, 2 - HALF_WIDTH : HALF_WIDTH - 1 : 2.1].reshape(2, -1)
    spots = np.c_[x, 0 * x + 0.6, z * HOME[side]]
    spots += np.random.default_rng(side).uniform(-0.4, 0.4, spots.shape) * (1, 0, 1)
    spots = np.delete(spots, sr.overlap_box(world, spots, (2, 0.3, 2.5)).query, axis=0)[:count]
    by = things.Spawned(gates[np.arange(len(spots)) % len(gates)])
    prefabs.spawn_batch(world, name, len(spots), sr.Transform(spots, back), things.Team(side), by)


@sr.system(every=10)
def arm_recruits(world: sr.World, prefabs: sr.Prefabs, ways: Ways) -> None:
    if len(recruits := world.query(Recruit).ids()):
        sides, spots = world.read(recruits, things.Team).number, world.read(recruits, sr.Transform).position
        lanes = LANES[np.abs(spots[:, :1] - LANES).argmin(axis=1)]
        world.write(recruits, ai.Flow(ways.grid, np.c_[lanes, 0 * lanes, -HOME[sides] * FORT]))
        for side in SIDES:
            mine, gun = recruits[sides == side], things.Gun(f"{NAMES[side]} bullet")
            prefabs.spawn_batch(
                world, "Turret", len(mine), gun, sr.Visual(color=COLORS[side]), sr.Parent(mine)
            )
        world.remove(recruits, Recruit)


@sr.system(every=4)
def obey(utility: ai.Utility, flow: ai.Flow, flee: ai.Flee, transform: sr.Transform) -> None:
    flow.weight = np.select([utility.choice == FIGHT, utility.choice == FALL_BACK], [0.15, 0], 1)
    flee.weight = np.where(utility.choice == FALL_BACK, 1.0, 0.0)
    flow.goal[np.abs(flow.goal[:, 2] - transform.position[:, 2]) < 30, 0] = 0  # Close in on the fort.
