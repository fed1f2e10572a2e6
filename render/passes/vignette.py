"""Darker corners."""

from __future__ import annotations

from typing import Any

from serried.ecs import component, f32, field
from serried.render.cameras.camera import Camera
from serried.render.passes.definition import Pass, PassFrame
from serried.systems import colors


@component(requires=(Camera,))
class Vignette:
    """Fades the picture toward `color`, from nothing at `start` of the way out to `strength` in the
    corners.
    """

    strength: f32 = field(0.6, min=0, max=1)
    start: f32 = field(0.4, min=0, max=0.99)
    color: colors.color = (0.0, 0.0, 0.0, 1.0)


def _record(frame: PassFrame, color: Any) -> Any:
    given = frame.settings[Vignette]
    numbers = *colors.to_linear(given.color)[:3], given.strength, given.start
    return frame.filter(frame.next_output("color", color), "vignette.wgsl", color, numbers=numbers)


PASS = Pass("vignette", ("color",), "color", _record, Vignette)
