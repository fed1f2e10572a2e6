"""What is drawn into one picture: a window's cameras, a texture's, or a grid of small views."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from serried.ecs import entity_name
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.cameras.camera import Camera, cameras_of, framing, view_from, view_of
from serried.render.drawing import layouts
from serried.render.drawing.camera_frame import CameraFrame
from serried.render.drawing.commands import PassCommands, RenderPass
from serried.render.drawing.filters import Filters
from serried.render.drawing.pipelines import PICTURE, PassKind, plain_pipeline
from serried.render.drawing.shot import Shot
from serried.render.drawing.targets import Targets
from serried.render.passes.effects import ScreenEffect
from serried.render.passes.scene import lit_by
from serried.render.passes.sun_shadows import record_sun_shadows
from serried.render.scene.changes import Follower
from serried.render.scene.lighting import DEFAULT_SUN
from serried.render.scene.views import USUAL_SLOPE, ViewData, confine
from serried.render.texture import Texture
from serried.systems.transform.interpolation import drawn_transform

if TYPE_CHECKING:
    from serried.render.drawing.painter import FrameRequest, Painter

Areas = Sequence[tuple[int, ...]]


class DrawnScreen:
    targets: Targets
    shots: list[Shot]

    def update(self, painter: Painter, request: FrameRequest) -> None:
        raise NotImplementedError

    def areas(self) -> list[tuple[Shot, Areas]]:
        """Each shot, with the pixels of each of its pictures."""
        raise NotImplementedError

    def record(self, painter: Painter, passes: list[RenderPass]) -> None:
        raise NotImplementedError

    def _fit(self, painter: Painter, size: tuple[int, int]) -> None:
        if not hasattr(self, "targets") or self.targets.size != size:
            self.targets = Targets(painter.gpu, size, painter.samples)

    @staticmethod
    def record_views(
        painter: Painter,
        into: PassCommands,
        shot: Shot,
        areas: Areas,
        kind: PassKind,
        images: Any,
        needs_clearing: bool,
    ) -> None:
        group = shot.lists.group(painter.instances.buffer, painter.atmosphere, images)
        background = needs_clearing and plain_pipeline(painter.gpu, "background.wgsl", kind, None)
        for which, area in enumerate(areas):
            into.set_area(area)
            into.set_bind_group(0, group, which * layouts.VIEW_SIZE)
            if background:
                into.set_pipeline(background)
                into.draw(3)
            shot.lists.record(into, which, kind)


class CameraScreen(DrawnScreen):
    def __init__(self, painter: Painter, texture: Texture | None = None) -> None:
        self._texture, self._filters = texture, Filters(painter.gpu)
        self._follower = Follower(painter.world, painter.scene.changes, Camera, ScreenEffect)
        self.frames: list[CameraFrame] = []
        self._asked: Any = None

    @staticmethod
    def of_textures(painter: Painter) -> Callable[[Painter], list[DrawnScreen]]:
        """A function that gives a screen for each texture that cameras draw into, brought up to date."""
        follower = Follower(painter.world, painter.scene.changes, Camera)
        cameras: list[int] = []
        screens: dict[Texture, CameraScreen] = {}

        def current(painter: Painter) -> list[DrawnScreen]:
            world = painter.world
            if follower.is_stale():
                cameras[:] = cameras_of(world, None)
                follower.settle()
            if not (cameras or screens):
                return []
            by_texture: dict[Texture, list[int]] = {}
            for camera in cameras:
                target = world.assets.resolve(world.get(camera, Camera).target, Texture)
                by_texture.setdefault(target, []).append(camera)
            for texture in screens.keys() - by_texture.keys():
                del screens[texture]
            for texture, own in by_texture.items():
                screens[texture] = screens.get(texture) or CameraScreen(painter, texture)
                screens[texture]._aim(painter, texture.size, own)
            return [screens[texture] for texture in by_texture]

        return current

    def update(self, painter: Painter, request: FrameRequest) -> None:
        if self._follower.is_stale() or self._asked != request[:3]:
            self._asked = None
            chosen = (
                cameras_of(painter.world, request.window) if request.cameras is None else [request.cameras]
            )
            self._aim(painter, request.size, chosen)
            self._follower.settle()
            self._asked = request[:3] if chosen else None

    def _aim(self, painter: Painter, size: tuple[int, int], cameras: list[int]) -> None:
        world, sun = painter.world, DEFAULT_SUN
        self._fit(painter, size)
        found: list[Any] = [
            (each, camera := world.read(each, Camera), view_of(world, each, size, camera)) for each in cameras
        ]
        found = [each for each in found if min(each[2].pixels[2:]) > 0]
        if cameras and not found:  # None has a pixel to draw in, as when a view is shrinking away.
            found = [(None, blind := Camera(layers=0), view_from(blind, (0, 0, 0), (0, 0, 0, 1), size))]
        elif not cameras:  # One frames all that there is.
            centre, radius = painter.bounds()
            pose, camera = framing(centre, radius, size[0] / size[1])
            reach = float(np.linalg.norm(pose.position - centre)) + 1.3 * radius
            sun = sun._replace(shadow_distance=reach, cascades=1)
            found = [(None, camera, view_from(camera, pose.position, pose.rotation, size))]
        self.frames[len(found) :] = [CameraFrame(painter) for _ in range(len(found) - len(self.frames))]
        for at, (frame, (entity, camera, view)) in enumerate(zip(self.frames, found, strict=True)):
            frame.aim(painter, entity, camera, view, sun, self.targets, at, len(found))
        self.shots = [frame.shot for frame in self.frames]

    def areas(self) -> list[tuple[Shot, Areas]]:
        return [(frame.shot, [frame.view.pixels]) for frame in self.frames]

    def record(self, painter: Painter, passes: list[RenderPass]) -> None:
        for frame in self.frames:
            frame.record(painter, passes)
        if (
            self._texture is not None
        ):  # It is copied, since the camera may see the texture that it draws into.
            for encoding, source in (
                ("srgb", self.targets.light_view),
                ("premultiplied", self.targets.bytes_view),
            ):
                target = painter.gpu.sampled(self._texture, encoding).view.texture
                passes += self._filters.copied(encoding, source, target)


class GridScreen(DrawnScreen):
    """Many cameras in one pass, each in a tile."""

    def __init__(self, painter: Painter) -> None:
        self.shots = [Shot(painter)]

    def update(self, painter: Painter, request: FrameRequest) -> None:
        world, ids, (width, height) = painter.world, request.cameras, request.size
        across = min(math.ceil(math.sqrt(len(ids) * height / width)), len(ids))
        self._fit(painter, (across * width, -(-len(ids) // across) * height))
        camera, pose, views = (
            world.read(ids, Camera),
            drawn_transform(world, ids),
            np.zeros(len(ids), ViewData.dtype),
        )
        is_flat, (row, column) = camera.orthographic, np.divmod(np.arange(len(ids)), across)
        with np.errstate(all="ignore"):
            half = np.where(is_flat, camera.height / 2, np.tan(camera.fov / 2))
            for name, axis in zip(("right", "up", "back"), np.eye(3, dtype=np.float32), strict=True):
                views[name] = rotate(pose.rotation, axis)
            total = pose.position.sum(axis=1) + views["back"].sum(axis=1) + half + camera.far
        _require_sight(
            ids,
            np.isfinite(total) & (half > 0) & (is_flat | ((camera.near > 0) & (camera.near < camera.far))),
        )
        views["eye"], views["half_width"], views["half_height"] = pose.position, half * width / height, half
        views["near"], views["fixed_distance"] = (
            np.where(is_flat, -camera.far, camera.near),
            is_flat * half / USUAL_SLOPE,
        )
        for name in "orthographic", "far", "exposure", "tone_mapping", "layers":
            views[name] = getattr(camera, name)
        areas = np.column_stack(np.broadcast_arrays(column * width, row * height, width, height))
        views["pixels"], self._areas = areas, [*map(tuple, areas.tolist())]
        confine(views, ids, world.tables.partition)
        self.shots[0].aim(views)

    def areas(self) -> list[tuple[Shot, Areas]]:
        return [(self.shots[0], self._areas)]

    def record(self, painter: Painter, passes: list[RenderPass]) -> None:
        (shot,), color = self.shots, painter.atmosphere.color
        images, flags = lit_by(
            shot, record_sun_shadows(painter, shot, passes), painter.lamp_shadows.maps_for(shot)
        )
        attachments = self.targets.attachments(
            self.targets.light_view, painter.samples, color or (0, 0, 0, 1)
        )
        passes.append((attachments, recording := PassCommands()))
        kind = PassKind(PICTURE, painter.samples, flags)
        self.record_views(painter, recording, shot, self._areas, kind, images, needs_clearing=not color)


def _require_sight(cameras: Array, can_see: Array) -> None:
    if not can_see.all():
        name = entity_name(cameras[can_see.argmin()])
        raise InvalidValue(
            f"entity {name} cannot see: its Transform has NaN, or its Camera.near is beyond its far"
        )
