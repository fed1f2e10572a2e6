"""The calls that read and write components by id. They move no rows, so they never wait."""

from __future__ import annotations

from typing import Any, TypeVar

from serried.ecs.editor import Editor
from serried.ecs.errors import InvalidType
from serried.ecs.ids import INDEX_MASK, as_array, as_ids
from serried.ecs.queries.refs import not_there, ref_class
from serried.ecs.schema.declarations import Schema, schema_of
from serried.ecs.schema.values import Values, detached, subset
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD
from serried.ecs.storage.structure import DeferredChange, Ids, Structure, ids_in
from serried.kernels.records import Array

T = TypeVar("T")
_new = object.__new__
_WORTH_GROUPING = 512  # So many writes may be noted as columns, which tells a reader their fields.


class EntityAccess(Editor):
    _is_direct = True

    def __init__(self, store: Structure) -> None:
        self._store = store

    def _queue(self) -> list[DeferredChange] | None:
        return self._store.waiting if self._store.open_loops else None

    def is_alive(self, entities: Any) -> Any:
        """Whether an id names an entity; for many ids, an array."""
        ids, directory = entities if type(entities) is int else as_ids(entities), self._store.directory
        return directory.is_alive(ids) if type(ids) is int else directory.are_alive(ids)

    def has(self, entities: Any, component_type: type) -> Any:
        """Whether an entity has the component, on or off; for many ids, an array."""
        schema, store = schema_of(component_type), self._store
        if type(entities) is int and store.directory.is_alive(entities):
            return schema in store.tables[store.directory.table_at[entities & INDEX_MASK]].schemas
        ids = self._living(entities)
        if type(ids) is int:
            return schema in store.tables[store.directory.table_at[ids & INDEX_MASK]].schemas
        return store.column_tables(schema).take(store.directory.table.take(ids & INDEX_MASK)) != 0

    def components(self, entity: int) -> list[type]:
        """The classes of an entity's components."""
        return [schema.cls for schema in self._store.table_of(self._one(entity)).ordered]

    def get(self, entity: int, component_type: type[T]) -> T:
        """One entity's component, live: it reads and writes the table, wherever the entity moves.

        >>> world = sr.World()
        >>> ship = world.spawn(sr.Transform())
        >>> world.get(ship, sr.Transform).position.x += 2
        >>> world.get(ship, sr.Transform).position
        Vec3(2.0, 0.0, 0.0)
        """
        store = self._store
        directory = store.directory
        try:
            index = entity & INDEX_MASK
            table = store.tables[directory.table_at[index]]
            schema = table.by_class[component_type]
            if directory.live_at[index] == entity and type(entity) is int:
                ref = _new(schema._ref_class or ref_class(schema))
                ref._store, ref._entity, ref._table = store, entity, table
                ref._row, ref._version = directory.row_at[index], table.version
                return ref
        except (LookupError, TypeError, NotImplementedError):
            pass
        entity = self._one(entity)
        self._require_holders(entity, schema_of(component_type))
        return self.get(entity, component_type)

    def read(self, entities: Any, component_type: type[T]) -> T:
        """A copy of a component: of one entity's, or of many as arrays in the order of the ids."""
        if self._store.copies:
            self._store.copies.store(self._living(entities))
        if type(entities) is int:
            store = self._store
            directory = store.directory
            try:
                index = entities & INDEX_MASK
                columns = store.tables[directory.table_at[index]].named_columns[component_type]
                if directory.live_at[index] == entities:
                    row, copy = directory.row_at[index], _new(component_type)
                    for name, column in columns:
                        setattr(copy, name, column.copy_of(row))
                    return copy
            except (LookupError, TypeError):
                pass
        schema, ids, store = schema_of(component_type), as_ids(entities), self._store
        values = None if type(ids) is int else store.transfers.gather(ids, schema)
        if values is None:
            self._require_holders(self._living(ids), schema)
            return self.read(ids, component_type)
        for field in schema.fields:
            if field.asset:
                values[field] = store.assets.entries(values[field])
            elif field.is_object:
                for table, which, rows in store.by_table(ids):
                    values[field][which] = table.columns[field].array.take(rows)
        return schema.instance({field.name: column for field, column in values.items()})

    def write(self, entities: Any, *components: Any) -> None:
        """Set the fields that are given, and leave the rest. The entities must have the components.

        >>> world = sr.World()
        >>> ids = world.spawn_batch(2, sr.Transform(scale=3))
        >>> world.write(ids, sr.Transform(position=(1, 0, 0)))
        >>> world.read(ids, sr.Transform).scale[0]
        array([3., 3., 3.], dtype=float32)
        """
        ids, store = self._living(entities), self._store
        schemas, values = self._checked_for(ids, components)
        ids = self._without_repeats(ids, values)
        self._require_holders(ids, *schemas)
        if store.relations:
            self._check_targets(schemas.intersection(store.relations), values)
        if store.copies:
            store.copies.store(ids)
            self._write(ids, schemas, values)
            store.copies.agree(ids)
        else:
            self._write(ids, schemas, values)

    def _write(self, ids: Ids, schemas: frozenset[Schema], values: Values) -> None:
        store = self._store
        if type(ids) is not int:
            values = detached(values, only_views=True)
        if PARENT_FIELD in values:
            store.directory.require(ids_in(values).reshape(-1))
            store.hierarchy.attach(ids, ids_in(values))
        is_bulk = type(ids) is not int and len(as_array(ids)) >= _WORTH_GROUPING
        if store.writes.logs and is_bulk and PARENT_FIELD not in values:
            for table, _, rows in store.by_table(as_array(ids)):
                store.writes.note_rows(table, rows, list(values))
        elif store.writes.logs:
            store.writes.note(ids, schemas)
        if type(ids) is int:
            index, directory = ids & INDEX_MASK, store.directory
            return store.tables[directory.table_at[index]].fill_one(directory.row_at[index], values, values)
        for schema in schemas:
            store.transfers.scatter(ids, schema, values)
        if objects := {field: each for field, each in values.items() if field.is_object}:
            for table, which, rows in store.by_table(ids):
                table.fill(rows, objects, subset(objects, which))

    def disable(self, entities: Any, *component_types: type) -> None:
        """Switch components off. They keep their values and rows, and queries take them for absent."""
        self._set_disabled(entities, component_types, off=True)

    def enable(self, entities: Any, *component_types: type) -> None:
        """Switch components back on."""
        self._set_disabled(entities, component_types, off=False)

    def is_enabled(self, entities: Any, component_type: type) -> Any:
        """Whether an entity has the component and it is on; for many ids, an array."""
        if type(entities) is int and schema_of(component_type) not in self._store.disabled.off:
            return self.has(entities, component_type)
        on = self.has(entities, component_type) & ~self._store.disabled.are_off(
            schema_of(component_type), as_ids(entities)
        )
        return on if on.ndim else bool(on)

    def children(self, entity: int) -> Array:
        """The entities whose `Parent` this one is, sorted."""
        return self._store.hierarchy.children(self._one(entity))

    def descendants(self, entity: Any) -> Array:
        """The children of one entity or many, their children and so on, sorted, less those given."""
        return self._store.hierarchy.descendants(
            self._store.directory.distinct(as_array(self._living(entity)))
        )

    def sources(self, targets: Any, relation_type: type) -> Array:
        """The entities whose `@sr.relation`, or `Parent`, names this entity or any of these, sorted."""
        schema, store = schema_of(relation_type), self._store
        if not (schema.on_despawn or schema is PARENT):
            raise InvalidType(f"{schema} is not a relation: decorate the class with @sr.relation")
        store.register(schema)
        index = store.hierarchy if schema is PARENT else store.relations[schema].sync()
        found = index.children(store.directory.distinct(as_array(self._living(targets))))
        return found[~store.disabled.are_off(schema, found)] if schema in store.disabled.off else found

    def lineage(self, entities: Any) -> tuple[Array, Array, Any]:
        """For work that flows down the hierarchy in bulk.

        Gives the entities together with all their ancestors; where in that array each one's parent is, or
        -1; and where each of `entities` is.
        """
        ids = self._living(entities)
        family, parents, asked = self._store.hierarchy.lineage(as_array(ids))
        return family, parents, asked[0] if type(ids) is int else asked

    def _set_disabled(self, entities: Any, component_types: tuple[type, ...], off: bool) -> None:
        ids = self._without_repeats(self._living(entities), {})
        schemas = list(map(schema_of, component_types))
        if not schemas:
            raise InvalidType("name the components to switch, as in world.disable(entity, sr.Body)")
        self._require_holders(ids, *schemas)
        for schema in schemas:
            self._store.disabled.set(schema, ids, off)

    def _living(self, entities: Any) -> Ids:
        ids = entities if type(entities) is int else as_ids(entities)
        self._store.directory.require(ids)
        return ids

    def _one(self, entity: Any) -> int:
        ids = self._living(entity)
        if type(ids) is not int:
            raise InvalidType(f"expected one entity id, not {len(ids)}; world.read() takes many")
        return ids

    def _require_holders(self, ids: Ids, *schemas: Schema) -> None:
        """They are alive."""
        for schema in schemas:
            if type(ids) is int:
                if schema not in self._store.table_of(ids).schemas:
                    raise not_there(self._store, ids, schema)
            elif not self._store.transfers.have(ids, schema):
                raise not_there(self._store, int(ids[self.has(ids, schema.cls).argmin()]), schema)
