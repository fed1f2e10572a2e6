"""Finding the voxels that an edit has cut off from the ground, and setting them falling."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType
from serried.ecs.field_types import EntityId
from serried.ecs.ids import entity_name
from serried.ecs.terms import Read
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.maths import rotate
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import i32, i64, u8
from serried.systems.collision.components import Body, Layers, Surface
from serried.systems.terrain.components import Crumbled, Crumbling, Terrain
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform
from serried.systems.volumes.grid import MAX_COORDINATE, SOLID, VoxelGrid, cell_of
from serried.systems.volumes.sparse import LEAF, SparseVoxels, trees_of
from serried.systems.volumes.volume import Edits
from serried.systems.volumes.voxels import Voxels

_LOOSE, _HELD = 1, 2


class _Search(Bundle):
    boxes = span(i64)
    marks = span(u8)  # By cell.
    found = span(i32)  # The coordinates of the piece so far.
    stack = span(i32)  # Places in `found` whose neighbours are still to be seen.
    result = span(i64)  # The size of a loose piece, and where in its box to go on from.
    ground: i64
    is_endless: i64  # Then a chunk that is not loaded may be holding anything up.


@inline
def _flood(grid: VoxelGrid, search: _Search, x: int, y: int, z: int) -> int:
    """The size of the piece, or 0 if it is held. It goes down first, so that ground is soon found."""
    found, count, waiting = search.found, 1, 1
    found[0], found[1], found[2], search.stack[0] = x, y, z, 0
    search.marks[cell_of(grid, x, y, z)] = _LOOSE
    is_held = y <= search.ground
    while waiting and not is_held:
        waiting -= 1
        at = 3 * search.stack[waiting]
        for way in range(6):
            x, z = found[at] + (way == 1) - (way == 2), found[at + 2] + (way == 3) - (way == 4)
            y = found[at + 1] + (way == 0) - (way == 5)
            cell = cell_of(grid, x, y, z)
            if cell < 0:
                is_held |= search.is_endless != 0 and 0 <= y < grid.height
            elif grid.flags[grid.cells[cell]] & SOLID and search.marks[cell] != _LOOSE:
                if search.marks[cell] == _HELD or y <= search.ground or count == len(search.stack):
                    is_held = True
                else:
                    found[3 * count], found[3 * count + 1], found[3 * count + 2] = x, y, z
                    search.marks[cell], search.stack[waiting] = _LOOSE, count
                    count, waiting = count + 1, waiting + 1
    for at in range(0, 3 * count if is_held else 0, 3):
        search.marks[cell_of(grid, i64(found[at]), i64(found[at + 1]), i64(found[at + 2]))] = _HELD
    return 0 if is_held else count


@kernel
def _next_loose(grid: VoxelGrid, search: _Search, begin: int, end: int) -> int:
    """Returns the box in which it found a piece, or `end`."""
    for box in range(begin, end):
        x0, y0, z0 = search.boxes[6 * box], search.boxes[6 * box + 1], search.boxes[6 * box + 2]
        nx, ny = search.boxes[6 * box + 3] - x0, search.boxes[6 * box + 4] - y0
        for row in range(search.result[1], ny * (search.boxes[6 * box + 5] - z0)):
            y, z = y0 + row % ny, z0 + row // ny
            for x in range(x0, x0 + nx):
                cell = cell_of(grid, x, y, z)
                if cell >= 0 and grid.flags[grid.cells[cell]] & SOLID and not search.marks[cell]:
                    search.result[0], search.result[1] = _flood(grid, search, x, y, z), row
                    if search.result[0]:
                        return box
        search.result[1] = 0
    return end


def loose_pieces(voxels: Voxels, boxes: Array, ground: int, largest: int) -> list[Array]:
    """The coordinates of each piece that touches one of the boxes and not the ground, in a fixed order."""
    grid, boxes = voxels._view(), np.ascontiguousarray(boxes + np.array([[-1], [1]]))
    search = _Search(boxes=boxes.reshape(-1), marks=np.zeros(len(grid.cells), np.uint8), ground=ground)
    search.update(found=np.empty(3 * largest, np.int32), stack=np.empty(largest, np.int32))
    search.update(result=np.zeros(2, np.int64), is_endless=not isinstance(voxels, SparseVoxels))
    pieces, box = [], 0
    while (box := _next_loose(grid, search, begin=box, end=len(boxes))) < len(boxes):
        points = search.found[: 3 * search.result[0]].reshape(-1, 3).astype(np.int64)
        pieces.append(points[np.lexsort(points.T)])
    return sorted(pieces, key=lambda points: (-len(points), points[0].tolist()))


class Crumbler:
    """A sparse tree is searched whole when it is first seen, and after that around its edits."""

    def __init__(self) -> None:
        self._watched: dict[int, tuple[Voxels, Edits]] = {}

    def save_state(self) -> dict[str, Array]:
        return {}

    def load_state(self, state: dict[str, Array]) -> None:
        """Chunks cannot be searched whole, so their edits are followed without a break."""
        self._watched = {
            e: each for e, each in self._watched.items() if not isinstance(each[0], SparseVoxels)
        }

    def update(self, world: World) -> None:
        held = {
            entity: number
            for ids, terrain, _ in world.query(EntityId, Read[Terrain], Read[Crumbling])
            for entity, number in zip(ids.tolist(), terrain.data.tolist(), strict=True)
            if number
        }
        for entity in self._watched.keys() - held.keys():
            del self._watched[entity]
        for entity, number in sorted(held.items()):
            if not isinstance(voxels := world.assets[number], Voxels):
                raise InvalidType(f"entity {entity_name(entity)}: only a Terrain of voxels can be Crumbling")
            known, edits = self._watched.get(entity, (None, None))
            if edits is None or known is not voxels:
                self._watched[entity] = voxels, voxels._watch(with_loads=False)
                self._crumble(world, entity, voxels, None)
            elif edits.batches:
                self._crumble(world, entity, voxels, edits.take())

    def _crumble(self, world: World, entity: int, voxels: Voxels, boxes: Array) -> None:
        rules, is_moving = world.read(entity, Crumbling), world.has(entity, Body)
        if isinstance(voxels, SparseVoxels) and (
            boxes is None or is_moving or np.ptp(boxes, axis=1).max() > 64
        ):
            boxes = (voxels._blocks.keys[voxels._blocks.is_used, None] + [[0], [1]]) * LEAF
        if boxes is None:
            return
        if is_moving and isinstance(voxels, SparseVoxels):
            pieces = loose_pieces(voxels, boxes, -2 * MAX_COORDINATE, max(voxels.count, 1))
            if len(pieces) > 1:
                kept = len(pieces[0]) / sum(map(len, pieces))
                world.write(entity, Body(mass=max(world.get(entity, Body).mass * kept, 1e-9)))
            pieces = pieces[1:]
        else:
            pieces = loose_pieces(
                voxels, boxes, int(rules.ground_level), min(max(int(rules.max_voxels), 1), 1 << 24)
            )
        if pieces:
            for debris, piece in _set_falling(world, entity, voxels, pieces, rules):
                self._watched[debris] = (
                    piece,
                    piece._watch(with_loads=False),
                )  # It is known to be in one piece.
        self._watched[entity][1].take()


def _set_falling(
    world: World, entity: int, voxels: Voxels, pieces: list[Array], rules: Crumbling
) -> Iterator[tuple[int, SparseVoxels]]:
    points, counts = np.concatenate(pieces), np.array(list(map(len, pieces)))
    corners = np.minimum.reduceat(points, counts.cumsum() - counts)
    trees = trees_of(voxels.kinds, points - corners.repeat(counts, axis=0), voxels.get(points), counts)
    voxels.set(points, 0)
    pose = world_transform(world, entity)
    place = Transform(pose.position + rotate(pose.rotation, corners * pose.scale), pose.rotation, pose.scale)
    masses = np.clip(float(rules.density) * counts * abs(np.prod(pose.scale, dtype=float)), 1e-9, 1e18)
    shared: list[Any] = [
        world.read(entity, each) for each in (Velocity, Surface, Layers) if world.has(entity, each)
    ]
    data: Any = trees
    debris = world.spawn_batch(len(trees), place, Terrain(data), Body(mass=masses), rules, *shared)
    world.send(Crumbled(debris=debris, count=counts), to=np.full(len(debris), entity))
    return zip(debris.tolist(), trees, strict=True)
