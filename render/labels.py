"""Text and bars that follow entities, and keep their size on the screen."""

from serried.ecs import component, f32, field, vec2, vec3
from serried.render.overlay.font import Font
from serried.systems import colors
from serried.systems.transform.components import Transform


@component(requires=(Transform,))
class WorldText:
    """A line of text, centred above a point.

    Sizes are in the overlay's pixels, of which 432 span the picture.
    """

    text: str = ""
    offset: vec3 = (0.0, 0.0, 0.0)  # From the entity, along the world's axes.
    size: f32 = field(12.0, min=1, max=256)
    color: colors.color = colors.WHITE
    edge_color: colors.color = (0.0, 0.0, 0.0, 0.8)
    font: Font | str | None = None
    on_top: bool = False  # Whether it shows through what is in front of it.


@component(requires=(Transform,))
class WorldBar:
    """A bar just below a point, which is filled from the left to `value`."""

    value: f32 = 1.0  # It is held to the range from 0 to 1.
    offset: vec3 = (0.0, 0.0, 0.0)
    size: vec2 = field((28.0, 4.0), min=0, max=4096)
    color: colors.color = (0.3, 0.85, 0.3, 1.0)
    back_color: colors.color = (0.0, 0.0, 0.0, 0.7)
    on_top: bool = False
