"""Joints against closed forms."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import ellipk

import serried as sr
from tests.systems.stage import (
    DT,
    G,
    ball,
    crate,
    floor,
    physics_world,
    position,
    rotation,
    run,
    spin,
    velocity,
)

JOINTS = sr.FixedJoint, sr.BallJoint, sr.HingeJoint, sr.SliderJoint, sr.DistanceJoint


def state(world, joint):
    return world.get(joint, sr.JointState)


def point_of(world, ids, local):
    return position(world, ids) + Rotation.from_quat(rotation(world, ids)).apply(local)


def period_of(world, measure, steps):
    values = np.array([(world.step(DT), measure())[1] for _ in range(steps)])
    rises = np.flatnonzero((values[:-1] < 0) & (values[1:] >= 0))
    times = rises + values[rises] / (values[rises] - values[rises + 1])
    return np.diff(times).mean() * DT, np.abs(values[-steps // 4 :]).max()


@pytest.mark.parametrize("kind", [sr.BallJoint, sr.HingeJoint, sr.DistanceJoint])
def test_a_pendulum_has_its_period_and_keeps_swinging(kind):
    world, angle = physics_world(), 0.4
    place = 2 * np.array([np.sin(angle), -np.cos(angle), 0])
    bob = ball(world, place)
    world.spawn(kind(bob) if kind is sr.DistanceJoint else kind(bob, anchor=-place))
    period, swing = period_of(world, lambda: position(world, bob)[0], 600)
    inertia = 4 + (0 if kind is sr.DistanceJoint else 0.1)
    assert period == pytest.approx(4 * np.sqrt(inertia / (2 * G)) * ellipk(np.sin(angle / 2) ** 2), rel=0.002)
    assert swing == pytest.approx(place[0], rel=0.02)


@pytest.mark.parametrize("kind", [sr.DistanceJoint, sr.SliderJoint, sr.HingeJoint])
def test_a_spring_has_its_period(kind):
    world = physics_world((0, 0, 0))
    body = crate(world, (3, 0, 0), mass=6)
    rest = {"length": 2.8} if kind is sr.DistanceJoint else {"target": 0.2}
    joint = world.spawn(kind(body, stiffness=30, **rest))
    period, _ = period_of(world, lambda: state(world, joint).position - max(rest.values()), 500)
    assert period == pytest.approx(2 * np.pi * np.sqrt((1 if kind is sr.HingeJoint else 6) / 30), rel=0.003)


def test_a_damped_spring_sags_by_the_weight_over_the_stiffness():
    world = physics_world(sleep=False)
    body = ball(world, (0, -1, 0), sr.DistanceJoint(stiffness=100, damping=25), mass=2)
    run(world, 240)
    assert position(world, body)[1] == pytest.approx(-1 - 2 * G / 100, abs=1e-3)
    assert tuple(state(world, body).force) == pytest.approx((0, 2 * G, 0), abs=0.01)


def test_a_rope_is_slack_until_it_is_taut():
    world = physics_world()
    body = ball(world, (0, -1, 0), sr.DistanceJoint(stiffness=0, high=3))
    run(world, 30)
    assert velocity(world, body)[1] == pytest.approx(-G / 2, rel=1e-4)
    run(world, 60)
    assert position(world, body)[1] == pytest.approx(-3, abs=1e-3)


@pytest.mark.parametrize("kind", JOINTS)
def test_a_tumbling_pair_keeps_its_joint_and_its_momenta(kind):
    world, rng = physics_world((0, 0, 0)), np.random.default_rng(1)
    turns, anchor, axis = Rotation.random(2, rng=rng), np.array([0.4, 0.3, 0]), np.array([2, 1, 2]) / 3
    moving = sr.Velocity(rng.normal(size=(2, 3)) * 0.5, rng.normal(size=(2, 3)) * 2)
    placed = sr.Transform([(0, 0, 0), (1, 0.2, 0)], turns.as_quat())
    a, b = ids = world.spawn_batch(2, placed, sr.Box((0.2, 0.3, 0.4)), sr.Body([1, 3]), moving)
    world.spawn(kind(a, b, anchor, **{"axis": axis * 5} if hasattr(kind, "axis") else {}))

    def seen_from_b():
        into_b = Rotation.from_quat(rotation(world, b)).inv()
        relative = into_b * Rotation.from_quat(rotation(world, a))
        return into_b.apply(point_of(world, a, anchor) - position(world, b)), relative

    def momenta():
        mass, centre, inertia = sr.mass_properties(world, ids)
        turning = np.einsum("nij,nj->i", inertia, spin(world, ids))
        return [*mass @ velocity(world, ids), *(mass @ np.cross(centre, velocity(world, ids)) + turning)]

    (first_place, first_turn), before = seen_from_b(), momenta()
    run(world, 120)
    place, turn = seen_from_b()
    moved, turned, along = place - first_place, (turn * first_turn.inv()).as_rotvec(), first_turn.apply(axis)
    held, free = {
        sr.FixedJoint: ([moved, turned], 1),
        sr.BallJoint: ([moved], turned),
        sr.HingeJoint: ([moved, np.cross(turned, along)], turned),
        sr.SliderJoint: ([np.cross(moved, along), turned], moved),
        sr.DistanceJoint: ([np.linalg.norm(place) - np.linalg.norm(first_place)], moved),
    }[kind]
    assert np.abs(held).max() < 0.003 and np.linalg.norm(free) > 0.1
    assert momenta() == pytest.approx(before, abs=0.03)


@pytest.mark.parametrize("kind", [sr.HingeJoint, sr.SliderJoint, sr.DistanceJoint])
@pytest.mark.parametrize("speed", [3, -3])
def test_a_motor_reaches_its_speed_with_its_strength_and_stops_at_the_limit(kind, speed):
    world = physics_world((0, 0, 0))
    body, start = crate(world, (10, 0, 0), mass=6), 10 * (kind is sr.DistanceJoint)
    strength = {"motor_torque": 6} if kind is sr.HingeJoint else {"motor_force": 36}
    joint = world.spawn(kind(body, low=start - 7, high=start + 8, motor_speed=speed, stiffness=0, **strength))
    rates = [
        (run(world, steps), (velocity(world, body) + spin(world, body)).sum())[1] for steps in (15, 45, 180)
    ]
    assert rates == pytest.approx([speed / 2, speed, 0], abs=0.002)
    assert state(world, joint).position == pytest.approx(start + (8 if speed > 0 else -7), abs=0.002)


def test_a_motor_holds_up_a_long_arm_until_it_is_too_weak():
    world = physics_world()
    arms = [crate(world, (2, 0, 3 * at), half=(0.2, 0.1, 0.1)) for at in range(2)]
    joints = world.spawn_batch(2, sr.HingeJoint(arms, anchor=(-2, 0, 0), motor_torque=[2.1 * G, 1.8 * G]))
    run(world, 60)
    found = world.read(joints, sr.JointState)
    assert abs(found.position[0]) < 0.01 and found.position[1] < -0.1
    assert found.torque[:, 2] == pytest.approx((2 * G, 1.8 * G), rel=0.01)


def test_a_ball_joint_keeps_within_its_cone_and_its_twist_and_is_driven():
    world = physics_world((0, 0, 0))
    limb, driven = (
        crate(world, (0, 0, 0)),
        crate(world, (5, 0, 0), sr.BallJoint(motor_speed=(1, 2, 3), motor_torque=50)),
    )
    world.add(limb, sr.BallJoint(anchor=(0, 1, 0), swing=0.5, low=-0.2, high=0.3), sr.Velocity((3, 0, 1)))
    world.add(limb, sr.Force((2, 0, 0), (0, 0.5, 0)), sr.Damping(1, 1))
    leans = []
    for _ in range(300):
        world.step(DT)
        leans.append(np.arccos(Rotation.from_quat(rotation(world, limb)).apply((0, 1, 0))[1]))
    assert max(leans) < 0.51 and leans[-1] == pytest.approx(0.5, abs=0.002)
    x, y, z, w = rotation(world, limb)
    assert 2 * np.arctan2(y, w) == pytest.approx(0.3, abs=0.003) and abs(x) + abs(z) > 0.1
    assert spin(world, driven) == pytest.approx((1, 2, 3), abs=1e-3)


@pytest.mark.parametrize(
    ("kind", "weight", "substeps"),
    [(sr.BallJoint, 1, 4), (sr.HingeJoint, 1, 4), (sr.BallJoint, 20, 4), (sr.BallJoint, 1, 8)],
)
def test_a_chain_of_fifty_links_stays_joined(kind, weight, substeps):
    world, lying = physics_world(substeps=substeps), sr.axis_angle((0, 0, 1), np.pi / 2)
    places = (np.arange(50)[:, None] + 0.5) * (0.5, 0, 0)
    links = world.spawn_batch(
        50, sr.Transform(places, lying), sr.Capsule(0.1, 0.15), sr.Body([1] * 49 + [weight])
    )
    world.spawn_batch(50, kind(links, [sr.NO_ENTITY, *links[:-1]], anchor=(0, 0.25, 0)))
    widest, lowest = [], 0
    for _ in range(600):
        world.step(DT)
        tops, ends = point_of(world, links, (0, 0.25, 0)), point_of(world, links, (0, -0.25, 0))
        widest.append(np.linalg.norm(tops[1:] - ends[:-1], axis=1).max())
        lowest = min(lowest, ends[-1, 1])
    # The tip cracks like a whip, at over 100 rad/s.
    assert (
        np.median(widest) < 0.01 * (4 / substeps) ** 2
        and max(widest) < min(0.02, 0.1 * (4 / substeps) ** 2)
        and -27 < lowest < -23
    )


def test_hinges_work_among_bodies_that_are_locked_in_a_plane():
    world, flat = physics_world(), sr.Locks((False, False, True), (True, True, False))
    links = [crate(world, (at + 0.5, 0, 0), flat, half=(0.5, 0.1, 0.1)) for at in range(3)]
    world.spawn_batch(3, sr.HingeJoint(links, [sr.NO_ENTITY, *links[:2]], anchor=(-0.5, 0, 0)))
    run(world, 60)
    assert point_of(world, links[0], (-0.5, 0, 0)) == pytest.approx((0, 0, 0), abs=0.003)
    assert position(world, links)[2, 1] < -1.5 and not position(world, links)[:, 2].any()


def test_a_car_on_driven_wheels_goes_at_their_rim_speed():
    world = physics_world()
    floor(world, sr.Surface(friction=2))
    chassis = crate(world, (0, 0.5, 0), half=(1, 0.2, 0.6), mass=40)
    wheels = [ball(world, (x, 0.4, z), radius=0.4, mass=5) for x in (-1, 1) for z in (-0.7, 0.7)]
    world.spawn_batch(4, sr.HingeJoint(wheels, chassis, motor_speed=-25, motor_torque=30))
    run(world, 240)
    assert velocity(world, chassis) == pytest.approx((10, 0, 0), abs=0.1)


def test_a_joint_follows_a_kinematic_entity_and_holds_a_body_with_no_shape():
    world = physics_world()
    crane = world.spawn(sr.Transform(), sr.Velocity((1, 0, 0), (0, np.pi / 2, 0)))
    load = world.spawn(sr.Transform((2, 0, 0)), sr.Body(), sr.FixedJoint(b=crane))
    run(world, 60)
    assert position(world, load) == pytest.approx((1, 0, -2), abs=0.005)


@pytest.mark.parametrize("collide", [False, True])
def test_jointed_bodies_meet_only_if_asked(collide):
    world = physics_world()
    ground = floor(world)
    body = crate(world, (0, 1, 0), sr.SliderJoint(b=ground, axis=(0, 1, 0), low=-1, collide=collide))
    run(world, 90)
    assert position(world, body)[1] == pytest.approx(0.5 * collide, abs=0.002)


@pytest.mark.parametrize(("limit", "load"), [("break_force", G), ("break_torque", 2 * G)])
def test_a_joint_breaks_past_its_strength_and_says_so(limit, load):
    world, heard = physics_world(), []
    world.subscribe(sr.JointBroken, heard.append)
    bodies = [crate(world, (2, 0, 3 * at)) for at in range(3)]
    joints = world.spawn_batch(
        2, sr.FixedJoint(bodies[:2], anchor=(-2, 0, 0), **{limit: [1.3 * load, 0.9 * load]})
    )
    world.add(bodies[2], sr.FixedJoint(anchor=(-2, 0, 0), **{limit: 0.9 * load}))
    run(world, 60)
    assert world.is_alive(joints).tolist() == [True, False] and not world.has(bodies[2], sr.FixedJoint)
    assert [(each.to, each.joint) for each in heard] == [(bodies[2], bodies[2]), (bodies[1], joints[1])]
    assert (position(world, bodies)[:, 1] < -4).tolist() == [False, True, True]


def test_a_joint_goes_with_either_of_its_entities():
    world = physics_world()
    hook, body, inbox = world.spawn(sr.Transform()), ball(world, (0, -1, 0)), world.subscribe(sr.JointBroken)
    joint = world.spawn(sr.DistanceJoint(body, hook))
    run(world, 90)
    world.despawn(hook)
    run(world, 2)
    assert not world.is_alive(joint) and inbox.other.tolist() == [hook]
    assert velocity(world, body)[1] == pytest.approx(-2 * G * DT)


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda a, dead: [sr.HingeJoint(a, dead)], "HingeJoint.b is 1v1, which is not a living entity"),
        (lambda a, dead: [sr.FixedJoint(dead)], "FixedJoint.a is 1v1, which is not a living entity"),
        (lambda a, dead: [sr.BallJoint(a, a)], "to itself"),
        (lambda a, dead: [sr.SliderJoint(a, axis=(0, 0, 0))], "`axis` of zero"),
        (lambda a, dead: [sr.HingeJoint(a, low=1, high=0)], "`low` above `high`"),
        (lambda a, dead: [sr.HingeJoint(a), sr.BallJoint(a)], "several joints"),
    ],
)
def test_a_joint_that_cannot_be_is_refused_by_name(make, complaint):
    world = physics_world()
    body, dead = ball(world, (0, 0, 0)), world.spawn()
    world.despawn(dead)
    world.step(DT)
    joint = world.spawn(*make(body, dead))
    before = world.state_hash()
    with pytest.raises(sr.SerriedError, match=f"entity {sr.entity_name(joint)}.*{complaint}"):
        world.step(DT)
    assert world.state_hash() == before


def test_a_joint_to_a_part_holds_its_owner():
    world = physics_world()
    body = crate(world, (0, 0, 0))
    handle = world.spawn(sr.Transform((2, 0, 0)), sr.Parent(body))
    world.spawn(sr.HingeJoint(handle))
    run(world, 45)
    assert sr.world_transform(world, handle).position == pytest.approx((2, 0, 0), abs=0.002)
    assert position(world, body)[1] < -1.5


def test_a_small_body_on_long_taut_levers_does_not_shake():
    world = physics_world(sleep=False)
    bead, weight = (
        ball(world, (0, -2, 0), radius=0.05),
        ball(world, (0, -4, 0), velocity=(1, 0, 0.5), mass=20),
    )
    world.spawn(sr.BallJoint(bead, anchor=(0, 2, 0)))
    world.spawn(sr.BallJoint(weight, bead))
    fastest = max((world.step(DT), np.abs(velocity(world, [bead, weight])).max())[1] for _ in range(300))
    assert fastest < 1.5 and np.linalg.norm(position(world, weight)) == pytest.approx(4, abs=0.02)


@pytest.mark.parametrize("seed", [2, 3, 9, 40, 55, 94])
def test_specks_that_are_jointed_anyhow_and_thrown_do_not_blow_up(seed):
    world, rng = physics_world(), np.random.default_rng(seed)
    floor(world)
    sizes, masses = rng.choice([0, 0, 1e-7, 1e-5, 1e-3, 0.3], (6, 3)), rng.choice([0.1, 1, 10], 6)
    thrown = sr.Velocity(rng.normal(size=(6, 3)) * 200, rng.normal(size=(6, 3)) * 50)
    ids = world.spawn_batch(6, sr.Transform(rng.uniform(0, 3, (6, 3))), sr.Body(masses), thrown)
    world.add(ids[:2], sr.Sphere(sizes[:2, 0]))
    world.add(ids[2:4], sr.Box(sizes[2:4]))
    world.add(ids[4:], sr.Capsule(sizes[4:, 0], sizes[4:, 1]))
    for kind, a, b in zip(rng.permutation(JOINTS), ids[:-1], ids[1:], strict=True):
        world.spawn(kind(a, b, rng.normal(size=3) * rng.integers(2)))
    energies = [(masses @ (velocity(world, ids) ** 2).sum(axis=1), world.step(DT))[0] for _ in range(60)]
    assert max(energies) < 1.2 * energies[0]


def test_a_speck_that_rolls_fast_keeps_within_the_limit_of_spin():
    world = physics_world()
    floor(world, sr.Surface(friction=1000))
    speck = ball(world, (-190, 1e-5, 0), radius=1e-5, velocity=(300, 0, 0))
    run(world, 30)
    assert 1e5 < -spin(world, speck)[2] <= 1e6
