"""Passes that work out each pixel of a target from some images. See filter.wgsl."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from serried.render.drawing import layouts
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import Attachments, PassCommands, RenderPass
from serried.render.drawing.pipelines import explaining
from serried.render.gpu import Gpu
from serried.render.sampling import SMOOTH
from serried.render.wgsl import shader_source

_MIXES = {"over": ("src-alpha", "one-minus-src-alpha"), "add": ("one", "one")}


class FilterTarget(NamedTuple):
    view: Any
    attachments: Attachments
    format: str
    area: tuple[int, ...]
    samples: int = 1


class ImageFilter(NamedTuple):
    """A shader that defines `filtered`, and what it reads."""

    shader: str
    color: Any = None
    numbers: Sequence[float] = ()
    second: Any = None
    surfaces: Any = None
    rows: Any = None
    flag: str = ""
    mix: str | None = None  # "over" or "add", if it does not replace what is there.
    code: str = ""  # A user's, which comes first,
    subject: str = ""  # and what errors call it.


def level_of(texture: Any, level: int) -> FilterTarget:
    view = texture.create_view(base_mip_level=level, mip_level_count=1)
    return FilterTarget(
        view, Attachments(view), texture.format, (0, 0, *(max(n >> level, 1) for n in texture.size[:2]))
    )


class Filters:
    """It keeps the uniforms and the calls of each use, by a key."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._uses, self._levels = gpu, dict[Hashable, Any](), dict[Hashable, Any]()

    def applied(
        self, key: Hashable, given: ImageFilter, output: FilterTarget, views: Any = None
    ) -> RenderPass:
        gpu = self._gpu
        use: Any = self._uses.get(key) or (Mirror(gpu, "a filter", "UNIFORM"), None, None)
        uniform, known, recording = use
        numbers = np.zeros(16, np.float32)
        numbers[:2], numbers[4 : 4 + len(given.numbers)] = output.area[2:], given.numbers
        uniform.send(numbers)
        if known != (wanted := (given._replace(numbers=()), output[2:], views)):
            views = views or gpu.shared(
                "no views", lambda: gpu.buffer("no views", layouts.VIEW_SIZE, "UNIFORM")
            )
            blank, recording = layouts.blank_map(gpu).view, PassCommands()
            bound = (
                *({"buffer": views, "offset": 0, "size": layouts.VIEW_SIZE}, uniform.buffer),
                *(given.color or blank, given.second or blank, given.surfaces or layouts.blank_surfaces(gpu)),
                *(gpu.sampler(SMOOTH), given.rows or layouts.blank_rows(gpu)),
            )
            recording.set_pipeline(_pipeline(gpu, given, output))
            recording.set_area(output.area)
            recording.set_bind_group(0, gpu.bind(layouts.group_layout(gpu, layouts.FILTER), *bound))
            recording.draw(3)
            self._uses[key] = uniform, wanted, recording
        return output.attachments, recording

    def copied(self, key: Hashable, source: Any, texture: Any) -> list[RenderPass]:
        """Into each of a texture's mipmaps in turn."""
        if self._levels.get(key, (None,))[0] is not texture:
            self._levels[key] = texture, [level_of(texture, at) for at in range(texture.mip_level_count)]
        passes = []
        for at, output in enumerate(self._levels[key][1]):
            passes.append(
                self.applied((key, at), ImageFilter("copy.wgsl", source, flag="HALVING" * bool(at)), output)
            )
            source = output.view
        return passes


def _pipeline(gpu: Gpu, given: ImageFilter, output: FilterTarget) -> Any:
    def make() -> Any:
        module = gpu.device.create_shader_module(
            code=f"{given.code}\n{shader_source(given.shader, [given.flag])}"
        )
        target: dict[str, Any] = {"format": output.format}
        if given.mix:
            source, kept = _MIXES[given.mix]
            mix = {"src_factor": source, "dst_factor": kept, "operation": "add"}
            target["blend"] = {"color": mix, "alpha": mix | {"src_factor": "zero", "dst_factor": "one"}}
        return gpu.device.create_render_pipeline(
            layout=layouts.pipeline_layout(gpu, layouts.FILTER),
            vertex={"module": module, "entry_point": "vertex_main"},
            multisample={"count": output.samples},
            fragment={"module": module, "entry_point": "fragment_main", "targets": [target]},
        )

    with explaining(given.subject, given.code):
        return gpu.shared(
            (given.shader, given.flag, given.mix, given.code, output.format, output.samples), make
        )
