"""The contacts that last from step to step: the latest, and those of sleeping bodies, which are set aside."""

from __future__ import annotations

import numpy as np

from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.kernels.records import Array, dtype_of
from serried.systems.collision.contacts import (
    MOST_MANIFOLDS,
    NO_KEY,
    WITH_MANIFOLDS,
    Contact,
    Contacts,
    Load,
    Manifold,
)

Columns = dict[str, Array]
_CONTACT_FIELDS = "a", "b", "normal", "gap", "point"
_MANIFOLD_FIELDS = "normal", "count", "points", "pushes", "drag", "twist", "colour"


class Shelf:
    """Rows of records, each with its contact's `key` and an `island`, which is `NO_ENTITY` once taken."""

    def __init__(self, **kinds: type) -> None:
        self._room = {name: np.zeros(0, dtype_of(kind)) for name, kind in kinds.items()}
        self._room |= {"key": np.zeros(0, np.int64), "island": np.zeros(0, np.int64)}
        self.count = self.live = 0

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

    def take(self, is_woken: Array) -> Columns:
        """The rows of these islands, by the index in an island's id."""
        chosen = is_woken.take(self["island"] & INDEX_MASK, mode="clip")
        columns = self.rows(chosen)
        self["island"][chosen], self.live = NO_ENTITY, self.live - len(columns["key"])
        self.count = self.count if self.live else 0
        return columns


def _extracted(contacts: Contacts, rows: Array, islands: Array) -> tuple[Columns, Columns]:
    own = {
        "key": contacts.keys[rows],
        "records": contacts.records.take(rows),
        "loads": contacts.loads.take(rows),
    }
    holders = np.flatnonzero(own["loads"]["flags"] & WITH_MANIFOLDS)
    ranges = contacts.ranges[rows[holders]]
    counts = ranges & 7
    places = np.repeat((ranges >> 3) - counts.cumsum() + counts, counts) + np.arange(counts.sum())
    holders = holders.repeat(counts)
    theirs = {
        "key": own["key"][holders],
        "manifolds": contacts.manifolds.take(places),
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


class ContactCache:
    """The resource that holds the contacts. Results depend on it, so it is saved with the world."""

    def __init__(self) -> None:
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

    def save_state(self) -> Columns:
        rows = np.flatnonzero(self.latest.keys[: self.latest.count] != NO_KEY)
        awake, both = _extracted(self.latest, rows, np.full(len(rows), NO_ENTITY)), []
        for columns, shelf in zip(awake, (self.dormant, self._dormant_manifolds), strict=True):
            if shelf.live:
                columns = {
                    name: np.concatenate([columns[name], each]) for name, each in shelf.rows(np.True_).items()
                }
            # By key, so that the order of the tables' rows leaves no trace.
            order = columns["key"].argsort(stable=True)
            both.append({name: column.take(order) for name, column in columns.items()})
        own, theirs = both
        return {
            "key": own["key"],
            "island": own["island"],
            **{name: own["records"][name] for name in _CONTACT_FIELDS},
            **{name: own["loads"][name] for name in Load.kinds},
            "manifold key": theirs["key"],
            **{f"manifold {name}": theirs["manifolds"][name] for name in _MANIFOLD_FIELDS},
        }

    def load_state(self, state: Columns) -> None:
        fresh = ContactCache()
        blank = fresh.save_state()
        count, manifold_count = len(state.get("key", ())), len(state.get("manifold key", ()))
        state = blank | {"island": np.full(count, NO_ENTITY)} | state
        for name, expected in blank.items():
            column, length = state[name], manifold_count if name.startswith("manifold") else count
            is_valid = column.dtype == expected.dtype and column.shape == (length, *expected.shape[1:])
            if not is_valid or not np.isfinite(column).all():
                raise ValueError(f"the contacts' '{name}' is damaged")
        keys, points = state["key"], state["manifold count"]
        if (np.diff(keys, prepend=NO_KEY) <= 0).any():
            raise ValueError("the contacts are out of order")
        if not (np.isin(state["manifold key"], keys) & (points > 0) & (points <= 4)).all():
            raise ValueError("the contacts' manifolds are damaged")
        own = {"key": keys, "island": state["island"]}
        own |= {"records": np.zeros(count, Contact.dtype), "loads": np.zeros(count, Load.dtype)}
        theirs = {"key": state["manifold key"], "manifolds": np.zeros(manifold_count, Manifold.dtype)}
        theirs["island"] = own["island"][keys.searchsorted(theirs["key"])]
        for name in *_CONTACT_FIELDS, *Load.kinds:
            own["loads" if name in Load.kinds else "records"][name] = state[name]
        for name in _MANIFOLD_FIELDS:
            theirs["manifolds"][name] = state[f"manifold {name}"]
        _append(fresh.latest, _where(own, own["island"] < 0), _where(theirs, theirs["island"] < 0))
        fresh.dormant.put(_where(own, own["island"] >= 0))
        fresh._dormant_manifolds.put(_where(theirs, theirs["island"] >= 0))
        vars(self).update(vars(fresh), spare=self.spare)


def _where(columns: Columns, chosen: Array) -> Columns:
    return columns if chosen.all() else {name: column[chosen] for name, column in columns.items()}
