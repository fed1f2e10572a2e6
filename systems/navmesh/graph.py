"""The mesh as kernels see it, and the two questions that all else asks: what is nearest, and what is in line.

A `Vec2` is a place seen from above: x and z.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import floor_to_int, maximum, minimum, scratch, span_at
from serried.kernels.records import Record, Workspace, span
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec2, Vec3
from serried.systems.navmesh.heightfield import TILE

NOWHERE = -1
REACHED, BLOCKED = -1, -2
_ROUNDING = 0.02  # In cells. A line may miss a portal or a polygon by this much.


class Trapezoid(Record):
    """It lies between `z0` and `z1`, and at each has a least and a greatest x."""

    z0: f32
    z1: f32
    left0: f32
    right0: f32
    left1: f32
    right1: f32
    low: f32  # The range of its heights.
    high: f32
    heights: i64  # In a tile, an index; in the graph, an address. It has `rows` times `columns` of them.
    cell_x: i32  # Of the first, from the world's origin.
    cell_z: i32
    columns: i32  # 0 if it is flat.
    rows: i32
    portal: i32  # The first way out, or -1.
    island: i32  # No way leads from one island to another.


class Portal(Record):
    """A way out of a polygon. `left` is at a positive `turn` from the way through."""

    left: Vec2
    right: Vec2
    to: i32
    next: i32  # The polygon's next portal, or -1.
    link: i32  # The link that starts here, or -1.
    tile: i32  # The number of the tile of `to`.


class MeshLink(Record):
    """One direction of a `NavLink`."""

    entity: i64
    start: Vec3
    end: Vec3
    jump: f32
    cost: f32


class MeshTile(Record):
    """The addresses are of the tile's own arrays, in which polygons are numbered from 0."""

    polygons: i64
    heights: i64
    portals: i64
    count: i64
    portal_count: i64
    first: i64  # The number in the graph of its first polygon.
    checksum: i64


class NavGraph(Workspace):
    """It is the same, to the numbering, for the same shapes and links, whatever was baked before."""

    cell: f32
    radius: f32
    height: f32
    climb: f32
    reach: f32  # A point this far to the side of the mesh still counts as on it.
    first_x: i64  # The tiles are a grid, row by row.
    first_z: i64
    columns: i64
    rows: i64
    is_endless: i64  # Whether the outermost polygons stretch to the horizon.
    checksum: i64
    tiles = span(MeshTile)
    polygons = span(Trapezoid)
    portals = span(Portal)
    links = span(MeshLink)
    count: i64
    portal_count: i64


class Spot(Record):
    point: Vec3
    polygon: i64


@inline
def from_above(point: Vec3) -> Vec2:
    return Vec2(point.x, point.z)


@inline
def turn(a: Vec2, b: Vec2) -> float:
    return a.x * b.y - a.y * b.x


@inline
def height_in(polygon: Trapezoid, heights: int, cell: float, place: Vec2) -> float:
    if not polygon.columns:
        return polygon.high
    x = min(max(floor_to_int(place.x / cell) - polygon.cell_x, 0), polygon.columns - 1)
    z = min(max(floor_to_int(place.y / cell) - polygon.cell_z, 0), polygon.rows - 1)
    return span_at(f32, heights, polygon.rows * polygon.columns)[z * polygon.columns + x]


@inline
def on_floor(graph: NavGraph, polygon: int, place: Vec2) -> Vec3:
    found = graph.polygons[polygon]
    return Vec3(place.x, height_in(found, found.heights, graph.cell, place), place.y)


@inline
def nearest_on_segment(a: Vec2, b: Vec2, place: Vec2) -> Vec2:
    if a.x == b.x or a.y == b.y:  # Exact, however long it is.
        return minimum(maximum(place, minimum(a, b)), maximum(a, b))
    return a + (b - a) * min(max(dot(place - a, b - a) / dot(b - a, b - a), 0.0), 1.0)


@inline
def nearest_in(polygon: Trapezoid, place: Vec2) -> Vec2:
    z = min(max(place.y, polygon.z0), polygon.z1)
    along = (z - polygon.z0) / (polygon.z1 - polygon.z0)
    if place.x < polygon.left0 + (polygon.left1 - polygon.left0) * along:
        return nearest_on_segment(Vec2(polygon.left0, polygon.z0), Vec2(polygon.left1, polygon.z1), place)
    if place.x > polygon.right0 + (polygon.right1 - polygon.right0) * along:
        return nearest_on_segment(Vec2(polygon.right0, polygon.z0), Vec2(polygon.right1, polygon.z1), place)
    return Vec2(place.x, z)


@inline
def _tile_along(graph: NavGraph, metres: float, first: int, count: int) -> int:
    tile = floor_to_int(minimum(maximum(metres / (f32(TILE) * graph.cell), -1e9), 1e9))
    return min(max(tile - first, 0), count - 1)


@inline
def _look_around(graph: NavGraph, spot: Spot, point: Vec3, reach: float) -> None:
    """A floor below a point is preferred to one above, since the point may be a body's middle."""
    best, x, z = 3e38, graph.first_x, graph.first_z
    west, east = (
        _tile_along(graph, point.x - reach, x, graph.columns),
        _tile_along(graph, point.x + reach, x, graph.columns),
    )
    north, south = (
        _tile_along(graph, point.z - reach, z, graph.rows),
        _tile_along(graph, point.z + reach, z, graph.rows),
    )
    for row in range(north, south + 1):
        for column in range(west, east + 1):
            tile = graph.tiles[row * graph.columns + column]
            for at in range(tile.first, tile.first + tile.count):
                polygon = graph.polygons[at]
                if polygon.z0 > point.z + reach:
                    break
                if polygon.z1 < point.z - reach:
                    continue
                place = nearest_in(polygon, from_above(point))
                aside = dot(place - from_above(point), place - from_above(point))
                if aside <= reach * reach and aside < best:
                    found = on_floor(graph, at, place)
                    drop = point.y - found.y
                    miss = 0.25 * drop if drop > 0.0 else min(0.25 * drop, 2.0 * (drop + graph.climb))
                    if -0.6 * graph.height <= drop <= 1.25 * graph.height and aside + miss * miss < best:
                        best, spot.point, spot.polygon = aside + miss * miss, found, at


@kernel
def _locate(graph: NavGraph, spot: Spot, begin: int, end: int) -> None:
    """Most points are on the floor, and then a small search settles it."""
    point, spot.polygon = spot.point, NOWHERE
    if graph.count:
        _look_around(graph, spot, point, graph.cell)
        if spot.polygon < 0 or abs(spot.point.y - point.y) > graph.climb:
            _look_around(graph, spot, point, graph.reach)


@inline
def locate(graph: NavGraph, point: Vec3) -> tuple[int, Vec3]:
    """The nearest polygon and point of the mesh, or `NOWHERE` and the point itself."""
    spot = scratch(Spot, 1)[0]
    spot.point = point
    _locate(graph, spot)
    return spot.polygon, spot.point


@inline
def _end_of_edge(polygon: Trapezoid, start: Vec2, way: Vec2) -> float:
    """How far a polygon goes along a line that is on its edge, and parallel to an axis."""
    if way.x == 0.0:
        return polygon.z1 if way.y > 0.0 else -polygon.z0
    left, right = (
        (polygon.left0, polygon.right0) if start.y == polygon.z0 else (polygon.left1, polygon.right1)
    )
    return right if way.x > 0.0 else -left


@inline
def way_out(graph: NavGraph, polygon: int, start: Vec2, end: Vec2) -> int:
    """The portal by which a straight line leaves a polygon; or `REACHED`, or `BLOCKED`."""
    way, least = end - start, _ROUNDING * graph.cell
    off = nearest_in(graph.polygons[polygon], end) - end
    if dot(off, off) <= least * least:
        return REACHED
    following, best = i64(graph.polygons[polygon].portal), BLOCKED
    while following >= 0:
        at, portal = following, graph.portals[following]
        following, across = i64(portal.next), portal.left - portal.right
        if (
            best < 0
            and turn(way, across) == 0.0
            and turn(end - portal.right, across) == 0.0
            and portal.link < 0
        ):
            # Along a portal, the polygon on its other side may go further.
            beyond = _end_of_edge(graph.polygons[portal.to], start, way)
            best = at if beyond > _end_of_edge(graph.polygons[polygon], start, way) else best
        if turn(way, across) <= 0.0 or turn(end - portal.right, across) <= 0.0:
            continue  # So a walk never turns back, and takes no link.
        # How far an end of the portal is on the wrong side of the line.
        miss = max(turn(way, portal.right - start), -turn(way, portal.left - start))
        miss /= max(abs(way.x), abs(way.y))
        if miss < least:
            best, least = at, miss
    return best


@inline
def trace(graph: NavGraph, polygon: int, start: Vec2, end: Vec2) -> tuple[int, bool]:
    """Walk a straight line. Returns the last polygon on it, and whether that holds the end."""
    while True:
        portal = way_out(graph, polygon, start, end)
        if portal < 0:
            return polygon, portal == REACHED
        polygon = i64(graph.portals[portal].to)


@inline
def is_in_line(graph: NavGraph, polygon: int, start: Vec3, end: Vec3) -> bool:
    """Whether a straight walk leads to a point of the mesh, and not to a floor above or below it."""
    last, is_clear = trace(graph, polygon, from_above(start), from_above(end))
    return is_clear and abs(on_floor(graph, last, from_above(end)).y - end.y) < 0.5 * graph.height
