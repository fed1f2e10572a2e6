import numpy as np
import pytest

import serried as sr
from serried.things import Drive, Ending, Flyer, Hover, Route, RouteFollower, Vehicle, Walker, Wheel
from tests.systems.arena import arena, at, forward, place, run

CORNERS = np.array([(-1, 0, -1.5), (1, 0, -1.5), (-1, 0, 1.5), (1, 0, 1.5)])


def velocity(world, entity):
    return np.array(world.get(entity, sr.Velocity).linear)


def test_a_walker_gathers_speed_faces_its_way_and_jumps_only_from_the_ground():
    world = arena(gravity=10)
    body = sr.Sphere(), sr.Body(), sr.Locks(angular=True), sr.Surface(0)
    hero = world.spawn(at(y=0.5), *body, Walker(speed=4, acceleration=8, legs=0.55), Drive((9, 9, 0)))
    run(world, 15)
    assert np.allclose(velocity(world, hero), (2, 0, 0), atol=0.01)
    assert np.allclose(forward(world, hero), (1, 0, 0), atol=1e-3)
    run(world, 30)
    for _ in range(30):
        world.get(hero, Walker).jump = 5
        run(world, 1)
    assert place(world, hero)[1] == pytest.approx(0.5 + 1.25, abs=0.03)
    assert velocity(world, hero)[0] == pytest.approx(4, abs=0.01)


def test_a_character_obeys_a_drive():
    world = arena(gravity=10)
    world.install(sr.Characters())
    hero = world.spawn(at(y=1.01), sr.Character, Drive((2, 0, 0)))
    run(world, 30)
    assert place(world, hero)[0] == pytest.approx(1, abs=0.01)


def test_a_flyer_holds_itself_up_if_it_has_the_thrust():
    world = arena(gravity=10)
    places = sr.Transform([(0, 50, 0), (0, 50, 9)])
    strong, weak = world.spawn_batch(2, places, sr.Body(2), Flyer([30, 16]), Drive((3, 0, 0)))
    run(world, 60)
    assert np.allclose(velocity(world, strong), (3, 0, 0), atol=1e-3)
    assert np.allclose(velocity(world, weak), (0, -2, 0), atol=1e-3)


def test_hovering_settles_at_its_height_and_pads_level_the_body():
    world = arena(gravity=10)
    ball = world.spawn(at(20, 3), sr.Sphere(), sr.Body(7), Hover(2))
    sled = world.spawn(at(y=1.2, rotation=sr.axis_angle((1, 0, 1), 0.3)), sr.Box((1, 0.2, 1.5)), sr.Body(90))
    world.spawn_batch(4, sr.Transform(CORNERS), Hover(1), sr.Parent(sled))
    run(world, 150)
    assert np.allclose(place(world, [ball, sled])[:, 1], (2, 1), atol=0.01)
    assert sr.rotate(world.get(sled, sr.Transform).rotation, (0, 1, 0)).y > 0.9999


def test_followers_keep_to_a_route_and_end_it_in_three_ways():
    world, route = arena(gravity=0), Route([(0, 0, 0), (3, 0, 0), (3, 0, 4)])
    ids = world.spawn_batch(3, RouteFollower(route, 9, list(Ending)))
    lift = world.spawn(RouteFollower(Route(route.points, closed=True), 9.5), sr.Velocity)
    walker = world.spawn(RouteFollower(route, 4), Walker(speed=2))
    run(world, 60)
    assert np.allclose(place(world, [*ids, lift]), [(3, 0, 4), (2, 0, 0), (3, 0, 2), (1.5, 0, 2)], atol=1e-3)
    assert world.read(ids, RouteFollower).finished.tolist() == [True, False, False]
    assert np.allclose(forward(world, ids), [(0, 0, 1), (1, 0, 0), (0, 0, -1)], atol=1e-5)
    assert sr.length(place(world, walker)) <= 2
    run(world, 240)
    assert np.allclose(place(world, walker), (3, 0, 4), atol=0.02)
    with pytest.raises(sr.SerriedError, match="two points"):
        Route([(1, 1, 1)] * 2)


def car(world, x=0, **settings):
    body = world.spawn(at(x, 1), sr.Box((1, 0.3, 2)), sr.Body(1000), Vehicle(**settings))
    wheels = world.spawn_batch(4, sr.Transform(CORNERS), Wheel(lock=[0.3, 0.3, 0, 0]), sr.Parent(body))
    world.write(wheels, Wheel(tyre=world.spawn_batch(4, at(), sr.Parent(wheels))))
    return body, wheels


def test_a_car_rests_on_its_springs_gathers_speed_coasts_and_brakes():
    world = arena(gravity=10)
    body, wheels = car(world, acceleration=4, top_speed=6)
    run(world, 90)
    assert place(world, body)[1] == pytest.approx(0.6, abs=0.005)
    assert np.allclose(place(world, world.read(wheels, Wheel).tyre)[:, 1], 0.4, atol=0.005)
    for controls, speed in ({"throttle": 1}, 4), ({}, 6), ({"throttle": 0}, 6), ({"brake": 1}, 0):
        world.write(body, Vehicle(**controls))
        run(world, 60)
        assert np.allclose(velocity(world, body), (0, 0, -speed), atol=0.1)


def test_wheels_turn_on_the_circle_of_their_lock_and_tracks_on_the_spot():
    world = arena(gravity=10)
    wheeled, _ = car(world, top_speed=4, throttle=1, steer=1)
    tracked, _ = car(world, -50, tracked=True, turn_speed=1, steer=-1)
    run(world, 150)
    spins = world.read([wheeled, tracked], sr.Velocity).angular[:, 1]
    assert sr.length(velocity(world, wheeled)) / -spins[0] == pytest.approx(3 / np.tan(0.3), rel=0.1)
    assert spins[1] == pytest.approx(1, abs=0.02) and np.allclose(
        place(world, tracked), (-50, 0.6, 0), atol=0.05
    )


def test_tracks_hold_on_a_slope_where_wheels_roll():
    world = arena(gravity=0)
    world.resource(sr.PhysicsSettings).gravity = (0, -10, 2)
    world.spawn(at(y=-1), sr.Box((100, 1, 100)))
    (wheeled, _), (tracked, _) = car(world), car(world, 10, tracked=True)
    run(world, 60)
    parked = place(world, tracked)
    run(world, 60)
    assert velocity(world, wheeled)[2] == pytest.approx(4, abs=0.2)
    assert sr.distance(place(world, tracked), parked) < 0.002


def test_either_vehicle_turns_round_to_obey_a_drive():
    world = arena(gravity=10)
    both = [car(world)[0], car(world, 200, tracked=True)[0]]
    world.add(both, Drive((6, 0, 8)))
    run(world, 420)
    assert np.allclose(world.read(both, sr.Velocity).linear, (6, 0, 8), atol=0.3)


def test_a_walker_steers_a_character_up_a_step_and_jumps_and_can_go_back_to_physics():
    world = sr.World()
    for plugin in sr.Physics(), sr.Characters(), sr.things.Things():
        world.install(plugin)
    world.spawn(sr.Plane())
    world.spawn(sr.Transform((13, 0, 0)), sr.Box((10, 0.2, 9)))
    walker, drive = sr.things.Walker(speed=4, acceleration=8, air_control=1), sr.things.Drive((9, 0, 0))
    hero = world.spawn(sr.Transform(), sr.Capsule(0.4, 0.5, offset=(0, 0.9, 0)), sr.Character, walker, drive)
    for _ in range(120):
        world.step()
    pose, walker = world.get(hero, sr.Transform), world.get(hero, sr.things.Walker)
    # Half a second to reach its speed, and then one and a half at it.
    assert pose.position == pytest.approx((1 + 6, 0.21, 0), abs=0.1) and walker.grounded
    assert sr.rotate(pose.rotation, (0, 0, -1)) == pytest.approx((1, 0, 0), abs=1e-3)
    walker.jump = 5
    world.step()
    assert not walker.grounded and world.get(hero, sr.Character).velocity.y > 4
    world.remove(hero, sr.Character)
    assert world.is_enabled(hero, sr.Velocity)
