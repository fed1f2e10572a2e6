"""Colour grading by a look-up table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs import checks, component, entity_name, f32, field
from serried.ecs.errors import InvalidValue
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera
from serried.render.passes.definition import Pass, PassFrame
from serried.render.texture import Texture


@component(requires=(Camera,))
class ColorGrading:
    """Replaces each colour by the one that `lut` has for it.

    That is a row of n squares of n pixels a side. Red rises to the right in each, green downward, and blue
    from square to square.
    """

    lut: Texture | str | None = None
    strength: f32 = field(1.0, min=0, max=1)


def color_lut(grade: Callable[[Array], Any], size: int = 32) -> Texture:
    """A table for `ColorGrading`, from a function of an array of sRGB colours, each three numbers from
    0 to 1.

    >>> sr.color_lut(lambda rgb: rgb * (1, 0.9, 0.7), 16).size
    (256, 16)
    """
    size = checks.whole_number("the size of a LUT", size, 2, 128)
    green, blue, red = np.indices((size, size, size)).reshape(3, -1) / (size - 1)
    graded = checks.frozen_array(
        "a LUT's colours", grade(np.column_stack([red, green, blue])), float, size**3, 3
    )
    return Texture(graded.clip(0, 1).reshape(size, size * size, 3), wrap="clamp", mipmaps=False)


def _record(frame: PassFrame, color: Any) -> Any:
    given, output = frame.settings[ColorGrading], frame.next_output("color", color)
    if (lut := frame.painter.world.assets.resolve(given.lut, Texture)) is None:
        return frame.filter(output, "copy.wgsl", color)
    if lut.size[0] != lut.size[1] ** 2 or lut.size[1] < 2:
        name, (width, height) = entity_name(frame.entity or 0), lut.size
        raise InvalidValue(f"entity {name}: ColorGrading.lut is {width} x {height}, and must be n * n x n")
    table = frame.painter.gpu.sampled(lut, "linear").view
    return frame.filter(output, "grading.wgsl", color, second=table, numbers=[given.strength])


PASS = Pass("colour grading", ("color",), "color", _record, ColorGrading)
