"""World transforms straight from the tables, for entities with few ancestors. It is the usual case."""

from __future__ import annotations

import numpy as np

from serried.ecs import World
from serried.ecs.plugin import INDEX_MASK, EntityLocations, column_at, is_living, schema_of
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import normalize, rotate
from serried.kernels.primitives import record_at, scratch
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.transform.components import Transform
from serried.systems.transform.past import Past, blended

_DEEPEST = 16  # Each entity climbs by itself, so long chains are better composed once, from the top.
_TRANSFORM = schema_of(Transform)
Pose = tuple[Vec3, Quat, Vec3]


class _VectorCell(Record):
    value: Vec3


class _QuatCell(Record):
    value: Quat


class _PoseQuery(KernelArguments):
    parent = span(i32)  # By entity index.
    column_tables = span(i64)  # By table, for `Transform`.
    is_drawn: i64  # Whether to go back toward the `Past`.
    ids = span(i64)
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)


@inline
def local_pose(places: EntityLocations, column_tables: Array, index: int) -> Pose:
    column_table, row = column_tables[places.table[index]], i64(places.row[index])
    if column_table == 0:
        return Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0)
    return (
        record_at(_VectorCell, column_at(column_table, 0) + 12 * row).value,
        record_at(_QuatCell, column_at(column_table, 1) + 16 * row).value,
        record_at(_VectorCell, column_at(column_table, 2) + 12 * row).value,
    )


@inline
def reflected(rotation: Quat, scale: Vec3) -> Quat:
    """A rotation as seen in the mirror that the signs of a scale make."""
    x, y, z = scale.x < 0.0, scale.y < 0.0, scale.z < 0.0
    i, j, k, w = rotation
    return Quat(-i if y != z else i, -j if x != z else j, -k if x != y else k, w)


@inline
def within(parent: Pose, child: Pose) -> Pose:
    """A child's position, rotation and scale, in the frame that its parent's are in."""
    (origin, turn, size), (position, rotation, scale) = parent, child
    turn = normalize(turn)
    return origin + rotate(turn, position * size), turn * reflected(rotation, size), scale * size


@inline
def _own_pose(places: EntityLocations, query: _PoseQuery, past: Past, index: int) -> Pose:
    position, rotation, scale = local_pose(places, query.column_tables, index)
    if query.is_drawn:
        position, rotation = blended(past, places.live[index], position, rotation)
    return position, rotation, scale


@kernel
def _place(places: EntityLocations, query: _PoseQuery, past: Past, begin: int, end: int) -> int:
    """Returns 1 if one is dead, or too deep."""
    path = scratch(i64, _DEEPEST)
    for at in range(begin, end):
        if not is_living(places, query.ids[at]):
            return 1
        depth, index = 0, query.ids[at] & INDEX_MASK
        while index < len(query.parent) and query.parent[index] >= 0:
            if depth == _DEEPEST:
                return 1
            path[depth] = index
            depth, index = depth + 1, i64(query.parent[index])
        pose = _own_pose(places, query, past, index)
        while depth > 0:
            depth -= 1
            pose = within(pose, _own_pose(places, query, past, path[depth]))
        query.position[at], query.rotation[at], query.scale[at] = pose
    return 0


class _PoseQueries:
    """A resource. Games ask for one entity at a time, so that has arguments of its own, which stay set."""

    def __init__(self) -> None:
        self.many, self.no_past, self.pose = _PoseQuery(), Past(), np.zeros(10, np.float32)
        self.one = _PoseQuery(ids=np.zeros(1, np.int64), position=self.pose[None, :3])
        self.one.update(rotation=self.pose[None, 3:7], scale=self.pose[None, 7:])


def world_poses(world: World, ids: int | Array, past: Past | None = None) -> Transform | None:
    """None if any is dead, or too deep."""
    if not world.has_resource(_PoseQueries):
        world.set_resource(_PoseQueries())
    tables, kept = world.tables, world.resource(_PoseQueries)
    query = kept.one if isinstance(ids, int) else kept.many
    query.update(
        parent=tables.links.parent, column_tables=tables.column_tables(_TRANSFORM), is_drawn=past is not None
    )
    if isinstance(ids, int):
        query.ids[0] = ids
        if _place(tables.locations, query, past or kept.no_past, end=1):
            return None
        pose = kept.pose.copy()
        return Transform(position=pose[:3], rotation=pose[3:7], scale=pose[7:])
    position, rotation, scale = (np.empty((len(ids), size), np.float32) for size in (3, 4, 3))
    query.update(ids=ids, position=position, rotation=rotation, scale=scale)
    if world.thread_pool.run(_place, tables.locations, query, past or kept.no_past, end=len(ids), grain=4096):
        return None
    return Transform(position=position, rotation=rotation, scale=scale)
