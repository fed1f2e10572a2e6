"""What one camera and its shadow maps see of the voxels, and the calls that draw it."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import derived
from serried.kernels.records import Array
from serried.render.drawing import layouts
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.pipelines import DEPTH, PICTURE, PassKind, depth_test, targets_of
from serried.render.gpu import Gpu
from serried.render.mipmaps import mip_chain
from serried.render.voxels.arena import PAGE
from serried.render.voxels.culling import MAX_PLACES, VoxelFrusta, cull, list_pages
from serried.render.voxels.layer import VoxelLayer
from serried.render.voxels.tiles import tiles_of
from serried.render.wgsl import shader_source
from serried.systems.volumes.kinds import VoxelKinds

# From a clip-space position to its distance inside each of the six planes.
_PLANES = np.array([(1, 0, 0, 1), (-1, 0, 0, 1), (0, 1, 0, 1), (0, -1, 0, 1), (0, 0, 1, 0), (0, 0, -1, 1)])


class VoxelDraws:
    """See-through quads are drawn twice: their opaque pixels with the solid things, and the rest blended."""

    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._sight = gpu, VoxelFrusta(totals=np.zeros(2, np.int64))
        self._places = Mirror(gpu, "the voxels' pieces")
        self._entries = Mirror(gpu, "the voxels' pages", "VERTEX")
        self._bound: tuple[Any, Any] = None, None
        self._runs: dict[tuple[int, int], list[tuple[VoxelKinds, int, int]]] = {}  # By list and layer.

    def fill(self, voxels: VoxelLayer | None, views: Array, cameras: Array, first_instance: int) -> None:
        """The views have one eye. Holders follow the scene's instances in the numbering for picking."""
        self._runs, to_clips = {}, views["to_clip"].reshape(-1, 4, 4).transpose(0, 2, 1)
        if voxels is None or not voxels.places:
            return
        if voxels.places >= MAX_PLACES:
            raise InvalidValue(
                f"there are {voxels.places:,} pieces of voxels, and {MAX_PLACES:,} is the limit"
            )
        sight, holders, kinds = self._sight, voxels.holders, voxels.kinds
        sight.reserve(voxels.places + 1, "places")
        sight.reserve(2 * len(to_clips) * voxels.places, "keys")
        (x, y, z), pictures = views["eye"][0].tolist(), int(not views["is_shadow"][0])
        sight.update(eye_x=x, eye_y=y, eye_z=z, layers=int(views["layers"][0]), pictures=pictures)
        sight.update(
            planes=(_PLANES @ to_clips).reshape(-1, 4).astype(np.float32), first_instance=first_instance
        )
        sight.cameras = views[:1] if pictures else cameras
        if not (count := cull(holders, sight, end=len(holders.pieces))):
            return
        places, pages = sight.totals.tolist()
        sight.keys[:count].sort()
        sight.reserve(2 * pages, "entries")
        sight.pages, first = np.zeros(2 * len(to_clips) * len(kinds), np.int64), 0
        list_pages(holders, sight, end=count)
        for group, length in enumerate(sight.pages.tolist()):
            if length:
                run = kinds[group % len(kinds)], first, length
                self._runs.setdefault(divmod(group // len(kinds), 2), []).append(run)
                first += length
        self._entries.send(sight.entries[: 2 * pages])
        self._places.send(sight.places[:places])
        if self._bound[0] != (buffers := (voxels.arena.buffer, self._places.buffer)):
            self._bound = buffers, self._gpu.bind(layouts.group_layout(self._gpu, layouts.QUADS), *buffers)

    def record(self, render_pass: PassCommands, kind: PassKind, which: int, *, blended: bool = False) -> None:
        gpu, kind = self._gpu, kind._replace(flags=kind.flags - {"BEHIND"})
        for layer, mode in [(1, "BLEND")] if blended else [(0, "OPAQUE"), (1, "CUTOUT")]:
            if runs := self._runs.get((which, layer)):
                make = functools.partial(_pipeline, gpu, mode, kind)
                render_pass.set_pipeline(gpu.shared(("voxels", mode, kind), make))
                render_pass.set_bind_group(1, self._bound[1])
                render_pass.set_vertex_buffer(0, self._entries.buffer)
                render_pass.set_index_buffer(gpu.shared("a page's indices", lambda: _indices(gpu)), "uint16")
                for kinds, first, count in runs:
                    render_pass.set_bind_group(2, derived(kinds, gpu, functools.partial(_tiles, gpu, kinds)))
                    render_pass.draw_indexed(6 * PAGE, count, first)


def _indices(gpu: Gpu) -> Any:
    indices = 4 * np.arange(PAGE)[:, None] + [0, 1, 2, 3, 2, 1]
    return gpu.buffer_of("a page's indices", indices.astype(np.uint16), "INDEX")


def _tiles(gpu: Gpu, kinds: VoxelKinds) -> Any:
    """Its levels stop at a pixel for each tile, so no level mixes two tiles."""
    pixels = tiles_of(kinds)
    levels = (pixels.shape[1] // 3).bit_length()
    options = {"format": "rgba8unorm-srgb", "usage": "TEXTURE_BINDING|COPY_DST", "mip_level_count": levels}
    texture = gpu.texture("a tilesheet", pixels.shape[1::-1], **options)
    for level, image in zip(range(levels), mip_chain(pixels, True, True), strict=False):
        gpu.write_pixels(texture, image, (0, 0, 0), level)
    return gpu.bind(layouts.group_layout(gpu, layouts.TILES), texture.create_view())


def _pipeline(gpu: Gpu, mode: str, kind: PassKind) -> Any:
    module = gpu.device.create_shader_module(code=shader_source("voxels.wgsl", {mode, *kind.all_flags()}))
    entry = {"shader_location": 0, "format": "uint32x2", "offset": 0}
    pages = {"array_stride": 8, "step_mode": "instance", "attributes": [entry]}
    targets = targets_of(kind, mode if mode == "BLEND" else None)
    fragment = {"module": module, "entry_point": "fragment_main", "targets": targets}
    return gpu.device.create_render_pipeline(
        layout=layouts.pipeline_layout(gpu, layouts.VIEW, layouts.QUADS, layouts.TILES),
        vertex={"module": module, "entry_point": "vertex_main", "buffers": [pages]},
        primitive={"cull_mode": "none" if mode == "BLEND" else "back"},
        depth_stencil=depth_test(not (mode == "BLEND" and kind.output == PICTURE)),
        multisample={"count": kind.samples},
        fragment=None if (mode, kind.output) == ("OPAQUE", DEPTH) else fragment,
    )
