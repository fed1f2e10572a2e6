"""From a tree to rectangles on whole logical pixels. Widths come first, for the sake of wrapped text."""

from __future__ import annotations

import functools
import itertools
import math
from dataclasses import dataclass
from typing import Any

from serried.render.gui import components as gui
from serried.render.gui.components import Align
from serried.render.gui.tree import CONTROLS, Widget
from serried.render.overlay.graphics import Graphics
from serried.render.sprites import texture_and_frames

Rect = tuple[float, float, float, float]  # Left, top, width and height.
Span = tuple[float, float]  # A start and a length.
BAR_WIDTH = 10  # Kept free at the right of a list, for its scroll bar.
INSET = 8  # Between a control's edge and its text.
KNOB = 16  # The width of a slider's.
FRACTIONS: dict[int, float] = {Align.START: 0.0, Align.CENTER: 0.5, Align.END: 1.0, Align.STRETCH: 0.5}
_SOLID = (*CONTROLS, gui.Panel, gui.Scroll)


def contains(rect: Rect, point: tuple[float, float]) -> bool:
    return rect[0] <= point[0] < rect[0] + rect[2] and rect[1] <= point[1] < rect[1] + rect[3]


def overlap(a: Rect, b: Rect) -> Rect:
    x, y = max(a[0], b[0]), max(a[1], b[1])
    return x, y, min(a[0] + a[2], b[0] + b[2]) - x, min(a[1] + a[3], b[1] + b[3]) - y


def text_size(text: object, style: Any, size: float = 0, width: float | None = None) -> tuple[float, float]:
    return Graphics().measure(text, size=max(size or style.text_size, 1), font=style.font, width=width)


@dataclass(slots=True, eq=False)
class LayoutBox:
    widget: Widget
    rect: Rect
    clip: Rect
    within: LayoutBox | None  # The nearest list around it.
    control: LayoutBox | None  # Itself, or the nearest control around it.
    travel: float = 0  # How far a list can scroll,
    offset: float = 0  # and how far it has.

    @property
    def inner(self) -> Rect:
        (x, y, width, height), (left, top, right, bottom) = self.rect, self.widget.node.padding
        return x + left, y + top, max(width - left - right, 0), max(height - top - bottom, 0)

    @property
    def thumb(self) -> Rect:
        """Of a list's scroll bar."""
        x, y, width, height = self.inner
        length = min(max(height * height / (height + self.travel), 12), height)
        return (
            x + width - BAR_WIDTH + 4,
            y + (height - length) * self.offset / self.travel,
            BAR_WIDTH - 4,
            length,
        )


class GuiLayout:
    def __init__(self, root: Widget, size: tuple[float, float]) -> None:
        self.boxes: dict[int, LayoutBox] = {}  # In the order in which they are drawn.
        self._widths: dict[int, float] = {}
        self._heights: dict[tuple[int, float], float] = {}
        self._place(root, (0, 0, *size), (0, 0, *size), None, None)

    @functools.cached_property
    def stops(self) -> dict[int, LayoutBox]:
        """Where a selector can be: on a control, or on a list that scrolls and has none."""
        boxes = [box for box in self.boxes.values() if box.widget.enabled]
        have_controls = {box.within for box in boxes if box.control is box}
        return {
            box.widget.id: box
            for box in boxes
            if box.control is box or (box.travel and box not in have_controls)
        }

    def at(self, point: tuple[float, float]) -> LayoutBox | None:
        """The top control, panel or list."""
        for box in reversed(self.boxes.values()):
            is_under = contains(box.rect, point) and contains(box.clip, point)
            if is_under and (box.control or any(each in box.widget.parts for each in _SOLID)):
                return box.control or box
        return None

    def _width(self, widget: Widget) -> float:
        if widget.id not in self._widths:
            left, _, right, _ = widget.node.padding
            if not (width := widget.node.size[0]):
                needed = _needed(widget, 0, [self._width(each) for each in widget.children])
                width = max(_content(widget, None)[0], needed + _gutter(widget)) + left + right
            self._widths[widget.id] = math.ceil(width)
        return self._widths[widget.id]

    def _height(self, widget: Widget, width: float) -> float:
        if (widget.id, width) not in self._heights:
            left, top, right, bottom = widget.node.padding
            height = widget.node.size[1]
            if not height and not (gui.Scroll in widget.parts and widget.node.stretch[1]):
                room = max(width - left - right, 0)
                needed = _needed(widget, 1, self._across(widget, room)[1])
                height = max(_content(widget, room)[1], needed) + top + bottom
            self._heights[widget.id, width] = math.ceil(height)
        return self._heights[widget.id, width]

    def _across(self, widget: Widget, room: float) -> tuple[list[Span], list[float]]:
        """The children's places from left to right, and the heights that they want there."""
        if not (children := widget.children):
            return [], []
        spans = _spans(widget, 0, [self._width(each) for each in children], max(room - _gutter(widget), 0))
        return spans, [self._height(each, span[1]) for each, span in zip(children, spans, strict=True)]

    def _place(
        self, widget: Widget, rect: Rect, clip: Rect, within: LayoutBox | None, control: LayoutBox | None
    ) -> None:
        box = self.boxes[widget.id] = LayoutBox(widget, rect, clip, within, control)
        if not widget.parts.keys().isdisjoint(CONTROLS):
            box.control = box
        if not widget.children:
            return
        x, y, width, height = box.inner
        across, heights = self._across(widget, width)
        if scroll := widget.parts.get(gui.Scroll):
            box.travel = max(math.ceil(_needed(widget, 1, heights) - height), 0)
            box.offset = round(min(max(scroll.offset, 0), box.travel))
            y, height, clip, within = y - box.offset, height + box.travel, overlap(clip, box.inner), box
        down = _spans(widget, 1, heights, height)
        for child, (left, wide), (top, tall) in zip(widget.children, across, down, strict=True):
            place = round(x + left + child.node.offset[0]), round(y + top + child.node.offset[1]), wide, tall
            self._place(child, place, clip, within, box.control)


def _gutter(widget: Widget) -> float:
    return BAR_WIDTH * (gui.Scroll in widget.parts)


def _content(widget: Widget, room: float | None) -> tuple[float, float]:
    """What its own parts need."""
    style, sizes = widget.style, [(0.0, 0.0)]
    for cls, part in widget.parts.items():
        if cls is gui.Label:
            sizes.append(text_size(part.text, style, part.size, room if part.wrap else None))
        elif cls in (gui.Image, gui.Button) and part.image:
            frames = texture_and_frames(part.image)[1]
            sizes.append(tuple(frames[getattr(part, "frame", 0) % len(frames), 2:].tolist()))
        if cls is gui.Button and (part.text or not part.image):
            width, height = text_size(part.text, style)
            sizes.append((width + 4 * INSET, height + 1.5 * INSET))
        elif cls is gui.Toggle:
            width, height = text_size(part.text, style)
            sizes.append((style.text_size + INSET + width + INSET * bool(part.text), height + INSET))
        elif cls is gui.TextField:
            sizes.append((10 * style.text_size, text_size("", style)[1] + 1.5 * INSET))
        elif cls is gui.Slider:
            sizes.append((10 * style.text_size, KNOB + INSET))
        elif cls is gui.Bar:
            sizes.append((100, 10))
    return max(each[0] for each in sizes), max(each[1] for each in sizes)


def _row_heights(grid: Any, heights: list[float]) -> list[float]:
    columns = max(grid.columns, 1)
    return [max(heights[at : at + columns]) for at in range(0, len(heights), columns)]


def _needed(parent: Widget, axis: int, wanted: list[float]) -> float:
    """The room for children who want these lengths."""
    if not wanted:
        return 0
    if grid := parent.parts.get(gui.Grid):
        lengths = _row_heights(grid, wanted) if axis else [max(wanted)] * max(grid.columns, 1)
        return sum(lengths) + grid.gap * (len(lengths) - 1)
    if line := _line_along(parent, axis):
        return sum(wanted) + line.gap * (len(wanted) - 1)
    return max(wanted)


def _line_along(parent: Widget, axis: int) -> Any:
    """Of several layouts a grid counts, and then a row."""
    row = parent.parts.get(gui.Row)
    return row if not axis else None if row else parent.parts.get(gui.Column)


def _spans(parent: Widget, axis: int, wanted: list[float], room: float) -> list[Span]:
    pairs = list(zip((each.node for each in parent.children), wanted, strict=True))
    if grid := parent.parts.get(gui.Grid):
        columns = max(grid.columns, 1)
        lengths = _row_heights(grid, wanted) if axis else [(room + grid.gap) / columns - grid.gap] * columns
        starts, spans = [0.0, *itertools.accumulate(each + grid.gap for each in lengths)], []
        for at, (node, length) in enumerate(pairs):
            cell = at // columns if axis else at % columns
            start, length = _fitted(node, axis, length, max(lengths[cell], 0), node.anchor[axis], True)
            spans.append((starts[cell] + start, length))
    elif line := _line_along(parent, axis):
        spans = _in_line(line, [(node.stretch[axis], length) for node, length in pairs], room)
    elif line := _line_along(parent, 1 - axis):
        place, fills = FRACTIONS.get(line.align, 0.0), line.align == Align.STRETCH
        spans = [_fitted(node, axis, length, room, place, fills) for node, length in pairs]
    else:
        spans = [_fitted(node, axis, length, room, node.anchor[axis], False) for node, length in pairs]
    # Edges are rounded, and not lengths, so that neighbours neither part nor overlap.
    return [
        (left := math.floor(start + 0.5), math.floor(start + length + 0.5) - left) for start, length in spans
    ]


def _fitted(node: Any, axis: int, length: float, room: float, place: float, fills: bool) -> Span:
    if node.stretch[axis]:
        length = max(room * node.stretch[axis], node.size[axis])
    elif not node.size[axis]:
        length = room if fills else min(length, room)
    return (room - length) * place, length


def _in_line(line: Any, children: list[tuple[float, float]], room: float) -> list[Span]:
    spare = max(room - sum(length for _, length in children) - line.gap * (len(children) - 1), 0)
    shares, gap, start, spans = sum(share for share, _ in children), line.gap, 0.0, []
    if not shares and line.justify == Align.STRETCH and len(children) > 1:
        gap += spare / (len(children) - 1)
    elif not shares:
        start = spare * FRACTIONS.get(line.justify, 0.0)
    for share, length in children:
        spans.append((start, length + (spare * share / shares if shares else 0)))
        start += spans[-1][1] + gap
    return spans
