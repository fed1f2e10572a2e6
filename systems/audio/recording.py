"""A sound as kernels see it."""

from __future__ import annotations

import numpy as np

from serried.kernels.records import Array, Record, address_of, allocate, span
from serried.kernels.scalars import f32, f64, i64
from serried.kernels.vectors import Vec2
from serried.systems.audio.sound import Sound

_MEND_SECONDS = 0.002
_SHORTEST_MENDED_LOOP = 0.02  # A shorter loop is one cycle of a waveform, and its edge is meant.
_NEIGHBOURS = 32
_SILENCE = 0.005


class SampleData(Record):
    """The last frames are bent to meet what follows them, so that neither an end nor a loop clicks."""

    frames: i64
    channels: i64
    rate: f32
    starts_silent: bool
    end_frames: i64  # How many frames are bent, and by how much the last one is.
    end_bend: Vec2
    loop_frames: i64
    loop_bend: Vec2
    samples = span(f32)  # Interleaved.


class Summary(Record):
    """What the clock needs of a recording."""

    address: i64  # Of the `SampleData`; 0 for no sound.
    duration: f64
    level: f32  # Root mean square.
    is_stereo: bool


class SampleOwner:
    """Owns a `SampleData` and its samples. The mixer keeps it for as long as a channel may read them."""

    def __init__(self, samples: Array, rate: int) -> None:
        self.samples, self.memory = samples, allocate(SampleData, 1)
        self.address = address_of(self.memory.view(np.uint8))
        frames, channels = samples.shape
        mended = min(round(_MEND_SECONDS * rate), frames // 2)
        jump = samples[0] - samples[-1]
        steps = [abs(np.diff(part, axis=0)) for part in (samples[:_NEIGHBOURS], samples[-_NEIGHBOURS:])]
        clicks = (abs(jump) > 1.5 * np.concatenate(steps).max(axis=0, initial=0)).any()
        record = self.memory[0]
        record["frames"], record["channels"], record["rate"] = frames, channels, rate
        record["starts_silent"] = abs(samples[0]).max() < _SILENCE
        record["end_frames"], record["end_bend"] = mended * (abs(samples[-1]).max() >= _SILENCE), -samples[-1]
        record["loop_frames"] = mended * (clicks and frames >= _SHORTEST_MENDED_LOOP * rate)
        record["loop_bend"] = jump
        record["samples"] = address_of(samples), samples.size
        level = np.sqrt(np.square(samples[:: frames >> 16 | 1]).mean())
        self.summary = np.array((self.address, frames / rate, level, channels == 2), Summary.dtype).tobytes()

    @staticmethod
    def of(sound: Sound) -> SampleOwner:
        """It is kept on the sound, which drops it when a field is assigned."""
        kept = vars(sound)
        return kept.get("_tape") or kept.setdefault("_tape", SampleOwner(sound.samples, sound.rate))
