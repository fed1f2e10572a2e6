import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from serried.cli import main
from tests.assets.gltf_writer import robot


def shown(tmp_path, file, *options):
    model, picture = file.save(tmp_path / "robot.glb"), tmp_path / "out.png"
    assert main(["view", str(model), "--screenshot", str(picture), *options]) == 0
    with Image.open(picture) as image:
        pixels = np.asarray(image).astype(int)
    return pixels, (pixels != pixels[0, 0]).any(axis=2)


def test_a_screenshot_frames_the_whole_clip_and_shows_the_time_asked_for(gpu, tmp_path):
    tops = []
    for time in "0", "0.5", "1", "1.5":
        pixels, covered = shown(tmp_path, robot(), "--time", time)
        rows, columns = np.nonzero(covered)
        assert (
            not covered[[0, -1]].any() and not covered[:, [0, -1]].any() and np.ptp(rows) > 0.6 * len(pixels)
        )
        tops.append(columns[rows < rows.min() + 30].mean())
    assert tops[0] + 50 < tops[1] == tops[3] < tops[2] - 50
    assert all((pixels[..., at] > 150 + np.delete(pixels, at, axis=2).max(axis=2)).any() for at in range(3))


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_a_model_looks_the_same_in_any_units(gpu, tmp_path, scale):
    file = robot()
    file["scenes"][0]["nodes"] = [
        file.add("nodes", children=[0, 1], scale=[scale] * 3, translation=[9 * scale, 0, 0])
    ]
    assert abs(shown(tmp_path, file)[0] - shown(tmp_path, robot())[0]).mean() < 0.1


def test_errors_go_to_stderr(tmp_path, capsys):
    assert main(["view", str(tmp_path / "lost.glb")]) == 1
    assert main(["view", str(robot().save(tmp_path / "a.glb")), "--clip", "leen"]) == 1
    missing, misspelt = capsys.readouterr().err.splitlines()
    assert "lost.glb" in missing and "Did you mean 'lean'" in misspelt


def command(tmp_path):
    return [sys.executable, "-m", "serried", "view", str(robot().save(tmp_path / "robot.glb"))]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a screen")
def test_with_no_screen_it_says_so_and_writes_a_picture(gpu, tmp_path):
    bare = {name: value for name, value in os.environ.items() if "DISPLAY" not in name}
    bare["XDG_RUNTIME_DIR"] = str(tmp_path)
    result = subprocess.run(
        command(tmp_path), cwd=tmp_path, env=bare, capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0 and "no screen" in result.stdout and (tmp_path / "robot-view.png").exists()


def test_with_a_screen_it_opens_a_window_that_escape_closes(display, tmp_path):
    with subprocess.Popen(command(tmp_path), cwd=tmp_path, env=display) as viewer:
        try:
            find = "search", "--sync", "--onlyvisible", "--name", "robot.glb", "windowactivate", "--sync"
            subprocess.run(["xdotool", *find], env=display, check=True, timeout=120)
            subprocess.run(["xdotool", "key", "Tab", "space", "Escape"], env=display, check=True)
            assert viewer.wait(120) == 0 and not list(tmp_path.glob("*.png"))
        finally:
            viewer.kill()
