"""Following the scores: which take has which channel, and where its settings are heading."""

from __future__ import annotations

from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import atomic_add, atomic_load
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Vec4
from serried.systems.audio.cues import Cue
from serried.systems.audio.filters import reset, tune
from serried.systems.audio.mixer_state import (
    CUED,
    ERA,
    FAREWELL,
    FRACTION_BITS,
    FREE,
    LEAVING,
    POSTED,
    RINGING,
    SCORES,
    TAKEN,
    MixerChannel,
    MixerState,
    recording_at,
)

GLIDE_BLOCKS = 6  # About a step at 60 Hz, so that a fade is a line and not a staircase.
STOP_BLOCKS = 4
_LONGEST_LAG = 0.5  # Seconds.


@inline
def fade_out(channel: MixerChannel, blocks: int) -> None:
    channel.wanted_gains, channel.blocks_left = Vec4(0.0, 0.0, 0.0, 0.0), blocks


@inline
def _follow(channel: MixerChannel, cue: Cue, rate: float) -> None:
    channel.state, channel.loop = RINGING if cue.is_last else CUED, cue.loop
    channel.is_spent = channel.is_spent and not cue.loop
    if not channel.is_spent:
        channel.blocks_left = GLIDE_BLOCKS if channel.position or channel.has_looped else 1
        channel.wanted_gains, channel.wanted_pitch, channel.wanted_reverb = cue.gains, cue.pitch, cue.reverb
    tune(channel.low_pass, cue.low_pass, rate)
    tune(channel.high_pass, cue.high_pass, rate)


@inline
def _start(mixer_state: MixerState, channel: MixerChannel, cue: Cue, era: int) -> None:
    """A sound that rises from silence by itself keeps its attack. Any other is faded in."""
    recording = recording_at(cue.recording)
    channel.take, channel.era, channel.recording, channel.bus = cue.take, era, cue.recording, cue.bus
    channel.position = i64(cue.time * recording.rate + 0.5) << FRACTION_BITS
    channel.is_stereo = recording.channels == 2
    channel.has_looped = channel.is_spent = False
    _follow(channel, cue, mixer_state.rate)
    channel.gains = cue.gains * (1.0 if channel.position == 0 and recording.starts_silent else 0.0)
    channel.pitch, channel.reverb = cue.pitch, cue.reverb
    reset(channel.low_pass)
    reset(channel.high_pass)


@inline
def _is_left_behind(channel: MixerChannel, cue: Cue) -> bool:
    """Nothing can stop a sound that is playing out its end, so that end must not be long."""
    played = f32(channel.position >> FRACTION_BITS) / recording_at(channel.recording).rate
    return cue.is_last and cue.time - played > _LONGEST_LAG * cue.pitch


@inline
def _place_of(mixer_state: MixerState, take: int, first: int, count: int) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) >> 1
        if mixer_state.cues[first + middle].take < take:
            low = middle + 1
        else:
            high = middle
    return low if low < count and mixer_state.cues[first + low].take == take else -1


@inline
def _quietest_uncued(mixer_state: MixerState, era: int) -> int:
    """There is always one, since there are more channels than a score has cues."""
    found, least = 0, 1e30
    for index in range(len(mixer_state.channels) - 1):
        channel = mixer_state.channels[index]
        if (channel.state != CUED or channel.era != era) and dot(channel.gains, channel.gains) < least:
            found, least = index, dot(channel.gains, channel.gains)
    return found


@inline
def _take_score(mixer_state: MixerState, place: int) -> None:
    count, era, first = (
        mixer_state.headings[place].count,
        mixer_state.headings[place].era,
        place * mixer_state.limit,
    )
    for at in range(count):
        mixer_state.claimed[at] = False
    usable = len(mixer_state.channels) - 1
    for index in range(usable):
        channel = mixer_state.channels[index]
        if channel.state == CUED and channel.era == era:
            at = _place_of(mixer_state, channel.take, first, count)
            if at >= 0:
                mixer_state.claimed[at] = True
            if at >= 0 and not _is_left_behind(channel, mixer_state.cues[first + at]):
                _follow(channel, mixer_state.cues[first + at], mixer_state.rate)
            else:
                channel.state = LEAVING
                fade_out(channel, STOP_BLOCKS)
    free = 0
    for at in range(count):
        if not mixer_state.claimed[at]:
            while free < usable and mixer_state.channels[free].state != FREE:
                free += 1
            index = free if free < usable else _quietest_uncued(mixer_state, era)
            _start(mixer_state, mixer_state.channels[index], mixer_state.cues[first + at], era)


@inline
def take_scores(mixer_state: MixerState) -> None:
    """Every score is taken in turn, so a sound that is in only one of them is still heard."""
    # Adding also releases: the last block's reads of a tape must end before a channel is seen to drop it.
    for number in range(mixer_state.board[TAKEN], atomic_add(mixer_state.board, POSTED, 0)):
        _take_score(mixer_state, number % SCORES)
        atomic_add(mixer_state.board, TAKEN, 1)
    era = atomic_load(mixer_state.board, ERA)
    for index in range(len(mixer_state.channels)):
        channel = mixer_state.channels[index]
        if channel.era < era and (channel.state == CUED or channel.state == RINGING):
            channel.state = LEAVING
            fade_out(
                channel, STOP_BLOCKS if channel.is_spent else max(mixer_state.board[FAREWELL], STOP_BLOCKS)
            )
