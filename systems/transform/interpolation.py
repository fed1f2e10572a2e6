"""Poses between two steps, for frames that come at another rate than steps do."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Read, World
from serried.ecs.plugin import INDEX_MASK, as_array, as_ids
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, allocate, span
from serried.kernels.scalars import i64
from serried.kernels.vectors import Quat, Vec3, linked
from serried.systems.transform.components import Transform
from serried.systems.transform.past import EarlierPose, Past, blended
from serried.systems.transform.propagation import composed, local_poses, world_transform
from serried.systems.transform.world_poses import world_poses

_GRAIN = 8192


class _PoseRows(KernelArguments):
    entity = span(i64)
    position = span(Vec3)
    rotation = span(Quat)


@kernel
def _remember(rows: _PoseRows, past: Past, begin: int, end: int) -> None:
    for row in range(begin, end):
        pose = past.poses[rows.entity[row] & INDEX_MASK]
        pose.entity, pose.position, pose.rotation = rows.entity[row], rows.position[row], rows.rotation[row]


@kernel
def _blend(rows: _PoseRows, past: Past, begin: int, end: int) -> None:
    for row in range(begin, end):
        position, rotation = blended(past, rows.entity[row], rows.position[row], rows.rotation[row])
        rows.position[row], rows.rotation[row] = position, rotation


class Interpolation:
    """A resource, and no part of the state. Whatever paces the frames calls `remember` before a step, and
    sets `fraction` before a frame: 0 draws the world as it was before that step, and 1 as it is.
    """

    def __init__(self) -> None:
        self.fraction, self._lag = 1.0, 0.0
        self._past, self._rows, self._step = Past(lag=0.0), _PoseRows(), -1

    @staticmethod
    def of(world: World) -> Interpolation:
        if not world.has_resource(Interpolation):
            world.set_resource(Interpolation())
        return world.resource(Interpolation)

    def remember(self, world: World) -> None:
        if len(self._past.poses) < world.index_limit:
            self._past.poses = allocate(EarlierPose, world.index_limit * 9 // 8)
        for ids, transform in world.query(EntityId, Read[Transform]):
            self._rows.update(entity=ids, position=transform.position, rotation=transform.rotation)
            world.thread_pool.run(_remember, self._rows, self._past, end=len(ids), grain=_GRAIN)
        self._step = world.step_count + 1

    def past(self, world: World) -> Past:
        """After a restore, or a step that was not remembered, there is nothing to go back to."""
        if (lag := 1 - self.fraction if self._step == world.step_count else 0) != self._lag:
            self._past.lag = self._lag = lag
        return self._past

    def blend(self, world: World, ids: Array, position: Array, rotation: Array) -> None:
        """In place."""
        self._rows.update(entity=ids, position=position, rotation=rotation)
        _blend(self._rows, self.past(world), end=len(ids))


def mark_teleported(world: World, entities: Any) -> None:
    """Draw these where they are, and not on their way from where they were before this step."""
    poses, indices = Interpolation.of(world)._past.poses, as_array(as_ids(entities)) & INDEX_MASK
    poses["entity"][indices[indices < len(poses)]] = NO_ENTITY


def drawn_transform(world: World, entities: Any) -> Transform:
    """Like `world_transform`, at the moment between the last two steps that is being drawn."""
    between = Interpolation.of(world)
    ids = world.tables.living(entities) if type(entities) is int else as_ids(entities)
    if not (past := between.past(world)).lag and type(ids) is int:
        return world_transform(world, ids)
    if (placed := world_poses(world, ids, past)) is not None:
        return placed
    family, parents, asked = world.lineage(entities)
    poses = local_poses(world, family, parents)
    between.blend(world, family, poses.position, poses.rotation)
    return composed(poses, asked)


def drawn_field(world: World, entity: int, name: str) -> Any:
    """The "position" or "rotation" of one entity as it is drawn, in its parent's frame.

    Assigning to one of its parts writes that part to the entity, as it does through `world.get`.
    """
    pose, vector = world.read(entity, Transform), getattr(world.get(entity, Transform), name)
    Interpolation.of(world).blend(world, np.array([entity]), pose.position[None], pose.rotation[None])
    return linked(type(vector), tuple(getattr(pose, name).tolist()), vector.__setitem__)
