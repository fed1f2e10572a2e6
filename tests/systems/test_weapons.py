import numpy as np
import pytest

import serried as sr
from serried import things
from serried.things import Blast, Damage, Died, Explosive, Gun, Health, Projectile, Spawner, Struck, Team
from tests.systems.arena import DT, arena, at, forward, log_of, place, run


def shots(world):
    return world.read(world.query(Projectile).ids(), Projectile)


@pytest.mark.parametrize(("rate", "fired"), [(1, 2), (7, 14), (60, 120), (250, 500)])
def test_a_gun_keeps_its_rate_whatever_the_step(rate, fired):
    world = arena()
    world.spawn(Gun(rate=rate, trigger=True))
    run(world, 120)
    assert len(shots(world).range) == fired


def test_ammunition_runs_out_and_pellets_fill_the_cone_evenly():
    world = arena()
    gun = world.spawn(Gun(rate=1000, pellets=500, ammunition=4, spread=0.2, speed=30, trigger=True))
    run(world, 3)
    velocity = shots(world).velocity
    strays = np.arccos(-velocity[:, 2] / 30)
    assert len(strays) == 2000 and world.get(gun, Gun).ammunition == 0
    assert 0.199 < strays.max() < 0.2001 and abs((strays < 0.1).mean() - 0.25) < 0.03
    assert np.allclose(sr.length(velocity), 30) and np.abs(velocity[:, :2].mean(axis=0)).max() < 0.2


def test_a_shot_leaves_the_muzzle_for_its_side_and_kicks_the_base():
    world = arena(gravity=0)
    tank = world.spawn(at(5, rotation=sr.axis_angle((0, 1, 0), np.pi / 2)), sr.Box(2), sr.Body(50), Team(3))
    gun = world.spawn(Gun(recoil=100, muzzle=(0, 0, -1), trigger=True), sr.Parent(tank))
    fired = log_of(world, things.Fired)
    run(world, 2)
    assert [each.to for each in fired] == [gun] and np.allclose(fired[0].position, (4, 0, 0), atol=1e-5)
    assert np.allclose(shots(world).velocity, [(-100, 0, 0)], atol=1e-3)
    assert (shots(world).source[0], shots(world).team[0]) == (tank, 3)
    assert np.allclose(world.get(tank, sr.Velocity).linear, (2, 0, 0), atol=1e-4)


def test_a_thruster_burns_its_fuel_and_turns_the_body_when_off_centre():
    world = arena(gravity=0)
    straight, skewed = world.spawn_batch(2, sr.Transform([(0, 0, 0), (50, 0, 0)]), sr.Box(), sr.Body(10))
    world.add(straight, things.Thruster(force=100, throttle=0.5, fuel=0.2))
    world.add(skewed, things.Actor)
    world.spawn(at(1), things.Thruster(force=1), things.Interactor(0, duration=0.5), sr.Parent(skewed))
    world.send(things.Command(0), to=skewed)
    run(world, 60)
    assert np.allclose(world.get(straight, sr.Velocity).linear, (0, 0, -2), atol=1e-4)
    assert world.get(skewed, sr.Velocity).angular.y == pytest.approx(0.5 / (10 / 6), rel=0.01)


def test_a_spawner_keeps_to_its_limit_its_stock_and_its_team(tmp_path):
    (tmp_path / "prefabs.txt").write_text(
        "Grunt : Unit\n  serried.Health\n    points 7\nNest : Unit\n  Spawner\n    prefab Grunt\n"
        "    rate 10\n    limit 3\n    remaining 5\n    scatter 2 0 2\n"
    )
    prefabs = sr.Prefabs(tmp_path / "prefabs.txt")
    world = arena(prefabs)
    prefabs.spawn(world, "Nest", at(10), Team(2))
    for alive in 3, 2, 0:
        run(world, 60)
        ids = world.query(Health).ids()
        assert len(ids) == alive and (world.read(ids, Team).number == 2).all()
        assert (np.abs(place(world, ids) - (10, 0, 0)) <= (2, 0, 2)).all()
        world.despawn(ids)


@pytest.mark.parametrize("emitter", [Gun("Shel", trigger=True), Spawner("Shel")])
def test_a_missing_prefab_is_named_with_its_emitter(emitter):
    world = arena({"Shell": [Projectile]})
    world.spawn(emitter)
    with pytest.raises(
        sr.SerriedError, match=r"entity 0v\d+: there is no prefab 'Shel'. Did you mean 'Shell'"
    ):
        world.step()
    with pytest.raises(sr.SerriedError, match="list of components"):
        things.Things({"Shell": Projectile()})


def test_fast_shots_hit_what_exact_geometry_says():
    world, rng = arena(), np.random.default_rng(1)
    centres = np.c_[rng.uniform(-20, 20, (60, 2)), rng.uniform(-60, -10, 60)]
    balls = world.spawn_batch(60, sr.Transform(centres), sr.Sphere(1), Health(1000))
    starts = np.c_[rng.uniform(-20, 20, (3000, 2)), np.zeros(3000)]
    world.spawn_batch(3000, sr.Transform(starts), Projectile((0, 0, -500), damage=1, range=45))
    run(world, 10)
    aside = ((starts[:, None, :2] - centres[:, :2]) ** 2).sum(axis=2)
    depths = np.where(aside < 1, -centres[:, 2] - np.sqrt(np.abs(1 - aside)), np.inf)
    expected = np.bincount(depths.argmin(axis=1)[depths.min(axis=1) < 45], minlength=60)
    assert expected.sum() > 100 and (1000 - world.read(balls, Health).points == expected).all()
    assert world.query(Projectile).count() == 0


def test_a_shell_falls_on_a_parabola_nose_first():
    world = arena()
    shell = world.spawn(Projectile((0, 20, -10), gravity_scale=1))
    run(world, 60)
    assert np.allclose(place(world, shell), (0, 20 - 9.81 / 2, -10), atol=1e-3)
    assert np.allclose(forward(world, shell), sr.normalize((0, 20 - 9.81, -10)), atol=1e-4)


@pytest.mark.parametrize(
    ("segments", "gap", "steps"), [(1, 95, [0]), (4, 60, [2]), (4, 99, [3]), (4, 101, [])]
)
def test_a_hitscan_covers_its_range_a_segment_a_step(segments, gap, steps):
    world = arena()
    world.spawn(at(z=-gap - 0.5), sr.Box())
    beam, log = world.spawn(things.Hitscan(segments), Projectile(range=100)), log_of(world, Struck)
    run(world, segments)
    assert not world.is_alive(beam)
    run(world, 1)
    assert [each.step for each in log] == steps and all(each.point[2] == pytest.approx(-gap) for each in log)


def test_a_hit_hurts_the_part_and_pushes_the_whole():
    world = arena(gravity=0)
    hull = world.spawn(at(z=-5), sr.Box(), sr.Body(10), Health())
    shield = world.spawn(at(z=1), Health(), sr.Parent(hull))
    world.spawn(sr.Box(0.3), sr.Parent(shield))
    world.spawn(Projectile((0, 0, -300), damage=30, impulse=20))
    run(world, 2)
    assert world.read([hull, shield], Health).points.tolist() == [100, 70]
    assert np.allclose(world.get(hull, sr.Velocity).linear, (0, 0, -2), atol=1e-4)


def test_a_projectile_with_a_solid_shape_is_refused():
    world = arena()
    world.spawn(Projectile((1, 0, 0)), sr.Sphere())
    with pytest.raises(sr.SerriedError, match="its own shape"):
        world.step()


def test_teams_armour_healing_and_regeneration():
    world = arena()
    health = Health(
        50, armour=[0, 0, 0, 4, 0], friendly_fire=[0, 0, 0.5, 0, 0], regeneration=[0, 0, 0, 0, 60]
    )
    ids = world.spawn_batch(5, health, Team([1, 2, 1, 3, 3], allies=[0, 1 << 1, 0, 0, 0]))
    world.send(Damage(10, team=1), to=ids)
    run(world, 1)
    assert world.read(ids, Health).points.tolist() == [50, 50, 45, 44, 41]
    world.send(Damage(-55, team=1), to=ids)
    run(world, 1)
    assert world.read(ids, Health).points.tolist() == [100, 100, 100, 99, 97]


def test_death_is_told_once_and_credits_the_blow_that_killed():
    world = arena()
    first, second = world.spawn_batch(2, at())
    gone, stays = world.spawn_batch(
        2, at(3), Team(4), Health(5, regeneration=1, on_death=[0, things.Death.STAY])
    )
    log = log_of(world, Died)
    world.send(Damage(9, [first, second] * 2), to=[gone, gone, stays, stays])
    run(world, 5)
    assert [(each.to, each.killer, each.team, each.position[0]) for each in log] == [
        (gone, first, 4, 3),
        (stays, first, 4, 3),
    ]
    assert not world.is_alive(gone) and world.get(stays, Health).dead


def test_a_blast_falls_off_in_a_straight_line():
    world, gaps = arena(), np.array([0, 1, 2, 3.5, 4.5])
    ids = world.spawn_batch(5, sr.Transform(np.outer(gaps, (1, 0, 0))), Health(), sr.Body(2))
    world.send(Blast(radius=4, damage=80, impulse=8))
    run(world, 2)
    share = np.maximum(1 - gaps / 4, 0)
    assert np.allclose(world.read(ids, Health).points, 100 - 80 * share)
    assert np.allclose(world.read(ids, sr.Velocity).linear, [(0, 4, 0), *np.outer(4 * share[1:], (1, 0, 0))])


def test_a_shell_digs_a_round_crater_in_breakable_voxels_only():
    world, soft, hard = arena(), sr.SparseVoxels(), sr.SparseVoxels()
    for voxels in soft, hard:
        voxels[-10:10, -10:10, -10:0] = 1
    world.spawn(at(z=-5, scale=0.5), sr.VoxelShape(soft), things.Breakable)
    world.spawn(at(z=-5.5), sr.VoxelShape(hard))
    world.spawn(at(0.1, 0.1), Projectile((0, 0, -100)), Explosive(crater=2))
    run(world, 6)
    cells = np.indices((20, 20, 10)).reshape(3, -1).T - 10
    outside = np.linalg.norm((cells + 0.5) / 2 - (0.1, 0.1, 0.01), axis=1) > 2
    assert (~outside).sum() > 100 and ((soft.get(cells) == 1) == outside).all() and hard.count == 4000


def test_grenades_go_off_by_contact_or_fuse_and_barrels_in_a_chain():
    world = arena({"Grenade": [sr.Sphere(0.2), sr.Body(), Explosive(on_contact=True)]}, gravity=10)
    thrower = world.spawn(
        at(y=5.2), sr.Sphere(0.3), Gun("Grenade", speed=10, ammunition=1, muzzle=(0, 0, -0.5))
    )
    world.get(thrower, Gun).trigger = True
    world.spawn(at(50), Explosive(fuse=0.25))
    barrels = world.spawn_batch(3, sr.Transform([(x, 0, 0) for x in (52, 54, 56)]), Health(5), Explosive)
    log = log_of(world, Blast)
    run(world, 70)
    assert [round(each.position[0]) for each in log] == [50, 52, 54, 56, 0] and not world.is_alive(
        barrels
    ).any()
    assert log[0].step == 14 and log[-1].source == thrower
    assert log[-1].step * DT == pytest.approx(1, abs=0.05) and log[-1].position[2] == pytest.approx(
        -10.5, abs=0.4
    )


def turret(world, **targeting):
    hull = world.spawn(at(rotation=sr.axis_angle((0, 1, 0), 0.3)), sr.Box(), Team(0))
    yaw = world.spawn(things.Targeting(**targeting), things.Swivel(speed=3), sr.Parent(hull))
    pitch = things.Swivel((1, 0, 0), speed=2, low=-0.2, high=0.8)
    return yaw, world.spawn(pitch, Gun(rate=5), things.AutoFire(0.01), sr.Parent(yaw))


def test_a_turret_takes_the_nearest_living_hostile_in_range_and_sight():
    world = arena()
    yaw, _ = turret(world, range=30, interval=0)
    world.disable(world.query(Gun).ids(), Gun)
    world.spawn(at(3), Team(0)), world.spawn(at(-4), Team(1, targetable=False)), world.spawn(at(31), Team(1))
    world.spawn(at(z=4), Team(1), Health(0, on_death=things.Death.STAY))
    wall = world.spawn(at(z=-5), sr.Box())
    hidden, seen = world.spawn_batch(2, sr.Transform([(0, 0, -8), (0, 0, 20)]), sr.Sphere(), Team(1))
    for victim, target in (wall, seen), (hidden, hidden), (seen, seen), (yaw, sr.NO_ENTITY):
        run(world, 1)
        assert world.get(yaw, things.Targeting).target == target
        world.despawn(victim)


def test_chained_swivels_turn_at_their_speeds_and_fire_only_on_target():
    world = arena()
    (yaw, barrel), fired = turret(world, interval=0), log_of(world, things.Fired)
    enemy = world.spawn(at(10, 5, 10), sr.Sphere(), Team(1), Health(20))
    run(world, 10)
    assert (
        world.read([yaw, barrel], things.Swivel).angle == pytest.approx([-0.5, 1 / 3], abs=1e-4) and not fired
    )
    run(world, 50)
    assert np.allclose(forward(world, barrel), sr.normalize((10, 5, 10)), atol=1e-4)
    run(world, 90)
    assert not world.is_alive(enemy) and 2 <= len(fired) <= 3 and not world.get(barrel, Gun).trigger
    assert np.allclose(world.read([yaw, barrel], sr.Transform).rotation, (0, 0, 0, 1), atol=1e-4)


def test_a_swivel_stops_at_its_limits_and_never_goes_through_the_gap():
    world = arena()
    mount = world.spawn(things.Aim((-1, 0, 9), True), things.Swivel(low=-2.5, high=2.5))
    run(world, 60)
    assert world.get(mount, things.Swivel).angle == pytest.approx(2.5)
    world.get(mount, things.Aim).point = (1, 0, 9)
    run(world, 50)
    assert np.allclose(forward(world, mount), (0, 0, -1), atol=1e-4)


@pytest.mark.parametrize(("shot_speed", "is_hit"), [(100, True), (0, False)])
def test_a_turret_that_leads_hits_a_crossing_target(shot_speed, is_hit):
    world = arena(gravity=0)
    turret(world, shot_speed=shot_speed)
    runner = world.spawn(at(-15, 0, -30), sr.Sphere(), sr.Velocity((12, 0, 0)), Team(1), Health(1000))
    run(world, 150)
    assert (world.get(runner, Health).points < 1000) == is_hit


def test_auto_fire_goes_through_an_action_if_there_is_one():
    world = arena()
    parts = things.Actor, things.Interactor(0, 0.25, 0.25), things.AutoFire, Gun(rate=100)
    world.spawn(things.Aim((0, 0, -9), True), *parts)
    run(world, 120)
    assert len(shots(world).range) == 4


def test_a_turret_on_a_stretched_hull_aims_and_fires_from_where_it_is_drawn():
    world = arena()
    hull = world.spawn(at(rotation=sr.axis_angle((0, 1, 0), 0.3), scale=(2, 1, 5)))
    yaw = world.spawn(at(y=1, z=0.5), things.Aim((20, 6, 3), True), things.Swivel(speed=9), sr.Parent(hull))
    gun, pitch = Gun(muzzle=(0, 0, -0.2)), things.Swivel((1, 0, 0), speed=9)
    barrel = world.spawn(at(z=-0.6), gun, pitch, sr.Parent(yaw))
    run(world, 30)
    fired = log_of(world, things.Fired)
    world.get(barrel, Gun).trigger = True
    run(world, 2)
    way = sr.normalize(np.subtract((20, 6, 3), place(world, barrel)))
    assert np.allclose(fired[0].direction, way, atol=1e-4)
    assert np.allclose(fired[0].position, place(world, barrel) + way, atol=1e-4)


def test_a_thrown_prefab_keeps_its_spin():
    world = arena({"Axe": [sr.Body(), sr.Velocity(angular=(7, 0, 0))]})
    world.spawn(Gun("Axe", speed=3, trigger=True))
    run(world, 1)
    assert world.read(world.query(sr.Body).ids()[0], sr.Velocity) == sr.Velocity((0, 0, -3), (7, 0, 0))
