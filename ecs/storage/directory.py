"""Which ids are in use, and where each entity's row is."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue, StaleEntityError
from serried.ecs.ids import (
    FREE,
    INDEX_MASK,
    LAST_GENERATION,
    MAX_ENTITIES,
    NO_ENTITY,
    RESERVED,
    Partition,
    entity_name,
)
from serried.kernels.kernel import Kernel, kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import lowest_bit
from serried.kernels.records import Array, KernelArguments, allocate_together, span
from serried.kernels.scalars import i32, i64, u64

_BLANKS = {"live": NO_ENTITY, "generation": 1, "table": FREE, "row": 0, "died": -1, "free": 0}
_NONE = np.zeros(0, np.int64)


class EntityLocations(KernelArguments):
    """For kernels: the table and the row of each entity, in arrays by its index."""

    live = span(i64)  # The id, or NO_ENTITY while the index is free or reserved.
    generation = span(i32)  # Of the present entity, or of the next one.
    table = span(i32)
    row = span(i32)
    died = span(i64)  # The step in which the last entity here was despawned, or -1.
    free = span(i32)  # A stack of indices to reuse.
    marks = span(u64)  # A bit for each index. All are clear between calls.


class _IdBatch(KernelArguments):
    """The arguments of a call on many ids."""

    ids = span(i64)
    results = span(i64)
    table: i64
    first_row: i64
    step: i64
    used: i64
    free_count: i64
    partition_first: i64
    partition_stop: i64


@inline
def is_living(places: EntityLocations, entity: int) -> bool:
    """For kernels: whether an id names an entity."""
    index = entity & INDEX_MASK
    return entity > 0 and index < len(places.live) and places.live[index] == entity


@kernel
def _count_living(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> int:
    """It stops at the first that is not."""
    for at in range(begin, end):
        if not is_living(places, batch.ids[at]):
            return at
    return end


@kernel
def _locate(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> int:
    """Their rows. Returns 1 if they are in several tables."""
    first, differences = places.table[batch.ids[0] & INDEX_MASK], 0
    for at in range(begin, end):
        index = batch.ids[at] & INDEX_MASK
        batch.results[at] = places.row[index]
        differences |= places.table[index] ^ first
    return differences != 0


@kernel
def _sort_distinct(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> int:
    """Returns how many there are, or 0 if they were distinct and in order already."""
    at = begin + 1
    while at < end and batch.ids[at - 1] & INDEX_MASK < batch.ids[at] & INDEX_MASK:
        at += 1
    if at == end:
        return 0
    low, high, count = len(places.marks), 0, 0
    for at in range(begin, end):
        index = batch.ids[at] & INDEX_MASK
        word = index >> 6
        places.marks[word] |= u64(1) << u64(index & 63)
        low, high = word if word < low else low, word if word > high else high
    for word in range(low, high + 1):
        bits, places.marks[word] = places.marks[word], 0
        while bits:
            index = word << 6 | lowest_bit(bits)
            batch.results[count] = i64(places.generation[index]) << 32 | index
            bits, count = bits & (bits - u64(1)), count + 1
    return count


@kernel
def _reserve(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> None:
    """From the top of the free stack, and then from those that have never been used."""
    for at in range(begin, end):
        depth = batch.free_count - 1 - at
        index = i64(places.free[depth]) if depth >= 0 else batch.used - 1 - depth
        places.table[index] = RESERVED
        batch.ids[at] = i64(places.generation[index]) << 32 | index


@kernel
def _claim(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> int:
    for at in range(begin, end):
        entity, index = batch.ids[at], batch.ids[at] & INDEX_MASK
        if index >= batch.used or places.generation[index] != entity >> 32 or places.live[index] != NO_ENTITY:
            return 1
        places.live[index] = entity
    return 0


@kernel
def _seat(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> None:
    for at in range(begin, end):
        index = batch.ids[at] & INDEX_MASK
        places.live[index] = batch.ids[at]
        places.table[index], places.row[index] = batch.table, batch.first_row + at


@kernel
def _release(places: EntityLocations, batch: _IdBatch, begin: int, end: int) -> int:
    """The first goes on the free stack last. Returns the stack's height."""
    height = batch.free_count
    for at in range(begin, end):
        index = batch.ids[end - 1 - at] & INDEX_MASK
        places.live[index], places.table[index], places.died[index] = NO_ENTITY, FREE, batch.step
        if places.generation[index] < LAST_GENERATION:  # Else the index retires, so that no id comes twice.
            places.generation[index] += 1
            if index < batch.partition_first or index >= batch.partition_stop:
                places.free[height] = index
                height += 1
    return height


@functools.cache
def load_kernels() -> object:
    """Before a change begins, so that interrupting a compile cannot leave it half made."""
    return [each.entry for each in (_locate, _reserve, _seat, _release)]


class Directory:
    """The arrays of `EntityLocations`, each with a memoryview, which reads one element three times faster."""

    def __init__(self, capacity: int = 64, partition: Partition | None = None) -> None:
        self.partition = partition or Partition()
        self.used = 0  # Indices from here on have never been given out.
        self.free_count = 0
        self.places, self._batch = EntityLocations(), _IdBatch()
        self._grow(capacity)

    def make_room(self, capacity: int) -> None:
        if capacity > len(self.live):
            self._grow(max(capacity + capacity // 8, 2 * len(self.live)))

    def _grow(self, capacity: int) -> None:
        olds = [getattr(self.places, name) for name in _BLANKS]
        larger = allocate_together([old.dtype for old in olds], capacity)
        for old, array, blank in zip(olds, larger, _BLANKS.values(), strict=True):
            array[: len(old)], array[len(old) :] = old, blank
        self._hold(dict(zip(_BLANKS, larger, strict=True)), np.zeros(capacity // 64 + 1, np.uint64))

    def _hold(self, arrays: dict[str, Array], marks: Array) -> None:
        self.places.update(**arrays, marks=marks)
        self.live, self.generation, self.table, self.row, self.died, self.free = arrays.values()
        self.live_at, self.generation_at = self.live.data, self.generation.data
        self.table_at, self.row_at = self.table.data, self.row.data
        self.died_at, self.free_at = self.died.data, self.free.data

    def adopt(self, other: Directory) -> None:
        """Take its contents. Queries, references and routes hold this one, so it is never replaced."""
        self.used, self.free_count = other.used, other.free_count
        self._hold({name: getattr(other, name) for name in _BLANKS}, other.places.marks)

    def _run(self, job: Kernel, ids: Array, results: Array = _NONE, **numbers: int) -> int:
        batch = self._batch
        batch.update(ids=np.ascontiguousarray(ids, np.int64), results=results, **numbers)
        result = job(self.places, batch, end=len(ids))
        batch.update(ids=_NONE, results=_NONE)  # The ids may be a view of something large.
        return result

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
        load_kernels()
        reused, ids = min(count, self.free_count), np.empty(count, np.int64)
        self.make_room(self.used + count - reused)
        self._run(_reserve, ids, used=self.used, free_count=self.free_count)
        self.used += count - reused
        self.free_count -= reused
        return ids

    def claim(self, ids: Array) -> bool:
        """Make the ids of a save live, ahead of `seat`. Returns whether all are current and were not."""
        return not self._run(_claim, ids, used=self.used)

    def seat(self, ids: Array, table: int, first_row: int) -> None:
        """They are alive, in this run of rows."""
        self._run(_seat, ids, table=table, first_row=first_row)

    def locate(self, ids: Array) -> tuple[Array, bool]:
        """The rows of one or more living entities, and whether they are all in one table."""
        load_kernels()
        rows = np.empty(len(ids), np.int64)
        return rows, not self._run(_locate, ids, rows)

    def release_one(self, index: int, step: int) -> None:
        self.live_at[index], self.table_at[index], self.died_at[index] = NO_ENTITY, FREE, step
        if self.generation_at[index] < LAST_GENERATION:
            self.generation_at[index] += 1
            if self.partition.worlds and self.partition.first <= index < self.partition.stop:
                return
            self.free_at[self.free_count] = index
            self.free_count += 1

    def release(self, ids: Array, step: int) -> None:
        kept = {"partition_first": self.partition.first, "partition_stop": self.partition.stop}
        self.free_count = self._run(_release, ids, _NONE, step=step, free_count=self.free_count, **kept)

    def is_alive(self, entity: int) -> bool:
        index = entity & INDEX_MASK
        return entity > 0 and index < self.used and self.live_at[index] == entity

    def are_alive(self, ids: Array) -> Array:
        return (self.live.take(ids & INDEX_MASK, mode="clip") == ids) & (ids > 0)

    def distinct(self, ids: Array) -> Array:
        """Known ids without repeats, by index. Rows mostly follow that order, and then move as streams."""
        if len(ids) < 2:
            return ids
        ordered = np.empty(len(ids), np.int64)
        count = self._run(_sort_distinct, ids, ordered)
        return ids if not count else ordered if count == len(ids) else ordered[:count]

    def are_reserved(self, ids: Array) -> Array:
        indices = np.minimum(ids & INDEX_MASK, len(self.live) - 1)
        is_current = (self.generation[indices].astype(np.int64) << 32 | indices) == ids
        return is_current & (self.table[indices] == RESERVED)

    def require(self, ids: Any, *, or_reserved: bool = False) -> None:
        """Raise for the first id that names no entity."""
        if isinstance(ids, int):
            if self.is_alive(ids):
                return
            if not 0 < ids < 1 << 63:
                raise self.stale(ids)
            ids = np.array([ids])
        elif self._run(_count_living, ids) == len(ids):
            return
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
            return StaleEntityError(
                f"{name} is not there yet: a deferred spawn waits for its loop or hook to end"
            )
        if generation == current - 1 and self.died_at[index] >= 0:
            return StaleEntityError(f"{name} was despawned in step {self.died_at[index]}.")
        return StaleEntityError(
            f"{name} {'was despawned' if generation < current else 'is not in this world'}."
        )
