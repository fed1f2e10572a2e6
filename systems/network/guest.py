"""A guest: it gets the host's state, catches up on final inputs alone, and then plays or watches."""

from __future__ import annotations

import contextlib
from typing import Any

from serried.ecs import NO_ENTITY
from serried.ecs.errors import SerriedError
from serried.ecs.plugin import WorldHistory
from serried.systems.network import wire
from serried.systems.network.differences import Mismatch, difference, parse_parts, shared_parts
from serried.systems.network.errors import Desync, Malformed, NetworkError
from serried.systems.network.peer import (
    KEPT_FOR_DESYNCS,
    MAX_BACKLOG,
    SEND_INTERVAL,
    Match,
    Peer,
    digest_bytes,
)
from serried.systems.network.streams import Exchange, Outgoing, TickStream
from serried.systems.network.timeline import Rules, Timeline
from serried.systems.network.transport import Connection, Transport

MAX_DELAY, MAX_ROLLBACK = 30, 60
_GAIN, _MOST_CHANGE = 0.02, 0.2  # Of its speed: for each tick that it is ahead of the host, and in all.
_SLACK = 8  # The ticks of input that it may have in hand, and not hurry.


class Guest(Peer):
    def __init__(self, transport: Transport, player: int | None, spectate: bool) -> None:
        super().__init__()
        self._transport = transport
        self._wishes: dict[str, Any] = {"player": player, "spectate": spectate}
        self._connection: Connection | None = None
        self._start, self._host_tick, self._next_send = -1, -1, 0.0
        self._is_ready = False

    def begin(self, match: Match) -> None:
        self._match = match
        state = WorldHistory(match.simulation.world, match.unhashed).mark(0), match.simulation.fingerprint()
        self._hello = wire.message_bytes(
            "hello", description=match.description(), state=state, **self._wishes
        )

    def obstacle(self) -> str:
        if (timeline := self.timeline) is None:
            return "connecting to the host" if self._connection is None else "waiting for the host's state"
        if not timeline.streams[0].end:
            return "waiting for the game to start"
        if self._start < 0:
            return "" if timeline.tick < timeline.known else "waiting for the host"
        return super().obstacle()

    def behind(self) -> int:
        if (timeline := self.timeline) is None:
            return 0
        others = (each.end for number, each in enumerate(timeline.streams) if number != self.player)
        return max(min(others) - timeline.tick - timeline.rules.delay - _SLACK * (self.player is None), 0)

    def step(self, is_drawn: bool) -> None:
        assert self.timeline is not None
        self.timeline.step(is_drawn)
        self._play(has_stepped=True)
        self.timeline.settle()

    def _play(self, has_stepped: bool) -> None:
        timeline, player = self.timeline, self.player
        if timeline and player is not None and 0 <= self._start <= timeline.streams[player].end:
            self._feed(player, timeline.devices if has_stepped else None)

    def receive(self) -> None:
        transport = self._transport
        transport.poll()
        if self._connection is None and transport.arrivals:
            self._connection = transport.arrivals.popleft()
            self._connection.send_message(self._hello)
        while (connection := self._connection) and connection.messages:
            try:
                self._read_message(
                    connection, *wire.parse_message(connection.messages.popleft(), wire.MAX_STATE)
                )
            except Desync:
                raise
            except (Malformed, SerriedError) as error:
                connection.end("it cannot use what the host sent")
                raise NetworkError(f"cannot use what the host sent: {error}") from None
        if (timeline := self.timeline) is None or connection is None:
            return
        exchange = self._exchange
        for packet in exchange.packets(transport.now()):
            try:
                self._read_packet(timeline, packet)
            except Malformed:
                exchange.dropped += 1
        self._play(has_stepped=False)
        timeline.settle()
        for tick in range(self._digests.end, timeline.confirmed + 1):
            self._digests.append(digest_bytes(timeline.digest(tick)))
        if (
            not self._is_ready
            and self._host_tick >= 0
            and self.behind() <= _SLACK >= timeline.known - timeline.tick
        ):
            self._is_ready = True
            connection.send_message(wire.message_bytes("ready"))
        ahead = exchange.ahead if self._start >= 0 else _SLACK / 2 - (timeline.known - timeline.tick)
        self.speed, self.dropped = 1 - min(max(_GAIN * ahead, -_MOST_CHANGE), _MOST_CHANGE), exchange.dropped
        held = min(each.held for each in exchange.outgoing.values())
        self._digests.forget_before(verified := exchange.outgoing[timeline.rules.players].held)
        timeline.forget_before(max(verified, timeline.confirmed - KEPT_FOR_DESYNCS), held)
        if timeline.confirmed - held > 2 * MAX_BACKLOG:
            connection.end("the host does not answer")

    def hear(self) -> None:
        self._transport.poll()
        for packet in self._exchange.packets(self._transport.now()) if self.timeline else ():
            self._exchange.accept(packet, packet.tick)

    def _read_message(self, connection: Connection, fields: dict[str, Any], attachment: bytes) -> None:
        if fields["kind"] == "welcome" and self.timeline is None:
            self._enter(connection, fields, attachment)
        elif fields["kind"] == "desync" and (timeline := self.timeline):
            tick = wire.whole(fields, "tick", 1, timeline.confirmed)
            mismatch = Mismatch(tick - 1, NO_ENTITY, "", "", "the states differ")
            if attachment and timeline.can_rewind_to(tick):
                theirs = parse_parts(attachment)
                timeline.rewind(tick)
                timeline.confirmed, ours = tick, shared_parts(timeline.world, timeline.unhashed)
                with contextlib.suppress(LookupError, TypeError, ValueError):  # Its parts may be anything.
                    mismatch = Mismatch(tick - 1, *difference(timeline.world, theirs, ours))
            self.desyncs.append(mismatch)
            connection.send_message(wire.message_bytes("difference", **mismatch._asdict()))
            connection.end("the states differ")
            raise Desync(f"this machine is out of step with the host, from {mismatch}", mismatch)
        else:
            raise Malformed("a message came out of turn")

    def _enter(self, connection: Connection, fields: dict[str, Any], state: bytes) -> None:
        match, players = self._match, wire.whole(fields, "players", 2, wire.MAX_PLAYERS)
        rules = Rules(
            players,
            wire.whole(fields, "delay", 1, MAX_DELAY),
            wire.whole(fields, "max_rollback", 0, MAX_ROLLBACK),
        )
        tick, listed = wire.whole(fields, "tick", 0, wire.MAX_TICK // 2), fields.get("present")
        present = tuple(each for each in range(players) if isinstance(listed, list) and each in listed)
        self.player = None if self._wishes["spectate"] else wire.whole(fields, "seat", 1, players - 1)
        match.actions.use_limits(fields.get("limits"))
        if state:
            match.simulation.from_bytes(state)
        self.timeline = Timeline(
            match.simulation, match.actions, rules, match.dt, match.unhashed, tick, present
        )
        self._exchange, self._digests = Exchange(connection, players + 1), TickStream(tick + 1)
        self._exchange.outgoing[players] = Outgoing(self._digests, tick + 1)

    def _read_packet(self, timeline: Timeline, packet: wire.InputPacket) -> None:
        """All of it, or none."""
        for run in packet.runs:
            if run.stream == timeline.rules.players:
                raise Malformed("the host sent digests")
            for frame in run.items:
                timeline.actions.states(frame)
        if self._start < 0 <= packet.start and self.player is not None:
            if packet.start < (own := timeline.streams[self.player]).end:
                raise Malformed("the start is in the past")
            self._start, self._exchange.outgoing[self.player] = packet.start, Outgoing(own, packet.start)
        for run in packet.runs:
            is_own = run.stream == self.player and self._start >= 0
            timeline.streams[run.stream].take_in(run, self._start if is_own else timeline.tick + MAX_BACKLOG)
        self._host_tick = max(self._host_tick, packet.tick)
        self._exchange.accept(packet, timeline.tick)

    def send(self) -> None:
        if (now := self._transport.now()) < self._next_send:
            return
        self._next_send = max(self._next_send + SEND_INTERVAL, now + SEND_INTERVAL / 2)
        if timeline := self.timeline:
            self._exchange.send(timeline.tick, [*(each.end for each in timeline.streams), timeline.tick])
        self._transport.flush()

    def check_alive(self) -> None:
        timeline = self.timeline
        if self._connection and (reason := self._connection.ended):
            if timeline is None:
                raise NetworkError(f"cannot join: {reason}")
            if timeline.tick >= timeline.known:
                raise NetworkError(f"the connection to the host has ended: {reason}")

    def has_delivered(self) -> bool:
        if not (self.timeline and self._connection) or self._connection.ended or self._start < 0:
            return True
        return self._exchange.outgoing[self.player or 0].held >= self.timeline.confirmed

    def leave(self) -> None:
        for connection in (*filter(None, [self._connection]), *self._transport.arrivals):
            connection.end("it has left")
