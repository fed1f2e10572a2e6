"""A stream of random numbers for each world, drawn for many at once."""

from __future__ import annotations

import math

import numpy as np

from serried.kernels.records import Array
from serried.kernels.splitmix import INCREMENT, scrambled


def started(seeds: Array) -> Array:
    return scrambled(seeds.astype(np.uint64) + INCREMENT)


def draw(states: Array, worlds: Array, shape: tuple[int, ...]) -> Array:
    """Floats from 0 up to 1, of shape `(len(worlds), *shape)`. It advances those worlds' states."""
    count = math.prod(shape)
    run = states[worlds, None] + np.arange(count + 1, dtype=np.uint64) * INCREMENT
    states[worlds] = run[:, -1]
    return ((scrambled(run[:, 1:]) >> np.uint64(11)) * 2.0**-53).reshape(len(worlds), *shape)
