"""Reading a recording at any speed, along a Catmull-Rom spline."""

from __future__ import annotations

from typing import Any

from serried.kernels.kernel import inline
from serried.kernels.records import Array
from serried.kernels.scalars import f32, f64, i64
from serried.kernels.vectors import Vec2
from serried.systems.audio.desk import BLOCK, FRACTION_BITS, Channel
from serried.systems.audio.recording import Recording

_ONE = 1 << FRACTION_BITS
_PER_UNIT = 1 / _ONE


@inline
def _spline(before: Any, start: Any, end: Any, after: Any, position: int) -> Any:
    t = f32(position & (_ONE - 1)) * _PER_UNIT
    slope, rise = (end - before) * 0.5, end - start
    cubic = slope + (after - start) * 0.5 - rise - rise
    return ((cubic * t + (rise - slope - cubic)) * t + slope) * t + start


@inline
def _frame_near_an_end(recording: Recording, channel: Channel, index: int) -> Vec2:
    frames, loop = recording.frames, channel.loop
    if index < 0 and channel.has_looped:
        index, loop = frames - 1, True
    elif index >= frames and loop:
        index %= frames
    if index < 0 or index >= frames:
        return Vec2(0.0, 0.0)
    first = index * recording.channels
    frame = Vec2(recording.samples[first], recording.samples[first + recording.channels - 1])
    mended = recording.loop_frames if loop else recording.end_frames
    if index >= frames - mended:
        t = f32(index + 1 - (frames - mended)) / f32(mended)
        frame += (recording.loop_bend if loop else recording.end_bend) * (t * t * (3.0 - 2.0 * t))
    return frame


@inline
def _read_mono(
    samples: Array, position: int, step: int, frames: Array, lane: int, begin: int, end: int
) -> None:
    for at in range(begin, end):
        i = position >> FRACTION_BITS
        value = _spline(samples[i - 1], samples[i], samples[i + 1], samples[i + 2], position)
        frames[at].signal[lane] = Vec2(value, value)
        position += step


@inline
def _read_stereo(
    samples: Array, position: int, step: int, frames: Array, lane: int, begin: int, end: int
) -> None:
    for at in range(begin, end):
        i = 2 * (position >> FRACTION_BITS)
        before, start = Vec2(samples[i - 2], samples[i - 1]), Vec2(samples[i], samples[i + 1])
        stop, after = Vec2(samples[i + 2], samples[i + 3]), Vec2(samples[i + 4], samples[i + 5])
        frames[at].signal[lane] = _spline(before, start, stop, after, position)
        position += step


@inline
def read_block(recording: Recording, channel: Channel, rate: float, frames: Array, lane: int) -> None:
    """Fill the left and right of a lane, with silence after the end."""
    step = max(i64(f64(channel.pitch) * recording.rate / rate * _ONE), 1)
    mended = recording.loop_frames if channel.loop else recording.end_frames
    plain_end, length = (recording.frames - mended - 2) * _ONE, recording.frames * _ONE
    position, at = channel.position, 0
    while at < BLOCK:
        if position >= length and channel.loop:
            position, channel.has_looped = position % length, True
        if _ONE <= position < plain_end:
            count = min(BLOCK - at, (plain_end - position + step - 1) // step)
            if recording.channels == 1:
                _read_mono(recording.samples, position, step, frames, lane, at, at + count)
            else:
                _read_stereo(recording.samples, position, step, frames, lane, at, at + count)
        else:
            count, i = 1, position >> FRACTION_BITS
            before = start = stop = after = Vec2(0.0, 0.0)
            for index in range(i - 1, i + 3):
                before, start, stop, after = start, stop, after, _frame_near_an_end(recording, channel, index)
            frames[at].signal[lane] = _spline(before, start, stop, after, position)
        position, at = position + count * step, at + count
    channel.position, channel.is_spent = position, position >= length and not channel.loop
