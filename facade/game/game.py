"""The game: its window, its devices, and the loop over areas."""

from __future__ import annotations

import collections
import contextlib
import functools
import gc
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self, Unpack

from serried.assets import Assets
from serried.ecs import Options, World, checks
from serried.ecs.errors import InvalidState, InvalidType, InvalidValue
from serried.ecs.files import PathLike, on_disk, read_bytes, write_atomically
from serried.ecs.plugin import Schedule
from serried.game.area import Area
from serried.game.clock import MAX_TIME_SCALE, GameClock
from serried.game.networking import GameSimulation
from serried.game.overlays import draw_overlays
from serried.game.phases import Bound, Phase, Phases
from serried.game.resources import Resources
from serried.game.saving.saved_game import Loading, naming, packed
from serried.game.saving.wiring import AreaWorld
from serried.game.states import AreaState, require
from serried.kernels.vectors import Vec2
from serried.render.frames import Frame
from serried.render.gui.components import Cancelled, Clicked, Edited, Submitted
from serried.render.overlay.graphics import Graphics
from serried.render.renderer import DEFAULT_SIZE, Renderer
from serried.render.texture import MAX_SIDE
from serried.render.windows.pacing import (
    Pacer,
    frame_times,
    shortest_frame,
    show_paced,
    steps_due,
    wait_if_all_hidden,
)
from serried.render.windows.reloading import Reloader, guarded
from serried.render.windows.window import Window
from serried.systems.audio import Audio, Speakers
from serried.systems.callbacks.handles import introduce
from serried.systems.input import Bindings, Input
from serried.systems.input.input import note_pause
from serried.systems.network.network import Network, use_simulation
from serried.systems.storage.profiles import Profiles
from serried.systems.storage.storage import Storage, data_file
from serried.systems.transform.interpolation import Interpolation

_NETWORK_NAP = 0.002  # Seconds, for a headless game that has no tick to take.
_GUI_MESSAGES = Cancelled, Clicked, Edited, Submitted  # They arrive in a pause, while all others wait.


class Game:
    """`title` also names the folder of its `storage`. A `headless` game opens no window and no sound device.

    With `reload`, edits to the program's files take effect as it runs. That is the default in a window.

    >>> class Field(sr.AreaState):
    ...     def on_step(self):
    ...         if self.game.ticks == 2:
    ...             self.game.stop()
    >>> game = sr.Game(headless=True)
    >>> game.start(Field())
    >>> game.ticks
    3
    """

    def __init__(
        self,
        title: str = "Serried",
        *,
        size: tuple[int, int] = DEFAULT_SIZE,
        overlay_size: tuple[int, int] = (768, 432),
        headless: bool = False,
        rate: float = 60.0,
        max_catch_up: int = 5,
        assets: Assets | PathLike | None = None,
        bindings: Bindings | Mapping[str, Any] | PathLike | None = None,
        data_folder: PathLike | None = None,
        seed: int = 0,
        samples: int = 4,
        shadow_resolution: int = 2048,
        lamp_shadows: int = 8,
        reload: bool | None = None,
    ) -> None:
        self.title, self.headless = checks.instance("a Game's title", title, str), bool(headless)
        self._size, self._graphics = checks.size("a Game's size", size, MAX_SIDE), Graphics(overlay_size)
        self.overlay_size: tuple[int, int] = self._graphics.size
        self._pacer = Pacer(rate, checks.whole_number("max_catch_up", max_catch_up, 1, 1_000_000))
        self.assets: Assets = assets if isinstance(assets, Assets) else Assets(assets)
        self.input, self.resources = Input(bindings), Resources()
        self.input.resize(self._size)
        self.speakers = Speakers(None if headless else "default")
        self._clock = GameClock()
        self._data_folder, self._seed = data_folder, checks.whole_number("seed", seed, -(1 << 63), 1 << 64)
        self._quality = {
            "samples": samples,
            "shadow_resolution": shadow_resolution,
            "lamp_shadows": lamp_shadows,
        }
        self._phases, self._reloader = (
            Phases(),
            Reloader.if_wanted(reload, not headless, self._relist_callbacks),
        )
        self._area: Area | None = None
        self._next: AreaState | None = None
        self._plugins: list[Any] = []
        self._network: Network | None = None
        self._windows: list[Window] = []
        self._renderer: Renderer | None = None
        self._errands: collections.deque[Callable[[], object]] = collections.deque()
        self._furnish: Callable[[Area], None] | None = None  # For an area, before its `on_setup`:
        self._furnishes_next = False  # the next, and any that is loaded from a save of that one.
        self._is_running = self._is_calling = self._is_closing = False
        # During `on_draw`: the picture's size, and whether objects give their poses as they are drawn.
        self._drawn_size: tuple[int, int] | None = None
        self._draws_between_steps = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<game {self.title!r}, tick {self.ticks}>"

    @property
    def current_area(self) -> Area | None:
        """None before the first tick, and once the game is closed."""
        return self._area

    @property
    def dt(self) -> float:
        """The seconds in a tick. Slow motion shortens it."""
        return self._pacer.dt * self._clock.share

    @property
    def ticks(self) -> int:
        """How many are complete. It stands still in a pause."""
        return self._clock.ticks

    @ticks.setter
    def ticks(self, ticks: int) -> None:
        self._clock.ticks = ticks

    @property
    def paused(self) -> bool:
        """Set it to stop the area from the next tick on. Input, the GUI, music and drawing go on."""
        return self._clock.paused

    @paused.setter
    def paused(self, paused: bool) -> None:
        self._clock.paused = bool(paused)

    @property
    def time_scale(self) -> float:
        """How fast the area's time runs: 1 is normal, and 0.25 is slow. The GUI and music ignore it."""
        return self._clock.time_scale

    @time_scale.setter
    def time_scale(self, scale: float) -> None:
        self._clock.time_scale = checks.number("`time_scale`", scale, 0, MAX_TIME_SCALE)

    @property
    def phase(self) -> Phase:
        """`ENGINE_INIT` until the first tick, `GAME_INIT` until `advance_phase`, and then `MAIN`."""
        return self._phases.current

    @functools.cached_property
    def storage(self) -> Storage:
        """Like `resources`, but it lasts from run to run."""
        return Storage(data_file(self.title, self._data_folder))

    @functools.cached_property
    def profiles(self) -> Profiles:
        """Each player's settings, bindings and saves, kept in `storage`."""
        return Profiles(self.storage)

    @property
    def window(self) -> Window | None:
        """The first, which opens when it is needed; None if the game is headless."""
        if not (self.headless or self._windows):
            self._windows.append(Window(self.title, self._size, input=self.input))
        return self._windows[0] if self._windows else None

    def open_window(self, title: str | None = None, size: tuple[int, int] | None = None) -> Window:
        """Another window, for the cameras whose `window` is its `number`."""
        if self.window is None:
            raise InvalidState("a headless game has no windows")
        number = len(self._windows)
        self._windows.append(Window(title or self.title, size or self._size, number=number, input=self.input))
        return self._windows[-1]

    @property
    def screen_size(self) -> tuple[int, int]:
        """In real pixels. In `on_draw`, it is that of the picture that is being drawn."""
        if self._drawn_size is not None:
            return self._drawn_size
        is_shown = self._windows and self._windows[0].is_open and not self._windows[0].is_minimised
        return self._windows[0].screen_size if is_shown else self._size

    @property
    def mouse_position(self) -> Vec2:
        """On the overlay."""
        return Vec2(*self._overlay().to_logical(self.input.mouse_position, self.input.screen_size))

    def _overlay(self) -> Graphics:
        if self._area is not None:
            self._graphics.size = self._area.overlay_width, self._area.overlay_height
        return self._graphics

    def set_area(self, state: AreaState) -> None:
        """It takes effect in the next tick."""
        require("set_area", state, AreaState)
        self._next = state

    def advance_phase(self) -> None:
        """From `GAME_INIT` to `MAIN`, in the next tick. Calling it twice is harmless."""
        self._phases.wanted = Phase.MAIN

    def add_system(
        self,
        function: Callable[..., Any],
        *,
        phase: Phase | None = None,
        on_enter: Phase | None = None,
        on_exit: Phase | None = None,
        **options: Unpack[Options],
    ) -> None:
        """A system for this and all later areas: always, in one `phase`, or once as one begins or ends."""
        for given in phase, on_enter, on_exit:
            if given is not None:
                checks.instance("a phase", given, Phase)
        with self._for_all_areas():
            self._phases.add(Bound(function, dict(options), phase, on_enter, on_exit))

    def _for_all_areas(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext() if self._area is None else self._area._world.wiring.as_in_any_load()

    def install(self, plugin: Any) -> None:
        """A plugin for this and all later areas."""
        if isinstance(plugin, Network):
            self._go_online(plugin)
        elif self._area is not None:
            with self._for_all_areas():
                self._area.world.install(plugin)
        elif isinstance(plugin, type) or not callable(getattr(plugin, "install", plugin)):
            raise InvalidType(f"{plugin!r:.80} is not a plugin")
        elif any(
            each is plugin or (hasattr(each, "install") and type(each) is type(plugin))
            for each in self._plugins
        ):
            raise InvalidValue(f"{plugin!r:.80} is already installed on this game")
        self._plugins.append(plugin)

    def _go_online(self, network: Network) -> None:
        if self.network is not None:
            raise InvalidState("this game already has a Network; close that first")
        use_simulation(network, GameSimulation(self))
        self._network, self._plugins = network, [each for each in self._plugins if each is not self._network]
        if self._area is not None:
            network.install(self._area.world)

    @property
    def network(self) -> Network | None:
        """The one that has been installed, until it is closed."""
        return None if self._network is None or self._network.is_closed else self._network

    def _advance_network(self, network: Network, seconds: float) -> None:
        if self._is_calling:
            raise InvalidState("cannot tick inside a tick, or from any other callback")
        if not network.advance(seconds, self._pacer.dt) and self.headless:
            time.sleep(_NETWORK_NAP)
        self._close_if_asked()

    def after_tick(self, function: Callable[[], object]) -> None:
        """Call a function once when this tick has ended, as saving or restoring a world has to be."""
        if not callable(function):
            raise InvalidType(f"after_tick takes a function, not {function!r:.60}")
        self._errands.append(function)

    def save(self, path: PathLike) -> None:
        """Write the area, with all its states, to a file. From a callback, that is when the tick has ended.

        If something cannot be saved, the error names it, and the file that was there is untouched.
        """
        with on_disk("save", path) as target:
            area = self._area_to_save()
        if self._is_calling:
            return self.after_tick(functools.partial(self.save, path))
        with naming("save", str(target)):
            write_atomically(path, packed(area))

    def load(self, path: PathLike) -> None:
        """Leave the area for a saved one, or raise and change nothing. `on_load` runs, and no `on_create`.

        From a callback, the file is read and its classes are found at once. The rest follows the tick.
        """
        self.from_bytes(read_bytes(path, sys.maxsize), os.fsdecode(path))

    def to_bytes(self) -> bytes:
        """What `save` would write, as for a profile's slot. In a callback, go through `after_tick`."""
        with naming("save", "the game"):
            return b"".join(packed(self._area_to_save()))

    def from_bytes(self, data: bytes, source: str = "the saved game") -> None:
        """As `load`, from what `to_bytes` returned. Errors call it `source`."""
        loading = Loading(checks.instance("a saved game", data, bytes), source)
        if self._is_calling:
            self.after_tick(functools.partial(self._load, loading))
        else:
            self._load(loading)

    def _area_to_save(self) -> Area:
        if self._area is None:
            raise InvalidState("there is nothing to save before the first tick, or once the game is closed")
        return self._area

    def _load(self, loading: Loading) -> None:
        with self._calling():
            loading.enter(self)
        self._close_if_asked()

    def tick(self) -> None:
        """One tick by hand, or several in fast motion. With a window, it reads devices and shows a frame."""
        if not self.headless:
            self._poll()
        if network := self.network:
            self._advance_network(network, self._pacer.dt)
        else:
            self._beat(remember=False)
        if self.headless:
            return
        self._show(1.0)
        wait_if_all_hidden(self._windows)

    def start(self, state: AreaState | None = None) -> None:
        """Tick until `stop`: in real time or, if headless, at full speed. Closing the window is `close`."""
        if self._is_running or self._is_calling:
            raise InvalidState("the game is already running; change its area with set_area()")
        if state is not None:
            self.set_area(state)
        elif self._area is not None:
            self.speakers.switch_to(self._area.world)
        self._is_running = True
        try:
            clock = frame_times(lambda: 0)
            while self._is_running and self.headless:
                if network := self.network:
                    self._advance_network(network, next(clock))
                else:
                    self._beat(remember=False)
            if not self.headless:
                self._play()
        finally:
            self._is_running = False
            self._close_windows()
            self.speakers.switch_to(None)

    def _play(self) -> None:
        for seconds in frame_times(lambda: shortest_frame(self._windows, self._pacer.dt)):
            self._poll()
            if not self._windows[0].is_open:
                return self.close()
            if network := self.network:
                self._advance_network(network, seconds)
                self._pacer.fraction, due = network.fraction, 0
            else:
                due = steps_due(self._pacer, self._area.world, seconds) if self._area else 1
            for left in reversed(range(due)):
                if self._is_running and not self.network:
                    self._beat(remember=not left)
            self._show(1.0 if self.paused else self._pacer.fraction)
            if not self._is_running:
                return

    def stop(self) -> None:
        """`start` returns when this tick has ended. The area stays as it is."""
        self._is_running = False

    def close(self) -> None:
        """Leave the area, with all its `on_destroy` calls, and close the window and the sound device.

        From a callback, that happens when the tick or the frame has ended.
        """
        self._is_running, self._is_closing = False, True
        if self._is_calling:
            return
        try:
            if network := self.network:
                network.close()
            with self._calling():
                self._leave_area()
        finally:
            self._is_closing = False
            self._close_windows()
            self.speakers.close()

    @contextlib.contextmanager
    def _calling(self) -> Iterator[None]:
        """Around the game's own code, during which the area has to stay."""
        was_calling, self._is_calling = self._is_calling, True
        try:
            yield
        finally:
            self._is_calling = was_calling

    def _close_if_asked(self) -> None:
        if self._is_closing:
            self.close()

    def render(self, size: tuple[int, int] | None = None, **options: Any) -> Frame:
        """The scene and its overlays. The options are those of `Renderer.render`."""
        size = self.screen_size if size is None else checks.size("`size`", size, MAX_SIDE)
        renderer = self.renderer
        assert self._area is not None
        self._draw_overlays(self._area, size)
        frame = renderer.render(size, graphics=self._graphics, **options)
        self._close_if_asked()
        return frame

    def _draw_overlays(self, area: Area, size: tuple[int, int]) -> None:
        outer = self._drawn_size, self._draws_between_steps
        self._drawn_size = size
        self._draws_between_steps = bool(Interpolation.of(area.world).past(area.world).lag > 0)
        try:
            with guarded(self._reloader, self._world_now), self._calling():
                draw_overlays(area, self._graphics, size)
            if self._reloader is not None:
                self._reloader.draw(self._graphics)
        finally:
            self._drawn_size, self._draws_between_steps = outer

    @property
    def renderer(self) -> Renderer:
        """The current area's."""
        if self._area is None:
            raise InvalidState("there is nothing to draw before the first tick, or once the game is closed")
        self._renderer = self._renderer or Renderer(self._area.world, **self._quality)
        return self._renderer

    def _beat(self, remember: bool) -> None:
        """The ticks of `1 / rate` of the player's seconds, with any code that has been edited."""
        if self._reloader is None or self._is_calling:
            return self._ticks_of_a_beat(remember)
        self._reloader.poll(self._world_now())
        with self._reloader.guarding(self._world_now):
            self._ticks_of_a_beat(remember)

    def _world_now(self) -> World | None:
        return None if self._area is None else self._area.world

    def _relist_callbacks(self) -> None:
        if self._area is not None:
            self._area._roster.relist_callbacks()

    def _ticks_of_a_beat(self, remember: bool) -> None:
        was_running, area = self._is_running, self._area
        for left in reversed(range(self._clock.ticks_per_beat)):
            self._tick(remember and not left)
            if left and (self._is_running != was_running or self.paused or self._area is not area):
                return

    def _tick(self, remember: bool = False) -> None:
        """Exactly one, with no drawing and no polling of devices."""
        self._step(remember)
        for _ in range(len(self._errands)):
            self._errands.popleft()()
        self._close_if_asked()

    def _step(self, remember: bool) -> None:
        if self._is_calling:
            raise InvalidState("cannot tick inside a tick, or from any other callback")
        self._is_calling = True  # As `_calling` does, which would be a tenth of an empty tick.
        try:
            if self._next is not None or self._area is None:
                self._enter_area()
            assert self._area is not None
            world, pace = self._area.world, self._area._pace
            dt = self._clock.advance(pace, self._pacer.dt)
            self._phases.catch_up(world)
            note_pause(self.input, pace.is_paused)
            if pace.is_paused:
                Schedule.step_paused(world, dt, _GUI_MESSAGES)
            else:
                if remember:
                    Interpolation.of(world).remember(world)
                world.step(dt)
                self._clock.ticks += 1
        finally:
            self._is_calling = False

    def _enter_area(self) -> None:
        if self._area is not None:
            self._leave_area()
            self.paused = False  # A pause menu's way out leads to an area that runs.
        state, self._next = AreaState() if self._next is None else self._next, None
        area = self._new_area(state)
        is_furnished, self._furnishes_next = self._furnishes_next, False
        try:
            self._set_up(area, is_furnished)
            area._call("on_create", area)
        finally:
            area._finish_setting_up()

    def _new_area(self, state: AreaState) -> Area:
        world = AreaWorld(self._seed)
        with world.wiring.as_in_any_load():
            world.set_resource(self)
            plugin: Any
            for plugin in self.assets, self.input:
                world.install(plugin)
            world.systems["read_input"].while_paused = True
            for plugin in self.speakers, *self._plugins:
                world.install(plugin)
            for plugin in self.storage, self.profiles:
                if not world.has_plugin(type(plugin)):
                    world.install(plugin)
            self._area = area = Area(self, state, world)
            self._phases.move_to(world)
        return area

    def _set_up(self, area: Area, is_furnished: bool) -> None:
        introduce(area.state, area=area, game=self)
        with area._world.wiring.as_in_any_load():
            area._is_furnished = is_furnished
            if is_furnished and self._furnish is not None:
                self._furnish(area)
            area._set_up_state()

    def _leave_area(self) -> None:
        if (area := self._area) is not None:
            area._scripts.cancel_all()
            area._roster.destroy_all()
            try:
                area._call("on_destroy")
            finally:
                had_renderer, self._area, self._renderer = self._renderer is not None, None, None
                self.speakers.switch_to(None)
                area.world.write(area.world.query(Audio).ids(), Audio(playing=False))
            if had_renderer:
                del area
                # A world is full of cycles, and Python does not feel the GPU memory that it holds.
                gc.collect()

    def _poll(self) -> None:
        if self.window is not None:
            for each in self._windows:
                if each.is_open:
                    each.poll()
                elif each is not self._windows[0]:
                    each.close()

    def _show(self, fraction: float) -> None:
        if self._area is None or not self._windows:
            return
        between = Interpolation.of(self._area.world)
        between.fraction = fraction
        try:
            for each in self._windows:
                if each.is_open and not each.is_minimised:
                    if is_first := each is self._windows[0]:
                        self._draw_overlays(self._area, each.screen_size)
                    show_paced(each, self.renderer, self._graphics if is_first else None)
        finally:
            between.fraction = 1.0
        self._close_if_asked()

    def _close_windows(self) -> None:
        while self._windows:
            self._windows.pop().close()
