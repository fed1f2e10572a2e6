"""Layers of tiles, for 2D levels. Only `layer`, which draws them, needs a GPU."""

from serried.render.tiles.colliders import add_tile_colliders
from serried.render.tiles.components import TileLayer
from serried.render.tiles.editing import cell_at, cell_position, get_tiles, set_tiles, tile_properties
from serried.render.tiles.grid import TileFlip, TileGrid
from serried.render.tiles.tileset import Tileset, TileShape

__all__ = [
    "TileFlip",
    "TileGrid",
    "TileLayer",
    "TileShape",
    "Tileset",
    "add_tile_colliders",
    "cell_at",
    "cell_position",
    "get_tiles",
    "set_tiles",
    "tile_properties",
]
