"""A world's lights, and their share in one view: shadow maps for the sun, and tiles for the lamps."""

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
from serried.render.scene.inheritance import inherited_visibility
from serried.systems.collision.components import ALL_LAYERS
from serried.systems.colors import to_linear
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import Interpolation, drawn_transform

MAX_SUNS, MAX_LAMPS = 4, 1024  # In one view. The brightest and the nearest are kept.
TILES = 32
_DEFAULT_DIRECTION = np.array([0.36, 0.8, 0.48])
_CONTEXT = Read[Transform], Read[Parent] | None, Read[Visibility] | None
_FORWARD = np.array([0, 0, -1], np.float32)


class Sun(NamedTuple):
    toward: Array
    light: Array
    shadow_distance: float  # Zero for no shadows.
    cascades: int
    layers: int


class Lights:
    """With no light of any kind, a world has a sun above and to the right."""

    def __init__(self) -> None:
        self._made_from: Any = None

    def update(self, world: World) -> None:
        """Most lights stand still, and finding that out costs far less than working them out."""
        found, between, made_from = [], Interpolation.of(world), []
        for kind in DirectionalLight, PointLight, SpotLight:
            for ids, light, transform, parent, own in world.query(EntityId, kind, *_CONTEXT):
                if parent is None:
                    pose = Transform(transform.position.copy(), transform.rotation.copy())
                    between.blend(world, ids, pose.position, pose.rotation)
                else:
                    pose = drawn_transform(world, ids)
                is_free = own is None and (parent is None or not world.query(Visibility).count())
                limits = None if is_free else inherited_visibility(world, ids)
                found.append((kind, ids, light, pose, limits))
                columns = [getattr(light, name) for name in light.__schema__.by_name]
                made_from += [
                    kind,
                    *(each.tobytes() for each in (pose.position, pose.rotation, *columns, *(limits or ()))),
                ]
        if made_from != self._made_from:
            self._made_from = None
            self._work_out(found)
            self._made_from = made_from

    def _work_out(self, found: list[Any]) -> None:
        self.suns: list[Sun] = []
        self.lamps = np.zeros((0, 12), np.float32)  # As `Lamp` in lighting.wgsl, but in the world's frame.
        self._lamp_limits = np.zeros(0, np.uint32), np.zeros(0, np.float32)
        self.is_default = not found
        for each in found:
            self._add(*each)
        if self.is_default:
            self.suns.append(Sun(_DEFAULT_DIRECTION, np.ones(3), 100.0, 3, ALL_LAYERS))
        self.suns.sort(key=lambda sun: (not sun.shadow_distance, -sun.light.sum()))

    def _add(self, kind: type, ids: Array, given: Any, pose: Transform, limits: Any) -> None:
        light, forward = (
            to_linear(given.color)[:, :3] * given.intensity[:, None],
            rotate(pose.rotation, _FORWARD),
        )
        if not (usable := np.isfinite(light + forward + pose.position).all(axis=1)).all():
            raise InvalidValue(
                f"entity {entity_name(ids[usable.argmin()])}: its light or its Transform has NaN"
            )
        no_limits = np.full(len(ids), ALL_LAYERS, np.uint32), np.full(len(ids), np.inf, np.float32)
        layers, distance = limits or no_limits
        if kind is DirectionalLight:
            for at in np.argsort(-light.sum(axis=1) * (layers != 0))[: 8 * MAX_SUNS].tolist():
                reach = float(given.shadow_distance[at]) * bool(given.shadows[at])
                cascades = min(max(int(given.cascades[at]), 1), MAX_CASCADES)
                self.suns.append(Sun(-forward[at].astype(float), light[at], reach, cascades, int(layers[at])))
            return
        scale, offset = np.zeros(len(ids)), np.ones(len(ids))
        if kind is SpotLight:
            scale = 1 / np.maximum(np.cos(given.inner_angle) - np.cos(given.outer_angle), 1e-3)
            offset = -np.cos(given.outer_angle) * scale
        rows = np.column_stack(
            [pose.position, 1 / np.maximum(given.range, 1e-9), light, scale, forward, offset]
        )
        self.lamps = np.concatenate([self.lamps, rows], dtype=np.float32)
        self._lamp_limits = np.append(self._lamp_limits[0], layers), np.append(self._lamp_limits[1], distance)

    def fit_default(self, reach: float) -> None:
        """For a camera that frames everything within `reach`."""
        if self.is_default:
            self.suns, self._made_from = [self.suns[0]._replace(shadow_distance=reach, cascades=1)], None

    def lamps_in(self, view: CameraView, layers: int) -> tuple[Array, Array]:
        """Those that reach the view, from its eye, and a bit for each in every column and row of tiles."""
        if not len(self.lamps):
            return self.lamps, np.zeros((2 * TILES, 0), np.uint32)
        offsets, ranges = self.lamps[:, :3] - view.eye, 1 / self.lamps[:, 3:4]
        local, distances = offsets @ view.axes, np.linalg.norm(offsets, axis=1)
        spans = []
        for axis, sign in (0, 1), (1, -1):
            edges = np.linspace(-1, 1, TILES + 1) * view.half_size[axis]
            past = sign * local[:, axis, None] - edges  # How far beyond each edge of a tile.
            if not view.orthographic:
                past = (sign * local[:, axis, None] + edges * local[:, 2:]) / np.hypot(1, edges)
            spans.append((past[:, :-1] >= -ranges) & (past[:, 1:] <= ranges))
        seen = spans[0].any(axis=1) & spans[1].any(axis=1) & (self._lamp_limits[0] & layers != 0)
        kept = np.flatnonzero(seen & (distances <= self._lamp_limits[1]))
        kept = kept[np.argsort(distances[kept] - ranges[kept, 0], kind="stable")[:MAX_LAMPS]]
        lamps, bits = self.lamps[kept], np.zeros((2 * TILES, -(-len(kept) // 32) * 32), np.bool_)
        lamps[:, :3], bits[:, : len(kept)] = offsets[kept], np.hstack(spans)[kept].T
        return lamps, np.packbits(bits, axis=1, bitorder="little").view(np.uint32)


class Cascades(NamedTuple):
    axes: Array  # The sun's right, up and back, as columns.
    to_clips: Array
    ends: list[float]
    texels: list[float]


def cascades_for(view: CameraView, sun: Sun, resolution: int) -> Cascades:
    """Each covers a sphere around a stretch of the view, and moves by whole texels, so edges hold still."""
    x, y, z = sun.toward.tolist()
    right = np.array([z, 0, -x] if abs(y) < 0.99 else [y, -x, 0]) / math.hypot(x, z if abs(y) < 0.99 else y)
    rx, ry, rz = right.tolist()
    axes = np.array([right, (y * rz - z * ry, z * rx - x * rz, x * ry - y * rx), (x, y, z)])
    eye, back = (axes @ view.eye).tolist(), (axes @ view.axes[:, 2]).tolist()
    far, count = min(sun.shadow_distance, view.far), 1 if view.orthographic else sun.cascades
    ends, spread = [far / 3.5**at for at in reversed(range(count))], math.hypot(*view.half_size)
    to_clips, texels = np.zeros((count, 4, 4)), []
    for to_clip, start, end in zip(to_clips, [0, *ends], ends, strict=False):
        middle = end / 2 if view.orthographic else min((start + end) / 2 * (1 + spread**2), end)
        radius = math.hypot(end - middle, spread * (1 if view.orthographic else end)) * (1 + 8 / resolution)
        texels.append(texel := 2 * radius / resolution)
        centre = [
            round((at - away * middle) / texel) * texel - at for at, away in zip(eye, back, strict=True)
        ]
        depth = 2 * radius + 4 * far  # It takes in casters far toward the sun.
        to_clip[:3, :3] = axes / [[radius], [radius], [depth]]
        to_clip[:, 3] = -centre[0] / radius, -centre[1] / radius, (radius - centre[2]) / depth, 1
    return Cascades(axes.T, to_clips, ends, texels)
