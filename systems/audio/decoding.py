"""WAV, Ogg Vorbis, MP3 and FLAC files. Their containers are checked here, and `codec` decodes them."""

from __future__ import annotations

import os
import struct
import subprocess
import sys
import zlib
from collections.abc import Iterator

import numpy as np

from serried.ecs.errors import InvalidState, InvalidType, InvalidValue
from serried.kernels.records import Array
from serried.systems.audio import codec
from serried.systems.audio.sound import MAX_SAMPLES, Sound

_MOST_SECONDS = 300
_PLAIN_CODINGS = (1, 8), (1, 16), (1, 24), (1, 32), (3, 32)  # Integers or floats, and their bits.
# A program that writes a WAV file to a pipe cannot go back for the length, and leaves one above this.
_UNKNOWN_LENGTH = 0x7FFF0000
_MOST_COMMENTS = 10_000
_BITS_REVERSED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def decode(data: bytes, source: str) -> Sound:
    """The format is told from the contents. More than two channels are mixed down. Errors name `source`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidType(f"{source}: a sound is decoded from bytes, not {data!r:.60}")
    try:
        data = bytes(data)
        kind, promised = _inspect(data)
        samples, rate = _decoded(data, kind)
        if len(samples) < promised:
            raise InvalidValue(
                f"it is cut short or damaged: {len(samples):,} of {promised:,} frames are there"
            )
        return Sound(samples, rate)
    except InvalidValue as error:
        raise InvalidValue(f"{source}: {error}") from None


def _inspect(data: bytes) -> tuple[str, int]:
    """miniaudio's name for the format, and the number of frames that the decoder must find."""
    if data[:4] == b"OggS":
        _check_ogg(data)
        return "vorbis", 0
    if data[:4] in (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM"):
        _check_wav(data)
        return "wav", 0
    start = 0
    if data[:3] == b"ID3":  # A tag, whose length is given in four bytes of seven bits.
        start = 10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10])))
    if data[start : start + 4] == b"fLaC":
        frames = int.from_bytes(data[start + 21 : start + 26]) & (1 << 36) - 1
        if frames > MAX_SAMPLES:
            raise InvalidValue(
                f"its header promises {frames:,} frames, and the limit is {MAX_SAMPLES:,} samples"
            )
        return "flac", frames
    return "mp3", 0  # It has no signature.


def _wav_chunks(data: bytes) -> Iterator[tuple[bytes, int, int]]:
    """The name, the start and the stated size of each, up to the samples. Other files have none."""
    at, name = 12, b""
    while data[:4] + data[8:12] == b"RIFFWAVE" and at + 8 <= len(data) and name != b"data":
        name, size = struct.unpack_from("<4sI", data, at)
        yield name, at + 8, size
        at += 8 + size + size % 2


def _check_wav(data: bytes) -> None:
    for name, at, size in _wav_chunks(data):
        if name == b"data" and len(data) - at < size < _UNKNOWN_LENGTH:
            raise InvalidValue(f"it is cut short: {len(data) - at:,} of {size:,} bytes of samples are there")


def _is_plain_wav(data: bytes) -> bool:
    """Whether it has whole samples, in one or two channels, that need only be copied."""
    formats = [data[at : at + 16] for name, at, _ in _wav_chunks(data) if name == b"fmt "]
    if [len(each) for each in formats] != [16]:
        return False
    coding, channels, _, _, frame_bytes, bits = struct.unpack("<HHIIHH", formats[0])
    return (coding, bits) in _PLAIN_CODINGS and channels in (1, 2) and 8 * frame_bytes == channels * bits


def _check_ogg(data: bytes) -> None:
    """The Vorbis decoder ignores the pages' checksums, and damaged data can crash it."""
    if data[28:35] != b"\x01vorbis":
        raise InvalidValue("it is an Ogg file that does not hold Vorbis (Opus, perhaps); encode it as Vorbis")
    at, is_last, bodies = 0, False, []
    while not is_last:
        if at + 27 > len(data):
            raise InvalidValue("it is cut short")
        body = at + 27 + data[at + 26]
        end = body + sum(data[at + 27 : body])
        if end > len(data):
            raise InvalidValue("it is cut short")
        # Ogg's checksum is zlib's with the bits in the other order, and nothing inverted.
        page = (data[at : at + 22] + bytes(4) + data[at + 26 : end]).translate(_BITS_REVERSED)
        checksum = (zlib.crc32(page, 0xFFFFFFFF) ^ 0xFFFFFFFF).to_bytes(4).translate(_BITS_REVERSED)
        if checksum != data[at + 22 : at + 26]:
            raise InvalidValue(f"it is damaged: the page at byte {at:,} fails its checksum")
        bodies.append(memoryview(data)[body:end])
        at, is_last = end, bool(data[at + 5] & 4)
    if data.find(b"OggS", at) >= 0:
        raise InvalidValue("it holds several Ogg streams; encode it as one")
    _check_comments(b"".join(bodies[1:]))


def _check_comments(packets: bytes) -> None:
    """The Vorbis decoder also trusts the lengths in the comment header, which begins the second page."""

    def number(at: int) -> int:
        if at + 4 > len(packets) or packets[:7] != b"\x03vorbis":
            raise InvalidValue("its comment header is damaged")
        return int.from_bytes(packets[at : at + 4], "little")

    at = 11 + number(7)  # Past the encoder's name.
    if (count := number(at)) > _MOST_COMMENTS:
        raise InvalidValue("its comment header is damaged")
    at += 4
    for _ in range(count):
        at += 4 + number(at)
    number(at)


def _decoded(data: bytes, kind: str) -> tuple[Array, int]:
    # A stand-alone executable has no Python to start.
    may_start = not getattr(sys, "frozen", False) and sys.executable and os.path.isfile(codec.__file__)
    try:
        if may_start and not _is_plain_wav(data):
            answer: bytes | bytearray = _answer_apart(data, kind)
        else:
            answer = codec.answer(data, kind, MAX_SAMPLES)
    except ValueError as complaint:
        raise InvalidValue(str(complaint)) from None
    channels, rate = codec.ANSWER.unpack_from(answer)
    return np.frombuffer(answer, np.float32, offset=codec.ANSWER.size).reshape(-1, channels), rate


def _answer_apart(data: bytes, kind: str) -> bytes:
    paths = [each for each in sys.path if isinstance(each, str)]
    command = [sys.executable, "-I", "-S", codec.__file__, kind, str(MAX_SAMPLES), *paths]
    no_console = getattr(subprocess, "CREATE_NO_WINDOW", 0)
    try:
        run = subprocess.run(
            command, input=data, capture_output=True, timeout=_MOST_SECONDS, creationflags=no_console
        )
    except subprocess.TimeoutExpired:
        raise ValueError("it is damaged: the decoder does not get to its end") from None
    except OSError as error:
        raise InvalidState(f"the sound decoder cannot be started with {sys.executable}: {error}") from None
    if run.returncode == codec.REFUSED:
        raise ValueError(run.stdout.decode())
    if run.returncode:
        last_words = run.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = last_words or f"exit status {run.returncode}"
        raise ValueError(f"it crashed the decoder ({cause}), so it is probably damaged")
    return run.stdout
