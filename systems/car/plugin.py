"""The `Cars` plugin, and its system."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import Stage, Time, World, system
from serried.kernels.maths import inverse, rotate
from serried.kernels.records import Array
from serried.systems.car.components import Car, CarWheel
from serried.systems.collision.components import Body
from serried.systems.collision.shapes.sphere import Sphere
from serried.systems.physics.joints.components import JointMemory, JointState, WheelJoint
from serried.systems.transform.components import Velocity
from serried.systems.transform.propagation import world_transform

_SLIP, _LEAST_SLIP = 0.15, 2.0  # A share of the speed, and metres per second.
_LOCKED = 8.0  # Times the torque of the brake.


def _steer(cars: Any, which: Array, steers: Array, places: Array, motion: Any, dt: float) -> Array:
    """Moves each `angle` on. Returns the wheels' own, whose axles meet at one point (Ackermann)."""
    fixed = np.bincount(which, ~steers)
    axle = np.bincount(which, places[:, 2] * ~steers) / np.maximum(fixed, 1)
    ahead, base = axle[which] - places[:, 2], np.full(len(axle), 1e-3)
    np.maximum.at(base, which, abs(ahead) * steers)
    most = np.minimum(cars.max_steer, np.arctan2(base * cars.cornering, cars.speed**2))
    # When the fixed axle slides, the steering turns into the skid by itself, as caster makes it.
    sliding = motion.linear[:, 0] + motion.angular[:, 1] * axle
    skid = np.arctan2(sliding, np.maximum(cars.speed, _LEAST_SLIP)) * (
        (cars.speed > _LEAST_SLIP) & (fixed > 0)
    )
    wanted, reach = np.clip(cars.steer * most + skid, -cars.max_steer, cars.max_steer), cars.steer_rate * dt
    cars.angle[:] = np.clip(wanted, cars.angle - reach, cars.angle + reach)
    curvature = (np.tan(cars.angle, dtype=np.float64) / base)[which]
    return -np.arctan2(ahead * curvature, 1 - places[:, 0] * curvature) * steers


def _motors(cars: Any, which: Array, wheels: Any, rims: Array, loads: Array) -> tuple[Array, Array]:
    """Each wheel's speed at the rim, and the most force there for each kilogram of its car."""
    count, shares = np.bincount(which)[which], np.bincount(which, wheels.drive)[which]
    throttle, brake, is_locked = (
        cars.throttle[which],
        cars.brake[which],
        cars.handbrake[which] & ~wheels.steers,
    )
    is_driven = (throttle != 0) & (wheels.drive > 0) & (brake == 0) & ~is_locked
    pull = abs(throttle) * cars.acceleration[which] * wheels.drive / np.maximum(shares, 1e-9)
    # The brakes follow the load, or the wheels that it has left would slide first.
    bias = count * (loads + 1e-6) / np.bincount(which, loads + 1e-6)[which]
    hold = np.where(is_locked, _LOCKED, brake * (0.2 + 0.8 * bias)) * cars.braking[which] + cars.drag[
        which
    ] * (throttle == 0)
    # A tyre that spins or locks has no grip left to steer with, so the motors keep near the road's speed.
    speed, fastest = cars.speed[which], np.zeros(len(cars.speed))
    np.maximum.at(fastest, which, abs(rims))
    ahead = np.maximum(speed * np.sign(throttle), 0) * (1 + _SLIP) + _LEAST_SLIP
    behind = np.clip(abs(speed) * (1 - _SLIP) - _LEAST_SLIP, 0, fastest[which]) * ((brake > 0) & ~is_locked)
    targets = np.where(
        is_driven, np.sign(throttle) * np.minimum(ahead, cars.top_speed[which]), np.sign(speed) * behind
    )
    return targets, np.where(is_driven, pull, hold / count)


@system(stage=Stage.PHYSICS, priority=-100)
def drive_cars(world: World, time: Time) -> None:
    if not len(ids := np.sort(world.query(CarWheel).ids())):
        return
    owners = world.read(ids, CarWheel).car
    if not (is_used := world.is_alive(owners)).all():
        world.despawn(ids[~is_used])
        ids, owners = ids[is_used], owners[is_used]
    is_used = world.is_enabled(owners, Car) & world.is_enabled(ids, WheelJoint)
    if not len(ids := ids[is_used]):
        return
    owners, which = np.unique(owners[is_used], return_inverse=True)
    cars, wheels, joints = (world.read(owners, Car), world.read(ids, CarWheel), world.read(ids, WheelJoint))
    pose = world_transform(world, owners)
    moving, into_car, states = (
        world.read(owners, Velocity),
        inverse(pose.rotation),
        world.read(ids, JointState),
    )
    motion = Velocity(rotate(into_car, moving.linear), rotate(into_car, moving.angular))
    cars.speed[:] = -motion.linear[:, 2]
    places = world.read(ids, JointMemory).anchor * pose.scale[which]
    joints.steer[:] = _steer(cars, which, wheels.steers, places, motion, time.dt)
    radii = np.maximum(world.read(ids, Sphere).radius, 1e-3)
    speeds, forces = _motors(
        cars,
        which,
        wheels,
        states.velocity * radii,
        np.maximum(-rotate(into_car[which], states.force)[:, 1], 0),
    )
    masses = world.read(owners, Body).mass + np.bincount(which, world.read(ids, Body).mass)
    joints.motor_speed[:], joints.motor_torque[:] = speeds / radii, forces * masses[which] * radii
    world.write(owners, cars)
    world.write(ids, joints)


class Cars:
    """The plugin that turns each `Car`'s controls into its wheels' motors and steering.

    Its system, "drive_cars", runs first in `Stage.PHYSICS`. `sr.Physics` does the rest.

    >>> world = sr.World()
    >>> world.install(sr.Physics())
    >>> world.install(sr.Cars())
    >>> ground = world.spawn(sr.Plane())
    >>> chassis = sr.Box((0.8, 0.2, 2)), sr.Body(1000)
    >>> car = world.spawn(sr.Transform((0, 0.65, 0)), *chassis, sr.Car(throttle=1))
    >>> wheels = sr.add_wheels(world, car, [(x, -0.3, z) for x in (-0.9, 0.9) for z in (-1.3, 1.3)])
    >>> for _ in range(60):
    ...     world.step(1 / 60)
    >>> round(world.get(car, sr.Car).speed)
    5
    """

    def __repr__(self) -> str:
        return "Cars()"

    def install(self, world: World) -> None:
        world.add_system(drive_cars)
