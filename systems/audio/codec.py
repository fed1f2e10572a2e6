"""From a file's bytes to its samples, through miniaudio.

Its decoders are C, and trust what they read, so a damaged file can crash them. This module is therefore also
a program, in which such a crash harms nobody. It imports nothing of the engine, so that it starts quickly.
"""

import struct
import sys

ANSWER = struct.Struct("=II")  # The channels and the rate. Interleaved float32 samples follow.
REFUSED = 10  # The exit status when what is written is a complaint instead.
_FRAMES_AT_A_TIME = 1 << 16


def answer(data: bytes, kind: str, most_samples: int, channels: int = 0) -> bytearray:
    """Piece by piece, so that no header decides how much memory is taken. 0 keeps the file's channels."""
    from _miniaudio import ffi, lib

    config = lib.ma_decoder_config_init(lib.ma_format_f32, channels, 0)
    config.encodingFormat = getattr(lib, f"ma_encoding_format_{kind}")
    decoder, count = ffi.new("ma_decoder *"), ffi.new("ma_uint64 *")
    if not data or lib.ma_decoder_init_memory(data, len(data), ffi.addressof(config), decoder):
        raise ValueError("it is not a WAV, Ogg Vorbis, MP3 or FLAC file, or it is damaged")
    try:
        if (channels := decoder.outputChannels) > 2:
            return answer(data, kind, most_samples, 2)
        written = bytearray(ANSWER.pack(channels, decoder.outputSampleRate))
        piece, total = ffi.new("float[]", _FRAMES_AT_A_TIME * channels), 0
        while True:
            count[0] = 0
            lib.ma_decoder_read_pcm_frames(decoder, piece, _FRAMES_AT_A_TIME, count)
            if not count[0]:
                break
            if (total := total + count[0] * channels) > most_samples:
                raise ValueError(f"it has more than {most_samples:,} samples, which is the limit")
            written += ffi.buffer(piece, 4 * count[0] * channels)
        if not total:
            raise ValueError("it holds no samples")
        return written
    finally:
        lib.ma_decoder_uninit(decoder)


if __name__ == "__main__":
    sys.path[:] = sys.argv[3:]
    try:
        sys.stdout.buffer.write(answer(sys.stdin.buffer.read(), sys.argv[1], int(sys.argv[2])))
    except ValueError as complaint:
        sys.stdout.buffer.write(str(complaint).encode())
        sys.exit(REFUSED)
