"""Contacts as a save holds them: by name and in order, with nothing of how they lie in memory.

docs/formats.md says what each array means.
"""

from __future__ import annotations

import numpy as np

from serried.ecs.plugin import MAX_ENTITIES
from serried.kernels.records import Array
from serried.systems.collision.contacts.records import (
    APART,
    IN_GROUP,
    INITIAL_OVERLAP,
    LEVEL_BITS,
    LEVEL_SHIFT,
    LEVELS,
    SENSED,
    TOUCHING,
    WITH_MANIFOLDS,
    Contact,
    Load,
    Manifold,
    generations_of,
)
from serried.systems.collision.proxies import KIND_BITS, KIND_MASK
from serried.systems.collision.shapes.kinds import KINDS

Columns = dict[str, Array]
VERSION = 2
_FLAGS = {
    "touching": TOUCHING,
    "sensed": SENSED,
    "of group": IN_GROUP,
    "tangled": INITIAL_OVERLAP,
    "apart": APART,
}
# The fields that are saved, and the names that some of them have in a save.
_FIELDS = {
    "records": ("a", "b", "normal", "gap", "point"),
    "loads": ("normal_force", "friction_force", "impulse", "color"),
}
_REUSE_FIELDS = "between", "first_gaps", "offset", "middle", "rotation_a", "rotation_b", "digest"
_MANIFOLD_FIELDS = (
    "normal",
    "count",
    "points",
    "normal_forces",
    "friction_force",
    "twist",
    "roll",
    "color",
    *_REUSE_FIELDS,
)
_SAVED_AS = {"normal_force": "push", "normal_forces": "pushes", "friction_force": "drag", "color": "colour"}


def _zeroed(count: int, manifold_count: int) -> tuple[Columns, Columns]:
    own = {"records": np.zeros(count, Contact.dtype), "loads": np.zeros(count, Load.dtype)}
    theirs = {"manifolds": np.zeros(manifold_count, Manifold.dtype)}
    for columns, length in (own, count), (theirs, manifold_count):
        columns |= {"key": np.zeros(length, np.int64), "island": np.zeros(length, np.int64)}
    return own, theirs


def to_state(own: Columns, theirs: Columns) -> Columns:
    """From the rows of contacts and of their manifolds, which it sorts so that the tables leave no trace."""
    order, their_order = own["key"].argsort(), theirs["key"].argsort(stable=True)
    own, manifolds = (
        {name: each.take(order) for name, each in own.items()},
        theirs["manifolds"].take(their_order),
    )
    parts = np.column_stack([own["key"] >> 32 & 0xFFFFFFFF, own["key"] & 0xFFFFFFFF])
    return {
        "format": np.array([VERSION], np.int64),
        "holders": (parts >> KIND_BITS).astype(np.int32),
        "kinds": (parts & KIND_MASK).astype(np.uint8),
        "island": own["island"],
        **{
            _SAVED_AS.get(name, name): own[record][name]
            for record, names in _FIELDS.items()
            for name in names
        },
        **{name: own["loads"]["flags"] & bit != 0 for name, bit in _FLAGS.items()},
        "level": ((own["loads"]["flags"] & LEVEL_BITS) >> LEVEL_SHIFT).astype(np.uint8),
        "manifold contact": own["key"].searchsorted(theirs["key"][their_order]).astype(np.int32),
        **{f"manifold {_SAVED_AS.get(name, name)}": manifolds[name] for name in _MANIFOLD_FIELDS},
    }


def _from_version_1(state: Columns, blank: Columns) -> Columns:
    """It had no pairs that were apart and no extra substeps, and no manifold could be reused."""
    count, added = len(state["manifold contact"]), [f"manifold {name}" for name in ("roll", *_REUSE_FIELDS)]
    zeros = {name: np.zeros((count, *blank[name].shape[1:]), blank[name].dtype) for name in added}
    zeros |= {name: np.zeros(len(state["a"]), blank[name].dtype) for name in ("apart", "level")}
    return state | zeros | {"format": blank["format"]}


def from_state(state: Columns) -> tuple[Columns, Columns]:
    """The inverse. An empty state has no contacts."""
    blank = to_state(*_zeroed(0, 0))
    state = state or blank
    if state["format"].tolist() == [1]:
        state = _from_version_1(state, blank)
    if state["format"].tolist() != [VERSION]:
        raise ValueError(f"its contacts have format version {state['format']}, and this is {VERSION}")
    count, rows = len(state["a"]), state["manifold contact"]
    limits = {"holders": MAX_ENTITIES, "kinds": len(KINDS), "manifold contact": count, "manifold count": 5}
    limits["level"] = LEVELS
    for name, expected in blank.items():
        column, length = state[name], len(rows) if name.startswith("manifold") else count
        is_valid = column.dtype == expected.dtype and column.shape == (length, *expected.shape[1:])
        is_valid = is_valid and np.isfinite(column).all()
        is_valid = is_valid and (name not in limits or ((column >= 0) & (column < limits[name])).all())
        if not is_valid and name != "format":
            raise ValueError(f"the contacts' '{name}' is damaged")
    own, theirs = _zeroed(count, len(rows))
    parts = state["holders"].astype(np.int64) << KIND_BITS | state["kinds"]
    own |= {"key": parts[:, 0] << 32 | parts[:, 1], "island": state["island"]}
    if not np.diff(np.sort(own["key"])).all():
        raise ValueError("a contact is there twice")
    for record, names in _FIELDS.items():
        for name in names:
            own[record][name] = state[_SAVED_AS.get(name, name)]
    own["loads"]["generations"] = generations_of(state["a"], state["b"])
    own["loads"]["flags"] = sum(state[name] * bit for name, bit in _FLAGS.items())
    own["loads"]["flags"] |= state["level"].astype(np.int16) << LEVEL_SHIFT
    own["loads"]["flags"][rows] |= WITH_MANIFOLDS
    theirs |= {"key": own["key"][rows], "island": own["island"][rows]}
    for name in _MANIFOLD_FIELDS:
        theirs["manifolds"][name] = state[f"manifold {_SAVED_AS.get(name, name)}"]
    return own, theirs
