"""Finds a Python that can run each engine. Jolt's binding needs 3.12, so it may get one of its own."""

import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.adapters import ENGINES
from benchmarks.workload import OURS

ROOT = Path(__file__).resolve().parent.parent
JOLT_VENV = ROOT / ".venv-jolt"
JOLT_REQUIREMENTS = ("culverin>=0.15,<0.16", "numpy", "psutil; sys_platform == 'win32'")
JOLT_VERSIONS = ("3.12", "3.13", "3.14")


class UnavailableError(Exception):
    """A peer cannot be run on this machine. The message says what would help."""


def interpreter_for(engine: str, jolt_python: str | None, announce: Callable[[str], None]) -> str:
    """The Python to run this engine's workers with."""
    if engine == "jolt":
        return _jolt_interpreter(jolt_python, announce)
    package = ENGINES[engine].package
    # Ours is never skipped: if it does not import, the run must fail.
    if engine != OURS and importlib.util.find_spec(package) is None:
        raise UnavailableError(f"{package} is not installed; it is in the 'bench' dependency group")
    return sys.executable


def _jolt_interpreter(requested: str | None, announce: Callable[[str], None]) -> str:
    in_venv = str(JOLT_VENV / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python"))
    for python in filter(None, (sys.executable, requested, in_venv)):
        if _runs([python], "import culverin, numpy"):
            return python

    candidates = [[requested]] if requested else _installed_pythons()
    fits = f"import sys; sys.exit('%d.%d' % sys.version_info[:2] not in {JOLT_VERSIONS})"
    base = next((each for each in candidates if _runs(each, fits)), None)
    if base is None:
        lack = f"{requested} is not one" if requested else "none was found"
        raise UnavailableError(f"culverin needs Python 3.12 to 3.14, and {lack}; name one with --jolt-python")

    announce(f"Installing culverin into {JOLT_VENV}")
    _set_up([*base, "-m", "venv", "--clear", str(JOLT_VENV)])
    (JOLT_VENV / ".gitignore").write_text("*\n", encoding="utf-8")
    _set_up([in_venv, "-m", "pip", "install", "--quiet", "--only-binary=:all:", *JOLT_REQUIREMENTS])
    return in_venv


def _installed_pythons() -> Iterator[list[str]]:
    yield [sys.executable]
    for version in JOLT_VERSIONS:
        yield [f"python{version}"]
        yield ["py", f"-{version}"]  # the launcher on Windows
        if pyenv := shutil.which("pyenv"):
            # pyenv's shims refuse to run a version that is installed but not selected.
            query = [pyenv, "whence", "--path", f"python{version}"]
            paths = subprocess.run(query, capture_output=True, text=True, check=False).stdout
            yield from ([path] for path in paths.splitlines())
    yield ["python3"]


def _runs(python: list[str], code: str) -> bool:
    try:
        return subprocess.run([*python, "-c", code], capture_output=True, check=False).returncode == 0
    except OSError:
        return False


def _set_up(command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, errors="replace", check=False)
    if done.returncode != 0:
        raise UnavailableError(f"{JOLT_VENV} could not be set up:\n{done.stderr or done.stdout}")
