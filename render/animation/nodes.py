"""Where in the world an animation has put a node."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from serried.ecs import Time, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.ecs.plugin import as_array, as_ids
from serried.kernels.kernel import kernel
from serried.kernels.maths import cross, dot, length, normalize, rotate
from serried.kernels.records import Array, KernelArguments, span
from serried.kernels.vectors import Quat, Vec3, Vec4
from serried.render.animation.animator import (
    Animator,
    blends_of,
    by_geometry,
    clip_for,
    levels_of,
    require_finite,
)
from serried.render.animation.armature import IDENTITY
from serried.render.animation.hierarchy import decomposed
from serried.render.animation.posing import ClipTimes, JointPalette, pose
from serried.render.components import Visual
from serried.render.geometry import Geometry
from serried.systems.transform.components import Transform
from serried.systems.transform.interpolation import Interpolation, drawn_transform
from serried.systems.transform.propagation import world_transform


class _NodePlaces(KernelArguments):
    matrices = span(Vec4)  # Three rows each: in the model's frame, and afterwards in the world's.
    # The entity's, and afterwards the node's.
    position = span(Vec3)
    rotation = span(Quat)
    scale = span(Vec3)


@kernel
def _to_world(nodes: _NodePlaces, begin: int, end: int) -> int:
    """Returns how many are sheared, flat or not finite, and so are left to `decomposed`."""
    odd = 0
    for at in range(begin, end):
        a, b, c = nodes.matrices[3 * at], nodes.matrices[3 * at + 1], nodes.matrices[3 * at + 2]
        turn, size = normalize(nodes.rotation[at]), nodes.scale[at]
        x, y = rotate(turn, Vec3(a.x, b.x, c.x) * size), rotate(turn, Vec3(a.y, b.y, c.y) * size)
        z, place = rotate(turn, Vec3(a.z, b.z, c.z) * size), rotate(turn, Vec3(a.w, b.w, c.w) * size)
        place += nodes.position[at]
        for row in range(3):
            nodes.matrices[3 * at + row] = Vec4(x[row], y[row], z[row], place[row])
        size = Vec3(length(x) * (-1.0 if dot(cross(x, y), z) < 0.0 else 1.0), length(y), length(z))
        x, y, z = x / size.x, y / size.y, z / size.z
        odd += not abs(dot(x, y)) + abs(dot(y, z)) + abs(dot(z, x)) + length(place - place) < 2e-5
        # Each of these four is a multiple of the rotation. The longest is the most exact.
        best = Vec4(y.z - z.y, z.x - x.z, x.y - y.x, 1.0 + x.x + y.y + z.z)
        for other in (
            Vec4(1.0 + x.x - y.y - z.z, x.y + y.x, x.z + z.x, y.z - z.y),
            Vec4(x.y + y.x, 1.0 + y.y - x.x - z.z, y.z + z.y, z.x - x.z),
            Vec4(x.z + z.x, y.z + z.y, 1.0 + z.z - x.x - y.y, x.y - y.x),
        ):
            best = other if dot(other, other) > dot(best, best) else best
        best = normalize(best) * (-1.0 if best.w < 0.0 else 1.0)
        nodes.position[at], nodes.scale[at] = place, size
        nodes.rotation[at] = Quat(best.x, best.y, best.z, best.w)
    return odd


class _OneNode:
    """A resource: arguments that stay set, since making them costs far more than posing one entity."""

    def __init__(self) -> None:
        self.times, self.pose = np.zeros(3, np.float32), np.zeros(10, np.float32)
        self.slot = JointPalette(nodes=np.zeros(1, np.int32), binds=IDENTITY)
        self.moment = ClipTimes(time=self.times[:1], previous_time=self.times[1:2], weight=self.times[2:])
        self.moment.place = np.zeros(1, np.int64)
        self.place = _NodePlaces(
            position=self.pose[None, :3], rotation=self.pose[None, 3:7], scale=self.pose[None, 7:]
        )

    def find(self, world: World, entity: int, node: str, drawn: bool, lag: float) -> Transform | None:
        """None for what is unusual, or wrong."""
        geometry = world.assets.resolve(world.get(entity, Visual).model, Geometry)
        if not (models := levels_of(geometry)) or type(node) is not str:
            return None
        armature, clips = models[0]._armature, self._clips(world, entity, geometry, lag)
        if clips is None or (number := armature.number_of.get(node)) is None:
            return None
        if len(self.moment.work) < (rows := 2 * len(armature.skeleton.rest)):
            self.moment.reserve(rows, "work", "palettes")
            self.place.matrices = self.moment.palettes
        self.slot.nodes[0] = number
        pose(
            armature.skeleton,
            armature.keys_of(clips[0]),
            armature.keys_of(clips[1]),
            self.slot,
            self.moment,
            end=1,
        )
        own: Any = (drawn_transform if drawn else world_transform)(world, entity)
        self.pose[:3], self.pose[3:7], self.pose[7:] = own.position, own.rotation, own.scale
        if _to_world(self.place, end=1):
            return None
        found = self.pose.copy()
        return Transform(position=found[:3], rotation=found[3:7], scale=found[7:])

    def _clips(self, world: World, entity: int, geometry: Any, lag: float) -> tuple[Any, Any] | None:
        """As `blends_of`, in plain numbers. It sets `times`."""
        self.times[2] = 1
        if not world.is_enabled(entity, Animator) or (
            world.tables.disabled and not world.is_enabled(entity, Visual)
        ):
            return None, None
        own: Any = world.get(entity, Animator)
        clip, previous, back = clip_for(world, geometry, own.clip, entity), None, 0.0
        time = own.time - lag * own.advanced if lag else own.time
        if fade := own.fade:
            back = lag * world.resource(Time).dt * own.playing if lag else 0.0
            if not (weight := (own.fade_elapsed - back) / fade) >= 1:
                then = own.previous_time - back * own.previous_speed
                if own.previous_weight < 1 or not math.isfinite(then + weight):
                    return None
                previous = clip_for(world, geometry, own.previous, entity)
                self.times[1:] = _within(then, previous, own.previous_loop), max(weight, 0)
        if not math.isfinite(time):
            return None
        self.times[0] = _within(time, clip, own.loop)
        return clip, previous


def _within(time: float, clip: Any, loop: bool) -> float:
    duration = clip.duration if clip else 0
    return time % duration if loop and duration else min(max(time, 0), duration)


def node_transform(world: World, entities: Any, node: str, *, drawn: bool = False) -> Transform:
    """Where in the world a node of an entity's model is, as it is posed now; for many entities, as arrays.

    With `drawn`, it is for the moment between the last two steps that is being drawn.
    """
    given, lag = as_ids(entities), Interpolation.of(world).past(world).lag if drawn else 0
    if isinstance(given, int):
        if not world.has_resource(_OneNode):
            world.set_resource(_OneNode())
        if (found := world.resource(_OneNode).find(world, given, node, drawn, lag)) is not None:
            return found
    ids, asked = np.unique(as_array(given), return_inverse=True)
    matrices = np.empty((len(ids), 3, 4), np.float32)
    for geometry, rows in by_geometry(world, ids):
        if not (models := levels_of(geometry)):
            raise InvalidValue(f"entity {entity_name(ids[rows[0]])} shows {geometry}, which has no nodes")
        armature = models[0]._armature
        slot = armature.slot_for(models[0].node(node).name)
        moving, blends = blends_of(world, armature, ids[rows], lag)
        if len(moving) < len(rows):
            matrices[rows] = armature.palette_at(None, 0, slot)[:3]
        matrices[rows[moving]] = armature.palettes(blends, len(moving), world.thread_pool, slot)[:, :3]
    place: Any = (drawn_transform if drawn else world_transform)(world, ids)
    columns: Array = place.position, place.rotation, place.scale
    if _to_world(_NodePlaces(matrices=matrices.reshape(-1, 4), **vars(place)), end=len(ids)):
        require_finite(ids, matrices.sum(axis=(1, 2), dtype=np.float64), f"the place of node '{node}'")
        columns = decomposed(matrices)
    which = asked[0] if isinstance(given, int) else asked
    return Transform(*(column.astype(np.float32)[which] for column in columns))
