"""A stable counting sort, for keys that number cells or worlds."""

from __future__ import annotations

import ctypes

import numpy as np

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver
from serried.kernels.linkage import host_function, inline
from serried.kernels.primitives import address_in, reserve, span_at
from serried.kernels.records import Array, Workspace, span
from serried.kernels.scalars import i32
from serried.systems.collision.proxies import Shapes, group_of


class Sorter(Workspace):
    """Reserve and fill in `keys`, and call `sort_keys`."""

    keys = span(i32)
    order = span(i32)
    starts = span(i32)  # By key, and two more.

    def make_room(self, count: int) -> None:
        self.reserve(count, "keys")

    def sort(self, count: int, limit: int) -> tuple[Array, Array]:
        """The order of keys below a limit, and where in it each starts. Both last until the next sort."""
        sort_keys(self, begin=limit, end=count)
        return self.order[:count], self.starts[: limit + 1]


@driver
def sort_keys(sorter: Sorter, limit: int, count: int) -> None:
    """Fill in `order` and `starts`."""
    reserve(sorter, limit + 2, "starts")
    reserve(sorter, len(sorter.keys), "order")
    keys, starts, order, total = sorter.keys, sorter.starts, sorter.order, 0
    for key in range(limit + 2):
        starts[key] = 0
    for at in range(count):
        starts[keys[at] + 2] += 1
    for key in range(2, limit + 2):
        total = starts[key] = total + starts[key]
    for at in range(count):
        place = starts[keys[at] + 1]
        starts[keys[at] + 1], order[place] = place + 1, at


@driver
def sort_by_world(shapes: Shapes, sorter: Sorter, members: int, count: int) -> None:
    """Sort the proxies at an address by their `group_of`, in place."""
    reserve(sorter, count, "keys")
    proxies = span_at(i32, members, count)
    for at in range(count):
        sorter.keys[at] = group_of(shapes, shapes.records[proxies[at]].entity)
    sort_keys(sorter, begin=shapes.worlds + 1, end=count)
    for at in range(count):
        sorter.keys[at] = proxies[sorter.order[at]]
    for at in range(count):
        proxies[at] = sorter.keys[at]


@host_function
def sort_in_python(address: int, count: int) -> None:
    """NumPy's sort of the words at an address uses lanes, and is worth the trip."""
    memory = ctypes.cast(address, ctypes.POINTER(ctypes.c_int64 * (1 << 40))).contents
    np.frombuffer(memoryview(memory), np.int64, count).sort()


@inline
def sort_words(words: Array, count: int) -> None:
    if count > 48:
        sort_in_python(begin=address_in(words, 0), end=count)
        return
    for start in range(1, count):
        at, word = start, words[start]
        while at and words[at - 1] > word:
            words[at], at = words[at - 1], at - 1
        words[at] = word


@inline
def first_not_below(words: Array, word: int) -> int:
    """A binary search of sorted words."""
    low, high = 0, len(words)
    while low < high:
        middle = (low + high) >> 1
        low, high = (middle + 1, high) if words[middle] < word else (low, middle)
    return low


@inline
def has_pair(words: Array, a: int, b: int) -> bool:
    """Whether sorted words have the indices of two entities, the first from bit 32 up."""
    word = (a & INDEX_MASK) << 32 | b & INDEX_MASK
    at = first_not_below(words, word)
    return at < len(words) and words[at] == word
