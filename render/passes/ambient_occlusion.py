"""How much of the light from all around reaches each pixel, from the depth near it (McGuire et al. 2012)."""

from __future__ import annotations

from typing import Any

from serried.ecs import component, f32, field
from serried.render.cameras.camera import Camera
from serried.render.passes.definition import Pass, PassFrame


@component(requires=(Camera,))
class AmbientOcclusion:
    """Darkens the ambient light in creases and under things. Lamps and the sun are not dimmed."""

    radius: f32 = field(0.6, min=1e-3, max=1e4)  # Metres within which one surface shades another.
    intensity: f32 = field(1.0, min=0, max=10)


def _record(frame: PassFrame, depth: Any) -> Any:
    given, shader = frame.settings[AmbientOcclusion], "ambient_occlusion.wgsl"
    numbers = given.radius, given.intensity
    noisy = frame.filter(frame.output("share", "noisy"), shader, surfaces=depth, numbers=numbers)
    smooth = frame.output("share", "occlusion")
    return frame.filter(smooth, shader, noisy, part=1, surfaces=depth, numbers=numbers, flag="BLUR")


PASS = Pass("ambient occlusion", ("depth",), "occlusion", _record, AmbientOcclusion)
