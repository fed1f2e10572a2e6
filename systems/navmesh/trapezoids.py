"""Covers a tile's floor with trapezoids, each a stack of rows with a straight line down either side.

The lines stay within the rows, so no polygon comes nearer a wall than its cells do. A polygon need not be
flat: one that is not keeps the height of each cell.
"""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.primitives import clear_record, extend, scratch, sqrt
from serried.kernels.records import Array, Record, Workspace, fixed, span
from serried.kernels.scalars import f32, i32, i64
from serried.systems.navmesh.floors import EAST, NORTH, WEST, FloorCells
from serried.systems.navmesh.graph import Trapezoid
from serried.systems.navmesh.heightfield import FAR, TILE, Heightfield

_MOST_LOSS = 1.2  # In cells: how much floor a side may leave out.
_LEAST_PORTAL = 0.25  # And what a portal keeps on each side of its middle.
_PATIENCE = 4  # Rows that are tried after one that does not fit.


class RowOfCells(Record):
    """Cells side by side, from x = `left` up to `right`. The pairs are for its north and its south."""

    first: i32
    z: i32
    left: i32
    right: i32
    is_covered: i32
    beyond: i32  # A cell to the south.
    openings = fixed(i32, 2)  # How many other rows it meets.
    keep_from = fixed(f32, 2)  # What a polygon that ends here has to keep, to meet them all.
    keep_to = fixed(f32, 2)


class TileCover(Workspace):
    runs = span(RowOfCells)
    polygons = span(Trapezoid)
    count: i64
    heights = span(f32)
    height_count: i64


@inline
def _find_openings(floors: FloorCells, run: RowOfCells, end: int) -> None:
    at, since = i64(run.first), -1
    run.openings[end], run.keep_from[end], run.keep_to[end] = 0, FAR, -FAR
    for x in range(run.left, run.right + 1):
        other = i64(floors.cells[at].beside[NORTH + end]) if x < run.right else 0
        if floors.cells[other].run >= 0:
            since, run.beyond = x if since < 0 else since, other
        elif since >= 0:
            run.keep_from[end] = min(run.keep_from[end], 0.5 * f32(since + x) - _LEAST_PORTAL)
            run.keep_to[end], since = 0.5 * f32(since + x) + _LEAST_PORTAL, -1
            run.openings[end] += 1
        at = i64(floors.cells[at].beside[EAST])


@inline
def _list_runs(field: Heightfield, floors: FloorCells, cover: TileCover) -> int:
    cells, count = floors.cells, 0
    for z in range(TILE):
        for x in range(TILE):
            column = (z + field.border) * field.width + x + field.border
            for first in range(floors.starts[column], floors.starts[column + 1]):
                if cells[first].run < 0 or (x and cells[cells[first].beside[WEST]].run >= 0):
                    continue
                extend(cover, count + 1, "runs")
                run, at, right = cover.runs[count], i64(first), x
                while right < TILE and cells[at].run >= 0:
                    cells[at].run, right = count, right + 1
                    at = i64(cells[at].beside[EAST])
                run.first, run.z, run.left, run.right, run.is_covered = first, z, x, right, False
                for end in range(2):
                    _find_openings(floors, run, end)
                count += 1
    return count


@inline
def _fit(edges: Array, rows: int) -> tuple[float, float, bool]:
    """A line that is at or above the edge of each row: its two ends, and whether it is close to them all."""
    slope, least, most = (edges[rows - 1] - edges[0]) / f32(max(rows - 1, 1)), FAR, -FAR
    lowest, highest = FAR, -FAR
    for row in range(rows):
        level = edges[row] - slope * (f32(row) + 0.5)
        least, most = min(least, level), max(most, level)
        lowest, highest = min(lowest, edges[row]), max(highest, edges[row])
    start = most + 0.5 * abs(slope)
    if highest <= start + 0.5 * slope * f32(rows):  # A line along z loses less.
        return highest, highest, highest - lowest <= _MOST_LOSS
    return start, start + slope * f32(rows), start - least <= _MOST_LOSS * sqrt(1.0 + slope * slope)


@inline
def _keeps_openings(run: RowOfCells, end: int, left: float, right: float) -> bool:
    return left <= run.keep_from[end] and right >= run.keep_to[end] and right - left >= _LEAST_PORTAL


@inline
def _grow(floors: FloorCells, cover: TileCover, stack: Array, polygon: Trapezoid) -> int:
    """From the run `stack[0]`. It sets the sides, in cells, and returns the number of rows."""
    lefts, rights, top = scratch(f32, TILE), scratch(f32, TILE), cover.runs[stack[0]]
    run, rows, best = top, 0, 0
    while rows < best + _PATIENCE:
        lefts[rows], rights[rows], rows = f32(run.left), -f32(run.right), rows + 1
        (left0, left1, fits_left), (right0, right1, fits_right) = _fit(lefts, rows), _fit(rights, rows)
        is_open = _keeps_openings(top, 0, left0, -right0) and _keeps_openings(run, 1, left1, -right1)
        if rows == 1 or (fits_left and fits_right and is_open):
            best, polygon.left0, polygon.left1, polygon.right0, polygon.right1 = (
                rows,
                left0,
                left1,
                -right0,
                -right1,
            )
        if run.z == TILE - 1 or run.openings[1] != 1:
            break
        stack[rows] = floors.cells[run.beyond].run
        run = cover.runs[stack[rows]]
        # A side is on the tile's edge all the way or not at all, so that it can meet the next tile.
        is_alike = (run.left == 0) == (top.left == 0) and (run.right == TILE) == (top.right == TILE)
        if run.openings[0] != 1 or run.is_covered or not is_alike:
            break
    return best


@inline
def _keep_heights(floors: FloorCells, cover: TileCover, stack: Array, polygon: Trapezoid) -> None:
    left, right, low, high = TILE, 0, FAR, -FAR
    for row in range(polygon.rows):
        run = cover.runs[stack[row]]
        left, right, run.is_covered = min(left, i64(run.left)), max(right, i64(run.right)), True
    extend(cover, cover.height_count + TILE * TILE, "heights")
    end = cover.height_count
    for row in range(polygon.rows):
        run = cover.runs[stack[row]]
        cell = floors.cells[run.first]
        for x in range(left, right):
            cover.heights[end], low, high, end = cell.y, min(low, cell.y), max(high, cell.y), end + 1
            if run.left <= x < run.right - 1:
                cell = floors.cells[cell.beside[EAST]]
    polygon.cell_x, polygon.columns, polygon.low, polygon.high = left, right - left, low, high
    if high - low > 1e-3:
        polygon.heights, cover.height_count = cover.height_count, end
    else:
        polygon.columns = 0


@driver
def cover_floors(field: Heightfield, floors: FloorCells, cover: TileCover, begin: int, end: int) -> None:
    """The polygons come in order of their least z."""
    stack, cell = scratch(i32, TILE), field.cell
    x, z = field.first_x + field.border, field.first_z + field.border
    cover.count = cover.height_count = 0
    for first in range(_list_runs(field, floors, cover)):
        if cover.runs[first].is_covered:
            continue
        extend(cover, cover.count + 1, "polygons")
        polygon, stack[0] = cover.polygons[cover.count], first
        clear_record(polygon)
        polygon.rows = _grow(floors, cover, stack, polygon)
        _keep_heights(floors, cover, stack, polygon)
        polygon.cell_x, polygon.cell_z = polygon.cell_x + x, cover.runs[first].z + z
        polygon.z0, polygon.z1 = f32(polygon.cell_z) * cell, f32(polygon.cell_z + polygon.rows) * cell
        polygon.left0, polygon.left1 = (polygon.left0 + f32(x)) * cell, (polygon.left1 + f32(x)) * cell
        polygon.right0, polygon.right1 = (polygon.right0 + f32(x)) * cell, (polygon.right1 + f32(x)) * cell
        cover.count += 1
