"""Run the demo and the tests on another platform: Windows x64 under Wine, or Linux aarch64 under qemu-user.

python run.py windows|arm [--short | PYTEST'S ARGUMENT ...]

It needs x86-64 Linux, and micromamba to fetch that platform's Python from conda-forge.
"""

import importlib.metadata
import os
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path
from typing import NamedTuple

from serried.kernels.targets import shipped_targets
from serried.tools.freezing.engine_copy import copy_engine, copy_machine_code

ROOT = Path(__file__).resolve().parent
PYTHON = "3.11"
TEST_LIBRARIES = (
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "scipy",
    "gymnasium",
    "psutil",
    "colorama",
    "coacd",
    "mpmath",
    "pandas",
    "tzdata",
)
DEMO = "-m", "serried", "demo", "--headless", "--entities", "2000", "--steps", "20"
SHORT = (
    "tests/project/test_determinism.py::test_a_scene_with_everything_gives_the_golden_hash[3]",
    "tests/kernels/test_thread_pool.py::test_each_index_is_visited_once",
    "tests/ecs/test_files.py::test_a_save_gets_past_a_reader_that_has_the_file_for_a_moment",
)
# These need tools that only the host has.
HOSTS_ONLY = (
    "project/test_packaging",
    "project/test_site",
    "project/test_benchmarks",
    "project/test_soak",
    "learning/test_cluster",
)


class Platform(NamedTuple):
    conda: str
    wheels: tuple[str, ...]
    site: str


PLATFORMS = {
    "windows": Platform("win-64", ("win_amd64",), "Lib/site-packages"),
    "arm": Platform(
        "linux-aarch64",
        ("manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 35))),
        f"lib/python{PYTHON}/site-packages",
    ),
}


def run(*command: str | Path) -> None:
    """Through pipes, since Python under Wine cannot start with a file as its output."""
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as process:
        assert process.stdout
        while output := os.read(process.stdout.fileno(), 4096):
            os.write(sys.stdout.fileno(), output)
    if process.returncode:
        sys.exit(process.returncode)


def install(platform: Platform, home: Path) -> None:
    """Only if the list of libraries has changed. numba is the host's, whose machine code is keyed by it."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    pinned = [f"{name}=={importlib.metadata.version(name)}" for name in ("numba", "llvmlite")]
    wanted, stamp = [*project["dependencies"], *TEST_LIBRARIES, *pinned], home / "installed"
    if stamp.exists() and stamp.read_text() == repr(wanted):
        return
    if not shutil.which("micromamba"):
        sys.exit("This needs micromamba, to fetch the other platform's Python.")
    shutil.rmtree(home, ignore_errors=True)
    run(
        "micromamba",
        "create",
        "-qy",
        "-p",
        home,
        "--platform",
        platform.conda,
        "-c",
        "conda-forge",
        f"python={PYTHON}",
    )
    options = (
        "--quiet",
        "--only-binary=:all:",
        f"--python-version={PYTHON}",
        f"--target={home / platform.site}",
        "--upgrade",
    )
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        *options,
        *(f"--platform={each}" for each in platform.wheels),
        *wanted,
    )
    stamp.write_text(repr(wanted))


def start_wine(home: Path) -> tuple[str | Path, ...]:
    """The kernels are compiled there, as in a clone."""
    # Wine's own C library lacks a function that NumPy needs.
    os.environ.update(
        WINEPREFIX=str(home / "wine"), WINEDEBUG="-all", WINEDLLOVERRIDES="ucrtbase=n,b;mscoree,mshtml="
    )
    if not (home / "wine").exists():
        run("wine", "winecfg", "-v", "win10")
    return "wine", home / "python.exe"


def start_qemu(home: Path, built: Path) -> tuple[str | Path, ...]:
    """The kernels are compiled on the host, as for a wheel. The script is `sys.executable` there."""
    copy_machine_code(shipped_targets("aarch64", "linux"), built)
    script, program = home / "bin" / "emulated-python", shlex.quote(str(home / "bin" / f"python{PYTHON}"))
    script.write_text(
        f'#!/bin/sh\nexec qemu-aarch64 -cpu cortex-a72 -L /usr/aarch64-linux-gnu -0 "$0" {program} "$@"\n'
    )
    script.chmod(0o755)
    return (script,)


def main(name: str, *arguments: str) -> None:
    platform, home = PLATFORMS[name], ROOT / f".venv-{name}"
    install(platform, home)
    shutil.rmtree(home / platform.site / "serried", ignore_errors=True)
    built = copy_engine(home / platform.site)
    python = start_wine(home) if name == "windows" else start_qemu(home, built)
    for each in "SERRIED_SKIP_NOTHING", "DISPLAY", "PYTHONPATH":
        os.environ.pop(each, None)
    os.environ["SERRIED_CACHE_DIR"] = ("Z:" if name == "windows" else "") + str(home / "cache")
    run(*python, *DEMO)
    ignored = [f"--ignore=tests/{each}.py" for each in HOSTS_ONLY]
    options = "-q", "-rfE", "-p", "no:cacheprovider", "--numprocesses=logical", "--dist=loadfile", *ignored
    run(*python, "-m", "pytest", *options, *(SHORT if arguments == ("--short",) else arguments))


if __name__ == "__main__":
    main(*sys.argv[1:])
