"""What a GUI is made of. Lengths are the logical pixels of its canvas, with y downward."""

from __future__ import annotations

import enum

from serried.ecs import NO_ENTITY, EntityId, component, f32, f64, field, i32, message, vec2, vec4
from serried.ecs.plugin import Addressed
from serried.render.overlay.font import Font
from serried.render.sprites import MAX_FRAMES
from serried.render.texture import Picture
from serried.systems import colors

_FAR = 100_000


class Align(enum.IntEnum):
    """Where something lies in the room that it has."""

    START, CENTER, END, STRETCH = range(4)


class Takes(enum.IntEnum):
    """What a canvas keeps from the game. Each includes those before it."""

    NOTHING = 0
    POINTER = 1  # The mouse over its panels and controls, and the keys while a field is edited.
    SELECTOR = 2  # The keys and buttons that work its controls, if it has any.
    EVERYTHING = 3  # All the input of its players, also from the canvases below it.


@component
class Node:
    """A rectangle of a GUI. Every other part brings one."""

    size: vec2 = field((0.0, 0.0), min=0, max=_FAR)  # A side of 0 fits the content.
    anchor: vec2 = field((0.5, 0.5), min=0, max=1)  # This point of it lies on the same point of its parent.
    offset: vec2 = field((0.0, 0.0), min=-_FAR, max=_FAR)
    # The fraction of its parent that it covers; along a row or a column, its share of the spare room.
    stretch: vec2 = field((0.0, 0.0), min=0, max=1000)
    padding: vec4 = field((0.0, 0.0, 0.0, 0.0), min=0, max=_FAR)  # Left, top, right and bottom.
    order: i32 = 0  # Lower comes first among siblings, or among canvases, and is drawn below.
    visible: bool = True
    enabled: bool = True


@component(requires=(Node,))
class Canvas:
    """The root of a GUI. It is scaled so that `size` fits each view, and then grows to fill it."""

    size: vec2 = field((768.0, 432.0), min=1, max=_FAR)
    players: tuple[int, ...] = ()  # Their numbers. With none it is everyone's, and covers whole windows.
    whole_window: bool = False  # In place of a view in each player's viewport.
    pixel_perfect: bool = False
    takes: Takes = Takes.SELECTOR
    passes: tuple[str, ...] = ()  # Actions that reach the game whatever it takes, but for typing.


@component(requires=(Node,))
class Style:
    """The look of a node and its descendants."""

    font: Font | str | None = None
    text_size: f32 = field(16.0, min=1, max=1000)
    text_color: colors.color = colors.WHITE
    color: colors.color = (0.2, 0.24, 0.32, 1.0)
    accent: colors.color = (0.3, 0.6, 1.0, 1.0)
    radius: f32 = field(4.0, min=0, max=_FAR)


@component(requires=(Node,))
class _LinearContainer:
    gap: f32 = field(8.0, min=0, max=_FAR)
    align: Align = Align.STRETCH  # Across the line.
    justify: Align = Align.START  # Along it; `STRETCH` widens the gaps.


@component(requires=(Node,))
class Row(_LinearContainer):
    """Sets the children from left to right."""


@component(requires=(Node,))
class Column(_LinearContainer):
    """Sets the children from top to bottom."""


@component(requires=(Node,))
class Grid:
    """Sets the children row by row, in columns of equal width."""

    columns: i32 = field(2, min=1, max=10_000)
    gap: f32 = field(8.0, min=0, max=_FAR)


@component(requires=(Node,))
class Scroll:
    """Clips the children, and scrolls them up and down."""

    offset: f32 = field(0.0, min=0, max=1e8)


@component(requires=(Node,))
class Panel:
    """A background. The outer `border` pixels of an image keep their size."""

    color: colors.color = (0.07, 0.08, 0.12, 0.9)
    image: Picture | str | None = None  # In place of the colour, but for its alpha.
    border: i32 = field(0, min=0, max=_FAR)


@component(requires=(Node,))
class Label:
    """Text. A `size` of 0 takes the style's."""

    text: str = ""
    size: f32 = field(0.0, min=0, max=1000)
    color: colors.color = colors.WHITE  # It multiplies the style's.
    align: Align = Align.START
    wrap: bool = False


@component(requires=(Node,))
class Image:
    """A picture, or a frame of a sprite sheet."""

    image: Picture | str | None = None
    frame: i32 = field(0, min=0, max=MAX_FRAMES)
    color: colors.color = colors.WHITE


@component(requires=(Node,))
class Bar:
    """A gauge, filled from the left."""

    fraction: f32 = 1.0
    color: colors.color = (0.3, 0.8, 0.4, 1.0)


@component(requires=(Node,))
class Button:
    """A state with no picture of its own takes `image`: of a sheet, frames 0 to 3 in the order below."""

    text: str = ""
    action: str = ""  # It comes back in `Clicked`.
    image: Picture | str | None = None
    hovered_image: Picture | str | None = None
    pressed_image: Picture | str | None = None
    disabled_image: Picture | str | None = None
    border: i32 = field(0, min=0, max=_FAR)


@component(requires=(Node,))
class Toggle:
    """A box that a player can turn on and off."""

    text: str = ""
    on: bool = False


@component(requires=(Node,))
class Slider:
    """A number from `low` to `high`, which a player can move."""

    value: f64 = 0.0
    low: f64 = field(0.0, min=-1e15, max=1e15)
    high: f64 = field(1.0, min=-1e15, max=1e15)
    step: f64 = field(0.0, min=0, max=1e15)  # With 0 it is smooth, and a key moves it by a twentieth.


@component(requires=(Node,))
class TextField:
    """One line of text."""

    text: str = ""
    placeholder: str = ""
    max_length: i32 = field(100, min=0, max=1000)


@component
class HeldControl:
    """The key, button or half axis that a cursor's player has down, or 0, and when it repeats."""

    code: i32 = 0
    repeat_at: f64 = 0.0


@component(requires=(HeldControl,))
class Cursor:
    """A player's place on the canvas that is its parent. One is made for each player who has none."""

    player: i32 = 0
    selected: EntityId = NO_ENTITY
    color: colors.color = (1.0, 0.85, 0.3, 1.0)
    hovered: EntityId = NO_ENTITY
    pressed: EntityId = NO_ENTITY
    editing: EntityId = NO_ENTITY
    caret: i32 = 0


@message
class Clicked(Addressed):
    """To a button."""

    player: i32 = 0
    action: str = ""


@message
class Edited(Addressed):
    """To a toggle, a slider or a text field whose value a player has changed."""

    player: i32 = 0


@message
class Submitted(Addressed):
    """To a text field in which Enter or A was pressed."""

    player: i32 = 0


@message
class Cancelled(Addressed):
    """To a canvas on which Escape or B was pressed."""

    player: i32 = 0
