"""Rolling resistance, conveyors, one-way shapes, and pairs that ignore each other."""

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


@pytest.mark.parametrize("radius", [0.05, 0.5])
@pytest.mark.parametrize("ground", ["plane", "tiles", "mesh"])
@pytest.mark.parametrize("holder", ["ball", "both"])
def test_a_rolling_ball_slows_at_five_sevenths_of_the_resistance(holder, ground, radius):
    world, rough = physics_world(), sr.Surface(rolling=0.05)
    flat_ground(world, ground, *[rough] * (holder == "both"))
    body = ball(world, (0, radius, 0.3), rough, radius=radius)
    world.write(body, sr.Velocity((2, 0, 0), (0, 0, -2 / radius)))
    run(world, 400)
    assert position(world, body)[0] == pytest.approx(2**2 / (2 * 5 / 7 * 0.05 * G), rel=0.02)
    assert world.has(body, sr.Asleep)


@pytest.mark.parametrize(("slope", "rolls"), [(0.18, False), (0.22, True)])
def test_a_ball_stays_on_a_slope_that_is_under_its_resistance(slope, rolls):
    world, normal = physics_world(sleep=False), sr.normalize(np.array((slope, 1, 0)))
    world.spawn(sr.Plane(normal), sr.Surface(rolling=0.2))
    body = ball(world, 0.5 * normal)
    run(world, 180)
    assert (np.linalg.norm(position(world, body) - 0.5 * normal) > 0.1) == rolls


def test_rolling_resistance_lets_sand_heap():
    def slope(rolling):
        world, rng, grain = physics_world(), np.random.default_rng(0), sr.Surface(0.6, rolling=rolling)
        world.spawn(sr.Plane(), grain)
        cells = np.indices((8, 14, 8)).reshape(3, -1).T + np.array((-3.5, 0.5, -3.5))
        places = 0.21 * cells + rng.uniform(-0.004, 0.004, cells.shape)
        grains = world.spawn_batch(len(cells), sr.Transform(places), sr.Sphere(0.1), sr.Body(), grain)
        run(world, 300)
        x, y, z = position(world, grains).T
        # A cone's mass lies a quarter of the way up, and half of the way out.
        return np.degrees(np.arctan2(4 * y.mean(), 2 * np.hypot(x, z).mean()))

    assert slope(0) < 5 and 20 < slope(0.3) < np.degrees(np.arctan(0.6)) + 5


@pytest.mark.parametrize("kind", ["box", "hull", "sphere"])
def test_a_conveyor_brings_a_body_to_its_speed_as_friction_allows(kind):
    world = physics_world()
    turned = sr.Transform((0, -1, 0), sr.axis_angle((0, 1, 0), -np.pi / 2))
    belt = world.spawn(turned, sr.Box((50, 1, 50)), sr.Conveyor((2, 0, 0)))
    body = world.spawn(sr.Transform((0, 0.5, 0)), solids()[kind], sr.Body())
    run(world, 6)
    assert velocity(world, body) == pytest.approx((0, 0, 0.5 * G * 6 * DT), abs=0.04)
    run(world, 120)
    assert velocity(world, body) == pytest.approx((0, 0, 2 * (2 / 7 if kind == "sphere" else 1)), abs=0.02)
    assert position(world, belt).tolist() == [0, -1, 0]


def test_a_conveyor_that_starts_wakes_its_load_and_keeps_it_awake():
    world = physics_world()
    belt, body = floor(world, sr.Conveyor((0, 0, 0))), crate(world, (0, 0.5, 0))
    run(world, 60)
    assert world.has(body, sr.Asleep)
    world.get(belt, sr.Conveyor).velocity.x = 0.02
    run(world, 120)
    assert position(world, body)[0] == pytest.approx(0.04, abs=0.002)


def test_a_body_that_is_a_conveyor_drives_itself():
    world = physics_world()
    floor(world)
    track = crate(world, (0, 0.2, 0), sr.Conveyor((-1, 0, 0)), half=(1, 0.2, 0.5))
    run(world, 60)
    assert velocity(world, track) == pytest.approx((1, 0, 0), abs=0.01)


@pytest.mark.parametrize("kind", ["sphere", "box", "capsule"])
@pytest.mark.parametrize("platform", ["tiles", "mesh"])
@pytest.mark.parametrize(("speed", "end"), [(12, 0.5), (7, -2.5), (200, None)])
def test_a_body_goes_up_through_a_one_way_platform_and_lands_if_it_clears_it(kind, platform, speed, end):
    world = physics_world()
    world.spawn(sr.Transform((0, -3, 0)), sr.Plane())
    flat_ground(world, platform, sr.OneWay(), size=2)
    body = world.spawn(sr.Transform((0, -2.5, 0)), solids()[kind], sr.Body(), sr.Locks(angular=True))
    world.write(body, sr.Velocity((0, speed, 0)))
    run(world, 30)
    assert velocity(world, body)[1] == pytest.approx(speed - G * 30 * DT, abs=1e-3)
    if end is None:
        world.write(body, sr.Velocity((0, -speed, 0)))
    run(world, 150)
    assert position(world, body)[1] == pytest.approx(end or 0.5, abs=0.005)


def walker(world, feet, **orders):
    world.install(sr.Characters())
    return world.spawn(sr.Transform(feet), sr.Capsule(0.3, 0.6, offset=(0, 0.9, 0)), sr.Character(**orders))


@pytest.mark.parametrize(("jump", "end"), [(7.5, 2.11), (5.5, 0.01)])
def test_a_character_jumps_up_through_a_one_way_platform(jump, end):
    world = physics_world()
    floor(world)
    world.spawn(sr.Transform((0, 2, 0)), sr.Box((2, 0.1, 2)), sr.OneWay())
    hero = walker(world, (0, 0.01, 0))
    run(world, 2)
    world.get(hero, sr.Character).jump = jump
    heights = [(run(world, 1), position(world, hero)[1])[1] for _ in range(120)]
    assert max(heights) == pytest.approx(jump**2 / (2 * G), abs=0.03)
    assert heights[-1] == pytest.approx(end, abs=0.005) and world.get(hero, sr.Character).grounded


def test_a_character_walks_through_the_side_of_a_one_way_platform():
    world = physics_world()
    floor(world)
    world.spawn(sr.Transform((3, 1, 0)), sr.Box((1, 0.1, 2)), sr.OneWay())
    hero = walker(world, (0, 0.01, 0), walk=(3, 0, 0))
    run(world, 120)
    assert position(world, hero) == pytest.approx((6, 0.01, 0), abs=0.005)


def test_a_conveyor_carries_a_character():
    world = physics_world()
    floor(world, sr.Conveyor((2, 5, 0)))
    hero = walker(world, (0, 0.01, 0), walk=(0, 0, 1))
    run(world, 30)
    assert world.get(hero, sr.Character).velocity == pytest.approx((2, 0, 1), abs=1e-3)


@pytest.mark.parametrize("make", [ball, crate])
@pytest.mark.parametrize("speed", [3, 300])
def test_two_that_ignore_each_other_still_meet_the_rest(make, speed):
    world = physics_world((0, 0, 0))
    shot, ignored, third = (
        make(world, (0, 0, 0), velocity=(speed, 0, 0)),
        make(world, (2, 0, 0)),
        make(world, (4, 0, 0)),
    )
    rule = world.spawn(sr.IgnoreCollision(shot, ignored))
    run(world, 90)
    assert position(world, ignored).tolist() == [2, 0, 0]
    assert velocity(world, [shot, third])[:, 0].sum() == pytest.approx(speed, rel=1e-4)
    assert velocity(world, third)[0] > 0.45 * speed
    world.despawn(ignored)
    run(world, 1)
    assert not world.is_alive(rule)


def test_a_sleeper_falls_once_it_ignores_its_support():
    world = physics_world()
    ground, body = floor(world), crate(world, (0, 0.5, 0))
    run(world, 60)
    world.add(body, sr.IgnoreCollision(b=ground))
    run(world, 60)
    assert velocity(world, body) == pytest.approx((0, -G, 0), abs=1e-3)


@pytest.mark.parametrize("component", [sr.Conveyor, sr.OneWay, sr.Surface])
def test_nan_in_a_surface_is_named(component):
    world = physics_world()
    floor(world, component)
    name = {sr.Conveyor: "velocity", sr.OneWay: "direction", sr.Surface: "rolling"}[component]
    for (view,) in world.query(component):
        getattr(view, name)[:] = np.nan
    with pytest.raises(ValueError, match=f"{component.__name__}.{name}"):
        world.step(DT)
