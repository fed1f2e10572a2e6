import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from serried.cli import main
from tests.render.desktop import running

DEMO = "-m", "serried", "demo", "--entities", "300"


@pytest.mark.parametrize("entities", ["1", "2", "3,000"])
def test_the_demo_reports_step_times_and_keeps_its_energy(entities, capsys):
    assert main(["demo", "--headless", "--entities", entities, "--steps", "40"]) == 0
    printed = capsys.readouterr().out
    assert f"{entities} colliding spheres, 40 steps" in printed and "40/40" in printed
    median, slow = map(float, re.search(r"whole step +([\d.]+) +([\d.]+)", printed).groups())
    assert 0 < median <= slow
    assert float(re.search(r"([\d.]+)% of the energy", printed)[1]) == pytest.approx(100, abs=0.1)


def test_the_demo_can_take_a_single_step(capsys):
    assert main(["demo", "--headless", "--entities", "10", "--steps", "1"]) == 0
    assert "First step" in capsys.readouterr().out


@pytest.mark.parametrize(
    "option", [("--entities", "0"), ("--entities", "1e99"), ("--steps", "-1"), ("--entities", "9" * 12)]
)
def test_a_bad_number_is_refused_on_stderr(option, capsys):
    with pytest.raises(SystemExit) as stopped:
        main(["demo", *option])
    assert stopped.value.code == 2
    assert f"{option[0]}: expected a whole number" in capsys.readouterr().err


def colourful(pixels):
    return (np.ptp(pixels.astype(int), axis=2) > 60).sum()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_with_no_screen_the_demo_says_so_and_writes_a_picture(gpu, tmp_path):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    command = sys.executable, *DEMO, "--steps", "5"
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0 and "no screen" in result.stdout and "whole step" in result.stdout
    with Image.open(tmp_path / "serried-demo.png") as picture:
        assert colourful(np.asarray(picture)) > 20_000


def test_the_demo_shows_its_spheres_in_a_window_until_escape(display):
    with running(display, *DEMO) as program:
        program.focus("Serried")
        program.until(lambda: colourful(program.screen()) > 20_000)
        program.xdotool("key", "Escape")
        assert program.process.wait(60) == 0 and "whole step" in program.process.stdout.read()
