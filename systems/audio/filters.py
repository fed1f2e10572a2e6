"""Two-pole Butterworth filters, eight at a time.

They are state-variable filters with trapezoidal integrators, which stay stable while the cutoff moves.
"""

from __future__ import annotations

import math
from typing import Any

from serried.kernels.linkage import inline
from serried.kernels.maths import dot
from serried.kernels.primitives import cos, lane_of, maximum, minimum, sin, sqrt
from serried.kernels.records import Array
from serried.kernels.vectors import Vec2
from serried.systems.audio.mixer_state import BLOCK, Filter, WideFilter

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
def _integrate(signal: Any, tuning: Any, band_state: Any, low_state: Any) -> tuple[Any, Any]:
    """One frame's band-pass and low-pass outputs."""
    first = 1.0 / (1.0 + tuning * (tuning + _DAMPING))
    second, excess = first * tuning, signal - low_state
    return band_state * first + excess * second, low_state + band_state * second + excess * (second * tuning)


@inline
def run(low_pass: WideFilter, high_pass: WideFilter, frames: Array) -> None:
    """Both in one loop: each waits on its own last frame, so the second costs little."""
    if not (low_pass.is_on or high_pass.is_on):
        return
    tuning_a, wet_a, band_a, low_a = low_pass.tuning, low_pass.wet, low_pass.band, low_pass.low
    tuning_b, wet_b, band_b, low_b = high_pass.tuning, high_pass.wet, high_pass.band, high_pass.low
    for at in range(BLOCK):
        signal = frames[at].signal
        band, low = _integrate(signal, tuning_a, band_a, low_a)
        band_a, low_a = band + band - band_a, low + low - low_a
        signal -= (signal - low) * wet_a
        band, low = _integrate(signal, tuning_b, band_b, low_b)
        band_b, low_b = band + band - band_b, low + low - low_b
        frames[at].signal = signal - (band * _DAMPING + low) * wet_b
        tuning_a, wet_a = tuning_a + low_pass.tuning_step, wet_a + low_pass.wet_step
        tuning_b, wet_b = tuning_b + high_pass.tuning_step, wet_b + high_pass.wet_step
    low_pass.band, low_pass.low, high_pass.band, high_pass.low = band_a, low_a, band_b, low_b
