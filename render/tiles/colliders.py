"""A layer's tiles as boxes, hulls and meshes on its children.

They are in the tables, so they are saved and rewound with the world, and the collision world treats the
edges between them as it does any others. Boxes that fill a cell's width are joined, but never across the
border of a chunk. So an edit redoes one chunk, and the parts depend on the tiles alone and not on their past.
"""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Parent, Read, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK
from serried.kernels.records import Array
from serried.render.tiles.components import TileCollider, TilePart, assets_of
from serried.render.tiles.grid import (
    MAX_CELLS,
    NUMBER_MASK,
    TileGrid,
    corners_of,
    cos_sin,
    lattice_of,
    placement,
    staggered_axis,
)
from serried.render.tiles.tileset import Tileset, TileShape
from serried.systems.collision import Box, Hull, MeshShape, OneWay, Polyhedron
from serried.systems.transform.components import Transform

MAX_PARTS = 2_000_000
_CHUNK = 32
_MOST_CHUNKS_ALONE = 64
_DIGEST_BITS = 39


class TilePiece(NamedTuple):
    """A shape of a tile, in pixels from its cell's corner with y down."""

    x: float
    y: float
    across: float  # A box's size, or another solid's scale.
    down: float
    degrees: float  # Clockwise.
    one_way: bool
    solid: Any = None  # None for a box.


class TileParts(NamedTuple):
    """The arrays have a row for each part."""

    pieces: list[TilePiece]
    piece: Array
    cell: Array  # Its first.
    span: Array  # Columns and rows.


def cell_outline(grid: TileGrid) -> Array:
    (width, height), side = grid.cell_size, grid.side * (grid.layout == "hexagonal")
    if grid.layout == "orthogonal":
        steps = lattice_of(grid)
        return np.array([(0, 0), steps[0], steps[0] + steps[1], steps[1]]) - steps[1] + (0, height)
    is_turned = staggered_axis(grid) == "columns"
    a, b = (height, width) if is_turned else (width, height)
    near, far = (b - side) / 2, (b + side) / 2
    points = np.array([(a / 2, 0), (a, near), (a, far), (a / 2, b), (0, far), (0, near)])
    return points[:, ::-1] if is_turned else points


def shape_pieces(
    shape: TileShape, size: Any, scale: Any, middle: Any = (0, 0), degrees: float = 0
) -> list[TilePiece]:
    """For a picture of `size` that is scaled and then turned about its middle."""
    cos, sin = cos_sin(degrees)
    low, high = shape.points.min(axis=0).astype(float), shape.points.max(axis=0).astype(float)
    x, y = (((0, 0) if shape.solids else (low + high) / 2) - np.divide(size, 2)) * scale
    place = float(middle[0] + x * cos - y * sin), float(middle[1] + x * sin + y * cos)
    if shape.solids:
        return [
            TilePiece(*place, float(scale[0]), float(scale[1]), degrees, shape.one_way, s)
            for s in shape.solids
        ]
    across, down = ((high - low) * np.abs(scale)).tolist()
    if degrees == 90:
        across, down, degrees = down, across, 0
    return [TilePiece(*place, across, down, degrees, shape.one_way)]


class _TilePieces:
    def __init__(self, grid: TileGrid, tileset: Tileset, collider: TileCollider) -> None:
        self._grid, self._tileset, self._collider = grid, tileset, collider
        self._cell: list[TilePiece] = []

    def _whole_cell(self) -> list[TilePiece]:
        self._cell = self._cell or shape_pieces(TileShape(cell_outline(self._grid)), (0, 0), (1, 1))
        return self._cell

    def of(self, tile: int) -> list[TilePiece]:
        tileset, collider, number = self._tileset, self._collider, tile & NUMBER_MASK
        if not 0 < number <= len(tileset):
            return []
        found = [] if number in tileset.shapes or not collider.solid else list(self._whole_cell())
        for shape in tileset.shapes.get(number, ()):
            if shape.points is None:
                found += [each._replace(one_way=shape.one_way) for each in self._whole_cell()]
                continue
            size, frame = tileset.sizes[number - 1].tolist(), tileset.sheet.frames[number - 1, 2:]
            middle, degrees, mirror = placement(self._grid, size, tileset.offsets[number - 1].tolist(), tile)
            found += shape_pieces(shape, frame, size / frame * mirror, middle, degrees)
        return [each._replace(one_way=True) for each in found] if collider.one_way else found


def _joined(labels: Array, is_tall: Array) -> Array:
    """Rows of label, column, row, width and height. The window starts at the corner of a chunk."""
    width = labels.shape[1]
    starts = np.ones(labels.shape, np.bool_)
    starts[:, 1:] = labels[:, 1:] != labels[:, :-1]
    starts[:, ::_CHUNK] = True
    firsts = np.flatnonzero(starts)
    lengths, kinds = np.diff(firsts, append=labels.size), labels.ravel()[firsts]
    firsts, lengths, kinds = firsts[kinds >= 0], lengths[kinds >= 0], kinds[kinds >= 0]
    rows, columns = np.divmod(firsts, width)
    order = np.argsort(columns, kind="stable")
    rows, columns, lengths, kinds = rows[order], columns[order], lengths[order], kinds[order]
    goes_on = is_tall[kinds] & (rows % _CHUNK != 0)
    goes_on[:1] = False
    for values, step in (rows, 1), (columns, 0), (lengths, 0), (kinds, 0):
        goes_on[1:] &= np.diff(values) == step
    tops = np.flatnonzero(~goes_on)
    return np.column_stack(
        [kinds[tops], columns[tops], rows[tops], lengths[tops], np.diff(tops, append=len(rows))]
    )


def tile_parts(grid: TileGrid, tileset: Tileset, collider: TileCollider, window: Any = None) -> TileParts:
    """Of the whole grid, or of the chunk whose corner `window` is."""
    left, top = window or (0, 0)
    stack = grid._stack()[:, top : top + _CHUNK, left : left + _CHUNK] if window else grid._stack()
    codes = np.minimum(stack & NUMBER_MASK, len(tileset) + 1) << 4 | stack >> 28
    used, source = np.flatnonzero(np.bincount(codes.ravel())), _TilePieces(grid, tileset, collider)
    (width, height), can_join = grid.cell_size, grid.layout == "orthogonal" and not any(grid.skew)
    numbers: dict[TilePiece, int] = {}
    label, first, count = np.full(used[-1] + 1, -1, np.int32), *np.zeros((2, used[-1] + 1), np.int32)
    loose: list[int] = []
    for code in used.tolist():
        first[code] = len(loose)
        for piece in source.of(code >> 4 | (code & 15) << 28):
            number = numbers.setdefault(piece, len(numbers))
            is_wide = (piece.x, piece.across, piece.degrees, piece.solid) == (width / 2, width, 0, None)
            if can_join and is_wide and label[code] < 0:
                label[code] = number
            else:
                loose.append(number)
        count[code] = len(loose) - first[code]
    is_tall = np.array(
        [(each.y, each.down, each.one_way) == (height / 2, height, False) for each in numbers], bool
    )
    found = [_joined(label[each], is_tall) for each in codes if label.max() >= 0]
    places = np.flatnonzero((count > 0)[codes]) if loose else np.zeros(0, np.int64)
    counts = count[own := codes.ravel()[places]]
    if counts.sum() + sum(map(len, found)) > MAX_PARTS:
        raise InvalidValue(f"the tiles would collide by more than {MAX_PARTS:,} shapes, which is the limit")
    which = np.arange(counts.sum()) + (first[own] - counts.cumsum() + counts).repeat(counts)
    _, rows, columns = np.unravel_index(places.repeat(counts), codes.shape)
    singles = np.column_stack(
        [np.array(loose, np.int64)[which], columns, rows, np.ones((len(rows), 2), np.int64)]
    )
    table = np.concatenate([*found, singles])
    return TileParts(
        list(numbers), table[:, 0], (table[:, 2] + top) * grid.size[0] + table[:, 1] + left, table[:, 3:]
    )


def _keys(parts: TileParts, grid: TileGrid, scale: float) -> Array:
    shared = np.array([scale, *grid.first, *grid.size, *lattice_of(grid).flat], "<f8").tobytes()
    shared += f"{grid.layout} {grid.stagger}".encode()

    def digest(piece: TilePiece) -> int:
        points = getattr(piece.solid, "points", getattr(piece.solid, "positions", ()))
        return zlib.crc32(shared + (np.array([*piece[:6], *np.ravel(points)], "<f8") + 0.0).tobytes())

    digests = np.array([digest(each) for each in parts.pieces], np.int64)[parts.piece]
    spans = parts.span[:, 0] * _CHUNK + parts.span[:, 1]
    return parts.cell << _DIGEST_BITS | ((digests << 7) + spans) & ((1 << _DIGEST_BITS) - 1)


def piece_components(piece: TilePiece, places: Array, sizes: Array, scale: float) -> list[Any]:
    """`places` and a box's `sizes` are in pixels, with a row for each part or just one."""
    (cos, sin), (half_cos, half_sin) = cos_sin(piece.degrees), cos_sin(piece.degrees / 2)
    positions = np.concatenate([places * (1, -1), 0 * places[..., :1]], axis=-1) / scale
    rotation, side = (0.0, 0.0, 0.0 - half_sin, half_cos), [OneWay((0.0 - sin, cos, 0.0))] * piece.one_way
    if piece.solid is None:
        half = np.concatenate([sizes / 2, 2 * sizes.max(axis=-1, keepdims=True)], axis=-1) / scale
        return [Transform(positions, rotation), Box(half), *side]
    stretch = np.array([piece.across, piece.down, max(abs(piece.across), abs(piece.down))]) / scale
    shape = Hull(piece.solid) if isinstance(piece.solid, Polyhedron) else MeshShape(piece.solid)
    return [Transform(positions, rotation, stretch), shape, *side]


def _spawn(world: World, layer: int, parts: TileParts, keys: Array, is_new: Array) -> None:
    grid, _, scale = assets_of(world, layer)
    rows = np.flatnonzero(is_new)
    rows = rows[np.argsort(parts.piece[rows], kind="stable")]
    for same in np.split(rows, np.flatnonzero(np.diff(parts.piece[rows])) + 1) if len(rows) else ():
        piece, more = parts.pieces[parts.piece[same[0]]], (parts.span[same] - 1) * grid.cell_size
        down, across = np.divmod(parts.cell[same], grid.size[0])
        places = corners_of(grid, across + grid.first[0], down + grid.first[1]) + more / 2 + piece[:2]
        components = piece_components(piece, places, more + piece[2:4], scale)
        world.spawn_batch(len(same), *components, TilePart(keys[same]), Parent(layer))


def _parts_between(world: World, layer: int, first: int, stop: int) -> tuple[Array, Array]:
    """The ids and keys of its parts that start in a range of cells."""
    found = [np.zeros((2, 0), np.int64)]
    for ids, part, parent in world.query(EntityId, Read[TilePart], Read[Parent]):
        rows = np.flatnonzero((part.key >= first << _DIGEST_BITS) & (part.key <= (stop << _DIGEST_BITS) - 1))
        rows = rows[parent.entity[rows] == layer]
        found.append(np.array([ids[rows], part.key[rows]]))
    ids, keys = np.concatenate(found, axis=1)
    return ids, keys


def _are_among(keys: Array, others: Array) -> Array:
    """Several times quicker than `np.isin`, which looks for repeats first."""
    ranked = np.append(np.sort(others), -1)
    return ranked[ranked[:-1].searchsorted(keys)] == keys


def replace_parts(world: World, layer: int, batches: list[TileParts], chunks: Array | None = None) -> None:
    """In these chunks, or in all. A part that is as it was stays, and so do its contacts."""
    grid, _, scale = assets_of(world, layer)
    first, last = (0, MAX_CELLS) if chunks is None else chunks[[0, -1]].tolist()
    ids, old = _parts_between(world, layer, first, min(last + grid.size[0] * _CHUNK, MAX_CELLS))
    if chunks is not None:
        is_near = _are_among(_chunks_of(grid, old >> _DIGEST_BITS), chunks)
        ids, old = ids[is_near], old[is_near]
    keys = [_keys(each, grid, scale) for each in batches]
    gone = ids[~_are_among(old, np.concatenate([old[:0], *keys]))]
    world.despawn(gone[np.argsort(gone & INDEX_MASK)])
    for parts, own in zip(batches, keys, strict=True):
        _spawn(world, layer, parts, own, ~_are_among(own, old))


def _chunks_of(grid: TileGrid, cells: Array) -> Array:
    """The first cell of each one's chunk."""
    rows, columns = np.divmod(cells % (grid.size[0] * grid.size[1]), grid.size[0])
    return rows // _CHUNK * _CHUNK * grid.size[0] + columns // _CHUNK * _CHUNK


def refresh_parts(world: World, layer: int, cells: Array | None = None) -> None:
    """After these cells, or any, have changed."""
    if not world.has(layer, TileCollider):
        return replace_parts(world, layer, [])
    (grid, tileset, _), collider = assets_of(world, layer), world.read(layer, TileCollider)
    chunks = None if cells is None else np.unique(_chunks_of(grid, cells))
    if chunks is None or len(chunks) > _MOST_CHUNKS_ALONE:
        return replace_parts(world, layer, [tile_parts(grid, tileset, collider)])
    windows = [divmod(each, grid.size[0])[::-1] for each in chunks.tolist()]
    replace_parts(world, layer, [tile_parts(grid, tileset, collider, each) for each in windows], chunks)


def require_shared(world: World, layers: Any) -> None:
    """New parts are in none of `sr.Worlds`, so all would collide with them, and a reset would not undo it."""
    layers = np.atleast_1d(layers)
    if len(own := layers[world.tables.partition.world_of(layers) >= 0]):
        raise InvalidValue(
            f"layer {entity_name(own[0])} is in one of many worlds, where its shapes cannot change. "
            "Finish it in the template, or spawn it outside the template for all the worlds to share"
        )


def add_tile_colliders(world: World, layer: int, *, solid: bool = False, one_way: bool = False) -> None:
    """Make a layer collide by its tiles' shapes. If it is `solid`, a tile that has none fills its cell.

    `sr.set_tiles` keeps them up to date. After giving the layer another grid or tileset, call this again.
    """
    require_shared(world, layer)
    collider = TileCollider(bool(solid), bool(one_way))

    def add() -> None:
        parts = tile_parts(*assets_of(world, layer)[:2], collider)
        world.add(layer, collider)
        replace_parts(world, layer, [parts])

    world.defer(layer, add)
