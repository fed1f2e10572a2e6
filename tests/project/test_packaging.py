"""An installed copy runs outside the checkout. It borrows this environment's dependencies."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.project.sources import FOLDERS, ROOT
from tests.render.desktop import Program

pytestmark = pytest.mark.packaging


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def pip(action, *arguments):
    run(sys.executable, "-m", "pip", action, "--no-deps", "--no-index", "--no-build-isolation", *arguments)


def as_wheel(source):
    pip("wheel", "--wheel-dir", source.parent, source)
    return next(source.parent.glob("serried-*-py3-none-any.whl"))


def as_git_url(source):
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    git = "git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for step in ("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "test"):
        run(*git, *step)
    return f"git+{source.as_uri()}"


def copy_project(source):
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    return source


def environment_with(site):
    """With -S the editable install, which a .pth file brings in, is out of reach."""
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    return {**os.environ, "PYTHONPATH": paths}


@pytest.mark.parametrize("form", [as_wheel, as_git_url])
def test_an_installed_copy_is_whole_and_runs_the_demo(form, tmp_path):
    source, site, elsewhere = copy_project(tmp_path / "source"), tmp_path / "site", tmp_path / "a game"
    expected = {
        Path(*package.split("."), path.relative_to(source / folder))
        for package, folder in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    pip("install", "--no-compile", "--target", site, form(source))
    assert {path.relative_to(site) for path in (site / "serried").rglob("*.*")} == expected

    elsewhere.mkdir()
    for name in "systems", "ecs", "kernels":
        (elsewhere / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    demo = "-m", "serried", "demo", "--headless", "--entities", "500", "--steps", "5"
    assert "whole step" in run(sys.executable, "-S", *demo, cwd=elsewhere, env=environment_with(site))
    assert list(site.glob("*/serried*"))


# Files, a sound device and a compiled system, which a new game lacks.
ADDITIONS = """
@sr.system(compiled=True)
def drift(transform: sr.Transform, sprite: sr.Read[sr.Sprite]) -> None:
    transform.position.x += 1

class Level(Level):
    def on_create(self, area):
        super().on_create(area)
        area.world.spawn(sr.Sprite("sign"))
        area.world.add_system(drift)
        with sr.Speakers("null") as speakers:
            assert speakers.open()
        import tempfile
        with tempfile.TemporaryDirectory() as folder:
            files = sr.Assets(folder)
            sr.Sound([0.5] * 80, 8000).save(f"{folder}/a.wav")
            assert files.sounds.load("a", "a.wav").result().duration == 0.01
            ell = "v 2 0 0\\nv 2 1 0\\nv 1 1 0\\nv 1 2 0\\nv 0 2 0\\nv 0 0 0\\no \\xe9\\nf 1 2 3 4 5 6\\n"
            Path(folder, "a.obj").write_text(ell, "cp1252")
            assert len(files.models.load("a", "a.obj").result().to_mesh().indices) == 4
            sr.Bindings({"jump": "Space"}).save(f"{folder}/a.toml")

"""


@pytest.fixture(scope="module")
def frozen_game(tmp_path_factory):
    """A new game, built as docs/shipping.md says. Then the engine and the game's source are deleted."""
    pytest.importorskip("PyInstaller")
    folder = tmp_path_factory.mktemp("frozen")
    site, game, python = folder / "site", folder / "Coin Rush", (sys.executable, "-S")
    pip("install", "--no-compile", "--target", site, copy_project(folder / "source"))
    environment = environment_with(site) | {"PYINSTALLER_CONFIG_DIR": str(folder / "settings")}
    run(*python, "-m", "serried", "new", game, cwd=folder, env=environment)
    Image.new("RGB", (40, 40), "orchid").save(game / "assets" / "images" / "sign.png")
    program = (game / "main.py").read_text(encoding="utf-8")
    (game / "main.py").write_text(program.replace("\ndef main(", ADDITIONS + "\ndef main("), encoding="utf-8")
    manual = (ROOT / "docs" / "shipping.md").read_text(encoding="utf-8").splitlines()
    options = next(line for line in manual if line.startswith("pyinstaller ")).split()[1:]
    run(*python, "-m", "PyInstaller", *options, cwd=game, env=environment)
    run(*python, "main.py", "--screenshot", folder / "expected.png", cwd=game, env=environment)
    shutil.move(game / "dist" / "game", folder / "moved")
    for each in site, game, folder / "source":
        shutil.rmtree(each)
    return folder / "moved" / "game"


def without_python(environment, cache):
    kept = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
    return kept | {"SERRIED_CACHE_DIR": str(cache)}


def test_a_stand_alone_game_compiles_its_kernels_and_draws_what_its_source_does(gpu, frozen_game):
    folder = frozen_game.parents[1]
    run(
        frozen_game, "--screenshot", "drawn.png", cwd=folder, env=without_python(os.environ, folder / "cache")
    )
    drawn, expected = (np.asarray(Image.open(folder / f"{each}.png")) for each in ("drawn", "expected"))
    assert (drawn == expected).all() and (drawn[360, 740] == (218, 112, 214)).all()
    # Kernels have the same keys as in the source, so an update cannot load stale code.
    compiled = {each.name for each in (folder / "cache").iterdir()}
    assert compiled and compiled <= set(os.listdir(os.environ["SERRIED_CACHE_DIR"]))


def test_a_stand_alone_game_opens_its_window_and_quits_by_its_menu(display, frozen_game):
    environment = without_python(display, frozen_game.parents[1] / "cache")
    with subprocess.Popen([frozen_game], env=environment) as process:
        try:
            program = Program(process, environment)
            program.focus("Coin Rush")
            program.xdotool("key", "Down", "Return")
            assert process.wait(120) == 0
        finally:
            process.kill()
