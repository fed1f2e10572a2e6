"""Which entities show terrain, and where."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import EntityId, Parent, Read, Without, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.kernels.kernel import kernel
from serried.kernels.maths import dot
from serried.kernels.records import Array, KernelArguments, Record, span
from serried.kernels.scalars import f32, i32, i64, u8, u32
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.render.components import Visibility, Visual
from serried.render.scene.inheritance import inherited_visibility
from serried.systems.collision import HeightShape, VoxelShape
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.terrain.components import Terrain
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import Interpolation, drawn_transform
from serried.systems.transform.past import Past, blended

_PLACED = EntityId, Read[Transform], Read[Parent] | None, Read[Visibility] | None
_HOLDERS = (
    ("data", (Read[Terrain], Read[Visual] | None, *_PLACED)),
    ("voxels", (Read[VoxelShape], Read[Visual], *_PLACED, Without[Terrain])),
    ("heightmap", (Read[HeightShape], Read[Visual], *_PLACED, Without[Terrain])),
)
_INFINITY = math.inf


class Placement(Record):
    """All but `data` are named as the scene's columns are."""

    entity: i64
    data: i32  # The number of its volume.
    material: i32
    color: Vec4
    position: Vec3
    rotation: Quat
    scale: Vec3
    layers: u32
    max_distance: f32
    casts_shadow: u8


class _TerrainRows(KernelArguments):
    entity = span(i64)
    data = span(i32)
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)
    placed = span(Placement)


@kernel
def _gather(rows: _TerrainRows, past: Past, begin: int, end: int) -> int:
    """Returns the first row that is unusable, or `end`."""
    for row in range(begin, end):
        into, scale = rows.placed[row], rows.scale[row]
        position, rotation = blended(past, rows.entity[row], rows.position[row], rows.rotation[row])
        if not (dot(position, position) + dot(scale, scale) < 1e30 and dot(rotation, rotation) > 0.5):
            return row
        into.entity = rows.entity[row]
        into.data = rows.data[row]
        into.position = position
        into.rotation = rotation
        into.scale, into.color, into.casts_shadow = scale, Vec4(1.0, 1.0, 1.0, 1.0), 1
        into.layers, into.max_distance = ALL_LAYERS, _INFINITY
    return end


class Placements:
    def __init__(self, world: World) -> None:
        self._world, self._rows, self._no_past = world, _TerrainRows(), Past()
        self._queries = [(name, world.query(*terms)) for name, terms in _HOLDERS]
        self._none = np.zeros(0, Placement.dtype)

    def gather(self) -> Array:
        """Each `Terrain`, and each `Visual` of a `VoxelShape` or `HeightShape`. A model hides either."""
        world, rows, tables = self._world, self._rows, []
        for name, query in self._queries:
            for holder, visual, ids, transform, parent, limits in query:
                pose = transform if parent is None else drawn_transform(world, ids)
                tables.append(placed := np.zeros(len(ids), Placement.dtype))
                rows.update(entity=ids, data=getattr(holder, name), placed=placed)
                rows.update(position=pose.position, rotation=pose.rotation, scale=pose.scale)
                past = Interpolation.of(world).past(world) if parent is None else self._no_past
                if (row := _gather(rows, past, end=len(ids))) < len(ids):
                    raise InvalidValue(f"entity {entity_name(ids[row])}: its Transform has NaN or infinity")
                if visual is not None:
                    placed["data"] *= visual.model == 0
                    for field in "material", "color", "casts_shadow":
                        placed[field] = getattr(visual, field)
                if limits is not None or parent is not None:
                    placed["layers"], placed["max_distance"] = inherited_visibility(world, ids)
        return np.concatenate(tables) if len(tables) > 1 else tables[0] if tables else self._none
