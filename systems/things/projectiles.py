"""Projectiles: points that cast a ray along each step's flight, and so pass through nothing."""

from __future__ import annotations

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    Commands,
    EntityId,
    Inbox,
    Read,
    Time,
    With,
    World,
    component,
    f32,
    field,
    i32,
    message,
    system,
    u32,
    vec3,
)
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import Addressed
from serried.kernels.maths import length, look_rotation, normalize, rotate
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.physics.settings import PhysicsSettings
from serried.systems.things.ancestry import base_of
from serried.systems.things.explosions import Blast, Explosive
from serried.systems.things.health import NO_TEAM, Damage
from serried.systems.things.impulses import PendingImpulses
from serried.systems.things.locality import Locality, viewpoint
from serried.systems.things.shared_queries import SharedSpace
from serried.systems.transform.components import Transform

_STAND_OFF = 0.01  # Metres from the surface, so that a blast pushes what was struck away from the shot.


@component(requires=(Transform,))
class Projectile:
    """Flies until it strikes a shape in `mask` or has covered `range`, and is then despawned."""

    velocity: vec3 = field((0.0, 0.0, 0.0), min=-1e7, max=1e7)
    damage: f32 = field(10.0, min=-1e30, max=1e30)
    impulse: f32 = field(0.0, min=0, max=1e18)
    range: f32 = field(500.0, min=0, max=1e9)
    gravity_scale: f32 = field(0.0, min=-1e3, max=1e3)  # How much of the world's it feels.
    mask: u32 = ALL_LAYERS
    source: EntityId = NO_ENTITY  # It passes through this one.
    team: i32 = field(NO_TEAM, min=NO_TEAM, max=31)
    travelled: f32 = 0.0


@component(requires=(Projectile,))
class Hitscan:
    """Makes a projectile cover its range along its -z in so many equal segments, one in each step."""

    segments: i32 = field(1, min=1, max=10_000)


@message
class Struck(Addressed):
    """To the entity or the part that a projectile has hit."""

    source: EntityId = NO_ENTITY
    point: vec3 = (0.0, 0.0, 0.0)
    normal: vec3 = (0.0, 0.0, 0.0)
    impulse: vec3 = (0.0, 0.0, 0.0)


@system(parallel=True, when=With[Projectile])
def fly_projectiles(
    me: EntityId,
    transform: Transform,
    shot: Projectile,
    scan: Read[Hitscan] | None,
    explosive: Read[Explosive] | None,
    space: SharedSpace,
    locality: Locality,
    settings: PhysicsSettings,
    time: Time,
    commands: Commands,
) -> None:
    if scan is not None:
        move = rotate(normalize(transform.rotation), Vec3(0.0, 0.0, -shot.range / max(scan.segments, 1)))
    elif shot.gravity_scale != 0:
        gain = settings.gravity * (shot.gravity_scale * time.dt)
        move = (shot.velocity + gain * 0.5) * time.dt
        shot.velocity += gain
        transform.rotation = look_rotation(shot.velocity)
    else:
        move = shot.velocity * time.dt
    size, left = length(move), max(shot.range - shot.travelled, 0.0)
    ignored = viewpoint(me) if shot.source == NO_ENTITY else shot.source
    hit = space.raycast(transform.position, move, min(size, left), mask=shot.mask, ignore=ignored)
    if hit is None:
        transform.position += move
        shot.travelled += size
        if left <= size * 1.001:
            commands.despawn(me)
        return
    if hit.entity == me:
        raise InvalidValue("a Projectile has struck its own shape; remove the shape, or make it a Sensor")
    commands.send(Struck(shot.source, hit.point, hit.normal, normalize(move) * shot.impulse), to=hit.part)
    if shot.damage != 0:
        commands.send(Damage(shot.damage, shot.source, shot.team), to=hit.part)
    if explosive is not None:
        at, each = hit.point + hit.normal * _STAND_OFF, explosive
        blast = Blast(at, each.radius, each.damage, each.impulse, each.crater, shot.source, shot.team)
        commands.send(blast, to=locality.audience(me))
    commands.despawn(me)


@system
def push_what_was_struck(world: World, pending: PendingImpulses, struck: Inbox[Struck]) -> None:
    if len(struck) and (impulses := struck.impulse).any():
        rows = np.flatnonzero(world.is_alive(struck.to))
        pending.add(base_of(world, struck.to[rows]), impulses[rows], struck.point[rows])
