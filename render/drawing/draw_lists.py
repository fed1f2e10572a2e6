"""What some views see, as runs of draw calls. The views of pictures come first, and then of shadow maps."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from serried.kernels.records import Array
from serried.render.drawing import layouts
from serried.render.drawing.atmosphere import Atmosphere
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands
from serried.render.drawing.draws import BLENDED, SEE_THROUGH, SOLID, DrawCall
from serried.render.drawing.pipelines import PassKind, bindings_of
from serried.render.drawing.targets import ShadowMaps
from serried.render.gpu import Gpu
from serried.render.sampling import SMOOTH
from serried.render.scene.culling import VARIANTS, ViewFrusta, cull
from serried.render.scene.instances import ANIMATED
from serried.render.scene.scene import RenderScene
from serried.render.voxels.draws import VoxelDraws
from serried.render.voxels.layer import VoxelLayer

Run = tuple[Any, int, int]  # A `DrawCall`, its start in the order, and its length; or a `DrawnCloud`, and -1.
_AROUND = SMOOTH._replace(wrap=("repeat", "clamp"))


class DrawnCloud(Protocol):
    """Something blended that is not an instance. It takes its turn among those that are."""

    position: Array
    order: int

    def record(self, into: PassCommands, kind: PassKind, depth: Any) -> None:
        """For a picture, or for ENTITIES. `depth` is the image of that name, if soft particles need it."""


class DrawLists:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self._sight = gpu, ViewFrusta()
        self.uniforms = Mirror(gpu, "the views", "UNIFORM")
        names = "the instances in view", "the posed instances", "the poses", "the lights", "the lights' tiles"
        self._order, self._starts, self._palettes, self.lamps, self.lamp_bits = (
            Mirror(gpu, n) for n in names
        )
        self._voxels: list[VoxelDraws] = []
        self._groups: dict[Any, Any] = {}
        self._made_from: Any = None
        self._is_whole, self._blended = False, b""  # Whether the last fill ended, and what it had to blend.

    def fill(
        self,
        scene: RenderScene,
        views: Array,
        pictures: int,
        voxels: VoxelLayer | None,
        clouds: Sequence[DrawnCloud] = (),
        cameras: Array | None = None,
    ) -> None:
        """Views that have no picture among them are given the `cameras` that will see their shadows."""
        sight, circles = self._sight, scene.scenery.circles()
        cameras = views[:pictures] if cameras is None else cameras
        made_from = scene.version, scene.looks.version, views.tobytes(), circles.tobytes()
        if clouds or not pictures or made_from != self._made_from:
            self._is_order_sent = self._is_whole
            self._is_whole = False
            self._made_from, self._is_posed, self._pictures = None, False, pictures
            sight.views, sight.cameras, sight.circles = views, cameras, circles
            count = cull(scene.world.thread_pool.pool, scene.instances, scene.looks.table, sight)
            self._sort_out(scene, views, pictures, sight.runs[: 4 * count].reshape(-1, 4).tolist(), clouds)
            self.uniforms.send(projected := views.tobytes())
            self._made_from = None if clouds else (*made_from[:2], projected, made_from[3])
            self._is_whole = True
        if voxels or self._voxels:
            self._fill_voxels(scene, views, pictures, voxels, cameras)

    def _sort_out(
        self, scene: RenderScene, views: Array, pictures: int, found: Any, clouds: Sequence[DrawnCloud]
    ) -> None:
        self._runs: list[tuple[list[Run], ...]] = [([], [], []) for _ in range(len(views))]
        self._to_pose: dict[Any, list[tuple[int, int]]] = {}
        self.drawn, self.transmits, to_blend = 0, False, []
        for run in found:
            which, bucket, first, count = run
            (calls, geometry), parts, is_blended = self._calls(scene, bucket), self._runs[which], False
            for call in calls:
                if which >= pictures:
                    parts[SOLID].extend([(call, first, count)] * call.casts_shadow)
                    continue
                self.transmits |= call.transmits
                if call.part == BLENDED:
                    is_blended = True
                else:
                    parts[call.part].append((call, first, count))
            self.drawn += count * (which < pictures)
            to_blend += [run] * is_blended
            if geometry is not None:
                self._to_pose.setdefault(geometry, []).append((first, first + count))
        self._ordered = self._sight.order[: self._sight.total]
        is_sent = self._sight.is_unchanged and self._is_order_sent
        if not is_sent:
            self._order.fit(self._ordered.nbytes)
            self._gpu.write(self._order.buffer, self._ordered)
        if to_blend or clouds:
            blended, culled = self._blend(scene, views, to_blend, clouds), self._ordered.nbytes
            self._ordered = np.concatenate([self._ordered, blended])
            if self._order.fit(self._ordered.nbytes):
                self._gpu.write(self._order.buffer, self._ordered)
            elif not is_sent or self._blended != blended.tobytes():
                self._gpu.write(self._order.buffer, blended, culled)
        self._blended = blended.tobytes() if to_blend or clouds else b""

    def _calls(self, scene: RenderScene, bucket: int) -> tuple[list[DrawCall], Any]:
        """With the geometry, if it has to be posed."""
        look, at = scene.looks.levels[bucket // VARIANTS]
        if (key := at * VARIANTS + bucket % VARIANTS) not in look.on_gpu:
            level = look.levels[at]
            draws = [each for each in level.draws if each.mesh is None or each.mesh.indices.size]
            is_posed = level.geometry is not None and len(level.geometry._rest_palette())
            calls = [DrawCall(self._gpu, level, each, bucket % VARIANTS) for each in draws]
            look.on_gpu[key] = calls, level.geometry if is_posed else None
        return look.on_gpu[key]

    def _blend(
        self, scene: RenderScene, views: Array, runs: list[list[int]], clouds: Sequence[DrawnCloud]
    ) -> Array:
        """From far to near, and then by order. Neighbours that share a bucket still share a call."""
        instances, (whiches, buckets, _, counts) = scene.instances, np.array(runs, np.int32).reshape(-1, 4).T
        indices = np.concatenate(
            [self._ordered[:0], *(self._ordered[first : first + n] for _, _, first, n in runs)]
        )
        whiches, buckets, orders = (
            whiches.repeat(counts),
            buckets.repeat(counts),
            instances.sprite_order.take(indices),
        )
        backs, nearness = views["back"].T, np.zeros(len(indices), np.float32)
        is_one = self._pictures == 1
        for axis, back in zip((instances.x, instances.y, instances.z), backs, strict=True):
            if back[0] or not is_one:
                nearness += axis.take(indices) * (back[0] if is_one else back.take(whiches))
        if clouds:  # They come last among equals.
            own, numbers = np.indices((self._pictures, len(clouds)), np.int32).reshape(2, -1)
            places = np.array([each.position for each in clouds], np.float32)[numbers] * backs.T[own]
            whiches, buckets = np.append(whiches, own), np.append(buckets, ~numbers)
            indices, orders = (
                np.append(indices, 0 * own),
                np.append(orders, np.take([c.order for c in clouds], numbers)),
            )
            nearness = np.append(nearness, places[:, 0] + places[:, 1] + places[:, 2])
        turns = orders.argsort(kind="stable") if orders.any() else np.arange(len(orders))
        bits = (nearness.take(turns) + 0).view(np.int32).astype(np.int64)
        keys = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | np.arange(len(turns))
        keys.sort()
        turns = turns.take(keys & 0xFFFFFFFF)
        if not is_one:
            turns = turns.take(whiches.take(turns).astype(np.uint16).argsort(kind="stable"))
        whiches, buckets, first = whiches.take(turns), buckets.take(turns), len(self._ordered)
        starts = np.append(
            0, np.flatnonzero((buckets[1:] != buckets[:-1]) | (whiches[1:] != whiches[:-1])) + 1
        )
        edges = np.array([starts, np.append(starts[1:], len(turns)), whiches[starts], buckets[starts]])
        for start, stop, which, bucket in edges.T.tolist():
            if bucket < 0:
                self._runs[which][BLENDED].append((clouds[-1 - bucket], -1, 0))
                continue
            calls, geometry = self._calls(scene, bucket)
            self._runs[which][BLENDED].extend(
                (c, first + start, stop - start) for c in calls if c.part == BLENDED
            )
            if geometry is not None:
                self._to_pose[geometry].append((first + start, first + stop))
        return indices.take(turns)

    def _fill_voxels(
        self, scene: RenderScene, views: Array, pictures: int, voxels: VoxelLayer | None, cameras: Array
    ) -> None:
        """Views with one eye are culled together."""
        groups = [views] if pictures <= 1 else np.split(views, len(views))
        self._voxels[len(groups) :] = [VoxelDraws(self._gpu) for _ in range(len(groups) - len(self._voxels))]
        for draws, group in zip(self._voxels, groups, strict=True):
            draws.fill(voxels, group, cameras, scene.instances.count)

    def pose(self, scene: RenderScene) -> None:
        """Those at rest share a palette, and are not looked at again until the lists change."""
        if self._is_posed or not self._to_pose:
            return
        order, instances, starts = self._ordered, scene.instances, np.zeros(len(self._ordered), np.uint32)
        pieces, rows, self._is_posed = [], 0, True
        for geometry, ranges in self._to_pose.items():
            rest, slots = geometry._rest_palette(), np.concatenate([np.arange(*each) for each in ranges])
            starts[slots], rows = rows, rows + len(rest)
            pieces.append(rest)
            if len(slots := slots[instances.style.take(order.take(slots)) & ANIMATED != 0]):
                self._is_posed, (indices, of_slots) = False, np.unique(order.take(slots), return_inverse=True)
                moving, palettes = geometry._pose(scene.world, instances.entity.take(indices))
                own = np.full(len(indices), rows - len(rest))
                own[moving] = rows + len(rest) * np.arange(len(moving))
                starts[slots], rows = own.take(of_slots), rows + len(rest) * len(moving)
                pieces.append(palettes.reshape(-1, 4))
        self._palettes.send(np.concatenate(pieces))
        self._starts.send(starts)

    def group(self, instances: Any, atmosphere: Atmosphere, images: dict[str, Any]) -> Any:
        """The views' bind group. `images` has those that earlier passes made, by name."""
        mirrors = self.uniforms, self._order, self._starts, self._palettes, self.lamps, self.lamp_bits
        key = instances, atmosphere.skybox, atmosphere.panorama, *images.items(), *[m.buffer for m in mirrors]
        if (found := self._groups.get(names := tuple(images))) is None or found[0] != key:
            gpu, (uniforms, *buffers) = self._gpu, (each.buffer for each in mirrors)
            no_maps, blank = (
                gpu.shared("no shadows", lambda: ShadowMaps(gpu, 1, 1)).all,
                layouts.blank_map(gpu).view,
            )
            bound = (
                *({"buffer": uniforms, "offset": 0, "size": layouts.VIEW_SIZE}, instances, *buffers),
                *(images.get("sun shadows", no_maps), _shadow_sampler(gpu), *atmosphere.skybox),
                *(images.get("lamp shadows", no_maps), atmosphere.panorama, gpu.sampler(_AROUND)),
                *(images.get("occlusion", blank), images.get("behind", blank)),
            )
            found = self._groups[names] = key, gpu.bind(layouts.group_layout(gpu, layouts.VIEW), *bound)
        return found[1]

    def record(
        self,
        into: PassCommands,
        which: int,
        kind: PassKind,
        parts: Sequence[int] = (SOLID, SEE_THROUGH, BLENDED),
        depth: Any = None,
    ) -> None:
        """The draws of one view, whose bind group has been set."""
        voxels = self._voxels and self._voxels[min(which, len(self._voxels) - 1)]
        voxels_view, previous = which * (len(self._voxels) == 1), None
        for part in parts:
            if voxels and part == BLENDED:
                voxels.record(into, kind, voxels_view, blended=True)
                previous = None
            for call, first, count in self._runs[which][part]:
                if first < 0:
                    call.record(into, kind, depth)
                    previous = None
                    continue
                if call is not previous:
                    into.include(call.bindings.get(kind) or bindings_of(self._gpu, call, kind))
                    previous = call
                if call.buffers:
                    into.draw_indexed(call.corners, count, first)
                else:
                    # Not instanced: adapters are slow to start an instance that has so few vertices.
                    into.draw(call.corners * count, 1, call.corners * first)
            if voxels and part == SOLID:
                voxels.record(into, kind, voxels_view)
                previous = None


def _shadow_sampler(gpu: Gpu) -> Any:
    options = {"compare": "greater-equal", "mag_filter": "linear", "min_filter": "linear"}
    return gpu.shared("shadow sampler", lambda: gpu.device.create_sampler(**options))
