"""From a map's layers and objects to the entities of a level."""

from __future__ import annotations

import collections
import json
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import Parent
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import Field, Schema, schema_of
from serried.levels.draft import ComponentSection, Draft, DraftGroup, Resolved, Value
from serried.levels.inheritance import Definitions
from serried.levels.lines import MAX_ENTITIES
from serried.levels.maps.document import (
    LayerItem,
    MapDocument,
    MapItem,
    MapObject,
    ObjectItem,
    ObjectLink,
    Pair,
)
from serried.levels.maps.outlines import encloses, points_around, turned
from serried.levels.maps.sources import reading
from serried.levels.names import folded, shown
from serried.levels.spelling import holds_entities
from serried.levels.vocabulary import Vocabulary
from serried.render.components import Visibility
from serried.render.sprites import Sprite, SpriteAnimation
from serried.render.tiles import TileFlip, TileGrid, TileLayer, TileShape
from serried.render.tiles.colliders import TileParts, piece_components, shape_pieces, tile_parts
from serried.render.tiles.components import TileCollider
from serried.render.tiles.grid import NUMBER_MASK, cos_sin
from serried.systems.collision import Body, Box, Capsule, Group, OneWay, Sensor, Sphere
from serried.systems.collision.shapes.kinds import SHAPES
from serried.systems.transform.components import Transform

_Components = dict[type, dict[str, Any]]
_Texts = dict[tuple[str, str], str]  # By component and key.


class MapDraft(NamedTuple):
    draft: Draft
    parts: dict[int, TileParts]  # By member, for the layers that collide.
    layers: dict[str, TileGrid]  # By name.
    assets: list[Any]  # Columns only number them, so these keep them alive.


def names_of(items: list[LayerItem | ObjectItem]) -> list[str]:
    """Its own name, or else its class; and after that its id, if it is not the only one."""
    plain = [
        item.name.strip().lstrip("@") or item.kind or ("Layer" if isinstance(item, LayerItem) else "Object")
        for item in items
    ]
    counts, taken = collections.Counter(plain), dict[str, None]()
    for at, (item, name) in enumerate(zip(items, plain, strict=True)):
        name = name if counts[name] == 1 else f"{name} {item.key}".strip()
        taken[f"{name} ({at})" if name in taken or (name != plain[at] and name in counts) else name] = None
    return list(taken)


def linked(value: Any, names: dict[str, str]) -> Any:
    """With each link as a name, or None if it leads to nothing that is loaded."""
    if isinstance(value, ObjectLink):
        return names.get(value.key)
    if isinstance(value, dict):
        return {key: linked(each, names) for key, each in value.items()}
    return [linked(each, names) for each in value] if isinstance(value, list) else value


def _spelt(value: Any, field: Field | None) -> str:
    """As a text level would have it."""
    if field is not None and field.type.holds not in (None, str):
        return json.dumps(value)
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list | tuple):
        value = (
            value[: field.type.shape[0]]
            if field and field.type.name == "vec2" and isinstance(value, tuple)
            else value
        )
        is_named = field is not None and (holds_entities(field) or bool(field.type.choices))
        return (" | " if is_named else " ").join("none" if each is None else str(each) for each in value)
    if field is not None and field.type.holds is str:
        return json.dumps(str(value))
    return str(value).replace(",", "|") if field is not None and field.type.choices else str(value).strip()


class MapDrafter:
    def __init__(
        self,
        document: MapDocument,
        definitions: Definitions,
        vocabulary: Vocabulary,
        grids: dict[str, TileGrid],
    ) -> None:
        """A layer keeps its grid among `grids`, and so its edits, if the file still says the same."""
        self._document, self._definitions, self._vocabulary, self._grids = (
            document,
            definitions,
            vocabulary,
            grids,
        )
        self._scale, self._names = document.pixels_per_unit, names_of(document.items)
        pairs = zip(document.items, self._names, strict=True)
        self.by_key = {item.key: name for item, name in pairs if isinstance(item, ObjectItem)}
        self._prefabs: dict[str, tuple[Resolved, dict[str, Schema]]] = {}
        self._groups: dict[Any, tuple[Resolved, frozenset[Schema], list[int]]] = {}
        self._given: dict[Field, tuple[list[int], list[Any]]] = {}
        self._rows: list[tuple[str, int, int, Any, Any]] = []  # Type, line, first value, position and scale.
        self._values: list[str] = []
        self._children: list[tuple[int, MapItem, _Components]] = []
        self._parts: dict[int, TileParts] = {}
        self._layers: dict[str, TileGrid] = {}

    def draft(self) -> MapDraft:
        document, items = self._document, self._document.items
        if len(items) > MAX_ENTITIES:
            raise InvalidValue(
                f"{document.source} has more than {MAX_ENTITIES:,} objects, which is the limit"
            )
        with reading(document.source, None):
            for item in items:  # These add frames, so they come before any tileset is made.
                if (
                    isinstance(item, ObjectItem)
                    and item.tiles
                    and item.tile & NUMBER_MASK in item.tiles.animations
                ):
                    item.tiles.even_steps(item.tile & NUMBER_MASK)
        zero = len(items) if document.under_sprites is None else document.under_sprites
        for at, item in enumerate(items):
            with reading(item.source, {"@line": item.line}, shown(self._names[at])):
                self._item(item, at, at - zero + (at >= zero))
        counts = collections.Counter[int]()
        for parent, owner, components in self._children:
            counts[parent] += 1
            self._names.append(f"@{self._names[parent]} {counts[parent]}")
            self._add(owner, Resolved("", {}), {}, components | {Parent: {"entity": -2 - parent}}, {})
        types, lines, firsts, centres, stretches = zip(*self._rows, strict=True) if self._rows else [()] * 5
        draft = Draft(
            document.source,
            self._names,
            {name: at for at, name in enumerate(self._names)},
            np.array(types, object),
            [
                DraftGroup(resolved, np.array(members), more)
                for resolved, more, members in self._groups.values()
            ],
            np.array(lines, np.int64),
            np.array(self._values, object),
            np.array(firsts, np.int64),
            np.array(centres, float).reshape(-1, 3),
            np.array(stretches, float).reshape(-1, 3),
            self._given,
        )
        assets = [values for field, (_, values) in self._given.items() if field.asset]
        return MapDraft(draft, self._parts, self._layers, assets)

    def _prefab(self, kind: str) -> tuple[Resolved, dict[str, Schema]]:
        """With the classes of its components. A class that names no prefab is only a type."""
        if kind not in self._prefabs:
            resolved = (kind and self._definitions.prefab(kind)) or Resolved(kind, {})
            found = {name: self._vocabulary.find(name) for name in resolved.components}
            self._prefabs[kind] = resolved, {name: schema for name, schema in found.items() if schema}
        return self._prefabs[kind]

    def _texts(
        self, properties: dict[str, Any], named: dict[str, Schema]
    ) -> tuple[_Texts, dict[str, Schema]]:
        """The properties that set fields, and the components that there are with them."""
        vocabulary, texts, prefab, named = self._vocabulary, dict[tuple[str, str], str](), named, dict(named)
        for key, value in properties.items():
            owner, _, last = key.rpartition(".")
            if (owner or isinstance(value, dict)) and (schema := vocabulary.find(owner or key)):
                name = next((name for name, each in named.items() if each is schema), owner or key)
                named[name] = schema
                wanted = [(name, *each) for each in ({last: value} if owner else value).items()]
            else:
                wanted = [
                    (name, key, value) for name, schema in prefab.items() if vocabulary.field(schema, key)
                ]
            for name, word, each in wanted:
                fields = (vocabulary.field(one, word) for one in (named[name], *named[name].requires))
                if each is not None and (text := _spelt(each, next(filter(None, fields), None))):
                    texts[name, word] = text
        return texts, named

    def _item(self, item: LayerItem | ObjectItem, member: int, order: int) -> None:
        kind = item.kind or (
            "" if isinstance(item, ObjectItem) else "ImageLayer" if item.is_image else "TileLayer"
        )
        (prefab, named), properties = self._prefab(kind), linked(item.properties, self.by_key)
        texts, named = self._texts(properties, named)
        classes = {each.cls for schema in named.values() for each in (schema, *schema.requires)}
        position = item.position[0] / self._scale, -item.position[1] / self._scale + 0.0, 0.0
        components: _Components = {Transform: {"position": position}}
        components[MapObject] = {"layer": item.look.layer, "properties": properties}
        if not item.look.visible:
            components[Visibility] = {"visible": False}
        if isinstance(item, LayerItem):
            self._layer(item, member, order, components)
        else:
            cos, sin = cos_sin(item.degrees / 2)
            components[Transform]["rotation"] = 0.0, 0.0, 0.0 - sin, cos
            components[MapObject]["size"] = item.size[0] / self._scale, item.size[1] / self._scale
            components[MapObject]["closed"] = item.shape != "polyline"
            components[MapObject]["points"] = [
                (x / self._scale, 0.0 - y / self._scale) for x, y in item.points
            ]
            sprites = (
                prefab.components.get(name)
                for name, each in named.items()
                if issubclass(each.cls, Sprite | SpriteAnimation)
            )
            has_picture = any(folded(key) == "image" for each in sprites if each for key in each.properties)
            components |= {Sprite: {"order": order}} if Sprite in classes else {}
            if item.tile and not has_picture:
                self._picture(item, member, order, components)
            self._shapes(item, member, classes, components)
        self._add(item, prefab, named, components, texts)

    def _drawn(
        self, item: MapItem, order: int, scale: Pair, corner: Pair = (0, 0), degrees: float = 0
    ) -> dict[str, Any]:
        """The fields of a `TileLayer` that is at `corner` in the item's frame."""
        assert item.tiles is not None
        look = item.look
        origin = turned(
            (look.parallax_origin[0] - item.position[0], look.parallax_origin[1] - item.position[1]), -degrees
        )
        x, y = ((origin[k] - corner[k]) / self._scale / scale[k] for k in (0, 1))
        fields = {
            "tileset": item.tiles.tileset,
            "pixels_per_unit": self._scale,
            "color": look.color,
            "order": order,
        }
        return fields | {"parallax": look.parallax, "parallax_origin": (x, 0.0 - y)}

    def _layer(self, item: LayerItem, member: int, order: int, components: _Components) -> None:
        grid, before, (solid, one_way) = item.grid, self._grids.get(self._names[member]), item.look.solidity
        names = "cell_size", "layout", "stagger", "side", "skew", "first", "draw_order", "cells"
        if before and all(np.array_equal(getattr(before, each), getattr(grid, each)) for each in names):
            grid = before
        self._layers[self._names[member]] = grid
        fields = components[TileLayer] = self._drawn(item, order, (item.scale, item.scale))
        fields |= {"grid": grid, "repeat": item.repeat}
        components[Transform]["scale"] = item.scale, item.scale, 1.0
        width, height = np.multiply(grid.size, grid.cell_size).tolist()
        components[MapObject]["size"] = width / self._scale, height / self._scale
        is_usual = solid is None and item.look.parallax == (1, 1) and any(fields["tileset"].shapes.values())
        if solid or is_usual:
            components[TileCollider] = {"solid": bool(solid), "one_way": one_way}
            self._parts[member] = tile_parts(grid, fields["tileset"], TileCollider(bool(solid), one_way))

    def _picture(self, item: ObjectItem, member: int, order: int, components: _Components) -> None:
        assert item.tiles is not None
        tile, (width, height), (x, y) = item.tile & NUMBER_MASK, item.tile_size, item.tile_middle
        if not (width and height):
            return
        if item.look.parallax != (1, 1):  # Only a layer scrolls differently for each camera.
            across, down, right, below = item.tiles.rows[tile, 5:9].tolist()
            scale = width / across, height / down
            corner = x - width / 2 - right * scale[0], y + height / 2 - (1 + below) * scale[1]
            fields = self._drawn(item, order, scale, corner, item.degrees) | {
                "grid": TileGrid([[item.tile]], (1, 1))
            }
            pose = {
                "position": (corner[0] / self._scale, -corner[1] / self._scale, 0.0),
                "scale": (*scale, 1.0),
            }
            self._children.append((member, item, {Transform: pose, TileLayer: fields}))
            return
        flips = {"flip_x": bool(item.tile & TileFlip.X), "flip_y": bool(item.tile & TileFlip.Y)}
        components[Sprite] = flips | {
            "image": item.tiles.tileset.sheet,
            "frame": tile - 1,
            "size": (abs(width) / self._scale, abs(height) / self._scale),
            "anchor": (0.5 - x / width, 0.5 + y / height),
            "color": item.look.color,
            "order": order,
        }
        if tile in item.tiles.animations:
            first, count, rate = item.tiles.even_steps(tile)
            components[SpriteAnimation] = {"first": first, "count": count, "rate": rate}
            components[Sprite]["frame"] = first

    def _shapes(self, item: ObjectItem, member: int, classes: set[type], components: _Components) -> None:
        """A prefab's own shape is only fitted to the object, where the prefab gives it no size."""
        (solid, one_way), (width, height) = item.look.solidity, np.abs(item.size) / (2 * self._scale)
        fits: _Components = {
            Box: {"half_extents": (width, height, 4 * max(width, height))},
            Sphere: {"radius": max(width, height)},
            Capsule: {"radius": min(width, height), "half_height": max(height - width, 0)},
        }
        own = item.tiles.shapes.get(item.tile & NUMBER_MASK, []) if item.tiles else []
        is_wanted = (
            solid
            or Sensor in classes
            or Body in classes
            or (solid is None and own and item.look.parallax == (1, 1))
        )
        cos, sin = cos_sin(item.degrees)
        if one_way:
            components[OneWay] = {"direction": (0.0 - sin, cos, 0.0)}
        if classes.intersection(SHAPES):
            components |= {cls: fields for cls, fields in fits.items() if cls in classes and width and height}
            return
        if not is_wanted:
            return
        if item.tiles and own and all(each.points is not None for each in own):
            frame = item.tiles.rows[item.tile & NUMBER_MASK, 3:5]
            mirror = [-1 if item.tile & each else 1 for each in (TileFlip.X, TileFlip.Y)]
            pieces = [
                p
                for each in own
                for p in shape_pieces(each, frame, item.tile_size / frame * mirror, item.tile_middle)
            ]
        elif item.shape == "box" or (item.shape == "ellipse" and width == height):
            cls = Box if item.shape == "box" else Sphere
            components |= {cls: fits[cls]} if width and height else {}
            return
        else:
            points, closed = item.points or points_around(item.shape, item.size), item.shape != "polyline"
            if not encloses(points, closed):
                return
            pieces = shape_pieces(TileShape(points, closed), (0, 0) if item.points else item.size, (1, 1))
        components[Group] = {}
        for piece in pieces:
            made = piece_components(piece, np.array(piece[:2]), np.array(piece[2:4]), self._scale)
            self._children.append((member, item, {type(each): dict(vars(each)) for each in made}))

    def _add(
        self,
        item: MapItem,
        prefab: Resolved,
        named: dict[str, Schema],
        components: _Components,
        texts: _Texts,
    ) -> None:
        member, pose = len(self._rows), components[Transform]
        position, scale = pose.pop("position"), pose.pop("scale", (1, 1, 1))
        self._rows.append((prefab.type, item.line, len(self._values), position, scale))
        self._values += texts.values()
        for cls, fields in components.items():
            for name, value in fields.items():
                members, values = self._given.setdefault(schema_of(cls).by_name[name], ([], []))
                members.append(member)
                values.append(value)
        if (
            key := (item.kind, prefab.type, item.source, tuple(named), tuple(texts), tuple(components))
        ) not in self._groups:
            sections = dict(prefab.components)
            for name in named:
                sections.setdefault(name, ComponentSection(item.source, item.line, {}))
            for slot, ((name, word), text) in enumerate(texts.items()):
                kept = {
                    key: each
                    for key, each in sections[name].properties.items()
                    if folded(key) != folded(word)
                }
                value = Value(text, item.source, item.line, prefab.depth + 1, slot, False)
                sections[name] = sections[name]._replace(properties=kept | {word: value})
            self._groups[key] = (
                prefab._replace(components=sections),
                frozenset(map(schema_of, components)),
                [],
            )
        self._groups[key][2].append(member)
