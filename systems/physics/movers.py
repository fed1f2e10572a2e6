"""The tables of the entities that move, as the solver's kernels take them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.query import Query
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.maths import compose, inverse, normalize, rotate
from serried.kernels.records import Array
from serried.systems.collision.components import Body
from serried.systems.collision.diagnosis import fault_among
from serried.systems.physics import bodies
from serried.systems.physics.bodies import Bodies, Movers
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform

_TERMS = EntityId, Transform, Velocity, Read[Body] | None, Read[Parent] | None
_NO_MASS = np.zeros(0, np.float32)
_GRAIN = 4096


class MoverTables:
    def __init__(self) -> None:
        self._query: Query[Any] | None = None
        self._bundles: list[Movers] = []
        self._frames: dict[int, Transform] = {}  # By table: the parents' places before anything moved.

    def _each(self, world: World, slot_of: Array, arms: Array) -> Iterator[tuple[int, Movers, Array | None]]:
        self._query = self._query or world.query(*_TERMS)
        for number, (ids, transform, velocity, body, parent) in enumerate(self._query):
            if number == len(self._bundles):
                self._bundles.append(Movers())
            movers = self._bundles[number]
            movers.update(entity=ids, position=transform.position, rotation=transform.rotation)
            movers.update(linear=velocity.linear, angular=velocity.angular, slot_of=slot_of, arms=arms)
            movers.mass = _NO_MASS if body is None else body.mass
            yield number, movers, None if parent is None else parent.entity

    def load(self, world: World, solved: Bodies, slot_of: Array, arms: Array) -> None:
        """It raises for a bad value, before anything has been written."""
        self._frames.clear()
        for number, movers, parents in self._each(world, slot_of, arms):
            if world.team.run(bodies.load, movers, solved, end=len(movers.entity), grain=_GRAIN):
                raise fault_among(world, movers.entity)
            if parents is not None:
                frame = self._frames[number] = world_transform(world, parents)
                if not (np.isfinite(frame.rotation).all() and np.isfinite(frame.scale).all()):
                    raise fault_among(world, movers.entity)

    def store(self, world: World, solved: Bodies, slot_of: Array, arms: Array) -> None:
        for number, movers, parents in self._each(world, slot_of, arms):
            if parents is None:
                world.team.run(bodies.store, movers, solved, end=len(movers.entity), grain=_GRAIN)
            else:
                self._store_children(world, movers, solved, self._frames[number])

    def _store_children(self, world: World, movers: Movers, solved: Bodies, frame: Transform) -> None:
        """The kernel moves stand-ins from the origin, and that change is turned into the parents' frames."""
        position, rotation = movers.position, movers.rotation
        movers.update(position=np.zeros_like(position), rotation=np.zeros_like(rotation))
        movers.rotation[:, 3] = 1
        world.team.run(bodies.store, movers, solved, end=len(position), grain=_GRAIN)
        turn = normalize(frame.rotation)
        shift = rotate(inverse(turn), movers.position)
        position += np.divide(shift, frame.scale, out=np.zeros_like(shift), where=frame.scale != 0)
        spun = movers.angular.any(axis=1)
        rotation[spun] = normalize(compose(compose(inverse(turn), compose(movers.rotation, turn)), rotation))[
            spun
        ]
