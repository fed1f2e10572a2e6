"""One camera's culled instances, as runs of draw calls."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from serried.kernels.records import Array
from serried.render.cameras.camera import CameraView
from serried.render.gpu import Gpu
from serried.render.passes.buffers import Mirror
from serried.render.passes.draws import DrawCall
from serried.render.passes.pipelines import PassKind, pipeline_for
from serried.render.scene.culling import VARIANTS, ViewFrusta, cull, far_to_near
from serried.render.scene.scene import RenderScene


class Run(NamedTuple):
    call: DrawCall
    first: int  # In the order.
    length: int


class DrawLists:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._sight = gpu, ViewFrusta()
        self.order, self.palette_starts, self.palettes = (
            Mirror(gpu, name) for name in ("the instances in view", "the posed instances", "the poses")
        )
        self.solid: list[Run] = []
        self.blended: list[Run] = []
        self.shadows: list[list[Run]] = []
        self.drawn = 0

    def fill(self, scene: RenderScene, view: CameraView, layers: int, to_clips: Array) -> None:
        starts, counts = cull(scene, self._sight, view, layers, to_clips)
        order, self.drawn = self._sight.order[: counts.sum()], int(counts[0].sum())
        lists: list[list[Run]] = [[] for _ in to_clips]
        to_blend, to_pose = [], {}  # type: ignore[var-annotated]
        present = counts.nonzero()
        for which, bucket, first, count in np.array([*present, starts[present], counts[present]]).T.tolist():
            calls, geometry = self._calls(scene, bucket)
            lists[which] += [
                Run(call, first, count)
                for call in calls
                if (call.casts_shadow if which else not call.is_blended)
            ]
            if not which and any(call.is_blended for call in calls):
                to_blend.append(order[first : first + count])
            if geometry is not None and len(geometry._rest_palette()):
                to_pose.setdefault(geometry, []).append(order[first : first + count])
        self.solid, self.blended, self.shadows = lists[0], [], lists[1:]
        if to_blend:
            order = np.concatenate([order, self._blend(scene, view, np.concatenate(to_blend), len(order))])
        if to_pose:
            self._pose(scene, to_pose, order)
        self.order.send(order)

    def _calls(self, scene: RenderScene, bucket: int) -> tuple[list[DrawCall], Any]:
        look, at = scene.looks.levels[bucket // VARIANTS]
        level, key = look.levels[at], at * VARIANTS + bucket % VARIANTS
        if key not in look.on_gpu:
            draws = [each for each in level.draws if each.mesh is None or each.mesh.indices.size]
            look.on_gpu[key] = [DrawCall(self._gpu, level, each, bucket % VARIANTS) for each in draws]
        return look.on_gpu[key], level.geometry

    def _blend(self, scene: RenderScene, view: CameraView, indices: Array, first: int) -> Array:
        """Neighbours in depth that share a bucket still share a call."""
        if (orders := scene.orders()) is not None:
            indices = indices.take(orders.take(indices).argsort(kind="stable"))
        indices = indices.take(far_to_near(scene, view, indices))
        buckets = self._sight.bucket_of.take(indices)
        edges = [0, *(np.flatnonzero(buckets[1:] != buckets[:-1]) + 1).tolist(), len(indices)]
        for start, stop, bucket in zip(edges, edges[1:], buckets[edges[:-1]].tolist(), strict=False):
            calls = self._calls(scene, bucket)[0]
            self.blended += [Run(call, first + start, stop - start) for call in calls if call.is_blended]
        return indices

    def _pose(self, scene: RenderScene, by_geometry: dict[Any, list[Array]], order: Array) -> None:
        entities, starts = scene.entities(), np.zeros(scene.instances.count, np.uint32)
        pieces, rows = [], 0
        for geometry, ranges in by_geometry.items():
            indices = np.unique(np.concatenate(ranges))
            rest = geometry._rest_palette()
            moving, palettes = geometry._pose(scene.world, entities[indices])
            starts[indices] = rows
            starts[indices[moving]] = rows + len(rest) * np.arange(1, len(moving) + 1)
            pieces += [rest, palettes.reshape(-1, 4)]
            rows += len(rest) * (len(moving) + 1)
        self.palettes.send(np.concatenate(pieces))
        self.palette_starts.send(starts.take(order))


def encode(gpu: Gpu, render_pass: Any, runs: list[Run], kind: PassKind) -> None:
    pipeline = previous = None
    for call, first, count in runs:
        if call is not previous:
            if (wanted := pipeline_for(gpu, call, kind)) is not pipeline:
                render_pass.set_pipeline(pipeline := wanted)
            render_pass.set_bind_group(1, call.material_group)
            render_pass.set_bind_group(2, call.draw_group)
            if call.buffers:
                render_pass.set_vertex_buffer(0, call.buffers.vertices)
                render_pass.set_index_buffer(call.buffers.indices, "uint32")
            previous = call
        if call.buffers:
            render_pass.draw_indexed(call.corners, count, 0, 0, first)
        else:
            # Not instanced: adapters are slow to start an instance that has so few vertices.
            render_pass.draw(call.corners * count, 1, call.corners * first, 0)
