"""One QUIC connection: datagrams, and messages on its one stream, of which the first are the handshake."""

from __future__ import annotations

import collections
import struct
from collections.abc import Callable
from typing import Any

from aioquic.quic import events
from aioquic.quic.connection import QuicConnection

from serried.systems.network import wire
from serried.systems.network.errors import Malformed
from serried.systems.network.handshake import CodeCheck
from serried.systems.network.transport import Allowance

_HEAD = struct.Struct("<IB")  # A message's length and kind.
_OFFER, _PROOF, _DATA, _GOODBYE = range(4)
_LONGEST_UNPROVEN, _LONGEST_FROM_GUEST, _LONGEST_FROM_HOST = 2048, 4 << 20, 256 << 20
_MOST_MESSAGES, _MOST_DATAGRAMS = 8, 128
_HANDSHAKE_LIMIT, _LINGER, _PING_INTERVAL, _EAGER = 15.0, 3.0, 0.5, 1.0


class PeerConnection:
    """A `Connection` once `is_proven`. The host's has a `judge` of guesses, which may refuse them."""

    def __init__(
        self,
        quic: QuicConnection,
        code: str,
        lock: Any,
        now: float,
        judge: Callable[[bool], str] | None = None,
    ) -> None:
        self.quic, self._code, self._lock, self._judge = quic, code, lock, judge
        self.datagrams: collections.deque[bytes] = collections.deque(maxlen=_MOST_DATAGRAMS)
        self.messages: collections.deque[bytes] = collections.deque()
        self.ended, self.heard = "", now
        self.is_proven = self.is_finished = self.has_arrived = False
        self.allowance = Allowance(rate=4000, burst=4000) if judge else None  # Of packets.
        self.eager_until = now + _EAGER  # While messages are on their way, it is flushed at every poll.
        self._check: CodeCheck | None = None
        self._has_offer = self._has_stream = False
        self._buffer = bytearray()
        self._now = self._sent = now
        self._deadline = now + _HANDSHAKE_LIMIT
        self._unsent = 0  # Roughly, the bytes of datagrams that congestion control is holding back.

    def send_datagram(self, data: bytes) -> None:
        with self._lock:
            if not self.ended and self._unsent < 2 * wire.MAX_PACKET and self._has_room(len(data)):
                self.quic.send_datagram_frame(data)
                self._sent, self._unsent = self._now, self._unsent + len(data) + 64

    def _has_room(self, size: int) -> bool:
        return size <= (self.quic.get_datagram_frame_capacity() or -1)

    def send_message(self, data: bytes) -> None:
        with self._lock:
            self._send(_DATA, data)

    def _send(self, kind: int, data: bytes) -> None:
        if not (self.ended or self.quic.is_closing()):
            try:
                self.quic.send_stream_data(0, _HEAD.pack(len(data), kind) + data)
            except Exception:  # The peer has stopped the stream.
                self._drop("the stream has been closed")
            self.eager_until = self._now + _EAGER

    def end(self, reason: str) -> None:
        with self._lock:
            if not self.ended and self._has_stream:
                self._send(_GOODBYE, reason.encode(errors="replace")[:1000])
                self.ended, self._deadline = reason, self._now + _LINGER
            elif not self.ended:
                self._drop(reason)

    def _drop(self, reason: str) -> None:
        self.ended, self._deadline = self.ended or reason, self._now
        self.quic.close(reason_phrase=reason[:200])

    def receive(self, data: bytes, address: Any, now: float) -> None:
        self._now = now
        try:
            self.quic.receive_datagram(data, address, now)
        except Exception:  # Whatever a stranger makes the library raise, the game goes on.
            self.ended, self.is_finished = self.ended or "a packet was damaged", True
        self._handle_events()

    def keep_time(self, now: float) -> None:
        self._now = now
        if (timer := self.quic.get_timer()) is not None and timer <= now:
            self.quic.handle_timer(now)
            self._handle_events()
        if (self.ended or not self.is_proven) and now > self._deadline:
            self._drop("the handshake took too long")
        elif self.is_proven and not self.ended and now - self._sent > _PING_INTERVAL:
            self.send_datagram(b"")  # Unlike a ping, it shows the other end that this one is there.
            self._sent = self.eager_until = now

    def outgoing(self, now: float) -> list[bytes]:
        if packets := [data for data, _ in self.quic.datagrams_to_send(now)]:
            self._unsent = max(self._unsent - sum(len(each) + 64 for each in packets), 0)
        self.is_finished |= self.quic.is_closing()
        if self.is_finished:
            self._handle_events()
            self.ended = self.ended or "the connection was closed"
        return packets

    def _handle_events(self) -> None:
        try:
            while (event := self.quic.next_event()) is not None:
                if isinstance(event, events.ConnectionTerminated):
                    reason = "nothing has been heard from the other end"
                    if event.reason_phrase not in ("Idle timeout", "Handshake timeout"):
                        reason = wire.printable(event.reason_phrase) or "the connection was closed"
                    self.ended, self.is_finished = self.ended or reason, True
                    continue
                self.heard = self._now
                if isinstance(event, events.HandshakeCompleted) and self._judge is None:
                    self._check, self._has_stream = (
                        CodeCheck(self._code, event.peer_certificates[0], False),
                        True,
                    )
                    self._send(_OFFER, self._check.offer)
                elif isinstance(event, events.DatagramFrameReceived) and self.is_proven and event.data:
                    self.datagrams.append(event.data)
                elif isinstance(event, events.StreamDataReceived) and not self.ended:
                    self._read(event)
        except Malformed as error:
            self._drop(str(error))

    def _read(self, event: events.StreamDataReceived) -> None:
        if event.stream_id:
            raise Malformed("there is only one stream")
        buffer, self._has_stream, self.eager_until = self._buffer, True, self._now + _EAGER
        buffer += event.data
        while len(buffer) >= _HEAD.size and not self.ended:
            length, kind = _HEAD.unpack_from(buffer)
            longest = _LONGEST_FROM_GUEST if self._judge else _LONGEST_FROM_HOST
            if length > (longest if self.is_proven else _LONGEST_UNPROVEN):
                raise Malformed("a message is too long")
            if len(buffer) < (end := _HEAD.size + length):
                return
            data = bytes(buffer[_HEAD.size : end])
            del buffer[:end]
            self._take(kind, data)

    def _take(self, kind: int, data: bytes) -> None:
        if kind == _GOODBYE:
            self._drop(wire.printable(data.decode(errors="replace")) or "the connection was closed")
        elif kind == _DATA and self.is_proven and len(self.messages) < _MOST_MESSAGES:
            self.messages.append(data)
        elif kind == _OFFER and not self._has_offer:
            check = self._check = self._check or CodeCheck(
                self._code, self.quic.configuration.certificate, True
            )
            check.take_offer(data)
            self._has_offer = True
            self._send(*((_OFFER, check.offer) if self._judge else (_PROOF, check.proof)))
        elif kind == _PROOF and self._check and self._has_offer and not self.is_proven:
            is_right = self._check.accepts(data)
            if self._judge and (refusal := self._judge(is_right)):
                return self.end(refusal)
            if not is_right:
                return self.end("the host does not know the code")
            self.is_proven = True
            if self._judge:
                self._send(_PROOF, self._check.proof)
        else:
            raise Malformed("a message came out of turn")
