"""What makes an entity visible."""

import math

from serried.ecs import component, f32, field, message, resource, u32, vec3
from serried.render.geometry import Geometry
from serried.render.material import Material
from serried.systems import colors
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class Visual:
    """Draws `model`, or with none the entity's collision shapes. `material` replaces the model's own."""

    model: Geometry | str | None = None
    material: Material | str | None = None
    color: colors.color = colors.WHITE
    casts_shadow: bool = True


@component
class Visibility:
    """Limits where an entity and its descendants are drawn, and where their lights shine."""

    visible: bool = True
    layers: u32 = ALL_LAYERS  # A camera sees it if their layers share a bit.
    max_distance: f32 = math.inf


@component
class Wireframe:
    """Outlines the collision shapes of an entity and of its descendants."""

    color: colors.color = (0.2, 1.0, 0.3, 1.0)


@resource
class DebugView:
    """Outlines for the whole world."""

    shapes: bool = False
    contacts: bool = False
    normal_length: f32 = field(0.5, min=0)


@message
class Line:
    """Send it to draw a line, one pixel wide, until the next step."""

    start: vec3 = (0.0, 0.0, 0.0)
    end: vec3 = (0.0, 0.0, 0.0)
    color: colors.color = colors.WHITE
