import re

import pytest

from serried.cli import main


@pytest.mark.parametrize("entities", ["1", "2", "3,000"])
def test_the_demo_reports_step_times_and_keeps_its_energy(entities, capsys):
    assert main(["demo", "--headless", "--entities", entities, "--steps", "40"]) == 0
    printed = capsys.readouterr().out
    assert f"{entities} colliding spheres, 40 steps" in printed and "40/40" in printed
    median, slow = map(float, re.search(r"whole step +([\d.]+) +([\d.]+)", printed).groups())
    assert 0 < median <= slow
    assert float(re.search(r"([\d.]+)% of the energy", printed)[1]) == pytest.approx(100, abs=0.1)


def test_the_demo_can_take_a_single_step(capsys):
    assert main(["demo", "--entities", "10", "--steps", "1"]) == 0
    assert "First step" in capsys.readouterr().out


@pytest.mark.parametrize(
    "option", [("--entities", "0"), ("--entities", "1e99"), ("--steps", "-1"), ("--entities", "9" * 12)]
)
def test_a_bad_number_is_refused_on_stderr(option, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["demo", *option])
    assert stopped.value.code == 2
    assert f"{option[0]}: expected a whole number" in capsys.readouterr().err
