"""A user's type checker, in strict mode and with none of this project's settings, accepts the examples."""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.project.test_packaging import ROOT, as_wheel, copy_project, pip

pytestmark = pytest.mark.packaging


def test_the_examples_type_check_against_the_installed_wheel(tmp_path):
    site, game = tmp_path / "site", tmp_path / "game"
    pip("install", "--no-compile", "--target", site, as_wheel(copy_project(tmp_path / "source")))
    shutil.copytree(ROOT / "examples", game / "examples")
    # It must be caught, or the wheel's types were not seen.
    (game / "mistaken.py").write_text("import serried as sr\n\nsr.World().step('soon')\n")
    command = sys.executable, "-m", "mypy", "--strict", "--config-file=", "examples", "mistaken.py"
    environment = {**os.environ, "PYTHONPATH": str(site), "MYPYPATH": ""}
    result = subprocess.run(command, cwd=game, env=environment, capture_output=True, text=True)
    errors = re.findall(r"^(.*?):\d+: error: .*\[(.*)\]$", result.stdout, re.MULTILINE)
    assert errors == [("mistaken.py", "arg-type")], result.stdout + result.stderr
