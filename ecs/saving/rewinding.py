"""The parts of a `WorldHistory`: how one table, and one object with `save_state`, is marked and put back."""

from __future__ import annotations

import zlib
from collections.abc import Collection, Iterable
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.resources import Saved
from serried.ecs.saving.assets import state_for
from serried.ecs.saving.mirror import NO_ROWS, TableMirror, Undo
from serried.ecs.saving.objects import NotPlainData, decode, encode
from serried.ecs.scheduling.randomness import seed_for
from serried.ecs.schema.asset import asset_classes
from serried.ecs.schema.fields import Field
from serried.ecs.storage.table import Archetype, Columns
from serried.kernels.records import Array

_CONTAINERS = frozenset((list, tuple, dict, set, frozenset, np.ndarray))
_SCALARS = frozenset((type(None), bool, int, float, str, bytes))
_UNCHANGING = str, bytes


class _EncodedCell(NamedTuple):
    """Plain data that can be changed in place, and so is copied."""

    stored: Any


def _kept(value: Any) -> Any:
    try:
        return _EncodedCell(encode(value)) if type(value) in _CONTAINERS else value
    except NotPlainData:
        return value


class _KeptColumn(NamedTuple):
    cells: list[Any]
    digest: int


class TableState(NamedTuple):
    count: int  # type: ignore[assignment]
    plain: int  # The mirror's digest,
    digest: int  # and that with the object columns'.
    objects: dict[Field, _KeptColumn]
    assets: tuple[int, ...]  # The numbers in it of those that may be edited in place.


EMPTY = TableState(0, 0, 0, {}, ())


class FollowedTable:
    """A table, a resource's row or a channel of messages."""

    def __init__(self, source: Columns, name: object, hashed: Collection[Field]) -> None:
        self.source, self.mirror, self._name, self._hashed = (
            source,
            TableMirror(source, name, hashed),
            name,
            hashed,
        )
        self.state, self.version = EMPTY, -1
        self._ids = NO_ROWS  # As they were last seen, if it has any.
        self._objects = [field for field in source.columns if field.is_object]
        # Nothing hears of a change inside an object.
        self.is_always_suspect = any(field.type.holds not in _UNCHANGING for field in self._objects)
        self._editable = [
            field
            for field in source.columns
            if field.asset and any(issubclass(c, Saved) for c in (field.asset, *asset_classes(field.asset)))
        ]

    def _moved_rows(self) -> Array:
        source, before = self.source, self.state.count
        if not isinstance(source, Archetype):
            return np.arange(max(before, source.count))
        if source.version == self.version:
            return NO_ROWS
        both = min(before, source.count)
        moved = np.flatnonzero(self._ids[:both] != source.ids[:both])
        self.note_ids()
        return np.concatenate([moved, np.arange(both, max(before, source.count))])

    def note_ids(self) -> None:
        if isinstance(self.source, Archetype):
            self._ids = self.source.lasting_ids()

    def catch_up(self, rows: Array, fields: Iterable[Field], assets: Array) -> Undo | None:
        """With what has been written to it. Rows that have come, gone or moved it finds for itself."""
        source, earlier, moved = self.source, self.state, self._moved_rows()
        undo = self.mirror.catch_up(np.concatenate([rows, moved]) if len(rows) else moved, fields, assets)
        self.version = source.version
        if undo is None and not self._objects:
            return None
        objects = {field: self._column(field, earlier.objects.get(field)) for field in self._objects}
        editable = (n for field in self._editable for n in source.assets._numbers_in(source.expose(field)))
        digest = self.mirror.digest + sum(column.digest for column in objects.values())
        state = TableState(source.count, self.mirror.digest, digest, objects, tuple(filter(None, editable)))
        self.state = state if source.count else EMPTY
        return undo

    def _column(self, field: Field, earlier: _KeptColumn | None) -> _KeptColumn:
        shown = cells = self.source.expose(field).tolist()
        if field.type.holds in _UNCHANGING:
            if earlier is not None and cells == earlier.cells:
                return earlier
        elif not (kinds := set(map(type, cells))) <= _SCALARS:
            cells = cells if kinds.isdisjoint(_CONTAINERS) else list(map(_kept, cells))
            shown = [each for each in cells if type(each) in _SCALARS or type(each) is _EncodedCell]
        is_hashed = field in self._hashed
        return _KeptColumn(cells, seed_for(self._name, field.name, ascii(shown)) if is_hashed else 0)

    def put_back(self, state: TableState, rows: Array) -> list[Field]:
        """Once the mirror is undone in these rows, and the table has its count. Returns what changed."""
        changed = self.mirror.put_back(rows)
        for field, column in state.objects.items():
            if column is not self.state.objects.get(field):
                cells = [decode(c.stored, []) if type(c) is _EncodedCell else c for c in column.cells]
                self.source.columns[field].array[: state.count] = np.fromiter(cells, object, state.count)
        self.state = state
        return changed


class ObjectState(NamedTuple):
    kept: Any
    digest: int
    version: object = None


def digest_of_arrays(name: object, state: dict[str, Array]) -> int:
    sums = [(key, zlib.crc32(np.ascontiguousarray(each).tobytes())) for key, each in sorted(state.items())]
    return seed_for(name, sums) if state else 0


def state_of_object(owner: Any, name: object, earlier: ObjectState | None) -> ObjectState:
    if hasattr(owner, "mark_state"):
        return ObjectState(owner.mark_state(earlier.kept if earlier else None), 0)
    version = getattr(owner, "state_version", None)
    if earlier is not None and version is not None and version == earlier.version:
        return earlier
    kept = {key: np.copy(array) for key, array in state_for("snapshot", owner).items()}
    is_special = hasattr(owner, "hash_state") or hasattr(owner, "snapshot_state")
    return ObjectState(
        kept, digest_of_arrays(name, state_for("hash", owner) if is_special else kept), version
    )


def rewind_object(owner: Any, state: ObjectState | None, present: ObjectState | None) -> ObjectState | None:
    """Returns what stands for its state from now on."""
    if state is None:
        owner.load_state({})
    elif hasattr(owner, "mark_state"):
        owner.rewind_state(state.kept)
    elif state.version is None or present is None or state.kept is not present.kept:
        owner.load_state({key: np.copy(array) for key, array in state.kept.items()})
        return state._replace(version=getattr(owner, "state_version", None))
    else:
        return present
    return state
