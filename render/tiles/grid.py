"""Which tile is in each cell, and where the cells are.

Every layout is a lattice of points (u, v), which are the top left corners of the boxes around the cells. An
orthogonal grid has a cell at each point, and the others at every second one, as on a chessboard. So one
search finds the tiles over a pixel in all of them. Lengths are in pixels, with y down.
"""

from __future__ import annotations

import enum
import math
from typing import Any

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array

MAX_CELLS = 1 << 24
MAX_COORDINATE = 1 << 20
NUMBER_MASK = (1 << 28) - 1
BLOCK = 256  # Cells that share a stamp.
LAYOUTS = "orthogonal", "isometric", "staggered", "hexagonal"
STAGGERS = "odd rows", "even rows", "odd columns", "even columns"
DRAW_ORDERS = "right-down", "right-up", "left-down", "left-up"
_MOST_BATCHES = 256


class TileFlip(enum.IntFlag):
    """Bits to add to a tile's number, as in Tiled. `DIAGONAL` swaps x and y, before the other two flips.

    In a hexagonal grid `DIAGONAL` turns the tile 60 degrees clockwise instead, and `TURN_120` twice as far.
    """

    X = 1 << 31
    Y = 1 << 30
    DIAGONAL = 1 << 29
    TURN_120 = 1 << 28


class TileGrid(Asset):
    """Rows of tile numbers, from the top; or a stack of such, for cells that hold several tiles.

    `cells` stays as it was given, and `tiles` follows `sr.set_tiles`. `first` is the column and row of the
    first cell. `side` is the length of a hexagon's side, and `skew` how far each row is moved to the right
    and each column down.

    >>> sr.TileGrid([[0, 1, 2]], cell_size=(8, 8)).size
    (3, 1)
    """

    cells: Any
    cell_size: Any = (16, 16)
    layout: str = "orthogonal"
    stagger: str = "odd rows"
    side: float = 0.0
    skew: Any = (0, 0)
    first: Any = (0, 0)
    draw_order: str = "right-down"

    def check(self) -> None:
        is_stack = getattr(self.cells, "ndim", 2) == 3
        self.cells = checks.frozen_array("TileGrid.cells", self.cells, np.uint32, *[None] * (2 + is_stack))
        checks.whole_number("the number of a TileGrid's cells", self.cells.size, 1, MAX_CELLS)
        self.cell_size = checks.size("TileGrid.cell_size", self.cell_size, 1 << 16)
        for name, known in ("layout", LAYOUTS), ("stagger", STAGGERS), ("draw_order", DRAW_ORDERS):
            checks.choice(f"TileGrid.{name}", getattr(self, name), known)
        self.side = checks.number("TileGrid.side", self.side, 0, 1 << 16)
        self.skew = tuple(checks.frozen_array("TileGrid.skew", self.skew, np.float32, 2).tolist())
        self.first = tuple(checks.frozen_array("TileGrid.first", self.first, np.int32, 2).tolist())
        checks.whole_number("the farthest of TileGrid.first", max(map(abs, self.first)), 0, MAX_COORDINATE)
        (a, b), (c, d) = lattice_of(self).tolist()
        if abs(a * d - b * c) < 1e-3:
            raise InvalidValue("the TileGrid's cells have no area")
        self._now = self.cells  # It is copied at the first edit.
        self._edited: list[Array] = []  # The places that may differ from `cells`.
        self._edits, self._stamps = 0, np.zeros(-(-self.cells.size // BLOCK), np.int64)

    @property
    def size(self) -> tuple[int, int]:
        """Its columns and rows."""
        return self.cells.shape[-1], self.cells.shape[-2]

    @property
    def tiles(self) -> Array:
        """The cells as they are now, read-only."""
        view = self._now.view()
        view.flags.writeable = False
        return view

    def _stack(self) -> Array:
        return self._now.reshape(-1, *self.cells.shape[-2:])

    def _write(self, places: Array, tiles: Array) -> Array:
        """Returns the places that changed."""
        is_changed = self._now.reshape(-1)[places] != tiles
        if not is_changed.any():
            return places[:0]
        if self._now is self.cells:
            self._now = self.cells.copy()
        self._now.reshape(-1)[places], places = tiles, places[is_changed]
        self._edits += 1
        self._stamps[places // BLOCK] = self._edits
        self._edited.append(places)
        if len(self._edited) > _MOST_BATCHES:
            self._differing()
        return places

    def _differing(self) -> Array:
        places = np.unique(np.concatenate([np.zeros(0, np.int64), *self._edited]))
        self._edited = [places[self._now.reshape(-1)[places] != self.cells.reshape(-1)[places]]]
        return self._edited[0]

    def save_state(self) -> dict[str, Array]:
        """Only the edits, so that a snapshot does not grow with the map."""
        places = self._differing()
        return {"places": places, "tiles": self._now.reshape(-1)[places]}

    def load_state(self, state: dict[str, Array]) -> None:
        """Take back the edits since, and make those of the state."""
        places = np.asarray(state.get("places", ()), np.int64)
        tiles = np.asarray(state.get("tiles", ()), np.uint32)
        if (
            places.ndim != 1
            or places.shape != tiles.shape
            or ((places < 0) | (places >= self.cells.size)).any()
        ):
            raise ValueError("the edits of a TileGrid are not within it")
        undone = np.setdiff1d(self._differing(), places)
        self._write(np.append(undone, places), np.append(self.cells.reshape(-1)[undone], tiles))


def staggered_axis(grid: TileGrid) -> str | None:
    return grid.stagger.split()[1] if grid.layout in ("staggered", "hexagonal") else None


def lattice_of(grid: TileGrid) -> Array:
    """The step of u, and the step of v."""
    width, height = grid.cell_size
    if grid.layout == "orthogonal":
        return np.array([(width, grid.skew[1]), (grid.skew[0], height)], float)
    if grid.layout == "isometric":
        return np.diag([width / 2, height / 2])
    side = grid.side * (grid.layout == "hexagonal")
    across, down = (0, side) if staggered_axis(grid) == "rows" else (side, 0)
    return np.diag([(width - across) // 2 + across, (height - down) // 2 + down]).astype(float)


def to_lattice(grid: TileGrid, columns: Any, rows: Any) -> tuple[Any, Any]:
    axis, even = staggered_axis(grid), grid.stagger.startswith("even")
    if axis == "rows":
        return 2 * columns + (rows + even) % 2, rows
    if axis == "columns":
        return columns, 2 * rows + (columns + even) % 2
    return (columns - rows, columns + rows) if grid.layout == "isometric" else (columns, rows)


def corners_of(grid: TileGrid, columns: Any, rows: Any) -> Array:
    """The top left of the box around each cell."""
    (u, v), steps = to_lattice(grid, np.asarray(columns), np.asarray(rows)), lattice_of(grid)
    return np.multiply.outer(u, steps[0]) + np.multiply.outer(v, steps[1])


def outer_cells(first: Any, size: Any) -> tuple[Array, Array]:
    """Columns and rows that include the farthest in every direction."""
    picks = [np.clip([0, 1, n - 2, n - 1], 0, n - 1) + at for n, at in zip(size, first, strict=True)]
    return picks[0].repeat(4), np.tile(picks[1], 4)


def cells_under(grid: TileGrid, points: Array) -> tuple[Array, Array]:
    (a, b), (c, d) = lattice_of(grid).tolist()
    x, y = np.moveaxis(points - np.divide(grid.cell_size, 2), -1, 0)
    u, v = (x * d - y * c) / (a * d - b * c), (y * a - x * b) / (a * d - b * c)
    if not (axis := staggered_axis(grid)):
        u, v = ((u + v) / 2, (v - u) / 2) if grid.layout == "isometric" else (u, v)
        return np.floor(u + 0.5).astype(np.int64), np.floor(v + 0.5).astype(np.int64)
    # It is between two lines of cells, and the slanted edge between the nearest of each decides.
    along, across = (u, v) if axis == "rows" else (v, u)
    line = np.floor(across).astype(np.int64)
    shift = (line + grid.stagger.startswith("even")) % 2
    place = np.floor((along - shift) / 2 + 0.5).astype(np.int64)
    pitch = d if axis == "rows" else a
    side = grid.side * (grid.layout == "hexagonal") / pitch
    is_next = across - line > side / 2 + (1 - side) * (1 - abs(along - shift - 2 * place))
    place = np.where(is_next, np.floor((along - 1 + shift) / 2 + 0.5).astype(np.int64), place)
    return (place, line + is_next) if axis == "rows" else (line + is_next, place)


def placement(grid: TileGrid, size: Any, offset: Any, flips: int) -> tuple[Array, int, tuple[int, int]]:
    """A tile's middle from its cell's corner, its clockwise degrees, and the mirroring before them."""
    (width, height), is_diagonal = size, bool(flips & TileFlip.DIAGONAL)
    x, y = (-1 if flips & each else 1 for each in (TileFlip.X, TileFlip.Y))
    if grid.layout == "hexagonal":
        degrees = 60 * is_diagonal + 120 * bool(flips & TileFlip.TURN_120)
    elif degrees := 90 * is_diagonal:
        x, y, width, height = y, -x, height, width
    return np.add(offset, (width / 2, grid.cell_size[1] - height / 2)), degrees, (x, y)


def reach_of(grid: TileGrid, sizes: Array, offsets: Array, is_turned: bool) -> Array:
    """The box around some tiles, from the corner of a cell."""
    if not len(sizes):
        return np.zeros(4)
    margin = np.zeros((1, 1))
    if is_turned and grid.layout == "hexagonal":
        margin = (np.hypot(*sizes.T)[:, None] - sizes) / 2
    elif is_turned:
        sizes = sizes.max(axis=1, keepdims=True).repeat(2, axis=1)
    low = np.add(offsets, (0, grid.cell_size[1])) - sizes * (0, 1)
    return np.append((low - margin).min(axis=0), (low + sizes + margin).max(axis=0))


def cos_sin(degrees: float) -> tuple[float, float]:
    """Rounded, so that they are the same on any platform and exact at right angles."""
    return round(math.cos(math.radians(degrees)), 9) + 0.0, round(math.sin(math.radians(degrees)), 9) + 0.0
