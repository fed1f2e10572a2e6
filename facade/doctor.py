"""`serried doctor`: what this machine offers the engine, and a warm cache."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import tempfile
import time
from collections.abc import Callable

import numpy as np

import serried as sr
from serried.ecs.errors import NoDevice
from serried.ecs.files import on_disk
from serried.kernels.machine_code import cache_folder
from serried.starter import main as starter

_LIBRARIES = "numpy", "numba", "wgpu", "glfw"
_EXTRAS = "imgui-bundle", "gymnasium", "ray"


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
    with sr.Speakers() as speakers:
        if not speakers.open():
            raise sr.SerriedError("no device was opened, so games are silent; see SERRIED_SOUND")
        return f"{speakers.device}, at {speakers.rate:,} Hz"


def _threads() -> str:
    setting = os.environ.get("NUMBA_NUM_THREADS")
    return f"{sr.World()._team.threads}, " + ("by NUMBA_NUM_THREADS" if setting else "one for each core")


def _cache() -> str:
    with on_disk("keep compiled code in", cache_folder()) as folder:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        sizes = [each.stat().st_size for each in folder.glob("*.code")]
    return f"{folder}, with {len(sizes):,} kernels in {sum(sizes) / 1e6:.1f} MB"


def _simulate() -> sr.World:
    """Spheres alone take other kernels than a mixture does."""
    world = sr.World()
    for plugin in sr.Physics(), sr.Timers(), sr.Cameras(), sr.Animations():
        world.install(plugin)
    places = np.array([(0, 0.4, 0), (0, 1.3, 0), (0, 2.2, 0)])
    for at, shape in enumerate((sr.Sphere, sr.Box, sr.Capsule)):
        bodies = world.spawn_batch(3, sr.Transform(np.add(places, (3 * at, 0, 0))), shape, sr.Body, sr.Visual)
        world.spawn(sr.Transform(), sr.Parent(int(bodies[0])))
        for _ in range(2):
            sr.Pacer().advance(world, 1.5 / 60)
        if not at:
            world.spawn(sr.Transform((0, -0.5, 0)), sr.Box((20, 0.5, 20)))
    sr.raycast(world, (0, 9, 0), (0, -1, 0))
    return world


def _play() -> sr.Game:
    """The game that `serried new` starts, with a coin to collect and a timer."""
    game = sr.Game(headless=True, bindings=starter.ACTIONS)
    game.set_area(level := starter.Level())
    game.tick()
    coin = level.area.find_entities("coin")[0]
    coin.teleport((0, 0))
    coin.set_timer(0, 1)
    for _ in range(60):
        game.tick()
    return game


def _warm() -> str:
    started, world, warmed = time.perf_counter(), _simulate(), "physics, rays, sound and a new game"
    speakers = sr.Speakers(None)
    world.install(speakers)
    world.spawn(sr.Audio(sr.Sound(np.zeros(4800))))
    speakers.record(world, 0.02)
    game = _play()
    try:
        renderer = sr.Renderer(world)
    except NoDevice:
        pass
    else:
        renderer.render((64, 64))
        game.render((64, 64))
        warmed = f"drawing, {warmed}"
    return f"{warmed}, in {time.perf_counter() - started:.1f} s"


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
        *([("warmed", _warm, True)] if warm else []),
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
