"""Blows, which change velocities outside the solver, and the mass properties behind them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Read, With, World, entity_name, vec3
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, FieldOptions, as_ids
from serried.kernels.kernel import kernel
from serried.kernels.maths import cross, dot, normalize
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import MAX_SPEED, Body, Impulse, Locks
from serried.systems.collision.diagnosis import fault_among
from serried.systems.collision.geometry.convex import ZERO, each
from serried.systems.collision.queries.arguments import QueryArguments
from serried.systems.collision.scene import CollisionScene
from serried.systems.collision.tables import world_pose
from serried.systems.collision.world import CollisionWorld
from serried.systems.physics.bodies.inertia import Inertia, inverted, times, weigh
from serried.systems.physics.bodies.rigid import free_axes
from serried.systems.transform.components import Velocity

_ZERO = (0.0, 0.0, 0.0)
_VECTOR = vec3, FieldOptions(_ZERO)
_BLOWS = QueryArguments("apply_impulse", impulses=_VECTOR, points=_VECTOR, angular=_VECTOR)


class MassProperties(NamedTuple):
    """In the world's frame, with a row for each entity if there are many."""

    mass: Array
    centre: Array
    inertia: Array  # 3 by 3, about the centre.


class _Blows(KernelArguments):
    # By blow. An array of length one stands for all.
    target = span(i64)  # A row of the bodies.
    impulses = span(Vec3)
    points = span(Vec3)  # Empty for the centres of mass.
    moments = span(Vec3)
    speeds = span(f32)  # If there are any, a blow is cut to what brings its point to this speed along it.
    # By body.
    entity = span(i64)
    mass = span(f32)
    inertias = span(Inertia)  # Empty if nothing turns them.
    linear_locks = span(u8)
    angular_locks = span(u8)
    linear = span(Vec3)
    angular = span(Vec3)


@kernel
def _strike(blows: _Blows, begin: int, end: int) -> None:
    """On one thread, since a body may be struck several times."""
    for at in range(begin, end):
        row, impulse, arm, spin = blows.target[at], each(blows.impulses, at), ZERO, ZERO
        velocity, share = impulse * free_axes(blows.linear_locks, row) / blows.mass[row], 1.0
        if len(blows.inertias):
            inertia = blows.inertias[row]
            arm = each(blows.points, at) - inertia.centre if len(blows.points) else ZERO
            turnable = free_axes(blows.angular_locks, row) * (inertia.is_aligned == 0)
            diagonal, products = inverted(inertia.diagonal, inertia.products, turnable)
            spin = times(diagonal, products, each(blows.moments, at) + cross(arm, impulse)) / blows.mass[row]
        if len(blows.speeds):
            way = normalize(impulse)
            lack = blows.speeds[at] - dot(blows.linear[row] + cross(blows.angular[row], arm), way)
            gain = dot(velocity + cross(spin, arm), way)
            share = min(max(lack, 0.0) / gain, 1.0) if gain > 0.0 else 0.0
        blows.linear[row] += velocity * share
        blows.angular[row] += spin * share


@kernel
def _weigh_all(scene: CollisionScene, blows: _Blows, begin: int, end: int) -> None:
    """Fill in `inertias`."""
    for row in range(begin, end):
        origin = world_pose(scene.tables, blows.entity[row] & INDEX_MASK)[0]
        weigh(scene.shapes, blows.inertias[row], blows.entity[row], origin)


def _inertias_of(world: World, ids: Array) -> Array:
    blows = _Blows(entity=np.ascontiguousarray(ids), inertias=np.zeros(len(ids), Inertia.dtype))
    world.thread_pool.run(
        _weigh_all, CollisionWorld.of(world).at_rest().scene, blows, end=len(ids), grain=1024
    )
    return blows.inertias


def mass_properties(world: World, entities: Any) -> MassProperties:
    """The mass, centre of mass and inertia of one body or many, from their shapes as they stand.

    >>> world = sr.World()
    >>> ball = world.spawn(sr.Sphere(radius=1, offset=(0, 3, 0)), sr.Body(mass=5))
    >>> sr.mass_properties(world, ball).inertia.diagonal().round(5)
    array([2., 2., 2.])
    """
    ids = as_ids(entities)
    mass = world.read(np.atleast_1d(ids), Body).mass.astype(np.float64)
    inertias = _inertias_of(world, np.atleast_1d(ids))
    matrices = np.hstack([inertias["diagonal"], inertias["products"]])[:, [[0, 5, 4], [5, 1, 3], [4, 3, 2]]]
    found = MassProperties(mass, inertias["centre"], matrices * mass[:, None, None] + 0)
    return MassProperties(*(column[0] for column in found)) if isinstance(ids, int) else found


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
    blows = _Blows(impulses=given["impulses"], moments=given["angular"])
    if points is not None:
        blows.points = given["points"]
    _deal(world, ids, blows)


def push_up_to(world: World, ids: Array, impulses: Array, points: Array, speeds: Array) -> None:
    """Blows that are dealt in order, each only as far as it takes to bring its point to a speed."""
    columns = {"impulses": impulses, "points": points, "speeds": speeds, "moments": [_ZERO]}
    _deal(world, ids, _Blows(**{name: np.array(each, np.float32) for name, each in columns.items()}))


def _deal(world: World, ids: Array, blows: _Blows) -> None:
    ids, rows = np.unique(ids, return_inverse=True)
    blows.update(target=rows, mass=world.read(ids, Body).mass, **vars(world.read(ids, Velocity)))
    if (is_locked := world.is_enabled(ids, Locks)).any():
        locks, found = np.zeros((2, len(ids), 3), np.uint8), world.read(ids[is_locked], Locks)
        locks[:, is_locked] = found.linear, found.angular
        blows.update(linear_locks=locks[0].reshape(-1), angular_locks=locks[1].reshape(-1))
    if len(blows.points) or blows.moments.any():
        blows.inertias = _inertias_of(world, ids)
    _strike(blows, end=len(rows))
    speeds = np.linalg.norm(np.array([blows.linear, blows.angular], np.float64), axis=2)
    if not (is_sane := (speeds <= MAX_SPEED).all(axis=0)).all():
        raise InvalidValue(
            f"entity {entity_name(ids[is_sane.argmin()])}: an impulse takes it past {MAX_SPEED:g} m/s"
        )
    world.write(ids, Velocity(blows.linear, blows.angular))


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
