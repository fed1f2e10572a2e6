"""From a draft's text to checked columns. Every mistake shows here, before the world is touched."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.ecs.errors import InvalidValue, SerriedError
from serried.ecs.plugin import (
    PARENT,
    PARENT_FIELD,
    Field,
    FieldOptions,
    FieldType,
    Rejection,
    Schema,
    schema_of,
)
from serried.kernels.records import Array
from serried.levels.components import Identity, Properties
from serried.levels.draft import LABEL, Draft, DraftGroup, Value, described
from serried.levels.lines import mistake
from serried.levels.names import Names, folded, nearest, shown
from serried.levels.spelling import Misread, holds_entities, is_mutable, read_column
from serried.levels.vocabulary import Vocabulary
from serried.systems.transform.components import Transform

ENABLED = "@enabled"
IDENTITY, PROPERTIES, TRANSFORM = schema_of(Identity), schema_of(Properties), schema_of(Transform)
_SWITCH = Field("the property", ENABLED, FieldType("bool", np.dtype(np.bool_)), FieldOptions(True))

Target = Field | Schema  # A schema stands for whether it is enabled.


class StagingPlan(NamedTuple):
    group: DraftGroup
    schemas: frozenset[Schema]
    values: dict[Target, Value]
    kept: dict[str, dict[str, Value]]


@dataclass
class EntityBatch:
    """The entities that go into one table. A field that no file sets has no column.

    Until they have ids, a reference to the level's entity `i` is `-2 - i`.
    """

    schemas: frozenset[Schema]
    members: Array
    columns: dict[Field, Array]
    enabled: dict[Schema, Array]


def names_in(world: World, without: Array | None = None) -> Names:
    """The world's named entities. A name that several have gives `NO_ENTITY`."""
    index: dict[str, int] = {}
    for table in world.tables.all:
        if IDENTITY in table.schemas and table.count:
            rows = slice(None) if without is None else ~np.isin(table.ids, without)
            names = table.expose(IDENTITY.fields[0])[rows].tolist()
            for name, entity in zip(names, table.ids[rows].tolist(), strict=True):
                index[name] = NO_ENTITY if name in index else entity
    return Names(index)


class Stager:
    def __init__(
        self, world: World, draft: Draft, vocabulary: Vocabulary, keep_unknown: bool, replaced: Array | None
    ) -> None:
        self._world, self._draft, self._vocabulary = world, draft, vocabulary
        self._keep_unknown, self._replaced = keep_unknown, replaced
        self._names = Names(draft.index)
        self._outsiders: Names | None = None
        self._shared: dict[tuple[Field, str], Array] = {}
        self._given = {field: self._column(field, *given) for field, given in draft.given.items()}

    def _column(self, field: Field, members: list[int], values: list[Any]) -> tuple[Array, Array]:
        """Which entities a map gives a field to, and a column for all."""
        draft = self._draft
        has, column = np.zeros(len(draft.names), np.bool_), defaults(field, len(draft.names))
        has[members] = True
        try:
            if kind := field.asset:
                column[members] = [self._world.assets.intern(kind, each) for each in values]
            elif field.is_object or field is PARENT_FIELD:
                column[members] = np.fromiter(values, column.dtype, len(values))
            else:
                column[members] = field.convert(np.array(values), len(values))
        except Rejection as rejection:
            member = members[rejection.row or 0]
            cause = f"{shown(draft.names[member])}: {field.label} {rejection.reason}"
            raise mistake(draft.source, draft.lines[member], cause) from None
        return has, column

    def batches(self, overridden: Collection[Field] = ()) -> list[EntityBatch]:
        by_table: dict[frozenset[Schema], list[StagingPlan]] = {}
        for group in self._draft.groups:
            plan = self._plan(group)
            for field in overridden:
                plan.values.pop(field, None)
            if PARENT in plan.schemas - group.extra and PARENT_FIELD not in (*plan.values, *overridden):
                section = next(s for n, s in group.resolved.components.items() if self._find(n) is PARENT)
                raise mistake(section.source, section.line, "Parent needs `entity`, the parent's name")
            by_table.setdefault(plan.schemas, []).append(plan)
        batches = [self._batch(schemas, plans) for schemas, plans in by_table.items()]
        self._check_names_of_classes(by_table)
        self._check_parents(batches)
        return batches

    def _find(self, name: str) -> Schema | None:
        return self._vocabulary.find(name)

    def _plan(self, group: DraftGroup) -> StagingPlan:
        entity = shown(self._draft.names[group.members[0]])
        schemas = {each for schema in group.extra for each in (schema, *schema.requires)}
        values: dict[Target, Value] = {}
        kept: dict[str, dict[str, Value]] = {}
        unread: dict[str, Value] = {}
        read: set[str] = set()
        for name, section in group.resolved.components.items():
            if (schema := self._find(name)) is None:
                if not self._keep_unknown:
                    hint = self._vocabulary.hint(name) or " Declare it, give an alias, or set keep_unknown."
                    raise mistake(
                        section.source, section.line, f"{entity} has no component {shown(name)}.{hint}"
                    )
                kept[name] = section.properties
                read.update(section.properties)
                continue
            schemas |= {schema, *schema.requires}
            for key, value in section.properties.items():
                targets = self._targets(schema, key, value.is_flat)
                if targets:
                    read.add(key)
                elif value.is_flat:
                    unread[key] = value
                else:
                    raise self._unknown_field(
                        f"{entity}: '{schema.label}' has no field", key, value, [schema]
                    )
                for target in targets:
                    other = values.setdefault(target, value)
                    if other.depth == value.depth and other.line != value.line:
                        cause = f"{entity}: {shown(key)} is already set on line {other.line}"
                        raise mistake(value.source, value.line, cause)
                    values[target] = max(other, value, key=lambda each: each.depth)
        for key, value in unread.items():
            if key in read:
                continue
            if not self._keep_unknown:
                raise self._unknown_field(f"no component of {entity} has a field", key, value, schemas)
            kept.setdefault(group.resolved.type, {})[key] = value
        if kept:
            schemas.add(PROPERTIES)
        if self._draft.centres is not None:
            schemas.add(TRANSFORM)
        is_drawn = self._draft.centres is not None and not group.extra
        if is_drawn or not self._draft.names[group.members[0]].startswith(LABEL):
            schemas.add(IDENTITY)
        return StagingPlan(group, frozenset(schemas), values, kept)

    def _targets(self, schema: Schema, key: str, is_flat: bool) -> list[Target]:
        """A component that lacks a field passes the property on to those that it requires."""
        if key.startswith(LABEL) and folded(key) == ENABLED:
            return [schema]
        own = self._vocabulary.field(schema, key)
        if own and not is_flat:
            return [own]
        required = sorted(schema.requires, key=lambda each: each.name)
        return [each for each in (own, *(self._vocabulary.field(one, key) for one in required)) if each]

    def _unknown_field(self, opening: str, key: str, value: Value, schemas: Collection[Schema]) -> Exception:
        names = sorted(
            {name for schema in schemas for each in (schema, *schema.requires) for name in each.by_name}
        )
        hint = nearest(key, [*names, ENABLED]) or f" There are: {', '.join(names) or 'none'}."
        return mistake(value.source, value.line, f"{opening} {shown(key)}.{hint}")

    def _batch(self, schemas: frozenset[Schema], plans: list[StagingPlan]) -> EntityBatch:
        draft = self._draft
        members = np.concatenate([plan.group.members for plan in plans])
        count, start = len(members), 0
        sources: dict[Target, list[tuple[slice, DraftGroup, Value]]] = {}
        columns: dict[Field, Array] = {}
        kept: list[dict[str, dict[str, str]]] = []
        for plan in plans:
            rows = slice(start, start := start + len(plan.group.members))
            for target, value in plan.values.items():
                sources.setdefault(target, []).append((rows, plan.group, value))
            if PROPERTIES in schemas:
                kept += described(draft, plan.kept, plan.group.members)
        if IDENTITY in schemas:
            names = np.fromiter(map(draft.names.__getitem__, members.tolist()), object, count)
            columns |= zip(IDENTITY.fields, (names, draft.types[members]), strict=True)
            for field in IDENTITY.fields:
                columns[field][[name.startswith(LABEL) for name in names] if field in sources else []] = ""
        if PROPERTIES in schemas:
            columns[PROPERTIES.fields[0]] = np.fromiter(kept, object, count)
        for field, (has, column) in self._given.items():
            if has[members].any():
                columns[field] = column[members]
        enabled = {}
        for target, given in sources.items():
            if isinstance(target, Schema):
                enabled[target] = self._filled(_SWITCH, defaults(_SWITCH, count), given)
            else:
                blank = columns[target] if target in columns else defaults(target, count)
                columns[target] = self._filled(target, blank, given)
        if draft.centres is not None and draft.stretches is not None:
            position, scale = TRANSFORM.by_name["position"], TRANSFORM.by_name["scale"]
            try:
                columns[position] = position.convert(columns.get(position, 0) + draft.centres[members], count)
                columns[scale] = scale.convert(columns.get(scale, 1) * draft.stretches[members], count)
            except Rejection as rejection:
                raise rejection.about(draft.source) from None
        return EntityBatch(schemas, members, columns, enabled)

    def _filled(self, field: Field, column: Array, given: list[tuple[slice, DraftGroup, Value]]) -> Array:
        """What a prefab gives is read once, and all the entities' own values together."""
        own = []
        for rows, group, value in given:
            if value.slot >= 0 or is_mutable(field):
                own.append((rows, group, value))
                continue
            if (field, value.text) not in self._shared:
                self._shared[field, value.text] = self._read(field, [value.text], [(rows, group, value)])
            column[rows] = self._shared[field, value.text]
        if own:
            texts = np.concatenate([self._draft.texts(value, group.members) for _, group, value in own])
            read, start = self._read(field, texts.tolist(), own), 0
            for rows, group, _ in own:
                column[rows] = read[start : (start := start + len(group.members))]
        return column

    def _read(self, field: Field, texts: list[str], given: list[tuple[slice, DraftGroup, Value]]) -> Array:
        look_up: Callable[[str], int] = self._asset(field) if field.asset else self._entity
        try:
            column = read_column(field, texts, look_up)
            if field is PARENT_FIELD and (column == NO_ENTITY).any():
                raise Misread(int(np.argmax(column == NO_ENTITY)), "Parent.entity cannot be none")
            return column
        except Misread as misread:
            row, cause = misread.row, misread.cause
        for _, group, value in given:
            if row < len(group.members):
                entity, lines = group.members[row], self._draft.lines
                line = value.line + (lines[entity] - lines[group.members[0]] if value.slot >= 0 else 0)
                raise mistake(value.source, line, f"{shown(self._draft.names[entity])}: {cause}")
            row -= len(group.members)
        raise AssertionError(cause)

    def _entity(self, name: str) -> int:
        if (member := self._draft.index.get(name)) is not None:
            return -2 - member
        if self._outsiders is None:
            self._outsiders = names_in(self._world, self._replaced)
        if (member := self._names.find(name)) is not None:
            return -2 - member
        if (entity := self._outsiders.find(name) if name else None) is None:
            hint = nearest(name, self._draft.index) or nearest(name, self._outsiders.index)
            raise ValueError(f"names {shown(name)}, and no entity has that name.{hint}")
        if entity == NO_ENTITY:
            raise ValueError(f"names {shown(name)}, and several entities in the world have that name")
        return entity

    def _asset(self, field: Field) -> Callable[[str], int]:
        assets = self._world.assets
        kind: Any = field.asset

        def number_of(name: str) -> int:
            if assets.library is not None:
                name = name if assets.is_known(name) else unicodedata.normalize("NFC", name)
                assets.library(kind, name)  # A file that is missing or broken shows now, with the line.
            return assets.number_of(name, kind)

        return number_of

    def _check_names_of_classes(self, tables: Collection[frozenset[Schema]]) -> None:
        taken = dict(self._world.tables.schemas)
        for schema in frozenset[Schema]().union(*tables):
            if taken.setdefault((schema.role, schema.name), schema) is not schema:
                raise InvalidValue(
                    f"{self._draft.source}: the world would have two classes named {schema.name}"
                )
        try:
            self._world.tables.prepare(frozenset(), len(self._draft.names))
        except SerriedError as error:
            raise InvalidValue(f"{self._draft.source}: {error}") from None

    def _check_parents(self, batches: list[EntityBatch]) -> None:
        count = len(self._draft.names)
        parents = np.full(count + 1, count)  # The last one stands for all that is outside the level.
        for batch in batches:
            if (given := batch.columns.get(PARENT_FIELD)) is not None:
                parents[batch.members] = np.where(given < 0, -2 - given, count)
        far = parents
        for _ in range(count.bit_length()):
            if far.min() == count:
                return
            far = far[far]
        if (start := int(far.min())) < count:
            chain = [start, int(parents[start])]
            while chain[-1] != start and len(chain) < 12:
                chain.append(int(parents[chain[-1]]))
            links = " -> ".join(f"{self._draft.names[each]:.80}" for each in chain)
            cause = f"Parent forms a cycle: {links}{'' if chain[-1] == start else ' -> ...'}"
            raise mistake(self._draft.source, self._draft.lines[start], cause)


def defaults(field: Field, count: int) -> Array:
    column = np.empty((count, *field.type.shape), field.type.dtype)
    column[:] = field.fresh_defaults(count)
    return column


def with_ids(batch: EntityBatch, ids: Array) -> None:
    for field, column in batch.columns.items():
        if holds_entities(field):
            inside = column < NO_ENTITY
            column[inside] = ids[-2 - column[inside]]
