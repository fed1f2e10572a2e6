"""All the passes for one camera: its shadow maps, its picture, and on request which entity is where."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs import Time
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera, CameraView
from serried.render.gpu import Gpu, Sampled
from serried.render.lights import AmbientLight, Background, Fog
from serried.render.passes import layouts
from serried.render.passes.buffers import Mirror
from serried.render.passes.draw_lists import DrawLists, encode
from serried.render.passes.pipelines import DEPTH, ENTITIES, PICTURE, PassKind, background_pipeline
from serried.render.passes.targets import ShadowMaps, Targets, depth_attachment
from serried.render.sampling import SMOOTH
from serried.render.scene.lighting import MAX_SUNS, Cascades, Lights, cascades_for
from serried.render.scene.scene import RenderScene
from serried.render.texture import CubeTexture
from serried.render.voxels.draws import VoxelDraws
from serried.render.voxels.layer import VoxelLayer
from serried.systems.colors import to_linear
from serried.systems.transform.interpolation import Interpolation

_ROWS = 40  # Of four floats, in `CameraView` of view.wgsl.


class CameraPass:
    def __init__(self, gpu: Gpu) -> None:
        self._gpu, self.lists, self._voxels = gpu, DrawLists(gpu), VoxelDraws(gpu)
        self._lamps, self._lamp_bits = Mirror(gpu, "the lights"), Mirror(gpu, "the lights' tiles")
        self._uniforms = [Mirror(gpu, "a view", "UNIFORM") for _ in range(5)]
        self._groups: dict[int, tuple[Any, Any]] = {}  # By list: what is bound, and the bind group.

    def prepare(
        self,
        scene: RenderScene,
        lights: Lights,
        camera: Camera,
        view: CameraView,
        shadow_resolution: int,
        voxels: VoxelLayer | None,
    ) -> None:
        world, layers = scene.world, int(camera.layers)
        suns = [sun for sun in lights.suns if sun.layers & layers][:MAX_SUNS]
        to_clips, cascades = view.to_clip()[None], None
        is_lit = scene.looks.are_any_lit or (voxels and voxels.places)
        if suns and suns[0].shadow_distance and shadow_resolution and is_lit:
            cascades = cascades_for(view, suns[0], shadow_resolution)
            to_clips = np.concatenate([to_clips, cascades.to_clips])
        self.lists.fill(scene, view, layers, to_clips)
        self._voxels.fill(voxels, view, layers, to_clips, scene.instances.count)
        lamps, bits = lights.lamps_in(view, layers)
        if len(lamps):
            self._lamps.send(lamps)
            self._lamp_bits.send(bits)

        ambient, fog, background = (
            world.resource(AmbientLight),
            world.resource(Fog),
            world.resource(Background),
        )
        skybox = world.assets.resolve(background.skybox, CubeTexture)
        self._view, self._skybox = view, None if skybox is None else _sky(self._gpu, skybox)
        colors = to_linear([ambient.color, ambient.ground_color, fog.color, background.color])
        self._background, time = (*colors[3, :3].tolist(), 1.0), world.resource(Time)
        rows = np.zeros((_ROWS, 4), np.float32)
        rows[4, :3] = view.eye
        if scene.looks.are_any_timed:
            rows[4, 3] = (time.elapsed - Interpolation.of(world).past(world).lag * time.dt) % 3600
        rows[:4], rows[5:8, :3], rows[8] = to_clips[0].T, view.axes.T, view.pixels
        rows[5:8, 3] = *view.half_size, view.orthographic
        rows[9:13] = colors * [[ambient.intensity], [ambient.intensity], [1], [1]]
        rows[9:13, 3] = camera.exposure, camera.tone_mapping, fog.density, fog.start
        rows[13] = (
            len(suns),
            bits.shape[1],
            len(to_clips) - 1,
            skybox.faces.shape[1].bit_length() if skybox else 0,
        )
        rows[16, :3] = 0, 1, 0
        for at, sun in enumerate(suns):
            rows[16 + 2 * at, :3], rows[17 + 2 * at, :3] = sun.toward, sun.light
        if cascades:
            self._add_cascades(rows, cascades)
        self._uniforms[0].send(rows)
        wanted = {"SHADOWED": cascades, "SKYBOX": skybox, "MORE_LIGHTS": len(suns) > 1 or len(lamps)}
        self.flags = frozenset(name for name, is_wanted in wanted.items() if is_wanted)

    def _add_cascades(self, rows: Array, cascades: Cascades) -> None:
        count = len(cascades.ends)
        rows[14], rows[15, :count] = [*cascades.ends, 3e38, 3e38, 3e38][:4], cascades.texels
        rows[24 : 24 + 4 * count] = cascades.to_clips.transpose(0, 2, 1).reshape(-1, 4)
        from_sun = rows.copy()
        from_sun[5:8, :3], from_sun[7, 3] = cascades.axes.T, 1
        for at, to_clip in enumerate(cascades.to_clips):
            from_sun[:4] = to_clip.T
            self._uniforms[at + 1].send(from_sun)

    def _group(self, which: int, instances: Any, shadow_maps: ShadowMaps | None) -> Any:
        gpu, lists = self._gpu, self.lists
        maps = shadow_maps or gpu.shared("no shadows", lambda: ShadowMaps(gpu, 1, 1))
        mirrors = lists.order, lists.palette_starts, lists.palettes, self._lamps, self._lamp_bits
        bound = (
            *(self._uniforms[which].buffer, instances, *(each.buffer for each in mirrors)),
            *(maps.all, _shadow_sampler(gpu), *(self._skybox or layouts.blank_cube(gpu))),
        )
        if self._groups.get(which, (None,))[0] != bound:
            self._groups[which] = bound, gpu.bind(layouts.group_layout(gpu, layouts.VIEW), *bound)
        return self._groups[which][1]

    def draw(
        self,
        encoder: Any,
        instances: Any,
        targets: Targets,
        shadow_maps: Callable[[int], ShadowMaps],
        is_first: bool,
    ) -> int:
        """Returns the number of draw calls."""
        shadows = self.lists.shadows
        maps = shadow_maps(len(shadows)) if shadows else None
        for at, runs in enumerate(shadows):
            assert maps is not None
            depth = depth_attachment(maps.each[at], keep=True)
            render_pass = encoder.begin_render_pass(color_attachments=[], depth_stencil_attachment=depth)
            render_pass.set_bind_group(0, self._group(at + 1, instances, None))
            encode(self._gpu, render_pass, runs, PassKind(DEPTH))
            self._voxels.encode(render_pass, PassKind(DEPTH), at + 1)
            render_pass.end()
        is_whole = self._view.pixels == (0, 0, *targets.size)
        color = targets.color_attachment | {"clear_value": self._background if is_whole else (0, 0, 0, 1)}
        kind, group = PassKind(PICTURE, targets.samples, self.flags), self._group(0, instances, maps)
        is_clear = is_first and is_whole and not self._skybox
        self._draw_view(encoder, color, targets.depth_view, kind, group, is_first, is_clear)
        return sum(map(len, [*shadows, self.lists.solid, self.lists.blended])) + self._voxels.calls

    def draw_entities(self, encoder: Any, instances: Any, targets: Targets, is_first: bool) -> None:
        found, depth = targets.entity_views
        color, group = {"view": found, "clear_value": (0, 0, 0, 0)}, self._group(0, instances, None)
        self._draw_view(encoder, color, depth, PassKind(ENTITIES), group, is_first, is_first)

    def _draw_view(
        self, encoder: Any, color: Any, depth: Any, kind: PassKind, group: Any, is_first: bool, is_clear: bool
    ) -> None:
        render_pass = encoder.begin_render_pass(
            color_attachments=[color | {"load_op": "clear" if is_first else "load", "store_op": "store"}],
            depth_stencil_attachment=depth_attachment(depth),
        )
        render_pass.set_viewport(*self._view.pixels, 0, 1)
        render_pass.set_scissor_rect(*self._view.pixels)
        render_pass.set_bind_group(0, group)
        if not is_clear:
            render_pass.set_pipeline(background_pipeline(self._gpu, kind))
            render_pass.draw(3)
        encode(self._gpu, render_pass, self.lists.solid, kind)
        self._voxels.encode(render_pass, kind)
        self._voxels.encode(render_pass, kind, blended=True)
        encode(self._gpu, render_pass, self.lists.blended, kind)
        render_pass.end()


def _sky(gpu: Gpu, skybox: CubeTexture) -> Sampled:
    """Its mipmaps are what rough surfaces reflect, so they are smooth even if it is pixel art."""
    sampling = SMOOTH if skybox.smooth else SMOOTH._replace(mag_filter="nearest")
    return Sampled(gpu.sampled(skybox, "opaque").view, gpu.sampler(sampling))


def _shadow_sampler(gpu: Gpu) -> Any:
    options = {"compare": "greater-equal", "mag_filter": "linear", "min_filter": "linear"}
    return gpu.shared("shadow sampler", lambda: gpu.device.create_sampler(**options))
