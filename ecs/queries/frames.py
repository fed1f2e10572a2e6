"""Components as the flat columns of a pandas or Polars frame. Neither is imported until it is asked for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, suggest
from serried.ecs.extras import require
from serried.ecs.ids import as_ids
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field
from serried.kernels.records import Array

ENTITY_COLUMN = "entity"
FlatColumns = dict[str, tuple[Array, Array]]  # The values, and where they are missing.


def _names(field: Field) -> Iterator[tuple[str, tuple[int, ...]]]:
    """A column for each number in it."""
    for index in np.ndindex(field.type.shape):
        suffix = f".{'xyzw'[index[0]]}" if field.type.vector else str(list(index)) if index else ""
        yield field.label + suffix, index


def columns_of(world: Any, ids: Array, schemas: list[Schema]) -> FlatColumns:
    columns = {ENTITY_COLUMN: (ids, np.zeros(len(ids), np.bool_))}
    if len({each.label for each in schemas}) < len(schemas):
        raise InvalidValue("two components of this query have one name, and so would their columns")
    for schema in schemas:
        has = world.is_alive(ids)
        has[has] = world.is_enabled(ids[has], schema.cls)
        read = world.read(ids[has], schema.cls)
        for field in schema.fields:
            values = getattr(read, field.name)
            for name, index in _names(field):
                column = np.full(len(ids), None if values.dtype == object else 0, values.dtype)
                column[has] = values[:, *index]
                columns[name] = column, ~has
    return columns


def to_pandas(columns: FlatColumns) -> Any:
    require("pandas", extra="pandas")
    import pandas as pd

    def series(values: Array, is_missing: Array) -> Any:
        if values.dtype == object:
            return pd.Series(values, dtype=object)
        return pd.Series(pd.array(values)).mask(is_missing) if is_missing.any() else values

    return pd.DataFrame({name: series(*each) for name, each in columns.items()})


def to_polars(columns: FlatColumns) -> Any:
    require("polars", extra="polars")
    import polars as pl

    def series(name: str, values: Array, is_missing: Array) -> Any:
        if values.dtype == object:
            is_text = set(map(type, values)) <= {str, type(None)}
            return pl.Series(name, values.tolist(), pl.String if is_text else pl.Object)
        return pl.Series(name, values).scatter(np.flatnonzero(is_missing), None)

    return pl.DataFrame([series(name, *each) for name, each in columns.items()])


def _column(frame: Any, name: str) -> tuple[Array, Array]:
    """Those that are missing are left out before converting, which would make floats of the rest."""
    series = frame[name]
    if hasattr(series, "is_null"):
        return np.asarray(series.drop_nulls().to_numpy()), series.is_null().to_numpy()
    # In a plain column of floats NaN is a value, which its field will refuse.
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.to_numpy(), np.zeros(len(series), np.bool_)
    return series.dropna().to_numpy(getattr(series.dtype, "numpy_dtype", object)), series.isna().to_numpy()


class ParsedFrame:
    """A frame's values by field. A value that is missing leaves its field as it was."""

    def __init__(self, frame: Any, schemas: list[Schema]) -> None:
        if not (hasattr(frame, "columns") and hasattr(frame, "shape")):
            raise InvalidType(f"expected a pandas or Polars DataFrame, not {frame!r:.60}")
        known = {name: (s, f, index) for s in schemas for f in s.fields for name, index in _names(f)}
        self._frame, self.count, names = frame, frame.shape[0], list(frame.columns)
        self.columns: dict[Schema, list[tuple[Field, tuple[int, ...], Array, Array]]] = {}
        for name in names:
            if names.count(name) > 1:
                raise InvalidValue(f"the frame has two columns named {name!r}")
            if name in known:
                schema, field, index = known[name]
                self.columns.setdefault(schema, []).append((field, index, *_column(frame, name)))
            elif name != ENTITY_COLUMN:
                raise InvalidValue(
                    f"the frame's column {name!r} is no field of this query.{suggest(str(name), known)}"
                )

    def ids(self) -> Array:
        if ENTITY_COLUMN not in list(self._frame.columns):
            raise InvalidValue(
                f"the frame has no column '{ENTITY_COLUMN}'; to make new entities, use spawn_frame()"
            )
        ids, is_missing = _column(self._frame, ENTITY_COLUMN)
        if is_missing.any():
            raise InvalidValue(f"row {is_missing.argmax()} of the frame has no entity")
        return as_ids(ids)

    def rows_with(self, schema: Schema) -> Array:
        """A flag for each row that has any of its values."""
        return ~np.all(
            [np.ones(self.count, np.bool_), *(each[3] for each in self.columns.get(schema, ()))], axis=0
        )

    def over(self, schema: Schema, rows: Array, base: Any) -> Any:
        """The component of the flagged rows: `base`, or else the defaults, with the frame's values."""
        fields: dict[str, Array] = {}
        count = int(np.count_nonzero(rows))
        for field, index, values, is_missing in self.columns.get(schema, ()):
            if (column := fields.get(field.name)) is None:
                old: Any = (
                    getattr(base, field.name)
                    if base is not None
                    else None
                    if field.asset
                    else field.fresh_defaults(count)
                )
                column = np.array(np.broadcast_to(old, (count, *field.type.shape)))
            # The widest type, so that the field's own check sees what was given.
            kinds = column.dtype, values.dtype
            is_plain = all(each.kind in "biuf" for each in kinds) and len(values)
            wide = (
                object
                if not is_plain
                else values.dtype
                if not index and not is_missing[rows].any()
                else np.result_type(*kinds)
            )
            column = column.astype(wide if len(values) else column.dtype)
            column[~is_missing[rows], *index] = values[rows[~is_missing]]
            fields[field.name] = column
        return schema.instance(fields)
