"""The circular functions and their inverses."""

import math
from fractions import Fraction

from serried.kernels.elementary.doubles import (
    Pair,
    double,
    exponent_of,
    in_parts,
    inverse_tangent,
    nearest,
    scaled,
    split,
    times,
    two_sum,
    with_sign,
)
from serried.kernels.primitives import bits_of, polynomial, sqrt

__all__ = ["acos", "asin", "atan", "atan2", "cos", "sin", "tan"]

# Machin's formula.
_EXACT_HALF_PI = 8 * inverse_tangent(Fraction(1, 5), 1280) - 2 * inverse_tangent(Fraction(1, 239), 1280)
_HALF_PI = in_parts(_EXACT_HALF_PI, 53, 53)
_HALF_PI_PARTS = in_parts(_EXACT_HALF_PI, 33, 33, 53)  # The first two times a 20-bit number are exact.
_DIGIT = 24  # Bits.
_DIGITS_OF_2_OVER_PI = tuple(int(2 ** (_DIGIT * n) / _EXACT_HALF_PI) % 2**_DIGIT for n in range(1, 51))
_SINE_SERIES = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(1, 9))
_COSINE_SERIES = tuple((-1) ** n / math.factorial(2 * n) for n in range(2, 10))
_ATAN_SERIES = tuple((-1) ** n / (2 * n + 1) for n in range(1, 14))
_QUARTERS = [*(inverse_tangent(Fraction(n, 4), 128) for n in range(4)), _EXACT_HALF_PI / 2]
_ATAN_OF_QUARTERS = tuple(in_parts(each, 53, 53) for each in _QUARTERS)


@double
def _reduced_large(x: float) -> tuple[int, float, float]:
    """Payne and Hanek's method: digits of 2/pi that give whole turns are skipped."""
    first = max(exponent_of(x) - 54, 0) // _DIGIT
    halves = split(scaled(x, -_DIGIT * first))
    quadrant, high, low, weight = 0, 0.0, 0.0, 1.0
    for at in range(first, first + 9):
        weight *= 2.0**-24
        for half in halves:
            term = half * weight * _DIGITS_OF_2_OVER_PI[at]
            if abs(term) < 2.0**55:
                whole = int(term)
                high, error = two_sum(high, term - whole)
                carried = nearest(high)
                high, low = two_sum(high - carried, low + error)
                quadrant += whole + int(carried)
    high, low = times((high, low), _HALF_PI)
    return quadrant, high, low


@double
def _reduced(x: float) -> tuple[int, float, float]:
    """How many quarter turns are nearest, and the pair that is left (Cody and Waite)."""
    if abs(x) < 1e6:
        k = nearest(x * (1.0 / _HALF_PI[0]))
        high, low = two_sum(x - k * _HALF_PI_PARTS[0], -k * _HALF_PI_PARTS[1])
        high, low = two_sum(high, low - k * _HALF_PI_PARTS[2])
        return int(k), high, low
    return _reduced_large(x) if abs(x) < math.inf else (0, math.nan, 0.0)


@double
def _sine(quadrant: int, r: float, low: float) -> float:
    square = r * r
    half = 0.5 * square
    if quadrant & 1:
        rough = 1.0 - half
        found = rough + (
            ((1.0 - rough) - half) + (square * square * polynomial(square, _COSINE_SERIES) - r * low)
        )
    else:
        found = r + (r * square * polynomial(square, _SINE_SERIES) + low * (1.0 - half))
    return -found if quadrant & 2 else found


@double
def sin(x: float) -> float:
    quadrant, r, low = _reduced(x)
    return _sine(quadrant, r, low) if x != 0.0 else x


@double
def cos(x: float) -> float:
    quadrant, r, low = _reduced(x)
    return _sine(quadrant + 1, r, low)


@double
def tan(x: float) -> float:
    quadrant, r, low = _reduced(x)
    return _sine(quadrant, r, low) / _sine(quadrant + 1, r, low) if x != 0.0 else x


@double
def _atan_to_one(t: float) -> Pair:
    """From the tangent of the difference to the quarter below it."""
    quarter = int(4.0 * t)
    u = (t - 0.25 * quarter) / (1.0 + t * (0.25 * quarter))
    high, low = _ATAN_OF_QUARTERS[quarter]
    total, error = two_sum(high, u)
    return total, error + (low + u * u * u * polynomial(u * u, _ATAN_SERIES))


@double
def atan2(y: float, x: float) -> float:
    if x != x or y != y:
        return x + y
    less, more = min(abs(x), abs(y)), max(abs(x), abs(y))
    high, low = _atan_to_one(0.0 if more == 0.0 else 1.0 if less == more else less / more)
    is_steep, is_behind = abs(y) > abs(x), bits_of(x) < 0
    turns = 1.0 if is_steep else 2.0 if is_behind else 0.0
    sign = 1.0 if is_steep == is_behind else -1.0
    total, error = two_sum(turns * _HALF_PI[0], sign * high)
    return with_sign(total + (error + (turns * _HALF_PI[1] + sign * low)), y)


@double
def atan(x: float) -> float:
    return atan2(x, 1.0)


@double
def asin(x: float) -> float:
    return atan2(x, sqrt((1.0 - x) * (1.0 + x)))


@double
def acos(x: float) -> float:
    return atan2(sqrt((1.0 - x) * (1.0 + x)), x)
