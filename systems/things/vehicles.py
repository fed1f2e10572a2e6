"""Vehicles on wheels or tracks. Each wheel is a ray, a spring and a patch of friction."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId, f32, u32
from serried.ecs.fields import field
from serried.ecs.ids import NO_ENTITY
from serried.ecs.resources import Time
from serried.ecs.schema import component
from serried.ecs.system import system
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.maths import axis_angle, clamp_length, compose, inverse, length, normalize, rotate
from serried.kernels.records import Array
from serried.systems.collision.components import ALL_LAYERS, Body
from serried.systems.collision.rays import raycast
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.things.conditions import any_with
from serried.systems.things.kin import base_of, having
from serried.systems.things.movement import Drive, sag, shares_of, spring
from serried.systems.things.outlook import Outlook
from serried.systems.things.pushing import Pushes, velocities_at
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

# The share of a wheel's slip that one step takes out. All of it would overshoot, since the body also turns.
_BITE = 0.4


@component(requires=(Body,))
class Vehicle:
    """A body that rides on the wheels below it. With a `Drive`, it works its own controls."""

    power: f32 = field(6.0, min=0)  # The most acceleration, in m/s².
    top_speed: f32 = field(20.0, min=0, max=1e4)
    is_tracked: bool = False  # It steers by the speeds of its two sides, and holds still with no throttle.
    turn_speed: f32 = field(1.5, min=0, max=100)  # On tracks, in radians a second.
    throttle: f32 = field(0.0, min=-1, max=1)
    steer: f32 = field(0.0, min=-1, max=1)  # Positive to the right.
    brake: f32 = field(0.0, min=0, max=1)


@component(requires=(Transform,))
class Wheel:
    """The top of a suspension, which reaches down its -y. At rest, half of `travel` is used."""

    radius: f32 = field(0.4, min=1e-3, max=1e3)
    travel: f32 = field(0.4, min=1e-3, max=1e3)
    hertz: f32 = field(2.0, min=0, max=100)
    damping: f32 = field(0.7, min=0, max=10)
    grip: f32 = field(1.2, min=0, max=100)  # The coefficient of friction.
    lock: f32 = field(0.0, min=-1.5, max=1.5)  # Its angle at full steering.
    is_driven: bool = True
    mask: u32 = ALL_LAYERS
    tyre: EntityId = NO_ENTITY  # A child to place at the hub, steered and spinning about x.
    extension: f32 = 0.0
    spin: f32 = 0.0
    is_grounded: bool = False


def _dot(a: Array, b: Array) -> Array:
    return np.einsum("ij,ij->i", a, b)[:, None]


def _unit(vectors: Array) -> Array:
    return vectors / np.sqrt(np.maximum(_dot(vectors, vectors), 1e-20))


@system
def pilot_vehicles(vehicle: Vehicle, drive: Read[Drive], transform: Read[Transform]) -> None:
    wish = rotate(inverse(normalize(transform.rotation)), drive.velocity * (1, 0, 1))
    bearing, speed = np.arctan2(wish[:, 0], -wish[:, 2]), length(wish)
    is_going = speed > 0.05
    share = np.maximum(np.cos(bearing), np.where(vehicle.is_tracked, 0, 0.4))  # Wheels must roll to turn.
    vehicle.throttle = np.minimum(speed / np.maximum(vehicle.top_speed, 1e-6), 1) * share * is_going
    vehicle.steer, vehicle.brake = np.clip(2 * bearing, -1, 1) * is_going, (~is_going).astype(np.float32)


@system(when=any_with(Wheel))
def roll_wheels(
    world: World, outlook: Outlook, pushes: Pushes, settings: PhysicsSettings, time: Time
) -> None:
    ids = world.query(Read[Wheel]).ids()
    bases = base_of(world, ids)
    rides = world.is_enabled(bases, Vehicle) & world.is_enabled(bases, Body)
    if not (len(ids := ids[rides]) and (dt := time.dt) > 0):
        return
    bases, gravity = bases[rides], np.array(settings.gravity)
    wheel, vehicle, place = world.read(ids, Wheel), world.read(bases, Vehicle), world_transform(world, ids)
    angles = -wheel.lock * vehicle.steer * ~vehicle.is_tracked
    tops, turns = place.position, compose(normalize(place.rotation), axis_angle((0, 1, 0), angles))
    up, ahead = rotate(turns, (0, 1, 0)), rotate(turns, (0, 0, -1))
    hits = raycast(
        outlook.space(world), tops, -up, wheel.travel + wheel.radius, mask=wheel.mask, ignore=bases
    )
    is_down, normals = np.isfinite(hits.distance), hits.normal
    extension = np.minimum(hits.distance - wheel.radius, wheel.travel)
    motion = velocities_at(world, bases, tops) - velocities_at(world, hits.entity, tops) - sag(settings, dt)
    # A gain is a wheel's impulse over its share of the mass. Its preload fades as it nears full stretch.
    preload = np.linalg.norm(gravity) * np.clip(4 * (1 - extension / wheel.travel), 0, 1)
    lift = preload + spring(extension - wheel.travel / 2, _dot(motion, normals)[:, 0], wheel, dt)
    lift = np.maximum(lift, 0) * is_down * dt
    ahead = _unit(ahead - normals * _dot(ahead, normals))
    spin = normals * (-vehicle.steer * vehicle.turn_speed * vehicle.is_tracked)[:, None]
    slip = np.cross(spin, tops - world_transform(world, bases).position) - motion
    holding = slip * _BITE - gravity * dt
    side = np.cross(ahead, normals)
    along = _traction(wheel, vehicle, bases, _dot(holding, ahead)[:, 0], dt)
    friction = clamp_length(ahead * along[:, None] + side * _dot(holding, side), wheel.grip * lift)
    impulses = (normals * lift[:, None] + friction) * shares_of(world, bases)[:, None]
    pushes.add(world, bases, impulses, tops)  # Up there, and not at the ground, it does not roll over.
    pushes.add(world, hits.entity[is_down], -impulses[is_down], hits.point[is_down])
    rolled = (wheel.spin + _dot(motion, ahead)[:, 0] * is_down * dt / wheel.radius) % (2 * np.pi)
    world.write(ids, Wheel(extension=extension, spin=rolled, is_grounded=is_down))
    if (shows := having(world, wheel.tyre, Transform)).any():
        turned = compose(axis_angle((0, 1, 0), angles), axis_angle((1, 0, 0), -rolled))
        world.write(wheel.tyre[shows], Transform(np.outer(extension, (0, -1, 0))[shows], turned[shows]))


def _traction(wheel: Any, vehicle: Any, bases: Array, holding: Array, dt: float) -> Array:
    """The gain along each wheel. `holding` is the one that would keep it from rolling."""
    _, which, counts = np.unique(bases, return_inverse=True, return_counts=True)
    most = (
        vehicle.power * dt * wheel.is_driven * (counts / np.bincount(which, wheel.is_driven).clip(1))[which]
    )
    # Between wheels there is a differential, so they may roll at different speeds.
    shared = np.where(vehicle.is_tracked, holding, (np.bincount(which, holding) / counts)[which])
    wanted = shared + vehicle.throttle * vehicle.top_speed * _BITE
    driving = np.clip(wanted, -most, most) * (vehicle.is_tracked | (vehicle.throttle != 0))
    return driving + (holding - driving) * vehicle.brake
