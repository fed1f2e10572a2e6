"""Adapters that cannot draw, devices that are lost, and windows that nobody sees.

Each runs in a process of its own, since the device belongs to the process.
"""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import serried as sr
from serried.render import gpu as devices
from tests.render.desktop import running

LOSSES = """
import numpy as np
import serried as sr
from serried.render.gpu import Gpu, the_gpu

world, graphics = sr.World(), sr.Graphics()
paint = sr.Material(color_map=sr.Texture(np.random.default_rng(0).random((8, 8, 3))))
cube = world.spawn(sr.Visual(sr.Mesh.cube(), paint))
graphics.text("Score", 8, 8, size=200)
renderer = sr.Renderer(world, samples=1, shadow_resolution=64)
before = renderer.render((32, 32), graphics=graphics).color

the_gpu().device.destroy()
assert (renderer.render((32, 32), graphics=graphics).color == before).all()
the_gpu().device.destroy()
assert renderer.pick((16, 16), (32, 32)) == cube

for name in "submit", "read_pixels":
    def lose_it_once(gpu, *arguments, method=getattr(Gpu, name)):
        setattr(Gpu, name, method)
        gpu.device.destroy()
        return method(gpu, *arguments)

    setattr(Gpu, name, lose_it_once)
    assert (renderer.render((32, 32), graphics=graphics).color == before).all()
"""
WINDOW = """
import select, sys
import serried as sr
from serried.render.gpu import the_gpu

def serve():
    if select.select([sys.stdin], [], [], 0.005)[0]:
        print(eval(sys.stdin.readline()), flush=True)

world = sr.World()
sr.run(world, sr.Window("lost", (100, 80)), until=serve)
"""
COVERED = """
import time
import serried as sr
import wgpu
from wgpu.backends.wgpu_native import GPUCanvasContext

asked, uncovered = [], GPUCanvasContext.get_current_texture

def covered(_):
    asked.append(time.perf_counter())
    raise wgpu.DrawCancelled("Occluded")

def check(loop):
    asked.clear()
    loop(lambda: len(asked) > 21)
    assert asked[21] - asked[1] > 19 / 60, asked

def by_hand(frame):
    def loop(is_done):
        while not is_done():
            frame()
    return loop

GPUCanvasContext.get_current_texture = covered
renderer = sr.Renderer(world := sr.World(), samples=1)
check(lambda is_done: sr.run(world, sr.Window(size=(32, 32)), renderer=renderer, until=is_done))
with sr.Game(size=(32, 32), samples=1) as game:
    game.speakers = sr.Speakers(None)
    check(by_hand(game.tick))
with sr.Window(size=(32, 32)) as window:
    check(by_hand(lambda: window.show(renderer)))
    world.spawn(sr.Sprite())
    window.show(renderer)
    assert renderer.statistics.drawn == 0
    GPUCanvasContext.get_current_texture = uncovered
    window.show(renderer)
    assert renderer.statistics.drawn == 1
"""


def succeeds(program, environment):
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_renderer_goes_on_when_the_device_is_lost_between_frames_or_within_one(gpu):
    succeeds(LOSSES, os.environ)


def test_a_window_goes_on_when_the_device_is_lost(display):
    with running(display, "-c", WINDOW) as program:
        for color in "#204060", "#c8641e", "#10f010":
            program.ask(f"setattr(world.resource(sr.Background), 'color', {color!r})")
            wanted = tuple(bytes.fromhex(color[1:]))
            program.until(lambda wanted=wanted: (program.screen() == wanted).all(axis=2).sum(), 100 * 80)
            program.ask("the_gpu().device.destroy()")


def test_a_covered_window_draws_nothing_and_does_not_spin(display):
    succeeds(COVERED, display)


def adapter(kind, backend):
    return SimpleNamespace(
        summary=f"{kind} via {backend}", info={"adapter_type": kind, "backend_type": backend}
    )


def test_an_opengl_adapter_is_passed_over_or_refused_with_advice(monkeypatch):
    found = [adapter("DiscreteGPU", "OpenGL"), adapter("CPU", "Vulkan"), adapter("IntegratedGPU", "Vulkan")]
    stand_in = SimpleNamespace(request_adapter_sync=lambda **_: found[0], enumerate_adapters_sync=found.copy)
    monkeypatch.setattr(devices.wgpu, "gpu", stand_in)
    assert devices._adapter("") is found[2] and devices._adapter("cpu") is found[1]
    with pytest.raises(sr.SerriedError, match=r"via OpenGL cannot draw.*another in SERRIED_ADAPTER"):
        devices._adapter("opengl")
    del found[1:]
    with pytest.raises(sr.SerriedError, match=r"via OpenGL cannot draw.*mesa-vulkan-drivers"):
        devices._adapter("")
