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


@kernel
def _place(places: EntityLocations, query: _PoseQuery, begin: int, end: int) -> int:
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
        pose = local_pose(places, query.column_tables, index)
        while depth > 0:
            depth -= 1
            pose = within(pose, local_pose(places, query.column_tables, path[depth]))
        query.position[at], query.rotation[at], query.scale[at] = pose
    return 0


def world_poses(world: World, ids: Array) -> Transform | None:
    """None if any is dead, or too deep."""
    if not world.has_resource(_PoseQuery):
        world.set_resource(_PoseQuery())
    tables, query, count = world.tables, world.resource(_PoseQuery), len(ids)
    position, scale = np.empty((count, 3), np.float32), np.empty((count, 3), np.float32)
    rotation = np.empty((count, 4), np.float32)
    query.update(parent=tables.links.parent, column_tables=tables.column_tables(_TRANSFORM), ids=ids)
    query.update(position=position, rotation=rotation, scale=scale)
    if world.thread_pool.run(_place, tables.locations, query, end=count, grain=4096):
        return None
    return Transform(position=position, rotation=rotation, scale=scale)
