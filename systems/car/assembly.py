"""Giving cars their wheels, and moving them whole."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import World, checks
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import as_ids
from serried.kernels.maths import compose, inverse, rotate
from serried.kernels.records import Array
from serried.systems.car.components import Car, CarWheel
from serried.systems.collision.components import Body, Surface
from serried.systems.collision.shapes.sphere import Sphere
from serried.systems.physics.joints.components import WheelJoint
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_WHEEL_SHARE = 0.025  # Of the chassis's mass.
_STEERED_FRICTION = 0.75  # So that past its grip a car runs wide, and does not spin.


def add_wheels(
    world: World,
    cars: Any,
    places: Any,
    *,
    radius: float = 0.35,
    friction: float = 2.0,
    frequency: float = 1.5,
    damping: float = 0.6,
    travel: float = 0.2,
    drive: Any = 1.0,
    steers: Any = None,
) -> Array:
    """Spawn a wheel at each of `places`, along the axes of one body or many. Returns a row of ids for each.

    The body rests with its wheels there, and bounces on them `frequency` times a second, at a share `damping`
    of critical damping. `drive` and `steers` are one for all, or one each. By default those ahead steer.
    """
    given = as_ids(cars)
    ids, places = np.atleast_1d(given), checks.frozen_array("places", places, np.float32, None, 3)
    count = checks.whole_number("the number of places", len(places), 1, 64)
    rate, damping = (
        math.tau * checks.number("frequency", frequency, 0.01, 1e3),
        checks.number("damping", damping, 0, 1e3),
    )
    radius, travel = checks.number("radius", radius, 1e-3, 1e6), checks.number("travel", travel, 0, 1e6)
    steers = places[:, 2] < places[:, 2].mean() if steers is None else steers
    for name, values in {"drive": drive, "steers": steers}.items():
        if np.shape(values) not in ((), (count,)):
            raise InvalidValue(f"add_wheels got {count} places, so `{name}` takes one value or {count}")
    owners = ids.repeat(count)
    mass, pose, moving = (
        world.read(owners, Body).mass,
        world_transform(world, owners),
        world.read(owners, Velocity),
    )
    arms = rotate(pose.rotation, np.tile(places, (len(ids), 1)))
    drive, steers = (np.tile(np.broadcast_to(each, count), len(ids)) for each in (drive, steers))
    rolling = rotate(pose.rotation, (-1, 0, 0)) * (
        rotate(inverse(pose.rotation), moving.linear)[:, 2:] / -radius
    )
    spring = {"stiffness": mass / count * rate**2, "damping": mass / count * 2 * damping * rate}
    sag = math.hypot(*world.resource(PhysicsSettings).gravity) / rate**2
    wheels = world.spawn_batch(
        len(owners),
        Transform(pose.position + arms, pose.rotation),
        Velocity(moving.linear + np.cross(moving.angular, arms), moving.angular + rolling),
        Sphere(radius),
        Body(mass * _WHEEL_SHARE),
        Surface(friction=friction * np.where(steers, _STEERED_FRICTION, 1)),
        CarWheel(owners, drive, steers),
        WheelJoint(b=owners, axis=(-1, 0, 0), low=-travel, high=travel, target=-sag, **spring),
    )
    if len(bare := ids[~world.has(ids, Car)]):
        world.add(np.unique(bare), Car())
    return wheels if isinstance(given, int) else wheels.reshape(-1, count)


def place_cars(world: World, cars: Any, position: Any, rotation: Any = (0, 0, 0, 1)) -> None:
    """Teleport cars with their wheels, and stop them. Each argument is one for all, or one for each."""
    ids = np.atleast_1d(as_ids(cars))
    wheels = world.query(CarWheel).ids()
    wheels = wheels[np.isin(world.read(wheels, CarWheel).car, ids)]
    owners, parts = world.read(wheels, CarWheel).car, world.read(wheels, Transform)
    before = world_transform(world, owners)
    world.write(ids, Transform(position, rotation, world.read(ids, Transform).scale))
    after = world_transform(world, owners)
    turn = compose(after.rotation, inverse(before.rotation))
    moved = after.position + rotate(turn, parts.position - before.position)
    world.write(wheels, Transform(moved, compose(turn, parts.rotation), parts.scale))
    world.write(np.concatenate([ids, wheels]), Velocity(0, 0))
