import numpy as np
import pytest

import serried as sr
from examples.rally import course
from examples.rally.race import BINDINGS, Driver, Race


@pytest.fixture
def race():
    with sr.Game(headless=True, bindings=BINDINGS) as game:
        game.set_area(race := Race())
        game.tick()
        yield race


def play(race, ticks):
    for _ in range(ticks):
        race.game.tick()


def test_the_keys_drive_brake_reverse_and_right_the_car(race):
    keys, world = race.game.input, race.area.world
    world.despawn(race.cars[1:])
    race.cars = race.cars[:1]
    keys.press(sr.Key.W)
    play(race, 90)
    assert world.get(race.me, sr.Car).speed > 6
    keys.press(sr.Key.D)
    play(race, 20)
    assert world.get(race.me, sr.Velocity).angular.y < -0.3
    keys.release(sr.Key.W), keys.release(sr.Key.D), keys.press(sr.Key.S)
    play(race, 180)
    assert world.get(race.me, sr.Car).speed < -3
    sr.place_cars(world, race.me, np.add(world.get(race.me, sr.Transform).position, (0, 1, 0)), (0, 0, 1, 0))
    keys.tap(sr.Key.R)
    play(race, 30)
    assert sr.rotate(world.get(race.me, sr.Transform).rotation, (0, 1, 0)).y > 0.9


def test_every_rival_finishes_a_lap_within_a_minute(race):
    play(race, 3600)
    assert (race.area.world.read(race.cars[1:], Driver).along > len(course.ROAD)).all()
