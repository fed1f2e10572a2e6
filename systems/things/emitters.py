"""Thrusters and spawners. Each works by a field of its own, or by the action of its `Interactor`."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Read, Time, With, World, component, f32, field, i32, system, vec3
from serried.kernels.maths import normalize, rotate
from serried.kernels.records import Array
from serried.systems.things.actions import Interactor
from serried.systems.things.ancestry import base_of, holders_of
from serried.systems.things.catalogue import Catalogue, batches
from serried.systems.things.counting import occurrences
from serried.systems.things.health import Team
from serried.systems.things.impulses import PendingImpulses
from serried.systems.things.locality import SCATTERING, Locality
from serried.systems.things.rates import beats_of, rewound
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

_FORWARD = np.array([0, 0, -1], np.float32)


@component(requires=(Transform,))
class Thruster:
    """Pushes its base along its own -z, from where it is. It burns in full while its action is under way."""

    force: f32 = field(100.0, min=0, max=1e18)
    throttle: f32 = field(0.0, min=0, max=1)
    fuel: f32 = field(np.inf, min=0, max=np.inf)  # Seconds at full throttle.


@component(requires=(Transform,))
class Spawner:
    """Makes a prefab `rate` times a second, and once for each action, on its own team."""

    prefab: str = ""
    rate: f32 = field(1.0, min=0, max=1e6)
    remaining: i32 = field(-1, min=-1)  # -1 for no end.
    limit: i32 = field(-1, min=-1)  # The most alive at once; -1 for any number.
    scatter: vec3 = field((0.0, 0.0, 0.0), min=0, max=1e9)  # The half extents of the box that they start in.
    wait: f32 = field(0.0, min=0)


@component
class Spawned:
    """On what a `Spawner` has made."""

    by: EntityId = NO_ENTITY


@system(when=With[Thruster])
def burn_thrusters(world: World, pending: PendingImpulses, time: Time) -> None:
    burning, sizes = [], []
    for ids, thruster, interactor in world.query(EntityId, Thruster, Read[Interactor] | None):
        throttle = np.maximum(thruster.throttle, 0 if interactor is None else interactor.active)
        burnt = np.minimum(throttle * np.float32(time.dt), thruster.fuel)
        thruster.fuel -= burnt
        burning.append(ids[burnt > 0])
        sizes.append((burnt * thruster.force)[burnt > 0])
    if len(ids := np.concatenate(burning)):
        order = ids.argsort()
        place = world_transform(world, ids[order])
        impulses = rotate(normalize(place.rotation), _FORWARD) * np.concatenate(sizes)[order, None]
        pending.add(base_of(world, ids[order]), impulses, place.position)


@system(when=With[Spawner])
def run_spawners(world: World, catalogue: Catalogue, locality: Locality, time: Time) -> None:
    due = []
    for ids, spawner, interactor in world.query(EntityId, Spawner, Read[Interactor] | None):
        beats = counts = beats_of(spawner.wait, spawner.rate, time.dt).astype(np.int32)
        if interactor is not None:
            counts = beats + interactor.done
        if counts.any():
            counts = _allowed(world, ids, spawner, counts)
            spawner.remaining[:] -= counts * (spawner.remaining >= 0)
            due.append(np.repeat(ids, counts))
        spawner.wait[:] = rewound(spawner.wait, np.minimum(beats, counts), spawner.rate, time.dt)
    if due and len(ids := np.sort(np.concatenate(due))):
        _spawn(world, catalogue, ids, locality.chances(ids, SCATTERING, 3) * 2 - 1)


def _allowed(world: World, ids: Array, spawner: Any, counts: Array) -> Array:
    if (is_limited := spawner.limit >= 0)[counts > 0].any():
        makers = np.concatenate([ids[:0], *(spawned.by for (spawned,) in world.query(Read[Spawned]))])
        counts = np.where(is_limited, np.clip(spawner.limit - occurrences(ids, makers), 0, counts), counts)
    return np.where(spawner.remaining >= 0, np.minimum(counts, spawner.remaining), counts).astype(np.int32)


def _spawn(world: World, catalogue: Catalogue, ids: Array, offsets: Array) -> None:
    spawner, place = world.read(ids, Spawner), world_transform(world, ids)
    starts = place.position + rotate(normalize(place.rotation), offsets * spawner.scatter)
    sides = holders_of(world, ids, Team)
    for name, named in batches(world, spawner.prefab, ids):
        for has_team in False, True:
            if len(rows := named[(sides[named] != NO_ENTITY) == has_team]):
                given = [Transform(starts[rows], place.rotation[rows]), Spawned(ids[rows])]
                if has_team:
                    side = world.read(sides[rows], Team)
                    given.append(Team(side.number, side.allies))
                catalogue.spawn(world, name, ids[rows], *given)
