"""A step's contacts, and what of them the next step needs."""

from __future__ import annotations

import numpy as np

from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import prefetch
from serried.kernels.records import Array, Bundle, Record, span
from serried.kernels.scalars import f32, i16, i32, i64, u64
from serried.kernels.vectors import Vec3

NO_KEY = -1

# A contact's flags.
TOUCHING = 1
WAS_TOUCHING = 2
SENSED = 4  # One of the shapes is a sensor.
OF_GROUP = 8  # The two entities may have other contacts.
CARRIED = 16  # The shape that is not dynamic moves, and `Contacts.surface_velocities` says how.
TANGLED = 32  # It began deep, as when bodies are spawned in each other, and still is.
CROSSING = 64  # A sensor and a dynamic body that will meet in the step, unless something stops the body.

# Colours that are not colours.
UNCOLOURED, UNSOLVED = -1, -2

_GOLDEN = u64(0x9E3779B97F4A7C15)


class Contact(Record):
    """Two shapes that touch or may. `a` is the lower id, so nothing depends on which was found first."""

    a: i64
    b: i64
    normal: Vec3  # From a to b.
    gap: f32  # At the start of the step; negative in overlap.
    point: Vec3
    friction: f32
    restitution: f32
    previous: i32  # The same contact in the last step, or -1.


class Load(Record):
    """The half of a contact that the solver writes and the next step reads."""

    generations: i64  # Of the two entities, which a key leaves out.
    push: f32  # The forces on b at the end of the step. Unlike impulses, they hold for any length of step.
    drag: Vec3
    impulse: f32  # Along the normal, over the whole step.
    colour: i16
    flags: i16


class Contacts(Bundle):
    """By pair of the broad phase. A pair that turned out to be no contact has `NO_KEY` and nothing else."""

    count: i64
    keys = span(i64)  # The two shapes' `part`.
    records = span(Contact)
    loads = span(Load)
    surface_velocities = span(Vec3)
    # A chained hash table of the keys.
    shift: i64
    heads = span(i32)
    chain = span(i32)


@inline
def bucket_of(contacts: Contacts, key: int) -> int:
    return i64(u64(key) * _GOLDEN >> u64(contacts.shift))


@inline
def recall(contacts: Contacts, key: int) -> int:
    """The contact with this key, or -1."""
    index = contacts.heads[bucket_of(contacts, key)]
    while index >= 0 and contacts.keys[index] != key:
        index = contacts.chain[index]
    return index


@kernel
def _index_keys(contacts: Contacts, begin: int, end: int) -> None:
    for index in range(begin, end):
        prefetch(contacts.heads, bucket_of(contacts, contacts.keys[min(index + 16, end - 1)]))
        if contacts.keys[index] != NO_KEY:
            bucket = bucket_of(contacts, contacts.keys[index])
            contacts.chain[index], contacts.heads[bucket] = contacts.heads[bucket], index


def index_keys(contacts: Contacts) -> None:
    bits = max(contacts.count.bit_length(), 4)
    contacts.shift = 64 - bits
    contacts.reserve(1 << bits, "heads")
    contacts.reserve(contacts.count, "chain")
    contacts.heads[: 1 << bits] = -1
    _index_keys(contacts, end=contacts.count)


class ContactCache:
    """The resource that holds the contacts. Results depend on it, so it is saved with the world."""

    def __init__(self) -> None:
        self.latest = Contacts(count=0)  # Of the last step that the solver finished.
        self.spare = Contacts(count=0)  # Those before that, until the narrow phase writes the next ones here.

    def save_state(self) -> dict[str, Array]:
        latest = self.latest
        kept = np.flatnonzero(latest.keys[: latest.count] != NO_KEY)
        # By key, so that the order of the tables' rows leaves no trace.
        kept = kept[latest.keys[kept].argsort()]
        records, loads = latest.records.take(kept), latest.loads.take(kept)
        return {
            "key": latest.keys[kept],
            **{name: records[name] for name in ("a", "b", "normal", "gap", "point")},
            **{name: loads[name] for name in Load.kinds},
        }

    def load_state(self, state: dict[str, Array]) -> None:
        count = len(state.get("key", ()))
        loaded = Contacts(count=count)
        loaded.reserve(count, "keys", "records", "loads")
        for name, expected in self.save_state().items() if state else ():
            column = state[name]
            is_valid = column.dtype == expected.dtype and column.shape == (count, *expected.shape[1:])
            if not is_valid or not np.isfinite(column).all():
                raise ValueError(f"the contacts' '{name}' is damaged")
            target = (
                loaded.keys
                if name == "key"
                else (loaded.loads if name in Load.kinds else loaded.records)[name]
            )
            target[:count] = column
        if (np.diff(loaded.keys[:count], prepend=NO_KEY) <= 0).any():
            raise ValueError("the contacts are out of order")
        self.latest = loaded
