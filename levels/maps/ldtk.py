"""An LDtk project's levels, each where it is in its world."""

from __future__ import annotations

import math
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
    ObjectLink,
    Pair,
    solidity,
)
from serried.levels.maps.sources import MapFiles, number, reading, rgba, truth, whole
from serried.levels.maps.tiled_values import cells_in
from serried.levels.names import Names, nearest, shown
from serried.render.tiles import TileFlip, TileGrid, TileShape

_FLIPS = np.array([0, TileFlip.X, TileFlip.Y, TileFlip.X | TileFlip.Y], np.uint32)
_WHITE = np.full((1, 1, 4), 255, np.uint8)
_GAP = 2  # Cells between the levels of a linear world, which have no places of their own.


def _by_uid(entries: Any) -> dict[Any, Any]:
    return {each["uid"]: each for each in entries or ()}


def _pair(node: dict[str, Any], key: str) -> Pair:
    if not isinstance(given := node[key], list) or len(given) != 2:
        raise InvalidValue(f"'{key}' must be two numbers, not {given!r:.40}")
    return number({key: given[0]}, key), number({key: given[1]}, key)


def _layer_key(layer: dict[str, Any]) -> Any:
    """It is the same in each level."""
    return layer.get("layerDefUid", layer["__identifier"])


def _repeated(length: int, wanted: int, before: int, after: int) -> Array:
    """Which of a picture's columns or rows fill a length, with its two borders kept at the ends."""
    at = np.arange(wanted)
    inner = before + (at - before) % max(length - before - after, 1)
    return np.where(at < before, at, np.where(at >= wanted - after, at - wanted + length, inner)).clip(
        0, length - 1
    )


class LdtkReader:
    def __init__(self, source: str, files: MapFiles, options: MapOptions) -> None:
        self._source, self._files, self._options = source, files, options
        self._project = project = files.document(source)
        # The format repeats in each instance what a game needs, so a generated file may have no definitions.
        self._layers, self._entities, self._tilesets = (
            _by_uid((project.get("defs") or {}).get(kind)) for kind in ("layers", "entities", "tilesets")
        )
        self._drafts: dict[Any, tuple[TilesetDraft, Any]] = {}
        self._composed: dict[Any, Array] = {}
        self._cell = whole(project, "defaultGridSize", 16, least=1)
        self._document = MapDocument(source, options.pixels_per_unit or self._cell)

    def read(self) -> MapDocument:
        project, document, levels = self._project, self._document, self._chosen()
        document.background, areas = rgba(project.get("bgColor")), []
        found: list[tuple[tuple[int, float], LayerItem | ObjectItem]] = []
        ranks = {uid: -at for at, uid in enumerate(self._layers)}
        tops = [ranks[uid] for uid, layer in self._layers.items() if layer.get("__type") == "Entities"]
        for level, (x, y) in levels:
            source, name = self._source, str(level["identifier"])
            with reading(source, level, f"the level {shown(name)}"):
                if level.get("layerInstances") is None:
                    level = self._files.document(
                        source := self._files.beside(source, level["externalRelPath"])
                    )
            with reading(source, level, f"the level {shown(name)}"):
                areas.append((x, y, x + whole(level, "pxWid", least=1), y + whole(level, "pxHei", least=1)))
                depth, common = whole(level, "worldDepth", 0), {"source": source, "level": name}
                found += [((depth, -math.inf), each) for each in self._backgrounds(level, (x, y), common)]
                for layer in level["layerInstances"]:
                    with reading(
                        source, layer, f"the level {shown(name)}, layer {shown(str(layer['__identifier']))}"
                    ):
                        rank = ranks.setdefault(_layer_key(layer), -len(ranks))
                        found += [((depth, rank), each) for each in self._layer(layer, areas[-1], common)]
                        tops += [rank] * (layer["__type"] == "Entities")
        found.sort(key=lambda each: each[0])
        document.items = [item for _, item in found]
        if tops and found:
            document.under_sprites = sum(key <= (found[-1][0][0], max(tops)) for key, _ in found)
        table = np.array(areas or [(0, 0, 0, 0)])
        left, top, right, bottom = document.bounds = (
            *table[:, :2].min(0).tolist(),
            *table[:, 2:].max(0).tolist(),
        )
        document.size = -int((left - right) // self._cell), -int((top - bottom) // self._cell)
        if len(levels) == 1:
            document.properties = next(item.properties for item in document.items)
        return document

    def _chosen(self) -> list[tuple[Any, Pair]]:
        """Of several worlds, the first; but a level that is asked for may be in any."""
        placed = []
        for world in self._project.get("worlds") or [self._project]:
            layout, along = world.get("worldLayout"), 0.0
            for level in world["levels"]:
                place = number(level, "worldX", 0), number(level, "worldY", 0)
                if layout in (None, "LinearHorizontal", "LinearVertical"):
                    place = (0, along) if layout == "LinearVertical" else (along, 0)
                    along += (
                        number(level, "pxHei" if layout == "LinearVertical" else "pxWid") + _GAP * self._cell
                    )
                placed.append((level, place, world))
        if self._options.levels is None:
            return [(level, place) for level, place, world in placed if world is placed[0][2]]
        index = {str(level["identifier"]): at for at, (level, _, _) in reversed(list(enumerate(placed)))}
        index |= {
            f"{world.get('identifier')}/{level['identifier']}": at
            for at, (level, _, world) in enumerate(placed)
        }
        chosen = set()
        for name in self._options.levels:
            if (at := Names(index).find(name)) is None:
                raise InvalidValue(f"it has no level {shown(name)}.{nearest(name, index)}")
            chosen.add(at)
        return [placed[at][:2] for at in sorted(chosen)]

    def _backgrounds(self, level: dict[str, Any], place: Pair, common: dict[str, Any]) -> list[LayerItem]:
        """The first stands for the level itself."""
        size, name = (whole(level, "pxWid"), whole(level, "pxHei")), common["level"]
        tiles, look = TilesetDraft(self._options.smooth), LayerStyle(name, color=rgba(level.get("__bgColor")))
        grid, fields = (
            TileGrid([[tiles.variant(_WHITE, (0, 0, 1, 1), size)]], size),
            self._fields(level, place, 0),
        )
        both: dict[str, Any] = common | {"key": str(level.get("iid", "")), "tiles": tiles, "is_image": True}
        found = [
            LayerItem(
                **both, kind="Level", name=name, look=look, position=place, grid=grid, properties=fields
            )
        ]
        if level.get("bgRelPath") and (fit := level.get("__bgPos")):
            picture = self._files.picture(self._files.beside(self._source, level["bgRelPath"]))
            crop, shift = np.array(fit["cropRect"], float), _pair(fit, "topLeftPx")
            corner: Any = crop[:2].clip(0, np.subtract(picture.shape[1::-1], 1)).astype(int)
            extent: Any = np.rint(crop[2:]).clip(1, picture.shape[1::-1] - corner).astype(int)
            drawn = tuple((crop[2:] * _pair(fit, "scale")).tolist())
            if level.get("bgPos") == "Repeat":
                picture, corner, extent, drawn, shift = self._tiled(picture, size), (0, 0), size, size, (0, 0)
            tile = tiles.variant(
                picture, (*corner, *extent), drawn, (shift[0], shift[1] + drawn[1] - size[1])
            )
            grid, title = TileGrid([[tile]], size), f"{name} image"
            found.append(
                LayerItem(**both, kind="", name=title, look=LayerStyle(title), position=place, grid=grid)
            )
        return found

    def _tiled(self, picture: Array, size: tuple[int, int], borders: Any = (0, 0, 0, 0)) -> Array:
        self._files.count_pixels(size[0] * size[1])
        top, right, bottom, left = borders
        rows = _repeated(len(picture), size[1], top, bottom)
        return picture[rows[:, None], _repeated(picture.shape[1], size[0], left, right)]

    def _fields(self, node: dict[str, Any], corner: Pair, cell: float) -> dict[str, Any]:
        """A point becomes a position in the world, and a tile its rectangle."""
        scale, cell = self._document.pixels_per_unit, cell or self._cell

        def plain(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(plain, value))
            if isinstance(value, dict) and "tilesetUid" in value:
                return [value[key] for key in "xywh"]
            if isinstance(value, dict) and "cx" in value:
                x, y = (corner[k] + (number(value, key) + 0.5) * cell for k, key in enumerate(("cx", "cy")))
                return x / scale, -y / scale, 0.0
            return (
                ObjectLink(str(value["entityIid"]))
                if isinstance(value, dict) and "entityIid" in value
                else value
            )

        return {
            str(each["__identifier"]): plain(each["__value"]) for each in node.get("fieldInstances") or ()
        }

    def _layer(self, node: dict[str, Any], area: Any, common: dict[str, Any]) -> list[Any]:
        rules, name, cell = (
            self._layers.get(_layer_key(node), {}),
            str(node["__identifier"]),
            whole(node, "__gridSize", least=1),
        )
        shares = number(rules, "parallaxFactorX", 0), number(rules, "parallaxFactorY", 0)
        is_scaled = truth(rules, "parallaxScaling") and node["__type"] != "Entities"
        look = LayerStyle(
            name,
            (area[0] + number(node, "__pxTotalOffsetX", 0), area[1] + number(node, "__pxTotalOffsetY", 0)),
            (1.0, 1.0, 1.0, number(node, "__opacity", 1)),
            truth(node, "visible", True),
            (1 - shares[0], 1 - shares[1]),
            area[:2] if is_scaled else ((area[0] + area[2]) / 2, (area[1] + area[3]) / 2),
            solidity(self._options, [name], {}),
        )
        if node["__type"] == "Entities":
            return [self._entity(each, look, cell, common) for each in node["entityInstances"]]
        common = common | {
            "key": common["level"],
            "kind": "",
            "position": look.offset,
            "scale": max(1 - shares[0] * is_scaled, 0.01),
        }
        tiles, draft = [*(node.get("autoLayerTiles") or ()), *(node.get("gridTiles") or ())], None
        size, found = (whole(node, "__cWid", least=1), whole(node, "__cHei", least=1)), []
        uid, path = node.get("__tilesetDefUid"), node.get("__tilesetRelPath")
        if path and uid not in self._tilesets:
            self._tilesets[uid := (path, cell)] = {"relPath": path, "tileGridSize": cell}
        if uid is not None and (tiles or node["__type"] != "IntGrid"):
            draft, picture = self._tileset(uid)
            draft = None if picture is None else draft
        if node["__type"] == "IntGrid":  # Its values collide, and any tiles only dress them.
            values = look._replace(visible=look.visible and draft is None)
            title = name if draft is None else f"{name} values"
            found.append(
                LayerItem(**common, name=title, look=values, **self._values(node, rules, size, cell))
            )
            look = look._replace(solidity=look.solidity._replace(solid=False))
        if draft is not None:
            grid = self._grid(tiles, uid, rules, size, cell)
            found.append(LayerItem(**common, name=name, look=look, tiles=draft, grid=grid))
        elif not found and not tiles:  # A layer that has no tileset yet.
            self._files.count_cells(size[0] * size[1])
            grid = TileGrid(np.zeros(size[::-1], np.uint32), (cell, cell))
            found.append(LayerItem(**common, name=name, look=look, tiles=TilesetDraft(False), grid=grid))
        return found

    def _values(
        self, node: dict[str, Any], rules: dict[str, Any], size: tuple[int, int], cell: int
    ) -> dict[str, Any]:
        """Each value is a tile of that number, in its colour, or grey if it has no definition."""
        self._files.count_cells(size[0] * size[1])
        if "intGridCsv" in node:
            cells = cells_in(node["intGridCsv"], {}, *size)
        else:  # Before LDtk 0.8.
            cells = np.zeros(size[::-1], np.uint32)
            cells.ravel()[[each["coordId"] for each in node["intGrid"]]] = [
                each["v"] + 1 for each in node["intGrid"]
            ]
        values = [{"value": at} | each for at, each in enumerate(rules.get("intGridValues") or (), 1)]
        known = [0, *(whole(each, "value", least=1) for each in values)]
        others = np.unique(cells[~np.isin(cells, known)]).tolist()
        if (key := ("values", _layer_key(node), cell, *others)) not in self._drafts:
            values, draft = values + [{"value": each} for each in others], TilesetDraft(False)
            colors = np.rint(
                np.array([[rgba(each.get("color", "#808080")) for each in values]]) * 255
            ).astype(np.uint8)
            for at, each in enumerate(values):
                draft.put(value := whole(each, "value"), colors, (at, 0, 1, 1), (cell, cell))
                draft.properties[value] = {"class": each.get("identifier") or ""}
                if (own := solidity(self._options, [each.get("identifier")], {})).solid:
                    draft.shapes[value] = [TileShape(one_way=own.one_way)]
            self._drafts[key] = draft, None
        return {"tiles": self._drafts[key][0], "grid": TileGrid(cells, (cell, cell))}

    def _tileset(self, uid: Any) -> tuple[TilesetDraft, Any]:
        """With its picture, or None if that is one of the editor's own."""
        if uid not in self._tilesets:
            raise InvalidValue(f"it uses the tileset {uid!r:.40}, which the project does not define")
        if uid not in self._drafts:
            node, draft, picture = self._tilesets[uid], TilesetDraft(self._options.smooth), None
            if node.get("relPath") and not node.get("embedAtlas"):
                picture = self._files.picture(self._files.beside(self._source, node["relPath"]))
                side, margin = whole(node, "tileGridSize", least=1), whole(node, "padding", 0, least=0)
                step = side + whole(node, "spacing", 0, least=0)
                # LDtk numbers the tiles that the picture's edge cuts, too.
                across, down = (-((2 * margin - each) // step) for each in picture.shape[1::-1])
                more = np.maximum(margin + np.array([down, across]) * step - picture.shape[:2], 0)
                self._files.count_pixels(int(np.prod(more + picture.shape[:2])))
                picture = np.pad(picture, ((0, more[0]), (0, more[1]), (0, 0)))
                picture = picture[: margin + down * step, : margin + across * step]
                draft.put_sheet(1, picture, (side, side), margin, step - side)
                for each in node.get("customData") or ():
                    draft.properties.setdefault(each["tileId"] + 1, {})["data"] = each["data"]
                for tag in node.get("enumTags") or ():
                    own = solidity(self._options, [tag["enumValueId"]], {})
                    for tile in tag["tileIds"]:
                        draft.properties.setdefault(tile + 1, {}).setdefault("tags", []).append(
                            tag["enumValueId"]
                        )
                        if own.one_way or (own.solid and tile + 1 not in draft.shapes):
                            draft.shapes[tile + 1] = [TileShape(one_way=own.one_way)]
                draft.properties = {
                    tile: each for tile, each in draft.properties.items() if draft.has_one(tile)
                }
                draft.shapes = {tile: each for tile, each in draft.shapes.items() if draft.has_one(tile)}
            self._drafts[uid] = draft, picture
        return self._drafts[uid]

    def _grid(
        self, tiles: list[Any], uid: Any, rules: dict[str, Any], size: tuple[int, int], cell: int
    ) -> TileGrid:
        """Tiles in one cell are stacked. One that is off the grid or faded gets a number of its own."""
        (draft, picture), definition = self._tileset(uid), self._tilesets[uid]
        side, margin = whole(definition, "tileGridSize"), whole(definition, "padding", 0)
        step = side + whole(definition, "spacing", 0)
        table = np.array(
            [(*each["px"], *each["src"], each.get("f", 0), each.get("a", 1)) for each in tiles], float
        )
        if not (abs(table := table.reshape(len(tiles), 6)) < 1 << 30).all():
            raise InvalidValue("a tile has a number that is missing or too large")
        places = np.floor(table[:, :2] / cell + 0.5).astype(np.int64)
        pivot = number(rules, "tilePivotX", 0), number(rules, "tilePivotY", 0)
        offsets = table[:, :2] - places * cell + np.multiply(pivot, cell - side) + (0, side - cell)
        across, down = ((table[:, 2:4].astype(np.int64) - margin) // step).T
        numbers = down * ((picture.shape[1] - margin - side) // step + 1) + across + 1
        is_usual = (draft.rows[numbers.clip(0, draft.count), 1:3] == table[:, 2:4]).all(axis=1) & (
            numbers > 0
        )
        for at in np.flatnonzero(~is_usual | offsets.any(axis=1) | (table[:, 5] != 1)).tolist():
            frame, plain = (*table[at, 2:4].astype(int).tolist(), side, side), int(numbers[at])
            if not (frame[0] + side <= picture.shape[1] and frame[1] + side <= len(picture)):
                numbers[at] = 0  # The picture has shrunk, and the editor shows nothing there.
                continue
            numbers[at] = own = draft.variant(
                picture, frame, None, tuple(offsets[at].tolist()), float(table[at, 5])
            )
            if plain in draft.properties:
                draft.properties[own] = draft.properties[plain]
            if plain in draft.shapes:
                draft.shapes[own] = draft.shapes[plain]
        low, high = places.min(axis=0, initial=0), np.maximum(places.max(axis=0, initial=0) + 1, size)
        width, height = (high - low).tolist()
        flat = (places[:, 1] - low[1]) * width + places[:, 0] - low[0]
        order = np.argsort(flat, kind="stable")
        levels = np.arange(len(flat)) - flat[order].searchsorted(flat[order])
        self._files.count_cells((depth := int(levels.max(initial=0)) + 1) * width * height)
        cells = np.zeros((depth, height * width), np.uint32)
        cells[levels, flat[order]] = ((numbers | _FLIPS[table[:, 4].astype(int) & 3]) * (numbers > 0))[order]
        return TileGrid(
            cells.reshape(*[depth] * (depth > 1), height, width), (cell, cell), first=tuple(low.tolist())
        )

    def _entity(
        self, node: dict[str, Any], look: LayerStyle, cell: int, common: dict[str, Any]
    ) -> ObjectItem:
        kind, key = str(node["__identifier"]), str(node.get("iid", ""))
        rules = self._entities.get(node.get("defUid"), {})
        with reading(
            common["source"], node, f"the level {shown(common['level'])}, entity {shown(f'{kind} {key}')}"
        ):
            size = number(node, "width", rules.get("width")), number(node, "height", rules.get("height"))
            pivot = number(rules, "pivotX", 0), number(rules, "pivotY", 0)
            pivot, place = _pair(node, "__pivot") if node.get("__pivot") else pivot, _pair(node, "px")
            x, y = (look.offset[k] + place[k] + (0.5 - pivot[k]) * size[k] for k in (0, 1))
            properties = self._fields(node, look.offset, cell)
            own = solidity(self._options, [kind, *(node.get("__tags") or ())], properties).within(
                look.solidity
            )
            look = look._replace(
                solidity=own, color=(1.0, 1.0, 1.0, look.color[3] * number(rules, "tileOpacity", 1))
            )
            item = ObjectItem(
                **common,
                kind=kind,
                name="",
                key=key,
                look=look,
                position=(x, y),
                size=size,
                properties=properties,
            )
            item.shape = "ellipse" if rules.get("renderMode") == "Ellipse" else "box"
            if node.get("__tile"):
                self._dress(item, node["__tile"], rules, pivot)
            return item

    def _dress(self, item: ObjectItem, tile: dict[str, Any], rules: dict[str, Any], pivot: Any) -> None:
        draft, picture = self._tileset(tile["tilesetUid"])
        if picture is None:
            return
        x, y, width, height = map(int, tile.get("srcRect") or [tile[key] for key in "xywh"])
        mode, size = rules.get("tileRenderMode"), (max(int(item.size[0]), 1), max(int(item.size[1]), 1))
        ratios = size[0] / width, size[1] / height
        if mode in ("Repeat", "NineSlice"):
            borders = tuple((mode == "NineSlice" and rules.get("nineSliceBorders")) or (0, 0, 0, 0))
            if (key := (id(picture), x, y, width, height, size, borders)) not in self._composed:
                self._composed[key] = self._tiled(picture[y : y + height, x : x + width], size, borders)
            picture, x, y, (width, height) = self._composed[key], 0, 0, size
        scale = {"FitInside": min(ratios), "Cover": max(ratios)}.get(str(mode), 1.0)
        if mode in ("Cover", "FullSizeCropped", "Crop"):
            kept = min(width, max(round(size[0] / scale), 1)), min(height, max(round(size[1] / scale), 1))
            if mode == "Cover":
                x, y = x + int((width - kept[0]) * pivot[0]), y + int((height - kept[1]) * pivot[1])
            width, height = kept
        item.tiles, item.tile = draft, draft.variant(picture, (x, y, width, height))
        drawn = item.tile_size = item.size if mode == "Stretch" else (width * scale, height * scale)
        item.tile_middle = (0.5 - pivot[0]) * (drawn[0] - size[0]), (0.5 - pivot[1]) * (drawn[1] - size[1])
