"""Shadow maps for the nearest point and spot lights.

Each is kept until something within its range changes.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from serried.kernels.records import Array
from serried.render.drawing.commands import RenderPass
from serried.render.drawing.draw_lists import DrawLists
from serried.render.drawing.targets import ShadowMaps
from serried.render.gpu import Gpu
from serried.render.passes.definition import Pass, PassFrame
from serried.render.passes.sun_shadows import shadow_passes
from serried.render.scene.culling import ViewFrusta
from serried.render.scene.lamps import Casters, digest_casters
from serried.render.scene.views import ViewData, confine

if TYPE_CHECKING:
    from serried.render.drawing.painter import Painter
    from serried.render.drawing.shot import Shot

# As in lighting.wgsl: the faces of a cube, how much wider each is for filtering, and the near plane.
_FACES = np.array([(1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)], np.float32)
_MARGIN, _NEAR, _NEAR_SHARE = 1.03, 0.02, 1e-3


class _Slot:
    """Room for one lamp's six maps."""

    def __init__(self, gpu: Gpu) -> None:
        self.lists, self.entity, self.last_used = DrawLists(gpu), 0, -1
        self.shows: Any = None  # All that its maps depend on.


class LampShadows:
    def __init__(self, gpu: Gpu, resolution: int, budget: int) -> None:
        self._gpu, self._resolution, self._budget = gpu, resolution, budget
        self._slots: list[_Slot] = []
        self._maps: ShadowMaps | None = None
        self._casters, self._sight = Casters(), ViewFrusta()
        self._stale: list[tuple[int, int, Any]] = []  # A slot, its number of maps, and what they will show.
        self._frame = -1

    def assign(self, painter: Painter, shots: list[Shot]) -> list[DrawLists]:
        """Tell the shots' lamps where their maps are. Returns the lists of those that have to be drawn."""
        self._stale, self._frame = [], painter.frame
        lamps = self._chosen(shots)
        numbers = self._slots_for(lamps["entity"].tolist())
        for shot in shots:
            shot.lamps["first_map"] = -1
            for entity, number in zip(lamps["entity"].tolist(), numbers, strict=True):
                shot.lamps["first_map"][shot.lamps["entity"] == entity] = 6 * number
        if not numbers:
            return []
        scene, voxels = painter.scene, painter.voxels
        seen_by = b"".join(shot.views[: shot.pictures].tobytes() for shot in shots)
        cameras = np.frombuffer(bytearray(seen_by), ViewData.dtype)
        lamps["layers"] &= np.bitwise_or.reduce(cameras["layers"])
        self._casters.update(lamps=lamps, frame=painter.frame, digests=np.zeros(len(lamps), np.uint64))
        self._sight.update(cameras=cameras, circles=scene.scenery.circles())
        structs = scene.instances, scene.looks.table, self._sight, self._casters
        painter.world.thread_pool.run(digest_casters, *structs, end=len(lamps), grain=1)
        is_ranged = voxels and np.isfinite(voxels.holders.placed["max_distance"]).any()
        edits = scene.looks.edits, voxels and voxels.version, is_ranged and cameras["eye"].tobytes()
        for lamp, number, digest in zip(lamps, numbers, self._casters.digests.tolist(), strict=True):
            place = [lamp[name].tolist() for name in ("position", "inverse_range", "cone_slope", "layers")]
            facing = lamp["direction"].tolist() if lamp["cone_slope"] else None
            shows = int(lamp["entity"]), place, facing, digest, edits
            if shows != (slot := self._slots[number]).shows:
                views, slot.shows = _views_from(lamp), None
                confine(views, views["skipped"], painter.world.tables.partition)
                slot.lists.fill(scene, views, 0, voxels, cameras=cameras)
                self._stale.append((number, len(views), shows))
        return [self._slots[number].lists for number, _, _ in self._stale]

    def _chosen(self, shots: list[Shot]) -> Array:
        """Each camera's nearest, and then each one's next."""
        wanted = [shot.lamps[shot.lamps["wants_shadows"] != 0][: self._budget] for shot in shots]
        lamps = np.concatenate(wanted)[
            np.concatenate([np.arange(len(each)) for each in wanted]).argsort(kind="stable")
        ]
        return lamps[np.sort(np.unique(lamps["entity"], return_index=True)[1])[: self._budget]]

    def _slots_for(self, entities: list[int]) -> list[int]:
        slots = self._slots
        if len(entities) > len(slots):
            count = min(max(len(entities), 2 * len(slots)), self._budget)
            self._maps = ShadowMaps(self._gpu, self._resolution, 6 * count)
            slots[:] = [_Slot(self._gpu) for _ in range(count)]
        held = {slot.entity: at for at, slot in enumerate(slots) if slot.entity in entities}
        free = sorted(set(range(len(slots))).difference(held.values()), key=lambda at: -slots[at].last_used)
        numbers = [held[entity] if entity in held else free.pop() for entity in entities]
        for entity, number in zip(entities, numbers, strict=True):
            slots[number].entity, slots[number].last_used = entity, self._frame
        return numbers

    def record(self, painter: Painter, passes: list[RenderPass]) -> None:
        if self._frame != painter.frame:
            self._stale = []
        for number, count, _ in self._stale:
            assert self._maps
            passes += shadow_passes(
                painter, self._slots[number].lists, 0, self._maps.each[6 * number :][:count]
            )

    def confirm(self) -> None:
        """Once the frame has been submitted."""
        for number, _, shows in self._stale:
            self._slots[number].shows = shows

    def maps_for(self, shot: Shot) -> Any:
        return (
            self._maps.all if self._maps and len(shot.lamps) and shot.lamps["first_map"].max() >= 0 else None
        )


def _views_from(lamp: Any) -> Array:
    forward = lamp["direction"][None] if lamp["cone_slope"] else _FACES
    views = np.zeros(len(forward), ViewData.dtype)
    right = np.cross(forward, np.where(abs(forward[:, 1:2]) < 0.99, (0, 1, 0), (1, 0, 0)))
    views["right"], views["back"] = right / np.linalg.norm(right, axis=1, keepdims=True), -forward
    views["up"], views["eye"] = np.cross(views["right"], forward), lamp["position"]
    views["half_width"] = views["half_height"] = (lamp["cone_slope"] or 1) * _MARGIN
    views["far"], views["near"] = 1 / lamp["inverse_range"], min(_NEAR_SHARE / lamp["inverse_range"], _NEAR)
    views["layers"], views["is_shadow"], views["skipped"] = lamp["layers"], 1, lamp["entity"]
    return views


def _record(frame: PassFrame) -> Any:
    """They are drawn before any camera's passes, since the cameras share them."""
    return frame.painter.lamp_shadows.maps_for(frame.shot)


PASS = Pass("lamp shadows", (), "lamp shadows", _record)
