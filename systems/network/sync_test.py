"""Rolling back at every tick on one machine, as GGPO's sync test does, to find hidden state."""

from __future__ import annotations

from serried.systems.input import Player
from serried.systems.network.differences import (
    Attribute,
    Key,
    Mismatch,
    StatePart,
    attribute_difference,
    difference,
    shared_parts,
)
from serried.systems.network.errors import Desync
from serried.systems.network.peer import Match, Peer
from serried.systems.network.timeline import Rules, Timeline

_ADVICE = (
    "Something that decides it is not in the world: look for a global, an attribute, `random`, the time of "
    "day, or a key that is read in place of an action"
)


class SyncTest(Peer):
    timeline: Timeline
    player = 0

    def __init__(self, rules: Rules) -> None:
        super().__init__()
        self._rules = rules
        self._first_runs: dict[int, tuple[int, dict[Key, StatePart]]] = {}
        self._attributes: tuple[int, list[Attribute]] = -1, []  # After the latest tick, when it was repeated.

    def begin(self, match: Match) -> None:
        self.timeline = Timeline(match.simulation, match.actions, self._rules, match.dt, match.unhashed)
        for player in range(self._rules.players):
            self._feed(player, None)

    def leave(self) -> None:
        """Every input here is true."""
        if self.timeline:
            self.timeline.keep_writes()

    def obstacle(self) -> str:
        return ""

    def step(self, is_drawn: bool) -> None:
        timeline = self.timeline
        timeline.step(is_drawn)
        world, devices, goal = timeline.world, timeline.devices, timeline.tick
        seats = {
            each.number: each for each in (world.read(e, Player) for e in world.query(Player).ids().tolist())
        }
        for player in range(self._rules.players):
            self._feed(player, devices.of(seats[player]) if player in seats else None if player else devices)
        self._first_runs[goal] = timeline.digest(goal), shared_parts(world, timeline.unhashed)
        with timeline.visiting(timeline.confirmed):
            while timeline.tick < goal:
                timeline.repeat(with_local_input=False)
                self._check(is_thorough=timeline.tick == goal)
                self._check_attributes(is_latest=timeline.tick == goal)
        timeline.confirm(
            goal
            if timeline.simulation.is_at_barrier
            else max(goal + 1 - self._rules.max_rollback, timeline.confirmed)
        )
        timeline.forget_before(timeline.confirmed, timeline.confirmed)
        self._first_runs = {
            tick: each for tick, each in self._first_runs.items() if tick > timeline.confirmed
        }

    def _check(self, is_thorough: bool) -> None:
        """A thorough check does not trust the digest, and so also finds a write that no watch heard of."""
        timeline = self.timeline
        digest, before = self._first_runs[timeline.tick]
        if (is_same := digest == timeline.digest(timeline.tick)) and not is_thorough:
            return
        now = shared_parts(timeline.world, timeline.unhashed)
        if not is_same or {k: v.digest for k, v in before.items()} != {k: v.digest for k, v in now.items()}:
            self._fail(Mismatch(timeline.tick - 1, *difference(timeline.world, before, now)))

    def _check_attributes(self, is_latest: bool) -> None:
        """Between two repeats, since drawing and this machine's own devices may affect a first run's."""
        (tick, before), timeline = self._attributes, self.timeline
        if is_latest:
            self._attributes = timeline.tick, timeline.simulation.attributes()
        elif tick == timeline.tick and before != (now := timeline.simulation.attributes()):
            self._fail(Mismatch(tick - 1, *attribute_difference(before, now)))

    def _fail(self, mismatch: Mismatch) -> None:
        self.desyncs.append(mismatch)
        raise Desync(f"a step gave another result when it was taken again: {mismatch}. {_ADVICE}", mismatch)
