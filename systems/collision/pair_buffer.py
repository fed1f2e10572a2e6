"""Pairs that threads find at once, in an order that does not depend on the threads."""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import Kernel, inline, kernel
from serried.kernels.records import Array, Bundle, Record, allocate, allocate_together, span
from serried.kernels.scalars import i32, i64
from serried.kernels.team import Team
from serried.systems.collision.stretches import starts_of

_LEAST_ROOM = 512  # In a block's stretch.


class Pair(Record):
    """Two shapes, by their places in `Shapes`."""

    a: i32
    b: i32


class Spill(Bundle):
    """Pairs in `stretches`."""

    grain: i64
    limit: i64  # Once there are more than this in all, the search gives up.
    total = span(i64)
    starts = span(i64)  # By block, and one more.
    counts = span(i64)
    found = span(Pair)
    # Packing the stretches together.
    packed_start: i64
    packed = span(Pair)


class TooManyPairs(Exception):
    def __init__(self, spill: Spill) -> None:
        block = spill.counts.argmax()
        kept = spill.found["a"][spill.starts[block] : spill.starts[block + 1]][: spill.counts[block]]
        self.example = int(np.bincount(kept).argmax())  # A shape that is in many of them.


@inline
def keep(spill: Spill, block: int, count: int, a: int, b: int) -> int:
    """Returns the block's new count."""
    at = spill.starts[block] + count
    if at < spill.starts[block + 1]:
        pair = spill.found[at]
        pair.a, pair.b = a, b
    return count + 1


@kernel
def _pack(spill: Spill, begin: int, end: int) -> None:
    packed_start = spill.packed_start
    for block in range(begin):
        packed_start += spill.counts[block]
    for block in range(begin, end):
        start = spill.starts[block]
        for at in range(spill.counts[block]):
            source, target = spill.found[start + at], spill.packed[packed_start + at]
            target.a, target.b = source.a, source.b
        packed_start += spill.counts[block]


class PairBuffer:
    """The pairs of several searches, one after another, in the first `count` of `pairs`."""

    def __init__(self) -> None:
        self.pairs = allocate(Pair, 0)
        self.count = self.limit = 0
        self._spills: dict[str, Spill] = {}

    def clear(self, limit: int) -> None:
        self.count, self.limit = 0, limit

    def search(self, name: str, team: Team, job: Kernel, *bundles: Bundle, end: int, grain: int) -> None:
        """Add what a kernel finds. Stretches keep their sizes by `name`; an overflow means a second run."""
        if not end:
            return
        if name not in self._spills:
            self._spills[name] = Spill(total=allocate(i64, 1))
        spill, blocks = self._spills[name], -(-end // grain)
        if len(spill.counts) != blocks:
            spill.counts = np.zeros(blocks, np.int64)
            self._resize(spill, np.full(blocks, max(4 * grain, _LEAST_ROOM)))
        spill.update(grain=grain, limit=self.limit - self.count)
        while True:
            spill.total[0] = 0
            team.run(job, *bundles, spill, end=end, grain=grain)
            total = int(spill.total[0])
            if total > spill.limit:
                raise TooManyPairs(spill)
            if not total:
                return
            if total <= _LEAST_ROOM or (spill.counts <= spill.starts[1:] - spill.starts[:-1]).all():
                break
            # Bodies drift from block to block, so the quiet blocks get room too.
            self._resize(
                spill,
                np.maximum(spill.counts, min(spill.counts.max(), 2 * total // blocks)) * 3 // 2 + _LEAST_ROOM,
            )
        self._append(team, spill, total)

    def _resize(self, spill: Spill, sizes: Array) -> None:
        spill.starts = starts_of(sizes)
        spill.reserve(int(spill.starts[-1]), "found")

    def _append(self, team: Team, spill: Spill, total: int) -> None:
        if self.count + total > len(self.pairs):
            (larger,) = allocate_together([Pair.dtype], (self.count + total) * 5 // 4)
            larger.view(np.int64)[: self.count] = self.pairs.view(np.int64)[: self.count]
            self.pairs = larger
        spill.update(packed=self.pairs, packed_start=self.count)
        team.run(_pack, spill, end=len(spill.counts), grain=max(len(spill.counts) // 16, 16))
        self.count += total
