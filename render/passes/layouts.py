"""The three groups of bindings that the scene's shaders share: a view's, a material's and a draw's."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.render.gpu import Gpu, Sampled
from serried.render.texture import CubeTexture, Texture

COLOR_FORMAT, DEPTH_FORMAT, ENTITY_FORMAT = "rgba8unorm-srgb", "depth32float", "rg32uint"
VIEW, MATERIAL, DRAW = range(3)

_UNIFORM, _STORAGE = {"buffer": {"type": "uniform"}}, {"buffer": {"type": "read-only-storage"}}
_SAMPLER = {"sampler": {"type": "filtering"}}
_MAP, _CUBE = ({"texture": {"sample_type": "float", "view_dimension": each}} for each in ("2d", "cube"))
_SHADOWS = (
    {"texture": {"sample_type": "depth", "view_dimension": "2d-array"}},
    {"sampler": {"type": "comparison"}},
)
_ENTRIES: list[list[Any]] = [
    [_UNIFORM, *[_STORAGE] * 6, *_SHADOWS, _CUBE, _SAMPLER],
    [_UNIFORM, *[_MAP, _SAMPLER] * 5, _CUBE, _SAMPLER],
    [_UNIFORM, _STORAGE],
]


def group_layout(gpu: Gpu, group: int) -> Any:
    def make() -> Any:
        entries = [
            {"binding": at, "visibility": "VERTEX|FRAGMENT", **each}
            for at, each in enumerate(_ENTRIES[group])
        ]
        return gpu.device.create_bind_group_layout(entries=entries)

    return gpu.shared(("group layout", group), make)


def pipeline_layout(gpu: Gpu, groups: int) -> Any:
    layouts = [group_layout(gpu, group) for group in range(groups)]
    return gpu.shared(
        ("pipeline layout", groups), lambda: gpu.device.create_pipeline_layout(bind_group_layouts=layouts)
    )


def blank_map(gpu: Gpu) -> Sampled:
    return gpu.shared("blank map", lambda: gpu.sampled(Texture(np.ones((1, 1)), mipmaps=False)))


def blank_cube(gpu: Gpu) -> Sampled:
    return gpu.shared("blank cube", lambda: gpu.sampled(CubeTexture(np.ones((6, 1, 1)))))
