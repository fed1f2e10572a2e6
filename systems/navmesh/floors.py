"""Where in a heightfield an agent can stand: on a level span, with headroom, its radius from any edge."""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.primitives import reserve, sqrt
from serried.kernels.records import Record, Workspace, fixed, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3
from serried.systems.collision.geometry.convex import largest
from serried.systems.navmesh.heightfield import FAR, Heightfield

WEST, EAST, NORTH, SOUTH = range(4)  # Toward -x, +x, -z and +z. A side's opposite is `side ^ 1`.
_DISTANT = 1000


class FloorCell(Record):
    y: f32
    ceiling: f32
    beside = fixed(i32, 4)  # By side: the cell to which one can walk, or 0.
    gap: i32  # Along its row, the cells to one that touches an edge.
    run: i32  # -1 if an agent does not fit. Else it is for `trapezoids` to use.


class FloorCells(Workspace):
    """In the order of their columns, and upward in each. Cell 0 stands for none, and has no neighbours."""

    cells = span(FloorCell)
    starts = span(i32)  # By column, and one more.


@inline
def _join(field: Heightfield, floors: FloorCells, at: int, column: int, side: int) -> None:
    cell = floors.cells[at]
    for other in range(floors.starts[column], floors.starts[column + 1]):
        near = floors.cells[other]
        headroom = min(cell.ceiling, near.ceiling) - max(cell.y, near.y)
        if abs(cell.y - near.y) <= field.climb and headroom >= field.height - field.rise:
            cell.beside[side], near.beside[side ^ 1] = other, at


@inline
def _list_cells(field: Heightfield, floors: FloorCells) -> int:
    count = 1
    for z in range(field.width):
        for x in range(field.width):
            column = z * field.width + x
            floors.starts[column], at = count, i64(field.heads[column])
            while at >= 0:
                solid = field.spans[at]
                at = i64(solid.above)
                if solid.high - solid.floor > field.climb or solid.high >= FAR or solid.floor <= -FAR:
                    continue
                cell = floors.cells[count]
                cell.y = solid.floor if solid.high - solid.floor <= field.rise else solid.high
                cell.ceiling = field.spans[at].low if at >= 0 else FAR
                cell.beside[WEST] = cell.beside[EAST] = cell.beside[NORTH] = cell.beside[SOUTH] = 0
                point = Vec3(f32(field.first_x + x) + 0.5, 0.0, f32(field.first_z + z) + 0.5) * field.cell
                point += Vec3(0.0, cell.y, 0.0)
                cell.run = 0 if max(largest(field.low - point), largest(point - field.high)) <= 0.0 else -1
                if x:
                    _join(field, floors, count, column - 1, WEST)
                if z:
                    _join(field, floors, count, column - field.width, NORTH)
                count += 1
    floors.starts[field.width * field.width] = count
    return count


@inline
def _is_too_high(field: Heightfield, floors: FloorCells, cell: FloorCell, side: int) -> bool:
    """Whether its two neighbours along an axis differ by more than one step and the slope around them."""
    before, after = floors.cells[cell.beside[side]], floors.cells[cell.beside[side ^ 1]]
    excess = abs(before.y - after.y) - field.climb
    if excess <= 0.0:
        return False
    slope = abs(floors.cells[before.beside[side]].y - before.y) * (before.beside[side] != 0)
    slope += abs(floors.cells[after.beside[side ^ 1]].y - after.y) * (after.beside[side ^ 1] != 0)
    return excess > min(slope, field.rise)


@inline
def _touches_edge(field: Heightfield, floors: FloorCells, cell: FloorCell) -> bool:
    """Even by a corner. Steps with no tread between them are an edge too."""
    west, east = floors.cells[cell.beside[WEST]], floors.cells[cell.beside[EAST]]
    north, south = floors.cells[cell.beside[NORTH]], floors.cells[cell.beside[SOUTH]]
    least = min(west.beside[NORTH], west.beside[SOUTH], east.beside[NORTH], east.beside[SOUTH])
    least = min(least, north.beside[WEST], north.beside[EAST], south.beside[WEST], south.beside[EAST])
    return least == 0 or _is_too_high(field, floors, cell, WEST) or _is_too_high(field, floors, cell, NORTH)


@inline
def _gain(floors: FloorCells, cell: FloorCell, side: int) -> float:
    """Across the cell, along an axis. A lone step is no slope."""
    before, after = floors.cells[cell.beside[side]], floors.cells[cell.beside[side ^ 1]]
    return min(abs(before.y - cell.y), abs(after.y - cell.y))


@inline
def _bumps_head(field: Heightfield, floors: FloorCells, at: int) -> bool:
    """On what overhangs lower ground nearby. The agent is a capsule, which a slope also lifts."""
    cells, cell, radius = floors.cells, floors.cells[at], field.radius
    x, z = _gain(floors, cell, WEST) / field.cell, _gain(floors, cell, NORTH) / field.cell
    lift = radius * (sqrt(1.0 + x * x + z * z) - 1.0) + x + z  # In cells, with one to spare uphill.
    shoulders = cell.y + field.height + (lift - radius) * field.cell - 1e-3
    for quarter in range(4):
        row, across = at, 0.0
        while row and across < radius:
            other, room, along = row, radius * radius - across * across, 0.0
            while other and along * along < room:
                if cells[other].ceiling < shoulders + sqrt(room - along * along) * field.cell:
                    return True
                other, along = i64(cells[other].beside[WEST + (quarter & 1)]), along + 1.0
            row, across = i64(cells[row].beside[NORTH + (quarter >> 1)]), across + 1.0
    return False


@inline
def _mind_ceilings(field: Heightfield, floors: FloorCells, count: int) -> None:
    """Only where the floor falls away, and in tiles with a ceiling low enough to matter."""
    cells, least = floors.cells, FAR
    for at in range(1, count):
        least = min(least, cells[at].ceiling - cells[at].y)
    for at in range(1, count if least < field.height + field.radius * field.rise + field.climb else 0):
        cell, lowest = cells[at], FAR
        for side in range(4):
            lowest = min(lowest, cells[cell.beside[side]].y)
        if cell.run >= 0 and lowest < cell.y - 1e-3 and _bumps_head(field, floors, at):
            cell.run = -1


@driver
def find_floors(field: Heightfield, floors: FloorCells, begin: int, end: int) -> None:
    """The erosion is by exact distance, along rows and then across them."""
    reserve(floors, field.count + 1, "cells")
    cells, count = floors.cells, _list_cells(field, floors)
    none = cells[0]
    none.y, none.gap, none.run = 0.0, 0, -1
    none.beside[WEST] = none.beside[EAST] = none.beside[NORTH] = none.beside[SOUTH] = 0
    for at in range(1, count):
        cell = cells[at]
        cell.gap = (
            0 if _touches_edge(field, floors, cell) else min(cells[cell.beside[WEST]].gap + 1, _DISTANT)
        )
    for at in range(count - 1, 0, -1):
        cell = cells[at]
        cell.gap = min(cell.gap, cells[cell.beside[EAST]].gap + 1)
        room = field.radius * field.radius - f32(cell.gap * cell.gap)
        if room <= 0.0:
            continue
        for side in range(NORTH, SOUTH + 1):
            other, across = at, 0
            while other and f32(across * across) < room:
                cells[other].run = -1
                other, across = i64(cells[other].beside[side]), across + 1
    _mind_ceilings(field, floors, count)
