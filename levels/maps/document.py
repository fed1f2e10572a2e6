"""A map as either editor's reader leaves it. Lengths are in the map's pixels, with y down."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from serried.ecs import checks, component, vec2
from serried.ecs import field as component_field
from serried.ecs.errors import InvalidType
from serried.ecs.files import PathLike
from serried.levels.maps.atlas import TilesetDraft
from serried.levels.names import folded
from serried.render.tiles import TileGrid

Pair = tuple[float, float]
Color = tuple[float, float, float, float]


@dataclass(frozen=True, kw_only=True)
class MapOptions:
    """How `sr.Level` reads a Tiled or LDtk map.

    What has a name or a class in `solid` collides, and what has one in `one_way` does so only from above.
    `levels` picks some of an LDtk project's. The map may refer to files anywhere in the folder `project`.
    """

    pixels_per_unit: float | None = None  # By default, a cell is one unit wide.
    solid: Sequence[str] = ("Collision", "Collisions", "Solid")
    one_way: Sequence[str] = ("OneWay",)
    levels: Sequence[str] | None = None
    smooth: bool = False
    project: PathLike | None = None

    def __post_init__(self) -> None:
        if self.pixels_per_unit is not None:
            checks.number("`pixels_per_unit`", self.pixels_per_unit, 1e-3, 1e6)
        if not isinstance(self.project, str | os.PathLike | None):
            raise InvalidType(f"`project` is the path of a folder, not {self.project!r:.60}")
        for name in "solid", "one_way", *["levels"] * (self.levels is not None):
            names = [given] if isinstance(given := getattr(self, name), str) else given
            if not isinstance(names, list | tuple | set) or not all(isinstance(each, str) for each in names):
                raise InvalidType(f"`{name}` is a list of names, not {given!r:.60}")
            object.__setattr__(self, name, tuple(names))


@component
class MapObject:
    """What the editor knew of an object or a layer. `size` and `points` are in the entity's own frame."""

    layer: str = ""
    size: vec2 = (0.0, 0.0)
    points: list[Any] = component_field()  # Of a polygon or a polyline.
    closed: bool = True  # False for a polyline.
    properties: dict[str, Any] = component_field()


class Solidity(NamedTuple):
    solid: bool | None = None  # None where nothing says.
    one_way: bool = False

    def within(self, outer: Solidity) -> Solidity:
        return Solidity(outer.solid if self.solid is None else self.solid, self.one_way or outer.one_way)


def solidity(options: MapOptions, names: Sequence[Any], properties: dict[str, Any]) -> Solidity:
    own, words = {folded(key): value for key, value in properties.items()}, {folded(n) for n in names if n}
    one_way = own.get("oneway") is True or any(folded(each) in words for each in options.one_way)
    is_named = one_way or any(folded(each) in words for each in options.solid)
    said = next((own[key] for key in ("solid", "collides") if isinstance(own.get(key), bool)), None)
    return Solidity(said if said is not None else is_named or None, one_way)


class ObjectLink(NamedTuple):
    """A property's value that is another object."""

    key: str


class LayerStyle(NamedTuple):
    """What a layer hands down to all that is in it."""

    layer: str = ""
    offset: Pair = (0.0, 0.0)
    color: Color = (1.0, 1.0, 1.0, 1.0)
    visible: bool = True
    parallax: Pair = (1.0, 1.0)
    parallax_origin: Pair = (0.0, 0.0)
    solidity: Solidity = Solidity()


@dataclass(kw_only=True)
class MapItem:
    name: str
    key: str  # The editor's id, which tells those of one name apart.
    kind: str
    look: LayerStyle
    source: str
    line: int = 0
    level: str = ""
    position: Pair = (0.0, 0.0)
    properties: dict[str, Any] = field(default_factory=dict)
    tiles: TilesetDraft | None = None


@dataclass(kw_only=True)
class LayerItem(MapItem):
    grid: TileGrid
    is_image: bool = False
    repeat: tuple[bool, bool] = (False, False)
    scale: float = 1.0


@dataclass(kw_only=True)
class ObjectItem(MapItem):
    """It is at its middle, but a polygon or a polyline is at the origin of its points."""

    shape: str = "box"  # Or "point", "ellipse", "capsule", "polygon" or "polyline".
    size: Pair = (0.0, 0.0)
    degrees: float = 0.0  # Clockwise.
    points: list[Pair] = field(default_factory=list)
    tile: int = 0  # With its flips.
    tile_size: Pair = (0.0, 0.0)
    tile_middle: Pair = (0.0, 0.0)


@dataclass
class MapDocument:
    source: str
    pixels_per_unit: float
    items: list[LayerItem | ObjectItem] = field(default_factory=list)  # From the bottom up.
    under_sprites: int | None = None  # How many are in or under the top layer of objects.
    bounds: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)  # Left, top, right and bottom.
    size: tuple[int, int] | None = None
    properties: dict[str, Any] = field(default_factory=dict)
    background: Color | None = None
    files: list[str] = field(default_factory=list)
