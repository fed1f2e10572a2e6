"""Each canvas with its players, views and layouts. All of it is a cache of the tables."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from serried.ecs import Read, World, entity_name
from serried.ecs.errors import InvalidType
from serried.render.cameras.camera import Camera
from serried.render.cameras.screen import split_screen
from serried.render.gui.components import Canvas, Cursor
from serried.render.gui.layout import GuiLayout, Rect
from serried.render.gui.tree import Parts, Watcher, Widget, canvases_in, parent_of
from serried.systems.input.player import Player

_WHOLE: Rect = 0.0, 0.0, 1.0, 1.0
_KEPT_LAYOUTS = 16


class Seat(NamedTuple):
    """A player. A world with none has this one, with every device."""

    number: int = 0
    keyboard: bool = True
    gamepad: int | None = None
    scheme: str = ""
    window: int = 0
    viewport: Rect = _WHOLE


class CanvasView(NamedTuple):
    pixels: Rect
    scale: float
    layout: GuiLayout

    def to_logical(self, pixel: tuple[float, float]) -> tuple[float, float]:
        return (pixel[0] - self.pixels[0]) / self.scale, (pixel[1] - self.pixels[1]) / self.scale


@dataclass(eq=False)
class Page:
    root: Widget
    seats: list[Seat]
    cursors: dict[int, tuple[int, Any]] = field(default_factory=dict)  # By player: the entity, and its row.
    layouts: dict[tuple[float, float], GuiLayout] = field(default_factory=dict)
    drawings: dict[Any, list[Any]] = field(default_factory=dict)  # The overlay's items, by window and size.

    @property
    def canvas(self) -> Any:
        return self.root.parts[Canvas]

    def layout(self, size: tuple[float, float] | None = None) -> GuiLayout:
        """The selector moves on the one of the canvas's own size, so that no display decides its way."""
        size = size or self.canvas.size
        if size not in self.layouts:
            if len(self.layouts) >= _KEPT_LAYOUTS:
                self.layouts.clear()
            self.layouts[size] = GuiLayout(self.root, size)
        return self.layouts[size]

    def view(self, seat: Seat, size: tuple[int, int]) -> CanvasView | None:
        """On a window of `size`. None if the seat has no pixels there."""
        canvas = self.canvas
        left, top, width, height = seat.viewport if canvas.players and not canvas.whole_window else _WHOLE
        x, right = (min(round(edge * size[0]), size[0]) for edge in (left, left + width))
        y, bottom = (min(round(edge * size[1]), size[1]) for edge in (top, top + height))
        if right <= x or bottom <= y:
            return None
        scale = min((right - x) / max(canvas.size[0], 1), (bottom - y) / max(canvas.size[1], 1))
        scale = math.floor(scale) if canvas.pixel_perfect and scale >= 1 else scale
        logical = round((right - x) / scale), round((bottom - y) / scale)
        return CanvasView((x, y, right - x, bottom - y), scale, self.layout(logical))


class Pages:
    """A world's canvases, lowest first. One that has not changed keeps its layouts and drawings."""

    def __init__(self, world: World) -> None:
        self._watcher = Watcher(world)
        self._pages: list[Page] = []
        self._canvases = world.query(Read[Canvas])

    @staticmethod
    def of(world: World) -> Pages:
        if not world.has_resource(Pages):
            world.set_resource(Pages(world))
        return world.resource(Pages)

    def may_take_input(self) -> bool:
        """If not, a step need not catch up with displays that change all the time."""
        if any(page.canvas.takes for page in self._pages):
            return True
        return sum(bool(canvas.takes.any()) for (canvas,) in self._canvases) > 0

    def current(self) -> list[Page]:
        watcher = self._watcher
        try:
            if watcher.has_changed():
                self._rebuild(self._pages)
            if watcher.have_assets_changed():
                self._rebuild([])
        except BaseException:
            watcher.forget()
            raise
        return self._pages

    def _rebuild(self, earlier: list[Page]) -> None:
        entities, known, pages = self._watcher.read(), {page.root.id: page for page in earlier}, []
        seats = _seats(entities)
        cursors = [(each, parts) for each, parts in entities.items() if Cursor in parts]
        for root in canvases_in(entities):
            page = Page(root, _audience(root, seats))
            seated = {seat.number for seat in page.seats}
            for entity, parts in cursors:
                if parent_of(parts) == root.id and parts[Cursor].player in seated:
                    page.cursors.setdefault(parts[Cursor].player, (entity, parts[Cursor]))
            if (old := known.get(root.id)) and old.root == root:
                page.layouts = old.layouts
                page = old if (old.seats, old.cursors) == (page.seats, page.cursors) else page
            pages.append(page)
        self._pages = pages


def _seats(entities: dict[int, Parts]) -> list[Seat]:
    players = sorted(
        (parts[Player] for parts in entities.values() if Player in parts), key=lambda p: p.number
    )
    seats = []
    for player in players:
        viewport = player.viewport
        if camera := entities.get(player.camera, {}).get(Camera):
            viewport = camera.viewport
        elif not viewport[2]:
            sharing = [each for each in players if each.window == player.window and not each.viewport[2]]
            at = next(at for at, each in enumerate(sharing) if each is player)
            viewport = split_screen(len(sharing))[at]
        seats.append(
            Seat(player.number, player.keyboard, player.gamepad, player.scheme, player.window, viewport)
        )
    return seats or [Seat()]


def _audience(root: Widget, seats: list[Seat]) -> list[Seat]:
    canvas = root.parts[Canvas]
    for name, kind, wanted in ("players", numbers.Integral, "players' numbers"), ("passes", str, "actions"):
        given = getattr(canvas, name)
        if not isinstance(given, tuple | list) or not all(isinstance(each, kind) for each in given):
            raise InvalidType(
                f"entity {entity_name(root.id)}: Canvas.{name} is a tuple of {wanted}, not {given!r:.60}"
            )
    return [seat for seat in seats if not canvas.players or seat.number in canvas.players]
