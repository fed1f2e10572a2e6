"""Rollback itself: stepping on predicted inputs, and again when they were wrong. It knows no network."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from serried.ecs import NO_ENTITY, EntityId, Read, World, i32, message
from serried.ecs.plugin import Addressed, WorldHistory
from serried.systems.audio import Listener
from serried.systems.input import Input, Player
from serried.systems.input.sharing import LocalInput, SharedInput, replaying, share, take_local_input
from serried.systems.network.actions import ABSENT, AT_REST, SharedActions
from serried.systems.network.simulation import Simulation
from serried.systems.network.streams import TickStream
from serried.systems.storage.storage import Storage, held_writes_of
from serried.systems.transform.interpolation import Interpolation

_NO_WINDOW = 1 << 20  # In which the cameras of other machines' players draw.


@message
class PlayerJoined(Addressed):
    """Delivered on every machine in the first tick in which a player takes part."""

    number: i32 = 0


@message
class PlayerLeft(Addressed):
    """Delivered on every machine in the first tick that a player misses."""

    number: i32 = 0


class Rules(NamedTuple):
    """The host's, which go for everyone."""

    players: int
    delay: int
    max_rollback: int


class _BeforeTick(NamedTuple):
    """The state before a tick."""

    digest: int
    kept: Any
    present: tuple[int, ...]  # In the tick before.


class Timeline:
    """`tick` steps have been taken. Those before `confirmed` had everyone's true input, and are final."""

    def __init__(
        self,
        simulation: Simulation,
        actions: SharedActions,
        rules: Rules,
        dt: float,
        unhashed: Collection[str],
        first: int = 0,
        present: tuple[int, ...] = (),
    ) -> None:
        self.simulation, self.actions, self.rules, self.unhashed, self._dt = (
            simulation,
            actions,
            rules,
            unhashed,
            dt,
        )
        self.streams = [TickStream(first) for _ in range(rules.players)]
        self.tick = self.confirmed = self._oldest = first
        self.present = present
        self.watched: int | None = None  # The player whose camera alone is shown.
        self.repeated, self._predicted = 0, functools.lru_cache(64)(actions.predicted)
        self._used: dict[int, tuple[bytes, ...]] = {}
        self._local: dict[int, LocalInput] = {}
        self._moments: dict[int, _BeforeTick] = {}
        self._enter_world()

    def _enter_world(self) -> None:
        self.world: World = self.simulation.world
        self.devices = self.world.resource(Input)
        self._history = WorldHistory(self.world, self.unhashed)
        self._writes = held_writes_of(
            self.world.resource(Storage) if self.world.has_resource(Storage) else None
        )
        self._writes.commit_before(self.tick)
        crossed = self._moments.get(self.tick)
        self._mark()
        if crossed:  # A guest may have sent it already.
            self._moments[self.tick] = self._moments[self.tick]._replace(digest=crossed.digest)

    def _mark(self) -> None:
        self._moments[self.tick] = _BeforeTick(
            self._history.mark(self.tick), self.simulation.keep(), self.present
        )

    @property
    def known(self) -> int:
        """Everyone's input is here for the ticks before this."""
        return min(stream.end for stream in self.streams)

    def digest(self, tick: int) -> int:
        """Of the state after so many ticks."""
        return self._moments[tick].digest

    def can_rewind_to(self, tick: int) -> bool:
        return tick in self._history

    def awaited(self) -> list[int]:
        """The players without whose input the next step cannot be taken."""
        needed = self.tick if self.simulation.is_at_barrier else self.tick + 1 - self.rules.max_rollback
        return [number for number, stream in enumerate(self.streams) if stream.end < max(needed, 1)]

    def _inputs(self, tick: int) -> tuple[bytes, ...]:
        def one(number: int, stream: TickStream) -> bytes:
            if tick < stream.end:
                return stream[tick]
            if stream.end > stream.first:
                return self._predicted(stream[stream.end - 1])
            return AT_REST if number in self.present else ABSENT

        return tuple(one(*each) for each in enumerate(self.streams))

    def step(self, is_drawn: bool = False) -> None:
        """A new one. If `is_drawn`, frames are about to be drawn between it and the last."""
        if is_drawn:
            Interpolation.of(self.world).remember(self.world)
        self._local[self.tick] = take_local_input(self.devices)
        self._step()

    def _step(self) -> None:
        world, before = self.world, self.present
        frames = self._used[self.tick] = self._inputs(self.tick)
        self.present = tuple(number for number, frame in enumerate(frames) if frame)
        for number in sorted({*before} ^ {*self.present}):
            world.send(PlayerLeft(number) if number in before else PlayerJoined(number))
        self._show_own_view()
        share(self.devices, SharedInput(self.actions.names, [*map(self.actions.states, frames)]))
        self._writes.tick = self.tick
        try:
            self.simulation.step(self._dt)
        finally:
            share(self.devices, None)
            self._writes.tick = None
        self.tick += 1
        self._mark()

    def _show_own_view(self) -> None:
        """There is a `Player` for each seat, and so eight at most."""
        world = self.world
        seats = [
            seat
            for ids, player in (() if self.watched is None else world.query(EntityId, Read[Player]))
            for seat in zip(
                *(c.tolist() for c in (ids, player.number, player.camera, player.window)), strict=True
            )
        ]
        own = {camera for _, number, camera, _ in seats if number == self.watched} - {NO_ENTITY}
        for entity, _, camera, window in seats:
            is_hidden = bool(own) and camera != NO_ENTITY and camera not in own
            if is_hidden != (window == _NO_WINDOW):
                world.write(entity, Player(window=_NO_WINDOW * is_hidden))
                if world.is_alive(camera) and world.has(camera, Listener):
                    (world.disable if is_hidden else world.enable)(camera, Listener)

    def settle(self) -> None:
        """Take again the steps whose inputs have turned out to be others, and confirm what is now final."""
        wrong = (tick for tick in range(self.confirmed, self.tick) if self._used[tick] != self._inputs(tick))
        if (first := next(wrong, None)) is not None:
            with self.visiting(first):
                pass
        self.confirm(min(self.known, self.tick))

    def confirm(self, tick: int) -> None:
        self.confirmed = tick
        self._writes.commit_before(tick)
        if tick == self.tick and self.simulation.is_at_barrier:
            self.simulation.cross_barrier()
            self._enter_world()

    @contextlib.contextmanager
    def visiting(self, tick: int) -> Iterator[None]:
        """Inside it, the world is as it was before an earlier tick. If that raises, it stays so."""
        world, goal = self.world, self.tick
        between = Interpolation.of(world)
        between.begin_correction(world)
        self.rewind(tick)
        yield
        while self.tick < goal and not self.simulation.is_at_barrier:
            self.repeat()
        between.end_correction(world)

    def rewind(self, tick: int) -> None:
        self.world.is_replaying = True
        try:
            self._history.rewind(tick)
        finally:
            self.world.is_replaying = False
        self.tick, (_, kept, self.present) = tick, self._moments[tick]
        self.simulation.rewind(kept)
        self._writes.drop_from(tick)

    def repeat(self, with_local_input: bool = True) -> None:
        self.world.is_replaying, self.repeated = True, self.repeated + 1
        try:
            with replaying(self.devices, self._local[self.tick] if with_local_input else None):
                self._step()
        finally:
            self.world.is_replaying = False

    def keep_writes(self) -> None:
        self._writes.commit_before(self.tick + 1)

    def abandon(self) -> None:
        """The ticks that are not confirmed never will be."""
        self._writes.drop_from(0)
        self._writes.tick = None

    def forget_before(self, marks: int, rest: int) -> None:
        """The marks before one tick, and the inputs and digests before another."""
        marks = min(marks, self.confirmed)
        self._history.forget_before(marks)
        for tick in range(self._oldest, oldest := min(marks, rest)):
            for each in self._used, self._local, self._moments:
                each.pop(tick, None)
        self._oldest = max(self._oldest, oldest)
        for stream in self.streams:
            stream.forget_before(oldest)
