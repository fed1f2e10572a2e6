"""`serried doctor`: what this machine offers the engine."""

from __future__ import annotations

import importlib.metadata
import logging
import os
import platform
import tempfile
from collections.abc import Callable

import serried as sr
from serried.ecs.files import on_disk
from serried.kernels.code_files import SHIPPED, cache_folder
from serried.kernels.cores import default_threads
from serried.kernels.index import engine_index
from serried.kernels.targets import host

_LIBRARIES = "numpy", "numba", "wgpu", "glfw"
_EXTRAS = "imgui-bundle", "gymnasium", "ray", "aioquic", "DracoPy"


def _installed(names: tuple[str, ...]) -> str:
    def version(name: str) -> str:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return "not installed"

    return ", ".join(f"{name} {version(name)}" for name in names)


def _adapter() -> str:
    from serried.render.gpu import the_gpu

    gpu = the_gpu()
    return gpu.name + (", which draws on the processor and is slow" if gpu.is_software else "")


def _screen() -> str:
    from serried.render.windows.desktop import the_desktop

    glfw = the_desktop()
    modes = [glfw.get_video_mode(each) for each in glfw.get_monitors()]
    return (
        "; ".join(f"{each.size[0]} x {each.size[1]} at {each.refresh_rate} Hz" for each in modes)
        or "no monitor"
    )


def _sound() -> str:
    logging.getLogger("serried").setLevel(logging.ERROR)  # The report says it.
    with sr.Speakers() as speakers:
        if not speakers.open():
            raise sr.SerriedError("no device was opened, so games are silent; see SERRIED_SOUND")
        return f"{speakers.device}, at {speakers.rate:,} Hz"


def _threads() -> str:
    setting = os.environ.get("NUMBA_NUM_THREADS")
    return f"{default_threads()}, " + (
        "by NUMBA_NUM_THREADS" if setting else "one for each core that it may use"
    )


def _cache() -> str:
    with on_disk("keep compiled code in", cache_folder()) as folder:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        sizes = [each.stat().st_size for each in folder.glob("*.code")]
    return f"{folder}, with {len(sizes):,} kernels in {sum(sizes) / 1e6:.1f} MB"


def _kernels() -> str:
    symbols, folder = engine_index()
    if not symbols:
        raise sr.SerriedError("they could not be compiled ahead of their use")
    origin = "came with the package" if folder == SHIPPED else "were compiled here"
    return f"{len(symbols)}, for {host()}, {origin}"


def examine(warm: bool) -> int:
    """Returns the exit status. A simulation can do without an adapter, a screen and sound."""
    checks: list[tuple[str, Callable[[], str], bool]] = [
        (
            "serried",
            lambda: f"{sr.__version__}, on Python {platform.python_version()}, {platform.platform()}",
            True,
        ),
        ("libraries", lambda: _installed(_LIBRARIES), True),
        ("extras", lambda: _installed(_EXTRAS), False),
        ("threads", _threads, True),
        ("adapter", _adapter, False),
        ("screen", _screen, False),
        ("sound", _sound, False),
        *([("kernels", _kernels, True)] if warm else []),
        ("cache", _cache, True),
    ]
    status = 0
    for name, check, is_needed in checks:
        try:
            finding = check()
        except (sr.SerriedError, ImportError, OSError) as error:
            finding, status = f"{'FAILED' if is_needed else 'none'}: {error}", status | is_needed
        print(f"{name:<10} {finding}", flush=True)
    return status
