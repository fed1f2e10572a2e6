"""The mixing kernel: channels into buses, buses into the master, then the reverb and a limiter."""

from __future__ import annotations

from serried.kernels.kernel import kernel
from serried.kernels.linkage import inline
from serried.kernels.primitives import LANES, atomic_add, lane_of, maximum, minimum
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec2, Vec3, Vec4
from serried.systems.audio.channels import STOP_BLOCKS, fade_out, take_scores
from serried.systems.audio.filters import load, reset, run, store, tune
from serried.systems.audio.mixer_state import (
    BLOCK,
    CUED,
    FRAMES,
    FREE,
    LEAVING,
    SOUNDING,
    MixerChannel,
    MixerState,
    floats_at,
    recording_at,
)
from serried.systems.audio.resampling import copy_windows, interpolate
from serried.systems.audio.reverb import add_reverb

_PER_FRAME = 1 / BLOCK
_KNOB_EASING = 0.25  # The share of the way that a bus's setting moves in a block.
_HOLD_SECONDS, _RECOVERY_SECONDS = 0.05, 0.2


@inline
def _load_channel(mixer_state: MixerState, channel: MixerChannel, lane: int) -> None:
    batch, gains, reverb = mixer_state.batch[0], channel.gains, channel.reverb
    if channel.blocks_left > 1:
        share = 1.0 / f32(channel.blocks_left)
        channel.gains += (channel.wanted_gains - gains) * share
        channel.pitch += (channel.wanted_pitch - channel.pitch) * share
        channel.reverb += (channel.wanted_reverb - reverb) * share
    else:
        channel.gains, channel.pitch = channel.wanted_gains, channel.wanted_pitch
        channel.reverb = channel.wanted_reverb
    channel.blocks_left = max(channel.blocks_left - 1, 0)
    batch.gains[lane], batch.gains_step[lane] = gains, (channel.gains - gains) * _PER_FRAME
    batch.reverb[lane], batch.reverb_step[lane] = reverb, (channel.reverb - reverb) * _PER_FRAME
    load(channel.low_pass, batch.low_pass, lane)
    load(channel.high_pass, batch.high_pass, lane)
    if channel.state != FREE:
        was_spent = channel.is_spent
        copy_windows(mixer_state, recording_at(channel.recording), channel, lane)
        if channel.is_spent and not was_spent:  # Its filters are still ringing.
            fade_out(channel, STOP_BLOCKS)


@inline
def _mix_batch(mixer_state: MixerState, count: int, is_stereo: bool) -> None:
    batch = mixer_state.batch[0]
    for lane in range(LANES):
        if lane >= count:
            batch.channel[lane] = len(mixer_state.channels) - 1
        _load_channel(mixer_state, mixer_state.channels[batch.channel[lane]], lane)
    interpolate(mixer_state, is_stereo)
    run(batch.low_pass, batch.high_pass, mixer_state.frames)
    gains, reverb = batch.gains, batch.reverb
    for at in range(BLOCK):
        signal = mixer_state.frames[at].signal
        left, right = signal.x * gains.x + signal.y * gains.y, signal.x * gains.z + signal.y * gains.w
        mixer_state.sums[at].signal += Vec3(left, right, (left + right) * reverb * 0.5)
        gains, reverb = gains + batch.gains_step, reverb + batch.reverb_step
    for lane in range(count):
        channel = mixer_state.channels[batch.channel[lane]]
        store(channel.low_pass, batch.low_pass, lane)
        store(channel.high_pass, batch.high_pass, lane)


@inline
def _mix_alike(mixer_state: MixerState, bus: int, is_stereo: bool) -> int:
    total = waiting = 0
    for index in range(len(mixer_state.channels)):
        channel = mixer_state.channels[index]
        if channel.state != FREE and channel.bus == bus and channel.is_stereo == is_stereo:
            if channel.blocks_left or not (channel.is_spent or channel.state == LEAVING):
                mixer_state.batch[0].channel[waiting] = index
                total, waiting = total + 1, waiting + 1
            elif channel.state != CUED:
                channel.state, channel.recording, channel.gains = FREE, 0, Vec4(0.0, 0.0, 0.0, 0.0)
        if waiting == LANES or (waiting and index == len(mixer_state.channels) - 1):
            _mix_batch(mixer_state, waiting, is_stereo)
            waiting = 0
    return total


@inline
def _mix_channels(mixer_state: MixerState, bus: int, kinds_in_use: int) -> int:
    """Add a bus's own channels to its block, and count them."""
    total = 0
    for kind in range(2):
        if kinds_in_use >> (2 * bus + kind) & 1:
            total += _mix_alike(mixer_state, bus, kind == 1)
    if total:
        for at in range(BLOCK):
            lanes, signal = mixer_state.sums[at].signal, mixer_state.signals[bus * BLOCK + at]
            for lane in range(LANES):
                signal += lane_of(lanes, lane)
            mixer_state.signals[bus * BLOCK + at], mixer_state.sums[at].signal = signal, 0.0
    return total


@inline
def _filter_bus(mixer_state: MixerState, bus: int) -> None:
    """Its sound takes the first lane, and what it sends to the reverb the second."""
    strip, knobs, batch = mixer_state.strips[bus], mixer_state.knobs[bus], mixer_state.batch[0]
    if knobs.low_pass + strip.low_pass.wet + knobs.high_pass + strip.high_pass.wet == 0.0:
        return
    unused = mixer_state.channels[len(mixer_state.channels) - 1].low_pass
    for lane in range(LANES):
        low_pass = strip.low_pass if lane == 0 else strip.send_low_pass if lane == 1 else unused
        high_pass = strip.high_pass if lane == 0 else strip.send_high_pass if lane == 1 else unused
        if lane < 2:
            tune(low_pass, knobs.low_pass, mixer_state.rate)
            tune(high_pass, knobs.high_pass, mixer_state.rate)
            if not mixer_state.master[0].has_begun:
                reset(low_pass)
                reset(high_pass)
        load(low_pass, batch.low_pass, lane)
        load(high_pass, batch.high_pass, lane)
    for at in range(BLOCK):
        signal = mixer_state.signals[bus * BLOCK + at]
        mixer_state.frames[at].signal[0], mixer_state.frames[at].signal[1] = (
            Vec2(signal.x, signal.y),
            Vec2(signal.z, 0.0),
        )
    run(batch.low_pass, batch.high_pass, mixer_state.frames)
    for at in range(BLOCK):
        lanes = mixer_state.frames[at].signal
        mixer_state.signals[bus * BLOCK + at] = Vec3(lanes.x[0], lanes.y[0], lanes.x[1])
    for lane in range(2):
        store(strip.send_low_pass if lane else strip.low_pass, batch.low_pass, lane)
        store(strip.send_high_pass if lane else strip.high_pass, batch.high_pass, lane)


@inline
def _eased(value: float, wanted: float) -> float:
    return wanted if abs(wanted - value) < 1e-4 else value + (wanted - value) * _KNOB_EASING


@inline
def _pass_on(mixer_state: MixerState, bus: int) -> None:
    """Add a bus to its parent, at its volume. The master's stays where it is."""
    strip, knobs = mixer_state.strips[bus], mixer_state.knobs[bus]
    gain, reverb = strip.gain, strip.reverb
    strip.gain = _eased(gain, 0.0 if knobs.muted else knobs.volume)
    strip.reverb = _eased(reverb, knobs.reverb)
    gain_step, reverb_step = (strip.gain - gain) * _PER_FRAME, (strip.reverb - reverb) * _PER_FRAME
    parent = max(knobs.parent, 0)
    for at in range(BLOCK):
        signal = mixer_state.signals[bus * BLOCK + at] * gain
        mixer_state.signals[bus * BLOCK + at] = 0.0
        mixer_state.signals[parent * BLOCK + at] += signal + Vec3(
            0.0, 0.0, (signal.x + signal.y) * reverb * 0.5
        )
        gain, reverb = gain + gain_step, reverb + reverb_step


@inline
def _limit(mixer_state: MixerState) -> None:
    """It does nothing up to full scale. A peak beyond that turns the whole mix down for a moment."""
    master, recovery = mixer_state.master[0], 1.0 / (_RECOVERY_SECONDS * mixer_state.rate)
    for at in range(BLOCK):
        signal = mixer_state.signals[at]
        if not abs(signal.x) + abs(signal.y) < 1e15:
            signal = Vec3(0.0, 0.0, 0.0)
        peak = maximum(abs(signal.x), abs(signal.y))
        if peak * master.limit > 0.99:
            master.limit, master.hold = minimum(1.0 / peak, master.limit), _HOLD_SECONDS * mixer_state.rate
        elif master.hold > 0:
            master.hold -= 1
        else:
            master.limit = minimum(master.limit * (1.0 + recovery), 1.0)
        mixer_state.signals[at] = minimum(maximum(signal * master.limit, -1.0), 1.0)


@inline
def _mix_block(mixer_state: MixerState) -> None:
    take_scores(mixer_state)
    for at in range(BLOCK):
        mixer_state.signals[at] = 0.0
    sounding = kinds_in_use = 0  # Two bits for each bus: mono and stereo.
    for index in range(len(mixer_state.channels)):
        channel = mixer_state.channels[index]
        if channel.state != FREE:
            kinds_in_use |= 1 << (2 * channel.bus + channel.is_stereo)
    for bus in range(len(mixer_state.knobs) - 1, -1, -1):
        if bus == 0 or mixer_state.knobs[bus].parent >= 0:
            sounding += _mix_channels(mixer_state, bus, kinds_in_use)
            if bus == 0:
                add_reverb(mixer_state, mixer_state.strips[0].reverb)
            _filter_bus(mixer_state, bus)
            _pass_on(mixer_state, bus)
    _limit(mixer_state)
    mixer_state.board[SOUNDING] = sounding


@kernel
def mix(mixer_state: MixerState, address: int, count: int) -> None:
    """Write `count` frames of interleaved stereo at an address."""
    output, master = floats_at(mixer_state, address, 2 * count), mixer_state.master[0]
    for at in range(count):
        if master.delivered == BLOCK:
            _mix_block(mixer_state)
            master.delivered, master.has_begun = 0, True
        output[2 * at] = mixer_state.signals[master.delivered].x
        output[2 * at + 1] = mixer_state.signals[master.delivered].y
        master.delivered += 1
    atomic_add(mixer_state.board, FRAMES, count)


@kernel
def add_to_word(mixer_state: MixerState, word: int, amount: int) -> int:
    """Python's way to write or read a word of the board, in order with the memory around it."""
    return atomic_add(mixer_state.board, word, amount)
