"""Guns. Each works by its trigger, or by the action of its `Interactor`."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import (
    NO_ENTITY,
    EntityId,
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
from serried.kernels.maths import rotate
from serried.kernels.vectors import Vec3
from serried.systems.things.actions import Interactor
from serried.systems.things.ancestry import Ancestry, holder
from serried.systems.things.catalogue import Catalogue, batches
from serried.systems.things.explosions import Explosive
from serried.systems.things.health import NO_TEAM, Team
from serried.systems.things.impulses import PendingImpulses
from serried.systems.things.locality import Locality
from serried.systems.things.lookups import values_of
from serried.systems.things.projectiles import Projectile
from serried.systems.things.rates import beats_of, rewound
from serried.systems.things.volleys import Salvos, Volley, scatter_pellets
from serried.systems.things.work_lists import WorkListWriter
from serried.systems.transform.components import Transform, Velocity

_MOST_PELLETS = 1000


@component(requires=(Transform,))
class Gun:
    """Fires along its -z while `trigger` is set, and once for each action, at most `rate` times a second."""

    projectile: str = ""  # A prefab; if empty, a bare `Projectile`.
    rate: f32 = field(2.0, min=1e-6, max=1e6)
    speed: f32 = field(100.0, min=0, max=1e6)
    spread: f32 = field(0.0, min=0, max=math.pi)  # The most that a shot strays, in radians.
    pellets: i32 = field(1, min=1, max=_MOST_PELLETS)  # Projectiles in a shot.
    ammunition: i32 = field(-1, min=-1)  # -1 for no end.
    recoil: f32 = field(0.0, min=0, max=1e18)  # Newton-seconds a shot.
    muzzle: vec3 = (0.0, 0.0, 0.0)
    inherit: f32 = field(0.0, min=0, max=1)  # The share of its base's velocity that a shot takes.
    trigger: bool = False
    wait: f32 = field(0.0, min=0)  # Until it can fire again.


@message
class Fired(Addressed):
    """To a gun, for each shot, while anything subscribes."""

    position: vec3 = (0.0, 0.0, 0.0)
    direction: vec3 = (0.0, 0.0, -1.0)


class _ToFire(WorkListWriter):
    compiled_as, subject = Salvos, Gun


@system(parallel=True, when=With[Gun])
def load_guns(
    me: EntityId,
    gun: Gun,
    interactor: Read[Interactor] | None,
    salvos: _ToFire,
    teams: Lookup[Read[Team]],
    velocities: Lookup[Read[Velocity]],
    ancestry: Ancestry,
    time: Time,
) -> None:
    most = int(beats_of(gun.wait, gun.rate, time.dt))
    shots = most if gun.trigger else 0
    if interactor is not None and interactor.done:
        shots = max(shots, min(most, 1))
    if gun.ammunition >= 0:
        shots = min(shots, gun.ammunition)
        gun.ammunition -= shots
    gun.wait = rewound(gun.wait, shots, gun.rate, time.dt)
    if not shots:
        return
    salvo, (position, turn, scale), side = salvos.add(), ancestry.place(me), holder(me, teams, ancestry)
    salvo.entity, salvo.base = me, ancestry.base(me)
    salvo.team = NO_TEAM if side == NO_ENTITY else teams[side].number
    salvo.shots, salvo.pellets = shots, shots * min(max(gun.pellets, 1), _MOST_PELLETS)
    salvo.muzzle = position + rotate(turn, gun.muzzle * scale)
    salvo.rotation, salvo.spread, salvo.speed = turn, gun.spread, gun.speed
    salvo.ahead = rotate(turn, Vec3(0.0, 0.0, -1.0))
    salvo.kick, salvo.carried = salvo.ahead * (-gun.recoil * shots), Vec3(0.0, 0.0, 0.0)
    if salvo.base in velocities:
        salvo.carried = velocities[salvo.base].linear * gun.inherit


@system(when=With[Gun])
def fire_guns(
    world: World,
    loaded: Salvos,
    volley: Volley,
    catalogue: Catalogue,
    pending: PendingImpulses,
    locality: Locality,
) -> None:
    if not len(salvos := loaded.emptied()):
        return
    guns = salvos["entity"]
    pending.add(salvos["base"], salvos["kick"], salvos["muzzle"])
    if world.has_subscribers(Fired):
        shots = salvos.repeat(salvos["shots"])
        world.send(Fired(shots["muzzle"], shots["ahead"]), to=shots["entity"])
    for name, rows in batches(world, values_of(world, guns, Gun, "projectile", ""), guns):
        volley.salvos = salvos.take(rows)
        count = int(volley.salvos["pellets"].sum(dtype=np.int64))
        volley.reserve(count, "gun", "source", "team", "position", "rotation", "velocity")
        scatter_pellets(volley, locality.clocks, end=len(rows))
        _launch(world, catalogue, name, volley, count)


def _launch(world: World, catalogue: Catalogue, name: str, volley: Volley, count: int) -> None:
    guns, velocities = volley.gun[:count], volley.velocity[:count]
    credit = {"source": volley.source[:count], "team": volley.team[:count]}
    classes = catalogue.classes(world, name, guns) if name else {Projectile}
    given = [
        Transform(volley.position[:count], volley.rotation[:count]),
        Projectile(velocities, **credit) if Projectile in classes else Velocity(velocities),
        *([Explosive(**credit)] if Explosive in classes else []),
    ]
    catalogue.spawn(world, name or None, guns, *given)
