"""Running the sweep over a world's tables, and holding the rigid bodies that have no ground loaded."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs.errors import InvalidValue
from serried.ecs.field_types import EntityId
from serried.ecs.hierarchy import Parent
from serried.ecs.ids import entity_name
from serried.ecs.schema import component
from serried.ecs.terms import Read, Without
from serried.ecs.world import World
from serried.kernels.kernel import kernel
from serried.kernels.primitives import floor_to_int
from serried.kernels.records import Array, Bundle, span
from serried.kernels.scalars import u8
from serried.kernels.vectors import Vec3
from serried.systems.collision.components import Body
from serried.systems.transform.components import Transform, Velocity
from serried.systems.volumes.grid import VoxelGrid, cell_of
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.components import VoxelBody, VoxelCollision
from serried.systems.voxel.sweep import MAX_POSITION, MAX_TRAVEL, Boxes, Strike, first_unusable, sweep

_GRAIN = 2048
_NO_STRIKES = np.zeros(0, Strike.dtype)


def move_boxes(world: World, voxels: Voxels, gravity: Any, dt: float) -> None:
    is_heard = world.has_subscribers(VoxelCollision)
    # It must not outlive the call: while a column can be written, each query has to compare it.
    boxes = Boxes(gravity=gravity, dt=dt, is_endless=isinstance(voxels, Chunks))
    for ids, transform, body in world.query(EntityId, Transform, VoxelBody, Without[Parent]):
        boxes.update(position=transform.position, grounded=body.grounded.view(np.uint8))
        for name in "half_extents", "velocity", "step_height", "gravity_scale", "friction", "touching":
            setattr(boxes, name, getattr(body, name))
        boxes.strikes = np.zeros(3 * len(ids), Strike.dtype) if is_heard else _NO_STRIKES
        if world._team.run(sweep, voxels._view(), boxes, end=len(ids), grain=_GRAIN):
            row = min(first_unusable(boxes, end=len(ids)), len(ids) - 1)
            raise InvalidValue(
                f"entity {entity_name(ids[row])}: a VoxelBody must be within {MAX_POSITION:g} of the origin "
                f"and move at most {MAX_TRAVEL:g} in a step; it is at {transform.position[row]} "
                f"with velocity {body.velocity[row]} and half extents {body.half_extents[row]}"
            )
        if len(struck := np.flatnonzero(boxes.strikes["id"] != 0)):
            strikes = boxes.strikes[struck]
            voxel = np.column_stack([strikes[axis] for axis in "xyz"])
            normal = np.eye(3, dtype=np.int32)[struck % 3] * np.where(strikes["speed"] > 0, -1, 1)[:, None]
            report = VoxelCollision(voxel=voxel, normal=normal, id=strikes["id"], speed=abs(strikes["speed"]))
            world.send(report, to=ids[struck // 3])


@component
class Stranded:
    """A rigid body in a chunk that is not loaded. Its `Body` and `Velocity` are disabled until that is."""


class _Places(Bundle):
    position = span(Vec3)
    is_loaded = span(u8)


@kernel
def _find_ground(grid: VoxelGrid, places: _Places, begin: int, end: int) -> None:
    for row in range(begin, end):
        x, z = places.position[row].x, places.position[row].z
        is_near = abs(x) <= MAX_POSITION and abs(z) <= MAX_POSITION  # Physics names any other.
        places.is_loaded[row] = not is_near or cell_of(grid, floor_to_int(x), 0, floor_to_int(z)) >= 0


def _sorted_out(world: World, chunks: Chunks, is_loaded: bool, *terms: Any) -> Array:
    chosen = [np.zeros(0, np.int64)]
    for ids, transform, _ in world.query(EntityId, Read[Transform], *terms):
        places = _Places(position=transform.position, is_loaded=np.empty(len(ids), np.uint8))
        world._team.run(_find_ground, chunks._view(), places, end=len(ids), grain=4 * _GRAIN)
        chosen.append(ids[places.is_loaded == is_loaded])
    return np.concatenate(chosen)


def hold_stranded(world: World, chunks: Chunks) -> None:
    if len(lost := _sorted_out(world, chunks, False, Read[Body], Without[Parent])):
        world.add(lost, Stranded)
        world.disable(lost, Body, Velocity)
    if len(found := _sorted_out(world, chunks, True, Read[Stranded])):
        for each in Body, Velocity:
            world.enable(found[world.has(found, each)], each)
        world.remove(found, Stranded)
