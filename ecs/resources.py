"""Things of which a world has one, found by their class."""

from __future__ import annotations

from typing import Any, Protocol, runtime_checkable

from serried.ecs.errors import InvalidType, InvalidValue, Missing
from serried.ecs.queries.refs import ref_class
from serried.ecs.schema.asset import name_in_saves
from serried.ecs.schema.declarations import Schema, resource, role_of, schema_of
from serried.ecs.schema.field_types import f64, i64
from serried.ecs.schema.fields import Rejection
from serried.ecs.schema.values import checked
from serried.ecs.storage.store import Store
from serried.ecs.storage.table import Columns
from serried.kernels.records import Array


@resource(frozen=True)
class Time:
    """The clock, in seconds. For a system with a rate of its own, `dt` is the time since it last ran."""

    dt: f64 = 0.0
    elapsed: f64 = 0.0  # Before this step.
    step: i64 = 0  # How many steps are complete.


@runtime_checkable
class Saved(Protocol):
    """An ordinary object that is a resource joins snapshots, saves and the hash if it has these methods.

    If `save_state` is slow because it puts things in order, a method `snapshot_state` can stand in for it in
    snapshots. `load_state` then takes what either returned. Likewise `hash_state` can stand in for it in the
    hash, and is never loaded.

    A `WorldHistory` copies the state at every mark, unless the object's `state_version` is as it was, or
    it does the work itself in `mark_state(earlier)` and `rewind_state(marked)`.
    """

    def save_state(self) -> dict[str, Array]: ...

    def load_state(self, state: dict[str, Array]) -> None:
        """Copy what is kept. An empty dict means a fresh start. Raise ValueError to refuse the save."""


class ResourceStore:
    def __init__(self, store: Store) -> None:
        self._store = store
        self.rows: dict[Schema, Columns] = {}  # One row for each `@resource` in use.
        self.objects: dict[type, Any] = {}  # For a `@resource`, a reference to its row.

    def row(self, schema: Schema) -> Columns:
        """A `@resource` is there, at its defaults, as soon as it is asked for."""
        if schema not in self.rows:
            self._store.register(schema)
            columns = self.rows[schema] = Columns(schema.fields, self._store.assets)
            columns.resize(1)
            columns.fill_one(0, schema.fields, {})
            ref = self.objects[schema.cls] = ref_class(schema)()
            ref._entity, ref._table, ref._row, ref._version = None, columns, 0, columns.version
        return self.rows[schema]

    def get(self, cls: Any) -> Any:
        if type(cls) is type and cls in self.objects:
            return self.objects[cls]
        if not isinstance(cls, type):
            raise InvalidType(f"a resource is found by its class, not by {cls!r:.80}")
        if cls not in self.objects:
            if role_of(cls) is None:
                raise Missing(f"this world has no {cls.__name__}; give it one with world.set_resource()")
            self.row(schema_of(cls, "resource"))
        return self.objects[cls]

    def set(self, value: Any) -> None:
        if not hasattr(value, "__schema__"):
            if isinstance(value, type):
                raise InvalidType(f"a resource is an object; call the class, as in {value.__name__}()")
            self.objects[type(value)] = value
            return
        try:
            (schema,), cells = checked((value,), None, self._store.assets, "resource")
        except Rejection as rejection:
            raise rejection.about("") from None
        self.row(schema).fill_one(0, schema.fields, cells)

    def saved_objects(self) -> dict[str, Saved]:
        saved: dict[str, Saved] = {}
        for cls, each in self.objects.items():
            # `isinstance` with a protocol takes twenty times as long.
            is_saved = hasattr(each, "save_state") and hasattr(each, "load_state")
            if is_saved and saved.setdefault(name_in_saves(cls), each) is not each:
                raise InvalidValue(f"two resources with `save_state` are named {cls.__name__}; rename one")
        return saved
