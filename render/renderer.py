"""The renderer as users see it."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np

from serried.ecs import NO_ENTITY, World, checks
from serried.ecs.errors import InvalidValue, NoDevice
from serried.ecs.plugin import as_array, compiled_systems
from serried.kernels import machine_code
from serried.render.cameras.camera import Camera
from serried.render.frames import Frame
from serried.render.gui.drawing import gui_drawing
from serried.render.overlay.graphics import Graphics
from serried.render.texture import MAX_SIDE

T = TypeVar("T")
DEFAULT_SIZE = 1280, 720
MAX_VIEWS = 1 << 14


class Statistics(NamedTuple):
    """What the last frame took."""

    instances: int = 0
    drawn: int = 0  # Those that passed culling, added up over the cameras.
    draw_calls: int = 0  # Shadow maps included.
    uploaded_bytes: int = 0
    seconds: float = 0.0  # Of the calling thread, until the work was handed to the adapter.


def has_gpu() -> bool:
    """Whether frames are drawn by a GPU, and not by the processor or not at all. Ask it to choose effects."""
    from serried.render.gpu import the_gpu

    try:
        return not the_gpu().is_software
    except NoDevice:
        return False


class Renderer:
    """Draws a world as its tables stand. It changes nothing in them, and needs no window.

    `samples` is 4 for MSAA, or 1. A `shadow_resolution` of 0 turns shadows off. Of the lamps that have
    `shadows`, the nearest `lamp_shadows` cast them.
    """

    def __init__(
        self, world: World, *, samples: int = 4, shadow_resolution: int = 2048, lamp_shadows: int = 8
    ) -> None:
        self.world = checks.instance("a Renderer's world", world, World)
        if samples not in (1, 4):
            raise InvalidValue(f"`samples` is 1 or 4, not {samples!r}")
        resolution = checks.whole_number("shadow_resolution", shadow_resolution, 0, 8192)
        self._quality = int(samples), resolution, checks.whole_number("lamp_shadows", lamp_shadows, 0, 42)
        self._make_painters()
        self.statistics = Statistics()

    def _make_painters(self) -> None:
        from serried.render.drawing.painter import FrameRequest, Painter
        from serried.render.overlay.painter import Overlays

        self._painter = Painter(self.world, *self._quality)
        self._overlay = Overlays(self._painter.gpu)
        self._is_warm, self._request = False, FrameRequest

    def _warm_up(self, window: int) -> None:
        """Before a window's first frame, so that no compiler stalls a later one."""
        from serried.render.warm_up import warm_up

        self._is_warm = True
        machine_code.prepare(unit for _, unit in compiled_systems())
        warm_up(self._painter, window)

    def _on_a_live_device(self, draw: Callable[[], T]) -> T:
        """What was on a lost device is made again from the world, as is a frame that the loss cut short."""
        if self._painter.gpu.is_lost():
            self._make_painters()
        try:
            return draw()
        except Exception:
            if not self._painter.gpu.is_lost():
                raise
        self._make_painters()
        return draw()

    def __repr__(self) -> str:
        return f"<renderer on {self.adapter}, which last drew {self.statistics.drawn:,} instances>"

    @property
    def adapter(self) -> str:
        """The name of the graphics adapter."""
        return self._painter.gpu.name

    @property
    def is_software(self) -> bool:
        """Whether the adapter is the processor, for which a game may want to draw less."""
        return self._painter.gpu.is_software

    def render(
        self,
        size: tuple[int, int] = DEFAULT_SIZE,
        *,
        camera: int | None = None,
        window: int = 0,
        graphics: Graphics | None = None,
        depth: bool = False,
        entities: bool = False,
    ) -> Frame:
        """What one camera sees, or all the cameras of a window with its GUI, and the overlay `graphics`.

        With no camera in the world, it frames everything.
        """
        size = checks.size("`size`", size, MAX_SIDE)
        if graphics is not None:
            checks.instance("`graphics`", graphics, Graphics)
        drawings = graphics, gui_drawing(self.world, window, size) if camera is None else None

        def draw() -> Frame:
            on_top = partial(self._overlay.paint, drawings)
            targets = self._draw(size, window, self._camera(camera), wait=True, on_top=on_top)
            color = self._painter.gpu.read_pixels(targets.picture, np.uint8, 4)[..., :3]
            found, distances = self._painter.find_entities() if depth or entities else (None, None)
            return Frame(color, distances if depth else None, found if entities else None)

        return self._on_a_live_device(draw)

    def render_views(
        self, cameras: Any, size: tuple[int, int] = (64, 64), *, depth: bool = False, entities: bool = False
    ) -> Frame:
        """What each of many cameras sees, in one go. Each array of the frame has an axis for them first.

        They have no effects, particles or labels, and they share one shadow map for the sun.
        """
        (width, height), ids = (
            checks.size("`size`", size, MAX_SIDE),
            as_array(self.world.tables.living(cameras)),
        )
        checks.whole_number("the number of cameras", len(ids), 1, MAX_VIEWS)
        checks.whole_number("the number of pixels", len(ids) * width * height, 1, 1 << 26)

        def tiles(grid: Any) -> Any:
            rows = grid.reshape(-1, height, grid.shape[1] // width, width, *grid.shape[2:]).swapaxes(1, 2)
            return rows.reshape(-1, height, width, *grid.shape[2:])[: len(ids)]

        def draw() -> Frame:
            targets = self._draw((width, height), 0, ids, wait=True)
            pixels = tiles(self._painter.gpu.read_pixels(targets.picture, np.uint32, 1))
            found, distances = (
                map(tiles, self._painter.find_entities()) if depth or entities else (None, None)
            )
            return Frame(
                pixels.view(np.uint8)[..., :3], distances if depth else None, found if entities else None
            )

        return self._on_a_live_device(draw)

    def pick(
        self, pixel: Any, size: tuple[int, int] = DEFAULT_SIZE, *, camera: int | None = None, window: int = 0
    ) -> int:
        """The entity that is drawn at a pixel of a picture of `size`, or `NO_ENTITY`."""
        size = checks.size("`size`", size, MAX_SIDE)
        x, y = checks.frozen_array("`pixel`", pixel, np.float64, 2).tolist()
        if not (0 <= x < size[0] and 0 <= y < size[1]):
            return NO_ENTITY

        def find() -> int:
            self._paint(size, window, self._camera(camera), False)
            return int(self._painter.find_entities()[0][int(y), int(x)])

        return self._on_a_live_device(find)

    def _camera(self, camera: int | None) -> int | None:
        if camera is not None:
            self.world.get(camera, Camera)
        return camera and int(camera)

    def _paint(self, *request: Any) -> Any:
        return self._painter.paint(self._request(*request))

    def _draw(
        self, size: Any, window: int, cameras: Any = None, *, wait: bool = False, on_top: Any = None
    ) -> Any:
        painter, started = self._painter, time.perf_counter()
        uploaded = painter.gpu.uploaded_bytes
        targets = self._paint(checks.size("`size`", size, MAX_SIDE), window, cameras, True, wait, on_top)
        counts = painter.scene.count, painter.drawn, painter.draw_calls
        self.statistics = Statistics(
            *counts, painter.gpu.uploaded_bytes - uploaded, time.perf_counter() - started
        )
        if note := self.world.hooks.on_span:
            note(("frame", "frame", started, self.statistics.seconds, self.world.step_count))
        return targets
