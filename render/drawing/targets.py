"""The textures that passes draw into."""

from __future__ import annotations

import functools
from typing import Any

from serried.render.drawing import layouts
from serried.render.drawing.commands import Attachments
from serried.render.gpu import Gpu


class Images:
    """Textures of one size, each made when it is first needed."""

    def __init__(self, gpu: Gpu, size: tuple[int, int], samples: int) -> None:
        self._gpu, self.size, self.samples = gpu, size, samples
        self._views: dict[Any, Any] = {}
        self._attachments: dict[Any, tuple[Any, Attachments]] = {}

    def view(
        self, name: Any, texture_format: str, samples: int = 1, size: tuple[int, int] | None = None
    ) -> Any:
        if (key := (name, texture_format, samples)) not in self._views:
            usage = "RENDER_ATTACHMENT" + "|TEXTURE_BINDING|COPY_SRC" * (samples == 1)
            options = {"format": texture_format, "usage": usage, "sample_count": samples}
            self._views[key] = self._gpu.texture("the picture", size or self.size, **options).create_view()
        return self._views[key]

    def attachments(
        self, color: Any, samples: int, clear: tuple[float, ...] | None, has_depth: bool = True, **depth: bool
    ) -> Attachments:
        """For a pass whose result ends up in `color`."""
        key = color, samples, clear is None, has_depth, *depth.items()
        if (found := self._attachments.get(key)) is None or found[0] != clear:
            depth_view = self.view("depth", layouts.DEPTH_FORMAT, samples) if has_depth else None
            kind = color.texture.format if color.texture.format != "rgba8unorm" else layouts.COLOR_FORMAT
            drawn, resolve = (color, None) if samples == 1 else (self.view("samples", kind, samples), color)
            made = Attachments(drawn, depth_view, resolve=resolve, clear=clear, **depth)
            found = self._attachments[key] = clear, made
        return found[1]


class Targets(Images):
    """A window's picture, or a texture's."""

    def __init__(self, gpu: Gpu, size: tuple[int, int], samples: int) -> None:
        super().__init__(gpu, size, samples)
        # The overlay blends bytes as a browser does, so it sees the picture without its sRGB curve.
        options = {
            "usage": "RENDER_ATTACHMENT|COPY_SRC|TEXTURE_BINDING",
            "view_formats": [layouts.COLOR_FORMAT],
        }
        self.picture = gpu.texture("the picture", size, format="rgba8unorm", **options)
        self.bytes_view = self.picture.create_view()
        self.light_view = self.picture.create_view(format=layouts.COLOR_FORMAT)

    @functools.cached_property
    def on_top(self) -> Attachments:
        return Attachments(self.bytes_view)


class ShadowMaps:
    def __init__(self, gpu: Gpu, resolution: int, count: int) -> None:
        usage = "RENDER_ATTACHMENT|TEXTURE_BINDING"
        size = resolution, resolution, count
        texture = gpu.texture("a shadow map", size, format=layouts.DEPTH_FORMAT, usage=usage)
        self.all = texture.create_view(dimension="2d-array")
        layers = (
            texture.create_view(dimension="2d", base_array_layer=at, array_layer_count=1)
            for at in range(count)
        )
        self.each = [Attachments(depth=layer, stores_depth=True) for layer in layers]
