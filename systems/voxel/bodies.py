"""Running the sweep over a world's tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from serried.ecs import EntityId, Parent, Without, World, entity_name
from serried.ecs.errors import InvalidValue
from serried.systems.transform.components import Transform
from serried.systems.volumes.voxels import Voxels
from serried.systems.voxel.chunks import Chunks
from serried.systems.voxel.components import VoxelBody, VoxelCollision
from serried.systems.voxel.sweep import MAX_POSITION, MAX_TRAVEL, Boxes, VoxelContact, first_unusable, sweep

_GRAIN = 2048
_NO_STRIKES = np.zeros(0, VoxelContact.dtype)


def move_boxes(world: World, voxels: Voxels, gravity: Any, dt: float) -> None:
    is_heard = world.has_subscribers(VoxelCollision)
    # It must not outlive the call: while a column can be written, each query has to compare it.
    boxes = Boxes(gravity=gravity, dt=dt, is_endless=isinstance(voxels, Chunks))
    for ids, transform, body in world.query(EntityId, Transform, VoxelBody, Without[Parent]):
        boxes.update(position=transform.position, grounded=body.grounded.view(np.uint8))
        for name in "half_extents", "velocity", "step_height", "gravity_scale", "friction", "touching":
            setattr(boxes, name, getattr(body, name))
        boxes.strikes = np.zeros(3 * len(ids), VoxelContact.dtype) if is_heard else _NO_STRIKES
        if world.thread_pool.run(sweep, voxels._kernel_view(), boxes, end=len(ids), grain=_GRAIN):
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
