"""An installed copy runs outside the checkout. It borrows this environment's dependencies."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from serried.kernels.targets import host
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
    return next(source.parent.glob("serried-*-py3-none-*_*.whl"))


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
    for name in "pyproject.toml", "setup.py", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
    return source


def environment_with(site):
    """With -S the editable install, which a .pth file brings in, is out of reach."""
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    return {**os.environ, "PYTHONPATH": paths}


def files_in(site):
    return {
        path.relative_to(site): path.read_bytes()
        for path in (site / "serried").rglob("*.*")
        if path.suffix != ".pyc"
    }


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("installed")
    pip("install", "--no-compile", "--target", folder / "site", as_wheel(copy_project(folder / "source")))
    return folder / "site"


def test_an_installed_copy_is_whole_and_runs_the_demo_with_no_compiler(site, tmp_path):
    source = site.parent / "source"
    expected = {
        Path(*package.split("."), path.relative_to(source / folder))
        for package, folder in FOLDERS.items()
        for path in (source / folder).rglob("*.*")
    }
    assert {path for path in files_in(site) if path.parent.name != "built"} == expected
    for name in "systems", "ecs", "kernels", "numba":
        (tmp_path / f"{name}.py").write_text("raise SystemExit('a module of the user was imported')")
    demo = "-m", "serried", "demo", "--headless", "--entities", "500", "--steps", "5"
    environment = environment_with(site) | {"SERRIED_CACHE_DIR": str(tmp_path / "cache")}
    assert "whole step" in run(sys.executable, "-S", *demo, cwd=tmp_path, env=environment)
    assert list(site.glob("*/serried*")) and not (tmp_path / "cache").exists()


def test_the_examples_type_check_against_the_installed_wheel(site, tmp_path):
    """In strict mode, and with none of this project's settings."""
    game = tmp_path
    shutil.copytree(ROOT / "examples", game / "examples")
    # It must be caught, or the wheel's types were not seen.
    (game / "mistaken.py").write_text("import serried as sr\n\nsr.World().step('soon')\n")
    command = sys.executable, "-m", "mypy", "--strict", "--config-file=", "examples", "mistaken.py"
    environment = {**os.environ, "PYTHONPATH": str(site), "MYPYPATH": ""}
    result = subprocess.run(command, cwd=game, env=environment, capture_output=True, text=True)
    errors = re.findall(r"^(.*?):\d+: error: .*\[(.*)\]$", result.stdout, re.MULTILINE)
    assert errors == [("mistaken.py", "arg-type")], result.stdout + result.stderr


def test_a_git_url_installs_the_same_files_as_a_wheel(site, tmp_path):
    pip(
        "install",
        "--no-compile",
        "--target",
        tmp_path / "site",
        as_git_url(copy_project(tmp_path / "source")),
    )
    assert files_in(tmp_path / "site").keys() == files_in(site).keys()


@pytest.mark.skipif(host().architecture != "x86_64", reason="only x86-64 has levels")
def test_every_level_that_this_processor_can_run_gives_the_golden_hash(site):
    program = """if True:
        import sys, llvmlite.binding as llvm
        (features := llvm.get_host_cpu_features())[sys.argv[1]] = False
        llvm.get_host_cpu_features = lambda: features
        from serried.kernels import code_files, index, targets
        from tests.project import test_determinism as golden
        golden.test_a_scene_with_everything_gives_the_golden_hash(2)
        assert index.engine_index().folder == code_files.SHIPPED
        print(targets.host().level)
    """
    levels = [
        run(sys.executable, "-S", "-c", program, lacking, cwd=ROOT, env=environment_with(site)).strip()
        for lacking in ("avx2", "avx512f", "none")
    ]
    assert levels == ["x86-64-v2", min("x86-64-v3", host().level), host().level]


# Files, a sound device and compiled systems, which a new game lacks.
ADDITIONS = """
import numpy as np
@sr.system(compiled=True)
def drift(transform: sr.Transform, sprite: sr.Read[sr.Sprite]) -> None:
    transform.position.x += 1

def tally(transform: sr.Transform, sprite: sr.Read[sr.Sprite]) -> None:
    transform.position.z = np.zeros(3).sum()

class Level(Level):
    def on_create(self, area):
        super().on_create(area)
        area.world.spawn(sr.Sprite("sign"))
        area.world.add_system(drift)
        area.world.add_system(tally, compiled=True)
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


def built(site, folder, additions):
    """A new game, built as docs/shipping.md says. Then its source is deleted."""
    pytest.importorskip("PyInstaller")
    game, python = folder / "Coin Rush", (sys.executable, "-S")
    environment = environment_with(site) | {"PYINSTALLER_CONFIG_DIR": str(folder / "settings")}
    run(*python, "-m", "serried", "new", game, cwd=folder, env=environment)
    Image.new("RGB", (40, 40), "orchid").save(game / "assets" / "images" / "sign.png")
    for private in "notes.txt", "assets/.secret":
        (game / private).write_text("mine")
    program = (game / "main.py").read_text(encoding="utf-8")
    (game / "main.py").write_text(program.replace("\ndef main(", additions + "\ndef main("), encoding="utf-8")
    assert " MB" in run(*python, "-m", "serried", "build", cwd=game, env=environment)
    run(*python, "main.py", "--screenshot", folder / "expected.png", cwd=game, env=environment)
    shutil.move(game / "dist" / "Coin Rush", folder / "moved")
    shutil.rmtree(game)
    assert not {"notes.txt", ".secret", "scipy", "ray"} & {
        each.name for each in (folder / "moved").rglob("*") if "serried" not in each.parts
    }
    return folder / "moved" / "Coin Rush"


def without_python(environment, cache):
    kept = {name: value for name, value in environment.items() if not name.startswith("PYTHON")}
    return kept | {"SERRIED_CACHE_DIR": str(cache)}


def test_a_stand_alone_game_compiles_nothing_and_draws_what_its_source_does(gpu, site, tmp_path):
    game = built(site, tmp_path, ADDITIONS)
    run(game, "--screenshot", "drawn.png", cwd=tmp_path, env=without_python(os.environ, tmp_path / "cache"))
    drawn, expected = (np.asarray(Image.open(tmp_path / f"{each}.png")) for each in ("drawn", "expected"))
    assert (drawn == expected).all() and (drawn[360, 740] == (218, 112, 214)).all()
    assert not (tmp_path / "cache").exists()


def test_one_with_no_compiled_system_has_no_numba_and_quits_by_its_menu(display, site, tmp_path):
    game, environment = built(site, tmp_path, ""), without_python(display, tmp_path / "cache")
    assert not (game.parent / "_internal" / "numba").exists()
    with subprocess.Popen([game], env=environment) as process:
        try:
            program = Program(process, environment)
            program.focus("Coin Rush")
            program.xdotool("key", "Down", "Return")
            assert process.wait(120) == 0
        finally:
            process.kill()
