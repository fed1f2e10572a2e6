"""The contacts of sleeping bodies, which are set aside so that a step never meets them."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import driver
from serried.kernels.linkage import inline
from serried.kernels.primitives import copy_record, extend
from serried.kernels.records import KernelArguments, Workspace, pointer, span
from serried.kernels.scalars import i16, i64
from serried.systems.collision.contacts.records import NO_KEY, Contacts, manifolds_of
from serried.systems.collision.lists import Lists, link, unlink


class Dormant(Workspace):
    contacts = pointer(Contacts)  # A row that has been taken back has `NO_KEY` and no flags.
    islands = span(i64)  # By row.
    live: i64
    pins: i64  # While a `WorldHistory` has marks of it, rows stay where they are.
    ends = pointer(Lists)  # By entity index. A node is twice a row, plus one for `b`.


class EarlierRows(KernelArguments):
    keys = span(i64)
    flags = span(i16)
    manifold_count: i64


@driver
def _move(source: Contacts, target: Contacts, row: int, place: int) -> None:
    """To a row of the target that is its end. They may be the same, if that row is no later."""
    (first, stop), start, key = manifolds_of(source, row), target.manifold_count, source.keys[row]
    extend(target, place + 1, "keys", "records", "loads", "ranges")
    extend(target, start + stop - first, "manifolds")
    copy_record(source.records[row], target.records[place])
    copy_record(source.loads[row], target.loads[place])
    for at in range(first, stop):
        copy_record(source.manifolds[at], target.manifolds[start + at - first])
    flags = source.loads[row].flags
    source.keys[row], source.loads[row].flags = NO_KEY, 0
    target.keys[place], target.loads[place].flags, target.ranges[place] = (
        key,
        flags,
        start << 3 | stop - first,
    )
    target.count, target.manifold_count = place + 1, start + stop - first


@driver
def link_rows(dormant: Dormant, begin: int, end: int) -> None:
    """Add those that are in use to their entities' lists."""
    extend(dormant.ends, 2 * end, "keys", "next", "previous")
    for row in range(begin, end):
        if dormant.contacts.keys[row] != NO_KEY:
            link(dormant.ends, dormant.contacts.records[row].a & INDEX_MASK, 2 * row)
            link(dormant.ends, dormant.contacts.records[row].b & INDEX_MASK, 2 * row + 1)
            dormant.live += 1


@inline
def _unlink_row(dormant: Dormant, row: int) -> None:
    unlink(dormant.ends, 2 * row)
    unlink(dormant.ends, 2 * row + 1)
    dormant.live -= 1


@driver
def rewind_rows(dormant: Dormant, earlier: EarlierRows, begin: int, end: int) -> None:
    """Since they were noted, rows have only been added and taken back."""
    contacts = dormant.contacts
    for row in range(len(earlier.keys), contacts.count):
        if contacts.keys[row] != NO_KEY:
            _unlink_row(dormant, row)
    contacts.count, contacts.manifold_count = len(earlier.keys), earlier.manifold_count
    for row in range(contacts.count):
        if contacts.keys[row] != earlier.keys[row]:
            contacts.keys[row], contacts.loads[row].flags = earlier.keys[row], earlier.flags[row]
            link_rows(dormant, begin=row, end=row + 1)


@driver
def set_aside(latest: Contacts, dormant: Dormant, row: int, island: int) -> None:
    """The rows are closed up first, if most are no longer in use."""
    contacts, count = dormant.contacts, dormant.contacts.count
    if count > 2 * dormant.live + 64 and not dormant.pins:
        contacts.count = contacts.manifold_count = 0
        for old in range(count):
            if contacts.keys[old] != NO_KEY:
                _unlink_row(dormant, old)
                dormant.islands[contacts.count] = dormant.islands[old]
                _move(contacts, contacts, begin=old, end=contacts.count)
        link_rows(dormant, end=contacts.count)
    extend(dormant, contacts.count + 1, "islands")
    dormant.islands[contacts.count] = island
    _move(latest, contacts, begin=row, end=contacts.count)
    link_rows(dormant, begin=contacts.count - 1, end=contacts.count)


@inline
def bring_back(dormant: Dormant, latest: Contacts, row: int) -> None:
    """In a driver."""
    _unlink_row(dormant, row)
    _move(dormant.contacts, latest, begin=row, end=latest.count)
