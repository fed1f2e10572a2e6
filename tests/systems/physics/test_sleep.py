"""Bodies at rest sleep, and wake when they should."""

import numpy as np
import pytest

import serried as sr
from tests.systems.stage import (
    DT,
    G,
    ball,
    crate,
    flat_ground,
    floor,
    physics_world,
    position,
    run,
    solids,
    velocity,
)


def asleep(world, ids):
    return world.has(ids, sr.Asleep).tolist()


def two_stacks(ground=floor):
    world = physics_world()
    support = ground(world)
    if ground is not floor:
        world.spawn(sr.Transform((50, -1, 0)), sr.Box(1))
    ids = [crate(world, (0, 0.5, 0)), crate(world, (0, 1.5, 0)), ball(world, (50, 0.5, 0))]
    run(world, 60)
    assert asleep(world, ids) == [True] * 3
    return world, support, ids


def pedestal(world):
    return world.spawn(sr.Transform((0, -1, 0)), sr.Box(1), sr.Layers())


def write_in_place(world, entity, component, name, value):
    for entities, view in world.query(sr.EntityId, component):
        getattr(view, name)[entities == entity] = value


def in_place(component, name, value):
    return lambda world, support, ids: write_in_place(world, ids[1], component, name, value)


def test_sleepers_stay_put_and_keep_their_contacts():
    world, ground, ids = two_stacks()
    ends, stays, before = (
        world.subscribe(sr.ContactEnd),
        world.subscribe(sr.ContactStay),
        position(world, ids),
    )
    begins = world.subscribe(sr.ContactBegin)
    for step in range(12):
        if step == 6:
            assert (position(world, ids) == before).all() and not velocity(world, ids).any()
            world.remove(ids[0], sr.Asleep)
        world.step(DT)
        assert len(ends) == len(begins) == 0 and len(stays) == 6 * (step > 0)
        assert sr.contacts(world).impulse == pytest.approx(np.array([2, 1, 1]) * G * DT, rel=0.02)
    assert asleep(world, ids) == [False, False, True]
    assert sr.contacts(world, of=ids[2]).a.tolist() == [ground] and len(sr.contacts(world, of=ids[:2])) == 2


DISTURBANCES = {
    "support despawned": lambda world, support, ids: world.despawn(support),
    "support moved": lambda world, support, ids: world.write(support, sr.Transform(position=(0, -9, 0))),
    "support shrunk": lambda world, support, ids: world.write(support, sr.Box((1, 0.5, 1))),
    "support disabled": lambda world, support, ids: world.disable(support, sr.Box),
    "support masked": lambda world, support, ids: world.write(support, sr.Layers(mask=0)),
    "support a sensor": lambda world, support, ids: world.add(support, sr.Sensor()),
    "support set going": lambda world, support, ids: world.add(support, sr.Velocity((0, -1, 0))),
    "support made dynamic": lambda world, support, ids: world.add(support, sr.Body()),
    "lower despawned": lambda world, support, ids: world.despawn(ids[0]),
    "kicked in place": in_place(sr.Velocity, "linear", (1, 0, 0)),
    "spun in place": in_place(sr.Velocity, "angular", (0, 1, 0)),
    "teleported in place": in_place(sr.Transform, "position", (0, 9, 0)),
    "made heavier": in_place(sr.Body, "mass", 5),
    "forced": lambda world, support, ids: world.add(ids[0], sr.Force((1, 0, 0))),
    "struck": lambda world, support, ids: world.add(ids[0], sr.Impulse((1, 0, 0))),
    "given a part": lambda world, support, ids: world.spawn(
        sr.Transform((2, 0, 0)), sr.Box(), sr.Parent(ids[1])
    ),
    "jointed": lambda world, support, ids: world.spawn(
        sr.DistanceJoint(ids[0], other_anchor=(0, 9, 0), length=1)
    ),
    "walled in": lambda world, support, ids: world.spawn(sr.Transform((0.9, 1.5, 0)), sr.Box()),
    "shot": lambda world, support, ids: ball(world, (-3, 1.5, 0), velocity=(300, 0, 0)),
    "swept": lambda world, support, ids: world.spawn(
        sr.Transform((-2, 1.5, 0)), sr.Box(), sr.Velocity((90, 0, 0))
    ),
}


@pytest.mark.parametrize("is_restored", [False, True])
@pytest.mark.parametrize("name", DISTURBANCES)
def test_an_island_wakes_in_the_step_that_disturbs_it_and_others_sleep_on(name, is_restored):
    world, support, ids = two_stacks(pedestal)
    DISTURBANCES[name](world, support, ids)
    if is_restored:
        saved, world = world.snapshot(), physics_world()
        world.restore(saved)
    world.step(DT)
    assert asleep(world, ids[1:]) == [False, True]


@pytest.mark.parametrize("row", range(23))
def test_a_change_in_place_is_seen_in_any_row_of_a_world_that_is_all_asleep(row):
    world = physics_world()
    floor(world)
    ids = [ball(world, (3 * at, 0.5, 0)) for at in range(23)]
    run(world, 60)
    assert all(asleep(world, ids))
    write_in_place(world, ids[row], sr.Body, "mass", 5)
    world.step(DT)
    assert asleep(world, ids) == [at != row for at in range(23)]


def test_a_sleeper_takes_a_blow_as_a_waking_body_does():
    def outcome(sleep):
        world = physics_world(sleep=sleep)
        floor(world, sr.Surface(friction=0))
        row = [ball(world, (1.001 * at, 0.5, 0), sr.Surface(0, 1)) for at in range(3)]
        run(world, 60)
        assert asleep(world, row) == [sleep] * 3
        ball(world, (-2, 0.5, 0), sr.Surface(0, 1), velocity=(90, 0, 0))
        run(world, 3)
        return velocity(world, row)

    assert outcome(True) == pytest.approx(outcome(False), abs=1e-3) and outcome(True)[2, 0] > 80


@pytest.mark.parametrize("order", ["edit", "edit, save and restore", "save, restore and edit"])
@pytest.mark.parametrize("sort", ["voxels", "heights"])
def test_digging_away_the_ground_wakes_what_is_on_it(sort, order):
    world = physics_world()
    ground, body = flat_ground(world, sort), crate(world, (3.5, 0.5, 3.5), half=0.3)
    run(world, 70)
    assert asleep(world, [body]) == [True]
    if order.startswith("save"):
        world.restore(world.snapshot())
    if sort == "voxels":
        world.get(ground, sr.VoxelShape).voxels[3, -1, 3] = 0
    else:
        world.get(ground, sr.HeightShape).heightmap[4:8, 4:8] = -5
    if order.endswith("restore"):
        world.restore(world.snapshot())
    run(world, 30)
    assert position(world, body)[1] < -0.8


@pytest.mark.parametrize("order", ["edit", "edit and restore", "load elsewhere and edit"])
@pytest.mark.parametrize("sort", ["voxels", "heights"])
@pytest.mark.parametrize("is_part", [False, True])
def test_an_edit_wakes_only_what_is_beside_it(sort, order, is_part, tmp_path):
    world = physics_world()
    ground = flat_ground(world, sort)
    # Its own x runs along the world's -z, and its z along x.
    world.write(ground, sr.Transform((0, 0, 0), sr.axis_angle((0, 1, 0), np.pi / 2), (2, 1, 2)))
    if is_part:
        world.add(ground, sr.Parent(world.spawn(sr.Transform(), sr.Group())))
    near, far = crate(world, (5, 0.3, -17), half=0.3), crate(world, (17, 0.3, -5), half=0.3)
    run(world, 70)
    if order.startswith("load"):
        world.save(tmp_path / "asleep")
        (world := physics_world()).load(tmp_path / "asleep")
    if sort == "voxels":
        world.get(ground, sr.VoxelShape).voxels[8, -1, 2] = 0
        world.get(ground, sr.VoxelShape).voxels[100, 40, 100] = 1
    else:
        world.get(ground, sr.HeightShape).heightmap[2:4, 8:10] = -5
    if order.endswith("restore"):
        world.restore(world.snapshot())
    world.step(DT)
    assert asleep(world, [near, far]) == [False, True]
    run(world, 30)
    assert position(world, near)[1] < -0.8


@pytest.mark.parametrize("is_restored", [False, True])
def test_other_ground_of_the_same_size_wakes_what_is_on_it(is_restored):
    world, heights = physics_world(), np.zeros((9, 9))
    heights[0, 0] = -5
    owner = world.spawn(sr.Transform(), sr.Group())
    ground = world.spawn(sr.HeightShape(sr.Heightmap(heights)), sr.Parent(owner))
    body = crate(world, (4, 0.5, 4))
    run(world, 70)
    heights[2:7, 2:7] = -5
    world.write(ground, sr.HeightShape(sr.Heightmap(heights)))
    if is_restored:
        world.restore(world.snapshot())
    run(world, 30)
    assert position(world, body)[1] < -0.5


def test_chunks_that_load_wake_nothing():
    def level(cells, x, z):
        cells[:] = 1

    world, chunks = physics_world(), sr.Chunks(level, 8, 4)
    chunks.load((0, 0), (1, 1))
    world.spawn(sr.VoxelShape(chunks))
    body = crate(world, (7.4, 4.5, 4))
    run(world, 70)
    chunks.load((0, 0), (3, 3))
    world.step(DT)
    assert asleep(world, [body]) == [True]


def test_moving_the_parent_of_the_ground_or_changing_gravity_wakes_bodies():
    world, support, ids = two_stacks(pedestal)
    world.add(support, sr.Parent(level := world.spawn(sr.Transform())))
    run(world, 5)
    assert asleep(world, ids) == [True] * 3
    world.get(level, sr.Transform).position.y -= 1
    world.step(DT)
    assert asleep(world, ids) == [False, False, True]
    run(world, 120)
    world.resource(sr.PhysicsSettings).gravity = (0, 1, 0)
    run(world, 60)
    assert velocity(world, ids)[:, 1] == pytest.approx([1] * 3, abs=0.05)


def test_what_is_no_disturbance_wakes_nothing():
    world, _, ids = two_stacks(pedestal)
    zone = world.spawn(sr.Transform((-3, 1, 0)), sr.Box(), sr.Sensor(), sr.Velocity((6, 0, 0)))
    world.spawn(sr.Transform((20, 0, 0)), sr.Box())
    world.add(ids, sr.Damping())
    seen = []
    world.subscribe(sr.ContactBegin, seen.append, entity=zone)
    for step in range(60):
        world.step(DT * (1 + step % 2))
        assert asleep(world, ids) == [True] * 3
    assert sorted(each.other for each in seen) == ids[:2]


def test_what_is_slow_but_must_go_on_does_not_sleep():
    world = physics_world()
    lift = world.spawn(sr.Box(), sr.Velocity((0, 0.01, 0)))
    rider, adrift = crate(world, (0, 1, 0)), ball(world, (9, 0, 0), sr.GravityScale(0), velocity=(0.01, 0, 0))
    clock = crate(world, (20, 0, 0), sr.HingeJoint(motor_speed=0.01, motor_torque=9))
    run(world, 120)
    assert asleep(world, [rider, adrift, clock]) == [False] * 3
    world.write(lift, sr.Velocity(linear=0))
    world.get(clock, sr.HingeJoint).motor_speed = 0
    run(world, 60)
    assert asleep(world, [rider, adrift, clock]) == [True, False, True]
    world.get(clock, sr.HingeJoint).motor_speed = 1
    run(world, 5)
    assert world.get(clock, sr.Velocity).angular.z == pytest.approx(1)


def test_a_hanging_chain_sleeps_as_one_and_falls_when_it_is_cut():
    world = physics_world()
    links = [ball(world, (0, -2 * at, 0)) for at in range(1, 4)]
    joints = world.spawn_batch(3, sr.DistanceJoint(links, [sr.NO_ENTITY, *links[:2]]))
    run(world, 60)
    assert world.read(links, sr.Asleep).island.tolist() == [links[0]] * 3
    world.despawn(joints[0])
    run(world, 30)
    assert velocity(world, links)[:, 1] == pytest.approx([-G / 2] * 3, abs=0.02)


def test_a_sensor_hears_the_end_when_a_sleeper_is_despawned():
    world, support, ids = two_stacks(pedestal)
    zone = world.spawn(sr.Transform((0, 2, 0)), sr.Sphere(), sr.Sensor())
    run(world, 9)
    ends = world.subscribe(sr.ContactEnd)
    world.despawn(ids[:2])
    run(world, 2)
    assert sorted(ends.to.tolist()) == [support, ids[0], ids[0], ids[1], ids[1], zone]


def lively_world(threads=None):
    """Piles that fall asleep, on every sort of ground, with chains, a motor and a sweeper that wake some."""
    world, rng = physics_world(threads=threads, sleep_speed=0.3, sleep_time=0.1), np.random.default_rng(1)
    for at, sort in enumerate(("mesh", "heights", "voxels")):
        world.get(flat_ground(world, sort, size=30), sr.Transform).position.z += 32 * at
    places = np.mgrid[0:28:2, 0.6:2:1.2, 0:90:2].reshape(3, -1).T + rng.uniform(-0.05, 0.05, (1260, 3))
    ids = world.spawn_batch(
        1260,
        sr.Transform(places),
        sr.Body(rng.uniform(1, 3, 1260)),
        sr.Surface(0.6, rng.choice([0, 0.3], 1260)),
    )
    for at, shape in enumerate(solids().values()):
        world.add(ids[at::4], shape)
    world.spawn_batch(30, sr.Transform((0.5, 0, 0)), sr.Box(0.2), sr.Parent(ids[:30]))
    world.spawn_batch(
        400, sr.BallJoint(ids[:400], ids[1:401], swing=0.5, break_force=rng.uniform(20, 400, 400))
    )
    world.spawn(sr.HingeJoint(ids[700], motor_speed=3, motor_torque=99))
    world.spawn(sr.Transform((34, 0.5, 40)), sr.Capsule(2, 1), sr.Velocity((-9, 0, 0)))
    world.subscribe(sr.ContactEnd)
    return world, ids


def motion(world, ids):
    return np.hstack(
        [*vars(world.read(ids, sr.Transform)).values(), *vars(world.read(ids, sr.Velocity)).values()]
    ).tobytes()


@pytest.fixture(scope="module")
def reference():
    world, ids = lively_world(threads=1)
    run(world, 45)
    halfway, slept = world.snapshot(), world.has(ids, sr.Asleep)
    run(world, 45)
    assert (slept & ~world.has(ids, sr.Asleep)).any() and slept.sum() > 50
    assert 0 < world.query(sr.BallJoint).count() < 400
    return halfway, world.state_hash(), motion(world, ids)


@pytest.mark.parametrize("threads", [2, 3])
def test_joints_and_sleep_give_the_same_bits_at_any_thread_count(reference, threads):
    world, _ = lively_world(threads)
    run(world, 90)
    assert world.state_hash() == reference[1]


@pytest.mark.parametrize("steps_before", [0, 70])
def test_joints_and_sleep_give_the_same_bits_after_a_restore(reference, steps_before):
    world, _ = lively_world()
    run(world, steps_before)
    world.restore(reference[0])
    run(world, 45)
    assert world.state_hash() == reference[1]


def test_joints_and_sleep_give_the_same_bits_whatever_the_tables_and_fresh_memory_hold(
    reference, spoilt_memory
):
    (world, ids), rng = lively_world(), np.random.default_rng(0)
    for _ in range(90):
        world.add(rng.choice(ids, 100), sr.Layers())
        world.remove(rng.choice(ids, 100), sr.Layers)
        world.step(DT)
    assert motion(world, ids) == reference[2]


def test_skipping_the_steps_of_a_sleeping_world_changes_nothing():
    (skipping, _, ids), (stepping, _, _) = two_stacks(), two_stacks()
    for _ in range(10):
        stepping.restore(stepping.snapshot())
        stepping.step(DT)
        skipping.step(DT)
    for world in skipping, stepping:
        sr.apply_impulse(world, ids[1], (2, 0, 0))
        run(world, 20)
    assert skipping.state_hash() == stepping.state_hash() and position(skipping, ids[1])[0] > 0.2
