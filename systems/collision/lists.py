"""Doubly linked lists in arrays, one for each key, which a kernel edits at constant cost."""

from __future__ import annotations

from serried.kernels.linkage import inline
from serried.kernels.primitives import extend
from serried.kernels.records import Record, Workspace, span
from serried.kernels.scalars import i32, i64


class Lists(Workspace):
    """All three hold -1 for none. Whoever owns it gives `heads` room for every key."""

    heads = span(i32)
    # By node.
    keys = span(i32)
    next = span(i32)
    previous = span(i32)

    def fit(self, keys: int, nodes: int = 0) -> None:
        self.extend(keys, "heads", blank=-1)
        self.extend(nodes, "keys", "next", "previous", blank=-1)


@inline
def link(lists: Lists, key: int, node: int, before: int = -1) -> None:
    """At the head, or after the node `before`."""
    after = lists.heads[key] if before < 0 else lists.next[before]
    lists.keys[node], lists.previous[node], lists.next[node] = key, before, after
    if before < 0:
        lists.heads[key] = node
    else:
        lists.next[before] = node
    if after >= 0:
        lists.previous[after] = node


@inline
def unlink(lists: Lists, node: int) -> None:
    """It does nothing to a node that is in no list."""
    key, before, after = lists.keys[node], lists.previous[node], lists.next[node]
    if key >= 0:
        lists.keys[node] = -1
        if before < 0:
            lists.heads[key] = after
        else:
            lists.next[before] = after
        if after >= 0:
            lists.previous[after] = before


class Nodes(Record):
    """`for node in walking(Nodes, lists, key)`. The loop may unlink the node that it is at."""

    ahead: i64

    @inline
    def start(self, lists: Lists, key: int) -> None:
        self.ahead = lists.heads[key] if key < len(lists.heads) else i32(-1)

    @inline
    def advance(self, lists: Lists, key: int) -> tuple[bool, int]:
        node = self.ahead
        if node >= 0:
            self.ahead = lists.next[node]
        return node >= 0, node


class SparseSet(Workspace):
    """A set of numbers in one array, in no particular order."""

    count: i64
    items = span(i32)
    ranks = span(i32)  # By number: its place among the items. It holds garbage for one that is not there.


@inline
def is_listed(members: SparseSet, item: int) -> bool:
    rank = members.ranks[item] if item < len(members.ranks) else i32(-1)
    return 0 <= rank < members.count and members.items[rank] == item


@inline
def set_listed(members: SparseSet, item: int, is_wanted: bool) -> bool:
    """In a driver. Returns whether that changed anything."""
    if is_listed(members, item) == is_wanted:
        return False
    if is_wanted:
        extend(members, item + 1, "ranks")
        extend(members, members.count + 1, "items")
        members.items[members.count], members.ranks[item] = item, members.count
        members.count += 1
    else:
        members.count -= 1
        last, rank = members.items[members.count], members.ranks[item]
        members.items[rank], members.ranks[last] = last, rank
    return True
