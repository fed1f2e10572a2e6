"""Cars, against the kinematics of a car and a damped spring."""

import numpy as np
import pytest

import serried as sr
from tests.systems.stage import DT, G, flat_ground, physics_world, position, rotation, run, spin, velocity

PLACES = [(x, -0.3, z) for z in (-1.3, 1.3) for x in (-0.9, 0.9)]


def road(**options):
    world = physics_world(**options)
    world.install(sr.Cars())
    return world


def cars(world, count=1, mass=1000, wheels=None, **controls):
    places = np.outer(np.arange(count), (40, 0, 0)) + np.array((0, 0.65, 0))
    ids = world.spawn_batch(
        count, sr.Transform(places), sr.Box((0.8, 0.2, 2)), sr.Body(mass), sr.Car(**controls)
    )
    return ids, sr.add_wheels(world, ids, PLACES, **wheels or {})


@pytest.fixture
def world():
    (world := road()).spawn(sr.Plane())
    return world


def test_a_parked_car_rests_at_its_height_and_sleeps_until_it_is_driven(world):
    (car,), wheels = cars(world)
    run(world, 120)
    assert (
        position(world, car) == pytest.approx((0, 0.65, 0), abs=0.005)
        and world.has(wheels[0], sr.Asleep).all()
    )
    world.get(car, sr.Car).throttle = -1
    run(world, 30)
    assert velocity(world, car)[2] > 2


@pytest.mark.parametrize("mass", [5, 1000, 20_000])
def test_it_speeds_up_to_its_top_speed_and_brakes_in_the_distance_of_the_textbook(world, mass):
    (car,), _ = cars(world, mass=mass, throttle=1, top_speed=20)
    run(world, 120)
    assert -velocity(world, car)[2] == pytest.approx(10, rel=0.06)
    run(world, 240)
    assert world.get(car, sr.Car).speed == pytest.approx(20, rel=0.01) and abs(position(world, car)[0]) < 0.3
    start, controls = position(world, car), world.get(car, sr.Car)
    controls.throttle, controls.brake, controls.braking, controls.drag = 0, 1, 5, 0
    run(world, 330)
    assert start[2] - position(world, car)[2] == pytest.approx(20**2 / (2 * 5), rel=0.06)


@pytest.mark.parametrize("steer", [-1, 0.5])
def test_it_turns_on_the_circle_that_its_wheelbase_gives(world, steer):
    (car,), _ = cars(world, throttle=1, steer=steer, top_speed=3, wheels={"drive": [0, 0, 0, 1]})
    run(world, 240)
    radius = world.get(car, sr.Car).speed / -spin(world, car)[1]
    assert radius == pytest.approx(2.6 / np.tan(0.6 * steer), rel=0.03)


def test_full_lock_at_top_speed_does_not_roll_it(world):
    (car,), _ = cars(world, throttle=1)
    run(world, 480)
    for steer in 1, -1, 1:
        world.get(car, sr.Car).steer = steer
        for _ in range(90):
            world.step(DT)
            assert sr.rotate(rotation(world, car), (0, 1, 0))[1] > 0.95


def test_it_bounces_at_the_frequency_of_its_springs(world):
    (car,), _ = cars(world, wheels={"frequency": 2, "damping": 0})
    world.get(car, sr.Velocity).linear = (0, -0.5, 0)
    heights = np.array([(world.step(DT), position(world, car)[1] - 0.65)[1] for _ in range(128)])
    assert np.count_nonzero(np.diff(heights > 0)) == 8 and heights.min() == pytest.approx(
        -0.5 / (4 * np.pi), rel=0.15
    )


def test_the_handbrake_holds_it_on_a_slope_down_which_it_would_roll():
    for handbrake, expected in (True, 0), (False, G * np.sin(0.2) - 0.3):
        world = road(gravity=(0, -G * np.cos(0.2), -G * np.sin(0.2)))
        world.spawn(sr.Plane())
        (car,), _ = cars(world, handbrake=handbrake)
        run(world, 180)
        assert -velocity(world, car)[2] / 3 == pytest.approx(expected, rel=0.06, abs=1e-3)


@pytest.mark.parametrize("sort", ["tiles", "heights", "voxels", "mesh"])
def test_it_rolls_smoothly_over_seams(sort):
    flat_ground(world := road(), sort, size=60)
    (car,), _ = cars(world, throttle=1)
    sr.place_cars(world, car, (5, 0.65, 55))
    heights = [(world.step(DT), position(world, car)[1])[1] for _ in range(240)]
    assert np.ptp(heights) < 0.02 and position(world, car) == pytest.approx((5, 0.65, 16), abs=2)


def test_many_drive_each_as_it_would_alone_at_any_number_of_threads():
    ends = []
    for count, threads in (1, 1), (300, 1), (300, 3):
        (world := road(threads=threads)).spawn(sr.Plane())
        ids, _ = cars(world, count, throttle=np.linspace(1, -1, count), steer=0.3)
        run(world, 60)
        ends.append(position(world, ids))
    assert (ends[1] == ends[2]).all() and ends[0][0] == pytest.approx(ends[1][0], abs=1e-4)
    assert (np.diff(ends[1][:, 2]) > -1e-3).all()


def test_wheels_go_where_their_car_goes(world):
    ids, wheels = cars(world, 2, throttle=1)
    run(world, 60)
    sr.place_cars(world, ids[0], (9, 0.65, 9), sr.axis_angle((0, 1, 0), np.pi / 2))
    assert position(world, wheels[0]) == pytest.approx(
        np.array([(9 + z, 0.35, 9 - x) for x, _, z in PLACES]), abs=0.05
    )
    world.despawn(ids[1])
    run(world, 60)
    assert position(world, ids[0]) == pytest.approx((6.6, 0.65, 9), abs=0.2)
    assert world.is_alive(wheels.ravel()).tolist() == [True] * 4 + [False] * 4


@pytest.mark.parametrize(
    ("options", "message"),
    [({"drive": [1, 0]}, "`drive`"), ({"radius": 0}, "radius"), ({"friction": -1}, "friction")],
)
def test_bad_wheels_are_refused_and_nothing_is_spawned(world, options, message):
    car = world.spawn(sr.Box(), sr.Body())
    with pytest.raises(sr.SerriedError, match=message):
        sr.add_wheels(world, car, PLACES, **options)
    assert len(world) == 2 and not world.has(car, sr.Car)
