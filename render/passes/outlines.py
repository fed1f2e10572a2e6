"""A line around what shows of chosen entities."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import World, component, f32, field
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera
from serried.render.passes.definition import Pass, PassFrame
from serried.render.scene.inheritance import inherited_color
from serried.systems import colors


@component
class Outline:
    """Draws a line around the entity and its descendants, in each camera that has `Outlines`."""

    color: colors.color = (1.0, 0.65, 0.1, 1.0)


@component(requires=(Camera,))
class Outlines:
    """Has a camera draw each `Outline`."""

    width: f32 = field(2.0, min=0, max=16)  # In pixels.


def packed_colors(world: World, entities: Array) -> Array:
    """For each, the bytes of its outline's colour, or 0."""
    packed, alive = np.zeros(len(entities), np.uint32), np.flatnonzero(entities >= 0)
    has_one, color = inherited_color(world, entities[alive], Outline)
    packed[alive[has_one]] = np.rint(color * 255).astype(np.uint8).view(np.uint32)[:, 0]
    return packed


def _record(frame: PassFrame, color: Any) -> Any:
    numbers, output = [frame.settings[Outlines].width], frame.next_output("color", color)
    if (rows := frame.painter.outline_colors()) is None:
        return frame.filter(output, "copy.wgsl", color)
    given = {"surfaces": frame.image("entities"), "rows": rows, "numbers": numbers}
    across = frame.filter(frame.output("light", "outlines"), "outlines.wgsl", part=1, flag="ACROSS", **given)
    return frame.filter(output, "outlines.wgsl", color, second=across, **given)


PASS = Pass("outlines", ("color",), "color", _record, Outlines)
