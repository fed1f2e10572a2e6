"""Robert Penner's easing curves, and spherical interpolation."""

from __future__ import annotations

import enum
import math

from serried.kernels.linkage import inline
from serried.kernels.primitives import maximum, sqrt
from serried.kernels.records import Array


class Ease(enum.IntEnum):
    """How a tween gathers and loses speed. `IN` starts slowly, `OUT` ends slowly, and `IN_OUT` does both."""

    LINEAR = 0
    # Four times the curve's family, plus the ends that it applies to.
    IN_QUAD, OUT_QUAD, IN_OUT_QUAD = 1, 2, 3
    IN_CUBIC, OUT_CUBIC, IN_OUT_CUBIC = 5, 6, 7
    IN_QUART, OUT_QUART, IN_OUT_QUART = 9, 10, 11
    IN_QUINT, OUT_QUINT, IN_OUT_QUINT = 13, 14, 15
    IN_SINE, OUT_SINE, IN_OUT_SINE = 17, 18, 19
    IN_CIRC, OUT_CIRC, IN_OUT_CIRC = 21, 22, 23
    IN_BACK, OUT_BACK, IN_OUT_BACK = 25, 26, 27
    IN_BOUNCE, OUT_BOUNCE, IN_OUT_BOUNCE = 29, 30, 31
    IN_EXPO, OUT_EXPO, IN_OUT_EXPO = 33, 34, 35
    IN_ELASTIC, OUT_ELASTIC, IN_OUT_ELASTIC = 37, 38, 39


_QUAD, _CUBIC, _QUART, _QUINT, _SINE, _CIRC, _BACK, _BOUNCE, _EXPO, _ELASTIC = range(10)
_OUT, _IN_OUT = 2, 3
_ROUNDER = 1.5 * 2**23  # Adding it rounds a float32 to a whole number.


@inline
def _sinc(x: float) -> float:
    """sin(x) / x by its series, to 1e-6 within 2.4 radians."""
    s = x * x
    tail = 1 / 362880 + s * (-1 / 39916800 + s * (1 / 6227020800))
    return 1.0 + s * (-1 / 6 + s * (1 / 120 + s * (-1 / 5040 + s * tail)))


@inline
def _growth(t: float) -> float:
    """2 ** (10 t - 10), as the eighth power of a series. The C library's would not go in lanes."""
    x = (t - 1.0) * (10 / 8 * 0.6931471805599453)
    tail = 1 / 120 + x * (1 / 720 + x * (1 / 5040 + x * (1 / 40320)))
    root = 1.0 + x * (1.0 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * tail))))
    square = root * root
    return (square * square) * (square * square)


@inline
def _bounce(t: float) -> float:
    """Four parabolas, each a quarter as high as the one before."""
    x = (1.0 - t) * 2.75
    middle = 0.0 if x < 1.0 else 1.5 if x < 2.0 else 2.25 if x < 2.5 else 2.625
    height = 1.0 if x < 1.0 else 0.25 if x < 2.0 else 0.0625 if x < 2.5 else 0.015625
    return height - (x - middle) * (x - middle)


@inline
def _ease_in(family: int, t: float, is_half: bool) -> float:
    square = t * t
    if family <= _QUINT:
        return square * (
            1.0 if family == _QUAD else t if family == _CUBIC else square if family == _QUART else square * t
        )
    if family == _SINE:
        sine = t * (math.pi / 4) * _sinc(t * (math.pi / 4))
        return 2.0 * sine * sine
    if family == _CIRC:
        return 1.0 - sqrt(maximum(1.0 - square, 0.0))
    if family == _BACK:
        pull = 1.70158 * 1.525 if is_half else 1.70158  # Either overshoots by a tenth.
        return square * ((pull + 1.0) * t - pull)
    if family == _BOUNCE:
        return _bounce(t)
    growth = _growth(t) if t > 0.0 else 0.0
    if family == _EXPO:
        return growth
    turns = (1.0 - t) * (1 / 0.45 if is_half else 1 / 0.3)
    half = (turns - ((turns + _ROUNDER) - _ROUNDER)) * math.pi
    sine = half * _sinc(half)
    return growth * (1.0 - 2.0 * sine * sine)


@inline
def _eased(ends: int, family: int, t: float) -> float:
    is_half = ends == _IN_OUT
    is_mirrored = ends == _OUT or (is_half and t >= 0.5)
    along = 1.0 - t if is_mirrored else t
    risen = _ease_in(family, along * 2.0 if is_half else along, is_half) * (0.5 if is_half else 1.0)
    return t if ends == 0 else 1.0 - risen if is_mirrored else risen


@inline
def eased(ease: int, t: float) -> float:
    return _eased(ease & 3, ease >> 2, t)


@inline
def _ease_each(ease: int, family: int, ts: Array, shares: Array, count: int) -> None:
    """Given a constant `family`, the loop has no branch."""
    for at in range(count):
        shares[at] = _eased(ease & 3, family, ts[at])


@inline
def ease_all(ease: int, ts: Array, shares: Array, count: int) -> None:
    family = ease >> 2
    if family <= _QUINT:
        _ease_each(ease, family & 3, ts, shares, count)
    elif family == _SINE:
        _ease_each(ease, _SINE, ts, shares, count)
    elif family == _CIRC:
        _ease_each(ease, _CIRC, ts, shares, count)
    elif family == _BACK:
        _ease_each(ease, _BACK, ts, shares, count)
    elif family == _BOUNCE:
        _ease_each(ease, _BOUNCE, ts, shares, count)
    elif family == _EXPO:
        _ease_each(ease, _EXPO, ts, shares, count)
    else:
        _ease_each(ease, _ELASTIC, ts, shares, count)


@inline
def slerp_weights(angle: float, t: float) -> tuple[float, float]:
    """Of two unit quaternions that are `angle` apart, which is at most a quarter turn."""
    whole = 1.0 / _sinc(angle)
    return (1.0 - t) * _sinc((1.0 - t) * angle) * whole, t * _sinc(t * angle) * whole
