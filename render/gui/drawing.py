"""From layouts to the overlay's calls."""

from __future__ import annotations

import itertools
from typing import Any

from serried.ecs import World
from serried.render.gui import components as gui
from serried.render.gui.layout import FRACTIONS, INSET, KNOB, LayoutBox, Rect, overlap, text_size
from serried.render.gui.pages import CanvasView, Page, Pages
from serried.render.overlay.graphics import ALIGNMENTS, IMAGE, Graphics
from serried.render.sprites import texture_and_frames

NORMAL, HOVERED, PRESSED, DISABLED = range(4)
_LIGHTER = 0.0, 0.15, -0.3, 0.0  # By state.
_DIMMED, _RING = 0.45, 2
_ALIGNMENT_NAMES = {fraction: name for name, fraction in ALIGNMENTS.items()}


def gui_drawing(world: World, window: int, size: tuple[int, int]) -> Graphics | None:
    """Every view on a window, in its real pixels."""
    if not (pages := Pages.of(world).current()):
        return None
    graphics, key = Graphics(size), (window, size)
    for page in pages:
        if key not in page.drawings:
            page.drawings = {each: items for each, items in page.drawings.items() if each[0] != window}
            page.drawings[key] = _drawn(page, window, size)
        graphics._items += page.drawings[key]
    return graphics


def _drawn(page: Page, window: int, size: tuple[int, int]) -> list[Any]:
    graphics, cursors = Graphics(size), [cursor for _, cursor in page.cursors.values()]
    for view in dict.fromkeys(page.view(seat, size) for seat in page.seats if seat.window == window):
        if view is not None:
            with graphics.saved():
                _draw_view(graphics, view, cursors, page.canvas.takes >= gui.Takes.SELECTOR)
    return graphics._items


def _draw_view(graphics: Graphics, view: CanvasView, cursors: list[Any], has_selector: bool) -> None:
    graphics.clip(*view.pixels)
    graphics.translate(*view.pixels[:2])
    graphics.scale(view.scale)
    shown = (box for box in view.layout.boxes.values() if min(overlap(box.rect, box.clip)[2:]) >= 0)
    for clip, boxes in itertools.groupby(shown, lambda box: box.clip):
        with graphics.saved():
            graphics.clip(*clip)
            for box in boxes:
                _draw_box(graphics, box, cursors, has_selector)
    rings: dict[int, int] = {}  # Those of several players on one control lie one inside the other.
    for cursor in cursors if has_selector else ():
        if cursor.selected in view.layout.stops:
            box = view.layout.stops[cursor.selected]
            rings[cursor.selected] = rings.get(cursor.selected, -1) + 1
            (x, y, width, height), inset = box.rect, _RING * (rings[cursor.selected] + 0.5)
            with graphics.saved():
                graphics.clip(*box.clip)
                ring = x + inset, y + inset, width - 2 * inset, height - 2 * inset
                graphics.rect(
                    *ring, _shade(cursor.color), radius=box.widget.style.radius - inset, stroke=_RING
                )


def _shade(color: Any, lighter: float = 0, alpha: float = 1) -> tuple[float, ...]:
    parts = [each + (1 - each if lighter > 0 else each) * lighter for each in color[:3]]
    return tuple(min(max(each, 0.0), 1.0) for each in (*parts, color[3] * alpha))


def _state(box: LayoutBox, cursors: list[Any], has_selector: bool) -> int:
    entity = box.widget.id
    if not box.widget.enabled:
        return DISABLED
    if any(cursor.pressed == entity for cursor in cursors):
        return PRESSED
    is_hovered = any(each.hovered == entity or (has_selector and each.selected == entity) for each in cursors)
    return HOVERED if is_hovered else NORMAL


def _draw_box(graphics: Graphics, box: LayoutBox, cursors: list[Any], has_selector: bool) -> None:
    parts, style = box.widget.parts, box.widget.style
    graphics.alpha = 1.0
    if panel := parts.get(gui.Panel):
        if panel.image:
            _picture(graphics, panel.image, 0, box.rect, panel.border, _shade(panel.color, 1))
        else:
            graphics.rect(*box.rect, _shade(panel.color), radius=0 if gui.Canvas in parts else style.radius)
    graphics.alpha = 1.0 if box.widget.enabled else _DIMMED
    if box.control is box:
        state = _state(box, cursors, has_selector)
        for cls, draw in (gui.Button, _button), (gui.Toggle, _toggle), (gui.Slider, _slider):
            if cls in parts:
                draw(graphics, box, parts[cls], state)
        if gui.TextField in parts:
            _field(graphics, box, state, [each for each in cursors if each.editing == box.widget.id])
    x, y, width, height = box.inner
    if (image := parts.get(gui.Image)) and image.image:
        _picture(graphics, image.image, image.frame, box.inner, 0, _shade(image.color))
    if bar := parts.get(gui.Bar):
        graphics.rect(x, y, width, height, _shade(style.color, -0.5), radius=style.radius)
        graphics.rect(
            x, y, width * min(max(bar.fraction, 0), 1), height, _shade(bar.color), radius=style.radius
        )
    if label := parts.get(gui.Label):
        across = FRACTIONS.get(label.align, 0.0)
        color = [a * b for a, b in zip(label.color, style.text_color, strict=True)]
        _text(
            graphics,
            label.text,
            box,
            x + width * across,
            across,
            color,
            label.size,
            width if label.wrap else None,
        )
    if box.travel:
        graphics.rect(*box.thumb, _shade(style.color, 0.3), radius=style.radius)


def _text(
    graphics: Graphics,
    text: str,
    box: LayoutBox,
    x: float,
    across: float = 0.0,
    color: Any = None,
    size: float = 0,
    width: float | None = None,
) -> None:
    style, (_, top, _, height) = box.widget.style, box.inner
    options = {"font": style.font, "align": _ALIGNMENT_NAMES[across], "baseline": "middle", "width": width}
    color = _shade(color or style.text_color)
    graphics.text(text, x, top + height / 2, color, size=max(size or style.text_size, 1), **options)


def _picture(graphics: Graphics, picture: Any, frame: int, rect: Rect, border: int, color: Any) -> None:
    """In nine parts if it has a border, of which the corners keep their size."""
    texture, frames = texture_and_frames(picture)
    source = frames[frame % len(frames)].tolist()

    def cuts(axis: int) -> list[tuple[float, float, float, float]]:
        (start, length), (first, texels) = rect[axis::2], source[axis::2]
        edge = max(min(border, (texels - 1) // 2, length // 2), 0)
        middle = start + edge, length - 2 * edge, first + edge, texels - 2 * edge
        ends = (start, edge, first, edge), (start + length - edge, edge, first + texels - edge, edge)
        return [middle, *ends] if edge else [middle]

    for (x, width, u, across), (y, height, v, down) in itertools.product(cuts(0), cuts(1)):
        graphics._add(IMAGE, color, x, y, width, height, texture, texture.version, (u, v, across, down))


def _button(graphics: Graphics, box: LayoutBox, button: Any, state: int) -> None:
    style, alpha = box.widget.style, graphics.alpha
    own = (button.image, button.hovered_image, button.pressed_image, button.disabled_image)[state]
    if own or button.image:
        frame = state if not own and state < len(texture_and_frames(button.image)[1]) else 0
        graphics.alpha = 1.0 if own or frame else alpha
        _picture(graphics, own or button.image, frame, box.rect, button.border, (1.0, 1.0, 1.0, 1.0))
        graphics.alpha = alpha
    else:
        graphics.rect(*box.rect, _shade(style.color, _LIGHTER[state]), radius=style.radius)
    _text(graphics, button.text, box, box.inner[0] + box.inner[2] / 2, 0.5)


def _toggle(graphics: Graphics, box: LayoutBox, toggle: Any, state: int) -> None:
    style, (x, y, _, height) = box.widget.style, box.inner
    side, left = style.text_size, x + INSET / 2
    top, color = y + (height - side) // 2, _shade(style.accent if toggle.on else style.color, _LIGHTER[state])
    graphics.rect(left, top, side, side, color, radius=style.radius)
    if toggle.on:
        tick = [(left + u * side, top + v * side) for u, v in ((0.24, 0.52), (0.43, 0.71), (0.77, 0.3))]
        graphics.path(tick, _shade(style.text_color), stroke=side / 8)
    _text(graphics, toggle.text, box, left + side + INSET)


def _slider(graphics: Graphics, box: LayoutBox, slider: Any, state: int) -> None:
    style, (x, y, width, height) = box.widget.style, box.inner
    reach, middle, length = slider.high - slider.low, y + height / 2, max(width - KNOB, 0)
    filled = length * min(max((slider.value - slider.low) / reach, 0), 1) if reach else 0
    graphics.rect(x + KNOB / 2, middle - 3, length, 6, _shade(style.color), radius=style.radius)
    graphics.rect(x + KNOB / 2, middle - 3, filled, 6, _shade(style.accent), radius=style.radius)
    knob = _shade(style.accent, 0.5 + _LIGHTER[state])
    graphics.rect(x + filled, middle - KNOB / 2, KNOB, KNOB, knob, radius=2 * style.radius)


def text_start(box: LayoutBox, caret: int | None) -> float:
    """Where a field's text begins. It slides left to keep the caret in view."""
    x, _, width, _ = box.inner
    before = text_size(box.widget.parts[gui.TextField].text[: caret or 0], box.widget.style)[0]
    return x + INSET - max(before - (width - 2 * INSET), 0)


def _field(graphics: Graphics, box: LayoutBox, state: int, editors: list[Any]) -> None:
    style, field, (x, y, width, height) = box.widget.style, box.widget.parts[gui.TextField], box.inner
    graphics.rect(*box.rect, _shade(style.color, -0.3 if state == HOVERED else -0.5), radius=style.radius)
    start = text_start(box, editors[0].caret if editors else None)
    with graphics.saved():
        graphics.clip(x + INSET / 2, y, max(width - INSET, 0), height)
        color = _shade(style.text_color, alpha=1 if field.text else _DIMMED)
        _text(graphics, field.text or field.placeholder, box, start, color=color)
        for cursor in editors:
            before, tall = text_size(field.text[: cursor.caret], style)
            graphics.rect(round(start + before), y + (height - tall) / 2, 1, tall, _shade(cursor.color))
