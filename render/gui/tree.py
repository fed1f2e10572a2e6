"""The GUI's rows as trees of plain values, and the check that says when to read them again."""

from __future__ import annotations

import collections
import weakref
from dataclasses import dataclass
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, Parent, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, PARENT, Field, Schema, Table, schema_of
from serried.render.cameras.camera import Camera
from serried.render.gui import components as gui
from serried.systems.input.player import Player

MAX_NODES, MAX_DEPTH = 20_000, 64
CONTROLS = gui.Button, gui.Toggle, gui.Slider, gui.TextField
_PARTS = (
    *(gui.Node, gui.Canvas, gui.Style, gui.Row, gui.Column, gui.Grid, gui.Scroll),
    *(gui.Panel, gui.Label, gui.Image, gui.Bar, *CONTROLS, gui.Cursor),
)
_ROW_TYPES: dict[Schema, Any] = {
    schema: collections.namedtuple(schema.label, schema.by_name)
    for schema in map(schema_of, (*_PARTS, Parent, Player, Camera))
}
_NODE, _CURSOR, _PLAYER, _CAMERA = map(schema_of, (gui.Node, gui.Cursor, Player, Camera))
_STYLE = schema_of(gui.Style)
_DEFAULT_STYLE = _ROW_TYPES[_STYLE](*(each.default for each in _STYLE.fields))

Parts = dict[type, Any]  # An entity's components, each as a named tuple with its assets resolved.


@dataclass(slots=True)
class Widget:
    """A visible node, with what it inherits."""

    id: int
    parts: Parts
    node: Any
    style: Any
    enabled: bool
    children: list[Widget]


class _Watched:
    """A table's columns that matter to the GUI, and what they held when last seen."""

    def __init__(self, table: Table, schemas: list[Schema]) -> None:
        self.table, self.schemas = table, schemas
        self.rows: dict[int, Parts] | None = None
        self.assets: set[int] = set()
        self._version = -1
        self._values: Any = None

    def has_changed(self) -> bool:
        if self._version != (table := self.table).version:
            self._version = table.version
            columns = [table.ids, *(table.expose(each) for schema in self.schemas for each in schema.fields)]
            self._plain = [each.data for each in columns if len(each) and each.dtype != object]
            self._objects = [each.tolist for each in columns if each.dtype == object]
        if (values := (b"".join(self._plain), [each() for each in self._objects])) == self._values:
            return False
        self._values, self.rows = values, None
        return True

    def read(self, world: World) -> dict[int, Parts]:
        """A component that is switched off is left out."""
        if self.rows is None:
            self.assets, ids = set(), self.table.ids
            rows: list[Parts] = [{} for _ in ids]
            for schema in self.schemas if rows else ():
                made = map(_ROW_TYPES[schema], *(self._column(world, each) for each in schema.fields))
                are_off = (~world.is_enabled(ids, schema.cls)).tolist()
                for parts, value, is_off in zip(rows, made, are_off, strict=True):
                    if not is_off:
                        parts[schema.cls] = value
            self.rows = dict(zip(ids.tolist(), rows, strict=True))
        return self.rows

    def _column(self, world: World, of: Field) -> list[Any]:
        column = self.table.expose(of)
        values = column.tolist()
        if of.asset:
            found = {number: world.assets[number] for number in set(values) if number}
            self.assets.update(found)
            return list(map(found.get, values))
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            row = np.argwhere(~np.isfinite(column))[0, 0]
            raise InvalidValue(f"entity {entity_name(int(self.table.ids[row]))}: {of.label} is {values[row]}")
        return list(map(tuple, values)) if column.ndim > 1 else values


class Watcher:
    """Compares the GUI's columns with a copy, which catches every way of writing to them."""

    def __init__(self, world: World) -> None:
        self._world, self._tables_seen = weakref.proxy(world), 0
        self._tables: list[_Watched] = []
        self._has_nodes = False
        self._off: list[Any] | None = []
        self._assets: dict[int, Any] = {}

    def forget(self) -> None:
        self._off = None
        for each in self._tables:
            each.rows = None

    def has_changed(self) -> bool:
        world = self._world
        if len(world.tables.all) != self._tables_seen:
            self._find_tables()
        if not self._has_nodes:
            return False
        off = [
            (each, world.tables.disabled_flags(each).tobytes())
            for each in world.tables.disabled
            if each in _ROW_TYPES
        ]
        if were_switched := off != self._off:
            self.forget()
            self._off = off
        return sum(each.has_changed() for each in self._tables) > 0 or were_switched

    def have_assets_changed(self) -> bool:
        """Whether one was edited, or its name now leads to another."""
        if all(self._state_of(number) == state for number, state in self._assets.items()):
            return False
        off, self._assets = self._off, {}
        self.forget()
        self._off = off
        return True

    def _state_of(self, number: int) -> tuple[Any, int, int]:
        asset = self._world.assets[number]
        return asset, asset.version, getattr(asset, "texture", asset).version

    def _find_tables(self) -> None:
        for table in self._world.tables.all[self._tables_seen :]:
            is_part = _NODE in table.schemas or _CURSOR in table.schemas
            self._has_nodes |= is_part
            if is_part or _PLAYER in table.schemas or _CAMERA in table.schemas:
                schemas = [each for each in table.ordered if each in _ROW_TYPES]
                self._tables.append(
                    _Watched(table, [each for each in schemas if is_part or each is not PARENT])
                )
        self._tables_seen = len(self._world.tables.all)

    def read(self) -> dict[int, Parts]:
        """In the order of the entities' indices."""
        if (count := sum(each.table.count for each in self._tables if _NODE in each.schemas)) > MAX_NODES:
            raise InvalidValue(f"a world can have {MAX_NODES:,} GUI nodes, and this has {count:,}")
        found = [row for each in self._tables for row in each.read(self._world).items()]
        numbers = {number for each in self._tables for number in each.assets}
        self._assets = {each: self._assets.get(each) or self._state_of(each) for each in numbers}
        return dict(sorted(found, key=lambda row: row[0] & INDEX_MASK))


def parent_of(parts: Parts) -> int:
    return parts[Parent].entity if Parent in parts else NO_ENTITY


def canvases_in(entities: dict[int, Parts]) -> list[Widget]:
    """The visible ones, lowest first. A canvas is a root wherever it is."""
    children = collections.defaultdict(list)
    nodes = [
        (each, parts) for each, parts in entities.items() if gui.Node in parts and parts[gui.Node].visible
    ]
    for entity, parts in sorted(nodes, key=lambda item: item[1][gui.Node].order):
        children[None if gui.Canvas in parts else parent_of(parts)].append(entity)

    return [_grown(each, entities, children, _DEFAULT_STYLE, True, 0) for each in children[None]]


def _grown(
    entity: int, entities: dict[int, Parts], children: Any, style: Any, is_enabled: bool, depth: int
) -> Widget:
    if depth > MAX_DEPTH:
        raise InvalidValue(f"entity {entity_name(entity)} is more than {MAX_DEPTH} deep in its GUI")
    parts = entities[entity]
    node, style = parts[gui.Node], parts.get(gui.Style, style)
    is_enabled = is_enabled and node.enabled
    below = [
        _grown(each, entities, children, style, is_enabled, depth + 1) for each in children.get(entity, ())
    ]
    return Widget(entity, parts, node, style, is_enabled, below)
