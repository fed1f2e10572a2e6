"""A window on the desktop."""

from __future__ import annotations

import atexit
import contextlib
import time
from typing import Any, Self

from serried.ecs import checks
from serried.ecs.errors import InvalidState, NoDevice
from serried.kernels.progress import WATCHERS
from serried.render.gui.drawing import gui_drawing
from serried.render.overlay.graphics import Graphics
from serried.render.renderer import DEFAULT_SIZE, Renderer
from serried.render.texture import MAX_SIDE
from serried.render.windows.desktop import surface_of, the_desktop
from serried.render.windows.events import Area, EventFeed
from serried.render.windows.gamepads import Gamepads
from serried.render.windows.supervision import supervision_of
from serried.systems.input.input import Input

_HIDDEN_FRAME = 1 / 60


class Window:
    """Shows the cameras whose `window` is its `number`, and feeds `input`.

    `size` is in the desktop's units, so the window looks as large on a scaled display. `render_size` is a
    width and a height, or a fraction of the window's; the scene is drawn at it, and stretched to fit. If that
    leaves bars, what is between them is the screen of the overlay, the GUI and the mouse.
    """

    def __init__(
        self,
        title: str = "Serried",
        size: tuple[int, int] = DEFAULT_SIZE,
        *,
        number: int = 0,
        input: Input | None = None,
        render_size: tuple[int, int] | float = 1.0,
        smooth: bool = True,
        vsync: bool = True,
        fullscreen: bool = False,
        resizable: bool = True,
    ) -> None:
        size, self._title = (
            checks.size("a Window's size", size, MAX_SIDE),
            checks.instance("a title", title, str),
        )
        self.number: int = checks.whole_number("a Window's number", number, 0, 1 << 30)
        self.input: Input = Input() if input is None else checks.instance("`input`", input, Input)
        self.render_size, self.smooth, self._vsync = render_size, smooth, bool(vsync)
        self._picture_size(size)
        self._glfw = glfw = the_desktop()
        glfw.default_window_hints()
        glfw.window_hint(glfw.CLIENT_API, glfw.NO_API)
        glfw.window_hint(glfw.RESIZABLE, bool(resizable))
        glfw.window_hint(glfw.SCALE_TO_MONITOR, True)
        self._handle: Any = glfw.create_window(*size, title, None, None)
        if not self._handle:
            raise NoDevice("the desktop refused to open a window")
        self._surface: Any = None
        self._shown_at = 0.0
        atexit.register(self.close)
        try:
            self._make_surface()
        except BaseException:
            self.close()
            raise
        self._feed = EventFeed(glfw, self._handle, self.number, self.input, self._area_in)
        self._gamepads = Gamepads()
        self._feed.tell_size()
        self._told_render_size = render_size
        self._windowed = 0, 0, *size
        self.fullscreen = fullscreen
        WATCHERS.append(self._show_progress)

    def _make_surface(self) -> None:
        from serried.render.windows.surface import SwapChain

        if self._surface:
            self._surface.close()
            self._surface = None
        self._surface = SwapChain(surface_of(self._glfw, self._handle, self._vsync), self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<window {self._title!r}{'' if self._handle else ', closed'}>"

    @property
    def _open_handle(self) -> Any:
        if not self._handle:
            raise InvalidState(f"the window '{self._title}' is closed")
        the_desktop()
        return self._handle

    @property
    def is_open(self) -> bool:
        """False once the user has asked to close it."""
        return bool(self._handle) and not self._glfw.window_should_close(self._handle)

    @property
    def is_minimised(self) -> bool:
        """Whether there is nothing of it to draw in."""
        return bool(self._glfw.get_window_attrib(self._open_handle, self._glfw.ICONIFIED)) or not min(
            self.size
        )

    @property
    def size(self) -> tuple[int, int]:
        """In real pixels."""
        return self._glfw.get_framebuffer_size(self._open_handle)

    @size.setter
    def size(self, size: tuple[int, int]) -> None:
        size, units = (
            checks.size("a Window's size", size, MAX_SIDE),
            self._glfw.get_window_size(self._open_handle),
        )
        ratio = units[0] / self.size[0] if min(*units, *self.size) else 1
        self._glfw.set_window_size(self._handle, *(max(round(each * ratio), 1) for each in size))

    @property
    def screen_size(self) -> tuple[int, int]:
        """`size`, less the bars that a fixed `render_size` leaves."""
        return self._area_in(self.size)[2:]

    @property
    def scale(self) -> float:
        """Of the display that it is on: 2 for many laptops."""
        return self._glfw.get_window_content_scale(self._open_handle)[0]

    @property
    def title(self) -> str:
        """What its title bar says."""
        return self._title

    @title.setter
    def title(self, title: str) -> None:
        self._glfw.set_window_title(self._open_handle, checks.instance("a title", title, str))
        self._title = title

    @property
    def vsync(self) -> bool:
        """Whether frames wait for the screen's refresh."""
        return self._vsync

    @vsync.setter
    def vsync(self, vsync: bool) -> None:
        if self._open_handle and bool(vsync) != self._vsync:
            self._vsync = bool(vsync)
            self._make_surface()

    @property
    def fullscreen(self) -> bool:
        """Whether it has a monitor to itself."""
        return bool(self._glfw.get_window_monitor(self._open_handle))

    @fullscreen.setter
    def fullscreen(self, fullscreen: bool) -> None:
        glfw, handle = self._glfw, self._open_handle
        if fullscreen and not self.fullscreen and (monitor := glfw.get_primary_monitor()):
            self._windowed = *glfw.get_window_pos(handle), *glfw.get_window_size(handle)
            mode = glfw.get_video_mode(monitor)
            glfw.set_window_monitor(handle, monitor, 0, 0, *mode.size, mode.refresh_rate)
        elif self.fullscreen and not fullscreen:
            glfw.set_window_monitor(handle, None, *self._windowed, glfw.DONT_CARE)

    def poll(self) -> None:
        """Take in what the user has done. Call it before each frame's steps."""
        if self._open_handle:
            self._glfw.poll_events()
            self._feed.follow_lock()
            if self.render_size != self._told_render_size:
                self._told_render_size = self.render_size
                self._feed.tell_size()
            if not self.number:  # Other windows share its input, and would report each pad again.
                self._gamepads.poll(self._glfw, self.input)

    def show(self, renderer: Renderer, graphics: Graphics | None = None) -> None:
        """Draw a frame, unless the window is minimised or covered. With vsync it waits for the display."""
        self._show(checks.instance("a Window's renderer", renderer, Renderer), graphics)
        self._wait_if_hidden()

    @property
    def _is_hidden(self) -> bool:
        return self.is_minimised or bool(self._surface and self._surface.is_occluded)

    def _wait_if_hidden(self) -> None:
        """No display holds a hidden window back, and a loop that relies on one would run flat out."""
        if self._is_hidden:
            time.sleep(max(self._shown_at + _HIDDEN_FRAME - time.perf_counter(), 0))
        self._shown_at = time.perf_counter()

    def _show(self, renderer: Renderer, graphics: Graphics | None) -> None:
        if not (self.is_minimised or renderer._is_warm):
            renderer._on_a_live_device(lambda: self._warm_up(renderer))
        if not self.is_minimised:
            renderer._on_a_live_device(lambda: self._draw(renderer, graphics))

    def _warm_up(self, renderer: Renderer) -> None:
        renderer._warm_up(self.number)
        if self._surface and self._surface.gpu is renderer._painter.gpu:
            self._surface.warm_up()

    def _draw(self, renderer: Renderer, graphics: Graphics | None) -> None:
        if not self._surface or self._surface.gpu is not renderer._painter.gpu:
            self._make_surface()
        area = self._area_in(size := self.size)
        # Asking waits for the display, so a window that was last seen asks only once its frame is drawn.
        if self._surface.is_occluded and self._surface.acquire(size) is None:
            return
        supervision = None if self.number else supervision_of(renderer.world)
        # It comes first, since it may edit or rewind the world.
        panel = supervision and supervision.panel(renderer, size, area, self.scale, self._surface.format)
        drawings = graphics, gui_drawing(renderer.world, self.number, area[2:])
        targets = renderer._draw(self._picture_size(size), self.number)
        self._surface.present(targets.bytes_view, size, area, bool(self.smooth), drawings, panel)

    def _show_progress(self, fraction: float) -> None:
        """While the program waits for the compiler."""
        self._glfw.poll_events()
        if self._surface and not self.is_minimised and not self._surface.gpu.is_lost():
            self._surface.present_bar(fraction, self.size)

    def _area_in(self, size: tuple[int, int]) -> Area:
        if not isinstance(self.render_size, tuple | list):
            return 0, 0, *size
        picture = self._picture_size(size)
        scale = min(size[0] / picture[0], size[1] / picture[1])
        width, height = (min(max(round(picture[axis] * scale), 1), size[axis]) for axis in (0, 1))
        return (size[0] - width) // 2, (size[1] - height) // 2, width, height

    def _picture_size(self, size: tuple[int, int]) -> tuple[int, int]:
        if isinstance(self.render_size, tuple | list):
            return checks.size("render_size", self.render_size, MAX_SIDE)
        fraction = checks.number("render_size", self.render_size, 0.01, 4)
        return max(round(size[0] * fraction), 1), max(round(size[1] * fraction), 1)

    def close(self) -> None:
        """Calling it twice is harmless."""
        if self._handle:
            with contextlib.suppress(ValueError):
                WATCHERS.remove(self._show_progress)
            if self._surface:
                self._surface.close()
            self._glfw.destroy_window(self._open_handle)
            self._handle = self._surface = None
            self.input.lose_focus()
            atexit.unregister(self.close)
