"""The gameplay kit among many worlds."""

import numpy as np
import pytest

import serried as sr
from serried import ai, things
from serried.things import Blast, Explosive, Gun, Health, Projectile, Team
from tests.systems.arena import arena, at, run

GRID = ai.NavGrid(np.ones((12, 12)), 2, (-12, 0, -12))
NERVE = ai.Choices([ai.Option(0, weight=0.5), ai.Option(1, [ai.Factor("Health.points", 60, 20)])])
BODY = sr.Sphere(), sr.Body(), sr.Locks(angular=True)
PREFABS = {
    "Shell": [Projectile(damage=3.3, impulse=0.7, range=25), Explosive(2.5, 4.1, impulse=0.3)],
    "Drone": [*BODY, Health(9), things.Walker, ai.Wander, ai.Separate],
}


def skirmish():
    """Two squads with turrets, a nest of drones and a car."""
    template, rng = sr.World(), np.random.default_rng(0)
    spots, sides = rng.uniform(-6, 6, (8, 3)) * (1, 0, 1) + (0, 0.5, 0), np.arange(8) % 2
    mind = ai.Perception(counts=True), ai.Utility(NERVE), ai.Wander(0.4), ai.Separate(4), things.Walker
    units = template.spawn_batch(8, sr.Transform(spots), *BODY, Team(sides), Health(60), *mind)
    template.add(units[:5], ai.Navigator(GRID, (7, 0, 7), interval=0.1))
    template.add(units[5:], ai.Flow(GRID, (-7, 0, 7)))
    gun = Gun("Shell", rate=25, speed=20, spread=0.15, recoil=0.2, pellets=2)
    turret = things.Targeting, things.Swivel(speed=9), things.AutoFire(0.3), gun
    template.spawn_batch(8, *turret, sr.Parent(units))
    template.spawn(at(y=1), things.Spawner("Drone", rate=8, limit=3, scatter=(5, 0, 5)), Team(2))
    car = template.spawn(at(9, 0.7), sr.Box((1, 0.3, 2)), sr.Body(9), things.Vehicle, ai.Seek((0, 0, -9)))
    corners = sr.Transform([(x, 0, z) for z in (-1.5, 1.5) for x in (-1, 1)])
    template.spawn_batch(4, corners, things.Wheel(lock=[0.5, 0.5, 0, 0]), sr.Parent(car))
    return template, units


def many(template, count, spare=600, **options):
    world = arena(PREFABS, gravity=10, searches=2, **options)
    world.install(worlds := sr.Worlds(template, count, spare=spare))
    return world, worlds


def test_a_skirmish_does_not_depend_on_its_neighbours_its_place_or_the_clock():
    template, units = skirmish()
    (lone, alone), (world, crowd) = many(template, 1, threads=1), many(template, 7, threads=3, seed=5)
    run(world, 13)
    alone.reset(seed=[99]), crowd.reset(4, seed=[99])
    for step in range(90):
        if step % 7 == 0:
            crowd.reset([step % 4, 6])
        run(lone, 1), run(world, 1)
        assert alone.state_hash(0) == crowd.state_hash(4), step
    assert len({crowd.state_hash(each) for each in range(7)}) == 7
    assert 0 < lone.is_alive(alone.ids(units)[0]).sum() < 8 and lone.query(things.Spawned).count()


def test_turrets_shots_and_blasts_keep_to_their_own_world():
    template = sr.World()
    template.spawn(
        at(y=3), Team(0), things.Targeting, things.Swivel, things.AutoFire, Gun("Shell", ammunition=1)
    )
    drum = template.spawn(at(y=3, z=-5), sr.Sphere(), Team(1), Health())
    world, worlds = many(template, 4, spare=1)
    worlds.write(drum, Team(0), which=[0, 2, 3])
    world.send(Blast((0, 3, -5), damage=30), to=worlds.ids(drum, 2))
    run(world, 40)
    wounds = 100 - worlds.read(drum, Health).points
    assert wounds == pytest.approx([0, 3.3 + 4.1 * (1 - 0.51 / 2.5), 30, 0], abs=1e-3)


def test_a_reset_takes_the_shots_in_flight_and_a_full_world_names_its_gun():
    template = sr.World()
    template.spawn(at(y=5), Gun(rate=60, trigger=True))
    world, worlds = many(template, 2, spare=5)
    run(world, 4)
    worlds.reset(0)
    assert worlds.index_of(world.query(Projectile).ids()).tolist() == [1] * 4
    with pytest.raises(sr.SerriedError, match=r"entity \d+v1: world 1 has room .* larger `spare`"):
        run(world, 2)
