"""From a world to a document."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue
from serried.ecs.ids import entity_name
from serried.ecs.resources import Saved
from serried.ecs.saving.assets import AssetWriter, Use, state_for
from serried.ecs.saving.objects import NotPlainData, encode
from serried.ecs.schema.asset import Asset
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.ecs.storage.table import Archetype, Columns

if TYPE_CHECKING:
    from serried.ecs.world import World

# What stands for an object that is not plain data; None makes it an error.
StandIn = Callable[[Any], Any] | None


def capture(
    world: World, stand_in: StandIn, *, with_history: bool = True, is_snapshot: bool = False
) -> dict[str, Any]:
    """Its arrays are the world's own, so it is good only until the world changes."""
    store, directory = world._store, world._store.directory
    use: Use = "snapshot" if is_snapshot else "save" if with_history else "hash"
    tables = sorted((table for table in store.tables if table.count), key=lambda table: table.names)
    channels = [channel for channel in world._messages.channels.values() if channel.count]
    writer = AssetWriter(use)
    by_hand = {
        name: runs for name, each in sorted(world._schedule.systems.items()) if (runs := each._runs_by_hand())
    }
    fields_of = functools.partial(_fields_of, stand_in=stand_in, writer=writer, with_limits=with_history)
    return {
        "seed": world._seed,
        "generations": directory.generation[: directory.used],
        "free": directory.free[: directory.free_count],
        "tables": [
            {"ids": table.ids, "components": {s.name: fields_of(s, table) for s in table.ordered}}
            for table in tables
        ],
        "disabled": {schema.name: np.flatnonzero(flags) for schema, flags in store.disabled.off.items()},
        "resources": {s.name: fields_of(s, row) for s, row in world._resources.rows.items()},
        "objects": {name: state_of(each, use) for name, each in world._resources.saved_objects().items()},
        "messages": {
            channel.schema.name: {
                "fields": fields_of(channel.schema, channel),
                "fresh": channel.fresh - channel.first,
                "due": channel.due - channel.first,
                "read": {box._system: box._next - channel.first for box in channel.inboxes if box._system},
            }
            for channel in channels
        },
        "waiting": {
            name: [system._steps_waited, system._seconds_waited]
            for name, system in world._schedule.systems.items()
            if system._steps_waited or system._seconds_waited
        },
        **({"by_hand": by_hand} if by_hand else {}),
        "changes": _history(world) if with_history else None,
        "assets": writer.contents,
        "asset_states": writer.states,
    }


def state_of(resource: Saved, use: Use) -> dict[str, Any]:
    state = state_for(use, resource)
    is_valid = isinstance(state, dict) and all(
        isinstance(key, str) and isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
        for key, value in state.items()
    )
    if not is_valid:
        raise InvalidType(
            f"{type(resource).__name__}.save_state() must return a dict of NumPy arrays of numbers, by name"
        )
    return state


def _fields_of(
    schema: Schema, source: Columns, stand_in: StandIn, writer: AssetWriter, with_limits: bool
) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    for field in schema.fields:
        if not field.options.saved and stand_in is None:
            continue
        if field.is_object:
            stored[field.name] = {"objects": _encoded(field, source, stand_in)}
        elif field.asset:
            entries = _assets(field, source, stand_in or writer.reference, writer)
            stored[field.name] = {"assets": entries, "values": source.expose(field)}
        elif field.type.choices:
            names = {name: int(member) for name, member in field.type.choices.__members__.items()}
            stored[field.name] = {"choices": list(names.items()), "values": source.expose(field)}
        else:
            stored[field.name] = {"values": source.expose(field)}
            if with_limits:
                stored[field.name]["limits"] = [float(field.low), float(field.high)]
    return stored


def _assets(field: Field, source: Columns, refer: Callable[[Any], Any], writer: AssetWriter) -> list[Any]:
    table = source.assets

    def written(entry: Asset | str | None) -> Any:
        if isinstance(entry, str) and field.asset:
            return writer.with_named_state(table, field.asset, entry)
        return writer.with_state(entry, refer(entry)) if isinstance(entry, Asset) else entry

    try:
        return [[number, written(table.entry(number))] for number in table._numbers_in(source.expose(field))]
    except NotPlainData as found:
        raise InvalidType(f"{field.label} holds an asset with {found} in it; give it by name") from None
    except InvalidValue as error:
        raise InvalidValue(f"{field.label}: {error}") from None


def _encoded(field: Field, source: Columns, stand_in: StandIn) -> list[Any]:
    encoded = []
    for row, value in enumerate(source.expose(field)):
        try:
            encoded.append(encode(value))
        except NotPlainData as found:
            if stand_in is None:
                owner = f"entity {entity_name(source.ids[row])}: " if isinstance(source, Archetype) else ""
                raise InvalidType(
                    f"{owner}{field.label} holds {found}, and a file holds only numbers, text, bytes, "
                    "arrays, and lists, tuples, sets and dicts of them. Mark it sr.field(saved=False)."
                ) from None
            encoded.append(stand_in(value))
    return encoded


def _history(world: World) -> dict[str, Any]:
    changes, used = world._store.changes, world._store.directory.used
    trackers = {}
    for schema, tracker in changes.trackers.items():
        if tracker.watches_values:
            tracker.detect_changes(changes.tick)
        tracker.make_room()
        ticks = [np.full(len(ids), tick) for tick, ids in tracker.removed]
        trackers[schema.name] = {
            "added": tracker.added[:used],
            "changed": tracker.changed[:used],
            "removed": np.concatenate([np.zeros(0, np.int64), *(ids for _, ids in tracker.removed)]),
            "removed_at": np.concatenate([np.zeros(0, np.int64), *ticks]),
        }
    return {"tick": changes.tick, "last_look": list(changes.last_look.items()), "trackers": trackers}
