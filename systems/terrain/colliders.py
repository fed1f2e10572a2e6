"""Keeping each terrain's collider in step with its data."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType
from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import entity_name
from serried.ecs.terms import Read, Removed, With, Without
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i64, u8
from serried.systems.collision.components import Body, Box
from serried.systems.collision.scenery import HeightShape, VoxelShape
from serried.systems.terrain.components import Terrain, TerrainPart
from serried.systems.volumes.grid import SOLID
from serried.systems.volumes.heightmap import Heightmap
from serried.systems.volumes.sparse import SparseVoxels
from serried.systems.volumes.voxels import Voxels


class _Solids(Bundle):
    cells = span(u8)  # With x fastest, and an empty layer at the far end of each axis.
    boxes = span(i64)
    width: i64
    height: i64


@inline
def _is_full(solids: _Solids, first: int, nx: int, ny: int) -> bool:
    for y in range(ny):
        for x in range(nx):
            if not solids.cells[first + x + solids.width * y]:
                return False
    return True


@kernel
def _cut_boxes(solids: _Solids, begin: int, end: int) -> int:
    width, slab, count = solids.width, solids.width * solids.height, 0
    for cell in range(begin, end):
        if solids.cells[cell]:
            nx = ny = nz = 1
            while solids.cells[cell + nx]:
                nx += 1
            while _is_full(solids, cell + width * ny, nx, 1):
                ny += 1
            while _is_full(solids, cell + slab * nz, nx, ny):
                nz += 1
            for row in range(ny * nz):
                for x in range(nx):
                    solids.cells[cell + x + width * (row % ny) + slab * (row // ny)] = 0
            boxes, at = solids.boxes, 6 * count
            boxes[at], boxes[at + 1], boxes[at + 2] = cell % width, cell % slab // width, cell // slab
            boxes[at + 3], boxes[at + 4], boxes[at + 5] = nx, ny, nz
            count += 1
    return count


def merged_boxes(voxels: Voxels) -> tuple[Array, Array]:
    """The centres and half extents of a few boxes that fill the solid voxels exactly."""
    low, high = voxels.bounds
    is_solid = voxels.kinds._flags[voxels[tuple(map(slice, low, high + 1))]] & SOLID
    boxes = np.empty((np.count_nonzero(is_solid), 2, 3), np.int64)
    solids = _Solids(cells=is_solid.T.flatten(), boxes=boxes.reshape(-1))
    solids.update(width=is_solid.shape[0], height=is_solid.shape[1])
    boxes = boxes[: _cut_boxes(solids, end=is_solid.size)]
    return low + boxes[:, 0] + boxes[:, 1] / 2, boxes[:, 1] / 2


class Colliders:
    """It only saves work: all that it has seen is looked at again after a restore."""

    def __init__(self) -> None:
        self._still: Any = None  # The ids and the data of those with no body.
        self._boxed: dict[int, tuple[int, int]] = {}  # By entity: its data's number and version.

    def save_state(self) -> dict[str, Array]:
        return {}

    def load_state(self, state: dict[str, Array]) -> None:
        self._still, self._boxed = None, {}

    def update(self, world: World) -> None:
        tables = [(ids, each.data) for ids, each in world.query(EntityId, Read[Terrain], Without[Body])]
        still = [(ids.tobytes(), data.tobytes()) for ids, data in tables]
        if has_changed := still != self._still:
            ids, numbers = np.hstack([np.zeros((2, 0), np.int64), *tables])
            is_static = ~world.has(ids, Body)  # One whose body is only disabled keeps its boxes.
            self._shape(world, ids[is_static], numbers[is_static])
            self._still = still
        boxed = {}
        for ids, terrain in world.query(EntityId, Read[Terrain], With[Body]):
            for entity, number in zip(ids.tolist(), terrain.data.tolist(), strict=True):
                boxed[entity] = number, number and world.assets[number].version
        for entity, state in sorted(boxed.items() - self._boxed.items()):
            self._box(world, entity, world.assets[state[0]])
        if has_changed or boxed.keys() != self._boxed.keys():  # Asking costs a pass over every entity.
            ids = np.sort(world.query(EntityId, Removed[Terrain]).ids())
            ids = ids[world.is_alive(ids)]
            self._shape(world, ids := ids[~world.has(ids, Terrain)], np.zeros_like(ids))
        self._boxed = boxed

    def _shape(self, world: World, ids: Array, numbers: Array) -> None:
        present, which = np.unique(numbers, return_inverse=True)
        data = np.fromiter((world.assets[each] for each in present.tolist()), object, len(present))
        shape: Any
        for shape, kind, name in (VoxelShape, Voxels, "voxels"), (HeightShape, Heightmap, "heightmap"):
            fits = np.array([isinstance(each, kind) for each in data], np.bool_)[which]
            world.remove(ids[~fits], shape)
            if fits.any():
                world.add(ids[fits], shape(**{name: data[which[fits]]}))
        parts = world.query(TerrainPart, Parent).ids()
        world.despawn(parts[np.isin(world.read(parts, Parent).entity, ids)])

    def _box(self, world: World, entity: int, data: Any) -> None:
        if not isinstance(data, SparseVoxels | None):
            raise InvalidType(f"entity {entity_name(entity)}: a Terrain with a Body must be of SparseVoxels")
        world.remove(entity, VoxelShape, HeightShape)
        centres, halves = merged_boxes(data) if data else np.zeros((2, 0, 3))
        parts = world.children(entity)
        parts = parts[world.has(parts, TerrainPart)]
        old = world.read(parts, Box)
        if _as_set(old.offset, old.half_extents) != _as_set(centres, halves):
            world.despawn(np.sort(parts))
            world.spawn_batch(
                len(centres), Box(half_extents=halves, offset=centres), Parent(entity), TerrainPart
            )


def _as_set(centres: Array, halves: Array) -> set[tuple[float, ...]]:
    return set(map(tuple, np.hstack([centres, halves]).astype(np.float32).tolist()))
