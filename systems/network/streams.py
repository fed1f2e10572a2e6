"""Items by tick, and getting them to a peer in packets that may be lost."""

from __future__ import annotations

import collections
from collections.abc import Iterator

from serried.systems.network import wire
from serried.systems.network.errors import Malformed
from serried.systems.network.transport import Allowance, Connection

_COPIES = 3  # Each item goes in so many packets running, so that a lost one costs no round trip.
_PATIENCE = 4  # After so many packets with no news from the peer, all that it lacks is sent again.
_RUN_BYTES = wire.MAX_PACKET - 120  # The rest is for the largest head.
_SMOOTHING = 0.1


class TickStream:
    def __init__(self, first: int = 0) -> None:
        self.first = self.end = first
        self._items: list[bytes] = []

    def __getitem__(self, tick: int) -> bytes:
        return self._items[tick - self.first]

    def append(self, item: bytes) -> None:
        self._items.append(item)
        self.end += 1

    def fill(self, end: int, item: bytes) -> None:
        while self.end < end:
            self.append(item)

    def take_in(self, run: wire.Run, end: int) -> None:
        """What is new in it, before `end`. After a gap nothing is taken, and the sender comes back to it."""
        if run.first <= self.end:
            for item in run.items[self.end - run.first : max(end - run.first, 0)]:
                self.append(item)

    def forget_before(self, tick: int) -> None:
        """The last always stays."""
        if (count := min(tick, self.end - 1) - self.first) > 0:
            del self._items[:count]
            self.first += count


class Outgoing:
    """How far a peer has got in one stream."""

    def __init__(self, stream: TickStream, held: int) -> None:
        self.stream, self.held = stream, held
        self.stop = wire.MAX_TICK  # Nothing from here on is sent.
        self._ends = collections.deque([held], _COPIES)
        self._unanswered = 0

    @property
    def end(self) -> int:
        return min(self.stream.end, self.stop)

    def acknowledge(self, held: int) -> None:
        if (held := min(held, self.end)) > self.held:
            self.held, self._unanswered = held, 0

    def next_run(self, number: int) -> wire.Run:
        self._unanswered = self._unanswered + 1 if self.held < self.end else 0
        first = self.held if self._unanswered > _PATIENCE else max(self.held, self._ends[0])
        run, room = wire.Run(number, first, []), _RUN_BYTES
        for tick in range(first, min(self.end, first + wire.MAX_RUN)):
            if (room := room - len(self.stream[tick]) - 2) < 0:
                break
            run.items.append(self.stream[tick])
        self._ends.append(first + len(run.items))
        return run


class Exchange:
    """The packets to and from one peer. As in GGPO, each end says how far ahead it seems to itself to be.
    The delay is in both figures, so half their difference is how far apart the clocks are.
    """

    def __init__(self, connection: Connection, streams: int) -> None:
        self.connection, self._streams = connection, streams
        self.outgoing: dict[int, Outgoing] = {}
        self.dropped = 0
        self._allowance = Allowance(rate=500, burst=500)
        self._latest, self._lead, self._their_lead = -1, 0.0, 0.0

    @property
    def ahead(self) -> float:
        """Of the peer, in ticks."""
        return (self._lead - self._their_lead) / 2

    def packets(self, now: float) -> Iterator[wire.InputPacket]:
        """Those that are well formed, and not too frequent."""
        for _ in range(len(waiting := self.connection.datagrams)):
            data = waiting.popleft()
            try:
                if not self._allowance.take(now):
                    raise Malformed("packets come too often")
                packet = wire.parse_packet(data, self._streams)
            except Malformed:
                self.dropped += 1
            else:
                yield packet

    def accept(self, packet: wire.InputPacket, tick: int) -> None:
        for number, each in self.outgoing.items():
            each.acknowledge(packet.held[number])
        if packet.tick >= self._latest:
            lead = tick - packet.tick
            is_jump = abs(lead - self._lead) > 16  # As when a joiner catches up.
            self._lead += (lead - self._lead) * (1 if is_jump else _SMOOTHING)
            self._latest, self._their_lead = packet.tick, packet.lead / 16

    def send(self, tick: int, held: list[int], start: int = -1) -> None:
        runs = [run for n, each in sorted(self.outgoing.items()) if (run := each.next_run(n)).items]
        lead = min(max(round(16 * self._lead), -wire.MAX_TICK), wire.MAX_TICK)
        for data in wire.packet_bytes(wire.InputPacket(tick, lead, start, held, runs)):
            self.connection.send_datagram(data)
