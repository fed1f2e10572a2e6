import subprocess
import sys

import pytest

from tests.render.desktop import running

LATER_LOOKS = """if True:
    import sys, numpy as np, serried as sr
    world = sr.World()
    world.spawn(sr.Transform((0, -1, 0)), sr.Box((9, 0.5, 9)), sr.Visual())
    world.spawn(sr.Transform(rotation=sr.look_rotation((-1, -2, -1))), sr.DirectionalLight())
    world.spawn(sr.Transform((0, 2, 9)), sr.Camera(), *[sr.Bloom()] * (len(sys.argv) > 1))
    world.install(sr.Particles())
    picture = sr.Texture(np.full((4, 4, 4), 255, "u1"))
    behind = world.spawn(sr.Transform((0, 0, 500)), sr.Visual(sr.Mesh.cube(), sr.Material(color_map=picture)))
    renderer, window, graphics = sr.Renderer(world), sr.Window(size=(160, 90)), sr.Graphics()
    window.show(renderer)
    device = renderer._painter.gpu.device
    device.create_render_pipeline = device.create_shader_module = None
    voxels = sr.SparseVoxels()
    voxels[0:2, 0:2, 0:2] = 1
    world.write(behind, sr.Transform((1, 0, 0)))
    world.spawn(sr.Sphere(), sr.Visual(), sr.Wireframe())
    world.spawn(sr.Transform((0, 0, -90)), sr.Sphere(), sr.Visual())
    world.spawn(sr.Capsule(), sr.Visual(color="#f008"))
    world.spawn(sr.Sprite(picture))
    world.spawn(sr.VoxelShape(voxels), sr.Visual())
    sr.emit_particles(world, sr.ParticleStyle(additive=True), 9, (0, 0, 0))
    world.spawn(sr.WorldBar())
    graphics.text("Boom", 0, 0)
    window.show(renderer, graphics)
    world.spawn(sr.Transform((0, 2, 2)), sr.PointLight())
    window.show(renderer)
    assert renderer.statistics.drawn == 7, renderer.statistics
"""
SLOW_COMPILER = """if True:
    import sys, serried as sr
    from serried.kernels import machine_code

    class Slow(machine_code.Unit):
        name = "slow"

        def key(self):
            return str(id(self))

        def compile(self, symbol, target):
            sys.stdin.readline()
            raise ValueError

    window = sr.Window("Waiting", (320, 180))
    machine_code.prepare([Slow()])
    print(window.size, flush=True)
"""


@pytest.mark.parametrize("effects", [[], ["bloom"]])
def test_after_a_windows_first_frame_no_usual_look_needs_a_new_pipeline(display, effects):
    subprocess.run([sys.executable, "-c", LATER_LOOKS, *effects], env=display, check=True)


def test_a_window_shows_a_bar_and_answers_the_desktop_while_the_compiler_works(display):
    with running(display, "-c", SLOW_COMPILER) as program:

        def bar_width():
            return int((program.screen() == 60).all(axis=2).sum(axis=1).max())

        window = program.focus("Waiting")
        program.until(bar_width, 200)
        program.xdotool("windowsize", "--sync", window, 640, 360)
        program.until(bar_width, 400)
        assert program.ask("") == "(640, 360)"
