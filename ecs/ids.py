"""Entity ids."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, SerriedError
from serried.kernels.records import Array

# An id is `generation << 32 | index`. Generations start at 1, so a row number is never mistaken for an id.
INDEX_MASK = 0xFFFFFFFF  # `id & INDEX_MASK` is an entity's index, which is below `world.index_limit`.
NO_ENTITY = -1  # The id of none.
MAX_ENTITIES = 1 << 28  # In one world.
LAST_GENERATION = (1 << 31) - 1
# What the directory holds in place of a table's number.
FREE, RESERVED = -1, -2
_WHOLE_NUMBERS, _SETS = (int, np.integer), (set, frozenset)


def entity_name(entity: int) -> str:
    """An id as errors spell it: its index, `v`, and its generation.

    >>> entity_name(3 << 32 | 41)
    '41v3'
    """
    entity = int(entity)
    return f"{entity & INDEX_MASK}v{entity >> 32}" if entity >> 32 > 0 else str(entity)


def grown(array: Array, length: int, fill: Any) -> Array:
    """The array if it is long enough, else a copy padded with `fill` to that length."""
    if len(array) >= length:
        return array
    longer = np.empty((length, *array.shape[1:]), array.dtype)
    longer[: len(array)], longer[len(array) :] = array, fill
    return longer


def as_ids(entities: Any) -> int | Array:
    """One id as an int, or several as a contiguous int64 array."""
    if isinstance(entities, _WHOLE_NUMBERS) and not isinstance(entities, bool):
        return operator.index(entities)
    try:
        ids = np.asarray(list(entities) if isinstance(entities, _SETS) else entities)
    except ValueError:
        ids = np.asarray(None)
    if ids.ndim == 1 and (ids.dtype.kind in "iu" or not len(ids)):
        return np.ascontiguousarray(ids, np.int64)
    if ids.ndim == 0 and ids.dtype.kind in "iu":
        return int(ids)
    found = f"an array of {ids.dtype} with shape {ids.shape}" if ids.ndim else repr(entities)
    raise InvalidType(f"expected an entity id or a one-dimensional array of them, not {found}")


def as_array(ids: int | Array) -> Array:
    """One id as an array of one, and an array as it is."""
    return np.array([ids], np.int64) if isinstance(ids, int) else ids


class Partition(NamedTuple):
    """Indices set aside for many small worlds: from `first`, a run of `size` for each of `worlds`.

    They never go on the free stack, so one world's ids do not depend on what the others spawn and despawn.
    """

    first: int = 0
    size: int = 1
    worlds: int = 0

    @property
    def stop(self) -> int:
        """The index after the last."""
        return self.first + self.size * self.worlds

    def misfit(self) -> SerriedError:
        """For a save that has another."""
        return InvalidValue(
            f"it was not made with {self.worlds:,} Worlds of {self.size:,} entities, installed after "
            f"{self.first:,} others"
        )

    def world_of(self, ids: Array) -> Array:
        """Or -1."""
        indices = ids & INDEX_MASK
        return np.where(
            (indices >= self.first) & (indices < self.stop), (indices - self.first) // self.size, -1
        )
