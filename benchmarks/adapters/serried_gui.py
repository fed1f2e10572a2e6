"""The part of Serried's adapter for the workload `gui`.

A window draws the GUI inside a pass that it has anyway, so this makes the same calls into a pass of its own.
"""

import numpy as np

import serried as sr
from benchmarks.trial import Answer, Trial
from serried import gui
from serried.render.gpu import the_gpu
from serried.render.gui.drawing import gui_drawing
from serried.render.overlay.painter import Overlays

SIZE, FORMAT = (1280, 720), "rgba8unorm"


def _trial(count: int, is_changing: bool) -> Trial:
    world, gpu = sr.World(), the_gpu()
    world.install(sr.Input())
    world.install(gui.Controls())
    grid = world.spawn(gui.Canvas, gui.Grid(20))
    icon = gui.Image(sr.Texture(np.ones((8, 8, 3))))
    kinds = gui.Label("Text"), gui.Button("Go"), gui.Toggle("On"), gui.Slider, gui.TextField, gui.Bar, icon
    for at in range(count):
        gui.add(world, grid, kinds[at % len(kinds)])
    display = world.spawn(gui.Canvas(takes=gui.Takes.NOTHING))
    score = world.get(gui.add(world, display, gui.Label("0")), gui.Label)
    view = gpu.texture("a window", SIZE, format=FORMAT, usage="RENDER_ATTACHMENT").create_view()
    target = {"view": view, "load_op": "load", "store_op": "store", "clear_value": (0, 0, 0, 0)}
    overlays, encoder = Overlays(gpu), gpu.device.create_command_encoder()
    render_pass = encoder.begin_render_pass(color_attachments=[target])

    def frame() -> None:
        if is_changing:
            score.text = str(int(score.text) + 1)
        world.step()
        for painter in overlays.prepare((None, gui_drawing(world, 0, SIZE)), FORMAT, SIZE):
            painter.record(render_pass)

    def answer() -> Answer:
        render_pass.end()
        encoder.finish()
        drawing = gui_drawing(world, 0, SIZE)
        return {"shapes": np.array(len(drawing._items) if drawing else 0)}

    return Trial(frame, answer)


def gui_frames(count: int) -> dict[str, Trial]:
    return {"gui": _trial(count, False), "gui, a label changes": _trial(count, True)}
