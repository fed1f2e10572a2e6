"""Room for a search whose threads find any number of things, in an order that does not depend on them.

Each block of the search has a stretch of an array to itself, from `starts[block]`. When that is full it
counts on, so that a second run can have room enough. A `tally` is a `Spill` or a `Findings`.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.kernels.kernel import inline
from serried.kernels.primitives import atomic_add, atomic_load
from serried.kernels.records import Array


@inline
def room_left(tally: Any) -> int:
    """How many more a block may find before it should give up."""
    return tally.limit - atomic_load(tally.total, 0)


@inline
def finish(tally: Any, block: int, count: int) -> None:
    tally.counts[block] = count
    atomic_add(tally.total, 0, count)


def starts_of(sizes: Array) -> Array:
    """With the end of the last."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    sizes.cumsum(out=starts[1:])
    return starts
