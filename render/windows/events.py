"""From one window's callbacks to events."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from serried.systems.input.controls import BY_NUMBER, Key, MouseButton
from serried.systems.input.input import Input

Area = tuple[int, int, int, int]  # The left, top, width and height of the picture in a window, in pixels.


class EventFeed:
    def __init__(
        self, glfw: Any, handle: Any, number: int, into: Input, area_in: Callable[[tuple[int, int]], Area]
    ) -> None:
        self._area_in = area_in
        self._glfw, self._handle, self._number, self.input = glfw, handle, number, into
        self._is_locked = False
        self._last: tuple[float, float] | None = None  # Of the locked pointer.
        glfw.set_key_callback(handle, lambda _, key, scancode, action, mods: self._button(key, Key, action))
        glfw.set_mouse_button_callback(
            handle,
            lambda _, button, action, mods: self._button(MouseButton.LEFT + button, MouseButton, action),
        )
        glfw.set_char_callback(handle, lambda _, code: self.input.type_text(chr(code)))
        glfw.set_scroll_callback(handle, lambda _, x, y: self.input.scroll(y, x=-x))
        glfw.set_cursor_pos_callback(handle, lambda _, x, y: self._pointer(x, y))
        glfw.set_window_focus_callback(
            handle, lambda _, has_focus: None if has_focus else self.input.lose_focus()
        )
        glfw.set_framebuffer_size_callback(handle, lambda *_: self.tell_size())

    def tell_size(self) -> None:
        size = self._glfw.get_framebuffer_size(self._handle)
        if min(size) > 0 and self.input.mouse_window == self._number:
            self.input.resize(self._area_in(size)[2:])

    def _button(self, code: int, kind: type, action: int) -> None:
        button: Any = BY_NUMBER.get(code)
        if isinstance(button, kind) and action != self._glfw.REPEAT:
            (self.input.press if action == self._glfw.PRESS else self.input.release)(button)  # type: ignore[arg-type]

    def _pointer(self, x: float, y: float) -> None:
        if self._is_locked:
            if self._last is not None:
                self.input.move_mouse(x - self._last[0], y - self._last[1])
            self._last = x, y
            return
        # On a scaled display the pointer moves in larger units than pixels.
        pixels, units = (
            self._glfw.get_framebuffer_size(self._handle),
            self._glfw.get_window_size(self._handle),
        )
        if min(*pixels, *units) > 0:
            area = self._area_in(pixels)
            if area[2:] != self.input.screen_size:
                self.input.resize(area[2:])
            x, y = x * pixels[0] / units[0] - area[0], y * pixels[1] / units[1] - area[1]
            self.input.point_mouse(x, y, self._number)

    def follow_lock(self) -> None:
        glfw, handle = self._glfw, self._handle
        is_locked = self.input.is_pointer_locked and bool(glfw.get_window_attrib(handle, glfw.FOCUSED))
        if is_locked != self._is_locked:
            self._is_locked, self._last = is_locked, None
            glfw.set_input_mode(
                handle, glfw.CURSOR, glfw.CURSOR_DISABLED if is_locked else glfw.CURSOR_NORMAL
            )
