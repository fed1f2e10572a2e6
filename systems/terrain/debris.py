"""Finding the voxels that an edit has cut off from the ground, and setting them falling."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs import EntityId, Read, World, entity_name
from serried.ecs.errors import InvalidType, SerriedError
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import rotate
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import i32, i64, u8
from serried.systems.collision.components import Body, Layers, Surface
from serried.systems.terrain.components import Crumbled, Crumbling, Terrain
from serried.systems.transform.components import Transform, Velocity
from serried.systems.transform.propagation import world_transform
from serried.systems.volumes.grid import MAX_COORDINATE, SOLID, VoxelGrid, block_of, cell_of, slot_of
from serried.systems.volumes.sparse import LEAF, SparseVoxels, trees_of
from serried.systems.volumes.volume import Edits, Volume
from serried.systems.volumes.voxels import Voxels

_LOOSE, _HELD = 1, 2


class _FloodFill(KernelArguments):
    boxes = span(i64)
    marks = span(u8)  # By cell.
    found = span(i32)  # The coordinates of the piece so far.
    stack = span(i32)  # Places in `found` whose neighbours are still to be seen.
    result = span(i64)  # The size of a loose piece, and where in its box to go on from.
    gaps = span(i64)  # By slot, whether a piece in it was held up by an absent chunk.
    ground: i64
    is_endless: i64  # Then a chunk that is not loaded may be holding anything up.


@inline
def _flood(grid: VoxelGrid, search: _FloodFill, x: int, y: int, z: int) -> int:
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
                if search.is_endless != 0 and 0 <= y < grid.height:
                    bx, by, bz = block_of(grid, i64(found[at]), y, i64(found[at + 2]))
                    is_held, search.gaps[slot_of(grid, bx, by, bz)] = True, 1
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
def _next_loose(grid: VoxelGrid, search: _FloodFill, begin: int, end: int) -> int:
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
    boxes, blocks = np.ascontiguousarray(boxes + np.array([[-1], [1]])), voxels._blocks
    voxels._hasten((boxes - [[0], [1]])[..., ::2] // blocks.grid.size)
    while True:
        pieces, gaps = _search(voxels, boxes, ground, largest)
        # A chunk that is only waiting for a thread must not hold anything up.
        if not voxels._hasten(blocks.keys[gaps != 0, None, ::2] + [[-1], [1]]):
            return sorted(pieces, key=lambda points: (-len(points), points[0].tolist()))


def _search(voxels: Voxels, boxes: Array, ground: int, largest: int) -> tuple[list[Array], Array]:
    grid, gaps = voxels._kernel_view(), np.zeros(len(voxels._blocks.keys), np.int64)
    search = _FloodFill(boxes=boxes.reshape(-1), marks=np.zeros(len(grid.cells), np.uint8), ground=ground)
    search.update(found=np.empty(3 * largest, np.int32), stack=np.empty(largest, np.int32), gaps=gaps)
    search.update(result=np.zeros(2, np.int64), is_endless=not isinstance(voxels, SparseVoxels))
    pieces, box = [], 0
    while (box := _next_loose(grid, search, begin=box, end=len(boxes))) < len(boxes):
        points = search.found[: 3 * search.result[0]].reshape(-1, 3).astype(np.int64)
        pieces.append(points[np.lexsort(points.T)])
    return pieces, gaps


def _are_edits(low: Array, high: Array) -> bool:
    """Each lies within one chunk, or within a few that are merged."""
    return bool(
        ((low >= -MAX_COORDINATE) & (low < high) & (high <= MAX_COORDINATE) & (high - low <= 512)).all()
    )


class Crumbler:
    """A sparse tree is searched whole when it is first seen, and after that around its edits.

    A restore has it searched whole again, so a change to what holds it up has to do the same.
    """

    def __init__(self, world: World) -> None:
        self._world = weakref.proxy(world)
        self._watched: dict[int, tuple[Voxels, Edits]] = {}
        self._rules: dict[int, tuple[int, int, bool]] = {}  # As of the last step; the last is `has a Body`.
        self._loaded: dict[str, Array] = {}

    def save_state(self) -> dict[str, Array]:
        """Chunks cannot be searched whole, so the edits that are still to be searched are kept."""
        watched = {e: each[1] for e, each in self._watched.items() if not isinstance(each[0], SparseVoxels)}
        rows = [
            np.insert(boxes.reshape(-1, 6), 0, entity, axis=1)
            for entity, edits in watched.items()
            for boxes in edits.batches
        ]
        edits = np.unique(np.concatenate(rows), axis=0) if rows else np.zeros((0, 7), np.int64)
        return {"watched": np.array(sorted(watched), np.int64), "edits": edits} if watched else {}

    def load_state(self, state: dict[str, Array]) -> None:
        if state:
            watched, edits = state["watched"], state["edits"]
            is_valid = watched.dtype == edits.dtype == np.int64 and (watched.ndim, *edits.shape[1:]) == (1, 7)
            if not (is_valid and _are_edits(edits[:, 1:4], edits[:, 4:])):
                raise ValueError("its edits to crumbling chunks are damaged")
        self._loaded = {name: array.copy() for name, array in state.items()}

    def after_restore(self) -> None:
        """Edits count from now on, so the chunks have to be found at once."""
        world, state, self._watched = self._world, self._loaded, {}
        for entity in state["watched"].tolist() if state else ():
            if world.is_alive(entity) and world.has(entity, Terrain):
                with contextlib.suppress(
                    SerriedError
                ):  # It is for a step to report a name that is not found.
                    if isinstance(
                        voxels := world.assets.resolve(world.get(entity, Terrain).data, Volume), Voxels
                    ):
                        self._watched[entity] = voxels, (edits := voxels._watch_edits(with_loads=False))
                        if len(rows := state["edits"][state["edits"][:, 0] == entity]):
                            edits.note(rows[:, 1:].reshape(-1, 2, 3))

    def update(self, world: World) -> None:
        held: dict[int, int] = {}
        earlier, rules = self._rules, dict[int, tuple[int, int, bool]]()
        for ids, terrain, each in world.query(EntityId, Read[Terrain], Read[Crumbling]):
            columns = each.ground_level, each.max_voxels, world.has(ids, Body)
            rules.update(
                zip(ids.tolist(), zip(*(column.tolist() for column in columns), strict=True), strict=True)
            )
            held.update(
                zip(ids[terrain.data != 0].tolist(), terrain.data[terrain.data != 0].tolist(), strict=True)
            )
        self._rules = rules
        for entity in self._watched.keys() - held.keys():
            del self._watched[entity]
        for entity, number in sorted(held.items()):
            if not isinstance(voxels := world.assets[number], Voxels):
                raise InvalidType(f"entity {entity_name(entity)}: only a Terrain of voxels can be Crumbling")
            known, edits = self._watched.get(entity, (None, None))
            has_new_rules = earlier.get(entity, rules[entity]) != rules[entity]
            if edits is None or known is not voxels or (has_new_rules and isinstance(voxels, SparseVoxels)):
                self._watched[entity] = voxels, voxels._watch_edits(with_loads=False)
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
        # A far edit's chunk has been unloaded since.
        voxels._before_reading(np.concatenate([boxes[:, 0], boxes[:, 1] - 1]) // voxels._blocks.shape)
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
                # It is known to be in one piece.
                self._watched[debris] = piece, piece._watch_edits(with_loads=False)
                self._rules[debris] = int(rules.ground_level), int(rules.max_voxels), True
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
