"""Where entities were before the last step."""

from __future__ import annotations

from serried.ecs.plugin import INDEX_MASK
from serried.kernels.linkage import inline
from serried.kernels.maths import dot, normalize
from serried.kernels.records import KernelArguments, Record, span
from serried.kernels.scalars import f32, i64
from serried.kernels.vectors import Quat, Vec3


class EarlierPose(Record):
    entity: i64  # Anything else here means that there is no earlier pose.
    position: Vec3
    rotation: Quat


class Past(KernelArguments):
    poses = span(EarlierPose)  # By entity index, and in the parent's frame.
    lag: f32  # How far back toward them to draw, from 0 to 1.


@inline
def blended(past: Past, entity: int, position: Vec3, rotation: Quat) -> tuple[Vec3, Quat]:
    """What has not moved keeps its bits, so that it is not uploaded again."""
    index = entity & INDEX_MASK
    if past.lag > 0.0 and index < len(past.poses) and past.poses[index].entity == entity:
        earlier = past.poses[index]
        position += (earlier.position - position) * past.lag
        nearer = earlier.rotation * (1.0 if dot(earlier.rotation, rotation) >= 0.0 else -1.0)
        rotation += (nearer - rotation) * past.lag
    return position, rotation if abs(dot(rotation, rotation) - 1.0) < 1e-6 else normalize(rotation)
