"""A world's lights, and the shadow maps that the sun needs for a view."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from serried.ecs import EntityId, Parent, Read, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.kernels.maths import rotate
from serried.kernels.records import Array
from serried.render.cameras.camera import CameraView
from serried.render.components import Visibility
from serried.render.lights import MAX_CASCADES, DirectionalLight, PointLight, SpotLight
from serried.render.scene.changes import Changes, Follower
from serried.render.scene.inheritance import inherited_visibility
from serried.render.scene.lamps import Lamp
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.colors import to_linear
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import drawn_transform

MAX_SUNS = 4  # In one view. The brightest are kept.
LIGHTS = DirectionalLight, PointLight, SpotLight
_READ: Any = Read  # For classes that a type checker cannot know.
_CONTEXT = Read[Transform], Read[Parent] | None, Read[Visibility] | None
_FORWARD = np.array([0, 0, -1], np.float32)
_WIDEST_CONE = 1.0  # Radians from its axis. A wider spot light has a point light's six shadow maps.


class Sun(NamedTuple):
    toward: Array
    light: Array
    shadow_distance: float  # Zero for no shadows.
    cascades: int
    layers: int
    entity: int = 0


DEFAULT_SUN = Sun(np.array([0.36, 0.8, 0.48]), np.ones(3), 100.0, 3, ALL_LAYERS)


class Lights:
    def __init__(self, world: World, changes: Changes) -> None:
        self._world, self._made_from = world, dict[type, Any]()
        self._followers = {kind: Follower(world, changes, kind) for kind in LIGHTS}
        self._lamps = dict.fromkeys(LIGHTS[1:], np.zeros(0, Lamp.dtype))
        self.suns: list[Sun] = []
        self.lamps, self.version = self._lamps[PointLight], 0
        self.any_lamp_casts = False

    def update(self) -> None:
        for kind, follower in self._followers.items():
            if follower.is_stale():
                self._read(kind)
                follower.settle()

    def _read(self, kind: type) -> None:
        """A light may share its table with things that move, and comparing costs less than working out."""
        world, found, made_from = self._world, [], []
        for ids, light, _, parent, own in world.query(EntityId, _READ[kind], *_CONTEXT):
            pose = drawn_transform(world, ids)
            is_free = own is None and (parent is None or not world.query(Visibility).may_match())
            limits = (ALL_LAYERS, np.inf) if is_free else inherited_visibility(world, ids)
            found.append((ids, light, pose, *limits))
            columns = (
                ids,
                pose.position,
                pose.rotation,
                *(getattr(light, name) for name in light.__schema__.by_name),
            )
            made_from += [each.tobytes() for each in (*columns, *(() if is_free else limits))]
        if made_from == self._made_from.get(kind):
            return
        if kind is DirectionalLight:
            suns = [sun for each in found for sun in _suns(*each)]
            self.suns = sorted(suns, key=lambda sun: (not sun.shadow_distance, -sun.light.sum()))
        else:
            self._lamps[kind] = np.concatenate([self.lamps[:0], *(_lamps(kind, *each) for each in found)])
            self.lamps = np.concatenate([*self._lamps.values()])
            self.any_lamp_casts = bool(self.lamps["wants_shadows"].any())
        self._made_from[kind], self.version = made_from, self.version + 1


def _light_and_direction(ids: Array, given: Any, pose: Transform) -> tuple[Array, Array]:
    light, forward = to_linear(given.color)[:, :3] * given.intensity[:, None], rotate(pose.rotation, _FORWARD)
    if not (usable := np.isfinite(light + forward + pose.position).all(axis=1)).all():
        raise InvalidValue(f"entity {entity_name(ids[usable.argmin()])}: its light or its Transform has NaN")
    return light, forward


def _suns(ids: Array, given: Any, pose: Transform, layers: Any, distance: Any) -> list[Sun]:
    (light, forward), layers = _light_and_direction(ids, given, pose), np.broadcast_to(layers, len(ids))
    reach, cascades = given.shadow_distance * given.shadows, given.cascades.clip(1, MAX_CASCADES)
    return [
        Sun(
            -forward[at].astype(float),
            light[at],
            float(reach[at]),
            int(cascades[at]),
            int(layers[at]),
            int(ids[at]),
        )
        for at in np.argsort(-light.sum(axis=1) * (layers != 0))[: 8 * MAX_SUNS].tolist()
    ]


def _lamps(kind: type, ids: Array, given: Any, pose: Transform, layers: Any, distance: Any) -> Array:
    lamps = np.zeros(len(ids), Lamp.dtype)
    lamps["light"], lamps["direction"] = _light_and_direction(ids, given, pose)
    lamps["position"], lamps["inverse_range"] = pose.position, 1 / np.maximum(given.range, 1e-9)
    lamps["entity"], lamps["layers"], lamps["max_distance"] = ids, layers, distance
    lamps["cone_offset"], lamps["first_map"], lamps["wants_shadows"] = 1, -1, given.shadows
    if kind is SpotLight:
        scale = 1 / np.maximum(np.cos(given.inner_angle) - np.cos(given.outer_angle), 1e-3)
        lamps["cone_scale"], lamps["cone_offset"] = scale, -np.cos(given.outer_angle) * scale
        lamps["cone_slope"] = np.tan(given.outer_angle.clip(0.01, _WIDEST_CONE)) * (
            given.outer_angle <= _WIDEST_CONE
        )
    return lamps


class Cascades(NamedTuple):
    axes: Array  # The sun's right, up and back, as columns.
    to_clips: Array
    ends: list[float]
    texels: list[float]


def _sun_axes(sun: Sun) -> Array:
    """Its right, up and back, as rows."""
    x, y, z = sun.toward.tolist()
    across = math.hypot(x, z if abs(y) < 0.99 else y)
    rx, ry, rz = (z / across, 0, -x / across) if abs(y) < 0.99 else (y / across, -x / across, 0)
    return np.array([(rx, ry, rz), (y * rz - z * ry, z * rx - x * rz, x * ry - y * rx), (x, y, z)])


def _around(axes: Array, eye: Array, spheres: list[tuple[Array, float]], far: float, resolution: int) -> Any:
    """A map for each sphere. It moves by whole texels, so edges hold still."""
    to_clips, texels, origin = np.zeros((len(spheres), 4, 4)), [], (axes @ eye).tolist()
    for to_clip, (middle, radius) in zip(to_clips, spheres, strict=True):
        radius *= 1 + 8 / resolution
        texels.append(texel := 2 * radius / resolution)
        x, y, z = (
            round(at / texel) * texel - by for at, by in zip((axes @ middle).tolist(), origin, strict=True)
        )
        depth = 2 * radius + 4 * far  # It takes in casters far toward the sun.
        to_clip[:3, :3] = axes / [[radius], [radius], [depth]]
        to_clip[:, 3] = -x / radius, -y / radius, (radius - z) / depth, 1
    return to_clips, texels


def cascades_for(view: CameraView, sun: Sun, resolution: int) -> Cascades:
    """Each covers a sphere around a stretch of the view."""
    far, count = min(sun.shadow_distance, view.far), 1 if view.orthographic else sun.cascades
    ends, spread, spheres = [far / 3.5**at for at in reversed(range(count))], math.hypot(*view.half_size), []
    for start, end in zip([0, *ends], ends, strict=False):
        middle = end / 2 if view.orthographic else min((start + end) / 2 * (1 + spread**2), end)
        radius = math.hypot(end - middle, spread * (1 if view.orthographic else end))
        spheres.append((view.eye - view.axes[:, 2] * middle, radius))
    to_clips, texels = _around(axes := _sun_axes(sun), view.eye, spheres, far, resolution)
    return Cascades(axes.T, to_clips, ends, texels)


def shared_cascade(eyes: Array, bounds: tuple[Array, float], sun: Sun, resolution: int) -> Cascades:
    """One map for many cameras, from the first one's eye: of all that is near them, or of all there is."""
    middle = (eyes.min(axis=0) + eyes.max(axis=0)) / 2
    near_them = middle, float(np.linalg.norm(eyes - middle, axis=1).max()) + sun.shadow_distance
    sphere = min(near_them, bounds, key=lambda each: each[1])
    to_clips, texels = _around(axes := _sun_axes(sun), eyes[0], [sphere], sun.shadow_distance, resolution)
    return Cascades(axes.T, to_clips, [sun.shadow_distance], texels)
