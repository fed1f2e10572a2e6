"""A glow around bright things: a pyramid of blurs, added up again (Jimenez 2014)."""

from __future__ import annotations

from typing import Any

from serried.ecs import component, f32, field
from serried.render.cameras.camera import Camera
from serried.render.passes.definition import Pass, PassFrame


@component(requires=(Camera,))
class Bloom:
    """Light above `threshold` spills over its surroundings. White is 1."""

    intensity: f32 = field(0.35, min=0, max=100)  # The share of that light which is spread.
    threshold: f32 = field(1.0, min=0, max=1e6)
    spread: f32 = field(0.5, min=0, max=1)  # Toward 1, more of it goes far.


def _record(frame: PassFrame, light: Any) -> Any:
    bloom, (width, height) = frame.settings[Bloom], frame.own.size
    count = max(height.bit_length() - 3, 1)
    sizes = [(-(-width >> at), -(-height >> at)) for at in range(1, count + 1)]
    levels = [frame.output("light", ("bloom", at), size) for at, size in enumerate(sizes)]
    image = frame.filter(levels[0], "bloom.wgsl", light, numbers=[bloom.threshold], flag="BRIGHT")
    for at in range(1, count):
        image = frame.filter(levels[at], "copy.wgsl", image, part=at, flag="HALVING")
    weights = [(0.5 + bloom.spread) ** at for at in range(count)]
    for at in reversed(range(1, count)):
        share = sum(weights[at:]) / sum(weights[at - 1 :])
        image = frame.filter(levels[at - 1], "bloom.wgsl", image, part=-at, numbers=[1, share], mix="over")
    whole = frame.output("light", 0 if light is frame.output("light", 0).view else 1)
    return frame.filter(whole, "bloom.wgsl", image, part="glow", numbers=[bloom.intensity, 1], mix="add")


PASS = Pass("bloom", ("light",), "light", _record, Bloom)
