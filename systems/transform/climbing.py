"""World transforms straight from the tables, for entities with few ancestors. It is the usual case."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK
from serried.ecs.schema import schema_of
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import normalize, rotate
from serried.kernels.primitives import record_at, scratch
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import i32, i64
from serried.kernels.vectors import Quat, Vec3
from serried.systems.transform.components import Transform

_DEEPEST = 16  # Each entity climbs by itself, so long chains are better composed once, from the top.
_TRANSFORM = schema_of(Transform)


class _Columns(Record):
    position: i64
    rotation: i64
    scale: i64


class _Vector(Record):
    value: Vec3


class _Turn(Record):
    value: Quat


class _Climb(Bundle):
    parent = span(i32)  # These three are by entity index.
    table = span(i32)
    row = span(i32)
    columns = span(i64)  # By table, the address of its `_Columns`, or 0.
    ids = span(i64)
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)


@inline
def _local(climb: _Climb, index: int) -> tuple[Vec3, Quat, Vec3]:
    address, row = climb.columns[climb.table[index]], i64(climb.row[index])
    if address == 0:
        return Vec3(0.0, 0.0, 0.0), Quat(0.0, 0.0, 0.0, 1.0), Vec3(1.0, 1.0, 1.0)
    columns = record_at(_Columns, address)
    return (
        record_at(_Vector, columns.position + 12 * row).value,
        record_at(_Turn, columns.rotation + 16 * row).value,
        record_at(_Vector, columns.scale + 12 * row).value,
    )


@kernel
def _place(climb: _Climb, begin: int, end: int) -> int:
    """Returns 1 if one is too deep."""
    path = scratch(i64, 16)
    for at in range(begin, end):
        depth, index = 0, climb.ids[at] & INDEX_MASK
        while index < len(climb.parent) and climb.parent[index] >= 0:
            if depth == _DEEPEST:
                return 1
            path[depth] = index
            depth, index = depth + 1, i64(climb.parent[index])
        position, rotation, scale = _local(climb, index)
        while depth > 0:
            depth -= 1
            offset, turn, size = _local(climb, path[depth])
            rotation = normalize(rotation)
            position, rotation, scale = (
                position + rotate(rotation, offset * scale),
                rotation * turn,
                size * scale,
            )
        climb.position[at], climb.rotation[at], climb.scale[at] = position, rotation, scale
    return 0


class Climber:
    """A resource of scratch memory."""

    def __init__(self) -> None:
        self._climb, self._holders = _Climb(), list[int]()

    def placed(self, world: World, ids: Array) -> Transform | None:
        """For living entities; None if any is too deep."""
        store, climb, count = world._store, self._climb, len(ids)
        if len(climb.columns) != len(store.tables):
            climb.columns = np.zeros(len(store.tables), np.int64)
            self._holders = [table.number for table in store.tables if _TRANSFORM in table.schemas]
        climb.columns[self._holders] = [store.tables[each].addresses(_TRANSFORM) for each in self._holders]
        position, rotation, scale = (np.empty((count, size), np.float32) for size in (3, 4, 3))
        climb.update(
            parent=store.hierarchy.links.parent, table=store.directory.table, row=store.directory.row
        )
        climb.update(ids=np.ascontiguousarray(ids), position=position, rotation=rotation, scale=scale)
        return (
            None
            if world._team.run(_place, climb, end=count, grain=4096)
            else Transform(position, rotation, scale)
        )
