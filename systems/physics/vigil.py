"""Noticing what has changed around sleeping bodies, when any column may be written in place.

`signatures` gives each entity that is not awake a hash of all that physics reads of it. `Vigil` is a far
quicker look at whole tables, by which a world in which nothing stirs skips its steps.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import INDEX_MASK, NO_ENTITY
from serried.ecs.schema import schema_of
from serried.ecs.terms import With, read_if_present
from serried.ecs.world import World
from serried.kernels.kernel import inline, kernel
from serried.kernels.primitives import atomic_add
from serried.kernels.records import Array, Bundle, Record, address_of, span
from serried.kernels.scalars import i64, u32, u64
from serried.systems.collision.components import (
    Asleep,
    Body,
    Force,
    GravityScale,
    Group,
    Layers,
    Locks,
    Sensor,
    Surface,
)
from serried.systems.collision.scenery import SHAPES
from serried.systems.collision.shapes import (
    BOX,
    DYNAMIC,
    GROUPED,
    KIND_MASK,
    MESH,
    BoxShape,
    Detail,
    Shape,
    Shapes,
)
from serried.systems.physics.joint_rows import Tie
from serried.systems.physics.joint_tables import JointTables
from serried.systems.physics.joints import JOINTS, JointMemory, JointState
from serried.systems.transform.components import Transform, Velocity

_ODD = u64(0x9E3779B97F4A7C15)
_BLOCK = 8192  # Words.
_SUBJECTS = *SHAPES, *JOINTS, Velocity, Group
_WATCHED = (
    *_SUBJECTS,
    Transform,
    Parent,
    JointState,
    JointMemory,
    Body,
    Force,
    GravityScale,
    Locks,
    Surface,
    Layers,
    Sensor,
)
_SLEEPERS = (
    EntityId,
    With[Asleep],
    *read_if_present(Velocity, Body, Force, GravityScale, Locks),
)


def _word(record: type[Record], field: str) -> int:
    return record.dtype.fields[field][1] // 4  # type: ignore[index]


_SHAPE_WORDS, _BOX_WORDS, _DETAIL_WORDS = (each.dtype.itemsize // 4 for each in (Shape, BoxShape, Detail))
_MARGIN, _REACH = _word(Shape, "margin"), _word(BoxShape, "reach")  # These change with the step's length.
_VELOCITY, _HALF_EXTENTS = _word(Shape, "velocity"), _word(BoxShape, "half_extents")
_SCALE = _word(Detail, "scale")


class _Signing(Bundle):
    signatures = span(i64)  # By entity index.
    words = span(u32)
    box_words = span(u32)
    detail_words = span(u32)
    entity = span(i64)  # By row of `words`.
    width: i64
    salt: i64


class _Stretch(Record):
    words = span(u64)


class _Stretches(Bundle):
    stretches = span(_Stretch)
    sums = span(u64)


@inline
def _mixed(state: int, word: int) -> int:
    state = (u64(state) ^ u64(word)) * _ODD
    return state >> u64(29) | state << u64(35)


@inline
def _digest(state: int, words: Array, first: int, stop: int) -> int:
    for at in range(first, stop - 1, 2):
        state = _mixed(state, u64(words[at]) | u64(words[at + 1]) << u64(32))
    return _mixed(state, u64(words[stop - 1]))


@kernel
def _sign_shapes(shapes: Shapes, signing: _Signing, begin: int, end: int) -> None:
    for index in range(begin, end):
        shape, at = shapes.records[index], index * _SHAPE_WORDS
        if shape.flags & DYNAMIC:
            continue
        # The bounds of scenery change when it is edited, which disturbs only what is near the edit.
        is_scenery = shape.flags & KIND_MASK >= MESH
        state = _digest(u64(1), signing.words, at + _VELOCITY * is_scenery, at + _MARGIN)
        state = _digest(state, signing.words, at + _MARGIN + 1, at + _SHAPE_WORDS)
        if index < shapes.box_count:
            at = index * _BOX_WORDS
            state = _digest(state, signing.box_words, at, at + (_HALF_EXTENTS if is_scenery else _REACH))
        if shape.flags & KIND_MASK > BOX:
            state = _digest(
                state, signing.detail_words, index * _DETAIL_WORDS + _SCALE, (index + 1) * _DETAIL_WORDS
            )
        if shape.flags & GROUPED:
            atomic_add(signing.signatures, shape.entity & INDEX_MASK, i64(state))
        else:
            signing.signatures[shape.entity & INDEX_MASK] += i64(state)


@kernel
def _sign_rows(signing: _Signing, begin: int, end: int) -> None:
    for row in range(begin, end):
        state = _mixed(u64(signing.salt), u64(signing.entity[row]))
        state = _digest(state, signing.words, row * signing.width, (row + 1) * signing.width)
        signing.signatures[signing.entity[row] & INDEX_MASK] += i64(state)


@inline
def _mixed_four(lanes: Any, words: Array, at: int) -> tuple[int, int, int, int]:
    a, b = _mixed(lanes[0], words[at]), _mixed(lanes[1], words[at + 1])
    return a, b, _mixed(lanes[2], words[at + 2]), _mixed(lanes[3], words[at + 3])


@inline
def _folded(state: int, lanes: Any) -> int:
    return _mixed(_mixed(_mixed(_mixed(state, lanes[0]), lanes[1]), lanes[2]), lanes[3])


@kernel
def _sum_stretches(all_of: _Stretches, begin: int, end: int) -> None:
    """In two sets of lanes, since one would spend its time waiting for its last multiplication."""
    for index in range(begin, end):
        words = all_of.stretches[index].words
        low = high = u64(1), u64(1), u64(1), u64(1)
        for at in range(0, len(words) - 7, 8):
            low, high = _mixed_four(low, words, at), _mixed_four(high, words, at + 4)
        state = _folded(_folded(u64(1), low), high)
        for at in range(len(words) & ~7, len(words)):
            state = _mixed(state, words[at])
        all_of.sums[index] = state


def _words(column: Array) -> Array:
    return (column.astype(np.uint32) if column.dtype == np.bool_ else column.view(np.uint32)).reshape(-1)


class Vigil:
    def __init__(self) -> None:
        self._signing, self._stretches = _Signing(), _Stretches()
        self._layout: Any = None
        self._last: Any = None
        self._repeats = 0

    def signatures(self, world: World, shapes: Shapes, joints: JointTables) -> Array:
        """By entity index; zero for one that is awake, or is nothing to physics."""
        signing, team = self._signing, world._team
        signing.update(signatures=np.zeros(world.index_limit, np.int64), words=_words(shapes.records))
        signing.update(box_words=_words(shapes.boxes), detail_words=_words(shapes.details))
        team.run(_sign_shapes, shapes, signing, end=shapes.count, grain=4096)

        def sign(ids: Array, words: Array, salt: int, grain: int = 8192) -> None:
            signing.update(entity=ids, words=words, width=len(words) // len(ids), salt=salt)
            team.run(_sign_rows, signing, end=len(ids), grain=grain)

        for ids, *views in world.query(*_SLEEPERS):
            for number, view in enumerate(views):
                for at, field in enumerate(() if view is None else view.__schema__.fields):
                    sign(ids, _words(getattr(view, field.name)), 8 * number + at)
            if views[1] is None:
                sign(ids, _words(ids), -1)
        if count := joints.edges.count:
            ties = _words(joints.rigging.ties).reshape(count, -1)[:, : _word(Tie, "break_torque") + 1]
            attached = joints.fittings.states["attached"].astype(np.uint32)
            words = np.column_stack([ties, _words(joints.fittings.ends).reshape(count, -1), attached]).repeat(
                2, axis=0
            )
            ids = joints.pairs.reshape(-1)
            sleeps = ids != NO_ENTITY
            sleeps[sleeps] = world.is_enabled(ids[sleeps], Asleep)
            if sleeps.any():  # On one thread, since an entity may come twice.
                sign(ids[sleeps], words[sleeps].reshape(-1), -2, grain=len(ids))
        return signing.signatures

    def forget(self) -> None:
        self._last = self._layout = None

    def is_unchanged(self, world: World, context: Any) -> bool:
        """Whether the tables and `context` were just the same in the last two calls. Contacts need two."""
        store, watched = world._store, {schema_of(each) for each in _WATCHED}
        subjects = {schema_of(each) for each in _SUBJECTS}
        tables = [table for table in store.tables if table.count and not table.schemas.isdisjoint(subjects)]
        # Any entity may be a parent, or the end of a joint.
        if any(Parent in table.by_class or JointState in table.by_class for table in tables):
            tables = [table for table in store.tables if table.count]
        switches = [
            off for schema, off in store.switches.off.items() if schema in watched or schema.cls is Asleep
        ]
        layout = [(table.number, table.version) for table in tables]
        if layout != self._layout:
            fields = [
                (table, field)
                for table in tables
                for each in table.schemas & watched
                for field in each.fields
            ]
            self._lay_out([table.expose(field) for table, field in fields])
            self._layout = layout
        world._team.run(_sum_stretches, self._stretches, end=len(self._stretches.sums), grain=8)
        now = layout, self._stretches.sums.tobytes(), [off.tobytes() for off in switches], context
        self._last, self._repeats = now, self._repeats + 1 if now == self._last else 0
        return self._repeats >= 2

    def _lay_out(self, columns: list[Array]) -> None:
        """A column has room up to the end of its last cache line, so it can be read in whole words."""
        rows = [
            (address_of(column) + 8 * first, min(words - first, _BLOCK))
            for column in columns
            for words in [-(-column.nbytes // 8)]
            for first in range(0, words, _BLOCK)
        ]
        stretches = np.array(rows, np.int64).reshape(-1).view(_Stretch.dtype)
        self._stretches.update(stretches=stretches, sums=np.zeros(len(rows), np.uint64))
