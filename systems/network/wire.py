"""What travels: packets of inputs, which may be lost, and messages, which arrive in order.

docs/formats.md gives the layout.
"""

from __future__ import annotations

import json
import struct
import zlib
from typing import Any, NamedTuple

from serried.systems.network.errors import Malformed

VERSION = 1
MAX_PACKET = 1100  # With QUIC's own bytes, it fits the 1,200 that every path carries.
MAX_PLAYERS, MAX_RUN, MAX_TICK = 8, 64, 1 << 40
MAX_STATE = 1 << 30
_LENGTH = struct.Struct("<I")
_MASK_BITS = 48  # What the longest number holds.


class Run(NamedTuple):
    """Consecutive items of one stream: a player's frames, or a guest's digests."""

    stream: int
    first: int
    items: list[bytes]


class InputPacket(NamedTuple):
    tick: int  # The sender's.
    lead: int  # How far the sender seems to itself to be ahead of the receiver, in sixteenths of a tick.
    start: int  # From the host: the tick from which the receiver plays, or -1.
    held: list[int]  # By stream: the sender has all before this tick.
    runs: list[Run]


def _number(value: int) -> bytes:
    """Zigzag, and then seven bits to a byte."""
    value, written = value << 1 if value >= 0 else ~value << 1 | 1, bytearray()
    while value > 127:
        written.append(value & 127 | 128)
        value >>= 7
    return bytes([*written, value])


def _item_bytes(item: bytes, last: bytes | None) -> bytes:
    """Whole, or if that is longer, as the bytes in which it differs from the last, such as a stick's."""
    if item == last:
        return _number(~0)
    written = _number(len(item)) + item
    if last is None or len(last) != len(item):
        return written
    changed = [at for at, byte in enumerate(item) if byte != last[at]]
    if (mask := sum(1 << at for at in changed)) >> _MASK_BITS:
        return written
    return min(written, _number(~mask) + bytes(item[at] for at in changed), key=len)


def run_bytes(run: Run, tick: int) -> bytes:
    head = map(_number, (run.stream, run.first - tick, len(run.items)))
    return b"".join([*head, *map(_item_bytes, run.items, [None, *run.items])])


def packet_bytes(packet: InputPacket) -> list[bytes]:
    """As many packets as its runs need."""
    numbers = packet.tick, packet.lead, packet.start, *(each - packet.tick for each in packet.held)
    packets = [head := b"".join(map(_number, numbers))]
    for run in packet.runs:
        if len(packets[-1]) + len(written := run_bytes(run, packet.tick)) > MAX_PACKET:
            packets.append(head)
        packets[-1] += written
    return packets


class _PacketReader:
    def __init__(self, data: bytes) -> None:
        self.data, self.at = data, 0

    def take(self, count: int) -> bytes:
        self.at += count
        if self.at > len(self.data):
            raise Malformed("a packet is cut off")
        return self.data[self.at - count : self.at]

    def number(self, low: int, high: int) -> int:
        value = 0
        for shift in range(0, 49, 7):
            value |= ((byte := self.take(1)[0]) & 127) << shift
            if byte < 128:
                if low <= (value := ~(value >> 1) if value & 1 else value >> 1) <= high:
                    return value
                break
        raise Malformed("a number in a packet is out of range")

    def item(self, last: bytes | None) -> bytes:
        if (length := self.number(0 if last is None else -1 << len(last), MAX_PACKET)) >= 0:
            return self.take(length)
        item, mask = bytearray(last or b""), ~length
        for at in range(mask.bit_length()):
            if mask >> at & 1:
                item[at] = self.take(1)[0]
        return bytes(item)


def parse_packet(data: bytes, streams: int) -> InputPacket:
    """It takes time and memory in proportion to `MAX_PACKET` at most."""
    if len(data) > MAX_PACKET:
        raise Malformed("a packet is too long")
    reader = _PacketReader(data)
    tick, lead, start = (reader.number(low, MAX_TICK) for low in (0, -MAX_TICK, -1))
    held, runs = [tick + reader.number(-tick, MAX_TICK) for _ in range(streams)], list[Run]()
    while reader.at < len(data):
        stream = reader.number(runs[-1].stream + 1 if runs else 0, streams - 1)
        runs.append(run := Run(stream, tick + reader.number(-tick, MAX_TICK), []))
        for _ in range(reader.number(1, MAX_RUN)):
            run.items.append(reader.item(run.items[-1] if run.items else None))
    return InputPacket(tick, lead, start, held, runs)


def message_bytes(kind: str, attachment: bytes = b"", **fields: Any) -> bytes:
    text = json.dumps({"kind": kind, **fields}).encode()
    return _LENGTH.pack(len(text)) + text + (zlib.compress(attachment, 1) if attachment else b"")


def parse_message(data: bytes, room: int = 0) -> tuple[dict[str, Any], bytes]:
    """Its fields, and its attachment, which may swell to `room` bytes."""
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        fields, attachment = json.loads(data[_LENGTH.size : end]), b""
        if len(data) > end:
            attachment = (inflater := zlib.decompressobj()).decompress(data[end:], room + 1)
            if len(attachment) > room or not inflater.eof:
                raise ValueError("its attachment is too long, or cut off")
        if not isinstance(fields, dict) or not isinstance(fields.get("kind"), str):
            raise ValueError("it has no kind")
    except (struct.error, ValueError, RecursionError, zlib.error) as error:
        raise Malformed(f"a message is damaged: {error}") from None
    return fields, attachment


def whole(fields: dict[str, Any], name: str, low: int, high: int) -> int:
    if type(value := fields.get(name)) is not int or not low <= value <= high:
        raise Malformed(f"a message's '{name}' is out of range")
    return value


def printable(text: object, most: int = 400) -> str:
    """A peer's words, made safe for a log or a terminal."""
    return "".join(each if each.isprintable() else "?" for each in str(text)[:most])
