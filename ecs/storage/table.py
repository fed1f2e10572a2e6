"""Columns that grow, and the table that holds all entities with one set of components."""

from __future__ import annotations

import struct
import weakref
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from serried.ecs.schema.asset_table import AssetTable
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.field_types import ENTITY
from serried.ecs.schema.fields import Field, FieldOptions
from serried.ecs.schema.values import Values
from serried.kernels.records import Array, address_of, allocate_together

if TYPE_CHECKING:
    from serried.ecs.storage.moving import ArchetypeEdge, Entrance, Exit
    from serried.ecs.tracking.writes import WriteLog

ID = Field("entity", "id", ENTITY, FieldOptions())
Rows = Any  # A slice, or an array of row numbers.


class Table(Protocol):
    """The entities that have exactly one set of components, with a row each. Rows are in no order."""

    number: int  # Its place in `world.tables`.
    count: int  # Of rows.
    version: int  # It changes whenever rows come, go or move.
    schemas: frozenset[Schema]
    ordered: list[Schema]  # The same, by name.
    by_class: dict[Any, Schema]
    column_table: int  # The address of the list of its columns' addresses, of which the ids' is first.
    positions: dict[Field, int]  # In that list.

    @property
    def ids(self) -> Array:
        """The entity in each row, read-only."""

    def expose(self, field: Field) -> Array:
        """A column, read-only. It is good until `version` changes."""

    def addresses(self, schema: Schema) -> int:
        """The part of `column_table` that has one component's columns, in the order of its fields."""


class _Memory:
    """Stands between a column and its anchor. NumPy would else make views refer to the column directly."""

    def __init__(self, array: Array) -> None:
        self._array, self.__array_interface__ = array, array.__array_interface__


class ComponentColumn:
    """One field of every row. It keeps its identity as it grows; `array` and the aliases of it do not."""

    __slots__ = (
        "anchor",
        "array",
        "assets",
        "copy_of",
        "field",
        "items",
        "logs",
        "memory",
        "raw",
        "rows",
        "size",
        "value_of",
    )

    def __init__(self, field: Field, assets: AssetTable) -> None:
        self.field, self.assets = field, assets
        self.logs: tuple[WriteLog, ...] = ()  # Of the watches on this field.
        self.adopt(np.empty((0, *field.type.shape), field.type.dtype))

    def adopt(self, array: Array) -> None:
        kind = self.field.type
        self.array = array
        # While the column is lent: the same memory, as an array that every writable alias keeps alive.
        self.anchor: Array | None = None
        self.memory: _Memory | None = None  # Kept, since describing it is most of the cost of an anchor.
        # `rows` has one opaque element per row. NumPy moves that much faster than a row of elements, and
        # assigns a cell to it.
        self.rows = array if kind.holds else array.reshape(-1).view(f"V{kind.size}")
        self.raw: Any
        # The same again as bytes, which take a cell three times quicker. Objects have a size of 0.
        self.raw, self.size = (
            (memoryview(b""), 0) if kind.holds else (self.rows.view(np.uint8).data, kind.size)
        )
        self.items: Any = array if kind.holds else array.data  # For one number, twice as quick as `array`.
        self.value_of: Callable[[int], Any]  # One row as a Python value; a vector as a tuple.
        self.copy_of: Callable[[int], Any]  # The same, but a vector as an array.
        if kind.shape:
            self.value_of = self.copy_of = lambda row: array[row].copy()
            if kind.vector:
                unpack, size = struct.Struct(f"{kind.shape[0]}f").unpack_from, kind.size
                raw = self.raw
                self.value_of = lambda row: unpack(raw, row * size)
        elif kind.asset:
            entry = self.assets.entry
            self.value_of = self.copy_of = lambda row: entry(int(array[row]))
        elif kind.choices:
            choices = kind.choices
            self.value_of = self.copy_of = lambda row: choices(int(array[row]))
        else:
            self.value_of = self.copy_of = self.items.__getitem__

    def put(self, rows: Rows, value: Array) -> None:
        if not self.field.type.shape or (isinstance(rows, slice) and value.ndim == self.array.ndim):
            self.array[rows] = value
        elif isinstance(rows, slice):
            self._fill(rows.start, rows.stop, value)
        else:
            self.rows[rows] = np.ascontiguousarray(value).reshape(-1).view(self.rows.dtype)

    def _fill(self, start: int, stop: int, value: Array) -> None:
        """Repeat by doubling, since NumPy broadcasts a short row one element at a time."""
        done = min(stop - start, 64)
        self.array[start : start + done] = value
        while start + done < stop:
            more = min(done, stop - start - done)
            self.array[start + done : start + done + more] = self.array[start : start + more]
            done += more


class Columns:
    """Rows of fields. `version` changes whenever rows come, go or move, and ends the life of all views."""

    number = -1  # Among the store's tables, if it is one.

    def __init__(self, fields: Iterable[Field], assets: AssetTable) -> None:
        self.assets = assets
        self.columns = {field: ComponentColumn(field, assets) for field in fields}
        self.column_list = list(self.columns.values())
        self._object_columns = [column for column in self.column_list if column.field.is_object]
        self.count = self.capacity = self.version = 0
        self._flipped: set[int] = set()  # Gets `number` when the first row comes or the last goes.
        # The rows in use, read-only and writable. Views look here, and keep no array of their own.
        self.exposed: dict[Field, Array] = {}
        self.lent: dict[Field, Array] = {}
        # The address of each column, for kernels, after a word that holds `count`. It never moves.
        self.positions = {field: at for at, field in enumerate(self.columns)}
        words = np.zeros(1 + len(self.columns), np.int64)
        self._words, self._column_table, self.column_table = words.data, words[1:], address_of(words) + 8

    def expose(self, field: Field) -> Array:
        """The rows in use, read-only."""
        exposed = self.exposed.get(field)
        if exposed is None:
            exposed = self.exposed[field] = self.columns[field].array[: self.count]
            exposed.setflags(False)
        return exposed

    def addresses(self, schema: Schema) -> int:
        """Where compiled code finds the address of each of the schema's columns."""
        return self.column_table + (8 * self.positions[schema.fields[0]] if schema.fields else 0)

    def resize(self, count: int) -> None:
        """New rows hold garbage until they are filled."""
        if count > self.capacity:
            self.make_room(count)
        elif self._object_columns:
            for column in self._object_columns:
                column.array[count : self.count] = None
        self._words[0] = count
        self.note_count(count)

    def note_count(self, count: int) -> None:
        """After a kernel has added or removed a row."""
        if not (count and self.count):
            self._flipped.add(self.number)
        self.count = count
        self.version += 1
        if self.exposed:
            self.exposed.clear()
        while self.lent:
            self.lent.popitem()[1].setflags(False)

    def make_room(self, count: int) -> None:
        if count <= self.capacity:
            return
        capacity = max(count + count // 8, 2 * self.capacity, 8 if self.number >= 0 else 1)
        # Allocate everything first, so that running out of memory changes nothing.
        plain = [np.dtype((f.type.dtype, f.type.shape)) for f in self.columns if not f.is_object]
        together = iter(allocate_together(plain, capacity))
        larger = [np.empty(capacity, object) if f.is_object else next(together) for f in self.columns]
        for column, array in zip(self.columns.values(), larger, strict=True):
            array[: self.count] = column.array[: self.count]
            column.adopt(array)
        self.capacity = capacity
        self._column_table[:] = [address_of(array) for array in larger]
        self.resize(self.count)

    def fill_one(self, row: int, fields: Iterable[Field], cells: Values) -> None:
        columns = self.columns
        for field in fields:
            column = columns[field]
            if size := column.size:
                start = row * size
                column.raw[start : start + size] = cells.get(field, field.default_cell)
            else:
                column.rows[row] = cells[field] if field in cells else field._fresh_default()

    def fill(self, rows: Rows, fields: Iterable[Field], values: Values) -> None:
        count = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        for field in fields:
            self.columns[field].put(rows, values[field] if field in values else field.fresh_defaults(count))


class Archetype(Columns):
    """A `Table`. Removing a row moves the last into its place."""

    def __init__(
        self, number: int, schemas: frozenset[Schema], assets: AssetTable, flipped: set[int]
    ) -> None:
        self.number, self.schemas = number, schemas
        self.ordered = sorted(schemas, key=lambda schema: schema.name)
        # Queries visit tables in this order, which, unlike the order of creation, survives a restore.
        self.names = tuple(schema.name for schema in self.ordered)
        self.fields = tuple(field for schema in self.ordered for field in schema.fields)
        super().__init__((ID, *self.fields), assets)
        self.id_column, self._flipped = self.columns[ID], flipped
        # Made on demand by the store. Routes are by the components added and removed.
        self.edges: dict[tuple[frozenset[Schema], frozenset[Schema]], ArchetypeEdge] = {}
        self.entrance: Entrance | None = None
        self.exit: Exit | None = None
        # Those edges that add or remove one component and involve nothing else, by its class.
        self.adding: dict[type, ArchetypeEdge] = {}
        self.removing: dict[type, ArchetypeEdge] = {}
        self.is_plain = True  # Whether it has no component that is in the store's `observed`.
        self._lasting_ids: tuple[int, Array] = -1, None
        # Short cuts for access to one entity.
        self.by_class = {schema.cls: schema for schema in schemas}
        self.named_columns = {s.cls: [(f.name, self.columns[f]) for f in s.fields] for s in schemas}

    def __repr__(self) -> str:
        return f"<table of {self.count} with {', '.join(map(repr, self.ordered)) or 'nothing'}>"

    @property
    def ids(self) -> Array:
        return self.expose(ID)

    def lend(self, field: Field) -> Array:
        """The rows in use, writable. The array turns read-only when they move, so a stale write fails."""
        lent = self.lent.get(field)
        if lent is None:
            column = self.columns[field]
            if column.anchor is None:
                column.memory = column.memory or _Memory(column.array)
                column.anchor = np.asarray(column.memory)
                for log in column.logs:
                    log.add_column(self, field)
            lent = self.lent[field] = column.anchor[: self.count]
        return lent

    def is_still_lent(self, field: Field) -> bool:
        """Let go of the column's writable arrays, and take back those that something else keeps alive."""
        column = self.columns[field]
        if column.anchor is None:
            return False
        if field in self.lent and (survivor := weakref.ref(self.lent.pop(field))()) is not None:
            self.lent[field] = survivor
            return True
        anchor = weakref.ref(column.anchor)
        column.anchor = None
        column.anchor = anchor()
        return column.anchor is not None

    def lasting_ids(self) -> Array:
        """A read-only copy, which users may keep while rows move."""
        if self._lasting_ids[0] != self.version:
            self._lasting_ids = self.version, self.ids.copy()
            self._lasting_ids[1].flags.writeable = False
        return self._lasting_ids[1]
