"""Poses between two steps, for frames that come at another rate than steps do."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.ecs.plugin import INDEX_MASK, EntityLocations, Watch, as_array, as_ids, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.records import Array, KernelArguments, allocate, span
from serried.kernels.scalars import i64
from serried.kernels.vectors import Quat, Vec3, linked
from serried.systems.transform.components import Transform
from serried.systems.transform.past import SETTLING, EarlierPose, Past, blended, unsettled
from serried.systems.transform.propagation import composed, local_poses, world_transform
from serried.systems.transform.world_poses import local_pose, world_poses

_GRAIN = 8192
_TRANSFORM = schema_of(Transform)


class _PoseRows(KernelArguments):
    entity = span(i64)
    position = span(Vec3)
    rotation = span(Quat)
    column_tables = span(i64)
    is_correcting: i64  # Whether what has changed was changed by a rollback.


@inline
def _note_pose(rows: _PoseRows, past: Past, entity: int, index: int, position: Vec3, rotation: Quat) -> None:
    pose = past.poses[index]
    if pose.entity != entity:
        pose.settled = -1
    elif pose.settled >= past.step or rows.is_correcting:
        way = 1.0 if dot(pose.rotation, rotation) >= 0.0 else -1.0
        pose.turn = pose.turn * way
        if rows.is_correcting and (position != pose.position or rotation != pose.rotation):
            share = unsettled(past, pose, 0.0)
            pose.offset = pose.offset * share + (pose.position - position)
            pose.turn = pose.turn * share + (pose.rotation * way - rotation)
            pose.settled = past.step + SETTLING
    pose.entity, pose.position, pose.rotation = entity, position, rotation


@kernel
def _remember(rows: _PoseRows, past: Past, begin: int, end: int) -> None:
    for row in range(begin, end):
        entity = rows.entity[row]
        _note_pose(rows, past, entity, entity & INDEX_MASK, rows.position[row], rows.rotation[row])


@kernel
def _remember_each(places: EntityLocations, rows: _PoseRows, past: Past, begin: int, end: int) -> None:
    """`rows.entity` holds indices, of which some may be dead."""
    for at in range(begin, end):
        index = rows.entity[at]
        if index < len(past.poses) and places.live[index] != NO_ENTITY:
            position, rotation, _ = local_pose(places, rows.column_tables, index)
            is_placed = rows.column_tables[places.table[index]] != 0
            _note_pose(rows, past, places.live[index] if is_placed else NO_ENTITY, index, position, rotation)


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
        self._past, self._rows, self._step = Past(lag=0.0, step=0), _PoseRows(is_correcting=0), -1
        self.count = 0  # Of the calls to `remember`.
        self._watch: Watch | None = None
        self._forgotten: list[Array] = []  # Indices that were marked as teleported.
        # Called once for each moment between steps, before it is drawn. They may use `draw_at`.
        self.refiners: list[Callable[[World], None]] = []
        self._refined = 0, 0.0
        self._settling: list[tuple[int, Array]] = []  # The indices that each rollback moved, and until when.

    @staticmethod
    def of(world: World) -> Interpolation:
        if not world.has_resource(Interpolation):
            world.set_resource(Interpolation())
        return world.resource(Interpolation)

    def remember(self, world: World) -> None:
        """Only what has been written since the last time is read."""
        self._step, self.count = world.step_count + 1, self.count + 1
        self._catch_up(world)

    def begin_correction(self, world: World) -> None:
        """Before a rollback. What it then moves is drawn gliding to its new place, and not jumping."""
        if self._watch is not None:
            self._catch_up(world)

    def end_correction(self, world: World) -> None:
        if self._watch is None:
            return
        self._rows.is_correcting, self.count = 1, self.count + 1
        try:
            read = np.concatenate([np.zeros(0, np.int64), *self._catch_up(world)]) & INDEX_MASK
        finally:
            self._rows.is_correcting = 0
        until, read = world.step_count + SETTLING, read[read < len(self._past.poses)]
        self._settling = [each for each in self._settling[-4 * SETTLING :] if each[0] >= world.step_count - 1]
        self._settling.append((until, read[self._past.poses["settled"][read] == until]))

    def settling(self, world: World) -> list[Array]:
        """The indices of those that are drawn on their way from before a rollback."""
        return [each for until, each in self._settling if until - SETTLING <= world.step_count <= until + 1]

    def _catch_up(self, world: World) -> list[Array]:
        """Returns the ids or indices that it read."""
        tables, past, read = world.tables, self._past, []
        self._watch, past.step = self._watch or tables.watch([_TRANSFORM]), world.step_count
        if (written := self._watch.take()) is None:
            return []
        if outgrown := len(past.poses) < world.index_limit:
            past.poses = allocate(EarlierPose, world.index_limit * 3 // 2)
        if written.everything:  # A restore ends every correction.
            past.poses["settled"] = -1
        whole = tables.all if outgrown or written.everything else {table for table, _ in written.columns}
        for table in (each for each in whole if each.count and _TRANSFORM in each.schemas):
            position, rotation, _ = map(table.expose, _TRANSFORM.fields)
            self._rows.update(entity=table.ids, position=position, rotation=rotation)
            world.thread_pool.run(_remember, self._rows, past, end=table.count, grain=_GRAIN)
            read.append(table.ids)
        if len(indices := np.concatenate([written.indices, *self._forgotten])):
            self._rows.update(entity=indices, column_tables=tables.column_tables(_TRANSFORM))
            _remember_each(tables.locations, self._rows, past, end=len(indices))
        self._forgotten.clear()
        return [*read, indices]

    def is_active(self, world: World) -> bool:
        """Whether frames may be drawn from between the remembered poses and the present ones."""
        return self._step >= world.step_count

    def past(self, world: World) -> Past:
        """After a restore, or a step that was not remembered, there is nothing to go back to."""
        if (lag := 1 - self.fraction if self._step == world.step_count else 0) != self._lag:
            self._past.lag = self._lag = lag
        if lag and self._past.step != self._step:
            self._past.step = self._step
        if lag and self._refined != (self.count, lag):
            self._refined = self.count, lag
            for refine in self.refiners:
                refine(world)
        return self._past

    def draw_at(self, world: World, ids: Array, position: Array, rotation: Array) -> None:
        """Give these such earlier poses that, at the present fraction, they are drawn just here."""
        if len(self._past.poses) < world.index_limit:
            self._past.extend(world.index_limit, "poses", blank=0)
        now: Any = world.read(ids, Transform)
        poses, indices = self._past.poses, ids & INDEX_MASK
        # On the plane that touches the present rotation, so that blending does not go the other way round.
        cosines = dot(rotation, now.rotation)[:, None]
        flat = rotation / np.copysign(np.maximum(abs(cosines), 1e-3), cosines)
        poses["position"][indices] = now.position + (position - now.position) / self._lag
        poses["rotation"][indices] = now.rotation + (flat - now.rotation) / self._lag
        poses["entity"][indices] = ids
        self._forgotten[:] = [np.union1d(indices, np.concatenate([indices[:0], *self._forgotten]))]

    def blend(self, world: World, ids: Array, position: Array, rotation: Array) -> None:
        """In place."""
        self._rows.update(entity=ids, position=position, rotation=rotation)
        _blend(self._rows, self.past(world), end=len(ids))


def mark_teleported(world: World, entities: Any) -> None:
    """Draw these where they are, and not on their way from where they were before this step."""
    between, indices = Interpolation.of(world), as_array(as_ids(entities)) & INDEX_MASK
    indices = indices[indices < len(poses := between._past.poses)]
    if len(indices := indices[poses["entity"][indices] != NO_ENTITY]):
        poses["entity"][indices] = NO_ENTITY
        between._forgotten.append(indices)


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
