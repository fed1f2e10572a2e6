"""Dear ImGui's context: events in, and a render pass's calls out."""

from __future__ import annotations

import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import glfw  # noqa: F401  Before imgui_bundle, which would otherwise choose the GLFW library that it loads.
from imgui_bundle import imgui
from wgpu.utils.imgui import ImguiWgpuBackend

from serried.render.gpu import the_gpu
from serried.render.renderer import Renderer
from serried.render.windows.events import Area
from serried.systems.input.controls import Key, MouseButton
from serried.systems.input.devices import Event
from serried.tools.inspector.panels import Panels

if TYPE_CHECKING:
    from serried.tools.inspector.inspector import Inspector

_NAMES = "tab enter escape backspace delete home end page_up page_down a c v x y z"
_KEYS: dict[int, Any] = {
    **{Key[name.upper()]: getattr(imgui.Key, name) for name in _NAMES.split()},
    **{Key[name.upper()]: getattr(imgui.Key, f"{name}_arrow") for name in ("left", "right", "up", "down")},
    **dict.fromkeys((Key.LEFT_SHIFT, Key.RIGHT_SHIFT), imgui.Key.mod_shift),
    **dict.fromkeys((Key.LEFT_CONTROL, Key.RIGHT_CONTROL), imgui.Key.mod_ctrl),
    **dict.fromkeys((Key.LEFT_SUPER, Key.RIGHT_SUPER), imgui.Key.mod_super),
    Key.KP_ENTER: imgui.Key.keypad_enter,
}
_NOWHERE = -1e30


class Screen:
    def __init__(self, view_format: str, scale: float, area: Area) -> None:
        self._area = area  # The mouse is given from its corner, but the panel has the whole window.
        self.format, self._context = view_format, imgui.create_context()
        weakref.finalize(self, imgui.destroy_context, self._context)
        imgui.set_current_context(self._context)
        self.gpu = the_gpu()
        self._backend, self._io = ImguiWgpuBackend(self.gpu.device, view_format), imgui.get_io()
        imgui.get_style().scale_all_sizes(scale)
        imgui.get_style().font_scale_dpi = scale
        self._panels, self._last = Panels(), time.perf_counter()

    def forget_input(self) -> None:
        imgui.set_current_context(self._context)
        self._io.clear_events_queue()
        self._io.clear_input_keys()
        self._io.clear_input_mouse()

    def takes(self, event: Event) -> bool:
        """Releases go to the game as well, so that nothing sticks."""
        imgui.set_current_context(self._context)
        io = self._io
        match event:
            case ("point", x, y, window):
                io.add_mouse_pos_event(
                    *(_NOWHERE, _NOWHERE) if window else (x + self._area[0], y + self._area[1])
                )
            case ("press" | "release" as kind, code, _) if MouseButton.LEFT <= code <= MouseButton.FORWARD:
                io.add_mouse_button_event(code - MouseButton.LEFT, kind == "press")
                return kind == "press" and (io.want_capture_mouse or self._panels.is_picking)
            case ("press" | "release" as kind, code, _) if code < MouseButton.LEFT:
                if code in _KEYS:
                    io.add_key_event(_KEYS[code], kind == "press")
                return kind == "press" and io.want_text_input
            case ("scroll", x, y):
                io.add_mouse_wheel_event(-x, y)
                return io.want_capture_mouse
            case ("text", text):
                io.add_input_characters_utf8(text)
                return io.want_text_input
            case ("blur",):
                self.forget_input()
        return False

    def frame(
        self, inspector: Inspector, renderer: Renderer, size: tuple[int, int], area: Area
    ) -> Callable[[Any], None]:
        self._area = area
        imgui.set_current_context(self._context)
        now, self._io.display_size = time.perf_counter(), imgui.ImVec2(*size)
        self._io.delta_time, self._last = min(max(now - self._last, 1e-4), 0.1), now
        imgui.new_frame()
        self._panels.show(inspector, renderer, size, area)
        imgui.render()
        data = imgui.get_draw_data()
        return lambda render_pass: self._backend.render(data, render_pass)
