"""What one player's commands and pointer do to one canvas."""

from __future__ import annotations

import string
from typing import Any

from serried.ecs import NO_ENTITY, Parent, World
from serried.render.gui import components as gui
from serried.render.gui.drawing import text_start
from serried.render.gui.layout import BAR_WIDTH, KNOB, GuiLayout, LayoutBox, text_size
from serried.render.gui.pages import Page, Seat

DIRECTIONS = {"left": (0, -1), "right": (0, 1), "up": (1, -1), "down": (1, 1)}  # An axis and a sign.
_COLORS = (1.0, 0.85, 0.3), (0.3, 0.9, 1.0), (1.0, 0.4, 0.6), (0.5, 1.0, 0.4)
_PAD_LETTERS = string.ascii_uppercase + string.ascii_lowercase + string.digits + " .-_"
_SCROLL_STEP = 40


def make_cursor(world: World, page: Page, seat: Seat) -> None:
    world.spawn(gui.Cursor(seat.number, color=_COLORS[seat.number % len(_COLORS)]), Parent(page.root.id))


class Interaction:
    """It reads the page as it was, and writes to the tables, so it serves for one event."""

    def __init__(self, world: World, page: Page, seat: Seat) -> None:
        self._world, self.page, self.seat = world, page, seat
        entity = page.cursors[seat.number][0]
        self.cursor, self.held = world.get(entity, gui.Cursor), world.get(entity, gui.HeldControl)

    def hold(self, code: int) -> None:
        """With 0 it holds nothing. What was pressed before comes up with no click."""
        self.held.code, self.cursor.pressed = code, NO_ENTITY

    def carry_out(self, command: str, is_pad: bool) -> None:
        if self.cursor.editing == NO_ENTITY:
            self._obey(command)
        else:
            self._edit_text(command, is_pad)

    def settle(self) -> None:
        """Let go of what has been hidden, disabled or despawned."""
        cursor, stops = self.cursor, self.page.layout().stops
        if cursor.editing not in stops or gui.TextField not in stops[cursor.editing].widget.parts:
            cursor.editing = NO_ENTITY
        if cursor.selected not in stops:
            cursor.selected = next(iter(stops), NO_ENTITY)

    def _obey(self, command: str) -> None:
        cursor, layout = self.cursor, self.page.layout()
        box = layout.stops.get(cursor.selected)
        if command == "cancel":
            self._world.send(gui.Cancelled(self.seat.number), to=self.page.root.id)
        elif box is None:
            return
        elif command == "accept":
            cursor.pressed = box.widget.id
            self._activate(box)
        elif command in ("next", "previous"):
            order = list(layout.stops.values())
            self._select(order[(order.index(box) + (1 if command == "next" else -1)) % len(order)])
        else:
            axis, sign = DIRECTIONS[command]
            if not axis and (slider := box.widget.parts.get(gui.Slider)):
                reach = slider.high - slider.low
                step = (slider.step or abs(reach) / 20) * (1 if reach > 0 else -1)
                self._slide(box, slider.value + sign * step)
            elif not (axis and self._scroll(box, box.offset + sign * _SCROLL_STEP)):
                self._select(_neighbour(layout, box, axis, sign))

    def _select(self, box: LayoutBox) -> None:
        self.cursor.selected, self.cursor.hovered = box.widget.id, NO_ENTITY
        (_, top, _, height), around = box.rect, box.within
        while around:
            _, start, _, room = around.inner
            shift = min(max(top + height - start - room, 0), top - start)
            self._scroll(around, around.offset + shift)
            top, around = top - shift, around.within

    def _activate(self, box: LayoutBox) -> None:
        entity, parts = box.widget.id, box.widget.parts
        if gui.Button in parts:
            self._world.send(gui.Clicked(self.seat.number, parts[gui.Button].action), to=entity)
        if gui.Toggle in parts:
            self._edit(box, gui.Toggle, "on", not parts[gui.Toggle].on)
        if gui.TextField in parts:
            self.cursor.editing, self.cursor.caret = entity, len(parts[gui.TextField].text)

    def _edit(self, box: LayoutBox, cls: type, name: str, value: Any) -> None:
        if getattr(box.widget.parts[cls], name) != value:
            setattr(self._world.get(box.widget.id, cls), name, value)
            self._world.send(gui.Edited(self.seat.number), to=box.widget.id)

    def _slide(self, box: LayoutBox, value: float) -> None:
        slider = box.widget.parts[gui.Slider]
        low, high = sorted((slider.low, slider.high))
        if slider.step > 1e-12 and low < value < high:
            value = slider.low + round((value - slider.low) / slider.step) * slider.step
        self._edit(box, gui.Slider, "value", min(max(round(value, 12), low), high))

    def _scroll(self, box: LayoutBox, offset: float) -> bool:
        """Returns whether it moved."""
        if has_moved := (offset := min(max(offset, 0), box.travel)) != box.offset:
            self._world.get(box.widget.id, gui.Scroll).offset = offset
        return has_moved

    def hover(self, box: LayoutBox | None) -> None:
        is_live = box is not None and box.control is box and box.widget.enabled
        self.cursor.hovered = box.widget.id if box and is_live else NO_ENTITY
        if is_live and self.cursor.editing == NO_ENTITY:
            self.cursor.selected = self.cursor.hovered

    def press(self, box: LayoutBox, point: tuple[float, float], caret_was: int | None) -> None:
        cursor, (x, _, width, _) = self.cursor, box.inner
        if not box.widget.enabled:
            return
        if box.control is box:
            cursor.pressed = cursor.selected = box.widget.id
        elif box.travel and point[0] >= x + width - BAR_WIDTH:
            cursor.pressed = box.widget.id
        if field := box.widget.parts.get(gui.TextField):
            along, style = point[0] - text_start(box, caret_was), box.widget.style
            places = range(len(field.text) + 1)
            cursor.editing = box.widget.id
            cursor.caret = min(places, key=lambda at: abs(text_size(field.text[:at], style)[0] - along))

    def drag(self, layout: GuiLayout, point: tuple[float, float]) -> None:
        if (box := layout.boxes.get(self.cursor.pressed)) and box.widget.enabled:
            x, y, width, height = box.inner
            if slider := box.widget.parts.get(gui.Slider):
                fraction = min(max((point[0] - x - KNOB / 2) / max(width - KNOB, 1), 0), 1)
                self._slide(box, slider.low + fraction * (slider.high - slider.low))
            elif box.travel:
                length = box.thumb[3]
                self._scroll(box, (point[1] - y - length / 2) / max(height - length, 1) * box.travel)

    def let_go(self, over: LayoutBox | None) -> None:
        is_click = over and over.widget.id == self.cursor.pressed and over.widget.enabled
        if over and is_click and gui.TextField not in over.widget.parts:
            self._activate(over)
        self.cursor.pressed = NO_ENTITY

    def turn_wheel(self, box: LayoutBox | None, notches: float) -> None:
        while box and not (box.widget.enabled and self._scroll(box, box.offset - notches * _SCROLL_STEP)):
            box = box.within

    def _being_edited(self) -> tuple[LayoutBox, Any, int]:
        box = self.page.layout().stops[self.cursor.editing]
        field = box.widget.parts[gui.TextField]
        return box, field, min(max(self.cursor.caret, 0), len(field.text))

    def insert(self, typed: str) -> None:
        box, field, at = self._being_edited()
        typed = "".join(filter(str.isprintable, typed))[: max(field.max_length - len(field.text), 0)]
        self._edit(box, gui.TextField, "text", field.text[:at] + typed + field.text[at:])
        self.cursor.caret = at + len(typed)

    def _edit_text(self, command: str, is_pad: bool) -> None:
        """On a pad, up and down turn the letter before the caret, and right at the end adds one."""
        box, field, at = self._being_edited()
        text, cursor = field.text, self.cursor
        if command in ("accept", "cancel", "next", "previous"):
            cursor.editing = NO_ENTITY
            if command == "accept":
                self._world.send(gui.Submitted(self.seat.number), to=box.widget.id)
            elif command != "cancel":
                self._obey(command)
            return
        if is_pad and ((command == "right" and at == len(text)) or (command in ("up", "down") and not at)):
            return self.insert(_PAD_LETTERS[0])
        if is_pad and command in ("up", "down"):
            turned = _PAD_LETTERS.find(text[at - 1]) + (1 if command == "up" else -1)
            text = text[: at - 1] + _PAD_LETTERS[turned % len(_PAD_LETTERS)] + text[at:]
        elif command == "backspace" and at:
            text, at = text[: at - 1] + text[at:], at - 1
        elif command == "delete":
            text = text[:at] + text[at + 1 :]
        self._edit(box, gui.TextField, "text", text)
        moves = {"left": max(at - 1, 0), "right": min(at + 1, len(text)), "home": 0, "end": len(text)}
        cursor.caret = moves.get(command, at)


def _neighbour(layout: GuiLayout, start: LayoutBox, axis: int, sign: int) -> LayoutBox:
    """The nearest stop that way, by choice one in line. Past the last it wraps to the far end of the line."""

    def ends(box: LayoutBox, along: int) -> tuple[float, float]:
        low, high = box.rect[along], box.rect[along] + box.rect[along + 2]
        if along and box.within and box.within is not start.within:  # Seen from outside, it is in its list.
            _, top, _, height = box.within.rect
            low, high = (min(max(each, top), top + height) for each in (low, high))
        return low, high

    own, own_side, ranked = ends(start, axis), ends(start, 1 - axis), []
    for box in layout.stops.values():
        side = ends(box, 1 - axis)
        ahead = (sum(ends(box, axis)) - sum(own)) / 2 * sign
        aside = max(side[0] - own_side[1], own_side[0] - side[1])  # Negative if they are in line.
        is_clear = abs(ahead) >= (own[1] - own[0]) / 2
        if box is not start and is_clear and (ahead > 0 or aside < 0):
            leaves_list = start.within is not None and box.within is not start.within
            distance = ahead + 2 * max(aside, 0)
            is_detour = leaves_list if axis else aside >= 0
            rank = ahead <= 0, ahead > 0 and is_detour, distance, abs(sum(side) - sum(own_side))
            ranked.append(((*rank, box.rect[axis] * sign), box))
    return min(ranked, key=lambda each: each[0])[1] if ranked else start
