"""What is solid in each column of a tile, as in Recast. No result depends on the order of the shapes."""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.maths import lerp
from serried.kernels.primitives import extend, floor_to_int, maximum, minimum
from serried.kernels.records import Record, Workspace, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec3

TILE = 64  # Cells along a tile's side.
FAR = 1e9
SOLID, SHEET, GROUND = range(3)  # A face is part of a convex solid, has no thickness, or has earth below.
_GRAZE = 0.01  # In cells. A face that reaches no further into a column leaves it free.
_EARTH = 10.0


class SolidSpan(Record):
    """Spans with no headroom between them are one."""

    low: f32
    high: f32
    floor: f32  # The highest face in it that is level enough to stand on, or -FAR.
    above: i32  # The next span in the column, or -1.


class Heightfield(Workspace):
    """A tile and a border around it. Columns are numbered row by row, x first."""

    cell: f32
    height: f32
    climb: f32  # The most by which neighbouring floors may differ.
    rise: f32  # What the steepest floor gains across a cell's diagonal.
    least_up: f32  # The cosine of its slope.
    radius: f32  # In cells.
    low: Vec3  # The mesh's bounds.
    high: Vec3
    border: i64
    width: i64
    first_x: i64  # Of column 0, in cells from the world's origin.
    first_z: i64
    heads = span(i32)
    spans = span(SolidSpan)
    count: i64
    solid = span(SolidSpan)  # By column: the convex solid in hand, which has reached these columns.
    solid_from = span(i64)  # By row.
    solid_to = span(i64)
    face = span(Vec3)  # The convex polygon in hand: x and z are in cells from column 0, and y in metres.
    normal: Vec3
    row = span(SolidSpan)  # By x: that polygon, within one row.


@inline
def add_span(field: Heightfield, column: int, low: float, high: float, floor: float) -> None:
    """There must be room for one more."""
    spans, below, at = field.spans, -1, i64(field.heads[column])
    while at >= 0 and low - spans[at].high >= field.height:
        below, at = at, i64(spans[at].above)
    place = -1
    while at >= 0 and spans[at].low - high < field.height:
        old = spans[at]
        low, high, floor = min(low, old.low), max(high, old.high), max(floor, old.floor)
        place, at = at, i64(old.above)
    if place < 0:
        place = field.count
        field.count += 1
    new = spans[place]
    new.low, new.high, new.floor, new.above = low, high, floor, at
    if below < 0:
        field.heads[column] = place
    else:
        spans[below].above = place


@inline
def _cells(low: float, high: float, facing: float, width: int) -> tuple[int, int]:
    """The first and last that a range reaches. A wall on the line between two belongs to the one behind."""
    low, high = minimum(maximum(low, -2.0), f32(width + 2)), minimum(maximum(high, -2.0), f32(width + 2))
    first, last = floor_to_int(low + _GRAZE), floor_to_int(high - _GRAZE)
    if first > last:
        first = last = last if facing > 0.0 else first
    return first, last


@inline
def _scan(field: Heightfield, a: Vec3, b: Vec3, first: int, last: int) -> None:
    """Widen the row's spans to take in a segment."""
    if a.x > b.x:
        a, b = b, a
    start, stop = _cells(a.x, b.x, 0.0, field.width)
    start, stop = min(max(start, first), last), min(max(stop, first), last)
    slope = (b.y - a.y) / max(b.x - a.x, 1e-9)
    before = a.y + slope * (min(max(f32(start), a.x), b.x) - a.x) if a.x < -1.0 else a.y
    for x in range(max(start, 0), min(stop + 1, field.width)):
        after = b.y if x == stop else a.y + slope * (f32(x + 1) - a.x)
        if x == 0 and start < 0:
            before = a.y - slope * a.x
        here = field.row[x]
        here.low, here.high, before = min(here.low, before, after), max(here.high, before, after), after


@inline
def _outline_in_row(field: Heightfield, count: int, near: float, far: float) -> int:
    """Clip the face to a row. The corners follow its own in `face`, and this returns where they end."""
    face, end, b = field.face, count, field.face[count - 1]
    for at in range(count):
        a, b = b, face[at]
        if max(a.z, b.z) >= near and min(a.z, b.z) <= far:
            for side in range(2):
                point = b if side else a
                z = min(max(point.z, near), far)
                if z != point.z:
                    face[end], end = lerp(a, b, (z - a.z) / (b.z - a.z)), end + 1
                elif side:
                    face[end], end = point, end + 1
    return end


@driver
def add_face(field: Heightfield, kind: int, count: int) -> None:
    """`face` must have room for three times its corners."""
    face, width, normal = field.face, field.width, field.normal
    low = high = face[0]
    for at in range(1, count):
        low, high = minimum(low, face[at]), maximum(high, face[at])
    if high.x < 0.0 or low.x > f32(width):
        return
    is_floor = (abs(normal.y) if kind == SHEET else normal.y) >= field.least_up
    first_z, last_z = _cells(low.z, high.z, normal.z, width)
    for z in range(max(first_z, 0), min(last_z + 1, width)):
        end = _outline_in_row(
            field, count, -FAR if z == first_z else f32(z), FAR if z == last_z else f32(z + 1)
        )
        left, right = FAR, -FAR
        for at in range(count, end):
            left, right = min(left, face[at].x), max(right, face[at].x)
        first, last = _cells(left, right, normal.x, width)
        start, stop = max(first, 0), min(last + 1, width)
        if end == count or start >= stop:
            continue
        for x in range(start, stop):
            field.row[x].low, field.row[x].high = FAR, -FAR
        for at in range(count, end):
            _scan(field, face[at - 1 if at > count else end - 1], face[at], first, last)
        if kind == SOLID:
            field.solid_from[z], field.solid_to[z] = (
                min(field.solid_from[z], start),
                max(field.solid_to[z], stop),
            )
        else:
            extend(field, field.count + width, "spans")
        for x in range(start, stop):
            bottom, top = field.row[x].low, field.row[x].high
            floor = 0.5 * (bottom + top) if is_floor else -FAR
            if bottom > top:
                continue
            if kind == SOLID:
                held = field.solid[z * width + x]
                held.low, held.high, held.floor = (
                    min(held.low, bottom),
                    max(held.high, top),
                    max(held.floor, floor),
                )
            else:
                add_span(field, z * width + x, bottom - _EARTH if kind == GROUND else bottom, top, floor)


@driver
def close_solid(field: Heightfield, begin: int, end: int) -> None:
    """Fill in between the faces that have been added as `SOLID`."""
    for z in range(field.width):
        extend(field, field.count + field.width, "spans")
        for column in range(z * field.width + field.solid_from[z], z * field.width + field.solid_to[z]):
            held = field.solid[column]
            if held.low <= held.high:
                add_span(field, column, held.low, held.high, held.floor)
            held.low, held.high, held.floor = FAR, -FAR, -FAR
        field.solid_from[z], field.solid_to[z] = field.width, 0
