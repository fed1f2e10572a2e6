"""One frame, from a world's tables to a texture. Its last four methods are the frame's systems."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import NO_ENTITY, Time, World
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera, PixelPerfect
from serried.render.drawing import layouts
from serried.render.drawing.atmosphere import Atmosphere
from serried.render.drawing.buffers import Mirror
from serried.render.drawing.commands import PassCommands, RenderPass
from serried.render.drawing.pipelines import ENTITIES, PassKind
from serried.render.drawing.screens import CameraScreen, DrawnScreen, GridScreen
from serried.render.drawing.targets import ShadowMaps, Targets
from serried.render.gpu import the_gpu
from serried.render.labels import WorldBar, WorldText
from serried.render.overlay.label_layer import LabelLayer
from serried.render.particles.layer import ParticleLayer
from serried.render.passes.effects import ScreenEffect
from serried.render.passes.lamp_shadows import LampShadows
from serried.render.passes.order import SETTINGS
from serried.render.passes.outlines import Outline, packed_colors
from serried.render.scene.changes import Follower
from serried.render.scene.instances import InstanceDetail, InstancePosition
from serried.render.scene.lighting import LIGHTS, Lights
from serried.render.scene.scene import RenderScene
from serried.render.schedule import FrameSchedule
from serried.render.tiles.layer import WATCHED as TILED
from serried.render.tiles.layer import TileDraws
from serried.render.voxels.layer import VoxelLayer

_INSTANCE_SIZE = InstancePosition.dtype.itemsize + InstanceDetail.dtype.itemsize


class FrameRequest(NamedTuple):
    size: tuple[int, int]
    window: int = 0
    cameras: Any = None  # None for the window's, one entity, or an array for a grid of views of that size.
    picture: bool = True  # If not, it only finds what is in view.
    wait: bool = True  # If not, new chunks of voxels may be left for later.
    on_top: Callable[[list[RenderPass], Targets], None] | None = None  # It adds passes to the submission.


class Painter:
    def __init__(self, world: World, samples: int, shadow_resolution: int, lamp_shadows: int) -> None:
        watched = Camera, PixelPerfect, *SETTINGS, *LIGHTS, Outline, WorldText, WorldBar, *TILED
        self.gpu, self.scene, self.world = the_gpu(), RenderScene(world, watched), world
        self.samples, self.shadow_resolution = samples, shadow_resolution
        gpu, changes = self.gpu, self.scene.changes
        self.instances, self._uploaded = Mirror(gpu, "the instances"), -1
        self.lights, self.atmosphere = Lights(world, changes), Atmosphere(gpu, world)
        self.lamp_shadows = LampShadows(
            gpu, max(shadow_resolution // 4, 8), lamp_shadows * bool(shadow_resolution)
        )
        self.labels, self.particles = LabelLayer(gpu, world, changes), ParticleLayer(gpu, world)
        self._outlined, self._outlines = (
            Follower(world, changes, Outline),
            Mirror(gpu, "the outlines' colours"),
        )
        self._outlines_for: Any = None
        self._effects = world.tables.matching(lambda table: ScreenEffect in table.by_class)
        self.tiles = TileDraws(gpu, world, changes)
        self.voxels: VoxelLayer | None = None
        self._schedule, self._clock = FrameSchedule.of(world), world.resource(Time)
        self._sun_maps: ShadowMaps | None = None
        self._screens: dict[int | None, Any] = {}  # By window. None is for the grid.
        self._textures = CameraScreen.of_textures(self)
        self.time: float | None = None  # For shaders, if any needs it.
        self.draw_calls = self.drawn = self.frame = 0

    def paint(self, request: FrameRequest) -> Targets:
        self.request = request
        self._schedule._run(self, self._clock.dt)
        return self.screen.targets

    def bounds(self) -> tuple[Array, float]:
        return self.scene.bounds([*self.tiles.spheres(), *([self.voxels.spheres()] if self.voxels else [])])

    def sun_maps(self, count: int) -> ShadowMaps:
        """Cameras take turns with them."""
        if self._sun_maps is None or len(self._sun_maps.each) < count:
            self._sun_maps = ShadowMaps(self.gpu, self.shadow_resolution, count)
        return self._sun_maps

    def entities(self) -> Array:
        """By the numbers that the ENTITIES pass writes."""
        instances = self.scene.instances
        more = [self.voxels.entity] if self.voxels else []
        return np.concatenate([[NO_ENTITY], instances.entity[: instances.count], *more, self.tiles.entity])

    def outline_colors(self) -> Any:
        """A buffer, by those numbers too; or None if nothing has an outline."""
        if not self.world.query(Outline).may_match():
            return None
        made_for = (
            self.entities().tobytes(),
            self.world.tables.has_hierarchy and self.scene.changes.rearranged,
        )
        if self._outlined.is_stale() or made_for != self._outlines_for:
            self._outlines.send(packed_colors(self.world, self.entities()))
            self._outlined.settle()
            self._outlines_for = made_for
        return self._outlines.buffer

    def find_entities(self) -> tuple[Array, Array]:
        """The entity and the depth at each pixel of the last frame."""
        targets, passes = self.screen.targets, []
        found = targets.view("entities", layouts.ENTITY_FORMAT)
        for at, (shot, areas) in enumerate(self.screen.areas()):
            passes.append(
                (targets.attachments(found, 1, None if at else (0, 0, 0, 0)), recording := PassCommands())
            )
            self.screen.record_views(
                self, recording, shot, areas, PassKind(ENTITIES), {}, needs_clearing=at > 0
            )
        self.gpu.submit(passes)
        pixels = self.gpu.read_pixels(found.texture, np.uint32, 2)
        instances, depth = pixels[..., 0], pixels[..., 1].view(np.float32)
        return self.entities()[instances], np.where(instances, depth, np.inf)

    def _upload_instances(self) -> None:
        instances = self.scene.instances
        if self.instances.fit(instances.count * _INSTANCE_SIZE):
            instances.dirty_spots[:] = instances.dirty_forms[:] = 1
        room = self.instances.buffer.size // _INSTANCE_SIZE
        self._upload(instances.spots, instances.dirty_spots, 0, room)
        self._upload(instances.forms, instances.dirty_forms, room * instances.spots.itemsize, room)

    def _upload(self, records: Array, dirty: Array, offset: int, room: int) -> None:
        for start, stop in self.scene.take_changes(dirty):
            self.gpu.write(
                self.instances.buffer, records[start : min(stop, room)], offset + start * records.itemsize
            )

    def update_scene(self, wait: bool) -> None:
        scene = self.scene
        scene.update()
        if self._uploaded != scene.version:
            self._upload_instances()
            self._uploaded = scene.version
        if self.voxels or scene.scenery.volumes:
            self.voxels = self.voxels or VoxelLayer(self.gpu, self.world)
            self.voxels.update(scene.scenery, wait)

    def gather(self) -> None:
        scene, self.frame = self.scene, self.frame + 1
        self.update_scene(self.request.wait)
        self.lights.update()
        self.atmosphere.update()
        self.labels.update()
        self.particles.update()
        self.tiles.update(1 + scene.instances.count + (len(self.voxels.entity) if self.voxels else 0))
        if scene.looks.are_any_timed or self._effects():
            self.time = (self._clock.elapsed - scene.between.past(self.world).lag * self._clock.dt) % 3600
        else:
            self.time = None

    def cull(self) -> None:
        request = self.request
        key = None if isinstance(request.cameras, np.ndarray) else request.window
        if key not in self._screens:
            self._screens[key] = GridScreen(self) if key is None else CameraScreen(self)
        self.screen: DrawnScreen = self._screens[key]
        self.screen.update(self, request)
        self._shown = [*self._textures(self), self.screen] if request.picture else [self.screen]
        self._shots = shots = [shot for screen in self._shown for shot in screen.shots]
        for shot in shots:
            shot.light(self, self.shadow_resolution * request.picture)
        self._lists = [shot.lists for shot in shots]
        if request.picture and self.lights.any_lamp_casts:
            self._lists += self.lamp_shadows.assign(self, shots)
        clouds, self.drawn = self.tiles.clouds + self.particles.clouds * (key is not None), 0
        for shot in shots:
            if len(shot.lamps):
                shot.lists.lamps.send(shot.lamps.view(np.uint8))
            shot.lists.fill(self.scene, shot.views, shot.pictures, self.voxels, clouds)
            self.drawn += shot.lists.drawn

    def pose(self) -> None:
        for lists in self._lists:
            lists.pose(self.scene)

    def draw(self) -> None:
        if not self.request.picture:
            return
        passes: list[RenderPass] = []
        self.lamp_shadows.record(self, passes)
        for screen in self._shown:
            screen.record(self, passes)
        self.draw_calls = sum([recording.draws for _, recording in passes])
        if self.request.on_top:
            self.request.on_top(passes, self.screen.targets)
        self.gpu.submit(passes)
        self.lamp_shadows.confirm()
