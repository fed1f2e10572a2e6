"""The contacts that last from step to step: the latest, and those of sleeping bodies, which are set aside."""

from __future__ import annotations

import numpy as np

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK, MAX_ENTITIES
from serried.kernels import bulk_copy
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.scalars import u8
from serried.kernels.thread_pool import ThreadPool
from serried.systems.collision.contacts.dormant import Dormant, EarlierRows, link_rows, rewind_rows
from serried.systems.collision.contacts.records import MOST_MANIFOLDS, NO_KEY, WITH_MANIFOLDS, Contacts
from serried.systems.collision.contacts.saved_form import Columns, from_state, to_state
from serried.systems.collision.lists import Lists
from serried.systems.collision.proxies import KIND_BITS

_RAW_FROM = 2048  # The number of contacts from which a snapshot takes them as they lie.


_ARRAYS = "keys", "records", "loads", "ranges", "manifolds"


def _places(ranges: Array) -> Array:
    """Of all the manifolds in these ranges."""
    counts = ranges & 7
    return np.repeat((ranges >> 3) - counts.cumsum() + counts, counts) + np.arange(counts.sum())


def _extracted(contacts: Contacts, rows: Array, islands: Array) -> tuple[Columns, Columns]:
    own = {
        "key": contacts.keys[rows],
        "records": contacts.records.take(rows),
        "loads": contacts.loads.take(rows),
    }
    holders = np.flatnonzero(own["loads"]["flags"] & WITH_MANIFOLDS)
    ranges = contacts.ranges[rows[holders]]
    holders = holders.repeat(ranges & 7)
    theirs = {
        "key": own["key"][holders],
        "manifolds": contacts.manifolds.take(_places(ranges)),
        "island": islands[holders],
    }
    return own | {"island": islands}, theirs


def _filled(own: Columns, theirs: Columns) -> Contacts:
    """The inverse, for those with manifolds in the order of their keys."""
    order = own["key"].argsort()
    own, theirs = (
        {name: each.take(order) for name, each in own.items()},
        _where(theirs, theirs["key"].argsort(stable=True)),
    )
    firsts, stops = (theirs["key"].searchsorted(own["key"], side) for side in ("left", "right"))
    contacts = Contacts(count=len(order), keys=own["key"], records=own["records"], loads=own["loads"])
    contacts.update(
        ranges=firsts << 3 | np.minimum(stops - firsts, MOST_MANIFOLDS), manifolds=theirs["manifolds"]
    )
    contacts.manifold_count = len(theirs["key"])
    return contacts


def _dormant(contacts: Contacts, islands: Array) -> Dormant:
    dormant, records = (
        Dormant(contacts=contacts, islands=islands, ends=Lists()),
        contacts.records[: contacts.count],
    )
    highest = max((records[end] & INDEX_MASK).max(initial=0) for end in "ab")
    if highest >= MAX_ENTITIES or len(islands) != contacts.count:
        raise ValueError("the contacts of sleeping bodies are damaged")
    dormant.ends.fit(int(highest) + 1)
    if contacts.count:
        link_rows(dormant, end=contacts.count)
    return dormant


def _raw(contacts: Contacts, title: str) -> Columns:
    lengths = (*[contacts.count] * 3, contacts.count * (contacts.manifold_count > 0), contacts.manifold_count)
    return {
        f"{title} {name}": getattr(contacts, name)[:length].view(np.uint8)
        for name, length in zip(_ARRAYS, lengths, strict=True)
    }


def _load_raw(target: Contacts, state: Columns, title: str, thread_pool: ThreadPool) -> Contacts:
    """It checks what a kernel would take for an index or a count, and nothing else."""
    given = {name: state[f"{title} {name}"].view(getattr(target, name).dtype).reshape(-1) for name in _ARRAYS}
    count, manifolds = len(given["keys"]), given["manifolds"]
    if [len(given[name]) for name in _ARRAYS[1:4]] != [count, count, count * (len(manifolds) > 0)]:
        raise ValueError("the contacts are cut off")
    ranges = given["ranges"][given["loads"]["flags"][: len(given["ranges"])] & WITH_MANIFOLDS != 0]
    if ((ranges < 0) | ((ranges >> 3) + (ranges & 7) > len(manifolds))).any():
        raise ValueError("the contacts' manifolds are out of range")
    points = manifolds["count"][_places(ranges)]  # Those that no contact lists hold garbage.
    if ((points < 0) | (points > 4)).any():
        raise ValueError("the contacts' manifolds are damaged")
    for name in _ARRAYS:
        target.reserve(len(manifolds) if name == "manifolds" else count, name)
    bulk_copy.copy(thread_pool, [(getattr(target, name)[: len(each)], each) for name, each in given.items()])
    target.ranges[len(given["ranges"]) : count] = 0
    target.update(count=count, indexed=-1, manifold_count=len(manifolds))
    return target


class _Forgotten(KernelArguments):
    is_reset = span(u8)  # By entity index; the last stands for all beyond.


@kernel
def _forget(contacts: Contacts, forgotten: _Forgotten, begin: int, end: int) -> None:
    """Drop the contacts of entities that have been reset."""
    is_reset, last = forgotten.is_reset, len(forgotten.is_reset) - 1
    for index in range(begin, end):
        a, b = contacts.keys[index] >> 32 & INDEX_MASK, contacts.keys[index] & INDEX_MASK
        if is_reset[min(a >> KIND_BITS, last)] or is_reset[min(b >> KIND_BITS, last)]:
            contacts.keys[index], contacts.loads[index].flags = NO_KEY, 0


class _DormantMark:
    def __init__(self, dormant: Dormant) -> None:
        contacts, count = dormant.contacts, dormant.contacts.count
        self.dormant, self.counts = dormant, (count, dormant.live)
        self.rows = EarlierRows(
            keys=contacts.keys[:count].copy(), flags=contacts.loads["flags"][:count].copy()
        )
        self.rows.manifold_count = contacts.manifold_count
        dormant.pins += 1

    def __del__(self) -> None:
        self.dormant.pins -= 1


class ContactCache:
    """The resource that holds the contacts. Results depend on it, so it is saved with the world."""

    def __init__(self, thread_pool: ThreadPool) -> None:
        self._thread_pool = thread_pool
        self.latest = Contacts(count=0, manifold_count=0)  # Of the last step that the solver finished.
        # Those before that, until the narrow phase writes the next ones here.
        self.spare = Contacts(count=0, manifold_count=0)
        self.dormant = _dormant(Contacts(), np.zeros(0, np.int64))

    def forget_entities(self, is_reset: Array) -> None:
        forgotten = _Forgotten(is_reset=is_reset.view(np.uint8))
        self._thread_pool.run(_forget, self.latest, forgotten, end=self.latest.count, grain=16384)

    def snapshot_state(self) -> Columns:
        asleep = self.dormant.contacts
        if self.latest.count + asleep.count < _RAW_FROM:
            return self.save_state()
        return (
            _raw(self.latest, "raw")
            | _raw(asleep, "dormant")
            | {"islands": self.dormant.islands[: asleep.count]}
        )

    def mark_state(self, earlier: tuple[Columns, _DormantMark] | None) -> tuple[Columns, _DormantMark]:
        """The contacts of sleeping bodies are not copied, since their rows never change."""
        dormant, asleep = self.dormant, earlier[1] if earlier else None
        if (count := dormant.contacts.count) > 2 * dormant.live + 1024:
            rows = np.flatnonzero(dormant.contacts.keys[:count] != NO_KEY)
            own, theirs = _extracted(dormant.contacts, rows, dormant.islands[rows])
            dormant = self.dormant = _dormant(_filled(own, theirs), own["island"].take(own["key"].argsort()))
        if not (asleep and asleep.dormant is dormant and asleep.counts == (count, dormant.live)):
            asleep = _DormantMark(dormant)
        return {name: each.copy() for name, each in _raw(self.latest, "raw").items()}, asleep

    def rewind_state(self, marked: tuple[Columns, _DormantMark]) -> None:
        latest, asleep = marked
        _load_raw(self.latest, latest, "raw", self._thread_pool)
        self.dormant = dormant = asleep.dormant
        if asleep.counts != (dormant.contacts.count, dormant.live):
            rewind_rows(dormant, asleep.rows)

    def save_state(self) -> Columns:
        both = []
        for contacts in self.latest, self.dormant.contacts:
            rows = np.flatnonzero(contacts.keys[: contacts.count] != NO_KEY)
            islands = np.full(len(rows), NO_ENTITY) if contacts is self.latest else self.dormant.islands[rows]
            both.append(_extracted(contacts, rows, islands))
        return to_state(
            *({name: np.concatenate([a[name], b[name]]) for name in a} for a, b in zip(*both, strict=True))
        )

    def load_state(self, state: Columns) -> None:
        if "raw keys" in state:
            dormant = _dormant(
                _load_raw(Contacts(), state, "dormant", self._thread_pool), state["islands"].astype(np.int64)
            )
            self.latest, self.spare = _load_raw(self.spare, state, "raw", self._thread_pool), self.latest
        else:
            own, theirs = from_state(state)
            asleep = _where(own, own["island"] >= 0)
            islands = asleep["island"].take(asleep["key"].argsort())
            dormant = _dormant(_filled(asleep, _where(theirs, theirs["island"] >= 0)), islands)
            self.latest = _filled(_where(own, own["island"] < 0), _where(theirs, theirs["island"] < 0))
        self.dormant = dormant


def _where(columns: Columns, chosen: Array) -> Columns:
    return {name: column[chosen] for name, column in columns.items()}
