"""The groups of bindings: a view's, which all shaders of the scene share, and those that each kind adds."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.render.gpu import Gpu, Sampled
from serried.render.material import MAPS
from serried.render.scene.views import ViewData
from serried.render.texture import CubeTexture, Texture

COLOR_FORMAT, HDR_FORMAT = "rgba8unorm-srgb", "rgba16float"
DEPTH_FORMAT, ENTITY_FORMAT = "depth32float", "rg32uint"
VIEW, MATERIAL, DRAW, QUADS, TILES, FILTER, BILLBOARDS = range(7)
VIEW_SIZE = ViewData.dtype.itemsize

_UNIFORM, _STORAGE = {"buffer": {"type": "uniform"}}, {"buffer": {"type": "read-only-storage"}}
_VIEWS = {"buffer": {"type": "uniform", "has_dynamic_offset": True}}
_SAMPLER, _COMPARISON = ({"sampler": {"type": each}} for each in ("filtering", "comparison"))
_MAP, _CUBE = ({"texture": {"sample_type": "float", "view_dimension": each}} for each in ("2d", "cube"))
_SURFACES = {"texture": {"sample_type": "uint"}}
_SHADOWS = {"texture": {"sample_type": "depth", "view_dimension": "2d-array"}}
_ENTRIES: list[list[Any]] = [
    [_VIEWS, *[_STORAGE] * 6, _SHADOWS, _COMPARISON, _CUBE, _SAMPLER, _SHADOWS, _MAP, _SAMPLER, _MAP, _MAP],
    [_UNIFORM, _CUBE, _SAMPLER, *[_MAP, _SAMPLER] * len(MAPS)],
    [_UNIFORM, _STORAGE],
    [_STORAGE, _STORAGE],
    [_MAP],
    [_UNIFORM, _UNIFORM, _MAP, _MAP, _SURFACES, _SAMPLER, _STORAGE],
    [_UNIFORM, _STORAGE, _STORAGE, _MAP, _SAMPLER, _SURFACES],
]


def group_layout(gpu: Gpu, group: int) -> Any:
    def make() -> Any:
        entries = [
            {"binding": at, "visibility": "VERTEX|FRAGMENT", **each}
            for at, each in enumerate(_ENTRIES[group])
        ]
        return gpu.device.create_bind_group_layout(entries=entries)

    return gpu.shared(("group layout", group), make)


def pipeline_layout(gpu: Gpu, *groups: int) -> Any:
    layouts = [group_layout(gpu, group) for group in groups]
    return gpu.shared(
        ("pipeline layout", groups), lambda: gpu.device.create_pipeline_layout(bind_group_layouts=layouts)
    )


def blank_rows(gpu: Gpu) -> Any:
    return gpu.shared("no rows", lambda: gpu.buffer("no rows", 64, "STORAGE"))


def blank_surfaces(gpu: Gpu) -> Any:
    options = {"format": ENTITY_FORMAT, "usage": "TEXTURE_BINDING"}
    return gpu.shared("no surfaces", lambda: gpu.texture("no surfaces", (1, 1), **options).create_view())


def blank_map(gpu: Gpu) -> Sampled:
    return gpu.shared("blank map", lambda: gpu.sampled(Texture(np.ones((1, 1)), mipmaps=False)))


def blank_cube(gpu: Gpu) -> Sampled:
    return gpu.shared("blank cube", lambda: gpu.sampled(CubeTexture(np.ones((6, 1, 1)))))
