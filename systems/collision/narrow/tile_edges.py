"""Keeping bodies from catching on the seams of a wall or floor of tiles.

Taken alone, the next tile's edge is in the way of a body that presses into the wall as it goes. But the tile
that the body faces stops that part of its move. So each body first learns how much room it has before the
static, upright boxes that it faces, and meets the other boxes with only the move that fits.
"""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import maximum, minimum, reserve, run, select
from serried.kernels.records import Record, Workspace, span
from serried.kernels.scalars import i64, u8
from serried.kernels.thread_pool import JobBoard
from serried.kernels.vectors import Vec3
from serried.systems.collision.broad.output import Pair
from serried.systems.collision.geometry.convex import largest
from serried.systems.collision.proxies import BOXED, STILL, Shapes, is_sphere

_NO_LIMIT = 1e30
MOST_SUNK = 4.0  # In slops: how deep in a wall a body may be pressed, and still slide from tile to tile.
# A pair has no tile; or the body is before a face of it, which is upright; or it is not.
_NO_TILE, _FACING, BESIDE = range(3)


class EdgeScratch(Record):
    """How far a shape can go along each of the world's axes. It is negative where the shape has sunk in."""

    forward: Vec3
    backward: Vec3


class TileEdges(Workspace):
    pairs = span(Pair)
    first: i64  # No pair before it has a still shape.
    stances = span(u8)  # By pair.
    rooms = span(EdgeScratch)  # By shape, for those that are paired with a tile.


@inline
def _is_tile(shapes: Shapes, index: int) -> bool:
    return shapes.traits[index] & (BOXED | STILL) == BOXED | STILL


@inline
def _tile_first(shapes: Shapes, a: int, b: int) -> tuple[int, int]:
    """The static solid box, or -1, and the other shape."""
    return (a, b) if _is_tile(shapes, a) else (b, a) if _is_tile(shapes, b) else (-1, a)


@inline
def _half_size(shapes: Shapes, index: int) -> Vec3:
    """Along the world's axes, without the sweep."""
    radius = shapes.records[index].radius
    if not is_sphere(shapes, index):
        return shapes.boxes[index].reach - (shapes.bounds[index].w - radius)
    return Vec3(radius, radius, radius)


@inline
def _faced_side(shapes: Shapes, tile: int, body: int) -> Vec3:
    """The outward normal of the face that the body's centre is before; zero if it is before none."""
    offset, half = shapes.records[body].centre - shapes.records[tile].centre, _half_size(shapes, tile)
    x, y, z = abs(offset) - half - shapes.slop
    side = Vec3(x > 0.0, y > 0.0, z > 0.0)
    is_upright = dot(half - shapes.boxes[tile].half_extents, Vec3(1.0, 1.0, 1.0)) < shapes.slop
    return side * select(dot(side, offset) < 0.0, -1.0, 1.0) * (is_upright and dot(side, side) == 1.0)


@kernel
def _find_stances(shapes: Shapes, tiles: TileEdges, begin: int, end: int) -> int:
    """Returns how many are `BESIDE`."""
    count = 0
    for index in range(begin, end):
        tile, body = _tile_first(shapes, tiles.pairs[index].a, tiles.pairs[index].b)
        stance = _NO_TILE
        if tile >= 0:
            stance = _FACING if largest(abs(_faced_side(shapes, tile, body))) > 0.0 else BESIDE
        tiles.stances[index], count = stance, count + (stance == BESIDE)
    return count


@kernel
def _measure_rooms(shapes: Shapes, tiles: TileEdges, begin: int, end: int) -> None:
    """On one thread, since a body may face several tiles."""
    for index in range(begin, end):
        if tiles.stances[index] != _NO_TILE:
            room = tiles.rooms[_tile_first(shapes, tiles.pairs[index].a, tiles.pairs[index].b)[1]]
            room.forward, room.backward = _NO_LIMIT, _NO_LIMIT
    for index in range(begin, end):
        if tiles.stances[index] == _FACING:
            tile, body = _tile_first(shapes, tiles.pairs[index].a, tiles.pairs[index].b)
            side, room = _faced_side(shapes, tile, body), tiles.rooms[body]
            offset = shapes.records[body].centre - shapes.records[tile].centre
            gaps = abs(offset) - _half_size(shapes, tile) - _half_size(shapes, body)
            room.forward = minimum(room.forward, gaps + minimum(side + 1.0, 1.0) * _NO_LIMIT)
            room.backward = minimum(room.backward, gaps + minimum(1.0 - side, 1.0) * _NO_LIMIT)


@inline
def survey(pool: JobBoard, shapes: Shapes, tiles: TileEdges, count: int) -> None:
    """In a driver, for the first `count` pairs."""
    reserve(tiles, count, "stances")
    if run(pool, _find_stances, shapes, tiles, begin=tiles.first, end=count, grain=4096):
        reserve(tiles, shapes.count, "rooms")
        _measure_rooms(shapes, tiles, begin=tiles.first, end=count)


@inline
def motion_that_fits(shapes: Shapes, tiles: TileEdges, a: int, b: int, motion: Vec3) -> tuple[Vec3, float]:
    """For a pair that is `BESIDE`: the motion with which to choose a plane, and the depth of a graze."""
    body = _tile_first(shapes, a, b)[1]
    room, sign = tiles.rooms[body], 1.0 if body == b else -1.0
    fitting = maximum(minimum(motion * sign, maximum(room.forward, 0.0)), -maximum(room.backward, 0.0))
    sunk = largest(maximum(-minimum(room.forward, room.backward), 0.0))
    return fitting * sign, shapes.slop + min(sunk, MOST_SUNK * shapes.slop)


@inline
def is_internal_edge(shapes: Shapes, tiles: TileEdges, a: int, b: int) -> bool:
    """Whether a sphere cannot reach a tile that it is `BESIDE`, as another is flush with it or before it."""
    tile, body = _tile_first(shapes, a, b)
    if not is_sphere(shapes, body):
        return False
    offset, room = shapes.records[body].centre - shapes.records[tile].centre, tiles.rooms[body]
    gaps = abs(offset) - _half_size(shapes, tile) - shapes.records[body].radius
    for axis in range(3):
        if gaps[axis] + shapes.slop >= (room.backward[axis] if offset[axis] > 0.0 else room.forward[axis]):
            return True
    return False
