"""An installed copy runs outside the checkout. It borrows this environment's dependencies."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import pytest

pytestmark = pytest.mark.packaging

ROOT = Path(__file__).parents[2]
FOLDERS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"][
    "package-dir"
]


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


@pytest.mark.parametrize("form", [as_wheel, as_git_url])
def test_an_installed_copy_is_whole_and_runs_the_demo(form, tmp_path):
    source, site, elsewhere = tmp_path / "source", tmp_path / "site", tmp_path / "a game"
    for folder in FOLDERS.values():
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, source)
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
    # With -S the editable install, which a .pth file brings in, is out of reach.
    paths = os.pathsep.join([str(site), sysconfig.get_path("purelib"), sysconfig.get_path("platlib")])
    demo = "-m", "serried", "demo", "--headless", "--entities", "500", "--steps", "5"
    assert "whole step" in run(
        sys.executable, "-S", *demo, cwd=elsewhere, env={**os.environ, "PYTHONPATH": paths}
    )
    assert list(site.glob("*/serried*"))
