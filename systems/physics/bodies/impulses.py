"""Impulses, which change velocities outside the solver, and the mass properties behind them."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Read, With, World, entity_name, vec3
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, FieldOptions, as_ids, schema_of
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
from serried.systems.transform.components import Transform, Velocity

_ZERO = (0.0, 0.0, 0.0)
_VECTOR = vec3, FieldOptions(_ZERO)
_PACKED = schema_of(Transform).by_name["position"].packed  # Of any finite vector.
_ARGUMENTS = QueryArguments("apply_impulse", impulses=_VECTOR, points=_VECTOR, angular=_VECTOR)


class MassProperties(NamedTuple):
    """In the world's frame, with a row for each entity if there are many."""

    mass: Array
    centre: Array
    inertia: Array  # 3 by 3, about the centre.


class _ImpulseBatch(KernelArguments):
    # By impulse. An array of length one stands for all.
    target = span(i64)  # A row of the bodies.
    impulses = span(Vec3)
    points = span(Vec3)  # Empty for the centres of mass.
    moments = span(Vec3)
    speeds = span(f32)  # If there are any, an impulse is cut to what brings its point to this speed along it.
    # By body.
    entity = span(i64)
    mass = span(f32)
    inertias = span(Inertia)  # Empty if nothing turns them.
    linear_locks = span(u8)
    angular_locks = span(u8)
    linear = span(Vec3)
    angular = span(Vec3)


@kernel
def _strike(batch: _ImpulseBatch, begin: int, end: int) -> None:
    """On one thread, since a body may be struck several times."""
    for at in range(begin, end):
        row, impulse, arm, spin = batch.target[at], each(batch.impulses, at), ZERO, ZERO
        velocity, share = impulse * free_axes(batch.linear_locks, row) / batch.mass[row], 1.0
        if len(batch.inertias):
            inertia = batch.inertias[row]
            arm = each(batch.points, at) - inertia.centre if len(batch.points) else ZERO
            turnable = free_axes(batch.angular_locks, row) * (inertia.is_aligned == 0)
            diagonal, products = inverted(inertia.diagonal, inertia.products, turnable)
            spin = times(diagonal, products, each(batch.moments, at) + cross(arm, impulse)) / batch.mass[row]
        if len(batch.speeds):
            way = normalize(impulse)
            lack = batch.speeds[at] - dot(batch.linear[row] + cross(batch.angular[row], arm), way)
            gain = dot(velocity + cross(spin, arm), way)
            share = min(max(lack, 0.0) / gain, 1.0) if gain > 0.0 else 0.0
        batch.linear[row] += velocity * share
        batch.angular[row] += spin * share


@kernel
def _weigh_all(scene: CollisionScene, batch: _ImpulseBatch, begin: int, end: int) -> None:
    """Fill in `inertias`."""
    for row in range(begin, end):
        origin = world_pose(scene.tables, batch.entity[row] & INDEX_MASK)[0]
        weigh(scene.shapes, batch.inertias[row], batch.entity[row], origin)


def _inertias_of(world: World, ids: Array) -> Array:
    batch = _ImpulseBatch(entity=np.ascontiguousarray(ids), inertias=np.zeros(len(ids), Inertia.dtype))
    world.thread_pool.run(
        _weigh_all, CollisionWorld.of(world).at_rest().scene, batch, end=len(ids), grain=1024
    )
    return batch.inertias


class _OneBody:
    """A resource: arguments that stay set, since making them costs far more than an impulse on one body."""

    def __init__(self) -> None:
        self.numbers, self.locks = np.zeros(16, np.float32), np.zeros(6, np.uint8)
        vectors = self.numbers[:15].reshape(5, 1, 3)
        shared: dict[str, Array] = dict(
            zip(("impulses", "moments", "linear", "angular"), vectors, strict=False)
        )
        shared |= {
            "target": np.zeros(1, np.int64),
            "entity": np.zeros(1, np.int64),
            "mass": self.numbers[15:],
        }
        shared |= {"linear_locks": self.locks[:3], "angular_locks": self.locks[3:]}
        self.straight, self.turning = (
            _ImpulseBatch(**shared),
            _ImpulseBatch(**shared, inertias=np.zeros(1, Inertia.dtype)),
        )
        self.at_a_point = _ImpulseBatch(**shared, inertias=self.turning.inertias, points=vectors[4])

    @staticmethod
    def of(world: World) -> _OneBody:
        if not world.has_resource(_OneBody):
            world.set_resource(_OneBody())
        return world.resource(_OneBody)

    def weigh(self, world: World, entity: int) -> Array:
        self.turning.entity[0] = entity
        _weigh_all(CollisionWorld.of(world).at_rest().scene, self.turning, end=1)
        return self.turning.inertias

    def strike(self, world: World, entity: int, impulse: Any, point: Any, moment: Any) -> bool:
        """False, with nothing changed, unless the values are plain and the outcome is usable."""
        body, velocity = world.get(entity, Body), world.get(entity, Velocity)
        cells = [
            _PACKED(each)
            for each in (
                impulse,
                moment,
                velocity.linear,
                velocity.angular,
                _ZERO if point is None else point,
            )
        ]
        if None in cells:
            return False
        self.numbers.data.cast("B")[:60], self.numbers[15] = b"".join(filter(None, cells)), body.mass
        locks = world.is_enabled(entity, Locks) and world.read(entity, Locks)
        self.locks[:] = (*locks.linear, *locks.angular) if locks else 0
        batch = self.at_a_point if point is not None else self.turning if any(moment) else self.straight
        if batch is not self.straight:
            self.weigh(world, entity)
        _strike(batch, end=1)
        linear, angular = batch.linear[0].tolist(), batch.angular[0].tolist()
        if is_usable := math.hypot(*linear) <= MAX_SPEED and math.hypot(*angular) <= MAX_SPEED:
            velocity.linear, velocity.angular = linear, angular
        return is_usable


def mass_properties(world: World, entities: Any) -> MassProperties:
    """The mass, centre of mass and inertia of one body or many, from their shapes as they stand.

    >>> world = sr.World()
    >>> ball = world.spawn(sr.Sphere(radius=1, offset=(0, 3, 0)), sr.Body(mass=5))
    >>> sr.mass_properties(world, ball).inertia.diagonal().round(5)
    array([2., 2., 2.])
    """
    if isinstance(ids := as_ids(entities), int):
        one, (inertia,) = np.float64(world.get(ids, Body).mass), _OneBody.of(world).weigh(world, ids)
        (xx, yy, zz), (yz, xz, xy) = inertia["diagonal"].tolist(), inertia["products"].tolist()
        matrix = np.array([(xx, xy, xz), (xy, yy, yz), (xz, yz, zz)])
        return MassProperties(one, inertia["centre"].copy(), matrix * one + 0)
    mass = world.read(ids, Body).mass.astype(np.float64)
    inertias = _inertias_of(world, ids)
    matrices = np.hstack([inertias["diagonal"], inertias["products"]])[:, [[0, 5, 4], [5, 1, 3], [4, 3, 2]]]
    return MassProperties(mass, inertias["centre"], matrices * mass[:, None, None] + 0)


def apply_impulse(
    world: World, entities: Any, impulses: Any = _ZERO, points: Any = None, *, angular: Any = _ZERO
) -> None:
    """Change bodies' velocities now, by impulses at `points` in the world or else at their centres of mass.

    Each argument is one for all, or one for each entity. An entity may be listed several times.

    >>> world = sr.World()
    >>> crate = world.spawn(sr.Box(), sr.Body(mass=6))
    >>> sr.apply_impulse(world, crate, (0, 0, -12), points=(0.5, 0, 0))
    >>> round(world.get(crate, sr.Velocity).angular.y, 2)
    6.0
    """
    if isinstance(ids := as_ids(entities), int) and _OneBody.of(world).strike(
        world, ids, impulses, points, angular
    ):
        return
    ids = np.atleast_1d(ids)
    count, given = _ARGUMENTS.check(
        impulses=impulses, points=_ZERO if points is None else points, angular=angular
    )
    if any(len(column) not in (1, len(ids)) for column in given.values()):
        raise InvalidValue(f"apply_impulse got {len(ids)} entities and {count} rows of values")
    batch = _ImpulseBatch(impulses=given["impulses"], moments=given["angular"])
    if points is not None:
        batch.points = given["points"]
    _apply_batch(world, ids, batch)


def push_up_to(world: World, ids: Array, impulses: Array, points: Array, speeds: Array) -> None:
    """Impulses that are applied in order, each only as far as it takes to bring its point to a speed."""
    columns = {"impulses": impulses, "points": points, "speeds": speeds, "moments": [_ZERO]}
    _apply_batch(
        world, ids, _ImpulseBatch(**{name: np.array(each, np.float32) for name, each in columns.items()})
    )


def _apply_batch(world: World, ids: Array, batch: _ImpulseBatch) -> None:
    ids, rows = np.unique(ids, return_inverse=True)
    batch.update(target=rows, mass=world.read(ids, Body).mass, **vars(world.read(ids, Velocity)))
    if (is_locked := world.is_enabled(ids, Locks)).any():
        locks, found = np.zeros((2, len(ids), 3), np.uint8), world.read(ids[is_locked], Locks)
        locks[:, is_locked] = found.linear, found.angular
        batch.update(linear_locks=locks[0].reshape(-1), angular_locks=locks[1].reshape(-1))
    if len(batch.points) or batch.moments.any():
        batch.inertias = _inertias_of(world, ids)
    _strike(batch, end=len(rows))
    speeds = np.linalg.norm(np.array([batch.linear, batch.angular], np.float64), axis=2)
    if not (is_sane := (speeds <= MAX_SPEED).all(axis=0)).all():
        raise InvalidValue(
            f"entity {entity_name(ids[is_sane.argmin()])}: an impulse takes it past {MAX_SPEED:g} m/s"
        )
    world.write(ids, Velocity(batch.linear, batch.angular))


def apply_impulse_components(world: World) -> None:
    """Apply each `Impulse`, and set it to zero."""
    struck = [
        ids[impulse.linear.any(axis=1) | impulse.angular.any(axis=1)]
        for ids, impulse in world.query(EntityId, Read[Impulse], With[Body])
    ]
    if struck and len(ids := np.concatenate(struck)):
        batch = world.read(ids, Impulse)
        if not np.isfinite([batch.linear, batch.angular]).all():
            raise fault_among(world, ids)
        apply_impulse(world, ids, batch.linear, angular=batch.angular)
        world.write(ids, Impulse(_ZERO, _ZERO))
