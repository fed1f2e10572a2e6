"""One frame, from a world's tables to a texture."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from serried.ecs import NO_ENTITY, World
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera, CameraView, framing, view_from, view_of
from serried.render.gpu import the_gpu
from serried.render.passes.buffers import Mirror
from serried.render.passes.camera_pass import CameraPass
from serried.render.passes.targets import ShadowMaps, Targets
from serried.render.scene.lighting import Lights
from serried.render.scene.scene import RenderScene
from serried.render.voxels.layer import VoxelLayer


class Painter:
    def __init__(self, world: World, samples: int, shadow_resolution: int) -> None:
        self.gpu, self.scene = the_gpu(), RenderScene(world)
        self.samples, self._shadow_resolution = samples, shadow_resolution
        self._instances = Mirror(self.gpu, "the instances")
        self._lights = Lights()
        self._shadow_maps: ShadowMaps | None = None
        self._by_window: dict[int, tuple[Targets, list[CameraPass]]] = {}
        self._voxels: VoxelLayer | None = None
        self.draw_calls = self.drawn = 0

    def paint(
        self,
        size: tuple[int, int],
        window: int,
        cameras: list[int],
        *,
        picture: bool = True,
        wait: bool = True,
        on_top: Callable[[Any, Targets], None] | None = None,
    ) -> Targets:
        """With no cameras, one frames all that there is. Without `wait`, new chunks may be left for later.

        `on_top` adds passes to the frame's encoder, which saves a submission of their own.
        """
        self.update(wait)
        targets, passes = self._by_window.get(window, (None, []))
        if targets is None or targets.size != size:
            targets = Targets(self.gpu, size, self.samples)
        (lights := self._lights).update(self.scene.world)
        views = self._views(size, cameras, lights)
        passes[len(views) :] = [CameraPass(self.gpu) for _ in range(len(views) - len(passes))]
        self._by_window[window] = targets, passes
        encoder = self.gpu.device.create_command_encoder()
        self.draw_calls = self.drawn = 0
        for at, (each, (camera, view)) in enumerate(zip(passes, views, strict=True)):
            each.prepare(self.scene, lights, camera, view, self._shadow_resolution * picture, self._voxels)
            self.drawn += each.lists.drawn
            if picture:
                self.draw_calls += each.draw(encoder, self._instances.buffer, targets, self._maps, not at)
        if on_top:
            on_top(encoder, targets)
        self.gpu.submit(encoder)
        return targets

    def light_flags(self) -> frozenset[str]:
        """The kinds of light that the last frame's shaders were made for."""
        return frozenset(
            flag for _, passes in self._by_window.values() for each in passes for flag in each.flags
        )

    def update(self, wait: bool) -> None:
        self._update_instances()
        if self._voxels or self.scene.scenery.volumes:
            self._voxels = self._voxels or VoxelLayer(self.gpu, self.scene.world)
            self._voxels.update(self.scene.scenery, wait)

    def _update_instances(self) -> None:
        self.scene.update()
        instances = self.scene.instances
        size = instances.spots.itemsize + instances.forms.itemsize
        if self._instances.fit(instances.count * size):
            instances.dirty_spots[:] = instances.dirty_forms[:] = 1
        buffer, offset = self._instances.buffer, 0
        room = buffer.size // size
        for records, dirty in (
            (instances.spots, instances.dirty_spots),
            (instances.forms, instances.dirty_forms),
        ):
            for start, stop in self.scene.take_changes(dirty):
                self.gpu.write(buffer, records[start : min(stop, room)], offset + start * records.itemsize)
            offset += room * records.itemsize

    def _views(
        self, size: tuple[int, int], cameras: list[int], lights: Lights
    ) -> list[tuple[Camera, CameraView]]:
        world = self.scene.world
        views = [(world.read(entity, Camera), view_of(world, entity, size)) for entity in cameras]
        if views := [(camera, view) for camera, view in views if min(view.pixels[2:]) > 0]:
            return views
        if cameras:  # None has a pixel to draw in, as when a view is shrinking away.
            blind = Camera(layers=0)
            return [(blind, view_from(blind, (0, 0, 0), (0, 0, 0, 1), size))]
        centre, radius = self.scene.bounds(self._voxels.spheres() if self._voxels else None)
        pose, camera = framing(centre, radius, size[0] / size[1])
        lights.fit_default(float(np.linalg.norm(pose.position - centre)) + 1.3 * radius)
        return [(camera, view_from(camera, pose.position, pose.rotation, size))]

    def _maps(self, count: int) -> ShadowMaps:
        if self._shadow_maps is None or len(self._shadow_maps.each) < count:
            self._shadow_maps = ShadowMaps(self.gpu, self._shadow_resolution, count)
        return self._shadow_maps

    def find_entities(self, window: int) -> tuple[Array, Array]:
        """The entity and the depth at each pixel of the window's last frame."""
        targets, passes = self._by_window[window]
        encoder = self.gpu.device.create_command_encoder()
        for at, each in enumerate(passes):
            each.draw_entities(encoder, self._instances.buffer, targets, not at)
        self.gpu.submit(encoder)
        found = self.gpu.read_pixels(targets.entities, np.uint32, 2)
        instances, depth = found[..., 0], found[..., 1].view(np.float32)
        entities = [NO_ENTITY], self.scene.entities(), *([self._voxels.entity] if self._voxels else [])
        return np.concatenate(entities)[instances], np.where(instances, depth, np.inf)
