"""Cylinders as bodies, against closed forms. The tests of pairs and of queries cover their geometry."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import serried as sr
from tests.systems.convex_oracle import random_shape
from tests.systems.stage import (
    DT,
    G,
    flat_ground,
    floor,
    physics_world,
    position,
    rotation,
    run,
    solids,
    spin,
    velocity,
)

GROUNDS = "plane", "tiles", "hulls", "mesh", "heights", "voxels"
LYING = sr.axis_angle((1, 0, 0), np.pi / 2)


def test_its_inertia_is_the_textbooks():
    world, turn = sr.World(), Rotation.from_rotvec((0.3, -1, 0.5))
    place = sr.Transform((1, 2, 3), turn.as_quat(), (1, -3, 2))
    body = world.spawn(place, sr.Cylinder(0.25, 0.4, offset=(1, 0, 0)), sr.Body(mass=6))
    radius, height, found = 0.5, 2.4, sr.mass_properties(world, body)
    across = 6 * (3 * radius**2 + height**2) / 12
    expected = turn.as_matrix() @ np.diag([across, 6 * radius**2 / 2, across]) @ turn.as_matrix().T
    assert found.inertia == pytest.approx(expected, abs=1e-3)
    assert found.centre == pytest.approx(turn.apply((1, 0, 0)) + np.array([1, 2, 3]))


def test_its_share_of_a_groups_mass_is_by_volume():
    world = sr.World()
    body = world.spawn(sr.Box(), sr.Cylinder(0.5, 2, offset=(3, 0, 0)), sr.Body())
    assert sr.mass_properties(world, body).centre == pytest.approx((3 * np.pi / (1 + np.pi), 0, 0))


@pytest.mark.parametrize("ground", GROUNDS)
def test_it_stands_on_its_cap_and_lies_on_its_side_until_it_sleeps(ground):
    world = physics_world()
    flat_ground(world, ground)
    sizes = np.array([(0.5, 0.5), (0.2, 0.8), (1.2, 0.05), (0.4, 0.9)])
    places = np.array([(0, 0.5, 0), (2.3, 0.8, 0.6), (6.1, 0.05, 3.2), (3, 0.4, 7.3)])
    turns = np.array([(0, 0, 0, 1), sr.axis_angle((0, 1, 0), 1), (1, 0, 0, 0), LYING])
    ids = world.spawn_batch(
        4, sr.Transform(np.add(places, (0, 0.1, 0)), turns), sr.Cylinder(*sizes.T), sr.Body()
    )
    run(world, 120)
    assert position(world, ids) == pytest.approx(places, abs=0.003)
    assert rotation(world, ids) == pytest.approx(turns, abs=0.005) and world.has(ids, sr.Asleep).all()


@pytest.mark.parametrize("ground", GROUNDS)
def test_dropped_anyhow_it_comes_to_rest_on_the_ground(ground):
    world, rng = physics_world(), np.random.default_rng(3)
    flat_ground(world, ground, size=24)
    shapes = [random_shape("cylinder", rng).moved((4 + at % 4 * 5, 3, 4 + at // 4 * 5)) for at in range(16)]
    ids = [shape.spawn(world, sr.Body(), sr.Damping(0, 2)) for shape in shapes]
    run(world, 600)
    for shape, entity in zip(shapes, ids, strict=True):
        shape.position, shape.rotation = position(world, entity), Rotation.from_quat(rotation(world, entity))
        assert shape.points[:, 1].min() == pytest.approx(0, abs=0.002)
    assert world.has(ids, sr.Asleep).sum() >= 12


@pytest.mark.parametrize("ground", GROUNDS)
def test_it_rolls_down_a_slope_at_two_thirds_of_the_pull(ground):
    slope = np.radians(15)
    world = physics_world((G * np.sin(slope), -G * np.cos(slope), 0))
    flat_ground(world, ground)
    body = world.spawn(sr.Transform((0, 0.4, 3.3), LYING), sr.Cylinder(0.4, 0.6), sr.Body())
    run(world, 180)
    speed = 2 / 3 * G * np.sin(slope) * 3
    assert velocity(world, body) == pytest.approx((speed, 0, 0), abs=0.01 * speed)
    assert spin(world, body) == pytest.approx((0, 0, -speed / 0.4), abs=0.01 * speed / 0.4)
    assert position(world, body)[1] == pytest.approx(0.4, abs=0.002)


@pytest.mark.parametrize("ground", GROUNDS[1:])
@pytest.mark.parametrize("speed", [0.3, 5])
def test_it_slides_over_inner_edges(ground, speed):
    world = physics_world()
    flat_ground(world, ground, sr.Surface(friction=0))
    place = sr.Transform([(0.3, 0.5, 0.4), (0.3, 0.5, 3.4)], [(0, 0, 0, 1), LYING])
    ids = world.spawn_batch(2, place, sr.Cylinder(), sr.Body(), sr.Velocity((speed, 0, 0.6 * speed)))
    run(world, 108)
    assert velocity(world, ids) == pytest.approx(np.tile((speed, 0, 0.6 * speed), (2, 1)), abs=0.01 * speed)
    assert position(world, ids)[:, 1] == pytest.approx([0.5] * 2, abs=0.003)
    assert np.abs(spin(world, ids)).max() < 0.05


@pytest.mark.parametrize("heading", [0, 0.4, 1.1])
@pytest.mark.parametrize(("degrees", "falls"), [(16, False), (21, True)])
def test_on_a_slope_it_tips_once_its_centre_is_past_its_rim(degrees, falls, heading):
    world, tilt = physics_world(), sr.axis_angle((0, 0, 1), np.radians(degrees))
    world.spawn(sr.Transform(rotation=tilt), sr.Plane(), sr.Surface(friction=2))
    turn = sr.compose(tilt, sr.axis_angle((0, 1, 0), heading))
    body = world.spawn(sr.Transform(sr.rotate(tilt, (0, 0.9, 0)), turn), sr.Cylinder(0.3, 0.9), sr.Body())
    run(world, 180)
    assert (sr.rotate(rotation(world, body), (0, 1, 0)) @ sr.rotate(tilt, (0, 1, 0)) < 0.9) == falls


@pytest.mark.parametrize("between", ["cylinder", "box", "hull"])
def test_a_stack_stands_and_sleeps(between):
    world, rng = physics_world(), np.random.default_rng(0)
    floor(world)
    places = np.column_stack([rng.uniform(-0.04, 0.04, 8), np.arange(8) + 0.5, rng.uniform(-0.04, 0.04, 8)])
    ids = world.spawn_batch(8, sr.Transform(places, sr.axis_angle((0, 1, 0), np.arange(8.0))), sr.Body())
    world.add(ids[::2], sr.Cylinder())
    world.add(ids[1::2], solids().get(between, sr.Cylinder()))
    run(world, 300)
    assert world.has(ids, sr.Asleep).all() and position(world, ids) == pytest.approx(places, abs=0.02)


def test_a_log_rests_in_the_groove_between_two_others_and_a_plank_across_them():
    world = physics_world()
    world.spawn_batch(2, sr.Transform([(-0.5, 0, 0), (0.5, 0, 0)], LYING), sr.Cylinder(0.5, 3))
    log = world.spawn(sr.Transform((0, 0.9, 1), LYING), sr.Cylinder(0.5, 1), sr.Body())
    plank = world.spawn(sr.Transform((0, 0.65, -2)), sr.Box((1, 0.1, 0.3)), sr.Body())
    run(world, 120)
    expected = np.array([(0, 0.75**0.5, 1), (0, 0.6, -2)])
    assert position(world, [log, plank]) == pytest.approx(expected, abs=0.003)
    assert world.has([log, plank], sr.Asleep).all()


def test_a_log_rests_across_two_others():
    world = physics_world()
    world.spawn_batch(2, sr.Transform([(-1, 0, 0), (1, 0, 0)], LYING), sr.Cylinder(0.5, 4))
    across = sr.axis_angle((0, 0, 1), np.pi / 2)
    log = world.spawn(sr.Transform((0.3, 0.9, 0), across), sr.Cylinder(0.3, 2), sr.Body())
    run(world, 120)
    assert position(world, log) == pytest.approx((0.3, 0.8, 0), abs=0.003) and world.has(log, sr.Asleep)
    assert sr.contacts(world).point == pytest.approx(np.array([(-1, 0.5, 0), (1, 0.5, 0)]), abs=0.02)


def test_it_does_not_pass_a_thin_wall_at_500_metres_a_second():
    world, rng = physics_world((0, 0, 0)), np.random.default_rng(5)
    world.spawn(sr.Transform(rotation=sr.axis_angle((0, 0, 1), np.pi / 2)), sr.Cylinder(90, 0.05))
    places = np.column_stack([rng.uniform(-12, -1, 16), np.arange(16) - 8, np.zeros(16)])
    moving = sr.Body(), sr.Velocity((500, 0, 0), rng.normal(size=(16, 3)) * 10)
    ids = world.spawn_batch(
        16, sr.Transform(places, rng.normal(size=(16, 4))), sr.Cylinder(0.025, 0.025), *moving
    )
    for _ in range(8):
        world.step(DT)
        assert (position(world, ids)[:, 0] < 0).all()


def test_a_character_stands_on_its_cap_and_is_stopped_by_its_side():
    world = physics_world()
    world.install(sr.Characters())
    ground, drum = floor(world), world.spawn(sr.Transform((0, 1, 0)), sr.Cylinder(2, 1))
    feet = sr.Capsule(0.3, 0.6, offset=(0, 0.9, 0))
    above = world.spawn(sr.Transform((1, 2.5, 1)), feet, sr.Character())
    beside = world.spawn(sr.Transform((-4, 0.1, 0)), feet, sr.Character(walk=(2, 0, 0)))
    run(world, 90)
    assert position(world, [above, beside]) == pytest.approx(np.array([(1, 2, 1), (-2.3, 0, 0)]), abs=0.03)
    assert world.read([above, beside], sr.Character).ground.tolist() == [drum, ground]
