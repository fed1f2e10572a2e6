"""Keeping each terrain's collider in step with its data."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import EntityId, Parent, Read, Removed, With, Without, World, entity_name
from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.plugin import derived
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f32, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.collision import Box, HeightShape, VoxelShape
from serried.systems.collision.components import Body
from serried.systems.terrain.components import Terrain, TerrainPart
from serried.systems.volumes.grid import SOLID, VoxelGrid, bounds_of
from serried.systems.volumes.heightmap import Heightmap
from serried.systems.volumes.sparse import SparseVoxels
from serried.systems.volumes.voxels import MAX_REGION, Voxels


class _Solids(KernelArguments):
    cells = span(u8)  # With x fastest, and an empty layer at the far end of each axis.
    boxes = span(Vec3)  # A centre and half extents for each.
    width: i64
    height: i64


@inline
def _is_full(solids: _Solids, first: int, nx: int, ny: int) -> bool:
    for y in range(ny):
        for x in range(nx):
            if not solids.cells[first + x + solids.width * y]:
                return False
    return True


@inline
def _copy_solids(grid: VoxelGrid, solids: _Solids) -> None:
    size, height = grid.size, grid.height
    for at in range(len(grid.entries)):
        entry = grid.entries[at]
        x0, y0, z0 = entry.x * size - grid.low_x, entry.y * height - grid.low_y, entry.z * size - grid.low_z
        for row in range(height * size if entry.block else 0):
            source = size * (row + height * size * (entry.block - 1))
            target = x0 + solids.width * (y0 + row % height + solids.height * (z0 + row // height))
            for x in range(size):
                solids.cells[target + x] = grid.flags[grid.cells[source + x]] & SOLID


@kernel
def _cut_boxes(grid: VoxelGrid, solids: _Solids, begin: int, end: int) -> int:
    _copy_solids(grid, solids)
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
            corner = Vec3(f32(cell % width), f32(cell % slab // width), f32(cell // slab))
            half = Vec3(f32(nx), f32(ny), f32(nz)) * 0.5
            solids.boxes[2 * count], solids.boxes[2 * count + 1] = bounds_of(grid)[0] + corner + half, half
            count += 1
    return count


def merged_boxes(voxels: SparseVoxels) -> Array:
    """A few boxes that fill the solid voxels exactly, each as its centre and its half extents."""
    grid = voxels._kernel_view()
    width = grid.high_x - grid.low_x + 1
    height = grid.high_y - grid.low_y + 1
    depth = grid.high_z - grid.low_z + 1
    if width * height * depth > MAX_REGION:
        raise InvalidValue(
            f"its voxels span {width - 1} x {height - 1} x {depth - 1}, which is too large to move"
        )
    solids = _Solids(cells=np.zeros(width * height * depth, np.uint8), width=width, height=height)
    solids.boxes = np.empty((2 * voxels.count, 3), np.float32)
    return solids.boxes[: 2 * _cut_boxes(grid, solids, end=len(solids.cells))].reshape(-1, 6).copy()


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
        if changed := sorted(boxed.items() - self._boxed.items()):
            self._box(world, {entity: self._boxes(world, entity, number) for entity, (number, _) in changed})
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
        world.despawn(_parts_of(world, ids)[0])

    def _boxes(self, world: World, entity: int, number: int) -> Array:
        if (data := world.assets[number]) is None:
            return np.zeros((0, 6), np.float32)
        if not isinstance(data, SparseVoxels):
            raise InvalidType(f"entity {entity_name(entity)}: a Terrain with a Body must be of SparseVoxels")
        try:
            return derived(data, self, lambda: merged_boxes(data))
        except InvalidValue as error:
            raise InvalidValue(f"entity {entity_name(entity)}: {error}") from None

    def _box(self, world: World, wanted: dict[int, Array]) -> None:
        """An entity that has the right boxes keeps them, so a restore changes no ids."""
        ids = np.array(list(wanted))
        world.remove(ids, VoxelShape, HeightShape)
        parts, parents = _parts_of(world, ids)
        old = world.read(parts, Box)
        owners, boxes = ids.repeat(list(map(len, wanted.values()))), np.concatenate(list(wanted.values()))
        differences = _as_set(parents, np.hstack([old.offset, old.half_extents])) ^ _as_set(owners, boxes)
        stale = [entity for entity, _ in differences]
        world.despawn(np.sort(parts[np.isin(parents, stale)]))
        owners, boxes = owners[is_new := np.isin(owners, stale)], boxes[is_new]
        box = Box(offset=boxes[:, :3], half_extents=boxes[:, 3:])
        world.spawn_batch(len(boxes), box, Parent(owners), TerrainPart)


def _parts_of(world: World, ids: Array) -> tuple[Array, Array]:
    """The boxes of these entities, and the parent of each."""
    parts = world.query(TerrainPart, Parent).ids()
    parents = world.read(parts, Parent).entity
    return parts[is_theirs := np.isin(parents, ids)], parents[is_theirs]


def _as_set(owners: Array, boxes: Array) -> set[tuple[int, tuple[float, ...]]]:
    return set(zip(owners.tolist(), map(tuple, boxes.tolist()), strict=True))
