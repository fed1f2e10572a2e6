"""Set up `.venv` with nothing but Python, and run one of the project's jobs in it.

python run.py demo|test|lint|bench|soak|docs|api|windows|arm [ARGUMENT ...]
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036
    sys.exit(f"Serried needs Python 3.11 or later, and this is {sys.version.split()[0]}.")

import tomllib

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
GROUPS = {
    "demo": [],
    "test": ["test", "docs"],
    "lint": ["lint"],
    "bench": ["bench"],
    "soak": ["test"],
    "docs": ["test", "docs"],
    "api": ["test"],
    "windows": ["test", "docs"],
    "arm": ["test", "docs"],
}
MODULES = {
    "demo": ["serried", "demo"],
    "test": ["pytest", "-rfEs", "--numprocesses=logical", "--dist=loadfile"],
    "bench": ["benchmarks"],
    "soak": ["benchmarks.soak"],
    "docs": ["mkdocs", "build"],
    "api": ["manual.surface"],
    "windows": ["emulation", "windows"],
    "arm": ["emulation", "arm"],
}
# Debian's packages, each after a file that shows that it is there.
DRIVER = {"share/vulkan/icd.d/*.json": "mesa-vulkan-drivers", "lib/*/libvulkan.so.1": "libvulkan1"}
SCREEN = {
    **{f"bin/{program}": program.lower() for program in ("Xvfb", "xdotool", "openbox")},
    **{
        f"lib/*/lib{name}.so.{n}": f"lib{name.lower()}{n}"
        for name, n in (("Xcursor", 1), ("Xi", 6), ("Xrandr", 2), ("Xinerama", 1))
    },
}
OPENGL = {
    "lib/*/libEGL_mesa.so.0": "libegl1",
    "lib/*/libGL.so.1": "libgl1",
    "lib/*/dri/swrast_dri.so": "libgl1-mesa-dri",
}
WINE = {"bin/wine": "wine", "lib/wine/wine64": "wine64"}
QEMU = {
    "bin/qemu-aarch64": "qemu-user",
    "aarch64-linux-gnu/lib/libc.so.6": "libc6-arm64-cross",
    "aarch64-linux-gnu/lib/libstdc++.so.6": "libstdc++6-arm64-cross",
}
SYSTEM_PACKAGES = {
    "demo": DRIVER,
    "test": DRIVER | SCREEN,
    "bench": DRIVER | OPENGL,
    "windows": WINE,
    "arm": QEMU,
}


def python(*arguments: str | Path, cwd: Path = ROOT) -> None:
    if status := subprocess.call([PYTHON, *arguments], cwd=cwd):
        sys.exit(status)


def install(job: str) -> None:
    """Only if the project, or its place, has changed since this job was last set up."""
    stamp = ENVIRONMENT / f"{'-'.join(GROUPS[job]) or job}.installed"
    wanted = hashlib.sha256(repr((PROJECT, ROOT)).encode()).hexdigest()
    if PYTHON.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing into {ENVIRONMENT.name} (first run only)", flush=True)
    if not (
        PYTHON.exists() and subprocess.call([PYTHON, "-c", "import pip"], stderr=subprocess.DEVNULL) == 0
    ):
        make_environment()
    extras = [name for group in GROUPS[job] for name in PROJECT["dependency-groups"][group]]
    python("-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--editable", ROOT, *extras)
    stamp.write_text(wanted)


def equip_system(job: str) -> None:
    """As root on Debian or Ubuntu it installs what drawing needs. Anyone else is told the command."""
    missing = [
        name for sign, name in SYSTEM_PACKAGES.get(job, {}).items() if not any(Path("/usr").glob(sign))
    ]
    if not missing or not shutil.which("apt-get"):
        return
    command = [
        "apt-get",
        "install",
        "-y",
        "-qq",
        *["--no-install-recommends"] * (job in ("windows", "arm")),
        *missing,
    ]
    if os.geteuid() == 0:
        print(f"Installing {', '.join(missing)}", flush=True)
        environment = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        subprocess.call(["apt-get", "update", "-qq"])
        if subprocess.call(command, env=environment, stdout=subprocess.DEVNULL) == 0:
            return
    print(
        f"What needs {', '.join(missing)} will be skipped. To have it: sudo {' '.join(command)}", flush=True
    )


def make_environment() -> None:
    try:
        venv.create(ENVIRONMENT, clear=True, with_pip=True, symlinks=os.name != "nt")
    except subprocess.CalledProcessError:
        sys.exit("This Python cannot install pip in a virtual environment. On Debian, install python3-venv.")


def lint() -> None:
    python("-m", "ruff", "check", ".")
    python("-m", "ruff", "format", "--check", ".")
    # mypy does not follow the mapping from folders to packages, so it gets a copy laid out as installed.
    with tempfile.TemporaryDirectory() as copy:
        for package, folder in PROJECT["tool"]["setuptools"]["package-dir"].items():
            shutil.copytree(ROOT / folder, Path(copy, *package.split(".")))
        others = [
            shutil.copytree(ROOT / name, Path(copy, name)) for name in ("benchmarks", "examples", "manual")
        ]
        others += [Path(shutil.copy(ROOT / name, copy)) for name in ("run.py", "setup.py", "emulation.py")]
        settings = "--config-file", ROOT / "pyproject.toml", "--cache-dir", ROOT / ".mypy_cache"
        python("-m", "mypy", *settings, "serried", *others, cwd=Path(copy))


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in GROUPS:
        sys.exit(__doc__)
    install(job := sys.argv[1])
    equip_system(job)
    if job == "lint":
        lint()
    else:
        python("-m", *MODULES[job], *sys.argv[2:])


if __name__ == "__main__":
    main()
