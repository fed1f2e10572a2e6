"""Counting equal keys in bulk."""

import numpy as np

from serried.kernels.records import Array


def ranks(keys: Array) -> Array:
    """For each key, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    found = np.empty(len(keys), np.int64)
    found[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return found


def occurrences(keys: Array, among: Array) -> Array:
    """For each key, how many times it is in `among`."""
    among = np.sort(among)
    return np.searchsorted(among, keys, "right") - np.searchsorted(among, keys)
