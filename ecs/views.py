"""A component's columns, as a query hands them out."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from serried.ecs.changes import elements_differ
from serried.ecs.errors import InvalidState
from serried.ecs.fields import Field, Rejection
from serried.ecs.ids import entity_name
from serried.ecs.schema import Schema
from serried.ecs.table import ID, Rows, Table
from serried.kernels.records import Array


class View:
    """Each field is an array with a row per entity.

    Over a whole table it is the column itself. Over the rows that a filter chose it is a copy, and
    `_finish` stores the elements that were changed.
    """

    __slots__ = ("_arrays", "_originals", "_rows", "_source", "_version", "_writable")
    __schema__: ClassVar[Schema]

    def __init__(self, source: Table, rows: Rows | None, writable: bool) -> None:
        self._source, self._version, self._rows, self._writable = source, source.version, rows, writable
        # Those that have been handed out. The table keeps whole columns, so that it can let go of them.
        self._arrays: dict[Field, Array] = (
            {} if rows is not None else source.lent if writable else source.exposed
        )
        self._originals: dict[Field, Array] = {}  # What the writable copies among them held.

    def __len__(self) -> int:
        return self._source.count if self._rows is None else len(self._rows)

    def __repr__(self) -> str:
        return f"<{self.__schema__} of {len(self)} entities>"

    def _get(self, field: Field) -> Array:
        if self._version != self._source.version:
            raise InvalidState(
                f"this view of {self.__schema__} is from before its entities were spawned, despawned or "
                "moved. Run the query again, or keep ids and use world.read()."
            )
        if self._rows is None:
            return self._source.lend(field) if self._writable else self._source.expose(field)
        if field not in self._arrays:
            self._arrays[field] = self._copy(field)
        return self._arrays[field]

    def _copy(self, field: Field) -> Array:
        copy = self._source.columns[field].array.take(self._rows, axis=0)
        copy.flags.writeable = self._writable
        if self._writable:
            self._originals[field] = copy.copy()
        return copy

    def _set(self, field: Field, value: Any) -> None:
        column = self._get(field)
        if not self._writable:
            reason = "it is frozen" if self.__schema__.frozen else "it is marked Read, or its turn has passed"
            raise InvalidState(f"cannot assign to {field.label} here: {reason}. Use world.write().")
        if value is column:  # `+=` has done its work in place.
            return
        try:
            if field.asset:
                value = self._source.assets._numbered(field, value)
            column[...] = field.convert(value, len(column))
        except Rejection as rejection:
            ids = self._source.expose(ID)[slice(None) if self._rows is None else self._rows]
            subject = "" if rejection.row is None else f"entity {entity_name(ids[rejection.row])}"
            raise rejection.about(subject) from None

    def _finish(self) -> None:
        if self._writable and self._rows is not None:
            self._writable = False
            for field, original in self._originals.items():
                copy = self._arrays[field]
                copy.flags.writeable = False
                changed = np.nonzero(elements_differ(original, copy))
                column, rows = self._source.columns[field], self._rows[changed[0]]
                column.array[rows, *changed[1:]] = copy[changed]
                for log in column.logs:
                    log.add_rows(self._source, rows, (field,))


def accessor_class(schema: Schema, base: type, make_property: Any) -> Any:
    """A class named for the schema, with its members, a property per field, and no other attribute."""
    fields = {field.name: make_property(field) for field in schema.fields}
    return type(schema.label, (base,), {**schema.members, **fields, "__slots__": (), "__schema__": schema})


def _column_property(field: Field) -> property:
    def get(view: View) -> Array:
        array = view._arrays.get(field)
        return view._get(field) if array is None or view._version != view._source.version else array

    return property(get, lambda view, value: view._set(field, value))


def view_of(schema: Schema, source: Table, rows: Rows | None, writable: bool) -> Any:
    if schema.view_class is None:
        schema.view_class = accessor_class(schema, View, _column_property)
    return schema.view_class(source, rows, writable)
