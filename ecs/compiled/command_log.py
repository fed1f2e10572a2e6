"""Commands from compiled code: records of one size, which are read back as columns and applied in bulk."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from serried.ecs.errors import CompileError
from serried.ecs.scheduling.commands import Commands
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.records import Array

_MAX_CLASSES = 62


class Action(enum.IntEnum):
    SPAWN = 0
    ADD = 1
    REMOVE = 2
    DESPAWN = 3
    SEND = 4


def carried_fields(schema: Schema) -> list[Field]:
    """The fields that compiled code can give. Arrays and objects start at their defaults."""
    return [
        each for each in schema.fields if not each.is_object and (each.type.vector or not each.type.shape)
    ]


def _chosen(records: Array, which: Array) -> Array:
    """Indexing would copy them field by field."""
    return records.take(which.nonzero()[0])


class CommandLog:
    """A record has room for every class that the system names. `classes` has a bit for each in use."""

    def __init__(self, schemas: list[Schema]) -> None:
        if len(schemas) > _MAX_CLASSES:
            raise CompileError(
                f"it names {len(schemas)} components and messages; the limit is {_MAX_CLASSES}"
            )
        self.schemas = schemas
        slots = [
            (self.slot(schema, field), field.type.dtype, field.type.shape)
            for schema in schemas
            for field in carried_fields(schema)
        ]
        self.dtype = np.dtype([("action", "i8"), ("classes", "i8"), ("entity", "i8"), *slots], align=True)

    def slot(self, schema: Schema, field: Field) -> str:
        return f"{self.schemas.index(schema)}.{field.name}"

    def replay(self, data: bytes, commands: Commands) -> None:
        """Spawns come first and despawns last. Of adds and removes of one component, the last one wins."""
        records = np.frombuffer(data, self.dtype)
        actions = records["action"]
        counts = np.bincount(actions, minlength=len(Action)).tolist()
        spawn, despawn = int(Action.SPAWN), int(Action.DESPAWN)
        if counts[spawn]:
            self._spawn(_chosen(records, actions == spawn), commands)
        if edits := len(records) - counts[spawn] - counts[despawn]:
            is_all = edits == len(records)
            self._edit(
                records if is_all else _chosen(records, (actions != spawn) & (actions != despawn)), commands
            )
        if counts[despawn]:
            commands.despawn(records["entity"][actions == despawn])

    def _among(self, classes: int) -> list[tuple[int, Schema]]:
        return [(1 << at, schema) for at, schema in enumerate(self.schemas) if classes >> at & 1]

    def _spawn(self, spawns: Array, commands: Commands) -> None:
        for classes in np.unique(spawns["classes"]).tolist():
            batch = _chosen(spawns, spawns["classes"] == classes)
            commands.spawn_batch(len(batch), *(self._value(each, batch) for _, each in self._among(classes)))

    def _edit(self, edits: Array, commands: Commands) -> None:
        """Adds, removes and sends."""
        removals: dict[Schema, Array] = {}
        for bit, schema in self._among(int(np.bitwise_or.reduce(edits["classes"]))):
            batch = _chosen(edits, edits["classes"] & bit)
            if schema.role == "message":
                commands.send(self._value(schema, batch), count=len(batch))
                continue
            batch = batch.take(len(batch) - 1 - np.unique(batch["entity"][::-1], return_index=True)[1])
            is_added = batch["action"] == int(Action.ADD)
            if len(added := _chosen(batch, is_added)):
                commands.add(added["entity"], self._value(schema, added))
            if len(added) < len(batch):
                removals[schema] = batch["entity"][~is_added]
        if removals:
            self._remove(removals, commands)

    def _remove(self, removals: dict[Schema, Array], commands: Commands) -> None:
        """What an entity loses goes in one call, since one component may require another."""
        ids = np.unique(np.concatenate(list(removals.values())))
        lost = np.zeros(len(ids), np.int64)
        for bit, losers in enumerate(removals.values()):
            lost[np.searchsorted(ids, losers)] |= 1 << bit
        for bits in np.unique(lost).tolist():
            commands.remove(ids[lost == bits], *(s.cls for bit, s in enumerate(removals) if bits >> bit & 1))

    def _value(self, schema: Schema, batch: Array) -> Any:
        return schema.instance({each.name: batch[self.slot(schema, each)] for each in carried_fields(schema)})
