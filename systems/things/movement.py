"""Walking, flying and hovering. A player or an AI says where to go in a `Drive`."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import (
    EntityId,
    Read,
    Stage,
    Time,
    With,
    Without,
    World,
    component,
    f32,
    field,
    system,
    u32,
    vec3,
)
from serried.kernels.maths import axis_angle, clamp_length, length, normalize, rotate
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3
from serried.systems.character.components import Character
from serried.systems.collision.components import ALL_LAYERS, Body, GravityScale
from serried.systems.collision.queries.rays.casts import raycast
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.things.ancestry import base_of
from serried.systems.things.counting import occurrences
from serried.systems.things.impulses import PendingImpulses, velocities_at
from serried.systems.things.lookups import values_of
from serried.systems.things.shared_queries import SharedQueries
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_DOWN = 0.0, -1.0, 0.0


@component(requires=(Transform,))
class Drive:
    """The velocity, along the world's axes, that an entity would like to have."""

    velocity: vec3 = field((0.0, 0.0, 0.0), min=-1e6, max=1e6)


@component(requires=(Drive, Velocity))
class Walker:
    """Brings the level part of its velocity toward the `Drive`, and turns to face that way.

    It only steers. What moves it is its `Character` if it has one, and else physics, through its `Velocity`.
    """

    speed: f32 = field(5.0, min=0, max=1e6)
    acceleration: f32 = field(30.0, min=0)
    turn_speed: f32 = field(10.0, min=0)
    legs: f32 = field(0.0, min=0, max=1e6)  # How far below it ground must be. With 0 it is always grounded.
    air_control: f32 = field(0.2, min=0, max=1)
    jump: f32 = field(0.0, min=0, max=1e6)  # Set it to a speed; the next step spends it, if grounded.
    mask: u32 = ALL_LAYERS
    grounded: bool = False


@component(requires=(Drive, Body))
class Flyer:
    """Thrusts in whatever direction takes it toward the `Drive` and holds it up, with at most `thrust`."""

    thrust: f32 = field(30.0, min=0, max=1e18)  # Newtons.
    speed: f32 = field(20.0, min=0, max=1e6)
    turn_speed: f32 = field(3.0, min=0)


@component(requires=(Transform,))
class Hover:
    """Holds its base `height` above the ground on a spring, which lets go at twice that.

    On a body it only lifts. Several on its children share the weight, and keep it level too.
    """

    height: f32 = field(1.0, min=0, max=1e6)
    hertz: f32 = field(1.5, min=0, max=100)
    damping: f32 = field(0.7, min=0, max=10)  # 1 is critical.
    mask: u32 = ALL_LAYERS


def _face(transform: Transform, way: Vec3, most: float) -> None:
    if way.x * way.x + way.z * way.z > 1e-4:
        ahead = rotate(transform.rotation, Vec3(0.0, 0.0, -1.0))
        gap = math.atan2(ahead.z * way.x - ahead.x * way.z, ahead.x * way.x + ahead.z * way.z)
        if abs(gap) > 1e-5 and most > 0:
            turn = axis_angle(Vec3(0.0, 1.0, 0.0), min(max(gap, -most), most))
            transform.rotation = normalize(turn * transform.rotation)


@system(when=With[Walker])
def feel_for_ground(world: World, queries: SharedQueries) -> None:
    # A character moves itself, and knows its ground.
    if (moved_twice := world.query(With[Walker, Character, Velocity])).count():
        world.disable(moved_twice.ids(), Velocity)
    for ids, walker in world.query(EntityId, Walker, Without[Character]):
        walker.grounded[:] = walker.legs == 0
        if len(rows := np.flatnonzero(walker.legs > 0)):
            space, starts = queries.space(world), world_transform(world, ids[rows]).position
            hits = raycast(space, starts, _DOWN, walker.legs[rows], mask=walker.mask[rows], ignore=ids[rows])
            walker.grounded[rows] = np.isfinite(hits.distance)


def _steered(walker: Walker, drive: Drive, transform: Transform, velocity: Vec3, dt: float) -> Vec3:
    wish = clamp_length(Vec3(drive.velocity.x, 0.0, drive.velocity.z), walker.speed)
    most = walker.acceleration * dt * (1.0 if walker.grounded else walker.air_control)
    _face(transform, wish, walker.turn_speed * dt)
    return velocity + clamp_length(wish - Vec3(velocity.x, 0.0, velocity.z), most)


@system(parallel=True, when=With[Walker])
def walk(walker: Walker, drive: Read[Drive], velocity: Velocity, transform: Transform, time: Time) -> None:
    velocity.linear = _steered(walker, drive, transform, velocity.linear, time.dt)
    if walker.jump > 0 and walker.grounded:
        velocity.linear.y = walker.jump
    walker.jump = 0.0


@system(parallel=True, when=With[Character, Drive])
def drive_characters(
    character: Character, drive: Read[Drive], walker: Walker | None, transform: Transform, time: Time
) -> None:
    if walker is None:
        character.walk = drive.velocity
    else:
        character.walk = _steered(walker, drive, transform, character.walk, time.dt)
        character.jump, walker.jump = max(character.jump, walker.jump), 0.0


@system(stage=Stage.PHYSICS, priority=101, when=With[Walker, Character])
def copy_grounded(walker: Walker, character: Read[Character]) -> None:
    walker.grounded = character.grounded


def give_velocity_back(world: World, ids: Array) -> None:
    """To walkers that stop being characters."""
    world.enable(ids[world.has(ids, Walker)], Velocity)


@system(parallel=True, when=With[Flyer])
def fly(
    flyer: Read[Flyer],
    drive: Read[Drive],
    body: Read[Body],
    feels: Read[GravityScale] | None,
    velocity: Velocity,
    transform: Transform,
    settings: PhysicsSettings,
    time: Time,
) -> None:
    most = flyer.thrust / body.mass * time.dt
    fall = settings.gravity * (time.dt * (1.0 if feels is None else feels.factor))
    lift = clamp_length(-fall, most)  # Staying up comes first.
    change = clamp_length(drive.velocity, flyer.speed) - velocity.linear
    velocity.linear += lift + clamp_length(change, max(most - length(lift), 0.0))
    _face(transform, drive.velocity, flyer.turn_speed * time.dt)


def sag(settings: PhysicsSettings, dt: float) -> Vec3:
    """The velocity with which a body ends each step if one blow at the start of it holds the body still."""
    return settings.gravity * (dt * (settings.substeps - 1) / (2 * settings.substeps))


def spring(stretch: Any, speed: Any, springs: Any, dt: float) -> Any:
    """The acceleration of a damped spring, taken implicitly so that a stiff one stays stable."""
    rate = math.tau * springs.hertz
    drag = 2 * springs.damping * rate + rate * rate * dt
    return -(rate * rate * stretch + drag * speed) / (1 + drag * dt)


@system(when=With[Hover])
def hover(
    world: World, queries: SharedQueries, pending: PendingImpulses, settings: PhysicsSettings, time: Time
) -> None:
    ids = np.sort(world.query(Read[Hover]).ids())
    pads, bases, starts = world.read(ids, Hover), base_of(world, ids), world_transform(world, ids).position
    hits = raycast(queries.space(world), starts, _DOWN, 2 * pads.height, mask=pads.mask, ignore=bases)
    motion = velocities_at(world, bases, starts) - velocities_at(world, hits.entity, starts)
    rise = motion[:, 1] - sag(settings, time.dt).y
    is_near = np.isfinite(hits.distance)
    lift = spring(np.where(is_near, hits.distance - pads.height, 0), rise, pads, time.dt) - settings.gravity.y
    gains = np.outer(np.maximum(lift, 0) * is_near * time.dt, (0, 1, 0))
    is_own = (ids == bases) & world.is_enabled(ids, Body)
    world.write(ids[is_own], Velocity(linear=world.read(ids[is_own], Velocity).linear + gains[is_own]))
    shares = values_of(world, bases, Body, "mass", 0) / occurrences(bases, bases)
    pending.add(bases, gains * (shares * ~is_own)[:, None], starts)
