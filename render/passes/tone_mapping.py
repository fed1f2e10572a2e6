"""From light to colours that a screen can show, and from a pixel-perfect camera's pixels to the screen's."""

from __future__ import annotations

from typing import Any

from serried.render.passes.definition import Pass, PassFrame


def _map_tones(frame: PassFrame, light: Any) -> Any:
    return frame.filter(frame.next_output("color", None), "tone_mapping.wgsl", light)


def _enlarge(frame: PassFrame, color: Any) -> Any:
    return frame.filter(frame.next_output("color", color), "copy.wgsl", color)


PASS = Pass("tone mapping", ("light",), "color", _map_tones)
ENLARGE = Pass("enlarge", ("color",), "color", _enlarge)
