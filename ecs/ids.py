"""Entity ids, and the directory that says where each entity's row is."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue, StaleEntityError
from serried.kernels.records import Array, allocate_together

# An id is `generation << 32 | index`. Generations start at 1, so a row number is never mistaken for an id.
INDEX_MASK = 0xFFFFFFFF
NO_ENTITY = -1  # The id of none.
MAX_ENTITIES = 1 << 28
LAST_GENERATION = (1 << 31) - 1
# What the directory holds in place of a table's number.
FREE, RESERVED = -1, -2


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
    """One id as an int, or several as a one-dimensional int64 array."""
    if isinstance(entities, int | np.integer) and not isinstance(entities, bool):
        return operator.index(entities)
    try:
        ids = np.asarray(list(entities) if isinstance(entities, set | frozenset) else entities)
    except ValueError:
        ids = np.asarray(None)
    if ids.ndim == 1 and (ids.dtype.kind in "iu" or not len(ids)):
        return ids.astype(np.int64, copy=False)
    if ids.ndim == 0 and ids.dtype.kind in "iu":
        return int(ids)
    found = f"an array of {ids.dtype} with shape {ids.shape}" if ids.ndim else repr(entities)
    raise InvalidType(f"expected an entity id or a one-dimensional array of them, not {found}")


def as_run(indices: Array) -> Array | slice:
    """A slice if they count up one by one, as those of a batch do. NumPy is far quicker with that."""
    if (
        len(indices) > 256
        and indices[-1] - indices[0] == len(indices) - 1
        and (indices[1:] > indices[:-1]).all()
    ):
        return slice(int(indices[0]), int(indices[-1]) + 1)
    return indices


class Partition(NamedTuple):
    """Indices set aside for many small worlds: from `first`, a run of `size` for each of `worlds`.

    They never go on the free stack, so one world's ids do not depend on what the others spawn and despawn.
    """

    first: int = 0
    size: int = 1
    worlds: int = 0

    @property
    def stop(self) -> int:
        return self.first + self.size * self.worlds

    def misfit(self) -> InvalidValue:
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


class Directory:
    """Arrays by entity index. Each has a memoryview beside it, which reads one element three times faster."""

    def __init__(self, capacity: int = 64, partition: Partition | None = None) -> None:
        self.partition = partition or Partition()
        self.used = 0  # Indices from here on have never been given out.
        self.free_count = 0
        self.live = np.empty(0, np.int64)  # The id, or NO_ENTITY while the index is free or reserved.
        self.generation = np.empty(0, np.int32)  # Of the present entity, or of the next one.
        self.table = np.empty(0, np.int32)
        self.row = np.empty(0, np.int32)
        self.died = np.empty(0, np.int64)  # The step in which the last entity here was despawned, or -1.
        self.free = np.empty(0, np.int32)  # A stack of indices to reuse.
        self._grow(capacity)

    def make_room(self, capacity: int) -> None:
        if capacity > len(self.live):
            self._grow(max(capacity + capacity // 8, 2 * len(self.live)))

    def _grow(self, capacity: int) -> None:
        blanks = {"live": NO_ENTITY, "generation": 1, "table": FREE, "row": 0, "died": -1, "free": 0}
        larger = allocate_together([getattr(self, name).dtype for name in blanks], capacity)
        for (name, blank), array in zip(blanks.items(), larger, strict=True):
            old = getattr(self, name)
            array[: len(old)], array[len(old) :] = old, blank
            setattr(self, name, array)
        self.live_at, self.generation_at = self.live.data, self.generation.data
        self.table_at, self.row_at = self.table.data, self.row.data
        self.died_at, self.free_at = self.died.data, self.free.data

    def check_room(self, count: int) -> None:
        if self.used + count - self.free_count > MAX_ENTITIES:
            raise InvalidValue(f"cannot spawn {count:,} entities: a world holds at most {MAX_ENTITIES:,}")

    def reserve_one(self) -> int:
        if self.free_count:
            self.free_count -= 1
            index = self.free_at[self.free_count]
        else:
            index = self.used
            if index == len(self.live):
                self.check_room(1)
                self.make_room(index + 1)
            self.used += 1
        self.table_at[index] = RESERVED
        return self.generation_at[index] << 32 | index

    def reserve(self, count: int) -> Array:
        reused = min(count, self.free_count)
        self.make_room(self.used + count - reused)
        indices = np.arange(self.used - reused, self.used + count - reused, dtype=np.int64)
        indices[:reused] = self.free[self.free_count - reused : self.free_count][::-1]
        self.used += count - reused
        self.free_count -= reused
        self.table[run := as_run(indices)] = RESERVED
        return self._ids_at(indices, run)

    def _ids_at(self, indices: Array, run: Array | slice) -> Array:
        ids = self.generation[run].astype(np.int64)
        ids <<= 32
        ids |= indices
        return ids

    def release_one(self, index: int, step: int) -> None:
        self.live_at[index], self.table_at[index], self.died_at[index] = NO_ENTITY, FREE, step
        if self.generation_at[index] < LAST_GENERATION:  # Else the index retires, so that no id comes twice.
            self.generation_at[index] += 1
            if self.partition.worlds and self.partition.first <= index < self.partition.stop:
                return
            self.free_at[self.free_count] = index
            self.free_count += 1

    def release(self, indices: Array, step: int) -> None:
        run = as_run(indices)
        self.live[run], self.table[run], self.died[run] = NO_ENTITY, FREE, step
        generations: Array = self.generation[run]
        if len(indices) and generations.max() == LAST_GENERATION:
            reusable = generations < LAST_GENERATION
            run = indices = indices[reusable]
            generations = generations[reusable]
        self.generation[run] = generations + 1
        if self.partition.worlds:
            indices = indices[self.partition.world_of(indices) < 0]
        self.free[self.free_count : self.free_count + len(indices)] = indices[::-1]
        self.free_count += len(indices)

    def is_alive(self, entity: int) -> bool:
        index = entity & INDEX_MASK
        return entity > 0 and index < self.used and self.live_at[index] == entity

    def are_alive(self, ids: Array) -> Array:
        return (self.live.take(ids & INDEX_MASK, mode="clip") == ids) & (ids > 0)

    def distinct(self, ids: Array) -> Array:
        """Known ids without repeats, by index. Rows mostly follow that order, and then move as streams."""
        indices = ids.astype(np.int32)
        if (indices[1:] > indices[:-1]).all():
            return ids
        indices.sort()
        if (repeats := indices[1:] == indices[:-1]).any():
            indices = np.delete(indices, np.flatnonzero(repeats))
        return self._ids_at(indices, indices)

    def are_reserved(self, ids: Array) -> Array:
        indices = np.minimum(ids & INDEX_MASK, len(self.live) - 1)
        is_current = (self.generation[indices].astype(np.int64) << 32 | indices) == ids
        return is_current & (self.table[indices] == RESERVED)

    def require(self, ids: int | Array, *, or_reserved: bool = False) -> None:
        """Raise for the first id that names no entity."""
        if isinstance(ids, int):
            if self.is_alive(ids):
                return
            if not 0 < ids < 1 << 63:
                raise self.stale(ids)
            ids = np.array([ids])
        known = self.are_alive(ids)
        if or_reserved and not known.all():
            known |= self.are_reserved(ids)
        if not known.all():
            raise self.stale(int(ids[known.argmin()]))

    def stale(self, entity: int) -> StaleEntityError:
        index, generation, name = entity & INDEX_MASK, entity >> 32, f"entity {entity_name(entity)}"
        if entity == NO_ENTITY:
            return StaleEntityError("NO_ENTITY (-1) stands for no entity; check for it before using the id")
        if generation < 1:
            return StaleEntityError(f"{entity} is not an entity id; ids come from spawn() and from queries")
        current = self.generation_at[index] if index < self.used else 0
        if generation == current and self.table_at[index] == RESERVED:
            return StaleEntityError(f"{name} is not there yet: a deferred spawn waits for its loop to end")
        if generation == current - 1 and self.died_at[index] >= 0:
            return StaleEntityError(f"{name} was despawned in step {self.died_at[index]}.")
        return StaleEntityError(
            f"{name} {'was despawned' if generation < current else 'is not in this world'}."
        )
