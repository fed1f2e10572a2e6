"""Blasts, which hurt, push and dig, and the things that set them off."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    Commands,
    EntityId,
    Inbox,
    Lookup,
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
    vec3,
)
from serried.ecs.plugin import Addressed
from serried.kernels.maths import inverse, normalize, rotate
from serried.kernels.records import Array
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Body
from serried.systems.collision.contacts.events import contacts
from serried.systems.collision.queries.neighbours import Neighbours
from serried.systems.collision.shapes.voxels import VoxelShape
from serried.systems.physics.plugin import Physics
from serried.systems.terrain.components import Terrain
from serried.systems.things.actions import ROUNDING
from serried.systems.things.health import NO_TEAM, Damage, Health
from serried.systems.things.locality import viewpoint, worlds_of
from serried.systems.things.parts import destroy
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform
from serried.systems.volumes.voxels import Voxels

WIDEST_CRATER = 64  # The radius, in voxels.


@message
class Blast(Addressed):
    """An explosion. Damage and impulse fall in a straight line from the centre to nothing at `radius`.

    Among many `Worlds`, it happens in that of its recipient.
    """

    position: vec3 = (0.0, 0.0, 0.0)
    radius: f32 = field(3.0, min=0, max=1e9)
    damage: f32 = field(50.0, min=0, max=1e30)
    impulse: f32 = field(0.0, min=0, max=1e18)
    crater: f32 = field(0.0, min=0, max=1e9)  # It clears `Breakable` voxels whose centres are this near.
    source: EntityId = NO_ENTITY
    team: i32 = field(NO_TEAM, min=NO_TEAM, max=31)


@component(requires=(Transform,))
class Explosive:
    """Makes a `Blast` when it hits as a `Projectile`, dies, ends its `fuse` or, `on_contact`, touches."""

    radius: f32 = field(3.0, min=0, max=1e9)
    damage: f32 = field(50.0, min=0, max=1e30)
    impulse: f32 = field(0.0, min=0, max=1e18)
    crater: f32 = field(0.0, min=0, max=1e9)
    fuse: f32 = field(0.0, min=0)  # Seconds; 0 for none.
    on_contact: bool = False
    source: EntityId = NO_ENTITY  # Who fired it. Touching that does not set it off.
    team: i32 = field(NO_TEAM, min=NO_TEAM, max=31)


@component
class Breakable:
    """Lets blasts dig into the voxels of this entity's `Terrain` or `VoxelShape`."""


def set_off(world: World, ids: Array, places: Array, source: Any = None, team: Any = None) -> None:
    if len(ids):
        each = world.read(ids, Explosive)
        source, team = (each.source, each.team) if source is None else (source, team)
        blasts = Blast(places, each.radius, each.damage, each.impulse, each.crater, source, team)
        world.send(blasts, to=np.where(worlds_of(world, ids) < 0, NO_ENTITY, ids))


@system(when=With[Explosive])
def detonate(world: World, time: Time) -> None:
    due, touchy = [], []
    for ids, explosive in world.query(EntityId, Explosive):
        is_lit = explosive.fuse > 0
        explosive.fuse[is_lit] -= time.dt
        due.append(ids[is_lit & (explosive.fuse <= ROUNDING)])
        touchy.append(ids[explosive.on_contact])
    if len(watched := np.concatenate(touchy)) and world.has_plugin(Physics):
        met = contacts(world, of=watched)
        for own, other in (met.a, met.b), (met.b, met.a):
            mine = np.isin(own, watched) & ~met.sensor
            due.append(own[mine][other[mine] != world.read(own[mine], Explosive).source])
    if len(ids := np.unique(np.concatenate(due))):
        set_off(world, ids, world_transform(world, ids).position)
        destroy(world, ids)


def _any_hurts(blasts: Inbox[Blast]) -> bool:
    return len(blasts) > 0 and bool(blasts.damage.any())


def _any_impulses(blasts: Inbox[Blast]) -> bool:
    return len(blasts) > 0 and bool(blasts.impulse.any())


@system(compiled=True, when=_any_hurts)
def hurt_by_blasts(blast: Blast, living: Neighbours[Health], commands: Commands) -> None:
    if blast.damage > 0 and blast.radius > 0:
        for other in living.within(blast.position, blast.radius, ignore=viewpoint(blast.to)):
            amount = blast.damage * max(1 - other.distance / blast.radius, 0.0)
            commands.send(Damage(amount, blast.source, blast.team), to=other.entity)


@system(compiled=True, when=_any_impulses)
def push_by_blasts(
    blast: Blast, near: Neighbours[Body], bodies: Lookup[Read[Body]], velocities: Lookup[Velocity]
) -> None:
    if blast.impulse > 0 and blast.radius > 0:
        for other in near.within(blast.position, blast.radius, ignore=viewpoint(blast.to)):
            if other.entity in velocities:
                away = normalize(other.offset) if other.distance > 0 else Vec3(0.0, 1.0, 0.0)
                share = max(1 - other.distance / blast.radius, 0.0)
                velocities[other.entity].linear += away * (blast.impulse * share / bodies[other.entity].mass)


@system
def dig_craters(world: World, blasts: Inbox[Blast]) -> None:
    if not len(blasts) or not (digs := blasts.crater > 0).any():
        return
    centres, radii = blasts.position[digs], blasts.crater[digs]
    held: dict[int, int] = {}
    for kind, name in (VoxelShape, "voxels"), (Terrain, "data"):
        for ids, view in world.query(EntityId, kind, With[Breakable]):
            held |= zip(ids.tolist(), getattr(view, name).tolist(), strict=True)
    poses = world_transform(world, np.array(list(held), np.int64))
    for number, position, rotation, scale in zip(
        held.values(), poses.position, poses.rotation, poses.scale, strict=True
    ):
        if isinstance(voxels := world.assets[number], Voxels) and scale.all():
            local = rotate(inverse(normalize(rotation)), centres - position) / scale
            _dig(voxels, local, np.minimum(radii[:, None] / np.abs(scale), WIDEST_CRATER))


def _dig(voxels: Voxels, centres: Array, reaches: Array) -> None:
    low, high = voxels.bounds
    near = ((centres + reaches >= low) & (centres - reaches <= high)).all(axis=1)
    for centre, reach in zip(centres[near], reaches[near], strict=True):
        first, stop = np.maximum(np.floor(centre - reach), low), np.minimum(np.ceil(centre + reach), high)
        points = np.indices((stop - first).astype(np.int64)).reshape(3, -1).T + first.astype(np.int64)
        points = points[(((points + 0.5 - centre) / reach) ** 2).sum(axis=1) <= 1]
        voxels.set(points[voxels.get(points) != 0], 0)
