"""From a world's tables to a score: the cues of the loudest sounds of one step."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Parent, Read, Time, With, World, entity_name
from serried.ecs.errors import InvalidValue, SerriedError
from serried.kernels.records import Array, allocate
from serried.kernels.scalars import i64
from serried.systems.audio.buses import Buses
from serried.systems.audio.components import Audio, Listener
from serried.systems.audio.cues import CUES, DESPAWNS, AudioRows, Clock, Cue, ListenerPose, Take, advance
from serried.systems.audio.recording import SampleOwner, Summary
from serried.systems.audio.sound import Sound
from serried.systems.timers.pace import Pace
from serried.systems.transform.components import Transform
from serried.systems.transform.propagation import world_transform

_COLUMNS = tuple(name for name in AudioRows.kinds if name in Audio.__annotations__ and name != "bus")
_ROLLBACK_SECONDS = 0.25  # A restore that goes back no further than this is not heard.


class Score(NamedTuple):
    cues: Array  # In the order of their takes.
    tapes: list[SampleOwner]  # What they point at.


def silence() -> Score:
    return Score(np.zeros(0, Cue.dtype), [])


class Playback:
    """A resource, and no part of the state: nothing that it remembers reaches the tables."""

    def __init__(self, world: World) -> None:
        self._sounds = world.query(EntityId, Audio, Read[Transform] | None, Read[Parent] | None)
        self._listeners = world.query(EntityId, With[Listener], Read[Transform] | None, Read[Parent] | None)
        self._clock = Clock(counts=allocate(i64, 3))
        self._rows: list[AudioRows] = []  # One for each table, since binding the same column again is free.
        self._time, self._pace = world.resource(Time), Pace.of(world)
        self._step, self._run = -1, 0

    def advance(self, world: World, buses: Buses, limit: int) -> Score | None:
        """None if nothing plays."""
        self._run += 1
        if not self._sounds.may_match():
            return None
        tables: Any = iter(self._sounds)
        try:
            tapes = self._advance_tables(world, buses, tables)
        finally:
            tables.close()  # A traceback would keep the loop open.
            if despawns := self._clock.counts[DESPAWNS]:
                self._clock.counts[DESPAWNS] = 0
                world.despawn(self._clock.despawns[:despawns].copy())
        return None if tapes is None else Score(self._loudest(limit), tapes)

    def _advance_tables(self, world: World, buses: Buses, tables: Iterator[Any]) -> list[SampleOwner] | None:
        clock: Clock | None = None
        tapes: list[SampleOwner] = []
        has_ears = False
        for place, (ids, audio, transform, parent) in enumerate(tables):
            if not np.count_nonzero(audio.playing):
                continue
            clock = clock or self._prepared(world, buses)
            self._rows += [AudioRows() for _ in range(len(self._rows), place + 1)]
            rows = self._rows[place]
            rows.update(entity=ids, **{name: getattr(audio, name) for name in _COLUMNS})
            tapes += _find_sounds(world, rows, audio.sound)
            rows.bus = _bus_numbers(buses, audio.bus, ids)
            if np.count_nonzero(rows.positional):
                rows.position = _pose(world, ids, transform, parent).position
                if not has_ears:
                    clock.ears, has_ears = self._ears(world), True
            if faulty := advance(clock, rows, end=len(ids)):
                raise _not_finite(rows, faulty - 1)
        return None if clock is None else tapes

    def _prepared(self, world: World, buses: Buses) -> Clock:
        clock, step = self._clock, self._time.step
        if len(clock.takes) < world.index_limit:
            takes = np.zeros(world.index_limit * 2, Take.dtype)
            takes[: len(clock.takes)] = clock.takes
            clock.takes = takes
        clock.reserve(self._sounds.count(), "cues", "despawns")
        tolerance = _ROLLBACK_SECONDS if step <= self._step else 0.0
        clock.update(speed=self._pace.scale, keeps_real_time=buses.keeps_real_time)
        clock.update(
            dt=self._pace.real_dt or self._time.dt, run=self._run, tolerance=tolerance, bus_gains=buses.gains
        )
        clock.counts[CUES] = 0
        self._step = step
        return clock

    def _ears(self, world: World) -> Array:
        ears: list[tuple[Any, Any]] = []
        for ids, transform, parent in self._listeners:
            pose = _pose(world, ids, transform, parent)
            ears += zip(pose.position.tolist(), pose.rotation.tolist(), strict=True)
        return np.array(ears or [((0, 0, 0), (0, 0, 0, 1))], ListenerPose.dtype)

    def _loudest(self, limit: int) -> Array:
        cues = self._clock.cues[: self._clock.counts[CUES]]
        if len(cues) > limit:
            cues = cues.take(np.argpartition(-cues["loudness"], limit)[:limit])
        self._clock.takes["was_heard"][cues["index"]] = True
        return cues.take(cues["take"].argsort())


def _pose(world: World, ids: Array, transform: Any, parent: Any) -> Any:
    return transform if transform is not None and parent is None else world_transform(world, ids)


def _find_sounds(world: World, rows: AudioRows, column: Array) -> list[SampleOwner]:
    numbers = np.unique(column[rows.playing])
    tapes: list[SampleOwner] = []
    try:
        for number in numbers.tolist():
            if isinstance(sound := world.assets[number], Sound):
                tapes.append(SampleOwner.of(sound))
            elif number:
                raise InvalidValue(f"{sound!r} is not a Sound")
    except SerriedError as error:
        culprit = rows.entity[(column == number) & rows.playing][0]
        error.args = (f"entity {entity_name(culprit)}: Audio.sound: {error}",)
        raise
    # None has the number 0, so it comes first.
    no_sound = bytes(Summary.dtype.itemsize * (len(numbers) - len(tapes)))
    summaries = bytearray().join([no_sound, *[tape.summary for tape in tapes]])
    rows.update(summaries=np.frombuffer(summaries, Summary.dtype), summary=numbers.searchsorted(column))
    return tapes


def _bus_numbers(buses: Buses, names: Array, ids: Array) -> Array:
    try:
        return np.fromiter(map(buses.numbers.__getitem__, names.tolist()), np.int32, len(names))
    except (KeyError, TypeError):
        row = next(at for at, name in enumerate(names) if not isinstance(name, str) or name not in buses)
        raise buses.unknown(names[row], f"entity {entity_name(ids[row])}: Audio.bus: ") from None


def _not_finite(rows: AudioRows, row: int) -> InvalidValue:
    name = next(name for name in _COLUMNS if not np.isfinite(getattr(rows, name)[row]))
    value = getattr(rows, name)[row]
    return InvalidValue(f"entity {entity_name(rows.entity[row])}: Audio.{name} must be finite, not {value}")
