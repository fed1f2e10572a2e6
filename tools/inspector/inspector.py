"""The inspector as a plugin: its key, its pause and its history."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from serried.ecs import NO_ENTITY, World, checks
from serried.ecs.errors import InvalidState
from serried.ecs.extras import require
from serried.render.components import DebugView
from serried.render.windows.events import Area
from serried.render.windows.supervision import Supervision
from serried.systems.input.controls import Key
from serried.systems.input.devices import Event
from serried.systems.input.input import Input, devices_of, intercept
from serried.tools.inspector.history import History

if TYPE_CHECKING:
    from serried.render.renderer import Renderer
    from serried.tools.inspector.screen import Screen


class Inspector:
    """A plugin. `key` shows and hides it in the first window. It follows the world that installed it last.

    It keeps a snapshot of each step, up to `history_bytes` in all; 0 keeps none.
    """

    def __init__(self, key: Key = Key.F12, *, history_bytes: int = 256 << 20) -> None:
        require("imgui_bundle", extra="inspector")
        self.key = checks.instance("an Inspector's key", key, Key)
        self._limit = checks.whole_number("`history_bytes`", history_bytes, 0, 1 << 50)
        self.is_open = self.is_paused = False
        self.selected: int = NO_ENTITY
        self._world: World | None = None
        self._history, self._owed = History(self._limit), 0
        self._screen: Screen | None = None

    def __repr__(self) -> str:
        state = f"{'open' if self.is_open else 'closed'}{', paused' if self.is_paused else ''}"
        return f"<inspector on {self.key.name}, {state}, with {len(self.history):,} steps of history>"

    def install(self, world: World) -> None:
        self._world, self._history, self.selected = world, History(self._limit), NO_ENTITY
        world.set_resource(self)
        world.set_resource(Supervision(self._steps, self._panel))
        world.hooks.after_step.append(self._remember)

    def _remember(self, world: World) -> None:
        if world is self._world:
            self._history.remember(world)

    @property
    def history(self) -> range:
        """The values of `Time.step` that `rewind` can go to."""
        return self._history.steps

    def step(self) -> None:
        """Pause, and let the next frame take one step."""
        self.is_paused, self._owed = True, self._owed + 1

    def rewind(self, step: int) -> None:
        """Pause, and restore a step of `history`. Later ones stay there until the world steps again."""
        if (world := self._world) is None:
            raise InvalidState("this inspector is not installed on a world")
        outlines = world.resource(DebugView)
        shown = outlines.shapes, outlines.contacts
        self._history.restore(world, checks.whole_number("`step`", step, -(1 << 62), 1 << 62))
        outlines.shapes, outlines.contacts = shown
        self.is_paused = True

    def _steps(self) -> int | None:
        owed, self._owed = self._owed, 0
        return owed if self.is_paused else None

    def _takes(self, event: Event) -> bool:
        """It sees events as they come, so it works while paused, and before any recording."""
        if event == ("press", self.key, 0):
            self.is_open = not self.is_open
            if self._screen:
                self._screen.forget_input()
            return True
        return bool(self.is_open and self._screen and self._screen.takes(event))

    def _panel(
        self, renderer: Renderer, size: tuple[int, int], area: Area, scale: float, view_format: str
    ) -> Callable[[Any], None] | None:
        world = renderer.world
        devices = world.resource(Input) if world.has_resource(Input) else None
        if devices is not None:
            intercept(devices, self._takes)
        if not self.is_open:
            return None
        from serried.tools.inspector.screen import Screen

        if self._screen is None or self._screen.format != view_format or self._screen.gpu.is_lost():
            self._screen = Screen(view_format, scale, area)
            if devices is not None:
                self._screen.takes(("point", *devices.mouse_position, devices.mouse_window))
        if devices is not None and devices.is_pointer_locked:
            devices_of(devices).is_locked = False
        return self._screen.frame(self, renderer, size, area)
