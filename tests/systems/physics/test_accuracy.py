"""The checks of `python -m benchmarks.accuracy`, and the manual's table of them."""

import re

import pytest

from benchmarks.accuracy import checks
from benchmarks.accuracy.engines import Serried
from tests.project.sources import ROOT

SHOWN = dict(
    re.findall(
        r"^\| (.*?) \| [\d.]+ \| ([-+]?[\d.]+)% \|", (ROOT / "docs/physics.md").read_text("utf-8"), re.M
    )
)
GRANULAR = checks.silo, checks.smooth_silo  # Beverloo's law is a fit to experiments, and no closed form.


@pytest.mark.parametrize("check", checks.CHECKS)
def test_the_error_is_small_and_is_what_the_manual_shows(check):
    measured, right = check(Serried)
    error = measured / right - 1
    assert error == pytest.approx(float(SHOWN[check.__doc__]) / 100, abs=0.04 if check in GRANULAR else 0.005)
    assert check in GRANULAR or abs(error) < 0.02


def test_flow_from_a_silo_follows_the_size_of_the_hole_as_beverloo_found():
    for across in 6, 9:
        measured, right = checks.silo(Serried, grain=1, across=across, friction=0.2)
        assert measured == pytest.approx(right, rel=0.08)
