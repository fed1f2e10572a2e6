"""Sound files: WAV, FLAC, Ogg Vorbis and Opus through soundfile, and MP3 through miniaudio."""

from __future__ import annotations

import io
import re
from collections.abc import Callable
from typing import Any

import numpy as np
import soundfile

from serried.ecs.errors import InvalidType, InvalidValue
from serried.kernels.records import Array
from serried.systems.audio import downmix
from serried.systems.audio.sound import MAX_SAMPLES, Sound

# libsndfile knows many more formats. Their readers are little used, so no file gets as far as them.
_SIGNATURES = b"RIFF", b"RIFX", b"RF64", b"riff", b"FORM", b"fLaC", b"OggS"
_OGG_PAGE, _FIRST_PAGE, _LAST_PAGE = b"OggS\0", 2, 4  # A page's start, and flags in its next byte.
_SAMPLES_AT_A_TIME = 1 << 17
# A program that writes to a pipe cannot go back for the length. In a WAV it leaves one above this.
_UNKNOWN_BYTES = 0x7FFF0000
_UNKNOWN_FRAMES = (1 << 63) - 1
_UNREADABLE = "it is not a WAV, Ogg Vorbis, Opus, MP3 or FLAC file, or it is damaged"


class _MemoryFile(io.BytesIO):
    def seek(self, offset: int, whence: int = 0) -> int:
        """A damaged header can ask for any place, and an error could not pass through libsndfile."""
        try:
            return super().seek(offset, whence)
        except (ValueError, OverflowError):
            return self.tell()


class _SoundStream(soundfile.SoundFile):
    def seekable(self) -> bool:
        """soundfile would seek after each read, which fails in a FLAC of unknown length."""
        return False


def decode(data: bytes, source: str) -> Sound:
    """The format is told from the contents. More than two channels are mixed down. Errors name `source`."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InvalidType(f"{source}: a sound is decoded from bytes, not {data!r:.60}")
    data = bytes(data)
    if data[:3] == b"ID3":  # A tag, whose length is given in four bytes of seven bits.
        data = data[10 + sum(byte << 7 * place for place, byte in enumerate(reversed(data[6:10]))) :]
    try:
        return _read(data) if data.startswith(_SIGNATURES) else _read_mp3(data)
    except soundfile.LibsndfileError as error:
        raise InvalidValue(f"{source}: it is cut short or damaged ({error.error_string})") from None
    except InvalidValue as error:
        raise InvalidValue(f"{source}: {error}") from None


def _gathered(read: Callable[[], Array]) -> Array:
    """Piece by piece, so that no header decides how much memory is taken."""
    pieces, total = [], 0
    while len(piece := read()):
        if (total := total + piece.size) > MAX_SAMPLES:
            raise InvalidValue(f"it has more than {MAX_SAMPLES:,} samples, which is the limit")
        pieces.append(piece)
    if not pieces:
        raise InvalidValue("it holds no samples, or is damaged")
    return np.concatenate(pieces)


def _read(data: bytes) -> Sound:
    data = _one_ogg_stream(data) if data[:4] == b"OggS" else data
    with _SoundStream(_MemoryFile(data)) as file, np.errstate(all="ignore"):
        gains = _stereo_gains(file) if file.channels > 2 else None

        def read() -> Array:
            piece = file.read(_SAMPLES_AT_A_TIME // file.channels, "float32", always_2d=True)
            return piece if gains is None else np.einsum("fc,cs->fs", piece, gains)

        samples = _gathered(read)
        _require_whole(data, file, len(samples))
        return Sound(samples, file.samplerate)


def _stereo_gains(file: Any) -> Array:
    orders = downmix.VORBIS_ORDERS if file.format == "OGG" else downmix.FLAC_ORDERS
    mask = re.search(r"Channel Mask *: 0x([0-9A-F]+)", file.extra_info)
    stated = downmix.order_in_mask(int(mask[1], 16)) if mask else ""
    return downmix.stereo_gains(stated or orders.get(file.channels, ""), file.channels)


def _require_whole(data: bytes, file: Any, frames: int) -> None:
    """libsndfile gives what it can of a broken file, and raises no error."""
    if frames < file.frames < _UNKNOWN_FRAMES:
        raise InvalidValue(f"it is cut short or damaged: {frames:,} of {file.frames:,} frames are there")
    if data[:4] == b"RIFF" and len(data) - 8 < int.from_bytes(data[4:8], "little") < _UNKNOWN_BYTES:
        # That length is often a little out. Samples are missing only if a longer file would have more.
        with _SoundStream(_MemoryFile(data + bytes(1 << 16))) as longer:
            if longer.frames > file.frames:
                raise InvalidValue(f"it is cut short after {frames:,} frames")
    if re.search(r"(?m)^Ogg ?: (Junk|Skipped|Warning, libogg reports a hole)", file.extra_info):
        raise InvalidValue("it is damaged: a page is missing or fails its checksum")


def _one_ogg_stream(data: bytes) -> bytes:
    """Without any tag that follows it. libsndfile would take a part of the file for the whole."""
    if data.count(_OGG_PAGE + bytes([_FIRST_PAGE])) > 1:
        raise InvalidValue("it holds several Ogg streams; encode it as one")
    page = data[data.rfind(_OGG_PAGE) :]
    # 27 bytes of header, of which the last counts the segments, and then the length of each (RFC 3533).
    body = 27 + sum(page[26:27])
    if (spare := len(page) - body - sum(page[27:body])) < 0 or not page[5] & _LAST_PAGE:
        raise InvalidValue("it is cut short or damaged: its last page is not there")
    return data[: len(data) - spare]


def _read_mp3(data: bytes) -> Sound:
    """libsndfile guesses the length of an MP3 that states none, and drops all that lies beyond its guess."""
    from miniaudio import ffi, lib

    config = lib.ma_decoder_config_init(lib.ma_format_f32, 0, 0)
    config.encodingFormat = lib.ma_encoding_format_mp3
    decoder, count = ffi.new("ma_decoder *"), ffi.new("ma_uint64 *")
    if not data or lib.ma_decoder_init_memory(data, len(data), ffi.addressof(config), decoder):
        raise InvalidValue(_UNREADABLE)

    def read() -> Array:
        piece, count[0] = np.empty((_SAMPLES_AT_A_TIME // 2, decoder.outputChannels), np.float32), 0
        lib.ma_decoder_read_pcm_frames(decoder, ffi.from_buffer(piece), len(piece), count)
        return piece[: count[0]]

    try:
        return Sound(_gathered(read), decoder.outputSampleRate)
    finally:
        lib.ma_decoder_uninit(decoder)
