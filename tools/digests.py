"""A world's state in named parts, each with a digest, to tell two runs apart by entity and field."""

from __future__ import annotations

import collections
import hashlib
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.plugin import digest_of
from serried.kernels.records import Array

ENTITIES, HOLDERS, DISABLED = "", "", "@enabled"
# "entity", "resource", "message" or "other"; a class's name; and a field's. The class `ENTITIES` is all that
# live, and the field `HOLDERS` is who has a component.
Key = tuple[str, str, str]
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class StatePart(NamedTuple):
    digest: str
    # For a field, 16 bits of a hash for each holder in the order of their ids. Else ids or indices.
    rows: Array | None = None


def parts_of(document: dict[str, Any]) -> dict[Key, StatePart]:
    """`document` is what the state hash is taken of."""
    parts: dict[Key, StatePart] = {}
    holders: dict[str, list[Any]] = collections.defaultdict(list)
    for table in document["tables"]:
        for name, fields in {ENTITIES: {}, **table["components"]}.items():
            holders[name].append((table["ids"], fields))
    for name, tables in holders.items():
        ids = np.concatenate([each for each, _ in tables])
        order = np.argsort(ids, kind="stable")
        parts["entity", name, HOLDERS] = StatePart(_short(ids := ids[order]), ids)
        for field in tables[0][1]:
            cells = np.concatenate([_cells(fields[field]) for _, fields in tables])[order]
            parts["entity", name, field] = StatePart(
                _short(cells), (cells >> np.uint64(48)).astype(np.uint16)
            )
    for name, indices in document["disabled"].items():
        parts["entity", name, DISABLED] = StatePart(_short(indices), indices.astype(np.int64))
    messages = {name: channel["fields"] for name, channel in document["messages"].items()}
    for kind, owners in ("resource", document["resources"]), ("message", messages):
        for name, fields in owners.items():
            parts |= {(kind, name, field): StatePart(_short(_cells(each))) for field, each in fields.items()}
    for name, state in document["objects"].items():
        parts |= {("resource", name, field): StatePart(_short(each)) for field, each in state.items()}
    for name in "seed", "free", "waiting", "asset_states":
        parts["other", name, ""] = StatePart(digest_of({name: document.get(name)})[:16])
    return parts


def _short(array: Array) -> str:
    return hashlib.sha256(array.tobytes()).hexdigest()[:16]


def _of_text(values: list[Any]) -> Array:
    return np.frombuffer(b"".join(hashlib.sha256(repr(each).encode()).digest()[:8] for each in values), "<u8")


def _cells(field: dict[str, Any]) -> Array:
    """A hash of each row."""
    if "objects" in field:
        return _of_text(field["objects"])
    values = field["values"]
    if "assets" in field:
        numbers, entries = zip(*field["assets"], strict=True)
        return _of_text(list(entries))[np.searchsorted(numbers, values)]
    cells = np.zeros(len(values), np.uint64)
    for words in values.view(f"u{values.itemsize}").reshape(len(values), -1).T:
        cells = (cells ^ words) * _MULTIPLIER
        cells ^= cells >> np.uint64(29)
    return cells * _MULTIPLIER
