"""Steps at a fixed rate, under frames that come when they can."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator

from serried.ecs import World, checks
from serried.render.gui.plugin import Controls
from serried.render.overlay.graphics import Graphics
from serried.render.renderer import Renderer
from serried.render.windows.reloading import Reloader, guarded
from serried.render.windows.supervision import supervision_of
from serried.render.windows.window import Window
from serried.systems.input.input import Input
from serried.systems.network import Network
from serried.systems.transform.interpolation import Interpolation

_SHORTEST_FRAME = 1 / 1000


class Pacer:
    """Turns the time between frames into steps of `1 / rate`. What `max_steps` cannot cover is dropped.

    >>> world, pacer = sr.World(), sr.Pacer(rate=60)
    >>> pacer.advance(world, 0.04), round(pacer.fraction, 2)
    (2, 0.4)
    """

    def __init__(self, rate: float = 60.0, max_steps: int = 5) -> None:
        self.dt: float = 1 / checks.number("rate", rate, 0.1, 1e6)
        self.max_steps: int = checks.whole_number("max_steps", max_steps, 1, 1_000_000)
        self.fraction = 0.0  # Of the next step, which has already gone by.

    def __repr__(self) -> str:
        return f"Pacer(rate={1 / self.dt:g}, max_steps={self.max_steps})"

    def due(self, seconds: float) -> int:
        """Count so many seconds as passed, and return how many steps to take for them."""
        steps, self.fraction = divmod(
            self.fraction + checks.number("seconds", seconds, 0) / self.dt + 1e-9, 1
        )
        return min(int(steps), self.max_steps)

    def advance(self, world: World, seconds: float) -> int:
        """Take the steps that are due, and have the world drawn between the last two. Returns how many."""
        between = Interpolation.of(world)
        between.fraction = 1.0
        if network := _network_of(world):
            steps = network.advance(seconds, self.dt)
            between.fraction = self.fraction = network.fraction
            return steps
        for left in reversed(range(steps := steps_due(self, world, seconds))):
            if not left:
                between.remember(world)
            world.step(self.dt)
        between.fraction = self.fraction
        return steps


def _network_of(world: World) -> Network | None:
    network = world.resource(Network) if world.has_resource(Network) else None
    return None if network is None or network.is_closed else network


def frame_times(shortest: Callable[[], float]) -> Iterator[float]:
    """The seconds since the last frame. It sleeps off what a frame leaves of `shortest`."""
    last = time.perf_counter()
    while True:
        time.sleep(max(last + shortest() - time.perf_counter(), 0))
        now = time.perf_counter()
        yield now - last
        last = now


def shortest_frame(windows: list[Window], dt: float) -> float:
    """With nothing to show, there is no display to wait for."""
    return _SHORTEST_FRAME if any(each.is_open and not each._is_hidden for each in windows) else dt


def steps_due(pacer: Pacer, world: World, seconds: float) -> int:
    """A paused world is drawn as it stands."""
    if (supervision := supervision_of(world)) is None or (allowed := supervision.steps()) is None:
        return pacer.due(seconds)
    pacer.fraction = 1.0
    return allowed


def show_paced(window: Window, renderer: Renderer, graphics: Graphics | None) -> None:
    """`Window.show`, for a loop that does its own waiting."""
    window._show(renderer, graphics)


def wait_if_all_hidden(windows: list[Window]) -> None:
    if (shown := [each for each in windows if each.is_open]) and all(each._is_hidden for each in shown):
        shown[0]._wait_if_hidden()


def run(
    world: World,
    *windows: Window,
    renderer: Renderer | None = None,
    pacer: Pacer | None = None,
    draw: Callable[[Graphics], object] | None = None,
    until: Callable[[], object] | None = None,
    reload: bool | None = None,
) -> None:
    """Step a world in real time and show it, until the windows are closed or `until()` is true.

    With no window given it opens one. `draw` fills the first window's overlay for each frame.
    Edits to the program's files take effect as it runs, unless `reload` is False.
    """
    renderer, pacer, graphics = renderer or Renderer(world), pacer or Pacer(), Graphics()
    reload = False if _network_of(world) else reload  # The other machines would not get the edit.
    graphics.assets, reloader = world.assets, Reloader.if_wanted(reload, has_window=True)
    known = world.resource(Input) if world.has_resource(Input) else None
    shown = [checks.instance("a window", each, Window) for each in windows] or [Window(input=known)]
    try:
        if known is None:
            world.install(shown[0].input)
        if not world.has_plugin(Controls):
            world.install(Controls())
        for each in shown:
            each.input = each._feed.input = world.resource(Input)
        for seconds in frame_times(lambda: shortest_frame(shown, pacer.dt)):
            for each in shown:
                each.poll() if each.is_open else each.close()
            if not any(each.is_open for each in shown) or (until and until()):
                return
            if reloader:
                reloader.poll(world)
            graphics.clear()
            with guarded(reloader, lambda: world):
                pacer.advance(world, seconds)
                if draw:
                    with graphics.saved():
                        draw(graphics)
            if reloader:
                reloader.draw(graphics)
            for each in shown:
                if each.is_open:
                    each._show(renderer, graphics if each is shown[0] else None)
    finally:
        Interpolation.of(world).fraction = 1.0
        for each in shown:
            each.close()
