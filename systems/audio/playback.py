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
from serried.systems.audio.cues import (
    CUES,
    DESPAWNS,
    TAKES,
    AudioRows,
    Clock,
    Cue,
    ListenerPose,
    Take,
    advance,
)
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
        self._takes = self._unheard_takes = self._clock.takes  # Steps that are taken again use the second.
        self._replayed = 0.0  # The seconds of those, since the last new step.
        self._last_cues = silence().cues

    def advance(self, world: World, buses: Buses, limit: int) -> Score | None:
        """None if nothing plays."""
        if world.is_replaying:
            self._replayed += self._time.dt
            self._advance(world, buses)
            return None
        self._run += 1
        first_new, tapes = self._clock.counts[TAKES] + 1 if self._replayed else 0, self._advance(world, buses)
        score = None if tapes is None else Score(self._loudest(limit, first_new), tapes)
        self._replayed, self._last_cues = 0.0, self._last_cues[:0] if score is None else score.cues
        return score

    def _advance(self, world: World, buses: Buses) -> list[SampleOwner] | None:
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
        return tapes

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
        if len(self._takes) < world.index_limit:
            takes = np.zeros(world.index_limit * 2, Take.dtype)
            takes[: len(self._takes)] = self._takes
            self._takes, self._unheard_takes = takes, np.zeros(len(takes), Take.dtype)
        clock.takes = self._unheard_takes if world.is_replaying else self._takes
        clock.reserve(self._sounds.count(), "cues", "despawns")
        is_restored = step <= self._step or self._replayed
        tolerance = max(_ROLLBACK_SECONDS, self._replayed) if is_restored else 0.0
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

    def _match_takes(self, cues: Array, first_new: int) -> None:
        """A rollback may have given a sound to another entity, and it then plays on. One that the rollback
        has only now brought to light is heard late, but from its start.
        """
        lost = self._last_cues[~np.isin(self._last_cues["take"], cues["take"]) & ~self._last_cues["is_last"]]
        for at in np.flatnonzero(cues["take"] >= first_new).tolist():
            cue = cues[at]
            gaps = np.where(lost["recording"] == cue["recording"], abs(lost["time"] - cue["time"]), np.inf)
            if gaps.min(initial=np.inf) <= self._clock.tolerance:
                cue["take"] = self._takes["number"][cue["index"]] = lost["take"][gaps.argmin()]
                lost = np.delete(lost, gaps.argmin())
            elif cue["time"] <= self._replayed * cue["pitch"] + 1e-6:
                cue["time"] = 0

    def _loudest(self, limit: int, first_new: int) -> Array:
        """`first_new` is the first take that this step can have begun, if it follows a rollback; else 0."""
        cues = self._clock.cues[: self._clock.counts[CUES]]
        if len(cues) > limit:
            cues = cues.take(np.argpartition(-cues["loudness"], limit)[:limit])
        if first_new:
            self._match_takes(cues, first_new)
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
