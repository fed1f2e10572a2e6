"""Snapshot, restore, save, load and the state hash."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.ecs.files import on_disk, write_atomically
from serried.ecs.saving import container
from serried.ecs.saving.capture import capture
from serried.ecs.saving.rebuild import Rebuild
from serried.ecs.storage.hooks import Kept

if TYPE_CHECKING:
    from serried.ecs.world import World


def snapshot(world: World) -> bytes:
    shared: list[Any] = []

    def share(value: Any) -> Any:
        shared.append(value)
        return ["shared", len(shared) - 1]

    document = capture(world, share, is_snapshot=True)
    data = container.pack_quickly(document, world.thread_pool, world._snapshots)
    return world._snapshots.issue(data, shared, world.hooks._keep_all())


def restore(world: World, data: bytes) -> None:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidType(f"restore takes what snapshot() returned, not {data!r:.80}")
    whole = data if isinstance(data, bytes) else bytes(data)
    _rebuild(world, whole, "the snapshot", False, world._snapshots.kept_with(data))


def _rebuild(world: World, data: bytes, source: str, skip_unknown: bool, kept: Kept) -> None:
    for listener in world.hooks.before_restore:
        listener()
    with _reading(source):
        document = container.unpack(data, world.thread_pool, is_intact=data in world._snapshots)
        rebuild = Rebuild(world, document, getattr(data, "shared", []), skip_unknown)
        rebuild.load_objects()
    rebuild.commit()
    for listener in world.hooks.after_restore:
        listener()
    world.hooks._rewind_all(kept)


@contextlib.contextmanager
def _reading(source: str) -> Iterator[None]:
    try:
        yield
    except container.Damaged as error:
        raise InvalidValue(f"{source} {error}") from None
    except SerriedError as error:
        raise type(error)(f"cannot load {source}: {error}") from None
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        # The checksum held, so another program wrote it; any part may have any shape.
        raise InvalidValue(f"{source} is not a valid save: {error}") from error


def save(world: World, path: Any) -> None:
    write_atomically(path, pieces := container.pack(capture(world, None)))
    world._kept_with_saves[os.path.realpath(path)] = bytes(pieces[0]), world.hooks._keep_all()


def as_bytes(world: World, place: str | None = None) -> bytes:
    """What `save` would write. `place` names where it is to be stored, if the world may load it again."""
    data = b"".join(container.pack(capture(world, None)))
    if place is not None:
        world._kept_with_saves[place] = data[: container.PREAMBLE_SIZE], world.hooks._keep_all()
    return data


def from_bytes(world: World, data: bytes, source: str, skip_unknown: bool) -> None:
    # The preamble has the checksum, so a match is a save that the world wrote, wherever it has been since.
    kept = next((each for preamble, each in world._kept_with_saves.values() if data.startswith(preamble)), [])
    _rebuild(world, data, source, skip_unknown, kept)


def load(world: World, path: Any, skip_unknown: bool) -> None:
    with on_disk("load", path) as source, source.open("rb") as file, _reading(str(source)):
        start = file.read(container.PREAMBLE_SIZE)
        container.check_preamble(start, os.fstat(file.fileno()).st_size)
        file.seek(0)
        data = file.read()
    from_bytes(world, data, str(source), skip_unknown)


def state_hash(world: World) -> str:
    return digest_of(hashed_document(world))


def hashed_document(world: World) -> dict[str, Any]:
    """What the state hash is taken of: a save's document, with rows in the order of their ids."""
    # Who has looked at what is no part of the state.
    document = capture(world, lambda value: ["object", type(value).__qualname__], with_history=False)
    for channel in document["messages"].values():
        del channel["read"]
    # Nor is whether anything has asked for a resource that is still at its defaults.
    for schema, row in world._resources.rows.items():
        if all(_is_default(field, row.expose(field)) for field in schema.fields):
            del document["resources"][schema.name]
    for table in document["tables"]:
        order = np.argsort(table["ids"])
        table["ids"] = table["ids"][order]
        for field in (field for fields in table["components"].values() for field in fields.values()):
            if "objects" in field:
                field["objects"] = [field["objects"][row] for row in order]
            else:
                field["values"] = field["values"].take(order, axis=0)
    owners = [
        *(fields for table in document["tables"] for fields in table["components"].values()),
        *document["resources"].values(),
        *(channel["fields"] for channel in document["messages"].values()),
    ]
    for field in (field for fields in owners for field in fields.values() if "assets" in field):
        _renumber(field)
    for key in "disabled", "resources", "objects", "messages", "waiting":
        document[key] = dict(sorted(document[key].items()))
    if states := document.pop("asset_states"):  # Their order, too, depends on when the world met them.
        document["asset_states"] = sorted(digest_of({"state": state}) for _, state in states)
    return document


def digest_of(document: dict[str, Any]) -> str:
    """Of plain data and arrays. For a `hashed_document`, it is the state hash."""
    digest = hashlib.sha256()
    for piece in container.pack(document)[1:]:
        digest.update(piece)
    return digest.hexdigest()[:32]


def _renumber(field: dict[str, Any]) -> None:
    """An asset's number depends on when the world met it, so put the first row that holds it in its place."""
    _, first_rows, positions = np.unique(field["values"], return_index=True, return_inverse=True)
    entries = [entry for _, entry in field["assets"]]
    field.update(values=first_rows[positions], assets=sorted(zip(first_rows.tolist(), entries, strict=True)))


def _is_default(field: Any, column: Any) -> bool:
    if field.is_object:
        return type(column[0]) is type(field.default) and repr(column[0]) == repr(field.default)
    return column.tobytes() == field.default_cell
