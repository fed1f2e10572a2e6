"""What the rollback needs of a network. `quic` is the real one."""

from __future__ import annotations

import collections
from typing import Protocol


class Connection(Protocol):
    """To a peer that has shown that it knows the code."""

    datagrams: collections.deque[bytes]  # Those that have arrived. They may be lost, doubled or out of order.
    messages: collections.deque[bytes]  # These arrive once each, and in order.
    ended: str  # Why, once it has.
    heard: float  # When something last arrived.

    def send_datagram(self, data: bytes) -> None: ...

    def send_message(self, data: bytes) -> None: ...

    def end(self, reason: str) -> None:
        """The peer gets the reason, after the messages that were sent before."""


class Transport(Protocol):
    arrivals: collections.deque[
        Connection
    ]  # New connections. A guest gets one, which may have ended already.
    port: int
    bytes_sent: int
    bytes_received: int

    def now(self) -> float: ...

    def poll(self) -> None:
        """Take in what has arrived."""

    def flush(self) -> None:
        """Send what is waiting."""

    def wait(self) -> None:
        """Let a moment go by."""

    def close(self) -> None: ...


class Allowance:
    """A token bucket: `burst` at once, and then `rate` a second."""

    def __init__(self, rate: float, burst: float) -> None:
        self._rate, self._burst, self._left, self._then = rate, burst, burst, 0.0

    def has_any(self, now: float) -> bool:
        self._left = min(self._left + max(now - self._then, 0) * self._rate, self._burst)
        self._then = now
        return self._left >= 1

    def take(self, now: float) -> bool:
        if has_any := self.has_any(now):
            self._left -= 1
        return has_any
