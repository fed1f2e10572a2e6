"""Compiled code's own maths functions, against arithmetic of 120 bits."""

import math

import mpmath
import numpy as np
import pytest

import serried as sr
from serried.kernels import code_files
from serried.kernels.machine_code import _symbol_of

# The error allowed, in units of the last place.
ULPS = dict.fromkeys(("sin", "cos", "exp", "exp2", "expm1", "log", "log2", "log1p", "power", "hypot"), 1)
ULPS |= dict.fromkeys(("log10", "arctan", "arctan2"), 2)
ULPS |= dict.fromkeys(("tan", "arcsin", "arccos", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh"), 4)
EXACT = {"exp2": lambda x: 2**x, "log2": lambda x: mpmath.log(x, 2)}
EDGES = [
    0.0,
    1.0,
    2.0,
    3.0,
    0.5,
    10.0,
    1000.0,
    5e-324,
    1e-310,
    1e-20,
    709.7,
    745.0,
    1e22,
    1.7e308,
    math.inf,
    math.nan,
]
EDGES += [math.pi, math.pi / 2, 1 - 2**-53, 1 + 2**-52]


@sr.component
class Sample:
    x: sr.f64 = 0.0
    y: sr.f64 = 0.0
    bits: sr.i64 = 0


def compiled(function, x, y):
    """Results travel as bits, since a field refuses NaN."""

    def of_one(sample: Sample):
        sample.bits = np.float64(function(sample.x)).view(np.int64)

    def of_two(sample: Sample):
        sample.bits = np.float64(function(sample.x, sample.y)).view(np.int64)

    world = sr.World()
    world.spawn_batch(len(x), Sample)
    for (columns,) in world.query(Sample):
        columns.x[:], columns.y[:] = x, y
    system = world.add_system(of_two if getattr(function, "nin", 1) == 2 else of_one, compiled=True)
    unit = system._runner.unit_to_load()
    world.step()
    assert code_files.read_code(_symbol_of(unit), code_files.cache_folder()).imports == []
    return world.read(world.query(Sample).ids(), Sample).bits.view(np.float64)


def numbers(rng):
    sizes = [rng.uniform(0, top, 800) for top in (1, 4, 40, 1e7)] + [10 ** rng.uniform(-320, 308, 800)]
    return rng.permutation(np.concatenate(sizes)) * rng.choice([-1, 1], 4000)


def rounded_exactly(name, *columns):
    """NumPy gives the zeros, the infinities and the NaNs, whose signs mpmath does not keep."""
    function = EXACT.get(name) or getattr(mpmath, name.replace("arc", "a"))
    with np.errstate(all="ignore"):
        found = getattr(np, name)(*columns)
    is_plain = np.logical_and.reduce([np.isfinite(each) & (each != 0) for each in (found, *columns)])
    with mpmath.workprec(120):
        for at in np.flatnonzero(is_plain):
            found[at] = function(*(mpmath.mpf(float(each[at])) for each in columns))
    return found


@pytest.mark.parametrize("name", ULPS)
def test_a_function_is_right_to_its_last_bits_and_calls_no_library(name):
    rng, edges = np.random.default_rng(7), np.array([*EDGES, *np.negative(EDGES)])
    x = np.concatenate([np.repeat(edges, len(edges)), numbers(rng)])
    y = np.concatenate([np.tile(edges, len(edges)), numbers(rng)])
    function = getattr(np, name)
    expected, found = rounded_exactly(name, *(x, y)[: function.nin]), compiled(function, x, y)
    is_nan = np.isnan(expected)
    assert (np.isnan(found) == is_nan).all()
    error = abs(found.view(np.int64) - expected.view(np.int64)) * ~is_nan
    worst = error.argmax()
    assert error[worst] <= ULPS[name] and error.min() == 0, (
        x[worst],
        y[worst],
        found[worst],
        expected[worst],
    )


def test_the_double_that_is_nearest_to_a_quarter_turn_is_reduced_exactly():
    """The value is from 400 digits of pi. Some C libraries miss it."""
    x = np.array([6381956970095103 * 2.0**797])
    assert compiled(np.cos, x, x).tolist() == [-4.687165924254628e-19]


def test_results_that_a_double_holds_are_exact():
    base, power = (each.reshape(-1) for each in np.meshgrid(np.arange(-10.0, 11), np.arange(16.0)))
    assert compiled(np.power, base, power).tolist() == [
        int(a) ** int(b) for a, b in zip(base, power, strict=True)
    ]
    assert compiled(np.log2, 2**power, power).tolist() == power.tolist()
    assert (
        compiled(np.log10, np.array([10 ** int(each) for each in power], float), power).tolist()
        == power.tolist()
    )


@pytest.mark.parametrize(
    ("function", "reach"), [(math.erf, 8), (math.erfc, 26), (math.gamma, 170), (math.lgamma, 500)]
)
def test_a_special_function_is_right_to_thirteen_digits(function, reach):
    rng = np.random.default_rng(8)
    x = np.concatenate([rng.uniform(-reach, reach, 2000), rng.uniform(-3, 3, 2000), [1, 2, 5, 0.5, 1e-30]])
    near_zero = 1e-14 * (function is math.lgamma)
    assert compiled(function, x, x) == pytest.approx([*map(function, x)], rel=1e-13, abs=near_zero)
