"""Putting checked batches into a world: afresh, or as the difference from those that were there."""

from __future__ import annotations

import contextlib
import copy
import itertools
from typing import NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, Parent, World
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, PARENT, PARENT_FIELD, Field, NotPlainData, Schema, encode
from serried.kernels.records import Array
from serried.levels.behaviour import Behaviour, add_behaviours
from serried.levels.components import Identity
from serried.levels.draft import LABEL, split_by
from serried.levels.spelling import is_mutable
from serried.levels.staging import EntityBatch, defaults, with_ids


class PlacedLevel(NamedTuple):
    by_name: dict[str, int]  # Positions in `ids`, which is in the order of the file.
    ids: Array
    batches: list[EntityBatch]  # What the files said, which is not what the entities have since become.


def prepare(world: World, schemas: frozenset[Schema]) -> None:
    world.tables.prepare(schemas)
    ordered = sorted(schemas, key=lambda each: each.name)
    add_behaviours(world, *(each.cls for each in ordered if issubclass(each.cls, Behaviour)))


def place(
    world: World, index: dict[str, int], batches: list[EntityBatch], old: PlacedLevel | None
) -> PlacedLevel:
    """An entity that keeps its name keeps its id, and all of its state but what changed in the files."""
    count = len(index)
    for batch in batches:
        prepare(world, batch.schemas)
    ids, before = np.full(count, NO_ENTITY), np.full(count, -1)
    if old is not None and len(old.ids):
        before = np.fromiter(map(old.by_name.get, index, itertools.repeat(-1)), np.int64, count)
        before[~world.is_alive(old.ids[before])] = -1
        ids = np.where(before < 0, ids, old.ids[before])
    is_new = before < 0
    ids[is_new] = world.tables.reserve(int(is_new.sum()))
    parents = np.full(count, NO_ENTITY)
    for batch in batches:
        with_ids(batch, ids)
        parents[batch.members] = batch.columns.get(PARENT_FIELD, NO_ENTITY)
        if len(rows := np.flatnonzero(is_new[batch.members])):
            values = {field: _taken(field, column, rows) for field, column in batch.columns.items()}
            values.pop(PARENT_FIELD, None)
            world.tables.spawn(ids[batch.members[rows]], batch.schemas - {PARENT}, values)
    moved = is_new
    if old is not None:
        had = _update(world, batches, old, before)
        if (had[before[~is_new]] != parents[~is_new]).any():
            # Parents that the game has given since could otherwise close a cycle with the new ones.
            world.remove(ids, Parent)
            moved = np.ones(count, np.bool_)
    if (children := moved & (parents != NO_ENTITY)).any():
        world.add(ids[children], Parent(parents[children]))
    for batch in batches:
        for schema, enabled in batch.enabled.items():
            fresh = (moved if schema is PARENT else is_new)[batch.members]
            world.disable(ids[batch.members[fresh & ~enabled]], schema.cls)
    if old is not None:
        world.despawn(old.ids[world.is_alive(old.ids) & ~np.isin(old.ids, ids)])
    return PlacedLevel(index, ids, batches)


def found_again(world: World, placed: PlacedLevel, earlier: list[PlacedLevel]) -> PlacedLevel:
    """In a state from elsewhere, by name. Of several with one name, `earlier` levels have the first."""
    named = world.query(Identity).ids()
    named = named[world.read(named, Identity).name != ""]
    named = named[(named & INDEX_MASK).argsort()]
    bearers: dict[str, list[int]] = {}
    for name, entity in zip(list(world.read(named, Identity).name), named.tolist(), strict=True):
        bearers.setdefault(name, []).append(entity)
    ids, found = (
        np.full(len(placed.ids), NO_ENTITY),
        {name: placed.by_name[name] for name in bearers if name in placed.by_name},
    )
    is_taken = np.isin(placed.ids, named)
    is_taken[list(found.values())] = False
    if not is_taken.any() and all(placed.ids[at] in bearers[name] for name, at in found.items()):
        # Nothing has moved, so those with no name are where they were too.
        kept = [at for name, at in placed.by_name.items() if name in found or name.startswith(LABEL)]
        ids[kept] = placed.ids[kept]
    else:
        for name, at in found.items():
            taken = {int(each.ids[each.by_name[name]]) for each in earlier if name in each.by_name}
            ids[at] = next((each for each in bearers[name] if each not in taken), NO_ENTITY)
    ids.flags.writeable = False
    return placed._replace(ids=ids)


def _taken(field: Field, column: Array, rows: Array) -> Array:
    """The world gets its own copy of what the game could edit in place."""
    if is_mutable(field):
        return np.fromiter(map(_copied, column[rows]), object, len(rows))
    return column if len(rows) == len(column) else column[rows]


def _copied(value: object) -> object:
    if type(value) is dict:
        return {key: each if type(each) is str else _copied(each) for key, each in value.items()}
    return copy.deepcopy(value)


def _update(world: World, batches: list[EntityBatch], old: PlacedLevel, before: Array) -> Array:
    """Change the entities that stay. Gives the parents that the old files named."""
    batch_of, row_of, parents = np.empty((3, len(old.ids)), np.int64)
    for number, batch in enumerate(old.batches):
        batch_of[batch.members], row_of[batch.members] = number, np.arange(len(batch.members))
        parents[batch.members] = batch.columns.get(PARENT_FIELD, NO_ENTITY)
    for batch in batches:
        staying = np.flatnonzero(before[batch.members] >= 0)
        origins = before[batch.members[staying]]
        for part in split_by(batch_of[origins]):
            was = old.batches[batch_of[origins[part[0]]]]
            _change(world, old.ids[origins[part]], was, row_of[origins[part]], batch, staying[part])
    return parents


def _change(
    world: World, ids: Array, was: EntityBatch, old_rows: Array, batch: EntityBatch, rows: Array
) -> None:
    def column(of: EntityBatch, field: Field, which: Array) -> Array:
        return of.columns[field][which] if field in of.columns else defaults(field, len(which))

    for schema in sorted(was.schemas - batch.schemas - {PARENT}, key=lambda s: (-len(s.requires), s.name)):
        with contextlib.suppress(InvalidValue):  # It stays if a component that the game added requires it.
            world.remove(ids, schema.cls)
    for schema in sorted(batch.schemas - {PARENT}, key=lambda s: (len(s.requires), s.name)):
        if schema not in was.schemas:
            world.add(ids[~world.has(ids, schema.cls)], schema.cls)
        has = world.has(ids, schema.cls)
        for field in schema.fields:
            if field not in batch.columns and field not in was.columns:
                continue
            fresh = column(batch, field, rows)
            changed = has & _differs(field, fresh, column(was, field, old_rows))
            if len(which := np.flatnonzero(changed)):
                world.write(ids[which], schema.instance({field.name: _taken(field, fresh, which)}))
        enabled, had = (
            each.enabled[schema][at] if schema in each.enabled else np.ones(len(at), np.bool_)
            for each, at in ((batch, rows), (was, old_rows))
        )
        world.enable(ids[has & enabled & ~had], schema.cls)
        world.disable(ids[has & had & ~enabled], schema.cls)


def _differs(field: Field, a: Array, b: Array) -> Array:
    if is_mutable(field):
        return np.array([_spelt(x) != _spelt(y) for x, y in zip(a, b, strict=True)], np.bool_)
    return (a != b).reshape(len(a), -1).any(axis=1)


def _spelt(value: object) -> object:
    try:
        return encode(value)
    except NotPlainData:
        return object()
