"""The open list of A*: a binary heap in which a node can rise.

`search` is any struct with the arrays `heap`, and by node `places`, `estimates` and `totals`.
"""

from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.scalars import i64

CLOSED = -1  # The place of a node that has been taken.


@inline
def _is_before(search: Any, a: int, b: int) -> bool:
    """Of equals the one that has come further is first, which keeps A* from flooding open ground."""
    if search.estimates[a] != search.estimates[b]:
        return search.estimates[a] < search.estimates[b]
    return search.totals[a] > search.totals[b]


@inline
def rise(search: Any, node: int, at: int) -> None:
    while at and _is_before(search, node, search.heap[(at - 1) >> 1]):
        above = search.heap[(at - 1) >> 1]
        search.heap[at], search.places[above], at = above, at, (at - 1) >> 1
    search.heap[at], search.places[node] = node, at


@inline
def take_first(search: Any, count: int) -> int:
    """`count` is what the heap holds afterwards."""
    first, last, at = search.heap[0], search.heap[count], 0
    while 2 * at + 1 < count:
        child = 2 * at + 1
        child += child + 1 < count and _is_before(search, search.heap[child + 1], search.heap[child])
        search.heap[at], search.places[search.heap[child]], at = search.heap[child], at, child
    rise(search, last, at)
    search.places[first] = CLOSED
    return i64(first)
