"""Reading, writing and casting rays at voxels, however they are stored."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple, cast

import numpy as np

from serried.ecs import checks
from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import f64, i64, u8
from serried.kernels.vectors import Vec3
from serried.systems.volumes.blocks import Blocks
from serried.systems.volumes.grid import (
    MAX_COORDINATE,
    PRESENT,
    SOLID,
    VoxelGrid,
    block_of,
    cell_of,
    slot_of,
    voxel_at,
    walk_ray,
)
from serried.systems.volumes.kinds import VoxelKinds
from serried.systems.volumes.volume import Volume, checked_rays, points_along, rows_of, zero_for_misses

MAX_REGION = 1 << 28
_ONE_VOXEL = int, int, int


class VoxelHits(NamedTuple):
    """For each ray. A miss has an infinite `distance`, and zeros for the rest."""

    distance: Array
    point: Array
    normal: Array  # Of the face, so `voxel + normal` is the cell in front. It is zero from inside a voxel.
    voxel: Array
    id: Array

    def __bool__(self) -> bool:
        """Whether any ray hit."""
        return bool(np.isfinite(self.distance).any())


class _VoxelAccess(KernelArguments):
    points = span(i64)  # In threes: voxels, or for a region its blocks.
    ids = span(u8)  # One for each voxel, with x fastest in a region; or one for all.
    region = span(i64)  # Its low and high corners.
    changed = span(i64)  # A box for each slot, which grows around what is altered.


class _VoxelRays(KernelArguments):
    origins = span(f64)
    directions = span(f64)
    voxels = span(i64)
    normals = span(Vec3)
    distances = span(f64)
    ids = span(u8)
    reach = span(f64)
    wanted: i64


@inline
def _widen(boxes: Array, slot: int, x: int, y: int, z: int) -> None:
    at = 6 * slot
    boxes[at], boxes[at + 3] = min(boxes[at], x), max(boxes[at + 3], x + 1)
    boxes[at + 1], boxes[at + 4] = min(boxes[at + 1], y), max(boxes[at + 4], y + 1)
    boxes[at + 2], boxes[at + 5] = min(boxes[at + 2], z), max(boxes[at + 5], z + 1)


@kernel
def _get_points(grid: VoxelGrid, access: _VoxelAccess, begin: int, end: int) -> None:
    points = access.points
    for row in range(begin, end):
        access.ids[row] = voxel_at(grid, points[3 * row], points[3 * row + 1], points[3 * row + 2])


@kernel
def _set_points(grid: VoxelGrid, access: _VoxelAccess, begin: int, end: int) -> None:
    for row in range(begin, end):
        x, y, z = access.points[3 * row], access.points[3 * row + 1], access.points[3 * row + 2]
        cell, value = cell_of(grid, x, y, z), access.ids[min(row, len(access.ids) - 1)]
        if cell >= 0 and grid.cells[cell] != value:
            grid.cells[cell] = value
            bx, by, bz = block_of(grid, x, y, z)
            _widen(access.changed, slot_of(grid, bx, by, bz), x, y, z)


@kernel
def _copy_region(grid: VoxelGrid, access: _VoxelAccess, begin: int, end: int) -> None:
    """Into the grid if there is anywhere to note changes, and else out of it."""
    region, size, height = access.region, grid.size, grid.height
    for row in range(begin, end):
        bx, by, bz = access.points[3 * row], access.points[3 * row + 1], access.points[3 * row + 2]
        slot = slot_of(grid, bx, by, bz)
        if slot < 0:
            continue
        for z in range(max(bz * size, region[2]), min((bz + 1) * size, region[5])):
            for y in range(max(by * height, region[1]), min((by + 1) * height, region[4])):
                inner = size * (y - by * height + height * (z - bz * size + size * slot) - bx)
                outer = (region[3] - region[0]) * (y - region[1] + (region[4] - region[1]) * (z - region[2]))
                for x in range(max(bx * size, region[0]), min((bx + 1) * size, region[3])):
                    at = min(outer + x - region[0], len(access.ids) - 1)
                    if len(access.changed) == 0:
                        access.ids[at] = grid.cells[inner + x]
                    elif grid.cells[inner + x] != access.ids[at]:
                        grid.cells[inner + x] = access.ids[at]
                        _widen(access.changed, slot, x, y, z)


@kernel
def _cast(grid: VoxelGrid, rays: _VoxelRays, begin: int, end: int) -> None:
    for row in range(begin, end):
        at, starts, ways = 3 * row, rays.origins, rays.directions
        origin, way = (starts[at], starts[at + 1], starts[at + 2]), (ways[at], ways[at + 1], ways[at + 2])
        distance, x, y, z, normal = walk_ray(grid, origin, way, rays.reach[row], rays.wanted)
        rays.voxels[at], rays.voxels[at + 1], rays.voxels[at + 2] = x, y, z
        rays.distances[row], rays.normals[row] = distance, normal
        rays.ids[row] = voxel_at(grid, x, y, z) if distance <= rays.reach[row] else 0


def checked_ids(value: Any, shape: tuple[int, ...]) -> Array:
    """One id, or an array of them that fits `shape`, flat and with the first axis fastest."""
    if isinstance(value, numbers.Real):
        return np.array([checks.whole_number("a voxel's id", value + 0, 0, 255)], np.uint8)
    try:
        given = np.asarray(value)
    except ValueError:
        raise InvalidValue("the rows of these voxel ids differ in length") from None
    if given.size and given.dtype.kind not in "biu":
        raise InvalidType(f"voxel ids must be whole numbers, not {given.dtype}")
    if given.size and not 0 <= given.min() <= given.max() <= 255:
        raise InvalidValue(f"voxel ids must be from 0 to 255, not from {given.min()} to {given.max()}")
    try:
        return np.broadcast_to(given.astype(np.uint8), shape).T.flatten()
    except ValueError:
        raise InvalidValue(f"ids of shape {given.shape} do not fit voxels of shape {shape}") from None


def checked_points(points: Any) -> tuple[Array, bool]:
    rows, is_one = rows_of("points", points, 3)
    if np.abs(rows).max(initial=0) >= MAX_COORDINATE:
        raise InvalidValue(f"a voxel's coordinates must be within {MAX_COORDINATE:,} of 0")
    return np.floor(rows).astype(np.int64), is_one


class Voxels(Volume):
    """Unit cubes with ids from 0, which is air, to 255: `Chunks` or `SparseVoxels`.

    Index it as `[x, y, z]`, where each is a coordinate or a slice with both ends. A negative number is a
    coordinate like any other, and a fraction is rounded down.
    """

    kinds = cast(Any, None)  # A field of each subclass, which chooses its place.
    __iter__ = None  # Indexing does not make it a sequence.

    def check(self) -> None:
        super().check()
        if type(self) is Voxels:
            raise InvalidType("Voxels is a base class; make a SparseVoxels or a Chunks")
        self.kinds = VoxelKinds() if self.kinds is None else checks.instance("kinds", self.kinds, VoxelKinds)
        self._blocks = Blocks(*self._block_shape(), self.kinds._flags)
        self._access, self._changed = _VoxelAccess(), np.zeros((0, 2, 3), np.int64)

    def _block_shape(self) -> tuple[int, int]:
        raise NotImplementedError

    def _before_reading(self, keys: Array) -> None:
        """Bring in these blocks, if they are kept anywhere else."""

    def _hasten(self, squares: Array) -> bool:
        """Bring in now the chunks that are on their way, from each first (x, z) to each last, if any are."""
        return False

    def _before_writing(self, keys: Array, ids: Array, low: int, high: int) -> None:
        """Make these blocks exist, or refuse a write to the heights from `low` up to `high`."""
        raise NotImplementedError

    def _after_writing(self, slots: Array) -> None:
        raise NotImplementedError

    def _kernel_view(self) -> VoxelGrid:
        return self._blocks.grid

    @property
    def bounds(self) -> Array:
        """The corners of the box around the leaves, or the chunks in memory."""
        return self._blocks.bounds.copy()

    def _collider_bounds(self) -> Array:
        return self.bounds

    def get(self, points: Any) -> Any:
        """The id at one point, or an array of those at many."""
        cells, is_one = checked_points(points)
        self._before_reading(cells // self._blocks.shape)
        ids = np.empty(len(cells), np.uint8)
        self._access.update(points=cells.reshape(-1), ids=ids)
        _get_points(self._kernel_view(), self._access, end=len(cells))
        return int(ids[0]) if is_one else ids

    def set(self, points: Any, ids: Any) -> None:
        """One id for all the points, or one for each. Of two for one voxel, the last wins."""
        cells, _ = checked_points(points)
        values = checked_ids(ids, (len(cells),))
        if len(cells):
            self._before_writing(
                cells // self._blocks.shape, values, cells[:, 1].min(), cells[:, 1].max() + 1
            )
            self._write(_set_points, cells, values)

    def _slot(self, x: int, y: int, z: int) -> int:
        return int(self._blocks.find(np.array([[x, y, z]]))[0])

    def _cell(self, where: Any) -> tuple[int, int] | None:
        """The slot and the index in it, for three plain integers in a block that exists: a short cut."""
        if (
            type(where) is tuple
            and tuple(map(type, where)) == _ONE_VOXEL
            and max(map(abs, where)) < MAX_COORDINATE
        ):
            size, height = self._block_shape()
            (bx, x), (by, y), (bz, z) = map(divmod, where, (size, height, size))
            if (slot := self._slot(bx, by, bz)) >= 0:
                return slot, x + size * (y + height * z)
        return None

    def __getitem__(self, where: Any) -> Any:
        if cell := self._cell(where):
            return self._blocks.cells.item(cell)
        region, shape = _region(where)
        if not shape:
            return self.get(region[0])
        ids = np.zeros(math.prod(shape), np.uint8)
        if ids.size:
            self._before_reading(keys := self._blocks_in(region))
            _copy_region(
                self._kernel_view(),
                _VoxelAccess(points=keys.reshape(-1), ids=ids, region=region.reshape(-1)),
                end=len(keys),
            )
        return ids.reshape(shape[::-1]).T

    def __setitem__(self, where: Any, ids: Any) -> None:
        if isinstance(ids, int) and 0 <= ids <= 255 and (cell := self._cell(where)):
            if self._blocks.cells.item(cell) != ids:
                self._blocks.cells[cell], (x, y, z) = ids, where
                self._after_writing(np.array(cell[:1]))
                self._announce(np.array([[where, (x + 1, y + 1, z + 1)]]))
            return
        region, shape = _region(where)
        values = checked_ids(ids, shape)
        if math.prod(shape):
            self._before_writing(keys := self._blocks_in(region), values, *region[:, 1])
            self._access.region = region.reshape(-1)
            self._write(_copy_region, keys, values)

    def _blocks_in(self, region: Array) -> Array:
        first, last = region[0] // self._blocks.shape, (region[1] - 1) // self._blocks.shape
        return np.ascontiguousarray(np.indices(last - first + 1).reshape(3, -1).T) + first

    def _write(self, job: Any, points: Array, ids: Array) -> None:
        untouched = [[2 * MAX_COORDINATE], [-2 * MAX_COORDINATE]]
        if len(self._changed) != len(self._blocks.keys):
            self._changed = np.full((len(self._blocks.keys), 2, 3), untouched)
        self._access.update(points=points.reshape(-1), ids=ids, changed=self._changed.reshape(-1))
        job(self._kernel_view(), self._access, end=len(points))
        slots = np.flatnonzero(self._changed[:, 0, 0] < self._changed[:, 1, 0])
        boxes = self._changed[slots[np.lexsort(self._blocks.keys[slots].T)]]  # Slots must leave no trace.
        self._changed[slots] = untouched
        self._after_writing(slots)
        if len(slots):
            self._announce(boxes)

    def raycast(
        self, origins: Any, directions: Any, max_distance: Any = math.inf, *, solid_only: bool = True
    ) -> VoxelHits:
        """The first voxel along one ray or many, in the voxels' own frame. It generates no chunks."""
        starts, ways, reach, is_one = checked_rays(origins, directions, max_distance)
        count = len(starts)
        voxels, normals = np.empty((count, 3), np.int64), np.empty((count, 3), np.float32)
        rays = _VoxelRays(
            origins=starts.reshape(-1), directions=ways.reshape(-1), reach=reach, normals=normals
        )
        rays.update(voxels=voxels.reshape(-1), distances=np.empty(count), ids=np.empty(count, np.uint8))
        rays.wanted = SOLID if solid_only else PRESENT
        _cast(self._kernel_view(), rays, end=count)
        points = points_along(starts, ways, rays.distances)
        normals, voxels = (
            zero_for_misses(each, rays.distances) for each in (normals.astype(np.int64), voxels)
        )
        hits = VoxelHits(rays.distances, points, normals, voxels, rays.ids)
        return VoxelHits(*(each[0] for each in hits)) if is_one else hits


def _region(where: Any) -> tuple[Array, tuple[int, ...]]:
    """The low and high corners, and the shape without the axes that were given as one number."""
    parts = where.tolist() if isinstance(where, np.ndarray) else where
    if isinstance(parts, str) or not hasattr(parts, "__len__") or len(parts) != 3:
        raise InvalidType(f"voxels are indexed as [x, y, z], not by {where!r:.60}; for many points see get()")
    ends, shape = [], []
    for part in parts:
        is_slice = isinstance(part, slice)
        if is_slice and (part.start is None or part.stop is None or part.step not in (None, 1)):
            raise InvalidValue("a slice of voxels needs both of its ends, and takes no step")
        pair = (part.start, part.stop) if is_slice else (part, part)
        low, high = (
            math.floor(checks.number("a voxel's coordinate", end, 1 - MAX_COORDINATE, MAX_COORDINATE - 1))
            for end in pair
        )
        ends.append((low, max(low, high) if is_slice else low + 1))
        shape += [max(high - low, 0)] * is_slice
    # Thin regions still take whole blocks.
    if math.prod(shape) > MAX_REGION or math.prod(each // 8 + 1 for each in shape) > MAX_REGION >> 7:
        raise InvalidValue(f"a region of {' x '.join(map(str, shape))} voxels is too large; take it in parts")
    return np.array(list(zip(*ends, strict=True)), np.int64), tuple(shape)
