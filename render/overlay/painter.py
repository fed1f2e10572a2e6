"""From a `Graphics` to pixels. A shape is a rectangle whose pixels find their distance to its edge."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands, RenderPass
from serried.render.drawing.layouts import blank_map
from serried.render.drawing.targets import Targets
from serried.render.gpu import Gpu
from serried.render.overlay.atlas import LONGEST_LINE, Atlas, Key
from serried.render.overlay.graphics import ARC, BOX, IMAGE, PATH, TEXT, Graphics
from serried.render.overlay.outlines import bands_of
from serried.render.wgsl import shader_source

_SMALLEST_SCALE = 1e-6
Drawings = tuple[Graphics | None, Graphics | None]


class OverlayPainter:
    """A drawing that equals the last one is not laid out or uploaded again."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._painted: Any = None
        self._atlas: Atlas | None = None
        self._runs: list[tuple[Any, int, int]] = []  # A bind group, and a range of quads.

    def prepare(self, graphics: Graphics | None, view_format: str, size: tuple[int, int]) -> bool:
        """Returns whether there is anything for `record` to draw."""
        if graphics is None or not graphics._items:
            self._painted, self._runs = None, []
            return False
        gpu, placement = self._gpu, graphics.placement(size)
        pipeline = gpu.shared(("overlay", view_format), lambda: _pipeline(gpu, view_format))
        if self._painted != (graphics._items, placement, size, pipeline):
            self._painted = None
            self._lay_out(graphics._items, placement, size, pipeline.get_bind_group_layout(0))
            self._painted = list(graphics._items), placement, size, pipeline
        return True

    def record(self, render_pass: Any) -> None:
        render_pass.set_pipeline(self._painted[3])
        for group, first, stop in self._runs:
            render_pass.set_bind_group(0, group)
            render_pass.draw(6 * (stop - first), 1, 6 * first, 0)

    def _lay_out(self, items: list[Any], placement: Any, size: tuple[int, int], layout: Any) -> None:
        gpu = self._gpu
        if self._atlas is None:
            self._atlas, self._quads, self._segments = (
                Atlas(gpu),
                Mirror(gpu, "the overlay"),
                Mirror(gpu, "paths"),
            )
        builder = _Builder(self._atlas, placement, size)
        self._atlas.hold({builder.key_of(item): None for item in items if item[0] == TEXT})
        for item in items:
            builder.add(item)
        self._quads.send(np.array(builder.quads, np.float32))
        self._segments.send(np.concatenate(builder.segments))
        groups: dict[Any, Any] = {}
        for texture, _ in builder.textures:
            if texture not in groups:
                image = (
                    blank_map(gpu) if texture is None else gpu.sampled(texture, "premultiplied", is_2d=True)
                )
                buffers = self._quads.buffer, self._segments.buffer
                groups[texture] = gpu.bind(layout, *buffers, self._atlas.view, gpu.sampler(), *image)
        stops = [*(first for _, first in builder.textures[1:]), len(builder.quads)]
        self._runs = [
            (groups[each], first, stop) for (each, first), stop in zip(builder.textures, stops, strict=True)
        ]


class Overlays:
    """The user's drawing and the GUI over it. Each has a painter, so that neither disturbs the other."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._painters = gpu, (OverlayPainter(gpu), OverlayPainter(gpu))

    def prepare(self, drawings: Drawings, view_format: str, size: tuple[int, int]) -> list[OverlayPainter]:
        pairs = zip(self._painters, drawings, strict=True)
        return [painter for painter, drawing in pairs if painter.prepare(drawing, view_format, size)]

    def paint(self, drawings: Drawings, passes: list[RenderPass], targets: Targets) -> None:
        """Over a picture, in a pass of their own."""
        if painters := self.prepare(drawings, "rgba8unorm", targets.size):
            passes.append((targets.on_top, recording := PassCommands()))
            for each in painters:
                each.record(recording)


class _Builder:
    """Makes the rows of `Quad` in overlay.wgsl."""

    def __init__(self, atlas: Atlas, placement: tuple[float, float, float], size: tuple[int, int]) -> None:
        self._atlas, self._placement, self._size = atlas, placement, size
        self.quads: list[tuple[float, ...]] = []
        self.segments, self._segment_count = [np.zeros((0, 4), np.float32)], 0
        self.textures: list[tuple[Any, int]] = [(None, 0)]  # Each with the first quad that it is bound for.

    def key_of(self, item: Any) -> Key:
        (a, b, c, d, _, _), (line, size, font, version) = item[1], item[7:]
        pixels = size * self._placement[0] * max(math.hypot(a, b), math.hypot(c, d))
        pixels = min(pixels, 256, LONGEST_LINE / max(font._width(line), 1e-3))
        return font, version, line, max(round(pixels * 4) / 4, 1)

    def add(self, item: Any) -> None:
        kind, matrix, clip, color, *details = item
        scale, left, top = self._placement
        a, b, c, d, e, f = (each * scale for each in matrix)
        if abs(a * d - b * c) < _SMALLEST_SCALE**2:
            return
        e, f = e + left, f + top
        clip = clip[0] * scale + left, clip[1] * scale + top, clip[2] * scale + left, clip[3] * scale + top
        pixel = max(math.hypot(a, b), math.hypot(c, d)) / abs(
            a * d - b * c
        )  # Its longer side, in local units.

        def quad(
            area: tuple[float, ...], shape: tuple[float, ...], more: tuple[float, ...] = (0, 0, 0)
        ) -> None:
            self.quads.append((a, b, c, d, e, f, *self._size, *clip, *color, *area, *shape, *more, kind))

        if kind == BOX:
            x, y, half_x, half_y, radius, stroke = details
            pad = stroke / 2 + pixel
            area = x - half_x - pad, y - half_y - pad, x + half_x + pad, y + half_y + pad
            quad(area, (x, y, half_x, half_y), (stroke, radius, 0))
        elif kind == ARC:
            x, y, radius, middle, half_angle, stroke = details
            pad = radius + stroke / 2 + pixel
            quad((x - pad, y - pad, x + pad, y + pad), (x, y, middle, half_angle), (stroke, radius, 0))
        elif kind == PATH:
            for area, near in bands_of(
                np.frombuffer(details[0], np.float32).reshape(-1, 4), details[1] / 2 + pixel
            ):
                quad(area, (self._segment_count, len(near), 0, 0), (details[1], 0, 0))
                self.segments.append(near)
                self._segment_count += len(near)
        elif kind == IMAGE:
            x, y, width, height, texture, _, source = details
            if self.textures[-1][0] is not texture:
                self.textures.append((texture, len(self.quads)))
            quad((x, y, x + width, y + height), source)
        else:
            x, y, across, _, size, _, _ = details
            key = self.key_of(item)
            placed, unit = self._atlas.placed[key], size / key[3]
            if b == c == 0 and abs(a * unit - 1) < 0.02 and a == d:
                unit = 1 / a  # Texel for pixel, and on whole pixels, it stays crisp.
                x, y = (
                    (round(a * (x - across * placed.advance * unit) + e) - e) / a,
                    (round(d * y + f) - f) / d,
                )
            else:
                x -= across * placed.advance * unit
            x, y = x + placed.left * unit, y + placed.top * unit
            quad((x, y, x + placed.source[2] * unit, y + placed.source[3] * unit), placed.source)


def _pipeline(gpu: Gpu, view_format: str) -> Any:
    module = gpu.device.create_shader_module(code=shader_source("overlay.wgsl"))
    over = {"src_factor": "one", "dst_factor": "one-minus-src-alpha", "operation": "add"}
    target = {"format": view_format, "blend": {"color": over, "alpha": over}}
    return gpu.device.create_render_pipeline(
        layout="auto",
        vertex={"module": module, "entry_point": "vertex_main"},
        fragment={"module": module, "entry_point": "fragment_main", "targets": [target]},
    )
