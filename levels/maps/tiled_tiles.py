"""A Tiled map's tilesets, as one whose numbers are the map's own."""

from __future__ import annotations

import bisect
from typing import Any, NamedTuple

from serried.ecs.errors import InvalidValue
from serried.levels.maps.atlas import TilesetDraft
from serried.levels.maps.document import MapOptions, ObjectLink, Pair, Solidity, solidity
from serried.levels.maps.outlines import encloses, points_around, turned
from serried.levels.maps.sources import MapFiles, number, reading, whole
from serried.levels.maps.tiled_values import class_of, outline_of, picture_of, properties_of
from serried.levels.names import shown
from serried.render.tiles import TileShape

_SIDES = {"left": (0, 0.0), "right": (0, 1.0), "top": (1, 0.0), "bottom": (1, 1.0)}


class TilesetRules(NamedTuple):
    """How a tileset's tiles are drawn as objects."""

    first: int
    anchor: Pair | None  # From the top left.
    keeps_shape: bool
    offset: Pair


def fitted(frame: Any, size: Pair, rules: TilesetRules) -> tuple[Pair, Pair]:
    """The size at which a frame is drawn in a box, and how far its middle is from the box's."""
    x, y = size[0] / frame[0], size[1] / frame[1]
    x, y = (min(x, y),) * 2 if rules.keeps_shape else (x, y)
    return (frame[0] * x, frame[1] * y), (rules.offset[0] * x, rules.offset[1] * y)


def _plain(value: Any) -> Any:
    """A tileset knows no objects."""
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    return None if isinstance(value, ObjectLink) else value


class TiledTiles:
    def __init__(self, files: MapFiles, options: MapOptions, cell_size: tuple[int, int]) -> None:
        self._files, self._options, self._cell_size = files, options, cell_size
        self.draft = TilesetDraft(options.smooth)
        self.first_of: dict[str, int] = {}  # By file.
        self.classes: dict[int, str] = {}
        self._rules: list[TilesetRules] = []
        self._shapes: dict[Any, TileShape] = {}

    def rules_for(self, tile: int) -> TilesetRules:
        return self._rules[bisect.bisect(self._rules, tile, key=lambda each: each.first) - 1]

    def read(self, entries: list[Any], source: str) -> None:
        """In order, so that a picture that has grown gives way to the next tileset, as in Tiled."""
        for entry in sorted(entries, key=lambda each: whole(each, "firstgid", least=1)):
            with reading(
                source, entry, f"the tileset {shown(str(entry.get('source') or entry.get('name')))}"
            ):
                self.add(entry, source, whole(entry, "firstgid"))

    def add(self, entry: dict[str, Any], source: str, first: int) -> None:
        if entry.get("source"):
            entry = self._files.document(source := self._files.beside(source, entry["source"]))
            self.first_of[source] = first
        with reading(source, entry, f"the tileset {shown(str(entry.get('name', '')))}"):
            self._add(entry, source, first)

    def _add(self, node: dict[str, Any], source: str, first: int) -> None:
        offset, alignment = node.get("tileoffset") or {}, node.get("objectalignment", "unspecified")
        anchor = {0: 0.5, 1: 0.5} | dict(value for side, value in _SIDES.items() if side in alignment)
        rules = TilesetRules(
            first,
            None if alignment == "unspecified" else (anchor[0], anchor[1]),
            node.get("fillmode") == "preserve-aspect-fit",
            (number(offset, "x", 0), number(offset, "y", 0)),
        )
        self._rules.append(rules)

        def placed(frame: Any) -> dict[str, Any]:
            box = self._cell_size if node.get("tilerendersize") == "grid" else frame
            size, (x, y) = fitted(frame, box, rules)
            return {"size": size, "offset": (x + (box[0] - size[0]) / 2, y - (box[1] - size[1]) / 2)}

        self.draft.rows[first:] = -1
        if node.get("image") or node.get("imagedata"):
            size = whole(node, "tilewidth", least=1), whole(node, "tileheight", least=1)
            gaps = whole(node, "margin", 0, least=0), whole(node, "spacing", 0, least=0)
            self.draft.put_sheet(first, picture_of(node, source, self._files), size, *gaps, **placed(size))
        tiles = node.get("tiles") or []
        if isinstance(tiles, dict):  # Before Tiled 1.2.
            tiles = [each | {"id": key} for key, each in tiles.items()]
        for tile in (each for each in tiles if each.get("image") or each.get("imagedata")):
            with reading(source, tile, f"tile {tile.get('id')}"):
                picture = picture_of(tile, source, self._files)
                size = whole(tile, "width", picture.shape[1], 1), whole(tile, "height", picture.shape[0], 1)
                frame = whole(tile, "x", 0), whole(tile, "y", 0), *size
                self.draft.put(first + whole(tile, "id", least=0), picture, frame, **placed(size))
        for tile in tiles:
            with reading(source, tile, f"tile {tile.get('id')}"):
                if self.draft.has_one(own := first + whole(tile, "id", least=0)):
                    self._describe(tile, own, first)

    def _describe(self, node: dict[str, Any], tile: int, first: int) -> None:
        draft, properties, kind = self.draft, _plain(properties_of(node)), class_of(node)
        self.classes[tile] = kind
        if properties or kind:
            draft.properties[tile] = ({"class": kind} if kind else {}) | properties
        steps = [
            (first + whole(each, "tileid", least=0), whole(each, "duration", least=0) / 1000)
            for each in node.get("animation") or ()
        ]
        if missing := [frame - first for frame, _ in steps if not draft.has_one(frame)]:
            raise InvalidValue(f"its animation shows tile {missing[0]}, which the tileset does not have")
        if any(seconds for _, seconds in steps):
            draft.animations[tile] = steps
        own = solidity(self._options, [kind], properties)
        objects = (node.get("objectgroup") or {}).get("objects", ())
        shapes = [shape for each in objects if (shape := self._shape(each, own)) is not None]
        if own.solid is not None or shapes:
            draft.shapes[tile] = [] if own.solid is False else shapes or [TileShape(one_way=own.one_way)]

    def _shape(self, node: dict[str, Any], outer: Solidity) -> TileShape | None:
        shape, size, points = outline_of(node)
        own = solidity(self._options, [node.get("name"), class_of(node)], properties_of(node)).within(outer)
        place, degrees = (number(node, "x", 0), number(node, "y", 0)), number(node, "rotation", 0)
        points = [turned(each, degrees, place) for each in points or points_around(shape, size)]
        if own.solid is False or not encloses(points, closed := shape != "polyline"):
            return None
        if (key := (*points, closed, own.one_way)) not in self._shapes:
            self._shapes[key] = TileShape(points, closed, own.one_way)
        return self._shapes[key]
