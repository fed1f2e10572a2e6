"""A Tiled map's layers and objects."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.levels.maps.atlas import TilesetDraft
from serried.levels.maps.document import (
    LayerItem,
    LayerStyle,
    MapDocument,
    MapOptions,
    ObjectItem,
    Pair,
    solidity,
)
from serried.levels.maps.outlines import points_around, turned
from serried.levels.maps.sources import MapFiles, line_of, number, reading, rgba, truth, whole
from serried.levels.maps.tiled_tiles import TiledTiles, fitted
from serried.levels.maps.tiled_values import cells_in, class_of, outline_of, picture_of, properties_of
from serried.levels.names import shown
from serried.render.tiles.grid import NUMBER_MASK, TileGrid, corners_of, outer_cells

_ORIENTATIONS = "orthogonal", "oblique", "isometric", "staggered", "hexagonal"


def _all_layers(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for layer in node.get("layers") or ():
        yield layer
        yield from _all_layers(layer)


def _area(chunk: dict[str, Any]) -> tuple[int, int, int, int]:
    return (
        whole(chunk, "x"),
        whole(chunk, "y"),
        whole(chunk, "width", least=1),
        whole(chunk, "height", least=1),
    )


class TiledReader:
    def __init__(self, source: str, files: MapFiles, options: MapOptions) -> None:
        self._source, self._files, self._options = source, files, options
        self._map = node = files.document(source)
        if node.get("type", "map") != "map":
            raise InvalidValue(f"its type is {node['type']!r:.40}, and not 'map'")
        if (orientation := node["orientation"]) not in _ORIENTATIONS:
            raise InvalidValue(f"the orientation {orientation!r:.40} is none of {', '.join(_ORIENTATIONS)}")
        self._cell = width, height = whole(node, "tilewidth", least=1), whole(node, "tileheight", least=1)
        is_oblique, axis = orientation == "oblique", "columns" if node.get("staggeraxis") == "x" else "rows"
        self._layout: dict[str, Any] = {
            "cell_size": self._cell,
            "layout": "orthogonal" if is_oblique else orientation,
            "stagger": f"{node.get('staggerindex', 'odd')} {axis}",
            "side": number(node, "hexsidelength", 0),
            "skew": (number(node, "skewx", 0), number(node, "skewy", 0)) if is_oblique else (0, 0),
        }
        if self._layout["layout"] == "orthogonal":
            self._layout["draw_order"] = node.get("renderorder", "right-down")
        # Where objects' x and y lead on the screen, and where the box around cell (0, 0) is.
        self._axes: tuple[Pair, Pair]
        (skew_x, skew_y), rows = self._layout["skew"], whole(node, "height", least=0)
        self._axes, self._origin, self._corner = (
            ((1, skew_y / width), (skew_x / height, 1)),
            (0.0, 0.0),
            (skew_x, 0),
        )
        if orientation == "isometric":
            self._axes, self._origin = (
                ((width / height / 2, 0.5), (-width / height / 2, 0.5)),
                (rows * width // 2, 0),
            )
            self._corner = self._origin[0] - width / 2, 0
        self._tiles = TiledTiles(files, options, self._cell)
        self._document = MapDocument(source, options.pixels_per_unit or width)

    def read(self) -> MapDocument:
        node, document = self._map, self._document
        self._tiles.read(node.get("tilesets") or [], self._source)
        self._measure()
        document.properties = properties_of(node)
        document.background = rgba(node["backgroundcolor"]) if node.get("backgroundcolor") else None
        origin = number(node, "parallaxoriginx", 0), number(node, "parallaxoriginy", 0)
        self._layers(node, LayerStyle(parallax_origin=origin))
        return document

    def _measure(self) -> None:
        """All the layers of an infinite map span all its chunks."""
        areas = []
        for layer in _all_layers(self._map):
            for chunk in layer.get("chunks") or ():
                with reading(
                    self._source, chunk, f"a chunk of the layer {shown(str(layer.get('name', '')))}"
                ):
                    areas.append(_area(chunk))
        table = np.array(
            areas or [(0, 0, whole(self._map, "width", least=1), whole(self._map, "height", least=1))]
        )
        low, high = table[:, :2].min(axis=0), (table[:, :2] + table[:, 2:]).max(axis=0)
        self._first, (columns, rows) = tuple(low.tolist()), (high - low).tolist()
        self._size = self._document.size = columns, rows
        corners = (
            corners_of(TileGrid([[0]], **self._layout), *outer_cells(self._first, self._size)) + self._corner
        )
        self._document.bounds = *corners.min(axis=0).tolist(), *(corners.max(axis=0) + self._cell).tolist()

    def _layers(self, parent: dict[str, Any], outer: LayerStyle) -> None:
        for node in parent.get("layers") or ():
            name, kind = str(node.get("name", "")), str(node.get("class", ""))
            with reading(self._source, node, f"the layer {shown(name)}"):
                properties, tint = properties_of(node), np.multiply(rgba(node.get("tintcolor")), outer.color)
                red, green, blue, alpha = tint.tolist()
                look = outer._replace(
                    layer=name,
                    offset=(
                        outer.offset[0] + number(node, "offsetx", 0),
                        outer.offset[1] + number(node, "offsety", 0),
                    ),
                    color=(red, green, blue, alpha * number(node, "opacity", 1)),
                    visible=outer.visible and truth(node, "visible", True),
                    parallax=(
                        outer.parallax[0] * number(node, "parallaxx", 1),
                        outer.parallax[1] * number(node, "parallaxy", 1),
                    ),
                    solidity=solidity(self._options, [name, kind], properties).within(outer.solidity),
                )
                item: dict[str, Any] = {
                    "name": name,
                    "key": f"layer {node.get('id', '')}".strip(),
                    "kind": kind,
                }
                item |= {
                    "look": look,
                    "source": self._source,
                    "line": line_of(node),
                    "properties": properties,
                }
                if node["type"] == "group":
                    self._layers(node, look)
                elif node["type"] == "objectgroup":
                    self._objects(node, look)
                elif node["type"] == "tilelayer":
                    grid, place = self._grid(node), turned(self._corner, 0, look.offset)
                    self._document.items.append(
                        LayerItem(**item, grid=grid, tiles=self._tiles.draft, position=place)
                    )
                elif node["type"] == "imagelayer" and (node.get("image") or node.get("imagedata")):
                    self._document.items.append(self._image(node, item))

    def _image(self, node: dict[str, Any], item: dict[str, Any]) -> LayerItem:
        picture, tiles = picture_of(node, self._source, self._files), TilesetDraft(self._options.smooth)
        grid = TileGrid([[tiles.variant(picture, (0, 0, *picture.shape[1::-1]))]], picture.shape[1::-1])
        place = turned((number(node, "x", 0), number(node, "y", 0)), 0, item["look"].offset)
        repeat = truth(node, "repeatx"), truth(node, "repeaty")
        return LayerItem(**item, grid=grid, tiles=tiles, position=place, is_image=True, repeat=repeat)

    def _grid(self, node: dict[str, Any]) -> TileGrid:
        is_infinite = "chunks" in node or truth(self._map, "infinite")
        first = self._first if is_infinite else (whole(node, "x", 0), whole(node, "y", 0))
        width, height = (
            self._size if is_infinite else (whole(node, key, least=1) for key in ("width", "height"))
        )
        self._files.count_cells(width * height)
        cells = (
            np.zeros((height, width), np.uint32)
            if is_infinite
            else cells_in(node["data"], node, width, height)
        )
        room = width * height
        for chunk in node.get("chunks") or ():
            x, y, across, down = _area(chunk)
            with reading(
                self._source, chunk, f"the layer {shown(str(node.get('name', '')))}, chunk ({x}, {y})"
            ):
                if (room := room - across * down) < 0:
                    raise InvalidValue("the layer's chunks overlap")
                window = cells[y - first[1] :, x - first[0] :]
                window[:down, :across] = cells_in(chunk["data"], node, across, down)
        return TileGrid(self._checked(cells, first), first=first, **self._layout)

    def _checked(self, cells: Array, first: tuple[int, ...]) -> Array:
        numbers = cells & NUMBER_MASK
        if (is_unknown := (numbers != 0) & ~self._tiles.draft.has(numbers)).any():
            row, column = np.argwhere(is_unknown)[0].tolist()
            place = f"({column + first[0]}, {row + first[1]})"
            raise InvalidValue(f"cell {place} has the tile {numbers[row, column]}, which is in no tileset")
        return cells * (numbers != 0)

    def _objects(self, layer: dict[str, Any], look: LayerStyle) -> None:
        found = []
        for node in layer.get("objects") or ():
            with reading(self._source, node, f"the layer {shown(look.layer)}, object {node.get('id', '')}"):
                found.append(self._object(self._with_template(node), look))
        if layer.get("draworder", "topdown") == "topdown":
            found.sort(key=lambda each: each[0])
        self._document.items += [item for _, item in found]
        self._document.under_sprites = len(self._document.items)

    def _with_template(self, node: dict[str, Any]) -> dict[str, Any]:
        if not node.get("template"):
            return node | {"properties": properties_of(node)}
        template = self._files.document(path := self._files.beside(self._source, node["template"]))
        with reading(path, template):
            base = dict(template["object"])
            if tile := whole(base, "gid", 0, least=0):
                entry, tiles = template["tileset"], self._tiles
                if (tileset := self._files.beside(path, entry["source"])) not in tiles.first_of:
                    tiles.add(entry, path, tiles.draft.count + 1)
                base["gid"] = tile - whole(entry, "firstgid") + tiles.first_of[tileset]
            inherited = properties_of(base)
        return base | node | {"properties": inherited | properties_of(node)}

    def _on_screen(self, point: Pair) -> Pair:
        (a, b), (c, d) = self._axes
        return point[0] * a + point[1] * c, point[0] * b + point[1] * d

    def _object(self, node: dict[str, Any], look: LayerStyle) -> tuple[float, ObjectItem]:
        """With the height by which it is sorted."""
        (shape, size, points), tiles, degrees = outline_of(node), self._tiles, number(node, "rotation", 0)
        x, y = turned(self._on_screen((number(node, "x", 0), number(node, "y", 0))), 0, self._origin)
        tile, place = whole(node, "gid", 0, least=0), turned((x, y), 0, look.offset)
        own = tile & NUMBER_MASK
        name, kind = str(node.get("name", "")), class_of(node) or tiles.classes.get(own, "")
        inherited = {key: each for key, each in tiles.draft.properties.get(own, {}).items() if key != "class"}
        properties = (
            inherited
            | node["properties"]
            | ({"text": node["text"].get("text", "")} if "text" in node else {})
        )
        item = ObjectItem(
            name=name,
            key=str(node.get("id", "")),
            kind=kind,
            source=self._source,
            line=line_of(node),
            look=look._replace(
                color=(*look.color[:3], look.color[3] * number(node, "opacity", 1)),
                visible=look.visible and truth(node, "visible", True),
                solidity=solidity(self._options, [name, kind], properties).within(look.solidity),
            ),
            properties=properties,
            degrees=degrees,
        )
        middle = size[0] / 2, size[1] / 2
        if own:
            if not tiles.draft.has_one(own):
                raise InvalidValue(f"it shows the tile {own}, which is in no tileset")
            frame, rules = tiles.draft.rows[own, 3:5].tolist(), tiles.rules_for(own)
            shape, size = "box", (size[0] or frame[0], size[1] or frame[1])
            anchor = rules.anchor or (0.5 if self._layout["layout"] == "isometric" else 0.0, 1.0)
            middle = (0.5 - anchor[0]) * size[0], (0.5 - anchor[1]) * size[1]
            item.tiles, item.tile, (item.tile_size, item.tile_middle) = (
                tiles.draft,
                tile,
                fitted(frame, size, rules),
            )
        elif points:
            middle, points = (0, 0), list(map(self._on_screen, points))
        elif self._axes != ((1, 0), (0, 1)) and shape != "point":
            around = [(a - middle[0], b - middle[1]) for a, b in points_around(shape, size)]
            shape, middle, points = "polygon", self._on_screen(middle), list(map(self._on_screen, around))
        item.shape, item.size, item.points, item.position = (
            shape,
            size,
            points,
            turned(middle, degrees, place),
        )
        return y, item
