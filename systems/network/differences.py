"""A world's state in named parts, each with a digest, to tell two runs apart by entity and field."""

from __future__ import annotations

import collections
import hashlib
import itertools
from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import INDEX_MASK, digest_of, hashed_document, pack, unpack
from serried.kernels.records import Array
from serried.kernels.thread_pool import ThreadPool

ENTITIES, HOLDERS, DISABLED = "", "", "@enabled"
# "entity", "resource", "message" or "other"; a class's name; and a field's. The class `ENTITIES` is all that
# live, and the field `HOLDERS` is who has a component.
Key = tuple[str, str, str]
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_OTHERS = {
    "seed": "the world's seed",
    "free": "the order of free entity ids",
    "waiting": "the time that a system with a rate has waited",
    "asset_states": "an asset that is edited in place",
}


class Mismatch(NamedTuple):
    """The first difference between two runs. `component` may also name a resource or a message."""

    step: int  # From 0, at the start of the recording or of the network game.
    entity: int  # Or `NO_ENTITY`.
    component: str
    field: str
    description: str

    def __str__(self) -> str:
        return f"step {self.step}: {self.description}"


class StatePart(NamedTuple):
    digest: str
    # For a field, 16 bits of a hash for each holder in the order of their ids. Else ids or indices.
    rows: Array | None = None


class Attribute(NamedTuple):
    """Of one of a game's states, or of something that it holds."""

    entity: int  # Or `NO_ENTITY`.
    owner: str  # The state's class.
    path: str  # Such as ".bag[2].weight".
    value: str


_NOBODY = StatePart("", np.zeros(0, np.int64))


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
        parts["entity", name, HOLDERS] = StatePart(short_digest(ids := ids[order]), ids)
        for field in tables[0][1]:
            cells = np.concatenate([_cells(fields[field]) for _, fields in tables])[order]
            parts["entity", name, field] = StatePart(
                short_digest(cells), (cells >> np.uint64(48)).astype(np.uint16)
            )
    for name, indices in document["disabled"].items():
        parts["entity", name, DISABLED] = StatePart(short_digest(indices), indices.astype(np.int64))
    messages = {name: channel["fields"] for name, channel in document["messages"].items()}
    for kind, owners in ("resource", document["resources"]), ("message", messages):
        for name, fields in owners.items():
            parts |= {
                (kind, name, field): StatePart(short_digest(_cells(each))) for field, each in fields.items()
            }
    for name, state in document["objects"].items():
        parts |= {("resource", name, field): StatePart(short_digest(each)) for field, each in state.items()}
    for name in "seed", "free", "waiting", "asset_states":
        parts["other", name, ""] = StatePart(digest_of({name: document.get(name)})[:16])
    return parts


def short_digest(*pieces: Any) -> str:
    """Of bytes or arrays."""
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece if type(piece) is bytes else piece.tobytes())
    return digest.hexdigest()[:16]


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


def stored_part(stored: list[Any]) -> tuple[Key, StatePart | None]:
    kind, name, field, *part = stored
    if part and part[1] is not None and (part[1].ndim != 1 or part[1].dtype.kind not in "iu"):
        raise ValueError(f"it has impossible rows for {name}")
    return (str(kind), str(name), str(field)), StatePart(*part) if part else None


def shared_parts(world: World, unhashed: Collection[str]) -> dict[Key, StatePart]:
    """Those that must be the same on every machine. `unhashed` is as for a `WorldHistory`."""
    document, schemas = hashed_document(world), world.tables.schemas
    unsaved = {
        f"{s.name}.{field.name}" for s in schemas.values() for field in s.fields if not field.options.saved
    }
    left_out = unsaved.union(unhashed)
    for table in document["tables"]:
        if not left_out.isdisjoint(table["components"]):
            table["components"] = {}
    parts = parts_of(document).items()
    return {key: part for key, part in parts if left_out.isdisjoint((key[1], f"{key[1]}.{key[2]}"))}


def parts_bytes(parts: dict[Key, StatePart]) -> bytes:
    return b"".join(pack({"parts": [[*key, *part] for key, part in parts.items()]}))


def parse_parts(data: bytes) -> dict[Key, StatePart]:
    try:
        return {key: part for key, part in map(stored_part, unpack(data, ThreadPool(1))["parts"]) if part}
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise InvalidValue(f"the list of a state's parts is damaged: {error}") from None


def difference(
    world: World, then: dict[Key, StatePart], now: dict[Key, StatePart]
) -> tuple[int, str, str, str]:
    """Who is alive comes first, then who has what, then the lowest entity, and last all that has none."""
    found = []
    for key in now | then:
        if (before := then.get(key, _NOBODY)).digest != (after := now.get(key, _NOBODY)).digest:
            kind, name, field = key
            entity = _first_entity(world, key, before, after, now) if kind == "entity" else NO_ENTITY
            rank = kind == "other", kind != "entity", name != ENTITIES, field != HOLDERS, entity == NO_ENTITY
            found.append(((*rank, entity & INDEX_MASK), entity, key))
    if not found:
        return NO_ENTITY, "", "", "the state hash differs, in no field"
    _, entity, (kind, name, field) = min(found, key=lambda each: each[0])
    if kind == "other":
        return NO_ENTITY, "", "", f"{_OTHERS.get(name, name)} differs"
    label = name.removeprefix("serried.")
    who = "an entity" if entity == NO_ENTITY else f"entity {entity_name(entity)}"
    if kind != "entity":
        text = f"the {kind} {label}.{field} differs"
    elif entity == NO_ENTITY:
        text = f"{who} differs in {'.'.join(filter(None, (label, field))) or 'being alive'}"
    elif name == ENTITIES:
        text = f"{who} is {'alive, and was not' if world.is_alive(entity) else 'missing'}"
    elif field in (HOLDERS, DISABLED):
        text = f"{who} differs in having {label}{' enabled' if field else ''}"
    else:
        value = getattr(world.get(entity, world.tables.schemas["component", name].cls), field)
        text = f"{who} differs in {label}.{field}, which is now {value!r:.200}"
    return entity, label, field, text


def attribute_difference(then: list[Attribute], now: list[Attribute]) -> tuple[int, str, str, str]:
    """As `difference`, for two lists that are not equal."""
    pairs = next((a, b) for a, b in itertools.zip_longest(then, now) if a != b)
    entity, owner, path, _ = pairs[1] or pairs[0]
    whose = "" if entity == NO_ENTITY else f" of entity {entity_name(entity)}"
    return entity, owner, path.removeprefix("."), f"the attribute {owner}{path:.200}{whose} differs"


def _first_entity(
    world: World, key: Key, before: StatePart, after: StatePart, now: dict[Key, StatePart]
) -> int:
    if before.rows is None or after.rows is None:
        return NO_ENTITY
    if key[2] in (HOLDERS, DISABLED):
        odd = np.setxor1d(before.rows, after.rows)
        odd = world.tables.live[odd[odd < world.index_limit]] if key[2] else odd
    elif len(before.rows) == len(after.rows):
        holders: Any = now.get((*key[:2], HOLDERS), _NOBODY).rows
        odd = holders[before.rows != after.rows]
    else:
        return NO_ENTITY
    return int(odd[np.argmin(odd & INDEX_MASK)]) if len(odd) else NO_ENTITY
