"""One camera's part of a frame: the passes that it needs, and the images that they hand on."""

from __future__ import annotations

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.render.cameras.camera import Camera, CameraView
from serried.render.drawing import layouts
from serried.render.drawing.commands import RenderPass
from serried.render.drawing.filters import Filters, FilterTarget, ImageFilter
from serried.render.drawing.pipelines import PassKind
from serried.render.drawing.shot import Shot
from serried.render.drawing.targets import Images, Targets
from serried.render.passes.definition import Pass
from serried.render.passes.order import ON_DEMAND, SETTINGS, passes_for
from serried.render.scene.lighting import Sun
from serried.render.scene.views import camera_record, confine

if TYPE_CHECKING:
    from serried.render.drawing.painter import Painter

_FORMATS = {"light": layouts.HDR_FORMAT, "color": layouts.COLOR_FORMAT, "share": "r8unorm"}


class CameraFrame:
    """With no pass after the scene's, that one draws straight into the picture, and maps tones itself."""

    painter: Painter  # Only while it records, as are the next two.
    passes: list[RenderPass]
    images: dict[str, Any]
    kind: PassKind  # Of the scene's last pass.

    def __init__(self, painter: Painter) -> None:
        self.shot, self.filters = Shot(painter), Filters(painter.gpu)
        self.own = Images(
            painter.gpu, (0, 0), 1
        )  # Of its own size, so that no effect reads another's pixels.
        self.kept: dict[str, Any] = {}  # For passes, until that size changes.

    def aim(
        self,
        painter: Painter,
        entity: int | None,
        camera: Camera,
        view: CameraView,
        sun: Sun,
        targets: Targets,
        turn: int,
        cameras: int,
    ) -> None:
        world, (left, top, width, height) = painter.world, view.pixels
        self.entity, self.view, self.targets, self.is_first = entity, view, targets, not turn
        self._is_followed = turn < cameras - 1
        size, samples = (width // view.zoom, height // view.zoom), 1 if view.snap else painter.samples
        if (self.own.size, self.own.samples) != (size, samples):
            self.own, self.kept = Images(painter.gpu, size, samples), {}
        self.area = 0, 0, *size
        record, self.settings = camera_record(view, camera, (left, top, *size)), dict[type, Any]()
        if entity is not None and (table := world.tables.of(entity)):
            present = (cls for cls in SETTINGS if cls in table.by_class and world.is_enabled(entity, cls))
            self.settings = {cls: world.read(entity, cls) for cls in present}
            confine(record, np.array([entity]), world.tables.partition)
        self.shot.aim(record, view, sun)
        self._planned: tuple[bool | None, list[Pass]] = None, []

    def record(self, painter: Painter, passes: list[RenderPass]) -> None:
        self.painter, self.passes, self.images, self._name = painter, passes, {}, ""
        try:
            if self._planned[0] != self.shot.lists.transmits:
                self._planned = self.shot.lists.transmits, passes_for(self)
            self.is_direct = (last := self._planned[1][-1]).writes == "light"
            for each in self._planned[1]:
                self._is_last = each is last
                self._run(each)
        finally:
            del self.painter, self.passes

    def _run(self, each: Pass) -> None:
        inputs = [self.image(name) for name in each.reads]
        self._name = each.name
        if (made := each.record(self, *inputs)) is not None:
            self.images[each.writes] = made

    def image(self, name: str) -> Any:
        """What an earlier pass wrote under a name, or None. Some are only drawn when they are asked for."""
        if name not in self.images and name in ON_DEMAND:
            asker = self._name
            self._run(ON_DEMAND[name])
            self._name = asker
        return self.images.get(name)

    def output(self, kind: str, name: Hashable, size: tuple[int, int] | None = None) -> FilterTarget:
        """An image of its own, of "light", of "color" or of a "share" from 0 to 1."""
        view = self.own.view(name, _FORMATS[kind], size=size)
        return FilterTarget(
            view, self.own.attachments(view, 1, None, False), _FORMATS[kind], (0, 0, *view.texture.size[:2])
        )

    def next_output(self, kind: str, source: Any) -> FilterTarget:
        """Where a pass puts what it makes of the whole picture. The last one draws into the window's."""
        if not self._is_last:
            return self.output(kind, 1 if source is self.own.view(0, _FORMATS[kind]) else 0)
        # A later camera may resolve the samples over the whole picture, so they have to hold this one too.
        targets, samples = self.targets, self.targets.samples if self._is_followed or not self.is_first else 1
        attachments = targets.attachments(
            targets.light_view, samples, (0, 0, 0, 1) if self.is_first else None, False
        )
        return FilterTarget(targets.light_view, attachments, layouts.COLOR_FORMAT, self.view.pixels, samples)

    def filter(
        self, output: FilterTarget, shader: str, color: Any = None, *, part: Hashable = 0, **more: Any
    ) -> Any:
        """Add a `ImageFilter`, and return the image. `part` tells apart the filters of one pass."""
        given = ImageFilter(shader, color, **more)
        self.passes.append(
            self.filters.applied((self._name, part), given, output, self.shot.lists.uniforms.buffer)
        )
        return output.view
