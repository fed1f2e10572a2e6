"""What one camera and its shadow maps see of the voxels, and the calls that draw it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from serried.ecs.asset import derived
from serried.kernels.records import Array
from serried.render.cameras.camera import View
from serried.render.gpu import Gpu
from serried.render.mipmaps import mip_chain
from serried.render.passes import layouts
from serried.render.passes.buffers import Mirror
from serried.render.passes.pipelines import DEPTH, PICTURE, PassKind, targets_of
from serried.render.voxels.arena import PAGE
from serried.render.voxels.layer import VoxelLayer
from serried.render.voxels.tiles import tiles_of
from serried.render.wgsl import shader_source
from serried.systems.volumes.kinds import VoxelKinds

_STORAGE = {"visibility": "VERTEX", "buffer": {"type": "read-only-storage"}}
_BINDINGS = {
    "quads": [_STORAGE, _STORAGE],
    "tiles": [{"visibility": "FRAGMENT", "texture": {"sample_type": "float"}}],
}
# From a clip-space position to its distance inside each of the six planes.
_PLANES = np.array([(1, 0, 0, 1), (-1, 0, 0, 1), (0, 1, 0, 1), (0, -1, 0, 1), (0, 0, 1, 0), (0, 0, -1, 1)])


class VoxelDraws:
    """See-through quads are drawn twice: their opaque pixels with the solid things, and the rest blended."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu = gpu
        self._places, self._entries = (
            Mirror(gpu, "the voxels' pieces"),
            Mirror(gpu, "the voxels' pages", "VERTEX"),
        )
        self._bound: tuple[Any, Any] = None, None
        self._runs: dict[tuple[int, int], list[tuple[VoxelKinds, int, int]]] = {}  # By list and layer.
        self.calls = 0

    def fill(
        self, voxels: VoxelLayer | None, view: View, layers: int, to_clips: Array, first_instance: int
    ) -> None:
        """List 0 is the camera's. Places follow the scene's instances in the numbering for picking."""
        self._runs, self.calls = {}, 0
        if voxels is None or not len(voxels.entity):
            return
        centres, planes = voxels.centre - view.eye, _PLANES @ to_clips
        distances = np.linalg.norm(centres, axis=1)
        inside = planes[..., :3] @ centres.T + planes[..., 3:] + np.abs(planes[..., :3]) @ voxels.half_size.T
        is_near = distances <= voxels.max_distance + np.linalg.norm(voxels.half_size, axis=1)
        seen = (inside >= 0).all(axis=1) & is_near & (voxels.layers & layers != 0)
        seen[1:] &= voxels.casts_shadow
        quads = voxels.arena.pieces["quads"][voxels.rows]
        which, layer, place = np.nonzero(seen[:, None] & (quads.T > 0))
        if not len(place):
            return
        # Opaque pieces go from near to far, which hides the most, and the others from far to near.
        groups = (2 * which + layer) * len(voxels.kinds) + voxels.kind[place]
        order = np.lexsort([distances[place] * (1 - 2 * layer), groups])
        layer, place, groups = layer[order], place[order], groups[order]
        pages, first = np.bincount(groups, -(-quads[place, layer] // PAGE)).astype(int).tolist(), 0
        for group in np.flatnonzero(pages).tolist():
            run = voxels.kinds[group % len(voxels.kinds)], first, pages[group]
            self._runs.setdefault(divmod(group // len(voxels.kinds), 2), []).append(run)
            first += pages[group]
        self._entries.send(voxels.arena.entries(voxels.rows[place], layer, place))
        records = np.zeros((len(centres), 5, 4), np.float32)
        records[:, :3, :3], records[:, 3, :3], records[:, 4] = (
            voxels.axes,
            voxels.corner - view.eye,
            voxels.tint,
        )
        records.view(np.uint32)[:, 3, 3] = first_instance + np.arange(len(centres))
        self._places.send(records)
        if self._bound[0] != (buffers := (voxels.arena.buffer, self._places.buffer)):
            self._bound = buffers, self._gpu.bind(_layout(self._gpu, "quads"), *buffers)

    def encode(self, render_pass: Any, kind: PassKind, which: int = 0, *, blended: bool = False) -> None:
        gpu = self._gpu
        for layer, mode in [(1, "BLEND")] if blended else [(0, "OPAQUE"), (1, "CUTOUT")]:
            if runs := self._runs.get((which, layer)):
                make = functools.partial(_pipeline, gpu, mode, kind)
                render_pass.set_pipeline(gpu.shared(("voxels", mode, kind), make))
                render_pass.set_bind_group(1, self._bound[1])
                render_pass.set_vertex_buffer(0, self._entries.buffer)
                render_pass.set_index_buffer(gpu.shared("a page's indices", lambda: _indices(gpu)), "uint16")
                for kinds, first, count in runs:
                    render_pass.set_bind_group(2, derived(kinds, gpu, functools.partial(_tiles, gpu, kinds)))
                    render_pass.draw_indexed(6 * PAGE, count, 0, 0, first)
                    self.calls += 1


def _indices(gpu: Gpu) -> Any:
    indices = 4 * np.arange(PAGE)[:, None] + [0, 1, 2, 3, 2, 1]
    return gpu.buffer_of("a page's indices", indices.astype(np.uint16), "INDEX")


def _layout(gpu: Gpu, name: str) -> Any:
    entries = [{"binding": at, **each} for at, each in enumerate(_BINDINGS[name])]
    return gpu.shared(("voxel layout", name), lambda: gpu.device.create_bind_group_layout(entries=entries))


def _tiles(gpu: Gpu, kinds: VoxelKinds) -> Any:
    """Its levels stop at a pixel for each tile, so no level mixes two tiles."""
    pixels = tiles_of(kinds)
    levels = (pixels.shape[1] // 3).bit_length()
    options = {"format": "rgba8unorm-srgb", "usage": "TEXTURE_BINDING|COPY_DST", "mip_level_count": levels}
    texture = gpu.texture("a tilesheet", pixels.shape[1::-1], **options)
    for level, image in zip(range(levels), mip_chain(pixels, True), strict=False):
        gpu.write_pixels(texture, image, (0, 0, 0), level)
    return gpu.bind(_layout(gpu, "tiles"), texture.create_view())


def _pipeline(gpu: Gpu, mode: str, kind: PassKind) -> Any:
    module = gpu.device.create_shader_module(
        code=shader_source("voxels.wgsl", {mode, kind.output, *kind.flags})
    )
    groups = [layouts.group_layout(gpu, layouts.VIEW), *(_layout(gpu, name) for name in _BINDINGS)]
    entry = {"shader_location": 0, "format": "uint32x2", "offset": 0}
    pages = {"array_stride": 8, "step_mode": "instance", "attributes": [entry]}
    targets = targets_of(kind, "one-minus-src-alpha" if mode == "BLEND" else None)
    fragment = {"module": module, "entry_point": "fragment_main", "targets": targets}
    return gpu.device.create_render_pipeline(
        layout=gpu.device.create_pipeline_layout(bind_group_layouts=groups),
        vertex={"module": module, "entry_point": "vertex_main", "buffers": [pages]},
        primitive={"cull_mode": "none" if mode == "BLEND" else "back"},
        depth_stencil={
            "format": layouts.DEPTH_FORMAT,
            "depth_write_enabled": not (mode == "BLEND" and kind.output == PICTURE),
            "depth_compare": "greater-equal",
        },
        multisample={"count": kind.samples},
        fragment=None if (mode, kind.output) == ("OPAQUE", DEPTH) else fragment,
    )
