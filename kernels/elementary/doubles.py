"""Exact steps on doubles. A pair is a double-double: a value, and what rounding took (Dekker, 1971)."""

import math
from collections.abc import Callable
from fractions import Fraction
from typing import Any, TypeVar

from serried.kernels.linkage import inline
from serried.kernels.primitives import bits_of, double_from

F = TypeVar("F", bound=Callable[..., Any])
Pair = tuple[float, float]

_SPLITTER = 2.0**27 + 1
_ROUNDER = 1.5 * 2.0**52
LEAST_NORMAL = 2.0**-1022


def double(function: F) -> F:
    """As `inline`, but its float constants are float64."""
    function.is_double = True  # type: ignore[attr-defined]
    return inline(function)


def inverse_tangent(value: Fraction, bits: int, sign: int = -1) -> Fraction:
    """By its series, of a value well under 1. A `sign` of 1 makes it the hyperbolic one."""
    power, total, n = (value.numerator << bits) // value.denominator, 0, 0
    while power:
        total += sign**n * (power // (2 * n + 1))
        power, n = power * value.numerator**2 // value.denominator**2, n + 1
    return Fraction(total, 1 << bits)


def in_parts(value: Fraction, *widths: int) -> tuple[float, ...]:
    """Doubles that add up to it, of so many significant bits each."""
    parts = []
    for width in widths:
        fraction, exponent = math.frexp(value)
        parts.append(math.ldexp(round(math.ldexp(fraction, width)), exponent - width))
        value -= Fraction(parts[-1])
    return tuple(parts)


@double
def nearest(x: float) -> float:
    """The nearest whole number, up to 2 ** 51."""
    return (x + _ROUNDER) - _ROUNDER


@double
def two_sum(a: float, b: float) -> Pair:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@double
def split(x: float) -> Pair:
    """Into halves whose products are exact."""
    spread = x * _SPLITTER
    high = spread - (spread - x)
    return high, x - high


@double
def two_product(a: float, b: float) -> Pair:
    (a_high, a_low), (b_high, b_low), rounded = split(a), split(b), a * b
    return rounded, ((a_high * b_high - rounded) + a_high * b_low + a_low * b_high) + a_low * b_low


@double
def times(a: tuple[float, ...], b: tuple[float, ...]) -> Pair:
    high, low = two_product(a[0], b[0])
    return high, low + (a[0] * b[1] + a[1] * b[0])


@double
def exponent_of(x: float) -> int:
    return (bits_of(x) >> 52 & 0x7FF) - 1023


@double
def scaled(x: float, exponent: int) -> float:
    """Times a power of two, in two steps so that it reaches the subnormals and infinity."""
    half = exponent >> 1
    return x * double_from(half + 1023 << 52) * double_from(exponent - half + 1023 << 52)


@double
def with_sign(size: float, like: float) -> float:
    return -size if bits_of(like) < 0 else size
