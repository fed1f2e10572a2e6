import ast
import os
import subprocess
import sys

import pytest

from serried.cli import main
from serried.kernels.targets import host


def test_a_new_game_passes_its_own_test_and_draws(gpu, tmp_path, capsys):
    folder = tmp_path / "Zoë's {coins}"
    assert main(["new", str(folder)]) == 0 and "main.py" in capsys.readouterr().out
    assert "Zoë's {coins}" in [
        getattr(each, "value", 0) for each in ast.walk(ast.parse((folder / "main.py").read_bytes()))
    ]
    for command in ("-m", "pytest", "-q", "-W", "error"), ("main.py", "--screenshot", "game.png"):
        subprocess.run([sys.executable, *command], cwd=folder, check=True)
    assert (folder / "game.png").stat().st_size > 5000


@pytest.mark.parametrize("name", ["taken", "taken/notes.txt", "taken/notes.txt/game", "", "a\nb", "x" * 300])
def test_new_refuses_a_bad_name_and_touches_nothing(name, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").mkdir()
    (tmp_path / "taken" / "notes.txt").write_text("mine")
    assert main(["new", name]) == 1 and capsys.readouterr().err.startswith("serried: ")
    assert [each.name for each in tmp_path.rglob("*")] == ["taken", "notes.txt"]


def doctor(*options, **settings):
    environment = {name: value for name, value in os.environ.items() if "DISPLAY" not in name} | settings
    command = sys.executable, "-m", "serried", "doctor", *options
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert not result.stderr
    return result.returncode, dict(line.split(maxsplit=1) for line in result.stdout.splitlines())


def test_the_doctor_reports_what_there_is(gpu):
    status, report = doctor(NUMBA_NUM_THREADS="3", SERRIED_SOUND="null")
    assert status == 0 and report["adapter"].startswith(gpu.name) and report["threads"].startswith("3,")
    assert report["sound"].startswith("null") and str(host()) in report["kernels"]


@pytest.mark.skipif(
    sys.platform != "linux" or os.path.exists("/dev/snd"), reason="it would open a sound card"
)
def test_the_lack_of_a_sound_card_is_one_line():
    assert doctor(SERRIED_SOUND="alsa")[1]["sound"].startswith("none: ")


def test_the_doctor_reports_what_is_missing_and_fails_only_for_the_cache(tmp_path):
    status, report = doctor("--no-warm", SERRIED_ADAPTER="no such", SERRIED_CACHE_DIR=str(tmp_path / "new"))
    assert status == 0 and report["adapter"].startswith("none: ") and "0 kernels" in report["cache"]
    assert report["sound"].startswith("none: ") and "kernels" not in report
    (tmp_path / "file").touch()
    status, report = doctor("--no-warm", SERRIED_CACHE_DIR=str(tmp_path / "file"))
    assert status == 1 and report["cache"].startswith("FAILED")
