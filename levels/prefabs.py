"""The kinds of thing that a game's levels are made of, and spawning them from code."""

from __future__ import annotations

import copy
import os
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import World
from serried.ecs.errors import InvalidType, Missing
from serried.ecs.files import PathLike
from serried.ecs.plugin import Field, Schema, schema_of
from serried.kernels.records import Array
from serried.levels.draft import Draft, DraftGroup
from serried.levels.inheritance import Definitions
from serried.levels.names import nearest, shown
from serried.levels.placing import prepare
from serried.levels.spelling import holds_entities, is_mutable
from serried.levels.staging import IDENTITY, Stager
from serried.levels.vocabulary import Aliases, Vocabulary, checked_aliases


class _PrefabTemplate(NamedTuple):
    values: dict[Schema, dict[str, Any]]
    mutable: list[tuple[Schema, str]]
    disabled: list[Schema]


class Prefabs:
    """The prefabs of one or more archetypes files, and the types of a blueprints file.

    `aliases` maps a name in the files to a class, or `"Class.key"` to a field's name. With `keep_unknown`, a
    component that no code defines goes into `sr.Properties`. One object serves any number of worlds.
    """

    def __init__(
        self,
        archetypes: PathLike | Sequence[PathLike] | None = None,
        *,
        blueprints: PathLike | None = None,
        aliases: Aliases | None = None,
        keep_unknown: bool = False,
    ) -> None:
        several = archetypes if isinstance(archetypes, list | tuple) else [archetypes]
        self._archetypes: list[Any] = [] if archetypes is None else list(several)
        self.blueprints = blueprints
        self._aliases, self._keep_unknown = checked_aliases(aliases or {}), bool(keep_unknown)
        self._adopt(self._read())

    def __saved_as__(self) -> tuple[dict[str, Any], None]:
        files = {"archetypes": self._archetypes, "blueprints": self.blueprints}
        return files | {"aliases": self._aliases, "keep_unknown": self._keep_unknown}, None

    def _read(self) -> Definitions:
        return Definitions(self._archetypes, self.blueprints)

    def _adopt(self, definitions: Definitions) -> None:
        self._definitions = definitions
        self._templates: weakref.WeakKeyDictionary[World, dict[Any, _PrefabTemplate]] = (
            weakref.WeakKeyDictionary()
        )

    def _files(self) -> list[str]:
        return [os.fsdecode(path) for path in (*self._archetypes, self.blueprints) if path is not None]

    def _vocabulary(self, world: World) -> Vocabulary:
        return Vocabulary(world, self._aliases)

    def _stager(self, world: World, draft: Draft, replaced: Array | None = None) -> Stager:
        return Stager(world, draft, self._vocabulary(world), self._keep_unknown, replaced)

    def __iter__(self) -> Iterator[str]:
        return self._definitions.names()

    def __contains__(self, name: str) -> bool:
        return isinstance(name, str) and self._definitions.prefab(name) is not None

    def __repr__(self) -> str:
        return f"<prefabs of {', '.join(self._files()) or 'no file'}>"

    def spawn(self, world: World, name: str, *overrides: Any) -> int:
        """Make one entity. Each override is a component, of which only the fields that are given count."""
        components, disabled = self._components(world, name, overrides, None)
        entity = world.spawn(*components)
        for schema in disabled:
            world.tables.start_disabled(entity, schema)
        return entity

    def spawn_batch(self, world: World, name: str, count: int, *overrides: Any) -> Array:
        """Make `count` entities. A field of an override is one value for all, or one for each."""
        if not isinstance(count, int | np.integer) or isinstance(count, bool):
            raise InvalidType(f"spawn_batch takes the number of entities after the name, not {count!r:.80}")
        world.tables.prepare(frozenset(), int(count))
        components, disabled = self._components(world, name, overrides, int(count))
        ids = world.spawn_batch(count, *components)
        for schema in disabled:
            world.tables.start_disabled(ids, schema)
        return ids

    def _components(
        self, world: World, name: str, overrides: tuple[Any, ...], count: int | None
    ) -> tuple[list[Any], list[Schema]]:
        if not isinstance(world, World) or not isinstance(name, str):
            raise InvalidType(
                f"spawning takes a world and a prefab's name, not {world!r:.40} and {name!r:.40}"
            )
        given = dict(map(_given, overrides))
        if len(given) < len(overrides):
            raise InvalidType("a component is given twice; an entity has one of each")
        # A reference that is overridden need not lead anywhere.
        references = tuple(
            field
            for schema, fields in given.items()
            for field in schema.fields
            if field.name in fields and holds_entities(field)
        )
        known = self._templates.get(world, {}).get((name, references))
        template = known or self._template(world, name, references)
        values = {schema: dict(fields) for schema, fields in template.values.items()}
        for schema, key in template.mutable:
            copies = map(copy.deepcopy, [values[schema][key]] * (1 if count is None else count))
            values[schema][key] = next(copies) if count is None else np.fromiter(copies, object)
        for schema, fields in given.items():
            values.setdefault(schema, {}).update(fields)
        return [schema.instance(fields) for schema, fields in values.items()], template.disabled

    def _template(self, world: World, name: str, references: tuple[Field, ...]) -> _PrefabTemplate:
        if (resolved := self._definitions.prefab(name)) is None:
            raise Missing(f"there is no prefab {shown(name)} in {self!r}.{nearest(name, self)}")
        zero = np.zeros(1, np.int64)
        types, groups = np.array([resolved.type], object), [DraftGroup(resolved, zero)]
        draft = Draft(repr(self), [name], {}, types, groups, zero, np.empty(0, object), zero)
        (batch,) = self._stager(world, draft).batches(references)
        prepare(world, batch.schemas)
        template = _PrefabTemplate({}, [], [schema for schema, on in batch.enabled.items() if not on[0]])
        for schema in batch.schemas:
            present = [field for field in schema.fields if field in batch.columns]
            template.values[schema] = {field.name: batch.columns[field][0] for field in present}
            template.mutable.extend((schema, field.name) for field in present if is_mutable(field))
        template.values[IDENTITY] = {"type": resolved.type}
        if not any(map(holds_entities, batch.columns)):
            self._templates.setdefault(world, {})[name, references] = template
        return template


def _given(override: Any) -> tuple[Schema, dict[str, Any]]:
    if isinstance(override, type):
        return schema_of(override), {}
    schema = schema_of(getattr(getattr(override, "__schema__", None), "cls", override))
    if type(override) is schema.cls:
        return schema, vars(override)
    return schema, {name: getattr(override, name) for name in schema.by_name}
