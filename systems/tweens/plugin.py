"""The `Tweens` plugin: the kernels do each step, and Python sees to beginnings and ends, in bulk."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, EntityId, Read, Stage, Time, With, World, system
from serried.ecs.errors import InvalidState
from serried.ecs.plugin import INDEX_MASK, Field, Schema, Table, all_declared
from serried.kernels.records import Array, address_of
from serried.kernels.vectors import Quat
from serried.systems.timers.pace import Pace
from serried.systems.tweens import kernels
from serried.systems.tweens.components import (
    BEGINNING,
    FINISHED,
    LANES,
    RUNNING,
    WAITING,
    TweenFinished,
    Tweening,
    can_be_tweened,
    keys_of,
)
from serried.systems.tweens.kernels import (
    TweenedField,
    TweenRows,
    TweenStep,
    advance_tweens,
    begin_tweens,
    wake_tweens,
)

_GRAIN = 8192
_COLUMNS = tuple(TweenRows.kinds)
_LARGEST_WHOLE = 2.0**53
_SPARSE = 32  # With so many rows for each tween, watches are told of the entities and not of whole columns.


class Tweens:
    """The plugin that runs what `sr.tween` starts, first in `Stage.UPDATE`. Every area has it already."""

    def __init__(self) -> None:
        self._fields: dict[int, tuple[Schema, Field]] = {}  # By key, as in `TweenStep.fields`.
        self._step, self._rows = TweenStep(), TweenRows()
        self._column_tables: list[Array] = []  # They are given by address, and so have to be held.
        self._table_count, self._is_restored = -1, True

    def __repr__(self) -> str:
        return "Tweens()"

    def install(self, world: World) -> None:
        if hasattr(self, "_world"):
            raise InvalidState("this Tweens() is installed already; make another for each world")
        self._world, self._pace, self._watch = world, Pace.of(world), world.tables.watch([])
        self._tweens, self._reading = world.query(EntityId, Tweening), world.query(EntityId, Read[Tweening])
        world.set_resource(self)
        world.hooks.after_restore.append(self._note_restore)
        world.add_system(run_tweens)

    def forget_entities(self, is_reset: Array) -> None:
        """One of many worlds has been reset. It may now have tweens of its own, from the template."""
        self._is_restored = True
        for ids in [
            ids[is_reset.take(each.target & INDEX_MASK, mode="clip") & ~is_reset[ids & INDEX_MASK]]
            for ids, each in self._reading
        ]:
            self._world.despawn(ids)

    def _note_restore(self) -> None:
        self._is_restored = True

    def _learn(self, key: int, schema: Schema, field: Field) -> None:
        if key not in self._fields:
            self._fields[key], self._table_count = (schema, field), -1

    def _learn_from_tables(self) -> None:
        """A save may have tweens of fields that this world has not yet tweened."""
        self._is_restored = False
        keys = {key for _, tweens in self._reading for key in np.unique(tweens.key).tolist()}
        if unknown := keys - self._fields.keys():
            for schema in *self._world.tables.schemas.values(), *all_declared("resource"):
                for field in (each for each in schema.fields if can_be_tweened(schema, each)):
                    for key in unknown & keys_of(schema, field) if schema.role != "message" else ():
                        self._learn(key, schema, field)

    def _prepare(self, dt: float, real_dt: float) -> None:
        tables = self._world.tables
        if self._is_restored:
            self._learn_from_tables()
        if self._table_count != len(tables.all):
            self._table_count, self._column_tables = len(tables.all), []
            described = [self._described(key, *each) for key, each in self._fields.items()]
            fields = np.zeros(len(described), TweenedField.dtype)
            for name in described[0] if described else ():
                fields[name] = [each[name] for each in described]
            written = np.zeros(len(described) * self._table_count, np.uint8)
            self._step.update(fields=fields, table_count=self._table_count, is_written=written)
        self._step.update(dt=dt, real_dt=real_dt)

    def _described(self, key: int, schema: Schema, field: Field) -> dict[str, Any]:
        tables, dtype = self._world.tables, field.type.dtype
        if is_resource := schema.role == "resource":
            address = tables.resource_addresses(schema)
        else:
            self._column_tables.append(tables.column_tables(schema))
            address = address_of(self._column_tables[-1])
        kind = {"f": kernels.DOUBLE, "i": kernels.SIGNED, "u": kernels.UNSIGNED}[dtype.kind]
        if dtype == np.float32:
            kind = kernels.ROTATION if field.type.vector is Quat else kernels.FLOATS
        low, high = (0, 1) if field.type.name == "color" else (field.low, field.high)
        if dtype.kind != "f":
            low, high = max(low, -_LARGEST_WHOLE), min(high, _LARGEST_WHOLE)
        return {
            "key": key,
            "column_tables": address,
            "position": schema.fields.index(field),
            "count": math.prod(field.type.shape),
            "size": dtype.itemsize,
            "kind": kind,
            "is_resource": is_resource,
            "low": low,
            "high": high,
        }

    def _run(self, job: Any, tweens: Any, count: int) -> int:
        self._rows.update(**{name: getattr(tweens, name) for name in _COLUMNS})
        world = self._world
        return world.thread_pool.run(
            job, world.tables.locations, self._step, self._rows, end=count, grain=_GRAIN
        )

    def _eventful(self, job: Any) -> Array | None:
        """Run a kernel on all tweens, and return those that it has left in a passing state."""
        found = [ids[each.state > RUNNING] for ids, each in self._tweens if self._run(job, each, len(ids))]
        return np.concatenate(found) if found else None

    def _advance(self, dt: float) -> None:
        times = -1.0 if self._pace.is_paused else dt, self._pace.real_dt or dt
        self._prepare(*times)
        if (woken := self._eventful(wake_tweens)) is not None:
            self._begin(woken)
            self._prepare(*times)
        self._end(self._eventful(advance_tweens))

    def _run_on(self, job: Any, ids: Array) -> None:
        tweens = self._world.read(ids, Tweening)
        self._prepare(0.0, 0.0)
        self._run(job, tweens, len(ids))
        self._world.write(ids, tweens)

    def _begin(self, woken: Array) -> None:
        world = self._world
        is_beginning = world.read(woken, Tweening).state == BEGINNING
        world.despawn(woken[~is_beginning])
        if len(ids := woken[is_beginning]):
            self._cancel(self._take_over(ids))
            self._run_on(begin_tweens, ids[world.is_alive(ids)])

    def _end(self, ids: Array | None) -> None:
        world = self._world
        self._report_writes()
        if ids is not None and world.has_subscribers(TweenFinished):
            tweens = world.read(ids, Tweening)
            is_finished = tweens.state == FINISHED
            world.send(TweenFinished(ids[is_finished]), to=tweens.target[is_finished])
        if ids is not None:
            world.despawn(ids)

    def _take_over(self, beginning: Array) -> Array:
        """Each number is left to the latest of its tweens. Returns those that have none left."""
        world = self._world
        is_wanted = np.zeros(world.index_limit + 1, np.bool_)
        is_wanted[np.minimum(world.read(beginning, Tweening).target & INDEX_MASK, world.index_limit)] = True
        rivals = [
            ids[is_wanted.take(each.target & INDEX_MASK, mode="clip") & (each.state - np.uint8(RUNNING) < 2)]
            for ids, each in self._reading
        ]
        tweens = world.read(ids := np.concatenate(rivals), Tweening)
        order = np.lexsort((tweens.order, tweens.state, tweens.first, tweens.key, tweens.target))
        places = np.stack([tweens.target, tweens.key, tweens.first])[:, order]
        group = np.cumsum(np.concatenate([[False], (places[:, 1:] != places[:, :-1]).any(axis=0)]))
        if group[-1] == len(ids) - 1:
            return ids[:0]
        ids, flags = ids[order], tweens.flags[order]
        for lane in np.array([1, 2, 4, 8], np.uint8):
            holders = np.flatnonzero(flags & lane)
            flags[holders[:-1][group[holders[1:]] == group[holders[:-1]]]] &= ~lane
        world.write(ids, Tweening(flags=flags))
        return ids[flags & LANES == 0]

    def _with_followers(self, ids: Array) -> list[Array]:
        """These, then those that wait for them, and so on."""
        waiting = [(each[t.state == WAITING], t.after[t.state == WAITING]) for each, t in self._reading]
        left, after = (np.concatenate([ids[:0], *(each[part] for each in waiting)]) for part in (0, 1))
        links, is_left = [], (after != NO_ENTITY) & ~np.isin(left, ids)
        while len(ids):
            links.append(ids)
            is_next = is_left & np.isin(after, ids)
            ids, is_left = left[is_next], is_left & ~is_next
        return links

    def _cancel(self, ids: Array) -> None:
        if len(ids):
            self._world.despawn(np.concatenate(self._with_followers(ids)))

    def _finish(self, ids: Array) -> None:
        """One with no end stops at the end of this loop."""
        world = self._world
        if len(waiting := ids[world.read(ids, Tweening).state == WAITING]):
            world.write(waiting, Tweening(state=BEGINNING, after=NO_ENTITY))
            self._begin(waiting)
        tweens = world.read(ids := ids[world.is_alive(ids)], Tweening)
        loops = np.maximum(tweens.loops, 1)
        world.write(ids, Tweening(loops=loops, time=(loops + 1.0) * tweens.seconds))
        self._run_on(advance_tweens, ids)
        self._end(ids)

    def _report_writes(self) -> None:
        """The kernels write by address, so physics, the renderer and the rest have to be told."""
        if not len(written := np.flatnonzero(self._step.is_written)):
            return
        self._step.is_written[written] = 0
        known, by_field = list(self._fields.items()), dict[int, list[Table]]()
        for place in written.tolist():
            by_field.setdefault(place // self._table_count, []).append(
                self._world.tables.all[place % self._table_count]
            )
        for number, tables in by_field.items():
            key, (schema, field) = known[number]
            if sum(each.count for each in tables) < _SPARSE * (self._reading.count() + _SPARSE * 4):
                self._watch.report(tables, [field])
                continue
            world = self._world
            ids = np.concatenate([each.target[each.key == key] for _, each in self._reading])
            ids = ids[world.is_alive(ids)]
            if len(ids := ids[world.has(ids, schema.cls)]):
                world.write(
                    ids, schema.instance({field.name: getattr(world.read(ids, schema.cls), field.name)})
                )


@system(stage=Stage.UPDATE, priority=-100, when=With[Tweening], while_paused=True)
def run_tweens(plugin: Tweens, time: Time) -> None:
    plugin._advance(time.dt)
