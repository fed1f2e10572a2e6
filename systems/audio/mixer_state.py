"""The mixer's memory. It is allocated once, and only the mixing thread writes to it but where a note says."""

from __future__ import annotations

import numpy as np

from serried.kernels.linkage import inline
from serried.kernels.primitives import record_at
from serried.kernels.records import Array, KernelArguments, Record, span, wide
from serried.kernels.scalars import f32, i32, i64
from serried.kernels.vectors import Vec2, Vec3, Vec4
from serried.systems.audio.buses import Knobs
from serried.systems.audio.cues import Cue
from serried.systems.audio.recording import SampleData

BLOCK = 128  # Frames. Settings change between blocks, and glide within them.
LANE_STRIDE = BLOCK + 4  # Not a power of two, so that the lanes fall in different sets of the cache.
SCORES = 32  # The length of the ring.
FRACTION_BITS = 32  # A place in a recording is a fixed-point number of frames.

# Words of the board. The first three are the world's to write, and have a cache line to themselves.
POSTED = 0  # How many scores have been put in the ring.
ERA = 1  # Goes up with each change of world.
FAREWELL = 2  # Over how many blocks the channels of an earlier era fade.
TAKEN = 8  # How many scores the mixer has finished with.
FRAMES = 9  # How many have gone out.
SOUNDING = 10  # Channels in the last block.

# A channel is free; or in the latest score; or playing out its end; or on its way down to silence.
FREE, CUED, RINGING, LEAVING = range(4)


class Filter(Record):
    wanted: f32  # tan(pi * cutoff / rate), or 0 for off.
    tuning: f32  # The same, on its way there.
    wet: f32  # A filter is faded in and out.
    band: Vec2  # The two integrators.
    low: Vec2


class MixerChannel(Record):
    """One take, as it sounds."""

    state: i32
    bus: i32
    take: i64
    era: i64
    recording: i64  # An address, and 0 when it is free.
    position: i64
    is_stereo: bool
    loop: bool
    has_looped: bool
    is_spent: bool  # It has played to its end. It stays while it is cued, so as not to start again.
    blocks_left: i64  # Until what follows is as wanted.
    pitch: f32
    wanted_pitch: f32
    gains: Vec4
    wanted_gains: Vec4
    reverb: f32
    wanted_reverb: f32
    low_pass: Filter
    high_pass: Filter


class Strip(Record):
    """A bus, as it sounds."""

    gain: f32
    reverb: f32
    low_pass: Filter
    high_pass: Filter
    send_low_pass: Filter  # The same again, for what goes to the reverb.
    send_high_pass: Filter


class WideFilter(Record):
    is_on: bool
    tuning = wide(f32)
    tuning_step = wide(f32)
    wet = wide(f32)
    wet_step = wide(f32)
    band = wide(Vec2)
    low = wide(Vec2)


class ChannelBatch(Record):
    """Eight channels of one bus, all mono or all stereo, a lane each."""

    low_pass: WideFilter
    high_pass: WideFilter
    channel = wide(i32)
    gains = wide(Vec4)
    gains_step = wide(Vec4)
    reverb = wide(f32)
    reverb_step = wide(f32)


class ReadPosition(Record):
    """Where each lane is in its recording, for one frame of a block."""

    window = wide(i32)  # Always `lane * LANE_STRIDE + frame`.
    fraction = wide(f32)


class WideFrame(Record):
    signal = wide(Vec2)


class WideSum(Record):
    signal = wide(Vec3)  # Left, right, and what goes to the reverb.


class Heading(Record):
    count: i64
    era: i64


class Master(Record):
    delivered: i64  # How many frames of the last block have gone out.
    has_begun: bool  # In the first block the buses' filters are on at once.
    limit: f32  # The limiter's gain.
    hold: i64


class ReverbState(Record):
    """The reverb. The first two are the world's to write."""

    seconds: f32
    damping: f32
    clock: i64
    quiet_blocks: i64
    damped = wide(f32)
    feedback = wide(f32)
    delay = wide(i32)
    diffusion = wide(i32)


class OutputPointer(Record):
    target = span(f32)


class MixerState(KernelArguments):
    rate: f32
    limit: i64  # The most cues in a score.
    board = span(i64)
    headings = span(Heading)  # The ring. The world fills a place, and then raises POSTED.
    cues = span(Cue)
    claimed = span(np.bool_)  # Which cues of a score have a channel.
    channels = span(MixerChannel)  # The last is never used, and stands in for the empty lanes of a batch.
    knobs = span(Knobs)  # The world's to write.
    strips = span(Strip)
    signals = span(Vec3)  # A block for each bus.
    batch = span(ChannelBatch)
    places = span(ReadPosition)
    windows = span(Vec4)  # Four frames of mono, or two of stereo.
    later_windows = span(Vec4)  # The other two of stereo.
    frames = span(WideFrame)  # The batch's block.
    sums = span(WideSum)  # Of the batches of one bus.
    master = span(Master)
    room = span(ReverbState)
    echoes = span(f32)
    pointer = span(i64)  # An address and a length,
    as_output = span(OutputPointer)  # and the same memory, by which a kernel makes an array of them.


@inline
def recording_at(address: int) -> SampleData:
    return record_at(SampleData, address)


@inline
def floats_at(mixer_state: MixerState, address: int, count: int) -> Array:
    mixer_state.pointer[0], mixer_state.pointer[1] = address, count
    return mixer_state.as_output[0].target
