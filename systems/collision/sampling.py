"""A quick look at where shapes are and how large, from which a grid or a tree chooses its layout."""

import functools

import numpy as np

from serried.kernels.records import Array

_SAMPLES = 512


@functools.lru_cache(maxsize=16)
def _picks(count: int) -> Array:
    """Spread by the golden ratio, since a fixed stride could fall in step with a lattice."""
    if count <= _SAMPLES:
        return np.arange(count)
    return (np.arange(_SAMPLES) * 0.6180339887498949 % 1 * count).astype(np.intp)


def sorted_sample(bounds: Array, count: int, among: Array | None = None) -> Array:
    """Some of the first `count` bounds, or of those listed: rows of x, y, z and radius, each sorted."""
    picks = _picks(count) if among is None else among.take(_picks(count))
    return np.sort(bounds.take(picks, axis=0).T, axis=1)
