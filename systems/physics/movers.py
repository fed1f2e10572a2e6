"""The tables of the entities that move, as the solver's kernels take them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.query import Query
from serried.ecs.terms import Without, read_if_present
from serried.ecs.world import World
from serried.kernels.kernel import Kernel
from serried.kernels.maths import compose, inverse, normalize, rotate
from serried.kernels.records import Array
from serried.systems.collision.components import Asleep, Body, Force, GravityScale, Locks
from serried.systems.collision.diagnosis import fault_among
from serried.systems.physics import bodies, rigid
from serried.systems.physics.bodies import Bodies, Movers
from serried.systems.physics.inertia import Spreads
from serried.systems.physics.rigid import Rigids, Steering
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_OPTIONAL = Body, Parent, Locks, GravityScale, Force
_TERMS = EntityId, Transform, Velocity, Without[Asleep], *read_if_present(*_OPTIONAL)
_NO_NUMBERS, _NO_VECTORS, _NO_LOCKS = (
    np.zeros(0, np.float32),
    np.zeros((0, 3), np.float32),
    np.zeros(0, np.uint8),
)
_GRAIN = 2048


class MoverTables:
    def __init__(self, solved: Bodies, rigids: Rigids, spreads: Spreads) -> None:
        self._query: Query[Any] | None = None
        self._solved, self._rigids, self._spreads = solved, rigids, spreads
        self._bundles: list[tuple[Movers, Steering]] = []
        self._frames: dict[int, Transform] = {}  # By table: the parents' places before anything moved.

    def query(self, world: World) -> Query[Any]:
        self._query = self._query or world.query(*_TERMS)
        return self._query

    def _each(
        self, world: World, slot_of: Array, arms: Array, is_rigid: bool
    ) -> Iterator[tuple[int, Movers, Steering | None, Array | None]]:
        for number, views in enumerate(self.query(world)):
            ids, transform, velocity, body, parent, locks, scale, force = views
            if number == len(self._bundles):
                self._bundles.append((Movers(), Steering()))
            movers, steering = self._bundles[number]
            movers.update(entity=ids, position=transform.position, rotation=transform.rotation)
            movers.update(linear=velocity.linear, angular=velocity.angular, slot_of=slot_of, arms=arms)
            movers.mass = _NO_NUMBERS if body is None else body.mass
            if is_turning := is_rigid and body is not None:
                steering.update(
                    linear_locks=_NO_LOCKS if locks is None else locks.linear.view(np.uint8).reshape(-1),
                    angular_locks=_NO_LOCKS if locks is None else locks.angular.view(np.uint8).reshape(-1),
                    gravity_scale=_NO_NUMBERS if scale is None else scale.factor,
                    force=_NO_VECTORS if force is None else force.linear,
                    torque=_NO_VECTORS if force is None else force.torque,
                )
            yield number, movers, steering if is_turning else None, None if parent is None else parent.entity

    def load(self, world: World, slot_of: Array, arms: Array, is_rigid: bool) -> None:
        """It raises for a bad value, before anything has been written."""
        self._frames.clear()
        for number, movers, steering, parents in self._each(world, slot_of, arms, is_rigid):
            if world._team.run(bodies.load, movers, self._solved, end=len(movers.entity), grain=2 * _GRAIN):
                raise fault_among(world, movers.entity)
            if parents is not None:
                frame = self._frames[number] = world_transform(world, parents)
                if not (np.isfinite(frame.rotation).all() and np.isfinite(frame.scale).all()):
                    raise fault_among(world, movers.entity)
            if steering is not None:
                is_root = parents is None
                steering.origin = (
                    movers.position if is_root else world_transform(world, movers.entity).position
                )
                if self._run(world, rigid.load, movers, steering):
                    raise fault_among(world, movers.entity)

    def _run(self, world: World, job: Kernel, movers: Movers, steering: Steering) -> int:
        bundles = movers, steering, self._spreads, self._solved, self._rigids
        return world._team.run(job, *bundles, end=len(movers.entity), grain=_GRAIN)

    def store(self, world: World, slot_of: Array, arms: Array, is_rigid: bool) -> None:
        """For children, the kernel moves stand-ins from the origin, which are turned into their frames."""
        for number, movers, steering, parents in self._each(world, slot_of, arms, is_rigid):
            position, rotation = movers.position, movers.rotation
            if parents is not None:
                movers.update(position=np.zeros_like(position), rotation=np.zeros_like(rotation))
                movers.rotation[:, 3] = 1
            if steering is None:
                world._team.run(bodies.store, movers, self._solved, end=len(position), grain=2 * _GRAIN)
            else:
                self._run(world, rigid.store, movers, steering)
            if parents is not None:
                _move_children(position, rotation, movers, self._frames[number])


def _move_children(position: Array, rotation: Array, stand_ins: Movers, frame: Transform) -> None:
    turn = normalize(frame.rotation)
    shift = rotate(inverse(turn), stand_ins.position)
    position += np.divide(shift, frame.scale, out=np.zeros_like(shift), where=frame.scale != 0)
    spun = stand_ins.rotation[:, :3].any(axis=1)
    turned = compose(compose(inverse(turn), compose(stand_ins.rotation, turn)), rotation)
    rotation[spun] = normalize(turned)[spun]
