"""Lights, and the air and sky around them. At intensity 1, a white surface that faces a light is white."""

import enum
import math

from serried.ecs import component, f32, field, i32, resource
from serried.render.panorama import Panorama
from serried.render.texture import CubeTexture
from serried.systems import colors
from serried.systems.transform.components import Transform

MAX_CASCADES = 4
_MAX_INTENSITY = 1e12


@component(requires=(Transform,))
class DirectionalLight:
    """A sun, which shines along the entity's -z. The brightest one that has `shadows` casts them."""

    color: colors.color = colors.WHITE
    intensity: f32 = field(1.0, min=0, max=_MAX_INTENSITY)
    shadows: bool = True
    shadow_distance: f32 = field(100.0, min=1e-3, max=1e9)  # From the camera.
    cascades: i32 = field(3, min=1, max=MAX_CASCADES)  # Shadow maps, each for a longer stretch of that.


@component(requires=(Transform,))
class PointLight:
    """Has `intensity` at one metre, falls off with the square of the distance, and fades out by `range`."""

    color: colors.color = colors.WHITE
    intensity: f32 = field(10.0, min=0, max=_MAX_INTENSITY)
    range: f32 = field(20.0, min=0, max=1e9)
    shadows: bool = False


@component(requires=(Transform,))
class SpotLight:
    """A point light along the entity's -z, which fades between two angles from that axis."""

    color: colors.color = colors.WHITE
    intensity: f32 = field(10.0, min=0, max=_MAX_INTENSITY)
    range: f32 = field(20.0, min=0, max=1e9)
    inner_angle: f32 = field(0.35, min=0, max=math.pi)
    outer_angle: f32 = field(0.5, min=0, max=math.pi)
    shadows: bool = False


@resource
class AmbientLight:
    """Light from all around: `color` from above, blending to `ground_color` from below."""

    color: colors.color = colors.WHITE
    ground_color: colors.color = (0.55, 0.55, 0.55, 1.0)
    intensity: f32 = field(0.3, min=0, max=_MAX_INTENSITY)


@resource
class EnvironmentLight:
    """Light from a panorama, in place of `AmbientLight` and of the skybox's reflection."""

    panorama: Panorama | str | None = None
    intensity: f32 = field(1.0, min=0, max=_MAX_INTENSITY)
    turn: f32 = field(0.0, min=-1e6, max=1e6)  # Anticlockwise about y, seen from above.
    is_background: bool = True


@resource
class Fog:
    """Hides `1 - exp(-density * metres)` of whatever lies that many metres beyond `start`."""

    color: colors.color = (0.7, 0.75, 0.8, 1.0)
    density: f32 = field(0.0, min=0)
    start: f32 = field(0.0, min=0)


@resource
class Background:
    """What is behind everything. Shiny surfaces reflect the skybox."""

    color: colors.color = (0.11, 0.12, 0.15, 1.0)
    skybox: CubeTexture | str | None = None


class ToneMapping(enum.IntEnum):
    """How light brighter than white is brought into range."""

    NEUTRAL = 0  # Khronos's PBR Neutral, which keeps colours as authored.
    FILMIC = 1  # Narkowicz's fit of the ACES curve, with more contrast.
    NONE = 2  # It clips.
