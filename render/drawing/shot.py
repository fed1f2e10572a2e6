"""Some cameras that are drawn together, with their share of the lights and of the scene."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.records import Array
from serried.render.cameras.camera import CameraView
from serried.render.drawing.draw_lists import DrawLists
from serried.render.scene.lamps import LampTiles, lamps_in
from serried.render.scene.lighting import DEFAULT_SUN, MAX_SUNS, Cascades, Sun, cascades_for, shared_cascade
from serried.render.scene.views import ViewData

if TYPE_CHECKING:
    from serried.render.drawing.painter import Painter

_NO_END = 3e38


class Shot:
    """`views` has a record for each camera, and then one for each of the sun's shadow maps."""

    def __init__(self, painter: Painter) -> None:
        self.lists, self._tiles = DrawLists(painter.gpu), LampTiles()
        self._made_from: Any = None

    def aim(self, cameras: Array, view: CameraView | None = None, default_sun: Sun = DEFAULT_SUN) -> None:
        """`view` is that of a lone camera, which gets cascades. Many share one shadow map."""
        self._cameras, self._view, self._default_sun, self._made_from = cameras, view, default_sun, None
        self.pictures = len(cameras)

    def light(self, painter: Painter, resolution: int) -> None:
        lights, atmosphere = painter.lights, painter.atmosphere
        is_shadowed = resolution and (
            painter.scene.looks.are_any_lit or bool(painter.voxels and painter.voxels.places)
        )
        made_from = (
            lights.version,
            atmosphere.version,
            is_shadowed,
            self._view is None and painter.scene.version,
        )
        if made_from != self._made_from:
            suns = self._suns(painter)
            cascades = self._cascades(painter, suns[0], resolution) if suns and is_shadowed else None
            self._lay_out(atmosphere.numbers, suns, cascades)
            self.lamps = lights.lamps
            if len(self.lamps):
                self.lamps = lamps_in(self._tiles, lights.lamps, self.views[: self.pictures])
                self.lists.lamp_bits.send(self._tiles.bits)
            wanted = {"SHADOWED": cascades, "MORE_LIGHTS": len(suns) > 1 or len(self.lamps)}
            self.flags = atmosphere.flags.union(name for name, is_wanted in wanted.items() if is_wanted)
            self._made_from = made_from
        if painter.time is not None:
            self.views["time"] = painter.time

    def _suns(self, painter: Painter) -> list[Sun]:
        """With no light of any kind, a world has a sun above and to the right."""
        lights, first = painter.lights, self._cameras[0]
        if not (lights.suns or len(lights.lamps) or "ENVIRONMENT" in painter.atmosphere.flags):
            return [self._default_sun]
        layers, suns = int(first["layers"]), lights.suns
        if first["worlds_stop"]:  # Each world has a copy of the template's.
            copies = [
                sun for sun in suns if first["worlds_first"] <= sun.entity & INDEX_MASK < first["worlds_stop"]
            ]
            size, lowest = int(first["own_stop"] - first["own_first"]), int(first["worlds_first"])
            own = {((sun.entity & INDEX_MASK) - lowest) % size: sun.entity for sun in copies}
            left_out = {sun.entity for sun in copies}.difference(own.values())
            suns = [sun for sun in suns if sun.entity not in left_out]
        return [sun for sun in suns if sun.layers & layers][:MAX_SUNS]

    def _cascades(self, painter: Painter, sun: Sun, resolution: int) -> Cascades | None:
        # One map would hold the shadows of all the worlds.
        if not sun.shadow_distance or (self._view is None and self._cameras["worlds_stop"].any()):
            return None
        if self._view is not None:
            return cascades_for(self._view, sun, resolution)
        return shared_cascade(self._cameras["eye"].astype(float), painter.bounds(), sun, resolution)

    def _lay_out(self, atmosphere: Array, suns: list[Sun], cascades: Cascades | None) -> None:
        count = len(cascades.ends) if cascades else 0
        self.views = views = np.frombuffer(
            bytearray(self._cameras.tobytes() + self._cameras[-1:].tobytes() * count), ViewData.dtype
        )
        lights = [number for sun in suns for number in (*sun.toward.tolist(), 0, *sun.light.tolist(), 0)] or [
            0,
            1,
        ]
        views["atmosphere"], views["sun_count"], views["suns"][:, : len(lights)] = (
            atmosphere,
            len(suns),
            lights,
        )
        if not cascades:
            return
        views["cascades"], views["cascade_ends"] = count, [*cascades.ends, _NO_END, _NO_END, _NO_END][:4]
        views["cascade_texels"][:, :count] = cascades.texels
        columns, maps = cascades.to_clips.transpose(0, 2, 1), views[self.pictures :]
        views["to_shadow"][:, : 16 * count] = columns.reshape(-1)
        if self.pictures > 1:  # Each has its own eye as origin.
            maps[:] = views[0]
            maps["layers"] = np.bitwise_or.reduce(views["layers"])
            views["to_shadow"][:, 12:16] += (views["eye"] - views["eye"][0]) @ columns[0, :3]
        maps["right"], maps["up"], maps["back"] = cascades.axes.T
        maps["to_clip"], maps["far"], maps["orthographic"], maps["is_shadow"] = (
            columns.reshape(count, 16),
            0,
            1,
            1,
        )
