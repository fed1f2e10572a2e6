"""The swap chain of one window."""

from __future__ import annotations

from typing import Any

import numpy as np
import wgpu

from serried.ecs.errors import NoDevice
from serried.render.drawing.commands import Attachments, PassCommands
from serried.render.gpu import the_gpu
from serried.render.overlay.graphics import Graphics
from serried.render.overlay.painter import Drawings, Overlays
from serried.render.sampling import CRISP, SMOOTH
from serried.render.wgsl import shader_source
from serried.render.windows.events import Area

_BLACK = 0, 0, 0, 1


class SwapChain:
    def __init__(self, description: dict[str, Any], size: tuple[int, int]) -> None:
        self.gpu = gpu = the_gpu()
        self._overlay = Overlays(gpu)
        self._stretch: Any = None, None  # What it shows, and the calls for that.
        self.is_occluded = False  # When it was last asked.
        self._context = wgpu.gpu.get_canvas_context(description)
        self._context.set_physical_size(*size)
        # Pictures are already in sRGB, so the surface must take bytes as they are.
        offered = self._context._get_capabilities(gpu.adapter)["formats"]
        self.format = next((each for each in ("bgra8unorm", "rgba8unorm") if each in offered), "")
        if not self.format:
            self.close()
            raise NoDevice(f"{gpu.name} cannot draw on this screen; pick another with SERRIED_ADAPTER")
        self._context.configure(device=gpu.device, format=self.format)

    def acquire(self, size: tuple[int, int]) -> Any:
        """The texture for the next frame, or None if the desktop takes none, as from a covered window."""
        if size != self._context.physical_size:
            self._context.set_physical_size(*size)
        try:
            texture = self._context.get_current_texture()
        except wgpu.DrawCancelled:
            texture = None
        self.is_occluded = texture is None
        return texture

    def present(
        self, picture: Any, size: tuple[int, int], area: Area, smooth: bool, drawings: Drawings, panel: Any
    ) -> None:
        gpu, painters = self.gpu, self._overlay.prepare(drawings, self.format, area[2:])
        if (texture := self.acquire(size)) is None:
            return
        view, key = texture.create_view(), (picture, area, smooth)
        if self._stretch[0] != key:
            pipeline, stretch = gpu.shared(("stretch", self.format), self._pipeline), PassCommands()
            stretch.set_pipeline(pipeline)
            stretch.set_area(area)
            sampler = gpu.sampler(SMOOTH if smooth else CRISP)
            stretch.set_bind_group(0, gpu.bind(pipeline.get_bind_group_layout(0), picture, sampler))
            stretch.draw(3)
            self._stretch = key, stretch
        (commands := PassCommands()).include(self._stretch[1])
        for each in painters:
            each.record(commands)
        gpu.submit([(Attachments(view, clear=_BLACK), commands)])
        if panel:  # It draws through wgpu's own classes.
            encoder = gpu.device.create_command_encoder()
            target = {"view": view, "load_op": "load", "store_op": "store", "clear_value": _BLACK}
            panel(render_pass := encoder.begin_render_pass(color_attachments=[target]))
            render_pass.end()
            gpu.submit(encoder)
        self._context.present()

    def warm_up(self) -> None:
        """The overlay's pipeline and the default font, so that the first text does not stall a game."""
        gpu, graphics = self.gpu, Graphics((8, 8))
        graphics.text("a", 0, 0)
        view = gpu.texture("a sample", (8, 8), format=self.format, usage="RENDER_ATTACHMENT").create_view()
        commands = PassCommands()
        for each in self._overlay.prepare((graphics, None), self.format, (8, 8)):
            each.record(commands)
        gpu.submit([(Attachments(view, clear=_BLACK), commands)])

    def present_bar(self, fraction: float, size: tuple[int, int]) -> None:
        """It needs no kernel, since it shows that they are being compiled."""
        pixels = np.full((90, 160, 4), (18, 20, 24, 255), np.uint8)
        pixels[44:46, 30:130, :3] = 60
        pixels[44:46, 30 : 30 + round(100 * fraction), :3] = 230
        texture = self.gpu.texture(
            "a progress bar", (160, 90), format="rgba8unorm", usage="TEXTURE_BINDING|COPY_DST"
        )
        self.gpu.write_pixels(texture, pixels, (0, 0, 0))
        self.present(texture.create_view(), size, (0, 0, *size), False, (None, None), None)

    def _pipeline(self) -> Any:
        module = self.gpu.device.create_shader_module(code=shader_source("stretch.wgsl"))
        return self.gpu.device.create_render_pipeline(
            layout="auto",
            vertex={"module": module, "entry_point": "vertex_main"},
            fragment={
                "module": module,
                "entry_point": "fragment_main",
                "targets": [{"format": self.format}],
            },
        )

    def close(self) -> None:
        """Before its window goes, or the driver would draw on nothing."""
        self._context.unconfigure()
        self._context._release()
