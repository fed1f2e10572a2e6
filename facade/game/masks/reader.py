"""Spheres and boxes, read straight from the tables and placed in the world."""

from __future__ import annotations

import struct
from typing import Any

from serried.ecs.hierarchy import PARENT
from serried.ecs.ids import INDEX_MASK
from serried.ecs.table import Table
from serried.ecs.world import World
from serried.game.masks.parts import ZERO, Part
from serried.game.vectors import Triple
from serried.render.cameras.camera import axes_of
from serried.systems.collision import Box, Sphere
from serried.systems.collision.components import Group
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

_three = struct.Struct("3f")
_three_at, _STRIDE = _three.unpack_from, _three.size
# A cell is quicker to compare as bytes than to read.
_UNSCALED, _CENTRED = _three.pack(1, 1, 1), _three.pack(*ZERO)
_UNTURNED = 0.0, 0.0, 0.0, 1.0


class _Layout:
    """The columns of one table that masks need."""

    __slots__ = ("is_child", "position", "rotation", "scale", "shapes")

    def __init__(self, table: Table) -> None:
        self.is_child = PARENT in table.schemas
        # Whether it is a box, its offset and its size: by component and, if it is the only shape, by None.
        self.shapes: dict[type | None, Any] = dict.fromkeys((Sphere, Box, None))
        for kind, size in (Sphere, "radius"), (Box, "half_extents"):
            if columns := dict(table.named_columns.get(kind, ())):
                self.shapes[kind] = kind is Box, columns["offset"], columns[size]
        if not (Group in table.by_class or (self.shapes[Sphere] and self.shapes[Box])):
            self.shapes[None] = self.shapes[Sphere] or self.shapes[Box]
        if pose := dict(table.named_columns.get(Transform, ())):
            self.position, self.rotation, self.scale = pose["position"], pose["rotation"], pose["scale"]


class ShapeReader:
    """An area's. It remembers nothing of any entity, so nothing that a system does can outdate it."""

    def __init__(self, world: World) -> None:
        self._world, self._directory, self._tables = world, world._store.directory, world._store.tables
        self._layouts: list[_Layout] = []  # By the table's number.

    def table_of(self, entity: int) -> Table | None:
        is_alive = self._directory.is_alive(entity)
        return self._tables[self._directory.table_at[entity & INDEX_MASK]] if is_alive else None

    def read(self, owner: int, kind: type | None = None, holder: int | None = None) -> tuple[Part] | None:
        """An entity's shape of one kind, or its only one, or None. A child may be the `holder` of it."""
        directory, layouts, index = self._directory, self._layouts, owner & INDEX_MASK
        if directory.live_at[index] != owner:
            return None
        if len(layouts) < len(self._tables):
            layouts += map(_Layout, self._tables[len(layouts) :])
        pose = held = layouts[directory.table_at[index]]
        row = held_row = directory.row_at[index]
        if holder is not None:
            if directory.live_at[index := holder & INDEX_MASK] != holder:
                return None
            held, held_row = layouts[directory.table_at[index]], directory.row_at[index]
        if (shape := held.shapes[kind]) is None:
            return None
        is_box, offsets, sizes = shape
        centre: Any = _three_at(pose.position.raw, row * _STRIDE)
        half: Any = _three_at(sizes.raw, held_row * _STRIDE) if is_box else ZERO
        radius = 0.0 if is_box else sizes.value_of(held_row)
        if pose.is_child:
            placed: Any = world_transform(self._world, owner)
            centre, rotation, scale = (
                placed.position.tolist(),
                placed.rotation.tolist(),
                placed.scale.tolist(),
            )
        elif pose.scale.rows.item(row) == _UNSCALED and offsets.rows.item(held_row) == _CENTRED:
            return ((centre, half, radius),)
        else:
            rotation, scale = pose.rotation.value_of(row), pose.scale.value_of(row)
        return (_posed((centre, half, radius), offsets.value_of(held_row), rotation, scale),)


def _posed(part: Part, offset: Triple, rotation: Any, scale: Triple) -> Part:
    """A part at its entity's position, moved by its offset and stretched. A box does not turn."""
    (u, v, w), (half_x, half_y, half_z), radius = part
    across, up, along = scale
    x, y, z = offset[0] * across, offset[1] * up, offset[2] * along
    if rotation != _UNTURNED and offset != ZERO:
        (a, b, c), (d, e, f), (g, h, i) = axes_of(rotation)
        x, y, z = a * x + b * y + c * z, d * x + e * y + f * z, g * x + h * y + i * z
    centre, across, up, along = (u + x, v + y, w + z), abs(across), abs(up), abs(along)
    if radius:
        return centre, ZERO, radius * max(across, up, along)
    return centre, (half_x * across, half_y * up, half_z * along), 0.0
