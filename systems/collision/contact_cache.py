"""The contacts that last from step to step: the latest, and those of sleeping bodies, which are set aside."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.ecs.saving import bulk
from serried.kernels.kernel import kernel
from serried.kernels.records import Array, Bundle, dtype_of, span
from serried.kernels.scalars import u8
from serried.kernels.team import Team
from serried.systems.collision.contacts import (
    MOST_MANIFOLDS,
    NO_KEY,
    WITH_MANIFOLDS,
    Contact,
    Contacts,
    Load,
    Manifold,
)
from serried.systems.collision.shapes import KIND_BITS
from serried.systems.collision.stored_contacts import Columns, from_state, to_state

_RAW_FROM = 2048  # The number of contacts from which a snapshot takes them as they lie.


class Shelf:
    """Rows of records, each with its contact's `key` and an `island`, which is `NO_ENTITY` once taken."""

    def __init__(self, **kinds: type) -> None:
        self._room = {name: np.zeros(0, dtype_of(kind)) for name, kind in kinds.items()}
        self._room |= {"key": np.zeros(0, np.int64), "island": np.zeros(0, np.int64)}
        self.names, self.count, self.live = tuple(self._room), 0, 0

    def __getitem__(self, name: str) -> Array:
        return self._room[name][: self.count]

    def rows(self, chosen: Array) -> Columns:
        chosen = np.flatnonzero(chosen & (self["island"] != NO_ENTITY))
        return {name: self[name].take(chosen) for name in self._room}

    def put(self, columns: Columns) -> None:
        more = len(columns["key"])
        if self.count + more > len(self._room["key"]):
            kept, self.count = self.rows(np.True_), self.live
            self._room = {
                name: np.empty((self.live + more) * 5 // 4, each.dtype) for name, each in kept.items()
            }
            for name, column in kept.items():
                self._room[name][: self.live] = column
        for name, column in self._room.items():
            column[self.count : self.count + more] = columns[name]
        self.count, self.live = self.count + more, self.live + more

    def fill(self, raw: Columns, team: Team) -> None:
        """From the bytes of each column."""
        given = {name: raw[name].view(each.dtype).reshape(-1) for name, each in self._room.items()}
        if len(set(map(len, given.values()))) > 1:
            raise ValueError("the contacts of sleeping bodies are cut off")
        self._room = {name: np.empty_like(each) for name, each in given.items()}
        bulk.copy(team, [(self._room[name], each) for name, each in given.items()])
        self.count, self.live = len(given["key"]), int(np.count_nonzero(given["island"] != NO_ENTITY))

    def take(self, is_woken: Array) -> Columns:
        """The rows of these islands, by the index in an island's id."""
        chosen = is_woken.take(self["island"] & INDEX_MASK, mode="clip")
        columns = self.rows(chosen)
        self["island"][chosen], self.live = NO_ENTITY, self.live - len(columns["key"])
        self.count = self.count if self.live else 0
        return columns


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


def _append(contacts: Contacts, own: Columns, theirs: Columns) -> None:
    order = theirs["key"].argsort(stable=True)
    firsts, stops = (theirs["key"][order].searchsorted(own["key"], side) for side in ("left", "right"))
    count, manifold_count = contacts.count, contacts.manifold_count
    for name, used, more in (
        *((name, count, own[column]) for name, column in (("keys", "key"), ("records",) * 2, ("loads",) * 2)),
        ("ranges", count, (firsts + manifold_count) << 3 | np.minimum(stops - firsts, MOST_MANIFOLDS)),
        ("manifolds", manifold_count, theirs["manifolds"].take(order)),
    ):
        old = getattr(contacts, name)
        contacts.reserve(used + len(more), name)
        if (new := getattr(contacts, name)) is not old:
            new[: min(used, len(old))] = old[:used]
        new[used : used + len(more)] = more
    contacts.update(count=count + len(own["key"]), manifold_count=manifold_count + len(order))


class _Forgotten(Bundle):
    is_reset = span(u8)  # By entity index; the last stands for all beyond.


@kernel
def _forget(contacts: Contacts, forgotten: _Forgotten, begin: int, end: int) -> None:
    is_reset, last = forgotten.is_reset, len(forgotten.is_reset) - 1
    for index in range(begin, end):
        a, b = contacts.keys[index] >> 32 & INDEX_MASK, contacts.keys[index] & INDEX_MASK
        if is_reset[min(a >> KIND_BITS, last)] or is_reset[min(b >> KIND_BITS, last)]:
            contacts.keys[index], contacts.loads[index].flags = NO_KEY, 0


class ContactCache:
    """The resource that holds the contacts. Results depend on it, so it is saved with the world."""

    def __init__(self, team: Team) -> None:
        self._team = team
        self.latest = Contacts(count=0, manifold_count=0)  # Of the last step that the solver finished.
        # Those before that, until the narrow phase writes the next ones here.
        self.spare = Contacts(count=0, manifold_count=0)
        self.dormant, self._dormant_manifolds = Shelf(records=Contact, loads=Load), Shelf(manifolds=Manifold)

    def set_aside(self, rows: Array, islands: Array) -> None:
        own, theirs = _extracted(self.latest, rows, islands)
        self.dormant.put(own)
        self._dormant_manifolds.put(theirs)
        self.latest.keys[rows], self.latest.loads["flags"][rows] = NO_KEY, 0

    def bring_back(self, is_woken: Array) -> None:
        _append(self.latest, self.dormant.take(is_woken), self._dormant_manifolds.take(is_woken))

    def forget_entities(self, is_reset: Array) -> None:
        forgotten = _Forgotten(is_reset=is_reset.view(np.uint8))
        self._team.run(_forget, self.latest, forgotten, end=self.latest.count, grain=16384)

    def snapshot_state(self) -> Columns:
        latest = self.latest
        if latest.count + self.dormant.live < _RAW_FROM:
            return self.save_state()
        lengths = dict.fromkeys(("keys", "records", "loads"), latest.count)
        lengths |= {"ranges": latest.count * (latest.manifold_count > 0), "manifolds": latest.manifold_count}
        columns = {name: getattr(latest, name)[:length] for name, length in lengths.items()}
        for title, shelf in ("dormant", self.dormant), ("dormant manifold", self._dormant_manifolds):
            columns |= {f"{title} {name}": shelf[name] for name in shelf.names}
        return {f"raw {name}": column.view(np.uint8) for name, column in columns.items()}

    def _load_raw(self, state: Columns) -> None:
        """It checks what a kernel would take for an index or a count, and nothing else."""
        target, fresh = self.spare, ContactCache(self._team)
        names = "keys", "records", "loads", "ranges", "manifolds"
        given = {name: state[f"raw {name}"].view(getattr(target, name).dtype).reshape(-1) for name in names}
        count, manifolds = len(given["keys"]), given["manifolds"]
        if [len(given[name]) for name in names[1:4]] != [count, count, count * (len(manifolds) > 0)]:
            raise ValueError("the contacts are cut off")
        for title, shelf in ("dormant", fresh.dormant), ("dormant manifold", fresh._dormant_manifolds):
            shelf.fill({name: state[f"raw {title} {name}"] for name in shelf.names}, self._team)
        ranges = given["ranges"][given["loads"]["flags"][: len(given["ranges"])] & WITH_MANIFOLDS != 0]
        if ((ranges < 0) | ((ranges >> 3) + (ranges & 7) > len(manifolds))).any():
            raise ValueError("the contacts' manifolds are out of range")
        # Those that no contact lists hold garbage.
        points = np.concatenate(
            [manifolds["count"][_places(ranges)], fresh._dormant_manifolds["manifolds"]["count"]]
        )
        if ((points < 0) | (points > 4)).any():
            raise ValueError("the contacts' manifolds are damaged")
        for name in names:
            target.reserve(len(manifolds) if name == "manifolds" else count, name)
        bulk.copy(self._team, [(getattr(target, name)[: len(each)], each) for name, each in given.items()])
        target.ranges[len(given["ranges"]) : count] = 0
        target.update(count=count, manifold_count=len(manifolds))
        vars(self).update(vars(fresh), latest=target, spare=self.latest)

    def save_state(self) -> Columns:
        rows = np.flatnonzero(self.latest.keys[: self.latest.count] != NO_KEY)
        awake, both = _extracted(self.latest, rows, np.full(len(rows), NO_ENTITY)), []
        for columns, shelf in zip(awake, (self.dormant, self._dormant_manifolds), strict=True):
            asleep = shelf.rows(np.True_) if shelf.live else {}
            both.append(columns | {name: np.concatenate([columns[name], asleep[name]]) for name in asleep})
        return to_state(*both)

    def load_state(self, state: Columns) -> None:
        if "raw keys" in state:
            return self._load_raw(state)
        (own, theirs), fresh = from_state(state), ContactCache(self._team)
        _append(fresh.latest, _where(own, own["island"] < 0), _where(theirs, theirs["island"] < 0))
        fresh.dormant.put(_where(own, own["island"] >= 0))
        fresh._dormant_manifolds.put(_where(theirs, theirs["island"] >= 0))
        vars(self).update(vars(fresh), spare=self.spare)


def _where(columns: Columns, chosen: Array) -> Columns:
    return columns if chosen.all() else {name: column[chosen] for name, column in columns.items()}
