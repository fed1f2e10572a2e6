"""The real `Transport`: QUIC, by aioquic, on one UDP socket. Only a game that hosts or joins imports it."""

from __future__ import annotations

import collections
import contextlib
import functools
import ipaddress
import os
import socket
import ssl
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from aioquic.buffer import Buffer
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.packet import QuicPacketType, encode_quic_retry, pull_quic_header
from aioquic.quic.retry import QuicRetryTokenHandler

from serried.systems.network import wire
from serried.systems.network.errors import NetworkError
from serried.systems.network.handshake import new_certificate
from serried.systems.network.quic_connection import PeerConnection
from serried.systems.network.transport import Allowance, Connection

_PACKET_SIZE, _IP_AND_UDP = 1200, 28
_MOST_READS = 1024  # In one poll.
_MOST_CONNECTIONS, _MOST_UNPROVEN, _MOST_UNPROVEN_EACH, _MOST_ADDRESSES = 64, 24, 8, 1024
_DIAL_LIMIT, _REDIAL = 20.0, 1.0  # A host may start a little after its guests.
_IDLE = 0.1  # After so long with no poll, as while a game compiles or loads, a thread does the polling.


def open_socket(address: str, port: int, is_host: bool) -> tuple[socket.socket, Any]:
    """And the address as the system spells it."""
    try:
        found = socket.getaddrinfo(address, port, type=socket.SOCK_DGRAM)
        family, _, _, _, place = min(found, key=lambda each: each[0] != socket.AF_INET)
        with contextlib.ExitStack() as unless_it_works:
            opened = unless_it_works.enter_context(socket.socket(family, socket.SOCK_DGRAM))
            opened.setblocking(False)
            opened.bind(place) if is_host else opened.connect(place)
            unless_it_works.pop_all()
    except (OSError, UnicodeError) as error:
        raise NetworkError(
            f"cannot {'listen on' if is_host else 'reach'} {address}:{port}: {error}"
        ) from None
    return opened, place


class QuicTransport:
    """A host, unless it is given the address of one."""

    def __init__(
        self,
        link: Any,
        code: str,
        timeout: float,
        host: Any = None,
        now: Callable[[], float] = time.monotonic,
    ) -> None:
        self._socket, self._code, self._host, self._clock = link, code, host, now
        self.arrivals: collections.deque[Connection] = collections.deque()
        self.port: int = link.getsockname()[1]
        self.bytes_sent = self.bytes_received = 0
        self._configuration = QuicConfiguration(
            alpn_protocols=["serried"],
            is_client=host is not None,
            idle_timeout=timeout,
            max_datagram_frame_size=wire.MAX_PACKET + 16,
            max_datagram_size=_PACKET_SIZE,
            verify_mode=ssl.CERT_NONE,  # No authority has signed it. `handshake` ties it to the code instead.
        )
        self._connections: dict[Any, PeerConnection] = {}
        self._lock, self._closed, self._polled = threading.RLock(), threading.Event(), now()
        self._dial_until, self._dialled = now() + _DIAL_LIMIT, now()
        if host is None:
            self._configuration.certificate, self._configuration.private_key = new_certificate()
            self._configuration.max_data = self._configuration.max_stream_data = 1 << 15
            self._tokens = QuicRetryTokenHandler()
            self._retries, self._handshakes = Allowance(rate=500, burst=500), Allowance(rate=5, burst=24)
            self._all_guesses, self._guesses = Allowance(rate=0.5, burst=30), dict[str, Allowance]()
        else:
            self._dial()

    def keep_alive(self) -> None:
        """Start the thread, which ends with the transport."""
        arguments = weakref.ref(self), self._closed
        threading.Thread(target=_poll_while_idle, args=arguments, name="serried network", daemon=True).start()

    def now(self) -> float:
        return self._clock()

    def wait(self) -> None:
        time.sleep(0.002)

    def _dial(self) -> None:
        quic, self._dialled = QuicConnection(configuration=self._configuration), self.now()
        quic.connect(self._host, self._dialled)
        self._connections[self._host] = PeerConnection(quic, self._code, self._lock, self._dialled)

    def poll(self) -> None:
        with self._lock:
            if self._closed.is_set():
                return
            now = self._polled = self.now()
            for _ in range(_MOST_READS):
                try:
                    data, address = self._socket.recvfrom(2048)
                except BlockingIOError:
                    break
                except OSError:  # News that an earlier packet found no one listening.
                    continue
                self.bytes_received += len(data) + _IP_AND_UDP
                connection = self._connections.get(address) or self._answer(data, address, now)
                if connection and (connection.allowance is None or connection.allowance.take(now)):
                    connection.receive(data, address, now)
            if self._host and not self.bytes_received and self._connections and now > self._dialled + _REDIAL:
                if now < self._dial_until:
                    self._dial()
                else:
                    self._connections[self._host].end("no host answers at that address and port")
            for address, connection in list(self._connections.items()):
                connection.keep_time(now)
                if now <= connection.eager_until or connection.ended or not connection.is_proven:
                    self._flush(address, connection, now)
                if not connection.has_arrived and (connection.is_proven or (self._host and connection.ended)):
                    connection.has_arrived = True
                    self.arrivals.append(connection)

    def _answer(self, data: bytes, address: Any, now: float) -> PeerConnection | None:
        """A stranger first has to show, by a QUIC retry, that it receives at the address that it gives."""
        if self._host or len(data) < _PACKET_SIZE or not self._retries.take(now):
            return None
        try:
            header = pull_quic_header(
                Buffer(data=data), host_cid_length=self._configuration.connection_id_length
            )
            version, theirs = header.version, header.destination_cid
            if (
                header.packet_type != QuicPacketType.INITIAL
                or version not in self._configuration.supported_versions
            ):
                return None
            if not header.token:
                ours = os.urandom(8)
                token = self._tokens.create_token(
                    address=address,
                    original_destination_connection_id=theirs,
                    retry_source_connection_id=ours,
                    now=now,
                )
                self._send(encode_quic_retry(version, ours, header.source_cid, theirs, token), address)
                return None
            original = self._tokens.validate_token(
                address=address, destination_cid=theirs, token=header.token, now=now
            )
        except ValueError:
            return None
        unproven = [_site_of(place) for place, each in self._connections.items() if not each.is_proven]
        is_crowded = (
            len(unproven) >= _MOST_UNPROVEN or unproven.count(_site_of(address)) >= _MOST_UNPROVEN_EACH
        )
        is_crowded |= max(len(self._connections), len(self.arrivals)) >= _MOST_CONNECTIONS
        if is_crowded or not self._handshakes.take(now):
            return None
        quic = QuicConnection(
            configuration=self._configuration,
            original_destination_connection_id=original,
            retry_source_connection_id=theirs,
        )
        judge = functools.partial(self._judge, _site_of(address))
        self._connections[address] = PeerConnection(quic, self._code, self._lock, now, judge)
        return self._connections[address]

    def _judge(self, site: str, is_right: bool) -> str:
        """Past the limit even the right code is refused, so that a guess then tells nothing."""
        now, own = self.now(), self._guesses.get(site) or Allowance(rate=0.1, burst=5)
        if not (own.has_any(now) and self._all_guesses.has_any(now)):
            return "too many wrong codes have been tried; wait a minute"
        if is_right:
            return ""
        if len(self._guesses) >= _MOST_ADDRESSES:
            del self._guesses[next(iter(self._guesses))]
        self._guesses[site] = own
        own.take(now)
        self._all_guesses.take(now)
        return "the code is wrong"

    def _send(self, data: bytes, address: Any) -> None:
        with contextlib.suppress(OSError):  # It is then a lost packet.
            self._socket.send(data) if self._host else self._socket.sendto(data, address)
            self.bytes_sent += len(data) + _IP_AND_UDP

    def _flush(self, address: Any, connection: PeerConnection, now: float) -> None:
        for data in connection.outgoing(now):
            self._send(data, address)
        if connection.is_finished:
            del self._connections[address]
            if self._host and not connection.has_arrived:
                connection.has_arrived = True
                self.arrivals.append(connection)

    def flush(self) -> None:
        with self._lock:
            for address, connection in list(self._connections.items()):
                self._flush(address, connection, self.now())

    def close(self) -> None:
        """It waits a moment for those whose connections have been ended to hear why."""
        with self._lock:
            for connection in self._connections.values():
                connection.end("the other end has left")
        deadline = self.now() + 2
        while self._connections and self.now() < deadline and not self._closed.is_set():
            self.poll()
            self.wait()
        with self._lock:
            self._closed.set()
            self._connections.clear()
            self._socket.close()


def _site_of(address: Any) -> str:
    """One machine has a whole /64 of IPv6 addresses."""
    found = ipaddress.ip_address(address[0])
    return str(found if found.version == 4 else getattr(found, "ipv4_mapped", None) or int(found) >> 64)


def _poll_while_idle(reference: weakref.ref[QuicTransport], closed: threading.Event) -> None:
    while not closed.wait(_IDLE / 2) and (transport := reference()) is not None:
        if transport.now() - (polled := transport._polled) > _IDLE:
            transport.poll()
            transport.flush()
            transport._polled = polled
        del transport
