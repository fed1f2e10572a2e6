"""Joins polygons where they meet, and gathers the tiles and the links into one graph."""

from __future__ import annotations

from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.primitives import copy_record, extend, reserve, span_at
from serried.kernels.records import Workspace, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec2
from serried.systems.navmesh.floors import EAST, NORTH, SOUTH, WEST
from serried.systems.navmesh.graph import NavGraph, Portal, Trapezoid, from_above, height_in, locate
from serried.systems.navmesh.heightfield import TILE

_HORIZON = 2e4
_SAME_TILE = 4  # After the sides.


class TilePortals(Workspace):
    """In a tile's own portals, `tile` is a side or `_SAME_TILE`, and `next` is the polygon they leave."""

    portals = span(Portal)
    count: i64


@inline
def _tile_beside(graph: NavGraph, tile: int, side: int) -> int:
    x = tile % graph.columns + i64(side == EAST) - i64(side == WEST)
    z = tile // graph.columns + i64(side == SOUTH) - i64(side == NORTH)
    return z * graph.columns + x if 0 <= x < graph.columns and 0 <= z < graph.rows else -1


@inline
def _edge(polygon: Trapezoid, side: int) -> tuple[float, float, float]:
    """Its line, and the range along that. A slanted one has no range."""
    if side == NORTH:
        return polygon.z0, polygon.left0, polygon.right0
    if side == SOUTH:
        return polygon.z1, polygon.left1, polygon.right1
    first, last = (polygon.left0, polygon.left1) if side == WEST else (polygon.right0, polygon.right1)
    return first, polygon.z0, polygon.z1 if first == last else polygon.z0


@inline
def _tile_line(graph: NavGraph, tile: int, side: int) -> float:
    along = graph.first_x + tile % graph.columns if side <= EAST else graph.first_z + tile // graph.columns
    return f32((along + (side & 1)) * TILE) * graph.cell


@driver
def find_portals(graph: NavGraph, found: TilePortals, begin: int, tile: int) -> None:
    """Polygons that touch from above, at one height, are joined: the erosion has parted all others."""
    own, found.count = graph.tiles[tile], 0
    for at in range(own.count):
        polygon = span_at(Trapezoid, own.polygons, own.count)[at]
        for side in range(4):
            line, low, high = _edge(polygon, side)
            toward = side if line == _tile_line(graph, tile, side) else _SAME_TILE
            if _tile_beside(graph, tile, toward) < 0 or (toward == _SAME_TILE and side <= EAST):
                continue
            near = graph.tiles[_tile_beside(graph, tile, toward)]
            for to in range(near.count):
                other = span_at(Trapezoid, near.polygons, near.count)[to]
                other_line, first, last = _edge(other, side ^ 1)
                first, last = max(first, low), min(last, high)
                if other_line != line or first >= last:
                    continue
                a, b = (
                    (Vec2(line, first), Vec2(line, last))
                    if side <= EAST
                    else (Vec2(last, line), Vec2(first, line))
                )
                here = height_in(polygon, own.heights + 4 * polygon.heights, graph.cell, (a + b) * 0.5)
                there = height_in(other, near.heights + 4 * other.heights, graph.cell, (a + b) * 0.5)
                if abs(here - there) <= graph.climb + 1e-3:
                    extend(found, found.count + 1, "portals")
                    portal = found.portals[found.count]
                    portal.left, portal.right = (b, a) if side & 1 else (a, b)
                    portal.to, portal.next, portal.link, portal.tile = to, at, -1, toward
                    found.count += 1


@inline
def _stretched(graph: NavGraph, place: Vec2) -> Vec2:
    last = len(graph.tiles) - 1
    x = -_HORIZON if place.x == _tile_line(graph, 0, WEST) else place.x
    z = -_HORIZON if place.y == _tile_line(graph, 0, NORTH) else place.y
    x = _HORIZON if x == _tile_line(graph, last, EAST) else x
    return Vec2(x, _HORIZON if z == _tile_line(graph, last, SOUTH) else z)


@inline
def _island(graph: NavGraph, polygon: int) -> int:
    polygons = graph.polygons
    while polygons[polygon].island != polygon:
        polygons[polygon].island = polygons[polygons[polygon].island].island
        polygon = i64(polygons[polygon].island)
    return polygon


@inline
def _attach(graph: NavGraph, polygon: int) -> None:
    """The portal after the last."""
    portal = graph.portals[graph.portal_count]
    portal.next, graph.polygons[polygon].portal = graph.polygons[polygon].portal, graph.portal_count
    a, b = _island(graph, polygon), _island(graph, i64(portal.to))
    graph.polygons[max(a, b)].island = min(a, b)
    graph.portal_count += 1


@inline
def _is_outermost(graph: NavGraph, tile: int) -> bool:
    return not (0 < tile % graph.columns < graph.columns - 1 and 0 < tile // graph.columns < graph.rows - 1)


@inline
def _gather_polygons(graph: NavGraph, number: int) -> None:
    tile = graph.tiles[number]
    for at in range(tile.count):
        polygon = graph.polygons[tile.first + at]
        copy_record(span_at(Trapezoid, tile.polygons, tile.count)[at], polygon)
        polygon.heights, polygon.portal, polygon.island = (
            tile.heights + 4 * polygon.heights,
            -1,
            tile.first + at,
        )
        if graph.is_endless and _is_outermost(graph, number):
            polygon.left0, polygon.z0 = _stretched(graph, Vec2(polygon.left0, polygon.z0))
            polygon.right0, polygon.z1 = _stretched(graph, Vec2(polygon.right0, polygon.z1))
            polygon.left1, polygon.right1 = polygon.left0, polygon.right0


@inline
def _gather_portals(graph: NavGraph, number: int) -> None:
    tile, is_stretched = graph.tiles[number], graph.is_endless and _is_outermost(graph, number)
    for at in range(tile.portal_count):
        portal = graph.portals[graph.portal_count]
        copy_record(span_at(Portal, tile.portals, tile.portal_count)[at], portal)
        portal.tile = number if portal.tile == _SAME_TILE else _tile_beside(graph, number, i64(portal.tile))
        portal.to += graph.tiles[portal.tile].first
        if is_stretched:
            portal.left, portal.right = _stretched(graph, portal.left), _stretched(graph, portal.right)
        _attach(graph, tile.first + portal.next)


@driver
def assemble(graph: NavGraph, begin: int, end: int) -> None:
    """It moves the ends of the links onto the mesh."""
    count, portals = 0, len(graph.links)
    for number in range(len(graph.tiles)):
        tile = graph.tiles[number]
        tile.first, count, portals = count, count + tile.count, portals + tile.portal_count
    reserve(graph, count, "polygons")
    reserve(graph, portals, "portals")
    graph.count, graph.portal_count = count, 0
    for number in range(len(graph.tiles)):
        _gather_polygons(graph, number)
    for number in range(len(graph.tiles)):
        _gather_portals(graph, number)
    for at in range(len(graph.links)):
        link, portal = graph.links[at], graph.portals[graph.portal_count]
        (first, link.start), (last, link.end) = locate(graph, link.start), locate(graph, link.end)
        if min(first, last) >= 0:
            portal.left = portal.right = from_above(link.start)
            portal.to, portal.link = last, at
            _attach(graph, first)
    for at in range(count):
        graph.polygons[at].island = _island(graph, at)
