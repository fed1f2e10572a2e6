"""Fitting stored fields to a class that may have changed since they were saved."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.saving.objects import decode
from serried.ecs.schema.asset_table import AssetTable
from serried.ecs.schema.declarations import Schema
from serried.ecs.schema.fields import Field, Rejection
from serried.ecs.schema.values import Values
from serried.kernels.records import Array


def migrated(
    schema: Schema, stored: dict[str, Any], count: int, shared: list[Any], assets: AssetTable
) -> Values:
    """A new field is left to its default, and a lost one is dropped. Raises `Rejection` for a misfit."""
    values = {}
    for field in schema.fields:
        name = next((name for name in (field.name, *field.options.renamed_from) if name in stored), None)
        if name is not None:
            values[field] = _column(field, stored[name], count, shared, assets)
    return values


def _column(field: Field, stored: dict[str, Any], count: int, shared: list[Any], assets: AssetTable) -> Array:
    if "objects" in stored:
        column = np.fromiter((decode(each, shared) for each in stored["objects"]), object)
    else:
        column = stored["values"]
    if len(column) != count:
        raise ValueError(f"{field.label} has {len(column)} rows in place of {count}")
    if field.asset:
        return (
            assets._numbered(field, column)
            if "objects" in stored
            else _renumbered(field, stored, shared, assets)
        )
    if "assets" in stored:
        raise Rejection(field, InvalidValue, "was saved as an asset")
    if "choices" in stored and field.type.choices:
        column = _by_name(field, dict(stored["choices"]), column)
    # An unchanged field comes back as it was, even if a system had put NaN in it.
    is_new_enum = field.type.choices and "choices" not in stored
    is_same = column.dtype == field.type.dtype and column.shape[1:] == field.type.shape
    if is_same and not (field.is_object or is_new_enum):
        _check_new_limits(field, column, *stored.get("limits", (field.low, field.high)))
        return column
    if column.dtype.kind in "iu" and field.type.dtype.kind == "f":
        _check_exact(field, column)
    if column.dtype.kind == "f" and field.type.dtype.kind in "iu":
        with np.errstate(invalid="ignore"):
            whole = column.astype(np.int64)
        column = whole if (whole == column).all() else column
    if not field.is_object and column.shape[1:] != field.type.shape:
        raise Rejection(
            field, InvalidValue, f"has shape {field.type.shape}, and was saved as {column.shape[1:]}"
        )
    return field.convert(column, count)


def _check_new_limits(field: Field, column: Array, low: float, high: float) -> None:
    """A value that was already past the old limits was put there in place, and comes back as it was."""
    if float(field.low) > low or float(field.high) < high:
        exact = column.astype(np.float64) if column.dtype.kind == "f" else column
        is_new = ((exact < field.low) & (exact >= low)) | ((exact > field.high) & (exact <= high))
        if is_new.any():
            raise field._first_misfit(is_new, column, field.rule())


def _check_exact(field: Field, column: Array) -> None:
    rounded = column.astype(field.type.dtype)
    with np.errstate(invalid="ignore"):
        is_rounded = (rounded.astype(column.dtype) != column) | (
            rounded.astype(float) >= np.iinfo(column.dtype).max + 1
        )
    if is_rounded.any():
        raise field._first_misfit(
            is_rounded, column, f"is now {field.type.name}, and must hold each value exactly"
        )


def _renumbered(field: Field, stored: dict[str, Any], shared: list[Any], assets: AssetTable) -> Array:
    if "assets" not in stored:
        raise Rejection(field, InvalidValue, "holds an asset, and was saved as numbers")
    old = np.array([number for number, _ in stored["assets"]], np.int32)
    new = assets._numbered(field, [decode(entry, shared) for _, entry in stored["assets"]])
    positions = np.searchsorted(old, stored["values"])
    if positions.ndim != 1 or (old[positions] != stored["values"]).any():
        raise ValueError(f"{field.label} holds an asset that is not listed")
    return new[positions]


def _by_name(field: Field, saved: dict[str, int], column: Array) -> Array:
    """Members of an enum keep their names, though their numbers may change."""
    choices = field.type.choices
    assert choices is not None
    members = choices.__members__
    if all(members.get(name) == value for name, value in saved.items()):
        return column
    is_flags = issubclass(choices, enum.IntFlag)
    result = np.zeros(len(column), np.int32)
    for name, value in saved.items():
        rows = (column & value == value) & (value != 0) if is_flags else column == value
        if name in members:
            result[rows] |= int(members[name])
        elif rows.any() and not any(other in members and saved[other] == value for other in saved):
            reason = f"was saved as {name}, which {choices.__name__} no longer has"
            raise Rejection(field, InvalidValue, reason, int(rows.argmax()))
    return result
