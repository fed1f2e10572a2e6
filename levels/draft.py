"""What each entity of a level has, still as text, whichever kind of file it came from."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.plugin import Field, Schema
from serried.kernels.records import Array

LABEL = "@"  # A name that starts with it serves references, and the entity does not keep it.


class Value(NamedTuple):
    text: str
    source: str
    line: int
    depth: int  # Of the definition that gave it. The root's is 1.
    slot: int  # In a group, which of each member's own values it is; -1 if all members share `text`.
    is_flat: bool


class ComponentSection(NamedTuple):
    """A component, and where it was first named."""

    source: str
    line: int
    properties: dict[str, Value]


class Resolved(NamedTuple):
    """Children share their parents' dicts, so none is changed once it is here."""

    type: str
    components: dict[str, ComponentSection]
    depth: int = 0
    has_blueprint: bool = False


class DraftGroup(NamedTuple):
    """Entities that differ only in their names, types and own values. `resolved` is the first one's."""

    resolved: Resolved
    members: Array
    extra: frozenset[Schema] = frozenset()  # Components that a map gives them.


@dataclass
class Draft:
    """A level of any kind, ready to be given types. The arrays, but `values`, have a row for each entity."""

    source: str
    names: list[str]
    index: dict[str, int]
    types: Array
    groups: list[DraftGroup]
    lines: Array
    values: Array
    first_value: Array
    # From a picture or a grid: what is added to each one's position, and what multiplies its scale.
    centres: Array | None = None
    stretches: Array | None = None
    # From a map: some entities, and the value that each has unless its text gives another.
    given: dict[Field, tuple[list[int], list[Any]]] = field(default_factory=dict)

    def texts(self, value: Value, members: Array) -> Array:
        if value.slot < 0:
            return np.full(len(members), value.text, object)
        return self.values[self.first_value[members] + value.slot]


def split_by(keys: Array) -> list[Array]:
    """The positions of each distinct key, in the order in which the keys first come."""
    order = np.argsort(keys, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1) if len(keys) else []
    return sorted(parts, key=lambda part: part[0])


def described(draft: Draft, components: dict[str, dict[str, Value]], members: Array) -> list[Any]:
    """For each member, `{component: {key: text}}`."""

    def dicts(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
        rows = zip(*columns.values(), strict=True) if columns else [()] * len(members)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    return dicts(
        {
            name: dicts({key: draft.texts(value, members).tolist() for key, value in properties.items()})
            for name, properties in components.items()
        }
    )
