"""`serried build`: a game's stand-alone folder, made by PyInstaller."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from serried.ecs.errors import FileMissing, InvalidState, InvalidValue
from serried.ecs.files import on_disk
from serried.kernels.targets import host, shipped_targets
from serried.tools import freezing
from serried.tools.freezing.codecs import codecs_for
from serried.tools.freezing.engine_copy import copy_engine, copy_machine_code
from serried.tools.freezing.program import Program

_NEVER_USED = "tkinter", "pydoc_data", "numpy.f2py", "numba.cuda.tests", "numba.tests"
_PRIVATE = shutil.ignore_patterns(".*", "__pycache__")


def _python(job: str, folder: Path, site: Path, *arguments: object) -> None:
    """With the copy of the engine first on the path."""
    paths = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = sys.executable, *["-S"] * sys.flags.no_site, "-P", "-B", "-m", *map(str, arguments)
    if subprocess.call(command, cwd=folder, env=os.environ | {"PYTHONPATH": paths}):
        raise InvalidState(f"{job} failed, as it says above; nothing in dist was changed")


def _copy_files(folder: Path, added: list[str], into: Path) -> None:
    """Only what was asked for, and nothing hidden, so that no private file is shipped by mistake."""
    into.mkdir()
    for name in (*["assets"] * (folder / "assets").is_dir(), *added):
        source = Path(os.path.abspath(folder / name))
        if folder not in source.parents or source.relative_to(folder).parts[0] == "dist":
            raise InvalidValue(f"--add takes a path inside {folder}, and outside dist, not '{name}'")
        (copy := into / source.relative_to(folder)).parent.mkdir(parents=True, exist_ok=True)
        with on_disk("ship", source):
            if source.is_dir():
                shutil.copytree(source, copy, ignore=_PRIVATE, dirs_exist_ok=True)
            else:
                shutil.copy(source, copy)


def _options(program: Program, work: Path, identity: str | None) -> list[object]:
    codecs = codecs_for(work / "files")
    program.libraries |= {each.partition(".")[0] for each in codecs}
    left_out = [
        *program.unneeded_libraries(),
        *(each for each in _NEVER_USED if each not in program.libraries),
    ]
    options: list[object] = [f"--exclude-module={each}" for each in left_out]
    options += [f"--hidden-import={each}" for each in codecs]
    options += "--paths", work / "site", "--additional-hooks-dir", *freezing.hook_folders()
    options += (
        "--workpath",
        work / "build",
        "--specpath",
        work,
        "--distpath",
        work / "dist",
        "--log-level=ERROR",
    )
    if any((work / "files").iterdir()):
        options += "--add-data", "files:."
    if sys.platform != "linux":
        options.append("--windowed")
    if sys.platform == "darwin":
        options += "--osx-entitlements-file", Path(freezing.__file__).with_name("entitlements.plist")
        options += ("--codesign-identity", identity) if identity else ()
    return options


def _require_an_earlier_build(path: Path) -> None:
    if path.exists() and not any((path / each).is_dir() for each in ("_internal", "Contents/MacOS")):
        raise InvalidValue(f"{path} is not an earlier build, so it is not replaced; move it away")


def build_game(given: str, added: list[str], identity: str | None) -> None:
    with on_disk("build", given) as place:
        folder = place.resolve()
        if not (folder / "main.py").is_file():
            raise FileMissing(f"cannot build {folder}: it has no main.py")
        if importlib.util.find_spec("PyInstaller") is None:
            raise InvalidState('building needs PyInstaller: pip install "serried[build]"')
        program, output = (
            Program(folder),
            folder / "dist" / (folder.name + ".app" * (sys.platform == "darwin")),
        )
        _require_an_earlier_build(output)
        with tempfile.TemporaryDirectory() as temporary:
            work = Path(temporary)
            _copy_files(folder, added, work / "files")
            built = copy_engine(site := work / "site")
            copy_machine_code(shipped_targets(host().architecture, host().system), built)
            if program.has_compiled_systems:
                _python(
                    "compiling the game's systems",
                    folder,
                    site,
                    f"{freezing.__name__}.systems",
                    folder,
                    built,
                )
            print("Collecting the libraries", flush=True)
            options = _options(program, work, identity)
            _python(
                "PyInstaller",
                folder,
                site,
                "PyInstaller",
                folder / "main.py",
                f"--name={folder.name}",
                *options,
            )
            output.parent.mkdir(exist_ok=True)
            shutil.rmtree(output, ignore_errors=True)
            shutil.copytree(work / "dist" / output.name, output, symlinks=True)
        size = sum(each.lstat().st_size for each in output.rglob("*"))
    print(f"Built {output}, of {size / 1e6:,.0f} MB. Ship all of it.")
