"""Reading a joint's velocity and writing its effort, as control and learning do."""

import numpy as np
import pytest

import serried as sr
from tests.systems.stage import DT, G, crate, physics_world, run, spin


@pytest.mark.parametrize(
    ("joint", "inertia"),
    [
        (sr.HingeJoint(anchor=(-1, 0, 0)), 6 / 6 + 6),
        (sr.BallJoint(), 6 / 6),
        (sr.SliderJoint(axis=(1, 2, 0)), 6),
        (sr.DistanceJoint(other_anchor=(0, 3, 0), stiffness=0), 6),
    ],
)
def test_an_effort_accelerates_a_joint_as_newton_says(joint, inertia):
    world = physics_world((0, 0, 0))
    body = crate(world, (0, 0, 0), joint, sr.JointEffort(3), mass=6)
    run(world, 1)
    start = world.get(body, sr.JointState).position
    run(world, 59)
    state = world.get(body, sr.JointState)
    assert state.velocity == pytest.approx(3 / inertia, rel=0.005)
    assert state.position - start == pytest.approx(1.5 / inertia, rel=0.01)


def test_an_effort_acts_on_both_bodies_and_beside_friction():
    world = physics_world((0, 0, 0))
    a, b = crate(world, (0, 0, 0), mass=6), crate(world, (0, 0, 2), mass=12)
    hinge = world.spawn(sr.HingeJoint(a, b, motor_torque=1), sr.JointEffort(3))
    run(world, 60)
    assert spin(world, [a, b])[:, 2] == pytest.approx([2, -1], rel=0.005)
    assert world.get(hinge, sr.JointState).velocity == pytest.approx(3, rel=0.005)


def test_an_effort_wakes_a_joint_and_nan_is_named():
    world = physics_world()
    body = crate(world, (0, -1, 0), sr.HingeJoint(anchor=(0, 1, 0)), sr.JointEffort(), sr.Damping(3, 3))
    run(world, 60)
    assert world.has(body, sr.Asleep)
    for (effort,) in world.query(sr.JointEffort):
        effort.value[:] = 0.5 * G
    run(world, 300)
    assert world.get(body, sr.JointState).position == pytest.approx(np.arcsin(0.5), abs=0.005)
    for (effort,) in world.query(sr.JointEffort):
        effort.value[:] = np.nan
    with pytest.raises(ValueError, match=r"JointEffort\.value"):
        world.step(DT)


def test_a_controller_holds_many_pendulums_at_their_own_angles():
    template = sr.World()
    arm = crate(template, (0, -1, 0), sr.HingeJoint(anchor=(0, 1, 0)), sr.JointEffort())
    world, worlds, targets = physics_world(), sr.Worlds(template, 40), np.linspace(-3, 3, 40)
    world.install(worlds)
    for _ in range(240):
        state = worlds.read(arm, sr.JointState)
        torques = 40 * (targets - state.position) - 10 * state.velocity + G * np.sin(state.position)
        worlds.write(arm, sr.JointEffort(torques))
        world.step(DT)
    assert worlds.read(arm, sr.JointState).position == pytest.approx(targets, abs=0.003)
