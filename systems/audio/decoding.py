"""WAV, Ogg Vorbis, MP3 and FLAC files. miniaudio decodes them, once their containers have been checked."""

from __future__ import annotations

import struct
import zlib

import numpy as np

from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.records import Array
from serried.systems.audio.sound import MAX_SAMPLES, Sound

_FRAMES_AT_A_TIME = 1 << 16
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
        samples, rate = _decoded(data, kind, 0)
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
    if data[:4] == b"RIFF" and data[8:12] == b"WAVE":
        _check_wav(data)
    if data[:4] in (b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM"):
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


def _check_wav(data: bytes) -> None:
    at = 12
    while at + 8 <= len(data):
        name, size = struct.unpack_from("<4sI", data, at)
        at += 8
        if name == b"data":
            if len(data) - at < size < _UNKNOWN_LENGTH:
                raise InvalidValue(
                    f"it is cut short: {len(data) - at:,} of {size:,} bytes of samples are there"
                )
            return
        at += size + size % 2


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


def _decoded(data: bytes, kind: str, channels: int) -> tuple[Array, int]:
    """Piece by piece, so that no header decides how much memory is taken. 0 keeps the file's channels."""
    from miniaudio import ffi, lib

    config = lib.ma_decoder_config_init(lib.ma_format_f32, channels, 0)
    config.encodingFormat = getattr(lib, f"ma_encoding_format_{kind}")
    decoder, count = ffi.new("ma_decoder *"), ffi.new("ma_uint64 *")
    if (
        not data
        or lib.ma_decoder_init_memory(data, len(data), ffi.addressof(config), decoder) != lib.MA_SUCCESS
    ):
        raise InvalidValue("it is not a WAV, Ogg Vorbis, MP3 or FLAC file, or it is damaged")
    try:
        if decoder.outputChannels > 2:
            return _decoded(data, kind, 2)
        pieces: list[Array] = []
        total = 0
        while True:
            piece = np.empty((_FRAMES_AT_A_TIME, decoder.outputChannels), np.float32)
            count[0] = 0
            lib.ma_decoder_read_pcm_frames(decoder, ffi.from_buffer(piece), len(piece), count)
            if not count[0]:
                break
            pieces.append(piece[: count[0]])
            if (total := total + pieces[-1].size) > MAX_SAMPLES:
                raise InvalidValue(f"it has more than {MAX_SAMPLES:,} samples, which is the limit")
        if not pieces:
            raise InvalidValue("it holds no samples")
        return np.concatenate(pieces), decoder.outputSampleRate
    finally:
        lib.ma_decoder_uninit(decoder)
