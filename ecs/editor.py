"""The calls that change what entities there are and what they have. A world and `Commands` share them."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.ecs.ids import INDEX_MASK, NO_ENTITY, as_ids, entity_name
from serried.ecs.schema.declarations import schema_of
from serried.ecs.schema.fields import Rejection
from serried.ecs.schema.values import Values, checked, detached
from serried.ecs.storage.hierarchy import PARENT, PARENT_FIELD
from serried.ecs.storage.store import NOTHING, Schemas
from serried.ecs.storage.structure import DeferredChange, Ids, Structure, ids_in
from serried.ecs.storage.table import Archetype
from serried.kernels.records import Array


class Editor:
    """A call checks everything first, so one that raises has changed nothing."""

    _store: Structure
    _is_direct = False  # Whether a change happens at once, unless a loop is open.

    def _queue(self) -> list[DeferredChange] | None:
        """Where changes wait, or None if they happen at once."""
        raise NotImplementedError

    def _submit(self, action: str, ids: Ids, schemas: Schemas, values: Values) -> None:
        queue = self._queue()
        if type(ids) is not int:
            # The caller's arrays may be views of the very columns that are about to move.
            ids = ids if queue is None and ids.base is None else ids.copy()
            if queue is not None or action != "spawn":
                values = detached(values, only_views=queue is None)
        if queue is None:
            self._store.apply(action, ids, schemas, values)
        else:
            queue.append(DeferredChange(action, ids, schemas, values))

    def spawn(self, *components: Any) -> int:
        """Make an entity and return its id.

        >>> world = sr.World()
        >>> world.is_alive(world.spawn(sr.Transform(position=(0, 1, 0))))
        True
        """
        store = self._store
        entrance = store.spawning.get(classes := (*map(type, components),))
        if entrance and self._is_direct and not store.open_loops and entrance.row.pack_instances(components):
            store.spawn_packed(entity := store.directory.reserve_one(), entrance)
            return entity
        try:
            schemas, cells = checked(components, None, store.assets)
        except Rejection as rejection:
            raise rejection.about("spawn") from None
        queue, table = self._queue(), store.table_with(schemas)
        if queue is None and table.is_plain:
            store.spawn_one(entity := store.directory.reserve_one(), table, cells)
            if not (entrance := store.entrance(table)).row.objects:
                store.spawning[classes] = entrance
        else:
            self._check_targets(schemas, cells)
            self._submit("spawn", entity := store.directory.reserve_one(), schemas, cells)
        return entity

    def spawn_batch(self, count: int, *components: Any) -> Array:
        """Make `count` entities and return their ids. Each field is one value for all, or one for each.

        >>> len(sr.World().spawn_batch(3, sr.Transform(position=np.eye(3), scale=2)))
        3
        """
        if not isinstance(count, int | np.integer) or isinstance(count, bool):
            raise InvalidType(f"spawn_batch takes the number of entities first, not {count!r:.80}")
        if count < 0:
            raise InvalidValue(f"spawn_batch cannot make {count} entities")
        self._store.directory.check_room(count := int(count))
        try:
            schemas, values = checked(components, count, self._store.assets)
        except Rejection as rejection:
            row = "" if rejection.row is None else f", row {rejection.row}"
            raise rejection.about(f"spawn_batch{row}") from None
        table = self._store.table_with(schemas)
        self._check_targets(schemas, values)
        if self._queue() is None:
            table.make_room(table.count + count)
        ids = self._store.directory.reserve(count)
        if count:
            self._submit("spawn", ids, schemas, values)
        return ids

    def add(self, entities: Any, *components: Any) -> None:
        """Give components to one entity or many. One that is already there is replaced whole."""
        store = self._store
        if len(components) == 1 and (table := self._table_now(entities)):
            edge = table.adding.get(type(components[0]))
            if edge and edge.row.pack_instances(components):
                return store.alter_packed(entities, edge)
        ids = self._existing(entities)
        schemas, values = self._checked_for(ids, components)
        # It refuses a class whose name is taken, before anything changes.
        if self._store.table_with(schemas).is_plain and type(ids) is int and self._queue() is None:
            edge = store.edge(store.table_of(ids), schemas, NOTHING)
            if len(components) == 1 and not edge.row.objects and type(components[0]) in edge.target.by_class:
                edge.source.adding[type(components[0])] = edge
            return store.alter_one(ids, schemas, NOTHING, values)
        self._check_targets(schemas, values)
        self._submit("add", self._without_repeats(ids, values), schemas, values)

    def remove(self, entities: Any, *component_types: type) -> None:
        """Take components from one entity or many. Those that lack one are left as they are."""
        store = self._store
        if len(component_types) == 1 and (table := self._table_now(entities)):
            if type(cls := component_types[0]) is type and (edge := table.removing.get(cls)):
                return store.alter_packed(entities, edge)
            schema = schema_of(cls)
            if schema not in store.observed and not any(schema in each.requires for each in table.schemas):
                table.removing[cls] = store.edge(table, NOTHING, schema.alone)
                return store.alter_packed(entities, table.removing[cls])
        ids, queue = self._existing(entities), self._queue()
        schemas = frozenset(map(schema_of, component_types))
        if self._store.required and queue is not None:
            self._check_deferred_removal(np.atleast_1d(ids), schemas, queue)
        self._submit("remove", ids if type(ids) is int else self._store.directory.distinct(ids), schemas, {})

    def despawn(self, entities: Any) -> None:
        """Destroy one entity or many, with all their descendants. An id may be listed twice."""
        store, table = self._store, self._table_now(entities)
        is_linked = store.hierarchy.in_use or store.relations
        if table and table.is_plain and not (is_linked and store.is_referred_to(entities)):
            return store.despawn_one(entities, table)
        ids = self._existing(entities)
        self._submit("despawn", ids if type(ids) is int else self._store.directory.distinct(ids), NOTHING, {})

    def _table_now(self, entity: Any) -> Archetype | None:
        """Its table, if this is one living entity and a change would happen at once."""
        store = self._store
        if type(entity) is int and entity > 0 and self._is_direct and not store.open_loops:
            index, directory = entity & INDEX_MASK, store.directory
            if index < directory.used and directory.live_at[index] == entity:
                return store.tables[directory.table_at[index]]
        return None

    def _existing(self, entities: Any) -> Ids:
        if type(entities) is int and entities > 0:
            index, live = entities & INDEX_MASK, self._store.directory.live_at
            if index < len(live) and live[index] == entities:
                return entities
        ids = as_ids(entities)
        self._store.directory.require(ids, or_reserved=self._queue() is not None)
        return ids

    def _check_deferred_removal(self, ids: Array, schemas: Schemas, queue: list[DeferredChange]) -> None:
        try:
            self._store.check_removal(ids[self._store.directory.are_alive(ids)], schemas)
        except InvalidValue:
            # What needs it may be on its way out too. Then it is checked when its turn comes.
            earlier = (each.schemas for each in reversed(queue) if each.action == "remove")
            if not any(schema.requires & schemas for leaving in earlier for schema in leaving):
                raise

    def _checked_for(self, ids: Ids, components: tuple[Any, ...]) -> tuple[Schemas, Values]:
        try:
            return checked(components, None if type(ids) is int else len(ids), self._store.assets)
        except Rejection as rejection:
            raise rejection.about_entities(ids) from None

    def _without_repeats(self, ids: Ids, values: Values) -> Ids:
        if type(ids) is int:
            return ids
        unique = self._store.directory.distinct(ids)
        if all(value.ndim == len(field.type.shape) for field, value in values.items()):
            return unique
        if len(unique) < len(ids):
            ordered = np.sort(ids)
            twice = entity_name(ordered[1:][ordered[1:] == ordered[:-1]][0])
            raise InvalidValue(f"entity {twice} is listed twice, so it is not clear which value it gets")
        return ids

    def _check_targets(self, schemas: Schemas, values: Values) -> None:
        """Those of `Parent` and of relations, which have to exist."""
        for schema in schemas & self._store.observed:
            if schema is PARENT or schema.on_despawn:
                field = PARENT_FIELD if schema is PARENT else schema.by_name["target"]
                if (ids := ids_in(values, field).reshape(-1)).size == 1 and self._store.directory.is_alive(
                    ids.item()
                ):
                    continue
                try:
                    named = ids if schema is PARENT else ids[ids != NO_ENTITY]
                    self._store.directory.require(named, or_reserved=self._queue() is not None)
                except SerriedError as error:
                    raise type(error)(f"{field.label}: {error}") from None
