"""The sky, the fog and the ambient light, as the shaders take them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import World
from serried.ecs.plugin import derived, schema_of
from serried.render.drawing import layouts
from serried.render.gpu import Gpu, Sampled
from serried.render.lights import AmbientLight, Background, EnvironmentLight, Fog
from serried.render.panorama import ROUGH_LEVELS, Panorama, mipmaps_of
from serried.render.sampling import SMOOTH
from serried.render.texture import CubeTexture
from serried.systems.colors import to_linear

_SETTINGS = AmbientLight, Fog, Background, EnvironmentLight


class Atmosphere:
    def __init__(self, gpu: Gpu, world: World) -> None:
        self._gpu, self._world, self.version = gpu, world, 0
        self._columns = [
            each for cls in _SETTINGS for each in world.tables.resource_columns(schema_of(cls, "resource"))
        ]
        self._bytes, self._made_from = b"", ()
        self._named: Any = None, None

    def update(self) -> None:
        world = self._world
        if (settings := b"".join(self._columns)) != self._bytes:
            self._named = world.resource(Background).skybox, world.resource(EnvironmentLight).panorama
        elif self._named == (None, None):
            return
        skybox, panorama = map(world.assets.resolve, self._named, (CubeTexture, Panorama))
        made_from: Any = skybox, skybox and skybox.version, panorama, panorama and panorama.version
        if (settings, made_from) != (self._bytes, self._made_from):
            self._work_out(skybox, panorama)
            self._bytes, self._made_from, self.version = settings, made_from, self.version + 1

    def _work_out(self, skybox: CubeTexture | None, panorama: Panorama | None) -> None:
        settings: list[Any] = [self._world.resource(each) for each in _SETTINGS]
        gpu, (ambient, fog, background, around) = self._gpu, settings
        self.skybox = layouts.blank_cube(gpu) if skybox is None else _sky(gpu, skybox)
        self.panorama = layouts.blank_map(gpu).view
        rows, is_shown = np.zeros((5, 4), np.float32), bool(panorama and around.is_background)
        rows[:4] = to_linear([ambient.color, ambient.ground_color, fog.color, background.color])
        rows[:2] *= ambient.intensity
        rows[:4, 3] = skybox.faces.shape[1].bit_length() if skybox else 0, fog.start, fog.density, is_shown
        if panorama:
            self.panorama = derived(panorama, gpu, lambda: _upload(gpu, panorama))
            sharp_levels = self.panorama.texture.mip_level_count - 1 - ROUGH_LEVELS
            rows[4] = around.intensity, math.cos(around.turn), math.sin(around.turn), sharp_levels
        self.numbers = rows.reshape(-1)
        self.flags = frozenset(["ENVIRONMENT"] if panorama else ["SKYBOX"] if skybox else [])
        self.color = None if skybox or is_shown else (*rows[3, :3].tolist(), 1.0)  # If that is all there is.


def _sky(gpu: Gpu, skybox: CubeTexture) -> Sampled:
    """Its mipmaps are what rough surfaces reflect, so they are smooth even if it is pixel art."""
    sampling = SMOOTH if skybox.smooth else SMOOTH._replace(mag_filter="nearest")
    return Sampled(gpu.sampled(skybox, "opaque").view, gpu.sampler(sampling))


def _upload(gpu: Gpu, panorama: Panorama) -> Any:
    levels = list(mipmaps_of(panorama))
    options = {"format": "rgba16float", "usage": "TEXTURE_BINDING|COPY_DST", "mip_level_count": len(levels)}
    texture = gpu.texture(repr(panorama), levels[0].shape[1::-1], **options)
    for level, pixels in enumerate(levels):
        gpu.write_pixels(texture, pixels, (0, 0, 0), level)
    return texture.create_view()
