"""The error function and the gamma function."""

import math

from serried.kernels.elementary.doubles import double, two_product, with_sign
from serried.kernels.elementary.exponential import exp, exp_of_pair, log, pow
from serried.kernels.elementary.trigonometry import sin
from serried.kernels.primitives import floor_to_int, polynomial

__all__ = ["erf", "erfc", "gamma", "lgamma"]

_ROOT_PI, _ROOT_TAU = math.sqrt(math.pi), math.sqrt(math.tau)
# B(2n) / (2n (2n - 1)), for the Bernoulli numbers.
_STIRLING_SERIES = 1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156
_STIRLING_FROM = 10.0


@double
def _bell(x: float) -> float:
    square, low = two_product(x, x)
    return exp_of_pair(-square, -low) / _ROOT_PI


@double
def _erf_series(x: float) -> float:
    total = 1.0
    for n in range(41, 1, -2):
        total = 1.0 + total * 2.0 * x * x / n
    return 2.0 * x * total * _bell(x)


@double
def _erfc_fraction(x: float) -> float:
    """Laplace's continued fraction, for 1 and more."""
    rest = x
    for n in range(200 if x < 3.0 else 40, 0, -1):
        rest = x + 0.5 * n / rest
    return _bell(x) / rest


@double
def erf(x: float) -> float:
    return _erf_series(x) if abs(x) < 1.0 else with_sign(1.0 - _erfc_fraction(abs(x)), x)


@double
def erfc(x: float) -> float:
    return _erfc_fraction(x) if x >= 1.0 else 1.0 - erf(x)


@double
def _is_whole(x: float) -> bool:
    return abs(x) >= 2.0**52 or floor_to_int(x) == x


@double
def _shifted(x: float) -> tuple[float, float, float]:
    """`z`, where Stirling's series holds; that series; and gamma(z) / gamma(x)."""
    ratio, steps = 1.0, 0.0
    while x + steps < _STIRLING_FROM:
        ratio, steps = ratio * (x + steps), steps + 1.0
    z = x + steps
    return z, polynomial(1.0 / (z * z), _STIRLING_SERIES) / z, ratio


@double
def _reflection(x: float) -> float:
    """gamma(x) * gamma(-x), for a number that is not whole."""
    whole = floor_to_int(x + 0.5)
    return (1.0 if whole & 1 else -1.0) * math.pi / sin(math.pi * (x - whole)) / x


@double
def _gamma_of_positive(x: float) -> float:
    if x > 172.0:
        return math.inf
    if _is_whole(x):
        factorial = 1.0
        for n in range(2, int(x)):
            factorial *= n
        return factorial
    z, series, ratio = _shifted(x)
    root = pow(z, 0.5 * z - 0.25)
    return root * exp(-z) * (_ROOT_TAU * exp(series)) * root / ratio


@double
def gamma(x: float) -> float:
    if x != x or abs(x) < 1e-20:
        return 1.0 / x
    if x > 0.0:
        return _gamma_of_positive(x)
    return math.nan if _is_whole(x) else _reflection(x) / _gamma_of_positive(-x)


@double
def lgamma(x: float) -> float:
    if x != x or abs(x) == math.inf or (x <= 0.0 and _is_whole(x)):
        return abs(x) + math.inf
    if abs(x) < _STIRLING_FROM:
        return -log(abs(x)) if abs(x) < 1e-20 else log(abs(gamma(x)))
    z, series, _ = _shifted(abs(x))
    found = (z - 0.5) * (log(z) - 1.0) + (log(_ROOT_TAU) - 0.5 + series)
    return found if x > 0.0 else log(abs(_reflection(x))) - found
