"""A layer of tiles, and the shapes that it collides by."""

from typing import Annotated, Any

from serried.ecs import World, array, component, entity_name, f32, field, i32, i64, vec2
from serried.ecs.errors import InvalidValue
from serried.render.tiles.grid import TileGrid
from serried.render.tiles.tileset import Tileset
from serried.systems import colors
from serried.systems.collision.components import Group
from serried.systems.transform.components import Fixture, Transform


@component(requires=(Transform,))
class TileLayer:
    """Unlit tiles in the entity's x and y, with the top left of cell (0, 0) at its position."""

    grid: TileGrid | str | None = None
    tileset: Tileset | str | None = None
    pixels_per_unit: f32 = field(0.0, min=0, max=1e6)  # At 0, a cell is one unit wide.
    color: colors.color = colors.WHITE
    order: i32 = -1  # As a sprite's, so by default it is behind them.
    parallax: vec2 = field(
        (1.0, 1.0), min=-1e3, max=1e3
    )  # How fast it scrolls; at 0 it goes with the camera.
    parallax_origin: vec2 = field((0.0, 0.0), min=-1e9, max=1e9)  # A camera here sees it where it is.
    repeat: Annotated[Any, array(bool, 2)] = (False, False)  # Along its rows, and along its columns.


@component(requires=(TileLayer, Group))
class TileCollider:
    """Marks a layer whose children are its tiles' shapes."""

    solid: bool = False  # A tile with no shapes fills its cell.
    one_way: bool = False


@component(requires=(Fixture,))
class TilePart:
    """One of those children."""

    key: i64 = 0  # Its first cell, and under that a digest of its shape.


def assets_of(world: World, layer: int) -> tuple[TileGrid, Tileset, float]:
    """A layer's grid, its tileset and its pixels to a unit."""
    own = world.read(layer, TileLayer)
    grid, tileset = world.assets.resolve(own.grid, TileGrid), world.assets.resolve(own.tileset, Tileset)
    if grid is None or tileset is None:
        raise InvalidValue(f"entity {entity_name(layer)}: its TileLayer needs a grid and a tileset")
    return grid, tileset, float(own.pixels_per_unit or grid.cell_size[0])
