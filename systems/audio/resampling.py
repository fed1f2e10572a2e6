"""Reading recordings at any speed, along a Catmull-Rom spline.

Each channel copies out the four frames around each of its positions. The splines of a batch are then worked
out together, a channel to a lane.
"""

from __future__ import annotations

from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.primitives import gather, prefetch
from serried.kernels.records import Array
from serried.kernels.scalars import f32, f64, i64
from serried.kernels.vectors import Vec2, Vec4
from serried.systems.audio.mixer_state import BLOCK, FRACTION_BITS, LANE_STRIDE, MixerChannel, MixerState
from serried.systems.audio.recording import SampleData

_ONE = 1 << FRACTION_BITS
_PER_UNIT = 1 / _ONE


@inline
def _frame_near_an_end(recording: SampleData, channel: MixerChannel, index: int) -> Vec2:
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
def _four(samples: Array, first: int) -> Vec4:
    return Vec4(samples[first], samples[first + 1], samples[first + 2], samples[first + 3])


@inline
def _copy_run(
    mixer_state: MixerState, recording: SampleData, position: int, step: int, lane: int, begin: int, end: int
) -> None:
    """Hundreds of short runs are too many for the processor to foresee, so each asks for its next block."""
    samples, ahead = recording.samples, BLOCK * step >> FRACTION_BITS
    if recording.channels == 1:
        for at in range(begin, end):
            i = position >> FRACTION_BITS
            mixer_state.windows[lane * LANE_STRIDE + at] = _four(samples, i - 1)
            mixer_state.places[at].fraction[lane] = f32(position & (_ONE - 1))
            prefetch(samples, i + ahead)
            position += step
    else:
        for at in range(begin, end):
            i = 2 * (position >> FRACTION_BITS)
            mixer_state.windows[lane * LANE_STRIDE + at] = _four(samples, i - 2)
            mixer_state.later_windows[lane * LANE_STRIDE + at] = _four(samples, i + 2)
            mixer_state.places[at].fraction[lane] = f32(position & (_ONE - 1))
            prefetch(samples, i + 2 * ahead)
            position += step


@inline
def _copy_near_an_end(
    mixer_state: MixerState, recording: SampleData, channel: MixerChannel, position: int, lane: int, at: int
) -> None:
    i, place = position >> FRACTION_BITS, lane * LANE_STRIDE + at
    a = b = c = d = Vec2(0.0, 0.0)
    for index in range(i - 1, i + 3):
        a, b, c, d = b, c, d, _frame_near_an_end(recording, channel, index)
    mixer_state.windows[place] = (
        Vec4(a.x, b.x, c.x, d.x) if recording.channels == 1 else Vec4(a.x, a.y, b.x, b.y)
    )
    mixer_state.later_windows[place] = Vec4(c.x, c.y, d.x, d.y)
    mixer_state.places[at].fraction[lane] = f32(position & (_ONE - 1))


@inline
def copy_windows(mixer_state: MixerState, recording: SampleData, channel: MixerChannel, lane: int) -> None:
    """Move a channel on by a block. After its end there is silence."""
    step = max(i64(f64(channel.pitch) * recording.rate / mixer_state.rate * _ONE), 1)
    mended = recording.loop_frames if channel.loop else recording.end_frames
    plain_end, length = (recording.frames - mended - 2) * _ONE, recording.frames * _ONE
    position, at = channel.position, 0
    while at < BLOCK:
        if position >= length and channel.loop:
            position, channel.has_looped = position % length, True
        count = 1
        if _ONE <= position < plain_end:
            count = min(BLOCK - at, (plain_end - position + step - 1) // step)
            _copy_run(mixer_state, recording, position, step, lane, at, at + count)
        else:
            _copy_near_an_end(mixer_state, recording, channel, position, lane, at)
        position, at = position + count * step, at + count
    channel.position, channel.is_spent = position, position >= length and not channel.loop


@inline
def _spline(before: Any, start: Any, end: Any, after: Any, t: Any) -> Any:
    slope, rise = (end - before) * 0.5, end - start
    cubic = slope + (after - start) * 0.5 - rise - rise
    return ((cubic * t + (rise - slope - cubic)) * t + slope) * t + start


@inline
def interpolate(mixer_state: MixerState, is_stereo: bool) -> None:
    """From the windows to the batch's frames."""
    for at in range(BLOCK):
        place = mixer_state.places[at]
        t, (first, fourth) = place.fraction * _PER_UNIT, gather(mixer_state.windows, place.window)
        if is_stereo:
            later, last = gather(mixer_state.later_windows, place.window)
            left = _spline(first.x, first.z, later.x, later.z, t)
            right = _spline(first.y, fourth, later.y, last, t)
        else:
            left = right = _spline(first.x, first.y, first.z, fourth, t)
        mixer_state.frames[at].signal = Vec2(left, right)
