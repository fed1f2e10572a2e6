"""Smoothing edges from the finished picture alone (Lottes 2009)."""

from __future__ import annotations

from typing import Any

from serried.ecs import component, f32, field
from serried.render.cameras.camera import Camera
from serried.render.passes.definition import Pass, PassFrame


@component(requires=(Camera,))
class FXAA:
    """Smooths jagged edges, for less than `samples=4` costs, and those within textures and shaders too."""

    threshold: f32 = field(0.125, min=0.01, max=1)  # The least contrast that is an edge.


def _record(frame: PassFrame, color: Any) -> Any:
    output = frame.next_output("color", color)
    return frame.filter(output, "fxaa.wgsl", color, numbers=[frame.settings[FXAA].threshold])


PASS = Pass("FXAA", ("color",), "color", _record, FXAA)
