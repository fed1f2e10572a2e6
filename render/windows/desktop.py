"""GLFW, which belongs to the process, and what wgpu needs to know of one of its windows."""

from __future__ import annotations

import functools
import logging
import os
import threading
from typing import Any

from serried.ecs.errors import InvalidState, NoDevice


@functools.cache
def _started() -> Any:
    try:
        import glfw
    except ImportError as error:
        raise NoDevice(f"no window can be opened, since GLFW does not load: {error}") from None
    reasons: list[str] = []
    glfw.set_error_callback(lambda code, text: reasons.append(os.fsdecode(text)))
    is_ready = glfw.init()
    glfw.set_error_callback(lambda code, text: logging.getLogger("serried").info("GLFW: %s", text))
    if not is_ready:
        raise NoDevice(
            f"there is no screen to open a window on ({reasons[-1] if reasons else 'GLFW failed'})"
        )
    return glfw


def the_desktop() -> Any:
    if threading.current_thread() is not threading.main_thread():
        raise InvalidState("windows work on the main thread only")
    return _started()


def surface_of(glfw: Any, handle: Any, vsync: bool) -> dict[str, Any]:
    platform = glfw.get_platform()
    if platform == glfw.PLATFORM_WIN32:
        found = {"platform": "windows", "window": glfw.get_win32_window(handle)}
    elif platform == glfw.PLATFORM_COCOA:
        found = {"platform": "cocoa", "window": glfw.get_cocoa_window(handle)}
    elif platform == glfw.PLATFORM_WAYLAND:
        found = {
            "platform": "wayland",
            "window": glfw.get_wayland_window(handle),
            "display": glfw.get_wayland_display(),
        }
    else:
        found = {"platform": "x11", "window": glfw.get_x11_window(handle), "display": glfw.get_x11_display()}
    return found | {"vsync": vsync, "method": "screen"}
