"""Spheres and boxes, read straight from the tables and placed in the world."""

from __future__ import annotations

import struct
from typing import Any

from serried.ecs.hierarchy import PARENT
from serried.ecs.ids import INDEX_MASK
from serried.ecs.table import Table
from serried.ecs.world import World
from serried.game.masks.parts import ZERO, Part
from serried.render.cameras.camera import axes_of
from serried.systems.collision.components import Box, Group, Sphere
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

_three_at, _THREE = struct.Struct("3f").unpack_from, struct.calcsize("3f")


class _Layout:
    """The columns of one table that masks need."""

    __slots__ = ("is_child", "position", "rotation", "scale", "shapes")

    def __init__(self, table: Table) -> None:
        self.is_child = PARENT in table.schemas
        # Whether it is a box, its offset and its size: by component and, if it is the only shape, by None.
        self.shapes: dict[type | None, Any] = {}
        for kind, size in (Sphere, "radius"), (Box, "half_extents"):
            if columns := dict(table.named_columns.get(kind, ())):
                self.shapes[kind] = kind is Box, columns["offset"], columns[size]
        if len(self.shapes) == 1 and Group not in table.by_class:
            (self.shapes[None],) = self.shapes.values()
        if pose := dict(table.named_columns.get(Transform, ())):
            self.position, self.rotation, self.scale = pose["position"], pose["rotation"], pose["scale"]


class ShapeReader:
    """An area's. It remembers nothing of any entity, so nothing that a system does can outdate it."""

    def __init__(self, world: World) -> None:
        self._world, self._directory, self._tables = world, world._store.directory, world._store.tables
        self._layouts: dict[int, _Layout] = {}  # By the table's number.

    def table_of(self, entity: int) -> Table | None:
        directory = self._directory
        is_alive = directory.is_alive(entity)
        return self._tables[directory.table_at[entity & INDEX_MASK]] if is_alive else None

    def _layout(self, table: int) -> _Layout:
        self._layouts[table] = _Layout(self._tables[table])
        return self._layouts[table]

    def read(self, owner: int, kind: type | None = None, holder: int | None = None) -> tuple[Part] | None:
        """An entity's shape of one kind, or its only one, or None. A child may be the `holder` of it."""
        directory, index = self._directory, owner & INDEX_MASK
        if directory.live_at[index] != owner:
            return None
        table, row = directory.table_at[index], directory.row_at[index]
        pose = self._layouts.get(table) or self._layout(table)
        if holder is None:
            shape, shape_row = pose.shapes.get(kind), row
        elif directory.is_alive(holder):
            table, shape_row = directory.table_at[holder & INDEX_MASK], directory.row_at[holder & INDEX_MASK]
            shape = (self._layouts.get(table) or self._layout(table)).shapes.get(kind)
        else:
            return None
        if shape is None:
            return None
        is_box, offsets, sizes = shape
        at, shape_at = row * _THREE, shape_row * _THREE
        centre, scale = _three_at(pose.position.raw, at), _three_at(pose.scale.raw, at)
        offset: Any = _three_at(offsets.raw, shape_at)
        size: Any = _three_at(sizes.raw, shape_at) if is_box else sizes.value_of(shape_row)
        if pose.is_child:
            placed = world_transform(self._world, owner)
            centre, scale = tuple(placed.position.tolist()), tuple(placed.scale.tolist())
        if offset != ZERO:
            x, y, z = offset[0] * scale[0], offset[1] * scale[1], offset[2] * scale[2]
            turn = placed.rotation.tolist() if pose.is_child else pose.rotation.value_of(row)
            (a, b, c), (d, e, f), (g, h, i) = axes_of(turn)
            u, v, w = centre
            centre = u + a * x + b * y + c * z, v + d * x + e * y + f * z, w + g * x + h * y + i * z
        if scale != (1.0, 1.0, 1.0):
            x, y, z = abs(scale[0]), abs(scale[1]), abs(scale[2])
            size = (size[0] * x, size[1] * y, size[2] * z) if is_box else size * max(x, y, z)
        return ((centre, size, 0.0),) if is_box else ((centre, ZERO, size),)
