"""One step of the sounds' clock, and what it tells the mixer: a cue for each sound that can be heard."""

from __future__ import annotations

import math

import numpy as np

from serried.ecs import NO_ENTITY
from serried.ecs.plugin import INDEX_MASK
from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, length, normalize, rotate
from serried.kernels.primitives import maximum, minimum, sqrt
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, f64, i32, i64
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.systems.audio.components import HIGHEST_CUTOFF, HIGHEST_PITCH, LOWEST_PITCH
from serried.systems.audio.recording import Summary
from serried.systems.audio.sound import LOUDEST

_TAPER = 0.25  # The share of `far` over which the inverse law is brought down to silence.
_INCUMBENCY = 1.25  # Without it, two sounds of about one loudness would keep taking each other's place.
_PARTS_OF_A_SECOND = 10**7  # Sixty steps of 1/60 must make a second, to within one of these.
CUES, TAKES, DESPAWNS = range(3)  # The words of `Clock.counts`.


class Cue(Record):
    take: i64  # Names one unbroken run of a sound. A seek, a restart or a pause begins another.
    recording: i64
    time: f64  # Where to start, if the take is not sounding yet.
    gains: Vec4  # Left to left, right to left, left to right, right to right.
    pitch: f32
    low_pass: f32
    high_pass: f32
    reverb: f32
    loudness: f32
    bus: i32
    index: i32  # The entity's.
    loop: bool
    is_last: bool  # It has ended in the tables, and the mixer is to play out the rest.


class Take(Record):
    """How a step left an entity's sound. Anything else in the next step is someone's doing."""

    entity: i64
    number: i64
    recording: i64
    time: f64
    run: i64
    bus: i32
    was_heard: bool


class ListenerPose(Record):
    position: Vec3
    rotation: Quat


class Clock(KernelArguments):
    dt: f64  # In the player's seconds.
    speed: f32  # Of the world against those; 0 in a pause.
    run: i64  # Counts the steps, and does not go back with a restore.
    tolerance: f64  # A jump in time of up to this does not begin a take.
    takes = span(Take)  # By entity index.
    ears = span(ListenerPose)
    bus_gains = span(f32)
    keeps_real_time = span(np.bool_)  # By bus.
    cues = span(Cue)
    despawns = span(i64)
    counts = span(i64)


class AudioRows(KernelArguments):
    """One table's columns, with sounds and buses as indices."""

    entity = span(i64)
    summaries = span(Summary)
    summary = span(i64)
    bus = span(i32)
    position = span(Vec3)  # In the world. It is read for positional rows only.
    volume = span(f32)
    pitch = span(f32)
    loop = span(np.bool_)
    playing = span(np.bool_)
    despawn = span(np.bool_)
    time = span(f64)
    pan = span(f32)
    low_pass = span(f32)
    high_pass = span(f32)
    reverb = span(f32)
    fade = span(f32)
    fade_to = span(f32)
    fade_seconds = span(f64)
    positional = span(np.bool_)
    near = span(f32)
    far = span(f32)
    rolloff = span(f32)


@inline
def _clamped(value: float, low: float, high: float) -> float:
    """Arithmetic on a column is not checked, so it may have left the field's range. NaN gives `low`."""
    return minimum(maximum(value, low), high)


@inline
def _is_finite(rows: AudioRows, row: int) -> bool:
    total = rows.time[row] * 0.0 + rows.fade_seconds[row] * 0.0 + rows.volume[row] + rows.pitch[row]
    total = total + rows.pan[row] + rows.low_pass[row] + rows.high_pass[row] + rows.reverb[row]
    total = total + rows.fade[row] + rows.fade_to[row] + rows.near[row] + rows.far[row] + rows.rolloff[row]
    return total * 0.0 == 0.0


@inline
def _placed(clock: Clock, rows: AudioRows, row: int) -> tuple[float, float]:
    """The attenuation and the pan at the nearest ear. What is nowhere (NaN) is out of earshot."""
    near, far = maximum(rows.near[row], 0.001), maximum(rows.far[row], 0.001)
    distance, across = far, 0.0
    for index in range(len(clock.ears)):
        offset = rows.position[row] - clock.ears[index].position
        if length(offset) < distance:
            right = rotate(normalize(clock.ears[index].rotation), Vec3(1.0, 0.0, 0.0))
            distance, across = length(offset), dot(offset, right)
    inverse = near / (near + maximum(rows.rolloff[row], 0.0) * maximum(distance - near, 0.0))
    # Within `near` the pan narrows, so that a sound passes through the head and does not jump across it.
    return inverse * minimum((far - distance) / (far * _TAPER), 1.0), across / maximum(distance, near)


@inline
def _gains(clock: Clock, rows: AudioRows, row: int, is_stereo: bool) -> Vec4:
    gain, pan = _clamped(rows.volume[row], 0.0, LOUDEST) * _clamped(rows.fade[row], 0.0, 1.0), rows.pan[row]
    if rows.positional[row]:
        attenuation, side = _placed(clock, rows, row)
        gain, pan = gain * attenuation, pan + side
    pan = _clamped(pan, -1.0, 1.0)
    left, right = sqrt(1.0 - pan), sqrt(1.0 + pan)  # Constant power, and 1 in the middle.
    if is_stereo and not rows.positional[row]:
        return Vec4(minimum(left, 1.0), 0.0, 0.0, minimum(right, 1.0)) * gain
    return Vec4(left, left, right, right) * (0.5 * gain)


@inline
def _has_faded_out(rows: AudioRows, row: int, dt: float) -> bool:
    remaining = rows.fade_seconds[row]
    if remaining <= 0.0:
        return False
    if (remaining - dt) * _PARTS_OF_A_SECOND > 1.0:
        rows.fade[row] += (rows.fade_to[row] - rows.fade[row]) * (dt / remaining)
        rows.fade_seconds[row] = remaining - dt
        return False
    rows.fade[row], rows.fade_seconds[row] = rows.fade_to[row], 0.0
    return rows.fade[row] <= 0.0


@inline
def _take_of(clock: Clock, rows: AudioRows, row: int, sound: Summary) -> Take:
    take, recording = clock.takes[rows.entity[row] & INDEX_MASK], sound.address
    is_same = take.entity == rows.entity[row] and take.recording == recording and take.bus == rows.bus[row]
    jump = abs(take.time - rows.time[row])
    if rows.loop[row]:
        jump = min(jump, abs(sound.duration - jump))
    if not (is_same and take.run == clock.run - 1 and jump <= clock.tolerance):
        clock.counts[TAKES] += 1
        take.entity, take.number, take.recording = rows.entity[row], clock.counts[TAKES], recording
        take.bus, take.was_heard = rows.bus[row], False
    take.run = clock.run
    return take


@inline
def _advance_one(clock: Clock, rows: AudioRows, row: int, sound: Summary) -> None:
    speed = 1.0 if clock.keeps_real_time[rows.bus[row]] else clock.speed
    if speed == 0.0:
        return
    take, loop = _take_of(clock, rows, row, sound), rows.loop[row]
    pitch, start = _clamped(rows.pitch[row] * speed, LOWEST_PITCH, HIGHEST_PITCH), max(rows.time[row], 0.0)
    start = start % sound.duration if loop else start
    time = start + clock.dt * pitch
    is_over = not loop and (sound.duration - time) * _PARTS_OF_A_SECOND <= 1.0
    has_faded_out = _has_faded_out(rows, row, clock.dt * speed)
    gains = _gains(clock, rows, row, sound.is_stereo)
    loudest = maximum(gains.x + gains.y, gains.z + gains.w)
    if loudest > 0.0 and start < sound.duration:
        cue = clock.cues[clock.counts[CUES]]
        clock.counts[CUES] += 1
        cue.take, cue.recording, cue.time, cue.gains = take.number, sound.address, start, gains
        cue.pitch = pitch
        cue.reverb = _clamped(rows.reverb[row], 0.0, 1.0)
        cue.loop = loop
        cue.is_last = is_over
        cue.low_pass = _clamped(rows.low_pass[row], 0.0, HIGHEST_CUTOFF)
        cue.high_pass = _clamped(rows.high_pass[row], 0.0, HIGHEST_CUTOFF)
        cue.bus, cue.index = rows.bus[row], rows.entity[row] & INDEX_MASK
        left, right = gains.x + gains.y, gains.z + gains.w
        cue.loudness = sqrt(left * left + right * right) * sound.level
        cue.loudness *= clock.bus_gains[cue.bus] * (_INCUMBENCY if take.was_heard else 1.0)
    take.was_heard = False
    if is_over or has_faded_out:
        take.entity, rows.playing[row], rows.time[row] = NO_ENTITY, False, 0.0
        if has_faded_out or rows.fade_seconds[row] > 0.0:
            rows.fade[row], rows.fade_to[row], rows.fade_seconds[row] = 1.0, 1.0, 0.0
        if rows.despawn[row]:
            clock.despawns[clock.counts[DESPAWNS]] = rows.entity[row]
            clock.counts[DESPAWNS] += 1
    else:
        take.time = rows.time[row] = time % sound.duration if math.isfinite(time) else 0.0


@kernel
def advance(clock: Clock, rows: AudioRows, begin: int, end: int) -> int:
    """Returns 0, or changes nothing and returns one more than a row that holds NaN or an infinity."""
    for row in range(begin, end):
        if rows.playing[row] and not _is_finite(rows, row):
            return row + 1
    for row in range(begin, end):
        if rows.playing[row] and rows.summaries[rows.summary[row]].address:
            _advance_one(clock, rows, row, rows.summaries[rows.summary[row]])
    return 0
