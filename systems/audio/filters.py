"""Two-pole Butterworth filters, eight at a time.

They are state-variable filters with trapezoidal integrators, which stay stable while the cutoff moves.
"""

from __future__ import annotations

import math

from serried.kernels.kernel import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import cos, lane_of, maximum, minimum, sin, sqrt
from serried.kernels.records import Array
from serried.kernels.vectors import Vec2
from serried.systems.audio.desk import BLOCK, Filter, WideFilter

_DAMPING = math.sqrt(2)
_PI = math.pi
_PER_FRAME = 1 / BLOCK
_WET_PER_BLOCK = 0.25


@inline
def tune(filter: Filter, cutoff: float, rate: float) -> None:
    angle = _PI * minimum(maximum(cutoff, 1.0) / rate, 0.49)
    filter.wanted = sin(angle) / cos(angle) if cutoff > 0.0 else 0.0


@inline
def reset(filter: Filter) -> None:
    filter.tuning, filter.wet = filter.wanted, 1.0 if filter.wanted > 0.0 else 0.0
    filter.band = filter.low = Vec2(0.0, 0.0)


@inline
def load(filter: Filter, lanes: WideFilter, lane: int) -> None:
    """Put it in a lane, and move its settings on by a block."""
    wet = filter.wet
    if wet == 0.0:
        reset(filter)
    tuning = filter.tuning
    if filter.wanted > 0.0:
        filter.tuning, filter.wet = sqrt(tuning * filter.wanted), minimum(wet + _WET_PER_BLOCK, 1.0)
    else:
        filter.wet = maximum(wet - _WET_PER_BLOCK, 0.0)
    lanes.tuning[lane], lanes.tuning_step[lane] = tuning, (filter.tuning - tuning) * _PER_FRAME
    lanes.wet[lane], lanes.wet_step[lane] = wet, (filter.wet - wet) * _PER_FRAME
    lanes.band[lane], lanes.low[lane] = filter.band, filter.low
    lanes.is_on = (lane > 0 and lanes.is_on) or wet + filter.wet > 0.0


@inline
def store(filter: Filter, lanes: WideFilter, lane: int) -> None:
    """A state that has died away is made zero, before it becomes subnormal and slow."""
    band, low = lane_of(lanes.band, lane), lane_of(lanes.low, lane)
    filter.band, filter.low = _flushed(band), _flushed(low)


@inline
def _flushed(state: Vec2) -> Vec2:
    return (state + 1e-12) - 1e-12 if dot(state, state) < 1e30 else Vec2(0.0, 0.0)


@inline
def run(lanes: WideFilter, frames: Array, is_high_pass: bool) -> None:
    if not lanes.is_on:
        return
    tuning, wet, band_state, low_state = lanes.tuning, lanes.wet, lanes.band, lanes.low
    for at in range(BLOCK):
        first = 1.0 / (1.0 + tuning * (tuning + _DAMPING))
        second = first * tuning
        signal = frames[at].signal
        excess = signal - low_state
        band = band_state * first + excess * second
        low = low_state + band_state * second + excess * (second * tuning)
        band_state, low_state = band + band - band_state, low + low - low_state
        removed = band * _DAMPING + low if is_high_pass else signal - low
        frames[at].signal = signal - removed * wet
        tuning, wet = tuning + lanes.tuning_step, wet + lanes.wet_step
    lanes.band, lanes.low = band_state, low_state
