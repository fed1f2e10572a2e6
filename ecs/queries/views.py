"""A component's columns, as a query hands them out."""

from __future__ import annotations

from typing import Any, ClassVar

from serried.ecs.errors import InvalidState
from serried.ecs.ids import entity_name
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field, Rejection
from serried.ecs.storage.table import ID, Archetype, Rows
from serried.ecs.tracking.copies import ColumnCopy, OpenCopies
from serried.kernels.records import Array


class ColumnView:
    """Each field is an array with a row per entity.

    Over a whole table it is the column itself. Over the rows that a filter chose it is a `ColumnCopy`.
    """

    __slots__ = ("_arrays", "_copies", "_open", "_rows", "_source", "_version", "_writable")
    __schema__: ClassVar[Schema]

    def __init__(
        self, source: Archetype, rows: Rows | None, writable: bool, copies: OpenCopies | None
    ) -> None:
        self._source, self._version, self._rows, self._writable = source, source.version, rows, writable
        # Those that have been handed out. The table keeps whole columns, so that it can let go of them.
        self._arrays: dict[Field, Array] = (
            {} if copies is not None else source.lent if writable else source.exposed
        )
        self._open = copies  # Until its turn has passed, if any loop has filtered views.
        self._copies: dict[Field, ColumnCopy] = {}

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
        if self._open is not None and self._open.loops > 1:  # Another loop's view may have the same rows.
            self._open.agree()
        if self._rows is None:
            return self._source.lend(field) if self._writable else self._source.expose(field)
        if field not in self._copies:
            self._copies[field] = ColumnCopy(self._source, field, self._rows, self._writable)
            if self._open is not None:
                self._open.append(self._copies[field])
        return self._copies[field].array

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
        copies, self._open = self._open, None
        if copies is not None and self._rows is not None:
            self._writable = False
            for copy in self._copies.values():
                copy.store()
                copy.array.flags.writeable = False
                copies.remove(copy)


def accessor_class(schema: Schema, base: type, make_property: Any) -> Any:
    """A class named for the schema, with its members, a property per field, and no other attribute."""
    fields = {field.name: make_property(field) for field in schema.fields}
    return type(schema.label, (base,), {**schema.members, **fields, "__slots__": (), "__schema__": schema})


def _column_property(field: Field) -> property:
    def get(view: ColumnView) -> Array:
        array = view._arrays.get(field)
        return view._get(field) if array is None or view._version != view._source.version else array

    return property(get, lambda view, value: view._set(field, value))


def view_of(
    schema: Schema, source: Archetype, rows: Rows | None, writable: bool, copies: OpenCopies | None
) -> Any:
    if schema._view_class is None:
        schema._view_class = accessor_class(schema, ColumnView, _column_property)
    return schema._view_class(source, rows, writable, copies)
