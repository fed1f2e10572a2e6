"""A world's tile layers on the GPU: one rectangle for each, whose pixels look up their own tiles."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Time, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, derived
from serried.kernels.records import Array
from serried.render.cameras.camera import axes_of
from serried.render.drawing import layouts
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.pipelines import PassKind, plain_pipeline
from serried.render.gpu import Gpu
from serried.render.scene.changes import Changes, Follower
from serried.render.scene.inheritance import inherited_visibility
from serried.render.tiles.components import TileLayer
from serried.render.tiles.grid import (
    BLOCK,
    NUMBER_MASK,
    TileGrid,
    lattice_of,
    outer_cells,
    reach_of,
    staggered_axis,
    to_lattice,
)
from serried.render.tiles.tileset import Tileset
from serried.systems.colors import to_linear
from serried.systems.transform.interpolation import drawn_transform

WATCHED: tuple[type, ...] = (TileLayer,)
MAX_OVERLAP = 4096  # Cells whose tiles could be over one pixel. Each is looked at.
# `Tile` and `Layer` of tiles.wgsl.
_TILE = np.dtype([("size", "2f4"), ("offset", "2f4"), ("frame", "4u2"), ("opacity", "f4"), ("spare", "u4")])
_LAYER = np.dtype(
    [
        *(("origin", "3f4"), ("max_distance", "f4"), ("across", "3f4"), ("layers", "u4")),
        *(("down", "3f4"), ("number", "u4"), ("color", "4f4"), ("lattice", "4f4"), ("reach", "4f4")),
        *(("parallax", "4f4"), ("points", "4i4"), ("cells", "4i4"), ("direction", "2i4"), ("even", "i4")),
        *(("stack", "f4"), ("cell_height", "f4"), ("behind", "f4"), ("tile_count", "u4")),
        ("entity_index", "u4"),
    ]
)


class _TileTable:
    """A tileset's `Tile` rows of tiles.wgsl. An animated tile's row is that of its present frame."""

    def __init__(self, gpu: Gpu, tileset: Tileset) -> None:
        self._gpu, self._rows, own = gpu, np.zeros(len(tileset) + 1, _TILE), slice(1, None)
        self._rows["size"][own], self._rows["offset"][own] = tileset.sizes, tileset.offsets
        self._rows["frame"][own], self._rows["opacity"][own] = tileset.sheet.frames, tileset.opacities
        self.buffer = gpu.buffer_of("a tileset", self._rows.view(np.uint8), "STORAGE")
        self._animated = np.array(sorted(tileset.animations), np.int64)
        steps = [tileset.animations[each] for each in self._animated.tolist()]
        self._frames = np.array([tile for each in steps for tile, _ in each], np.int64)
        # In microseconds, with all the animations end to end.
        self._ends = (
            np.rint([seconds * 1e6 for each in steps for _, seconds in each]).astype(np.int64).cumsum()
        )
        borders = np.append(0, self._ends)[np.cumsum([0, *map(len, steps)])]
        self._starts, self._periods = borders[:-1], np.maximum(np.diff(borders), 1)
        self._shown = self._animated
        self._frames_of = {tile: [each for each, _ in own] for tile, own in tileset.animations.items()}

    def animate(self, seconds: float) -> None:
        if not len(self._animated):
            return
        shown = self._frames[
            self._ends.searchsorted(self._starts + round(seconds * 1e6) % self._periods, "right")
        ]
        if len(changed := self._animated[shown != self._shown]):
            sources, self._shown = np.arange(changed[0], changed[-1] + 1), shown
            is_within = (self._animated >= changed[0]) & (self._animated <= changed[-1])
            sources[self._animated[is_within] - changed[0]] = shown[is_within]
            self._gpu.write(self.buffer, self._rows[sources].view(np.uint8), int(changed[0]) * _TILE.itemsize)

    def rows_of(self, used: Array) -> Array:
        """Of some tiles, and of all their frames."""
        tiles = used[(used > 0) & (used < len(self._rows))].tolist()
        return self._rows[tiles + [frame for tile in tiles for frame in self._frames_of.get(tile, ())]]


class _CellBuffer:
    def __init__(self, gpu: Gpu, grid: TileGrid) -> None:
        self._gpu, self._edits = gpu, grid._edits
        self.buffer = gpu.buffer_of("a tile layer's cells", grid.tiles, "STORAGE")
        # The tiles that it has ever held, and whether any was turned.
        self.used, self.is_turned = np.zeros(0, np.int64), False
        self._note(grid.tiles.reshape(-1))

    def _note(self, tiles: Array) -> None:
        present = np.flatnonzero(np.bincount(np.minimum(tiles & NUMBER_MASK, 1 << 21)))
        is_turned = self.is_turned or bool(np.bitwise_or.reduce(tiles) >> 28 & 3)
        if is_turned != self.is_turned or not np.isin(present, self.used).all():
            self.used, self.is_turned = np.union1d(self.used, present), is_turned

    def update(self, grid: TileGrid) -> None:
        if grid._edits == self._edits:
            return
        edges = np.flatnonzero(np.diff(grid._stamps > self._edits, prepend=False, append=False)) * BLOCK
        runs = [(start, grid.tiles.reshape(-1)[start:stop]) for start, stop in edges.reshape(-1, 2).tolist()]
        for start, tiles in runs:
            self._gpu.write(self.buffer, tiles, 4 * start)
        self._note(np.concatenate([tiles for _, tiles in runs]))
        self._edits = grid._edits


class TileCloud:
    def __init__(self, gpu: Gpu, entity: int) -> None:
        self._gpu, self.entity, self._uniform = gpu, entity, Mirror(gpu, "a tile layer", "UNIFORM")
        self._row: Any = np.zeros(1, _LAYER)[0]
        self._row["entity_index"] = entity & INDEX_MASK
        self._bound: tuple[Any, ...] = ()
        self._used: Any = None

    def place(self, own: Any, pose: Any, at: int, layers: int, max_distance: float) -> None:
        """From one row of each of the arrays."""
        self.position, self.order = pose.position[at], int(own.order[at])
        self.grid, self.tileset = own.grid[at], own.tileset[at]
        self._axes = np.array(axes_of(pose.rotation[at])).T[:2] * pose.scale[at, :2, None]
        self._scale, self._repeat, row = float(own.pixels_per_unit[at]), own.repeat[at].tolist(), self._row
        anchor = self.position + own.parallax_origin[at] @ self._axes
        row["origin"], row["layers"], row["max_distance"] = self.position, layers, max_distance
        row["color"], row["parallax"] = to_linear(own.color[at]), (*(1 - own.parallax[at]), *anchor[:2])
        row["behind"], self._used = self.order < 0, None

    def update(self, grid: TileGrid, tileset: Tileset, seconds: float, number: int) -> None:
        gpu, texture = self._gpu, tileset.sheet.texture
        cells = derived(grid, gpu, lambda: _CellBuffer(gpu, grid))
        tables = derived(tileset, gpu, dict[int, _TileTable])
        if (version := tileset.sheet.version) not in tables:
            tables.clear()
            tables[version] = _TileTable(gpu, tileset)
        cells.update(grid)
        (table := tables[version]).animate(seconds)
        bound = cells.buffer, table.buffer, *gpu.sampled(texture, is_2d=True)
        if is_stale := cells.used is not self._used or bound != self._bound:
            self._describe(grid, table.rows_of(cells.used), cells.is_turned, texture.smooth)
            self._row["tile_count"], self._used = len(tileset), cells.used
        if is_stale or number != self._row["number"]:
            self._row["number"] = number
            self._uniform.send(self._row.tobytes())
        if bound != self._bound:
            layout, unused = layouts.group_layout(gpu, layouts.BILLBOARDS), layouts.blank_surfaces(gpu)
            self._bound, self._group = bound, gpu.bind(layout, self._uniform.buffer, *bound, unused)

    def _describe(self, grid: TileGrid, tiles: Array, is_turned: bool, is_smooth: bool) -> None:
        reach = reach_of(grid, tiles["size"], tiles["offset"], is_turned)
        is_snug = grid.layout == "orthogonal" and not any(grid.skew) and len(grid._stack()) == 1
        is_snug &= (tiles["size"] == grid.cell_size).all() and reach.tolist() == [0, 0, *grid.cell_size]
        row, steps, axis = self._row, lattice_of(grid), staggered_axis(grid)
        points = np.array(to_lattice(grid, *outer_cells(grid.first, grid.size))).T
        repeat = [each and grid.layout == "orthogonal" for each in self._repeat]
        row["across"], row["down"] = axes = self._axes * [[1], [-1]] / (self._scale or grid.cell_size[0])
        row["lattice"], row["reach"], row["cell_height"] = steps.ravel(), reach, grid.cell_size[1]
        row["points"], row["cells"] = (*points.min(axis=0), *points.max(axis=0)), (*grid.first, *grid.size)
        row["even"], row["stack"] = bool(axis) and grid.stagger.startswith("even"), len(grid._stack())
        row["direction"] = -1 if "left" in grid.draw_order else 1, -1 if "up" in grid.draw_order else 1
        over = (reach[2:] - reach[:2]) @ abs(np.linalg.inv(steps))
        overlap = np.where(repeat, over, np.minimum(over, np.ptp(points, axis=0) + 1)).prod() * row["stack"]
        if overlap > MAX_OVERLAP:
            raise InvalidValue(
                f"entity {entity_name(self.entity)}: its tiles are so much larger than its cells that "
                f"{overlap:,.0f} could overlap, and the limit is {MAX_OVERLAP:,}"
            )
        wanted = {
            "SMOOTH": is_smooth,
            "REPEAT_X": repeat[0],
            "REPEAT_Y": repeat[1],
            grid.layout.upper(): True,
        }
        wanted |= {"SNUG": is_snug, "ROWS": axis == "rows", "COLUMNS": axis == "columns"}
        self._defines = [name for name, is_wanted in wanted.items() if is_wanted]
        corners = points @ steps
        low, high = corners.min(axis=0) + reach[:2], corners.max(axis=0) + reach[2:]
        self.sphere = self.position + (low + high) / 2 @ axes, float(np.linalg.norm((high - low) / 2 @ axes))

    def record(self, into: PassCommands, kind: PassKind, depth: Any) -> None:
        into.set_pipeline(plain_pipeline(self._gpu, "tiles.wgsl", kind, "BLEND", *self._defines))
        into.set_bind_group(1, self._group)
        into.draw(6)


class TileDraws:
    def __init__(self, gpu: Gpu, world: World, changes: Changes) -> None:
        self._gpu, self._world, self._follower = gpu, world, Follower(world, changes, TileLayer)
        self.clouds: list[TileCloud] = []
        self.entity = np.full(0, NO_ENTITY)  # Of each cloud.

    def update(self, first_number: int) -> None:
        """The ENTITIES pass numbers the layers from `first_number`."""
        if self._follower.is_stale():
            self._place()
            self._follower.settle()
        if self.clouds:
            resolve, seconds = self._world.assets.resolve, self._world.resource(Time).elapsed
            for number, cloud in enumerate(self.clouds, first_number):
                cloud.update(resolve(cloud.grid, TileGrid), resolve(cloud.tileset, Tileset), seconds, number)

    def _place(self) -> None:
        world, known = self._world, {each.entity: each for each in self.clouds}
        ids, self.clouds = world.query(TileLayer).ids(), []
        if len(ids := ids[np.argsort(ids & INDEX_MASK)]):
            own: Any = world.read(ids, TileLayer)
            pose = drawn_transform(world, ids)
            layers, distances = inherited_visibility(world, ids)
            for at, entity in enumerate(ids.tolist()):
                if layers[at] and own.grid[at] is not None and own.tileset[at] is not None:
                    self.clouds.append(cloud := known.get(entity) or TileCloud(self._gpu, entity))
                    cloud.place(own, pose, at, layers[at], distances[at])
        self.entity = np.array([each.entity for each in self.clouds], np.int64)

    def spheres(self) -> list[Any]:
        """Pairs of centres and radii, of spheres around what is shown."""
        return [(each.sphere[0][None], np.array([each.sphere[1]])) for each in self.clouds]
