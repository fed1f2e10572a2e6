"""The textures that passes draw into."""

from __future__ import annotations

import functools
from typing import Any

from serried.render.gpu import Gpu
from serried.render.passes import layouts


class Targets:
    """For pictures of one size. Each texture is made when it is first needed."""

    def __init__(self, gpu: Gpu, size: tuple[int, int], samples: int) -> None:
        self._gpu, self.size, self.samples = gpu, size, samples
        # The overlay blends bytes as a browser does, so it sees the picture without its sRGB curve.
        self.picture = self._make(
            "rgba8unorm", "|COPY_SRC|TEXTURE_BINDING", view_formats=[layouts.COLOR_FORMAT]
        )
        self.bytes_view = self.picture.create_view()
        self._light_view = self.picture.create_view(format=layouts.COLOR_FORMAT)

    def _make(self, texture_format: str, more_usage: str = "", **options: Any) -> Any:
        usage = f"RENDER_ATTACHMENT{more_usage}"
        return self._gpu.texture("the picture", self.size, format=texture_format, usage=usage, **options)

    @functools.cached_property
    def color_attachment(self) -> dict[str, Any]:
        if self.samples == 1:
            return {"view": self._light_view}
        samples = self._make(layouts.COLOR_FORMAT, sample_count=self.samples).create_view()
        return {"view": samples, "resolve_target": self._light_view}

    @functools.cached_property
    def depth_view(self) -> Any:
        return self._make(layouts.DEPTH_FORMAT, sample_count=self.samples).create_view()

    @functools.cached_property
    def entities(self) -> Any:
        return self._make(layouts.ENTITY_FORMAT, "|COPY_SRC")

    @functools.cached_property
    def entity_views(self) -> tuple[Any, Any]:
        return self.entities.create_view(), self._make(layouts.DEPTH_FORMAT).create_view()


class ShadowMaps:
    """Cameras take turns with them."""

    def __init__(self, gpu: Gpu, resolution: int, count: int) -> None:
        usage = "RENDER_ATTACHMENT|TEXTURE_BINDING"
        size = resolution, resolution, count
        texture = gpu.texture("a shadow map", size, format=layouts.DEPTH_FORMAT, usage=usage)
        self.all = texture.create_view(dimension="2d-array")
        self.each = [
            texture.create_view(dimension="2d", base_array_layer=at, array_layer_count=1)
            for at in range(count)
        ]


def depth_attachment(view: Any, keep: bool = False) -> dict[str, Any]:
    store = "store" if keep else "discard"
    return {"view": view, "depth_clear_value": 0.0, "depth_load_op": "clear", "depth_store_op": store}
