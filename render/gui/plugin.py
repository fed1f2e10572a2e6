"""The plugin that lets players work a GUI, and the calls that build one and find its parts."""

from __future__ import annotations

from typing import Any

from serried.ecs import Parent, Stage, Time, World, checks, entity_name, system
from serried.ecs.errors import Missing
from serried.render.gui.components import Node
from serried.render.gui.ordering import SiblingOrders
from serried.render.gui.pages import Pages
from serried.render.gui.routing import Router
from serried.render.texture import MAX_SIDE
from serried.systems.input.input import Input, sift
from serried.systems.timers.pace import Pace


@system(
    stage=Stage.FIRST, priority=-1, while_paused=True
)  # Before `read_input`, which a world need not have.
def work_controls(world: World, pages: Pages, time: Time, devices: Input | None) -> None:
    if devices is not None and pages.may_take_input() and pages.current():
        sift(
            devices,
            lambda events: Router(world, pages, devices, time.elapsed + Pace.of(world).lead).sift(events),
        )


class Controls:
    """The plugin that gives input to the GUI. A `Game` and `sr.run` install it; drawing needs none."""

    def install(self, world: World) -> None:
        Pages.of(world)
        world.add_system(work_controls)


def add(world: World, parent: int, *components: Any) -> int:
    """Spawn a node after the other children of `parent`, unless its `Node` gives an `order`.

    >>> world = sr.World()
    >>> menu = world.spawn(sr.gui.Canvas, sr.gui.Column)
    >>> [world.get(sr.gui.add(world, menu, sr.gui.Button(text)), sr.gui.Node).order for text in "ab"]
    [0, 1]
    """
    order = SiblingOrders.of(checks.instance("the world", world, World)).next_under(world, parent)
    given: dict[str, Any] = next((vars(each) for each in components if isinstance(each, Node)), {})
    others = [each for each in components if each is not Node and not isinstance(each, Node)]
    return world.spawn(Node(**dict(given, order=given.get("order", order))), *others, Parent(parent))


def locate(
    world: World, node: int, size: tuple[int, int], player: int | None = None
) -> tuple[float, float, float, float]:
    """A node's left, top, width and height in the pixels of a window of `size`.

    It is in the view of `player`, or else of the first who sees it.
    """
    checks.instance("the world", world, World).get(node, Node)
    size = checks.size("`size`", size, MAX_SIDE)
    for page in Pages.of(world).current():
        for view in (page.view(seat, size) for seat in page.seats if player in (None, seat.number)):
            if view and (box := view.layout.boxes.get(node)):
                x, y, width, height = (float(each * view.scale) for each in box.rect)
                return view.pixels[0] + x, view.pixels[1] + y, width, height
    whom = "any player" if player is None else f"player {player}"
    raise Missing(f"entity {entity_name(node)} is hidden, or is on no canvas that {whom} sees")
