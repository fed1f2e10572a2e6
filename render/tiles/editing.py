"""Reading and changing a layer's tiles, one or many at a time."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from serried.ecs import World, checks, entity_name
from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.maths import inverse, rotate
from serried.kernels.records import Array
from serried.render.tiles.colliders import refresh_parts, require_shared
from serried.render.tiles.components import TileCollider, TileLayer, assets_of
from serried.render.tiles.grid import NUMBER_MASK, TileGrid, cells_under, corners_of
from serried.systems.transform.propagation import world_transform


def _whole(*values: Any) -> tuple[Array, ...]:
    try:
        arrays = np.broadcast_arrays(*values)
    except ValueError:
        raise InvalidValue("the columns, rows and tiles must have shapes that broadcast together") from None
    if any(each.size and each.dtype.kind not in "iu" for each in arrays):
        raise InvalidType(
            "columns, rows and tiles are whole numbers; sr.cell_at finds the cell of a position"
        )
    return tuple(each.astype(np.int64) for each in arrays)


def _within(grid: TileGrid, columns: Array, rows: Array) -> tuple[Array, Array]:
    """Each one's place in a level of the stack, and whether it has one."""
    x, y, (width, height) = columns - grid.first[0], rows - grid.first[1], grid.size
    return y * width + x, (x >= 0) & (x < width) & (y >= 0) & (y < height)


def _plain(array: Array) -> Any:
    return array if np.ndim(array) else array.item()


def get_tiles(world: World, layer: int, columns: Any, rows: Any, *, flips: bool = False) -> Any:
    """The number of the top tile in each cell, or 0, as outside the grid. `flips` keeps its flip bits."""
    grid = assets_of(world, layer)[0]
    places, is_inside = _within(grid, *_whole(columns, rows))
    found = np.zeros(places.shape, np.uint32)
    for level in grid._stack():
        tiles = level.ravel()[places * is_inside] * is_inside
        found = np.where(tiles != 0, tiles, found)
    return _plain(found if flips else found & NUMBER_MASK)


def tile_properties(world: World, layer: int, column: int, row: int) -> dict[str, Any]:
    """The tileset's properties for the top tile in one cell. With no tile or no properties, it is empty."""
    tile = checks.instance("the tile of one cell", get_tiles(world, layer, column, row), int)
    return dict(assets_of(world, layer)[1].properties.get(tile, {}))


def set_tiles(world: World, layer: int, columns: Any, rows: Any, tiles: Any) -> None:
    """Put a tile, or 0 for none, in each cell, in place of all that it holds. The arrays broadcast."""
    grid, tileset, _ = assets_of(world, layer)
    columns, rows, tiles = (each.ravel() for each in _whole(columns, rows, tiles))
    places, is_inside = _within(grid, columns, rows)
    if not is_inside.all():
        at, last = is_inside.argmin(), tuple((np.add(grid.first, grid.size) - 1).tolist())
        raise InvalidValue(
            f"layer {entity_name(layer)} has no cell ({columns[at]}, {rows[at]}); "
            f"they go from {grid.first} to {last}"
        )
    if (is_unknown := (tiles >> 32 != 0) | (tiles & NUMBER_MASK > len(tileset))).any():
        tile = tiles[is_unknown.argmax()]
        raise InvalidValue(f"layer {entity_name(layer)} has no tile {tile}; its tileset has {len(tileset):,}")
    layers = np.sort(world.query(TileCollider).ids())
    held: Any = world.read(layers, TileLayer).grid
    sharers = layers[[world.assets.resolve(each, TileGrid) is grid for each in held]]
    require_shared(world, sharers)
    levels = np.arange(len(grid._stack()))[:, None]
    everywhere = places + levels * grid.size[0] * grid.size[1]
    if not len(changed := grid._write(everywhere.ravel(), (tiles * (levels == 0)).astype(np.uint32).ravel())):
        return
    for sharer in sharers.tolist():
        world.defer(sharer, partial(refresh_parts, world, sharer, changed))


def cell_at(world: World, layer: int, positions: Any) -> tuple[Any, Any]:
    """The column and row under a position in the world, or arrays for many. Parallax is left out."""
    (grid, _, scale), pose = assets_of(world, layer), world_transform(world, layer)
    given = np.asarray(positions, np.float64)
    if given.shape[-1:] not in ((2,), (3,)) or not (abs(given) < 1e12).all():
        raise InvalidValue(f"cell_at takes finite positions of two or three numbers, not {positions!r:.60}")
    offsets, count = np.zeros((given[..., 0].size, 3)), given.shape[-1]
    offsets[:, :count] = given.reshape(-1, count) - np.asarray(pose.position)[:count]
    local = np.asarray(rotate(inverse(pose.rotation), offsets))[:, :2] / np.asarray(pose.scale)[:2]
    columns, rows = cells_under(grid, (local * (scale, -scale)).reshape(*given.shape[:-1], 2))
    return _plain(columns), _plain(rows)


def cell_position(world: World, layer: int, columns: Any, rows: Any) -> Array:
    """The middle of each cell, in the world."""
    (grid, _, scale), pose = assets_of(world, layer), world_transform(world, layer)
    middles = (corners_of(grid, *_whole(columns, rows)) + np.divide(grid.cell_size, 2)) / (scale, -scale)
    local = np.column_stack([middles.reshape(-1, 2), np.zeros(middles.size // 2)]) * np.asarray(pose.scale)
    return (np.asarray(rotate(pose.rotation, local)) + np.asarray(pose.position)).reshape(
        *middles.shape[:-1], 3
    )
