"""Exponentials, logarithms, powers and the hyperbolic functions."""

import math
from fractions import Fraction

from serried.kernels.elementary.doubles import (
    LEAST_NORMAL,
    Pair,
    double,
    exponent_of,
    in_parts,
    inverse_tangent,
    nearest,
    scaled,
    times,
    two_product,
    two_sum,
    with_sign,
)
from serried.kernels.primitives import floor_to_int, polynomial, sqrt

__all__ = [
    "acosh",
    "asinh",
    "atanh",
    "cosh",
    "exp",
    "exp2",
    "expm1",
    "hypot",
    "log",
    "log1p",
    "log2",
    "log10",
    "pow",
    "sinh",
    "tanh",
]

_EXACT_LN2 = 2 * inverse_tangent(Fraction(1, 3), 160, 1)
_EXACT_LN10 = 3 * _EXACT_LN2 + 2 * inverse_tangent(Fraction(1, 9), 160, 1)
_LN2 = in_parts(_EXACT_LN2, 40, 53)  # The first part times any exponent is exact.
_LN2_PAIR, _TWO_THIRDS = in_parts(_EXACT_LN2, 53, 53), in_parts(Fraction(2, 3), 53, 53)
_OVER_LN2, _OVER_LN10 = in_parts(1 / _EXACT_LN2, 53, 53), in_parts(1 / _EXACT_LN10, 53, 53)
_EXP_SERIES = tuple(1 / math.factorial(n) for n in range(2, 15))
_LOG_SERIES = tuple(2 / n for n in range(5, 29, 2))
_ROOT_2 = math.sqrt(2)
_OUT_OF_RANGE = 800.0  # Its exponential is infinite, and that of its negative is zero.
_LARGE = 2.0**28  # From here, adding 1 to a square changes nothing.


@double
def _reduced_exp(x: float, low: float) -> tuple[int, float, float]:
    """`k`, `a` and a much smaller `b`, such that exp(x + low) = 2 ** k * (1 + a + b)."""
    k = nearest(x * _OVER_LN2[0])
    r, error = two_sum(x - k * _LN2[0], low - k * _LN2[1])
    return int(k), r, error + r * (error + r * polynomial(r, _EXP_SERIES))


@double
def exp_of_pair(x: float, low: float) -> float:
    if not abs(x) < _OUT_OF_RANGE:
        return 0.0 if x < 0.0 else x * math.inf
    k, first, rest = _reduced_exp(x, low)
    total, error = two_sum(1.0, first)
    return scaled(total + (error + rest), k)


@double
def exp(x: float) -> float:
    return exp_of_pair(x, 0.0)


@double
def exp2(x: float) -> float:
    high, low = times((x, 0.0), _LN2_PAIR)
    return exp_of_pair(high, low)


@double
def expm1(x: float) -> float:
    if not abs(x) < 36.0:
        return exp(x) - 1.0
    k, first, rest = _reduced_exp(x, 0.0)
    total, error = two_sum(1.0 - scaled(1.0, -k), first)
    return scaled(total + (error + rest), k) if x != 0.0 else x


@double
def _log_pair(x: float) -> Pair:
    """Of a positive, finite number, to about 64 bits. It is 2 atanh((m - 1) / (m + 1)) of the mantissa."""
    k = exponent_of(x * _ROOT_2 if x < 1.0 else x / _ROOT_2) + (x >= 1.0)
    if x < LEAST_NORMAL:
        k = exponent_of(x * 2.0**54 * _ROOT_2) - 54
    m = scaled(x, -k)
    below, below_low = two_sum(m, 1.0)
    s = (m - 1.0) / below
    back, back_low = times((s, 0.0), (below, below_low))
    ratio = s, (((m - 1.0) - back) - back_low) / below
    square = times(ratio, ratio)
    cube = times(square, ratio)
    second, second_low = times(cube, _TWO_THIRDS)
    series, series_low = two_sum(2.0 * s, second)
    total, error = two_sum(k * _LN2[0], series)
    rest = cube[0] * square[0] * polynomial(square[0], _LOG_SERIES)
    return two_sum(total, error + (series_low + 2.0 * ratio[1] + second_low + k * _LN2[1]) + rest)


@double
def _log_times(x: float, factor: tuple[float, ...]) -> float:
    if not 0.0 < x < math.inf:
        return -math.inf if x == 0.0 else math.nan if x < 0.0 else x
    high, low = times(_log_pair(x), factor)
    return high + low


@double
def log(x: float) -> float:
    return _log_times(x, (1.0, 0.0))


@double
def log2(x: float) -> float:
    return _log_times(x, _OVER_LN2)


@double
def log10(x: float) -> float:
    return _log_times(x, _OVER_LN10)


@double
def log1p(x: float) -> float:
    if abs(x) < 2.0**-54 or not -1.0 < x < math.inf:
        return x if x > -1.0 else log(x + 1.0)
    whole, lost = two_sum(1.0, x)
    high, low = _log_pair(whole)
    return high + (low + lost / whole)


@double
def pow(x: float, y: float) -> float:
    if y == 2.0:
        return x * x
    if y == 0.5 and x > 0.0:
        return sqrt(x)
    if y == 0.0 or x == 1.0:
        return 1.0
    if x != x or y != y:
        return x + y
    is_even = abs(y) >= 2.0**53
    is_whole = is_even or floor_to_int(y) == y
    size = abs(x)
    if size == 1.0:
        found = 1.0
    elif size == 0.0 or size == math.inf or abs(y) > 2.0**64:
        found = math.inf if (size > 1.0) == (y > 0.0) else 0.0
    else:
        high, low = times(_log_pair(size), (y, 0.0))
        found = exp_of_pair(high, low)
    if not is_whole:
        return math.nan if -math.inf < x < 0.0 else found
    return found if is_even or floor_to_int(y) & 1 == 0 else with_sign(found, x)


@double
def hypot(x: float, y: float) -> float:
    if abs(x) == math.inf or abs(y) == math.inf:
        return math.inf
    if not (abs(x) > 0.0 and abs(y) > 0.0):
        return abs(x) + abs(y)
    k = exponent_of(max(abs(x), abs(y)))
    a, b = scaled(x, -k), scaled(y, -k)
    (first, first_low), (second, second_low) = two_product(a, a), two_product(b, b)
    total, error = two_sum(first, second)
    root = sqrt(total)
    square, square_low = two_product(root, root)
    return scaled(root + ((total - square) + (error + first_low + second_low - square_low)) / (2.0 * root), k)


@double
def _half_exp(x: float) -> float:
    high, low = two_sum(x, -_LN2[0])
    return exp_of_pair(high, low - _LN2[1])


@double
def sinh(x: float) -> float:
    if not abs(x) < 22.0:
        return with_sign(_half_exp(abs(x)), x)
    grown = expm1(abs(x))
    return with_sign(0.5 * (grown + grown / (grown + 1.0)), x)


@double
def cosh(x: float) -> float:
    half = _half_exp(abs(x))
    return half + 0.25 / half


@double
def tanh(x: float) -> float:
    grown = expm1(2.0 * min(abs(x), 22.0))
    return with_sign(grown / (grown + 2.0), x)


@double
def asinh(x: float) -> float:
    size = abs(x)
    if size > _LARGE:
        return with_sign(log(size) + _LN2_PAIR[0], x)
    return with_sign(log1p(size + x * x / (1.0 + sqrt(1.0 + x * x))), x)


@double
def acosh(x: float) -> float:
    if not 1.0 <= x <= _LARGE:
        return log(x) + _LN2_PAIR[0] if x > _LARGE else math.nan
    return log1p((x - 1.0) + sqrt((x - 1.0) * (x + 1.0)))


@double
def atanh(x: float) -> float:
    return with_sign(0.5 * log1p(2.0 * abs(x) / (1.0 - abs(x))), x)
