"""Vehicles on wheels or tracks. Each wheel is a ray, a spring and a patch of friction."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Lookup, Read, Time, With, component, f32, field, system, u32
from serried.kernels.maths import axis_angle, cross, dot, inverse, length, normalize, rotate
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS, Body
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.things.ancestry import Ancestry
from serried.systems.things.impulses import PendingImpulses, velocity_at
from serried.systems.things.movement import Drive, sag, spring
from serried.systems.things.shared_queries import SharedSpace
from serried.systems.things.traction import BITE, ContactPatches, drive_wheels
from serried.systems.things.work_lists import WorkListWriter
from serried.systems.transform.components import Transform, Velocity


@component(requires=(Body,))
class Vehicle:
    """A body that rides on the wheels below it. With a `Drive`, it works its own controls."""

    acceleration: f32 = field(6.0, min=0)
    top_speed: f32 = field(20.0, min=0, max=1e4)
    tracked: bool = False  # It steers by the speeds of its two sides, and holds still with no throttle.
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
    driven: bool = True
    mask: u32 = ALL_LAYERS
    tyre: EntityId = NO_ENTITY  # A child to place at the hub, steered and spinning about x.
    extension: f32 = 0.0
    spin: f32 = 0.0
    grounded: bool = False


class _ToDrive(WorkListWriter):
    compiled_as, subject = ContactPatches, Wheel


@system(parallel=True, when=With[Vehicle])
def pilot_vehicles(vehicle: Vehicle, drive: Read[Drive], transform: Read[Transform]) -> None:
    wish = rotate(inverse(normalize(transform.rotation)), drive.velocity * Vec3(1.0, 0.0, 1.0))
    bearing, speed = math.atan2(wish.x, -wish.z), length(wish)
    if speed > 0.05:
        share = max(math.cos(bearing), 0.0 if vehicle.tracked else 0.4)  # Wheels must roll to turn.
        vehicle.throttle = min(speed / max(vehicle.top_speed, 1e-6), 1.0) * share
        vehicle.steer, vehicle.brake = min(max(2 * bearing, -1.0), 1.0), 0.0
    else:
        vehicle.throttle, vehicle.steer, vehicle.brake = 0.0, 0.0, 1.0


@system(compiled=True, when=With[Wheel])
def roll_wheels(
    me: EntityId,
    wheel: Wheel,
    patches: _ToDrive,
    space: SharedSpace,
    vehicles: Lookup[Read[Vehicle]],
    bodies: Lookup[Read[Body]],
    velocities: Lookup[Read[Velocity]],
    transforms: Lookup[Transform],
    ancestry: Ancestry,
    settings: Read[PhysicsSettings],
    time: Time,
) -> None:
    own, dt = ancestry.base(me), time.dt
    if own not in vehicles or own not in bodies or dt <= 0:
        return
    vehicle, patch, (top, turn, _) = vehicles[own], patches.add(), ancestry.place(me)
    patch.entity, patch.vehicle, patch.top, patch.grip = me, own, top, wheel.grip
    patch.driven, patch.tracked, patch.mass = int(wheel.driven), int(vehicle.tracked), bodies[own].mass
    patch.most, patch.pace = vehicle.acceleration * dt, vehicle.throttle * vehicle.top_speed
    patch.brake, patch.ground, patch.lift = vehicle.brake, NO_ENTITY, 0.0
    steering = axis_angle(Vec3(0.0, 1.0, 0.0), 0.0 if vehicle.tracked else -wheel.lock * vehicle.steer)
    down, ahead = rotate(turn, Vec3(0.0, -1.0, 0.0)), rotate(turn * steering, Vec3(0.0, 0.0, -1.0))
    motion = velocity_at(own, top, velocities, ancestry) - sag(settings, dt)
    hit = space.raycast(top, down, wheel.travel + wheel.radius, mask=wheel.mask, ignore=own)
    wheel.grounded, wheel.extension, normal = hit is not None, wheel.travel, Vec3(0.0, 0.0, 0.0)
    if hit is not None:
        wheel.extension, normal = min(hit.distance - wheel.radius, wheel.travel), hit.normal
        patch.ground, patch.point = ancestry.base(hit.entity), hit.point
        motion -= velocity_at(patch.ground, top, velocities, ancestry)
        ahead = normalize(ahead - normal * dot(ahead, normal))
        patch.lift = _suspension(wheel, dot(motion, normal), length(settings.gravity), dt)
        wheel.spin = (wheel.spin + dot(motion, ahead) * dt / wheel.radius) % math.tau
    turning = normal * (-vehicle.steer * vehicle.turn_speed if vehicle.tracked else 0.0)
    slip = cross(turning, top - ancestry.position(own)) - motion
    patch.normal, patch.ahead, patch.holding = normal, ahead, slip * BITE - settings.gravity * dt
    if wheel.tyre in transforms:
        tyre = transforms[wheel.tyre]
        tyre.position = Vec3(0.0, -wheel.extension, 0.0)
        tyre.rotation = steering * axis_angle(Vec3(1.0, 0.0, 0.0), -wheel.spin)


def _suspension(wheel: Any, rise: float, gravity: float, dt: float) -> float:
    """Its gain. The preload fades as it nears full stretch."""
    preload = gravity * min(max(4 * (1 - wheel.extension / wheel.travel), 0.0), 1.0)
    return max(preload + spring(wheel.extension - wheel.travel / 2, rise, wheel, dt), 0.0) * dt


@system(when=With[Wheel])
def drive_vehicles(patches: ContactPatches, pending: PendingImpulses) -> None:
    found = patches.emptied()
    patches.by_vehicle = found.take(found["vehicle"].argsort(stable=True))
    drive_wheels(patches, end=len(found))
    down = patches.by_vehicle.take(np.flatnonzero(patches.by_vehicle["ground"] != NO_ENTITY))
    pending.add(down["vehicle"], down["impulse"], down["top"])  # Up there, it does not roll over.
    pending.add(down["ground"], -down["impulse"], down["point"])
