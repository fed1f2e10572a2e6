"""Arrays out of a glTF file's buffers: interleaved, sparse or normalised."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.assets.gltf.document import GltfDocument, inside, member
from serried.ecs import checks
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array

_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
# MAT2 and MAT3, whose columns are padded, have no use in a model.
_WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}


def _dtype(owner: dict[str, Any]) -> np.dtype[Any]:
    if (code := member(owner, "componentType", int)) not in _DTYPES:
        raise InvalidValue(f"{code} is not a `componentType`")
    return np.dtype(_DTYPES[code])


def _stored(
    document: GltfDocument, owner: dict[str, Any], dtype: np.dtype[Any], count: int, width: int
) -> Array:
    index, offset = member(owner, "bufferView", int), member(owner, "byteOffset", int, 0)
    data, size = document.view(index), width * dtype.itemsize
    stride = member(document.item("bufferViews", index), "byteStride", int, 0) or size
    if not size <= stride <= 1 << 16:
        raise InvalidValue(f"its elements have {size} bytes, and are {stride} apart")
    if not count:
        return np.zeros((0, width), dtype)
    if (end := offset + (count - 1) * stride + size) > len(data):
        raise InvalidValue(f"it ends at byte {end:,} of a view of {len(data):,}")
    return np.ndarray((count, width), dtype, data, offset, (stride, dtype.itemsize)).copy()


def _decoded(document: GltfDocument, accessor: dict[str, Any]) -> Array:
    dtype, count = _dtype(accessor), member(accessor, "count", int)
    width = _WIDTHS[checks.choice("`type`", accessor.get("type"), _WIDTHS)]
    if accessor.get("bufferView") is None:
        document.spend(count * width * 64)  # Zeros cost the file nothing, so few are allowed.
        values = np.zeros((count, width), dtype)
    else:
        values = _stored(document, accessor, dtype, count, width)
    if sparse := member(accessor, "sparse", dict, None):
        with inside("sparse"):
            changed, where = member(sparse, "count", int), member(sparse, "indices", dict)
            rows = _stored(document, where, _dtype(where), changed, 1)[:, 0]
            if rows.dtype.kind != "u" or (changed and rows.max() >= count):
                raise InvalidValue(f"its indices must be whole numbers below {count}")
            values[rows] = _stored(document, member(sparse, "values", dict), dtype, changed, width)
    return _normalized(accessor, values)


def _normalized(accessor: dict[str, Any], values: Array) -> Array:
    if member(accessor, "normalized", bool, False) and (dtype := _dtype(accessor)).kind != "f":
        return np.maximum(values.astype(np.float32) / np.iinfo(dtype).max, -1)
    return values


def read_accessor(
    document: GltfDocument,
    owner: dict[str, Any],
    key: str,
    *widths: int,
    count: int | None = None,
    lenient: bool = False,
    unpacked: Array = None,
) -> Array:
    """The rows of the accessor that `owner[key]` names. `lenient` takes what is not finite for zero.

    `unpacked` is what a decoder gave, in place of the accessor's own data.
    """
    index = member(owner, key, int)
    with inside(key):
        if unpacked is None:
            values = document.made("accessors", index, _decoded)
        elif unpacked.dtype.kind == "f" and abs(unpacked).max(initial=0) <= 1:
            values = unpacked  # Draco's library normalises signed numbers itself, if its data says to.
        else:
            values = _normalized(document.item("accessors", index), unpacked)
        document.spend(values.size * 4)
        if values.shape[1] not in widths or count not in (None, len(values)):
            wanted = f"{'rows' if count is None else f'{count:,} rows'} of {' or '.join(map(str, widths))}"
            raise InvalidValue(
                f"accessors[{index}] has {len(values):,} rows of {values.shape[1]}, not {wanted}"
            )
        if not (is_finite := np.isfinite(values)).all():
            if not lenient:
                raise InvalidValue(f"accessors[{index}] has {values[~is_finite][0]} in it")
            return np.where(is_finite, values, 0)
    return values
