"""The room: four all-pass diffusers into a network of eight delay lines, mixed by a Hadamard matrix."""

from __future__ import annotations

import math

import numpy as np

from serried.kernels.linkage import inline
from serried.kernels.primitives import maximum, scratch, sqrt
from serried.kernels.records import Array, allocate
from serried.kernels.scalars import f32
from serried.kernels.vectors import Vec3
from serried.systems.audio.mixer_state import BLOCK, MixerState, ReverbState

# Seconds. No two are in a simple ratio, so that their echoes do not pile up.
_DELAYS = 0.0297, 0.0353, 0.0411, 0.0473, 0.0539, 0.0613, 0.0691, 0.0779
_DIFFUSERS = 0.0047, 0.0036, 0.0127, 0.0093
_LINES, _STAGES = len(_DELAYS), len(_DIFFUSERS)
_DIFFUSION = 0.6
_HADAMARD = 1 / math.sqrt(_LINES)
_SIXTY_DECIBELS = math.log(1000)
_INAUDIBLE = 1e-7


def build_room(rate: int) -> tuple[Array, Array]:
    """The `ReverbState`, and its lines one after another. Each has the same length, a power of two."""
    room = allocate(ReverbState, 1)
    room["delay"] = np.rint(np.multiply(_DELAYS, rate))
    room["diffusion"][0, :_STAGES] = np.rint(np.multiply(_DIFFUSERS, rate))
    return room, allocate(f32, (_LINES + _STAGES) << int(room["delay"].max()).bit_length())


@inline
def _mix_lines(lines: Array) -> None:
    stride = 1
    while stride < _LINES:
        for line in range(_LINES):
            if not line & stride:
                one, other = lines[line], lines[line + stride]
                lines[line], lines[line + stride] = one + other, one - other
        stride *= 2


@inline
def add_reverb(mixer_state: MixerState, send: float) -> None:
    """Add to the master's block the echo of its third part, and of `send` times its own sound."""
    room, echoes, signals = mixer_state.room[0], mixer_state.echoes, mixer_state.signals
    size = len(echoes) // (_LINES + _STAGES)
    mask, peak = size - 1, 0.0
    for at in range(BLOCK):
        signals[at] += Vec3(0.0, 0.0, (signals[at].x + signals[at].y) * (0.5 * send))
        peak = maximum(abs(signals[at].z), peak)
    if peak < _INAUDIBLE and room.quiet_blocks * BLOCK > size:
        return
    lines, damping = scratch(f32, _LINES), room.damping * 0.9
    for line in range(_LINES):
        room.feedback[line] = math.exp(
            -_SIXTY_DECIBELS * f32(room.delay[line]) / (mixer_state.rate * room.seconds)
        )
    # With this, the echo has about the energy of what is sent, however long it lasts.
    typical = room.feedback[_LINES // 2]
    level = sqrt(1.0 - typical * typical) * _HADAMARD
    for at in range(BLOCK):
        clock, sent = room.clock + at, signals[at].z * level
        for stage in range(_STAGES):
            start = (_LINES + stage) * size
            delayed = echoes[start + ((clock - room.diffusion[stage]) & mask)]
            fed = _flushed(sent + delayed * _DIFFUSION)
            echoes[start + (clock & mask)], sent = fed, delayed - fed * _DIFFUSION
        for line in range(_LINES):
            heard = echoes[line * size + ((clock - room.delay[line]) & mask)]
            lines[line] = room.damped[line] = _flushed(heard + (room.damped[line] - heard) * damping)
            peak = maximum(abs(heard), peak)
        left, right = lines[0] - lines[2] + lines[4] - lines[6], lines[1] - lines[3] + lines[5] - lines[7]
        signals[at] += Vec3(left, right, 0.0) * 1.4
        for line in range(_LINES):
            lines[line] *= room.feedback[line]
        _mix_lines(lines)
        for line in range(_LINES):
            echoes[line * size + (clock & mask)] = lines[line] * _HADAMARD + (-sent if line % 3 else sent)
    room.clock += BLOCK
    room.quiet_blocks = room.quiet_blocks + 1 if peak < _INAUDIBLE else 0


@inline
def _flushed(value: float) -> float:
    """Neither subnormal nor, after an absurd input, infinite."""
    return value if 1e-15 < abs(value) < 1e15 else 0.0
