"""The GUI's rows as trees of plain values, and the check that says when to read them again."""

from __future__ import annotations

import collections
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.hierarchy import PARENT, Parent
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, entity_name
from serried.ecs.schema import Schema, schema_of
from serried.ecs.store import Store
from serried.ecs.table import Table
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
    children: list[Widget] = field(default_factory=list)


class Watcher:
    """Compares the GUI's columns with a copy, which catches every way of writing to them."""

    def __init__(self, store: Store) -> None:
        self._store, self._tables_seen = store, 0
        self._tables: list[tuple[Table, list[Schema]]] = []
        self.has_nodes = False
        self._versions: list[int] = []
        self._plain: list[Any] = []
        self._objects: list[Any] = []
        self._values: Any = None
        self._assets: dict[int, Any] = {}
        self._asset_versions: list[Any] = []

    def forget(self) -> None:
        self._values = None

    def has_changed(self) -> bool:
        store = self._store
        if len(store.tables) != self._tables_seen:
            self._find_tables()
        if not self.has_nodes:
            return False
        if (versions := [table.version for table, _ in self._tables]) != self._versions:
            self._versions = versions
            self._find_columns()
        off = [flags.tobytes() for schema, flags in store.switches.off.items() if schema in _ROW_TYPES]
        values = b"".join(self._plain), [each.tolist() for each in self._objects], off
        is_same, self._values = values == self._values, values
        return not is_same

    def have_assets_changed(self) -> bool:
        """Whether one was edited, or its name now leads to another."""
        if not self._assets or (versions := self._versions_of_assets()) == self._asset_versions:
            return False
        self._asset_versions = versions
        return True

    def _versions_of_assets(self) -> list[Any]:
        found = []
        for number in self._assets:
            asset = self._store.assets[number]
            found.append((asset, asset.version, getattr(asset, "texture", asset).version))
        return found

    def _find_tables(self) -> None:
        for table in self._store.tables[self._tables_seen :]:
            is_part = _NODE in table.schemas or _CURSOR in table.schemas
            self.has_nodes |= is_part
            if is_part or _PLAYER in table.schemas or _CAMERA in table.schemas:
                schemas = [each for each in table.ordered if each in _ROW_TYPES]
                self._tables.append((table, [each for each in schemas if is_part or each is not PARENT]))
        self._tables_seen = len(self._store.tables)

    def _find_columns(self) -> None:
        self._plain, self._objects = [], []
        for table, schemas in self._tables:
            if table.count:
                self._plain += [f"{table.number}:{table.count}".encode(), table.ids.data]
                for each in (each for schema in schemas for each in schema.fields):
                    column = table.expose(each)
                    self._objects.append(column) if each.is_object else self._plain.append(column.data)

    def read(self) -> dict[int, Parts]:
        """In the order of the entities' indices. A component that is switched off is left out."""
        if (count := sum(table.count for table, _ in self._tables if _NODE in table.schemas)) > MAX_NODES:
            raise InvalidValue(f"a world can have {MAX_NODES:,} GUI nodes, and this has {count:,}")
        found: dict[int, Parts] = {}
        earlier, self._assets = self._assets, {}
        for table, schemas in self._tables:
            if not table.count:
                continue
            rows: list[Parts] = [{} for _ in range(table.count)]
            found.update(zip(table.ids.tolist(), rows, strict=True))
            for schema in schemas:
                made = map(_ROW_TYPES[schema], *(self._column(table, each) for each in schema.fields))
                are_off = self._store.switches.are_off(schema, table.ids).tolist()
                for parts, value, is_off in zip(rows, made, are_off, strict=True):
                    if not is_off:
                        parts[schema.cls] = value
        if list(earlier) != list(self._assets):
            self._asset_versions = []
        return dict(sorted(found.items(), key=lambda item: item[0] & INDEX_MASK))

    def _column(self, table: Table, of: Any) -> list[Any]:
        column = table.expose(of)
        values = column.tolist()
        if of.asset:
            self._assets |= {number: self._store.assets[number] for number in set(values) if number}
            return list(map(self._assets.get, values))
        if column.dtype.kind == "f" and not np.isfinite(column).all():
            row = np.argwhere(~np.isfinite(column))[0, 0]
            raise InvalidValue(f"entity {entity_name(int(table.ids[row]))}: {of.label} is {values[row]}")
        return list(map(tuple, values)) if column.ndim > 1 else values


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

    def grown(entity: int, style: Any, is_enabled: bool, depth: int) -> Widget:
        if depth > MAX_DEPTH:
            raise InvalidValue(f"entity {entity_name(entity)} is more than {MAX_DEPTH} deep in its GUI")
        parts = entities[entity]
        node, style = parts[gui.Node], parts.get(gui.Style, style)
        widget = Widget(entity, parts, node, style, is_enabled and node.enabled)
        widget.children = [grown(each, style, widget.enabled, depth + 1) for each in children.get(entity, ())]
        return widget

    return [grown(each, _DEFAULT_STYLE, True, 0) for each in children[None]]
