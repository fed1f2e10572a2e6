"""The host: player 0, who relays everyone's inputs, and alone decides who is in the game at which tick."""

from __future__ import annotations

import logging
from typing import Any

from serried.ecs import NO_ENTITY
from serried.ecs.errors import SerriedError
from serried.systems.network import wire
from serried.systems.network.actions import ABSENT, AT_REST
from serried.systems.network.differences import Mismatch, parts_bytes, shared_parts
from serried.systems.network.errors import Malformed
from serried.systems.network.peer import (
    KEPT_FOR_DESYNCS,
    MAX_BACKLOG,
    SEND_INTERVAL,
    Match,
    Peer,
    digest_bytes,
)
from serried.systems.network.simulation import disagreement
from serried.systems.network.streams import Exchange, Outgoing
from serried.systems.network.timeline import Rules, Timeline
from serried.systems.network.transport import Connection, Transport

_log = logging.getLogger("serried")
_LEAD_IN = 0.5  # Seconds between a joiner's catching up and its first tick, for the news to reach it.
_SEAT_WAIT, _SILENCE = 4.0, 2.0  # A joiner waits so long for the seat of one who has been silent so long.
_JOINING_LIMIT, _STALL_LIMIT = 180.0, 60.0
_MOST_DESYNCS = 64


class _Member:
    def __init__(self, connection: Connection, streams: int, now: float) -> None:
        self.connection, self.exchange = connection, Exchange(connection, streams)
        self.since = now  # When it connected, said hello, or last let the game move.
        self.hello: dict[str, Any] | None = None
        self.is_welcome = self.is_ready = False
        self.seat: int | None = None
        self.start = -1  # The first tick that it plays.
        self.verified = 0  # Its digests before this are the same as the host's.
        self.desync: int | None = None


class Host(Peer):
    timeline: Timeline
    player = 0

    def __init__(self, transport: Transport, rules: Rules, start_with: int, spectators: int) -> None:
        super().__init__()
        self._transport, self._rules, self._start_with, self._spectators = (
            transport,
            rules,
            start_with,
            spectators,
        )
        self._members: list[_Member] = []
        self._has_started, self._next_send = False, 0.0

    def begin(self, match: Match) -> None:
        self._description, self._dt = match.description(), match.dt
        self.timeline = Timeline(match.simulation, match.actions, self._rules, match.dt, match.unhashed)
        self._first_state = [self.timeline.digest(0), match.simulation.fingerprint()]

    def _seated(self) -> dict[int, _Member]:
        return {each.seat: each for each in self._members if each.seat is not None}

    def _missing(self) -> int:
        return self._start_with - 1 - sum(each.start >= 0 for each in self._members)

    def obstacle(self) -> str:
        if not self._has_started:
            return f"waiting for {self._missing()} more to join"
        return super().obstacle()

    def step(self, is_drawn: bool) -> None:
        self.timeline.step(is_drawn)
        self._feed(0, self.timeline.devices)
        self._fill_empty_seats()
        self.timeline.settle()

    def _fill_empty_seats(self) -> None:
        playing = {each.seat for each in self._members if each.start >= 0}
        for seat in {*range(1, self._rules.players)} - playing:
            self.timeline.streams[seat].fill(self.timeline.tick + self._rules.delay, ABSENT)

    def receive(self) -> None:
        transport, timeline = self._transport, self.timeline
        transport.poll()
        now, digests = transport.now(), list[tuple[_Member, wire.Run]]()
        while transport.arrivals:
            self._members.append(_Member(transport.arrivals.popleft(), self._rules.players + 1, now))
        for member in self._members:
            self._read_messages(member, now)
            for packet in member.exchange.packets(now) if member.is_welcome else ():
                try:
                    self._read_packet(member, packet)
                except Malformed:
                    member.exchange.dropped += 1
                else:
                    digests += [(member, run) for run in packet.runs if run.stream == self._rules.players]
            self.dropped, member.exchange.dropped = self.dropped + member.exchange.dropped, 0
            self._check_patience(member, now)
        self._part_with_ended()
        if not self._has_started and self._missing() <= 0:
            self._has_started = True
            self._feed(0, None)
        if self._has_started:
            self._fill_empty_seats()
        timeline.settle()
        for member, run in digests:
            self._compare(member, run)
        for member in list(self._members):
            if member.hello is not None and not (member.is_welcome or member.connection.ended):
                self._admit(member, member.hello, now)
        welcome = [each for each in self._members if each.is_welcome]
        verified = min((each.verified for each in welcome), default=timeline.confirmed)
        held = [
            out.held for each in welcome for out in each.exchange.outgoing.values() if out.held < out.stop
        ]
        timeline.forget_before(max(verified, timeline.confirmed - KEPT_FOR_DESYNCS), min([verified, *held]))

    def hear(self) -> None:
        self._transport.poll()
        for member in self._members:
            for packet in member.exchange.packets(self._transport.now()):
                member.exchange.accept(packet, self.timeline.tick)

    def _part_with_ended(self) -> None:
        for member in [each for each in self._members if each.connection.ended]:
            self._members.remove(member)
            if member.seat is not None:
                _log.info("player %d has gone: %s", member.seat, member.connection.ended)
            if member.desync is not None:
                self._note_desync(member, {"description": "the states differ"})

    def _read_messages(self, member: _Member, now: float) -> None:
        connection = member.connection
        try:
            while connection.messages:
                match (fields := wire.parse_message(connection.messages.popleft())[0])["kind"]:
                    case "hello" if member.hello is None:
                        member.hello, member.since = fields, now
                    case "ready" if member.is_welcome and not member.is_ready:
                        member.is_ready, member.since = True, now
                        self._give_start(member)
                    case "difference" if member.desync is not None:
                        self._note_desync(member, fields)
                        connection.end("the states differ")
                    case _:
                        raise Malformed("a message came out of turn")
        except Malformed as error:
            connection.messages.clear()
            connection.end(str(error))

    def _give_start(self, member: _Member) -> None:
        if member.seat is not None and member.desync is None:
            stream = self.timeline.streams[member.seat]
            if self._has_started:
                stream.fill(stream.end + round(_LEAD_IN / self._dt), ABSENT)
            else:
                stream.fill(self._rules.delay, AT_REST)
            member.start = member.exchange.outgoing[member.seat].stop = stream.end

    def _read_packet(self, member: _Member, packet: wire.InputPacket) -> None:
        """All of it, or none."""
        timeline, rules = self.timeline, self._rules
        frames = [run for run in packet.runs if run.stream != rules.players]
        for run in frames:
            if run.stream != member.seat or member.start < 0 or ABSENT in run.items:
                raise Malformed("a guest sent inputs that are not its own")
            for frame in run.items:
                timeline.actions.states(frame)
        for run in frames:
            horizon = max(timeline.tick, member.start) + 2 * rules.delay + rules.max_rollback + 1
            timeline.streams[run.stream].take_in(run, horizon)
        member.exchange.accept(packet, timeline.tick)

    def _check_patience(self, member: _Member, now: float) -> None:
        timeline, outgoing = self.timeline, member.exchange.outgoing.values()
        held = [member.verified, *(each.held for each in outgoing if each.held < each.stop)]
        if member.is_welcome and timeline.tick - min(held) > MAX_BACKLOG:
            member.connection.end("it has fallen too far behind")
        elif not member.is_ready or member.desync is not None:
            if now - member.since > _JOINING_LIMIT:
                member.connection.end(f"it has not caught up in {_JOINING_LIMIT:.0f} seconds")
        elif not self._has_started or member.seat not in timeline.awaited():
            member.since = now
        elif now - member.since > _STALL_LIMIT:
            member.connection.end(f"it has held the game up for {_STALL_LIMIT:.0f} seconds")

    def _admit(self, member: _Member, hello: dict[str, Any], now: float) -> None:
        seated, wanted = self._seated(), hello.get("player")
        if problem := disagreement(self._description, hello.get("description")):
            return member.connection.end(problem)
        if hello.get("spectate"):
            if sum(each.is_welcome and each.seat is None for each in self._members) >= self._spectators:
                return member.connection.end("there is no room for another spectator")
            return self._welcome(member, hello)
        if not (seats := [seat for seat in range(1, self._rules.players) if wanted in (None, seat)]):
            return member.connection.end(f"a guest's number is from 1 to {self._rules.players - 1}")
        if free := [seat for seat in seats if seat not in seated]:
            member.seat = free[0]
            return self._welcome(member, hello)
        # One who comes back after a crash may be here before their old connection has timed out.
        if silent := [seated[seat] for seat in seats if now - seated[seat].connection.heard > _SILENCE]:
            silent[0].connection.end("it fell silent, and another took its place")
        elif now - member.since > _SEAT_WAIT:
            member.connection.end("the game is full" if wanted is None else f"player {wanted} is in the game")

    def _welcome(self, member: _Member, hello: dict[str, Any]) -> None:
        timeline, state = self.timeline, b""
        tick, present, problem = timeline.confirmed, timeline.present, ""
        if tick or hello.get("state") != self._first_state:
            with timeline.visiting(tick):
                present = timeline.present
                try:
                    state = timeline.simulation.to_bytes()
                except SerriedError as error:
                    problem = f"the host cannot save its state: {error}"
        if problem:
            _log.warning("%s", problem)
            return member.connection.end(problem)
        facts = {"seat": member.seat, "tick": tick, "present": present, "limits": timeline.actions.limits}
        member.connection.send_message(wire.message_bytes("welcome", state, **facts, **self._rules._asdict()))
        member.exchange.outgoing = {n: Outgoing(stream, tick) for n, stream in enumerate(timeline.streams)}
        member.is_welcome, member.verified = True, tick + 1

    def _compare(self, member: _Member, run: wire.Run) -> None:
        timeline = self.timeline
        for tick, theirs in enumerate(run.items, run.first):
            if tick != member.verified or tick > timeline.confirmed or member.desync is not None:
                continue
            if theirs == digest_bytes(timeline.digest(tick)):
                member.verified += 1
                continue
            parts, member.desync, member.since, member.start = b"", tick, self._transport.now(), -1
            if timeline.can_rewind_to(tick):
                with timeline.visiting(tick):
                    parts = parts_bytes(shared_parts(timeline.world, timeline.unhashed))
            member.connection.send_message(wire.message_bytes("desync", parts, tick=tick))

    def _note_desync(self, member: _Member, fields: dict[str, Any]) -> None:
        assert member.desync is not None
        entity = found if type(found := fields.get("entity")) is int else NO_ENTITY
        words = (wire.printable(fields.get(name, "")) for name in ("component", "field", "description"))
        mismatch, member.desync = Mismatch(member.desync - 1, entity, *words), None
        self.desyncs[:] = [*self.desyncs, mismatch][-_MOST_DESYNCS:]
        who = "a spectator" if member.seat is None else f"player {member.seat}"
        _log.warning("%s is out of step, and has been dropped: %s", who, mismatch)

    def send(self) -> None:
        if (now := self._transport.now()) < self._next_send:
            return
        self._next_send = max(self._next_send + SEND_INTERVAL, now + SEND_INTERVAL / 2)
        ends = [stream.end for stream in self.timeline.streams]
        for member in self._members:
            if member.is_welcome and member.desync is None:
                member.exchange.send(self.timeline.tick, [*ends, member.verified], member.start)
        self._transport.flush()

    def has_delivered(self) -> bool:
        ready = (
            each
            for each in self._members
            if each.is_ready and each.desync is None and not each.connection.ended
        )
        outgoing = (out for each in ready for out in each.exchange.outgoing.values())
        return all(each.held >= min(each.end, self.timeline.confirmed) for each in outgoing)

    def leave(self) -> None:
        for connection in (*(each.connection for each in self._members), *self._transport.arrivals):
            connection.end("the host has left")
