"""The passes of a camera, a file and a shader each. `order.py` lists them.

A file that declares a component does not import wgpu, and reaches the GPU through its `CameraFrame`.
"""

from serried.render.passes.ambient_occlusion import AmbientOcclusion
from serried.render.passes.bloom import Bloom
from serried.render.passes.effects import ScreenEffect
from serried.render.passes.fxaa import FXAA
from serried.render.passes.grading import ColorGrading, color_lut
from serried.render.passes.outlines import Outline, Outlines
from serried.render.passes.vignette import Vignette

__all__ = [
    "FXAA",
    "AmbientOcclusion",
    "Bloom",
    "ColorGrading",
    "Outline",
    "Outlines",
    "ScreenEffect",
    "Vignette",
    "color_lut",
]
