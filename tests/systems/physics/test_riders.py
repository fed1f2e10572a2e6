"""A character's weight, against statics and the laws of motion."""

import numpy as np
import pytest

import serried as sr
from tests.systems.stage import DT, G, crate, floor, physics_world, position, rotation, run, spin, velocity


def stand(world, feet, mass=75, **more):
    if not world.has_plugin(sr.Characters):
        world.install(sr.Characters())
    capsule = sr.Capsule(0.3, 0.6, offset=(0, 0.91, 0))
    return world.spawn(sr.Transform(feet), capsule, sr.Character(mass=mass, **more))


def test_a_spring_sinks_by_the_weight_and_comes_back_after_a_jump():
    world = physics_world()
    scale = crate(world, (0, 0, 0), half=(1, 0.1, 1), mass=5)
    world.add(scale, sr.SliderJoint(axis=(0, 1, 0), stiffness=4000, damping=900))
    hero = stand(world, (0.5, 0.1, 0.3))
    run(world, 240)
    assert position(world, scale)[1] == pytest.approx(-80 * G / 4000, rel=0.01)
    assert position(world, hero)[1] == pytest.approx(position(world, scale)[1] + 0.1, abs=0.01)
    world.get(hero, sr.Character).drift = (9, 5, 0)
    run(world, 240)
    assert position(world, scale)[1] == pytest.approx(-5 * G / 4000, abs=0.005)


@pytest.mark.parametrize("pivot", [sr.HingeJoint(), sr.Locks(linear=True)])
@pytest.mark.parametrize(("left", "right"), [(40, 80), (80, 80), (90, 30)])
def test_a_seesaw_turns_as_its_riders_torque_and_inertia_say(pivot, left, right):
    world = physics_world()
    plank = crate(world, (0, 0, 0), pivot, half=(3, 0.05, 0.5), mass=10)
    stand(world, (-2, 0.05, 0), left), stand(world, (2, 0.05, 0), right)
    run(world, 5)
    before = spin(world, plank)[2]
    run(world, 6)
    expected = (left - right) * G * 2 / (10 * 3 + (left + right) * 4)
    assert (spin(world, plank)[2] - before) / (6 * DT) == pytest.approx(expected, rel=0.03, abs=0.01)


def test_a_plank_tips_once_the_weight_is_far_enough_out():
    """60 kg at 1 m inside the edge holds 75 kg up to 0.8 m beyond it."""
    for beyond, tips in (0.7, False), (0.9, True):
        world = physics_world()
        world.spawn(sr.Transform((-5, -1, 0)), sr.Box((5, 1, 5)))
        plank = crate(world, (-1, 0.05, 0), half=(3, 0.05, 0.5), mass=60)
        stand(world, (beyond, 0.1, 0))
        run(world, 60)
        assert (abs(rotation(world, plank)[2]) > 0.02) == tips


@pytest.mark.parametrize("mass", [0.2, 5, 500])
def test_a_stack_bears_a_character_and_stays_still(mass):
    world = physics_world()
    ground = floor(world)
    boxes = [crate(world, (0, y, 0), mass=mass) for y in (0.5, 1.5)]
    hero = stand(world, (0.3, 2, -0.2))
    run(world, 180)
    assert position(world, boxes) == pytest.approx(np.array([(0, 0.5, 0), (0, 1.5, 0)]), abs=0.01)
    assert abs(velocity(world, boxes)).max() < 0.01 and world.get(hero, sr.Character).ground == boxes[1]
    assert sr.contacts(world, of=ground).impulse[0] == pytest.approx((75 + 2 * mass) * G * DT, rel=0.02)


def test_a_falling_plank_does_not_turn_under_its_rider():
    world = physics_world()
    plank = crate(world, (0, 0, 0), half=(3, 0.05, 0.5), mass=2)
    stand(world, (2, 0.05, 0))
    run(world, 30)
    assert (
        velocity(world, plank) == pytest.approx((0, -G / 2, 0), abs=0.01)
        and abs(spin(world, plank)).max() < 0.01
    )


def test_a_lift_with_a_motor_raises_what_it_has_the_force_for():
    for force, rises in (1000, True), (700, False):
        world = physics_world()
        lift = crate(world, (0, 0, 0), half=(1, 0.1, 1), mass=10)
        world.add(lift, sr.SliderJoint(axis=(0, 1, 0), low=0, motor_speed=1, motor_force=force))
        hero = stand(world, (0, 0.1, 0))
        run(world, 120)
        assert (position(world, hero)[1] > 1.5) == rises and world.get(hero, sr.Character).grounded


def test_a_ride_goes_the_same_way_after_a_restore():
    world = physics_world()
    crate(world, (0, 0, 0), sr.HingeJoint(low=-0.3, high=0.3), half=(3, 0.05, 0.5), mass=10)
    stand(world, (-2, 0.05, 0), walk=(1.5, 0, 0))
    run(world, 40)
    snapshot = world.snapshot()
    run(world, 300)
    ended = world.state_hash()
    world.restore(snapshot)
    run(world, 300)
    assert world.state_hash() == ended


def test_a_character_walks_through_what_it_is_to_ignore():
    world = physics_world()
    floor(world)
    walls = world.spawn_batch(2, sr.Transform([(1, 1, 0), (3, 1, 0)]), sr.Box((0.1, 1, 5)))
    hero = stand(world, (0, 0, 0), walk=(3, 0, 0))
    world.spawn(sr.IgnoreCollision(walls[0], hero))
    run(world, 90)
    assert position(world, hero)[0] == pytest.approx(2.59, abs=0.01)
