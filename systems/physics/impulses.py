"""Blows and damping, which change velocities outside the solver, and the mass properties behind them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.field_types import EntityId, vec3
from serried.ecs.fields import FieldOptions
from serried.ecs.ids import INDEX_MASK, as_ids, entity_name
from serried.ecs.terms import Read, With, Without
from serried.ecs.world import World
from serried.kernels.records import Array
from serried.systems.collision.arguments import Arguments
from serried.systems.collision.collector import Collector
from serried.systems.collision.components import MAX_SPEED, Asleep, Body, Damping, Impulse, Locks
from serried.systems.collision.diagnosis import fault_among
from serried.systems.physics import inertia
from serried.systems.physics.rigid import SHAPELESS_INERTIA
from serried.systems.transform.components import Velocity
from serried.systems.transform.propagation import world_transform

_ZERO = (0.0, 0.0, 0.0)
_VECTOR = vec3, FieldOptions(_ZERO)
_BLOWS = Arguments("apply_impulse", impulses=_VECTOR, points=_VECTOR, angular=_VECTOR)


class MassProperties(NamedTuple):
    """In the world's frame, with a row for each entity if there are many."""

    mass: Array
    centre: Array
    inertia: Array  # 3 by 3, about the centre.


class _Scales:
    """A resource of scratch memory, apart from the step's."""

    def __init__(self) -> None:
        self.collector, self.spreads = Collector(), inertia.Spreads()


def _weighed(world: World, ids: Array) -> tuple[MassProperties, Array]:
    """And which of the bodies have an aligned box."""
    mass = world.read(ids, Body).mass.astype(np.float64)
    if not world.has_resource(_Scales):
        world.set_resource(_Scales())
    scales = world.resource(_Scales)
    shapes, indices = scales.collector.collect(world), ids & INDEX_MASK
    chosen = np.flatnonzero(np.isin(shapes.records["entity"][: shapes.count], ids))
    inertia.weigh(scales.spreads, shapes, chosen, world.index_limit, world._team)
    spreads = scales.spreads.records[indices]
    if (bare := scales.spreads.sorts[indices] == inertia.SHAPELESS).any():
        spreads[bare] = 0
        spreads["centre"][bare], spreads["diagonal"][bare] = (
            world_transform(world, ids[bare]).position,
            SHAPELESS_INERTIA,
        )
    matrices = np.hstack([spreads["diagonal"], spreads["products"]])[:, [[0, 5, 4], [5, 1, 3], [4, 3, 2]]]
    return MassProperties(mass, spreads["centre"], matrices * mass[:, None, None] + 0), spreads[
        "is_aligned"
    ] != 0


def mass_properties(world: World, entities: Any) -> MassProperties:
    """The mass, centre of mass and inertia of one body or many, from their shapes as they stand.

    >>> world = sr.World()
    >>> ball = world.spawn(sr.Sphere(radius=1, offset=(0, 3, 0)), sr.Body(mass=5))
    >>> sr.mass_properties(world, ball).inertia.diagonal().round(5)
    array([2., 2., 2.])
    """
    ids = as_ids(entities)
    found = _weighed(world, np.atleast_1d(ids))[0]
    return MassProperties(*(each[0] for each in found)) if isinstance(ids, int) else found


def apply_impulse(
    world: World, entities: Any, impulses: Any = _ZERO, points: Any = None, *, angular: Any = _ZERO
) -> None:
    """Change bodies' velocities now, by blows at `points` in the world or else at their centres of mass.

    Each argument is one for all, or one for each entity. An entity may be listed several times.

    >>> world = sr.World()
    >>> crate = world.spawn(sr.Box(), sr.Body(mass=6))
    >>> sr.apply_impulse(world, crate, (0, 0, -12), points=(0.5, 0, 0))
    >>> round(world.get(crate, sr.Velocity).angular.y, 2)
    6.0
    """
    ids = np.atleast_1d(as_ids(entities))
    count, given = _BLOWS.check(
        impulses=impulses, points=_ZERO if points is None else points, angular=angular
    )
    if any(len(column) not in (1, len(ids)) for column in given.values()):
        raise InvalidValue(f"apply_impulse got {len(ids)} entities and {count} rows of values")
    ids, rows = np.unique(ids, return_inverse=True)
    mass, velocity, free = world.read(ids, Body).mass, world.read(ids, Velocity), np.ones((2, len(ids), 3))
    if (is_locked := world.is_enabled(ids, Locks)).any():
        locks = world.read(ids[is_locked], Locks)
        free[:, is_locked] = ~locks.linear, ~locks.angular
    pushes, moments = np.zeros((2, len(ids), 3))
    np.add.at(pushes, rows, given["impulses"])
    linear, spin = velocity.linear + pushes * free[0] / mass[:, None], velocity.angular
    if points is not None or given["angular"].any():
        found, is_aligned = _weighed(world, ids)
        arms = (
            0 * found.centre[rows]
            if points is None
            else given["points"] - found.centre[rows].astype(np.float64)
        )
        np.add.at(moments, rows, given["angular"] + np.cross(arms, given["impulses"]))
        turnable = free[1] * ~is_aligned[:, None]
        over = np.linalg.pinv(found.inertia * turnable[:, None] * turnable[:, :, None], 1e-6, hermitian=True)
        spin = spin + (over @ moments[:, :, None])[:, :, 0]
    if (is_wild := np.linalg.norm([linear, spin], axis=2).max(axis=0, initial=0) > MAX_SPEED).any():
        raise InvalidValue(
            f"entity {entity_name(ids[is_wild.argmax()])}: an impulse takes it past {MAX_SPEED:g} m/s"
        )
    world.write(ids, Velocity(linear, spin))


def deal_impulses(world: World) -> None:
    """Apply each `Impulse`, and set it to zero."""
    struck = [
        ids[impulse.linear.any(axis=1) | impulse.angular.any(axis=1)]
        for ids, impulse in world.query(EntityId, Read[Impulse], With[Body])
    ]
    if struck and len(ids := np.concatenate(struck)):
        blows = world.read(ids, Impulse)
        if not np.isfinite([blows.linear, blows.angular]).all():
            raise fault_among(world, ids)
        apply_impulse(world, ids, blows.linear, angular=blows.angular)
        world.write(ids, Impulse(_ZERO, _ZERO))


def check_damping(world: World) -> None:
    for ids, damping in world.query(EntityId, Read[Damping], With[Body], Without[Asleep]):
        if not (damping.linear.min() >= 0 and damping.angular.min() >= 0):
            raise fault_among(world, ids)


def damp(world: World, dt: float) -> None:
    for velocity, damping in world.query(Velocity, Read[Damping], With[Body], Without[Asleep]):
        for column, rate in (velocity.linear, damping.linear), (velocity.angular, damping.angular):
            # The inverse of a series for exp, since NumPy's own need not give one row the bits of another.
            x = np.minimum(rate * np.float32(dt), 1e6)
            column /= (1 + x * (1 + x * (0.5 + x / 6)))[:, None]
