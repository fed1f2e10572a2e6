"""Recordings in memory."""

from __future__ import annotations

import io
import wave

import numpy as np

from serried.ecs import Asset, checks
from serried.ecs.errors import InvalidValue
from serried.ecs.files import PathLike, write_atomically
from serried.kernels.records import Array

MAX_SAMPLES = 1 << 27  # Half a gigabyte: 23 minutes of stereo at 48 kHz.
LOWEST_RATE, HIGHEST_RATE = 1000, 384_000
LOUDEST = 100.0
# The value of silence and of full scale, in each kind of integer that recordings come in.
_PCM = {"uint8": (128, 128), "int16": (0, 1 << 15), "int32": (0, 1 << 31)}


class Sound(Asset):
    """`samples` has shape (frames,), (frames, 1) or (frames, 2), and `rate` is in frames a second.

    Floats are at full scale at 1. Arrays of uint8, int16 and int32 are taken as PCM. Either way they are kept
    as read-only float32, of shape (frames, channels).

    >>> beep = sr.Sound(np.sin(np.arange(4000) * 2 * np.pi * 440 / 8000), 8000)
    >>> beep.duration, beep.channels
    (0.5, 1)
    """

    samples: Array
    rate: int = 48_000

    def check(self) -> None:
        self.rate = checks.whole_number("Sound.rate", self.rate, LOWEST_RATE, HIGHEST_RATE)
        try:
            given = np.asarray(self.samples)
        except ValueError:
            raise InvalidValue("Sound.samples has rows that differ in length") from None
        if given.ndim not in (1, 2) or given.shape[1:] not in ((), (1,), (2,)) or not given.size:
            raise InvalidValue(
                f"Sound.samples must have shape (frames,) or (frames, 2), and a frame, not {given.shape}"
            )
        if given.size > MAX_SAMPLES:
            raise InvalidValue(f"a Sound has at most {MAX_SAMPLES:,} samples, not {given.size:,}")
        if given.dtype.name in _PCM:
            silence, full_scale = _PCM[given.dtype.name]
            given = (given.astype(np.float32) - silence) / full_scale
        self.samples = checks.frozen_array(
            "Sound.samples", given.reshape(len(given), -1), np.float32, None, None
        )
        if (peak := max(self.samples.max(), -self.samples.min())) > LOUDEST:
            raise InvalidValue(
                f"Sound.samples reach {peak:g}, and full scale is 1; divide them, or give int16"
            )

    @property
    def duration(self) -> float:
        """In seconds."""
        return len(self.samples) / self.rate

    @property
    def channels(self) -> int:
        """1 for mono, or 2 for stereo."""
        return self.samples.shape[1]

    def save(self, path: PathLike) -> None:
        """Write a 16-bit WAV file. What is beyond full scale is clipped."""
        contents = io.BytesIO()
        with wave.open(contents, "wb") as file:
            file.setparams((self.channels, 2, self.rate, len(self.samples), "NONE", ""))
            file.writeframes(np.rint(self.samples * 32768).clip(-32768, 32767).astype(np.int16).tobytes())
        write_atomically(path, [contents.getbuffer()])
