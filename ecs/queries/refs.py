"""Live access to one entity's component, or to a resource."""

from __future__ import annotations

import functools
from typing import Any, ClassVar

from serried.ecs.errors import InvalidState, Missing, SerriedError
from serried.ecs.ids import INDEX_MASK, entity_name
from serried.ecs.queries.views import accessor_class
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field, Rejection
from serried.ecs.storage.store import Store
from serried.ecs.storage.table import Columns
from serried.kernels.vectors import linked


def not_there(store: Store, entity: int, schema: Schema) -> SerriedError:
    if not store.directory.is_alive(entity):
        return store.directory.stale(entity)
    table = store.tables[store.directory.table_at[entity & INDEX_MASK]]
    if schema in table.schemas:
        return Missing(f"entity {entity_name(entity)} has {schema} disabled.")
    present = ", ".join(map(repr, table.ordered)) or "no components"
    return Missing(f"entity {entity_name(entity)} has no {schema}; it has {present}.")


class Ref:
    """Remembers a row, and looks the entity up again once its table has changed.

    A resource has no entity, and its table never changes.
    """

    __slots__ = ("_entity", "_row", "_store", "_table", "_version")
    __schema__: ClassVar[Schema]
    _entity: int | None
    _row: int
    _store: Store
    _table: Columns
    _version: int

    def __repr__(self) -> str:
        return self.__schema__.describe(self)

    def _find(self) -> None:
        entity, directory = self._entity, self._store.directory
        assert entity is not None
        if directory.is_alive(entity):
            table = self._store.tables[directory.table_at[entity & INDEX_MASK]]
            if self.__schema__ in table.schemas:
                self._table, self._version = table, table.version
                self._row = directory.row_at[entity & INDEX_MASK]
                return
        raise not_there(self._store, entity, self.__schema__)

    def _set(self, field: Field, value: Any) -> None:
        if self._version != self._table.version:
            self._find()
        if self.__schema__.frozen:
            call = "world.set_resource()" if self._entity is None else "world.write()"
            raise InvalidState(f"cannot assign to {field.label}: it is frozen. Use {call}.")
        try:
            if field.asset:
                value = self._table.assets._numbered(field, value)
            column = self._table.columns[field]
            cell = field.packed(value) or field.cell(value)
        except Rejection as rejection:
            raise rejection.about(
                "" if self._entity is None else f"entity {entity_name(self._entity)}"
            ) from None
        if self._entity and (copies := self._store.copies):
            copies.store(self._entity)
            column.rows[self._row] = cell
            copies.agree(self._entity)
        else:
            column.rows[self._row] = cell
        if column.logs:
            for log in column.logs:
                log.ids.append(self._entity)  # type: ignore[arg-type]  # A resource is never watched.

    def _set_part(self, field: Field, index: Any, value: Any) -> None:
        if self._version != self._table.version:
            self._find()
        if self._entity and self._store.copies:
            self._store.copies.store(self._entity)
        parts = list(self._table.columns[field].value_of(self._row))
        parts[index] = value
        self._set(field, parts)


def owner_of(reference: Any) -> tuple[Any, int]:
    """The world and the entity behind what `world.get` returned, for a method of a component."""
    return reference._store.world(), reference._entity


def _cell_property(field: Field) -> property:
    def get_value(ref: Ref) -> Any:
        if ref._version != ref._table.version:
            ref._find()
        if ref._entity and ref._store.copies:
            ref._store.copies.store(ref._entity)
        return ref._table.columns[field].value_of(ref._row)

    def get_vector(ref: Ref) -> Any:
        return linked(field.type.vector, get_value(ref), functools.partial(ref._set_part, field))

    def get_array(ref: Ref) -> Any:
        copy = get_value(ref)
        copy.flags.writeable = False  # A write into it would be lost, so it fails.
        return copy

    def get_shared(ref: Ref) -> Any:
        view = ref._table.columns[field].array[0]
        view.flags.writeable = not ref.__schema__.frozen
        return view

    getter = get_vector if field.type.vector else get_array if field.type.shape else get_value
    return property(get_shared if field.type.is_shared else getter, lambda ref, value: ref._set(field, value))


def ref_class(schema: Schema) -> Any:
    if schema._ref_class is None:
        schema._ref_class = accessor_class(schema, Ref, _cell_property)
    return schema._ref_class
