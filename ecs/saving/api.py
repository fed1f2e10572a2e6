"""Snapshot, restore, save, load and the state hash."""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.errors import FileFailure, FileMissing, InvalidType, InvalidValue, SerriedError
from serried.ecs.saving import container
from serried.ecs.saving.capture import capture
from serried.ecs.saving.rebuild import Rebuild

if TYPE_CHECKING:
    from serried.ecs.world import World


class _SnapshotWithObjects(bytes):
    shared: list[Any]


def snapshot(world: World) -> bytes:
    shared: list[Any] = []

    def share(value: Any) -> Any:
        shared.append(value)
        return ["shared", len(shared) - 1]

    data = b"".join(container.pack(capture(world, share)))
    if not shared:
        return data
    carrier = _SnapshotWithObjects(data)
    carrier.shared = shared
    return carrier


def restore(world: World, data: bytes) -> None:
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidType(f"restore takes what snapshot() returned, not {data!r:.80}")
    _rebuild(world, data if isinstance(data, bytes) else bytes(data), "the snapshot", skip_unknown=False)


def _rebuild(world: World, data: bytes, source: str, skip_unknown: bool) -> None:
    with _reading(source):
        rebuild = Rebuild(world, container.unpack(data), getattr(data, "shared", []), skip_unknown)
        rebuild.load_objects()
    rebuild.commit()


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


@contextlib.contextmanager
def _on_disk(action: str, path: Any) -> Iterator[Path]:
    if not isinstance(path, str | os.PathLike) or "\0" in os.fsdecode(path):
        raise InvalidType(f"{action} takes the path of a file, not {path!r:.80}")
    try:
        yield Path(os.fsdecode(path))
    except OSError as error:
        kind = FileMissing if isinstance(error, FileNotFoundError) else FileFailure
        failure = kind(f"cannot {action} {os.fsdecode(path)}: {error.strerror or error}")
        failure.errno = error.errno
        raise failure from None


def save(world: World, path: Any) -> None:
    with _on_disk("save", path) as given:
        pieces = container.pack(capture(world, None))
        target = Path(os.path.realpath(given))  # Replace what a link points at, not the link.
        if target.exists() and not target.is_file():
            raise OSError(errno.EINVAL, "something other than a file has that name")
        partial = target.parent / f".{uuid.uuid4().hex}.partial"
        try:
            with partial.open("wb") as file:
                file.writelines(pieces)
                file.flush()
                os.fsync(file.fileno())
            with contextlib.suppress(OSError):
                shutil.copymode(target, partial)
            os.replace(partial, target)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
        # The new name must reach the disk too. Windows cannot open a folder.
        with contextlib.suppress(OSError):
            folder = os.open(target.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)


def load(world: World, path: Any, skip_unknown: bool) -> None:
    with _on_disk("load", path) as source, source.open("rb") as file, _reading(str(source)):
        start = file.read(container.PREAMBLE_SIZE)
        container.check_preamble(start, os.fstat(file.fileno()).st_size)
        file.seek(0)
        data = file.read()
    _rebuild(world, data, str(source), skip_unknown)


def state_hash(world: World) -> str:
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
    for key in "disabled", "resources", "objects", "messages", "waiting":
        document[key] = dict(sorted(document[key].items()))
    digest = hashlib.sha256()
    for piece in container.pack(document)[1:]:
        digest.update(piece)
    return digest.hexdigest()[:32]


def _is_default(field: Any, column: Any) -> bool:
    if field.is_object:
        return type(column[0]) is type(field.default) and repr(column[0]) == repr(field.default)
    return column.tobytes() == field.default_cell
